//! Changes a ticket's state, its people and the staff's fields, and merges tickets.

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_desk::tickets::{Audience, NewMessage, TicketTx, checks};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::{JobSelector, TicketId};
use turno_model::limits::TICKET_MESSAGES_MAX;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::ticket::{Merge, Origin, Ticket, TicketChange, TicketState, TicketView};
use turno_policy::{Action, Caller, PolicySnapshot, authorize};
use turno_store::AuditBatch;

use super::tickets::{check_copies, check_rate};
use super::{Desk, read_notes, visible_ticket};
use crate::problems::refuse;
use crate::services::input::Input;

/// A line in a ticket's history about one change.
struct HistoryLine {
    text: String,
    is_internal: bool,
}

impl Desk {
    /// Changes a ticket, and returns it. Returns None if the caller has left it and can no longer
    /// see it.
    pub async fn change_ticket(
        &self,
        caller: &Caller,
        id: TicketId,
        change: TicketChange,
    ) -> Result<Option<TicketView>, Problem> {
        if is_for_staff(&change) {
            authorize(caller, Action::WorkAtDesk)?;
        }

        self.apply_change(caller, id, change).await?;
        match self.ticket(caller, id).await {
            Ok(view) => Ok(Some(view)),
            Err(problem) if problem.is(ProblemKind::Forbidden) => Ok(None),
            Err(problem) => Err(problem),
        }
    }

