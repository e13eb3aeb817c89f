//! The resources that a job requests, and its share of each node.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::constraint::Constraint;
use crate::ids::{NodeName, PartitionName};
use crate::is_default;
use crate::shards::{GpuShare, MILLIONTHS_PER_GPU, SHARD, ShardRequest};

/// Amounts of the resources that a site defines, by name.
pub type Amounts = BTreeMap<String, u64>;

/// The resources that a job requests. A field that the user omitted stays unset, because scripts
/// test whether variables like `SLURM_NTASKS` are set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Request {
    /// The partitions that the job may use. It runs in the one that can start it first.
    pub partitions: Vec<PartitionName>,
    /// The time limit. Without one, the partition's default applies.
    #[serde(skip_serializing_if = "is_default")]
    pub time_limit_s: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<NodeCount>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_per_node: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus_per_task: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub cpus_per_gpu: Option<u32>,
    /// The fewest CPUs that the job needs on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub cpus_per_node_min: Option<u32>,
    pub memory: Memory,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Option<Gpus>,
    /// The shards of one GPU that the job needs on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub shards: Option<Box<ShardRequest>>,
    /// With `gpus`, the least size of each GPU. Otherwise the least size of the job's part of one
    /// GPU on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Option<u64>,
    /// The size of `$TMPDIR` on each node.
    #[serde(skip_serializing_if = "is_default")]
    pub scratch_mib: Option<u64>,
    /// Whether the job shares its nodes with no other job.
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// Whether the tasks on a node share the CPUs of one task.
    #[serde(skip_serializing_if = "is_default")]
    pub overcommit: bool,
    /// The nodes that the job must have. If there are more than `nodes` allows, it gets some of
    /// them.
    #[serde(skip_serializing_if = "is_default")]
    pub required_nodes: Vec<NodeName>,
    /// The nodes that the job must not use.
    #[serde(skip_serializing_if = "is_default")]
    pub excluded_nodes: Vec<NodeName>,
    /// A condition on the nodes' features, as in `sbatch --constraint`.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub constraint: Option<Box<Constraint>>,
    /// The options that `gpus` was combined from, if there were several. They only set the job's
    /// variables.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_options: Vec<Gpus>,
    /// The features that the job's nodes should have, if such nodes are free.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub preference: Option<Box<Constraint>>,
    /// How many nodes the job takes if it has a choice.
    #[serde(skip_serializing_if = "is_default")]
    pub node_choice: Option<NodeChoice>,
    /// The fewest sockets that each node must have.
    #[serde(skip_serializing_if = "is_default")]
    pub sockets_per_node: Option<u32>,
    /// The fewest cores that each socket must have.
    #[serde(skip_serializing_if = "is_default")]
    pub cores_per_socket: Option<u32>,
    /// How many threads of each core the job uses. It holds the others too.
    #[serde(skip_serializing_if = "is_default")]
    pub threads_per_core: Option<u32>,
    /// The most tasks on one core.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_per_core: Option<u32>,
    /// The most tasks on one socket.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_per_socket: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks_per_gpu: Option<u32>,
    /// The generic resources other than GPUs that the job needs on each node.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub gres: Amounts,
    /// The licences that the job holds while it runs.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub licenses: Amounts,
    /// How far the time limit may be lowered, if that lets the job start sooner.
    #[serde(skip_serializing_if = "is_default")]
    pub time_min_s: Option<u64>,
    /// The time by which the job must have ended.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub deadline: Option<Timestamp>,
    /// The last moment at which the job can start and still meet its deadline.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub latest_start: Option<Timestamp>,
}

/// How many nodes a job takes if several numbers would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeChoice {
    /// As with `--use-min-nodes`.
    Fewest,
    /// As with `--spread-job`.
    Most,
}

impl Request {
    /// Returns whether the job asks for a part of a GPU on each node.
    pub fn shares_gpu(&self) -> bool {
        self.shards.is_some() || (self.gpu_memory_mib.is_some() && self.gpus.is_none())
    }

    /// Returns whether the job asks for GPUs or for a part of one.
    pub fn uses_gpus(&self) -> bool {
        self.gpus.is_some() || self.shares_gpu()
    }

    /// Returns the model that the job's GPUs must have, if it names one.
    pub fn gpu_model(&self) -> Option<&String> {
        match &self.gpus {
            Some(gpus) => gpus.model.as_ref(),
            None => self.shards.as_ref()?.model.as_ref(),
        }
    }

    /// Returns the generic resources as `--gres` names them, with the shards.
    pub fn gres_with_shards(&self) -> Amounts {
        let mut gres = self.gres.clone();
        if let Some(shards) = &self.shards {
            shards.add_to(&mut gres);
        }
        gres
    }

    /// Makes `shard` an ordinary generic resource, for a site that defines one with that name.
    pub fn make_shards_generic(&mut self) {
        self.gres = self.gres_with_shards();
        self.shards = None;
    }

    /// Returns the total memory that the job needs on the fewest possible nodes, or 0 if it
    /// requests whole nodes.
    pub fn memory_mib_min(&self) -> u64 {
        match self.memory {
            Memory::MibPerNode(mib) => mib.saturating_mul(self.nodes_min().into()),
            Memory::MibPerCpu(mib) => mib.saturating_mul(self.cpus_min().into()),
            Memory::MibPerGpu(mib) => mib.saturating_mul(self.gpus_min().into()),
            Memory::WholeNode => 0,
        }
    }

