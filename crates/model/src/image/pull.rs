//! The order to pull an image, the digest that a job's image is pinned to, and a pull's progress.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ImageDigest, ImageName};
use crate::environment::Environment;
use crate::ids::NodeName;
use crate::is_default;

/// How many different images a job and its steps can use.
pub const IMAGES_PER_JOB_MAX: usize = 32;
/// How long one pull may take.
pub const PULL_TIME_MAX: Duration = Duration::from_secs(2 * 3600);
/// How much a job's time limit is extended for the pulls while its program runs.
pub const PULL_CREDIT_MAX: Duration = Duration::from_secs(3600);
/// The variables of a job that say where its owner's registry credentials are.
pub const CREDENTIAL_VARIABLES: [&str; 3] = ["REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "HOME"];

/// Tells a node to get the image of a run's view before it starts the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageOrder {
    /// The digest that the job uses for this image, if it has one yet.
    pub pinned: Option<ImageDigest>,
    /// The job's [`CREDENTIAL_VARIABLES`].
    pub variables: Environment,
}

impl ImageOrder {
    /// Takes the [`CREDENTIAL_VARIABLES`] from an environment.
    pub fn add_variables(&mut self, environment: &Environment) {
        for name in CREDENTIAL_VARIABLES {
            if let Some(value) = environment.get(name) {
                self.variables.push(name, value);
            }
        }
    }
}

/// An image's name, and the digest that it had when a job first used it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PinnedImage {
    /// The image's full name, or the path of its archive.
    pub name: String,
    #[schema(value_type = String)]
    pub digest: ImageDigest,
}

impl PinnedImage {
    /// Returns whether the name itself has a digest, so that it can mean no other image.
    pub fn is_named_by_digest(&self) -> bool {
        matches!(self.name.parse(), Ok(ImageName::Registry(it)) if it.digest.is_some())
    }
}

impl std::fmt::Display for PinnedImage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.is_named_by_digest() {
            return f.write_str(&self.name);
        }
        write!(f, "{}@{}", self.name, self.digest)
    }
}

/// Why the head does not pin an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum PinRefusal {
    #[error(
        "a job can use at most {IMAGES_PER_JOB_MAX} images, and the tasks of an array share those \
         that are not named by a digest; use fewer, or submit separate jobs"
    )]
    TooManyImages,
}

/// How far a pull has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "phase", rename_all = "snake_case")]
pub enum PullProgress {
    /// The node is finding out what the image consists of.
    #[default]
    Resolving,
    /// The node is getting the layers that it lacks.
    Downloading {
        done_bytes: u64,
        total_bytes: u64,
    },
    Unpacking,
}

/// What a node says of a pull that takes a while.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PullReport {
    /// `None` once the pull is over.
    pub progress: Option<PullProgress>,
    /// How long ago the pull began.
    pub elapsed_ms: u64,
}

/// A pull that is going on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImagePull {
    pub node: NodeName,
    /// The step that waits for the image. Absent for the job's own image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<u32>,
    pub progress: PullProgress,
}
