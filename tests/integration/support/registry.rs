//! Runs Debian's `docker-registry` on loopback, and pushes images to it.
//!
//! [`Image`] and [`Layer`] build the images, and [`Image::archive`] gives one as an OCI archive.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
pub use turno_testing::images::{Image, Layer};
use turno_testing::images::{MANIFEST_TYPE, digest_of};

use crate::support::http::Response;
use crate::support::lab::{CommandOutput, Process, eventually};

/// This is the name and password of the account of a registry that needs a login.
pub const LOGIN: &str = "lab:open-sesame";
const PASSWORD_FILE: &str = "lab:$2b$04$dINvH.kjWUZ2.PICfHBZX.4IAnnvhrsqBwEssPTeVwRoPucl0cyna\n";

/// Returns a layer with a static BusyBox, and a link in `/bin` for each of its commands.
pub fn busybox() -> Layer {
    const PROGRAM: &str = "/bin/busybox";
    let content = fs::read(PROGRAM).expect("tests/run installs busybox-static");
    let commands = CommandOutput::of(Command::new(PROGRAM).arg("--list")).ok();
    let mut layer = Layer::new()
        .directory("bin")
        .file_with_mode("bin/busybox", 0o755, content);
    for command in commands.lines().filter(|command| *command != "busybox") {
        layer = layer.symlink(&format!("bin/{command}"), "busybox");
    }
    layer
}

/// A `Registry` is a running `docker-registry`, which is killed when it is dropped.
pub struct Registry {
    /// This is its address and port.
    pub host: String,
    _process: Process,
    directory: tempfile::TempDir,
}

impl Registry {
    /// Starts a registry that is open to everyone.
    pub fn open() -> Self {
        Self::start(tempfile::tempdir().unwrap(), "")
    }

    /// Starts a registry that needs [`LOGIN`] for every request.
    pub fn with_login() -> Self {
        Self::start(
            tempfile::tempdir().unwrap(),
            "auth: {htpasswd: {realm: lab, path: passwords}}",
        )
    }

    /// Starts another registry with the same images, which needs TLS. Its certificate is written to
    /// `ca_file`.
    pub fn mirror_with_tls(&self, ca_file: &Path) -> Self {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let write_pem = |path: &Path, label: &str, content: &[u8]| {
            let encoded = STANDARD.encode(content);
            let pem = format!("-----BEGIN {label}-----\n{encoded}\n-----END {label}-----\n");
            fs::write(path, pem).unwrap();
        };
        let directory = tempfile::tempdir().unwrap();
        let key = certified.signing_key.serialize_der();
        write_pem(&directory.path().join("key"), "PRIVATE KEY", &key);
        write_pem(ca_file, "CERTIFICATE", certified.cert.der());
        let images = self.directory.path().join("data");
        std::os::unix::fs::symlink(images, directory.path().join("data")).unwrap();

        let tls = format!("  tls: {{key: key, certificate: {}}}", ca_file.display());
        Self::start(directory, &tls)
    }

    /// Starts a registry. `settings` continue its configuration, whose last section is `http`.
    fn start(directory: tempfile::TempDir, settings: &str) -> Self {
        let path = directory.path();
        let config = format!(
            "version: 0.1\nlog: {{formatter: json}}\n\
             storage: {{filesystem: {{rootdirectory: {}/data}}}}\n\
             http:\n  addr: '127.0.0.1:0'\n{settings}\n",
            path.display()
        );
        fs::write(path.join("config.yml"), config).unwrap();
        fs::write(path.join("passwords"), PASSWORD_FILE).unwrap();
        let process = Command::new("docker-registry")
            .args(["serve", "config.yml"])
            .current_dir(path)
            .stdout(File::create(path.join("requests")).unwrap())
            .stderr(File::create(path.join("log")).unwrap())
            .spawn()
            .expect("tests/run installs docker-registry");
        let process = Process(process);

        let find_host = || {
            let log = fs::read_to_string(path.join("log")).ok()?;
            let (_, rest) = log.split_once("listening on ")?;
            Some(rest.split_once(['"', ','])?.0.to_owned())
        };
        eventually("the registry listens", || find_host().is_some());
        Self {
            host: find_host().unwrap(),
            _process: process,
            directory,
        }
    }

    /// Pushes an image as `REPOSITORY:TAG`, and returns its full name.
    pub fn push(&self, name: &str, image: &Image) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        for blob in image.blobs() {
            let begun = self.send(&format!("POST /v2/{repository}/blobs/uploads/"), "", b"");
            let mut headers = begun.head.lines();
            let location = headers.find_map(|line| line.strip_prefix("Location: "));
            let request = format!("PUT {}&digest={}", location.unwrap(), digest_of(&blob));
            self.send(&request, "application/octet-stream", &blob);
        }
        let request = format!("PUT /v2/{repository}/manifests/{tag}");
        self.send(&request, MANIFEST_TYPE, &image.manifest());
        format!("{}/{name}", self.host)
    }

    /// Returns the content of a `~/.docker/config.json` with this `NAME:PASSWORD`.
    pub fn docker_config(&self, login: &str) -> String {
        json!({"auths": {&self.host: {"auth": STANDARD.encode(login)}}}).to_string()
    }

    /// Returns how often a blob has been downloaded.
    pub fn downloads_of(&self, blob: &[u8]) -> usize {
        let answered = format!("{} HTTP/1.1\" 200", digest_of(blob));
        let requests = fs::read_to_string(self.directory.path().join("requests")).unwrap();
        let is_download = |line: &&str| line.contains("\"GET ") && line.contains(&answered);
        requests.lines().filter(is_download).count()
    }

    /// Sends a request that must succeed.
    fn send(&self, method_and_target: &str, content_type: &str, body: &[u8]) -> Response {
        let head = format!(
            "{method_and_target} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\
             Authorization: Basic {}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n",
            self.host,
            STANDARD.encode(LOGIN),
            body.len()
        );
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let response = Response::of(&bytes);
        assert!(response.status < 300, "{response:#?}");
        response
    }
}
