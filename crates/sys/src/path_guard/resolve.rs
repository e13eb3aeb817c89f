//! Resolves a path one component at a time, and applies the guard's rules to each.
//!
//! Every step starts from an open descriptor, and the kernel follows no link for it. The result is
//! a directory's descriptor and one name in it, so another process cannot redirect the path between
//! the check and its use.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, fstatat};

use super::{FileId, Guard, LINKS_MAX, PathRefusal};
use crate::paths::STATE_MARKER;
use crate::{accounts, socket};

/// The path from a state directory to a job's `$TMPDIR`, which is open to its owner. `None` matches
/// any name.
const SCRATCH_PATTERN: [Option<&str>; 4] = [Some("nodes"), None, Some("scratch"), None];

/// What to do if the last component of a path is a symbolic link.
#[derive(Clone, Copy, PartialEq)]
pub enum FinalLink {
    Follow,
    Keep,
}

/// Where a path leads: one name in an open directory.
///
/// The caller must check `refusal`, and must use the name without following a link.
pub struct ResolvedPath {
    pub parent: Arc<File>,
    pub name: OsString,
    /// `None` if nothing has that name.
    pub metadata: Option<Metadata>,
    /// Refers to the very file that `metadata` describes, but cannot read or write it.
    pub(super) handle: Option<Arc<File>>,
    /// Why sandboxed work must not use the path.
    pub refusal: Option<PathRefusal>,
    pub is_read_only: bool,
    /// Whether the path followed a link that a guest could have made.
    pub followed_guest_link: bool,
}

impl ResolvedPath {
    /// Returns a descriptor that refers to the file or directory that the path names.
    pub fn open_path(&self) -> io::Result<File> {
        self.handle.as_ref().ok_or(Errno::ENOENT)?.try_clone()
    }

    /// Returns a descriptor of the directory that the path names.
    pub fn open_directory(&self) -> io::Result<File> {
        let (Some(handle), Some(metadata)) = (&self.handle, &self.metadata) else {
            return Err(Errno::ENOENT.into());
        };
        if !metadata.is_dir() {
            return Err(Errno::ENOTDIR.into());
        }
        handle.try_clone()
    }
}

impl Guard {
    /// Resolves a path of the node. Once the path has entered one of `guest_directories`, it must
    /// stay there.
    pub fn resolve(
        &self,
        path: &Path,
        final_link: FinalLink,
        guest_directories: &[FileId],
    ) -> io::Result<ResolvedPath> {
        let root = Arc::new(socket::open_directory(Path::new("/"))?);
        let mut resolver = Resolver::new(self, root, Restrictions::default())?;
        resolver.guest_directories = guest_directories;
        resolver.resolve(&std::path::absolute(path)?, final_link)
    }

    /// Resolves a guest's path, which must stay beneath `start`, a directory that is open to it.
    pub fn resolve_beneath(
        &self,
        start: Arc<File>,
        is_read_only: bool,
        path: &Path,
        final_link: FinalLink,
    ) -> io::Result<ResolvedPath> {
        let restrictions = Restrictions {
            is_read_only,
            ..Restrictions::default()
        };
        let mut resolver = Resolver::new(self, start, restrictions)?;
        resolver.boundary = Some(0);
        resolver.resolve(path, final_link)
    }
}

/// The restrictions that follow from the components of a path so far.
#[derive(Clone, Copy, Default)]
struct Restrictions {
    refusal: Option<PathRefusal>,
    is_read_only: bool,
    /// How many components of [`SCRATCH_PATTERN`] have matched since a state directory.
    scratch_matched: Option<usize>,
}

/// A file that is open only to refer to it (`O_PATH`).
#[derive(Clone)]
struct PathHandle {
    file: Arc<File>,
    metadata: Metadata,
}

/// A directory that the path has entered.
struct Level {
    directory: PathHandle,
    restrictions: Restrictions,
}

/// The state of one path's resolution.
struct Resolver<'a> {
    guard: &'a Guard,
    /// The directories from the start to the current one. This is never empty.
    levels: Vec<Level>,
    /// The index in `levels` of the directory that the path must not leave.
    boundary: Option<usize>,
    guest_directories: &'a [FileId],
    /// The components that remain, in reverse order.
    pending: Vec<OsString>,
    links_followed: usize,
    /// Why a link that was followed is refused. That also refuses whatever it leads to.
    link_refusal: Option<PathRefusal>,
    followed_guest_link: bool,
}

