//! Runs `sacct`, and splits its output into a record for each run of a job.
//!
//! A job's name may contain any byte but zero, including `|` and newlines. So fields are separated
//! by a random text, and rows are found by counting fields.

use std::collections::{BTreeSet, HashSet};
use std::io::BufRead;
use std::ops::Range;

use jiff::Timestamp;
use turno_model::text;

use super::Progress;
use super::record::{FIELD_NAMES, Field, REQUIRED_FIELDS, Row};
use super::spool::Spool;
use crate::{Commands, Error, Result};

const HOUR_S: i64 = 3600;
/// `sacct` and slurmdbd hold a whole answer in memory, so each query is for a period with about
/// this many jobs.
const JOBS_PER_QUERY: i64 = 20_000;
const FIRST_QUERY_PERIOD_S: i64 = 24 * HOUR_S;
const QUERY_PERIOD_S_MAX: i64 = 90 * 24 * HOUR_S;
const IDS_PER_QUERY: usize = 500;
/// With these states, a period selects the runs that ended in it. Without any, `sacct` would leave
/// out the jobs that were cancelled before they were eligible.
const ENDED_STATES: &str = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO";

/// Decides from a run's id and row whether it is spooled.
type Selection<'a> = &'a mut dyn FnMut(i64, &Row) -> bool;

pub struct Sacct<'a> {
    commands: &'a Commands,
    /// Whether this version of `sacct` has each of [`FIELD_NAMES`].
    has_field: Vec<bool>,
    delimiter: String,
}

impl<'a> Sacct<'a> {
    pub fn new(commands: &'a Commands) -> Result<Self> {
        let known = commands.output("sacct", &["--helpformat"])?;
        let is_known = |name: &str| {
            let mut names = known.split_whitespace();
            names.any(|other| other.eq_ignore_ascii_case(name))
        };
        let has_field =
            |(position, name): (usize, &&str)| position < REQUIRED_FIELDS || is_known(name);
        Ok(Self {
            commands,
            has_field: FIELD_NAMES.iter().enumerate().map(has_field).collect(),
            delimiter: turno_sys::random_hex::<4>() + "\x1f",
        })
    }

    /// Returns the ids of the jobs that wait or run, as far as accounting knows.
    pub fn live_jobs(&self) -> Result<HashSet<i64>> {
        let arguments = [
            "--allusers",
            "--allocations",
            "--noheader",
            "--parsable2",
            "--state=PD,R,S",
            "--format=JobIDRaw",
        ];
        let output = self.commands.output("sacct", &arguments)?;
        Ok(output.lines().filter_map(|id| id.parse().ok()).collect())
    }

    /// Adds the runs that ended in a period to the spool.
    ///
    /// It goes from the present to the past, where nothing says when history began. The queries
    /// grow without limit only while they find nothing.
    pub fn read_period(
        &self,
        period_s: Range<i64>,
        spool: &mut Spool,
        progress: &dyn Fn(Progress),
    ) -> Result<()> {
        let mut to_s = period_s.end;
        let mut length_s = FIRST_QUERY_PERIOD_S;
        while to_s > period_s.start {
            let from_s = (to_s - length_s).max(period_s.start);
            let count_before = spool.count();
            match self.read_part(from_s..to_s, spool) {
                // slurmdbd refuses an answer that is too large.
                Err(Error::CommandFailed { cause, .. })
                    if cause.contains("exceeds")
                        && spool.count() == count_before
                        && length_s > 1 =>
                {
                    length_s /= 2;
                    continue;
                }
                result => result?,
            }

            length_s = match spool.count() - count_before {
                0 => length_s * 2,
                jobs => {
                    let fitting_s = length_s * JOBS_PER_QUERY / jobs as i64;
                    fitting_s.min(length_s * 2).clamp(1, QUERY_PERIOD_S_MAX)
                }
            };
            to_s = from_s;
            progress(Progress::Reading {
                jobs: spool.count(),
                highest_id: spool.highest_id() as u64,
            });
        }
        Ok(())
    }

    /// Adds the runs that ended in a period that is short enough for one query.
    fn read_part(&self, period_s: Range<i64>, spool: &mut Spool) -> Result<()> {
        let seconds = |row: &Row, field| row.time(field).map(Timestamp::as_second);
        // The queries' periods overlap at their ends.
        let is_in_period =
            |row: &Row| seconds(row, Field::End).is_none_or(|ended| period_s.contains(&ended));

        // `sacct` leaves out the steps that ended before the period. So the jobs that began before
        // it are asked for again, by their ids.
        let mut longer_jobs = BTreeSet::new();
        let began_earlier =
            |row: &Row| seconds(row, Field::Start).is_some_and(|started| started < period_s.start);
        self.query(&period_s, &[], spool, &mut |id, row| {
            if is_in_period(row) && began_earlier(row) {
                longer_jobs.insert(id);
            }
            is_in_period(row) && !began_earlier(row)
        })?;

        for ids in Vec::from_iter(longer_jobs).chunks(IDS_PER_QUERY) {
            self.query(&(0..period_s.end), ids, spool, &mut |id, row| {
                ids.binary_search(&id).is_ok() && is_in_period(row) && began_earlier(row)
            })?;
        }
        Ok(())
    }