    /// Checks a change against the ticket, and stores it in one transaction.
    async fn apply_change(
        &self,
        caller: &Caller,
        id: TicketId,
        change: TicketChange,
    ) -> Result<(), Problem> {
        let TicketChange {
            state,
            copy,
            uncopy,
            subject,
            kind,
            priority,
            assignee,
            requester,
            job,
        } = change;
        let snapshot = self.handle.policy();
        let name = &caller.user.name;

        // These may wait for a directory server or a node, so they come before the transaction.
        let copy = self.parties(caller, &snapshot, &copy)?;
        let requester = self.parties(caller, &snapshot, requester.as_slice())?.pop();
        let report = self.owner_and_report(caller, job.as_ref()).await?;
        let assignee = self.new_assignee(caller, &snapshot, assignee)?;

        let mut transaction = self.handle.store.begin().await?;
        let before = visible_ticket(caller, id, transaction.ticket(id).await?)?;
        let mut ticket = before.clone();
        let mut history = change_copies(caller, id, &mut ticket, copy, &uncopy)?;
        if let Some(requester) = requester
            && !before.is_from(&requester)
        {
            history.push(change_requester(caller, &mut ticket, requester)?);
        }

        if let Some(subject) = subject {
            ticket.subject = checked_subject(&subject)?;
        }
        ticket.job = job.or(ticket.job);
        ticket.kind = kind.unwrap_or(ticket.kind);
        ticket.priority = priority.unwrap_or(ticket.priority);
        ticket.assignee = assignee.unwrap_or(ticket.assignee);
        history.extend(staff_history(&before, &ticket));

        let mut tickets = self.ticket_tx(&mut transaction, &snapshot);
        save_change(&mut tickets, caller, &before, &mut ticket, history).await?;
        if ticket.job != before.job
            && let Some((owner, text)) = report
        {
            let is_internal = ticket.people().any(|party| *party != owner);
            tickets
                .file(&ticket, &mut NewMessage::report(text, is_internal))
                .await?;
        }

        if let Some(state) = state {
            tickets
                .set_state(&mut ticket, state, name, Origin::Turno, Audience::All)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Returns the owner of the job that a ticket is to be about, and the report on that job.
    async fn owner_and_report(
        &self,
        caller: &Caller,
        job: Option<&JobSelector>,
    ) -> Result<Option<(String, String)>, Problem> {
        let Some(job) = job else {
            return Ok(None);
        };
        let spec = self.job_for_ticket(caller, job).await?.spec;
        let report = self.inspector.report(job).await?;
        Ok(Some((spec.owner.name.clone(), report)))
    }

    /// Resolves the assignee that a change names. `Some(None)` removes the assignee, which an empty
    /// name asks for.
    fn new_assignee(
        &self,
        caller: &Caller,
        snapshot: &PolicySnapshot,
        given: Option<String>,
    ) -> Result<Option<Option<String>>, Problem> {
        Ok(match given {
            None => None,
            Some(given) if given.is_empty() => Some(None),
            Some(given) => Some(self.parties(caller, snapshot, &[given])?.pop()),
        })
    }

    /// Merges a ticket into another, and returns the ticket that has both.
    pub async fn merge_tickets(
        &self,
        caller: &Caller,
        id: TicketId,
        merge: impl Input<Merge>,
    ) -> Result<TicketView, Problem> {
        authorize(caller, Action::WorkAtDesk)?;
        let merge = merge.await?;
        let into = merge.into;
        let snapshot = self.handle.policy();
        let name = &caller.user.name;
        let mut transaction = self.handle.store.begin().await?;
        let source = visible_ticket(caller, id, transaction.ticket(id).await?)?;
        let mut target = visible_ticket(caller, into, transaction.ticket(into).await?)?;
        let gaining = check_merge(caller, id, &merge, &source, &target)?;
        if transaction.count_messages(source.id).await?
            + transaction.count_messages(target.id).await?
            >= TICKET_MESSAGES_MAX
        {
            return Err(ProblemKind::TooMany.with_detail(format!(
                "together they would pass {TICKET_MESSAGES_MAX} messages; close one instead"
            )));
        }

        if !gaining.is_empty() {
            let detail = format!(
                "ticket {id} is merged into {}, for {gaining} to see",
                target.id
            );
            let event = AuditEvent::new(AuditKind::TicketShared, name, detail);
            transaction
                .record(AuditBatch {
                    events: &[event],
                    policy: &snapshot.policy.version,
                    now: Timestamp::now(),
                })
                .await?;
        }

        self.ticket_tx(&mut transaction, &snapshot)
            .merge(source, &mut target, name)
            .await?;
        transaction.commit().await?;
        self.ticket(caller, id).await
    }
}

/// Checks that the caller may merge two tickets. Returns the list of the people who would come to
/// see more messages. `id` is the source's id as the caller has given it.
fn check_merge(
    caller: &Caller,
    id: TicketId,
    merge: &Merge,
    source: &Ticket,
    target: &Ticket,
) -> Result<String, Problem> {
    let &Merge { into, share } = merge;
    if source.id == target.id || source.id != id {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "ticket {id} is merged already, or is one with ticket {into}"
        )));
    }

    // Otherwise the notes on a staff member's own ticket could move to one where they can read
    // them.
    for ticket in [source, target] {
        authorize(caller, read_notes(caller, ticket))?;
    }
    let joining = people_missing_from(target, source);
    let gaining = [joining.clone(), people_missing_from(source, target)]
        .concat()
        .join(", ");
    if !share && !gaining.is_empty() {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "{gaining} would come to see the other ticket's messages; if that is meant, add \
                 --share"
        )));
    }
    check_copies(target.copied.len() + joining.len())?;
    Ok(gaining)
}

fn checked_subject(subject: &str) -> Result<String, Problem> {
    let subject = checks::subject(subject)?;
    if subject.is_empty() {
        return refuse("the subject is empty");
    }
    Ok(subject)
}

/// Returns the people of `other` who are not on `ticket`.
fn people_missing_from(ticket: &Ticket, other: &Ticket) -> Vec<String> {
    other
        .people()
        .filter(|party| !ticket.includes(party))
        .cloned()
        .collect()
}

/// Returns whether a change touches something that only the staff may set.
fn is_for_staff(change: &TicketChange) -> bool {
    change.subject.is_some()
        || change.kind.is_some()
        || change.priority.is_some()
        || change.assignee.is_some()
        || change.requester.is_some()
        || change.job.is_some()
        || change.state == Some(TicketState::Waiting)
}

