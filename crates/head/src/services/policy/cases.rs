//! Lists and closes the cases of forbidden use.

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::people::{Case, CloseCaseRequest, Exception, Person};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::ticket::TicketCause;
use turno_policy::{Action, Caller, authorize, people};
use turno_store::Table;

use super::Policies;
use crate::event_loop::State;
use crate::problems::refused;
use crate::services::input::Input;
use crate::services::shared::cases::all_cases;

impl Policies {
    /// Returns all cases, open and closed, by id.
    pub async fn cases(&self, caller: &Caller) -> Result<Vec<Case>, Problem> {
        authorize(caller, Action::SeeCases)?;
        all_cases(&self.handle.store).await
    }

    /// Closes a case, and exempts its user from the signature if the verdict says so.
    pub async fn close_case(
        &self,
        caller: &Caller,
        id: u64,
        verdict: impl Input<CloseCaseRequest>,
    ) -> Result<Case, Problem> {
        authorize(caller, Action::JudgeCase { is_own: false })?;
        let verdict = verdict.await?;
        // An old closed case is only in the database.
        let stored: Option<Case> = self
            .handle
            .store
            .record(Table::Cases, &id.to_string())
            .await?;
        let caller = caller.clone();
        self.handle
            .ask(move |state, now| {
                let Some(case) = state.governance.cases.get(&id).cloned().or(stored) else {
                    return Err(ProblemKind::NotFound.with_detail(format!(
                        "there is no case {id}; `turno case list` shows them"
                    )));
                };
                let is_own = case.user == caller.user.name;
                authorize(&caller, Action::JudgeCase { is_own })?;
                close(state, case, verdict, &caller.user.name, now)
            })
            .await?
    }
}

fn close(
    state: &mut State,
    case: Case,
    verdict: CloseCaseRequest,
    by: &str,
    now: Timestamp,
) -> Result<Case, Problem> {
    let id = case.id;
    let reason = people::reason(&verdict.reason).map_err(refused)?;
    if let Some(closed) = &case.closed {
        return Err(
            ProblemKind::Conflict.with_detail(format!("case {id} was closed already, by {closed}"))
        );
    }

    if let Some(until) = verdict.exempt_until {
        let person = state.person(&case.user).unwrap_or_else(|_| Person {
            name: case.user.clone(),
            ..Person::default()
        });
        let exception = Exception {
            rule: case.rule.clone(),
            reason: reason.clone(),
            until,
            max: Default::default(),
            signature: Some(case.signature.clone()),
            by: by.to_owned(),
        };
        state.add_exception(person, exception, now)?;
    }

    state.record(
        AuditEvent::new(AuditKind::CaseClosed, by, format!("case {id}: {reason}"))
            .with_user(&case.user)
            .with_job(case.job)
            .with_rule(case.rule.clone()),
    );
    state.queue_ticket(AutoTicket {
        cause: Some(TicketCause::Case(id)),
        step: AutoTicketAction::Close,
        text: phrase!("matter-case-closed", by, reason),
    });
    let case = Case {
        closed: Some(format!("{by}: {reason}")),
        closed_through: state.cluster.last_id(),
        exempt_until: verdict.exempt_until,
        ..case
    };
    state.governance.cases.insert(id, case.clone());
    state.governance.changes.cases.insert(id);
    Ok(case)
}
