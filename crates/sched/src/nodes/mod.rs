//! The cluster's nodes: what each has, which jobs hold it, and whether it is in service.
//!
//! Inside the crate, a node is identified by its *position* in [`NodeTable`], and a partition by its
//! position in [`Partitions`].
//!
//! | module | owns |
//! | --- | --- |
//! | `node`, `capacity`, `partitions` | one node, amounts of its resources, and groups of nodes |
//! | `health`, `drain`, `reservations`, `partial_reservations` | what keeps jobs off a node |
//! | `outage`, `reconcile` | a worker that disconnects, and one that connects |
//! | `membership` | adding and removing the machines that join by invitation |
//! | `dropped` | nodes that left the configuration while they had jobs |
//! | `listing` | what `sinfo` shows |

pub mod capacity;
pub mod drain;
pub mod dropped;
mod health;
mod listing;
pub mod membership;
pub mod node;
pub mod outage;
pub mod partial_reservations;
pub mod partitions;
mod reconcile;
pub mod reservations;

use std::collections::{BTreeMap, HashMap};
use std::ops::{Deref, DerefMut};

use jiff::Timestamp;
use turno_model::config::NodeConfig;
use turno_model::ids::{JobId, NodeName};
use turno_model::job::{Allocation, Job};
use turno_model::request::NodeShare;
use turno_model::text;
use turno_slurm::hostlist;

use self::capacity::Capacity;
use self::node::{Node, NodeAllocation, Preemptibility};
use self::partitions::Partitions;
pub use self::reconcile::RESULT_LOST_IN_RESTORE;

/// A request named a node that the cluster does not have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("there is no node {:?}; choose from {known}", text::shorten(name, 80))]
pub struct UnknownNode {
    name: NodeName,
    /// The nodes that exist, as a host list.
    known: String,
}

/// The table of nodes. It dereferences to a slice that is indexed by position.
///
/// A node keeps its position even after it is removed, so positions stay valid.
#[derive(Clone)]
pub struct NodeTable {
    all: Vec<Node>,
    positions: HashMap<NodeName, usize>,
    /// The positions that pilots' nodes have left, which can be used again.
    vacant: Vec<usize>,
    /// The CPUs of all nodes except those of pilots.
    total_cpus: u64,
    /// The earliest deadline of any node that is out of contact.
    next_outage_deadline: Option<Timestamp>,
    /// The nodes that had jobs at start-up and are no longer configured, with those jobs.
    dropped: BTreeMap<NodeName, Vec<JobId>>,
}

impl Deref for NodeTable {
    type Target = [Node];

    fn deref(&self) -> &[Node] {
        &self.all
    }
}

impl DerefMut for NodeTable {
    fn deref_mut(&mut self) -> &mut [Node] {
        &mut self.all
    }
}

