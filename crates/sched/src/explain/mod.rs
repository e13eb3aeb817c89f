//! Explains why a job is pending, and what would let it start. Nothing here changes the cluster.
//!
//! | module | answers |
//! | --- | --- |
//! | this one | what `squeue` and `turno why` show of a pending job |
//! | `queue_position` | which nodes suit the job, and which bookings are in its way |
//! | `jobs_ahead` | how many jobs go first, and why |
//! | `suggest` | which smaller request would start now |
//! | `test_only` | when a job would start if it were submitted now |

mod jobs_ahead;
pub mod queue_position;
mod suggest;
mod test_only;

use jiff::Timestamp;
use turno_model::accounting::{Estimate, Priority};
use turno_model::dependency::Condition;
use turno_model::ids::JobId;
use turno_model::job::{Hold, Job, JobState, Reason};
use turno_model::policy::Violation;
use turno_model::reservation::Reservation;

pub use self::jobs_ahead::AHEAD_MAX;
use self::queue_position::QueuePosition;
use crate::jobs::Wait;
use crate::jobs::dependencies::evaluate::Verdict;
use crate::pilots::outlook;
use crate::scheduling::plan::BookingKind;
use crate::scheduling::{admission, partition_rules};
use crate::{Cluster, PilotOutlook};

/// How many of a dependency's conditions a listing evaluates. A listing of many jobs with thousands
/// each would hold up the event loop.
const LISTED_CONDITIONS_MAX: usize = 64;

/// What every listing shows of a pending job.
#[derive(Clone, Debug)]
pub struct PendingStatus {
    pub reason: Reason,
    /// The job's priority in each of its partitions. Empty if it is held, or waits for a time or a
    /// dependency.
    pub priorities: Vec<Priority>,
    /// When and where it is planned to start.
    pub estimate: Option<Estimate>,
    /// The conditions that are not met, as Slurm prints them.
    pub dependency: Option<String>,
}

/// All that `turno why` says of a pending job.
pub struct Diagnosis {
    /// What listings show of the job.
    pub status: PendingStatus,
    /// Why it could never run on the cluster as that is now configured.
    pub never_fits: Option<String>,
    /// The policy's rule that keeps it from starting, or will.
    pub start_blocker: Option<Violation>,
    /// The conditions of its dependency that are not met.
    pub unmet: Vec<UnmetDependency>,
    /// The licences of which too few are free for it.
    pub missing_licenses: Vec<String>,
    /// How many tasks of its array are running.
    pub tasks_running: u32,
    /// The reservation that it names, and whether its owner may still use that.
    pub reservation: Option<(Reservation, bool)>,
    /// Its position against other jobs, if it competes for nodes.
    pub queue_position: Option<QueuePosition>,
    /// Its owner's pilots in each of its partitions that Slurm backs, if it competes for nodes.
    pub pilots: Vec<PilotOutlook>,
}

/// A condition of a job's dependency that is not met.
pub struct UnmetDependency {
    pub condition: Condition,
    /// Whether it can never be met.
    pub never: bool,
    /// The job that the condition waits for.
    pub job: JobId,
}

impl Cluster {
    /// Returns what listings show of a job, or `None` unless it is pending.
    pub fn pending_status(&self, job: &Job, now: Timestamp) -> Option<PendingStatus> {
        let mut reason = pending_reason(self, job)?;
        let waits_for_nodes = matches!(
            reason,
            Reason::Resources | Reason::Priority | Reason::ReqNodeNotAvail
        );
        if waits_for_nodes
            && self
                .policy_check()
                .start_blocker_everywhere(&job.spec, now)
                .is_some()
        {
            reason = Reason::PolicyLimit;
        }
        Some(PendingStatus {
            reason,
            priorities: priorities(self, job, now),
            estimate: estimate(self, job),
            dependency: describe_dependency(self, job, now),
        })
    }

    /// Returns all that is known about why a job is pending, or `None` if it is not.
    pub fn diagnose(&self, job: &Job, now: Timestamp) -> Option<Diagnosis> {
        let spec = &job.spec;
        let topology = self.topology();
        let mut status = self.pending_status(job, now)?;
        let is_competing = self.jobs.queued(job.id).is_some()
            && !matches!(
                status.reason,
                Reason::JobArrayTaskLimit
                    | Reason::PolicyLimit
                    | Reason::Licenses
                    | Reason::PartitionDown
                    | Reason::PartitionInactive
            );

        let mut position = None;
        let mut pilots = Vec::new();
        if is_competing {
            // A pass may not have come as far as this job.
            if !self.partitions.are_all_slurm_backed(&spec.request)
                && let Some(obstacle) = topology.obstacle(spec, now)
            {
                status.reason = obstacle;
            }
            position = Some(QueuePosition::of(self, job, now));
            pilots = outlook::for_job(self, spec, now);
        }

        let reservation = spec
            .reservation
            .as_ref()
            .and_then(|name| self.reservations.named(name));
        let is_usable = topology.usable_reservation(spec).is_some();
        Some(Diagnosis {
            status,
            never_fits: admission::check_fits(topology, spec)
                .err()
                .map(|refusal| refusal.to_string()),
            start_blocker: self.policy_check().start_blocker_everywhere(spec, now),
            unmet: unmet_dependencies(self, job, now),
            missing_licenses: self.missing_licenses(&spec.request).cloned().collect(),
            tasks_running: self.jobs.array(spec.id).map_or(0, |array| array.running),
            reservation: reservation.map(|reservation| (reservation.clone(), is_usable)),
            queue_position: position,
            pilots,
        })
    }
}

