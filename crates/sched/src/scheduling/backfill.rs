//! The backfill pass: it books pending jobs, starts those that fit between the bookings, and
//! preempts.
//!
//! It runs in slices, and events are handled between them. The next pass sees what they change.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use turno_model::ids::{JobId, Uid};
use turno_model::job::Allocation;
use turno_model::request::NodeShare;
use turno_model::spec::Spec;

use super::eligibility::{Eligibility, Topology};
use super::licenses::AwaitedLicenses;
use super::placement::NodeMinimum;
use super::plan::{Booking, BookingKind, Plan};
use super::{Millis, dispatch, preemption, start};
use crate::Cluster;
use crate::jobs::array_throttle;
use crate::nodes::NodeTable;
use crate::nodes::node::Preemptibility;
use crate::policy::limits::PolicyCheck;
use crate::queue::fairshare::Association;
use crate::queue::iter::{Candidate, QueueIter};

/// How many jobs are booked in each partition. Beyond that, only each association's first job is.
pub const BOOKINGS_MAX: usize = 200;

/// What the cluster keeps between slices and between passes.
pub struct BackfillState {
    /// Whether anything has happened since the last pass began.
    pub is_outdated: bool,
    /// The pass that is under way.
    pass: Option<BackfillPass>,
    /// The bookings of the last pass that was completed.
    pub bookings: Bookings,
}

impl BackfillState {
    pub fn new() -> Self {
        Self {
            is_outdated: true,
            pass: None,
            bookings: Bookings::default(),
        }
    }

    /// Abandons the pass that is under way, and asks for a new one.
    pub fn restart(&mut self) {
        self.pass = None;
        self.is_outdated = true;
    }
}

/// The starts that a pass has planned.
#[derive(Default)]
pub struct Bookings {
    /// In order of rank. An array has one booking for each of its next tasks.
    pub all: Vec<Booking>,
    by_job: HashMap<JobId, JobBookings>,
}

struct JobBookings {
    /// The index of the job's first booking.
    first: usize,
    count: u32,
}

impl Bookings {
    /// Returns a job's booking, or that of an array's next task.
    pub fn first_of(&self, job: JobId) -> Option<&Booking> {
        Some(&self.all[self.by_job.get(&job)?.first])
    }

    fn count_of(&self, job: JobId) -> u32 {
        self.by_job.get(&job).map_or(0, |bookings| bookings.count)
    }

    fn add(&mut self, booking: Booking) {
        let none_yet = JobBookings {
            first: self.all.len(),
            count: 0,
        };
        self.by_job.entry(booking.job).or_insert(none_yet).count += 1;
        self.all.push(booking);
    }
}

/// What a pass has booked in one partition, apart from preemptions.
#[derive(Clone, Default)]
struct PartitionDepth {
    bookings: usize,
    associations: BTreeSet<Association>,
}

/// What the backfill pass decides for one job.
enum Decision {
    Start(Allocation),
    Book(Booking, FollowUp),
    /// No start was found for it, so the cause is recorded for its pending reason.
    NoStart,
    Skip,
}

/// What the pass visits because a job was booked.
enum FollowUp {
    Nothing,
    NextInBucket,
    /// The same array again.
    NextTask,
}

struct BackfillPass {
    candidates: QueueIter,
    plan: Plan,
    bookings: Bookings,
    depths: Vec<PartitionDepth>,
    bookings_by_user: HashMap<Uid, u32>,
    licenses: AwaitedLicenses,
}

impl BackfillPass {
    fn new(cluster: &Cluster, candidates: QueueIter, now: Timestamp) -> Self {
        Self {
            candidates,
            plan: Plan::new(cluster.topology(), now.as_millisecond()),
            bookings: Bookings::default(),
            depths: vec![PartitionDepth::default(); cluster.partitions.len()],
            bookings_by_user: HashMap::new(),
            licenses: AwaitedLicenses::default(),
        }
    }

