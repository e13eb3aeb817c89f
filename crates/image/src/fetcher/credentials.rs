//! Finds a user's login for a registry, in the files of Docker, Podman and enroot.
//!
//! The credential helpers that such a file may name are never run.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::fcntl::OFlag;
use serde::Deserialize;
use turno_model::environment::Environment;
use turno_model::image::{DOCKER_HUB, Reference, canonical_registry};

use super::error::FetchError;

const FILE_BYTES_MAX: u64 = 1 << 20;
/// The host under which enroot's users list their login for Docker Hub.
const DOCKER_HUB_LOGIN_HOST: &str = "auth.docker.io";

/// A name and a password. It has no `Debug`, so that no message can hold it.
pub struct Login {
    pub name: String,
    pub password: String,
    /// The file that it was found in.
    pub file: PathBuf,
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Netrc,
}

/// The files that may hold a user's logins, in the order in which they are searched.
pub struct CredentialFiles(Vec<(PathBuf, Format)>);

#[derive(Deserialize)]
struct JsonFile {
    auths: Option<BTreeMap<String, JsonEntry>>,
}

#[derive(Deserialize)]
struct JsonEntry {
    /// `NAME:PASSWORD` in base64.
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl CredentialFiles {
    /// Lists the files that a job's variables name, and then those in its user's home.
    pub fn locate(variables: &Environment, account_home: &Path) -> Self {
        let path_in = |name| {
            let path = Path::new(OsStr::from_bytes(variables.get(name)?));
            path.is_absolute().then_some(path)
        };

        let mut files = Vec::new();
        if let Some(file) = path_in("REGISTRY_AUTH_FILE") {
            files.push((file.to_owned(), Format::Json));
        }
        if let Some(directory) = path_in("DOCKER_CONFIG") {
            files.push((directory.join("config.json"), Format::Json));
        }
        for home in path_in("HOME").into_iter().chain([account_home]) {
            files.push((home.join(".docker/config.json"), Format::Json));
            files.push((home.join(".config/containers/auth.json"), Format::Json));
            files.push((home.join(".config/enroot/.credentials"), Format::Netrc));
        }
        Self(files)
    }

    /// Returns the first login for the reference's registry, and with its login name if it has one.
    pub fn find(&self, reference: &Reference) -> Result<Option<Login>, FetchError> {
        for (file, format) in &self.0 {
            let logins = read_logins(file, *format, reference).map_err(|source| {
                let file = file.clone();
                FetchError::CredentialFile { file, source }
            })?;
            for (name, password) in logins {
                if reference.login.as_ref().is_none_or(|login| *login == name) {
                    return Ok(Some(Login {
                        name,
                        password,
                        file: file.clone(),
                    }));
                }
            }
        }
        Ok(None)
    }
}

/// Returns the names and passwords that a file has for the reference, the best first.
fn read_logins(
    path: &Path,
    format: Format,
    reference: &Reference,
) -> io::Result<Vec<(String, String)>> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};

    let opened = File::options()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(path);
    let file = match opened {
        // A public image must not depend on a home that the node can read.
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return Ok(Vec::new());
        }
        opened => opened?,
    };
    let mut content = String::new();
    file.take(FILE_BYTES_MAX).read_to_string(&mut content)?;

    match format {
        _ if content.trim().is_empty() => Ok(Vec::new()),
        Format::Json => json_logins(&content, reference),
        Format::Netrc => Ok(netrc_logins(&content, &reference.registry)),
    }
}

fn json_logins(content: &str, reference: &Reference) -> io::Result<Vec<(String, String)>> {
    // The parser's own message may quote a password.
    let file: JsonFile = serde_json::from_str(content)
        .map_err(|error| io::Error::other(format!("line {} is not valid", error.line())))?;

    // The longest key that matches is the most specific, and sorts last.
    let entries = file.auths.unwrap_or_default().into_iter().rev();
    let matching = entries.filter(|(key, _)| key_matches(key, reference));
    Ok(matching.filter_map(|(_, entry)| entry.login()).collect())
}

