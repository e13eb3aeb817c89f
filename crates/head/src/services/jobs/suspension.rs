//! Suspends and resumes running jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use turno_model::audit::AuditKind;
use turno_model::ids::JobSelector;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::view::Changed;
use turno_policy::{Action, Caller, authorize};

use super::Jobs;
use super::batch::audit_unless_owner;
use super::cancel::require_links;

impl Jobs {
    /// Suspends the selected jobs. Their nodes must be connected, since other jobs get their CPUs
    /// at once.
    pub async fn suspend(
        &self,
        caller: &Caller,
        selector: &JobSelector,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::SuspendJob)?;
        let filter = self.changeable_jobs(caller, selector).await?;
        let caller = caller.clone();
        let result = self.for_each_live(filter, move |state, job, now| {
            require_links(state, job)?;
            state
                .cluster
                .suspend(job.id, now)
                .map_err(|cause| ProblemKind::Conflict.with_detail(cause))?;
            audit_unless_owner(state, &caller, job, AuditKind::JobSuspended, "");
            Ok(true)
        });
        result.await?.into_answer(selector)
    }

    /// Resumes the selected jobs.
    pub async fn resume(
        &self,
        caller: &Caller,
        selector: &JobSelector,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::SuspendJob)?;
        let filter = self.changeable_jobs(caller, selector).await?;
        let caller = caller.clone();
        let shares_cpus = Arc::new(AtomicBool::new(false));
        let any_shares_cpus = shares_cpus.clone();
        let result = self.for_each_live(filter, move |state, job, now| {
            let is_crowded = state
                .cluster
                .resume(job.id, now)
                .map_err(|cause| ProblemKind::Conflict.with_detail(cause))?;
            any_shares_cpus.fetch_or(is_crowded, Ordering::Relaxed);
            audit_unless_owner(state, &caller, job, AuditKind::JobResumed, "");
            Ok(true)
        });

        let mut changed = result.await?.into_answer(selector)?;
        if shares_cpus.load(Ordering::Relaxed) {
            changed.warnings.push(format!(
                "job {selector} shares its CPUs with jobs that started while it was suspended"
            ));
        }
        Ok(changed)
    }
}
