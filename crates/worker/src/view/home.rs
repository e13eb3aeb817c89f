//! What a view has in place of a home directory.
//!
//! A contained job that works in its owner's home must not read `~/.ssh`, nor create a
//! `~/.bash_profile` that a later login would run. No mount can forbid only the creation of hidden
//! names. So the job gets a *stand-in*: a new directory with each visible entry of the home mounted
//! in it. What the job adds there is moved to the home when the job ends, unless it is hidden.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, StepId};
use turno_sys::frame::{self, Decoder};
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::{FinalLink, Guard, is_hidden};
use turno_sys::sandbox::{Access, During, NewRoot, Tree};
use turno_sys::socket::descriptor_path;

use super::user_mounts::{Source, UserMounts};
use super::{ViewError, directory_name, output};
use crate::supervisor::messages::Assignment;

/// The name of the file that records the [`StandIn`]s of a view.
pub const RECORD_NAME: &str = "homes";

/// The most visible entries that a mounted home may have. Each is a mount.
const ENTRIES_MAX: usize = 5000;

/// The hidden directories in which common programs insist on keeping caches and settings.
const CACHE_DIRECTORIES: [&str; 8] = [
    ".cache", ".config", ".local", ".nv", ".triton", ".keras", ".ipython", ".cupy",
];

/// A directory in a home, which a contained job sees as that home.
#[derive(Serialize, Deserialize)]
struct StandIn {
    home: ByteString,
    name: String,
    /// The entries that only stand for those of the home.
    placeholders: Vec<ByteString>,
}

/// Returns the directories that count as the owner's home in a run's view.
pub fn homes_of(assignment: &Assignment) -> Vec<&Path> {
    let launch = &assignment.launch;
    let mut homes = assignment.owner.homes(&launch.environment);
    // A contained job chooses the variables of the jobs that it submits.
    if launch.task.is_contained() {
        homes = vec![&assignment.owner.home];
        homes.extend(launch.task.other_home().map(ByteString::path));
    }
    homes.retain(|home| home.is_absolute());
    homes.dedup();
    homes
}

/// Mounts a home directory that holds only links to temporary caches. It is read-only, so that a
/// result that is saved there causes an error and is not lost with the job.
pub fn mount_empty(root: &mut NewRoot, home: &Path) -> Result<(), ViewError> {
    root.mount_empty(home)?;
    for name in CACHE_DIRECTORIES {
        let cache = Path::new("/var/tmp/home").join(name);
        root.make_directory(&cache).during("make the caches")?;
        root.link(&home.join(name), &cache)?;
    }
    Ok(())
}

/// Mounts a home directory without its hidden entries.
pub(super) fn mount_visible_entries(
    mounts: &UserMounts,
    root: &mut NewRoot,
    home: &Source,
    place: &Path,
    access: Access,
) -> Result<(), ViewError> {
    let home_error = |source| ViewError::Source {
        path: home.real_path.clone(),
        source,
    };
    // Files that exist by now are in the real home while the job runs.
    output::create_files(mounts.assignment);
    let names = visible_names(mounts, home).map_err(home_error)?;
    if names.len() > ENTRIES_MAX {
        let path = home.real_path.clone();
        let reason = "it is a home directory with over 5000 entries; work in a subdirectory";
        return Err(ViewError::Forbidden { path, reason });
    }

    if access == Access::Read {
        root.mount_empty(place)?;
    } else {
        let stand_in = create_stand_in(mounts, home, &names).map_err(home_error)?;
        root.mount(&stand_in, place)?;
    }
    for name in names {
        let name = name.os_str();
        let path = descriptor_path(&home.file).join(name);
        if let Ok(target) = path.read_link() {
            root.link(&place.join(name), &target)?;
            continue;
        }
        let flags = libc::O_PATH | libc::O_NOFOLLOW;
        let opened = File::options().read(true).custom_flags(flags).open(path);
        // An entry that has gone meanwhile is left out, and so is a socket or a pipe.
        if let Ok(file) = opened
            && file.metadata().is_ok_and(|it| it.is_dir() || it.is_file())
        {
            let real_path = home.real_path.join(name);
            mounts.attach(root, &Source { file, real_path }, &place.join(name), access)?;
        }
    }
    Ok(())
}

