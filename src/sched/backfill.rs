//! The thorough pass: it books the waiting jobs, starts those that fit between, and preempts.
//!
//! It runs in slices, and events come between them. What they change is seen by the next pass.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::Cluster;
use super::fairshare::Payer;
use super::node::Tenure;
use super::plan::{Basis, Booking, Plan};
use super::queue::{Turn, Walk};
use crate::model::ids::JobId;

/// How many jobs are booked in each partition. Beyond them, only each payer's first is.
pub const BOOKINGS_MAX: usize = 200;
/// The looks at nodes in one slice: about a millisecond.
const SLICE_WORK_MAX: usize = 20_000;
/// What a turn costs before it looks at any node.
const TURN_WORK: usize = 30;

/// What a pass has promised.
#[derive(Default)]
pub struct Bookings {
    /// In order of rank. An array has one for each of its next tasks.
    pub all: Vec<Booking>,
    /// The position of each job's first, and how many it has.
    by_job: HashMap<JobId, (usize, u32)>,
}

impl Bookings {
    pub fn first_of(&self, job: JobId) -> Option<&Booking> {
        self.by_job.get(&job).map(|(position, _)| &self.all[*position])
    }

    fn count_of(&self, job: JobId) -> u32 {
        self.by_job.get(&job).map_or(0, |(_, count)| *count)
    }

    fn add(&mut self, booking: Booking) {
        let (first, count) = self.by_job.entry(booking.job).or_insert((self.all.len(), 0));
        if self.all.get(*first).is_some_and(|first| booking.start < first.start) {
            *first = self.all.len();
        }
        *count += 1;
        self.all.push(booking);
    }
}

pub struct Pass {
    walk: Walk,
    plan: Plan,
    bookings: Bookings,
    /// For each partition: how many searches for a start it has had, and for which payers.
    searched: Vec<(usize, BTreeSet<Payer>)>,
}

impl Cluster {
    /// Whether the bookings may be out of date.
    pub fn wants_backfill(&self) -> bool {
        self.needs_plan || self.backfill.is_some()
    }

    /// Whether a pass could start or preempt anything, and not only book.
    pub fn has_spare_cpus(&self) -> bool {
        self.nodes.iter().any(|node| node.in_service() && node.free_beside(Tenure::Firm).cpus > 0)
    }

    /// Runs one slice of a pass, and says whether the pass is over.
    pub fn backfill(&mut self, now: Timestamp) -> bool {
        let mut pass = match self.backfill.take() {
            Some(pass) => pass,
            None if self.queue.is_empty() => {
                (self.needs_plan, self.bookings) = (false, Bookings::default());
                return true;
            }
            None => {
                self.needs_plan = false;
                let (walk, plan) = (self.walk(now), Plan::new(self, now.as_millisecond()));
                Pass {
                    walk,
                    plan,
                    bookings: Bookings::default(),
                    searched: vec![Default::default(); self.partitions.len()],
                }
            }
        };
        while pass.plan.work < SLICE_WORK_MAX {
            let Some(turn) = pass.walk.next(self, now) else {
                self.bookings = pass.bookings;
                return true;
            };
            pass.plan.work += TURN_WORK;
            if !self.set_aside_if_throttled(turn, &mut pass.walk, now) {
                self.consider(turn, &mut pass, now);
            }
        }
        pass.plan.work = 0;
        self.backfill = Some(pass);
        false
    }

    fn consider(&mut self, turn: Turn, pass: &mut Pass, now: Timestamp) {
        let (id, at) = (turn.rank.id(), now.as_millisecond());
        let spec = self.jobs[&id].spec.clone();
        let Some(claim) = self.claim(&spec, turn.partition) else {
            return self.queue.set_obstacle(&spec, self.obstacle(&spec, now));
        };
        let plan = &mut pass.plan;
        // Most nodes are dismissed at a glance.
        plan.work += claim.partition.nodes.len() / 8;
        if let Some(shares) = plan.fit_now(self, &claim, Tenure::Leaving, at) {
            if turn.rank.ordinary {
                plan.take(self, &claim, at, &shares);
            }
            return self.start(turn, self.allocate(&claim, &spec, shares, now), &mut pass.walk);
        }
        let (searches, payers) = &mut pass.searched[turn.partition];
        let within_depth = *searches < BOOKINGS_MAX;
        // A job with several partitions is booked in the first, and an array once for each task.
        let unbooked = self.jobs[&id]
            .task_count()
            .min(self.throttle_room(&spec).unwrap_or(u32::MAX))
            .saturating_sub(pass.bookings.count_of(id));
        if unbooked == 0 || !turn.rank.ordinary {
            return;
        }
        let booking = if let Some(shares) = plan.fit_by_preempting(self, &claim, at) {
            let start = at + self.settings.preempt_grace_s as i64 * 1000;
            Some(Booking { job: id, partition: turn.partition, start, shares, basis: Basis::Preemption })
        } else if self.payer(&spec).is_some_and(|payer| payers.insert(payer)) || within_depth {
            let found = plan.find(&claim, id, turn.partition, at);
            let partial = |booking: &Booking| !within_depth && booking.basis == Basis::Whole;
            found.map(|booking| if partial(&booking) { Booking { basis: Basis::Partial, ..booking } } else { booking })
        } else {
            let full = !claim.partition.nodes.iter().any(|&n| self.nodes[n].in_service() && plan.has_room(n, at));
            pass.walk.open[turn.partition] = self.settings.backfill && !full;
            return;
        };
        let obstacle = self.obstacle(&spec, now);
        if let Some(booking) = booking {
            let preempts = booking.basis == Basis::Preemption;
            plan.book(self, &claim, &booking, at);
            if preempts {
                self.preempt_for(id, &booking.shares, &plan.clearing, now);
            }
            *searches += usize::from(!preempts);
            pass.bookings.add(booking);
            match unbooked {
                _ if !within_depth && !preempts => {}
                1 => pass.walk.include(self, self.queue.next_in_line(&self.jobs[&id]), now),
                _ => pass.walk.repeat(self, turn, now),
            }
        }
        self.queue.set_obstacle(&spec, obstacle);
    }
}