    fn decide(&mut self, cluster: &Cluster, candidate: Candidate, now: Timestamp) -> Decision {
        let spec = &cluster.jobs[candidate.id()].spec;
        let partition = candidate.partition;
        let is_protected = candidate.rank.is_protected;
        let policy = cluster.policy_check();
        let Some(eligibility) = policy.eligibility(spec, partition, now) else {
            return Decision::NoStart;
        };
        let could_start = || cluster.topology().obstacle(spec, now).is_none();
        if policy.start_blocker(spec, partition, now).is_some()
            || self.licenses.must_wait(cluster, &spec.request, could_start)
        {
            return Decision::Skip;
        }

        let now_ms = now.as_millisecond();
        let may_fit = !is_protected || self.may_fit_in_gap(&eligibility, partition, now_ms);
        let fit = if may_fit && let Some(shares) = self.plan.fit_now(&eligibility, now_ms) {
            Some((eligibility, shares))
        } else {
            self.plan.fit_now_shortened(eligibility, now_ms)
        };
        if let Some((eligibility, shares)) = fit {
            if !policy.allows_shares(spec, partition, &shares, now) {
                return Decision::Skip;
            }
            if is_protected {
                self.plan.occupy(&eligibility, now_ms, &shares);
            }
            return Decision::Start(start::new_allocation(
                &eligibility,
                shares,
                &cluster.fairshare,
                now,
            ));
        }

        // A preemptible job only fills gaps, and is never booked.
        if !is_protected {
            return Decision::Skip;
        }
        self.decide_booking(cluster, &eligibility, candidate, may_fit, now)
    }

    /// Returns false if the job certainly cannot start now without delaying a booking.
    fn may_fit_in_gap(&mut self, eligibility: &Eligibility, partition: usize, now: Millis) -> bool {
        let minimum = NodeMinimum::of(eligibility.request);
        eligibility.end(now)
            <= self
                .plan
                .gap_end(eligibility.topology, partition, minimum, now)
    }

    /// Stops visiting a partition whose bookings are used up, unless some job could still start
    /// now.
    fn close_unless_gap(&mut self, topology: Topology, partition: usize, now: Millis) {
        let gap_end = self
            .plan
            .gap_end(topology, partition, NodeMinimum::ONE_CPU, now);
        self.candidates.is_open[partition] = topology.settings.backfill && gap_end > now;
    }

    /// Decides for a protected job that cannot start now.
    fn decide_booking(
        &mut self,
        cluster: &Cluster,
        eligibility: &Eligibility,
        candidate: Candidate,
        may_fit: bool,
        now: Timestamp,
    ) -> Decision {
        let job = &cluster.jobs[candidate.id()];
        let spec = &job.spec;
        let partition = candidate.partition;
        let policy = cluster.policy_check();
        let now_ms = now.as_millisecond();

        // An array is booked once for each task. Nodes must not be kept, nor jobs preempted, for
        // more of a user's jobs than may run at once.
        let unbooked_tasks = cluster
            .jobs
            .startable_tasks(job)
            .min(cluster.jobs_licensed(&spec.request))
            .saturating_sub(self.bookings.count_of(job.id));
        let user_bookings = self
            .bookings_by_user
            .get(&spec.owner.uid)
            .copied()
            .unwrap_or(0);
        if unbooked_tasks == 0 || user_bookings >= policy.jobs_allowed(spec, partition, now) {
            return Decision::Skip;
        }

        let depth = &self.depths[partition];
        let is_within_depth = depth.bookings < BOOKINGS_MAX;
        let association = cluster.fairshare.association_of(spec);
        let booking = if may_fit
            && let Some(shares) =
                preemption::fit_by_preempting(&self.plan, eligibility, &cluster.jobs, now_ms)
        {
            preemption_booking(eligibility, candidate, shares, now_ms)
        } else if is_within_depth
            || association.is_some_and(|association| !depth.associations.contains(&association))
        {
            let Some(booking) = earliest_booking(&self.plan, policy, spec, candidate, now) else {
                return Decision::NoStart;
            };
            self.depths[partition].count(booking, association)
        } else {
            self.close_unless_gap(eligibility.topology, partition, now_ms);
            return Decision::Skip;
        };
        if !policy.allows_shares(spec, booking.partition, &booking.shares, now) {
            return Decision::NoStart;
        }

        let follow_up = if !is_within_depth && booking.kind != BookingKind::Preemption {
            FollowUp::Nothing
        } else if unbooked_tasks == 1 {
            FollowUp::NextInBucket
        } else {
            FollowUp::NextTask
        };
        Decision::Book(booking, follow_up)
    }
}

impl PartitionDepth {
    /// Counts a booking and returns it, marked as partial if it is beyond [`BOOKINGS_MAX`].
    fn count(&mut self, mut booking: Booking, association: Option<Association>) -> Booking {
        if self.bookings >= BOOKINGS_MAX && booking.kind == BookingKind::Whole {
            booking.kind = BookingKind::Partial;
        }
        self.bookings += 1;
        if let Some(association) = association {
            self.associations.insert(association);
        }
        booking
    }
}