fn visible_names(mounts: &UserMounts, home: &Source) -> io::Result<Vec<ByteString>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(descriptor_path(&home.file))? {
        let name = entry?.file_name();
        if !is_hidden(&name) && !mounts.is_closed(&home.real_path.join(&name)) {
            names.push(ByteString::from_os(name));
        }
        if names.len() > ENTRIES_MAX {
            break;
        }
    }
    Ok(names)
}

/// Creates and records a stand-in. It is in the home, so that a node's crash loses nothing in it.
fn create_stand_in(mounts: &UserMounts, home: &Source, names: &[ByteString]) -> io::Result<Tree> {
    let job = mounts.assignment.launch.run.job;
    let stand_in = StandIn {
        home: ByteString::from_os(&home.real_path),
        name: format!(".turno-job-{job}-{}", turno_sys::random_hex::<4>()),
        placeholders: names.to_vec(),
    };
    frame::send(&mounts.home_record, &stand_in)?;
    let path = descriptor_path(&home.file).join(&stand_in.name);
    DirBuilder::new().mode(0o700).create(&path)?;
    let directory = open_without_links(&home.file, stand_in.name.as_ref())?;
    Tree::of(directory, Access::Write)
}

/// Opens a directory, unless any part of its path is a link. Another job may have replaced a part
/// since the path was chosen.
fn open_without_links(start: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(start, path, how)?)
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
        stand_in.merge(job)?;
    }
    Ok(())
}

/// Returns the path of the record of the job's stand-ins. The file is empty if there are none.
pub fn record_path(scratch: &Path) -> PathBuf {
    scratch.join(directory_name(StepId::Main)).join(RECORD_NAME)
}

impl StandIn {
    fn merge(&self, job: JobId) -> io::Result<()> {
        let home = self.home.path();
        let open_home = open_without_links(AT_FDCWD, home)?;
        let directory = open_without_links(&open_home, self.name.as_ref())?;
        let in_home = |name: &OsStr| descriptor_path(&open_home).join(name);
        let guard = Guard::new([home]);
        let placeholders: HashSet<_> = self.placeholders.iter().map(|it| it.os_str()).collect();
        let entries: io::Result<Vec<_>> = fs::read_dir(descriptor_path(&directory))?.collect();
        for entry in entries? {
            let name = entry.file_name();
            let is_placeholder = placeholders.contains(&*name) && is_unchanged(&entry.path(), home);
            if !is_hidden(&name) && !is_placeholder {
                fs::rename(entry.path(), in_home(&free_name(&guard, home, name, job)))?;
            }
        }
        crate::confine::scratch::remove(&in_home(self.name.as_ref()))
    }
}

/// Returns whether a placeholder is still a mere mount point, or the same link as in the home.
fn is_unchanged(placeholder: &Path, home: &Path) -> bool {
    if let Ok(target) = placeholder.read_link() {
        let original = home.join(placeholder.file_name().unwrap_or_default());
        return original.read_link().is_ok_and(|it| it == target);
    }
    match fs::read_dir(placeholder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => placeholder.metadata().is_ok_and(|it| it.len() == 0),
    }
}

/// Returns the name in the home for a new entry. It gets a suffix if its name has been taken
/// meanwhile, or if a hidden entry links to that name.
fn free_name(guard: &Guard, home: &Path, mut name: OsString, job: JobId) -> OsString {
    loop {
        let path = home.join(&name);
        match guard.resolve(&path, FinalLink::Keep, &[]) {
            Ok(found) if found.metadata.is_some() || found.refusal.is_some() => {
                name.push(format!(".{job}"))
            }
            // After an error, the move fails too, and the entry stays in the stand-in.
            _ => return name,
        }
    }
}
