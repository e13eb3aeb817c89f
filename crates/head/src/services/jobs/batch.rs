//! Applies one change to many live jobs. Cancelling, holding and updating are built on this.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{JobId, JobSelector};
use turno_model::job::Job;
use turno_model::limits::PAGE_JOBS_MAX;
use turno_model::paging::Paging;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::JobFilter;
use turno_model::view::Changed;
use turno_policy::{Caller, authorize};

use super::Jobs;
use crate::event_loop::State;
use crate::problems::no_such_job;

/// How many jobs were changed, and why the first of the others was not.
#[derive(Default)]
pub(super) struct BatchResult {
    pub done: usize,
    pub refusal: Option<Problem>,
}

impl BatchResult {
    /// Returns the answer to the request. It is an error only if no job was changed.
    pub(super) fn into_answer(self, selector: &JobSelector) -> Result<Changed, Problem> {
        match (self.done, self.refusal) {
            (0, None) => Err(ProblemKind::Conflict.with_detail(format!(
                "job {selector} has ended; submit it again to run it again"
            ))),
            (0, Some(refusal)) => Err(refusal),
            (count, refusal) => Ok(Changed {
                count,
                warnings: refusal.into_iter().map(|refusal| refusal.detail).collect(),
            }),
        }
    }
}

impl Jobs {
    /// Calls `change` for each live job that the filter selects. `change` returns whether it did
    /// anything.
    ///
    /// This goes page by page, so that changing a million jobs does not hold up everyone else.
    pub(super) async fn for_each_live<F>(
        &self,
        filter: JobFilter,
        change: F,
    ) -> Result<BatchResult, Problem>
    where
        F: Fn(&mut State, &Job, Timestamp) -> Result<bool, Problem> + Send + Sync + 'static,
    {
        let filter = Arc::new(filter);
        let change = Arc::new(change);
        let mut result = BatchResult::default();
        let mut after = Some(JobId(0));
        while let Some(from) = after {
            let filter = filter.clone();
            let change = change.clone();
            let page = self.handle.ask(move |state, now| {
                let (jobs, next) = state
                    .cluster
                    .list_jobs(&filter, Paging::oldest(from.0, PAGE_JOBS_MAX));
                let jobs: Vec<_> = jobs.into_iter().cloned().collect();
                for job in jobs {
                    match change(state, &job, now) {
                        Ok(done) => result.done += usize::from(done),
                        Err(refusal) => _ = result.refusal.get_or_insert(refusal),
                    }
                }
                (result, next)
            });
            (result, after) = page.await?;
        }
        Ok(result)
    }

    /// Returns the filter for a selector, if the caller may change its jobs.
    pub(super) async fn changeable_jobs(
        &self,
        caller: &Caller,
        selector: &JobSelector,
    ) -> Result<JobFilter, Problem> {
        let spec = self.lookup.job(selector.id).await?.spec;
        authorize(caller, caller.change_job(&spec))?;
        let has_tasks = |tasks| {
            spec.array
                .as_ref()
                .is_some_and(|array| array.indices.overlaps(tasks))
        };
        if !selector.tasks.as_ref().is_none_or(has_tasks) {
            return Err(no_such_job(selector));
        }
        Ok(JobFilter {
            ids: vec![selector.clone()],
            ..JobFilter::default()
        })
    }
}

/// Splits off the tasks that the selector names, and returns the id of the job that stands for
/// them.
pub(super) fn split_selected(
    state: &mut State,
    job: &Job,
    selector: &JobSelector,
    now: Timestamp,
) -> JobId {
    match &selector.tasks {
        Some(tasks) => state
            .cluster
            .split_array(job.id, tasks, now)
            .unwrap_or(job.id),
        None => job.id,
    }
}

/// Audits a change to another user's job. What people do to their own jobs is in those jobs'
/// records.
pub(super) fn audit_unless_owner(
    state: &mut State,
    caller: &Caller,
    job: &Job,
    kind: AuditKind,
    detail: impl ToString,
) {
    if caller.user != job.spec.owner {
        state.record(
            AuditEvent::new(kind, &caller.user.name, detail)
                .with_user(&job.spec.owner.name)
                .with_job(job.id),
        );
    }
}
