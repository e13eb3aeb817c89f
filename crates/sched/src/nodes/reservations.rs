//! Reservations of nodes, for a class or for maintenance.
//!
//! Their effect on where and when a job may run is in `scheduling::eligibility`.

use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::ids::{JobId, NodeName};
use turno_model::job::{Allocation, Job};
use turno_model::limits::RESERVATIONS_MAX;
use turno_model::reservation::Reservation;
use turno_slurm::hostlist;

use super::capacity::Capacity;
use super::node::Node;
use super::partitions::Partitions;
use super::{NodeTable, UnknownNode, drain, partial_reservations};
use crate::jobs::LiveJobs;
use crate::{Cluster, Effects};

/// Why a reservation cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum ReservationError {
    #[error(transparent)]
    UnknownNode(#[from] UnknownNode),
    #[error("there are {RESERVATIONS_MAX} reservations, which is the limit; delete some")]
    TooMany,
    /// It overlaps the reservation with this name.
    #[error("the reservation {0} has some of these nodes then; choose others, or another time")]
    Overlaps(String),
    /// A node has too little that is not reserved. The fields say what it has.
    #[error(
        "{node} can give a reservation at most cpu={cpus},mem={memory},gres/gpu={gpus} then; ask for less"
    )]
    NoRoom {
        node: NodeName,
        cpus: u32,
        gpus: u32,
        memory: String,
    },
}

/// The current and future reservations. It dereferences to a slice that is sorted by start.
pub struct Reservations {
    all: Vec<Reservation>,
    /// When one next begins or ends.
    next_change: Option<Timestamp>,
}

impl Deref for Reservations {
    type Target = [Reservation];

    fn deref(&self) -> &[Reservation] {
        &self.all
    }
}

impl Reservations {
    /// Takes the stored reservations. They must be refreshed before they are used.
    pub fn new(all: Vec<Reservation>) -> Self {
        Self {
            all,
            next_change: None,
        }
    }

    pub fn named(&self, name: &str) -> Option<&Reservation> {
        self.iter().find(|reservation| reservation.name == name)
    }

    /// Returns the reservations that include this node.
    pub fn of_node(&self, node: &Node) -> impl Iterator<Item = &Reservation> {
        node.reservations
            .iter()
            .map(|&position| &self.all[position])
    }

    /// Returns the reservations that have only a part of this node.
    pub fn partial_on(&self, node: &Node) -> impl Iterator<Item = &Reservation> {
        self.of_node(node)
            .filter(|reservation| reservation.is_partial())
    }

    /// Returns a copy for other nodes and partitions, and updates those nodes' lists.
    pub fn on(
        &self,
        nodes: &mut NodeTable,
        partitions: &Partitions,
        zone: &TimeZone,
        now: Timestamp,
    ) -> Self {
        let mut copy = Self::new(self.all.clone());
        copy.refresh(nodes, partitions, zone, &mut Effects::default(), now);
        copy
    }

    /// Returns whether the reservation with this name includes the node.
    pub fn includes(&self, name: &str, node: &Node) -> bool {
        self.of_node(node)
            .any(|reservation| reservation.name == name)
    }

