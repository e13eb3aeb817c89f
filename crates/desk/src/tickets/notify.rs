//! Sends notifications about tickets: to their participants, the staff, external desks and
//! webhooks.

use std::collections::BTreeMap;

use turno_model::audit::SYSTEM_ACTOR;
use turno_model::limits::ATTACHMENT_BYTES_MAX;
use turno_model::people::Role;
use turno_model::routes::percent_encode;
use turno_model::text;
use turno_model::ticket::{
    ExceptionRequest, Message, Origin, Ticket, TicketCause, TicketKind, TicketState,
};
use turno_policy::PolicySnapshot;
use turno_policy::limits::describe_amounts;
use turno_slurm::time;
use turno_store::{RateLimit, Result};

use super::{DeskContext, NewMessage, TicketTx, job_report, rt};
use crate::i18n::{Phrase, Translator, phrase, translate};
use crate::mail::thread::Topic;
use crate::mail::{Block, MailDraft, SendOptions};
use crate::webhook;

/// Limits the acknowledgements to one person, because a From line can name anyone.
const ACKNOWLEDGEMENTS: RateLimit = RateLimit {
    burst: 5,
    period_s: 900,
};
/// Limits the acknowledgements to all people without an account together.
const OUTSIDER_ACKNOWLEDGEMENTS: RateLimit = RateLimit {
    burst: 50,
    period_s: 120,
};
/// Limits the mail about one ticket that no signed-in person caused. It ends loops between
/// programs.
const RELAYS: RateLimit = RateLimit {
    burst: 20,
    period_s: 600,
};

/// Who is notified of a change to a ticket.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Nobody,
    Staff,
    /// The staff and the ticket's participants.
    All,
}

/// Returns the block that names the files which were too large or too many, if there are any.
fn left_out_block(tr: Translator, left_out: &[String]) -> Option<Block> {
    let names = left_out.join(", ");
    if names.is_empty() {
        return None;
    }
    let size = text::size(ATTACHMENT_BYTES_MAX);
    Some(Block::Text(translate!(tr, "ticket-left-out", size, names)))
}

/// Returns the block that says which exception a ticket asks for.
fn request_block(tr: Translator, request: &ExceptionRequest, policy: &PolicySnapshot) -> Block {
    let rule = request.rule.as_deref().unwrap_or("-");
    let until = match request.until {
        Some(until) => text::end_time(until, &policy.zone),
        None => "-".to_owned(),
    };
    Block::Text(if request.max.is_empty() {
        translate!(tr, "ticket-asks-to-lift", rule, until)
    } else {
        let limits = describe_amounts(&request.max);
        translate!(tr, "ticket-asks-for", rule, until, limits)
    })
}

/// Returns the body of the mail about a new message.
fn message_blocks(
    tr: Translator,
    ticket: &Ticket,
    message: &Message,
    is_first: bool,
) -> Vec<Block> {
    let intro = if message.internal {
        "ticket-noted"
    } else if is_first {
        "ticket-opened"
    } else {
        "ticket-written"
    };
    let author = if message.author == SYSTEM_ACTOR {
        "turno"
    } else {
        &message.author
    };
    let mut blocks = vec![Block::Text(translate!(
        tr,
        intro,
        ticket = ticket.id,
        author
    ))];

    // Quotations are not folded: an answer may stand inside one, and mail programs fold them
    // anyway.
    if !message.text.is_empty() {
        blocks.push(Block::Quote(message.text.clone()));
    }
    let attached: Vec<_> = message.attachments.iter().map(|file| &*file.name).collect();
    let names = attached.join(", ");
    if !names.is_empty() {
        blocks.push(Block::Text(translate!(tr, "ticket-attached", names)));
    }
    if let Some(block) = left_out_block(tr, &message.left_out) {
        blocks.push(block);
    }

    let is_outsider = message.via == Origin::Mail
        && !message.internal
        && !message.from_staff
        && ticket.requester.is_some()
        && !ticket.includes(&message.author);
    if is_outsider {
        blocks.push(Block::Text(translate!(
            tr,
            "ticket-outsider",
            author = message.author
        )));
    }
    if message.unproven {
        blocks.push(Block::Text(translate!(tr, "ticket-unproven")));
    }
    if ticket.state == TicketState::Closed && !message.internal {
        blocks.push(Block::Text(translate!(
            tr,
            "ticket-closed",
            ticket = ticket.id
        )));
    }
    blocks
}

