//! The worker's side of a fetcher: its requests, and the watch on their time and size.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use turno_model::environment::Environment;
use turno_model::image::{ImageDigest, ImageName};
use turno_sys::identity::UnixIdentity;

use super::watched;
use crate::cache::{ArchiveKey, Cache};
use crate::error::ImageError;
use crate::fetcher::{Description, Layer, Open, Request};
use crate::helper::{Helper, HelperKind};
use crate::limits::{ANSWER_TIME_MAX, PERIOD_BYTES_MIN};

/// An image's registry or archive, as the job's user sees it.
pub struct Source {
    cache: Arc<Cache>,
    fetcher: Helper,
    /// The registry or the archive, in words for an error.
    place: String,
    archive: Option<ArchiveKey>,
    is_archive_listed: bool,
}

impl Source {
    /// Starts a fetcher as the owner.
    pub async fn open(
        cache: Arc<Cache>,
        name: &ImageName,
        owner: &UnixIdentity,
        variables: Environment,
    ) -> Result<Self, ImageError> {
        let mut source = Self {
            fetcher: Helper::start(cache.helpers, HelperKind::Fetcher, owner).await?,
            cache,
            place: match name.registry() {
                Some(registry) => format!("the registry {registry}"),
                None => "the archive's filesystem".to_owned(),
            },
            archive: None,
            is_archive_listed: false,
        };
        let name = name.to_string();
        let stamp: Option<String> = source.ask(&Open { name, variables }).await?;
        source.archive = stamp.map(|stamp| (owner.user.uid, stamp));
        Ok(source)
    }

    /// Returns the digest that the image has now. An archive is read only if it has changed.
    pub async fn resolve(&mut self) -> Result<ImageDigest, ImageError> {
        let Some(archive) = self.archive.clone() else {
            return self.ask(&Request::Resolve).await;
        };
        let turn = self.cache.archive_turns.get(archive.clone());
        turn.take(async {
            if let Some(digest) = self.cache.archive_digest(&archive) {
                return Ok(digest);
            }
            self.list_archive().await?;
            let digest = self.ask(&Request::Resolve).await?;
            self.cache.remember_archive(archive, digest);
            Ok(digest)
        })
        .await
    }

    pub async fn describe(&mut self, digest: ImageDigest) -> Result<Description, ImageError> {
        self.list_archive().await?;
        self.ask(&Request::Describe(digest)).await
    }

    /// Returns a text that identifies the registry's server, if anything does.
    pub async fn origin(&mut self) -> Result<Option<String>, ImageError> {
        self.ask(&Request::Origin).await
    }

    /// Returns whether the registry would give the layer to the user.
    pub async fn offers(&mut self, layer: Layer) -> Result<bool, ImageError> {
        self.ask(&Request::IsOffered(layer)).await
    }

    /// Returns a file with what the source gives for the layer. `report` gets its size so far.
    pub async fn download(
        &mut self,
        layer: Layer,
        report: impl Fn(u64),
    ) -> Result<File, ImageError> {
        self.fill_file(&Request::Copy(layer), report).await
    }

    async fn list_archive(&mut self) -> Result<(), ImageError> {
        if self.archive.is_some() && !self.is_archive_listed {
            self.fill_file(&Request::ListArchive, |_| {}).await?;
            self.is_archive_listed = true;
        }
        Ok(())
    }

    async fn ask<Answer: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
    ) -> Result<Answer, ImageError> {
        match tokio::time::timeout(ANSWER_TIME_MAX, self.fetcher.call(request, &[])).await {
            Ok(answer) => answer,
            Err(_) => Err(ImageError::NoAnswer {
                place: self.place.clone(),
            }),
        }
    }

    /// Sends a request with a new file, and fails if that grows too slowly or too far.
    async fn fill_file(
        &mut self,
        request: &Request,
        report: impl Fn(u64),
    ) -> Result<File, ImageError> {
        let file = self.cache.staging.file()?;
        let limit_bytes = self.cache.limit_bytes();
        let mut period_start = Instant::now();
        let mut period_start_bytes = 0;
        let check = || {
            let bytes = file.metadata()?.len();
            report(bytes);
            if bytes > limit_bytes {
                return Err(ImageError::CacheFull { limit_bytes });
            }
            // A download starts again if its registry cannot continue it.
            period_start_bytes = bytes.min(period_start_bytes);
            if bytes >= period_start_bytes + PERIOD_BYTES_MIN {
                period_start = Instant::now();
                period_start_bytes = bytes;
            }
            if period_start.elapsed() > ANSWER_TIME_MAX {
                let place = self.place.clone();
                return Err(ImageError::TooSlow { place });
            }
            Ok(())
        };

        let files = [file.as_fd()];
        watched(&self.cache, self.fetcher.call::<()>(request, &files), check).await?;
        Ok(file)
    }
}
