//! Gives a running app more time, as far as its owner could have asked for it at the start.

use jiff::Timestamp;
use turno_model::app::AppExtension;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{JobId, StepId};
use turno_model::limits::TIME_LIMIT_S_MAX;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::view::Changed;
use turno_policy::Caller;
use turno_sched::ExtensionRefusal;
use turno_slurm::time;

use super::Apps;
use crate::event_loop::State;
use crate::problems::refuse;
use crate::services::input::Input;
use crate::services::shared::time_limits::running_job_with_limit;

impl Apps {
    /// Raises the time limit of one of the caller's running apps.
    pub async fn extend(
        &self,
        caller: &Caller,
        id: JobId,
        request: impl Input<AppExtension>,
    ) -> Result<Changed, Problem> {
        self.own_app(caller, id).await?;
        let limit_s = request.await?.time_limit_s;
        if limit_s > TIME_LIMIT_S_MAX {
            return refuse("that is longer than any job may run; ask for less");
        }

        // The check reads the planned starts.
        self.inspector.wait_for_backfill().await?;
        let extended = self
            .handle
            .ask(move |state, now| extend(state, id, limit_s, now));
        self.refusals
            .audited(caller, Some(id), extended.await?)
            .await
    }
}

fn extend(state: &mut State, id: JobId, limit_s: u64, now: Timestamp) -> Result<Changed, Problem> {
    let (job, present_s) = running_job_with_limit(state, id)?;
    if limit_s < present_s {
        let limit = time::long(present_s);
        return refuse(format!("job {id} has the time limit {limit} already"));
    }
    state.app_activity(job.run_id(StepId::Main)).traffic.note();
    if limit_s > present_s {
        if let Err(refusal) = state.cluster.check_extension(&job, limit_s, now) {
            return Err(describe(refusal, state));
        }
        state.cluster.extend_run(id, limit_s, now);
        let owner = &job.spec.owner.name;
        let detail = format!("time limit {}", time::long(limit_s));
        let event = AuditEvent::new(AuditKind::JobChanged, owner, detail);
        state.record(event.with_user(owner).with_job(id));
    }
    Ok(Changed {
        count: 1,
        warnings: Vec::new(),
    })
}

fn describe(refusal: ExtensionRefusal, state: &State) -> Problem {
    let conflict = ProblemKind::Conflict;
    match refusal {
        ExtensionRefusal::Policy(violation) => violation.into(),
        ExtensionRefusal::PartitionLimit { partition, max_s } => {
            let most = time::long(max_s);
            conflict.with_detail(format!(
                "a job may run for at most {most} in {partition}; ask for less time, or save your \
                 work and start the app again"
            ))
        }
        ExtensionRefusal::Reservation { start } => {
            let start = text::minute(start, state.cluster.zone());
            conflict.with_detail(format!(
                "the app's node is reserved from {start}; ask for less time"
            ))
        }
        ExtensionRefusal::EarlierJob => conflict.with_detail(
            "a job that was waiting before the app started needs its resources; ask for less \
             time, or save your work and start the app again",
        ),
    }
}
