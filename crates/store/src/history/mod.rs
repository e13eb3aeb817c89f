//! The jobs that have ended, which only the database holds.
//!
//! This module reads them. `index` finds them by any filter, `hours` sums what they used,
//! `indexing` keeps both up to date, `report` turns the sums into a usage report, and `prune`
//! deletes old jobs.

mod hours;
mod index;
mod indexing;
pub(crate) mod prune;
pub(crate) mod report;

use std::collections::BTreeMap;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use sqlx::{AnyConnection, AssertSqlSafe};
use turno_model::array::Indices;
use turno_model::dependency::JobResults;
use turno_model::files::{UploadJob, upload_name_in};
use turno_model::ids::{Attempt, JobId};
use turno_model::job::{Job, JobStatus, StateName};
use turno_model::limits::{PAGE_BYTES_MAX, PAGE_JOBS_MAX};
use turno_model::paging::{PageOrder, Paging};
use turno_model::spec::Spec;
use turno_model::step::StepRecord;
use turno_model::submission::JobFilter;

use self::index::Search;
use crate::error::parse_row;
use crate::jobs::{COUNT_TASKS, JobReader, SELECT_JOBS};
use crate::sql::id_list;
use crate::{Result, Store};

impl Store {
    /// Returns a job as it is stored, whether it has ended or not.
    pub async fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.select_job("WHERE j.id = $1", id).await
    }

    /// Returns the task that best represents an array: the first that failed, or else the first that
    /// was cancelled, if any.
    pub async fn representative_task(&self, array: JobId) -> Result<Option<Job>> {
        // The last task to start has the array's own id.
        let clauses = "WHERE j.submission = $1 ORDER BY \
            CASE WHEN j.state = 'COMPLETED' THEN 2 WHEN j.state = 'CANCELLED' THEN 1 ELSE 0 END, \
            CASE WHEN j.id = j.submission THEN 1 ELSE 0 END, \
            j.id LIMIT 1";
        self.select_job(clauses, array).await
    }

    async fn select_job(&self, clauses: &str, id: JobId) -> Result<Option<Job>> {
        let query = sqlx::query(AssertSqlSafe(format!("{SELECT_JOBS} {clauses}"))).bind(id.0);
        let row = query.fetch_optional(&self.readers).await?;
        row.map(|row| JobReader::default().read(&row)).transpose()
    }

    /// Returns the ended steps of one run of a job.
    pub async fn steps(&self, job: JobId, attempt: Attempt) -> Result<Vec<StepRecord>> {
        let query = sqlx::query_scalar(
            "SELECT record FROM steps WHERE job = $1 AND attempt = $2 ORDER BY number",
        );
        let records: Vec<String> = query
            .bind(job.0)
            .bind(i64::from(attempt.0))
            .fetch_all(&self.readers)
            .await?;
        records
            .iter()
            .map(|record| parse_row("steps", format_args!("of job {job}"), record))
            .collect()
    }

    /// Returns the results so far of each of these jobs or arrays of which anything has ended.
    pub async fn results(&self, ids: &[JobId]) -> Result<Vec<(JobId, JobResults)>> {
        results(&mut *self.readers.acquire().await?, ids).await
    }

    /// Returns how many of an array's tasks are in each state.
    pub async fn count_tasks(&self, array: JobId) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as(COUNT_TASKS)
            .bind(array.0)
            .fetch_all(&self.readers)
            .await?)
    }

    /// Returns the indices of an array's tasks that have ended in one of these states.
    pub async fn tasks_in_states(&self, array: JobId, states: &[StateName]) -> Result<Indices> {
        let states: Vec<_> = states
            .iter()
            .map(|state| format!("'{}'", state.as_str()))
            .collect();
        let sql = format!(
            "SELECT id, status FROM jobs WHERE submission = $1 AND state IN ({})",
            states.join(", ")
        );
        let query = sqlx::query_as::<_, (i64, String)>(AssertSqlSafe(sql));
        let mut rows = query.bind(array.0).fetch(&self.readers);

        let mut indices = Vec::new();
        while let Some((id, status)) = rows.try_next().await? {
            let status: JobStatus = parse_row("jobs", id, &status)?;
            indices.extend(status.tasks.iter().flat_map(Indices::iter));
        }
        indices.sort_unstable();
        indices.dedup();
        Ok(Indices::from_sorted(&indices))
    }

    /// Returns, by the name of each upload that a user's jobs have run in, the last such job.
    pub async fn jobs_in_uploads(&self, user: &str) -> Result<BTreeMap<String, UploadJob>> {
        let query = sqlx::query_as(
            "SELECT id, spec FROM submissions \
             WHERE user_name = $1 AND spec LIKE '%/________-______-______%' ORDER BY id",
        );
        let mut rows = query.bind(user).fetch(&self.readers);
        let mut jobs = BTreeMap::new();
        while let Some(row) = rows.try_next().await? {
            let (id, json): (i64, String) = row;
            let spec: Spec = parse_row("submissions", id, &json)?;
            if let Some(upload) = upload_name_in(spec.task.chdir.path()) {
                let job = UploadJob {
                    id: spec.id,
                    name: spec.name,
                };
                jobs.insert(upload.to_owned(), job);
            }
        }
        Ok(jobs)
    }

    /// Returns one page of submitted specs in order of id, and the id to continue after.
    pub async fn submissions(&self, after: JobId) -> Result<(Vec<Spec>, Option<JobId>)> {
        let query =
            sqlx::query_as("SELECT id, spec FROM submissions WHERE id > $1 ORDER BY id LIMIT 500");
        let mut rows = query.bind(after.0).fetch(&self.readers);
        let mut specs = Vec::new();
        let mut last = None;
        let mut bytes = 0;
        while bytes < PAGE_BYTES_MAX
            && let Some(row) = rows.try_next().await?
        {
            let (id, json): (i64, String) = row;
            specs.push(parse_row("submissions", id, &json)?);
            last = Some(JobId(id));
            bytes += json.len();
        }
        Ok((specs, last))
    }

    /// Returns one page of ended jobs, and the id to continue after if there may be more.
    pub async fn ended_jobs(
        &self,
        filter: &JobFilter,
        ended_since: Option<Timestamp>,
        paging: Paging,
    ) -> Result<(Vec<Job>, Option<JobId>)> {
        let connection = &mut *self.readers.acquire().await?;
        let mut search = Search::new(connection, filter, paging).await?;
        if let Some(since) = ended_since {
            search.only_ended_since(since);
        }

        let mut jobs = Vec::new();
        let mut rows_read = 0;
        let mut bytes_read = 0;
        // One job more than fits shows that there is a next page.
        let mut batch_size = paging.limit + 1;
        let mut next = 'search: loop {
            let ids = search.take(connection, batch_size).await?;
            let mut rows = stream_ended(connection, &ids, ended_since, paging.order);
            while let Some(job) = rows.try_next().await? {
                let id = job.id;
                rows_read += 1;
                bytes_read += job.approximate_bytes();
                if filter.matches(&job) {
                    jobs.push(job);
                }
                if bytes_read >= PAGE_BYTES_MAX {
                    break 'search Some(id);
                }
            }

            // Only a large array can have so many tasks that are read without matching.
            let has_read_enough = rows_read >= PAGE_JOBS_MAX;
            if ids.len() < batch_size || jobs.len() > paging.limit || has_read_enough {
                break ids.get(batch_size - 1).copied().map(JobId);
            }
            batch_size = (batch_size * 4).min(PAGE_JOBS_MAX);
        };

        jobs.sort_by_key(|job| paging.order.sort_key(job.id.0));
        if jobs.len() > paging.limit {
            jobs.truncate(paging.limit);
            next = jobs.last().map(|job| job.id);
        }
        Ok((jobs, next))
    }
}

