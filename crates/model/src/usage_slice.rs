//! The resources that a job's runs held, split at local days, months or years, and how long the job
//! waited. Times are milliseconds since 1970.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::job::{Allocation, Job};

/// The time from 1970 to the year 9000. Each day and month in it has an end in every time zone.
pub const ALL_TIME: Range<i64> = 0..221_845_392_000_000;

/// The length of the periods into which usage is split.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Granularity {
    Day,
    Month,
    Year,
}

/// A local day, month or year.
#[derive(Clone, Debug, PartialEq)]
pub struct CalendarPeriod {
    pub first_day: Date,
    /// Its start and end.
    pub ms: Range<i64>,
}

impl Granularity {
    /// Returns the name of the period that contains this day, like `2030-01` for a month.
    pub fn label(self, day: Date) -> String {
        let format = match self {
            Self::Day => "%Y-%m-%d",
            Self::Month => "%Y-%m",
            Self::Year => "%Y",
        };
        day.strftime(format).to_string()
    }

    /// Returns the parts into which the periods' boundaries divide a range.
    pub fn split(self, ms: Range<i64>, zone: &TimeZone) -> impl Iterator<Item = CalendarPeriod> {
        let mut from_ms = ms.start;
        std::iter::from_fn(move || {
            if from_ms >= ms.end.min(ALL_TIME.end) {
                return None;
            }
            let mut period = self.period_at(from_ms, zone);
            period.ms = from_ms..period.ms.end.min(ms.end);
            from_ms = period.ms.end;
            Some(period)
        })
    }

    /// Returns the period that contains this time.
    pub fn period_at(self, at_ms: i64, zone: &TimeZone) -> CalendarPeriod {
        let at_ms = at_ms.clamp(ALL_TIME.start, ALL_TIME.end);
        let at = Timestamp::from_millisecond(at_ms).unwrap_or_default();
        let day = zone.to_datetime(at).date();
        let (first_day, length) = match self {
            Self::Day => (day, 1.day()),
            Self::Month => (day.first_of_month(), 1.month()),
            Self::Year => (day.first_of_year(), 1.year()),
        };
        let midnight_ms = |day: Date| {
            zone.to_timestamp(day.at(0, 0, 0, 0))
                .map_or(at_ms, Timestamp::as_millisecond)
        };
        // Where clocks are set back across midnight, a day's last hour repeats after the next day
        // has begun. The period must contain `at_ms` even then.
        let start_ms = midnight_ms(first_day).min(at_ms);
        let end_ms = midnight_ms(first_day.saturating_add(length)).max(at_ms + 1);
        CalendarPeriod {
            first_day,
            ms: start_ms..end_ms,
        }
    }

    /// Returns the part of a range that consists of whole periods, or None if it contains none.
    pub fn whole_within(self, ms: &Range<i64>, zone: &TimeZone) -> Option<Range<i64>> {
        let first = self.period_at(ms.start, zone).ms;
        let start = if first.start == ms.start {
            first.start
        } else {
            first.end
        };
        let end = self.period_at(ms.end, zone).ms.start;
        (start < end).then_some(start..end)
    }
}

/// The part of one run that falls into one period.
pub struct UsageSlice<'a> {
    pub period: CalendarPeriod,
    pub partition: &'a str,
    /// The run's account, or an empty text if it has none.
    pub account: &'a str,
    /// Whether `account` is a configured account, and not only a label.
    pub is_charged: bool,
    /// When the job last ran before this slice in the same account, or -1.
    ///
    /// A sum counts the job once, at the slice whose `previous_ms` is before the start of the sum.
    /// The sums of periods can therefore be added up.
    pub previous_ms: i64,
    pub cpu_ms: i64,
    pub gpu_ms: i64,
    /// `gpu_ms` if the GPUs' load was measured, and otherwise 0.
    pub gpu_measured_ms: i64,
    /// The part of `gpu_measured_ms` without load, by the mean load of the whole run.
    pub gpu_idle_ms: i64,
}

impl Job {
    /// Returns the job's first run, and how long the job had waited for it. Time in which the job
    /// was held, or waited for a dependency or its `--begin`, does not count.
    pub fn first_wait_ms(&self) -> Option<(&Allocation, i64)> {
        let (first_run, _) = self.runs().next()?;
        // A job that was requeued may have been held and released since.
        let eligible = [self.spec.begin, self.status.released_at]
            .into_iter()
            .flatten()
            .filter(|at| *at <= first_run.started)
            .fold(self.spec.submitted, Timestamp::max);
        let wait_ms = first_run.started.as_millisecond() - eligible.as_millisecond();
        Some((first_run, wait_ms.max(0)))
    }

    /// Returns the mean load of the GPUs in each of [`Self::runs`], where it was measured.
    pub fn gpu_busy_percents(&self) -> impl Iterator<Item = Option<f64>> {
        let ended_runs = self.status.earlier_runs.iter().chain(self.ended());
        let finished = ended_runs
            .filter(|run| run.allocation.is_some())
            .map(|run| run.outcome.gpu_use.clone());
        let current = self.running().map(|running| running.gpu_use());
        finished.chain(current).map(|gpu_use| {
            let measured = gpu_use.filter(|gpu_use| gpu_use.samples > 0)?;
            Some(measured.busy_percent)
        })
    }

    /// Splits the job's runs inside `within` into one slice for each period.
    ///
    /// A run that is still going counts up to `now`, and one that took no time counts at its start.
    pub fn usage_slices(
        &self,
        within: &Range<i64>,
        granularity: Granularity,
        zone: &TimeZone,
        now: Timestamp,
    ) -> Vec<UsageSlice<'_>> {
        let mut slices = Vec::new();
        let mut last_ran = Vec::new();
        for ((allocation, ended), busy_percent) in self.runs().zip(self.gpu_busy_percents()) {
            let account = allocation
                .account
                .as_ref()
                .or(self.spec.account.as_ref())
                .map_or("", String::as_str);
            let ended = ended.unwrap_or(now);
            let started_ms = allocation.counted_from(ended).as_millisecond();
            let ended_ms = ended.as_millisecond();
            let counted_until_ms = ended_ms.max(started_ms + 1);
            let earlier_run_ms = last_ran
                .iter()
                .rfind(|(other, _)| *other == account)
                .map_or(-1, |(_, ms)| *ms);
            let mut from_ms = started_ms.max(within.start);
            while from_ms < counted_until_ms.min(within.end) {
                let period = granularity.period_at(from_ms, zone);
                let to_ms = period.ms.end.min(within.end);
                let held_ms = (ended_ms.min(to_ms) - from_ms).max(0);
                let previous_ms = if from_ms > started_ms {
                    from_ms - 1
                } else {
                    earlier_run_ms
                };
                let gpu_ms = (held_ms as f64 * allocation.gpus()).round() as i64;
                let idle_share = busy_percent.map_or(0.0, |percent| 1.0 - percent / 100.0);
                slices.push(UsageSlice {
                    period,
                    partition: &allocation.partition,
                    account,
                    is_charged: allocation.account.is_some(),
                    previous_ms,
                    cpu_ms: held_ms * i64::from(allocation.cpus()),
                    gpu_ms,
                    gpu_measured_ms: if busy_percent.is_some() { gpu_ms } else { 0 },
                    gpu_idle_ms: (gpu_ms as f64 * idle_share).round() as i64,
                });
                from_ms = to_ms;
            }
            last_ran.push((account, counted_until_ms - 1));
        }
        slices
    }
}
