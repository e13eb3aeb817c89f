//! Submissions, live jobs and nodes: the state that a head loads when it starts.

pub(crate) mod blobs;
mod import;
mod plots;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};
use turno_model::ids::{Digest, JobId, NodeName, RunId};
use turno_model::job::Job;
use turno_model::link::Incarnation;
use turno_model::spec::{Spec, SpecInterner};
use turno_model::step::StepRecord;
use turno_model::stored::StoredState;

use crate::database::counters::Counter;
use crate::database::transaction::BulkInsert;
use crate::error::{parse_row, unreadable};
use crate::sql::{placeholders, to_json};
use crate::{Result, Store, Table, Transaction, history};

/// Distinguishes a retried submission from a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Idempotency {
    /// The digest of the user and the key that they chose.
    pub key: Digest,
    /// The digest of the request, which a retry must repeat.
    pub request: Digest,
}

/// A submission to store.
pub struct NewSubmission<'a> {
    pub spec: &'a Spec,
    pub idempotency: Option<Idempotency>,
}

/// The start of a query whose rows a [`JobReader`] reads.
pub(crate) const SELECT_JOBS: &str = "\
    SELECT j.id, j.submission, j.status, COALESCE(r.spec, s.spec), j.revision FROM jobs j \
    LEFT JOIN submissions s ON s.id = j.submission \
    LEFT JOIN revisions r ON r.digest = j.revision";

pub(crate) const COUNT_TASKS: &str = "\
    SELECT state, CAST(SUM(tasks) AS BIGINT) FROM jobs WHERE submission = $1 \
    GROUP BY state ORDER BY state";

/// Turns rows of [`SELECT_JOBS`] into jobs. The tasks of an array share their spec again.
#[derive(Default)]
pub(crate) struct JobReader {
    /// The specs of the arrays read so far, by submission and revision.
    arrays: HashMap<(i64, Option<String>), Arc<Spec>>,
    recent: SpecInterner,
}

impl JobReader {
    pub(crate) fn read(&mut self, row: &AnyRow) -> Result<Job> {
        let id: i64 = row.try_get(0)?;
        let submission: i64 = row.try_get(1)?;
        let revision: Option<String> = row.try_get(4)?;
        let text = |column| {
            row.try_get::<&str, _>(column)
                .map_err(|cause| unreadable("jobs", id, cause))
        };

        let key = (submission, revision);
        let spec = match self.arrays.get(&key) {
            Some(spec) => spec.clone(),
            None => self.recent.intern(match &key.1 {
                Some(revision) => parse_row("revisions", revision, text(3)?)?,
                None => parse_row("submissions", submission, text(3)?)?,
            }),
        };
        if spec.array.is_some() {
            self.arrays.insert(key, spec.clone());
        }

        Ok(Job {
            id: JobId(id),
            spec,
            status: parse_row("jobs", id, text(2)?)?,
        })
    }
}

/// Returns the highest job id that has been assigned.
pub(crate) async fn last_id(connection: &mut AnyConnection) -> Result<JobId> {
    Counter::Jobs.last(connection).await.map(JobId)
}

async fn load_live_jobs(connection: &mut AnyConnection) -> Result<Vec<Job>> {
    let sql = format!("{SELECT_JOBS} WHERE j.ended_ms IS NULL");
    let mut rows = sqlx::query(AssertSqlSafe(sql)).fetch(connection);
    let mut reader = JobReader::default();
    let mut jobs = Vec::new();
    while let Some(row) = rows.try_next().await? {
        jobs.push(reader.read(&row)?);
    }
    Ok(jobs)
}

/// Returns the ids whose results live jobs need: the targets of open dependencies, and the arrays
/// that have live tasks.
fn ids_with_needed_results(live_jobs: &[Job]) -> Vec<JobId> {
    let mut ids = BTreeSet::new();
    for job in live_jobs {
        if let Some(dependency) = job.unmet_dependency() {
            ids.extend(dependency.targets());
        }
        if job.spec.array.is_some() {
            ids.insert(job.spec.id);
        }
    }
    ids.into_iter().collect()
}

impl Store {
    /// Loads the cluster's state. It reads through the writer, so that none of this head's
    /// transactions is still in flight.
    pub async fn load(&self) -> Result<StoredState> {
        let connection = &mut *self.writer.acquire().await?;
        let last_id = last_id(connection).await?;
        let nodes: Vec<(String, String, String)> =
            sqlx::query_as("SELECT name, boot_id, spool_id FROM nodes")
                .fetch_all(&mut *connection)
                .await?;
        let incarnations = nodes
            .into_iter()
            .map(|(name, boot_id, spool_id)| (name.into(), Incarnation { boot_id, spool_id }));

        let mut stored = StoredState {
            last_id,
            incarnations: incarnations.collect(),
            user_usage: Table::UserUsage.load(connection).await?,
            joined_nodes: Table::JoinedNodes.load(connection).await?,
            pilots: Table::Pilots.load(connection).await?,
            inventories: Table::Inventories.load(connection).await?,
            ..StoredState::default()
        };
        for (node, drain) in Table::Drains.load(connection).await? {
            stored.drains.push((node.into(), drain));
        }
        for (_, reservation) in Table::Reservations.load(connection).await? {
            stored.reservations.push(reservation);
        }

        stored.jobs = load_live_jobs(connection).await?;
        let needed = ids_with_needed_results(&stored.jobs);
        stored.results = history::results(connection, &needed).await?;
        Ok(stored)
    }

