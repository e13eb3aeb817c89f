//! Decides what a runner's sandbox holds, and which files in it are hidden.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use turno_model::bytes::ByteString;
use turno_model::link::Launch;
use turno_sys::path_guard::{PathRefusal, is_hidden};

use super::directories::TaskDirectories;
use crate::compiled;
use crate::isolation::{self, RootPlan};

/// Plans the sandbox for a task. `compiled` is its program.
pub fn plan(
    launch: &Launch,
    homes: &[&Path],
    directories: &TaskDirectories,
    compiled: &File,
) -> io::Result<RootPlan> {
    let mut plan = RootPlan::default();
    let mut real_homes: BTreeSet<_> = homes
        .iter()
        .filter(|home| home.is_absolute())
        .filter_map(|home| home.canonicalize().ok())
        .collect();
    for (preopen, file) in directories.grant.preopens.iter().zip(&directories.files) {
        plan.directories.push(preopen.directory.clone());
        // It may be another account's home, or the owner's under another path.
        if directories.guard.is_home(&file.metadata()?) {
            real_homes.insert(preopen.directory.real_path.path().to_owned());
        }
    }

    let mut protect = |path: &Path, refusal| {
        plan.protected.push((ByteString::from_os(path), refusal));
    };
    for entry in real_homes.iter().flat_map(|home| hidden_entries(home)) {
        protect(&entry, PathRefusal::Hidden);
    }
    for target in directories.guard.linked_paths() {
        protect(target, PathRefusal::LinkedFromHidden);
    }
    if let Some(Ok(state)) = launch.state_folder.as_deref().map(fs::canonicalize) {
        protect(&state, PathRefusal::StateDirectory);
    }

    if compiled::imports_mpi(compiled)? {
        let library = launch.mpi_library.as_deref();
        plan.mpi_directories = Some(isolation::library_directories(library)?);
    }
    Ok(plan)
}

/// Returns the paths of those hidden entries of a home that the user can reach.
fn hidden_entries(home: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    entries
        .filter(|entry| is_hidden(&entry.file_name()) && entry.metadata().is_ok())
        .map(|entry| entry.path())
}
