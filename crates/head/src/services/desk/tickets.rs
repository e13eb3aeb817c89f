//! Opens, reads and answers tickets.

use std::collections::BTreeSet;

use jiff::Timestamp;
use turno_desk::tickets::{Audience, NewMessage, TicketTx, checks};
use turno_model::ids::{Digest, JobSelector, TicketId};
use turno_model::job::Job;
use turno_model::limits::{
    LABEL_BYTES_MAX, PAGE_TICKETS_MAX, TICKET_COPIES_MAX, TICKET_MESSAGES_MAX,
};
use turno_model::paging::Paging;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::ME;
use turno_model::text;
use turno_model::ticket::{
    AttachmentUpload, JobReport, Message, NewTicket, Ticket, TicketFilter, TicketKind, TicketPage,
    TicketReply, TicketState, TicketView, TimeRequest, Urgency,
};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may};
use turno_slurm::time;
use turno_store::{DedupKey, TicketViewer};

use super::approval::check_exception_request;
use super::{Desk, read_notes, visible_ticket};
use crate::problems::{refuse, refused};
use crate::services::input::Input;
use crate::services::shared::mail_failures::mail_failure_warning;
use crate::services::shared::unix_users::unix_user;

/// Refuses a user who has written too much lately. The staff are trusted not to flood their own
/// desk.
pub(super) async fn check_rate(
    tickets: &mut TicketTx<'_>,
    caller: &Caller,
    files: &[AttachmentUpload],
) -> Result<(), Problem> {
    if may(caller, Action::WorkAtDesk) || tickets.may_write(&caller.user.name, files).await? {
        return Ok(());
    }
    Err(too_much_written())
}

pub(super) fn too_much_written() -> Problem {
    ProblemKind::TooMany
        .with_detail("you have written or attached a great deal in a short time; wait some minutes")
}

/// Refuses another message on a ticket that has as many as it may.
pub(super) async fn check_not_full(
    tickets: &mut TicketTx<'_>,
    ticket: &Ticket,
) -> Result<(), Problem> {
    if tickets.is_full(ticket).await? {
        return Err(ProblemKind::TooMany.with_detail(format!(
            "a ticket holds at most {TICKET_MESSAGES_MAX} messages; open another"
        )));
    }
    Ok(())
}

/// Returns the name under which the store remembers a request.
fn request_key_name(key: Digest) -> String {
    format!("request {key}")
}

/// Returns the ticket to which a request with this idempotency key has written before.
async fn ticket_of_key(
    tickets: &mut TicketTx<'_>,
    key: Option<Digest>,
) -> Result<Option<TicketId>, Problem> {
    let Some(key) = key else { return Ok(None) };
    let known = tickets
        .transaction
        .dedup_key(&request_key_name(key))
        .await?;
    Ok(known.and_then(|known| known.ticket))
}

/// Stores the idempotency key of a request that has written to this ticket.
async fn remember_key(
    tickets: &mut TicketTx<'_>,
    key: Option<Digest>,
    ticket: TicketId,
) -> Result<(), Problem> {
    if let Some(key) = key {
        let name = request_key_name(key);
        tickets
            .transaction
            .add_dedup_key(&name, DedupKey::for_ticket(ticket))
            .await?;
    }
    Ok(())
}

/// Refuses too many people in copy.
pub(super) fn check_copies(count: usize) -> Result<(), Problem> {
    if count > TICKET_COPIES_MAX {
        return Err(ProblemKind::TooMany.with_detail(format!(
            "at most {TICKET_COPIES_MAX} people are copied on a ticket"
        )));
    }
    Ok(())
}

/// Returns a new ticket's kind, if the caller may open such a ticket for `requester`.
fn checked_kind(
    caller: &Caller,
    snapshot: &PolicySnapshot,
    requester: &str,
    new: &NewTicket,
) -> Result<TicketKind, Problem> {
    let kind = match new.kind {
        Some(kind) => kind,
        None if new.wish.is_some() || new.more_time_s.is_some() => TicketKind::Limit,
        None => TicketKind::Help,
    };
    if requester != caller.user.name || matches!(kind, TicketKind::Case | TicketKind::Node) {
        authorize(caller, Action::WorkAtDesk)?;
    }
    if new.more_time_s.is_some()
        && (kind != TicketKind::Limit || new.job.is_none() || new.wish.is_some())
    {
        return refuse("a request for more time names a job, and asks for nothing else");
    }
    if let Some(request) = &new.wish {
        check_exception_request(snapshot, requester, request, kind)?;
    }
    Ok(kind)
}

