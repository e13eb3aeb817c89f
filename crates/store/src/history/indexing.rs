//! Adds ended jobs to the history index and the usage sums: each as it ends, or all in a rebuild.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use turno_model::job::Job;

use super::ended_among;
use super::hours::SumSet;
use crate::{Result, Store, Table, Transaction, jobs};

const PROGRESS_RECORD: &str = "filing";
const BATCH_JOBS: i64 = 8192;

/// How far a rebuild has come. It is stored as JSON.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The time zone at whose midnights the sums are split.
    zone: String,
    /// The ended jobs with an id up to this have yet to be indexed.
    #[serde(rename = "unfiled")]
    unindexed: i64,
}

/// Returns a zone's name. A zone without one is identified by its offsets in one winter and one
/// summer.
fn zone_name(zone: &TimeZone) -> String {
    const JANUARY_2025: Timestamp = Timestamp::constant(1_735_689_600, 0);
    const JULY_2025: Timestamp = Timestamp::constant(1_751_328_000, 0);

    match zone.iana_name() {
        Some(name) if name != "Local" => name.to_owned(),
        _ => format!(
            "{} {}",
            zone.to_offset(JANUARY_2025),
            zone.to_offset(JULY_2025)
        ),
    }
}

impl Transaction {
    /// Adds ended jobs to the index and the sums. Call it once for each job, in the transaction
    /// that stores its end.
    pub async fn index_jobs(&mut self, ended: &[Job], zone: &TimeZone) -> Result<()> {
        self.add_to_index(ended, zone).await?;
        self.add_hours(SumSet::All, ended, zone).await
    }
}

impl Store {
    /// Returns the name of the time zone by which history was last indexed.
    pub async fn zone_of_history(&self) -> Result<Option<String>> {
        let progress: Option<Progress> = self.record(Table::Memos, PROGRESS_RECORD).await?;
        Ok(progress.map(|progress| progress.zone))
    }

    /// Indexes all of history after an upgrade or a change of time zone, and resumes a rebuild that
    /// was interrupted. No job may end meanwhile.
    pub async fn index_history(&self, zone: &TimeZone) -> Result<()> {
        let stored: Option<Progress> = self.record(Table::Memos, PROGRESS_RECORD).await?;
        let mut progress = match stored {
            Some(progress) if progress.zone == zone_name(zone) => progress,
            _ => self.clear_index(zone).await?,
        };
        if progress.unindexed > BATCH_JOBS {
            tracing::info!(
                "indexing the history of {} jobs, which is done once",
                progress.unindexed
            );
        }

        while progress.unindexed > 0 {
            let mut transaction = self.begin().await?;
            // Imported ids can have gaps of millions, so a batch is of jobs and not of numbers.
            let ids: Vec<i64> =
                sqlx::query_scalar("SELECT id FROM jobs WHERE id <= $1 ORDER BY id DESC LIMIT $2")
                    .bind(progress.unindexed)
                    .bind(BATCH_JOBS)
                    .fetch_all(&mut *transaction.sql)
                    .await?;
            progress.unindexed = ids.last().map_or(0, |lowest| lowest - 1);
            let ended = ended_among(&mut transaction.sql, &ids).await?;
            transaction.index_jobs(&ended, zone).await?;
            transaction
                .save_record(Table::Memos, PROGRESS_RECORD, Some(&progress))
                .await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Empties the index and the sums, and stores the start of a rebuild.
    async fn clear_index(&self, zone: &TimeZone) -> Result<Progress> {
        let mut transaction = self.begin().await?;
        sqlx::raw_sql("DELETE FROM job_words")
            .execute(&mut *transaction.sql)
            .await?;
        transaction.reset_hours().await?;
        let progress = Progress {
            zone: zone_name(zone),
            unindexed: jobs::last_id(&mut transaction.sql).await?.0,
        };
        transaction
            .save_record(Table::Memos, PROGRESS_RECORD, Some(&progress))
            .await?;
        transaction.commit().await?;
        Ok(progress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_json::<Progress>(recorded, "index-progress");
    }
}
