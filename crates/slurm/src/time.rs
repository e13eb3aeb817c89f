//! Durations and dates as Slurm's commands read and print them.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use turno_model::limits::TIME_LIMIT_S_MAX;

use crate::InputError;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The name of the format in which a date is the shorter, the nearer it is.
pub const RELATIVE_FORMAT: &str = "relative";

/// The current time, and the time zone in which dates are parsed and printed.
#[derive(Clone)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
    /// A `strftime` format that replaces the default one for dates, or [`RELATIVE_FORMAT`].
    pub format: Option<String>,
}

/// Whether an incomplete date or time means its next occurrence or an earlier one.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Future,
    Past,
}

/// Parses up to nine digits. That limit keeps every sum of products here far from overflow.
fn parse_number(text: &str) -> Option<u64> {
    if text.len() > 9 || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

fn parse_numbers<'a, T: TryFrom<u64>>(parts: impl Iterator<Item = &'a str>) -> Option<Vec<T>> {
    parts
        .map(|part| parse_number(part)?.try_into().ok())
        .collect()
}

/// Parses `90s`, `12h`, `1h30m` or `2days` into seconds.
pub fn parse_with_units(mut text: &str) -> Option<u64> {
    let mut total: u64 = 0;
    loop {
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let unit_end = rest.find(|c: char| c.is_ascii_digit());
        let (unit, rest) = rest.split_at(unit_end.unwrap_or(rest.len()));
        let seconds = match unit.trim().to_ascii_lowercase().as_str() {
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
            "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
            "d" | "day" | "days" => DAY,
            "w" | "week" | "weeks" => 7 * DAY,
            _ => return None,
        };
        total = total.checked_add(parse_number(digits)? * seconds)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

/// Parses Slurm's `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S` into seconds.
pub(crate) fn parse_with_colons(text: &str) -> Option<u64> {
    let (days, rest) = match text.split_once('-') {
        Some((days, rest)) => (Some(parse_number(days)?), rest),
        None => (None, text),
    };
    let parts: Vec<u64> = parse_numbers(rest.split(':'))?;
    let units: &[u64] = match (days, parts.len()) {
        (None, 1 | 2) => &[MINUTE, 1],
        (_, 1..=3) => &[HOUR, MINUTE, 1],
        _ => return None,
    };
    let seconds: u64 = parts
        .iter()
        .zip(units)
        .map(|(part, unit)| part * unit)
        .sum();
    Some(days.unwrap_or(0) * DAY + seconds)
}

/// Parses a time limit into seconds, where 0 means no limit. Slurm's forms are rounded up to whole
/// minutes, and forms with units are exact.
pub fn parse_limit(text: &str) -> Result<u64, InputError> {
    const NO_LIMIT: [&str; 3] = ["unlimited", "infinite", "-1"];
    if NO_LIMIT.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(0);
    }

    let seconds = parse_with_colons(text)
        .map(|seconds| seconds.next_multiple_of(MINUTE))
        .or_else(|| parse_with_units(text));
    match seconds {
        Some(seconds) if seconds <= TIME_LIMIT_S_MAX => Ok(seconds),
        Some(_) => Err(InputError::new(
            "a time limit is at most ten years; write UNLIMITED for none",
        )),
        None => Err(InputError::new(
            "write a time like 30 (minutes), 01:30:00, 2-00:00:00, 90s or 12h",
        )),
    }
}

/// Parses `16:30`, `4pm`, or one of Slurm's names for a time of day.
fn parse_time_of_day(text: &str) -> Option<Time> {
    const NAMED: [(&str, i8); 5] = [
        ("midnight", 0),
        ("elevenses", 11),
        ("noon", 12),
        ("fika", 15),
        ("teatime", 16),
    ];
    if let Some((_, hour)) = NAMED.into_iter().find(|(name, _)| *name == text) {
        return Time::new(hour, 0, 0, 0).ok();
    }

    let (digits, half_day_start) = if let Some(digits) = text.strip_suffix("am") {
        (digits.trim_end(), Some(0))
    } else if let Some(digits) = text.strip_suffix("pm") {
        (digits.trim_end(), Some(12))
    } else {
        (text, None)
    };
    let parts: Vec<i8> = parse_numbers(digits.split(':'))?;
    if parts.len() > 3 {
        return None;
    }

    let hour = match half_day_start {
        Some(start) if parts[0] <= 12 => parts[0] % 12 + start,
        None if parts.len() > 1 => parts[0],
        _ => return None,
    };
    let minute = parts.get(1).copied().unwrap_or(0);
    let second = parts.get(2).copied().unwrap_or(0);
    Time::new(hour, minute, second, 0).ok()
}

/// Parses a date. One without a year means the nearest such day in `direction`.
fn parse_date(text: &str, today: Date, direction: Direction) -> Option<Date> {
    let is_past = direction == Direction::Past;
    let date = |year, month: i16, day: i16| {
        Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
    };

    match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        "yesterday" if is_past => return today.yesterday().ok(),
        _ => {}
    }
    match parse_numbers::<i16>(text.split('-')).as_deref() {
        Some(&[year @ 1000..=9999, month]) if is_past => return date(year, month, 1),
        Some(&[year @ 1000..=9999, month, day]) => return date(year, month, day),
        _ => {}
    }

    // Slurm's other forms put the month first: 12/31, 12.31.26, 123126.
    let parts: Vec<&str> = if text.contains(['/', '.']) {
        text.split(['/', '.']).collect()
    } else {
        (0..text.len())
            .step_by(2)
            .map(|at| text.get(at..at + 2))
            .collect::<Option<_>>()?
    };
    match *parse_numbers::<i16>(parts.into_iter())? {
        [month, day] if is_past => date(today.year(), month, day)
            .filter(|this_year| *this_year <= today)
            .or(date(today.year() - 1, month, day)),
        [month, day] => date(today.year(), month, day)
            .filter(|this_year| *this_year >= today)
            .or(date(today.year() + 1, month, day)),
        [month, day, year] if year < 100 => date(year + 2000, month, day),
        [month, day, year] => date(year, month, day),
        _ => None,
    }
}

