//! What a node reports when a run has ended.

use serde::{Deserialize, Serialize};

use crate::health::{UserFaultKind, sanitize};
use crate::ids::RunId;
use crate::outcome::Outcome;

/// The result of a run. It has durations and no dates, so that the clocks of the head and the node
/// need not agree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReport {
    pub run: RunId,
    pub outcome: Outcome,
    /// How long the run took, without the time spent compiling. None if that is not known.
    pub ran_ms: Option<u64>,
    /// How long before this report the run ended.
    pub ended_ms_ago: u64,
    #[serde(rename = "setback", default)]
    pub node_fault: NodeFault,
    /// True if the node knows that none of the head's signals reached the run.
    #[serde(rename = "is_undisturbed", default)]
    pub got_no_signal: bool,
}

impl RunReport {
    /// Returns the report of a run that has just ended, and whose duration was not measured.
    pub fn just_ended(run: RunId, outcome: Outcome) -> Self {
        Self {
            run,
            outcome,
            ran_ms: None,
            ended_ms_ago: 0,
            node_fault: NodeFault::default(),
            got_no_signal: false,
        }
    }

    /// Returns the report with its texts sanitised. They reach terminals and mail, so they are not
    /// trusted.
    pub fn sanitized(mut self) -> Self {
        if let Some(cause) = self.outcome.cause {
            self.outcome.cause = Outcome::failed(self.outcome.ending, cause).cause;
        }
        if let Some(gpu_use) = self.outcome.gpu_use {
            self.outcome.gpu_use = Some(Box::new(gpu_use.sanitized()));
        }
        if let Some(tasks) = self.outcome.task_usage {
            self.outcome.task_usage = Some(Box::new(tasks.condensed()));
        }
        if let Some(reason) = &mut self.node_fault.drain {
            sanitize(reason);
        }
        self
    }
}

/// A fault of the node that a run has revealed. It is sent with the run's result, so that no other
/// job starts there in between.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFault {
    /// Whether the node could not begin the run, so that the job should go back to the queue.
    pub rerun: bool,
    /// Why the node must take no job until an admin has looked at it.
    pub drain: Option<String>,
    /// Set if the cause concerns only the job's owner, and says nothing against the node or the
    /// job.
    pub user_fault: Option<UserFaultKind>,
}
