//! The messages between a worker and a supervisor.
//!
//! A supervisor outlives an upgrade of the worker. So these types change only by fields with
//! defaults, and by messages that are sent only to supervisors of a high enough [`REVISION`].

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turno_model::app::JobPort;
use turno_model::health::{GpuUse, UserFaultKind};
use turno_model::ids::{RunId, StepId};
use turno_model::link::{Launch, NodeFault, RunReport, Signal, Timing};
use turno_model::outcome::{Ending, Outcome};
use turno_model::spec::Task;
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;

use super::spawn_error::SpawnError;
use crate::confine::ConfinementPlan;
use crate::helpers::job_setup::SetupFailure;
use crate::node::module_cache::CompileResult;
use crate::script_settings::ScriptSettings;

/// The revision of the messages that this version knows.
///
/// A supervisor hangs up on a message that it does not know, so it states its revision in its
/// status.
pub const REVISION: u32 = 3;

/// An order from the worker to a supervisor.
#[derive(Serialize, Deserialize)]
pub enum ToSupervisor {
    /// Starts a run. A step comes with a socket to the supervisor of its job's main run.
    Start(Box<Assignment>),
    Stop(RunId, Ending),
    /// Stops a job that is filling the node's disk, for the given cause. This needs revision 1.
    StopForDisk(RunId, String),
    /// Stops a run whose job has used more than its part of a GPU, for the given cause. This needs
    /// revision 3.
    StopForGpuMemory(RunId, String),
    Retime(RunId, Timing),
    Signal(RunId, Signal),
    /// The run's GPU use so far. The worker takes the samples, and the supervisor keeps the total
    /// because it outlives the worker.
    GpuUse(RunId, GpuUse),
    /// The head has stored the run's result.
    Forget(RunId),
    /// Passes a socket, whose descriptor comes with the message.
    #[serde(rename = "Visit")]
    Socket(RunId, SocketPurpose),
}

/// What a socket that is passed to a supervisor is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SocketPurpose {
    /// `srun` is at the socket's other end.
    Attach,
    /// The supervisor closes the socket once the run has opened its output files.
    AwaitOutput,
    /// The supervisor writes what the run has used so far.
    ReportUsage,
    /// A step's supervisor is at the other end.
    Step(StepId),
    /// `sattach` is at the other end.
    Observe,
    /// A child of the supervisor connects to a server in the job, and sends that socket back.
    Connect(JobPort),
}

impl SocketPurpose {
    /// Returns the revision that a supervisor needs for this purpose, if any.
    pub fn revision(self) -> Option<u32> {
        match self {
            Self::Attach | Self::AwaitOutput | Self::Step(_) => None,
            Self::Observe | Self::ReportUsage => Some(2),
            Self::Connect(_) => Some(3),
        }
    }
}

/// All that a supervisor needs to start a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub launch: Launch,
    /// The run's account. The worker looks it up, so that no directory server can keep a supervisor
    /// waiting.
    pub owner: UnixIdentity,
    /// The signals that came while the run was being prepared.
    pub signals: Vec<Signal>,
    /// How the job is confined. `None` for a step, which shares its job's container.
    pub plan: Option<ConfinementPlan>,
    /// The compiled module of a WASI run, or why there is none.
    pub module: Option<CompileResult>,
    /// The directory of `srun` and the other commands, for a job that brings no `PATH`.
    pub commands: PathBuf,
    /// The image that the run's view names, unless the run shares its job's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<UnpackedImage>,
    /// Why a batch job's image could not be pulled. The run then only writes that to its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_failure: Option<String>,
    /// The directory with the socket through which a contained job reaches the head. Only a main
    /// run has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub socket_directory: Option<PathBuf>,
    /// Set for the script of a job that may run only WASI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script_settings: Option<ScriptSettings>,
}

/// An image in the node's cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnpackedImage {
    /// The directory with the files of all layers. Everyone may read and write each of them, so it
    /// must be used only as the lower layer of an overlay.
    pub root: PathBuf,
    /// The cache keeps the image while any process has a shared lock on this file.
    pub lock_file: PathBuf,
    /// The image's variables, each as `NAME=VALUE`.
    pub environment: Vec<String>,
}

