//! Applies the [`Guard`] to every WASI call that takes a path.
//!
//! Wasmtime only keeps a guest beneath its directories. So these calls are replaced: the guard
//! resolves the path to a directory and one name, and Wasmtime then does the work on that name
//! without following a link.
//!
//! This file has what the two versions of WASI share. [`preview1`] and [`preview2`] decode their
//! calls.

pub mod preview1;
pub mod preview2;

use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use turno_model::text;
use turno_sys::path_guard::{self, FinalLink, Guard, PathRefusal, ResolvedPath};
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::{Descriptor, Dir, WasiFilesystemCtxView, WasiFilesystemView};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::HostDescriptor;
use wasmtime_wasi::{FsPerms, WasiView};

use crate::broker_link::BrokerLink;
use crate::messages::PairCall;

/// Linux's limit on the length of a path, including its final zero byte.
const PATH_BYTES_MAX: usize = 4096;

/// A guest's WASI state, with the rules for its files.
pub struct GuardedWasi {
    pub wasi: WasiP1Ctx,
    guard: Guard,
    broker: Arc<BrokerLink>,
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
    path: String,
}

/// A path that the guard allows: one name in an open directory.
struct CheckedPath {
    /// The directory. Its `perms` are those that apply to the named file.
    parent: Dir,
    name: String,
}

impl GuardedWasi {
    pub fn new(wasi: WasiP1Ctx, guard: Guard, broker: Arc<BrokerLink>) -> Self {
        Self {
            wasi,
            guard,
            broker,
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
        let wants_directory = path.path.ends_with('/');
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
        let name = resolved
            .name
            .into_string()
            .map_err(|_| ErrorCode::IllegalByteSequence)?;
        Ok(CheckedPath { parent, name })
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
    fn record_refusal(&mut self, path: &str, refusal: PathRefusal) -> ErrorCode {
        if refusal == PathRefusal::LeavesDirectory {
            return ErrorCode::NotPermitted;
        }
        self.last_refusal = Some(format!(
            "the guest was refused {:?}: {refusal}",
            text::shorten(path, 200)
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

    /// Runs one of Wasmtime's calls on a checked path.
    fn call_at<T>(
        &mut self,
        path: CheckedPath,
        call: impl FnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>, String) -> FsResult<T>,
    ) -> FsResult<T> {
        self.with_descriptor(path.parent, |view, parent| call(view, parent, path.name))
    }

    fn create_directory(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::Create, FinalLink::Keep)?;
        self.call_at(path, |view, parent, name| {
            view.create_directory_at(parent, name)
        })
    }

    fn remove_directory(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::ChangeName, FinalLink::Keep)?;
        self.call_at(path, |view, parent, name| {
            view.remove_directory_at(parent, name)
        })
    }

    fn unlink_file(&mut self, path: &GuestPath) -> FsResult<()> {
        let path = self.check(path, Intent::ChangeName, FinalLink::Keep)?;
        self.call_at(path, |view, parent, name| view.unlink_file_at(parent, name))
    }

    fn read_link(&mut self, path: &GuestPath) -> FsResult<String> {
        let path = self.check(path, Intent::Read, FinalLink::Keep)?;
        self.call_at(path, |view, parent, name| view.readlink_at(parent, name))
    }

    fn symlink(&mut self, target: String, path: &GuestPath) -> FsResult<()> {
        // One of the user's native programs might later write through a link to a hidden file.
        if Path::new(&target).iter().any(path_guard::is_hidden) {
            return Err(ErrorCode::NotPermitted.into());
        }
        let path = self.check(path, Intent::Create, FinalLink::Keep)?;
        self.call_at(path, |view, parent, name| {
            view.symlink_at(parent, target, name)
        })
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
    ///
    /// This bypasses Wasmtime, which would report `EXDEV` as an I/O error although programs test for
    /// it.
    fn call_on_pair(&self, call: PairCall, old: &CheckedPath, new: &CheckedPath) -> FsResult<()> {
        if old.parent.perms == FsPerms::ReadOnly || new.parent.perms == FsPerms::ReadOnly {
            return Err(ErrorCode::NotPermitted.into());
        }
        let old = (&*old.parent.dir, old.name.as_str());
        let new = (&*new.parent.dir, new.name.as_str());
        let result = match call.make(old, new) {
            // Two mounts of the sandbox may be one on the node.
            Err(Errno::EXDEV) => self.broker.call_across_mounts(call, old, new),
            result => result,
        };
        match result {
            Ok(()) => Ok(()),
            Err(Errno::EXDEV) => Err(ErrorCode::CrossDevice.into()),
            Err(errno) => Err(std::io::Error::from(errno).into()),
        }
    }
}
