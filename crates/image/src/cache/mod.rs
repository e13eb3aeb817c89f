//! A node's cache of images, in a directory that only the worker can enter.
//!
//! | path | holds |
//! | --- | --- |
//! | `layers/DIGEST/` | an unpacked layer, and the record of who may use it |
//! | `images/KEY/` | the merged files of a list of layers, its lock file and its record |
//! | `staging/` | what is being written or deleted |

mod contents;
mod records;
mod staging;
mod turns;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::watch;
use turno_model::ids::Uid;
use turno_model::image::{ImageDigest, PullProgress};

use self::contents::Contents;
pub use self::contents::{CachedImage, IMAGE_ROOT, LAYER_FILES};
pub use self::records::Grant;
use self::staging::Staging;
use self::turns::{Shared, Turn};
use crate::error::ImageError;
use crate::helper::Helpers;
use crate::limits::FREE_MIB_MIN;

/// How many archives' digests are remembered.
const ARCHIVES_MAX: usize = 4096;

/// An archive as one user has opened it: the user, and the stamp of the file.
pub type ArchiveKey = (Uid, String);

/// A node's images. Only one `Cache` may use a directory at a time.
pub struct Cache {
    directory: PathBuf,
    limit_bytes: AtomicU64,
    contents: Mutex<Contents>,
    archive_digests: Mutex<HashMap<ArchiveKey, ImageDigest>>,
    pub(crate) helpers: Helpers,
    pub(crate) staging: Staging,
    pub(crate) archive_turns: Shared<ArchiveKey, Turn>,
    pub(crate) shared_pulls: Shared<Grant, SharedPull>,
    /// The locks on downloading a layer from one source. They differ by source, so that a slow
    /// server that claims to have a common layer holds up only its own users.
    pub(crate) layer_locks: Shared<(ImageDigest, String), tokio::sync::Mutex<()>>,
}

/// What one user's pulls of the same image share.
#[derive(Default)]
pub struct SharedPull {
    pub turn: Turn,
    pub progress: watch::Sender<PullProgress>,
    /// The claim outlasts a pull that is cancelled, so that the next one continues its work.
    pub claim: OnceLock<Claim>,
}

/// Keeps layers in the cache until it is dropped.
pub struct Claim {
    cache: Arc<Cache>,
    layers: Vec<ImageDigest>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.cache.contents().release(&self.layers);
    }
}

impl Cache {
    /// Opens or creates the cache, and starts to delete what unfinished pulls have left in it.
    pub fn open(
        directory: PathBuf,
        limit_bytes: u64,
        helpers: Helpers,
    ) -> Result<Self, ImageError> {
        turno_sys::claim_directory(&directory, 0o700).map_err(|error| {
            let cause = format!("{}: {error}", directory.display());
            io::Error::other(cause)
        })?;
        let staging = Staging::open(directory.join("staging"))?;
        Ok(Self {
            contents: Mutex::new(Contents::load(&directory, staging.clone())?),
            directory,
            limit_bytes: limit_bytes.into(),
            archive_digests: Mutex::default(),
            helpers,
            staging,
            archive_turns: Shared::default(),
            shared_pulls: Shared::default(),
            layer_locks: Shared::default(),
        })
    }

    /// Sets the size limit, and evicts what is beyond it and not in use.
    pub fn set_limit(&self, limit_bytes: u64) {
        self.limit_bytes.store(limit_bytes, Ordering::Relaxed);
        _ = self.make_room(0);
    }

    pub(crate) fn limit_bytes(&self) -> u64 {
        self.limit_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("no holder of the lock panics")
    }

    /// Keeps the layers, also those that are yet to be added, until the claim is dropped.
    pub(crate) fn claim(self: &Arc<Self>, layers: &[ImageDigest]) -> Claim {
        let mut contents = self.contents();
        for layer in layers {
            contents.claim(*layer);
        }
        Claim {
            cache: self.clone(),
            layers: layers.to_vec(),
        }
    }

    /// Evicts images until `bytes` more are within the size limit.
    pub(crate) fn make_room(&self, bytes: u64) -> Result<(), ImageError> {
        let limit_bytes = self.limit_bytes();
        let mut contents = self.contents();
        while contents.bytes() + bytes > limit_bytes {
            if bytes > limit_bytes || !contents.evict_one() {
                return Err(ImageError::CacheFull { limit_bytes });
            }
        }
        Ok(())
    }

    /// Evicts images while the cache's disk is nearly full, and fails if that does not help.
    pub(crate) async fn keep_disk_free(&self) -> Result<(), ImageError> {
        let is_full = || match turno_sys::total_and_free_mib(&self.directory) {
            Ok((_, free_mib)) => Ok(free_mib < FREE_MIB_MIN),
            Err(error) => Err(io::Error::other(error)),
        };
        while is_full()? {
            let has_evicted = self.contents().evict_one();
            self.staging.finish_deletions().await;
            if !has_evicted && is_full()? {
                return Err(ImageError::DiskFull);
            }
        }
        Ok(())
    }

    /// Returns the digest of an archive that has not changed since it was last read.
    pub(crate) fn archive_digest(&self, archive: &ArchiveKey) -> Option<ImageDigest> {
        self.archive_digests().get(archive).copied()
    }

    pub(crate) fn remember_archive(&self, archive: ArchiveKey, digest: ImageDigest) {
        let mut digests = self.archive_digests();
        if digests.len() >= ARCHIVES_MAX {
            digests.clear();
        }
        digests.insert(archive, digest);
    }

    fn archive_digests(&self) -> MutexGuard<'_, HashMap<ArchiveKey, ImageDigest>> {
        self.archive_digests
            .lock()
            .expect("no holder of the lock panics")
    }
}
