//! Reads jobs that have ended, which only the database holds.

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, Row};

use super::jobs::{JobReader, SELECT_JOBS};
use super::{Result, Store, placeholders};
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::submission::JobFilter;

impl Store {
    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.one_job("WHERE j.id = $1", id).await
    }

    /// Of an array's tasks the one that sums it up: the first that did not complete, if any.
    pub async fn telling_task(&self, array: JobId) -> Result<Option<Job>> {
        let order = "CASE WHEN j.state = 'COMPLETED' THEN 1 ELSE 0 END, j.id";
        self.one_job(&format!("WHERE j.submission = $1 ORDER BY {order} LIMIT 1"), array).await
    }

    async fn one_job(&self, clauses: &str, id: JobId) -> Result<Option<Job>> {
        let query = sqlx::query(AssertSqlSafe(format!("{SELECT_JOBS} {clauses}"))).bind(id.0);
        Ok(query.fetch_optional(&self.readers).await?.and_then(|row| JobReader::default().read(&row)))
    }

    /// Up to `limit` ended jobs after `after` in order of id, and where to go on if there may be more.
    pub async fn ended_jobs(
        &self,
        filter: &JobFilter,
        ended_since: Option<Timestamp>,
        after: JobId,
        limit: usize,
    ) -> Result<(Vec<Job>, Option<JobId>)> {
        // Where another index narrows the search, `+ 0` keeps the planner from walking all ids.
        let id = if ended_since.is_some() || !filter.ids.is_empty() { "j.id + 0" } else { "j.id" };
        let mut sql = format!("{SELECT_JOBS} WHERE {id} > $1");
        sql += &match ended_since.map(Timestamp::as_millisecond) {
            Some(since) if filter.ids.is_empty() => format!(" AND j.ended_ms >= {since}"),
            since => format!(" AND j.ended_ms + 0 >= {}", since.unwrap_or(-i64::MAX)),
        };
        if !filter.ids.is_empty() {
            let ids = filter.ids.iter().map(|selector| selector.id.to_string()).collect::<Vec<_>>().join(", ");
            sql += &format!(" AND (j.id IN ({ids}) OR j.submission IN ({ids}))");
        }
        let states: Vec<_> = filter.states.iter().map(|state| state.as_str().to_owned()).collect();
        let users_by_name = filter.users.iter().all(|user| user.parse::<u32>().is_err());
        let users = if users_by_name { &filter.users[..] } else { &[] };
        let mut words = Vec::new();
        for (column, values) in [("j.state", &states[..]), ("s.name", &filter.names), ("s.user_name", users)] {
            if !values.is_empty() {
                sql += &format!(" AND {column} IN {}", placeholders(1 + words.len(), values.len()));
                // PostgreSQL refuses a zero byte in text, and no stored name has one.
                words.extend(values.iter().map(|value| value.replace('\0', " ")));
            }
        }
        sql += &format!(" ORDER BY {id} LIMIT {limit}");
        let query = sqlx::query(AssertSqlSafe(sql)).persistent(false).bind(after.0);
        let rows = words.into_iter().fold(query, |query, word| query.bind(word)).fetch_all(&self.readers).await?;
        let next = rows.last().filter(|_| rows.len() == limit).map(|row| row.try_get(0).map(JobId)).transpose()?;
        let mut reader = JobReader::default();
        Ok((rows.iter().filter_map(|row| reader.read(row)).filter(|job| filter.matches(job)).collect(), next))
    }
}
