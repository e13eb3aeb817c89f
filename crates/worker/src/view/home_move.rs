//! Moves a contained job's new entries into a home, without replacing anything there.
//!
//! Other contained jobs may be changing the home meanwhile, so no link is followed here.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2, renameat};
use turno_model::ids::JobId;
use turno_sys::path_guard::{FileId, FinalLink, Guard};
use turno_sys::socket::descriptor_path;

/// How deep a new directory is merged with one of the same name.
const MERGE_DEPTH_MAX: usize = 32;
/// How many names are tried for one entry.
const ATTEMPTS_MAX: usize = 8;
/// The bits of a mode that let the owner list, change and enter a directory.
const OWNER_BITS: u32 = 0o700;

/// Moves one job's entries into one home.
pub struct Mover {
    guard: Guard,
    /// The home, out of which no link may lead.
    boundary: Vec<FileId>,
    job: JobId,
}

impl Mover {
    pub fn new(job: JobId, home: &Path, account_home: &Path) -> Self {
        Self {
            guard: Guard::new([home, account_home]),
            boundary: Vec::from_iter(FileId::at(home)),
            job,
        }
    }

    /// Moves an entry to `target`. Two directories are merged. Otherwise the entry gets the job's id
    /// as a suffix if that name is taken, or if a hidden entry links to it.
    ///
    /// It is no error if another of the job's nodes has moved the entry first.
    pub fn move_entry(&self, parent: &OwnedFd, name: &OsStr, target: PathBuf) -> io::Result<()> {
        self.move_at_depth(parent, name, target, 0)
    }

    fn move_at_depth(
        &self,
        parent: &OwnedFd,
        name: &OsStr,
        target: PathBuf,
        depth: usize,
    ) -> io::Result<()> {
        let moved = match open_without_links(parent, name.as_ref()) {
            // A directory can be moved only while it is writable.
            Ok(directory) => while_writable(&directory, || {
                self.place(parent, name, Some(&directory), target, depth)
            }),
            Err(_) => self.place(parent, name, None, target, depth),
        };
        match moved {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => moved,
        }
    }

    /// Tries one name after another. `directory` is the entry itself, if it is one.
    fn place(
        &self,
        parent: &OwnedFd,
        name: &OsStr,
        directory: Option<&OwnedFd>,
        mut target: PathBuf,
        depth: usize,
    ) -> io::Result<()> {
        for _ in 0..ATTEMPTS_MAX {
            let found = self
                .guard
                .resolve(&target, FinalLink::Keep, &self.boundary)?;
            match (&found.metadata, directory) {
                _ if found.refusal.is_some() => {}
                (None, _) => match renameat(parent, name, &*found.parent, &*found.name) {
                    // Another task of the array has just moved its directory there.
                    Err(nix::Error::ENOTEMPTY | nix::Error::EEXIST) => continue,
                    moved => return Ok(moved?),
                },
                (Some(existing), Some(directory))
                    if existing.is_dir()
                        && !existing.permissions().readonly()
                        && depth < MERGE_DEPTH_MAX =>
                {
                    for inner in names_in(directory)? {
                        // An entry that stays makes the removal below fail.
                        _ = self.move_at_depth(directory, &inner, target.join(&inner), depth + 1);
                    }
                    return fs::remove_dir(descriptor_path(parent).join(name));
                }
                _ => {}
            }
            // A file keeps its extension, by which programs know its kind.
            match (target.extension().map(OsStr::to_owned), directory) {
                (Some(extension), None) => {
                    target.set_extension(self.job.to_string());
                    target.add_extension(extension);
                }
                _ => _ = target.add_extension(self.job.to_string()),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

/// Gives the owner all permissions on a directory while `action` runs.
pub fn while_writable(
    directory: &OwnedFd,
    action: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let path = descriptor_path(directory);
    let original = path.metadata()?.permissions();
    if original.mode() & OWNER_BITS == OWNER_BITS {
        return action();
    }
    fs::set_permissions(&path, Permissions::from_mode(original.mode() | OWNER_BITS))?;
    let result = action();
    _ = fs::set_permissions(&path, original);
    result
}

pub fn names_in(directory: &OwnedFd) -> io::Result<Vec<OsString>> {
    let entries = fs::read_dir(descriptor_path(directory))?;
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

/// Opens a directory, unless any part of its path is a link.
pub fn open_without_links(start: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(start, path, how)?)
}