    /// Returns when a reservation next begins or ends.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.next_change
    }

    /// Checks that a reservation of the nodes at `positions` may be added, or may replace the one
    /// with its name.
    fn check(
        &self,
        new: &Reservation,
        positions: &[usize],
        nodes: &NodeTable,
        zone: &TimeZone,
    ) -> Result<(), ReservationError> {
        let others = self.iter().filter(|other| other.name != new.name);
        if others.count() >= RESERVATIONS_MAX {
            return Err(ReservationError::TooMany);
        }

        let mut sharing_a_node: Vec<_> = positions
            .iter()
            .flat_map(|&position| &nodes[position].reservations)
            .collect();
        sharing_a_node.sort_unstable();
        sharing_a_node.dedup();
        for &position in sharing_a_node {
            let other = &self.all[position];
            if other.name != new.name && exclude_each_other(other, new) && overlap(other, new, zone)
            {
                return Err(ReservationError::Overlaps(other.name.clone()));
            }
        }
        if new.is_partial() {
            for node in positions.iter().map(|&position| &nodes[position]) {
                partial_reservations::check_room(new, node, self.of_node(node), zone)?;
            }
        }
        Ok(())
    }

    /// Removes a reservation, and returns whether there was one with this name.
    fn remove(&mut self, name: &str) -> bool {
        let before = self.all.len();
        self.all.retain(|reservation| reservation.name != name);
        self.all.len() < before
    }

    /// Drops or repeats the reservations that are over, and updates each node's list.
    fn refresh(
        &mut self,
        nodes: &mut NodeTable,
        partitions: &Partitions,
        zone: &TimeZone,
        effects: &mut Effects,
        now: Timestamp,
    ) {
        let is_over = |reservation: &mut Reservation| reservation.end.is_some_and(|end| end <= now);
        let over: Vec<_> = self.all.extract_if(.., is_over).collect();
        for reservation in over {
            let repeat = reservation.next_repetition(now, zone);
            if let Some(repeat) = &repeat {
                self.all.push(repeat.clone());
            }
            effects.reservations.insert(reservation.name, repeat);
        }
        self.all
            .sort_by(|a, b| (a.start, &a.name).cmp(&(b.start, &b.name)));

        for reservation in &mut self.all {
            if follow_all_nodes(reservation, nodes, partitions) {
                let stored = Some(reservation.clone());
                effects
                    .reservations
                    .insert(reservation.name.clone(), stored);
            }
        }

        for node in nodes.iter_mut() {
            node.reservations.clear();
        }
        for (position, reservation) in self.all.iter().enumerate() {
            for name in &reservation.nodes {
                if let Some(node) = nodes.named_mut(name) {
                    node.reservations.push(position);
                }
            }
        }

        self.assign_missing_gpus(nodes, zone, effects);

        let starts = self.all.iter().map(|reservation| reservation.start);
        let ends = self.all.iter().filter_map(|reservation| reservation.end);
        self.next_change = starts.chain(ends).filter(|at| *at > now).min();
    }

    /// Chooses GPUs for each partial reservation on the nodes where it has too few.
    fn assign_missing_gpus(&mut self, nodes: &NodeTable, zone: &TimeZone, effects: &mut Effects) {
        for node in nodes.present() {
            for &position in &node.reservations {
                let reservation = &self.all[position];
                let held = partial_reservations::part_of(reservation, node).gpus;
                if reservation.gpus_per_node <= Some(held.count_ones()) {
                    continue;
                }
                let gpus =
                    partial_reservations::choose_gpus(reservation, node, self.of_node(node), zone);
                let reservation = &mut self.all[position];
                reservation.gpu_positions.insert(node.name().clone(), gpus);
                let stored = Some(reservation.clone());
                effects
                    .reservations
                    .insert(reservation.name.clone(), stored);
            }
        }
    }
}

/// Gives a reservation of all nodes those that there are now. Returns whether that changed it.
fn follow_all_nodes(
    reservation: &mut Reservation,
    nodes: &NodeTable,
    partitions: &Partitions,
) -> bool {
    if !reservation.all_nodes {
        return false;
    }
    let names = match &reservation.partition {
        Some(name) => {
            let partition = partitions.named(name);
            partition.map_or(Vec::new(), |partition| partition.config.nodes.clone())
        }
        None => nodes.permanent().map(|node| node.name().clone()).collect(),
    };
    let names = hostlist::in_order(names);
    let is_changed = names != reservation.nodes;
    reservation.nodes = names;
    is_changed
}

/// Returns whether two reservations cannot have the same node at the same time.
///
/// Maintenance may overlap an ordinary reservation, and partial reservations may share a node.
fn exclude_each_other(a: &Reservation, b: &Reservation) -> bool {
    a.maintenance == b.maintenance && !(a.is_partial() && b.is_partial())
}

/// Returns whether the times of two reservations ever overlap.
pub(super) fn overlap(a: &Reservation, b: &Reservation, zone: &TimeZone) -> bool {
    // After a week of days side by side, further repeats bring nothing new.
    const ROUNDS_MAX: usize = 16;

    let mut a = a.clone();
    let mut b = b.clone();
    for _ in 0..ROUNDS_MAX {
        let (first, second) = if a.start <= b.start {
            (&mut a, &b)
        } else {
            (&mut b, &a)
        };
        if first.end.is_none_or(|end| end > second.start) {
            return true;
        }
        let Some(repeat) = first.next_repetition(second.start, zone) else {
            return false;
        };
        *first = repeat;
    }
    false
}

