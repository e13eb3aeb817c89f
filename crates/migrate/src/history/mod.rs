//! Brings over the jobs that have ended, in two passes whose memory does not grow with history.
//!
//! `sacct` is asked for one period of end times after another, and its records go to a `spool` on
//! disk. They are then read back in order of id, which brings the runs of a requeued job together.
//! `record` parses them, `job` builds turno's jobs from them, and `loader` stores those, with the
//! help of `ids`, which knows the jobs that are stored already.

mod findings;
mod ids;
mod job;
mod loader;
pub mod record;
pub mod sacct;
pub mod spool;

use std::collections::HashSet;

use jiff::Timestamp;

pub use self::loader::Loader;
use self::sacct::Sacct;
use self::spool::Spool;
use crate::state::ledger::Coverage;
use crate::{Import, Result};

/// How far before the end of the previous run's period the next one begins. slurmctld keeps records
/// back while slurmdbd is down, so they can arrive late.
const OVERLAP_S: i64 = 7 * 24 * 3600;

/// How far an import has come.
#[derive(Clone, Copy)]
pub enum Progress {
    /// `sacct` has given `jobs` so far. The highest id among them is an estimate of how many it has.
    Reading { jobs: u64, highest_id: u64 },
    /// `done` of the `total` jobs that were read have been stored.
    Storing { done: u64, total: u64 },
}

/// The records that one run has read from Slurm.
#[derive(Default)]
pub struct Fetched {
    /// The records, and the period that is complete once they are stored. A cluster without
    /// slurmdbd has none.
    pub(crate) history: Option<(Spool, Coverage)>,
    /// The ids of the jobs that wait or run.
    pub(crate) live_jobs: HashSet<i64>,
}

impl Fetched {
    pub fn highest_id(&self) -> i64 {
        let in_history = self.history.iter().map(|(spool, _)| spool.highest_id());
        let live = self.live_jobs.iter().copied();
        in_history.chain(live).max().unwrap_or(0)
    }
}

/// Reads the jobs that have ended, except in the period that earlier runs have covered.
pub fn fetch(
    import: &Import,
    covered: Option<Coverage>,
    progress: &dyn Fn(Progress),
) -> Result<Fetched> {
    let mut fetched = Fetched::default();
    if let Some(controller) = &import.site.controller {
        fetched.live_jobs.clone_from(&controller.live_jobs);
    }
    if import.site.accounting.is_none() {
        return Ok(fetched);
    }
    let sacct = Sacct::new(import.commands)?;
    if import.site.controller.is_none() {
        fetched.live_jobs = sacct.live_jobs()?;
    }

    let wanted_s = import.since.map(Timestamp::as_second);
    let mut coverage = Coverage {
        from_s: wanted_s.or(covered.map(|old| old.from_s)).unwrap_or(0),
        until_s: Timestamp::now().as_second() + 1,
    };
    let mut start_s = coverage.from_s;
    if let Some(old) = covered
        && (old.from_s..=old.until_s).contains(&start_s)
    {
        start_s = start_s.max(old.until_s - OVERLAP_S);
        coverage.from_s = old.from_s;
    }

    let mut spool = Spool::create(import.spool_directory)?;
    sacct.read_period(start_s..coverage.until_s, &mut spool, progress)?;
    fetched.history = Some((spool, coverage));
    Ok(fetched)
}
