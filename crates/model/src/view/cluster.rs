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
use crate::shards::{GpuShare, kind_of_shards};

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
    /// The GPUs that are allocated whole to jobs.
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
    /// Returns the GPUs that jobs hold. A part of a GPU counts as its fraction.
    pub fn gpu_amount_held(&self) -> f64 {
        let shared = self.gpu_states.iter().map(GpuView::shared_fraction);
        shared.fold(self.gpus_held.into(), |sum, fraction| sum + fraction)
    }

    /// Returns the generic resources that jobs hold, with the shards of those that share GPUs.
    pub fn gres_held_with_shards(&self) -> Amounts {
        let mut held = self.gres_held.clone();
        for (gpu, model) in self.gpu_states.iter().zip(&self.config.gpus) {
            for sharer in &gpu.sharers {
                let shards = sharer.share.shards_out_of(self.config.gpu_shards);
                *held.entry(kind_of_shards(model)).or_default() += u64::from(shards);
            }
        }
        held
    }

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

/// A GPU's state, and the jobs that hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuView {
    #[serde(flatten)]
    pub health: GpuHealth,
    /// The job that holds all of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<JobId>,
    /// The owner of that job.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// The jobs that share it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharers: Vec<GpuSharer>,
}

impl GpuView {
    /// Returns the part of the GPU that the jobs that share it hold, from 0 to 1.
    pub fn shared_fraction(&self) -> f64 {
        let fractions = self.sharers.iter().map(|sharer| sharer.share.fraction());
        fractions.fold(0.0, |sum, fraction| sum + fraction).min(1.0)
    }

    /// Returns the part of the GPU that jobs hold, from 0 to 1.
    pub fn held_fraction(&self) -> f64 {
        match self.job {
            Some(_) => 1.0,
            None => self.shared_fraction(),
        }
    }

    /// Returns the jobs that hold the GPU or a part of it, each with its owner.
    pub fn holders(&self) -> impl Iterator<Item = (JobId, &String)> {
        let sharers = self.sharers.iter().map(|sharer| (sharer.job, &sharer.user));
        self.job.zip(self.user.as_ref()).into_iter().chain(sharers)
    }
}

/// A job that holds a part of a GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuSharer {
    pub job: JobId,
    pub user: String,
    pub share: GpuShare,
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
