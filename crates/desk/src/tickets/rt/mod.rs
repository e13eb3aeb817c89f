//! The two-way bridge to Request Tracker (RT). Each ticket has a *remote ticket* there, with which
//! it is synchronised.
//!
//! A synchronisation can be repeated safely. Every text that turno writes there ends in a *stamp*,
//! so that it is recognised after a crash and never comes back as an answer. The remote ticket has
//! no requestor, or else both desks would mail them.

mod pull;
mod push;
mod rest;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turno_model::config::RtConfig;
use turno_model::ids::TicketId;
use turno_model::ticket::{Origin, Ticket, TicketState};
use turno_policy::PolicySnapshot;
use turno_store::{DedupKey, OutboxItem, Store, Table, Transaction};
use turno_sys::http_client;

use self::rest::{EntryKind, RestClient};
use super::{Audience, DeskContext, TicketTx};
use crate::mail::DeliveryError;

/// The outbox channel of the requests to synchronise a ticket.
pub const CHANNEL: &str = "rt";
const RECORD_PREFIX: &str = "rt ticket ";
const LAST_POLL_RECORD: &str = "rt polled";
/// How much further back a poll looks, because a change takes time to show in RT's searches.
const LOOK_BACK_S: i64 = 120;

/// A ticket's counterpart in RT. It is stored as JSON.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct RemoteTicket {
    id: u64,
    /// Whether it is closed. The stored value is what both sides last agreed on, which shows which
    /// side has changed since.
    is_closed: bool,
}

/// What a synchronisation needs to change local tickets.
#[derive(Clone, Copy)]
struct Context<'a> {
    desk: &'a Arc<DeskContext>,
    policy: &'a PolicySnapshot,
}

impl<'a> Context<'a> {
    fn tickets(self, transaction: &'a mut Transaction) -> TicketTx<'a> {
        TicketTx {
            desk: self.desk.clone(),
            transaction,
            policy: self.policy,
            now: Timestamp::now(),
        }
    }
}

/// The connection to one RT queue.
pub struct Bridge {
    rest: RestClient,
    queue: String,
    store: Store,
    /// Distinguishes this cluster's stamps from another's.
    cluster_id: String,
    sync_lock: tokio::sync::Mutex<()>,
}

/// Returns the outbox item that asks for a ticket to be synchronised. It names only the ticket:
/// what has to be done is worked out on delivery.
pub(super) fn sync_item(config: &RtConfig, ticket: TicketId, now: Timestamp) -> OutboxItem {
    let host = config.server.url.host_str().unwrap_or_default();
    let subject = format!("ticket {ticket}");
    OutboxItem {
        message: ticket.to_string().into(),
        ..OutboxItem::new(CHANNEL, host, &subject, now)
    }
}

/// Checks that RT accepts the token and has the queue.
pub async fn check_connection(config: &RtConfig) -> Result<(), DeliveryError> {
    RestClient::new(config)?.check_queue(&config.queue).await
}

fn record_name(ticket: TicketId) -> String {
    format!("{RECORD_PREFIX}{ticket}")
}

/// Returns the name of the key which records that a message has reached RT.
fn sent_key(message: i64) -> String {
    format!("rt sent {message}")
}

impl Bridge {
    pub fn new(
        config: &RtConfig,
        store: Store,
        cluster_id: &str,
    ) -> Result<Self, http_client::Error> {
        Ok(Self {
            rest: RestClient::new(config)?,
            queue: config.queue.clone(),
            store,
            cluster_id: cluster_id.to_owned(),
            sync_lock: Default::default(),
        })
    }

    /// Returns the stamp of a ticket or message, such as `(turno 1a2b3c4d message 7)`.
    fn stamp(&self, what: &str, number: impl std::fmt::Display) -> String {
        format!(
            "(turno {} {what} {number})",
            self.cluster_id.get(..8).unwrap_or_default()
        )
    }