impl TicketTx<'_> {
    /// Returns whether a user has a staff role, or is root or the operator.
    pub fn is_staff(&self, name: &str) -> bool {
        let roles = self.policy.roles(self.policy.person_named(name), self.now);
        name == self.desk.operator
            || name == "root"
            || roles.contains(&Role::Support)
            || roles.contains(&Role::Admin)
    }

    /// Returns everyone with a staff role, or else the operator.
    fn all_staff(&self) -> Vec<String> {
        let mut staff = Vec::new();
        for person in self.policy.people.values() {
            let roles = self.policy.roles(Some(person), self.now);
            if roles.contains(&Role::Support) || roles.contains(&Role::Admin) {
                staff.push(person.name.clone());
            }
        }
        if staff.is_empty() {
            staff.push(self.desk.operator.clone());
        }
        staff
    }

    /// Returns who is notified of something that `author` did. Of the staff that is the assignee.
    /// Without one, it is all of them if `includes_all_staff`, and otherwise none.
    pub(super) fn recipients(
        &self,
        ticket: &Ticket,
        author: &str,
        audience: Audience,
        includes_all_staff: bool,
    ) -> Vec<String> {
        let mut recipients: Vec<_> = match audience {
            Audience::Nobody => return Vec::new(),
            Audience::Staff => Vec::new(),
            Audience::All => ticket.people().cloned().collect(),
        };
        if let Some(assignee) = &ticket.assignee
            && self.is_staff(assignee)
        {
            recipients.push(assignee.clone());
        } else if includes_all_staff {
            recipients.extend(self.all_staff());
        }
        recipients.retain(|party| party != author);
        recipients
    }

    /// Returns the portal's pages on which a recipient can act on a ticket.
    fn pages_for(&self, ticket: &Ticket, recipient: &str) -> Vec<String> {
        if recipient.contains('@') {
            // Of the people without an account, only a newcomer can sign in.
            return match &ticket.cause {
                Some(TicketCause::AccessRequest(_)) if ticket.is_from(recipient) => {
                    vec!["/access".to_owned()]
                }
                _ => Vec::new(),
            };
        }

        let mut pages = vec![format!("/tickets/{}", ticket.id)];
        if self.is_staff(recipient) {
            match &ticket.cause {
                Some(TicketCause::AccessRequest(name)) => {
                    pages.push(format!("/people/{}", percent_encode(name)));
                }
                Some(TicketCause::Case(id)) => pages.push(format!("/cases/{id}")),
                Some(TicketCause::NodeAlert(_)) => pages.push("/nodes".to_owned()),
                Some(TicketCause::JobMailReply { .. }) | None => {}
            }
        }
        pages
    }

    /// Drafts a ticket's mail from these blocks, and adds how to answer it.
    fn draft(
        &self,
        tr: Translator,
        ticket: &Ticket,
        recipient: &str,
        topic: Topic,
        mut blocks: Vec<Block>,
    ) -> MailDraft {
        // Someone who is known only by an address can use no commands.
        let has_account = !recipient.contains('@');
        let pages = self.pages_for(ticket, recipient);
        blocks.extend(
            pages
                .iter()
                .filter_map(|page| self.desk.composer.page(page)),
        );
        let footer = if !has_account {
            "ticket-by-reply-alone"
        } else if self.desk.composer.takes_replies {
            "ticket-by-reply"
        } else {
            "ticket-by-command"
        };
        let tr = tr.with_wording(self.desk.composer.wording());
        blocks.push(Block::Footer(translate!(tr, footer, ticket = ticket.id)));

        MailDraft {
            data: serde_json::json!(ticket),
            ..MailDraft::new("ticket", tr, topic, ticket.subject.clone(), blocks)
        }
    }

    /// Queues one mail for each distinct address, in its recipient's language.
    async fn queue_mail(
        &mut self,
        ticket: &Ticket,
        topic: Topic,
        recipients: &[String],
        options: SendOptions<'_>,
        blocks: impl Fn(Translator) -> Vec<Block>,
    ) -> Result<()> {
        let composer = &self.desk.composer;
        let mut party_by_address = BTreeMap::new();
        for party in recipients {
            if let Some(address) = composer.address_of(self.policy, party)
                && !composer.is_own(&address)
            {
                party_by_address.entry(address).or_insert(party);
            }
        }

        for (address, party) in party_by_address {
            let tr = composer.translator_for(self.policy, party);
            let options = SendOptions {
                user: Some(party),
                ..options
            };
            let draft = self.draft(tr, ticket, party, topic, blocks(tr));
            let item = composer.render(&address, &draft, &options, self.now);
            self.transaction.add_to_outbox(item.as_slice()).await?;
        }
        Ok(())
    }

    /// Mails a short notice about a ticket to these users or addresses.
    pub async fn mail_notice(
        &mut self,
        ticket: &Ticket,
        recipients: Vec<String>,
        notice: &Phrase,
    ) -> Result<()> {
        let topic = Topic::Ticket(ticket.id);
        let blocks = |tr: Translator| vec![Block::Text(tr.translate(notice))];
        self.queue_mail(ticket, topic, &recipients, SendOptions::default(), blocks)
            .await
    }

    /// Takes one unit from the named rate limit, and returns whether there was one.
    async fn try_spend(&mut self, name: &str, limit: RateLimit) -> Result<bool> {
        self.transaction.spend(name, limit, 1, self.now).await
    }

    async fn may_acknowledge(&mut self, party: &str) -> Result<bool> {
        self.try_spend(&format!("acknowledging {party}"), ACKNOWLEDGEMENTS)
            .await
    }

    /// Tells the requester that their ticket was opened, within the rate limits.
    ///
    /// The mail quotes nothing but the subject, and goes to the address on record, whatever the
    /// Reply-To of the mail that it `answers`.
    pub async fn acknowledge(
        &mut self,
        ticket: &Ticket,
        left_out: &[String],
        answers: Option<&str>,
    ) -> Result<()> {
        let Some(requester) = ticket.requester.clone() else {
            return Ok(());
        };
        if !self.may_acknowledge(&requester).await? {
            return Ok(());
        }
        let is_outsider = requester.contains('@');
        if is_outsider
            && !self
                .try_spend("acknowledging", OUTSIDER_ACKNOWLEDGEMENTS)
                .await?
        {
            return Ok(());
        }

        let blocks = |tr: Translator| {
            let mut blocks = vec![Block::Text(translate!(
                tr,
                "ticket-received",
                ticket = ticket.id
            ))];
            if let Some(block) = left_out_block(tr, left_out) {
                blocks.push(block);
            }
            blocks
        };
        let topic = Topic::Ticket(ticket.id);
        let options = SendOptions {
            answers,
            ..SendOptions::default()
        };
        self.queue_mail(ticket, topic, &[requester], options, blocks)
            .await
    }

    /// Tells an author that their mail became an internal note. Otherwise they would assume that
    /// the requester got it.
    pub(super) async fn notify_kept_as_note(
        &mut self,
        ticket: &Ticket,
        author: &str,
    ) -> Result<()> {
        if !self.may_acknowledge(author).await? {
            return Ok(());
        }
        let notice = phrase!("ticket-kept-as-note", ticket = ticket.id);
        self.mail_notice(ticket, vec![author.to_owned()], &notice)
            .await
    }

    /// Mails a new message to its audience. An internal one goes only to the staff.
    pub(super) async fn notify_of_message(
        &mut self,
        ticket: &Ticket,
        post: &NewMessage,
        is_first: bool,
        audience: Audience,
    ) -> Result<()> {
        let message = &post.message;
        if audience == Audience::Nobody {
            return Ok(());
        }
        if !self.may_relay(ticket, message).await? {
            let text = "mailed that to nobody, since so much has come for this ticket".to_owned();
            return self
                .note_event(ticket, SYSTEM_ACTOR, Origin::Turno, text, true)
                .await;
        }

        let is_staff_answer = message.from_staff && !message.internal;
        // The staff who work in another desk have seen the message there.
        let includes_all_staff =
            matches!(message.via, Origin::Turno | Origin::Mail) && !is_staff_answer;
        let (topic, audience) = if message.internal {
            (Topic::Notes(ticket.id), Audience::Staff)
        } else {
            (Topic::Ticket(ticket.id), audience)
        };
        let mut recipients = self.recipients(ticket, &message.author, audience, includes_all_staff);
        if message.internal {
            recipients.retain(|party| !ticket.is_from(party));
        }

        let mut options = SendOptions::default();
        if is_staff_answer {
            // Someone who has no account can get a file in no other way.
            options.files = &post.files;
        }
        let policy = self.policy;
        let blocks = |tr: Translator| {
            let mut blocks = message_blocks(tr, ticket, message, is_first);
            if is_first && let Some(request) = &ticket.wish {
                blocks.push(request_block(tr, request, policy));
            }
            if is_first && let Some(request) = ticket.more_time {
                let more = time::long(request.more_s);
                let limit = time::long(request.present_limit_s);
                blocks.push(Block::Text(translate!(
                    tr,
                    "ticket-asks-for-time",
                    more,
                    limit
                )));
            }
            blocks
        };
        self.queue_mail(ticket, topic, &recipients, options, blocks)
            .await
    }

    /// Returns whether a message may be mailed. One that no signed-in person wrote counts against
    /// the ticket's rate limit.
    async fn may_relay(&mut self, ticket: &Ticket, message: &Message) -> Result<bool> {
        let is_relayed = matches!(message.via, Origin::Mail | Origin::OtherDesk)
            || message.author == SYSTEM_ACTOR;
        if !is_relayed {
            return Ok(true);
        }
        let name = if message.from_staff {
            format!("relaying {} for the staff", ticket.id)
        } else {
            format!("relaying {}", ticket.id)
        };
        self.try_spend(&name, RELAYS).await
    }

    /// Forwards a public message to the external desk that takes tickets by mail, unless it came
    /// from there.
    pub(super) async fn forward(
        &mut self,
        ticket: &Ticket,
        post: &NewMessage,
        report: Option<&NewMessage>,
    ) -> Result<()> {
        let NewMessage { message, files } = post;
        let composer = &self.desk.composer;
        let Some(address) = &self.desk.config.desk.forward_to else {
            return Ok(());
        };
        if message.via == Origin::OtherDesk {
            return Ok(());
        }

        let tr = composer.translator([&*self.policy.policy.language]);
        let mut blocks = message_blocks(tr, ticket, message, ticket.opened == message.at);
        blocks.push(Block::Verbatim(
            self.desk.describe_fields(self.policy, ticket),
        ));
        if let Some(report) = report
            && !report.message.internal
        {
            blocks.push(Block::Verbatim(report.message.text.clone()));
        }

        let draft = self.draft(tr, ticket, address, Topic::Ticket(ticket.id), blocks);
        let options = SendOptions {
            files,
            is_for_external_desk: true,
            ..SendOptions::default()
        };
        let item = composer.render(address, &draft, &options, self.now);
        self.transaction.add_to_outbox(item.as_slice()).await
    }

    /// Queues a synchronisation of this ticket with Request Tracker, if that is configured.
    pub(super) async fn queue_rt_sync(&mut self, ticket: &Ticket) -> Result<()> {
        let Some(config) = &self.desk.config.desk.rt else {
            return Ok(());
        };
        let item = rt::sync_item(config, ticket.id, self.now);
        self.transaction.add_to_outbox(&[item]).await
    }

    /// Reports an event of a ticket to webhooks and to Request Tracker.
    pub async fn publish(
        &mut self,
        event: &str,
        ticket: &Ticket,
        message: Option<&Message>,
    ) -> Result<()> {
        let data = || serde_json::json!({"ticket": ticket, "message": message});
        let items = webhook::outbox_items(&self.desk.config, event, data, self.now);
        self.transaction.add_to_outbox(&items).await?;
        self.queue_rt_sync(ticket).await
    }
}

impl DeskContext {
    /// Returns a ticket's fields as text, for an external desk that has no place for them.
    pub(super) fn describe_fields(&self, policy: &PolicySnapshot, ticket: &Ticket) -> String {
        let mut lines = Vec::new();
        if let Some(party) = &ticket.requester {
            lines.push(match self.composer.address_of(policy, party) {
                Some(address) if address != *party => format!("Requester: {party} <{address}>"),
                _ => format!("Requester: {party}"),
            });
        }
        lines.push(format!("Kind: {}", ticket.kind));
        lines.push(format!("Priority: {}", ticket.priority));
        if let Some(job) = &ticket.job {
            lines.push(format!("Job: {job}"));
        }
        if let Some(request) = ticket.more_time {
            lines.push(format!(
                "Asks for more time: {}",
                time::long(request.more_s)
            ));
        }
        if let Some(request) = &ticket.wish {
            lines.push(format!(
                "Asks for: {}",
                job_report::describe_exception_request(request, &policy.zone)
            ));
        }
        if ticket.kind == TicketKind::Limit {
            lines.push(format!("To grant it: turno ticket approve {}", ticket.id));
        }
        lines.join("\n")
    }
}
