//! The two ends of a job's life: its submission, and its end or return to the queue.

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::job::{Ended, Hold, Job, JobEvent, JobState, JobStatus};
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::spec::Spec;

use super::directory_holds::directory_hold;
use super::eviction::may_run_again;
use super::indexes;
use crate::scheduling::admission;
use crate::{Cluster, Refusal};

impl Cluster {
    /// Gives a new job its id and queues it, unless it could never run.
    pub fn submit(
        &mut self,
        mut spec: Spec,
        hold: Option<Hold>,
        now: Timestamp,
    ) -> Result<JobId, Refusal> {
        admission::check_new_job(self.topology(), &self.jobs, &self.dependencies, &spec)?;

        let id = self.jobs.take_id();
        spec.id = id;
        spec.submitted = now;
        let status = JobStatus {
            tasks: spec.array.as_ref().map(|array| array.indices.clone()),
            hold: hold.or(directory_hold(&self.held_users, &spec)),
            ..JobStatus::default()
        };
        let spec = self.jobs.recent_specs.intern(spec);

        self.effects.submitted.push(spec.clone());
        self.effects.changed.insert(id);
        indexes::add_job(self, Job { id, spec, status }, now);
        Ok(id)
    }
}

/// Ends a job for good.
pub(super) fn end_job(cluster: &mut Cluster, id: JobId, outcome: Outcome, at: Timestamp) {
    let (mut job, mut ended) = remove_and_charge(cluster, id, outcome, at);
    if let Some(cause) = &job.status.policy_cancel_reason {
        ended.outcome.cause = Some(cause.clone());
    }
    job.status.state = JobState::Ended(Box::new(ended));
    cluster.effects.changed.remove(&id);
    notify(cluster, &job, JobEvent::Ended);
    cluster.dependencies.note_progress(&job);

    let submission = job.spec.id;
    let is_last = cluster
        .jobs
        .array(submission)
        .is_none_or(|array| array.jobs.is_empty());
    if is_last {
        if cluster.jobs.arrays.remove(&submission).is_some() {
            notify(cluster, &job, JobEvent::ArrayEnded);
        }
        cluster.effects.closed.push(job.spec.clone());
    }
    cluster.effects.ended.push(job);
}

/// Ends a pending job that can no longer finish by its deadline, and returns whether it did.
pub fn end_if_too_late(cluster: &mut Cluster, id: JobId, now: Timestamp) -> bool {
    let latest_start = cluster.jobs[id].spec.request.latest_start;
    let is_too_late = latest_start.is_some_and(|latest| latest <= now);
    if is_too_late {
        let cause = "it could not start in time to end by its --deadline";
        end_job(cluster, id, Outcome::failed(Ending::Deadline, cause), now);
    }
    is_too_late
}

/// Returns an evicted job to the queue, or ends it if it may not run again.
pub(super) fn requeue_or_end(cluster: &mut Cluster, id: JobId, outcome: Outcome, now: Timestamp) {
    if !may_run_again(&cluster.jobs[id], outcome.ending) {
        end_job(cluster, id, outcome, now);
        return;
    }

    let (mut job, ended) = remove_and_charge(cluster, id, outcome, now);
    let has_run = !ended.never_began;
    job.status.earlier_runs.push(ended);
    job.status.hold = job
        .status
        .hold
        .or(directory_hold(&cluster.held_users, &job.spec));

    cluster.effects.changed.insert(id);
    if has_run {
        notify(cluster, &job, JobEvent::Requeued);
    }
    indexes::add_job(cluster, job, now);
}

/// Removes a job and charges its owner for its run. Returns it with the record of that run.
fn remove_and_charge(
    cluster: &mut Cluster,
    id: JobId,
    outcome: Outcome,
    at: Timestamp,
) -> (Job, Ended) {
    let mut job = indexes::remove_job(cluster, id);
    let mut ended = Ended {
        allocation: None,
        at,
        outcome,
        steps: 0,
        steps_usage: Usage::default(),
        steps_status: 0,
        never_began: false,
    };
    let JobState::Running(mut running) = std::mem::take(&mut job.status.state) else {
        return (job, ended);
    };

    running.end_suspension(at);
    cluster
        .fairshare
        .end_run(id, running.allocation.counted_from(at).min(at), at);
    cluster
        .usage
        .charge(&job.spec, &running.allocation, at, &cluster.zone);
    let owner = &job.spec.owner.name;
    if !cluster.effects.charged_users.contains(owner) {
        cluster.effects.charged_users.insert(owner.clone());
    }

    ended.steps = running.steps_started;
    ended.steps_usage = running.steps_usage;
    ended.steps_status = running.steps_status;
    ended.never_began = running.never_began;
    ended.allocation = Some(running.allocation);
    (job, ended)
}

/// Records an ordinary event of a job, if anyone may want to be notified of it.
pub fn notify(cluster: &mut Cluster, job: &Job, event: JobEvent) {
    if cluster.notify_all || !job.spec.mail_on.is_empty() {
        cluster.effects.notify(job, event);
    }
}
