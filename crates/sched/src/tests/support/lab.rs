//! A cluster with a simulated store and simulated nodes around it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::config::Config;
use turno_model::dependency::JobResults;
use turno_model::ids::{Digest, JobId, NodeName, PilotId, RunId, StepId};
use turno_model::job::{Job, Reason, StateName};
use turno_model::link::{Hello, Incarnation, RunReport};
use turno_model::outcome::Outcome;
use turno_model::pilot::Pilot;
use turno_model::spec::{Spec, Task};
use turno_model::step::{StepRecord, StepRequest};
use turno_model::stored::{StoredState, UserUsage};
use turno_model::submission::JobChange;
use turno_policy::PolicySnapshot;

use super::fixtures::{THREE_NODES, drain, parse_config};
use crate::explain::pending_reason;
use crate::{Cluster, Effects, NewStep, NodeCommand, QueuePosition, Refusal, StepRefusal};

/// What [`Lab::state`] returns for a running job.
pub const RUNNING: (StateName, Option<Reason>) = (StateName::Running, None);

/// Returns what [`Lab::state`] returns for a job that is pending for this reason.
pub fn waits(reason: Reason) -> (StateName, Option<Reason>) {
    (StateName::Pending, Some(reason))
}

/// A script or a step that a node is running.
pub struct NodeRun {
    pub node: NodeName,
    /// Whether the node was told to stop it.
    pub is_stopping: bool,
}

pub struct Lab {
    pub config: Config,
    pub cluster: Cluster,
    pub now: Timestamp,
    /// Whether a commit runs the backfill pass too.
    pub runs_backfill: bool,

    // What the store has.
    pub stored: BTreeMap<JobId, Job>,
    pub incarnations: HashMap<NodeName, Incarnation>,
    pub pilots: BTreeMap<PilotId, Pilot>,
    usage: BTreeMap<String, UserUsage>,

    // What the nodes have.
    pub runs: BTreeMap<RunId, NodeRun>,
    /// The parts on jobs' other nodes, which end as soon as they are told to.
    pub holds: BTreeSet<(RunId, NodeName)>,
    /// The signals that have been delivered.
    pub signals: Vec<(JobId, u8)>,
    boot_counts: HashMap<NodeName, u32>,
    ever_started: HashSet<(RunId, NodeName)>,
}

impl Lab {
    pub fn new() -> Self {
        Self::with(THREE_NODES)
    }

    /// Returns a lab with this configuration file, in which all nodes are up.
    pub fn with(config_text: &str) -> Self {
        let config = parse_config(config_text);
        let now = Timestamp::UNIX_EPOCH;
        let cluster = Cluster::restore(
            (&config).into(),
            TimeZone::UTC,
            StoredState::default(),
            PolicySnapshot::default(),
            now,
        );
        let mut lab = Self {
            config,
            cluster,
            now,
            runs_backfill: true,
            stored: BTreeMap::new(),
            incarnations: HashMap::new(),
            pilots: BTreeMap::new(),
            usage: BTreeMap::new(),
            runs: BTreeMap::new(),
            holds: BTreeSet::new(),
            signals: Vec::new(),
            boot_counts: HashMap::new(),
            ever_started: HashSet::new(),
        };
        lab.restart_head();
        lab
    }

    /// Ends a batch of events as the head does: schedules, stores, and sends the commands.
    pub fn commit(&mut self) {
        let effects = self.schedule_and_store();
        let mut released_holds = Vec::new();
        for (node, command) in effects.commands {
            self.deliver(node, command, &mut released_holds);
        }

        if !released_holds.is_empty() {
            for (run, node) in released_holds {
                self.report(&node, run, Outcome::cancelled());
            }
            self.commit();
        }
    }

    /// Ends a batch of events whose commands never reach the nodes.
    pub fn commit_and_lose_commands(&mut self) {
        self.schedule_and_store();
    }

    fn schedule_and_store(&mut self) -> Effects {
        self.cluster.dispatch(self.now);
        while self.runs_backfill && self.cluster.wants_backfill() {
            // Use the smallest slices, so that the quick pass comes between any two jobs.
            self.cluster.backfill(self.now, || true);
            self.cluster.dispatch(self.now);
        }

        let effects = self.cluster.take_effects();
        self.store(&effects);
        self.check_invariants();
        effects
    }

