//! Usage reports: the CPU and GPU hours of a period, by time, partition, account, sponsor and user.
//!
//! Whole months and days come from the stored sums. Jobs are read one by one only if they are live,
//! or ran on a day that lies partly in the period.
//!
//! For the committee's report, `waits` sums how long jobs waited, and `capacity` records what the
//! nodes offered.

mod capacity;
mod waits;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use turno_model::accounting::ReportRow;
use turno_model::committee::WaitSum;
use turno_model::job::Job;
use turno_model::scheduling::Prices;
use turno_model::submission::JobFilter;
use turno_model::usage_slice::{ALL_TIME, Granularity};

use super::hours::{Hours, HoursQuery, HoursSnapshot};
use crate::Store;

/// The period, grouping and filters of a usage report.
#[derive(Debug)]
pub struct ReportQuery {
    pub from: Timestamp,
    pub to: Timestamp,
    pub by_time: Option<Granularity>,
    pub by_partition: bool,
    pub by_account: bool,
    pub by_sponsor: bool,
    pub by_user: bool,
    /// The users to include. If empty, all are included, and likewise for the other lists.
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub sponsors: Vec<String>,
}

impl ReportQuery {
    /// Returns the query for one row with all usage in a period.
    pub fn total(from: Timestamp, to: Timestamp) -> Self {
        Self {
            from,
            to,
            by_time: None,
            by_partition: false,
            by_account: false,
            by_sponsor: false,
            by_user: false,
            users: Vec::new(),
            accounts: Vec::new(),
            partitions: Vec::new(),
            sponsors: Vec::new(),
        }
    }
}

/// What a report needs to know besides the history.
#[derive(Clone, Copy)]
pub struct ReportContext<'a> {
    pub prices: &'a Prices,
    /// The sponsor of each user who has one.
    pub sponsors: &'a BTreeMap<String, String>,
    pub zone: &'a TimeZone,
    /// The time up to which running jobs count.
    pub now: Timestamp,
}

const MS_PER_HOUR: f64 = 3_600_000.0;

/// Identifies a row of the report. A field is `None` if the query does not group by it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    period: Option<String>,
    partition: Option<String>,
    account: Option<String>,
    sponsor: Option<String>,
    user: Option<String>,
}

/// A report while its rows are being summed.
struct ReportBuilder<'a> {
    query: &'a ReportQuery,
    /// The query's period.
    period_ms: Range<i64>,
    /// A filter for the query's users.
    filter: JobFilter,
    prices: &'a Prices,
    sponsors: &'a BTreeMap<String, String>,
    zone: &'a TimeZone,
    now: Timestamp,
    rows: BTreeMap<RowKey, ReportRow>,
}

/// Returns the parts of `outer` that lie before and after `inner`.
fn around(outer: &Range<i64>, inner: &Range<i64>) -> Vec<Range<i64>> {
    [outer.start..inner.start, inner.end..outer.end]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect()
}

/// Returns whether a filter lets a name pass. An empty one lets all pass.
fn passes(filter: &[String], name: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted == name)
}

/// Returns when a day begins.
fn midnight_ms(day: Date, zone: &TimeZone) -> i64 {
    zone.to_timestamp(day.at(0, 0, 0, 0))
        .map_or(ALL_TIME.end, Timestamp::as_millisecond)
}

impl<'a> ReportBuilder<'a> {
    fn new(query: &'a ReportQuery, context: ReportContext<'a>) -> Self {
        let clamped_ms = |at: Timestamp| at.as_millisecond().clamp(ALL_TIME.start, ALL_TIME.end);
        let filter = JobFilter {
            users: query.users.clone(),
            ..JobFilter::default()
        };
        Self {
            query,
            period_ms: clamped_ms(query.from)..clamped_ms(query.to),
            filter,
            prices: context.prices,
            sponsors: context.sponsors,
            zone: context.zone,
            now: context.now,
            rows: BTreeMap::new(),
        }
    }

