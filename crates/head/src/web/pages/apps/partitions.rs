//! The partitions in which a user can run apps, and how large an app may be in each.
//!
//! This only chooses what the page offers. The API makes the decision that counts.

use jiff::Timestamp;
use turno_model::config::PartitionConfig;
use turno_model::ids::{PartitionName, User};
use turno_model::policy::Measure;
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::view::{ClusterView, NodeView};
use turno_policy::{PolicySnapshot, Subject};
use turno_sched::access_exclusion;

use crate::web::context::Context;

/// A partition that takes a user's apps.
pub struct OpenPartition {
    pub name: PartitionName,
    pub nodes: Vec<NodeShape>,
    /// The limits on one of the user's jobs there. `u64::MAX` stands for none.
    pub cpus_max: u64,
    pub gpus_max: u64,
    pub memory_mib_max: u64,
    pub time_s_max: u64,
    /// The time limit that the site gives a job there by default, if it has set one.
    pub default_time_s: Option<u64>,
}

/// What one node has for jobs.
#[derive(Clone)]
pub struct NodeShape {
    pub cpus: u64,
    pub memory_mib: u64,
    pub gpus: Vec<GpuShape>,
}

#[derive(Clone, PartialEq)]
pub struct GpuShape {
    /// The model, as `--gres` names it. It may be empty.
    pub model: String,
    /// How many shards it has, or 0 if it is not shared.
    pub shards: u64,
    pub memory_mib: Option<u64>,
}

impl OpenPartition {
    /// Returns the partitions that take the signed-in user's apps, with the default one first.
    pub fn all(context: &Context, cluster: &ClusterView) -> Vec<Self> {
        let Some(user) = &context.user else {
            return Vec::new();
        };
        let policy = context.backend().policy();
        let mut partitions: Vec<_> = cluster.partitions.iter().collect();
        partitions.sort_by_key(|partition| (!partition.default, partition.preemptible));
        partitions
            .into_iter()
            .filter_map(|partition| Self::of(partition, cluster, user, &policy))
            .collect()
    }

    fn of(
        partition: &PartitionConfig,
        cluster: &ClusterView,
        user: &User,
        policy: &PolicySnapshot,
    ) -> Option<Self> {
        let now = Timestamp::now();
        let account = policy.scheduling.charged_account(&user.name, None);
        let subject = Subject {
            person: policy.person(user),
            account: account.map(|account| account.name.as_str()),
            qos: Some(DEFAULT_QOS),
            partition: Some(&partition.name),
        };
        let is_closed_by_rule = policy.rules_for(subject, now).any(|rule| {
            let allowed = rule.allowed_partitions.as_ref();
            rule.only_wasi
                || allowed.is_some_and(|names| !names.contains(&partition.name.to_string()))
        });
        let exclusion = access_exclusion(partition, &policy.scheduling, user, None, DEFAULT_QOS);
        if is_closed_by_rule || exclusion.is_some() || !partition.state.accepts_jobs() {
            return None;
        }

        let lowest = |measure: Measure| {
            policy
                .limits(subject, now)
                .filter(|limit| {
                    limit.measure == measure || Some(limit.measure) == measure.for_all_running()
                })
                .map(|limit| limit.max as u64)
                .fold(u64::MAX, u64::min)
        };
        let partition_time_s = partition.max_time_s.unwrap_or(u64::MAX);
        Some(Self {
            name: partition.name.clone(),
            nodes: node_shapes(partition, cluster),
            cpus_max: lowest(Measure::JobCpus),
            gpus_max: lowest(Measure::JobGpus),
            memory_mib_max: lowest(Measure::JobMemory),
            time_s_max: lowest(Measure::JobTime).min(partition_time_s),
            default_time_s: partition.default_time_s,
        })
    }
}

/// Returns a partition's nodes, or the largest node that its pilots can get.
fn node_shapes(partition: &PartitionConfig, cluster: &ClusterView) -> Vec<NodeShape> {
    let Some(slurm) = &partition.slurm else {
        return cluster.nodes_of(partition).map(NodeShape::of).collect();
    };
    let gpu = GpuShape {
        model: slurm.gpu_model.clone(),
        shards: 0,
        memory_mib: None,
    };
    vec![NodeShape {
        cpus: slurm.largest.cpus.into(),
        memory_mib: slurm.largest.memory_mib,
        gpus: vec![gpu; slurm.largest.gpus as usize],
    }]
}

impl NodeShape {
    fn of(node: &NodeView) -> Self {
        let config = &node.config;
        let mut gpus = Vec::new();
        for (position, model) in config.gpus.iter().enumerate() {
            let sample = node
                .gpu_states
                .get(position)
                .and_then(|gpu| gpu.health.sample);
            gpus.push(GpuShape {
                model: model.clone(),
                shards: config.shards_of(position).into(),
                memory_mib: sample
                    .map(|sample| sample.memory_mib)
                    .or(config.gpu_memory_mib),
            });
        }
        Self {
            cpus: config.cpus.into(),
            memory_mib: config.memory_mib,
            gpus,
        }
    }
}
