//! Formats numbers, sizes and spans of time for people to read.

/// The narrow no-break space that separates thousands.
const THOUSANDS_SEPARATOR: char = '\u{202f}';
const SIZE_UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/// Formats a number with three significant digits, or with all those before the decimal mark.
pub fn format_number(amount: f64, decimal_mark: &str) -> String {
    let decimals = if amount.abs() < 10.0 {
        2
    } else if amount.abs() < 100.0 {
        1
    } else {
        0
    };
    let rounded = format!("{amount:.decimals$}");
    let (whole, fraction) = rounded.split_once('.').unwrap_or((&rounded, ""));
    let whole = group_thousands(whole);
    match fraction.trim_end_matches('0') {
        "" => whole,
        fraction => format!("{whole}{decimal_mark}{fraction}"),
    }
}

/// Separates the thousands of a number that has more than four digits.
fn group_thousands(digits: &str) -> String {
    let mut grouped = digits.to_owned();
    if digits.len() > 4 {
        for position in (1..=digits.len() - 3).rev().step_by(3) {
            grouped.insert(position, THOUSANDS_SEPARATOR);
        }
    }
    grouped
}

/// Formats a number of bytes in the largest unit that fits.
pub fn format_bytes(bytes: f64, decimal_mark: &str) -> String {
    let mut amount = bytes;
    let mut unit = 0;
    while amount >= 1024.0 && unit + 1 < SIZE_UNITS.len() {
        amount /= 1024.0;
        unit += 1;
    }
    let amount = format_number(amount, decimal_mark);
    format!("{amount}\u{a0}{}", SIZE_UNITS[unit])
}

/// Formats a number of mebibytes in the largest unit that fits.
pub fn format_mib(mib: f64, decimal_mark: &str) -> String {
    format_bytes(mib * 1024.0 * 1024.0, decimal_mark)
}

/// Formats a number of seconds in seconds, minutes or hours, whose symbols all languages share.
pub fn format_time_span(seconds: f64, decimal_mark: &str) -> String {
    let (amount, unit) = if seconds < 60.0 {
        (seconds, "s")
    } else if seconds < 3600.0 {
        (seconds / 60.0, "min")
    } else {
        (seconds / 3600.0, "h")
    };
    let amount = format_number((amount * 10.0).round() / 10.0, decimal_mark);
    format!("{amount}\u{a0}{unit}")
}

/// Rounds an amount up to a round number, for the top of a plot's axis.
pub fn axis_maximum(amount: f64) -> f64 {
    let magnitude = 10f64.powf(amount.max(0.01).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0, 10.0]
        .into_iter()
        .map(|factor| factor * magnitude)
        .find(|maximum| *maximum >= amount)
        .unwrap_or(amount)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        let numbers = [0.0, 0.256, 12.5, 99.96, 1234.4, 12345.0, 1234567.0]
            .map(|amount| format_number(amount, ",").replace(THOUSANDS_SEPARATOR, " "));
        assert_eq!(
            numbers,
            ["0", "0,26", "12,5", "100", "1234", "12 345", "1 234 567"]
        );

        let sizes = [0.0, 1536.0, 1073741824.0]
            .map(|bytes| format_bytes(bytes, ".").replace('\u{a0}', " "));
        assert_eq!(sizes, ["0 B", "1.5 KiB", "1 GiB"]);

        let spans = [0.01, 90.0, 3600.0, 180_000.0]
            .map(|seconds| format_time_span(seconds, ",").replace('\u{a0}', " "));
        assert_eq!(spans, ["0 s", "1,5 min", "1 h", "50 h"]);

        assert_eq!(
            [0.0, 1.0, 3.0, 81.0].map(axis_maximum),
            [0.01, 1.0, 4.0, 100.0]
        );
    }
}
