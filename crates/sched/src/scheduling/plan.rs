//! The future as far as it is planned: running jobs to their time limits, then pending jobs in
//! order of rank.
//!
//! Each pending job is *booked* for the start that it would have if no job overtook another. A
//! later job may start now only on resources that no booking needs, so it delays none of them.

use std::collections::HashMap;

use jiff::Timestamp;
use turno_model::accounting::Estimate;
use turno_model::ids::JobId;
use turno_model::job::Job;
use turno_model::limits::TIME_LIMIT_S_MAX;
use turno_model::request::NodeShare;
use turno_model::spec::Spec;

use super::eligibility::{Eligibility, Topology};
use super::placement::{self, NodeMinimum};
use super::timeline::{self, NodeCandidate, Timeline};
use super::{HORIZON_MS, Millis, preemption};
use crate::nodes::NodeTable;
use crate::nodes::capacity::Capacity;
use crate::nodes::node::Preemptibility;

/// When and where a pending job is planned to start.
pub struct Booking {
    pub job: JobId,
    pub partition: usize,
    pub start: Millis,
    pub shares: Vec<NodeShare>,
    pub kind: BookingKind,
}

/// How far a job's planned start can be relied on.
#[derive(Clone, Copy, PartialEq)]
pub enum BookingKind {
    /// Every job ahead of it is booked too.
    Whole,
    /// Some jobs ahead of it are not booked, so it may start later.
    Partial,
    /// It starts as soon as preemptible jobs have left.
    Preemption,
    /// It waits for a job that has no time limit.
    Endless,
}

impl Booking {
    /// Returns the start to show to users. There is none behind a job with no time limit, or while
    /// one of the booked nodes is disconnected.
    pub fn estimate(&self, nodes: &NodeTable) -> Option<Estimate> {
        let all_up = self
            .shares
            .iter()
            .all(|share| nodes[nodes.position_of(share)].is_up);
        if !all_up || self.kind == BookingKind::Endless {
            return None;
        }
        Some(Estimate {
            start: Timestamp::from_millisecond(self.start).ok()?,
            nodes: self.shares.iter().map(|share| share.node.clone()).collect(),
        })
    }
}

/// The planned use of a node, or of the part of it that a reservation has.
struct Pool {
    /// The partial reservation, or `None` for the rest of the node.
    reservation: Option<String>,
    timeline: Timeline,
    /// The latest start of a booked job that waits for the pool.
    awaited_until: Millis,
}

/// The planned use of every node. Its vectors are indexed by node position.
pub struct Plan {
    /// The pools of each node. The first is the part that is in no partial reservation.
    pools: Vec<Vec<Pool>>,
    /// What is being freed on the node for jobs that preempt.
    pub(super) being_freed: Vec<Capacity>,
    /// A start from this moment on depends on a job with no time limit.
    horizon: Millis,
    /// What [`Self::gap_end`] has found for each partition since resources were last occupied.
    gap_ends: HashMap<(usize, NodeMinimum), Millis>,
}

impl Pool {
    /// Returns what no running protected job and no booking needs from `now` to `end`.
    fn unbooked(&self, now: Millis, end: Millis, cpus_min: u32) -> Capacity {
        let window = self.timeline.window(now, end, cpus_min);
        window.free.unwrap_or_default()
    }
}

impl Plan {
    /// Returns a plan of only the running jobs.
    pub fn new(topology: Topology, now: Millis) -> Self {
        let nodes = topology.nodes;
        let pools_of = |node| {
            let reservations = topology.reservations.partial_on(node).map(Some);
            let pools = [None].into_iter().chain(reservations).map(|pool| Pool {
                reservation: pool.map(|reservation| reservation.name.clone()),
                timeline: Timeline::of(node, topology, pool, now),
                awaited_until: Millis::MIN,
            });
            pools.collect()
        };
        Self {
            pools: nodes.iter().map(pools_of).collect(),
            being_freed: vec![Capacity::default(); nodes.len()],
            horizon: now + HORIZON_MS,
            gap_ends: HashMap::new(),
        }
    }

