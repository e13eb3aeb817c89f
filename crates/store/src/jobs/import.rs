//! What importing another workload manager's jobs needs, beyond the usual ways to store a job.

use turno_model::ids::JobId;
use turno_model::spec::Spec;

use super::last_id;
use crate::database::counters::Counter;
use crate::error::parse_row;
use crate::sql::to_json;
use crate::{Result, Store, Transaction};

impl Store {
    /// Returns the highest job id that has been assigned or reserved.
    pub async fn last_job_id(&self) -> Result<JobId> {
        last_id(&mut *self.writer.acquire().await?).await
    }

    /// Returns a submission as it is stored, unless it has been pruned.
    pub async fn submission(&self, id: JobId) -> Result<Option<Spec>> {
        let spec: Option<String> = sqlx::query_scalar("SELECT spec FROM submissions WHERE id = $1")
            .bind(id.0)
            .fetch_optional(&self.writer)
            .await?;
        spec.map(|json| parse_row("submissions", id, &json))
            .transpose()
    }
}

impl Transaction {
    /// Ensures that no new job gets an id up to `through`.
    pub async fn reserve_job_ids(&mut self, through: JobId) -> Result<()> {
        self.retire_ids(Counter::Jobs, through.0).await
    }

    /// Replaces the spec of an imported array, of which more tasks have become known.
    pub async fn replace_submission(&mut self, spec: &Spec) -> Result<()> {
        sqlx::query("UPDATE submissions SET spec = $1 WHERE id = $2")
            .bind(to_json(spec))
            .bind(spec.id.0)
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }
}
