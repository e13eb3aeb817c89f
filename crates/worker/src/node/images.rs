//! Gets each run's container image before the run goes to a supervisor.
//!
//! A task for each run resolves the image's name, has the head pin the digest, and pulls the image.
//! It reports to the node's event loop, and ends with its run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use turno_image::{Cache, CachedImage, HelperKind, Helpers, ImageError, Pull};
use turno_model::config::WorkerSettings;
use turno_model::ids::RunId;
use turno_model::image::{
    ImageDigest, ImageOrder, ParseImageError, PinRefusal, PinnedImage, PullProgress, PullReport,
};
use turno_model::link::ToHead;
use turno_model::outcome::{Ending, Outcome};
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;

use super::Node;
use super::events::NodeEvent;
use super::start::PendingRun;
use crate::head_link::Options;
use crate::helpers::{self, Role};
use crate::supervisor::messages::{Finished, UnpackedImage};

/// A pull that takes less than this is not reported, so that a cached image costs the head nothing.
const QUIET_TIME: Duration = Duration::from_millis(250);
const REPORT_PERIOD: Duration = Duration::from_secs(1);

/// The node's image cache, and the image of each run that has one.
pub struct Images {
    /// Where the cache is now.
    directory: PathBuf,
    limit_bytes: u64,
    /// The caches that have been opened. Runs may still use one that was configured earlier.
    caches: HashMap<PathBuf, Arc<Cache>>,
    runs: HashMap<RunId, RunImage>,
}

enum RunImage {
    Pulling(Box<Pulling>),
    /// Holding the image keeps it in the cache.
    Ready(CachedImage),
    /// The pull has failed, for this cause.
    Failed(String),
}