    /// Returns, for each of these idempotency keys that has been used, the job that it created and
    /// the digest of its request.
    pub async fn submissions_by_key(
        &self,
        keys: &[Digest],
    ) -> Result<HashMap<Digest, (JobId, Digest)>> {
        let mut found = HashMap::new();
        for chunk in keys.chunks(16) {
            let sql = format!(
                "SELECT idempotency_key, id, request_digest FROM submissions \
                 WHERE idempotency_key IN {}",
                placeholders(0, chunk.len())
            );
            let mut query = sqlx::query_as(AssertSqlSafe(sql));
            for key in chunk {
                query = query.bind(key.to_string());
            }

            let rows: Vec<(String, i64, String)> = query.fetch_all(&self.writer).await?;
            for (key, id, request) in rows {
                let digest = |text: &str| {
                    text.parse::<Digest>()
                        .map_err(|cause| unreadable("submissions", id, cause))
                };
                found.insert(digest(&key)?, (JobId(id), digest(&request)?));
            }
        }
        Ok(found)
    }
}

impl Transaction {
    pub async fn add_submissions(&mut self, submissions: &[NewSubmission<'_>]) -> Result<()> {
        let insert = BulkInsert {
            table: "submissions",
            columns: "id, uid, user_name, name, spec, idempotency_key, request_digest",
            on_conflict: "",
        };
        self.insert_rows(insert, submissions, |query, submission| {
            let NewSubmission { spec, idempotency } = submission;
            query
                .bind(spec.id.0)
                .bind(i64::from(spec.owner.uid.0))
                .bind(spec.owner.name.clone())
                .bind(spec.name.clone())
                .bind(to_json(spec))
                .bind(idempotency.map(|retry| retry.key.to_string()))
                .bind(idempotency.map(|retry| retry.request.to_string()))
        })
        .await
    }

    /// Inserts or updates jobs, with any spec that was changed after submission.
    pub async fn save_jobs(&mut self, jobs: &[&Job]) -> Result<()> {
        // The tasks of an array share one spec, so each is stored once, by its address.
        let mut revisions = HashMap::new();
        for spec in jobs.iter().map(|job| &job.spec).filter(|spec| spec.updated) {
            if let Entry::Vacant(slot) = revisions.entry(Arc::as_ptr(spec).addr()) {
                slot.insert(self.add_revision(spec).await?);
            }
        }

        let upsert = BulkInsert {
            table: "jobs",
            columns: "id, submission, state, tasks, ended_ms, status, revision",
            on_conflict: "ON CONFLICT (id) DO UPDATE SET state = excluded.state, \
                tasks = excluded.tasks, ended_ms = excluded.ended_ms, status = excluded.status, \
                revision = excluded.revision",
        };
        self.insert_rows(upsert, jobs, |query, job| {
            query
                .bind(job.id.0)
                .bind(job.spec.id.0)
                .bind(job.state_name().as_str())
                .bind(i64::from(job.task_count()))
                .bind(job.ended().map(|ended| ended.at.as_millisecond()))
                .bind(to_json(&job.status))
                .bind(revisions.get(&Arc::as_ptr(&job.spec).addr()).cloned())
        })
        .await
    }

    /// Stores a changed spec, and returns its digest.
    async fn add_revision(&mut self, spec: &Spec) -> Result<String> {
        let text = to_json(spec);
        let digest = Digest::of(text.as_bytes()).to_string();
        let insert = sqlx::query(
            "INSERT INTO revisions (digest, name, spec) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        insert
            .bind(&digest)
            .bind(&spec.name)
            .bind(text)
            .execute(&mut *self.sql)
            .await?;
        Ok(digest)
    }

    /// Stores ended steps. One that is stored already is skipped.
    pub async fn add_steps(&mut self, steps: &[(RunId, StepRecord)]) -> Result<()> {
        let insert = BulkInsert {
            table: "steps",
            columns: "job, attempt, number, record",
            on_conflict: "ON CONFLICT DO NOTHING",
        };
        self.insert_rows(insert, steps, |query, (run, record)| {
            query
                .bind(run.job.0)
                .bind(i64::from(run.attempt.0))
                .bind(i64::from(record.number))
                .bind(to_json(record))
        })
        .await
    }

    /// Stores the boot and spool that a node last reported.
    pub async fn save_incarnation(
        &mut self,
        node: &NodeName,
        incarnation: &Incarnation,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO nodes (name, boot_id, spool_id) VALUES ($1, $2, $3) \
             ON CONFLICT (name) DO UPDATE \
             SET boot_id = excluded.boot_id, spool_id = excluded.spool_id",
        )
        .bind(node.to_string())
        .bind(&incarnation.boot_id)
        .bind(&incarnation.spool_id)
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Returns how many of an array's tasks are in each state, as of this transaction.
    pub async fn count_tasks(&mut self, array: JobId) -> Result<Vec<(String, i64)>> {
        Ok(sqlx::query_as(COUNT_TASKS)
            .bind(array.0)
            .fetch_all(&mut *self.sql)
            .await?)
    }
}