/// Returns the subject of a ticket about a job, for a user who gives none.
fn subject_about(selector: &JobSelector, job: &Job) -> String {
    let about = format!(
        "Job {selector} ({}): {}",
        text::shorten(&job.spec.name, 100),
        job.state_name().as_str()
    );
    text::shorten(&about, 200).into_owned()
}

/// Returns the message that carries a job's report on a new ticket, unless the report is empty.
fn report_message(text: String, author: &str, requester: &str, job: &Job) -> Option<NewMessage> {
    if text.is_empty() {
        return None;
    }
    // The staff may open a ticket for someone whose job it is not.
    let is_internal = requester != author && requester != job.spec.owner.name;
    Some(NewMessage::report(text, is_internal))
}

fn initial_priority(kind: TicketKind, more_time: Option<TimeRequest>) -> Urgency {
    match kind {
        _ if more_time.is_some() => Urgency::High,
        TicketKind::Incident => Urgency::High,
        _ => Urgency::Normal,
    }
}

impl Desk {
    /// Opens a ticket. Anyone may, but only the staff for someone else or about a case or a node.
    ///
    /// `reads_jobs` is false for a user who is shut out, whose ticket then gets no report on its
    /// job. A repeat with the same idempotency `key` returns the same ticket.
    pub async fn open_ticket(
        &self,
        caller: &Caller,
        reads_jobs: bool,
        key: Option<Digest>,
        new: impl Input<NewTicket>,
    ) -> Result<TicketView, Problem> {
        let _slot = self.large_bodies.acquire(caller.user.uid).await;
        let mut new = new.await?;
        let snapshot = self.handle.policy();
        let name = &caller.user.name;
        let requester = self
            .parties(caller, &snapshot, new.requester.as_slice())?
            .pop()
            .unwrap_or(name.clone());
        let kind = checked_kind(caller, &snapshot, &requester, &new)?;
        checks::files(&mut new.attachments)?;
        let text = checks::message_text(&new.text)?;
        let mut copied = self.parties(caller, &snapshot, &new.copied)?;
        copied.retain(|party| *party != requester);

        let mut subject =
            Some(checks::subject(&new.subject)?).filter(|subject| !subject.is_empty());
        let mut report = None;
        let mut more_time = None;
        if let Some(selector) = &new.job {
            let job = self.job_for_ticket(caller, selector).await?;
            if let Some(more_s) = new.more_time_s {
                more_time = Some(
                    self.time_request(selector, &job, &requester, more_s)
                        .await?,
                );
                let more = time::long(more_s);
                subject.get_or_insert_with(|| format!("Job {selector}: time limit +{more}"));
            }
            subject.get_or_insert_with(|| subject_about(selector, &job));
            if reads_jobs && !new.no_report {
                let text = self.report_for_ticket(selector, new.report).await?;
                report = report_message(text, name, &requester, &job);
            }
        }

        let subject = subject
            .or_else(|| checks::subject_from(&text))
            .ok_or_else(|| refused("give a subject or some text"))?;

        let from_staff = requester != *name;
        let mut ticket = Ticket {
            subject,
            kind,
            priority: initial_priority(kind, more_time),
            more_time,
            requester: Some(requester),
            copied,
            job: new.job,
            wish: new.wish,
            ..Ticket::default()
        };
        let message = Message {
            author: name.clone(),
            from_staff,
            text,
            ..Message::default()
        };
        let post = NewMessage {
            message,
            files: new.attachments,
        };

        let id = self
            .store_new_ticket(caller, key, &mut ticket, post, report)
            .await?;
        self.ticket(caller, id).await
    }

