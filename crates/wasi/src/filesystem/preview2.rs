//! The guarded path calls of WASI preview 2, for components.
//!
//! Wasmtime passes the parameters of a call as one tuple, in the order of the interface. Names are
//! Unicode strings here, so a component cannot see a file whose name is not UTF-8.

use std::ffi::OsString;
use std::path::Path;

use turno_sys::path_guard::FinalLink;
use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemCtxView, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, DescriptorFlags, DescriptorStat, DirectoryEntry, DirectoryEntryStream, HostDescriptor,
    HostDirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{FsError, FsResult};

use super::{CheckedPath, GuardedWasi, GuestPath, HasWasi, Intent};

/// The interface whose calls are replaced. The version must be the one that Wasmtime defines, or
/// its unguarded calls would stay in force. An integration test runs a component to check that.
const INTERFACE: &str = "wasi:filesystem/types@0.2.12";

type Handle = Resource<Descriptor>;

/// Replaces the calls that take a path. Wasmtime's calls must already be in the linker.
pub fn add_to_linker<T: HasWasi>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    let instance = &mut linker.allow_shadowing(true).instance(INTERFACE)?;
    replace(instance, "descriptor.open-at", open_at)?;
    replace(instance, "descriptor.stat-at", stat_at)?;
    replace(instance, "descriptor.metadata-hash-at", metadata_hash_at)?;
    replace(instance, "descriptor.set-times-at", set_times_at)?;
    replace(instance, "descriptor.readlink-at", readlink_at)?;
    replace(
        instance,
        "descriptor.create-directory-at",
        create_directory_at,
    )?;
    replace(
        instance,
        "descriptor.remove-directory-at",
        remove_directory_at,
    )?;
    replace(instance, "descriptor.unlink-file-at", unlink_file_at)?;
    replace(instance, "descriptor.symlink-at", symlink_at)?;
    replace(instance, "descriptor.rename-at", rename_at)?;
    replace(instance, "descriptor.link-at", link_at)?;
    let read_entry = "directory-entry-stream.read-directory-entry";
    replace(instance, read_entry, read_directory_entry)
}

/// Replaces one method, which is given as `RESOURCE.METHOD`.
fn replace<T: HasWasi, Parameters, Value>(
    instance: &mut LinkerInstance<T>,
    method: &str,
    body: fn(&mut GuardedWasi, Parameters) -> FsResult<Value>,
) -> wasmtime::Result<()>
where
    Parameters: ComponentNamedList + Lift + 'static,
    Value: Lower + 'static,
{
    let name = format!("[method]{method}");
    instance.func_wrap(&name, move |mut store: StoreContextMut<T>, parameters| {
        let result = match body(store.data_mut().guarded_wasi(), parameters) {
            Ok(value) => Ok(value),
            // An error code goes back to the guest. Any other error is a trap.
            Err(error) => Err(types::ErrorCode::from(error.downcast()?)),
        };
        Ok((result,))
    })
}

/// Pairs a path with the directory that `start` refers to.
fn guest_path(guarded: &mut GuardedWasi, start: &Handle, path: String) -> FsResult<GuestPath> {
    match guarded.wasi.ctx().table.get(start)? {
        Descriptor::Dir(directory) => Ok(GuestPath {
            start: directory.clone(),
            path: path.into(),
        }),
        Descriptor::File(_) => Err(ErrorCode::NotDirectory.into()),
    }
}

/// Runs one of Wasmtime's calls on a checked path.
fn call_at<T>(
    guarded: &mut GuardedWasi,
    path: CheckedPath,
    call: impl FnOnce(&mut WasiFilesystemCtxView, Handle, String) -> FsResult<T>,
) -> FsResult<T> {
    let name = unicode(path.name)?;
    guarded.with_descriptor(path.parent, |view, parent| call(view, parent, name))
}

fn unicode(name: OsString) -> FsResult<String> {
    name.into_string()
        .map_err(|_| ErrorCode::IllegalByteSequence.into())
}

fn final_link(flags: PathFlags) -> FinalLink {
    if flags.contains(PathFlags::SYMLINK_FOLLOW) {
        FinalLink::Follow
    } else {
        FinalLink::Keep
    }
}

