//! Appends entries to the audit log, and searches it.
//!
//! An entry is chained to the previous one in the transaction of the change that it records.

use jiff::Timestamp;
use sea_query::{Expr, ExprTrait, Query, SelectStatement};
use sqlx::Row;
use sqlx::any::AnyRow;
use turno_model::audit::{AuditEntry, AuditEvent, AuditFilter, AuditKind, AuditPage};
use turno_model::ids::JobId;
use turno_model::paging::Paging;

use crate::database::transaction::BulkInsert;
use crate::sql::{bind_statement, literal, paginate, timestamp};
use crate::{Result, Store, Transaction};

const COLUMNS: &str = "number, at_ms, event, actor, user_name, job, rule, detail, policy, hash";

/// Finds the first and last entry number of the blocks that have an entry from `$1` up to `$2`. It
/// looks into the index `audit_by_time` once for each block, however many entries the period has.
const SELECT_NUMBERS_OF_PERIOD: &str = "\
    WITH RECURSIVE blocks (block) AS ( \
        SELECT (SELECT MIN(number) FROM audit) / 4096 \
        UNION ALL \
        SELECT (SELECT MIN(number) FROM audit WHERE number > block * 4096 + 4095) / 4096 \
        FROM blocks WHERE block IS NOT NULL) \
    SELECT COALESCE(MIN(block) * 4096, 1), COALESCE(MAX(block) * 4096 + 4095, 0) FROM blocks \
    WHERE (SELECT at_ms FROM audit WHERE number / 4096 = block AND at_ms >= $1 AND at_ms < $2 \
        ORDER BY at_ms LIMIT 1) IS NOT NULL";

/// Audit events to store in the same transaction as the change that they describe.
pub struct AuditBatch<'a> {
    pub events: &'a [AuditEvent],
    /// The version of the policy in force.
    pub policy: &'a str,
    pub now: Timestamp,
}

impl Transaction {
    /// Appends the events to the audit log.
    pub async fn record(&mut self, batch: AuditBatch<'_>) -> Result<()> {
        if batch.events.is_empty() {
            return Ok(());
        }
        let last: Option<(i64, String)> =
            sqlx::query_as("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1")
                .fetch_optional(&mut *self.sql)
                .await?;
        let (mut number, mut previous_hash) = last.unwrap_or_default();

        let mut entries = Vec::with_capacity(batch.events.len());
        for event in batch.events {
            number += 1;
            let mut entry = AuditEntry {
                number,
                at: batch.now,
                event: event.clone(),
                policy: batch.policy.to_owned(),
                hash: String::new(),
            };
            entry.hash = entry.compute_hash(&previous_hash);
            previous_hash.clone_from(&entry.hash);
            entries.push(entry);
        }

        let insert = BulkInsert {
            table: "audit",
            columns: COLUMNS,
            on_conflict: "",
        };
        self.insert_rows(insert, &entries, |query, entry| {
            let event = &entry.event;
            query
                .bind(entry.number)
                .bind(entry.at.as_millisecond())
                .bind(event.kind.to_string())
                .bind(event.actor.clone())
                .bind(event.user.clone())
                .bind(event.job.map(|job| job.0))
                .bind(event.rule.clone())
                .bind(event.detail.clone())
                .bind(entry.policy.clone())
                .bind(entry.hash.clone())
        })
        .await
    }

    /// Deletes the entries up to and including this number.
    pub(crate) async fn prune_audit(&mut self, through: i64) -> Result<()> {
        sqlx::query("DELETE FROM audit WHERE number <= $1")
            .persistent(false)
            .bind(through)
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }
}

/// Reads a row of [`COLUMNS`].
///
/// A cell of the wrong type reads as a value that no entry has. So it breaks its entry's hash, and
/// does not hide the other entries behind an error.
fn read_entry(row: &AnyRow) -> AuditEntry {
    let text = |column| {
        row.try_get::<Option<String>, _>(column)
            .unwrap_or(Some("(unreadable)".to_owned()))
    };
    let number = |column| row.try_get::<Option<i64>, _>(column).unwrap_or(Some(-1));

    let event = AuditEvent {
        kind: AuditKind::from(text(2).unwrap_or_default().as_str()),
        actor: text(3).unwrap_or_default(),
        user: text(4),
        job: number(5).map(JobId),
        rule: text(6),
        detail: text(7).unwrap_or_default(),
    };
    AuditEntry {
        number: number(0).unwrap_or(-1),
        at: timestamp(number(1).unwrap_or(-1)),
        event,
        policy: text(8).unwrap_or_default(),
        hash: text(9).unwrap_or_default(),
    }
}

impl Store {
    /// Returns the last entry's number, which is the number of entries while the chain is complete.
    pub async fn audit_length(&self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT COALESCE(MAX(number), 0) FROM audit");
        Ok(query.fetch_one(&self.readers).await?)
    }

    /// Returns one page of the entries that match a filter. The filter's own paging is ignored.
    pub async fn audit(&self, filter: &AuditFilter, paging: Paging) -> Result<AuditPage> {
        let period = self.period_conditions(filter).await?;

        let mut entries = Vec::new();
        for mut select in filter_queries(filter) {
            for condition in &period {
                select.and_where(condition.clone());
            }
            paginate(&mut select, "number", paging);
            let rows = bind_statement(&select).fetch_all(&self.readers).await?;
            entries.extend(rows.iter().map(read_entry));
        }

        entries.sort_by_key(|entry| paging.order.sort_key(entry.number));
        entries.truncate(paging.limit);
        Ok(AuditPage {
            next: entries.get(paging.limit - 1).map(|last| last.number),
            entries,
        })
    }

