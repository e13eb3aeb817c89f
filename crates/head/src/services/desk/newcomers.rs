//! A newcomer's conversation with the staff, on the ticket of their request for access.
//!
//! No method here needs a caller. Each takes a credential that the portal has checked.

use turno_desk::tickets::{Audience, checks};
use turno_model::audit::SYSTEM_ACTOR;
use turno_model::people::AccessStatus;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::Credential;
use turno_model::ticket::{Message, MessageKind, Ticket, TicketCause};

use super::Desk;
use super::tickets::{check_not_full, too_much_written};
use crate::problems::refuse;

impl Desk {
    /// Returns what people have written on the ticket of a newcomer's request, without the staff's
    /// notes. Of turno's own messages it has only the one that has declined the request.
    pub async fn newcomers_messages(
        &self,
        credential: &Credential,
    ) -> Result<Vec<Message>, Problem> {
        let Some((ticket, _)) = self.newcomers_ticket(credential).await? else {
            return Ok(Vec::new());
        };
        let mut messages = self.handle.store.messages(ticket.id).await?;
        messages.retain(|message| !message.internal && message.kind == MessageKind::Text);
        let is_declined = self
            .handle
            .policy()
            .request_of(credential.label())
            .is_some_and(|person| person.status == AccessStatus::Declined);
        let answer = if is_declined {
            messages
                .iter()
                .rfind(|message| message.author == SYSTEM_ACTOR)
                .map(|message| message.id)
        } else {
            None
        };
        messages.retain(|message| message.author != SYSTEM_ACTOR || Some(message.id) == answer);
        Ok(messages)
    }

    /// Adds a newcomer's reply to the ticket of their request.
    pub async fn reply_as_newcomer(
        &self,
        credential: &Credential,
        text: &str,
    ) -> Result<(), Problem> {
        let no_request =
            || ProblemKind::NotFound.with_detail("you have no request for access; send one first");
        let (ticket, address) = self
            .newcomers_ticket(credential)
            .await?
            .ok_or_else(no_request)?;
        let text = checks::message_text(text)?;
        if text.is_empty() {
            return refuse("the reply is empty; write something");
        }

        let snapshot = self.handle.policy();
        let mut transaction = self.handle.store.begin().await?;
        let mut ticket = transaction
            .ticket(ticket.id)
            .await?
            .ok_or_else(no_request)?;
        let mut tickets = self.ticket_tx(&mut transaction, &snapshot);
        check_not_full(&mut tickets, &ticket).await?;
        if !tickets.may_write(&address, &[]).await? {
            return Err(too_much_written());
        }
        let message = Message {
            author: address,
            text,
            ..Message::default()
        };
        tickets
            .write(&mut ticket, message.into(), None, Audience::All)
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Returns the ticket of a newcomer's request, and the address by which it knows them.
    async fn newcomers_ticket(
        &self,
        credential: &Credential,
    ) -> Result<Option<(Ticket, String)>, Problem> {
        let snapshot = self.handle.policy();
        let request = snapshot.request_of(credential.label());
        let Some((name, address)) =
            request.and_then(|person| Some((person.name.clone(), person.email.clone()?)))
        else {
            return Ok(None);
        };
        let cause = TicketCause::AccessRequest(name);
        let ticket = self.handle.store.ticket_for(&cause).await?;
        Ok(ticket
            .filter(|ticket| ticket.includes(&address))
            .map(|ticket| (ticket, address)))
    }
}
