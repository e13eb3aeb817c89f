//! The audit log, whose entries are chained to the last one in the transaction of their act.

use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::{Result, Store, Transaction, moment};
use crate::model::audit::{Act, AuditFilter, AuditPage, Entry};
use crate::model::ids::JobId;

const PAGE_ENTRIES: usize = 5000;

/// What must be stored together with something that does not go through the head's owner.
pub struct Acts<'a> {
    pub acts: &'a [Act],
    pub policy: &'a str,
    pub now: Timestamp,
}

impl Transaction {
    pub async fn record(&mut self, Acts { acts, policy, now }: Acts<'_>) -> Result<()> {
        if acts.is_empty() {
            return Ok(());
        }
        let last = sqlx::query_as("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1");
        let (mut number, mut previous): (i64, String) = last.fetch_optional(&mut *self.sql).await?.unwrap_or_default();
        let chain = |act: &Act| {
            number += 1;
            let entry = Entry { number, at: now, act: act.clone(), policy: policy.to_owned(), hash: String::new() };
            previous = entry.seal(&previous);
            Entry { hash: previous.clone(), ..entry }
        };
        let insert =
            ("INSERT INTO audit (number, at_ms, event, actor, user_name, job, rule, detail, policy, hash)", 10, "");
        self.insert_rows(insert, &acts.iter().map(chain).collect::<Vec<_>>(), |query, entry| {
            let Entry { number, at, act: Act { event, actor, user, job, rule, detail }, policy, hash } = entry.clone();
            let query = query.bind(number).bind(at.as_millisecond()).bind(event).bind(actor).bind(user);
            query.bind(job.map(|job| job.0)).bind(rule).bind(detail).bind(policy).bind(hash)
        })
        .await
    }
}

/// A cell of the wrong type reads as one that no entry has, so that it breaks its hash and hides no other.
fn entry(row: &AnyRow) -> Entry {
    let text = |column| row.try_get::<Option<String>, _>(column).unwrap_or(Some("(unreadable)".to_owned()));
    let number = |column| row.try_get::<Option<i64>, _>(column).unwrap_or(Some(-1));
    let [event, actor, detail, policy, hash] = [2, 3, 7, 8, 9].map(|column| text(column).unwrap_or_default());
    let act = Act { event, actor, user: text(4), job: number(5).map(JobId), rule: text(6), detail };
    Entry { number: number(0).unwrap_or(-1), at: moment(number(1).unwrap_or(-1)), act, policy, hash }
}

impl Store {
    pub async fn audit(&self, filter: &AuditFilter) -> Result<AuditPage> {
        let mut sql = format!(
            "SELECT number, at_ms, event, actor, user_name, job, rule, detail, policy, hash FROM audit WHERE number > {}",
            filter.after.unwrap_or(i64::MIN).max(-i64::MAX)
        );
        let [from, to] = [filter.from, filter.to].map(|at| at.map(Timestamp::as_millisecond));
        for (test, number) in [("job =", filter.job), ("at_ms >=", from), ("at_ms <", to)] {
            sql.extend(number.map(|number| format!(" AND {test} {number}")));
        }
        let mut words = Vec::new();
        for (columns, word) in [("user_name, actor", &filter.user), ("rule", &filter.rule), ("event", &filter.event)] {
            // PostgreSQL refuses a zero byte in text, and no stored name has one.
            words.extend(word.as_ref().map(|word| word.replace('\0', " ")));
            sql.extend(word.as_ref().map(|_| format!(" AND ${} IN ({columns})", words.len())));
        }
        let query = sqlx::query(AssertSqlSafe(format!("{sql} ORDER BY number LIMIT {PAGE_ENTRIES}"))).persistent(false);
        let rows = words.into_iter().fold(query, |query, word| query.bind(word)).fetch_all(&self.readers).await?;
        let entries: Vec<_> = rows.iter().map(entry).collect();
        Ok(AuditPage { next: entries.get(PAGE_ENTRIES - 1).map(|last| last.number), entries })
    }
}