impl<'a> Resolver<'a> {
    fn new(guard: &'a Guard, start: Arc<File>, restrictions: Restrictions) -> io::Result<Self> {
        let directory = PathHandle {
            metadata: start.metadata()?,
            file: start,
        };
        Ok(Self {
            guard,
            levels: vec![Level {
                directory,
                restrictions,
            }],
            boundary: None,
            guest_directories: &[],
            pending: Vec::new(),
            links_followed: 0,
            link_refusal: None,
            followed_guest_link: false,
        })
    }

    fn current(&self) -> &Level {
        self.levels.last().expect("the start is never removed")
    }

    fn resolve(mut self, path: &Path, final_link: FinalLink) -> io::Result<ResolvedPath> {
        self.prepend(path.as_os_str())?;
        let resolved = match self.resolve_pending(final_link) {
            Ok(resolved) => resolved,
            Err(error) => {
                let refusal = self.link_refusal.or(self.current().restrictions.refusal);
                return Err(refusal_or(refusal, error));
            }
        };

        let wants_directory = path.as_os_str().as_bytes().ends_with(b"/");
        if wants_directory
            && resolved.refusal.is_none()
            && let Some(metadata) = &resolved.metadata
            && !metadata.is_dir()
        {
            return Err(Errno::ENOTDIR.into());
        }
        Ok(resolved)
    }

    /// Puts the components of a path, or of a link's target, before those that remain.
    fn prepend(&mut self, path: &OsStr) -> io::Result<()> {
        let path = path.as_bytes();
        if path.is_empty() {
            return Err(Errno::ENOENT.into());
        }
        if path.starts_with(b"/") {
            if self.boundary.is_some() {
                return Err(PathRefusal::LeavesDirectory.into());
            }
            self.levels.truncate(1);
        }

        for name in path.rsplit(|byte| *byte == b'/') {
            if !name.is_empty() {
                self.pending.push(OsStr::from_bytes(name).to_owned());
            }
        }
        Ok(())
    }

    fn resolve_pending(&mut self, final_link: FinalLink) -> io::Result<ResolvedPath> {
        while let Some(name) = self.pending.pop() {
            if name == "." {
                continue;
            }
            if name == ".." {
                self.go_up()?;
                continue;
            }
            self.confine_if_in_guest_directory();

            let handle = open_handle(&self.current().directory.file, &name)?;
            let restrictions = self.restrictions_of(&name, handle.as_ref());
            let is_last = self.pending.is_empty();

            if let Some(link) = &handle
                && link.metadata.is_symlink()
                && (!is_last || final_link == FinalLink::Follow)
            {
                self.follow(&link.file, restrictions)?;
                continue;
            }
            if is_last {
                return Ok(self.finish(name, handle, restrictions));
            }

            let Some(directory) = handle else {
                return Err(refusal_or(restrictions.refusal, Errno::ENOENT.into()));
            };
            if !directory.metadata.is_dir() {
                return Err(refusal_or(restrictions.refusal, Errno::ENOTDIR.into()));
            }
            self.levels.push(Level {
                directory,
                restrictions,
            });
        }

        // The path ends in `.` or `..`, or is the root, so it names the current directory.
        let current = self.current();
        let handle = Some(current.directory.clone());
        Ok(self.finish(".".into(), handle, current.restrictions))
    }

    /// Makes the current directory the boundary, if it is the first that a guest can write.
    fn confine_if_in_guest_directory(&mut self) {
        let current = FileId::of(&self.current().directory.metadata);
        if self.boundary.is_none() && self.guest_directories.contains(&current) {
            self.boundary = Some(self.levels.len() - 1);
        }
    }

    fn go_up(&mut self) -> io::Result<()> {
        if self.boundary == Some(self.levels.len() - 1) {
            return Err(PathRefusal::LeavesDirectory.into());
        }
        if self.levels.len() > 1 {
            self.levels.pop();
        }
        Ok(())
    }