    fn store(&mut self, effects: &Effects) {
        let changed = effects
            .changed
            .iter()
            .filter_map(|id| self.cluster.job(*id));
        for job in changed.chain(&effects.ended) {
            let before = self.stored.insert(job.id, job.clone());
            assert!(
                before.is_none_or(|before| before.ended().is_none()),
                "job {} has two results",
                job.id
            );
        }
        self.incarnations
            .extend(effects.incarnations.iter().cloned());
        for (id, pilot) in &effects.pilots {
            match pilot {
                Some(pilot) => self.pilots.insert(*id, pilot.clone()),
                None => self.pilots.remove(id),
            };
        }
        for user in &effects.charged_users {
            self.usage
                .insert(user.clone(), self.cluster.stored_usage(user));
        }
    }

    /// Has a node carry out a command. A hold that this ends is added to `released_holds`.
    fn deliver(
        &mut self,
        node: NodeName,
        command: NodeCommand,
        released_holds: &mut Vec<(RunId, NodeName)>,
    ) {
        let runs_here = |run: RunId| self.runs.get(&run).is_some_and(|known| known.node == node);
        match command {
            NodeCommand::Start(job) => self.begin_run(job.run_id(StepId::Main), node),
            NodeCommand::StartStep(_, run, _) => self.begin_run(run, node),
            NodeCommand::Hold(job) => {
                let part = (job.run_id(StepId::Main), node);
                assert!(
                    self.ever_started.insert(part.clone()) && self.holds.insert(part),
                    "a node is held twice"
                );
            }
            NodeCommand::Stop(run, _) | NodeCommand::Stored(run) if !runs_here(run) => {
                if let Some(hold) = self.holds.take(&(run, node)) {
                    released_holds.push(hold);
                }
            }
            NodeCommand::Stop(run, _) => self.runs.get_mut(&run).unwrap().is_stopping = true,
            NodeCommand::Stored(run) => {
                self.runs.remove(&run);
            }
            NodeCommand::Signal(run, signal) => self.signals.push((run.job, signal.number)),
            NodeCommand::SetTimeLimit(..)
            | NodeCommand::UseImage(..)
            | NodeCommand::Recheck { .. } => {}
        }
    }

    fn begin_run(&mut self, run: RunId, node: NodeName) {
        assert!(
            self.ever_started.insert((run, node.clone())),
            "{run:?} runs twice"
        );
        self.runs.insert(
            run,
            NodeRun {
                node,
                is_stopping: false,
            },
        );
    }

    /// Connects a node's worker, which reports the runs that it has.
    pub fn join(&mut self, node: &str) {
        let name = NodeName::from(node);
        let boot_count = self.boot_counts.entry(name.clone()).or_default();
        let incarnation = Incarnation {
            boot_id: boot_count.to_string(),
            spool_id: String::new(),
        };

        let runs = self.runs.iter().map(|(run, known)| (run, &known.node));
        let holds = self.holds.iter().map(|(run, node)| (run, node));
        let runs = runs
            .chain(holds)
            .filter(|(_, node)| **node == name)
            .map(|(run, _)| *run)
            .collect();

        let hello = Hello {
            incarnation,
            runs,
            only_user: None,
            knows_views: true,
            health: None,
        };
        self.cluster.node_connected(&name, hello, self.now);
        self.commit();
    }

    pub fn reboot(&mut self, node: &str) {
        *self.boot_counts.entry(node.into()).or_default() += 1;
        self.runs.retain(|_, run| *run.node != *node);
        self.holds.retain(|(_, held)| **held != *node);
        self.join(node);
    }

    /// Drains nodes without a commit.
    pub fn drain(&mut self, nodes: &[&str]) {
        let names: Vec<_> = nodes.iter().map(|&node| node.into()).collect();
        self.cluster
            .set_drain(&names, Some(drain()), false, self.now)
            .unwrap();
    }

    /// Builds the cluster again from what is stored, and connects all configured nodes.
    pub fn restart_head(&mut self) {
        let policy = PolicySnapshot::clone(self.cluster.policy());
        self.cluster = Cluster::restore(
            (&self.config).into(),
            TimeZone::UTC,
            self.stored_state(),
            policy,
            self.now,
        );
        for node in self.config.nodes.clone() {
            self.join(&node.name);
        }
    }

