//! The worker's event loop state: it carries out the head's orders and reports the results.
//!
//! [`Node`] is defined here. `orders` handles what the head sends, `events` what happens on the
//! node, `start` takes a run to its supervisor, and `reports` queues what the head must learn.

pub mod account_lookup;
mod compiler;
mod events;
mod images;
pub mod module_cache;
mod orders;
mod reports;
pub mod runs;
mod start;
mod start_throttle;

use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::Span;
use turno_client::Client;
use turno_model::health::Health;
use turno_model::ids::RunId;
use turno_model::link::{NodeSetup, RunReport, ToHead};
use turno_model::policy::Signatures;
use turno_sys::identity::UnixIdentity;

use self::account_lookup::AccountLookups;
pub use self::events::NodeEvent;
use self::images::Images;
use self::module_cache::ModuleCache;
use self::runs::{RunHolder, Runs};
use self::start::{PendingRun, Preparation};
use self::start_throttle::StartThrottle;
use crate::confine::scratch;
use crate::head_link::Options;
use crate::head_link::job_sockets::JobSockets;
use crate::machine::Machine;
use crate::monitor::disk_watch::DiskWatch;
use crate::monitor::hung_directories::HungDirectories;
use crate::monitor::process_scanner::ProcessScanner;
use crate::monitor::usage_sampler;
use crate::monitor::usage_sampler::SampleTargets;
use crate::pool::spool::{Spool, SpoolError, SupervisorId};
use crate::pool::{Adopted, Pool};
use crate::supervisor;
use crate::supervisor::messages::{SocketPurpose, ToSupervisor};

/// A node's runs, supervisors and monitors. It lasts across links to the same cluster.
pub struct Node {
    options: Arc<Options>,
    client: Arc<Client>,
    cluster_id: String,
    pub machine: Machine,
    pool: Pool,
    runs: Runs<Preparation, SupervisorId>,
    job_sockets: JobSockets,

    modules: ModuleCache,
    images: Images,
    lookups: AccountLookups,
    awaiting_lookup: Vec<PendingRun>,
    throttle: StartThrottle<(PendingRun, UnixIdentity)>,

    hung_directories: HungDirectories,
    disk_watch: DiskWatch,
    /// The scanner and the signatures that it looks for. `None` if the policy has no signatures.
    scanner: Option<(Signatures, ProcessScanner)>,
    sampler: mpsc::Sender<SampleTargets>,

    events: mpsc::UnboundedReceiver<NodeEvent>,
    event_sender: mpsc::UnboundedSender<NodeEvent>,

    /// The health that was last reported to the head.
    health: Health,
    /// The messages that wait to be sent, apart from results.
    messages: Vec<ToHead>,
    /// The results that wait to be sent, each with the time at which it was queued.
    results: Vec<(RunReport, Instant)>,
    /// When the current link began. `None` while there is no link to the head.
    linked_since: Option<Instant>,
}

impl Node {
    /// Opens the cluster's spool, and takes over the supervisors and runs of an earlier worker.
    pub async fn open(
        options: Arc<Options>,
        client: Arc<Client>,
        cluster_id: String,
        setup: NodeSetup,
    ) -> anyhow::Result<Self> {
        let (event_sender, events) = mpsc::unbounded_channel();
        let spool = Spool::open(&options.directory(), &cluster_id)?;
        let mut pool = Pool::new(spool, event_sender.clone());
        let images = Images::new(&options, &setup.settings);
        let mut machine = Machine::new(options.clone(), setup, event_sender.clone())?;
        let runs = recover_runs(&mut pool, &mut machine).await?;
        machine.refresh();
        let running = runs
            .all()
            .filter_map(|run| Some((run, machine.owner_of(run)?.user.uid)));
        let job_sockets = JobSockets::open(pool.spool.job_sockets(), client.clone(), running)?;

        let modules = ModuleCache::open(options.directory().join("modules"), client.clone())?;
        let mut disk_watch = DiskWatch::new(event_sender.clone());
        disk_watch.arm();
        Ok(Self {
            options,
            client,
            cluster_id,
            throttle: StartThrottle::new(machine.cpu_count()),
            machine,
            pool,
            runs,
            job_sockets,
            modules,
            images,
            lookups: AccountLookups::new(event_sender.clone()),
            awaiting_lookup: Vec::new(),
            hung_directories: HungDirectories::new(event_sender.clone()),
            disk_watch,
            scanner: None,
            sampler: usage_sampler::start(event_sender.clone()),
            events,
            event_sender,
            health: Health::default(),
            messages: Vec::new(),
            results: Vec::new(),
            linked_since: None,
        })
    }

    /// Applies the head's settings.
    pub fn configure(&mut self, setup: NodeSetup) {
        self.images.configure(&self.options, &setup.settings);
        self.machine.configure(setup);
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    /// Returns whether every run has finished.
    pub fn is_idle(&self) -> bool {
        self.runs.is_idle()
    }

    /// Returns whether the node has no runs, and no results that the head has yet to store.
    pub fn has_nothing_to_report(&self) -> bool {
        self.runs.is_empty()
    }

    /// Sends a message to the run's supervisor, if it has one.
    fn send_to_supervisor(&mut self, run: RunId, message: &ToSupervisor, file: Option<OwnedFd>) {
        if let RunHolder::Supervisor(id) = self.runs.holder(run) {
            self.pool.send(id, message, file);
        }
    }

    /// Passes a socket to the run's supervisor, or keeps it until the run has one.
    ///
    /// If the run is over, the socket is closed, which tells its other end so.
    fn pass_socket(&mut self, run: RunId, purpose: SocketPurpose, socket: OwnedFd) {
        match self.runs.holder(run) {
            RunHolder::Preparation(preparation) => {
                supervisor::queue_socket(&mut preparation.sockets, (purpose, socket))
            }
            RunHolder::Supervisor(id)
                if purpose
                    .revision()
                    .is_some_and(|needed| !self.pool.has_revision(id, needed)) => {}
            _ => self.send_to_supervisor(run, &ToSupervisor::Socket(run, purpose), Some(socket)),
        }
    }
}

/// Adopts an earlier worker's supervisors, reserves what their runs hold, and starts to clean up
/// after those that are dead.
async fn recover_runs(
    pool: &mut Pool,
    machine: &mut Machine,
) -> Result<Runs<Preparation, SupervisorId>, SpoolError> {
    let mut runs = Runs::new();
    let mut abandoned = machine.abandoned_scratch();
    for Adopted {
        id,
        mut status,
        is_alive,
    } in pool.adopt().await?
    {
        runs.adopt(&id, &status);
        if let Some(run) = status.running
            && let Some(plan) = &status.plan
        {
            let gpu_use = status.gpu_use.take().unwrap_or_default();
            machine.reserve(run, plan, &id, gpu_use);
            if let Some(scratch) = &plan.scratch {
                abandoned.retain(|directory| *directory != scratch.directory);
            }
        }
        if !is_alive {
            pool.clean_up_after(id, status);
        }
    }

    let span = Span::current();
    tokio::task::spawn_blocking(move || {
        for directory in abandoned {
            if let Err(e) = scratch::remove(&directory) {
                tracing::warn!(parent: &span, "cannot delete {}: {e}", directory.display());
            }
        }
    });
    Ok(runs)
}