    /// Stores a ticket unless its key has opened one already, and returns the id.
    async fn store_new_ticket(
        &self,
        caller: &Caller,
        key: Option<Digest>,
        ticket: &mut Ticket,
        post: NewMessage,
        report: Option<NewMessage>,
    ) -> Result<TicketId, Problem> {
        let snapshot = self.handle.policy();
        let from_staff = post.message.from_staff;
        let mut transaction = self.handle.store.begin().await?;
        let mut tickets = self.ticket_tx(&mut transaction, &snapshot);
        if let Some(earlier) = ticket_of_key(&mut tickets, key).await? {
            return Ok(earlier);
        }
        if let Some(request) = ticket.more_time
            && let Some(requester) = &ticket.requester
        {
            self.check_first_time_request(requester, request.job)
                .await?;
        }
        check_rate(&mut tickets, caller, &post.files).await?;
        tickets.open(ticket, post, report, Audience::All).await?;
        if !from_staff {
            tickets.acknowledge(ticket, &[], None).await?;
        }
        remember_key(&mut tickets, key, ticket.id).await?;
        transaction.commit().await?;
        Ok(ticket.id)
    }

    /// Returns the report on a job: the preview that the user has seen if there is one, or else a
    /// new one.
    async fn report_for_ticket(
        &self,
        selector: &JobSelector,
        preview: Option<JobReport>,
    ) -> Result<String, Problem> {
        let Some(preview) = preview else {
            return self.inspector.report(selector).await;
        };
        if preview != self.inspector.seal_report(selector, preview.text.clone()) {
            return refuse(
                "the report is not as turno gave it; leave it out, or attach your own \
                 as a file",
            );
        }
        Ok(preview.text)
    }

    /// Lists tickets. The staff get everyone's, and others those that they are on.
    pub async fn tickets(
        &self,
        caller: &Caller,
        mut filter: TicketFilter,
    ) -> Result<TicketPage, Problem> {
        let name = &caller.user.name;
        for party in [&mut filter.user, &mut filter.assignee]
            .into_iter()
            .flatten()
            .filter(|party| *party == ME)
        {
            party.clone_from(name);
        }

        let viewer = if !may(caller, Action::WorkAtDesk) {
            TicketViewer::Own(name)
        } else if may(caller, Action::ReadNotes { is_requester: true }) {
            TicketViewer::Staff(None)
        } else {
            TicketViewer::Staff(Some(name))
        };
        let paging = Paging::new(
            filter.order,
            filter.after,
            filter.limit.unwrap_or(PAGE_TICKETS_MAX),
            PAGE_TICKETS_MAX,
        )?;
        Ok(self
            .handle
            .store
            .tickets(&filter, viewer, paging, Timestamp::now())
            .await?)
    }

    /// Returns a ticket with the messages that the caller may read.
    pub async fn ticket(&self, caller: &Caller, id: TicketId) -> Result<TicketView, Problem> {
        let ticket = visible_ticket(caller, id, self.handle.store.ticket(id).await?)?;
        let mut messages = self.handle.store.messages(ticket.id).await?;
        let mut warnings = Vec::new();
        messages.retain(|message| !message.internal || may(caller, read_notes(caller, &ticket)));
        if may(caller, Action::WorkAtDesk) {
            for party in ticket.people() {
                let warning =
                    mail_failure_warning(&self.handle, &self.handle.desk().composer, party).await?;
                if let Some(warning) = warning {
                    warnings.push(warning);
                }
            }
        }
        Ok(TicketView {
            ticket,
            messages,
            warnings,
        })
    }

    /// Returns the name and the content of an attachment that the caller may read.
    pub async fn attachment(
        &self,
        caller: &Caller,
        id: TicketId,
        number: i64,
    ) -> Result<(String, Vec<u8>), Problem> {
        let found = self
            .ticket(caller, id)
            .await?
            .messages
            .into_iter()
            .flat_map(|message| message.attachments)
            .find(|file| file.id == number);
        let found = found.ok_or_else(|| {
            ProblemKind::NotFound.with_detail(format!("ticket {id} has no attachment {number}"))
        })?;
        Ok((found.name, self.handle.store.attachment(number).await?))
    }

