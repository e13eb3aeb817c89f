//! Brings an image's layers into the cache, and decides who may use those that are there.
//!
//! Knowing a layer's digest proves nothing, since anyone can write it into a manifest. A user gets
//! a cached layer only if they have had it before, if a registry that has delivered it would give
//! it to them too, or if they deliver its content themselves.

use std::fs::File;
use std::os::fd::AsFd;

use tokio::sync::{OwnedMutexGuard, mpsc, watch};
use turno_model::ids::Uid;
use turno_model::image::{ImageDigest, PullProgress};

use super::source::Source;
use super::watched;
use crate::cache::{Cache, LAYER_FILES};
use crate::error::ImageError;
use crate::fetcher::Layer;
use crate::helper::Helper;
use crate::limits::{LAYER_BYTES_MAX, UNPACKED_LAYER_BYTES_MAX};
use crate::unpacker::Request;

/// One user's pull of some layers.
pub struct LayerPull<'a> {
    pub cache: &'a Cache,
    pub user: Uid,
    /// What identifies the registry's server. An archive has nothing.
    pub origin: Option<String>,
    pub progress: &'a watch::Sender<PullProgress>,
}

/// A layer that is not verified yet.
struct Download {
    digest: ImageDigest,
    file: File,
    /// Keeps other pulls from downloading the layer too.
    _lock: OwnedMutexGuard<()>,
}

impl LayerPull<'_> {
    /// Makes the cache have each layer for the user. One is unpacked while the next is downloaded.
    pub async fn run(
        &self,
        layers: &[Layer],
        source: &mut Source,
        unpacker: &mut Helper,
    ) -> Result<(), ImageError> {
        let mut missing = Vec::new();
        for &layer in layers {
            if layer.size > LAYER_BYTES_MAX {
                let layer = layer.digest;
                return Err(ImageError::LayerTooLarge { layer });
            }
            let is_repeated = missing.iter().any(|it: &Layer| it.digest == layer.digest);
            if !is_repeated && !self.reuse(layer, source).await? {
                missing.push(layer);
            }
        }
        let limit_bytes = self.cache.limit_bytes();
        if missing.iter().map(|layer| layer.size).sum::<u64>() > limit_bytes {
            return Err(ImageError::CacheFull { limit_bytes });
        }

        let (sender, mut downloads) = mpsc::channel(1);
        let unpack_all = async {
            while let Some(download) = downloads.recv().await {
                self.store(download, unpacker).await?;
            }
            Ok(())
        };
        tokio::try_join!(self.download_all(&missing, source, sender), unpack_all)?;
        Ok(())
    }

    /// Lets the user have a layer that is in the cache, if they may. Returns whether they have it.
    async fn reuse(&self, layer: Layer, source: &mut Source) -> Result<bool, ImageError> {
        let can_vouch = match self.cache.contents().layer(layer.digest) {
            None => false,
            Some(record) if record.users.contains(&self.user) => return Ok(true),
            Some(record) => self.origin.iter().any(|it| record.origins.contains(it)),
        };
        if !can_vouch || !source.offers(layer).await? {
            return Ok(false);
        }
        let mut contents = self.cache.contents();
        contents.allow_layer(layer.digest, self.user, None)?;
        Ok(true)
    }

    async fn download_all(
        &self,
        layers: &[Layer],
        source: &mut Source,
        downloads: mpsc::Sender<Download>,
    ) -> Result<(), ImageError> {
        let total_bytes = layers.iter().map(|layer| layer.size).sum();
        let report = |done_bytes| {
            self.progress.send_replace(PullProgress::Downloading {
                done_bytes,
                total_bytes,
            });
        };
        let source_name = match &self.origin {
            Some(origin) => origin.clone(),
            None => format!("uid {}", self.user),
        };

        let mut done_bytes = 0;
        for &layer in layers {
            report(done_bytes);
            let Ok(place) = downloads.reserve().await else {
                break;
            };
            let digest = layer.digest;
            let lock = self.cache.layer_locks.get((digest, source_name.clone()));
            let _lock = lock.lock_owned().await;
            if !self.reuse(layer, source).await? {
                let report_layer = |bytes| report(done_bytes + bytes);
                let file = source.download(layer, report_layer).await?;
                place.send(Download {
                    digest,
                    file,
                    _lock,
                });
            }
            done_bytes += layer.size;
        }
        self.progress.send_replace(PullProgress::Unpacking);
        Ok(())
    }

    /// Verifies a download, and unpacks it unless the cache has the layer.
    async fn store(&self, download: Download, unpacker: &mut Helper) -> Result<(), ImageError> {
        let cache = self.cache;
        let digest = download.digest;
        let blob = download.file.as_fd();
        unpacker
            .call::<()>(&Request::Verify(digest), &[blob])
            .await?;

        if cache.contents().layer(digest).is_none() {
            let (staged, directory) = cache.staging.directory(LAYER_FILES)?;
            let request = Request::Unpack {
                bytes_max: UNPACKED_LAYER_BYTES_MAX.min(cache.limit_bytes()),
            };
            let files = [blob, directory.as_fd()];
            let bytes = watched(cache, unpacker.call(&request, &files), || Ok(())).await?;
            cache.make_room(bytes)?;
            cache.contents().add_layer(digest, staged, bytes)?;
        }
        let origin = self.origin.as_deref();
        cache.contents().allow_layer(digest, self.user, origin)?;

        // Closing the file frees its blocks, which takes a while for a large one.
        tokio::task::spawn_blocking(move || drop(download.file));
        Ok(())
    }
}
