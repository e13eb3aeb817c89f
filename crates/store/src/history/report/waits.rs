//! How long ended jobs waited, summed for each local day, partition and range of waits.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use sqlx::AssertSqlSafe;
use turno_model::committee::{WaitSum, wait_bucket};
use turno_model::job::Job;
use turno_model::usage_slice::Granularity;

use crate::database::transaction::BulkInsert;
use crate::history::hours::{HoursSnapshot, SumSet, date_of, day_number};
use crate::{Result, Transaction};

/// Returns the wait of one job, unless it has never started.
pub(super) fn wait_of(job: &Job, zone: &TimeZone) -> Option<WaitSum> {
    let (first_run, wait_ms) = job.first_wait_ms()?;
    Some(WaitSum {
        day: zone.to_datetime(first_run.started).date(),
        partition: first_run.partition.to_string(),
        jobs: 1,
        wait_ms,
        longest_ms: wait_ms,
    })
}

impl Transaction {
    /// Resets the sums to those of the pruned jobs.
    pub(in crate::history) async fn reset_waits(&mut self) -> Result<()> {
        const OTHER_COLUMNS: &str = "start_day, partition_name, bucket, jobs, wait_ms, longest_ms";
        let all = SumSet::All as i64;
        let sql = format!(
            "DELETE FROM waits WHERE sum_set = {all}; \
             INSERT INTO waits (sum_set, {OTHER_COLUMNS}) SELECT {all}, {OTHER_COLUMNS} FROM waits"
        );
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }

    /// Adds the waits of ended jobs to one set of sums.
    pub(in crate::history) async fn add_waits(
        &mut self,
        set: SumSet,
        ended: &[Job],
        zone: &TimeZone,
    ) -> Result<()> {
        let mut sums: BTreeMap<_, WaitSum> = BTreeMap::new();
        for wait in ended.iter().filter_map(|job| wait_of(job, zone)) {
            let key = (wait.day, wait.partition.clone(), wait_bucket(wait.wait_ms));
            if let Some(sum) = sums.get_mut(&key) {
                sum.jobs += 1;
                sum.wait_ms += wait.wait_ms;
                sum.longest_ms = sum.longest_ms.max(wait.wait_ms);
            } else {
                sums.insert(key, wait);
            }
        }
        let sums: Vec<_> = sums.into_values().collect();

        let upsert = BulkInsert {
            table: "waits",
            columns: "sum_set, start_day, partition_name, bucket, jobs, wait_ms, longest_ms",
            on_conflict: "ON CONFLICT (sum_set, start_day, partition_name, bucket) \
                DO UPDATE SET jobs = waits.jobs + excluded.jobs, \
                wait_ms = waits.wait_ms + excluded.wait_ms, \
                longest_ms = CASE WHEN waits.longest_ms > excluded.longest_ms \
                THEN waits.longest_ms ELSE excluded.longest_ms END",
        };
        self.insert_rows(upsert, &sums, |query, sum| {
            query
                .bind(set as i64)
                .bind(day_number(sum.day))
                .bind(sum.partition.clone())
                .bind(wait_bucket(sum.longest_ms) as i64)
                .bind(sum.jobs)
                .bind(sum.wait_ms)
                .bind(sum.longest_ms)
        })
        .await
    }
}

impl HoursSnapshot {
    /// Returns the waits of the ended jobs that first started on these days, in periods of this
    /// length.
    pub(super) async fn waits(
        &mut self,
        days: &Range<Date>,
        grain: Granularity,
    ) -> Result<Vec<WaitSum>> {
        // A day is stored like 20301231.
        let period = match grain {
            Granularity::Day => "start_day",
            Granularity::Month => "start_day / 100",
            Granularity::Year => "start_day / 10000",
        };
        let sql = format!(
            "SELECT MIN(start_day), partition_name, CAST(SUM(jobs) AS BIGINT), \
             CAST(SUM(wait_ms) AS BIGINT), MAX(longest_ms) FROM waits \
             WHERE sum_set = $1 AND start_day >= $2 AND start_day < $3 \
             GROUP BY {period}, partition_name, bucket"
        );
        let rows: Vec<(i64, String, i64, i64, i64)> = sqlx::query_as(AssertSqlSafe(sql))
            .bind(SumSet::All as i64)
            .bind(day_number(days.start))
            .bind(day_number(days.end))
            .fetch_all(&mut *self.0)
            .await?;

        let mut sums = Vec::with_capacity(rows.len());
        for (day, partition, jobs, wait_ms, longest_ms) in rows {
            sums.push(WaitSum {
                day: date_of(day),
                partition,
                jobs,
                wait_ms,
                longest_ms,
            });
        }
        Ok(sums)
    }
}
