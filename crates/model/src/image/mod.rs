//! Container images: their names, and what the head and a node say about pulling one.

mod name;
mod pull;

pub use self::name::{
    DOCKER_HUB, IMAGE_NAME_BYTES_MAX, ImageDigest, ImageName, ParseImageError, Reference,
    canonical_registry,
};
pub use self::pull::{
    CREDENTIAL_VARIABLES, IMAGES_PER_JOB_MAX, ImageOrder, ImagePull, PULL_CREDIT_MAX,
    PULL_TIME_MAX, PinRefusal, PinnedImage, PullProgress, PullReport,
};
