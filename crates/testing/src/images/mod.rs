//! Builds container images for tests, and serves them from a stand-in for a registry.

mod layer;
mod server;

use serde_json::{Value, json};

pub use self::layer::{Layer, MODIFIED_S};
pub use self::server::{Reply, Request, Server};

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// Returns the digest of some bytes, as `sha256:…`.
pub fn digest_of(content: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, content);
    let digits = digest.as_ref().iter().map(|byte| format!("{byte:02x}"));
    format!("sha256:{}", digits.collect::<String>())
}

/// Returns the OCI's name for this machine's architecture.
pub fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        same => same,
    }
}

/// Returns the descriptor by which a manifest or an index refers to some content.
pub fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest_of(content), "size": content.len()})
}

/// An image for this machine, in the OCI's format.
#[derive(Clone)]
pub struct Image {
    /// The layers as they are stored, the lowest first.
    pub layers: Vec<Vec<u8>>,
    /// The digests of the uncompressed layers.
    diff_ids: Vec<String>,
    /// Each variable is `NAME=VALUE`.
    pub environment: Vec<String>,
}

impl Image {
    /// Returns an image whose layers are compressed with gzip.
    pub fn new(layers: impl IntoIterator<Item = Layer>) -> Self {
        let archives: Vec<_> = layers.into_iter().map(Layer::tar).collect();
        Self {
            layers: archives.iter().map(|tar| gzip(tar)).collect(),
            diff_ids: archives.iter().map(|tar| digest_of(tar)).collect(),
            environment: vec!["PATH=/usr/bin:/bin".to_owned()],
        }
    }

    /// Adds a variable, given as `NAME=VALUE`.
    pub fn with_variable(mut self, variable: &str) -> Self {
        self.environment.push(variable.to_owned());
        self
    }

    pub fn configuration(&self) -> Vec<u8> {
        let configuration = json!({
            "os": "linux",
            "architecture": own_architecture(),
            "config": {"Env": self.environment},
            "rootfs": {"type": "layers", "diff_ids": self.diff_ids},
        });
        configuration.to_string().into()
    }

    pub fn manifest(&self) -> Vec<u8> {
        let layers: Vec<_> = (self.layers.iter())
            .map(|layer| descriptor("application/vnd.oci.image.layer.v1.tar+gzip", layer))
            .collect();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": descriptor("application/vnd.oci.image.config.v1+json", &self.configuration()),
            "layers": layers,
        });
        manifest.to_string().into()
    }

    /// Returns the digest of the manifest.
    pub fn digest(&self) -> String {
        digest_of(&self.manifest())
    }

    /// Returns the configuration and the layers.
    pub fn blobs(&self) -> Vec<Vec<u8>> {
        [&[self.configuration()], &self.layers[..]].concat()
    }

    /// Returns the image as an OCI archive.
    pub fn archive(&self) -> Vec<u8> {
        self.archive_with(self.blobs())
    }

    /// Returns an OCI archive with the image's manifest, and only these blobs.
    pub fn archive_with(&self, blobs: Vec<Vec<u8>>) -> Vec<u8> {
        let manifest = self.manifest();
        let index =
            json!({"schemaVersion": 2, "manifests": [descriptor(MANIFEST_TYPE, &manifest)]});
        let mut archive = Layer::new()
            .file("oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#)
            .file("index.json", index.to_string());
        for blob in blobs.into_iter().chain([manifest]) {
            let path = format!("blobs/{}", digest_of(&blob).replace(':', "/"));
            archive = archive.file(&path, blob);
        }
        archive.tar()
    }

    /// Answers as a registry does that has this image under every name and tag.
    pub fn answer(&self, request: &Request) -> Reply {
        if request.path.contains("/manifests/") {
            return Reply::ok(self.manifest()).with_header("Docker-Content-Digest", &self.digest());
        }
        let mut blobs = self.blobs().into_iter();
        match blobs.find(|blob| request.path.ends_with(&digest_of(blob))) {
            Some(blob) => Reply::ok(blob),
            None => Reply::status(404),
        }
    }
}

/// Compresses some bytes with gzip.
pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, content).unwrap();
    encoder.finish().unwrap()
}
