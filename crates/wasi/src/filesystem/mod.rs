//! Applies the [`Guard`] to every WASI call that takes a path.
//!
//! Wasmtime only keeps a guest beneath its directories. So these calls are replaced: the guard
//! resolves the path to a directory and one name, and the call then works on that name without
//! following a link. A name is any string of bytes, as on Linux.
//!
//! This file has what the two versions of WASI share. [`preview1`] and [`preview2`] decode their
//! calls. `listing` and `open` do for preview 1 what Wasmtime does only for names in UTF-8.

mod listing;
mod open;
pub mod preview1;
pub mod preview2;
mod stat;

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, readlinkat, renameat};
use nix::sys::stat::{Mode, UtimensatFlags, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat};
use turno_model::text;
use turno_sys::path_guard::{self, FinalLink, Guard, PathRefusal, ResolvedPath};
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::{Descriptor, Dir, WasiFilesystemCtxView, WasiFilesystemView};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{FsError, FsResult};
use wasmtime_wasi::{FsPerms, WasiView};

use self::listing::Listings;
pub(crate) use self::open::PLACEHOLDER_FILE;
use crate::broker_link::BrokerLink;
use crate::messages::PairCall;

/// Linux's limit on the length of a path, including its final zero byte.
const PATH_BYTES_MAX: usize = 4096;

/// A guest's WASI state, with the rules for its files.
pub struct GuardedWasi {
    pub wasi: WasiP1Ctx,
    guard: Guard,
    broker: Arc<BrokerLink>,
    listings: Listings,
    /// The last path that the guard refused, with the reason. It may explain why the guest failed.
    pub last_refusal: Option<String>,
}

/// The data of a store that has a [`GuardedWasi`].
pub trait HasWasi: Send + 'static {
    fn guarded_wasi(&mut self) -> &mut GuardedWasi;
}

/// What a call does with the file that its path names.
#[derive(Clone, Copy, PartialEq)]
enum Intent {
    Read,
    /// It may create the file, or change its content or times.
    Write,
    /// It makes a directory or a link under a name that must be new.
    Create,
    /// It renames, replaces or removes the name itself.
    ChangeName,
}

/// A path as a guest gives it, relative to one of its open directories.
struct GuestPath {
    start: Dir,
    path: OsString,
}

/// A path that the guard allows: one name in an open directory.
struct CheckedPath {
    /// The directory. Its `perms` are those that apply to the named file.
    parent: Dir,
    name: OsString,
    /// What the guard has found under that name, if anything.
    metadata: Option<Metadata>,
}

impl CheckedPath {
    /// Returns the directory and the name for a call that changes them, if the guest may do that.
    fn writable(&self) -> FsResult<(&File, &OsStr)> {
        if self.parent.perms == FsPerms::ReadOnly {
            return Err(ErrorCode::NotPermitted.into());
        }
        Ok((&self.parent.dir, &self.name))
    }
}

impl GuardedWasi {
    pub fn new(wasi: WasiP1Ctx, guard: Guard, broker: Arc<BrokerLink>) -> Self {
        Self {
            wasi,
            guard,
            broker,
            listings: Listings::default(),
            last_refusal: None,
        }
    }

    /// Resolves a guest's path, and decides whether the call may use it and may write to it.
    fn check(
        &mut self,
        path: &GuestPath,
        intent: Intent,
        final_link: FinalLink,
    ) -> FsResult<CheckedPath> {
        if path.path.len() >= PATH_BYTES_MAX {
            return Err(ErrorCode::NameTooLong.into());
        }
        // A final slash makes a call follow a link, unless the call works on the name itself.
        let wants_directory = path.path.as_bytes().ends_with(b"/");
        let final_link = if wants_directory && matches!(intent, Intent::Read | Intent::Write) {
            FinalLink::Follow
        } else {
            final_link
        };
        let resolved = self.resolve(path, final_link)?;

        // `mkdir -p` relies on this error, even in a read-only directory.
        let exists = resolved.metadata.is_some();
        if intent == Intent::Create && exists {
            return Err(ErrorCode::Exist.into());
        }
        if intent == Intent::Write && !resolved.is_read_only && wants_directory && !exists {
            return Err(ErrorCode::NoEntry.into());
        }

        let perms = if self.is_read_only(&resolved, intent) {
            FsPerms::ReadOnly
        } else {
            FsPerms::ReadWrite
        };
        let mut parent = path.start.clone();
        parent.dir = resolved.parent;
        parent.perms = perms;
        Ok(CheckedPath {
            parent,
            name: resolved.name,
            metadata: resolved.metadata,
        })
    }

    /// Resolves a guest's path, and fails if the guard refuses it.
    fn resolve(&mut self, path: &GuestPath, final_link: FinalLink) -> FsResult<ResolvedPath> {
        let GuestPath { start, path } = path;
        let result = self.guard.resolve_beneath(
            start.dir.clone(),
            start.perms == FsPerms::ReadOnly,
            Path::new(path),
            final_link,
        );
        let refusal = match &result {
            Ok(resolved) => resolved.refusal,
            Err(error) => PathRefusal::from_io_error(error),
        };
        if let Some(refusal) = refusal {
            return Err(self.record_refusal(path, refusal).into());
        }
        Ok(result?)
    }

