//! Sanctions against people, and their exceptions to rules.

use turno_desk::i18n::phrase;
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::TicketId;
use turno_model::people::{Exception, PersonView, Sanction};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize, people};

use super::{Edit, Users, check_revision};
use crate::event_loop::state::sanctions::{check_nothing_is_withdrawn, describe_limits};
use crate::problems::refused;
use crate::services::input::Input;
use crate::services::shared::unix_users::unix_user;

impl Users {
    /// Warns, suspends, revokes or reinstates a person.
    ///
    /// A suspension or revocation cancels the person's jobs in the same transaction, unless they
    /// are very many. The event loop then cancels the rest, whether or not the caller waits.
    pub async fn sanction(
        &self,
        caller: &Caller,
        name: String,
        given: impl Input<Sanction>,
        revision: Option<String>,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        let given = given.await?;
        let account = unix_user(&name);
        let by = caller.user.name.clone();
        let user = name.clone();
        self.handle
            .ask(move |state, now| {
                let person = state.person_or_account(&user, account.as_ref())?;
                check_revision(&person, revision.as_deref())?;
                let reason = people::reason(&given.reason).map_err(refused)?;
                state.add_sanction(
                    person,
                    Sanction {
                        reason,
                        by,
                        at: now,
                        ..given
                    },
                    now,
                )
            })
            .await??;

        loop {
            let user = name.clone();
            let is_cancelling = self
                .handle
                .ask(move |state, _| state.governance.cancelling.contains_key(&user));
            if !is_cancelling.await? {
                return self.show(caller, name).await;
            }
        }
    }

    /// Grants a person an exception to a rule.
    pub async fn grant_exception(
        &self,
        caller: &Caller,
        name: String,
        exception: impl Input<Exception>,
        revision: Option<String>,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        let mut exception = exception.await?;
        exception.by.clone_from(&caller.user.name);
        let account = unix_user(&name);
        self.update(caller, name, move |state, Edit { name, now, .. }| {
            let person = state.person_or_account(name, account.as_ref())?;
            check_revision(&person, revision.as_deref())?;
            state.add_exception(person, exception, now)
        })
        .await
    }

    /// Grants the exception that a ticket asks for, and closes the ticket in the same transaction.
    pub async fn grant_ticket(
        &self,
        caller: &Caller,
        name: String,
        exception: Exception,
        ticket: TicketId,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        let account = unix_user(&name);
        self.update(caller, name, move |state, Edit { name, now, .. }| {
            let person = state.person_or_account(name, account.as_ref())?;
            check_nothing_is_withdrawn(&person, &exception, state.cluster.zone(), now)?;
            let id = if exception.max.is_empty() {
                "matter-lifted"
            } else {
                "matter-granted"
            };
            let text = phrase!(
                id,
                by = exception.by,
                rule = exception.rule,
                until = state.end_time(exception.until),
                limits = describe_limits(&exception)
            );
            state.add_exception(person, exception, now)?;
            state.queue_ticket(AutoTicket {
                cause: None,
                step: AutoTicketAction::Grant(ticket),
                text,
            });
            Ok(())
        })
        .await
    }

    /// Ends the person's exceptions to the rule, or only the one of this
    /// [scope](Exception::has_scope).
    pub async fn end_exception(
        &self,
        caller: &Caller,
        name: String,
        rule: String,
        scope: Option<String>,
        revision: Option<String>,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        self.update(caller, name, move |state, Edit { name, by, now }| {
            let mut person = state.person(name)?;
            check_revision(&person, revision.as_deref())?;
            let is_meant = |exception: &Exception| {
                exception.rule == rule
                    && scope
                        .as_ref()
                        .is_none_or(|scope| exception.has_scope(scope))
            };
            if !person.exceptions_to(&rule, now).any(is_meant) {
                return Err(ProblemKind::NotFound.with_detail(format!(
                    "{name} has no such exception to that rule; `turno exception list` shows them"
                )));
            }
            person.exceptions.retain(|exception| !is_meant(exception));
            state.record(
                AuditEvent::new(AuditKind::ExceptionEnded, by, scope.unwrap_or_default())
                    .with_user(name)
                    .with_rule(rule),
            );
            state.save_people([person]);
            Ok(())
        })
        .await
    }
}