    fn add(&mut self, hours: Hours) {
        let query = self.query;
        let sponsor = self.sponsors.get(&hours.user).map_or("", String::as_str);
        let is_wanted = passes(&query.accounts, &hours.account)
            && passes(&query.partitions, &hours.partition)
            && passes(&query.sponsors, sponsor);
        if !is_wanted {
            return;
        }
        let price = self.prices.accounts.get(&hours.account);
        let key = RowKey {
            period: query.by_time.map(|grain| grain.label(hours.first_day)),
            partition: query.by_partition.then_some(hours.partition),
            account: query.by_account.then_some(hours.account),
            sponsor: query.by_sponsor.then(|| sponsor.to_owned()),
            user: query.by_user.then_some(hours.user),
        };

        let cpu_hours = hours.cpu_ms as f64 / MS_PER_HOUR;
        let gpu_hours = hours.gpu_ms as f64 / MS_PER_HOUR;
        let row = self.rows.entry(key).or_default();
        row.jobs += hours.jobs as u64;
        row.cpu_hours += cpu_hours;
        row.gpu_hours += gpu_hours;
        row.gpu_measured_hours += hours.gpu_measured_ms as f64 / MS_PER_HOUR;
        row.gpu_idle_hours += hours.gpu_idle_ms as f64 / MS_PER_HOUR;
        if hours.is_charged
            && let Some(price) = price
        {
            *row.cost.get_or_insert(0.0) += cpu_hours * price.cpu_hour + gpu_hours * price.gpu_hour;
        }
    }

    /// Returns the start of the report row in which this time is counted.
    fn row_start_ms(&self, at_ms: i64) -> i64 {
        self.query
            .by_time
            .map_or(0, |grain| grain.period_at(at_ms, self.zone).ms.start)
            .max(self.period_ms.start)
    }

    /// Adds a job's usage within a part of the period.
    fn add_job(&mut self, job: &Job, within: &Range<i64>) {
        if !self.filter.matches(job) {
            return;
        }
        let grain = self.query.by_time.unwrap_or(Granularity::Month);
        for slice in job.usage_slices(within, grain, self.zone, self.now) {
            let row_start_ms = self.row_start_ms(slice.period.ms.start);
            let is_first_in_row = slice.previous_ms < row_start_ms;
            self.add(Hours {
                first_day: slice.period.first_day,
                user: job.spec.owner.name.clone(),
                account: slice.account.to_owned(),
                is_charged: slice.is_charged,
                partition: slice.partition.to_owned(),
                jobs: is_first_in_row.into(),
                cpu_ms: slice.cpu_ms,
                gpu_ms: slice.gpu_ms,
                gpu_measured_ms: slice.gpu_measured_ms,
                gpu_idle_ms: slice.gpu_idle_ms,
            });
        }
    }

    fn day_at(&self, at_ms: i64) -> Date {
        Granularity::Day.period_at(at_ms, self.zone).first_day
    }

    /// Adds a live job's usage in the whole period.
    fn add_live_job(&mut self, job: &Job) {
        let period_ms = self.period_ms.clone();
        self.add_job(job, &period_ms);
    }

    /// Adds the usage of all ended jobs in the period: on partial days, and on whole days.
    async fn add_ended_jobs(&mut self, snapshot: &mut HoursSnapshot) -> crate::Result<()> {
        let query = self.query;
        let period_ms = self.period_ms.clone();
        let whole_days = Granularity::Day.whole_within(&period_ms, self.zone);
        let partial_days = match &whole_days {
            Some(whole_days) => around(&period_ms, whole_days),
            None => vec![period_ms],
        };
        for part in partial_days {
            let days = [self.day_at(part.start), self.day_at(part.end - 1)];
            snapshot
                .for_each_ended(days, &query.users, |job| self.add_job(&job, &part))
                .await?;
        }

        let Some(whole_days) = whole_days else {
            return Ok(());
        };
        if query.by_time != Some(Granularity::Year) {
            return self.add_stored_sums(snapshot, whole_days).await;
        }

        // No sums are stored for years, so each year that has usage is summed by itself.
        let Some((first, last)) = snapshot.days_with_usage().await? else {
            return Ok(());
        };
        for year in Granularity::Year.split(whole_days, self.zone) {
            if year.first_day > last {
                break;
            }
            if year.first_day.year() >= first.year() {
                self.add_stored_sums(snapshot, year.ms).await?;
            }
        }
        Ok(())
    }