    /// Returns the nodes that the job must have. There are none if it names more than `nodes`
    /// allows, because the names are then a list to choose from.
    pub fn mandatory_nodes(&self) -> &[NodeName] {
        let too_many = self.required_nodes.len() > self.nodes_max() as usize;
        if too_many { &[] } else { &self.required_nodes }
    }

    /// Returns whether the request says how many tasks the job has.
    pub fn has_task_count(&self) -> bool {
        self.tasks.is_some() || self.tasks_per_node.is_some()
    }

    /// Returns whether the job holds all threads of each core that it uses.
    pub fn takes_whole_cores(&self) -> bool {
        self.threads_per_core.is_some() || (self.tasks_per_core.is_some() && !self.overcommit)
    }

    /// Returns the fewest nodes that the job can run on.
    pub fn nodes_min(&self) -> u32 {
        let for_tasks = self
            .tasks
            .zip(self.tasks_per_node)
            .map_or(1, |(tasks, per_node)| tasks.div_ceil(per_node));
        self.nodes
            .map_or(1, |nodes| nodes.min)
            .max(self.mandatory_nodes().len() as u32)
            .max(for_tasks)
    }

    /// Returns the most nodes that the job can use.
    pub fn nodes_max(&self) -> u32 {
        self.nodes
            .map_or(u32::MAX, |nodes| nodes.max)
            .min(self.tasks.unwrap_or(u32::MAX))
    }

    /// Returns the number of tasks on the fewest possible nodes.
    pub fn tasks_min(&self) -> u32 {
        let per_node = self.tasks_per_node.unwrap_or(1);
        self.tasks
            .unwrap_or(self.nodes_min().saturating_mul(per_node))
    }

    /// Returns the total CPUs that the job needs on the fewest possible nodes.
    pub fn cpus_min(&self) -> u32 {
        // With `overcommit`, all tasks on a node share the CPUs of one.
        let tasks = if self.overcommit {
            self.nodes_min()
        } else {
            self.tasks_min()
        };
        let for_tasks = tasks.saturating_mul(self.cpus_per_task.unwrap_or(1));
        let for_gpus = self
            .gpus_min()
            .saturating_mul(self.cpus_per_gpu.unwrap_or(0));
        for_tasks.max(for_gpus)
    }

    /// Returns the total whole GPUs that the job needs on the fewest possible nodes.
    pub fn gpus_min(&self) -> u32 {
        let Some(gpus) = &self.gpus else {
            return 0;
        };
        let multiplier = match gpus.per {
            GpusPer::Job => 1,
            GpusPer::Node => self.nodes_min(),
            GpusPer::Task => self.tasks_min(),
        };
        gpus.count.saturating_mul(multiplier)
    }
}

/// The range of the number of nodes that a job accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeCount {
    pub min: u32,
    pub max: u32,
}

/// How much memory a job requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    /// This many MiB on each node.
    MibPerNode(u64),
    /// This many MiB for each CPU.
    MibPerCpu(u64),
    /// This many MiB for each GPU.
    MibPerGpu(u64),
    /// All memory of each node.
    #[default]
    WholeNode,
}

/// The GPUs that a job requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Gpus {
    pub count: u32,
    #[serde(default)]
    pub per: GpusPer,
    /// The required model. Without one, any model is accepted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
}

/// Whether a count of GPUs is for the whole job, for each node or for each task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpusPer {
    Job,
    #[default]
    Node,
    Task,
}

/// A job's part of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[schema(as = Share)]
pub struct NodeShare {
    pub node: NodeName,
    pub tasks: u32,
    pub cpus: u32,
    pub memory_mib: u64,
    /// Its GPUs, as positions in the node's list of GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Vec<u32>,
    /// Set if it has only a part of its one GPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_share: Option<GpuShare>,
    /// The size of its `$TMPDIR`, or 0 if that has no size of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scratch_mib: u64,
    /// How many of `cpus` are threads that the job holds only so that its cores are its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_cpus: u32,
    /// The most tasks that its `tasks_per_core` and `tasks_per_socket` allow there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks_max: Option<u32>,
    /// Its generic resources other than GPUs, by the node's names for them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub gres: Amounts,
}

impl NodeShare {
    /// Returns its GPUs as an amount, in which a part of a GPU counts as its fraction.
    pub fn gpu_amount(&self) -> f64 {
        match self.gpu_share {
            Some(share) => share.fraction(),
            None => self.gpus.len() as f64,
        }
    }

    /// Returns [`Self::gpu_amount`] in millionths.
    pub fn gpu_millionths(&self) -> u64 {
        match self.gpu_share {
            Some(share) => share.millionths(),
            None => MILLIONTHS_PER_GPU * self.gpus.len() as u64,
        }
    }

    /// Returns the positions of the GPUs that no other job may use.
    pub fn whole_gpus(&self) -> &[u32] {
        match self.gpu_share {
            Some(_) => &[],
            None => &self.gpus,
        }
    }

    /// Returns its generic resources as `--gres` names them, with the shards.
    pub fn gres_with_shards(&self) -> Amounts {
        let mut gres = self.gres.clone();
        if let Some(share) = self.gpu_share {
            gres.insert(SHARD.to_owned(), share.shards.into());
        }
        gres
    }

    /// Returns the CPUs that the job's tasks may run on.
    pub fn usable_cpus(&self) -> u32 {
        self.cpus - self.idle_cpus
    }
}
