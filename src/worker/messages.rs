//! What a worker and a supervisor say to each other.
//!
//! A supervisor outlives an upgrade of the worker, so these change only by fields with defaults.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::ids::RunId;
use crate::model::link::{Launch, Report, Signal, Timing};
use crate::model::outcome::{Ending, Outcome};

#[derive(Serialize, Deserialize)]
pub enum ToSupervisor {
    Start(Box<Assignment>),
    Stop(RunId, Ending),
    Retime(RunId, Timing),
    Signal(RunId, Signal),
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
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub launch: Launch,
    /// For a WASI run: the compiled module, or why there is none.
    pub module: Option<Result<PathBuf, String>>,
    /// Where `srun` and its kin are, for a job that brings no `PATH`.
    pub commands: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum FromSupervisor {
    /// The first message to each worker, sent once all that its predecessor said has been acted on.
    Status(Status),
    Finished(Finished),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    pub running: Option<RunId>,
    pub finished: Vec<Finished>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub run: RunId,
    pub outcome: Outcome,
    pub ran_ms: Option<u64>,
    /// By this node's clock.
    pub at: Timestamp,
}

impl Finished {
    /// A run that ends now, with no process whose time was measured.
    pub fn now(run: RunId, outcome: Outcome) -> Self {
        Self { run, outcome, ran_ms: None, at: Timestamp::now() }
    }

    pub fn report(&self) -> Report {
        let ended_ms_ago = Timestamp::now().duration_since(self.at).as_millis().max(0) as u64;
        Report { run: self.run, outcome: self.outcome.clone(), ran_ms: self.ran_ms, ended_ms_ago }
    }
}
