//! The partitions, and which nodes are in each.

use std::ops::Deref;

use turno_model::config::{PartitionConfig, PartitionState};
use turno_model::ids::NodeName;
use turno_model::pilot::SlurmBackend;
use turno_model::request::Request;

use super::NodeTable;
use super::node::Node;
use crate::pilots;

/// A partition with the nodes that it has now.
pub struct Partition {
    pub config: PartitionConfig,
    /// The positions of its nodes, in ascending order.
    pub nodes: Vec<usize>,
    pub nodes_in_service: usize,
    /// The nodes of the largest pilot that it may have. Empty unless Slurm backs it.
    pub largest_pilot: Vec<Node>,
}

impl Partition {
    /// Returns the nodes by which a job is admitted: the partition's own, or those that it could
    /// get from Slurm.
    pub fn potential_nodes<'a>(
        &'a self,
        nodes: &'a NodeTable,
    ) -> impl Iterator<Item = &'a Node> + Clone {
        let positions = if self.largest_pilot.is_empty() {
            &self.nodes[..]
        } else {
            &[]
        };
        positions
            .iter()
            .map(|&position| &nodes[position])
            .chain(&self.largest_pilot)
    }
}

/// The configured partitions. It dereferences to a slice that is indexed by position.
pub struct Partitions(Vec<Partition>);

impl Deref for Partitions {
    type Target = [Partition];

    fn deref(&self) -> &[Partition] {
        &self.0
    }
}

impl Partitions {
    pub fn new(configs: Vec<PartitionConfig>, nodes: &NodeTable) -> Self {
        let partitions = configs.into_iter().map(|config| {
            let mut positions: Vec<_> = config
                .nodes
                .iter()
                .filter_map(|name| nodes.position(name))
                .collect();
            positions.sort_unstable();
            Partition {
                largest_pilot: pilots::largest_pilot_nodes(&config),
                config,
                nodes: positions,
                nodes_in_service: 0,
            }
        });
        Self(partitions.collect())
    }

    pub fn named(&self, name: &str) -> Option<&Partition> {
        self.iter()
            .find(|partition| *partition.config.name == *name)
    }

    /// Returns those of the request's partitions that are still configured, in its order.
    pub fn requested(&self, request: &Request) -> impl Iterator<Item = &Partition> {
        request
            .partitions
            .iter()
            .filter_map(|name| self.named(name))
    }

    /// Returns the positions of the partitions that [`Self::requested`] returns.
    pub fn requested_positions(&self, request: &Request) -> impl Iterator<Item = usize> {
        request.partitions.iter().filter_map(|name| {
            self.iter()
                .position(|partition| partition.config.name == *name)
        })
    }

    /// Returns the Slurm cluster from which a partition gets its nodes, if it has one.
    pub fn slurm_backend(&self, name: &str) -> Option<&SlurmBackend> {
        self.named(name)?.config.slurm.as_deref()
    }

    /// Returns whether Slurm backs all of the request's partitions.
    pub fn are_all_slurm_backed(&self, request: &Request) -> bool {
        request
            .partitions
            .iter()
            .all(|name| self.slurm_backend(name).is_some())
    }

    pub fn set_state(&mut self, name: &str, state: PartitionState) {
        if let Some(partition) = self.0.iter_mut().find(|known| *known.config.name == *name) {
            partition.config.state = state;
        }
    }

    pub(super) fn recount_nodes_in_service(&mut self, nodes: &NodeTable) {
        for partition in &mut self.0 {
            partition.nodes_in_service = partition
                .nodes
                .iter()
                .filter(|&&position| nodes[position].in_service())
                .count();
        }
    }

    /// Puts a node in exactly the partitions for which `is_member` holds.
    pub(super) fn assign_node(
        &mut self,
        position: usize,
        name: &NodeName,
        is_member: impl Fn(&PartitionConfig) -> bool,
    ) {
        for partition in &mut self.0 {
            partition.nodes.retain(|other| *other != position);
            partition.config.nodes.retain(|other| other != name);
            if is_member(&partition.config) {
                let index = partition.nodes.partition_point(|other| *other < position);
                partition.nodes.insert(index, position);
                partition.config.nodes.push(name.clone());
            }
        }
    }
}
