//! Gives a native task the [`View`] that it asks for: an image, a sandbox, or both.
//!
//! A view is a mount namespace, which `build` assembles once and all runs that have the view share.
//! Each contained run also gets a PID namespace of its own (`enter`).
//!
//! | module | puts into the view |
//! | --- | --- |
//! | `system` | the node's software or the image's overlay, and `/dev`, `/sys`, `/proc` and `/etc` |
//! | `commands` | `srun` and the other commands, their socket, the job's script, and `sshd` for an image |
//! | `gpu_driver` | the node's NVIDIA driver, for an image |
//! | `user_mounts` | the working directory and the mounts that the user has named |
//! | `home`, `stand_in`, `home_move` | a home directory without its hidden entries |
//! | `output` | the job's output files, where they must be opened from outside |
//! | `variables` | the environment that goes with all of those |
//!
//! `compiler` builds a much smaller view, for the compile lines of sandboxed scripts.

pub mod build;
mod commands;
pub mod compiler;
pub mod enter;
mod gpu_driver;
mod home;
mod home_move;
pub mod output;
pub mod stand_in;
mod system;
mod user_mounts;
pub mod variables;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use turno_model::ids::StepId;
use turno_model::spec::View;
use turno_sys::sandbox::SandboxError;

pub use self::commands::{COMMANDS_PATH, SCRIPT_PATH};

/// What a node contributes to the views of one job.
///
/// It is stored in supervisors' journals, so it changes only by fields with defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewPlan {
    /// Whether the job is contained.
    pub is_contained: bool,
    /// Whether a contained job has only a loopback of its own.
    pub no_network: bool,
    /// The site's software outside the system's directories.
    pub software: Vec<PathBuf>,
    /// The device files that the job's GPUs need.
    pub gpu_devices: Vec<PathBuf>,
    /// The NVML library, if the site has named it. The rest of the driver is beside it.
    pub nvml_library: Option<PathBuf>,
    /// turno's own directories, which a contained job must not see.
    pub state_directories: Vec<PathBuf>,
    pub head_socket: PathBuf,
}

impl ViewPlan {
    /// Returns whether this is the plan of a worker that knows no views.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A view that is ready to be entered. It is sent to steps' supervisors.
#[derive(Serialize, Deserialize)]
pub struct BuiltView {
    pub view: View,
    /// The image's variables, each as `NAME=VALUE`.
    pub image_variables: Vec<String>,
    /// Whether the node's GPU driver is mounted in the image.
    pub has_gpu_driver: bool,
    /// How many `namespaces` there are.
    pub namespace_count: usize,
    #[serde(skip)]
    pub namespaces: Vec<OwnedFd>,
}

/// Why a view cannot be built, in words for the job's owner.
#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("cannot mount {}", path.display())]
    Source { path: PathBuf, source: io::Error },
    #[error("a contained job cannot have {}: {reason}", path.display())]
    Forbidden { path: PathBuf, reason: &'static str },
    #[error("{0}")]
    Pull(String),
    #[error("its {0} is missing on the node")]
    Incomplete(&'static str),
}

/// Returns the name of the directory, in the job's scratch directory, that holds the `/tmp` and the
/// writable layer of the view that this step has built.
pub fn directory_name(step: StepId) -> String {
    match step {
        StepId::Main => ".turno-view".to_owned(),
        StepId::Numbered(number) => format!(".turno-view-{number}"),
    }
}
