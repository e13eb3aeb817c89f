//! Formats counts, sizes, lists and errors for messages.

use std::error::Error;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::decode::without_comment;

/// Formats a number with a noun in the singular or plural, like `1 CPU` or `2 CPUs`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    let suffix = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{suffix}")
}

/// Formats a size for a message, rounded up, like `4 MiB`.
pub fn size(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let Some((shift, unit)) = units.into_iter().find(|(shift, _)| bytes >= 1 << shift) else {
        return format!("{bytes} bytes");
    };
    if bytes.is_multiple_of(1 << shift) {
        return format!("{} {unit}", bytes >> shift);
    }
    let tenths = (bytes as f64 * 10.0 / f64::from(1 << shift)).ceil();
    format!("{:.1} {unit}", tenths / 10.0)
}

/// Formats the moment at which an access, a sanction or an exception ends.
///
/// People give a last day, which ends at the next midnight. That is shown as the day's last minute,
/// so that they read the date that they gave.
pub fn end_time(end: Timestamp, zone: &TimeZone) -> String {
    if let Ok(before) = end.checked_sub(SignedDuration::from_secs(1))
        && zone.to_datetime(before).date() != zone.to_datetime(end).date()
    {
        return minute(before, zone);
    }
    minute(end, zone)
}

/// Formats a moment to the minute, with its time zone.
pub fn minute(at: Timestamp, zone: &TimeZone) -> String {
    let local = at.to_zoned_datetime(zone.clone());
    local.strftime("%Y-%m-%d %H:%M %Z").to_string()
}

/// Lists the first twenty items with commas, and counts the rest.
pub fn truncated_list(items: &[impl ToString]) -> String {
    const LISTED_MAX: usize = 20;
    let listed = items
        .iter()
        .take(LISTED_MAX)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    match items.len().saturating_sub(LISTED_MAX) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// Formats an error with its chain of causes. It skips a cause that a library's message has already
/// quoted.
pub fn error_chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut next = error.source();
    while let Some(cause) = next {
        let message = cause.to_string();
        if !text.contains(&message) {
            text = format!("{text}: {message}");
        }
        next = cause.source();
    }
    text
}

/// Formats an error at this byte offset of a TOML file as `LINE: CAUSE`.
pub fn format_toml_error(source: &str, offset: usize, cause: &str) -> String {
    const TYPOGRAPHIC_CHARACTERS: [char; 5] = ['“', '”', '‘', '’', '\u{a0}'];
    let line_index = source
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count();
    let line = source.lines().nth(line_index).unwrap_or_default();
    let hint = if without_comment(line).contains(TYPOGRAPHIC_CHARACTERS) {
        "; the line has curly quotes or no-break spaces, so type it again"
    } else {
        ""
    };
    format!("{}: {}{hint}", line_index + 1, cause.trim_end())
}