    /// Asks for the runs that ended in a period, of the jobs with these `ids` if there are any, and
    /// spools those that are wanted.
    fn query(
        &self,
        period_s: &Range<i64>,
        ids: &[i64],
        spool: &mut Spool,
        is_wanted: Selection,
    ) -> Result<()> {
        let time = |seconds: i64| {
            // sacct takes the time 0 for none.
            let time = Timestamp::from_second(seconds.max(1)).unwrap_or_default();
            time.strftime("%Y-%m-%dT%H:%M:%S").to_string()
        };
        let names = FIELD_NAMES.iter().zip(&self.has_field);
        let names: Vec<_> = names
            .filter(|(_, has)| **has)
            .map(|(name, _)| *name)
            .collect();
        let arguments = [
            &format!("--starttime={}", time(period_s.start - 1)),
            &format!("--endtime={}", time(period_s.end)),
            ENDED_STATES,
            "--allusers",
            "--duplicates",
            "--noheader",
            "--noconvert",
            "--parsable",
            &format!("--delimiter={}", self.delimiter),
            &format!("--format={}", names.join(",")),
        ];

        let jobs = Vec::from_iter(ids.iter().map(i64::to_string)).join(",");
        let jobs = format!("--jobs={jobs}");
        let mut arguments = arguments.to_vec();
        if !ids.is_empty() {
            arguments.push(&jobs);
        }

        self.commands.stream("sacct", &arguments, |output| {
            let rows = Rows {
                output,
                delimiter: self.delimiter.as_bytes(),
                has_field: &self.has_field,
            };
            rows.spool_runs(spool, is_wanted)
        })
    }
}

/// The output of `sacct --parsable`, where each field ends with the delimiter.
pub struct Rows<'a> {
    pub output: &'a mut dyn BufRead,
    pub delimiter: &'a [u8],
    pub has_field: &'a [bool],
}

impl Rows<'_> {
    /// Adds each wanted run to the spool, as its own row followed by its steps'.
    pub fn spool_runs(mut self, spool: &mut Spool, is_wanted: Selection) -> Result<()> {
        let mut record = Vec::new();
        let mut id = None;
        let mut bytes = Vec::new();
        while self.next_row(&mut bytes)? {
            let row = Row::new(&bytes);
            if !row.bytes(Field::JobIdRaw).contains(&b'.') {
                if let Some(id) = id {
                    spool.push(id, &record)?;
                }
                record.clear();
                let number = row.text(Field::JobIdRaw).parse::<u32>();
                let number = number.map_err(|_| unexpected(&bytes))?;
                id = Some(number.into()).filter(|id| is_wanted(*id, &row));
            }
            record.extend(&bytes);
        }
        match id {
            Some(id) => spool.push(id, &record),
            None => Ok(()),
        }
    }

    /// Reads a row as all of [`FIELD_NAMES`], each followed by a zero byte. Returns whether there
    /// was one.
    fn next_row(&mut self, row: &mut Vec<u8>) -> Result<bool> {
        let last_byte = self.delimiter[self.delimiter.len() - 1];
        let mut read_through = |byte, into: &mut Vec<u8>| {
            let read = self.output.read_until(byte, into);
            read.map_err(|source| Error::CannotRun {
                command: "sacct".to_owned(),
                source,
            })
        };

        row.clear();
        for &is_printed in self.has_field {
            while is_printed && !row.ends_with(self.delimiter) {
                if read_through(last_byte, row)? > 0 {
                    continue;
                }
                if row.trim_ascii().is_empty() {
                    return Ok(false);
                }
                return Err(unexpected(row));
            }
            if is_printed {
                row.truncate(row.len() - self.delimiter.len());
            }
            row.push(0);
        }

        let mut rest = Vec::new();
        read_through(b'\n', &mut rest)?;
        if rest != b"\n" {
            return Err(unexpected(row));
        }
        Ok(true)
    }
}

fn unexpected(row: &[u8]) -> Error {
    let line = String::from_utf8_lossy(row).replace('\0', "|");
    Error::UnexpectedOutput {
        command: "sacct".to_owned(),
        line: text::one_line(&text::shorten(&line, 200)),
    }
}
