//! Opens tickets, adds messages to them and changes their state. The caller has checked
//! permissions.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turno_model::audit::SYSTEM_ACTOR;
use turno_model::limits::{MIB, TICKET_MESSAGES_MAX};
use turno_model::ticket::{AttachmentUpload, Message, MessageKind, Origin, Ticket, TicketState};
use turno_policy::PolicySnapshot;
use turno_store::{RateLimit, Result, Transaction};

use super::{Audience, DeskContext};
use crate::i18n::phrase;

/// Limits one writer's messages. Each MiB of attachments counts as one more message.
const WRITE_LIMIT: RateLimit = RateLimit {
    burst: 200,
    period_s: 60,
};

/// Changes tickets within one database transaction, which the caller commits.
pub struct TicketTx<'a> {
    pub desk: Arc<DeskContext>,
    pub transaction: &'a mut Transaction,
    pub policy: &'a PolicySnapshot,
    pub now: Timestamp,
}

/// A message and its files, before they are stored.
pub struct NewMessage {
    pub message: Message,
    pub files: Vec<AttachmentUpload>,
}

impl From<Message> for NewMessage {
    fn from(message: Message) -> Self {
        Self {
            message,
            files: Vec::new(),
        }
    }
}

impl NewMessage {
    /// Creates the message that holds a job's report.
    pub fn report(text: String, internal: bool) -> Self {
        Message {
            author: SYSTEM_ACTOR.to_owned(),
            kind: MessageKind::Report,
            internal,
            text,
            ..Message::default()
        }
        .into()
    }
}