/// Adds and removes people in copy. `id` is the ticket's id as the caller has given it.
fn change_copies(
    caller: &Caller,
    id: TicketId,
    ticket: &mut Ticket,
    mut copy: Vec<String>,
    uncopy: &[String],
) -> Result<Vec<HistoryLine>, Problem> {
    let name = &caller.user.name;
    // Anyone may leave.
    if !copy.is_empty() || uncopy.iter().any(|party| party != name) {
        let is_requester = ticket.is_from(name);
        authorize(caller, Action::ShareTicket { is_requester })?;
    }
    copy.retain(|party| !ticket.includes(party));

    let mut history = Vec::new();
    for party in uncopy {
        let Some(position) = ticket
            .copied
            .iter()
            .position(|copied| copied.eq_ignore_ascii_case(party))
        else {
            return refuse(format!(
                "{:?} is not copied on ticket {id}",
                text::shorten(party, 80)
            ));
        };
        let party = ticket.copied.remove(position);
        history.push(HistoryLine {
            text: format!("took {party} off it"),
            is_internal: false,
        });
    }

    for party in copy {
        history.push(HistoryLine {
            text: format!("copied {party}"),
            is_internal: false,
        });
        ticket.copied.push(party);
    }
    check_copies(ticket.copied.len())?;
    Ok(history)
}

fn change_requester(
    caller: &Caller,
    ticket: &mut Ticket,
    requester: String,
) -> Result<HistoryLine, Problem> {
    // Otherwise a staff member could give their own ticket away, and then read its notes.
    authorize(caller, read_notes(caller, ticket))?;
    let text = format!("made {requester} its requester");
    ticket.copied.retain(|party| *party != requester);
    ticket.requester = Some(requester);
    ticket.wish = None;
    ticket.more_time = None;
    Ok(HistoryLine {
        text,
        is_internal: false,
    })
}

/// Returns the history lines for changes to the staff's fields.
fn staff_history(before: &Ticket, after: &Ticket) -> Vec<HistoryLine> {
    let mut texts = Vec::new();
    if after.subject != before.subject {
        texts.push(format!("renamed it to {}", after.subject));
    }

    if after.kind != before.kind {
        texts.push(format!("set its kind to {}", after.kind));
    }
    if after.priority != before.priority {
        texts.push(format!("set its priority to {}", after.priority));
    }

    if after.assignee != before.assignee {
        let assignee = after.assignee.as_deref().unwrap_or("nobody");
        texts.push(format!("assigned it to {assignee}"));
    }
    texts
        .into_iter()
        .map(|text| HistoryLine {
            text,
            is_internal: true,
        })
        .collect()
}

/// Checks and saves a changed ticket with its history, and notifies the webhooks and the people
/// who are new on it.
async fn save_change(
    tickets: &mut TicketTx<'_>,
    caller: &Caller,
    before: &Ticket,
    ticket: &mut Ticket,
    history: Vec<HistoryLine>,
) -> Result<(), Problem> {
    let name = &caller.user.name;
    let mut to_notify = Vec::new();
    if ticket.assignee != before.assignee
        && let Some(assignee) = &ticket.assignee
    {
        if !tickets.is_staff(assignee) {
            return refuse(format!(
                "{assignee} is not on the staff; choose someone with the role support or admin"
            ));
        }

        if assignee != name {
            to_notify.push(assignee.clone());
        }
    }
    check_rate(tickets, caller, &[]).await?;
    if ticket == before {
        return Ok(());
    }

    ticket.updated = tickets.now;
    tickets.save(ticket).await?;
    for HistoryLine { text, is_internal } in history {
        tickets
            .note_event(ticket, name, Origin::Turno, text, is_internal)
            .await?;
    }

    let news = phrase!("ticket-assigned", ticket = ticket.id, author = name);
    tickets
        .mail_notice(ticket, to_notify.into_iter().collect(), &news)
        .await?;
    let is_newly_copied = |party: &&String| !before.includes(party) && *party != name;
    let newly_copied = ticket.people().filter(is_newly_copied).cloned().collect();
    let news = phrase!("ticket-copied", ticket = ticket.id, author = name);
    tickets.mail_notice(ticket, newly_copied, &news).await?;
    tickets.publish("ticket.changed", ticket, None).await?;
    Ok(())
}
