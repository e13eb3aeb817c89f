//! Decides which files sandboxed work may reach.
//!
//! A sandbox would be pointless if it could write `~/.bashrc` or read `~/.ssh`. So the hidden
//! entries of every home directory are closed to it, and so is every state directory of turno.
//! Files are recognised by device and inode, so it does not matter which link or mount leads to
//! them.
//!
//! This file has the rules. `resolve` applies them to each component of a path, and `hidden_links`
//! finds the files that hidden entries link to. `remote` lets a guard work inside a sandbox.

mod hidden_links;
mod remote;
mod resolve;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turno_model::ids::Uid;

use self::hidden_links::HiddenLinks;
use self::remote::Remote;
pub use self::remote::{GuardRules, OutsideGuard, Question};
pub use self::resolve::{FinalLink, ResolvedPath};
use crate::accounts;
use crate::directory::readable_entries;
use crate::paths::STATE_MARKER;
use crate::socket::descriptor_path;

/// The most symbolic links that Linux follows in one path.
const LINKS_MAX: usize = 40;

/// Identifies a file, under whatever name it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// Returns the id of the file with this metadata.
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }

    /// Returns the id of the file that the path leads to, following links.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self::of(&metadata))
    }
}

/// Why the guard refuses a path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum PathRefusal {
    #[error(
        "the hidden entries of a home directory are closed to the sandbox; use a file outside them"
    )]
    Hidden,
    #[error(
        "a hidden entry of your home directory links to it, so it is closed to the sandbox; use another place"
    )]
    LinkedFromHidden,
    #[error("turno's state folder is closed to the sandbox; use a folder of your own")]
    StateDirectory,
    #[error(
        "a link leads out of the job's folder, and a job in a sandbox may have made it; give the real path"
    )]
    LeavesDirectory,
}

impl PathRefusal {
    /// Returns the refusal that the error wraps, if it wraps one.
    pub fn from_io_error(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl From<PathRefusal> for io::Error {
    fn from(refusal: PathRefusal) -> Self {
        Self::new(io::ErrorKind::PermissionDenied, refusal)
    }
}

/// The rules for one task's files. Only a process that runs as the task's owner may use it.
pub struct Guard {
    /// The owner's home directories.
    homes: Vec<FileId>,
    /// What the hidden entries of each of `homes` link to.
    hidden_links: Vec<Arc<HiddenLinks>>,
    /// The home directory of each other account that has been met, by uid.
    other_homes: RefCell<HashMap<u32, Option<FileId>>>,
    read_only_ids: Vec<FileId>,
    /// The directories with those ids.
    read_only_directories: Vec<File>,
    /// The files in those directories that have further hard links.
    read_only_files: OnceCell<HashSet<FileId>>,
    /// The paths of which no part may be moved, since something unprotected could take its place.
    pinned_paths: Vec<PathBuf>,
    /// The directories and links that make up those paths.
    pinned_files: OnceCell<HashSet<FileId>>,
    /// `Some` in a sandbox, where this guard cannot look at the node.
    remote: Option<Remote>,
}

impl Guard {
    /// Returns the rules for a task. `homes` are the owner's home directory and, if it differs, the
    /// task's `$HOME`.
    pub fn new<'a>(homes: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut guard = Self {
            homes: Vec::new(),
            hidden_links: Vec::new(),
            other_homes: RefCell::default(),
            read_only_ids: Vec::new(),
            read_only_directories: Vec::new(),
            read_only_files: OnceCell::new(),
            pinned_paths: Vec::new(),
            pinned_files: OnceCell::new(),
            remote: None,
        };
        for home in homes {
            if home.is_absolute()
                && let Some(id) = FileId::at(home)
                && !guard.homes.contains(&id)
            {
                guard.homes.push(id);
                guard.hidden_links.push(HiddenLinks::of(home));
                guard.pin(home);
            }
        }
        guard
    }