    /// Returns how many entries match a filter.
    pub(super) async fn count_audit_entries(&self, filter: &AuditFilter) -> Result<u64> {
        let period = self.period_conditions(filter).await?;

        let mut count = 0;
        for mut select in filter_queries(filter) {
            select.clear_selects().expr(Expr::cust("COUNT(*)"));
            for condition in &period {
                select.and_where(condition.clone());
            }
            let row = bind_statement(&select).fetch_one(&self.readers).await?;
            count += row.try_get::<i64, _>(0)? as u64;
        }
        Ok(count)
    }

    /// Returns the conditions for the filter's period. A clock can be set back, so the range of
    /// entry numbers only narrows the search, and the times are compared as well.
    async fn period_conditions(&self, filter: &AuditFilter) -> Result<Vec<Expr>> {
        if filter.from.is_none() && filter.to.is_none() {
            return Ok(Vec::new());
        }
        let from_ms = filter.from.map(Timestamp::as_millisecond);
        let to_ms = filter.to.map(Timestamp::as_millisecond);
        let (first, last): (i64, i64) = sqlx::query_as(SELECT_NUMBERS_OF_PERIOD)
            .persistent(false)
            .bind(from_ms.unwrap_or(i64::MIN))
            .bind(to_ms.unwrap_or(i64::MAX))
            .fetch_one(&self.readers)
            .await?;

        // `+ 0` keeps the planner from using an index for the time.
        let time = || Expr::cust("at_ms + 0");
        let mut conditions = Vec::new();
        if let Some(from_ms) = from_ms {
            conditions.push(time().gte(literal(from_ms)));
        }
        if let Some(to_ms) = to_ms {
            conditions.push(time().lt(literal(to_ms)));
        }
        conditions.push(Expr::col("number").between(literal(first), literal(last)));
        Ok(conditions)
    }
}

/// Returns queries that together find each of the filter's entries once, whatever its time.
///
/// Each query can use just one index: that of the column which is likely to match the fewest rows.
/// The other columns are [hidden from the planner](unindexed). The condition of a partial index
/// must be a literal in the text, or the planner cannot use that index.
fn filter_queries(filter: &AuditFilter) -> Vec<SelectStatement> {
    let mut select = Query::select();
    select.expr(Expr::cust(COLUMNS)).from("audit");
    let mut has_index = false;

    if let Some(job) = filter.job {
        select.and_where(Expr::col("job").eq(literal(job)));
        has_index = true;
    }
    if let Some(rule) = filter.rule.as_deref() {
        if has_index {
            select.and_where(unindexed("rule").eq(rule));
        } else {
            select.and_where(Expr::col("rule").eq(rule));
            select.and_where(Expr::col("rule").is_not_null());
            has_index = true;
        }
    }
    if let Some(event) = filter.event.as_deref() {
        // Admissions are left out of the index of events.
        if has_index || event == "admitted" {
            select.and_where(unindexed("event").eq(event));
        } else {
            select.and_where(Expr::col("event").eq(event));
            select.and_where(Expr::cust("event <> 'admitted'"));
            has_index = true;
        }
    }

    let Some(user) = filter.user.as_deref() else {
        return vec![select];
    };
    if has_index {
        select.and_where(Expr::val(user).is_in([unindexed("user_name"), unindexed("actor")]));
        return vec![select];
    }
    let mut by_user = select.clone();
    by_user.and_where(Expr::col("actor").eq(user));
    let mut about_user = select;
    about_user.and_where(Expr::col("user_name").eq(user));
    about_user.and_where(Expr::cust("user_name <> actor"));
    vec![by_user, about_user]
}

/// Returns a text column as an expression for which the planner has no index.
fn unindexed(column: &'static str) -> Expr {
    Expr::cust(format!("{column} || ''"))
}

#[cfg(test)]
mod tests {
    use sea_query::PostgresQueryBuilder;
    use sqlx::AssertSqlSafe;

    use super::*;

    /// The placeholders stay unbound, so a partial index is chosen only if the text allows it.
    #[tokio::test]
    async fn each_filter_uses_its_most_selective_index() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open_sqlite(&directory.path().join("turno.db"))
            .await
            .unwrap();
        let cases = [
            (Some(1), Some("r"), Some("warning"), vec!["audit_by_job"]),
            (None, Some("r"), Some("warning"), vec!["audit_by_rule"]),
            (None, None, Some("warning"), vec!["audit_by_event"]),
            (
                None,
                None,
                Some("admitted"),
                vec!["audit_by_actor", "audit_by_user"],
            ),
        ];
        for (job, rule, event, indexes) in cases {
            let filter = AuditFilter {
                job,
                rule: rule.map(str::to_owned),
                event: event.map(str::to_owned),
                user: Some("ann".to_owned()),
                ..AuditFilter::default()
            };
            let queries = filter_queries(&filter);
            assert_eq!(queries.len(), indexes.len());

            for (mut select, index) in queries.into_iter().zip(indexes) {
                paginate(&mut select, "number", Paging::oldest(5, 10));
                let (sql, _) = select.build(PostgresQueryBuilder);
                let explain = sqlx::raw_sql(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {sql}")));
                let rows = explain.fetch_all(&store.readers).await.unwrap();
                let plan: Vec<String> = rows.iter().map(|row| row.get(3)).collect();
                assert!(
                    plan.len() == 1 && plan[0].contains(index),
                    "{sql}: {plan:?}"
                );
            }
        }
    }
}
