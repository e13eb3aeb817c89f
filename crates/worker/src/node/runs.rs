//! Tracks a node's runs, from the head's order until the head has stored their results.
//!
//! It does no I/O and reads no clock, so that the fault simulation drives the same code as a
//! worker.

use std::collections::BTreeMap;

use jiff::Timestamp;
use turno_model::ids::RunId;
use turno_model::link::{Hello, Incarnation, RunReport};

use crate::supervisor::messages::{Finished, SupervisorStatus};

enum RunState<Preparation, Supervisor> {
    /// Nothing has started, so the run needs no record: if the worker dies, the head orders it
    /// again.
    Preparing(Preparation),
    /// A supervisor has the run. If that supervisor has died, its remains are being cleaned up.
    Supervised(Supervisor),
    Finished(Finished, Option<Supervisor>),
}

/// The part of the node that an order about a run must go to.
pub enum RunHolder<'a, Preparation, Supervisor> {
    Preparation(&'a mut Preparation),
    Supervisor(&'a Supervisor),
    /// The run is over, or was never on this node.
    Nobody,
}

/// The state of each run on the node.
pub struct Runs<Preparation, Supervisor>(BTreeMap<RunId, RunState<Preparation, Supervisor>>);

impl<Preparation, Supervisor: Clone> Runs<Preparation, Supervisor> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Takes over the run and the results of an earlier worker's supervisor.
    pub fn adopt(&mut self, supervisor: &Supervisor, status: &SupervisorStatus) {
        if let Some(run) = status.running {
            self.0.insert(run, RunState::Supervised(supervisor.clone()));
        }
        for finished in &status.finished {
            let state = RunState::Finished(finished.clone(), Some(supervisor.clone()));
            self.0.insert(finished.run, state);
        }
    }

    /// Returns the messages that begin a link: all runs, and the results that the head may have
    /// missed.
    pub fn hello(&self, incarnation: Incarnation, now: Timestamp) -> (Hello, Vec<RunReport>) {
        let hello = Hello {
            incarnation,
            runs: self.all().collect(),
            only_user: None,
            knows_views: true,
            health: None,
        };
        let reports = self.0.values().filter_map(|run| match run {
            RunState::Finished(finished, _) => Some(finished.report(now)),
            _ => None,
        });
        (hello, reports.collect())
    }

    /// Returns whether the run is unknown here. An order to start a known run is a repeat.
    pub fn is_new(&self, run: RunId) -> bool {
        !self.0.contains_key(&run)
    }

    pub fn prepare(&mut self, run: RunId, preparation: Preparation) {
        self.0.insert(run, RunState::Preparing(preparation));
    }

    /// Records the run's supervisor, and returns the run's preparation if it had one.
    pub fn supervise(&mut self, run: RunId, supervisor: Supervisor) -> Option<Preparation> {
        match self.0.insert(run, RunState::Supervised(supervisor)) {
            Some(RunState::Preparing(preparation)) => Some(preparation),
            _ => None,
        }
    }

    /// Returns what has the run now.
    pub fn holder(&mut self, run: RunId) -> RunHolder<'_, Preparation, Supervisor> {
        match self.0.get_mut(&run) {
            Some(RunState::Preparing(preparation)) => RunHolder::Preparation(preparation),
            Some(RunState::Supervised(supervisor)) => RunHolder::Supervisor(supervisor),
            _ => RunHolder::Nobody,
        }
    }

    /// Records a result and returns its report. The result is repeated after each hello until
    /// [`Self::confirm`] is called.
    pub fn finish(
        &mut self,
        finished: Finished,
        supervisor: Option<Supervisor>,
        now: Timestamp,
    ) -> RunReport {
        let report = finished.report(now);
        self.0
            .insert(finished.run, RunState::Finished(finished, supervisor));
        report
    }

    /// Forgets a result that the head has stored. Returns the supervisor that may now forget it
    /// too.
    pub fn confirm(&mut self, run: RunId) -> Option<Supervisor> {
        let Some(RunState::Finished(_, supervisor)) = self.0.get_mut(&run) else {
            return None;
        };
        let supervisor = supervisor.take();
        self.0.remove(&run);
        supervisor
    }

    pub fn all(&self) -> impl Iterator<Item = RunId> {
        self.0.keys().copied()
    }

    pub fn supervised(&self) -> impl Iterator<Item = (RunId, &Supervisor)> {
        self.0.iter().filter_map(|(run, state)| {
            if let RunState::Supervised(id) = state {
                Some((*run, id))
            } else {
                None
            }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether every run has finished.
    pub fn is_idle(&self) -> bool {
        self.0
            .values()
            .all(|run| matches!(run, RunState::Finished(..)))
    }
}

/// These methods interpret the journal of a supervisor that is dead or does not answer.
impl SupervisorStatus {
    /// Keeps only the results. The node does not report a run that a reboot cut short, so the head
    /// may requeue it.
    pub fn after_reboot(mut self) -> Self {
        if let Some(ended) = self.ended {
            self.finished.push(ended);
        }
        Self {
            finished: self.finished,
            ..Self::default()
        }
    }

    /// Counts `assigned`, the last run that the supervisor was given, as running unless it has a
    /// result.
    ///
    /// The journal may lack that run's start, if the supervisor has not read its orders yet or the
    /// file is damaged.
    pub fn assuming_start_of(self, assigned: Option<RunId>) -> Self {
        let is_known = |run: RunId| {
            self.running == Some(run) || self.finished.iter().any(|result| result.run == run)
        };
        match assigned {
            Some(run) if !is_known(run) => Self {
                running: Some(run),
                plan: None,
                ended: None,
                ..self
            },
            _ => self,
        }
    }

    /// Narrows the status to `assigned`, the run that this worker had given the supervisor when it
    /// died. The worker has the other results already.
    pub fn narrowed_to(mut self, assigned: Option<RunId>) -> Self {
        self.finished
            .retain(|finished| Some(finished.run) == assigned);
        if self.running != assigned {
            // The supervisor had not begun the run, or had finished it.
            self.ended = self.finished.pop();
            if let Some(plan) = &mut self.plan {
                plan.epilog = None;
                plan.scratch = None;
            }
        }
        Self {
            running: assigned,
            finished: Vec::new(),
            ..self
        }
    }
}
