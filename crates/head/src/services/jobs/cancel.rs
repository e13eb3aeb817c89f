//! Cancels and signals jobs, and stops their steps.

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{JobId, JobSelector, RunId, StepId};
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::{Cancellation, JobFilter};
use turno_policy::{Caller, authorize};

use super::Jobs;
use super::batch::audit_unless_owner;
use crate::event_loop::{Handle, State};
use crate::problems::refuse;
use crate::services::input::check_filter_items;

impl Jobs {
    /// Cancels a job, or the selected tasks of an array. Returns how many live jobs that was.
    pub async fn cancel_one(
        &self,
        caller: &Caller,
        selector: JobSelector,
    ) -> Result<usize, Problem> {
        let filter = JobFilter {
            ids: vec![selector],
            ..JobFilter::default()
        };
        self.cancel(
            caller,
            Cancellation {
                filter,
                ..Cancellation::default()
            },
        )
        .await
    }

    /// Cancels or signals every live job that a filter selects. Returns how many there were.
    pub async fn cancel_many(
        &self,
        caller: &Caller,
        cancellation: Cancellation,
    ) -> Result<usize, Problem> {
        let _permit = self.submissions.acquire(caller.user.uid).await;
        check_filter_items(cancellation.filter.item_count())?;
        if cancellation.filter.item_count() == 0 {
            return refuse("the filter is empty, which would be every job; name jobs or a user");
        }

        if cancellation
            .signal
            .is_some_and(|signal| !(1..=64).contains(&signal))
        {
            return refuse("signal must be from 1 to 64");
        }

        if cancellation.step.is_some() && cancellation.signal.is_none() {
            return refuse("\"step\" needs a \"signal\"; a step is stopped by deleting it");
        }

        self.cancel(caller, cancellation).await
    }

    /// Does the work of both methods above, and authorises each job.
    async fn cancel(&self, caller: &Caller, cancellation: Cancellation) -> Result<usize, Problem> {
        let Cancellation {
            filter,
            signal,
            reach,
            step,
        } = cancellation;
        for selector in &filter.ids {
            let job = self.lookup.job(selector.id).await?;
            authorize(caller, caller.cancel_job(&job.spec))?;
        }

        let caller = caller.clone();
        let selectors = filter.ids.clone();
        let names_users = !filter.users.is_empty();
        let result = self
            .for_each_live(filter, move |state, job, now| {
                match authorize(&caller, caller.cancel_job(&job.spec)) {
                    Err(denial) if names_users => return Err(denial),
                    // Other users' jobs that merely share a name or a partition are skipped
                    // silently.
                    Err(_) => return Ok(false),
                    Ok(()) => {}
                }
                if let Some(number) = signal {
                    require_links(state, job)?;
                    audit_unless_owner(state, &caller, job, AuditKind::JobSignalled, number);
                    return Ok(match step {
                        Some(step) => state.cluster.signal_step(job.id, step, number),
                        None => state.cluster.signal(job.id, number, reach),
                    });
                }

                audit_unless_owner(state, &caller, job, AuditKind::JobCancelled, "");
                let by = &caller.user.name;
                if selectors.is_empty() {
                    state.cluster.cancel(job.id, None, by, now);
                }
                for selector in &selectors {
                    if job.is_selected_by(selector) {
                        state
                            .cluster
                            .cancel(job.id, selector.tasks.as_ref(), by, now);
                    }
                }
                Ok(true)
            })
            .await?;
        match result.refusal {
            Some(refusal) => Err(refusal),
            None => Ok(result.done),
        }
    }

    /// Stops one step of a job. The job goes on.
    pub async fn stop_step(&self, caller: &Caller, id: JobId, step: u32) -> Result<(), Problem> {
        let job = self.lookup.job(id).await?;
        authorize(caller, caller.cancel_job(&job.spec))?;
        let run = job.run_id(job.step_numbered(step));
        stop_run(&self.handle, run, caller.user.name.clone()).await
    }
}

/// Stops one run, on behalf of the user `by`. Stopping the main step cancels the whole job.
pub(super) async fn stop_run(handle: &Handle, run: RunId, by: String) -> Result<(), Problem> {
    handle
        .ask(move |state, now| {
            if let Some(job) = state.cluster.job(run.job)
                && job.spec.owner.name != by
            {
                let event = AuditEvent::new(AuditKind::StepStopped, &by, "")
                    .with_user(&job.spec.owner.name)
                    .with_job(run.job);
                state.record(event);
            }

            match run.step {
                StepId::Main => state.cluster.cancel(run.job, None, &by, now),
                StepId::Numbered(_) => state.cluster.stop_step(run, now),
            }
        })
        .await
}

/// Refuses to signal a job unless the workers of all its nodes are connected.
pub(super) fn require_links(state: &State, job: &Job) -> Result<(), Problem> {
    match job.nodes().find(|node| !state.links.contains_key(*node)) {
        Some(node) => Err(ProblemKind::Conflict.with_detail(format!(
            "the worker on {node} is not connected, so its jobs got no signal; try later"
        ))),
        None => Ok(()),
    }
}
