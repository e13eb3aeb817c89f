//! Steps: what `srun` requests from its job, and how the tasks are then laid out.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::constraint::Constraint;
use crate::ids::NodeName;
use crate::is_default;
use crate::outcome::Outcome;
use crate::request::{Gpus, Memory, NodeCount};

/// The resources that a step requests. An omitted value is taken from the job.
#[derive(Clone, Debug, Default)]
pub struct StepRequest {
    pub tasks: Option<u32>,
    pub nodes: Option<NodeCount>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub memory: Option<Memory>,
    pub gpus: Option<Gpus>,
    pub required_nodes: Vec<NodeName>,
    pub excluded_nodes: Vec<NodeName>,
    /// How many of the job's nodes to skip.
    pub relative: u32,
    pub overcommit: bool,
    /// Whether it shares CPUs with other steps. It then neither waits for them nor keeps them
    /// waiting.
    pub overlap: bool,
    /// Whether its tasks get all that the job has on their nodes, because they start an MPI job's
    /// ranks themselves.
    pub whole_nodes: bool,
    /// Whether its tasks are kept to the CPUs that it asks for.
    pub is_exact: bool,
    /// Whether it fills one node with tasks before it uses the next.
    pub is_packed: bool,
    /// The node of each task, in the order of their ranks. If empty, turno chooses.
    pub task_nodes: Vec<NodeName>,
    pub constraint: Option<Constraint>,
}

/// How a step's tasks are started and connected.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepIo {
    /// How many consecutive tasks each node gets in turn. With 0, a node gets all its tasks at
    /// once.
    pub plane: u32,
    pub mpi: Mpi,
    /// The size of the first task's terminal, if it has one.
    pub terminal: Option<WindowSize>,
    /// The one task that gets `srun`'s input.
    pub input_task: Option<u32>,
    /// Whether output is forwarded at once, instead of line by line.
    pub unbuffered: bool,
    /// Whether the tasks' variables keep the job's numbers of tasks and nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub preserves_variables: bool,
}

impl StepIo {
    /// Returns whether the step needs a launcher process. Without one, its single task is started
    /// directly, and its streams are passed to `srun` unchanged.
    pub fn needs_launcher(&self, tasks: u32) -> bool {
        tasks > 1 || self.terminal.is_some() || matches!(self.mpi, Mpi::Pmi | Mpi::Pmix)
    }
}

/// The protocol by which tasks that are MPI ranks find each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mpi {
    /// Both PMI and PMIx are offered.
    #[default]
    Any,
    /// No protocol is offered.
    None,
    /// PMI-1 and PMI-2, for MPICH and its derivatives.
    Pmi,
    /// PMIx, for Open MPI.
    Pmix,
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

/// A step's part of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Piece)]
pub struct StepShare {
    /// The node's position in the job's list of nodes.
    pub node: u32,
    pub tasks: u32,
    pub cpus: u32,
    /// The step's GPUs, as positions among the job's GPUs on that node. If absent, the step sees
    /// them all, and keeps none from other steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Option<Vec<u32>>,
    /// The CPUs that a running step is kept to, as positions among the job's usable CPUs on that
    /// node. If empty, it may use them all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_slots: Vec<u32>,
}

/// A step that `srun` started inside a job. It is stored as JSON: give a new field a default, and
/// never change or remove a serialised name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepRecord {
    /// The step's number within its job.
    pub number: u32,
    pub name: String,
    /// The CPUs on all its nodes together.
    pub cpus: u32,
    /// Its part of each node. If empty, it has one task on the job's first node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: Vec<StepShare>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpus_per_task: Option<u32>,
    /// Whether other steps are kept from its CPUs and GPUs while it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_exclusive: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_limit_s: Option<u64>,
    /// How long it has been suspended with its job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended_ms: u64,
    #[schema(value_type = String, format = DateTime)]
    pub started: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Timestamp>,
    /// Its outcome. Until it has ended, this covers only the nodes that have reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
}

impl StepRecord {
    /// Returns the number of tasks on all nodes together.
    pub fn tasks(&self) -> u32 {
        self.layout
            .iter()
            .map(|share| share.tasks)
            .sum::<u32>()
            .max(1)
    }
}

/// Returns the ranks of each node's tasks, given how many tasks each node has and the
/// [`StepIo::plane`].
pub fn ranks_by_node(counts: &[u32], plane: u32) -> Vec<Vec<u32>> {
    let mut ranks = vec![Vec::new(); counts.len()];
    let mut next = 0;
    let total = counts.iter().sum();
    let block_size = if plane == 0 { u32::MAX } else { plane };
    while next < total {
        for (node_ranks, &count) in ranks.iter_mut().zip(counts) {
            let taken = block_size.min(count - node_ranks.len() as u32);
            node_ranks.extend(next..next + taken);
            next += taken;
        }
    }
    ranks
}

#[cfg(test)]
mod tests {
    #[test]
    fn tasks_are_numbered_in_blocks_cyclically_or_in_planes() {
        let ranks = |plane| format!("{:?}", super::ranks_by_node(&[3, 1, 2], plane));
        assert_eq!(
            [0, 1, 2].map(ranks),
            [
                "[[0, 1, 2], [3], [4, 5]]",
                "[[0, 3, 5], [1], [2, 4]]",
                "[[0, 1, 5], [2], [3, 4]]"
            ]
        );
    }
}
