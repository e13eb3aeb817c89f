//! Changes what a live job asks for, as `scontrol update` does.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::Config;
use turno_model::dependency::JobResults;
use turno_model::ids::{JobId, JobSelector};
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::JobChange;
use turno_model::view::Changed;
use turno_policy::{Action, Caller, authorize, may};
use turno_sched::Refusal;
use turno_slurm::time;

use super::Jobs;
use super::batch::split_selected;
use super::submit::validate;
use crate::event_loop::State;
use crate::problems::refuse;

impl Jobs {
    /// Changes what the selected jobs ask for.
    pub async fn update(
        &self,
        caller: &Caller,
        selector: &JobSelector,
        change: JobChange,
    ) -> Result<Changed, Problem> {
        if change == JobChange::default() {
            return refuse("name something to change");
        }

        let filter = self.changeable_jobs(caller, selector).await?;
        let recipients = change.mail_to.as_deref().unwrap_or_default();
        self.admit_recipients(&caller.user, recipients).await?;

        // Only the database knows the jobs that have ended, so a dependency on one takes another
        // round.
        let mut results = Vec::new();
        loop {
            let update = Arc::new(Update {
                caller: caller.clone(),
                selector: selector.clone(),
                change: change.clone(),
                config: self.handle.config(),
                results: results.clone(),
                missing_results: OnceLock::new(),
                warnings: OnceLock::new(),
            });
            let round = update.clone();
            let result = self
                .for_each_live(filter.clone(), move |state, job, now| {
                    round.apply(state, job, now)
                })
                .await?;
            if let Some(ids) = update.missing_results.get() {
                results.extend(self.lookup.results_of(ids).await?);
                continue;
            }
            return match result.into_answer(selector) {
                Err(problem) if problem.is(ProblemKind::AgainstPolicy) => {
                    self.refusals
                        .audited(caller, Some(selector.id), Err(problem))
                        .await
                }
                answer => answer.map(|mut changed| {
                    let warnings = update.warnings.get().cloned();
                    changed.warnings.extend(warnings.unwrap_or_default());
                    changed
                }),
            };
        }
    }
}

/// One round of an update, which the event loop applies to each selected job.
struct Update {
    caller: Caller,
    selector: JobSelector,
    change: JobChange,
    config: Arc<Config>,
    /// The results of the ended jobs that the new dependency names, as far as they are known.
    results: Vec<(JobId, JobResults)>,
    /// Set if the scheduler needs further results.
    missing_results: OnceLock<Vec<JobId>>,
    /// The warnings about the first job that has any.
    warnings: OnceLock<Vec<String>>,
}

impl Update {
    fn apply(&self, state: &mut State, job: &Job, now: Timestamp) -> Result<bool, Problem> {
        let Self {
            caller,
            change,
            config,
            ..
        } = self;
        if job.running().is_some() {
            check_running(caller, job, change, now)?;
        }

        let mut spec = validate::revise(&job.spec, change, config, caller, state)?;
        validate::check_revised(state, job, &mut spec, now)?;
        state.cluster.load_results(self.results.iter().cloned());
        match state.cluster.check_update(job.id, &spec) {
            Err(Refusal::NeedsResults(ids)) => return Ok(self.missing_results.set(ids).is_ok()),
            checked => checked?,
        }

        if let Some(seconds) = change.time_limit_s {
            let warnings = state.reservation_warnings(job, (seconds > 0).then_some(seconds));
            if !warnings.is_empty() {
                _ = self.warnings.set(warnings);
            }
        }

        let id = split_selected(state, job, &self.selector, now);
        state
            .cluster
            .update(id, Arc::new(spec), change.time_limit_s.is_some(), now);
        // An admin can give their own job what others cannot have, so that is audited too.
        if caller.user != job.spec.owner || may(caller, Action::ExtendJob) {
            let detail = serde_json::json!(change);
            state.record(
                AuditEvent::new(AuditKind::JobChanged, &caller.user.name, detail)
                    .with_user(&job.spec.owner.name)
                    .with_job(id),
            );
        }
        Ok(true)
    }
}

/// Refuses the changes that a running job cannot take.
fn check_running(
    caller: &Caller,
    job: &Job,
    change: &JobChange,
    now: Timestamp,
) -> Result<(), Problem> {
    let conflict = |cause: String| {
        Err(ProblemKind::Conflict.with_detail(format!("job {} {cause}", job.label())))
    };
    let other_fields = JobChange {
        name: None,
        comment: None,
        time_limit_s: None,
        requeue: None,
        mail_on: None,
        mail_to: None,
        running_max: None,
        ..change.clone()
    };
    if other_fields != JobChange::default() {
        return conflict(
            "is running, so only its name, comment, time limit, mail and requeue can \
             change"
                .into(),
        );
    }

    let Some((seconds, allocation)) = change.time_limit_s.zip(job.allocation()) else {
        return Ok(());
    };
    let ran_s = time::seconds_between(allocation.started, now);
    if (1..=ran_s).contains(&seconds) {
        return conflict(format!(
            "has run for {} already; give a longer limit, or cancel it",
            time::long(ran_s)
        ));
    }

    if allocation
        .time_limit_s
        .is_some_and(|limit| seconds == 0 || seconds > limit)
    {
        authorize(caller, Action::ExtendJob)?;
    }
    Ok(())
}
