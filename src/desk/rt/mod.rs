//! The two-way bridge to Request Tracker: each ticket has a twin there, and the two are brought level.
//!
//! Levelling can be repeated at will. What we write there ends in a stamp, so that it is known again
//! after a crash and never comes back as an answer. The twin has no requestor, or both desks would mail them.

mod rest;

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::rest::{Content, Rest};
use super::announce::particulars;
use super::{Audience, Clerk, Desk, checks};
use crate::mail::Failure;
use crate::model::config::RtConfig;
use crate::model::ids::TicketId;
use crate::model::text;
use crate::model::ticket::{Message, MessageKind, Origin, Ticket, TicketState, Upload};
use crate::policy::Charter;
use crate::store::{Letter, Mark, Store, Table};

pub const CHANNEL: &str = "rt";
/// For the time that a change takes to show in a search.
const LOOK_BACK_S: i64 = 120;

/// It is stored as JSON.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Twin {
    id: u64,
    /// What the two last agreed on, which tells which side has changed since.
    is_closed: bool,
}

pub struct Bridge {
    rest: Rest,
    queue: String,
    store: Store,
    /// Tells this cluster's stamps from another's.
    cluster_id: String,
    one_at_a_time: tokio::sync::Mutex<()>,
}

/// It only names the ticket: what is to be done is found out then.
pub fn letter(config: &RtConfig, ticket: &Ticket, now: Timestamp) -> Letter {
    let (host, subject) = (config.server.url.host_str().unwrap_or_default(), format!("ticket {}", ticket.id));
    Letter { message: ticket.id.to_string().into(), ..Letter::new(CHANNEL, host, &subject, now) }
}

/// Tries the token and the queue.
pub async fn greet(config: &RtConfig) -> anyhow::Result<()> {
    Rest::new(config)?.check_queue(&config.queue).await.map_err(|failure| anyhow::anyhow!(failure.cause))
}

fn twin_name(ticket: TicketId) -> String {
    format!("rt ticket {ticket}")
}

fn sent_mark(message: i64) -> String {
    format!("rt sent {message}")
}

impl Bridge {
    pub fn new(config: &RtConfig, store: Store, cluster_id: &str) -> anyhow::Result<Self> {
        Ok(Self {
            rest: Rest::new(config)?,
            queue: config.queue.clone(),
            store,
            cluster_id: cluster_id.to_owned(),
            one_at_a_time: Default::default(),
        })
    }

    fn stamp(&self, what: &str, number: impl std::fmt::Display) -> String {
        format!("(turno {} {what} {number})", self.cluster_id.get(..8).unwrap_or_default())
    }

    /// The message whose stamp a text ends in.
    fn stamped(&self, text: &str) -> Option<i64> {
        let last = text.lines().next_back()?;
        last.rsplit(' ').next()?.trim_end_matches(')').parse().ok().filter(|id| last == self.stamp("message", id))
    }

