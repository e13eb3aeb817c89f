//! What the cells of a listing need besides their row: the time, the units, and the user database.

use turno_model::ids::UserEntry;
use turno_model::view::JobView;

use crate::time::Clock;
use crate::{InputError, values};

/// The letters of the units of size, from KiB on.
const UNIT_LETTERS: &str = "KMGTP";

/// The unit in which sizes are printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Units {
    /// Each size has its field's usual unit. For a request, that is the largest exact one.
    Usual,
    /// For `--noconvert`: requests are in MiB, and measured memory is in bytes.
    Original,
    /// For `--units`: all sizes have the unit at this position among K, M, G, T and P.
    Fixed(usize),
}

impl Units {
    /// Parses the value of `--units`.
    pub fn parse(text: &str) -> Result<Self, InputError> {
        match UNIT_LETTERS.find(&text.to_uppercase()) {
            Some(position) if text.len() == 1 => Ok(Self::Fixed(position)),
            _ => Err(InputError::new("write K, M, G, T or P")),
        }
    }

    /// Formats memory or disk space that was requested or allocated.
    pub fn request(self, mib: u64) -> String {
        match self {
            Self::Usual => values::memory(mib),
            Self::Original => format!("{mib}M"),
            Self::Fixed(unit) => in_unit(mib.saturating_mul(1 << 20), unit),
        }
    }

    /// Formats memory that was measured.
    pub fn measured(self, kib: u64) -> String {
        let bytes = kib.saturating_mul(1024);
        match self {
            Self::Usual => format!("{kib}K"),
            Self::Original => bytes.to_string(),
            Self::Fixed(unit) => in_unit(bytes, unit),
        }
    }

    /// Formats an amount of input or output, as `sacct` does.
    pub fn transferred(self, bytes: u64) -> String {
        match self {
            Self::Usual | Self::Original => format!("{:.2}M", bytes as f64 / f64::from(1 << 20)),
            Self::Fixed(unit) => in_unit(bytes, unit),
        }
    }
}

/// Formats a size in one unit, with two decimals unless it is exact.
fn in_unit(bytes: u64, unit: usize) -> String {
    let divisor = 1024u64 << (10 * unit);
    let letter = &UNIT_LETTERS[unit..=unit];
    if bytes.is_multiple_of(divisor) {
        format!("{}{letter}", bytes / divisor)
    } else {
        format!("{:.2}{letter}", bytes as f64 / divisor as f64)
    }
}

/// The settings and surroundings of one listing.
#[derive(Clone)]
pub struct Context {
    pub clock: Clock,
    /// The cluster's name. It is empty unless the listing shows it.
    pub cluster: String,
    pub units: Units,
    /// The value of `SLURM_BITSTR_LEN`: the size at which a list of array indices is cut.
    pub indices_bytes_max: Option<usize>,
    /// Looks a user up by name, on the machine where the command runs.
    pub find_user: fn(&str) -> Option<UserEntry>,
}

impl Context {
    /// Returns the entry of a job's owner, if this machine has the same account.
    pub fn owner(&self, job: &JobView) -> Option<UserEntry> {
        (self.find_user)(&job.user).filter(|entry| entry.uid == job.uid)
    }

    /// Formats a time, or returns `absent` if there is none.
    pub fn date_or(&self, moment: Option<jiff::Timestamp>, absent: &str) -> String {
        moment.map_or(absent.to_owned(), |at| self.clock.date(at))
    }
}
