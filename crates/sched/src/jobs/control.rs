//! What users do to a job that has not ended: cancel, signal, hold, release, requeue and update.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turno_model::array::Indices;
use turno_model::ids::{JobId, StepId};
use turno_model::job::{Hold, Job, JobState, JobStatus};
use turno_model::limits::RESTARTS_MAX;
use turno_model::link::Signal;
use turno_model::outcome::{Ending, Outcome};
use turno_model::spec::{Program, Spec};
use turno_model::submission::SignalScope;

use super::{eviction, indexes, lifecycle, time_limit};
use crate::scheduling::admission;
use crate::{Cluster, NodeCommand, Refusal};

/// How long a requeued job keeps running. A job may requeue itself, and its `scontrol` must get the
/// answer before it is stopped.
const REQUEUE_DELAY: Duration = Duration::from_millis(500);

/// Why a job cannot be requeued. Each variant holds the job's label.
#[derive(Debug, thiserror::Error)]
pub enum RequeueError {
    #[error("job {0} is cancelled; submit it again")]
    Cancelled(String),
    #[error("job {0} belongs to an srun or salloc, which cannot run it twice; start it again")]
    Interactive(String),
    #[error("job {0} has --no-requeue; `scontrol update JobId={0} Requeue=1` lifts that")]
    NoRequeue(String),
    #[error("job {0} has lost a part on one of its nodes and is ending; submit it again")]
    LostPart(String),
    #[error("job {0} has reached the limit of {RESTARTS_MAX} restarts; submit it again")]
    TooManyRestarts(String),
}

impl Cluster {
    /// Returns the id of a record that holds only these `tasks` of an array's record, and creates
    /// it if necessary. Returns `None` if the record has none of them.
    pub fn split_array(&mut self, id: JobId, tasks: &Indices, now: Timestamp) -> Option<JobId> {
        let job = self.jobs.get_mut(id)?;
        let rest = job.status.tasks.as_mut()?;
        let chosen = rest.remove_common(tasks);
        if rest.is_empty() {
            *rest = chosen;
            return Some(id);
        }
        if chosen.is_empty() {
            return None;
        }

        let spec = job.spec.clone();
        self.usage
            .count_pending(&spec, &self.fairshare, -i64::from(chosen.len()));
        let status = JobStatus {
            tasks: Some(chosen),
            ..job.status.clone()
        };
        let new_id = self.jobs.take_id();
        self.effects.changed.extend([id, new_id]);
        indexes::add_job(
            self,
            Job {
                id: new_id,
                spec,
                status,
            },
            now,
        );
        Some(new_id)
    }

    /// Cancels a job, or only `tasks` of a pending array.
    ///
    /// A running job ends only when its node reports that it has stopped.
    pub fn cancel(&mut self, id: JobId, tasks: Option<&Indices>, by: &str, now: Timestamp) {
        let Some(id) = record_for(self, id, tasks, now) else {
            return;
        };
        let Some(job) = self.jobs.get_mut(id) else {
            return;
        };
        if job.status.cancelled_by.is_some() {
            return;
        }

        job.status.cancelled_by = Some(by.to_owned());
        self.effects.changed.insert(id);
        if job.running().is_some() {
            self.timers.review_if_silent(job);
            eviction::stop_job(self, id, now);
        } else {
            lifecycle::end_job(self, id, Outcome::cancelled(), now);
        }
    }

    /// Sends a signal to a running job, and returns whether it has any process within `scope`.
    pub fn signal(&mut self, id: JobId, number: u8, scope: SignalScope) -> bool {
        let Some(job) = self.jobs.get(id) else {
            return false;
        };
        let Some(running) = job.running() else {
            return false;
        };

        let mut is_sent = false;
        for &step in &running.live_steps {
            let is_main = step == StepId::Main;
            let main_program = is_main.then_some(job.spec.task.program);
            let whole_tree = match (scope, main_program) {
                (_, Some(Program::Nothing)) | (SignalScope::Steps, Some(Program::Script(_))) => {
                    continue;
                }
                (SignalScope::Script, Some(Program::Script(_))) => false,
                (SignalScope::Script, _) => continue,
                (SignalScope::Everything | SignalScope::Steps, _) => true,
            };
            for node in running.nodes_awaited(step) {
                // The main step has processes only on the first node.
                if is_main && node != running.allocation.first_node() {
                    continue;
                }
                let signal = Signal { number, whole_tree };
                self.effects
                    .send(node, NodeCommand::Signal(job.run_id(step), signal));
                is_sent = true;
            }
        }
        is_sent
    }

    /// Sends a signal to all processes of one step, and returns whether that step is running.
    pub fn signal_step(&mut self, id: JobId, step: u32, number: u8) -> bool {
        let Some(job) = self.jobs.get(id) else {
            return false;
        };
        let run = job.run_id(job.step_numbered(step));
        let Some(running) = self.jobs.live_run(run) else {
            return false;
        };
        let signal = Signal {
            number,
            whole_tree: true,
        };
        for node in running.nodes_awaited(run.step) {
            self.effects.send(node, NodeCommand::Signal(run, signal));
        }
        true
    }

