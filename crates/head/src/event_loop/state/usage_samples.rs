//! Combines the nodes' readings into a plot for each running job, and decides when to store it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use turno_model::ids::{JobId, NodeName, RunId};
use turno_model::job::Job;
use turno_model::plot::{Plot, READING_PERIOD_S, UsageReading};
use turno_slurm::time::seconds_between;

use super::State;

/// A node's reading expires after this time. A plot's first point also waits this long for all the
/// job's nodes.
const READING_VALID_S: u64 = 2 * READING_PERIOD_S;
/// How often a plot is stored. A restart of the head loses this much of a plot, or one point if
/// that is more.
const STORE_PERIOD_S: u64 = 60;

/// The plot of a running job.
struct LivePlot {
    plot: Plot,
    /// Each node's latest reading, by its position in the job's list of nodes.
    latest: BTreeMap<u32, (Timestamp, UsageReading)>,
    first_reading_at: Option<Timestamp>,
    stored_at: Timestamp,
}

impl LivePlot {
    fn new(plot: Plot, now: Timestamp) -> Self {
        Self {
            plot,
            latest: BTreeMap::new(),
            first_reading_at: None,
            stored_at: now,
        }
    }
}

/// The plots of all running jobs.
pub struct Plots {
    live: HashMap<JobId, LivePlot>,
    due: BTreeSet<JobId>,
}

impl Plots {
    pub fn restore(stored: Vec<(JobId, Plot)>, now: Timestamp) -> Self {
        let live = stored
            .into_iter()
            .map(|(job, plot)| (job, LivePlot::new(plot, now)));
        Self {
            live: live.collect(),
            due: BTreeSet::new(),
        }
    }

    /// Returns the plot of a running job, including points that are not stored yet.
    pub fn get(&self, job: JobId) -> Option<&Plot> {
        self.live.get(&job).map(|live| &live.plot)
    }

    fn add(&mut self, job: &Job, node: u32, reading: UsageReading, now: Timestamp) {
        let Some(allocation) = job.allocation() else {
            return;
        };
        let fresh = || LivePlot::new(Plot::new(job.attempt()), now);
        let live = self.live.entry(job.id).or_insert_with(fresh);
        if live.plot.attempt != job.attempt() {
            *live = fresh();
        }
        live.latest.insert(node, (now, reading));
        let is_valid = |at: Timestamp| seconds_between(at, now) < READING_VALID_S;
        let first_reading_at = *live.first_reading_at.get_or_insert(now);

        // The nodes read at different moments, so only the first node in the job's list that has
        // a valid reading adds a point.
        let has_earlier_node = live.latest.range(..node).any(|(_, (at, _))| is_valid(*at));
        let awaits_nodes =
            is_valid(first_reading_at) && live.latest.len() < allocation.shares.len();
        if has_earlier_node || awaits_nodes {
            return;
        }

        let readings: Vec<_> = live
            .latest
            .values()
            .filter(|(at, _)| is_valid(*at))
            .map(|(_, reading)| *reading)
            .collect();
        live.plot
            .add(seconds_between(allocation.started, now), &readings);
        if seconds_between(live.stored_at, now) >= STORE_PERIOD_S.max(live.plot.period_s) {
            live.stored_at = now;
            self.due.insert(job.id);
        }
    }

    /// Returns the plots to store: those that are due, and those of the ended jobs, which it
    /// forgets.
    pub fn take_changed(&mut self, ended: &[Job]) -> Vec<(JobId, Plot)> {
        let mut changed = Vec::new();
        for job in ended {
            if let Some(live) = self.live.remove(&job.id) {
                changed.push((job.id, live.plot));
            }
        }
        for job in std::mem::take(&mut self.due) {
            if let Some(live) = self.live.get(&job) {
                changed.push((job, live.plot.clone()));
            }
        }
        changed
    }
}

impl State {
    /// Adds a node's reading, if the run is still going on there.
    pub fn add_reading(
        &mut self,
        node: &NodeName,
        run: RunId,
        reading: UsageReading,
        now: Timestamp,
    ) {
        if let Some(job) = self.cluster.job(run.job)
            && let Some(position) = self.cluster.position_if_awaited(run, node)
        {
            self.plots.add(job, position, reading, now);
            if position == 0 {
                self.watch_app(run, reading, now);
            }
        }
    }
}
