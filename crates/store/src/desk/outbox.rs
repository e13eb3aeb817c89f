//! The outbox: messages that wait for delivery to mail servers, external desks and webhooks.
//!
//! An item is stored in the transaction that causes it, and deleted once it is delivered.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use sea_query::{Cond, Expr, ExprTrait, Query};
use sqlx::AssertSqlSafe;
use turno_model::limits::UNDELIVERED_LISTED_MAX;
use turno_model::mail::{OutboxSelection, UndeliveredItem};

use crate::database::transaction::BulkInsert;
use crate::sql::{bind_statement, literal, timestamp};
use crate::{Result, Store, Transaction};

/// The outbox channel of email. Each webhook and external desk has its own.
pub const MAIL_CHANNEL: &str = "mail";
/// The condition for an item that has failed, or that has not been tried because its server is out
/// of reach. The failure of one item then holds up its whole channel.
const IS_UNDELIVERED: &str = "(last_error IS NOT NULL OR channel IN \
    (SELECT channel FROM outbox WHERE last_error IS NOT NULL AND due_ms IS NOT NULL))";

/// A finished message for one recipient.
#[derive(Clone, Debug, PartialEq)]
pub struct OutboxItem {
    pub id: String,
    pub channel: String,
    pub recipient: String,
    /// The user whose main address `recipient` was, if the mail should follow a change of that.
    pub user: Option<String>,
    pub subject: String,
    pub message: Vec<u8>,
    pub created: Timestamp,
}

impl OutboxItem {
    /// Creates an item with an empty message. Ids sort in order of creation, so that items which
    /// are due together are sent in order.
    pub fn new(channel: &str, recipient: &str, subject: &str, created: Timestamp) -> Self {
        static LAST: AtomicI64 = AtomicI64::new(0);
        LAST.fetch_max(created.as_microsecond(), Ordering::Relaxed);
        let id = format!(
            "{:013x}{}",
            LAST.fetch_add(1, Ordering::Relaxed),
            turno_sys::random_hex::<3>()
        );
        Self {
            id,
            channel: channel.to_owned(),
            recipient: recipient.to_owned(),
            user: None,
            subject: subject.to_owned(),
            message: Vec::new(),
            created,
        }
    }
}

impl Transaction {
    /// Adds items to the outbox. They are due at once.
    pub async fn add_to_outbox(&mut self, items: &[OutboxItem]) -> Result<()> {
        self.wakes_senders |= !items.is_empty();
        let insert = BulkInsert {
            table: "outbox",
            columns: "id, channel, recipient, user_name, subject, message, created_ms, due_ms",
            on_conflict: "",
        };
        self.insert_rows(insert, items, |query, item| {
            let created_ms = item.created.as_millisecond();
            query
                .bind(item.id.clone())
                .bind(item.channel.clone())
                .bind(item.recipient.clone())
                .bind(item.user.clone())
                .bind(item.subject.clone())
                .bind(item.message.clone())
                .bind(created_ms)
                .bind(created_ms)
        })
        .await
    }

    /// Makes the selected undelivered items due at once, and retries them for as long as new ones.
    /// Returns how many there were.
    pub async fn retry_outbox_items(
        &mut self,
        selection: &OutboxSelection,
        now: Timestamp,
    ) -> Result<u64> {
        self.wakes_senders = true;
        let now_ms = now.as_millisecond();
        let mut count = 0;
        for condition in failed_item_conditions(selection) {
            let update = bind_statement(
                Query::update()
                    .table("outbox")
                    .value("due_ms", literal(now_ms))
                    .value("created_ms", literal(now_ms))
                    .cond_where(condition),
            );
            count += update.execute(&mut *self.sql).await?.rows_affected();
        }
        Ok(count)
    }

    /// Deletes the selected undelivered items, and returns how many there were.
    pub async fn drop_outbox_items(&mut self, selection: &OutboxSelection) -> Result<u64> {
        let mut count = 0;
        for condition in failed_item_conditions(selection) {
            let delete = bind_statement(Query::delete().from_table("outbox").cond_where(condition));
            count += delete.execute(&mut *self.sql).await?.rows_affected();
        }
        Ok(count)
    }
}

/// Returns conditions that together match the selected undelivered items. Each id gets its
/// own, so that no list is too long for one statement.
fn failed_item_conditions(selection: &OutboxSelection) -> Vec<Cond> {
    let is_undelivered = || Cond::all().add(Expr::cust(IS_UNDELIVERED));
    if selection.all {
        return vec![is_undelivered()];
    }
    selection
        .ids
        .iter()
        .map(|id| is_undelivered().add(Expr::col("id").eq(id.as_str())))
        .collect()
}

