//! Why the fetcher cannot read an image. No message holds a credential, or a server's own words.

use std::io;
use std::path::PathBuf;

use reqwest::StatusCode;
use turno_model::image::ImageDigest;
use turno_sys::http_client;

use crate::error::size;
use crate::limits::{DOCUMENT_BYTES_MAX, ENVIRONMENT_BYTES_MAX, LAYERS_MAX};

/// Why an image cannot be read from its registry or archive.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot reach {host}")]
    Connection {
        host: String,
        source: http_client::Error,
    },
    #[error(
        "the registry {registry} has no such image, or it is private; check the name, or put your \
         login in ~/.docker/config.json itself, since turno runs no credential helper"
    )]
    LoginNeeded { registry: String },
    #[error(
        "the registry {registry} refuses the login in {} for this image; check the image's name \
         and the login",
        file.display()
    )]
    LoginRefused { registry: String, file: PathBuf },
    #[error("the registry {registry} has no {wanted}; check the image's name and tag")]
    NotFound { registry: String, wanted: String },
    #[error("the registry {registry} limits how often images are pulled; log in, or try later")]
    RateLimited { registry: String },
    #[error("the registry {registry} answers with {status}; try again later")]
    Status {
        registry: String,
        status: StatusCode,
    },
    #[error("the registry {registry} {fault}; tell its admin")]
    Protocol {
        registry: String,
        fault: &'static str,
    },
    #[error("cannot read your credentials in {}", file.display())]
    CredentialFile { file: PathBuf, source: io::Error },

    #[error("cannot read the archive")]
    Archive(#[source] io::Error),
    #[error(
        "the file is not an image's archive; make one with `docker save` or \
         `skopeo copy docker://IMAGE oci-archive:FILE`"
    )]
    NotAnArchive,
    #[error("the archive has {0} images; save only one in it")]
    SeveralImages(usize),
    #[error("the archive lacks {0}; it is incomplete, or has changed since the job first used it")]
    MissingInArchive(String),

    #[error("the content of {expected} has the wrong digest, {actual}; the image is damaged")]
    WrongDigest {
        expected: ImageDigest,
        actual: ImageDigest,
    },
    #[error(
        "the layer {0} is larger than its manifest says, so it has the wrong digest; the image is \
         damaged"
    )]
    WrongSize(ImageDigest),
    #[error(
        "the image's manifest or configuration is larger than the limit of {}",
        size(DOCUMENT_BYTES_MAX)
    )]
    DocumentTooLarge,
    #[error("the image's manifest or configuration is not valid; build the image again")]
    Malformed(#[from] serde_json::Error),
    #[error("this is not a container image, or its format is too old; build the image again")]
    NotAnImage,
    #[error("the image is not built for this node's platform, linux/{0}")]
    WrongPlatform(&'static str),
    #[error("the image has more than {LAYERS_MAX} layers; build it with fewer")]
    TooManyLayers,
    #[error(
        "the image's environment is larger than the limit of {}",
        size(ENVIRONMENT_BYTES_MAX as u64)
    )]
    EnvironmentTooLarge,
    #[error("cannot write to the node's image cache")]
    Write(#[source] io::Error),
}
