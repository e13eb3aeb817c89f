//! Which of a partition's nodes a request may use, when, and for how long.

use jiff::Timestamp;
use turno_model::job::Reason;
use turno_model::request::{NodeShare, Request};
use turno_model::reservation::Reservation;
use turno_model::scheduling::Scheduling;
use turno_model::spec::Spec;

use super::timeline::Timeline;
use super::{HORIZON_MS, Millis, partition_rules, placement};
use crate::jobs::time_limit::time_limit_in;
use crate::nodes::capacity::Capacity;
use crate::nodes::node::Node;
use crate::nodes::partitions::{Partition, Partitions};
use crate::nodes::reservations::Reservations;
use crate::nodes::{NodeTable, partial_reservations};

/// A read-only view of where jobs can run: the nodes, their partitions and their reservations.
#[derive(Clone, Copy)]
pub struct Topology<'a> {
    pub nodes: &'a NodeTable,
    pub partitions: &'a Partitions,
    pub reservations: &'a Reservations,
    pub settings: &'a Scheduling,
}

impl<'a> Topology<'a> {
    /// Returns what the job may use of a partition, or `None` if it cannot run there at any time.
    pub fn eligibility(self, spec: &'a Spec, partition: usize) -> Option<Eligibility<'a>> {
        self.eligibility_with(spec, &spec.request, partition)
    }

    /// Returns [`Self::eligibility`] as if the job had asked for `request`.
    pub fn eligibility_with(
        self,
        spec: &'a Spec,
        request: &'a Request,
        partition: usize,
    ) -> Option<Eligibility<'a>> {
        let partition = &self.partitions[partition];
        let reservation = match &spec.reservation {
            Some(_) => Some(self.usable_reservation(spec)?),
            None => None,
        };
        let config = &partition.config;
        if !config.state.starts_jobs()
            || partition_rules::exclusion(config, self.settings, spec, request).is_some()
        {
            return None;
        }
        Some(Eligibility {
            topology: self,
            spec,
            request,
            partition,
            reservation,
            cap: NodeCap::default(),
            time_cap_s: None,
        })
    }

    /// Returns the reservation that the job names, if it exists and its owner may still use it.
    pub fn usable_reservation(self, spec: &Spec) -> Option<&'a Reservation> {
        let reservation = self.reservations.named(spec.reservation.as_ref()?)?;
        let is_allowed =
            spec.admitted_by_admin || self.settings.is_reserved_for(&spec.owner.name, reservation);
        is_allowed.then_some(reservation)
    }

    /// Returns what would keep the job from starting now even if no other job were running.
    pub fn obstacle(self, spec: &Spec, now: Timestamp) -> Option<Reason> {
        if let Some(reason) = partition_rules::obstacle(self, spec) {
            return Some(reason);
        }
        if spec.reservation.is_some()
            && self
                .usable_reservation(spec)
                .is_none_or(|reservation| !reservation.is_active(now))
        {
            return Some(Reason::Reservation);
        }
        let now = now.as_millisecond();
        for partition in self.partitions.requested_positions(&spec.request) {
            if let Some(eligibility) = self.eligibility(spec, partition)
                && eligibility
                    .place_now(now, |position| eligibility.usable_from(position, now))
                    .is_some()
            {
                return None;
            }
        }
        Some(Reason::ReqNodeNotAvail)
    }
}

/// The largest nodes that the policy lets a job have, if it takes all that they have of something.
#[derive(Clone, Copy, Default)]
pub struct NodeCap {
    pub cpus: Option<u64>,
    pub gpus: Option<u64>,
    pub memory_mib: Option<u64>,
}

impl NodeCap {
    pub fn admits(self, node: &Node) -> bool {
        self.cpus
            .is_none_or(|max| u64::from(node.config.cpus) <= max)
            && self
                .gpus
                .is_none_or(|max| node.config.gpus.len() as u64 <= max || !node.gives_spare_gpus())
            && self
                .memory_mib
                .is_none_or(|max| node.config.memory_mib <= max)
    }
}

/// What one request may use of one partition.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    pub topology: Topology<'a>,
    pub spec: &'a Spec,
    /// The spec's request, or one that is tried in its place.
    pub request: &'a Request,
    pub partition: &'a Partition,
    /// The reservation that the job runs in.
    reservation: Option<&'a Reservation>,
    cap: NodeCap,
    /// A lower time limit that is tried in place of the job's.
    time_cap_s: Option<u64>,
}

/// Returns when a reservation ends.
pub fn end_of(reservation: &Reservation) -> Millis {
    reservation
        .end
        .map_or(Millis::MAX, |end| end.as_millisecond())
}

impl<'a> Eligibility<'a> {
    pub fn with_cap(self, cap: NodeCap) -> Self {
        Self { cap, ..self }
    }

