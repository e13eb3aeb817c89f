//! Opens a checked path for WASI preview 1.
//!
//! Only Wasmtime's own `path_open` can add to its private table of a module's descriptors. That call
//! takes a descriptor of the guest's, and a name in UTF-8. So it runs while every open directory is
//! replaced by the one that the guard has checked. For any other name, it opens a placeholder, whose
//! place the real file then takes.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use turno_sys::socket::open_directory;
use wasmtime_wasi::filesystem::{self, Descriptor, Dir};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Lookupflags, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::FsError;
use wasmtime_wasi::runtime::in_tokio;
use wasmtime_wasi::{FsPerms, OpenMode, WasiView};
use wiggle::{GuestMemory, GuestPtr};

use super::preview1::Result;
use super::{CheckedPath, guest_error};

/// A file that a runner can always open. In a sandbox without devices it is an empty file.
pub const PLACEHOLDER_FILE: &str = "/dev/null";

/// How a guest wants a file opened.
#[derive(Clone, Copy)]
pub struct OpenRequest {
    pub flags: Oflags,
    pub rights: Rights,
    pub fd_flags: Fdflags,
}

impl OpenRequest {
    /// Returns whether the call, or the new descriptor, may change the file.
    pub fn writes(&self) -> bool {
        self.rights.contains(Rights::FD_WRITE)
            || self.flags.intersects(Oflags::CREAT | Oflags::TRUNC)
    }

    /// Returns what the new descriptor allows. As in Wasmtime, it can read unless it asks only to
    /// write.
    fn mode(&self) -> OpenMode {
        let only_writes =
            self.rights.contains(Rights::FD_WRITE) && !self.rights.contains(Rights::FD_READ);
        let mut mode = OpenMode::empty();
        mode.set(OpenMode::READ, !only_writes);
        mode.set(OpenMode::WRITE, self.writes());
        mode
    }

    /// Returns the flags for `openat`. Wasmtime appends by itself, so `O_APPEND` is not among them.
    fn system_flags(&self) -> OFlag {
        let mut flags = match self.mode() {
            OpenMode::READ => OFlag::O_RDONLY,
            OpenMode::WRITE => OFlag::O_WRONLY,
            _ => OFlag::O_RDWR,
        };
        let is_exclusive = self.flags.contains(Oflags::CREAT | Oflags::EXCL);
        flags.set(OFlag::O_CREAT, self.flags.contains(Oflags::CREAT));
        flags.set(OFlag::O_EXCL, is_exclusive);
        flags.set(OFlag::O_TRUNC, self.flags.contains(Oflags::TRUNC));
        flags.set(OFlag::O_DIRECTORY, self.flags.contains(Oflags::DIRECTORY));
        flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC
    }
}

/// Opens a file or a directory, and returns the guest's descriptor for it. `any_directory` is one of
/// the guest's descriptors of a directory.
pub fn open(
    wasi: &mut WasiP1Ctx,
    any_directory: Fd,
    path: &CheckedPath,
    request: OpenRequest,
) -> Result<Fd> {
    if let Some(name) = path.name.to_str() {
        return open_in(wasi, any_directory, &path.parent, name, request);
    }

    let file = open_by_bytes(path, request)?;
    let mut parent = path.parent.clone();
    if file.metadata().map_err(FsError::from)?.is_dir() {
        parent.dir = Arc::new(file);
        return open_in(wasi, any_directory, &parent, ".", request);
    }

    let (directory, name) = PLACEHOLDER_FILE.rsplit_once('/').expect("it is absolute");
    parent.dir = Arc::new(open_directory(Path::new(directory)).map_err(FsError::from)?);
    parent.perms = FsPerms::ReadOnly;
    let read_only = OpenRequest {
        flags: Oflags::empty(),
        rights: Rights::FD_READ,
        ..request
    };
    let earlier: Vec<_> = open_files(wasi).map(|it| Arc::as_ptr(&it.file)).collect();
    let fd = open_in(wasi, any_directory, &parent, name, read_only)?;

    let placeholder = open_files(wasi)
        .find(|it| !earlier.contains(&Arc::as_ptr(&it.file)))
        .ok_or(Errno::Io)?;
    placeholder.file = Arc::new(file);
    placeholder.perms = path.parent.perms;
    placeholder.open_mode = request.mode();
    Ok(fd)
}

/// Opens the file itself, with the checks that Wasmtime would make.
fn open_by_bytes(path: &CheckedPath, request: OpenRequest) -> Result<File> {
    let synchronous = Fdflags::SYNC | Fdflags::DSYNC | Fdflags::RSYNC;
    if request.fd_flags.intersects(synchronous) {
        return Err(Errno::Notsup.into());
    }
    if request.flags.contains(Oflags::DIRECTORY) && request.flags != Oflags::DIRECTORY {
        return Err(Errno::Inval.into());
    }
    if request.writes() {
        path.writable()?;
    }
    let mode = Mode::from_bits_truncate(0o666);
    let opened = openat(&*path.parent.dir, &*path.name, request.system_flags(), mode);
    Ok(opened.map_err(guest_error)?.into())
}

/// Has Wasmtime open one name in `parent`, without following a link.
fn open_in(
    wasi: &mut WasiP1Ctx,
    any_directory: Fd,
    parent: &Dir,
    name: &str,
    request: OpenRequest,
) -> Result<Fd> {
    let originals: Vec<Dir> = open_directories(wasi)
        .map(|directory| std::mem::replace(directory, parent.clone()))
        .collect();

    // The call gets a memory that holds only the name.
    let mut name = name.as_bytes().to_vec();
    let name_ptr = GuestPtr::new((0, name.len() as u32));
    let result = in_tokio(wasi.path_open(
        &mut GuestMemory::Unshared(&mut name),
        any_directory,
        Lookupflags::empty(),
        name_ptr,
        request.flags,
        request.rights,
        request.rights,
        request.fd_flags,
    ));

    // A directory that the call has opened is not among the replaced ones.
    let replaced =
        open_directories(wasi).filter(|directory| Arc::ptr_eq(&directory.dir, &parent.dir));
    for (directory, original) in replaced.zip(originals) {
        *directory = original;
    }
    result
}

/// Returns all the directories that the guest has open.
pub fn open_directories(wasi: &mut WasiP1Ctx) -> impl Iterator<Item = &mut Dir> {
    descriptors(wasi).filter_map(|descriptor| match descriptor {
        Descriptor::Dir(directory) => Some(directory),
        Descriptor::File(_) => None,
    })
}

/// Returns all the other files that the guest has open.
fn open_files(wasi: &mut WasiP1Ctx) -> impl Iterator<Item = &mut filesystem::File> {
    descriptors(wasi).filter_map(|descriptor| match descriptor {
        Descriptor::File(file) => Some(file),
        Descriptor::Dir(_) => None,
    })
}

fn descriptors(wasi: &mut WasiP1Ctx) -> impl Iterator<Item = &mut Descriptor> {
    let entries = wasi.ctx().table.iter_mut();
    entries.filter_map(|entry| entry.downcast_mut())
}
