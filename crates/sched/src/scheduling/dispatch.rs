//! Runs due timers, and the quick pass that follows every event.
//!
//! The quick pass starts jobs in order of rank. A job that must wait keeps later jobs off the nodes
//! that it could use, though they may still start elsewhere. Only `backfill` starts them on those
//! nodes.

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::job::{Allocation, JobState};
use turno_model::spec::Spec;

use super::eligibility::Topology;
use super::licenses::AwaitedLicenses;
use super::start;
use crate::Cluster;
use crate::jobs::dependencies::review;
use crate::jobs::{array_throttle, eviction, indexes, lifecycle, time_limit};
use crate::nodes::capacity::Capacity;
use crate::nodes::{outage, reservations};
use crate::queue::iter::{Candidate, QueueIter};
use crate::queue::priority::Scorer;

/// How many waiting buckets a quick pass looks past in each partition. The backfill pass handles
/// the rest.
const PASS_DEPTH_MAX: usize = 32;
/// How many nodes one pass may look at to start jobs, before it lets other events in.
const PASS_WORK_MAX: usize = 300_000;

/// What the quick pass decides for one job.
enum Decision {
    Start(Allocation),
    /// It waits for the nodes at these positions.
    Wait(Vec<usize>),
    /// The policy or a licence blocks it, so it keeps no other job off any node.
    Skip,
}

struct QuickPass {
    candidates: QueueIter,
    /// For each node, whether a job that was already visited waits for it.
    is_awaited: Vec<bool>,
    /// For each partition, how many buckets were found waiting.
    waiting_buckets: Vec<usize>,
    licenses: AwaitedLicenses,
}

impl QuickPass {
    fn decide(
        &mut self,
        cluster: &Cluster,
        spec: &Spec,
        partition: usize,
        now: Timestamp,
    ) -> Decision {
        let policy = cluster.policy_check();
        let could_start = || cluster.topology().obstacle(spec, now).is_none();
        if policy.start_blocker(spec, partition, now).is_some()
            || self.licenses.must_wait(cluster, &spec.request, could_start)
        {
            // The backfill pass handles the rest of a long list of blocked jobs.
            if let Some(association) = cluster.fairshare.association_of(spec) {
                self.candidates.note_blocked(association, PASS_DEPTH_MAX);
            }
            return Decision::Skip;
        }
        let Some(eligibility) = policy.eligibility(spec, partition, now) else {
            return Decision::Wait(Vec::new());
        };

        let now_ms = now.as_millisecond();
        let free = |position: usize| {
            if self.is_awaited[position] {
                Capacity::default()
            } else {
                eligibility.free_now(position, now_ms)
            }
        };
        let Some(shares) = eligibility.place_now(now_ms, free) else {
            // This includes nodes that a reservation keeps the job off for now. It is booked on
            // them for later, and only backfill may start jobs before a booking.
            let awaited = eligibility.awaited_nodes(|position| {
                eligibility.ends_in_time(eligibility.node(position), now_ms)
            });
            return Decision::Wait(awaited);
        };

        if !policy.allows_shares(spec, partition, &shares, now) {
            return Decision::Skip;
        }
        Decision::Start(start::new_allocation(
            &eligibility,
            shares,
            &cluster.fairshare,
            now,
        ))
    }

    /// Keeps later jobs off the nodes that a job waits for, and closes its partition if that leaves
    /// no node there.
    fn keep_nodes(&mut self, topology: Topology, candidate: Candidate, awaited: &[usize]) {
        let partition = candidate.partition;
        let all = &topology.partitions[partition].nodes;
        self.waiting_buckets[partition] += 1;

        // The buckets beyond the depth are not visited, so they may be waiting for any node.
        let kept = if self.waiting_buckets[partition] < PASS_DEPTH_MAX {
            awaited
        } else {
            all
        };
        for &position in kept {
            self.is_awaited[position] = true;
        }
        self.candidates.is_open[partition] = all
            .iter()
            .any(|&position| topology.nodes[position].in_service() && !self.is_awaited[position]);
    }
}

