//! The guarded path calls of WASI preview 1, for modules.
//!
//! Wasmtime keeps the table of a module's file descriptors private. So a descriptor's directory is
//! found by its inode.
//!
//! Another thread of the guest may write to its memory during a call. So each path is copied once,
//! and only the copy is checked and used.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::time::TimeSpec;
use turno_sys::path_guard::FinalLink;
use wasmtime::{Caller, Extern, Linker};
use wasmtime_wasi::filesystem::Dir;
use wasmtime_wasi::p1::types::{Errno, Error, Fd, Filetype, Fstflags, Lookupflags, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::HostDescriptor;
use wasmtime_wasi::p2::{FsError, FsResult};
use wasmtime_wasi::runtime::in_tokio;
use wiggle::{GuestMemory, GuestPtr};

use super::open::{self, OpenRequest, open_directories};
use super::{CheckedPath, GuardedWasi, GuestPath, HasWasi, Intent, PATH_BYTES_MAX, stat};

/// The module from which guests import WASI preview 1.
pub const IMPORT_MODULE: &str = "wasi_snapshot_preview1";

pub(super) type Result<T = ()> = std::result::Result<T, Error>;

/// Replaces the calls that take a path. Wasmtime's calls must already be in the linker.
pub fn add_to_linker<T: HasWasi>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    add_file_calls(linker)?;
    add_name_calls(linker)
}