    fn follow(&mut self, link: &File, restrictions: Restrictions) -> io::Result<()> {
        self.links_followed += 1;
        if self.links_followed > LINKS_MAX {
            return Err(Errno::ELOOP.into());
        }
        if self.boundary.is_some() && restrictions.refusal.is_none() {
            self.followed_guest_link = true;
        }
        self.link_refusal = self.link_refusal.or(restrictions.refusal);

        let target = readlinkat(link, "")?;
        self.prepend(&target)
    }

    /// Returns the restrictions on one name in the current directory. `handle` is `None` if the
    /// name does not exist.
    fn restrictions_of(&self, name: &OsStr, handle: Option<&PathHandle>) -> Restrictions {
        let parent = &self.current().directory;
        let inherited = self.current().restrictions;
        let metadata = handle.map(|handle| &handle.metadata);

        let refusal = inherited.refusal.or_else(|| {
            self.guard
                .refusal_of(&parent.file, &parent.metadata, name, metadata)
        });
        let is_read_only = inherited.is_read_only
            || metadata.is_some_and(|metadata| self.guard.is_read_only_directory(metadata));
        let mut restrictions = Restrictions {
            refusal,
            is_read_only,
            scratch_matched: None,
        };

        let Some(directory) = handle.filter(|handle| handle.metadata.is_dir()) else {
            return restrictions;
        };
        match inherited.scratch_matched {
            // This is a job's scratch directory, which only its owner may enter.
            Some(matched) if matched + 1 == SCRATCH_PATTERN.len() => {
                let is_owner = directory.metadata.uid() == accounts::own_uid().0;
                restrictions.refusal = if is_owner { None } else { refusal };
            }
            Some(matched) if SCRATCH_PATTERN[matched].is_none_or(|expected| name == expected) => {
                restrictions.scratch_matched = Some(matched + 1);
            }
            _ if is_state_directory(directory) => {
                restrictions.refusal = Some(PathRefusal::StateDirectory);
                restrictions.scratch_matched = Some(0);
            }
            _ => {}
        }
        restrictions
    }

    /// Returns the result for a path that ends at `name` in the current directory.
    fn finish(
        &self,
        name: OsString,
        handle: Option<PathHandle>,
        restrictions: Restrictions,
    ) -> ResolvedPath {
        let (handle, metadata) = handle.map(|handle| (handle.file, handle.metadata)).unzip();
        ResolvedPath {
            parent: self.current().directory.file.clone(),
            name,
            metadata,
            handle,
            refusal: self.link_refusal.or(restrictions.refusal),
            is_read_only: restrictions.is_read_only,
            followed_guest_link: self.followed_guest_link,
        }
    }
}

/// Returns the refusal if there is one, since `error` would reveal what a closed directory holds.
fn refusal_or(refusal: Option<PathRefusal>, error: io::Error) -> io::Error {
    match refusal {
        Some(refusal) => refusal.into(),
        None => error,
    }
}

/// Opens a name only to refer to it, without following a link. Returns `None` if it does not exist.
fn open_handle(parent: &File, name: &OsStr) -> io::Result<Option<PathHandle>> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    // The kernel mounts a directory of autofs only with O_DIRECTORY, so that is tried first.
    let opened = match openat(parent, name, flags | OFlag::O_DIRECTORY, Mode::empty()) {
        Err(Errno::ENOTDIR | Errno::ELOOP) => openat(parent, name, flags, Mode::empty()),
        opened => opened,
    };
    let file = match opened {
        Ok(descriptor) => File::from(descriptor),
        Err(Errno::ENOENT) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok(Some(PathHandle {
        metadata: file.metadata()?,
        file: Arc::new(file),
    }))
}

/// Returns whether the directory holds the marker of a state directory.
///
/// In a directory that anyone can write, such as `/tmp`, the marker counts only if it belongs to
/// root or to the directory's owner.
fn is_state_directory(directory: &PathHandle) -> bool {
    let Ok(marker) = fstatat(&*directory.file, STATE_MARKER, AtFlags::AT_SYMLINK_NOFOLLOW) else {
        return false;
    };
    let is_world_writable = directory.metadata.mode() & 0o002 != 0;
    !is_world_writable || marker.st_uid == directory.metadata.uid() || marker.st_uid == 0
}
