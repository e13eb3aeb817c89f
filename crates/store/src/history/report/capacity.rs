//! The history of the cluster's size: one row for each change, which holds until the next.

use std::ops::Range;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::committee::{Capacity, CapacityHours};
use turno_model::usage_slice::Granularity;

use super::{MS_PER_HOUR, midnight_ms};
use crate::sql::timestamp;
use crate::{Result, Store};

/// The time before the first row is estimated from the rows of so long after it. Nodes and their
/// GPUs become known one by one, so the first row alone would be too low.
const ESTIMATE_WINDOW_MS: i64 = 7 * 24 * 3_600_000;

type CapacityRow = (i64, i64, i64, i64, i64);

fn read_row(
    (since_ms, cpus, gpus, cpus_in_service, gpus_in_service): CapacityRow,
) -> (i64, Capacity) {
    let capacity = Capacity {
        cpus,
        gpus,
        cpus_in_service,
        gpus_in_service,
    };
    (since_ms, capacity)
}

/// Adds a capacity that held during `span` to the sum of each period that overlaps it.
fn add_span(sums: &mut [CapacityHours], periods: &[Range<i64>], span: Range<i64>, had: Capacity) {
    let first = periods.partition_point(|period| period.end <= span.start);
    for (period, sum) in periods.iter().zip(sums).skip(first) {
        let overlap_ms = period.end.min(span.end) - period.start.max(span.start);
        if overlap_ms <= 0 {
            break;
        }
        let hours = |count: i64| (count * overlap_ms) as f64 / MS_PER_HOUR;
        sum.add(CapacityHours {
            cpu_hours: hours(had.cpus),
            gpu_hours: hours(had.gpus),
            cpu_hours_out_of_service: hours(had.cpus - had.cpus_in_service),
            gpu_hours_out_of_service: hours(had.gpus - had.gpus_in_service),
        });
    }
}

impl Store {
    /// Records what the nodes have now, unless the last row says the same.
    pub async fn record_capacity(&self, capacity: Capacity, now: Timestamp) -> Result<()> {
        let last = sqlx::query_as(
            "SELECT since_ms, cpus, gpus, cpus_in_service, gpus_in_service FROM capacity \
             ORDER BY since_ms DESC LIMIT 1",
        );
        let last = last.fetch_optional(&self.readers).await?.map(read_row);
        if last.is_some_and(|(_, last)| last == capacity) {
            return Ok(());
        }

        let mut transaction = self.begin().await?;
        // After the clock was set back, rows from the future would hide this one.
        sqlx::query("DELETE FROM capacity WHERE since_ms >= $1")
            .bind(now.as_millisecond())
            .execute(&mut *transaction.sql)
            .await?;
        sqlx::query(
            "INSERT INTO capacity (since_ms, cpus, gpus, cpus_in_service, gpus_in_service) \
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(now.as_millisecond())
        .bind(capacity.cpus)
        .bind(capacity.gpus)
        .bind(capacity.cpus_in_service)
        .bind(capacity.gpus_in_service)
        .execute(&mut *transaction.sql)
        .await?;
        transaction.commit().await
    }

    /// Returns the time from the start of the cluster's history until its capacity was first
    /// recorded, or else until `now`. It is empty unless older jobs were imported or kept in an
    /// upgrade.
    pub async fn time_before_capacity(
        &self,
        zone: &TimeZone,
        now: Timestamp,
    ) -> Result<Range<i64>> {
        let mut snapshot = self.hours_snapshot().await?;
        let (recorded_ms, first_end_ms): (i64, i64) = sqlx::query_as(
            "SELECT COALESCE((SELECT MIN(since_ms) FROM capacity), $1), \
             COALESCE((SELECT MIN(ended_ms) FROM jobs), $1)",
        )
        .bind(now.as_millisecond())
        .fetch_one(&mut *snapshot.0)
        .await?;

        let recorded_day = Granularity::Day.period_at(recorded_ms, zone).first_day;
        let start_ms = match snapshot.days_with_usage().await? {
            Some((first_day, _)) if first_day < recorded_day || first_end_ms < recorded_ms => {
                midnight_ms(first_day, zone).min(recorded_ms)
            }
            _ => recorded_ms,
        };
        Ok(start_ms..recorded_ms)
    }

    /// Returns the hours that the nodes offered up to `now`, in each of some consecutive periods.
    /// `estimated` is the result of [`Self::time_before_capacity`].
    pub async fn capacity_hours(
        &self,
        periods: &[Range<i64>],
        estimated: Range<i64>,
        now: Timestamp,
    ) -> Result<Vec<CapacityHours>> {
        let mut sums = vec![CapacityHours::default(); periods.len()];
        let (Some(first), Some(last)) = (periods.first(), periods.last()) else {
            return Ok(sums);
        };
        let end_ms = timestamp(last.end).min(now).as_millisecond();

        let (cpus, gpus) = sqlx::query_as(
            "SELECT COALESCE(MAX(cpus), 0), COALESCE(MAX(gpus), 0) FROM capacity \
             WHERE since_ms < $1",
        )
        .bind(estimated.end + ESTIMATE_WINDOW_MS)
        .fetch_one(&self.readers)
        .await?;
        let (_, estimate) = read_row((estimated.start, cpus, gpus, cpus, gpus));
        add_span(&mut sums, periods, estimated, estimate);

        let mut rows = sqlx::query_as(
            "SELECT since_ms, cpus, gpus, cpus_in_service, gpus_in_service FROM capacity \
             WHERE since_ms >= (SELECT COALESCE(MAX(since_ms), 0) FROM capacity WHERE since_ms <= $1) \
             AND since_ms < $2 ORDER BY since_ms",
        )
        .bind(first.start)
        .bind(end_ms)
        .fetch(&self.readers);
        let mut since_ms = first.start;
        let mut current = Capacity::default();
        while let Some(row) = rows.try_next().await? {
            let (changed_ms, next) = read_row(row);
            add_span(&mut sums, periods, since_ms..changed_ms, current);
            since_ms = changed_ms;
            current = next;
        }
        add_span(&mut sums, periods, since_ms..end_ms, current);
        Ok(sums)
    }
}
