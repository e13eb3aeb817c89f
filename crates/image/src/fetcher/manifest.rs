//! Reads an image's index, manifest and configuration, in the formats of the OCI and of Docker.

use serde::{Deserialize, Serialize};
use turno_model::image::ImageDigest;

use super::error::FetchError;
use crate::limits::{ENVIRONMENT_BYTES_MAX, LAYERS_MAX};
use crate::sha256;

/// The media types of the manifests and indexes that can be read.
pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// How many indexes may lead to a manifest.
const INDEXES_MAX: usize = 3;

/// What the worker needs to know of an image.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    /// The lowest layer comes first.
    pub layers: Vec<Layer>,
    /// Each variable is `NAME=VALUE`.
    pub environment: Vec<String>,
}

/// A layer as it is stored, which is usually compressed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub digest: ImageDigest,
    pub size: u64,
}

/// A place that has an image's documents. The caller verifies what it returns.
pub trait Documents {
    fn manifest(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError>;
    fn configuration(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError>;
}

/// An index, which has `manifests`, or a manifest, which has the other fields.
#[derive(Deserialize)]
pub struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

/// A reference from one document to another, or to a layer.
#[derive(Deserialize)]
pub struct Descriptor {
    pub digest: ImageDigest,
    size: u64,
    #[serde(rename = "mediaType", default)]
    media_type: String,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

/// An image's configuration.
#[derive(Deserialize)]
pub struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<RunSettings>,
    pub rootfs: Option<RootFilesystem>,
}

#[derive(Deserialize)]
struct RunSettings {
    #[serde(rename = "Env")]
    environment: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct RootFilesystem {
    /// The digests of the uncompressed layers.
    pub diff_ids: Option<Vec<ImageDigest>>,
}

impl Platform {
    /// Returns whether this machine can run the platform's programs. A missing part fits any.
    fn fits(&self) -> bool {
        ["", "linux"].contains(&self.os.as_str())
            && ["", own_architecture()].contains(&self.architecture.as_str())
    }
}

impl Descriptor {
    /// Returns whether the manifest may be one for this machine.
    pub fn fits(&self) -> bool {
        self.platform.as_ref().is_none_or(Platform::fits)
    }

    /// Returns the variant of the architecture. The lowest needs the fewest of a CPU's features.
    fn variant(&self) -> Option<&str> {
        self.platform.as_ref()?.variant.as_deref()
    }
}

impl Configuration {
    /// Returns the description of the image with this configuration and these layers.
    pub fn describe(self, layers: Vec<Layer>) -> Result<Description, FetchError> {
        if !self.platform.fits() {
            return Err(FetchError::WrongPlatform(own_architecture()));
        }
        if layers.len() > LAYERS_MAX {
            return Err(FetchError::TooManyLayers);
        }

        let settings = self.config.and_then(|settings| settings.environment);
        let mut environment = settings.unwrap_or_default();
        environment.retain(|entry| entry.find('=') > Some(0) && !entry.contains('\0'));
        if environment.iter().map(String::len).sum::<usize>() > ENVIRONMENT_BYTES_MAX {
            return Err(FetchError::EnvironmentTooLarge);
        }
        Ok(Description {
            layers,
            environment,
        })
    }
}

/// Describes the image with this digest. If that is an index, this machine's image is chosen.
pub fn describe(
    documents: &mut impl Documents,
    mut digest: ImageDigest,
) -> Result<Description, FetchError> {
    for _ in 0..=INDEXES_MAX {
        let manifest: Manifest = parse_verified(&documents.manifest(digest)?, digest)?;
        let Some(choices) = &manifest.manifests else {
            return describe_manifest(documents, manifest);
        };
        let chosen = choices
            .iter()
            .filter(|choice| choice.fits())
            .min_by_key(|choice| (choice.platform.is_none(), choice.variant()))
            .ok_or(FetchError::WrongPlatform(own_architecture()))?;
        digest = chosen.digest;
    }
    Err(FetchError::NotAnImage)
}

fn describe_manifest(
    documents: &mut impl Documents,
    manifest: Manifest,
) -> Result<Description, FetchError> {
    let config = manifest.config.ok_or(FetchError::NotAnImage)?;
    let mut layers = Vec::new();
    for layer in manifest.layers.unwrap_or_default() {
        // Registries also hold other things, such as Helm charts and signatures.
        if !layer.media_type.contains(".tar") || layer.media_type.contains("encrypted") {
            return Err(FetchError::NotAnImage);
        }
        layers.push(Layer {
            digest: layer.digest,
            size: layer.size,
        });
    }

    let content = documents.configuration(config.digest)?;
    parse_verified::<Configuration>(&content, config.digest)?.describe(layers)
}

/// Parses a document that must have this digest.
fn parse_verified<'a, T: Deserialize<'a>>(
    content: &'a [u8],
    expected: ImageDigest,
) -> Result<T, FetchError> {
    let actual = sha256::of_bytes(content);
    if actual != expected {
        return Err(FetchError::WrongDigest { expected, actual });
    }
    Ok(serde_json::from_slice(content)?)
}

/// Returns the name that images give to this machine's architecture.
fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}