    async fn add_marks(&self, ticket: TicketId, names: &[String]) -> Result<(), Failure> {
        let mut transaction = self.store.begin().await?;
        for name in names {
            transaction.add_mark(name, Mark::on(ticket)).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn save_twin(&self, ticket: TicketId, twin: Twin) -> Result<(), Failure> {
        let mut transaction = self.store.begin().await?;
        transaction.save_record(Table::Bookmarks, &twin_name(ticket), Some(&twin)).await?;
        transaction.add_mark(&format!("rt twin {}", twin.id), Mark::on(ticket)).await?;
        Ok(transaction.commit().await?)
    }

    async fn wording(&self, message: &Message, particulars: Option<String>) -> Result<(String, Vec<Upload>), Failure> {
        let lead = match message.kind {
            MessageKind::Text if message.unproven => {
                format!("{} wrote, by a mail whose sender is not proven:", message.author)
            }
            MessageKind::Text => format!("{} wrote:", message.author),
            MessageKind::Report => "What turno knows of the job:".to_owned(),
            MessageKind::Event => format!("{}:", message.author),
        };
        let mut files = Vec::new();
        for file in &message.attachments {
            files.push(Upload { name: file.name.clone(), content: self.store.attachment(file.id).await?.into() });
        }
        let parts = particulars.into_iter().chain([lead, message.text.clone(), self.stamp("message", message.id)]);
        Ok((parts.collect::<Vec<_>>().join("\n\n"), files))
    }

    pub async fn deliver(&self, desk: &Desk, charter: &Charter, letter: Letter) -> Result<(), Failure> {
        let id = TicketId(text::decode(&letter.message).parse()?);
        let _turn = self.one_at_a_time.lock().await;
        let Some(ticket) = self.store.ticket(id).await? else { return Ok(()) };
        let twin = self.store.record::<Twin>(Table::Bookmarks, &twin_name(id)).await?;
        if let Some(twin) = twin.filter(|twin| ticket.id != id && !twin.is_closed) {
            let remote = self.rest.effective_id(twin.id).await?;
            let note = format!(
                "In turno it is merged into {}.\n\n{}",
                self.stamp("ticket", ticket.id),
                self.stamp("message", 0)
            );
            self.rest.write(remote, true, &note, &[]).await?;
            self.save_twin(id, Twin { is_closed: true, ..twin }).await?;
            self.rest.set_closed(remote, true).await?;
        }
        self.level(desk, charter, ticket).await
    }

    /// A search by its stamp finds the twin that was made just before a crash.
    async fn twin(&self, desk: &Desk, charter: &Charter, ticket: &Ticket) -> Result<Twin, Failure> {
        if let Some(twin) = self.store.record(Table::Bookmarks, &twin_name(ticket.id)).await? {
            return Ok(twin);
        }
        let stamp = self.stamp("ticket", ticket.id);
        let id = match self.rest.search(&format!("Subject STARTSWITH '{stamp}'")).await?.first().copied() {
            Some(id) => id,
            None => {
                let first = self
                    .store
                    .messages(ticket.id)
                    .await?
                    .into_iter()
                    .find(|message| !message.internal)
                    .unwrap_or_default();
                let address = ticket.requester.as_ref().and_then(|party| desk.composer.address_of(charter, party));
                let (text, files) = self.wording(&first, Some(particulars(ticket, address.as_deref()))).await?;
                // Its column holds 200.
                self.rest
                    .create(&self.queue, &format!("{stamp} {}", text::shorten(&ticket.subject, 150)), &text, &files)
                    .await?
            }
        };
        let twin = Twin { id, is_closed: false };
        self.save_twin(ticket.id, twin).await.map(|()| twin)
    }

    /// Takes in what has been written there, and marks what of ours has arrived.
    async fn pull(&self, desk: &Desk, charter: &Charter, id: TicketId, remote: u64) -> Result<(), Failure> {
        let (marks, entries) = (self.store.marks_on(id).await?, self.rest.entries(remote).await?);
        let own_users: HashSet<_> =
            entries.iter().filter(|entry| entry.kind == "Create").map(|entry| &entry.creator).collect();
        for entry in &entries {
            let [name, passed_over] = ["taken", "own"].map(|kind| format!("rt {kind} {}", entry.id));
            if marks.contains(&name) || marks.contains(&passed_over) || self.store.mark(&name).await?.is_some() {
                continue;
            }
            let Content { text, files, left_out } = self.rest.content(entry.id).await?;
            let own = self.stamped(&text).filter(|_| own_users.contains(&entry.creator));
            if own.is_some() || entry.kind == "Create" || (text.is_empty() && files.is_empty() && left_out.is_empty()) {
                self.add_marks(id, &[passed_over].into_iter().chain(own.map(sent_mark)).collect::<Vec<_>>()).await?;
                continue;
            }
            let (author, internal) =
                (format!("{} (RT)", text::one_line(&text::shorten(&entry.creator, 100))), entry.kind == "Comment");
            let message = Message {
                author,
                via: Origin::RequestTracker,
                from_staff: true,
                internal,
                text,
                left_out,
                ..Message::default()
            };
            let mut transaction = self.store.begin().await?;
            let mut clerk = Clerk { desk, transaction: &mut transaction, charter, now: Timestamp::now() };
            if let Some(mut ticket) = clerk.transaction.ticket(id).await? {
                clerk.write(&mut ticket, checks::fitted(message, files), None, Audience::All).await?;
            }
            transaction.add_mark(&name, Mark::on(id)).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    async fn level(&self, desk: &Desk, charter: &Charter, ticket: Ticket) -> Result<(), Failure> {
        let (id, mut twin) = (ticket.id, self.twin(desk, charter, &ticket).await?);
        let before = twin;
        twin.id = self.rest.effective_id(twin.id).await?;
        let is_closed_there = self.rest.is_closed(twin.id).await?;
        self.pull(desk, charter, id, twin.id).await?;

        let marks = self.store.marks_on(id).await?;
        let mut unsent = self.store.messages(id).await?;
        unsent.retain(|message| {
            message.via != Origin::RequestTracker
                && message.kind != MessageKind::Event
                && !message.automatic
                && !marks.contains(&sent_mark(message.id))
        });
        // Whoever closed it there has not seen what its requester has written since.
        let is_unseen = |message: &Message| !message.internal && !message.from_staff;
        if is_closed_there != twin.is_closed {
            twin.is_closed = is_closed_there;
            let mut transaction = self.store.begin().await?;
            let mut clerk = Clerk { desk, transaction: &mut transaction, charter, now: Timestamp::now() };
            let changes = |ticket: &Ticket| {
                (ticket.state == TicketState::Closed) != is_closed_there && !unsent.iter().any(is_unseen)
            };
            if let Some(mut ticket) = clerk.transaction.ticket(id).await?.filter(changes) {
                let state = if is_closed_there { TicketState::Closed } else { TicketState::Open };
                clerk.set_state(&mut ticket, state, "Request Tracker", Origin::RequestTracker, Audience::All).await?;
            }
            transaction.save_record(Table::Bookmarks, &twin_name(id), Some(&twin)).await?;
            transaction.commit().await?;
        }
        for message in &unsent {
            let (text, files) = self.wording(message, None).await?;
            // A reply reopens the twin, which a comment does not.
            let is_comment =
                message.internal || message.kind == MessageKind::Report || (message.from_staff && twin.is_closed);
            self.rest.write(twin.id, is_comment, &text, &files).await?;
            self.add_marks(id, &[sent_mark(message.id)]).await?;
        }
        let is_closed = self.store.ticket(id).await?.is_some_and(|ticket| ticket.state == TicketState::Closed);
        let is_closed_there = if unsent.is_empty() { is_closed_there } else { self.rest.is_closed(twin.id).await? };
        if is_closed_there != is_closed {
            self.rest.set_closed(twin.id, is_closed).await?;
        }
        let after = Twin { is_closed, ..twin };
        if (before, twin) == (after, after) { Ok(()) } else { self.save_twin(id, after).await }
    }

    /// Looks for twins that have changed. One that fails is left to the outbox, which tries it again.
    pub async fn poll(&self, desk: &Desk, charter: &Charter) -> Result<(), Failure> {
        const BOOKMARK: &str = "rt polled";
        let (began, last) = (Timestamp::now(), self.store.record::<Timestamp>(Table::Bookmarks, BOOKMARK).await?);
        // A span needs neither clocks nor time zones to agree.
        let span_s = last.map_or(0, |last| began.duration_since(last).as_secs().max(0)) + LOOK_BACK_S;
        let mut failed = Vec::new();
        for remote in self.rest.search(&format!("LastUpdated > '{span_s} seconds ago'")).await? {
            let id = self.store.mark(&format!("rt twin {remote}")).await?.and_then(|mark| mark.ticket);
            let Some(ticket) = (if let Some(id) = id { self.store.ticket(id).await? } else { None }) else { continue };
            let _turn = self.one_at_a_time.lock().await;
            // It may be the twin of a ticket that was merged into this one.
            let is_main = self
                .store
                .record::<Twin>(Table::Bookmarks, &twin_name(ticket.id))
                .await?
                .is_some_and(|twin| twin.id == remote);
            if !is_main {
                self.pull(desk, charter, ticket.id, remote).await?;
            } else if self.level(desk, charter, ticket.clone()).await.is_err() {
                failed.push(ticket);
            }
        }
        let mut transaction = self.store.begin().await?;
        for ticket in &failed {
            Clerk { desk, transaction: &mut transaction, charter, now: began }.bridge(ticket).await?;
        }
        transaction.save_record(Table::Bookmarks, BOOKMARK, Some(&began)).await?;
        Ok(transaction.commit().await?)
    }

    pub fn name(&self) -> &str {
        self.rest.server.name()
    }
}