    pub fn with_time_cap(self, seconds: u64) -> Self {
        Self {
            time_cap_s: Some(seconds),
            ..self
        }
    }

    /// Returns the job's time limit, whenever it starts.
    fn own_time_limit_s(&self) -> Option<u64> {
        let limit_s = time_limit_in(&self.partition.config, self.request);
        limit_s.into_iter().chain(self.time_cap_s).min()
    }

    /// Returns the end of the job's reservation or its deadline, whichever is first.
    fn latest_end(&self) -> Millis {
        let deadline = self.request.deadline;
        let deadline = deadline.map_or(Millis::MAX, |at| at.as_millisecond());
        deadline.min(self.reservation.map_or(Millis::MAX, end_of))
    }

    /// Returns the time limit that the job gets if it starts at `start`.
    ///
    /// A job ends with its reservation, or at its deadline, at the latest.
    pub fn time_limit_s(&self, start: Millis) -> Option<u64> {
        let limit_s = self.own_time_limit_s();
        let end = self.latest_end();
        if end == Millis::MAX {
            return limit_s;
        }
        let left_s = ((end - start) / 1000).max(1) as u64;
        Some(limit_s.map_or(left_s, |limit_s| limit_s.min(left_s)))
    }

    /// Returns when the job is planned to end if it starts at `start`.
    pub fn end(&self, start: Millis) -> Millis {
        let duration = match self.own_time_limit_s() {
            Some(seconds) => seconds as Millis * 1000,
            // This is longer than the horizon, so that a job with no limit never seems to fit
            // before a running job's end.
            None => 2 * HORIZON_MS,
        };
        start.saturating_add(duration).min(self.latest_end())
    }