    /// Returns the index of the pool that the job uses on a node.
    fn pool_index(&self, eligibility: &Eligibility, position: usize) -> usize {
        let name = eligibility.partial_reservation().map(|own| &own.name);
        self.pools[position]
            .iter()
            .position(|pool| pool.reservation.as_ref() == name)
            .unwrap_or(0)
    }

    fn pool(&self, eligibility: &Eligibility, position: usize) -> &Pool {
        &self.pools[position][self.pool_index(eligibility, position)]
    }

    fn pool_mut(&mut self, eligibility: &Eligibility, position: usize) -> &mut Pool {
        let index = self.pool_index(eligibility, position);
        &mut self.pools[position][index]
    }

    /// Returns until when, at the longest, one of the partition's nodes keeps `minimum` free.
    ///
    /// The result is cached, so it dismisses most of a long queue without a look at the nodes.
    pub fn gap_end(
        &mut self,
        topology: Topology,
        partition: usize,
        minimum: NodeMinimum,
        now: Millis,
    ) -> Millis {
        let find = || {
            topology.partitions[partition]
                .nodes
                .iter()
                .filter(|&&position| topology.nodes[position].in_service())
                .flat_map(|&position| &self.pools[position])
                .map(|pool| pool.timeline.gap_end(minimum, now))
                .max()
                .unwrap_or(now)
        };
        *self
            .gap_ends
            .entry((partition, minimum))
            .or_insert_with(find)
    }

    /// Returns a function from a node's position to what the job could have there from `now` to
    /// `end`, if only the jobs at least as firm as `weakest` stayed.
    pub(super) fn free_for(
        &self,
        eligibility: &Eligibility,
        weakest: Preemptibility,
        now: Millis,
        end: Millis,
    ) -> impl Fn(usize) -> Capacity + Clone {
        let cpus_min = NodeMinimum::of(eligibility.request).cpus;
        let may_overtake = eligibility.topology.settings.backfill;
        move |position| {
            // The plan may be a moment old, so it is checked against the node's current state.
            let free = eligibility
                .node(position)
                .free_keeping(weakest)
                .minus(self.being_freed[position]);
            if free.cpus < cpus_min {
                return Capacity::default();
            }
            let pool = self.pool(eligibility, position);
            if !may_overtake && pool.awaited_until > now {
                return Capacity::default();
            }
            pool.unbooked(now, end, cpus_min).intersection(free)
        }
    }

    /// Returns how the job could start now without delaying any booking.
    pub fn fit_now(&self, eligibility: &Eligibility, now: Millis) -> Option<Vec<NodeShare>> {
        let end = eligibility.end(now);
        if !eligibility.partition.config.preemptible {
            let free = self.free_for(eligibility, Preemptibility::Leaving, now, end);
            return eligibility.place_now(now, free);
        }

        // A preemptible job delays no booking. But it is not worth starting if one is nearly due.
        let end = end.min(now + preemption::time_to_leave(eligibility.topology.settings));
        let cpus_min = NodeMinimum::of(eligibility.request).cpus;
        eligibility.place_now(now, |position| {
            let free = eligibility
                .free_now(position, now)
                .minus(self.being_freed[position]);
            free.intersection(
                self.pool(eligibility, position)
                    .unbooked(now, end, cpus_min),
            )
        })
    }