/// Returns the jobs from outside the reservation that may still run on its nodes when it begins.
fn jobs_running_into(
    reservation: &Reservation,
    positions: &[usize],
    nodes: &NodeTable,
    jobs: &LiveJobs,
) -> Vec<JobId> {
    let mut ids = Vec::new();
    for &position in positions {
        let node = &nodes[position];
        let remaining = node.allocations.iter().filter(|(id, allocation)| {
            let is_still_running = allocation
                .until
                .is_none_or(|until| until > reservation.start);
            is_still_running && jobs[**id].spec.reservation.as_ref() != Some(&reservation.name)
        });
        let held = remaining
            .clone()
            .fold(Capacity::default(), |sum, (_, held)| {
                sum.plus(held.resources)
            });
        let part = partial_reservations::part_of(reservation, node);
        if !reservation.is_partial() || !node.total.minus(held).contains(part) {
            ids.extend(remaining.map(|(id, _)| id));
        }
    }
    ids.sort_unstable();
    ids.dedup();
    ids
}

impl Cluster {
    /// Returns all reservations, in order of start.
    pub fn reservations(&self) -> &[Reservation] {
        &self.reservations
    }

    /// Returns the reservation with this name.
    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.reservations.named(name)
    }

    /// Returns the reservations of others that a running job would run in for longer if its time
    /// limit were raised to `limit_s`, in order of start. `None` means no limit.
    pub fn reservations_reached(&self, job: &Job, limit_s: Option<u64>) -> Vec<&Reservation> {
        let Some(allocation) = job.allocation() else {
            return Vec::new();
        };
        let raised = Allocation {
            time_limit_s: limit_s,
            ..allocation.clone()
        };
        let is_reached = |reservation: &&Reservation| {
            allocation.deadline().is_some_and(|present_end| {
                let from = present_end.max(reservation.start);
                raised.deadline().is_none_or(|end| end > from)
                    && reservation.end.is_none_or(|over| over > from)
            })
        };
        self.reservations
            .iter()
            .filter(|reservation| job.spec.reservation.as_ref() != Some(&reservation.name))
            .filter(|reservation| job.nodes().any(|node| reservation.nodes.contains(node)))
            .filter(is_reached)
            .collect()
    }

    /// Makes or replaces a reservation, and returns the jobs that may still be running on its nodes
    /// when it begins.
    pub fn reserve(
        &mut self,
        mut reservation: Reservation,
        now: Timestamp,
    ) -> Result<Vec<JobId>, ReservationError> {
        follow_all_nodes(&mut reservation, &self.nodes, &self.partitions);
        let positions = self.nodes.resolve(&reservation.nodes)?;
        self.reservations
            .check(&reservation, &positions, &self.nodes, &self.zone)?;
        let earlier = self.reservations.named(&reservation.name);
        reservation.gpu_positions =
            earlier.map_or(BTreeMap::new(), |old| old.gpu_positions.clone());
        let mut gpu_positions = BTreeMap::new();
        for node in positions.iter().map(|&position| &self.nodes[position]) {
            if reservation.gpus_per_node > Some(0) {
                let others = self.reservations.of_node(node);
                let gpus =
                    partial_reservations::choose_gpus(&reservation, node, others, &self.zone);
                gpu_positions.insert(node.name().clone(), gpus);
            }
        }
        reservation.gpu_positions = gpu_positions;
        let overlapping = jobs_running_into(&reservation, &positions, &self.nodes, &self.jobs);

        self.reservations.remove(&reservation.name);
        self.effects
            .reservations
            .insert(reservation.name.clone(), Some(reservation.clone()));
        self.reservations.all.push(reservation);
        refresh_reservations(self, now);
        Ok(overlapping)
    }

    /// Deletes a reservation, and returns whether there was one with this name.
    pub fn delete_reservation(&mut self, name: &str, now: Timestamp) -> bool {
        if !self.reservations.remove(name) {
            return false;
        }
        self.effects.reservations.insert(name.to_owned(), None);
        refresh_reservations(self, now);
        true
    }
}

/// Brings the reservations and the nodes' lists of them up to date.
///
/// Call it when the reservations or the set of nodes change, and when a reservation begins or ends.
pub fn refresh_reservations(cluster: &mut Cluster, now: Timestamp) {
    cluster.reservations.refresh(
        &mut cluster.nodes,
        &cluster.partitions,
        &cluster.zone,
        &mut cluster.effects,
        now,
    );
    // A pass that is under way has a plan for the nodes and reservations as they were.
    cluster.backfill.restart();
    drain::availability_changed(cluster);
}
