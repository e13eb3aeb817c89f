//! Opens the paths that a task names, such as its output files and mounts.
//!
//! The calling process must already run as the task's owner.
//!
//! A guest cannot follow a link out of its directories, but it can leave one there, named like the
//! next job's output file or mount. So a path inside a directory that the task's guest can write is
//! never followed out of that directory.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};
use turno_model::bytes::ByteString;
use turno_model::spec::{OpenMode, Task};

use crate::path_guard::{FileId, FinalLink, Guard, PathRefusal, ResolvedPath};
use crate::{replace, socket};

/// Opens files for one task, under the rules that apply to it.
pub struct TaskFiles {
    /// `None` for a native task, which may open whatever its owner may.
    guard: Option<Guard>,
    /// The directories that the task's guest can write.
    guest_directories: Vec<FileId>,
    /// Whether the owner may run only WASI. Any other user may name a hidden file for a guest's
    /// input or output.
    is_sandboxed: bool,
}

/// How a file is opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Append,
    AppendOrCreate,
}

impl Access {
    fn flags(self) -> OFlag {
        match self {
            Self::Read => OFlag::O_RDONLY,
            Self::Append => OFlag::O_WRONLY | OFlag::O_APPEND,
            Self::AppendOrCreate => OFlag::O_WRONLY | OFlag::O_APPEND | OFlag::O_CREAT,
        }
    }
}

impl TaskFiles {
    /// Returns the rules for a task whose guest can write `guest_directories`. `homes` are the
    /// directories whose hidden entries are protected.
    pub fn new(guest_directories: &[ByteString], is_sandboxed: bool, homes: &[&Path]) -> Self {
        let guard = if is_sandboxed || !guest_directories.is_empty() {
            Some(Guard::new(homes.iter().copied()))
        } else {
            None
        };
        let guest_directories = guest_directories
            .iter()
            .filter_map(|directory| FileId::at(directory.path()))
            .collect();
        Self {
            guard,
            guest_directories,
            is_sandboxed,
        }
    }

    pub fn of_task(task: &Task, homes: &[&Path]) -> Self {
        Self::new(&task.guest_folders(), task.protects_home(), homes)
    }

    /// Resolves a path through the guard, and fails if the task may not use it. Returns `None` for
    /// a native task, and for `/dev/null`, which every task may use.
    fn resolve(&self, path: &Path, final_link: FinalLink) -> io::Result<Option<ResolvedPath>> {
        let Some(guard) = &self.guard else {
            return Ok(None);
        };
        if path.as_os_str() == "/dev/null" {
            return Ok(None);
        }
        let resolved = guard.resolve(path, final_link, &self.guest_directories)?;
        if let Some(refusal) = resolved.refusal
            && (self.is_sandboxed
                || resolved.followed_guest_link
                || refusal == PathRefusal::StateDirectory)
        {
            return Err(refusal.into());
        }
        Ok(Some(resolved))
    }

    /// Fails if the guard refuses the path to this task. The path need not exist.
    pub fn check(&self, path: &Path) -> Result<(), PathRefusal> {
        if let Err(error) = self.resolve(path, FinalLink::Follow)
            && let Some(refusal) = PathRefusal::from_io_error(&error)
        {
            return Err(refusal);
        }
        Ok(())
    }

    /// Opens a file. `extra_flags` are further flags of `open(2)`.
    pub fn open(&self, path: &Path, access: Access, extra_flags: i32) -> io::Result<File> {
        let flags = OFlag::from_bits_retain(extra_flags) | OFlag::O_CLOEXEC | access.flags();
        let mode = Mode::from_bits_truncate(0o666);
        let descriptor = match self.resolve(path, FinalLink::Follow)? {
            Some(resolved) => {
                let flags = flags | OFlag::O_NOFOLLOW;
                openat(&*resolved.parent, &*resolved.name, flags, mode)?
            }
            None => nix::fcntl::open(path, flags, mode)?,
        };
        Ok(descriptor.into())
    }

