//! What a native task sees of its node, if it is contained or runs in an image.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Mount;
use crate::bytes::ByteString;
use crate::is_default;

/// The files that a native task sees in place of the node's. At least one of `is_contained` and
/// `image` is set.
///
/// A step whose view equals its job's shares the job's mounts, with the image's writable layer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// Whether the view is a security boundary. The task then sees only its own processes, has
    /// fewer system calls, and reaches the head only as a contained job.
    #[serde(skip_serializing_if = "is_default")]
    pub is_contained: bool,
    /// The image that replaces the node's system software: a registry reference in its full form,
    /// or the absolute path of an archive.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// The node's directories and files that the task sees. They include the working directory of
    /// the job that first had this view, at its own path.
    pub mounts: Vec<Mount>,
    /// Whether the task also sees its owner's home directory. Only an image can have that.
    #[serde(skip_serializing_if = "is_default")]
    pub mounts_home: bool,
    /// The `$HOME` of a contained job's first submission, if that is not its account's home. Its
    /// hidden entries are closed too, whatever `$HOME` a job that inherits the view has.
    #[serde(skip_serializing_if = "is_default")]
    pub other_home: Option<ByteString>,
    /// The directory in the image where the program starts, in place of the task's working
    /// directory.
    #[serde(skip_serializing_if = "is_default")]
    pub workdir: Option<ByteString>,
}

impl View {
    /// Returns whether this path names the same file in the view as on the node, as far as its
    /// text shows.
    pub fn shares_path(&self, path: &Path) -> bool {
        if path.components().any(|part| part.as_os_str() == "..") {
            return false;
        }
        let innermost = self
            .mounts
            .iter()
            .filter(|mount| path.starts_with(&mount.guest))
            .max_by_key(|mount| mount.guest.len());
        innermost.is_some_and(|mount| mount.host.path() == Path::new(&mount.guest))
    }
}