impl JsonEntry {
    fn login(self) -> Option<(String, String)> {
        let Some(encoded) = self.auth.filter(|encoded| !encoded.is_empty()) else {
            return self.username.zip(self.password);
        };
        let decoded = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let (name, password) = decoded.split_once(':')?;
        Some((name.to_owned(), password.to_owned()))
    }
}

/// Returns whether an entry is for the reference. Its key is a URL, a host, or a host with the
/// start of a repository's name.
fn key_matches(key: &str, reference: &Reference) -> bool {
    let after_scheme = key.split_once("://").map(|(_, rest)| rest);
    let address = after_scheme.unwrap_or(key);
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    canonical_registry(host) == reference.registry
        && (after_scheme.is_some() || Path::new(&reference.repository).starts_with(path))
}

/// Reads entries of the form `machine HOST login NAME password PASSWORD`. The host need not have
/// the registry's port.
fn netrc_logins(content: &str, registry: &str) -> Vec<(String, String)> {
    let without_port = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_for_registry = |machine: &str| {
        [registry, without_port].contains(&canonical_registry(machine).as_str())
            || (registry == DOCKER_HUB && machine == DOCKER_HUB_LOGIN_HOST)
    };

    let lines = content.lines().filter(|line| !line.trim().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    let mut logins = Vec::new();
    let mut is_wanted = false;
    let mut name = None;
    while let Some(keyword) = words.next() {
        match keyword {
            "machine" => {
                is_wanted = words.next().is_some_and(is_for_registry);
                name = None;
            }
            "default" => is_wanted = false,
            "login" => name = words.next(),
            "password" => {
                if let Some((name, password)) = name.zip(words.next())
                    && is_wanted
                {
                    logins.push((name.to_owned(), password.to_owned()));
                }
            }
            _ => {}
        }
    }
    logins
}

#[cfg(test)]
mod tests {
    use turno_model::text::error_chain;

    use super::*;

    /// Looks for an image's login in a home that has only this file.
    fn find(file: &str, content: &str, image: &str) -> Result<Option<String>, String> {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();

        let files = CredentialFiles::locate(&Environment::default(), home.path());
        match files.find(&image.parse().unwrap()) {
            Ok(login) => Ok(login.map(|login| format!("{}:{}", login.name, login.password))),
            Err(error) => Err(error_chain(&error)),
        }
    }

    #[test]
    fn a_login_is_used_only_for_its_registry_and_namespace() {
        let content = r#"{"credsStore": "desktop", "auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA6MQ=="},
            "a.test": {"username": "any", "password": "2"},
            "a.test/lab": {"username": "lab", "password": "3"}}}"#;
        let found = |image| find(".docker/config.json", content, image).unwrap();
        assert_eq!(found("ubuntu").unwrap(), "hub:p:1");
        assert_eq!(found("a.test/lab/x").unwrap(), "lab:3");
        assert_eq!(found("a.test/lab2/x").unwrap(), "any:2");
        assert_eq!(found("any@a.test#lab/x").unwrap(), "any:2");
        assert_eq!(found("a.test:5000/x"), None);
        assert_eq!(found("a.test.other.test/x"), None);
    }

    #[test]
    fn enroot_s_file_is_read_without_its_default_entry() {
        let content = "# machine b.test login old password 0\n\
            machine a.test login $oauthtoken password 1\n\
            machine auth.docker.io\n login hub\n password 2\n\
            default login all password 3\n";
        let found = |image| find(".config/enroot/.credentials", content, image).unwrap();
        assert_eq!(found("a.test#x").unwrap(), "$oauthtoken:1");
        assert_eq!(found("ubuntu").unwrap(), "hub:2");
        assert_eq!(found("b.test#x"), None);
    }

    #[test]
    fn the_error_for_a_malformed_file_does_not_quote_it() {
        let content = r#"{"auths": {"a.test": "secret"}}"#;
        let error = find(".docker/config.json", content, "a.test/x").unwrap_err();
        assert!(
            error.ends_with("config.json: line 1 is not valid"),
            "{error}"
        );
    }
}