fn open_at(
    guarded: &mut GuardedWasi,
    parameters: (Handle, PathFlags, String, OpenFlags, DescriptorFlags),
) -> FsResult<Handle> {
    let (start, flags, path, open_flags, access) = parameters;
    let writes = access.contains(DescriptorFlags::WRITE)
        || open_flags.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
    let intent = if writes { Intent::Write } else { Intent::Read };
    // As in POSIX, an exclusive creation never follows a link.
    let final_link = if open_flags.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE) {
        FinalLink::Keep
    } else {
        final_link(flags)
    };

    let path = guest_path(guarded, &start, path)?;
    let path = guarded.check(&path, intent, final_link)?;
    call_at(guarded, path, |view, parent, name| {
        view.open_at(parent, PathFlags::empty(), name, open_flags, access)
    })
}

fn stat_at(
    guarded: &mut GuardedWasi,
    (start, flags, path): (Handle, PathFlags, String),
) -> FsResult<DescriptorStat> {
    let path = guest_path(guarded, &start, path)?;
    let path = guarded.check(&path, Intent::Read, final_link(flags))?;
    call_at(guarded, path, |view, parent, name| {
        view.stat_at(parent, PathFlags::empty(), name)
    })
}

fn metadata_hash_at(
    guarded: &mut GuardedWasi,
    (start, flags, path): (Handle, PathFlags, String),
) -> FsResult<MetadataHashValue> {
    let path = guest_path(guarded, &start, path)?;
    let path = guarded.check(&path, Intent::Read, final_link(flags))?;
    call_at(guarded, path, |view, parent, name| {
        view.metadata_hash_at(parent, PathFlags::empty(), name)
    })
}

fn set_times_at(
    guarded: &mut GuardedWasi,
    parameters: (Handle, PathFlags, String, NewTimestamp, NewTimestamp),
) -> FsResult<()> {
    let (start, flags, path, accessed, modified) = parameters;
    let path = guest_path(guarded, &start, path)?;
    let path = guarded.check(&path, Intent::Write, final_link(flags))?;
    call_at(guarded, path, |view, parent, name| {
        view.set_times_at(parent, PathFlags::empty(), name, accessed, modified)
    })
}

fn readlink_at(guarded: &mut GuardedWasi, (start, path): (Handle, String)) -> FsResult<String> {
    let path = guest_path(guarded, &start, path)?;
    unicode(guarded.read_link(&path)?)
}

fn create_directory_at(guarded: &mut GuardedWasi, (start, path): (Handle, String)) -> FsResult<()> {
    let path = guest_path(guarded, &start, path)?;
    guarded.create_directory(&path)
}

fn remove_directory_at(guarded: &mut GuardedWasi, (start, path): (Handle, String)) -> FsResult<()> {
    let path = guest_path(guarded, &start, path)?;
    guarded.remove_directory(&path)
}

fn unlink_file_at(guarded: &mut GuardedWasi, (start, path): (Handle, String)) -> FsResult<()> {
    let path = guest_path(guarded, &start, path)?;
    guarded.unlink_file(&path)
}

fn symlink_at(
    guarded: &mut GuardedWasi,
    (start, target, path): (Handle, String, String),
) -> FsResult<()> {
    let path = guest_path(guarded, &start, path)?;
    guarded.symlink(Path::new(&target), &path)
}

fn rename_at(
    guarded: &mut GuardedWasi,
    (old_start, old, new_start, new): (Handle, String, Handle, String),
) -> FsResult<()> {
    let old = guest_path(guarded, &old_start, old)?;
    let new = guest_path(guarded, &new_start, new)?;
    guarded.rename(&old, &new)
}

fn link_at(
    guarded: &mut GuardedWasi,
    (old_start, flags, old, new_start, new): (Handle, PathFlags, String, Handle, String),
) -> FsResult<()> {
    let old = guest_path(guarded, &old_start, old)?;
    let new = guest_path(guarded, &new_start, new)?;
    guarded.link(&old, final_link(flags), &new)
}

/// Returns the next entry of a directory. It skips a name that is not UTF-8, and a file that has
/// been removed meanwhile, because either error would end the listing.
fn read_directory_entry(
    guarded: &mut GuardedWasi,
    (stream,): (Resource<DirectoryEntryStream>,),
) -> FsResult<Option<DirectoryEntry>> {
    loop {
        let borrowed = Resource::new_borrow(stream.rep());
        let result = guarded.wasi.filesystem().read_directory_entry(borrowed);
        let code = result.as_ref().err().and_then(FsError::downcast_ref);
        if !matches!(
            code,
            Some(ErrorCode::IllegalByteSequence | ErrorCode::NoEntry)
        ) {
            return result;
        }
    }
}
