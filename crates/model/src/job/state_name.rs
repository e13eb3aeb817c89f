//! The states and pending reasons that users see, which follow Slurm's names.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A job's state, under Slurm's name for it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum StateName {
    Pending,
    Running,
    /// Its processes are being stopped.
    Completing,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    NodeFail,
    Preempted,
    /// Only an earlier run of a job has this state.
    Requeued,
    /// An admin has paused its processes.
    Suspended,
    /// It could not start in time to end by its deadline.
    Deadline,
}

impl StateName {
    /// Every state.
    pub const ALL: [Self; 13] = [
        Self::Pending,
        Self::Running,
        Self::Suspended,
        Self::Completing,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Timeout,
        Self::OutOfMemory,
        Self::NodeFail,
        Self::Preempted,
        Self::Requeued,
        Self::Deadline,
    ];
    /// The states of a job that has not ended.
    pub const LIVE: [Self; 4] = [
        Self::Pending,
        Self::Running,
        Self::Suspended,
        Self::Completing,
    ];

    /// Returns whether a job in this state has not ended.
    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }

    /// Returns whether a job in this state has ended, and was neither completed nor cancelled.
    pub fn is_failure(self) -> bool {
        !self.is_live() && !matches!(self, Self::Completed | Self::Cancelled | Self::Requeued)
    }

    /// Returns the serialised name, like `PENDING`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Why a job waits, or why nothing is known of one that has started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum Reason {
    /// It is next in line for its nodes.
    Resources,
    /// Jobs of higher priority wait for the same nodes.
    Priority,
    /// Its `--begin` time has not come.
    BeginTime,
    /// The nodes that could run it are down, drained, reserved or no longer configured.
    ReqNodeNotAvail,
    /// Its array already runs as many tasks as its `%N` allows.
    JobArrayTaskLimit,
    /// Its dependency has not been met yet.
    Dependency,
    /// Its dependency can never be met.
    DependencyNeverSatisfied,
    /// It is held, and its owner may release it.
    JobHeldUser,
    /// An admin has held it.
    JobHeldAdmin,
    /// A directory that its owner's jobs use does not answer.
    JobHeldDirectory,
    /// Its reservation has not begun, or is gone.
    Reservation,
    /// Its partition is down, and starts no jobs.
    PartitionDown,
    /// Its partition is inactive, and starts no jobs.
    PartitionInactive,
    /// Its time limit is longer than its partition now allows.
    PartitionTimeLimit,
    /// It needs more nodes than its partition now allows.
    PartitionNodeLimit,
    /// Its partition is gone, or is no longer for its owner, account or QOS.
    PartitionConfig,
    /// Other jobs hold licences that it needs.
    Licenses,
    /// A rule of the policy keeps it waiting.
    PolicyLimit,
    /// It has started, and one of its nodes is out of contact. It may still be running there.
    NodeDown,
}