impl TicketTx<'_> {
    /// Returns whether a writer is within the rate limit, and counts the message if so.
    pub async fn may_write(&mut self, writer: &str, files: &[AttachmentUpload]) -> Result<bool> {
        let mib = files.iter().map(|file| file.content.len()).sum::<usize>() / MIB;
        let units = 1 + mib.min(40) as u32;
        let name = format!("writing {writer}");
        self.transaction
            .spend(&name, WRITE_LIMIT, units, self.now)
            .await
    }

    /// Returns whether a ticket has as many messages as it may.
    pub async fn is_full(&mut self, ticket: &Ticket) -> Result<bool> {
        Ok(self.transaction.count_messages(ticket.id).await? >= TICKET_MESSAGES_MAX)
    }

    /// Stores a ticket, after deriving its due time from its state and priority.
    pub async fn save(&mut self, ticket: &mut Ticket) -> Result<()> {
        if ticket.state == TicketState::Open {
            ticket.unanswered_since.get_or_insert(self.now);
        } else {
            ticket.unanswered_since = None;
        }
        let answer_within_s = self.desk.config.desk.answer_within_s[ticket.priority as usize];
        let answer_within = Duration::from_secs(answer_within_s);
        ticket.due = ticket
            .unanswered_since
            .and_then(|since| since.checked_add(answer_within).ok());
        self.transaction.save_ticket(ticket).await
    }

    /// Stores a message on a ticket, and notifies nobody.
    pub async fn file(
        &mut self,
        ticket: &Ticket,
        NewMessage { message, files }: &mut NewMessage,
    ) -> Result<()> {
        message.at = self.now;
        self.transaction.add_message(ticket, message, files).await
    }

    /// Stores a new ticket with its first message, assigns its id, and sends the notifications.
    /// `report` is the report about its job.
    pub async fn open(
        &mut self,
        ticket: &mut Ticket,
        mut post: NewMessage,
        mut report: Option<NewMessage>,
        audience: Audience,
    ) -> Result<()> {
        ticket.id = self.transaction.next_ticket_id().await?;
        ticket.opened = self.now;
        ticket.updated = self.now;
        self.save(ticket).await?;
        self.file(ticket, &mut post).await?;
        if let Some(report) = &mut report {
            self.file(ticket, report).await?;
        }

        self.notify_of_message(ticket, &post, true, audience)
            .await?;
        self.forward(ticket, &post, report.as_ref()).await?;
        self.publish("ticket.opened", ticket, Some(&post.message))
            .await
    }

    /// Adds a message to a ticket, and sends the notifications.
    ///
    /// A public message from the staff makes an open ticket wait, and one from anyone else opens
    /// it, even if it was closed. `new_state` overrides that.
    pub async fn write(
        &mut self,
        ticket: &mut Ticket,
        mut post: NewMessage,
        new_state: Option<TicketState>,
        audience: Audience,
    ) -> Result<()> {
        self.file(ticket, &mut post).await?;
        let message = &post.message;
        let before = ticket.state;
        if message.automatic {
            return Ok(());
        }
        if message.internal {
            self.notify_of_message(ticket, &post, false, audience)
                .await?;
            self.queue_rt_sync(ticket).await?;
            if let Some(state) = new_state {
                self.set_state(ticket, state, &message.author, message.via, audience)
                    .await?;
            }
            return Ok(());
        }

        ticket.updated = self.now;
        ticket.state = new_state.unwrap_or(match (message.from_staff, before) {
            (true, TicketState::Closed) => before,
            (true, _) => TicketState::Waiting,
            (false, _) => TicketState::Open,
        });
        self.save(ticket).await?;
        self.notify_of_message(ticket, &post, false, audience)
            .await?;
        self.forward(ticket, &post, None).await?;
        self.publish("ticket.replied", ticket, Some(message))
            .await?;
        self.record_close_or_reopen(ticket, before, &message.author, message.via)
            .await?;
        Ok(())
    }

    /// Adds a line to the ticket's history, unless the ticket is full.
    pub async fn note_event(
        &mut self,
        ticket: &Ticket,
        author: &str,
        via: Origin,
        text: String,
        internal: bool,
    ) -> Result<()> {
        let message = Message {
            author: author.to_owned(),
            kind: MessageKind::Event,
            via,
            internal,
            text,
            ..Message::default()
        };
        if self.is_full(ticket).await? {
            return Ok(());
        }
        self.file(ticket, &mut message.into()).await
    }

    /// Records and publishes that a ticket was closed or reopened, and returns whether it was.
    async fn record_close_or_reopen(
        &mut self,
        ticket: &Ticket,
        before: TicketState,
        by: &str,
        via: Origin,
    ) -> Result<bool> {
        let was_closed = before == TicketState::Closed;
        let is_closed = ticket.state == TicketState::Closed;
        let (text, event) = match (was_closed, is_closed) {
            (false, true) => ("closed it", "ticket.closed"),
            (true, false) => ("reopened it", "ticket.reopened"),
            _ => return Ok(false),
        };
        self.note_event(ticket, by, via, text.to_owned(), false)
            .await?;
        self.publish(event, ticket, None).await?;
        Ok(true)
    }

    /// Changes a ticket's state. The audience is notified if that closes or reopens it.
    pub async fn set_state(
        &mut self,
        ticket: &mut Ticket,
        state: TicketState,
        by: &str,
        via: Origin,
        audience: Audience,
    ) -> Result<()> {
        let before = std::mem::replace(&mut ticket.state, state);
        if before == state {
            return Ok(());
        }
        ticket.updated = self.now;
        self.save(ticket).await?;
        if !self.record_close_or_reopen(ticket, before, by, via).await? {
            return self.publish("ticket.changed", ticket, None).await;
        }

        let is_closed = state == TicketState::Closed;
        let message_id = if is_closed {
            "ticket-closed"
        } else {
            "ticket-reopened"
        };
        let notice = phrase!(message_id, ticket = ticket.id, author = by);
        let includes_all_staff = !is_closed && via == Origin::Turno;
        let recipients = self.recipients(ticket, by, audience, includes_all_staff);
        self.mail_notice(ticket, recipients, &notice).await
    }

    /// Moves all of `source` into `target`, and copies its participants there.
    pub async fn merge(&mut self, mut source: Ticket, target: &mut Ticket, by: &str) -> Result<()> {
        let newcomers: Vec<_> = source
            .people()
            .filter(|party| !target.includes(party))
            .cloned()
            .collect();
        target.copied.extend(newcomers);
        target.job = target.job.take().or(source.job.clone());
        if target.requester == source.requester {
            target.wish = target.wish.take().or(source.wish.clone());
            target.more_time = target.more_time.or(source.more_time);
        }
        target.assignee = target.assignee.take().or(source.assignee.clone());
        target.priority = target.priority.max(source.priority);
        target.updated = self.now;
        if let Some(since) = source.unanswered_since {
            let earliest = target.unanswered_since.get_or_insert(since);
            *earliest = since.min(*earliest);
        }
        if source.state == TicketState::Open || target.state == TicketState::Closed {
            target.state = source.state;
        }

        source.state = TicketState::Closed;
        source.merged_into = Some(target.id);
        source.updated = self.now;
        self.transaction.move_messages(source.id, target.id).await?;
        self.save(&mut source).await?;
        self.save(target).await?;

        let text = format!("merged ticket {} ({}) into it", source.id, source.subject);
        self.note_event(target, by, Origin::Turno, text, false)
            .await?;
        self.publish("ticket.merged", &source, None).await?;
        self.queue_rt_sync(target).await
    }
}
