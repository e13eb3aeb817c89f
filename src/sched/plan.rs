//! The future as far as it is promised: running jobs to their limits, then waiting jobs in turn.
//!
//! Each waiting job is booked for the start that it would have if no job overtook another. A later
//! job may start now only in room that no booking needs, so it delays none of them.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Cluster;
use super::claim::{Claim, HORIZON_MS, Ms};
use super::node::{Room, Tenure};
use super::place;
use super::timeline::{self, Candidate, Timeline};
use crate::model::accounting::Estimate;
use crate::model::ids::JobId;
use crate::model::request::Share;
use crate::model::spec::Spec;

pub struct Booking {
    pub job: JobId,
    pub partition: usize,
    pub start: Ms,
    pub shares: Vec<Share>,
    pub basis: Basis,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// Every job ahead of it is booked too.
    Whole,
    /// Some jobs ahead of it are not, so it may start later.
    Partial,
    /// It starts as soon as preemptible jobs have left.
    Preemption,
    /// It waits for a job with no time limit.
    Endless,
}

impl Booking {
    pub fn estimate(&self) -> Option<Estimate> {
        let start = Timestamp::from_millisecond(self.start).ok().filter(|_| self.basis != Basis::Endless)?;
        Some(Estimate { start, nodes: self.shares.iter().map(|share| share.node.clone()).collect() })
    }
}

pub struct Plan {
    timelines: Vec<Timeline>,
    /// For each node, the latest start of a booked job that waits for it.
    awaited_until: Vec<Ms>,
    /// For each node, what is being cleared for jobs that preempt.
    pub clearing: Vec<Room>,
    horizon: Ms,
    /// What [`Self::gap_end`] has found since room was last taken.
    gap_ends: HashMap<(usize, (u32, u32)), Ms>,
}

impl Plan {
    pub fn new(cluster: &Cluster, now: Ms) -> Self {
        let timelines: Vec<_> = cluster.nodes.iter().map(|node| Timeline::of(node, now)).collect();
        Self {
            awaited_until: vec![Ms::MIN; timelines.len()],
            clearing: vec![Room::default(); timelines.len()],
            horizon: now + HORIZON_MS,
            gap_ends: HashMap::new(),
            timelines,
        }
    }

    /// Until when, at the longest, one of the partition's nodes keeps so many CPUs and GPUs free.
    /// It dismisses most of a long queue without a look at the nodes.
    pub fn gap_end(&mut self, cluster: &Cluster, partition: usize, least: (u32, u32), now: Ms) -> Ms {
        *self.gap_ends.entry((partition, least)).or_insert_with(|| {
            let nodes = cluster.partitions[partition].nodes.iter().filter(|&&n| cluster.nodes[n].in_service());
            nodes.map(|&n| self.timelines[n].gap_end(least, now)).max().unwrap_or(now)
        })
    }

    /// How the job could start now, if only the tenants at least as firm as `weakest` stayed.
    pub fn fit_now(&self, cluster: &Cluster, claim: &Claim, weakest: Tenure, now: Ms) -> Option<Vec<Share>> {
        let (end, cpus_min) = (claim.end(now), place::least_on_a_node(claim.request).0);
        claim.place_now(now, |n| {
            // The plan may be a moment old, so the node's own books have the last word.
            let free = cluster.nodes[n].free_beside(weakest).minus(self.clearing[n]);
            if free.cpus < cpus_min || claim.partition.config.preemptible {
                return free;
            }
            let overtakes = self.awaited_until[n] > now;
            let window = self.timelines[n].window(now, end, cpus_min).0;
            window.filter(|_| cluster.settings.backfill || !overtakes).unwrap_or_default().meet(free)
        })
    }

    /// How the job could start once preemptible jobs have left. Those already leaving are used first.
    pub fn fit_by_preempting(&self, cluster: &Cluster, claim: &Claim, now: Ms) -> Option<Vec<Share>> {
        let possible = !claim.partition.config.preemptible && cluster.partitions.iter().any(|p| p.config.preemptible);
        let tries = [Tenure::Preemptible, Tenure::Firm].into_iter().filter(|_| possible);
        tries.into_iter().find_map(|weakest| self.fit_now(cluster, claim, weakest, now))
    }

    /// Where the job would start if it overtook no job that is booked.
    pub fn find(&self, claim: &Claim, job: JobId, partition: usize, now: Ms) -> Option<Booking> {
        let candidate = |n: usize| Candidate {
            node: claim.node(n),
            timeline: &self.timelines[n],
            from: self.awaited_until[n].max(now),
        };
        let candidates: Vec<_> = claim.nodes().map(candidate).collect();
        let (start, shares) = timeline::earliest(claim, &candidates)?;
        let basis = if start < self.horizon { Basis::Whole } else { Basis::Endless };
        Some(Booking { job, partition, start, shares, basis })
    }

    pub fn take(&mut self, cluster: &Cluster, claim: &Claim, start: Ms, shares: &[Share]) {
        self.gap_ends.clear();
        for share in shares {
            self.timelines[cluster.node_positions[&share.node]].take(start, claim.end(start), Room::of(share));
        }
    }

    pub fn book(&mut self, cluster: &Cluster, spec: &Spec, booking: &Booking, now: Ms) {
        let Some(claim) = &cluster.claim(spec, booking.partition) else { return };
        if booking.basis == Basis::Preemption {
            for share in &booking.shares {
                let clearing = &mut self.clearing[cluster.node_positions[&share.node]];
                *clearing = clearing.plus(Room::of(share));
            }
            return self.take(cluster, claim, now, &booking.shares);
        }
        self.take(cluster, claim, booking.start, &booking.shares);

        // A job that a reservation keeps out for now holds up no other until then.
        if claim.place_now(now, |n| cluster.nodes[n].whole).is_some() {
            for n in claim.awaited_nodes(now) {
                self.awaited_until[n] = self.awaited_until[n].max(booking.start);
            }
        }
    }
}
