//! Adds nodes to the running cluster and removes them.
//!
//! The head decides whether a machine may join, and keeps its invitation and credential.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use turno_model::config::{NodeConfig, PartitionConfig};
use turno_model::ids::{NodeName, PartitionName};
use turno_model::joined_node::{JoinedNode, NodeSize};
use turno_slurm::hostlist;

use super::node::Node;
use super::{NodeTable, outage, reservations};
use crate::queue::priority::Scorer;
use crate::{Cluster, NewLayout};

impl NodeTable {
    /// Returns whether the name is taken by a node that did not join by invitation.
    fn is_configured(&self, name: &NodeName) -> bool {
        self.named(name).is_some_and(|node| !node.is_dynamic)
    }

    /// Adds a node that has joined, or brings back the one with its name. Returns its position.
    fn add_dynamic_node(&mut self, config: NodeConfig) -> usize {
        let position = match self.position(&config.name) {
            Some(position) => position,
            None => self.push(Node::new(config.clone())),
        };
        let node = &mut self.all[position];
        node.configure(config);
        node.is_dynamic = true;
        position
    }

    /// Returns the table as it would be under another configuration. Each node keeps its position.
    pub fn reconfigured(&self, layout: &NewLayout) -> Self {
        let mut table = self.clone();
        for node in table.iter_mut().filter(|node| node.pilot.is_none()) {
            node.is_removed = true;
        }
        for (name, (size, _)) in &layout.joined {
            table.add_dynamic_node(NodeConfig::new(name, size.cpus, size.memory_mib));
        }
        for config in layout.nodes {
            let position = table.add_dynamic_node(config.clone());
            table.all[position].is_dynamic = false;
        }

        for node in table.iter_mut() {
            if node.is_removed && node.pilot.is_none() {
                // This lets a machine join under the same name.
                node.is_dynamic = true;
                node.is_up &= node.is_dropped;
                node.end_outage();
            }
        }
        table.recount_cpus();
        table
    }
}

impl Cluster {
    /// Returns whether the configuration lists a node with this name.
    pub fn is_configured_node(&self, name: &NodeName) -> bool {
        self.nodes.is_configured(name)
    }

    /// Returns whether a pilot's node has, or has had, this name.
    pub fn is_pilot_node(&self, name: &NodeName) -> bool {
        self.nodes
            .named(name)
            .is_some_and(|node| node.pilot.is_some())
    }

    /// Returns what a pilot's record says about one of its nodes.
    pub fn pilot_node_record(&self, name: &NodeName) -> Option<&JoinedNode> {
        let pilot = self.nodes.pilot_node(name)?.pilot.as_ref()?;
        Some(&pilot.record)
    }

    /// Keeps pilots from giving their nodes the name of an invited machine.
    pub fn reserve_node_name(&mut self, name: &NodeName) {
        self.reserved_names.insert(name.clone());
    }

    /// Undoes [`Self::reserve_node_name`].
    pub fn release_node_name(&mut self, name: &NodeName) {
        self.reserved_names.remove(name);
    }

    /// Makes a node of a machine that has joined, unless the configuration already lists it.
    ///
    /// If none of `partitions` exists, the node goes in the default partition.
    pub fn add_joined_node(
        &mut self,
        name: &NodeName,
        size: NodeSize,
        partitions: &[PartitionName],
        now: Timestamp,
    ) {
        if self.nodes.is_configured(name) {
            return;
        }
        let config = NodeConfig::new(name, size.cpus, size.memory_mib);
        let position = self.nodes.add_dynamic_node(config);

        let has_partition = partitions
            .iter()
            .any(|name| self.partitions.named(name).is_some());
        let is_member = |partition: &PartitionConfig| {
            let is_chosen = if has_partition {
                partitions.contains(&partition.name)
            } else {
                partition.default
            };
            is_chosen && partition.slurm.is_none()
        };
        set_partitions_of_node(self, position, is_member, now);
    }

    /// Disconnects a revoked machine's node and gives up its jobs. The node is also removed, unless
    /// the configuration lists it.
    pub fn remove_joined_node(&mut self, name: &NodeName, revoked_by: &str, now: Timestamp) {
        let Some(position) = self.nodes.position(name) else {
            return;
        };
        self.node_disconnected(name, Duration::MAX, now);
        self.nodes[position].end_outage();
        let cause = format!("{revoked_by} revoked the node {name}");
        outage::abandon_runs_on(self, position, &cause, now);
        if self.nodes[position].is_dynamic {
            remove_node(self, position, now);
        }
    }
}

/// Returns whether a node, or a machine that is invited or has joined, has this name.
pub fn is_name_taken(cluster: &Cluster, name: &NodeName) -> bool {
    cluster.nodes.position(name).is_some() || cluster.reserved_names.contains(name)
}

/// Reserves the stored machines' names, and makes nodes of the compute machines that have joined,
/// in the order of their names.
pub fn add_stored_joined_nodes(
    cluster: &mut Cluster,
    stored: Vec<(String, JoinedNode)>,
    now: Timestamp,
) {
    let records: BTreeMap<NodeName, JoinedNode> = stored
        .into_iter()
        .map(|(name, record)| (name.into(), record))
        .collect();
    for name in hostlist::in_order(records.keys().cloned().collect()) {
        cluster.reserve_node_name(&name);
        let record = &records[&name];
        if let Some(size) = record.size {
            cluster.add_joined_node(&name, size, &record.partitions, now);
        }
    }
}

/// Marks a node as removed, and takes it out of all partitions.
pub fn remove_node(cluster: &mut Cluster, position: usize, now: Timestamp) {
    cluster.nodes[position].is_removed = true;
    set_partitions_of_node(cluster, position, |_| false, now);
}

/// Puts a node in exactly the partitions for which `is_member` holds.
pub fn set_partitions_of_node(
    cluster: &mut Cluster,
    position: usize,
    is_member: impl Fn(&PartitionConfig) -> bool,
    now: Timestamp,
) {
    cluster
        .partitions
        .assign_node(position, cluster.nodes[position].name(), is_member);
    // The queue is sorted by a score in which a job's size counts against the total CPUs.
    if cluster.nodes.recount_cpus() {
        let scorer = Scorer::new(&cluster.settings, &cluster.partitions, &cluster.nodes);
        cluster.queue.rebuild_groups(scorer, &mut cluster.fairshare);
    }
    reservations::refresh_reservations(cluster, now);
}
