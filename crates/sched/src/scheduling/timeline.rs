//! What each node will have free over time, and the earliest start that this allows a job.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use turno_model::request::NodeShare;
use turno_model::reservation::Reservation;

use super::eligibility::{Eligibility, Topology, end_of};
use super::placement::{NodeMinimum, OfferTotals};
use super::{HORIZON_MS, Millis};
use crate::nodes::capacity::Capacity;
use crate::nodes::node::{Node, NodeAllocation, Preemptibility};
use crate::nodes::partial_reservations::{part_of, pool_of};

/// How long a job that is past its time limit is planned to take to stop.
const OVERRUN_MS: Millis = 1000;

/// What a node has free from one moment until the next segment begins.
#[derive(Clone, Copy)]
struct Segment {
    from: Millis,
    free: Capacity,
}

/// What one node has free over time. The segments are in order, and the first has no beginning.
pub struct Timeline(Vec<Segment>);

/// What a node offers a job for a span of time.
pub struct Window {
    /// What stays free throughout, or `None` if at some moment too few CPUs are.
    pub free: Option<Capacity>,
    /// The next start at which more might be free.
    next_start: Option<Millis>,
}

pub(super) fn planned_end(allocation: &NodeAllocation, now: Millis) -> Millis {
    match allocation.until.map(|until| until.as_millisecond()) {
        Some(until) if until > now => until,
        Some(_) => now + OVERRUN_MS,
        None => now + HORIZON_MS,
    }
}

impl Timeline {
    /// Returns the timeline of the running jobs in a partial reservation's `pool` on the node, or
    /// for `None` in the rest of the node.
    ///
    /// Preemptible jobs do not count, since they leave when their resources are needed.
    pub fn of(node: &Node, topology: Topology, pool: Option<&Reservation>, now: Millis) -> Self {
        let is_in_pool = |allocation: &&NodeAllocation| {
            let mut partial = topology.reservations.partial_on(node);
            let own = partial.find(|known| allocation.reservation.as_ref() == Some(&known.name));
            own.map(|own| &own.name) == pool.map(|pool| &pool.name)
        };
        let mut ends: Vec<_> = node
            .allocations
            .values()
            .filter(|allocation| allocation.preemptibility == Preemptibility::Protected)
            .filter(is_in_pool)
            .map(|allocation| (planned_end(allocation, now), allocation.resources))
            .collect();
        ends.sort_unstable_by_key(|(end, _)| Reverse(*end));

        // Go back in time from when the node is empty.
        let mut segments = Vec::with_capacity(ends.len() + 1);
        let mut free = pool.map_or(node.usable, |pool| pool_of(pool, node, node.usable));
        for simultaneous in ends.chunk_by(|a, b| a.0 == b.0) {
            let (from, _) = simultaneous[0];
            segments.push(Segment { from, free });
            for (_, held) in simultaneous {
                free = free.minus(*held);
            }
        }
        segments.push(Segment {
            from: Millis::MIN,
            free,
        });
        segments.reverse();
        let mut timeline = Self(segments);
        if pool.is_none() {
            timeline.withhold_reserved_parts(node, topology);
        }
        timeline
    }

    /// Returns [`Self::of`] as if no job were running.
    pub fn when_empty(node: &Node, topology: Topology, pool: Option<&Reservation>) -> Self {
        let mut timeline = Self(vec![Segment {
            from: Millis::MIN,
            free: pool.map_or(node.usable, |pool| pool_of(pool, node, node.usable)),
        }]);
        if pool.is_none() {
            timeline.withhold_reserved_parts(node, topology);
        }
        timeline
    }

    /// Marks the node's reserved parts as used, except during maintenance, which has the whole node.
    fn withhold_reserved_parts(&mut self, node: &Node, topology: Topology) {
        for reservation in topology.reservations.partial_on(node) {
            let part = part_of(reservation, node);
            let mut from = reservation.start.as_millisecond();
            let end = end_of(reservation);
            let others = topology.reservations.of_node(node);
            for maintenance in others.filter(|other| other.maintenance) {
                self.occupy(from, end.min(maintenance.start.as_millisecond()), part);
                from = from.max(end_of(maintenance));
            }
            self.occupy(from, end, part);
        }
    }

    /// Returns what stays free from `start` to `end`.
    pub fn free_between(&self, start: Millis, end: Millis) -> Capacity {
        self.window(start, end, 0).free.unwrap_or_default()
    }

    fn index_at(&self, moment: Millis) -> usize {
        self.0.partition_point(|segment| segment.from <= moment) - 1
    }

    /// Returns the first moment from `now` on at which less than `minimum` is free.
    pub fn gap_end(&self, minimum: NodeMinimum, now: Millis) -> Millis {
        for Segment { from, free } in &self.0[self.index_at(now)..] {
            if free.cpus < minimum.cpus || free.gpus.count_ones() < minimum.gpus {
                return now.max(*from);
            }
        }
        Millis::MAX
    }