    /// Returns the real paths to which hidden entries of the owner's homes have symbolic links.
    pub fn linked_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden_links
            .iter()
            .flat_map(|links| &links.target_paths)
    }

    /// Keeps the path, and every directory and link on the way to it, from being renamed or removed.
    pub fn pin(&mut self, path: &Path) {
        self.pinned_paths.push(path.to_owned());
    }

    /// Makes everything in the directory read-only, by whatever path it is reached.
    pub fn make_read_only(&mut self, path: &Path, directory: &File) -> io::Result<()> {
        self.read_only_ids.push(FileId::of(&directory.metadata()?));
        self.read_only_directories.push(directory.try_clone()?);
        self.pin(path);
        Ok(())
    }

    /// Returns whether the entry must not be renamed, replaced or removed.
    pub fn is_pinned(&self, resolved: &ResolvedPath) -> bool {
        let (Some(file), Some(metadata)) = (&resolved.handle, &resolved.metadata) else {
            return false;
        };
        !metadata.is_file() && self.ask(Question::IsPinned, file, metadata)
    }

    fn is_pinned_file(&self, metadata: &Metadata) -> bool {
        let id = FileId::of(metadata);
        let pinned_files = self.pinned_files.get_or_init(|| {
            self.pinned_paths
                .iter()
                .flat_map(|path| hidden_links::trace(path).traversed)
                .collect()
        });
        pinned_files.contains(&id)
            || self.hidden_links.iter().any(|links| links.traverses(id))
            || self.is_home(metadata)
    }

    /// Returns whether the entry is a hard link to a file in a read-only directory.
    ///
    /// The first call for a file that has several links searches those directories.
    pub fn is_read_only_elsewhere(&self, resolved: &ResolvedPath) -> bool {
        let (Some(file), Some(metadata)) = (&resolved.handle, &resolved.metadata) else {
            return false;
        };
        if !metadata.is_file() || metadata.nlink() <= 1 {
            return false;
        }
        self.ask(Question::IsReadOnlyElsewhere, file, metadata)
    }

    /// Answers a question about a file, or has the guard outside the sandbox answer it.
    fn ask(&self, question: Question, file: &File, metadata: &Metadata) -> bool {
        match &self.remote {
            Some(remote) => remote.outside.ask(question, file),
            None => self.answer(question, metadata),
        }
    }

    fn is_in_read_only_directory(&self, metadata: &Metadata) -> bool {
        let read_only_files = self.read_only_files.get_or_init(|| {
            let directories = self.read_only_directories.iter().map(descriptor_path);
            files_with_hard_links(directories.collect())
        });
        read_only_files.contains(&FileId::of(metadata))
    }

    fn is_read_only_directory(&self, metadata: &Metadata) -> bool {
        self.read_only_ids.contains(&FileId::of(metadata))
    }

    /// Returns whether the directory is a home of the task's owner, or the home of the other
    /// account that owns it.
    pub fn is_home(&self, directory: &Metadata) -> bool {
        let id = FileId::of(directory);
        if self.homes.contains(&id) {
            return true;
        }
        if directory.uid() == accounts::own_uid().0 {
            return false;
        }

        let mut other_homes = self.other_homes.borrow_mut();
        let home = other_homes.entry(directory.uid()).or_insert_with(|| {
            let account = accounts::by_uid(Uid(directory.uid()));
            FileId::at(account.home?.path())
        });
        *home == Some(id)
    }

    /// Does the work of [`Self::is_home`], also in a sandbox.
    fn is_open_home(&self, directory: &File, metadata: &Metadata) -> bool {
        let Some(remote) = &self.remote else {
            return self.is_home(metadata);
        };
        self.homes.contains(&FileId::of(metadata)) || remote.is_other_home(directory, metadata)
    }

    /// Returns why one name in an allowed directory is refused, if it is. `metadata` is `None` if
    /// the name does not exist.
    fn refusal_of(
        &self,
        parent_file: &File,
        parent: &Metadata,
        name: &OsStr,
        metadata: Option<&Metadata>,
    ) -> Option<PathRefusal> {
        if is_hidden(name) && self.is_open_home(parent_file, parent) {
            return Some(PathRefusal::Hidden);
        }
        if name == STATE_MARKER {
            return Some(PathRefusal::StateDirectory);
        }
        let is_link_target = self.hidden_links.iter().any(|links| match metadata {
            Some(metadata) => links.leads_to(FileId::of(metadata)),
            None => links.leads_to_missing(FileId::of(parent), name),
        });
        if is_link_target {
            return Some(PathRefusal::LinkedFromHidden);
        }
        let remote = self.remote.as_ref()?;
        remote.refusal_of_cover(FileId::of(metadata?))
    }
}

/// Returns whether the name starts with a dot, and is neither `.` nor `..`.
pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") && name != "." && name != ".."
}

/// Returns the files at any depth below the directories that have more than one hard link.
fn files_with_hard_links(mut directories: Vec<PathBuf>) -> HashSet<FileId> {
    let mut files = HashSet::new();
    while let Some(directory) = directories.pop() {
        for entry in readable_entries(&directory) {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            if metadata.is_dir() {
                directories.push(entry.path());
            } else if metadata.nlink() > 1 {
                files.insert(FileId::of(&metadata));
            }
        }
    }
    files
}
