//! What a view has in place of a home directory.
//!
//! A contained job that works in its owner's home must not read `~/.ssh`, nor create a
//! `~/.bash_profile` that a later login would run. No mount can forbid only the creation of hidden
//! names. So the job gets a *stand-in*: a new directory with each visible entry of the home mounted
//! in it. What the job adds there is moved to the home when the job ends, unless it is hidden.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, StepId};
use turno_sys::files::TaskFiles;
use turno_sys::frame::{self, Decoder};
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::{FinalLink, Guard, is_hidden};
use turno_sys::sandbox::{Access, During, NewRoot, Tree};
use turno_sys::socket::{descriptor_path, open_directory};

use super::user_mounts::{Source, UserMounts};
use super::{ViewError, directory_name};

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
    create_output_files(mounts);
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

/// Creates the job's output files first, so that they are in the real home while the job runs.
fn create_output_files(mounts: &UserMounts) {
    let launch = &mounts.assignment.launch;
    let streams = &launch.task.streams;
    let homes = mounts.assignment.owner.homes(&launch.environment);
    let files = TaskFiles::of_task(&launch.task, &homes);
    let umask = nix::sys::stat::Mode::from_bits_truncate(launch.task.umask);
    let own_umask = nix::sys::stat::umask(umask);
    for (path, mode) in [
        (&streams.output, streams.output_mode()),
        (&streams.error, streams.error_mode()),
    ] {
        // The job reports any error when it opens the file itself. Opening a pipe would wait.
        if let Some(path) = path
            && path.path().metadata().ok().is_none_or(|it| it.is_file())
        {
            _ = files.open_output(path.path(), mode);
        }
    }
    nix::sys::stat::umask(own_umask);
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
    Tree::of(open_directory(&path)?, Access::Write)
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
        let directory = home.join(&self.name);
        let guard = Guard::new([home]);
        let placeholders: HashSet<_> = self.placeholders.iter().map(|it| it.os_str()).collect();
        for entry in fs::read_dir(&directory)?.collect::<io::Result<Vec<_>>>()? {
            let name = entry.file_name();
            let is_placeholder = placeholders.contains(&*name) && is_unchanged(&entry.path(), home);
            if !is_hidden(&name) && !is_placeholder {
                fs::rename(entry.path(), free_path(&guard, home, &name, job))?;
            }
        }
        crate::confine::scratch::remove(&directory)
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

/// Returns the path in the home for a new entry. It gets a suffix if its name has been taken
/// meanwhile, or if a hidden entry links to that name.
fn free_path(guard: &Guard, home: &Path, name: &OsStr, job: JobId) -> PathBuf {
    let mut name = name.to_owned();
    loop {
        let path = home.join(&name);
        match guard.resolve(&path, FinalLink::Keep, &[]) {
            Ok(found) if found.metadata.is_some() || found.refusal.is_some() => {
                name.push(format!(".{job}"))
            }
            // After an error, the move fails too, and the entry stays in the stand-in.
            _ => return path,
        }
    }
}