    /// Returns the id of the message whose stamp a text ends in.
    fn stamped_message(&self, text: &str) -> Option<i64> {
        let last_line = text.lines().next_back()?;
        let id = last_line
            .rsplit(' ')
            .next()?
            .trim_end_matches(')')
            .parse()
            .ok()?;
        (last_line == self.stamp("message", id)).then_some(id)
    }

    async fn add_dedup_keys(
        &self,
        ticket: TicketId,
        names: &[String],
    ) -> Result<(), DeliveryError> {
        let mut transaction = self.store.begin().await?;
        for name in names {
            transaction
                .add_dedup_key(name, DedupKey::for_ticket(ticket))
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn stored_remote(&self, ticket: TicketId) -> Result<Option<RemoteTicket>, DeliveryError> {
        let name = record_name(ticket);
        Ok(self.store.record(Table::Bookmarks, &name).await?)
    }

    async fn save_remote(
        &self,
        ticket: TicketId,
        remote: RemoteTicket,
    ) -> Result<(), DeliveryError> {
        let mut transaction = self.store.begin().await?;
        transaction
            .save_record(Table::Bookmarks, &record_name(ticket), Some(&remote))
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Synchronises the ticket that an item of the [`CHANNEL`] names.
    pub async fn deliver(
        &self,
        desk: &Arc<DeskContext>,
        policy: &PolicySnapshot,
        item: OutboxItem,
    ) -> Result<(), DeliveryError> {
        let number = String::from_utf8_lossy(&item.message).parse();
        let id = TicketId(number.map_err(DeliveryError::transport)?);
        self.sync(Context { desk, policy }, id).await
    }

    /// Synchronises a ticket, and the one that it was merged into, if any.
    async fn sync(&self, context: Context<'_>, id: TicketId) -> Result<(), DeliveryError> {
        let _exclusive = self.sync_lock.lock().await;
        let Some(ticket) = self.store.ticket(id).await? else {
            return Ok(());
        };
        let stored = self.stored_remote(id).await?;
        if ticket.id != id
            && let Some(stored) = stored
        {
            self.sync_merged(context, id, stored, &ticket).await?;
        }
        self.sync_ticket(context, ticket).await
    }

    /// Resolves the remote ticket of a ticket that was merged into `target`, and takes in whatever
    /// is still written on it.
    async fn sync_merged(
        &self,
        context: Context<'_>,
        merged: TicketId,
        stored: RemoteTicket,
        target: &Ticket,
    ) -> Result<(), DeliveryError> {
        let current_id = self.rest.look_up(stored.id).await?.id;
        let target_remote = self.find_or_create_remote(context, target).await?;
        self.pull(context, target.id, current_id, stored.id).await?;

        if stored.is_closed || current_id != stored.id {
            return Ok(());
        }
        // The two may have been merged in RT too.
        if self.rest.look_up(target_remote.id).await?.id == current_id {
            return Ok(());
        }

        self.rest.set_closed(current_id, true).await?;
        let note = format!(
            "In turno it is merged into {}.\n\n{}",
            self.stamp("ticket", target.id),
            self.stamp("message", 0)
        );
        self.rest
            .write(current_id, EntryKind::Comment, &note, &[])
            .await?;
        let closed = RemoteTicket {
            is_closed: true,
            ..stored
        };
        self.save_remote(merged, closed).await
    }

    /// Exchanges new messages with RT, and makes both sides agree on whether the ticket is closed.
    async fn sync_ticket(&self, context: Context<'_>, ticket: Ticket) -> Result<(), DeliveryError> {
        let id = ticket.id;
        let stored = self.find_or_create_remote(context, &ticket).await?;
        let remote = self.rest.look_up(stored.id).await?;
        self.pull(context, id, remote.id, stored.id).await?;

        let unsent = self.unsent_messages(&ticket).await?;
        if remote != stored {
            // Whoever closed it in RT has not seen what its requester has written since.
            let has_unseen_reply = unsent
                .iter()
                .any(|message| !message.internal && !message.from_staff);
            let adopts_state = remote.is_closed != stored.is_closed && !has_unseen_reply;
            self.apply_remote_change(context, id, remote, adopts_state)
                .await?;
        }
        for message in &unsent {
            self.push(&ticket, remote, message).await?;
        }

        let latest = self.store.ticket(id).await?;
        let is_closed = latest.is_some_and(|ticket| ticket.state == TicketState::Closed);
        // A pushed reply may have reopened the remote ticket.
        let is_closed_in_rt = if unsent.is_empty() {
            remote.is_closed
        } else {
            self.rest.look_up(remote.id).await?.is_closed
        };
        if is_closed != is_closed_in_rt {
            self.rest.set_closed(remote.id, is_closed).await?;
        }
        if is_closed != remote.is_closed {
            let agreed = RemoteTicket {
                is_closed,
                ..remote
            };
            self.save_remote(id, agreed).await?;
        }
        Ok(())
    }

    /// Stores a remote ticket that has changed. If `adopts_state`, the local ticket is closed or
    /// reopened to match, in the same transaction.
    async fn apply_remote_change(
        &self,
        context: Context<'_>,
        id: TicketId,
        remote: RemoteTicket,
        adopts_state: bool,
    ) -> Result<(), DeliveryError> {
        let mut transaction = self.store.begin().await?;
        if let Some(mut ticket) = transaction.ticket(id).await?
            && adopts_state
            && ticket.id == id
            && (ticket.state == TicketState::Closed) != remote.is_closed
        {
            let state = if remote.is_closed {
                TicketState::Closed
            } else {
                TicketState::Open
            };
            let via = Origin::RequestTracker;
            context
                .tickets(&mut transaction)
                .set_state(&mut ticket, state, "Request Tracker", via, Audience::All)
                .await?;
        }
        transaction
            .save_record(Table::Bookmarks, &record_name(id), Some(&remote))
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Synchronises the tickets that have changed in RT since the last poll. One that fails is left
    /// to the outbox, which retries it.
    pub async fn poll(
        &self,
        desk: &Arc<DeskContext>,
        policy: &PolicySnapshot,
    ) -> Result<(), DeliveryError> {
        let started = Timestamp::now();
        let mut retries = Vec::new();
        for id in self.changed_tickets(started).await? {
            let result = self.sync(Context { desk, policy }, id).await;
            if result.is_err()
                && let Some(config) = &desk.config.desk.rt
            {
                retries.push(sync_item(config, id, started));
            }
        }

        let mut transaction = self.store.begin().await?;
        transaction.add_to_outbox(&retries).await?;
        transaction
            .save_record(Table::Bookmarks, LAST_POLL_RECORD, Some(&started))
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Returns the tickets whose remote tickets have changed since the last poll.
    async fn changed_tickets(&self, now: Timestamp) -> Result<Vec<TicketId>, DeliveryError> {
        let last_poll: Option<Timestamp> = self
            .store
            .record(Table::Bookmarks, LAST_POLL_RECORD)
            .await?;
        let elapsed_s = last_poll.map_or(0, |last| now.duration_since(last).as_secs().max(0));
        // With a relative time, neither the clocks nor the time zones need to agree.
        let query = format!("LastUpdated > '{} seconds ago'", elapsed_s + LOOK_BACK_S);
        let changed: HashSet<_> = self.rest.search(&query).await?.into_iter().collect();
        if changed.is_empty() {
            return Ok(Vec::new());
        }

        let mut tickets = Vec::new();
        let records: Vec<(_, serde_json::Value)> = self.store.records(Table::Bookmarks).await?;
        for (name, record) in records {
            if let Some(remote_id) = record["id"].as_u64()
                && changed.contains(&remote_id)
                && let Some(id) = name.strip_prefix(RECORD_PREFIX)
                && let Ok(id) = id.parse()
            {
                tickets.push(TicketId(id));
            }
        }
        Ok(tickets)
    }

    /// Returns the name of RT's server, for messages.
    pub fn name(&self) -> &str {
        self.rest.server.name()
    }
}