    async fn add_stored_sums(
        &mut self,
        snapshot: &mut HoursSnapshot,
        whole_days: Range<i64>,
    ) -> crate::Result<()> {
        let query = self.query;
        let mut named_accounts = query.accounts.clone();
        named_accounts.extend(self.prices.accounts.keys().cloned());

        for (grain, part) in self.split_by_grain(whole_days) {
            if part.is_empty() {
                continue;
            }
            let merges_periods = query.by_time != Some(grain);
            let hours_query = HoursQuery {
                grain,
                days: self.day_at(part.start)..self.day_at(part.end),
                sum_start_ms: merges_periods.then(|| self.row_start_ms(part.start)),
                by_user: query.by_user || query.by_sponsor || !query.sponsors.is_empty(),
                by_partition: query.by_partition || !query.partitions.is_empty(),
                accounts: if query.by_account {
                    None
                } else {
                    Some(&named_accounts)
                },
                users: &query.users,
            };
            for hours in snapshot.hours(hours_query).await? {
                self.add(hours);
            }
        }
        Ok(())
    }

    /// Splits a range of whole days into the parts that are read from daily and from monthly sums.
    fn split_by_grain(&self, days: Range<i64>) -> Vec<(Granularity, Range<i64>)> {
        if self.query.by_time == Some(Granularity::Day) {
            return vec![(Granularity::Day, days)];
        }

        // Even with no whole month, the days may lie in two, and are then split between them.
        let last_month = Granularity::Month.period_at(days.end, self.zone);
        let boundary = last_month.ms.start.max(days.start);
        let months = Granularity::Month
            .whole_within(&days, self.zone)
            .unwrap_or(boundary..boundary);

        let mut parts = Vec::new();
        for part in around(&days, &months) {
            parts.push((Granularity::Day, part));
        }
        parts.push((Granularity::Month, months));
        parts
    }

    fn into_rows(self) -> Vec<ReportRow> {
        let mut rows = Vec::with_capacity(self.rows.len());
        for (key, mut row) in self.rows {
            match self.query.by_time {
                Some(Granularity::Year) => row.year = key.period,
                Some(Granularity::Month) => row.month = key.period,
                Some(Granularity::Day) => row.day = key.period,
                None => {}
            }
            row.partition = key.partition;
            row.sponsor = key.sponsor;
            row.account = key.account;
            row.user = key.user;
            if row.cost.is_some() {
                row.currency.clone_from(&self.prices.currency);
            }
            rows.push(row);
        }
        rows
    }
}

impl Store {
    /// Returns the hours that jobs held in the query's period, and what they cost.
    pub async fn usage_report(
        &self,
        query: &ReportQuery,
        context: ReportContext<'_>,
    ) -> crate::Result<Vec<ReportRow>> {
        let mut builder = ReportBuilder::new(query, context);
        let mut snapshot = self.hours_snapshot().await?;
        snapshot
            .for_each_started(|job| builder.add_live_job(&job))
            .await?;
        builder.add_ended_jobs(&mut snapshot).await?;
        Ok(builder.into_rows())
    }

    /// Returns several usage reports, and the waits of the jobs that first started on these days in
    /// periods of this length. All are of the same moment, so their totals agree.
    pub async fn usage_and_waits<const N: usize>(
        &self,
        queries: &[ReportQuery; N],
        days: Range<Date>,
        grain: Granularity,
        context: ReportContext<'_>,
    ) -> crate::Result<([Vec<ReportRow>; N], Vec<WaitSum>)> {
        let mut builders = queries
            .each_ref()
            .map(|query| ReportBuilder::new(query, context));
        let mut snapshot = self.hours_snapshot().await?;
        let mut waits = snapshot.waits(&days, grain).await?;

        let add_live_job = |job: Job| {
            for builder in &mut builders {
                builder.add_live_job(&job);
            }
            let wait = waits::wait_of(&job, context.zone);
            waits.extend(wait.filter(|wait| days.contains(&wait.day)));
        };
        snapshot.for_each_started(add_live_job).await?;
        for builder in &mut builders {
            builder.add_ended_jobs(&mut snapshot).await?;
        }
        Ok((builders.map(ReportBuilder::into_rows), waits))
    }
}

#[cfg(test)]
mod tests;