impl Store {
    /// Returns a channel's item that is due first, and when it is due.
    pub async fn next_outbox_item(&self, channel: &str) -> Result<Option<(OutboxItem, Timestamp)>> {
        self.first_outbox_item_after(channel, Timestamp::MIN).await
    }

    /// Returns a channel's first item that is due after this time, and when it is due.
    pub async fn first_outbox_item_after(
        &self,
        channel: &str,
        after: Timestamp,
    ) -> Result<Option<(OutboxItem, Timestamp)>> {
        let query = sqlx::query_as(
            "SELECT id, recipient, user_name, subject, message, created_ms, due_ms FROM outbox \
             WHERE channel = $1 AND due_ms > $2 ORDER BY due_ms, id LIMIT 1",
        );
        let row = query
            .bind(channel)
            .bind(after.as_millisecond())
            .fetch_optional(&self.readers)
            .await?;
        let Some((id, recipient, user, subject, message, created_ms, due_ms)) = row else {
            return Ok(None);
        };

        let item = OutboxItem {
            id,
            channel: channel.to_owned(),
            recipient,
            user,
            subject,
            message,
            created: timestamp(created_ms),
        };
        Ok(Some((item, timestamp(due_ms))))
    }

    /// Stores an item's new recipient and message.
    pub async fn readdress_outbox_item(&self, item: &OutboxItem) -> Result<()> {
        sqlx::query("UPDATE outbox SET recipient = $1, message = $2 WHERE id = $3")
            .bind(&item.recipient)
            .bind(item.message.clone())
            .bind(&item.id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Deletes an item that has been delivered.
    pub async fn mark_delivered(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM outbox WHERE id = $1")
            .bind(id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Records a failed attempt. Without a `retry` time, the item is kept but not tried again.
    pub async fn mark_delivery_failed(
        &self,
        id: &str,
        error: &str,
        retry: Option<Timestamp>,
    ) -> Result<()> {
        sqlx::query(
            "UPDATE outbox SET attempts = attempts + 1, last_error = $1, due_ms = $2 WHERE id = $3",
        )
        .bind(error)
        .bind(retry.map(Timestamp::as_millisecond))
        .bind(id)
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Gives up on the waiting items of every channel except these, with this error.
    pub async fn give_up_other_channels(&self, channels: &[String], error: &str) -> Result<()> {
        let update = bind_statement(
            Query::update()
                .table("outbox")
                .value("due_ms", Expr::null())
                .value("last_error", error)
                .and_where(Expr::col("due_ms").is_not_null())
                .and_where(Expr::col("channel").is_not_in(channels.to_vec())),
        );
        update.execute(&self.writer).await?;
        Ok(())
    }

    /// Returns the newest undelivered items and bounces for this address, or for any, in order of
    /// time.
    pub async fn undelivered(&self, address: Option<&str>) -> Result<Vec<UndeliveredItem>> {
        let address = address.unwrap_or_default().to_lowercase();
        let sql = format!(
            "SELECT id, channel, recipient, subject, created_ms, attempts, \
             COALESCE(last_error, ''), due_ms \
             FROM outbox WHERE {IS_UNDELIVERED} AND $1 IN ('', LOWER(recipient)) \
             ORDER BY created_ms DESC LIMIT {UNDELIVERED_LISTED_MAX}"
        );
        let rows = sqlx::query_as(AssertSqlSafe(sql))
            .bind(&address)
            .fetch_all(&self.readers)
            .await?;

        let mut failed = Vec::new();
        for (id, channel, recipient, subject, created_ms, attempts, error, due_ms) in rows {
            failed.push(UndeliveredItem {
                id,
                channel,
                recipient,
                subject,
                created: timestamp(created_ms),
                attempts,
                error,
                next_attempt: Option::map(due_ms, timestamp),
            });
        }
        failed.extend(self.bounces(&address, UNDELIVERED_LISTED_MAX).await?);
        failed.sort_by_key(|item| item.created);
        Ok(failed)
    }

    /// Deletes the rate limits that have fully refilled, and the items that were given up long ago.
    pub async fn sweep_outbox(&self, now: Timestamp) -> Result<()> {
        const KEPT_MS: i64 = 90 * 24 * 3600 * 1000;
        let now = now.as_millisecond();
        sqlx::query("DELETE FROM allowances WHERE whole_ms < $1")
            .bind(now)
            .execute(&self.writer)
            .await?;
        sqlx::query("DELETE FROM outbox WHERE due_ms IS NULL AND created_ms < $1")
            .bind(now - KEPT_MS)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}