    /// Returns the guest's error for a refusal. It is recorded unless the path merely leaves the
    /// guest's directory.
    fn record_refusal(&mut self, path: &OsStr, refusal: PathRefusal) -> ErrorCode {
        if refusal == PathRefusal::LeavesDirectory {
            return ErrorCode::NotPermitted;
        }
        self.last_refusal = Some(format!(
            "the guest was refused {:?}: {refusal}",
            text::shorten(&path.to_string_lossy(), 200)
        ));
        ErrorCode::Access
    }

    /// Returns whether a call with this intent must treat the file as read-only.
    fn is_read_only(&self, resolved: &ResolvedPath, intent: Intent) -> bool {
        if resolved.is_read_only {
            return true;
        }
        match intent {
            Intent::Read | Intent::Create => false,
            Intent::Write => self.guard.is_read_only_elsewhere(resolved),
            Intent::ChangeName => self.guard.is_pinned(resolved),
        }
    }

    /// Runs one of Wasmtime's calls with a temporary descriptor for the directory, which the guest
    /// never sees.
    fn with_descriptor<T>(
        &mut self,
        directory: Dir,
        call: impl FnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>) -> FsResult<T>,
    ) -> FsResult<T> {
        let descriptor = self.wasi.ctx().table.push(Descriptor::Dir(directory))?;
        let borrowed = Resource::new_borrow(descriptor.rep());
        let result = call(&mut self.wasi.filesystem(), borrowed);
        self.wasi.ctx().table.delete(descriptor)?;
        result
    }

    fn create_directory(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::Create, FinalLink::Keep)?;
        let (parent, name) = path.writable()?;
        mkdirat(parent, name, Mode::from_bits_truncate(0o777)).map_err(guest_error)
    }

    fn remove_directory(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::ChangeName, FinalLink::Keep)?;
        let (parent, name) = path.writable()?;
        unlinkat(parent, name, UnlinkatFlags::RemoveDir).map_err(guest_error)
    }

    fn unlink_file(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::ChangeName, FinalLink::Keep)?;
        let (parent, name) = path.writable()?;
        unlinkat(parent, name, UnlinkatFlags::NoRemoveDir).map_err(guest_error)
    }

    /// Sets the times of a file's last access and last change.
    fn set_times(
        &mut self,
        path: &GuestPath,
        final_link: FinalLink,
        [accessed, modified]: &[TimeSpec; 2],
    ) -> FsResult<()> {
        let path = self.check(path, Intent::Write, final_link)?;
        let (parent, name) = path.writable()?;
        let flags = UtimensatFlags::NoFollowSymlink;
        utimensat(parent, name, accessed, modified, flags).map_err(guest_error)
    }

    fn read_link(&mut self, path: &GuestPath) -> FsResult<OsString> {
        let path = self.check(path, Intent::Read, FinalLink::Keep)?;
        let target = readlinkat(&*path.parent.dir, &*path.name).map_err(guest_error)?;
        // An absolute path would tell of files outside the guest's directories.
        if Path::new(&target).has_root() {
            return Err(ErrorCode::NotPermitted.into());
        }
        Ok(target)
    }

    fn symlink(&mut self, target: &Path, path: &GuestPath) -> FsResult<()> {
        // One of the user's native programs might later write through a link to a hidden file.
        if target.iter().any(path_guard::is_hidden) {
            return Err(ErrorCode::NotPermitted.into());
        }
        let path = self.check(path, Intent::Create, FinalLink::Keep)?;
        let (parent, name) = path.writable()?;
        // An absolute path means another file on the node than in the guest.
        if target.has_root() {
            return Err(ErrorCode::NotPermitted.into());
        }
        symlinkat(target, parent, name).map_err(guest_error)
    }

    fn rename(&mut self, old: &GuestPath, new: &GuestPath) -> FsResult<()> {
        let old = self.check(old, Intent::ChangeName, FinalLink::Keep)?;
        let new = self.check(new, Intent::ChangeName, FinalLink::Keep)?;
        self.call_on_pair(PairCall::Rename, &old, &new)
    }

    /// Makes a hard link. That counts as writing to the old file, which the link would allow.
    fn link(&mut self, old: &GuestPath, final_link: FinalLink, new: &GuestPath) -> FsResult<()> {
        let old = self.check(old, Intent::Write, final_link)?;
        let new = self.check(new, Intent::Create, FinalLink::Keep)?;
        self.call_on_pair(PairCall::Link, &old, &new)
    }

    /// Makes a system call on two checked paths, which must both be writable.
    fn call_on_pair(&self, call: PairCall, old: &CheckedPath, new: &CheckedPath) -> FsResult<()> {
        let (old_parent, old_name) = old.writable()?;
        let (new_parent, new_name) = new.writable()?;
        let mut result = match call {
            PairCall::Rename => renameat(old_parent, old_name, new_parent, new_name),
            PairCall::Link => linkat(old_parent, old_name, new_parent, new_name, AtFlags::empty()),
        };
        // Two mounts of the sandbox may be one on the node. The broker takes only names in UTF-8.
        if result == Err(Errno::EXDEV)
            && let (Some(old_name), Some(new_name)) = (old_name.to_str(), new_name.to_str())
        {
            let (old, new) = ((old_parent, old_name), (new_parent, new_name));
            result = self.broker.call_across_mounts(call, old, new);
        }
        result.map_err(guest_error)
    }
}

/// Converts the error of a system call to WASI's.
fn guest_error(errno: Errno) -> FsError {
    match errno {
        // Wasmtime would report this as an I/O error, although programs test for it.
        Errno::EXDEV => ErrorCode::CrossDevice.into(),
        errno => std::io::Error::from(errno).into(),
    }
}