fn preemption_booking(
    eligibility: &Eligibility,
    candidate: Candidate,
    shares: Vec<NodeShare>,
    now: Millis,
) -> Booking {
    let grace_ms = eligibility.topology.settings.preempt_grace_s as Millis * 1000;
    Booking {
        job: candidate.id(),
        partition: candidate.partition,
        start: now + grace_ms,
        shares,
        kind: BookingKind::Preemption,
    }
}

/// Returns the job's earliest booking in any of its partitions that gives it the candidate's rank.
fn earliest_booking(
    plan: &Plan,
    policy: PolicyCheck,
    spec: &Spec,
    candidate: Candidate,
    now: Timestamp,
) -> Option<Booking> {
    let partitions = policy.topology.partitions;
    let tier = |partition: usize| {
        let config = &partitions[partition].config;
        (config.priority, config.preemptible)
    };
    // The candidate's own partition has been checked against the policy already.
    let is_allowed = |partition: usize| {
        partition == candidate.partition || policy.start_blocker(spec, partition, now).is_none()
    };

    partitions
        .requested_positions(&spec.request)
        .filter(|&partition| tier(partition) == tier(candidate.partition) && is_allowed(partition))
        .filter_map(|partition| {
            let eligibility = policy.eligibility(spec, partition, now)?;
            plan.earliest_booking(
                &eligibility,
                candidate.id(),
                partition,
                now.as_millisecond(),
            )
        })
        .min_by_key(|booking| booking.start)
}

impl Cluster {
    /// Returns whether the bookings may be out of date.
    pub fn wants_backfill(&self) -> bool {
        self.backfill.is_outdated || self.backfill.pass.is_some()
    }

    /// Starts or continues a backfill pass, and returns whether the pass is complete.
    ///
    /// `should_pause` is asked after each job whether this slice is over.
    pub fn backfill(&mut self, now: Timestamp, mut should_pause: impl FnMut() -> bool) -> bool {
        let mut pass = match self.backfill.pass.take() {
            Some(pass) => pass,
            None => {
                self.backfill.is_outdated = false;
                if self.queue.is_empty() {
                    self.backfill.bookings = Bookings::default();
                    return true;
                }
                let candidates = dispatch::begin_pass(self, now);
                BackfillPass::new(self, candidates, now)
            }
        };

        while let Some(candidate) = pass.candidates.next(self.ranker(), now) {
            if !array_throttle::dequeue_if_throttled(
                self,
                candidate.id(),
                &mut pass.candidates,
                now,
            ) {
                backfill_job(self, candidate, &mut pass, now);
            }
            if should_pause() {
                self.backfill.pass = Some(pass);
                return false;
            }
        }
        self.backfill.bookings = pass.bookings;
        true
    }
}

fn backfill_job(
    cluster: &mut Cluster,
    candidate: Candidate,
    pass: &mut BackfillPass,
    now: Timestamp,
) {
    let id = candidate.id();
    let decision = pass.decide(cluster, candidate, now);
    let spec = &cluster.jobs[id].spec;
    if matches!(decision, Decision::NoStart | Decision::Book(..)) {
        let obstacle = cluster.topology().obstacle(spec, now);
        cluster.queue.set_obstacle(spec, obstacle);
    }

    match decision {
        Decision::Skip | Decision::NoStart => {}
        Decision::Start(allocation) => {
            start::start_job(cluster, candidate, allocation, &mut pass.candidates)
        }
        Decision::Book(booking, follow_up) => {
            pass.plan
                .book(cluster.topology(), spec, &booking, now.as_millisecond());
            *pass.bookings_by_user.entry(spec.owner.uid).or_default() += 1;
            if booking.kind == BookingKind::Preemption {
                preemption::preempt_for(cluster, &booking, &pass.plan, now);
            }
            pass.bookings.add(booking);

            match follow_up {
                FollowUp::Nothing => {}
                FollowUp::NextTask => pass.candidates.repeat(cluster.ranker(), candidate, now),
                FollowUp::NextInBucket => {
                    if let Some(next) = cluster.queue.next_in_bucket(&cluster.jobs[id]) {
                        pass.candidates.include(cluster.ranker(), next, now);
                    }
                }
            }
        }
    }
}

/// Returns whether a pass could start or preempt anything, and not only book.
pub fn has_spare_cpus(nodes: &NodeTable) -> bool {
    nodes
        .iter()
        .any(|node| node.in_service() && node.free_keeping(Preemptibility::Protected).cpus > 0)
}