    /// Adds a reply or an internal note to a ticket. A repeat with the same idempotency `key` adds
    /// nothing.
    pub async fn reply(
        &self,
        caller: &Caller,
        id: TicketId,
        key: Option<Digest>,
        reply: impl Input<TicketReply>,
    ) -> Result<TicketView, Problem> {
        let _slot = self.large_bodies.acquire(caller.user.uid).await;
        let mut reply = reply.await?;
        let snapshot = self.handle.policy();
        let name = &caller.user.name;
        let ticket = visible_ticket(caller, id, self.handle.store.ticket(id).await?)?;
        if reply.internal {
            authorize(caller, read_notes(caller, &ticket))?;
        }

        if let Some(canned) = &reply.canned {
            let canned = self
                .render_canned_answer(caller, &snapshot, canned, &ticket)
                .await?;
            reply.text = format!("{canned}\n\n{}", reply.text);
        }
        checks::files(&mut reply.attachments)?;
        let text = checks::message_text(&reply.text)?;
        let from_staff = may(caller, Action::WorkAtDesk) && !ticket.is_from(name);
        if text.is_empty() && reply.attachments.is_empty() {
            return Err(refused(
                "the reply is empty; write something, or attach a file",
            ));
        }

        let message = Message {
            author: name.clone(),
            from_staff,
            internal: reply.internal,
            text,
            ..Message::default()
        };

        let mut transaction = self.handle.store.begin().await?;
        let mut ticket = visible_ticket(caller, id, transaction.ticket(id).await?)?;
        let mut tickets = self.ticket_tx(&mut transaction, &snapshot);
        if ticket_of_key(&mut tickets, key).await?.is_some() {
            drop(transaction);
            return self.ticket(caller, id).await;
        }
        check_not_full(&mut tickets, &ticket).await?;
        check_rate(&mut tickets, caller, &reply.attachments).await?;
        let post = NewMessage {
            message,
            files: reply.attachments,
        };
        let new_state = reply.close.then_some(TicketState::Closed);
        tickets
            .write(&mut ticket, post, new_state, Audience::All)
            .await?;
        remember_key(&mut tickets, key, ticket.id).await?;
        transaction.commit().await?;
        self.ticket(caller, id).await
    }

    /// Resolves names and addresses to parties, which are users' names wherever possible. Only the
    /// staff may name other addresses, or anyone could have turno mail anyone.
    pub(super) fn parties(
        &self,
        caller: &Caller,
        snapshot: &PolicySnapshot,
        given: &[String],
    ) -> Result<Vec<String>, Problem> {
        check_copies(given.len())?;
        let party = |name: &String| {
            let name = if name == ME {
                &caller.user.name
            } else {
                name.trim()
            };
            let party = if name.contains('@') && snapshot.person_named(name).is_none() {
                self.handle
                    .desk()
                    .participant_of(snapshot, &name.to_lowercase())
            } else {
                name.to_owned()
            };
            if snapshot.person_named(&party).is_some() || unix_user(&party).is_some() {
                return Ok(party);
            }
            let is_address =
                party.contains('@') && turno_desk::mail::address_of(&party, "").is_some();
            if !is_address {
                return refuse(format!(
                    "there is no user {:?}; give the name of their account",
                    text::shorten(name, 80)
                ));
            }
            if !may(caller, Action::WorkAtDesk) {
                return refuse(format!(
                    "{party} is no user's address; name a user, or ask the staff to copy it"
                ));
            }
            Ok(party)
        };
        let parties = given
            .iter()
            .map(party)
            .collect::<Result<BTreeSet<_>, _>>()?;
        Ok(parties.into_iter().collect())
    }

    /// Returns the job that a ticket is about, if the caller may read it.
    pub(super) async fn job_for_ticket(
        &self,
        caller: &Caller,
        selector: &JobSelector,
    ) -> Result<Job, Problem> {
        Problem::check_size(
            "the job's id",
            selector.to_string().len(),
            LABEL_BYTES_MAX,
            "name one task, or the whole array",
        )?;
        let (job, _) = self.lookup.representative_job(selector).await?;
        authorize(caller, self.handle.policy().read_job(caller, &job.spec))?;
        Ok(job)
    }
}