    /// Holds a job, or releases it for `None`. A running job's hold applies once it is requeued.
    pub fn set_hold(&mut self, id: JobId, hold: Option<Hold>, now: Timestamp) {
        if self.jobs.get(id).is_none_or(|job| job.status.hold == hold) {
            return;
        }
        self.effects.changed.insert(id);
        indexes::modify_job(self, id, now, |job| {
            job.status.hold = hold;
            job.status.released_at = Some(now);
        });
    }

    /// Stops a running job and queues it again.
    ///
    /// If one of its nodes is out of contact, the person who asks accepts the risk that the job
    /// still runs there.
    pub fn requeue(&mut self, id: JobId, by: &str, now: Timestamp) -> Result<(), RequeueError> {
        let Some(job) = self.jobs.get(id) else {
            return Ok(());
        };
        check_requeue(job)?;

        eviction::evict(
            self,
            id,
            Ending::Requeued,
            format!("{by} requeued it"),
            REQUEUE_DELAY,
            now,
        );
        if !self.nodes_out_of_contact(&self.jobs[id]).is_empty() {
            if let Some(running) = self.jobs.running_mut(id)
                && let Some(eviction) = &mut running.eviction
            {
                eviction.is_forced = true;
            }
            self.timers.review_if_silent(&self.jobs[id]);
        }
        Ok(())
    }

    /// Gives a job's present run another time limit. A later run has the limit that the job asked
    /// for.
    pub fn extend_run(&mut self, id: JobId, time_limit_s: u64, now: Timestamp) {
        self.effects.changed.insert(id);
        indexes::modify_job(self, id, now, |job| {
            if let JobState::Running(running) = &mut job.status.state {
                running.allocation.time_limit_s = Some(time_limit_s);
            }
        });
        time_limit::send_to_nodes(&self.jobs[id], &mut self.effects);
    }

    /// Checks that a pending job could run with the new `spec`. A running job always passes.
    pub fn check_update(&self, id: JobId, spec: &Spec) -> Result<(), Refusal> {
        let Some(job) = self.jobs.get(id).filter(|job| job.running().is_none()) else {
            return Ok(());
        };
        if let Some(dependency) = &spec.dependency
            && spec.dependency != job.spec.dependency
        {
            self.dependencies
                .evaluator(&self.jobs)
                .validate(dependency, Some(spec.id))?;
        }
        let old = &job.spec;
        if (&spec.request, &spec.reservation) != (&old.request, &old.reservation)
            || (&spec.account, &spec.qos) != (&old.account, &old.qos)
        {
            admission::check_fits(self.topology(), spec)?;
        }
        Ok(())
    }

    /// Gives a job a spec that has passed [`Self::check_update`].
    ///
    /// With `apply_time_limit`, the current run also gets the spec's time limit.
    pub fn update(
        &mut self,
        id: JobId,
        mut spec: Arc<Spec>,
        apply_time_limit: bool,
        now: Timestamp,
    ) {
        self.effects.changed.insert(id);
        let time_limit_s = spec.request.time_limit_s.filter(|seconds| *seconds > 0);

        // An admin may give one run more time than any partition allows, but the next run must
        // still fit.
        let is_time_allowed = self
            .partitions
            .requested(&spec.request)
            .any(|partition| time_limit::is_allowed_in(&partition.config, &spec.request));
        if !is_time_allowed {
            Arc::make_mut(&mut spec).request.time_limit_s = self.jobs[id].spec.request.time_limit_s;
        }

        indexes::modify_job(self, id, now, |job| {
            if spec.dependency != job.spec.dependency {
                job.status.dependency_met = false;
                job.status.dependency_failure_notified = false;
            }
            // The time for which the job did not want to run does not count towards its age.
            let was_deferred =
                job.spec.begin.is_some_and(|begin| begin > now) && spec.begin != job.spec.begin;
            let drops_dependency = job.unmet_dependency().is_some() && spec.dependency.is_none();
            if was_deferred || drops_dependency {
                job.status.released_at = Some(now);
            }
            if apply_time_limit && let JobState::Running(running) = &mut job.status.state {
                running.allocation.time_limit_s = time_limit_s;
            }
            job.spec = spec;
        });
        if apply_time_limit {
            time_limit::send_to_nodes(&self.jobs[id], &mut self.effects);
        }
    }
}

/// Returns the record for `tasks` as [`Cluster::split_array`] does, or the whole job for `None`.
pub(super) fn record_for(
    cluster: &mut Cluster,
    id: JobId,
    tasks: Option<&Indices>,
    now: Timestamp,
) -> Option<JobId> {
    match tasks {
        Some(tasks) => cluster.split_array(id, tasks, now),
        None => Some(id),
    }
}

fn check_requeue(job: &Job) -> Result<(), RequeueError> {
    let label = || job.label().to_string();
    if job.status.cancelled_by.is_some() {
        return Err(RequeueError::Cancelled(label()));
    }
    if !job.spec.task.is_batch() {
        return Err(RequeueError::Interactive(label()));
    }
    if !job.spec.requeue {
        return Err(RequeueError::NoRequeue(label()));
    }
    if job.running().is_some_and(|running| running.is_last_run) {
        return Err(RequeueError::LostPart(label()));
    }
    if !eviction::may_run_again(job, Ending::Requeued) {
        return Err(RequeueError::TooManyRestarts(label()));
    }
    Ok(())
}