    /// Opens an output file, and creates its directory if that is missing.
    ///
    /// The file is always in append mode, so that two streams or two jobs that share it keep each
    /// other's lines.
    pub fn open_output(&self, path: &Path, mode: OpenMode) -> io::Result<File> {
        if mode == OpenMode::MoveAside {
            self.move_aside(path);
        }
        let flags = if mode == OpenMode::Truncate {
            libc::O_TRUNC
        } else {
            0
        };

        let opened = self.open(path, Access::AppendOrCreate, flags);
        if let Err(error) = &opened
            && may_mean_missing(error)
            && let Some(parent) = path.parent()
        {
            self.create_directories(parent)?;
            return self.open(path, Access::AppendOrCreate, flags);
        }
        opened
    }

    /// Opens a directory only to refer to it.
    pub fn open_directory(&self, path: &Path) -> io::Result<File> {
        match self.resolve(path, FinalLink::Follow)? {
            Some(resolved) => resolved.open_directory(),
            None => socket::open_directory(path),
        }
    }

    /// Renames an existing file to `NAME.1`, or to the next number that is free. If that fails, the
    /// file stays, and new output is appended to it.
    pub fn move_aside(&self, path: &Path) {
        match self.resolve(path, FinalLink::Keep) {
            Ok(Some(resolved)) => {
                let path = socket::descriptor_path(&*resolved.parent).join(&resolved.name);
                _ = replace::move_aside(&path);
            }
            Ok(None) => _ = replace::move_aside(path),
            Err(_) => {}
        }
    }

    /// Writes a regular file in place of any earlier one. No reader sees a part of it.
    pub fn replace(&self, path: &Path, mut content: impl io::Read, mode: u32) -> io::Result<()> {
        let (_parent, target) = self.locate(path, FinalLink::Follow)?;
        if target
            .symlink_metadata()
            .is_ok_and(|found| !found.is_file())
        {
            return Err(io::Error::other("it is no regular file"));
        }

        let staged = target.with_file_name(format!("turno-{}.tmp", crate::random_hex::<8>()));
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&staged)?;
        let written = io::copy(&mut content, &mut file).and_then(|_| fs::rename(&staged, &target));
        if written.is_err() {
            _ = fs::remove_file(&staged);
        }
        written
    }

    /// Removes a regular file, or a link that is not on the way to a protected file.
    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        if let Some(guard) = &self.guard
            && let Some(resolved) = self.resolve(path, FinalLink::Keep)?
            && guard.is_pinned(&resolved)
        {
            return Err(Errno::EPERM.into());
        }
        let (_parent, target) = self.locate(path, FinalLink::Keep)?;
        let kind = target.symlink_metadata()?.file_type();
        if !kind.is_file() && !kind.is_symlink() {
            return Err(io::Error::other("it is no regular file"));
        }
        fs::remove_file(target)
    }

    /// Creates a directory whose parent exists.
    pub fn create_directory(&self, path: &Path) -> io::Result<()> {
        let (_parent, target) = self.locate(path, FinalLink::Keep)?;
        fs::create_dir(target)
    }

    /// Returns a path to the same entry that cannot be redirected, and the open directory through
    /// which it leads.
    fn locate(
        &self,
        path: &Path,
        final_link: FinalLink,
    ) -> io::Result<(Option<Arc<File>>, PathBuf)> {
        let Some(resolved) = self.resolve(path, final_link)? else {
            return Ok((None, path.to_owned()));
        };
        let target = socket::descriptor_path(&*resolved.parent).join(&resolved.name);
        Ok((Some(resolved.parent), target))
    }

    /// Creates a directory and its missing parents. The guard checks each of them.
    pub fn create_directories(&self, path: &Path) -> io::Result<()> {
        if self.guard.is_none() {
            return fs::create_dir_all(path);
        }

        let path = std::path::absolute(path)?;
        let ancestors: Vec<_> = path.ancestors().collect();
        let missing = ancestors.into_iter().rev().skip_while(|path| path.is_dir());
        let mode = Mode::from_bits_truncate(0o777);
        for directory in missing {
            let Some(resolved) = self.resolve(directory, FinalLink::Keep)? else {
                continue;
            };
            match mkdirat(&*resolved.parent, &*resolved.name, mode) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Returns whether a missing directory could have caused the error. That includes a refusal, since
/// the guard does not reveal whether a hidden directory exists.
fn may_mean_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || PathRefusal::from_io_error(error).is_some()
}
