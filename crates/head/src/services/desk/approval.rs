//! Tickets that ask for an exception to a limit, and their approval.

use jiff::Timestamp;
use turno_model::ids::TicketId;
use turno_model::people::{Exception, Person};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::ticket::{
    Approval, ExceptionRequest, Ticket, TicketKind, TicketState, TicketView,
};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, limits};

use super::{Desk, visible_ticket};
use crate::event_loop::state::sanctions::check_exception;
use crate::problems::{refuse, refused};
use crate::services::input::Input;

impl Desk {
    /// Grants what a ticket asks for, and closes it. What `approval` sets replaces what was asked
    /// for.
    pub async fn approve_ticket(
        &self,
        caller: &Caller,
        id: TicketId,
        approval: impl Input<Approval>,
    ) -> Result<TicketView, Problem> {
        authorize(caller, Action::GrantTime { is_own: false })?;
        let approval = approval.await?;
        if approval.whole_rule && !approval.max.is_empty() {
            return refuse("either lift the whole rule or give limits, but not both");
        }

        let approving = self.approving.lock().await;
        let ticket = visible_ticket(caller, id, self.handle.store.ticket(id).await?)?;
        // A closed ticket may have asked for more time. Whoever may grant that is told it is closed.
        let is_closed_request =
            ticket.kind == TicketKind::Limit && ticket.state == TicketState::Closed;
        if ticket.more_time.is_none() && !is_closed_request {
            authorize(caller, Action::ManagePeople)?;
        }
        let requester = ticket.requester.clone().unwrap_or_default();
        if let Some(obstacle) = obstacle(id, &ticket, &requester, &approval) {
            return Err(ProblemKind::Conflict
                .with_detail(format!("ticket {id} cannot be approved: {obstacle}")));
        }

        let is_about_rule = approval.rule.is_some()
            || approval.until.is_some()
            || approval.whole_rule
            || !approval.max.is_empty();
        match (ticket.more_time, approval.more_time_s) {
            (Some(mut request), more_s) if !is_about_rule => {
                request.more_s = more_s.unwrap_or(request.more_s);
                let warnings = self.grant_time(caller, &ticket, request).await?;
                let mut view = self.ticket(caller, id).await?;
                view.warnings.extend(warnings);
                return Ok(view);
            }
            (None, None) => {}
            _ => return refuse("grant what the ticket asks for: more time, or an exception"),
        }

        let request = approved_request(ticket.wish.unwrap_or_default(), approval)?;
        let reason = format!("ticket {}: {}", ticket.id, ticket.subject);
        let exception = to_exception(&request, reason, &caller.user.name)?;
        let granted = self
            .users
            .grant_ticket(caller, requester, exception, ticket.id)
            .await?;
        drop(approving);

        let mut view = self.ticket(caller, id).await?;
        view.warnings.extend(limits::overruled_grants(
            &granted.person,
            &granted.limits,
            Timestamp::now(),
        ));
        Ok(view)
    }
}

/// Returns why the ticket cannot be approved, if it cannot.
fn obstacle(id: TicketId, ticket: &Ticket, requester: &str, approval: &Approval) -> Option<String> {
    let requester_changed = approval
        .requester
        .as_deref()
        .is_some_and(|seen| seen != requester);
    match ticket.kind {
        TicketKind::Access => Some(format!(
            "it asks for access; answer that with `turno user approve {requester}`"
        )),
        TicketKind::Limit if ticket.state == TicketState::Closed => {
            Some("it is closed; reopen it first".to_owned())
        }
        TicketKind::Limit if requester_changed => {
            Some(format!("its requester is now {requester}; read it again"))
        }
        TicketKind::Limit => None,
        _ => Some(format!(
            "it is no limit request; `turno ticket set {id} --kind limit` makes it one"
        )),
    }
}

/// Combines what was asked for with what the approval sets.
fn approved_request(
    mut asked: ExceptionRequest,
    approval: Approval,
) -> Result<ExceptionRequest, Problem> {
    let is_other_rule = approval.rule.is_some() && approval.rule != asked.rule;
    if is_other_rule && !asked.max.is_empty() && approval.max.is_empty() && !approval.whole_rule {
        return Err(refused(
            "the ticket asks for limits of another rule; give --max, or --whole-rule to lift \
             this one",
        ));
    }

    if is_other_rule {
        asked = ExceptionRequest::default();
    }
    let max = if approval.max.is_empty() && !approval.whole_rule {
        asked.max
    } else {
        approval.max
    };
    Ok(ExceptionRequest {
        rule: approval.rule.or(asked.rule),
        max,
        until: approval.until.or(asked.until),
    })
}

fn to_exception(
    request: &ExceptionRequest,
    reason: String,
    by: &str,
) -> Result<Exception, Problem> {
    let (Some(rule), Some(until)) = (request.rule.clone(), request.until) else {
        return Err(refused(
            "give both --rule and --for, like --rule ID --for 14d; `turno user show` names the \
             rules",
        ));
    };
    Ok(Exception {
        rule,
        reason,
        until,
        max: request.max.clone(),
        signature: None,
        by: by.to_owned(),
    })
}

/// Checks a new ticket's request for an exception, so that the requester hears of a mistake, and
/// not the admin.
pub(super) fn check_exception_request(
    snapshot: &PolicySnapshot,
    requester: &str,
    request: &ExceptionRequest,
    kind: TicketKind,
) -> Result<(), Problem> {
    if kind != TicketKind::Limit {
        return Err(refused(
            "only a ticket of the kind limit asks for an exception",
        ));
    }

    let stranger = Person {
        name: requester.to_owned(),
        ..Person::default()
    };
    let person = snapshot.person_named(requester).unwrap_or(&stranger);
    let exception = to_exception(request, String::new(), "")?;
    check_exception(snapshot, person, &exception, Timestamp::now())?;
    Ok(())
}
