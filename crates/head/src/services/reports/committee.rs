//! Puts the committee's report together. It reads only stored sums and indexes, so its cost does
//! not grow with the number of jobs.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::accounting::ReportRow;
use turno_model::committee::{
    Breakdown, CapacityHours, CommitteeReport, SeriesPoint, WaitSum, Waits,
};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::usage_slice::{CalendarPeriod, Granularity};
use turno_policy::{Action, Caller, authorize};
use turno_store::{ReportQuery, audit};

use super::{Reports, publications};

/// The most days in a series of days. A longer period is shown by month.
const DAYS_MAX: usize = 92;
/// The most months in a series of months. A longer period is cut to the cluster's history, and is
/// shown by year if that is longer too.
const MONTHS_MAX: usize = 240;
const BREAKDOWN_ROWS_MAX: usize = 100;
const PUBLICATIONS_MAX: usize = 500;

impl Reports {
    /// Returns the committee's report for the local days that a period touches. By default it
    /// starts with the cluster's history, and ends today.
    pub async fn committee_report(
        &self,
        caller: &Caller,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<CommitteeReport, Problem> {
        authorize(caller, Action::ReadAudit)?;
        authorize(caller, Action::ReportOnOthers)?;
        let store = &self.handle.store;
        let zone = &self.handle.zone;
        let now = Timestamp::now();

        let estimated_ms = store.time_before_capacity(zone, now).await?;
        let history_ms = estimated_ms.start..now.as_millisecond() + 1;
        let (first, last) = first_and_last_day(from, to, &history_ms, zone)?;
        let period_ms = first.ms.start..last.ms.end;
        let period = timestamp(period_ms.start)..timestamp(period_ms.end);
        let days = first.first_day..last.first_day.tomorrow().unwrap_or(last.first_day);
        let (grain, parts) = split_for_series(period_ms.clone(), &history_ms, zone);

        let queries = usage_queries(&period, grain);
        let ([by_time, accounts, sponsors, partitions, users], wait_sums) = self
            .usage
            .run_with_waits(&queries, days, grain, now)
            .await?;
        let parts_ms: Vec<_> = parts.iter().map(|part| part.ms.clone()).collect();
        let capacities = store
            .capacity_hours(&parts_ms, estimated_ms.clone(), now)
            .await?;

        let mut capacity = CapacityHours::default();
        for hours in &capacities {
            capacity.add(*hours);
        }
        let is_estimated =
            estimated_ms.start.max(period_ms.start) < estimated_ms.end.min(period_ms.end);
        let mut waits = Waits::default();
        for sum in &wait_sums {
            waits.add(sum);
        }

        let (tickets, tickets_by_kind) = store.ticket_figures(period.clone()).await?;
        let years = first.first_day.year()..=last.first_day.year();
        let mut publications = publications::of_period(&self.handle, &period, years).await?;
        let publication_count = publications.len();
        publications.truncate(PUBLICATIONS_MAX);

        Ok(CommitteeReport {
            first_day: first.first_day,
            last_day: last.first_day,
            created: now,
            total: ReportRow::sum(&users),
            capacity,
            capacity_estimated_until: is_estimated.then(|| timestamp(estimated_ms.end)),
            active_users: users.len(),
            series: series(grain, &parts, by_time, &capacities, &wait_sums),
            accounts: breakdown(accounts),
            sponsors: breakdown(sponsors),
            partitions: breakdown(partitions),
            users: breakdown(users),
            waits,
            waits_by_partition: group_waits(&wait_sums, |sum| sum.partition.clone()),
            tickets,
            tickets_by_kind,
            publications,
            publication_count,
            decisions: audit::decisions(store, period.start, period.end).await?,
            audit: audit::status(store).await?,
        })
    }
}

fn timestamp(unix_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(unix_ms).unwrap_or_default()
}

/// Returns the first and the last day that a period touches. A missing end is that of the history.
fn first_and_last_day(
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    history_ms: &Range<i64>,
    zone: &TimeZone,
) -> Result<(CalendarPeriod, CalendarPeriod), Problem> {
    let end_ms = to.map_or(history_ms.end, Timestamp::as_millisecond);
    let start_ms = from.map_or(history_ms.start.min(end_ms - 1), Timestamp::as_millisecond);
    if end_ms <= start_ms {
        return Err(ProblemKind::Malformed.with_detail("the period must end after it starts"));
    }
    let day_at = |at_ms| Granularity::Day.period_at(at_ms, zone);
    Ok((day_at(start_ms), day_at(end_ms - 1)))
}

/// Splits a period into as many days, months or years as a plot can show.
fn split_for_series(
    period_ms: Range<i64>,
    history_ms: &Range<i64>,
    zone: &TimeZone,
) -> (Granularity, Vec<CalendarPeriod>) {
    let in_history_ms = period_ms.start.max(history_ms.start)..period_ms.end.min(history_ms.end);
    let choices = [
        (Granularity::Day, &period_ms, DAYS_MAX),
        (Granularity::Month, &period_ms, MONTHS_MAX),
        (Granularity::Month, &in_history_ms, MONTHS_MAX),
    ];
    for (grain, range_ms, count_max) in choices {
        let parts = grain.split(range_ms.clone(), zone);
        let parts: Vec<_> = parts.take(count_max + 1).collect();
        if parts.len() <= count_max {
            return (grain, parts);
        }
    }
    let years = Granularity::Year.split(in_history_ms, zone);
    (Granularity::Year, years.collect())
}

/// Returns the queries for the usage by time, account, sponsor, partition and user.
fn usage_queries(period: &Range<Timestamp>, grain: Granularity) -> [ReportQuery; 5] {
    let total = || ReportQuery::total(period.start, period.end);
    [
        ReportQuery {
            by_time: Some(grain),
            ..total()
        },
        ReportQuery {
            by_account: true,
            ..total()
        },
        ReportQuery {
            by_sponsor: true,
            ..total()
        },
        ReportQuery {
            by_partition: true,
            ..total()
        },
        ReportQuery {
            by_user: true,
            ..total()
        },
    ]
}

/// Returns a point for each part of the period, including the parts without usage.
fn series(
    grain: Granularity,
    parts: &[CalendarPeriod],
    usage: Vec<ReportRow>,
    capacities: &[CapacityHours],
    wait_sums: &[WaitSum],
) -> Vec<SeriesPoint> {
    let waits = group_waits(wait_sums, |sum| grain.label(sum.day));
    let mut usage_by_label = BTreeMap::new();
    for mut row in usage {
        let label = row.day.take().or(row.month.take()).or(row.year.take());
        usage_by_label.insert(label.unwrap_or_default(), row);
    }

    let mut points = Vec::with_capacity(parts.len());
    for (part, capacity) in parts.iter().zip(capacities) {
        let label = grain.label(part.first_day);
        let usage = usage_by_label.remove(&label).unwrap_or_default();
        points.push(SeriesPoint {
            cpu_hours: usage.cpu_hours,
            gpu_hours: usage.gpu_hours,
            gpu_idle_hours: usage.gpu_idle_hours,
            capacity: *capacity,
            mean_wait_s: waits.get(&label).and_then(Waits::mean_s),
            label,
        });
    }
    points
}

fn group_waits(sums: &[WaitSum], key: impl Fn(&WaitSum) -> String) -> BTreeMap<String, Waits> {
    let mut groups: BTreeMap<_, Waits> = BTreeMap::new();
    for sum in sums {
        groups.entry(key(sum)).or_default().add(sum);
    }
    groups
}

/// Keeps the rows with the largest part of all CPU hours or of all GPU hours, and sums the others.
fn breakdown(mut rows: Vec<ReportRow>) -> Breakdown {
    let total = ReportRow::sum(&rows);
    let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
    let size = |row: &ReportRow| {
        share(row.cpu_hours, total.cpu_hours).max(share(row.gpu_hours, total.gpu_hours))
    };
    rows.sort_by(|one, other| size(other).total_cmp(&size(one)));

    let others = rows.split_off(rows.len().min(BREAKDOWN_ROWS_MAX));
    rows.sort_by(|one, other| other.cpu_hours.total_cmp(&one.cpu_hours));
    Breakdown {
        rows,
        others: (!others.is_empty()).then(|| ReportRow::sum(&others)),
    }
}

#[cfg(test)]
mod tests {
    use turno_model::usage_slice::ALL_TIME;

