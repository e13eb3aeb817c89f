//! The tickets that turno opens and closes by itself, one for each cause.

use jiff::SignedDuration;
use turno_model::audit::SYSTEM_ACTOR;
use turno_model::ids::{JobId, TicketId};
use turno_model::limits::TICKET_SUBJECT_BYTES_MAX;
use turno_model::text;
use turno_model::ticket::{Message, Origin, Ticket, TicketCause, TicketKind, TicketState, Urgency};
use turno_store::Result;

use super::{Audience, TicketTx, checks};
use crate::i18n::Phrase;

/// A cause that recurs within this time reopens its ticket, so that an intermittent fault has only
/// one.
const REOPEN_WITHIN: SignedDuration = SignedDuration::from_hours(24);

/// A change that turno makes to the ticket for some cause.
pub struct AutoTicket {
    /// What the ticket is about. It is `None` only for [`AutoTicketAction::Grant`], which names its
    /// ticket.
    pub cause: Option<TicketCause>,
    pub step: AutoTicketAction,
    /// The message that is added to the ticket.
    pub text: Phrase,
}

/// What happens to an automatic ticket.
pub enum AutoTicketAction {
    /// Opens the ticket, or adds to the existing one. If it `waits` for someone else, the staff are
    /// not notified.
    Open {
        kind: TicketKind,
        subject: Phrase,
        requester: Option<String>,
        job: Option<JobId>,
        waits: bool,
    },
    /// Adds a message to the ticket, unless it is closed.
    Note,
    /// Closes the ticket, because its cause is over.
    Close,
    /// Gives the ticket another cause and subject, because what it is about has a new name.
    Rename { cause: TicketCause, subject: Phrase },
    /// Closes the ticket and clears its cause, so that the same cause gets a new ticket.
    Detach,
    /// Closes the ticket, and makes this user its requester in place of their address.
    HandOver(String),
    /// Closes this ticket, whatever its cause, because its request was granted.
    Grant(TicketId),
}

impl TicketTx<'_> {
    /// Applies an automatic change. It does nothing if there is no ticket that the action fits.
    pub async fn apply_automatic(&mut self, auto: &AutoTicket) -> Result<()> {
        let existing = match (&auto.step, &auto.cause) {
            (AutoTicketAction::Grant(id), _) => self.transaction.ticket(*id).await?,
            (_, Some(cause)) => self.transaction.ticket_for(cause).await?,
            (_, None) => None,
        };

        // Only an answer is written for the requester. The rest is in the lab's default language.
        let reader = match (&auto.step, &existing) {
            (AutoTicketAction::HandOver(user), _) => Some(user.as_str()),
            (AutoTicketAction::Grant(_) | AutoTicketAction::Close, Some(ticket)) => {
                ticket.requester.as_deref()
            }
            _ => None,
        };
        let composer = &self.desk.composer;
        let tr = composer
            .translator_for(self.policy, reader.unwrap_or_default())
            .with_wording(composer.wording());
        let message = Message {
            author: SYSTEM_ACTOR.to_owned(),
            text: text::printable_multiline(&tr.translate(&auto.text)),
            ..Message::default()
        };

        if let AutoTicketAction::Open {
            kind,
            subject,
            requester,
            job,
            waits,
        } = &auto.step
        {
            let (state, audience) = if *waits {
                (TicketState::Waiting, Audience::Nobody)
            } else {
                (TicketState::Open, Audience::Staff)
            };
            if let Some(ticket) = existing
                && self.can_reuse(&ticket)
                && requester
                    .as_ref()
                    .is_none_or(|party| ticket.includes(party))
            {
                return self
                    .update_auto(ticket, auto, message, state, audience)
                    .await;
            }

            let mut ticket = Ticket {
                subject: subject_line(&tr.subject(subject)),
                kind: *kind,
                state,
                priority: priority_of(*kind),
                requester: requester.clone(),
                job: job.map(Into::into),
                cause: auto.cause.clone(),
                ..Ticket::default()
            };
            return self.open(&mut ticket, message.into(), None, audience).await;
        }

        let Some(mut ticket) = existing else {
            return Ok(());
        };
        let state = match &auto.step {
            // A ticket that was merged into another must not change that one.
            AutoTicketAction::Rename { .. }
            | AutoTicketAction::Detach
            | AutoTicketAction::HandOver(_)
                if ticket.cause != auto.cause =>
            {
                ticket.state
            }
            AutoTicketAction::Rename { cause, subject } => {
                ticket.cause = Some(cause.clone());
                ticket.subject = subject_line(&tr.subject(subject));
                ticket.state
            }
            AutoTicketAction::Detach => {
                ticket.cause = None;
                TicketState::Closed
            }
            AutoTicketAction::HandOver(user) => {
                ticket.requester = Some(user.clone());
                TicketState::Closed
            }
            AutoTicketAction::Grant(_) => {
                // A word of thanks reopens the ticket, and must not make it a request again.
                ticket.wish = None;
                ticket.more_time = None;
                TicketState::Closed
            }
            _ if ticket.state == TicketState::Closed => return Ok(()),
            // A ticket that was merged into another must not close that one.
            AutoTicketAction::Close if ticket.cause == auto.cause => TicketState::Closed,
            _ => ticket.state,
        };
        self.update_auto(ticket, auto, message, state, Audience::Nobody)
            .await
    }

    /// Returns whether a recurring cause goes to this ticket instead of a new one.
    fn can_reuse(&self, ticket: &Ticket) -> bool {
        ticket.state != TicketState::Closed
            || self.now.duration_since(ticket.updated) < REOPEN_WITHIN
    }

    /// Adds the message and sets the state. A full ticket gets only the state.
    async fn update_auto(
        &mut self,
        mut ticket: Ticket,
        auto: &AutoTicket,
        mut message: Message,
        state: TicketState,
        audience: Audience,
    ) -> Result<()> {
        if self.is_full(&ticket).await? {
            self.save(&mut ticket).await?;
            return self
                .set_state(
                    &mut ticket,
                    state,
                    SYSTEM_ACTOR,
                    Origin::Turno,
                    Audience::Nobody,
                )
                .await;
        }
        // The decision on a case is not for others who were added to its ticket.
        let is_case = matches!(auto.cause, Some(TicketCause::Case(_)));
        message.internal = is_case && ticket.people().next().is_some();
        self.write(&mut ticket, message.into(), Some(state), audience)
            .await
    }
}

fn subject_line(subject: &str) -> String {
    let subject = text::shorten(subject, TICKET_SUBJECT_BYTES_MAX / 2);
    checks::subject(&subject).unwrap_or_default()
}

fn priority_of(kind: TicketKind) -> Urgency {
    match kind {
        TicketKind::Access => Urgency::Normal,
        _ => Urgency::High,
    }
}
