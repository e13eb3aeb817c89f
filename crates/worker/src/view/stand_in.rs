//! The directory that a contained job sees as its owner's home, and the move of its new entries into
//! the real one.
//!
//! The directory is in the home, so a node's crash loses nothing in it, and all of the job's nodes
//! share it. Other contained jobs may be changing the home meanwhile, so no link is followed here.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2, renameat};
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, RunId, StepId};
use turno_sys::frame::{self, Decoder};
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::{FileId, FinalLink, Guard, is_hidden};
use turno_sys::socket::descriptor_path;

use super::directory_name;
use super::home::CACHE_PATH;
use super::user_mounts::Source;

/// The name of the file that records the [`StandIn`]s of a view.
pub const RECORD_NAME: &str = "homes";

/// How deep a new directory is merged with one of the same name.
const MERGE_DEPTH_MAX: usize = 32;
/// How many names are tried for one entry.
const ATTEMPTS_MAX: usize = 8;

/// A hidden directory in a home, which a contained job sees as that home.
#[derive(Serialize, Deserialize)]
pub struct StandIn {
    home: ByteString,
    name: String,
    /// The entries that only stand for those of the home.
    placeholders: Vec<ByteString>,
}

impl StandIn {
    /// Records a run's stand-in, creates it unless another node has, and opens it.
    pub(super) fn create(
        run: RunId,
        home: &Source,
        placeholders: &[ByteString],
        record: &File,
    ) -> io::Result<OwnedFd> {
        let stand_in = Self {
            home: ByteString::from_os(&home.real_path),
            name: format!(".turno-job-{}-{}", run.job, run.attempt),
            placeholders: placeholders.to_vec(),
        };
        frame::send(record, &stand_in)?;
        let path = descriptor_path(&home.file).join(&stand_in.name);
        if let Err(error) = DirBuilder::new().mode(0o700).create(path)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        open_without_links(&home.file, stand_in.name.as_ref())
    }

    /// Moves the new entries to the home. One that cannot be moved stays, with the stand-in.
    fn empty(&self, job: JobId, account_home: &Path) -> io::Result<()> {
        let home = self.home.path();
        let open_home = open_without_links(AT_FDCWD, home)?;
        let directory = open_without_links(&open_home, self.name.as_ref())?;
        let mover = Mover {
            guard: Guard::new([home, account_home]),
            boundary: Vec::from_iter(FileId::at(home)),
            job,
        };

        let placeholders: HashSet<_> = self.placeholders.iter().map(|it| it.os_str()).collect();
        for name in names_in(&directory)? {
            let path = descriptor_path(&directory).join(&name);
            let original = home.join(&name);
            // Another node may have seen an entry of the home that this one has not.
            let has_original = placeholders.contains(&*name) || original.symlink_metadata().is_ok();
            if is_cache_link(&path) || (has_original && is_placeholder(&path, &original)) {
                _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
                continue;
            }
            let mut new_name = OsString::new();
            if is_hidden(&name) {
                new_name.push(format!("job-{job}"));
            }
            new_name.push(&name);
            _ = mover.move_entry(&directory, &name, home.join(new_name), 0);
        }
        fs::remove_dir(descriptor_path(&open_home).join(&self.name))
    }
}

/// Moves what an ended job has added to its stand-ins into the real homes, and deletes the
/// stand-ins. The calling process becomes the job's owner.
pub fn keep_new_entries(job: JobId, scratch: &Path, owner: &UnixIdentity) -> io::Result<()> {
    let record = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(record_path(scratch))?;
    owner.assume().map_err(io::Error::other)?;

    let mut decoder = Decoder::default();
    while let Ok(stand_in) = decoder.receive::<StandIn>(&record) {
        // Another of the job's nodes may be emptying it too, or may have deleted it.
        _ = stand_in.empty(job, &owner.home);
    }
    Ok(())
}

/// Returns the path of the record of the job's stand-ins. The file is empty if there are none.
pub fn record_path(scratch: &Path) -> PathBuf {
    scratch.join(directory_name(StepId::Main)).join(RECORD_NAME)
}

/// Moves a job's entries into a home, without replacing anything there.
struct Mover {
    guard: Guard,
    /// The home, out of which no link may lead.
    boundary: Vec<FileId>,
    job: JobId,
}

impl Mover {
    /// Moves an entry to `target`. Two directories are merged. Otherwise the entry gets the job's id
    /// as a suffix if that name is taken, or if a hidden entry links to it.
    fn move_entry(
        &self,
        parent: &OwnedFd,
        name: &OsStr,
        mut target: PathBuf,
        depth: usize,
    ) -> io::Result<()> {
        let directory = open_without_links(parent, name.as_ref());
        for _ in 0..ATTEMPTS_MAX {
            let found = self
                .guard
                .resolve(&target, FinalLink::Keep, &self.boundary)?;
            match (&found.metadata, &directory) {
                _ if found.refusal.is_some() => {}
                (None, _) => match renameat(parent, name, &*found.parent, &*found.name) {
                    // Another task of the array has just moved its directory there.
                    Err(nix::Error::ENOTEMPTY | nix::Error::EEXIST) => continue,
                    moved => return Ok(moved?),
                },
                (Some(existing), Ok(directory)) if existing.is_dir() && depth < MERGE_DEPTH_MAX => {
                    for inner in names_in(directory)? {
                        _ = self.move_entry(directory, &inner, target.join(&inner), depth + 1);
                    }
                    return fs::remove_dir(descriptor_path(parent).join(name));
                }
                _ => {}
            }
            target.as_mut_os_string().push(format!(".{}", self.job));
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

fn names_in(directory: &OwnedFd) -> io::Result<Vec<OsString>> {
    let entries = fs::read_dir(descriptor_path(directory))?;
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

/// Opens a directory, unless any part of its path is a link.
fn open_without_links(start: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(start, path, how)?)
}

fn is_cache_link(path: &Path) -> bool {
    path.read_link().is_ok_and(|it| it.starts_with(CACHE_PATH))
}

/// Returns whether an entry is a mere mount point, or the same link as in the home.
fn is_placeholder(path: &Path, original: &Path) -> bool {
    if let Ok(target) = path.read_link() {
        return original.read_link().is_ok_and(|it| it == target);
    }
    match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => path.metadata().is_ok_and(|it| it.len() == 0),
    }
}
