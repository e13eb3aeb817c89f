//! A job and the states it passes through.
//!
//! [`Status`] is stored as JSON: add fields with a default, and rename or remove none.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::array::Indices;
use super::ids::{Attempt, Digest, JobId, JobSelector, NodeName, PartitionName, RunId, StepId};
use super::is_default;
use super::outcome::{Ending, Outcome};
use super::request::Share;
use super::spec::Spec;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub spec: Arc<Spec>,
    pub status: Status,
}

/// Everything about a job that changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    /// Which of its array's tasks the job stands for: all that have not started, or one that has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Option<Indices>,
    /// The runs that were lost before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier: Vec<Ended>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Pending,
    Running(Box<Running>),
    Ended(Box<Ended>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub partition: PartitionName,
    /// Never empty. The main step runs on the first.
    pub shares: Vec<Share>,
    pub started: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_limit_s: Option<u64>,
}

impl Allocation {
    pub fn first_node(&self) -> &NodeName {
        &self.shares[0].node
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub allocation: Allocation,
    /// The steps that have not been reported over. The allocation is held until there are none.
    pub live_steps: Vec<StepId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_started: u32,
    /// The steps that were asked for with an idempotency key, by its digest, until they end. One
    /// that is here and not live never reached its node, and may be asked for again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_keys: Vec<(Digest, u32)>,
    /// The live steps that were told to stop, which a worker that was away must still hear.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopping_steps: Vec<StepId>,
    /// The main step's outcome, while other steps are being stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
}

impl Running {
    pub fn never_began(&self, step: StepId) -> bool {
        !self.live_steps.contains(&step) && self.step_keys.iter().any(|(_, number)| StepId::Numbered(*number) == step)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    /// None if the job never started.
    pub allocation: Option<Allocation>,
    pub at: Timestamp,
    pub outcome: Outcome,
}

impl Job {
    pub fn attempt(&self) -> Attempt {
        Attempt(self.status.earlier.len() as u32)
    }

    pub fn run(&self, step: StepId) -> RunId {
        RunId { job: self.id, attempt: self.attempt(), step }
    }

    pub fn running(&self) -> Option<&Running> {
        match &self.status.state {
            State::Running(running) => Some(running),
            _ => None,
        }
    }

    pub fn ended(&self) -> Option<&Ended> {
        match &self.status.state {
            State::Ended(ended) => Some(ended),
            _ => None,
        }
    }

    pub fn allocation(&self) -> Option<&Allocation> {
        match &self.status.state {
            State::Pending => None,
            State::Running(running) => Some(&running.allocation),
            State::Ended(ended) => ended.allocation.as_ref(),
        }
    }

    /// The job's index, if it is a single task of an array.
    pub fn array_index(&self) -> Option<u32> {
        self.status.tasks.as_ref().filter(|tasks| tasks.first() == tasks.last())?.first()
    }

    /// The id as people read it: `12` or `12_3`.
    pub fn label(&self) -> JobSelector {
        let id = if self.status.tasks.is_some() { self.spec.id } else { self.id };
        JobSelector { id, tasks: self.status.tasks.clone() }
    }

    pub fn is_selected_by(&self, selector: &JobSelector) -> bool {
        match (&selector.tasks, &self.status.tasks) {
            (None, _) => selector.id == self.id || selector.id == self.spec.id,
            (Some(wanted), Some(tasks)) => {
                let has = |index| wanted.contains(index);
                selector.id == self.spec.id && self.array_index().map_or_else(|| tasks.overlaps(wanted), has)
            }
            (Some(_), None) => false,
        }
    }

    pub fn state_name(&self) -> StateName {
        match &self.status.state {
            State::Pending => StateName::Pending,
            State::Running(running) if running.outcome.is_some() || self.status.cancelled_by.is_some() => {
                StateName::Completing
            }
            State::Running(_) => StateName::Running,
            State::Ended(ended) => match ended.outcome.ending {
                Ending::Exited if ended.outcome.succeeded() => StateName::Completed,
                Ending::Exited | Ending::Trapped | Ending::NotStarted => StateName::Failed,
                Ending::Cancelled => StateName::Cancelled,
                Ending::TimeLimit => StateName::Timeout,
                Ending::OutOfMemory => StateName::OutOfMemory,
                Ending::NodeFailed => StateName::NodeFail,
            },
        }
    }
}

/// A state as people and tools know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum StateName {
    Pending,
    Running,
    Completing,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    NodeFail,
}

impl StateName {
    pub const ALL: [Self; 9] = [
        Self::Pending,
        Self::Running,
        Self::Completing,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Timeout,
        Self::OutOfMemory,
        Self::NodeFail,
    ];
    pub const LIVE: [Self; 3] = [Self::Pending, Self::Running, Self::Completing];

    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Running => "RUNNING",
            Self::Completing => "COMPLETING",
            Self::Completed => "COMPLETED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
            Self::Timeout => "TIMEOUT",
            Self::OutOfMemory => "OUT_OF_MEMORY",
            Self::NodeFail => "NODE_FAIL",
        }
    }
}

/// Why a job waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum Reason {
    /// It is next in line for its nodes.
    Resources,
    /// Earlier jobs wait for the same nodes.
    Priority,
    BeginTime,
    /// The nodes that could run it are down, or no longer configured.
    ReqNodeNotAvail,
    JobArrayTaskLimit,
}