impl Cluster {
    /// Returns when [`Self::dispatch`] will next have work, if no other event comes first.
    pub fn next_wake(&self) -> Option<Timestamp> {
        if self.needs_pass || self.dependencies.needs_review() {
            return Some(Timestamp::MIN);
        }
        let deadlines = [
            self.timers.earliest(),
            self.reservations.next_change(),
            self.nodes.next_outage_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Asks for another pass over the queue, since time alone changes priorities.
    pub fn request_pass(&mut self) {
        self.needs_pass |= !self.queue.is_empty();
    }

    /// Does everything that is due, and starts the jobs that are next in the queue.
    pub fn dispatch(&mut self, now: Timestamp) {
        if self
            .nodes
            .next_outage_deadline()
            .is_some_and(|at| at <= now)
        {
            outage::handle_outage_deadlines(self, now);
        }
        while let Some(id) = self.timers.pop_due(now) {
            handle_timer(self, id, now);
        }
        if self.reservations.next_change().is_some_and(|at| at <= now) {
            reservations::refresh_reservations(self, now);
        }
        review::review_dependencies(self, now);

        if self.needs_pass {
            self.next_to_start.clear();
            let is_finished = self.queue.is_empty() || run_quick_pass(self, now);
            self.needs_pass = !is_finished;
            self.backfill.is_outdated = true;
        }
    }
}

fn handle_timer(cluster: &mut Cluster, id: JobId, now: Timestamp) {
    let Some(job) = cluster.jobs.get(id) else {
        return;
    };
    if job.status.state == JobState::Pending {
        if lifecycle::end_if_too_late(cluster, id, now) {
            return;
        }
        // Its wait has run out. Adding it again finds what it waits for now, if anything.
        let job = indexes::remove_job(cluster, id);
        indexes::add_job(cluster, job, now);
        return;
    }

    eviction::enforce_eviction(cluster, id, now);
    if let Some(job) = cluster.jobs.get_mut(id) {
        time_limit::send_due_warning(job, &mut cluster.timers, &mut cluster.effects, now);
    }
    outage::stop_awaiting_silent_nodes(cluster, id, now);
}

/// Brings the queue's order up to date, and returns an iterator over the partitions that start
/// jobs and have a node in service.
pub(super) fn begin_pass(cluster: &mut Cluster, now: Timestamp) -> QueueIter {
    cluster.fairshare.refresh(now);
    let scorer = Scorer::new(&cluster.settings, &cluster.partitions, &cluster.nodes);
    cluster
        .queue
        .advance_age(&cluster.jobs, scorer, &mut cluster.fairshare, now);

    let is_open = cluster
        .partitions
        .iter()
        .map(|partition| partition.nodes_in_service > 0 && partition.config.state.starts_jobs())
        .collect();
    QueueIter::new(cluster.ranker(), is_open, now)
}

/// Runs the quick pass. Returns false if it stopped early to let other events in.
fn run_quick_pass(cluster: &mut Cluster, now: Timestamp) -> bool {
    let mut pass = QuickPass {
        candidates: begin_pass(cluster, now),
        is_awaited: vec![false; cluster.nodes.len()],
        waiting_buckets: vec![0; cluster.partitions.len()],
        licenses: AwaitedLicenses::default(),
    };
    let mut work = 0;
    while let Some(candidate) = pass.candidates.next(cluster.ranker(), now) {
        let id = candidate.id();
        if array_throttle::dequeue_if_throttled(cluster, id, &mut pass.candidates, now) {
            continue;
        }

        let spec = &cluster.jobs[id].spec;
        match pass.decide(cluster, spec, candidate.partition, now) {
            Decision::Skip => {}
            Decision::Start(allocation) => {
                start::start_job(cluster, candidate, allocation, &mut pass.candidates);
                work += cluster.nodes.len().max(100);
                if work > PASS_WORK_MAX {
                    return false;
                }
            }
            Decision::Wait(awaited) => {
                let obstacle = cluster.topology().obstacle(spec, now);
                cluster.queue.set_obstacle(spec, obstacle);
                if obstacle.is_none() && awaited.iter().any(|&position| !pass.is_awaited[position])
                {
                    cluster.next_to_start.push(id);
                }
                pass.keep_nodes(cluster.topology(), candidate, &awaited);
            }
        }
    }
    true
}
