//! What a worker and a supervisor say to each other.
//!
//! A supervisor outlives an upgrade of the worker, so these change only by fields with defaults.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::chore::Failure;
use super::confine::Plan;
use crate::model::health::GpuUse;
use crate::model::ids::{RunId, StepId};
use crate::model::link::{Launch, Report, Setback, Signal, Timing};
use crate::model::outcome::{Ending, Outcome};

#[derive(Serialize, Deserialize)]
pub enum ToSupervisor {
    /// A step comes with a socket, whose other end visits its job.
    Start(Box<Assignment>),
    Stop(RunId, Ending),
    Retime(RunId, Timing),
    Signal(RunId, Signal),
    /// So far. The worker takes the samples, and the supervisor outlives it.
    GpuUse(RunId, GpuUse),
    /// The head has stored the run's result.
    Forget(RunId),
    /// Comes with a socket.
    Visit(RunId, Visit),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Visit {
    /// `srun` is at the socket's other end.
    Attach,
    /// Close the socket once the run has opened its output files.
    AwaitOutput,
    /// A step's supervisor is at the other end.
    Step(StepId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub launch: Launch,
    /// None for a step.
    pub plan: Option<Plan>,
    /// For a WASI run: the compiled module, or why there is none.
    pub module: Option<Result<PathBuf, String>>,
    /// Where `srun` and its kin are, for a job that brings no `PATH`.
    pub commands: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum FromSupervisor {
    /// The first message to each worker, sent once all that its predecessor said has been acted on.
    Status(Box<Status>),
    Finished(Box<Finished>),
    /// Why the node should take no jobs until this run is over.
    Ailing(RunId, String),
}

pub fn unkillable(run: RunId) -> String {
    format!("job {} has processes that KILL does not end; see `dmesg`", run.job)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    pub running: Option<RunId>,
    /// Of the last run that was started, and of a living supervisor only while that goes on.
    pub plan: Option<Plan>,
    pub gpu_use: Option<GpuUse>,
    /// The result of the run that a dead supervisor was clearing away.
    pub ended: Option<Finished>,
    pub finished: Vec<Finished>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub run: RunId,
    pub outcome: Outcome,
    pub ran_ms: Option<u64>,
    /// By this node's clock.
    pub at: Timestamp,
    pub setback: Setback,
}

impl Finished {
    /// A run that ends now, with no process whose time was measured.
    pub fn now(run: RunId, outcome: Outcome) -> Self {
        Self { run, outcome, ran_ms: None, at: Timestamp::now(), setback: Setback::default() }
    }

    /// The job may well run elsewhere, or later.
    pub fn set_back(run: RunId, Failure { cause, drains }: Failure) -> Self {
        let outcome = Outcome::failed(Ending::NodeFailed, &cause);
        Self { setback: Setback { rerun: true, drain: drains.then_some(cause) }, ..Self::now(run, outcome) }
    }

    /// What the node lacks only for now is not held against the job.
    pub fn unable(run: RunId, error: anyhow::Error) -> Self {
        const SHORTAGES: [i32; 5] = [libc::ENOSPC, libc::EDQUOT, libc::ENOMEM, libc::ENFILE, libc::EAGAIN];
        let code = error.root_cause().downcast_ref().and_then(std::io::Error::raw_os_error);
        let cause = format!("the node cannot start the job: {error:#}");
        match code.is_some_and(|code| SHORTAGES.contains(&code)) {
            true => Self::set_back(run, Failure { cause, drains: false }),
            false => Self::now(run, Outcome::failed(Ending::NodeFailed, cause)),
        }
    }

    pub fn report(&self, now: Timestamp) -> Report {
        let ended_ms_ago = now.duration_since(self.at).as_millis().max(0) as u64;
        Report {
            run: self.run,
            outcome: self.outcome.clone(),
            ran_ms: self.ran_ms,
            ended_ms_ago,
            setback: self.setback.clone(),
        }
    }
}