    fn stored_state(&self) -> StoredState {
        let mut jobs = Vec::new();
        let mut results: BTreeMap<JobId, JobResults> = BTreeMap::new();
        for job in self.stored.values() {
            if job.ended().is_none() {
                jobs.push(job.clone());
                continue;
            }
            for id in [job.id, job.spec.id] {
                results.entry(id).or_default().add(&job.status);
            }
        }

        StoredState {
            jobs,
            last_id: self.stored.keys().last().copied().unwrap_or_default(),
            results: results.into_iter().collect(),
            user_usage: self.usage.clone().into_iter().collect(),
            incarnations: self.incarnations.clone().into_iter().collect(),
            joined_nodes: Vec::new(),
            pilots: self
                .pilots
                .iter()
                .map(|(id, pilot)| (id.to_string(), pilot.clone()))
                .collect(),
            inventories: Vec::new(),
            drains: self
                .cluster
                .nodes
                .iter()
                .filter_map(|node| Some((node.name().clone(), node.drain.clone()?)))
                .collect(),
            reservations: self.cluster.reservations().to_vec(),
        }
    }

    /// Submits a job without a commit. As the head does, it first loads the results of the ended
    /// jobs that the dependency names.
    pub fn try_submit(&mut self, spec: Spec) -> Result<JobId, Refusal> {
        for id in spec
            .dependency
            .iter()
            .flat_map(|dependency| dependency.targets())
        {
            let mut results = JobResults::default();
            for job in self.stored.values() {
                if job.id == id || job.spec.id == id {
                    results.add(&job.status);
                }
            }
            if !results.ended.is_empty() {
                self.cluster.load_results([(id, results)]);
            }
        }
        self.cluster.submit(spec, None, self.now)
    }

    pub fn submit(&mut self, spec: Spec) -> JobId {
        let id = self.try_submit(spec).unwrap();
        self.commit();
        id
    }

    pub fn wait_until(&mut self, moment: Timestamp) {
        self.now = moment;
        self.cluster.request_pass();
        self.commit();
    }

    pub fn change(&mut self, id: JobId, change: &JobChange) {
        let old = &self.stored[&id].spec;
        let spec = Spec {
            request: change.applied_to(&old.request).into(),
            updated: true,
            ..Spec::clone(old)
        };
        self.cluster.check_update(id, &spec).unwrap();
        self.cluster.update(id, Arc::new(spec), false, self.now);
        self.commit();
    }

    /// Starts a step of one task that may overlap others, and returns its number.
    pub fn start_step(&mut self, id: JobId, key: Option<Digest>) -> Result<u32, StepRefusal> {
        let request = StepRequest {
            tasks: Some(1),
            overlap: true,
            ..StepRequest::default()
        };
        Ok(self.start_step_with(id, request, key)?.number)
    }

    pub fn start_step_with(
        &mut self,
        id: JobId,
        request: StepRequest,
        key: Option<Digest>,
    ) -> Result<StepRecord, StepRefusal> {
        let step = NewStep {
            has_own_name: false,
            name: String::new(),
            task: Task::command("true"),
            environment: Default::default(),
            time_limit_s: None,
            request,
            io: Default::default(),
            setup: Default::default(),
        };
        self.cluster.start_step(id, &Arc::new(step), key, self.now)
    }

    /// Has a node report the end of a run, without a commit.
    pub fn report(&mut self, node: &NodeName, run: RunId, outcome: Outcome) {
        self.cluster
            .report(node, RunReport::just_ended(run, outcome), self.now);
    }

    /// Ends a run without a commit: as cancelled if it was told to stop, and otherwise with
    /// success.
    pub fn finish(&mut self, run: RunId) {
        let node = self.runs[&run].node.clone();
        let outcome = if self.runs[&run].is_stopping {
            Outcome::cancelled()
        } else {
            Outcome::exited(0)
        };
        self.report(&node, run, outcome);
    }

    /// Ends a job's script, and commits.
    pub fn finish_job(&mut self, id: JobId) {
        self.finish(self.main_run(id));
        self.commit();
    }

    pub fn main_run(&self, id: JobId) -> RunId {
        self.stored[&id].run_id(StepId::Main)
    }

    /// Returns a job's state, with the reason if it is pending.
    pub fn state(&self, id: JobId) -> (StateName, Option<Reason>) {
        let job = &self.stored[&id];
        (job.state_name(), pending_reason(&self.cluster, job))
    }

    pub fn queue_position(&self, id: JobId) -> QueuePosition {
        let diagnosis = self.cluster.diagnose(&self.stored[&id], self.now).unwrap();
        diagnosis.queue_position.unwrap()
    }

    pub fn planned_start(&self, id: JobId) -> Option<Timestamp> {
        let status = self.cluster.pending_status(&self.stored[&id], self.now)?;
        Some(status.estimate?.start)
    }

    /// Returns when a running job's time limit runs out.
    pub fn time_limit_of(&self, id: JobId) -> Timestamp {
        self.stored[&id].allocation().unwrap().deadline().unwrap()
    }
}
