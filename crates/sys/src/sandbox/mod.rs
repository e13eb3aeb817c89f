//! The isolation layer: gives a process another view of the machine, and keeps it there.
//!
//! Images, contained jobs, the WASI runner and the module compiler are all built from these parts.
//!
//! 1. [`namespaces`] separates the process from the machine's mounts, network and processes.
//! 2. [`NewRoot`] assembles a root directory from [`Tree`]s, and moves the process into it.
//! 3. [`privileges`] takes its capabilities away, and [`seccomp`] closes the riskier system calls.
//!
//! It needs Linux 5.12, and either root or unprivileged user namespaces. Call it only in a process
//! that has one thread.

pub mod namespaces;
pub mod privileges;
mod root;
pub mod seccomp;
mod tree;

use std::io;

use nix::errno::Errno;

pub use self::root::NewRoot;
pub use self::tree::{Access, Tree};

/// A step of building or entering a sandbox that has failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}")]
pub struct SandboxError {
    step: String,
    #[source]
    cause: io::Error,
}

pub type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// Names the step to which an error belongs.
pub trait During<T> {
    /// `step` completes the sentence "cannot …".
    fn during(self, step: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let mut cause = error.into();
            if cause.raw_os_error() == Some(Errno::ENOSYS as i32) {
                cause = io::Error::other("it needs Linux 5.12 or later");
            }
            SandboxError {
                step: step.to_string(),
                cause,
            }
        })
    }
}
