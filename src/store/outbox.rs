//! Mail that is owed, stored in the transaction that owes it.

use jiff::Timestamp;

use super::{Result, Store, Transaction, moment};

/// A finished message for one recipient. Every attempt sends the same bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Letter {
    pub id: String,
    pub recipient: String,
    pub message: Vec<u8>,
    pub created: Timestamp,
}

impl Transaction {
    pub async fn post(&mut self, letters: &[Letter]) -> Result<()> {
        self.insert_rows(
            ("INSERT INTO outbox (id, recipient, message, created_ms, due_ms)", 5, ""),
            letters,
            |query, letter| {
                let created = letter.created.as_millisecond();
                query
                    .bind(letter.id.clone())
                    .bind(letter.recipient.clone())
                    .bind(letter.message.clone())
                    .bind(created)
                    .bind(created)
            },
        )
        .await
    }
}

impl Store {
    /// The letter that is due first, and when.
    pub async fn next_letter(&self) -> Result<Option<(Letter, Timestamp)>> {
        let row: Option<(String, String, Vec<u8>, i64, i64)> =
            sqlx::query_as("SELECT id, recipient, message, created_ms, due_ms FROM outbox WHERE due_ms IS NOT NULL ORDER BY due_ms LIMIT 1")
                .fetch_optional(&self.readers)
                .await?;
        Ok(row.map(|(id, recipient, message, created, due)| {
            (Letter { id, recipient, message, created: moment(created) }, moment(due))
        }))
    }

    pub async fn letter_delivered(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM outbox WHERE id = $1").bind(id).execute(&self.writer).await.map(drop)
    }

    /// With no `retry`, the letter is kept and not tried again.
    pub async fn letter_failed(&self, id: &str, error: &str, retry: Option<Timestamp>) -> Result<()> {
        sqlx::query("UPDATE outbox SET attempts = attempts + 1, last_error = $1, due_ms = $2 WHERE id = $3")
            .bind(error)
            .bind(retry.map(Timestamp::as_millisecond))
            .bind(id)
            .execute(&self.writer)
            .await
            .map(drop)
    }
}
