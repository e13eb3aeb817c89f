//! The settings of a partition.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{NodeName, PartitionName};
use crate::is_default;
use crate::pilot::SlurmBackend;

/// A partition: a named set of nodes, with its limits and priority.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionConfig {
    pub name: PartitionName,
    pub nodes: Vec<NodeName>,
    /// The longest time limit that a job may request.
    pub max_time_s: Option<u64>,
    /// The time limit of a job that requests none.
    pub default_time_s: Option<u64>,
    /// Whether jobs that name no partition go here.
    pub default: bool,
    /// Its jobs get the partition weight in the ratio of this number to the highest of all
    /// partitions.
    pub priority: u32,
    /// Whether its jobs only use idle nodes, and are requeued when other jobs need those.
    pub preemptible: bool,
    /// Whether it accepts jobs, and whether it starts them. Absent means that it does both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: PartitionState,
    /// Who may use it. Absent means everyone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: PartitionAccess,
    /// The most nodes that one job may have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_nodes: Option<u32>,
    /// What its jobs get if they do not say how many CPUs or how much memory they need.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: JobDefaults,
    /// Set if its nodes are temporary ones that pilots get from Slurm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Box<SlurmBackend>>,
}

impl PartitionConfig {
    /// Returns a default partition that has no limits.
    pub fn new(name: &str, nodes: Vec<NodeName>) -> Self {
        Self {
            name: name.into(),
            nodes,
            max_time_s: None,
            default_time_s: None,
            default: true,
            priority: 0,
            preemptible: false,
            state: PartitionState::Up,
            access: PartitionAccess::default(),
            max_nodes: None,
            defaults: JobDefaults::default(),
            slurm: None,
        }
    }
}

/// Whether a partition accepts and starts jobs. Its running jobs continue in every state.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum PartitionState {
    /// It accepts jobs and starts them.
    #[default]
    Up,
    /// It accepts jobs, and starts none.
    Down,
    /// It accepts no jobs, and starts those that wait.
    Drain,
    /// It neither accepts jobs nor starts them.
    Inactive,
}

impl PartitionState {
    pub fn accepts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }

    pub fn starts_jobs(self) -> bool {
        matches!(self, Self::Up | Self::Drain)
    }
}

/// Who may use a partition. A job must pass every list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PartitionAccess {
    /// The Unix groups, of which the job's owner must be in one.
    pub allow_groups: Vec<String>,
    /// The accounts, of which the job must be in one or below one.
    pub allow_accounts: Vec<String>,
    /// The accounts that the job must not be in or below.
    pub deny_accounts: Vec<String>,
    pub allow_qos: Vec<String>,
    pub deny_qos: Vec<String>,
}

/// A partition's defaults for the size of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct JobDefaults {
    pub cpus_per_gpu: Option<u32>,
    pub memory_mib_per_gpu: Option<u64>,
    /// Replaces the cluster's default.
    pub memory_mib_per_cpu: Option<u64>,
}

/// A request to open, close or drain a partition.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PartitionChange {
    pub state: PartitionState,
}
