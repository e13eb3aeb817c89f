//! Why a pull has failed, in words for the job's owner.

use std::io;

use turno_model::image::{ImageDigest, PULL_TIME_MAX};
use turno_model::text;

use crate::limits::{ANSWER_TIME_MAX, LAYER_BYTES_MAX, PERIOD_BYTES_MIN};

/// Why an image cannot be brought onto the node.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    /// The failure of a helper, or of another job's pull of the same image, with its causes.
    #[error("{0}")]
    Reported(String),
    #[error("the {name} process has failed")]
    Helper {
        name: &'static str,
        source: io::Error,
    },
    #[error(
        "{place} does not answer within {} seconds; try again later",
        ANSWER_TIME_MAX.as_secs()
    )]
    NoAnswer { place: String },
    #[error(
        "{place} hangs: it delivered less than {} in {} seconds; try again later",
        size(PERIOD_BYTES_MIN),
        ANSWER_TIME_MAX.as_secs()
    )]
    TooSlow { place: String },
    #[error(
        "the pull took more than {} hours; use a smaller image or a nearer registry",
        PULL_TIME_MAX.as_secs() / 3600
    )]
    TimedOut,
    #[error(
        "the layer {layer} is larger than the limit of {}; split it into several layers",
        size(LAYER_BYTES_MAX)
    )]
    LayerTooLarge { layer: ImageDigest },
    #[error(
        "the image does not fit in the node's cache, whose size limit is {}, beside the images in \
         use; use a smaller image, or ask an admin to raise image_cache_size",
        size(*limit_bytes)
    )]
    CacheFull { limit_bytes: u64 },
    #[error("the disk of the node's image cache is full; ask an admin to free some space")]
    DiskFull,
    #[error("cannot use the node's image cache")]
    Cache(#[from] io::Error),
}

/// Formats a number of bytes with a unit.
pub fn size(bytes: u64) -> String {
    text::size(usize::try_from(bytes).unwrap_or(usize::MAX))
}