    /// Returns how the job could start now with a lower time limit, down to its `--time-min`. It
    /// gets the longest such limit, in whole minutes above the minimum.
    pub fn fit_now_shortened<'a>(
        &self,
        eligibility: Eligibility<'a>,
        now: Millis,
    ) -> Option<(Eligibility<'a>, Vec<NodeShare>)> {
        let min_s = eligibility.request.time_min_s?;
        let full_s = eligibility.time_limit_s(now).unwrap_or(TIME_LIMIT_S_MAX);
        let extended_by = |minutes: u32| eligibility.with_time_cap(min_s + 60 * u64::from(minutes));
        let fits = |minutes| self.fit_now(&extended_by(minutes), now).is_some();
        if !fits(0) {
            return None;
        }
        let minutes_max = (full_s.saturating_sub(min_s) / 60) as u32;
        let shortened = extended_by(placement::largest_fitting(0, minutes_max, fits));
        Some((shortened, self.fit_now(&shortened, now)?))
    }

    /// Returns whether a running job could keep its resources from its planned end until `end`. A
    /// preemptible job always can, since it leaves when they are needed.
    pub fn has_room_until(&self, topology: Topology, job: &Job, end: Millis, now: Millis) -> bool {
        job.nodes().all(|name| {
            let Some(position) = topology.nodes.position(name) else {
                return true;
            };
            let held = topology.nodes[position].allocations.get(&job.id);
            let Some(held) = held.filter(|it| it.preemptibility == Preemptibility::Protected)
            else {
                return true;
            };
            let pools = &self.pools[position];
            let own = pools.iter().find(|it| it.reservation == held.reservation);
            let timeline = &own.unwrap_or(&pools[0]).timeline;
            let free = timeline.free_between(timeline::planned_end(held, now), end);
            free.contains(held.resources)
        })
    }

    /// Returns when and where the job would start, from `from` on, if it overtook no booked job.
    pub fn earliest_booking(
        &self,
        eligibility: &Eligibility,
        job: JobId,
        partition: usize,
        from: Millis,
    ) -> Option<Booking> {
        let candidates: Vec<_> = eligibility
            .plannable_nodes()
            .map(|position| {
                let pool = self.pool(eligibility, position);
                NodeCandidate {
                    node: eligibility.node(position),
                    timeline: &pool.timeline,
                    from: pool.awaited_until.max(from),
                }
            })
            .collect();
        let (start, shares) = timeline::earliest_fit(eligibility, &candidates)?;
        let kind = if start < self.horizon {
            BookingKind::Whole
        } else {
            BookingKind::Endless
        };
        Some(Booking {
            job,
            partition,
            start,
            shares,
            kind,
        })
    }

    /// Marks the shares as used by a job that starts at `start`.
    pub fn occupy(&mut self, eligibility: &Eligibility, start: Millis, shares: &[NodeShare]) {
        self.gap_ends.clear();
        let end = eligibility.end(start);
        for share in shares {
            let position = eligibility.topology.nodes.position_of(share);
            let resources = Capacity::of(share, &eligibility.node(position).config);
            let pool = self.pool_mut(eligibility, position);
            pool.timeline.occupy(start, end, resources);
        }
    }

    /// Sets the booking's resources aside, and makes later bookings come after it.
    pub fn book(&mut self, topology: Topology, spec: &Spec, booking: &Booking, now: Millis) {
        self.set_aside(topology, spec, booking, now);
        if booking.kind == BookingKind::Preemption {
            return;
        }
        let Some(eligibility) = topology.eligibility(spec, booking.partition) else {
            return;
        };
        // A job that a reservation keeps off a node for now holds up no other job there.
        let is_open = |position| {
            eligibility.may_start_at(position, now)
                && eligibility.crowding_reservation(position, now).is_none()
        };
        for position in eligibility.awaited_nodes(is_open) {
            let pool = self.pool_mut(&eligibility, position);
            pool.awaited_until = pool.awaited_until.max(booking.start);
        }
    }

    /// Sets the booking's resources aside.
    ///
    /// With backfill on, this is all of [`Self::book`] that affects what can start now, and it is
    /// much cheaper.
    pub fn set_aside(&mut self, topology: Topology, spec: &Spec, booking: &Booking, now: Millis) {
        let Some(eligibility) = topology.eligibility(spec, booking.partition) else {
            return;
        };
        if booking.kind != BookingKind::Preemption {
            self.occupy(&eligibility, booking.start, &booking.shares);
            return;
        }

        for share in &booking.shares {
            let position = topology.nodes.position_of(share);
            let being_freed = &mut self.being_freed[position];
            *being_freed = being_freed.plus(Capacity::of(share, &topology.nodes[position].config));
        }
        self.occupy(&eligibility, now, &booking.shares);
    }
}