    pub fn node(&self, position: usize) -> &'a Node {
        &self.topology.nodes[position]
    }

    /// Returns the job's reservation, if that has only a part of each node.
    pub fn partial_reservation(&self) -> Option<&'a Reservation> {
        self.reservation
            .filter(|reservation| reservation.is_partial())
    }

    /// Returns what the job could have of a node from `start` on, if no other job ran there.
    pub fn usable_from(&self, position: usize, start: Millis) -> Capacity {
        let node = self.node(position);
        if !self.shares_with_reservation(node) {
            return node.usable;
        }
        let timeline = Timeline::when_empty(node, self.topology, self.partial_reservation());
        timeline.free_between(start, self.end(start))
    }

    /// Returns what the job could have of a node now, without taking what is reserved for others.
    pub fn free_now(&self, position: usize, now: Millis) -> Capacity {
        let node = self.node(position);
        if !self.shares_with_reservation(node) {
            return node.free();
        }
        let timeline = Timeline::of(node, self.topology, self.partial_reservation(), now);
        let unreserved = timeline.free_between(now, self.end(now));
        unreserved.intersection(node.free())
    }

    fn shares_with_reservation(&self, node: &Node) -> bool {
        self.topology.reservations.partial_on(node).next().is_some()
    }

    /// Places the job on some of `nodes`, within its partition's node limit.
    pub fn place<'n>(
        &self,
        nodes: impl Iterator<Item = (&'n Node, Capacity)> + Clone,
    ) -> Option<Vec<NodeShare>> {
        let request = partition_rules::within_node_limit(&self.partition.config, self.request);
        placement::place(&request, nodes)
    }

    /// Returns whether the node is of the kind that the job may use, whatever its state.
    pub fn suits(&self, node: &Node) -> bool {
        node.suits(self.spec, self.request)
            && self.reservation.is_none_or(|reservation| {
                self.topology.reservations.includes(&reservation.name, node)
            })
            && self.cap.admits(node)
    }

    /// Returns whether the node suits the job, and reports no fault with the job's owner.
    fn can_use(&self, node: &Node) -> bool {
        self.suits(node) && node.fault_for(&self.spec.owner).is_none()
    }

    /// Returns the positions of the nodes that the job can use and may be booked on.
    pub fn plannable_nodes(&self) -> impl Iterator<Item = usize> + Clone {
        self.partition.nodes.iter().copied().filter(|&position| {
            let node = self.node(position);
            node.is_plannable() && self.can_use(node)
        })
    }

    /// Returns a partial reservation that leaves the job too little of the node from `start`.
    pub fn crowding_reservation(&self, position: usize, start: Millis) -> Option<&'a Reservation> {
        let node = self.node(position);
        let other = self.topology.reservations.partial_on(node).find(|other| {
            start < end_of(other) && other.start.as_millisecond() < self.end(start)
        })?;
        let fits = placement::could_use(self.request, node, self.usable_from(position, start));
        (!fits && self.reservation.is_none()).then_some(other)
    }

    /// Returns another reservation of the whole node that the job would run into from `start`.
    pub fn blocking_reservation(&self, node: &Node, start: Millis) -> Option<&'a Reservation> {
        // A job in a maintenance reservation may also overlap ordinary reservations.
        let may_overlap = |other: &Reservation| {
            self.reservation.is_some_and(|ours| {
                ours.name == other.name || (ours.maintenance && !other.maintenance)
            })
        };
        self.topology.reservations.of_node(node).find(|other| {
            let begins = other.start.as_millisecond();
            !other.is_partial()
                && start < end_of(other)
                && begins < self.end(start)
                && !may_overlap(other)
                && !(begins <= start && self.may_borrow(other))
        })
    }

    /// Returns whether the job may start on the nodes of a reservation that it has not named, while
    /// that lasts. It may if the reservation is for its owner, and not for maintenance.
    fn may_borrow(&self, reservation: &Reservation) -> bool {
        self.reservation.is_none()
            && !reservation.maintenance
            && (self.topology.settings).is_reserved_for(&self.spec.owner.name, reservation)
    }

    /// Returns the first moment from `from` on at which reservations let the job start on the node.
    pub fn earliest_start(&self, node: &Node, from: Millis) -> Option<Millis> {
        let mut start = from;
        if let Some(reservation) = self.reservation {
            start = start.max(reservation.start.as_millisecond());
        }
        while let Some(other) = self.blocking_reservation(node, start) {
            start = if self.may_borrow(other) {
                other.start.as_millisecond()
            } else {
                end_of(other)
            };
        }
        let latest_start = self.request.latest_start;
        let is_possible = start < self.latest_end()
            && latest_start.is_none_or(|latest| start <= latest.as_millisecond())
            && self.ends_in_time(node, start);
        is_possible.then_some(start)
    }

    /// Returns whether the node stays for as long as the job may run. A pilot's node may not.
    pub fn ends_in_time(&self, node: &Node, start: Millis) -> bool {
        let Some(pilot) = &node.pilot else {
            return true;
        };
        !pilot.is_winding_down
            && pilot
                .deadline
                .is_none_or(|deadline| self.end(start) <= deadline.as_millisecond())
    }

    /// Returns whether reservations and the node's lifetime let the job start there at `start`.
    pub fn may_start_at(&self, position: usize, start: Millis) -> bool {
        self.earliest_start(self.node(position), start) == Some(start)
    }

    /// Returns the positions of the nodes on which the job may start now, each with what `free`
    /// says that it has. Nodes with no free CPU are left out.
    pub fn available_now(
        &self,
        now: Millis,
        free: impl Fn(usize) -> Capacity + Clone,
    ) -> impl Iterator<Item = (usize, Capacity)> + Clone {
        self.partition
            .nodes
            .iter()
            .map(move |&position| (position, free(position)))
            .filter(move |&(position, free)| {
                free.cpus > 0
                    && self.node(position).in_service()
                    && self.can_use(self.node(position))
                    && self.may_start_at(position, now)
            })
    }

    /// Places the job now, if each node has what `free` says for its position.
    pub fn place_now(
        &self,
        now: Millis,
        free: impl Fn(usize) -> Capacity + Clone,
    ) -> Option<Vec<NodeShare>> {
        let nodes = self
            .available_now(now, free)
            .map(|(position, free)| (self.node(position), free));
        self.place(nodes)
    }

    /// Returns whether the job would take no nodes but those that its `--nodelist` names.
    pub fn needs_only_listed_nodes(&self) -> bool {
        let mandatory = self.request.mandatory_nodes();
        if mandatory.is_empty() {
            return false;
        }
        let listed = self
            .partition
            .nodes
            .iter()
            .map(|&position| self.node(position))
            .filter(|node| mandatory.contains(node.name()));
        placement::place_on_empty(self.request, listed).is_some()
    }

    /// Returns the nodes that the job waits for: those that pass `filter` and that it could use.
    ///
    /// Returns none if they would not be enough even when empty.
    pub fn awaited_nodes(&self, filter: impl Fn(usize) -> bool) -> Vec<usize> {
        let only_listed = self.needs_only_listed_nodes();
        let mandatory = self.request.mandatory_nodes();
        let usable = |node: &Node| match self.partial_reservation() {
            Some(reservation) => partial_reservations::pool_of(reservation, node, node.usable),
            None => node.usable,
        };
        let is_wanted = |node: &Node| {
            (!only_listed || mandatory.contains(node.name()))
                && placement::could_use(self.request, node, usable(node))
        };
        let positions: Vec<_> = self
            .plannable_nodes()
            .filter(|&position| filter(position) && is_wanted(self.node(position)))
            .collect();

        let when_empty = positions
            .iter()
            .map(|&position| (self.node(position), usable(self.node(position))));
        if self.place(when_empty).is_none() {
            return Vec::new();
        }
        positions
    }
}
