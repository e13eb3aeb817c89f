//! Looks up and lists nodes and partitions.

use std::collections::HashSet;

use jiff::Timestamp;
use turno_model::config::{NodeConfig, PartitionConfig};
use turno_model::health::{GpuHealth, Health};
use turno_model::ids::{NodeName, Uid};
use turno_model::view::{GpuSharer, GpuView, NodeState, NodeView};

use super::node::Node;
use super::reservations::Reservations;
use crate::Cluster;
use crate::jobs::LiveJobs;
use crate::scheduling::eligibility::Topology;

impl Cluster {
    /// Returns the configuration of a node whose worker may connect.
    pub fn node_config(&self, name: &NodeName) -> Option<&NodeConfig> {
        let node = self
            .nodes
            .named(name)
            .filter(|node| !node.is_removed || node.is_dropped)?;
        Some(&node.config)
    }

    /// Returns the partitions, each with the nodes that it has now.
    pub fn partition_configs(&self) -> Vec<PartitionConfig> {
        self.partitions
            .iter()
            .map(|partition| partition.config.clone())
            .collect()
    }

    /// Returns the nodes that take this user's jobs, except those of pilots. The ones in service
    /// come first.
    pub fn nodes_serving(&self, user: Uid) -> Vec<NodeName> {
        let mut nodes: Vec<_> = self
            .nodes
            .permanent()
            .filter(|node| node.serves(user))
            .collect();
        nodes.sort_by_key(|node| !node.in_service());
        nodes.into_iter().map(|node| node.name().clone()).collect()
    }

    /// Returns whether any two of these nodes run on one kernel, as simulated nodes do.
    pub fn share_a_machine(&self, names: &[NodeName]) -> bool {
        let mut boot_ids = HashSet::new();
        names
            .iter()
            .filter_map(|name| self.nodes.named(name)?.incarnation.as_ref())
            .any(|incarnation| !boot_ids.insert(&incarnation.boot_id))
    }

    /// Returns every node as `sinfo` shows it.
    pub fn node_views(&self, now: Timestamp) -> Vec<NodeView> {
        (0..self.nodes.len())
            .filter(|&position| !self.nodes[position].is_removed)
            .map(|position| node_view(self.topology(), &self.jobs, position, now))
            .collect()
    }
}

fn node_view(topology: Topology, jobs: &LiveJobs, position: usize, now: Timestamp) -> NodeView {
    let node = &topology.nodes[position];
    let held = node.held();
    let gres_held = node.config.gres.keys().cloned().zip(held.gres);
    let health = node.health.as_ref();
    let partitions = topology
        .partitions
        .iter()
        .filter(|partition| partition.nodes.binary_search(&position).is_ok())
        .map(|partition| partition.config.name.clone())
        .collect();
    let warnings = match health {
        Some(health) if node.is_up => Health::warnings(health),
        _ => Vec::new(),
    };

    NodeView {
        config: NodeConfig {
            cpu_layout: node.cpu_layout(),
            ..node.config.clone()
        },
        state: node_state(node, topology.reservations, now),
        partitions,
        cpus_held: held.cpus,
        memory_mib_held: held.memory_mib,
        gpus_held: held.gpus.count_ones(),
        gres_held: gres_held.filter(|(_, amount)| *amount > 0).collect(),
        drain: node.effective_drain().cloned(),
        warnings,
        version: health.map(|health| health.version.clone()),
        confinement: health.map(|health| health.confinement.clone()),
        scratch: health.and_then(|health| health.scratch),
        load: health.filter(|_| node.is_up).and_then(|health| health.load),
        gpu_states: gpu_views(node, jobs),
    }
}

fn node_state(node: &Node, reservations: &Reservations, now: Timestamp) -> NodeState {
    if !node.is_up {
        return NodeState::Down;
    }
    let held_cpus = node.held().cpus;
    if node.effective_drain().is_some() {
        return if held_cpus == 0 {
            NodeState::Drained
        } else {
            NodeState::Draining
        };
    }
    if held_cpus > 0 {
        return if held_cpus < node.config.cpus {
            NodeState::Mixed
        } else {
            NodeState::Allocated
        };
    }

    let mut state = NodeState::Idle;
    for reservation in reservations
        .of_node(node)
        .filter(|reservation| reservation.is_active(now) && !reservation.is_partial())
    {
        if reservation.maintenance {
            return NodeState::Maintenance;
        }
        state = NodeState::Reserved;
    }
    state
}

fn gpu_views(node: &Node, jobs: &LiveJobs) -> Vec<GpuView> {
    let Some(health) = &node.health else {
        return Vec::new();
    };
    let mut views = Vec::new();
    for (position, gpu) in (0..).zip(&health.gpus).take(node.config.gpus.len()) {
        let mut job = None;
        let mut sharers = Vec::new();
        for (id, _) in node.gpu_holders(position) {
            let holder = &jobs[id];
            let mut shares = holder
                .allocation()
                .into_iter()
                .flat_map(|held| &held.shares);
            let here = shares.find(|share| share.node == *node.name());
            match here.and_then(|share| share.gpu_share) {
                Some(share) => sharers.push(GpuSharer {
                    job: id,
                    user: holder.spec.owner.name.clone(),
                    share,
                }),
                None => job = Some(holder),
            }
        }
        // A sample is only valid for the moment, and a worker that is away sends no new one.
        let sample = if node.is_up { gpu.sample } else { None };
        views.push(GpuView {
            health: GpuHealth {
                sample,
                ..gpu.clone()
            },
            job: job.map(|job| job.id),
            user: job.map(|job| job.spec.owner.name.clone()),
            sharers,
        });
    }
    views
}