/// Returns those of these jobs that have ended, in order of id.
async fn ended_among(connection: &mut AnyConnection, ids: &[i64]) -> Result<Vec<Job>> {
    stream_ended(connection, ids, None, PageOrder::Oldest)
        .try_collect()
        .await
}

/// Streams those of these jobs that have ended, and not before `since`. The rows are read one at a
/// time, because each task of an array repeats its whole submission.
fn stream_ended<'a>(
    connection: &'a mut AnyConnection,
    ids: &[i64],
    since: Option<Timestamp>,
    order: PageOrder,
) -> BoxStream<'a, Result<Job>> {
    if ids.is_empty() {
        return futures_util::stream::empty().boxed();
    }
    let ids = id_list(ids);
    let since_ms = since.map_or(-i64::MAX, Timestamp::as_millisecond);
    let direction = match order {
        PageOrder::Oldest => "ASC",
        PageOrder::Newest => "DESC",
    };
    // `+ 0` keeps the planner from using the index `jobs_by_end`.
    let sql = format!(
        "{SELECT_JOBS} WHERE j.id IN {ids} AND j.ended_ms + 0 >= {since_ms} \
         ORDER BY j.id {direction}"
    );

    let mut reader = JobReader::default();
    let rows = sqlx::query(AssertSqlSafe(sql))
        .persistent(false)
        .fetch(connection);
    rows.map(move |row| reader.read(&row?)).boxed()
}

/// Returns the results so far of each of these jobs or arrays of which anything has ended.
pub(crate) async fn results(
    connection: &mut AnyConnection,
    ids: &[JobId],
) -> Result<Vec<(JobId, JobResults)>> {
    let mut results: BTreeMap<JobId, JobResults> = BTreeMap::new();
    for chunk in ids.chunks(500) {
        let list = id_list(chunk);
        let sql = format!(
            "SELECT id, submission, status FROM jobs \
             WHERE ended_ms + 0 IS NOT NULL AND (id IN {list} OR submission IN {list})"
        );
        let mut rows = sqlx::query_as::<_, (i64, i64, String)>(AssertSqlSafe(sql))
            .persistent(false)
            .fetch(&mut *connection);

        while let Some((id, submission, status)) = rows.try_next().await? {
            let status = parse_row("jobs", id, &status)?;
            for id in [JobId(id), JobId(submission)] {
                if chunk.contains(&id) {
                    results.entry(id).or_default().add(&status);
                }
            }
        }
    }
    Ok(results.into_iter().collect())
}
