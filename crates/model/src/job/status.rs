//! The stored status of a job: whether it waits, runs or has ended, and what it holds.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::array::Indices;
use crate::ids::{NodeName, PartitionName};
use crate::image::PinnedImage;
use crate::is_default;
use crate::outcome::{Ending, Outcome, Usage};
use crate::request::NodeShare;
use crate::running::Running;

/// Everything about a job that changes. It is stored as JSON: give a new field a default, and never
/// change or remove a serialised name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub state: JobState,
    /// The tasks of an array that this record stands for: all that have not started, or one that
    /// has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Option<Indices>,
    /// The runs before the current one.
    #[serde(rename = "earlier", default, skip_serializing_if = "is_default")]
    pub earlier_runs: Vec<Ended>,
    /// The user who cancelled the job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled_by: Option<String>,
    /// Why the policy cancelled the job.
    #[serde(rename = "struck_for", default, skip_serializing_if = "is_default")]
    pub policy_cancel_reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// Whether the job's dependency has been met.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency_met: bool,
    /// Whether the owner has been told that the dependency can never be met.
    #[serde(rename = "disappointed", default, skip_serializing_if = "is_default")]
    pub dependency_failure_notified: bool,
    /// When the job was last released from a hold or from its dependency.
    #[serde(rename = "freed", default, skip_serializing_if = "is_default")]
    pub released_at: Option<Timestamp>,
    /// The digests of the container images of the job and its steps. The tasks of an array share
    /// them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<PinnedImage>,
}

/// Who has held a job, which decides who may release it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// The owner has held it.
    User,
    /// An admin has held it.
    Admin,
    /// turno holds it while a directory of its owner hangs. The owner may release it sooner.
    Directory,
    /// A backup was restored, and the job may have run since that was taken. The owner may release
    /// it.
    Restore,
}

/// Whether a job waits, runs or has ended, with the data of that state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Pending,
    Running(Box<Running>),
    Ended(Box<Ended>),
}

/// The resources that one run of a job holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub partition: PartitionName,
    /// The job's part of each node. It is never empty, and the main step runs on the first node.
    pub shares: Vec<NodeShare>,
    pub started: Timestamp,
    /// The run's time limit. None means no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_limit_s: Option<u64>,
    /// The configured account that is charged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<String>,
    /// What each second of the run adds to the owner's usage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub billing: f64,
    /// When the run was suspended, while it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_since: Option<Timestamp>,
    /// How long its earlier suspensions lasted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_ms: u64,
    /// What is added to the time limit for the images that were pulled while its program ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_credit_ms: u64,
}

impl Allocation {
    /// Returns the node on which the main step runs.
    pub fn first_node(&self) -> &NodeName {
        &self.shares[0].node
    }

    /// Returns the number of tasks on all nodes together.
    pub fn tasks(&self) -> u32 {
        self.shares.iter().map(|share| share.tasks).sum()
    }

    /// Returns the node's position in `shares`.
    pub fn position_of(&self, node: &NodeName) -> Option<u32> {
        self.shares
            .iter()
            .position(|share| share.node == *node)
            .map(|position| position as u32)
    }

    /// Returns the number of CPUs on all nodes together.
    pub fn cpus(&self) -> u32 {
        self.shares.iter().map(|share| share.cpus).sum()
    }

    /// Returns the GPUs on all nodes together. A part of a GPU counts as its fraction.
    pub fn gpus(&self) -> f64 {
        self.shares.iter().map(NodeShare::gpu_amount).sum()
    }

    /// Returns the start, moved forward by the time that the run was suspended until `now`. Time
    /// limits and charges count from it.
    pub fn counted_from(&self, now: Timestamp) -> Timestamp {
        let current = self
            .suspended_since
            .map_or(0, |since| now.duration_since(since).as_millis().max(0));
        let suspended = Duration::from_millis(self.suspended_ms + current as u64);
        self.started.checked_add(suspended).unwrap_or(now)
    }

    /// Returns when the time limit is reached. That is not known while the run is suspended.
    pub fn deadline(&self) -> Option<Timestamp> {
        if self.suspended_since.is_some() {
            return None;
        }
        let limit = Duration::from_secs(self.time_limit_s?);
        let credit = Duration::from_millis(self.pull_credit_ms);
        self.counted_from(self.started)
            .checked_add(limit.saturating_add(credit))
            .ok()
    }
}

/// A decision to end a running job, which is then requeued if it allows that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    /// The ending that the run gets.
    pub ending: Ending,
    /// The reason, in words for the job's owner.
    pub cause: String,
    /// When the decision was made.
    pub since: Timestamp,
    /// When the job will be told to stop. None once it has been told.
    pub stop_at: Option<Timestamp>,
    /// Whether a person ordered it while a node of the job was out of contact. That node's report
    /// is then not awaited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forced: bool,
}

impl Eviction {
    /// Returns whether the eviction decides the outcome of a run that ended at `at`.
    ///
    /// A job that responds to the warning by saving its work and exiting with 0 must still run
    /// again.
    pub fn decides_outcome(&self, outcome: &Outcome, at: Timestamp) -> bool {
        // The clock may have been set back since, so the time is not compared for a run that was
        // told to stop.
        let was_stopped =
            self.stop_at.is_none() && [self.ending, Ending::Cancelled].contains(&outcome.ending);
        self.ending == Ending::Requeued
            || was_stopped
            || (at >= self.since && outcome.ending != Ending::TimeLimit)
    }
}

/// How a job, or one of its runs, ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    /// The resources that it held. None if the job never started.
    pub allocation: Option<Allocation>,
    pub at: Timestamp,
    pub outcome: Outcome,
    /// How many numbered steps it started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u32,
    /// The CPU time and memory that those steps used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_usage: Usage,
    /// The highest [`Outcome::wait_status`] among those steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_status: u16,
    /// Whether the node sent the job back before any of its program ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_began: bool,
}
