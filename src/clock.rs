//! The time, the time zone and the date format in which commands read and show dates.

use jiff::Timestamp;
use turno_slurm::time::{Clock, RELATIVE_FORMAT};

use crate::option_variables::value_of;

const FORMAT_VARIABLE: &str = "SLURM_TIME_FORMAT";

/// Returns a clock that is fixed at the present moment and follows `SLURM_TIME_FORMAT`.
pub fn now() -> Clock {
    Clock {
        now: Timestamp::now(),
        zone: turno_sys::time_zone(),
        format: value_of(FORMAT_VARIABLE).filter(|format| is_custom_format(format)),
    }
}

fn is_custom_format(format: &str) -> bool {
    let sample = Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    format == RELATIVE_FORMAT
        || (format.contains('%') && jiff::fmt::strtime::format(format, &sample).is_ok())
}

/// Returns a warning if `SLURM_TIME_FORMAT` has a value that cannot be used.
pub fn format_warning() -> Option<String> {
    let format = value_of(FORMAT_VARIABLE)?;
    if format == "standard" || is_custom_format(&format) {
        return None;
    }
    Some(format!(
        "{FORMAT_VARIABLE} is ignored; set it to standard, to relative, or to a format like '%a %T'"
    ))
}