/// A run that waits for its image. Dropping this ends the pull.
struct Pulling {
    pending: PendingRun,
    owner: UnixIdentity,
    /// The question that the head has not answered yet, and where the answer goes.
    pin: Option<(PinnedImage, oneshot::Sender<PinAnswer>)>,
    _task: AbortOnDrop,
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

type PinAnswer = Result<ImageDigest, PinRefusal>;

/// What a run's pull tells the event loop.
pub enum ImageEvent {
    /// The name has this digest now. The pull waits to hear which digest the job uses.
    Resolved(PinnedImage, oneshot::Sender<PinAnswer>),
    Progress(PullReport),
    Ended(Result<CachedImage, PullError>),
}

/// Why a run cannot have its image.
#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error(transparent)]
    Name(#[from] ParseImageError),
    #[error(transparent)]
    Pin(#[from] PinRefusal),
    #[error(transparent)]
    Image(#[from] ImageError),
}

impl Images {
    pub fn new(options: &Options, settings: &WorkerSettings) -> Self {
        let mut images = Self {
            directory: PathBuf::new(),
            limit_bytes: 0,
            caches: HashMap::new(),
            runs: HashMap::new(),
        };
        images.configure(options, settings);
        images
    }

    /// Applies the settings. A cache that exists is opened now, which removes what a killed worker
    /// has left in it.
    pub fn configure(&mut self, options: &Options, settings: &WorkerSettings) {
        self.directory = match &settings.image_cache {
            Some(disk) => disk.join(format!("turno-images-{}", options.name)),
            None => options.directory().join("images"),
        };
        self.limit_bytes = settings.image_cache_bytes();
        if self.directory.exists() {
            match self.cache() {
                Ok(cache) => cache.set_limit(self.limit_bytes),
                Err(error) => tracing::warn!("{}", error_chain(&error)),
            }
        }
    }

    /// Returns a run's image as its supervisor needs it, if the run has one.
    pub fn unpacked(&self, run: RunId) -> Option<UnpackedImage> {
        let Some(RunImage::Ready(image)) = self.runs.get(&run) else {
            return None;
        };
        Some(UnpackedImage {
            root: image.root.clone(),
            lock_file: image.lock_file.clone(),
            environment: image.environment.clone(),
        })
    }

    /// Returns why a run's image could not be pulled.
    pub fn failure(&self, run: RunId) -> Option<String> {
        match self.runs.get(&run)? {
            RunImage::Failed(cause) => Some(cause.clone()),
            _ => None,
        }
    }

    /// Ends a run's pull, or lets the cache evict its image.
    pub fn release(&mut self, run: RunId) {
        self.runs.remove(&run);
    }

    /// Returns the questions that must be repeated on a new link.
    pub fn unanswered_pins(&self) -> impl Iterator<Item = ToHead> {
        self.runs.iter().filter_map(|(run, image)| match image {
            RunImage::Pulling(pulling) => {
                let (found, _) = pulling.pin.as_ref()?;
                Some(ToHead::PinImage(*run, found.clone()))
            }
            RunImage::Ready(_) | RunImage::Failed(_) => None,
        })
    }

    /// Passes the head's answer to the run's pull.
    pub fn answer_pin(&mut self, run: RunId, answer: PinAnswer) {
        if let Some(RunImage::Pulling(pulling)) = self.runs.get_mut(&run)
            && let Some((_, reply)) = pulling.pin.take()
        {
            _ = reply.send(answer);
        }
    }

    fn cache(&mut self) -> Result<Arc<Cache>, ImageError> {
        if let Some(cache) = self.caches.get(&self.directory) {
            return Ok(cache.clone());
        }
        let helpers = Helpers::Processes(helper_command);
        let cache = Cache::open(self.directory.clone(), self.limit_bytes, helpers)?;
        let cache = Arc::new(cache);
        self.caches.insert(self.directory.clone(), cache.clone());
        Ok(cache)
    }
}

fn helper_command(kind: HelperKind) -> Command {
    helpers::command(match kind {
        HelperKind::Fetcher => Role::Fetcher,
        HelperKind::Unpacker => Role::Unpacker,
    })
}

impl Node {
    /// Starts to get a run's image. The run then goes to the start throttle.
    pub(super) fn pull_image(
        &mut self,
        pending: PendingRun,
        owner: UnixIdentity,
        order: ImageOrder,
    ) {
        let run = pending.launch.run;
        let task = PullTask {
            run,
            name: pending.launch.task.image().unwrap_or_default().to_owned(),
            events: self.event_sender.clone(),
        };
        let task = tokio::spawn(task.run(self.images.cache(), owner.clone(), order));
        let pulling = Box::new(Pulling {
            pending,
            owner,
            pin: None,
            _task: AbortOnDrop(task.abort_handle()),
        });
        self.images.runs.insert(run, RunImage::Pulling(pulling));
    }

    /// Keeps the result of a run's pull, and lets the run go on to its start.
    fn end_pull(&mut self, run: RunId, result: RunImage) {
        if let Some(RunImage::Pulling(pulling)) = self.images.runs.insert(run, result) {
            self.throttle.add(run, (pulling.pending, pulling.owner));
        }
    }

    /// Handles an event of a run's pull, unless the run has been stopped meanwhile.
    pub(super) fn handle_image_event(&mut self, run: RunId, event: ImageEvent) {
        let Some(RunImage::Pulling(pulling)) = self.images.runs.get_mut(&run) else {
            return;
        };
        match event {
            ImageEvent::Resolved(found, reply) => {
                self.messages.push(ToHead::PinImage(run, found.clone()));
                pulling.pin = Some((found, reply));
            }
            ImageEvent::Progress(report) => self.messages.push(ToHead::Pull(run, report)),
            ImageEvent::Ended(Ok(image)) => self.end_pull(run, RunImage::Ready(image)),
            ImageEvent::Ended(Err(error)) => {
                let name = pulling.pending.launch.task.image().unwrap_or_default();
                let cause = format!("cannot pull the image {name}: {}", error_chain(&error));
                if pulling.pending.launch.task.is_batch() {
                    // Its owner will look for the cause in the job's output.
                    return self.end_pull(run, RunImage::Failed(cause));
                }
                let outcome = Outcome::failed(Ending::NotStarted, cause);
                self.finish(Finished::now(run, outcome), None);
            }
        }
    }
}

/// The task that gets one run's image.
struct PullTask {
    run: RunId,
    name: String,
    events: mpsc::UnboundedSender<NodeEvent>,
}

impl PullTask {
    async fn run(
        self,
        cache: Result<Arc<Cache>, ImageError>,
        owner: UnixIdentity,
        order: ImageOrder,
    ) {
        let began = Instant::now();
        let progress = watch::Sender::default();
        let result = tokio::select! {
            result = async { self.pull(cache?, owner, order, &progress).await } => result,
            never = self.keep_reporting(began, &progress) => match never {},
        };
        if began.elapsed() >= QUIET_TIME {
            self.report(began, None);
        }
        self.send(ImageEvent::Ended(result));
    }

    async fn pull(
        &self,
        cache: Arc<Cache>,
        owner: UnixIdentity,
        order: ImageOrder,
        progress: &watch::Sender<PullProgress>,
    ) -> Result<CachedImage, PullError> {
        let mut pull = Pull::new(cache, self.name.parse()?, owner, order.variables);
        let digest = match order.pinned {
            Some(digest) => digest,
            None => self.pin(pull.resolve().await?).await?,
        };
        Ok(pull.fetch(digest, progress).await?)
    }

    /// Offers the head a digest, and returns the one that the job is to use.
    async fn pin(&self, digest: ImageDigest) -> PinAnswer {
        let (reply, answer) = oneshot::channel();
        let name = self.name.clone();
        self.send(ImageEvent::Resolved(PinnedImage { name, digest }, reply));
        match answer.await {
            Ok(answer) => answer,
            // The run is over, so this task is being aborted.
            Err(_) => std::future::pending().await,
        }
    }

    async fn keep_reporting(
        &self,
        began: Instant,
        progress: &watch::Sender<PullProgress>,
    ) -> Infallible {
        tokio::time::sleep(QUIET_TIME).await;
        loop {
            self.report(began, Some(*progress.borrow()));
            tokio::time::sleep(REPORT_PERIOD).await;
        }
    }

    fn report(&self, began: Instant, progress: Option<PullProgress>) {
        self.send(ImageEvent::Progress(PullReport {
            progress,
            elapsed_ms: began.elapsed().as_millis() as u64,
        }));
    }

    fn send(&self, event: ImageEvent) {
        _ = self.events.send(NodeEvent::Image(self.run, event));
    }
}