/// A report from a supervisor to the worker.
#[derive(Serialize, Deserialize)]
pub enum FromSupervisor {
    /// The first message to each worker. It is sent once all of the previous worker's orders have
    /// been handled.
    Status(Box<SupervisorStatus>),
    Finished(Box<Finished>),
    /// The node should take no jobs until this run is over, for the given cause.
    #[serde(rename = "Ailing")]
    Unhealthy(RunId, String),
    /// KILL does not end the run's processes, because a filesystem does not answer them.
    StuckInFilesystem(RunId),
    /// The run's `srun` has been away for a long time. This is repeated while that lasts.
    Unattended {
        run: RunId,
        was_attached: bool,
    },
}

/// Returns the node's fault for a run whose processes survive KILL.
pub fn unkillable_message(run: RunId) -> String {
    format!(
        "job {} has processes that KILL does not end; see `dmesg`",
        run.job
    )
}

/// A supervisor's run and results, as it reports them or as its journal shows them.
#[derive(Default, Serialize, Deserialize)]
pub struct SupervisorStatus {
    #[serde(default)]
    pub revision: u32,
    pub running: Option<RunId>,
    /// The plan of the last run that was started. A live supervisor reports it only while that run
    /// goes on.
    pub plan: Option<ConfinementPlan>,
    pub gpu_use: Option<GpuUse>,
    /// The result of the run that a dead supervisor was cleaning up after.
    pub ended: Option<Finished>,
    pub finished: Vec<Finished>,
}

/// The result of a run, as the node keeps it until the head has stored it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub run: RunId,
    pub outcome: Outcome,
    pub ran_ms: Option<u64>,
    /// When the run ended, by this node's clock.
    pub at: Timestamp,
    /// What the head should do if the node was at fault.
    #[serde(rename = "setback")]
    pub node_fault: NodeFault,
    /// Whether none of the head's signals reached the run.
    #[serde(default)]
    pub is_undisturbed: bool,
    /// Whether a killed process is still stuck in a filesystem. The supervisor can then take no
    /// other run.
    #[serde(default)]
    pub leaves_process: bool,
    /// The task, if it never began because one of its directories did not answer.
    #[serde(default)]
    pub stalled_task: Option<Box<Task>>,
}

impl Finished {
    /// Returns the result of a run that ends now, with no process whose time was measured.
    pub fn now(run: RunId, outcome: Outcome) -> Self {
        Self {
            run,
            outcome,
            ran_ms: None,
            at: Timestamp::now(),
            node_fault: NodeFault::default(),
            is_undisturbed: false,
            leaves_process: false,
            stalled_task: None,
        }
    }

    /// Returns the result of a run that never began, for a cause that concerns only its owner. The
    /// job goes back to the queue.
    pub fn for_user_fault(run: RunId, kind: UserFaultKind, cause: &str) -> Self {
        let node_fault = NodeFault {
            rerun: true,
            drain: None,
            user_fault: Some(kind),
        };
        Self {
            node_fault,
            ..Self::now(run, Outcome::failed(Ending::NotStarted, cause))
        }
    }

    /// Returns the result of a run that the node could not set up. The job goes back to the queue,
    /// since it may well run elsewhere or later.
    pub fn for_node_fault(run: RunId, SetupFailure { cause, drains }: SetupFailure) -> Self {
        let outcome = Outcome::failed(Ending::NodeFailed, &cause);
        let node_fault = NodeFault {
            rerun: true,
            drain: drains.then_some(cause),
            user_fault: None,
        };
        Self {
            node_fault,
            ..Self::now(run, outcome)
        }
    }

    /// Returns the result of a run whose process could not be started. A passing shortage on the
    /// node does not count against the job.
    pub fn for_spawn_error(run: RunId, error: &SpawnError) -> Self {
        let cause = format!("the node cannot start the job: {}", error_chain(error));
        if error.is_shortage() {
            Self::for_node_fault(run, SetupFailure::temporary(cause))
        } else {
            Self::now(run, Outcome::failed(Ending::NodeFailed, cause))
        }
    }

    /// Returns the report for the head, which gives the time of the end relative to `now`.
    pub fn report(&self, now: Timestamp) -> RunReport {
        let ended_ms_ago = now.duration_since(self.at).as_millis().max(0) as u64;
        RunReport {
            run: self.run,
            outcome: self.outcome.clone(),
            ran_ms: self.ran_ms,
            ended_ms_ago,
            node_fault: self.node_fault.clone(),
            got_no_signal: self.is_undisturbed,
        }
    }
}
