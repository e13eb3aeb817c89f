//! What a view has in place of a home directory.
//!
//! A contained job that works in its owner's home must not read `~/.ssh`, nor create a
//! `~/.bash_profile` that a later login would run. No mount can forbid only the creation of hidden
//! names. So the job gets a *stand-in*: a new directory with each visible entry of the home mounted
//! in it. What the job adds there is moved to the home when the job ends (`stand_in`).

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use turno_model::bytes::ByteString;
use turno_sys::path_guard::is_hidden;
use turno_sys::sandbox::{Access, During, NewRoot, Tree};
use turno_sys::socket::descriptor_path;

use super::stand_in::StandIn;
use super::user_mounts::{Source, UserMounts};
use super::{ViewError, output};
use crate::supervisor::messages::Assignment;

/// The most visible entries that a mounted home may have. Each is a mount.
const ENTRIES_MAX: usize = 5000;

/// The temporary directory that holds the [`CACHE_DIRECTORIES`].
pub(super) const CACHE_PATH: &str = "/var/tmp/home";

/// The hidden directories in which common programs insist on keeping caches and settings.
const CACHE_DIRECTORIES: [&str; 10] = [
    ".cache",
    ".config",
    ".local",
    ".nv",
    ".triton",
    ".keras",
    ".ipython",
    ".cupy",
    ".npm",
    ".vscode-server",
];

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
    link_caches(root, home)
}

fn link_caches(root: &NewRoot, home: &Path) -> Result<(), ViewError> {
    for name in CACHE_DIRECTORIES {
        let cache = Path::new(CACHE_PATH).join(name);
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
        let run = mounts.assignment.launch.run;
        let stand_in = StandIn::create(run, home, place, &names, &mounts.home_record);
        let tree = stand_in.and_then(|directory| Tree::of(directory, Access::Write));
        root.mount(&tree.map_err(home_error)?, place)?;
    }
    link_caches(root, place)?;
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
            let source = Source { file, real_path };
            let attached = mounts.attach(root, &source, &place.join(name), access);
            if attached.is_err() && source.file.metadata().is_ok_and(|it| it.nlink() == 0) {
                root.remove_file(&place.join(name));
                continue;
            }
            attached?;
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
