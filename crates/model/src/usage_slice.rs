//! The resources that a job's runs held, split at local days or months. Times are milliseconds
//! since 1970.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::job::Job;

/// The time from 1970 to the year 9000. Each day and month in it has an end in every time zone.
pub const ALL_TIME: Range<i64> = 0..221_845_392_000_000;

/// The length of the periods into which usage is split.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Granularity {
    Day,
    Month,
}

/// A local day or month.
#[derive(Clone, Debug, PartialEq)]
pub struct CalendarPeriod {
    pub first_day: Date,
    /// Its start and end.
    pub ms: Range<i64>,
}

impl Granularity {
    /// Returns the day or month that contains this time.
    pub fn period_at(self, at_ms: i64, zone: &TimeZone) -> CalendarPeriod {
        let at_ms = at_ms.clamp(ALL_TIME.start, ALL_TIME.end);
        let at = Timestamp::from_millisecond(at_ms).unwrap_or_default();
        let day = zone.to_datetime(at).date();
        let (first_day, length) = match self {
            Self::Day => (day, 1.day()),
            Self::Month => (day.first_of_month(), 1.month()),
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
}

impl Job {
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
        for (allocation, ended) in self.runs() {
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
                slices.push(UsageSlice {
                    period,
                    account,
                    is_charged: allocation.account.is_some(),
                    previous_ms,
                    cpu_ms: held_ms * i64::from(allocation.cpus()),
                    gpu_ms: held_ms * i64::from(allocation.gpus()),
                });
                from_ms = to_ms;
            }
            last_ran.push((account, counted_until_ms - 1));
        }
        slices
    }
}
