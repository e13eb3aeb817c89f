//! Takes one job's image from its name to a directory in the cache.

mod layers;
mod source;

use std::os::fd::AsFd;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use turno_model::environment::Environment;
use turno_model::image::{ImageDigest, ImageName, PULL_TIME_MAX, PullProgress};
use turno_sys::identity::UnixIdentity;

use self::layers::LayerPull;
use self::source::Source;
use crate::cache::{Cache, CachedImage, Grant, IMAGE_ROOT, SharedPull};
use crate::error::ImageError;
use crate::helper::{Helper, HelperKind};
use crate::unpacker::Request;

/// How often the disk and a download are looked at while a helper writes.
const CHECK_PERIOD: Duration = Duration::from_millis(100);

/// One user's request for an image. Dropping it, or one of its futures, ends its helpers and
/// removes what it has added to the cache.
pub struct Pull {
    cache: Arc<Cache>,
    name: ImageName,
    owner: UnixIdentity,
    variables: Environment,
    /// The source is opened only when it is needed.
    source: Option<Source>,
}

impl Pull {
    /// Prepares a pull. `variables` are those of the job that locate its owner's credentials.
    pub fn new(
        cache: Arc<Cache>,
        name: ImageName,
        mut owner: UnixIdentity,
        variables: Environment,
    ) -> Self {
        owner.may_use_setuid = false;
        Self {
            cache,
            name,
            owner,
            variables,
            source: None,
        }
    }

    /// Returns the digest that the image's name has now.
    pub async fn resolve(&mut self) -> Result<ImageDigest, ImageError> {
        if let ImageName::Registry(reference) = &self.name
            && let Some(digest) = reference.digest
        {
            return Ok(digest);
        }
        let resolve = async { self.source().await?.resolve().await };
        let result = tokio::time::timeout(PULL_TIME_MAX, resolve).await;
        result.unwrap_or(Err(ImageError::TimedOut))
    }

    /// Returns the image with this digest, after bringing what the cache lacks of it.
    pub async fn fetch(
        mut self,
        digest: ImageDigest,
        progress: &watch::Sender<PullProgress>,
    ) -> Result<CachedImage, ImageError> {
        let cache = self.cache.clone();
        let grant = Grant {
            user: self.owner.user.uid,
            registry: self.name.registry().map(str::to_owned),
            digest,
        };
        if let Some(image) = cache.contents().find_image(&grant)? {
            return Ok(image);
        }

        let shared = cache.shared_pulls.get(grant.clone());
        let result = tokio::select! {
            result = shared.turn.take(self.fetch_in_turn(&grant, &shared)) => result,
            never = forward(&shared.progress, progress) => match never {},
            () = tokio::time::sleep(PULL_TIME_MAX) => Err(ImageError::TimedOut),
        };
        if result.is_err() {
            drop((self, shared));
            cache.staging.finish_deletions().await;
        }
        result
    }

    async fn fetch_in_turn(
        &mut self,
        grant: &Grant,
        shared: &SharedPull,
    ) -> Result<CachedImage, ImageError> {
        let cache = self.cache.clone();
        if let Some(image) = cache.contents().find_image(grant)? {
            return Ok(image);
        }

        let source = self.source().await?;
        let description = source.describe(grant.digest).await?;
        let layers: Vec<_> = description.layers.iter().map(|it| it.digest).collect();
        shared.claim.get_or_init(|| cache.claim(&layers));

        let nobody = UnixIdentity::nobody();
        let mut unpacker = Helper::start(cache.helpers, HelperKind::Unpacker, &nobody).await?;
        let layer_pull = LayerPull {
            cache: &cache,
            user: grant.user,
            origin: source.origin().await?,
            progress: &shared.progress,
        };
        layer_pull
            .run(&description.layers, source, &mut unpacker)
            .await?;

        // The user may have every layer, and so may have them merged.
        let environment = &description.environment;
        if let Some(image) = cache.contents().grant_image(&layers, grant, environment)? {
            return Ok(image);
        }

        for &layer in &layers {
            let directory = cache.contents().open_layer(layer)?;
            let files = [directory.as_fd()];
            unpacker.call::<()>(&Request::Apply, &files).await?;
        }
        let (staged, root) = cache.staging.directory(IMAGE_ROOT)?;
        let files = [root.as_fd()];
        let bytes = watched(&cache, unpacker.call(&Request::Write, &files), || Ok(())).await?;
        cache.make_room(bytes)?;

        let mut contents = cache.contents();
        contents.add_image(&layers, staged, bytes)?;
        let image = contents.grant_image(&layers, grant, environment)?;
        Ok(image.expect("the image was added under the same lock"))
    }

    async fn source(&mut self) -> Result<&mut Source, ImageError> {
        let source = match self.source.take() {
            Some(source) => source,
            None => {
                let variables = self.variables.clone();
                Source::open(self.cache.clone(), &self.name, &self.owner, variables).await?
            }
        };
        Ok(self.source.insert(source))
    }
}

/// Copies the progress of whichever pull has the turn, for as long as it is polled.
async fn forward(
    from: &watch::Sender<PullProgress>,
    to: &watch::Sender<PullProgress>,
) -> std::convert::Infallible {
    let mut changes = from.subscribe();
    loop {
        to.send_replace(*changes.borrow_and_update());
        changes.changed().await.expect("the sender is borrowed");
    }
}

/// Awaits a helper that writes to the cache. Meanwhile it keeps the disk from filling up, and calls
/// `check`, whose error ends the wait.
async fn watched<T>(
    cache: &Cache,
    work: impl Future<Output = Result<T, ImageError>>,
    mut check: impl FnMut() -> Result<(), ImageError>,
) -> Result<T, ImageError> {
    let mut work = pin!(work);
    loop {
        cache.keep_disk_free().await?;
        if let Ok(result) = tokio::time::timeout(CHECK_PERIOD, &mut work).await {
            return result;
        }
        check()?;
    }
}