/// Replaces the calls that open or inspect a file or a directory, or set its times.
fn add_file_calls<T: HasWasi>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    linker.func_wrap(
        IMPORT_MODULE,
        "path_open",
        |caller: Caller<T>,
         fd,
         lookup,
         address,
         length,
         open_flags,
         rights,
         _inherited_rights: i64,
         fd_flags,
         result_ptr| {
            let path = PathArgument::new(fd, address, length);
            dispatch(caller, |call| {
                call.open(path, lookup, open_flags, rights, fd_flags, result_ptr)
            })
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "path_filestat_get",
        |caller: Caller<T>, fd, lookup, address, length, result_ptr| {
            let path = PathArgument::new(fd, address, length);
            dispatch(caller, |call| call.stat(path, lookup, result_ptr))
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "path_filestat_set_times",
        |caller: Caller<T>, fd, lookup, address, length, accessed, modified, flags| {
            let path = PathArgument::new(fd, address, length);
            dispatch(caller, |call| {
                call.set_times(path, lookup, accessed, modified, flags)
            })
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "path_readlink",
        |caller: Caller<T>, fd, address, length, buffer, capacity, result_ptr| {
            let path = PathArgument::new(fd, address, length);
            dispatch(caller, |call| {
                call.read_link(path, buffer, capacity, result_ptr)
            })
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "fd_readdir",
        |caller: Caller<T>, fd: u32, buffer, capacity, cookie, result_ptr| {
            dispatch(caller, |call| {
                call.read_directory(fd.into(), buffer, capacity, cookie, result_ptr)
            })
        },
    )?;
    Ok(())
}

/// Replaces the calls that add, change or remove a name.
fn add_name_calls<T: HasWasi>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    type OnePathCall = fn(&mut GuardedWasi, &GuestPath) -> FsResult<()>;
    let one_path_calls: [(&str, OnePathCall); 3] = [
        ("path_create_directory", GuardedWasi::create_directory),
        ("path_remove_directory", GuardedWasi::remove_directory),
        ("path_unlink_file", GuardedWasi::unlink_file),
    ];
    for (name, method) in one_path_calls {
        let function = move |caller: Caller<T>, fd, address, length| {
            dispatch(caller, |call| {
                let path = call.read_path(PathArgument::new(fd, address, length))?;
                Ok(method(call.guarded, &path)?)
            })
        };
        linker.func_wrap(IMPORT_MODULE, name, function)?;
    }

    linker.func_wrap(
        IMPORT_MODULE,
        "path_symlink",
        |caller: Caller<T>, target, target_length, fd, address, length| {
            dispatch(caller, |call| {
                let target = call.read_string(target, target_length)?;
                let path = call.read_path(PathArgument::new(fd, address, length))?;
                Ok(call.guarded.symlink(Path::new(&target), &path)?)
            })
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "path_rename",
        |caller: Caller<T>, old_fd, old, old_length, new_fd, new, new_length| {
            dispatch(caller, |call| {
                let old = call.read_path(PathArgument::new(old_fd, old, old_length))?;
                let new = call.read_path(PathArgument::new(new_fd, new, new_length))?;
                Ok(call.guarded.rename(&old, &new)?)
            })
        },
    )?;
    linker.func_wrap(
        IMPORT_MODULE,
        "path_link",
        |caller: Caller<T>, old_fd, lookup, old, old_length, new_fd, new, new_length| {
            dispatch(caller, |call| {
                let old = call.read_path(PathArgument::new(old_fd, old, old_length))?;
                let new = call.read_path(PathArgument::new(new_fd, new, new_length))?;
                Ok(call.guarded.link(&old, final_link(lookup)?, &new)?)
            })
        },
    )?;
    Ok(())
}

/// Runs the body of a call with access to the guest's memory, and returns its errno.
fn dispatch<T: HasWasi>(
    mut caller: Caller<T>,
    body: impl FnOnce(&mut Call) -> Result,
) -> wasmtime::Result<i32> {
    let export = caller.get_export("memory");
    let (memory, host) = match &export {
        Some(Extern::Memory(memory)) => {
            let (bytes, host) = memory.data_and_store_mut(&mut caller);
            (GuestMemory::Unshared(bytes), host)
        }
        Some(Extern::SharedMemory(memory)) => {
            (GuestMemory::Shared(memory.data()), caller.data_mut())
        }
        _ => wasmtime::bail!("the module exports no memory"),
    };
    let guarded = host.guarded_wasi();
    guarded.wasi.set_hostcall_fuel(PATH_BYTES_MAX);

    let mut call = Call { guarded, memory };
    let errno = match body(&mut call) {
        Ok(()) => Errno::Success,
        Err(error) => error.downcast()?,
    };
    Ok(errno as i32)
}

/// A path as a guest passes it: a directory's descriptor, and the address and length of the text.
#[derive(Clone, Copy)]
struct PathArgument {
    fd: Fd,
    address: u32,
    length: u32,
}

impl PathArgument {
    fn new(fd: u32, address: u32, length: u32) -> Self {
        Self {
            fd: fd.into(),
            address,
            length,
        }
    }
}

/// One call in progress.
struct Call<'a> {
    guarded: &'a mut GuardedWasi,
    memory: GuestMemory<'a>,
}

impl Call<'_> {
    fn open(
        &mut self,
        path: PathArgument,
        lookup: i32,
        open_flags: i32,
        rights: i64,
        fd_flags: i32,
        result_ptr: u32,
    ) -> Result {
        let request = OpenRequest {
            flags: Oflags::try_from(u16::try_from(open_flags)?)?,
            rights: Rights::try_from(rights)?,
            fd_flags: u16::try_from(fd_flags)?.try_into()?,
        };
        let mut final_link = final_link(lookup)?;
        // As in POSIX, an exclusive creation never follows a link.
        if request.flags.contains(Oflags::CREAT | Oflags::EXCL) {
            final_link = FinalLink::Keep;
        }
        let intent = if request.writes() {
            Intent::Write
        } else {
            Intent::Read
        };

        let checked = self.check(path, intent, final_link)?;
        let opened = open::open(&mut self.guarded.wasi, path.fd, &checked, request)?;
        Ok(self.memory.write(GuestPtr::new(result_ptr), opened)?)
    }

    fn stat(&mut self, path: PathArgument, lookup: i32, result_ptr: u32) -> Result {
        let checked = self.check(path, Intent::Read, final_link(lookup)?)?;
        let metadata = checked.metadata.ok_or(Errno::Noent)?;
        let stat = stat::from_metadata(&metadata);
        Ok(self.memory.write(GuestPtr::new(result_ptr), stat)?)
    }

    fn set_times(
        &mut self,
        path: PathArgument,
        lookup: i32,
        accessed: u64,
        modified: u64,
        flags: i32,
    ) -> Result {
        let flags = Fstflags::try_from(u16::try_from(flags)?)?;
        let times = [
            new_time(accessed, flags, Fstflags::ATIM, Fstflags::ATIM_NOW)?,
            new_time(modified, flags, Fstflags::MTIM, Fstflags::MTIM_NOW)?,
        ];
        let path = self.read_path(path)?;
        Ok(self.guarded.set_times(&path, final_link(lookup)?, &times)?)
    }

    /// Fills a buffer with the entries of a directory, from the position `cookie` on.
    fn read_directory(
        &mut self,
        fd: Fd,
        buffer: u32,
        capacity: u32,
        cookie: u64,
        result_ptr: u32,
    ) -> Result {
        let directory = self.directory_of(fd)?;
        let listing = self.guarded.listings.get(fd, &directory.dir, cookie);
        let bytes = listing
            .map_err(FsError::from)?
            .encode(cookie, capacity as usize);
        self.return_bytes(&bytes, buffer, result_ptr)
    }

    fn read_link(
        &mut self,
        path: PathArgument,
        buffer: u32,
        capacity: u32,
        result_ptr: u32,
    ) -> Result {
        let path = self.read_path(path)?;
        let mut target = self.guarded.read_link(&path)?.into_vec();
        target.truncate(capacity as usize);
        self.return_bytes(&target, buffer, result_ptr)
    }

    /// Copies bytes to the guest's `buffer`, and their number to `result_ptr`.
    fn return_bytes(&mut self, bytes: &[u8], buffer: u32, result_ptr: u32) -> Result {
        let length = u32::try_from(bytes.len())?;
        self.memory
            .copy_from_slice(bytes, GuestPtr::new((buffer, length)))?;
        Ok(self.memory.write(GuestPtr::new(result_ptr), length)?)
    }

    fn check(
        &mut self,
        path: PathArgument,
        intent: Intent,
        final_link: FinalLink,
    ) -> Result<CheckedPath> {
        let path = self.read_path(path)?;
        Ok(self.guarded.check(&path, intent, final_link)?)
    }

    fn read_path(&mut self, path: PathArgument) -> Result<GuestPath> {
        Ok(GuestPath {
            start: self.directory_of(path.fd)?,
            path: self.read_string(path.address, path.length)?,
        })
    }

    fn read_string(&self, address: u32, length: u32) -> Result<OsString> {
        if length as usize >= PATH_BYTES_MAX {
            return Err(Errno::Nametoolong.into());
        }
        let bytes = self.memory.to_vec(GuestPtr::new((address, length)))?;
        Ok(OsString::from_vec(bytes))
    }

    /// Finds the directory behind a descriptor. Any match will do, since two descriptors of one
    /// directory have the same permissions.
    fn directory_of(&mut self, fd: Fd) -> Result<Dir> {
        let stat = in_tokio(self.guarded.wasi.fd_filestat_get(&mut self.memory, fd))?;
        if stat.filetype != Filetype::Directory {
            return Err(Errno::Notdir.into());
        }

        let candidates: Vec<Dir> = open_directories(&mut self.guarded.wasi)
            .map(|directory| directory.clone())
            .collect();
        if let [only] = &candidates[..] {
            return Ok(only.clone());
        }
        for directory in candidates {
            let hash = self
                .guarded
                .with_descriptor(directory.clone(), |view, handle| view.metadata_hash(handle))?;
            // Preview 1 reports the lower half of this hash as the inode.
            if hash.lower == stat.ino {
                return Ok(directory);
            }
        }
        Err(Errno::Badf.into())
    }
}

/// Decodes a call's lookup flags.
fn final_link(lookup: i32) -> Result<FinalLink> {
    if Lookupflags::try_from(lookup)?.contains(Lookupflags::SYMLINK_FOLLOW) {
        Ok(FinalLink::Follow)
    } else {
        Ok(FinalLink::Keep)
    }
}

/// Decodes one of the two times that a call may set. `given` and `now` are the flags for that time.
fn new_time(nanoseconds: u64, flags: Fstflags, given: Fstflags, now: Fstflags) -> Result<TimeSpec> {
    match (flags.contains(given), flags.contains(now)) {
        (true, true) => Err(Errno::Inval.into()),
        (true, false) => Ok(Duration::from_nanos(nanoseconds).into()),
        (false, true) => Ok(TimeSpec::UTIME_NOW),
        (false, false) => Ok(TimeSpec::UTIME_OMIT),
    }
}
