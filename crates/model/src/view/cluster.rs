//! The cluster and its nodes, as the API shows them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::{NodeConfig, PartitionConfig};
use crate::health::{Confinement, GpuHealth, NodeLoad, ScratchSpace};
use crate::ids::{JobId, PartitionName};
use crate::is_default;
use crate::macros::impl_variant_name;
use crate::request::Amounts;
use crate::reservation::{Drain, Reservation};
use crate::scheduling::Scheduling;

/// The cluster's nodes, partitions, reservations and scheduling settings.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ClusterView {
    pub name: String,
    /// The name of the head's machine.
    #[serde(default)]
    pub host: String,
    /// The version of turno that the head runs.
    pub version: String,
    /// The current time by the head's clock.
    #[schema(value_type = String, format = DateTime)]
    pub now: Timestamp,
    pub default_memory_mib_per_cpu: u64,
    /// The time between SIGTERM and SIGKILL when a job is stopped.
    pub kill_wait_s: u64,
    pub nodes: Vec<NodeView>,
    pub partitions: Vec<PartitionConfig>,
    pub reservations: Vec<Reservation>,
    pub scheduling: Scheduling,
    /// The licences that running jobs hold.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub licenses_held: Amounts,
}

impl ClusterView {
    /// Returns the nodes of a partition.
    pub fn nodes_of<'a>(
        &'a self,
        partition: &'a PartitionConfig,
    ) -> impl Iterator<Item = &'a NodeView> {
        self.nodes
            .iter()
            .filter(|node| node.partitions.contains(&partition.name))
    }
}

/// A node, with its state and what jobs hold of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    #[serde(flatten)]
    pub config: NodeConfig,
    pub state: NodeState,
    pub partitions: Vec<PartitionName>,
    /// The CPUs that are allocated to jobs.
    pub cpus_held: u32,
    /// The memory that is allocated to jobs.
    pub memory_mib_held: u64,
    /// The GPUs that are allocated to jobs.
    pub gpus_held: u32,
    /// The other generic resources that are allocated to jobs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub gres_held: Amounts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: Option<Drain>,
    /// Faults that concern single users or jobs, and do not close the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The version of turno that its worker runs. This and the following fields are absent until
    /// the worker has reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub confinement: Option<Confinement>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scratch: Option<ScratchSpace>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub load: Option<NodeLoad>,
    /// The state of each GPU, in the order of `gpus`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_states: Vec<GpuView>,
}

impl NodeView {
    /// Returns whether the node is neither down nor drained.
    pub fn in_service(&self) -> bool {
        self.state != NodeState::Down && self.drain.is_none()
    }

    /// Returns a sentence about each GPU that is out of service.
    pub fn gpu_fault_messages(&self) -> impl Iterator<Item = String> {
        self.gpu_states
            .iter()
            .enumerate()
            .filter_map(|(position, gpu)| {
                let cause = gpu.health.out.as_ref()?;
                Some(format!("GPU {position} is out: {cause}"))
            })
    }
}

/// A GPU's state, and the job that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuView {
    #[serde(flatten)]
    pub health: GpuHealth,
    /// The job that holds it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<JobId>,
    /// The owner of that job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
}

/// The state of a node.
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
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum NodeState {
    /// Its worker is not connected.
    Down,
    /// It takes no new jobs, and still runs some.
    Draining,
    /// It takes no new jobs, and runs none.
    Drained,
    /// It is idle, in a reservation for maintenance.
    Maintenance,
    /// It is idle, in any other reservation.
    Reserved,
    /// Jobs hold some of its CPUs.
    Mixed,
    /// Jobs hold all of its CPUs.
    Allocated,
    /// It runs no jobs.
    Idle,
}
impl_variant_name!(NodeState);
