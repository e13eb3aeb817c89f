//! The messages between the head and a worker.
//!
//! They are MessagePack with named fields, so a field with a default can be added without breaking
//! a peer that is a release behind. A peer skips a kind of message that it does not know.

mod launch;
mod report;
mod streams;

use serde::{Deserialize, Serialize};

pub use self::launch::{Launch, NodeResources, Ranks, Signal, StepCpus, Timing};
pub use self::report::{NodeFault, RunReport};
pub use self::streams::{FilePiece, HelperError, PortError, ReadFile, StreamPurpose};
use crate::config::{NodeConfig, WorkerSettings};
use crate::health::{GpuUse, Health};
use crate::ids::{RunId, Uid};
use crate::image::{ImageDigest, PinRefusal, PinnedImage, PullReport};
use crate::outcome::Ending;
use crate::plot::UsageReading;
use crate::policy::{SignatureMatch, Signatures};

/// The version of these messages. A head refuses a worker with another version, but keeps that
/// node's running jobs.
pub const PROTOCOL: u32 = 2;

/// A message from the head to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToWorker {
    /// The first message. It names the cluster, because job ids are unique only within one
    /// cluster's database.
    Welcome {
        cluster_id: String,
        setup: Box<NodeSetup>,
    },
    /// Starts a run.
    Start(Box<Launch>),
    /// Stops a run, and gives the ending to report for it.
    Stop(RunId, Ending),
    /// Gives a run a new time limit.
    #[serde(rename = "Retime")]
    SetTiming(RunId, Timing),
    /// Sends a signal to a run.
    Signal(RunId, Signal),
    /// The head has stored this run's report, so the node may forget the run.
    Stored(RunId),
    /// An admin has resumed the node, so it must repeat all its checks. If
    /// `clears_gpu_faults` is set, it also clears its GPUs' faults.
    Recheck {
        #[serde(rename = "forgives")]
        clears_gpu_faults: bool,
    },
    /// The signatures to look for in jobs' processes. This follows the hello, and each change of
    /// the policy.
    #[serde(rename = "Watch")]
    SetSignatures(Signatures),
    /// Asks the worker to open a new connection for a stream of bytes, which then has its own
    /// back-pressure.
    #[serde(rename = "Dial")]
    OpenStream {
        ticket: String,
        purpose: StreamPurpose,
    },
    /// The answer to [`ToHead::PinImage`]: the digest that the run must use.
    UseImage(RunId, Result<ImageDigest, PinRefusal>),
}

/// A message from a worker to the head.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToHead {
    /// The answer to the welcome.
    Hello(Hello),
    /// A run has ended.
    Report(RunReport),
    /// The node's health. It is sent whenever it changes.
    Health(Health),
    /// How a run has used its GPUs so far.
    GpuUse(RunId, GpuUse),
    /// A process of the run matches a signature. This is sent at each scan while the match lasts.
    #[serde(rename = "Sighted")]
    SignatureMatched(RunId, SignatureMatch),
    /// What each job uses at the moment, under the id of its main run.
    Readings(Vec<(RunId, UsageReading)>),
    /// The run's `srun` has not been connected for a long time. This is repeated while that lasts.
    Unattended(RunId),
    /// The digest that the name of a run's image has now. The head pins the first that it gets. This
    /// is repeated after each hello until it is answered.
    PinImage(RunId, PinnedImage),
    /// How far the pull of a run's image has come. This is sent each second while it lasts.
    Pull(RunId, PullReport),
}

/// All of the configuration that concerns one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSetup {
    pub node: NodeConfig,
    pub settings: WorkerSettings,
    /// How long the link may be silent before it counts as dead. The head pings well within this
    /// time.
    pub silence_max_ms: u64,
}

/// The state that a worker reports when it connects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub incarnation: Incarnation,
    /// Every run that the node has accepted and whose report the head has not confirmed.
    pub runs: Vec<RunId>,
    /// The only user whose jobs the worker can run. It is set by a worker that is not root.
    pub only_user: Option<Uid>,
    pub health: Option<Health>,
    /// Whether the worker knows [`Task::view`](crate::spec::Task::view). An older one would run
    /// such a task with the whole node in view.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub knows_views: bool,
}

/// Identifies one boot of a node with one spool directory. While it stays the same, the node knows
/// of every run that it has started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incarnation {
    pub boot_id: String,
    pub spool_id: String,
}

impl Incarnation {
    /// The `spool_id` that a restored database has for each node. The node has since forgotten runs
    /// that the database still awaits.
    pub const SPOOL_AFTER_RESTORE: &str = "restored";
}