    use super::*;

    fn ms(day: &str) -> i64 {
        let midnight: Timestamp = format!("{day}T00:00:00Z").parse().unwrap();
        midnight.as_millisecond()
    }

    #[test]
    fn a_period_of_any_length_gives_a_series_that_fits_a_plot() {
        let split = |period_ms, history_start| {
            let history_ms = ms(history_start)..ms("2030-06-15");
            let (grain, parts) = split_for_series(period_ms, &history_ms, &TimeZone::UTC);
            (grain, parts.len())
        };
        let spring = ms("2030-03-01")..ms("2030-06-01");
        assert_eq!(split(spring, "2029-01-10"), (Granularity::Day, 92));
        let year = ms("2030-01-01")..ms("2031-01-01");
        assert_eq!(split(year, "2029-01-10"), (Granularity::Month, 12));
        assert_eq!(split(ALL_TIME, "2029-01-10"), (Granularity::Month, 18));
        assert_eq!(split(ALL_TIME, "2001-01-10"), (Granularity::Year, 30));
        let future = ms("2040-01-01")..ms("2090-01-01");
        assert_eq!(split(future, "2029-01-10"), (Granularity::Month, 0));
    }

    #[test]
    fn a_long_breakdown_keeps_the_heavy_users_of_gpus_and_loses_no_hours() {
        let row = |cpu_hours, gpu_hours| ReportRow {
            jobs: 1,
            cpu_hours,
            gpu_hours,
            ..ReportRow::default()
        };
        let mut rows = vec![row(10.0, 0.0); 149];
        rows.push(row(1.0, 5.0));

        let Breakdown { rows, others } = breakdown(rows);
        assert_eq!((rows.len(), &rows[99]), (100, &row(1.0, 5.0)));
        let others = others.unwrap();
        assert_eq!((others.jobs, others.cpu_hours), (50, 500.0));
    }
}
