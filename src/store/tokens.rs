//! API tokens. Only the digest of a secret is kept.

use jiff::Timestamp;

use super::{Acts, Result, Store, Transaction, moment};
use crate::model::ids::{Digest, Uid, User};
use crate::model::view::TokenView;

impl Store {
    /// Stores a token, unless its user already has `tokens_max` that are valid.
    pub async fn add_token(
        &self,
        token: &TokenView,
        owner: Uid,
        digest: Digest,
        tokens_max: usize,
        acts: Acts<'_>,
    ) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let expired = sqlx::query("DELETE FROM tokens WHERE expires_ms <= $1").bind(token.created.as_millisecond());
        expired.execute(&mut *transaction.sql).await?;
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM tokens WHERE uid = $1").bind(i64::from(owner.0));
        let count: i64 = count.fetch_one(&mut *transaction.sql).await?;
        if count as usize >= tokens_max {
            return Ok(false);
        }
        sqlx::query("INSERT INTO tokens (id, digest, uid, user_name, name, created_ms, expires_ms) VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(&token.id)
            .bind(digest.to_string())
            .bind(i64::from(owner.0))
            .bind(&token.user)
            .bind(&token.name)
            .bind(token.created.as_millisecond())
            .bind(token.expires.as_millisecond())
            .execute(&mut *transaction.sql)
            .await?;
        transaction.record(acts).await?;
        transaction.commit().await.map(|()| true)
    }

    pub async fn token_user(&self, digest: Digest, now: Timestamp) -> Result<Option<User>> {
        let row: Option<(i64, String)> =
            sqlx::query_as("SELECT uid, user_name FROM tokens WHERE digest = $1 AND expires_ms > $2")
                .bind(digest.to_string())
                .bind(now.as_millisecond())
                .fetch_optional(&self.readers)
                .await?;
        Ok(row.map(|(uid, name)| User { uid: Uid(uid as u32), name }))
    }

    /// Every valid token with its owner, oldest first.
    pub async fn tokens(&self, now: Timestamp) -> Result<Vec<(Uid, TokenView)>> {
        let rows: Vec<(i64, String, String, String, i64, i64)> =
            sqlx::query_as("SELECT uid, id, user_name, name, created_ms, expires_ms FROM tokens WHERE expires_ms > $1 ORDER BY created_ms")
                .bind(now.as_millisecond())
                .fetch_all(&self.readers)
                .await?;
        let tokens = rows.into_iter().map(|(uid, id, user, name, created, expires)| {
            (
                Uid(uid as u32),
                TokenView { id, user, name, created: moment(created), expires: moment(expires), token: None },
            )
        });
        Ok(tokens.collect())
    }

    pub async fn token_id(&self, digest: Digest) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT id FROM tokens WHERE digest = $1").bind(digest.to_string());
        query.fetch_optional(&self.readers).await
    }

    pub async fn delete_token(&self, id: &str, acts: Acts<'_>) -> Result<()> {
        let mut transaction = self.begin().await?;
        sqlx::query("DELETE FROM tokens WHERE id = $1").bind(id).execute(&mut *transaction.sql).await?;
        transaction.record(acts).await?;
        transaction.commit().await
    }
}

impl Transaction {
    pub async fn delete_tokens_of(&mut self, user: &str) -> Result<()> {
        sqlx::query("DELETE FROM tokens WHERE user_name = $1").bind(user).execute(&mut *self.sql).await.map(drop)
    }
}