/// Parses a point in time as `--begin` takes it. A time of day means its next occurrence.
pub fn parse_moment(text: &str, clock: &Clock) -> Result<Timestamp, InputError> {
    parse_timestamp(text, clock, Direction::Future).ok_or_else(|| {
        InputError::new("write a moment like now+2hours, 18:00, tomorrow or 2030-01-31T08:00")
    })
}

/// Parses a point in time as `sacct` takes it. A time of day means today.
pub fn parse_past_moment(text: &str, clock: &Clock) -> Result<Timestamp, InputError> {
    parse_timestamp(text, clock, Direction::Past).ok_or_else(|| {
        InputError::new("write a moment like now-2days, 08:00, yesterday or 2030-01-31T08:00")
    })
}

fn parse_timestamp(text: &str, clock: &Clock, direction: Direction) -> Option<Timestamp> {
    if let Ok(with_offset) = text.parse() {
        return Some(with_offset);
    }

    let text = text.to_ascii_lowercase();
    if text == "now" {
        return Some(clock.now);
    }
    for (prefix, sign) in [("now+", 1), ("now-", -1)] {
        if let Some(span) = text.strip_prefix(prefix) {
            let seconds = parse_number(span).or_else(|| parse_with_units(span))?;
            let offset = SignedDuration::from_secs(sign * i64::try_from(seconds).ok()?);
            return clock.now.checked_add(offset).ok();
        }
    }

    let now = clock.zone.to_datetime(clock.now);
    let local = if let Some(time) = parse_time_of_day(&text) {
        let day = if direction == Direction::Past || time > now.time() {
            now.date()
        } else {
            now.date().tomorrow().ok()?
        };
        day.to_datetime(time)
    } else if let Some(date) = parse_date(&text, now.date(), direction) {
        date.to_datetime(Time::midnight())
    } else {
        let (date, time) = text.rsplit_once(['t', ' ', '-'])?;
        parse_date(date, now.date(), direction)?.to_datetime(parse_time_of_day(time)?)
    };
    clock.zone.to_timestamp(local).ok()
}
/// Splits a duration into days, hours, minutes and seconds.
fn split_duration(seconds: u64) -> (u64, u64, u64, u64) {
    (
        seconds / DAY,
        seconds % DAY / HOUR,
        seconds % HOUR / MINUTE,
        seconds % MINUTE,
    )
}

