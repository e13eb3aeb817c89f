//! Replays a workload through the real scheduler, with simulated nodes that only keep time.

mod summary;
pub mod workload;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::ids::{JobId, RunId, StepId};
use turno_model::job::{Allocation, Job};
use turno_model::link::{Hello, Incarnation, RunReport};
use turno_model::outcome::Outcome;
use turno_model::stored::StoredState;
use turno_policy::PolicySnapshot;

pub use self::summary::Summary;
use self::summary::{RefusedJob, Run};
use self::workload::Arrival;
use crate::scheduling::backfill::has_spare_cpus;
use crate::{Cluster, ClusterLayout, NodeCommand};

/// Runs the workload until no job is left, and returns its statistics.
pub fn replay(layout: ClusterLayout, mut arrivals: Vec<Arrival>) -> Summary {
    arrivals.sort_by_key(|arrival| arrival.at);
    let mut now = arrivals
        .first()
        .map(|arrival| arrival.at)
        .unwrap_or_default();
    let mut arrivals = arrivals.into_iter().peekable();
    let nodes = layout.nodes.clone();
    let mut simulation = Simulation::new(layout, now);

    loop {
        // At one instant, runs end first, then jobs arrive in their order, and then they are
        // scheduled.
        simulation.end_runs(now);
        while let Some(arrival) = arrivals.next_if(|arrival| arrival.at <= now) {
            simulation.submit(arrival, now);
        }
        simulation.schedule(now);

        let next_events = [
            simulation.next_end(),
            arrivals.peek().map(|arrival| arrival.at),
            simulation.cluster.next_wake(),
        ];
        let Some(next) = next_events.into_iter().flatten().min() else {
            return Summary::of(&simulation.finished, &simulation.refused, &nodes);
        };
        now = now.max(next);
    }
}

struct Simulation {
    cluster: Cluster,
    /// How long each task of each live submission runs.
    run_times: HashMap<JobId, Vec<Duration>>,
    /// When each run will end.
    ends: BinaryHeap<Reverse<(Timestamp, RunId)>>,
    finished: Vec<Run>,
    refused: Vec<RefusedJob>,
}

impl Simulation {
    /// Returns an empty cluster in which every node is up.
    fn new(layout: ClusterLayout, now: Timestamp) -> Self {
        let names: Vec<_> = layout.nodes.iter().map(|node| node.name.clone()).collect();
        let mut cluster = Cluster::restore(
            layout,
            TimeZone::UTC,
            StoredState::default(),
            PolicySnapshot::default(),
            now,
        );
        for name in &names {
            let incarnation = Incarnation {
                boot_id: String::new(),
                spool_id: String::new(),
            };
            let hello = Hello {
                incarnation,
                runs: Vec::new(),
                only_user: None,
                knows_views: true,
                health: None,
            };
            cluster.node_connected(name, hello, now);
        }
        Self {
            cluster,
            run_times: HashMap::new(),
            ends: BinaryHeap::new(),
            finished: Vec::new(),
            refused: Vec::new(),
        }
    }

    fn submit(&mut self, arrival: Arrival, now: Timestamp) {
        match self.cluster.submit(arrival.spec, None, now) {
            Ok(id) => {
                self.run_times.insert(id, arrival.run_times);
            }
            Err(refusal) => self.refused.push(RefusedJob {
                tasks: arrival.run_times.len(),
                refusal,
            }),
        }
    }

    fn next_end(&self) -> Option<Timestamp> {
        self.ends.peek().map(|Reverse((at, _))| *at)
    }

    /// Has all nodes of each run that is due report its success.
    fn end_runs(&mut self, now: Timestamp) {
        while let Some(&Reverse((at, run))) = self.ends.peek()
            && at <= now
        {
            self.ends.pop();
            let Some(running) = self.cluster.running(run) else {
                continue;
            };
            for share in running.allocation.shares.clone() {
                let report = RunReport::just_ended(run, Outcome::exited(0));
                self.cluster.report(&share.node, report, now);
            }
        }
    }

    fn schedule(&mut self, now: Timestamp) {
        self.cluster.dispatch(now);
        // Nobody reads the planned starts, so a pass that could only book is skipped.
        if self.cluster.wants_backfill() && has_spare_cpus(&self.cluster.nodes) {
            self.cluster.backfill(now, || false);
        }

        let effects = self.cluster.take_effects();
        for (_, command) in effects.commands {
            match command {
                NodeCommand::Start(job) => {
                    let end = self.end_of(&job, now);
                    self.ends.push(Reverse((end, job.run_id(StepId::Main))));
                }
                NodeCommand::Stop(run, _) => self.ends.push(Reverse((now, run))),
                _ => {}
            }
        }
        self.finished
            .extend(effects.ended.iter().filter_map(Run::of));
        for spec in &effects.closed {
            self.run_times.remove(&spec.id);
        }
    }

    /// Returns when a job that starts now ends: after its run time, or at its time limit.
    fn end_of(&self, job: &Job, now: Timestamp) -> Timestamp {
        let task = job.array_index().unwrap_or(0) as usize;
        let run_time = self.run_times[&job.spec.id][task];
        let end = now.checked_add(run_time).unwrap_or(Timestamp::MAX);
        match job.allocation().and_then(Allocation::deadline) {
            Some(limit) => end.min(limit),
            None => end,
        }
    }
}
