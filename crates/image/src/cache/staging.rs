//! The part of the cache for what is not complete yet, and for what is being deleted.
//!
//! Nothing there is needed after a restart, so a new worker deletes it all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;
use turno_sys::accounts;
use turno_sys::identity::UnixIdentity;

/// A helper that was just killed may still add a file to a directory that is being deleted.
const DELETE_ATTEMPTS: u32 = 20;
const DELETE_RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The staging directory.
#[derive(Clone)]
pub struct Staging {
    directory: PathBuf,
    /// How many deletions are going on.
    deletions: watch::Sender<usize>,
}

/// A directory that is deleted when this is dropped, unless it has been moved away.
pub struct StagedDirectory {
    pub path: PathBuf,
    staging: Staging,
}

impl Staging {
    /// Opens the directory, and starts to delete what an earlier worker has left in it.
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let staging = Self {
            directory,
            deletions: watch::Sender::new(0),
        };
        for entry in fs::read_dir(&staging.directory)? {
            staging.delete(entry?.path());
        }
        Ok(staging)
    }

    /// Creates a file without a name, which is gone once it is closed.
    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.directory)
    }

    /// Creates a directory with an empty one named `inner` in it, and opens that for the unpacker.
    pub fn directory(&self, inner: &str) -> io::Result<(StagedDirectory, File)> {
        let staged = StagedDirectory {
            path: self.new_path(),
            staging: self.clone(),
        };
        fs::create_dir_all(staged.path.join(inner))?;
        let inner = File::open(staged.path.join(inner))?;
        if accounts::is_root() {
            UnixIdentity::nobody().chown(&inner)?;
        }
        Ok((staged, inner))
    }

    /// Takes a directory out of the cache at once, and deletes it in the background.
    pub fn discard(&self, directory: &Path) {
        let path = self.new_path();
        match fs::rename(directory, &path) {
            Ok(()) => self.delete(path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("cannot remove {}: {error}", directory.display()),
        }
    }

    /// Waits until nothing is being deleted.
    pub async fn finish_deletions(&self) {
        _ = self
            .deletions
            .subscribe()
            .wait_for(|count| *count == 0)
            .await;
    }

    fn new_path(&self) -> PathBuf {
        self.directory.join(turno_sys::random_hex::<8>())
    }

    fn delete(&self, path: PathBuf) {
        let deletions = self.deletions.clone();
        deletions.send_modify(|count| *count += 1);
        let spawned = std::thread::Builder::new().spawn(move || {
            if let Err(error) = delete_tree(&path) {
                tracing::warn!("cannot delete {}: {error}", path.display());
            }
            deletions.send_modify(|count| *count -= 1);
        });
        if let Err(error) = spawned {
            tracing::warn!("cannot clean {}: {error}", self.directory.display());
            self.deletions.send_modify(|count| *count -= 1);
        }
    }
}

impl Drop for StagedDirectory {
    fn drop(&mut self) {
        if self.path.exists() {
            self.staging.delete(self.path.clone());
        }
    }
}

fn delete_tree(path: &Path) -> io::Result<()> {
    for _ in 1..DELETE_ATTEMPTS {
        match fs::remove_dir_all(path) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                std::thread::sleep(DELETE_RETRY_INTERVAL)
            }
            result => return result,
        }
    }
    fs::remove_dir_all(path)
}