/// Formats a duration as tables do: `0:05`, `1:00:00` or `2-00:00:00`.
pub fn short(seconds: u64) -> String {
    match split_duration(seconds) {
        (0, 0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (0, hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => long(seconds),
    }
}

/// Formats a duration as records do: `00:00:05` or `2-00:00:00`.
pub fn long(seconds: u64) -> String {
    match split_duration(seconds) {
        (0, hours, minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        (days, hours, minutes, seconds) => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// Returns the whole seconds from `from` to `to`, or 0 if the clock has stepped back.
pub fn seconds_between(from: Timestamp, to: Timestamp) -> u64 {
    to.duration_since(from).as_secs().max(0) as u64
}

impl Clock {
    /// Formats a timestamp in the local zone. An invalid custom format is ignored.
    pub fn date(&self, moment: Timestamp) -> String {
        if let Some(format) = &self.format {
            let format = match format.as_str() {
                RELATIVE_FORMAT => self.relative_format(moment),
                format => format,
            };
            let zoned = moment.to_zoned_datetime(self.zone.clone());
            if let Ok(text) = jiff::fmt::strtime::format(format, &zoned) {
                return text;
            }
        }
        let local = self.zone.to_datetime(moment);
        local.strftime("%Y-%m-%dT%H:%M:%S").to_string()
    }

    /// Returns the `strftime` format that `SLURM_TIME_FORMAT=relative` has for this moment.
    fn relative_format(&self, moment: Timestamp) -> &'static str {
        let today = self.zone.to_datetime(self.now).date();
        let day = self.zone.to_datetime(moment).date();
        if day.year() != today.year() {
            return "%-d %b %Y";
        }
        match day.day_of_year() - today.day_of_year() {
            -1 => "Ystday %H:%M",
            0 => "%H:%M:%S",
            1 => "Tomorr %H:%M",
            2..=6 => "%a %H:%M",
            _ => "%-d %b %H:%M",
        }
    }

    /// Returns the current date as the first line of a `--long` listing shows it.
    pub fn banner(&self) -> String {
        self.zone
            .to_datetime(self.now)
            .strftime("%a %b %d %H:%M:%S %Y")
            .to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_forms_round_up_and_units_are_exact() {
        for (text, seconds) in [
            ("15", 900),
            ("0:10", 60),
            ("00:10:01", 660),
            ("1:0:0", 3600),
            ("0-1", 3600),
            ("1-00:30", 88_200),
            ("2-00:00:01", 172_860),
            ("2s", 2),
            ("90m", 5400),
            ("1h30m", 5400),
            ("UNLIMITED", 0),
        ] {
            assert_eq!(parse_limit(text), Ok(seconds), "{text}");
        }
        for wrong in [
            "",
            "soon",
            "1:2:3:4",
            "-5",
            "1.5h",
            "h",
            "1h30",
            "99999999999999999999",
            "999999999d",
            "é1",
        ] {
            assert!(parse_limit(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_relative_date_is_the_shorter_the_nearer_it_is() {
        let clock = Clock {
            now: "2030-06-15T14:00:00Z".parse().unwrap(),
            zone: TimeZone::UTC,
            format: Some(RELATIVE_FORMAT.to_owned()),
        };
        for (day, shown) in [
            ("2030-06-13", "13 Jun 08:09"),
            ("2030-06-14", "Ystday 08:09"),
            ("2030-06-15", "08:09:10"),
            ("2030-06-16", "Tomorr 08:09"),
            ("2030-06-21", "Fri 08:09"),
            ("2030-06-22", "22 Jun 08:09"),
            ("2031-06-05", "5 Jun 2031"),
        ] {
            assert_eq!(
                clock.date(format!("{day}T08:09:10Z").parse().unwrap()),
                shown
            );
        }
    }

    #[test]
    fn moments_are_read_in_the_local_zone() {
        let zone = TimeZone::fixed(jiff::tz::offset(-3));
        let clock = Clock {
            now: "2030-06-15T14:00:00-03".parse().unwrap(),
            zone,
            format: None,
        };
        for (text, local) in [
            ("now+90", "2030-06-15T14:01:30"),
            ("now+2hour", "2030-06-15T16:00:00"),
            ("16:30", "2030-06-15T16:30:00"),
            ("noon", "2030-06-16T12:00:00"),
            ("teatime", "2030-06-15T16:00:00"),
            ("12:15AM", "2030-06-16T00:15:00"),
            ("tomorrow", "2030-06-16T00:00:00"),
            ("2035-01-02T03:04", "2035-01-02T03:04:00"),
            ("2035-01-02", "2035-01-02T00:00:00"),
            ("2035-01-02T03:00:00Z", "2035-01-02T00:00:00"),
            ("01/31", "2031-01-31T00:00:00"),
            ("123131", "2031-12-31T00:00:00"),
            ("07/04/31-08:00", "2031-07-04T08:00:00"),
        ] {
            assert_eq!(
                parse_moment(text, &clock).map(|t| clock.date(t)).as_deref(),
                Ok(local),
                "{text}"
            );
        }
        for wrong in [
            "",
            "whenever",
            "25:00",
            "31/12",
            "now+",
            "now+999999999w",
            "éé",
            "2035-02-30",
        ] {
            assert!(parse_moment(wrong, &clock).is_err(), "{wrong}");
        }
    }
}