    /// Returns what the node offers from `start` to `end` to a job that needs `cpus_min` there.
    pub fn window(&self, start: Millis, end: Millis, cpus_min: u32) -> Window {
        let first = self.index_at(start);
        let start_after = |index: usize| {
            let next = self.0.get(index + 1).map(|segment| segment.from);
            // A reservation with no end is followed by a segment that never comes.
            next.filter(|from| *from < Millis::MAX)
        };

        let mut free = self.0[first].free;
        for (index, segment) in self.0.iter().enumerate().skip(first) {
            if segment.from >= end {
                break;
            }
            if segment.free.cpus < cpus_min {
                return Window {
                    free: None,
                    next_start: start_after(index),
                };
            }
            free = free.intersection(segment.free);
        }
        Window {
            free: Some(free),
            next_start: start_after(first),
        }
    }

    /// Makes a segment begin at `moment`, and returns its index.
    fn split_at(&mut self, moment: Millis) -> usize {
        let index = self.index_at(moment);
        let Segment { from, free } = self.0[index];
        if from == moment {
            return index;
        }
        self.0.insert(index + 1, Segment { from: moment, free });
        index + 1
    }

    /// Marks `resources` as used from `start` to `end`.
    pub fn occupy(&mut self, start: Millis, end: Millis, resources: Capacity) {
        let first = self.split_at(start);
        let past_last = self.split_at(end.max(start));
        for segment in &mut self.0[first..past_last] {
            segment.free = segment.free.minus(resources);
        }
    }
}

/// A node that a search may use.
#[derive(Clone, Copy)]
pub struct NodeCandidate<'a> {
    pub node: &'a Node,
    pub timeline: &'a Timeline,
    /// The earliest start that the job may have there.
    pub from: Millis,
}

/// Returns the first moment at which the job fits the candidates, and how.
pub fn earliest_fit(
    eligibility: &Eligibility,
    candidates: &[NodeCandidate],
) -> Option<(Millis, Vec<NodeShare>)> {
    let Some(constraint) = &eligibility.request.constraint else {
        return Search::new(eligibility, candidates).run();
    };
    let fits = constraint.alternatives().iter().filter_map(|term| {
        let matching: Vec<_> = candidates
            .iter()
            .filter(|candidate| term.is_met_by(&candidate.node.config.features))
            .copied()
            .collect();
        Search::new(eligibility, &matching).run()
    });
    fits.min_by_key(|(start, _)| *start)
}

/// Moves forward in time, and checks a node again only when it may have more free.
struct Search<'a> {
    eligibility: &'a Eligibility<'a>,
    candidates: &'a [NodeCandidate<'a>],
    cpus_min: u32,
    /// What each candidate had free at its last check. Since then it can only have shrunk.
    free: Vec<Option<Capacity>>,
    totals: OfferTotals<'a>,
    /// When each candidate is to be checked next.
    next_checks: Vec<Option<Millis>>,
    /// The checks to come, each with its candidate's index. One that is no longer in `next_checks`
    /// is skipped.
    pending_checks: BinaryHeap<Reverse<(Millis, usize)>>,
}

impl<'a> Search<'a> {
    fn new(eligibility: &'a Eligibility<'a>, candidates: &'a [NodeCandidate<'a>]) -> Self {
        let first_checks = candidates.iter().map(|candidate| candidate.from);
        Self {
            eligibility,
            candidates,
            cpus_min: NodeMinimum::of(eligibility.request).cpus,
            free: vec![None; candidates.len()],
            totals: OfferTotals::new(eligibility.request, candidates.len()),
            next_checks: first_checks.clone().map(Some).collect(),
            pending_checks: first_checks.zip(0..).map(Reverse).collect(),
        }
    }

    /// Finds what a candidate offers a job that starts at `start`, and schedules its next check.
    fn check(&mut self, index: usize, start: Millis) {
        let NodeCandidate { node, timeline, .. } = self.candidates[index];
        let earliest = self.eligibility.earliest_start(node, start);
        let window = if earliest == Some(start) {
            timeline.window(start, self.eligibility.end(start), self.cpus_min)
        } else {
            Window {
                free: None,
                next_start: earliest,
            }
        };

        self.free[index] = window.free;
        self.totals.set(index, node, window.free);
        if self.next_checks[index] != window.next_start {
            self.next_checks[index] = window.next_start;
            if let Some(next) = window.next_start {
                self.pending_checks.push(Reverse((next, index)));
            }
        }
    }

    fn run(mut self) -> Option<(Millis, Vec<NodeShare>)> {
        while let Some(Reverse((start, index))) = self.pending_checks.pop() {
            if self.next_checks[index] == Some(start) {
                self.check(index, start);
            }
            let has_more_at_start = self
                .pending_checks
                .peek()
                .is_some_and(|Reverse((next, _))| *next == start);
            if has_more_at_start || !self.totals.may_suffice() {
                continue;
            }

            // What the other nodes offered at earlier starts may have shrunk.
            for index in 0..self.free.len() {
                if self.free[index].is_some() {
                    self.check(index, start);
                }
            }
            let nodes = self
                .candidates
                .iter()
                .zip(&self.free)
                .filter_map(|(candidate, free)| Some((candidate.node, (*free)?)));
            if let Some(shares) = self.eligibility.place(nodes) {
                return Some((start, shares));
            }
        }
        None
    }
}
