//! Tickets that ask for more time for a running job, and granting that.

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{JobId, JobSelector};
use turno_model::job::Job;
use turno_model::limits::{PAGE_TICKETS_MAX, TIME_LIMIT_S_MAX};
use turno_model::paging::Paging;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::ticket::{Ticket, TicketFilter, TicketKind, TimeRequest};
use turno_policy::{Action, Caller, authorize};
use turno_slurm::time;
use turno_store::TicketViewer;

use super::Desk;
use crate::event_loop::State;
use crate::problems::refuse;
use crate::services::shared::time_limits::running_job_with_limit;

/// Refuses a time limit that is too long, or with which the job would run into maintenance.
fn check_limit(state: &State, job: &Job, limit_s: u64) -> Result<(), Problem> {
    if limit_s > TIME_LIMIT_S_MAX {
        return refuse("that is longer than any job may run; ask for less");
    }
    let reached = state.cluster.reservations_reached(job, Some(limit_s));
    let Some(maintenance) = reached.into_iter().find(|it| it.maintenance) else {
        return Ok(());
    };
    let end = job
        .allocation()
        .and_then(|it| it.deadline())
        .unwrap_or_default();
    let most = time::long(time::seconds_between(end, maintenance.start));
    let start = text::minute(maintenance.start, state.cluster.zone());
    Err(ProblemKind::Conflict.with_detail(format!(
        "the job would run into the maintenance of {start}; it can have at most {most} more"
    )))
}

impl Desk {
    /// Checks a new ticket's request for more time, and returns it as it is stored.
    pub(super) async fn time_request(
        &self,
        selector: &JobSelector,
        job: &Job,
        requester: &str,
        more_s: u64,
    ) -> Result<TimeRequest, Problem> {
        if job.spec.owner.name != requester {
            return refuse("only a job's owner can ask for more time for it");
        }
        if job.label().to_string() != selector.to_string() && job.spec.array.is_some() {
            return refuse("more time is for one task of an array; name it like 12_3");
        }
        if more_s == 0 {
            return refuse("say how much more time the job needs");
        }
        let id = job.id;
        let checked = self.handle.ask(move |state, _| {
            let (job, present_limit_s) = running_job_with_limit(state, id)?;
            check_limit(state, &job, present_limit_s.saturating_add(more_s))?;
            Ok(TimeRequest {
                job: id,
                more_s,
                present_limit_s,
            })
        });
        checked.await?
    }

    /// Refuses a request for more time while the requester has an earlier one for the same job.
    pub(super) async fn check_first_time_request(
        &self,
        requester: &str,
        job: JobId,
    ) -> Result<(), Problem> {
        let filter = TicketFilter {
            kind: Some(TicketKind::Limit),
            ..TicketFilter::default()
        };
        let viewer = TicketViewer::Own(requester);
        let paging = Paging::oldest(0, PAGE_TICKETS_MAX);
        let store = &self.handle.store;
        let open = store
            .tickets(&filter, viewer, paging, Timestamp::now())
            .await?;
        for ticket in open.tickets {
            if ticket.more_time.is_some_and(|request| request.job == job) {
                return Err(ProblemKind::Conflict.with_detail(format!(
                    "ticket {} asks for more time for this job already; reply there to change the \
                     amount",
                    ticket.id
                )));
            }
        }
        Ok(())
    }

    /// Raises the time limit of the job's present run, and closes the ticket. Returns warnings.
    pub(super) async fn grant_time(
        &self,
        caller: &Caller,
        ticket: &Ticket,
        request: TimeRequest,
    ) -> Result<Vec<String>, Problem> {
        let is_own = ticket.is_from(&caller.user.name);
        authorize(caller, Action::GrantTime { is_own })?;
        let by = caller.user.name.clone();
        let ticket = ticket.id;
        let granted = self.handle.ask(move |state, now| {
            let (job, present_s) = running_job_with_limit(state, request.job)?;
            let limit_s = request.present_limit_s.saturating_add(request.more_s);
            let label = job.label();
            let limit = time::long(limit_s.max(present_s));
            if limit_s <= present_s {
                return refuse(format!("job {label} has the time limit {limit} already"));
            }
            check_limit(state, &job, limit_s)?;

            let warnings = state.reservation_warnings(&job, Some(limit_s));
            state.cluster.extend_run(job.id, limit_s, now);
            let detail = format!("ticket {ticket}: time limit {limit}");
            let event = AuditEvent::new(AuditKind::JobChanged, &by, detail);
            state.record(event.with_user(&job.spec.owner.name).with_job(job.id));
            state.queue_ticket(AutoTicket {
                cause: None,
                step: AutoTicketAction::Grant(ticket),
                text: phrase!("matter-time-granted", by, job = label, limit),
            });
            Ok(warnings)
        });
        granted.await?
    }
}
