//! Reads jobs that have ended, which only the database holds.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::jobs::{COUNT_TASKS, JobReader, SELECT_JOBS};
use super::{Result, Store, placeholders};
use crate::model::dependency::Results;
use crate::model::ids::{Attempt, JobId};
use crate::model::job::Job;
use crate::model::spec::Spec;
use crate::model::step::StepRecord;
use crate::model::submission::JobFilter;

impl Store {
    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.one_job("WHERE j.id = $1", id).await
    }

    /// Of an array's tasks the one that sums it up: the first that did not complete, if any.
    pub async fn telling_task(&self, array: JobId) -> Result<Option<Job>> {
        // The last task to start has the array's own id.
        let order = "CASE WHEN j.state = 'COMPLETED' THEN 2 WHEN j.id = j.submission THEN 1 ELSE 0 END, j.id";
        self.one_job(&format!("WHERE j.submission = $1 ORDER BY {order} LIMIT 1"), array).await
    }

    async fn one_job(&self, clauses: &str, id: JobId) -> Result<Option<Job>> {
        let query = sqlx::query(AssertSqlSafe(format!("{SELECT_JOBS} {clauses}"))).bind(id.0);
        Ok(query.fetch_optional(&self.readers).await?.and_then(|row| JobReader::default().read(&row)))
    }

    /// The ended steps of one run of a job.
    pub async fn steps(&self, job: JobId, attempt: Attempt) -> Result<Vec<StepRecord>> {
        let query = sqlx::query_scalar("SELECT record FROM steps WHERE job = $1 AND attempt = $2 ORDER BY number");
        let records: Vec<String> = query.bind(job.0).bind(i64::from(attempt.0)).fetch_all(&self.readers).await?;
        Ok(records.iter().filter_map(|record| serde_json::from_str(record).ok()).collect())
    }

    pub async fn results(&self, ids: &[JobId]) -> Result<Vec<(JobId, Results)>> {
        results(&mut *self.readers.acquire().await?, ids).await
    }

    /// How many of an array's tasks are in each state.
    pub async fn count_tasks(&self, array: JobId) -> Result<Vec<(String, i64)>> {
        sqlx::query_as(COUNT_TASKS).bind(array.0).fetch_all(&self.readers).await
    }

    /// One page of what was asked for, in order of id, and where to go on.
    pub async fn submissions(&self, after: JobId) -> Result<(Vec<Spec>, Option<JobId>)> {
        let query = sqlx::query_as("SELECT id, spec FROM submissions WHERE id > $1 ORDER BY id LIMIT 500");
        let rows: Vec<(i64, String)> = query.bind(after.0).fetch_all(&self.readers).await?;
        Ok((
            rows.iter().filter_map(|(_, spec)| serde_json::from_str(spec).ok()).collect(),
            rows.last().map(|(id, _)| JobId(*id)),
        ))
    }

    /// Every job that has ended since then, in no order.
    pub async fn for_each_ended(&self, since: Timestamp, mut visit: impl FnMut(Job)) -> Result<()> {
        let query = sqlx::query(AssertSqlSafe(format!("{SELECT_JOBS} WHERE j.ended_ms >= $1")));
        let (mut rows, mut reader) = (query.bind(since.as_millisecond()).fetch(&self.readers), JobReader::default());
        while let Some(row) = rows.try_next().await? {
            reader.read(&row).into_iter().for_each(&mut visit);
        }
        Ok(())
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
        // A listing that goes on past one page is long, and is better walked than sorted for each page.
        let by_end = ended_since.is_some() && after == JobId(0);
        let id = if by_end || !filter.ids.is_empty() { "j.id + 0" } else { "j.id" };
        let mut sql = format!("{SELECT_JOBS} WHERE {id} > $1");
        sql += &match ended_since.map(Timestamp::as_millisecond) {
            Some(since) if by_end && filter.ids.is_empty() => format!(" AND j.ended_ms >= {since}"),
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
        for (column, values) in
            [("j.state", &states[..]), ("COALESCE(r.name, s.name)", &filter.names), ("s.user_name", users)]
        {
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

/// For each of these jobs or arrays of which anything has ended, what has.
pub(super) async fn results(from: &mut AnyConnection, ids: &[JobId]) -> Result<Vec<(JobId, Results)>> {
    let mut found: BTreeMap<JobId, Results> = BTreeMap::new();
    for ids in ids.chunks(500) {
        let list = ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let chosen = format!("ended_ms + 0 IS NOT NULL AND (id IN ({list}) OR submission IN ({list}))");
        let sql = AssertSqlSafe(format!("SELECT id, submission, status FROM jobs WHERE {chosen}"));
        let mut rows = sqlx::query_as::<_, (i64, i64, String)>(sql).persistent(false).fetch(&mut *from);
        while let Some((id, submission, status)) = rows.try_next().await? {
            let Ok(status) = serde_json::from_str(&status) else { continue };
            for id in [JobId(id), JobId(submission)].into_iter().filter(|id| ids.contains(id)) {
                found.entry(id).or_default().add(&status);
            }
        }
    }
    Ok(found.into_iter().collect())
}