/// Returns why a job is pending as of the last pass, without a look at the policy.
pub fn pending_reason(cluster: &Cluster, job: &Job) -> Option<Reason> {
    if job.status.state != JobState::Pending {
        return None;
    }
    let reason = match (job.status.hold, cluster.jobs.wait(job.id)) {
        (Some(Hold::User | Hold::Restore), _) => Reason::JobHeldUser,
        (Some(Hold::Admin), _) => Reason::JobHeldAdmin,
        (Some(Hold::Directory), _) => Reason::JobHeldDirectory,
        (None, Some(Wait::Dependency { .. })) => Reason::Dependency,
        (None, Some(Wait::Unsatisfiable)) => Reason::DependencyNeverSatisfied,
        (None, Some(Wait::Begin(_))) => Reason::BeginTime,
        (None, Some(Wait::Throttle) | None) => reason_of_eligible_job(cluster, job),
    };
    Some(reason)
}

fn reason_of_eligible_job(cluster: &Cluster, job: &Job) -> Reason {
    let spec = &job.spec;
    if cluster.jobs.is_throttled(spec) {
        return Reason::JobArrayTaskLimit;
    }
    if let Some(reason) = partition_rules::obstacle(cluster.topology(), spec) {
        return reason;
    }
    if cluster.jobs_licensed(&spec.request) == 0 {
        return Reason::Licenses;
    }
    // A job that waits for pilots waits for resources, even while its partitions have no node.
    if cluster.next_to_start.contains(&job.id)
        || cluster.partitions.are_all_slurm_backed(&spec.request)
    {
        return Reason::Resources;
    }
    if cluster
        .partitions
        .requested(&spec.request)
        .all(|partition| partition.nodes_in_service == 0)
    {
        return Reason::ReqNodeNotAvail;
    }
    cluster.queue.obstacle(spec).unwrap_or(Reason::Priority)
}

fn priorities(cluster: &Cluster, job: &Job, now: Timestamp) -> Vec<Priority> {
    let is_eligible = job.status.hold.is_none()
        && matches!(cluster.jobs.wait(job.id), None | Some(Wait::Throttle));
    if !is_eligible {
        return Vec::new();
    }
    let ranker = cluster.ranker();
    cluster
        .partitions
        .requested_positions(&job.spec.request)
        .map(|partition| ranker.priority(job, partition, now))
        .collect()
}

/// Returns the job's planned start, if it is still queued and every job ahead of it is booked too.
fn estimate(cluster: &Cluster, job: &Job) -> Option<Estimate> {
    let booking = cluster.backfill.bookings.first_of(job.id)?;
    if booking.kind == BookingKind::Partial || cluster.jobs.queued(job.id).is_none() {
        return None;
    }
    booking.estimate(&cluster.nodes)
}

/// Returns the verdict on one of the job's conditions. For an array, it is that of its first task.
fn verdict(cluster: &Cluster, job: &Job, condition: &Condition, now: Timestamp) -> Verdict {
    let index = job.status.tasks.as_ref().and_then(|tasks| tasks.first());
    cluster
        .dependencies
        .evaluator(&cluster.jobs)
        .verdict(condition, job, index, now)
}

/// Returns the conditions that are not met, as Slurm prints them.
fn describe_dependency(cluster: &Cluster, job: &Job, now: Timestamp) -> Option<String> {
    let dependency = job.unmet_dependency()?;
    let mut parts = Vec::new();
    for condition in dependency.conditions.iter().take(LISTED_CONDITIONS_MAX) {
        match verdict(cluster, job, condition, now) {
            Verdict::Met => {}
            Verdict::NotYet => parts.push(format!("{condition}(unfulfilled)")),
            Verdict::Never => parts.push(format!("{condition}(failed)")),
        }
    }
    if dependency.conditions.len() > LISTED_CONDITIONS_MAX {
        parts.push("...".to_owned());
    }
    Some(parts.join(dependency.separator()))
}

fn unmet_dependencies(cluster: &Cluster, job: &Job, now: Timestamp) -> Vec<UnmetDependency> {
    let Some(dependency) = job.unmet_dependency() else {
        return Vec::new();
    };
    let mut unmet = Vec::new();
    for condition in &dependency.conditions {
        let verdict = verdict(cluster, job, condition, now);
        if verdict == Verdict::Met {
            continue;
        }
        let target = match condition {
            Condition::After(_, id, _) => *id,
            Condition::Singleton => cluster
                .dependencies
                .earlier_with_same_name(&job.spec)
                .unwrap_or_default(),
        };
        unmet.push(UnmetDependency {
            condition: condition.clone(),
            never: verdict == Verdict::Never,
            job: target,
        });
    }
    unmet
}