impl NodeTable {
    pub fn new(configs: Vec<NodeConfig>) -> Self {
        Self {
            positions: configs
                .iter()
                .map(|node| node.name.clone())
                .zip(0..)
                .collect(),
            total_cpus: configs.iter().map(|node| u64::from(node.cpus)).sum(),
            all: configs.into_iter().map(Node::new).collect(),
            vacant: Vec::new(),
            next_outage_deadline: None,
            dropped: BTreeMap::new(),
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Returns the position of the node of a running or booked job's share.
    pub fn position_of(&self, share: &NodeShare) -> usize {
        self.positions[&share.node]
    }

    /// Returns the positions of nodes that a user has named.
    pub fn resolve<'a>(
        &self,
        names: impl IntoIterator<Item = &'a NodeName>,
    ) -> Result<Vec<usize>, UnknownNode> {
        let mut positions = Vec::new();
        for name in names {
            let Some(position) = self.position(name) else {
                let known = hostlist::fold(self.present().map(Node::name));
                return Err(UnknownNode {
                    name: name.clone(),
                    known,
                });
            };
            positions.push(position);
        }
        Ok(positions)
    }

    /// Returns the node with this name, even if it is removed.
    pub fn named(&self, name: &str) -> Option<&Node> {
        Some(&self.all[self.position(name)?])
    }

    pub fn named_mut(&mut self, name: &str) -> Option<&mut Node> {
        let position = self.position(name)?;
        Some(&mut self.all[position])
    }

    /// Returns how many names are taken.
    #[cfg(test)]
    pub fn name_count(&self) -> usize {
        self.positions.len()
    }

    /// Returns whether the node's worker is connected.
    pub fn is_up(&self, name: &str) -> bool {
        self.named(name).is_some_and(|node| node.is_up)
    }

    /// Returns the node with this name, if it belongs to a pilot that has not ended.
    pub fn pilot_node(&self, name: &str) -> Option<&Node> {
        self.named(name)
            .filter(|node| node.pilot.is_some() && !node.is_removed)
    }

    /// Returns the nodes that are not removed.
    pub fn present(&self) -> impl Iterator<Item = &Node> {
        self.all.iter().filter(|node| !node.is_removed)
    }

    /// Returns the nodes that are not removed and do not belong to a pilot.
    fn permanent(&self) -> impl Iterator<Item = &Node> {
        self.present().filter(|node| node.pilot.is_none())
    }

    /// Returns the CPUs of all nodes except those of pilots.
    pub fn total_cpus(&self) -> u64 {
        self.total_cpus
    }

    /// Updates [`Self::total_cpus`], and returns whether it has changed.
    fn recount_cpus(&mut self) -> bool {
        let before = self.total_cpus;
        self.total_cpus = self
            .permanent()
            .map(|node| u64::from(node.config.cpus))
            .sum();
        self.total_cpus != before
    }

    /// Adds a node at the end of the table, and returns its position.
    fn push(&mut self, node: Node) -> usize {
        let position = self.all.len();
        self.positions.insert(node.name().clone(), position);
        self.all.push(node);
        position
    }

    /// Adds a pilot's node, in a vacant position if there is one, and returns its position.
    pub fn add_pilot_node(&mut self, node: Node) -> usize {
        let Some(position) = self.vacant.pop() else {
            return self.push(node);
        };
        self.positions.insert(node.name().clone(), position);
        self.all[position] = node;
        position
    }

    /// Frees the name and position of a pilot's node that is removed and has no jobs.
    pub fn vacate(&mut self, position: usize) {
        let node = &mut self.all[position];
        self.positions.remove(node.name());
        node.drain = None;
        node.health = None;
        node.stale = None;
        node.end_outage();
        self.vacant.push(position);
    }

    /// Records on its nodes what a running job holds, or brings that record up to date.
    pub fn allocate(&mut self, job: &Job, partitions: &Partitions) {
        let Some(running) = job.running() else {
            return;
        };
        let allocation = &running.allocation;
        let partition = partitions.named(&allocation.partition);
        let preemptibility = if !partition.is_some_and(|partition| partition.config.preemptible) {
            Preemptibility::Protected
        } else if running.eviction.is_some() {
            Preemptibility::Leaving
        } else {
            Preemptibility::Preemptible
        };

        for share in &allocation.shares {
            if let Some(node) = self.named_mut(&share.node) {
                let mut resources = Capacity::of(share, &node.config);
                if job.is_suspended() {
                    resources.cpus = 0;
                }
                let held = NodeAllocation {
                    resources,
                    preemptibility,
                    until: allocation.deadline(),
                    reservation: job.spec.reservation.clone(),
                };
                node.allocate(job.id, held);
            }
        }
    }

    /// Frees what a job holds on its nodes.
    pub fn release(&mut self, id: JobId, allocation: &Allocation) {
        for share in &allocation.shares {
            if let Some(node) = self.named_mut(&share.node) {
                node.release(id);
            }
        }
    }
}
