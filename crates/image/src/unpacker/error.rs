//! Why a layer is refused.

use std::io;

use turno_model::bytes::ByteString;
use turno_model::image::ImageDigest;
use turno_model::text;

use crate::error::size;
use crate::limits::{DEPTH_MAX, FILES_MAX, NAMES_BYTES_MAX};

/// Why layers cannot be unpacked or merged.
#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("the layer {expected} has the wrong digest, {actual}; the image is damaged")]
    WrongDigest {
        expected: ImageDigest,
        actual: ImageDigest,
    },
    #[error("a layer is not a valid tar archive; build the image again")]
    Malformed(#[source] io::Error),
    #[error("a layer's path {} leads out of the image's root; do not trust this image", show(.0))]
    LeavesRoot(ByteString),
    #[error(
        "a layer's hard link {} leads out of the image's root, or to no file; do not trust this \
         image",
        show(.0)
    )]
    BadHardLink(ByteString),
    #[error(
        "a layer's path {} leads out of the image's root through a symbolic link; do not trust \
         this image",
        show(.0)
    )]
    LeavesThroughLink(ByteString),
    #[error("a layer's path {} is not in a directory; build the image again", show(.0))]
    NotInDirectory(ByteString),
    #[error("a layer has the device {}; build the image without it", show(.0))]
    Device(ByteString),
    #[error(
        "a layer has the setuid file {}; run `chmod u-s` on it in the build step that creates it",
        show(.0)
    )]
    Setuid(ByteString),
    #[error("a layer's entry {} is of a kind that turno cannot unpack", show(.0))]
    Unsupported(ByteString),
    #[error(
        "a layer's path {} is too long, or more than {DEPTH_MAX} directories deep",
        show(.0)
    )]
    PathTooLong(ByteString),
    #[error(
        "a layer is larger than the size limit of {} when it is unpacked; use a smaller image, \
         or ask an admin whether image_cache_size sets that limit",
        size(*.0)
    )]
    TooLarge(u64),
    #[error(
        "the image has more than {FILES_MAX} files, or more than {} of names; keep data outside it",
        size(NAMES_BYTES_MAX)
    )]
    TooManyFiles,
    #[error("cannot write to the node's image cache")]
    Write(#[from] io::Error),
}

impl From<nix::Error> for UnpackError {
    fn from(errno: nix::Error) -> Self {
        Self::Write(errno.into())
    }
}

/// Shortens a path, so that the rest of the message fits in a job's cause.
fn show(path: &ByteString) -> String {
    text::shorten(&path.to_string_lossy(), 200).into_owned()
}
