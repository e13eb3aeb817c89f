//! What a running job has used so far. Its nodes measure that when someone asks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::NodeName;
use crate::is_default;
use crate::outcome::Usage;
use crate::task_usage::TaskStats;

/// What one run has used so far on one node.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunUsage {
    pub usage: Usage,
    pub tasks: TaskStats,
    /// The ids of the tasks' processes.
    pub pids: Vec<i32>,
}

/// What a running job has used so far.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LiveUsage {
    /// The CPU time and peak memory of the whole job, including the steps that have ended. Absent
    /// if no node has measured anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub total: Option<Usage>,
    /// The steps that run.
    pub steps: Vec<LiveStep>,
    /// The nodes that did not answer in time. Their part is missing from the figures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silent_nodes: Vec<NodeName>,
}

/// What the tasks of a running step have used so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct LiveStep {
    /// The step's number. Null stands for the job's script or main program.
    pub number: Option<u32>,
    pub tasks: TaskStats,
    pub processes: Vec<NodeProcesses>,
}

/// The processes of a step on one node.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeProcesses {
    pub node: NodeName,
    pub pids: Vec<i32>,
}
