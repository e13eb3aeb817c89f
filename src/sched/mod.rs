//! The cluster's deciding core: which jobs wait, where they run, and what each event means.
//!
//! It does no I/O and reads no clock. Each event is a method of [`Cluster`], and what must follow
//! from it piles up as [`Effects`], which the head stores before it acts on any of them.

mod admit;
mod dispatch;
mod lifecycle;
mod node;
mod place;
mod queue;
mod reconcile;
mod select;
#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use self::node::Node;
use self::queue::LineKey;
use crate::model::config::{Config, PartitionConfig};
use crate::model::environment::Environment;
use crate::model::ids::{JobId, NodeName, RunId};
use crate::model::job::{Job, State};
use crate::model::link::{Incarnation, Signal};
use crate::model::outcome::{Ending, Outcome};
use crate::model::spec::{Spec, Task};

pub use self::admit::Refusal;
pub use self::dispatch::time_limit_in;
pub use self::lifecycle::StepRefusal;

/// The live jobs and the nodes. A job that ends leaves through [`Effects::ended`].
pub struct Cluster {
    nodes: Vec<Node>,
    node_positions: HashMap<NodeName, usize>,
    partitions: Vec<Partition>,
    jobs: BTreeMap<JobId, Job>,
    jobs_by_user: HashMap<String, BTreeSet<JobId>>,
    arrays: HashMap<JobId, LiveArray>,
    /// The pending jobs that could start, by user and request. If a line's first job must wait, so
    /// must the rest, and a pass need not look at them.
    lines: HashMap<LineKey, BTreeSet<JobId>>,
    /// Pending jobs whose `--begin` has not come.
    deferred: BTreeSet<(Timestamp, JobId)>,
    /// Pending jobs that the nodes now up could not run even if they were empty.
    parked: BTreeSet<JobId>,
    /// The jobs that the last pass found first in line for some node.
    next_in_line: Vec<JobId>,
    /// Whether anything has happened that could let a job start.
    needs_pass: bool,
    next_id: JobId,
    effects: Effects,
}

struct Partition {
    config: PartitionConfig,
    nodes: Vec<usize>,
    nodes_up: usize,
    /// The first job of each line that could start here, oldest first.
    ready: BTreeSet<JobId>,
}

#[derive(Default)]
struct LiveArray {
    jobs: BTreeSet<JobId>,
    running: u32,
    /// Pending jobs held back by the array's `%N`.
    throttled: BTreeSet<JobId>,
}

#[derive(Default)]
pub struct Effects {
    pub submitted: Vec<Arc<Spec>>,
    /// Live jobs whose status must be stored.
    pub changed: BTreeSet<JobId>,
    pub ended: Vec<Job>,
    /// Submissions whose last job has ended.
    pub closed: Vec<Arc<Spec>>,
    pub incarnations: Vec<(NodeName, Incarnation)>,
    /// Only for jobs that asked for some mail.
    pub notices: Vec<Notice>,
    pub orders: Vec<(NodeName, Order)>,
}

#[derive(Debug)]
pub enum Notice {
    Began(Job),
    Requeued(Job),
    Ended(Job),
    ArrayBegan(Arc<Spec>),
    ArrayEnded(Arc<Spec>),
}

#[derive(Debug)]
pub enum Order {
    Start(Job),
    StartStep(Job, RunId, Box<Step>),
    Stop(RunId),
    Signal(RunId, Signal),
    Stored(RunId),
}

/// What `srun` asks to run inside a job.
#[derive(Debug)]
pub struct Step {
    pub task: Task,
    pub environment: Environment,
    /// These two only lower the job's own.
    pub time_limit_s: Option<u64>,
    pub memory_mib: Option<u64>,
    pub cpus_per_task: Option<u32>,
}

impl Step {
    /// With all that its job has.
    pub fn plain(task: Task, environment: Environment) -> Self {
        Self { task, environment, time_limit_s: None, memory_mib: None, cpus_per_task: None }
    }
}

/// What the store keeps of a cluster.
pub struct Stored {
    pub jobs: Vec<Job>,
    pub next_id: JobId,
    pub incarnations: Vec<(NodeName, Incarnation)>,
}

impl Cluster {
    /// Every node is down until its worker joins.
    pub fn restore(config: &Config, stored: Stored, now: Timestamp) -> Self {
        let node_positions: HashMap<_, _> = config.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        let partitions = config.partitions.iter().map(|config| {
            let mut nodes: Vec<usize> = config.nodes.iter().map(|name| node_positions[name]).collect();
            nodes.sort_unstable();
            Partition { config: config.clone(), nodes, nodes_up: 0, ready: BTreeSet::new() }
        });
        let mut cluster = Self {
            nodes: config.nodes.iter().cloned().map(Node::new).collect(),
            partitions: partitions.collect(),
            node_positions,
            jobs: BTreeMap::new(),
            jobs_by_user: HashMap::new(),
            arrays: HashMap::new(),
            lines: HashMap::new(),
            deferred: BTreeSet::new(),
            parked: BTreeSet::new(),
            next_in_line: Vec::new(),
            needs_pass: true,
            next_id: stored.next_id,
            effects: Effects::default(),
        };
        for (name, incarnation) in stored.incarnations {
            if let Some(&position) = cluster.node_positions.get(&name) {
                cluster.nodes[position].incarnation = Some(incarnation);
            }
        }
        let mut stranded = Vec::new();
        for job in stored.jobs {
            let node = job.allocation().map(|allocation| allocation.first_node());
            if let Some(node) = node.filter(|node| !cluster.node_positions.contains_key(*node)) {
                stranded.push((job.id, format!("the node {node} was removed from the configuration")));
            }
            cluster.add(job, now);
        }
        for (id, cause) in stranded {
            cluster.end(id, Outcome::failed(Ending::NodeFailed, cause), now);
        }
        cluster
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// Whether the job, or any task of the array with this id, has yet to end.
    pub fn is_live(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id) || self.arrays.contains_key(&id)
    }

    fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| *partition.config.name == *name)
    }

    fn take_id(&mut self) -> JobId {
        self.next_id.0 += 1;
        JobId(self.next_id.0 - 1)
    }

    /// Enters a job in the books: its indexes, and the queue or its nodes.
    fn add(&mut self, job: Job, now: Timestamp) {
        let (id, spec) = (job.id, job.spec.clone());
        match self.jobs_by_user.get_mut(&spec.owner.name) {
            Some(ids) => _ = ids.insert(id),
            None => _ = self.jobs_by_user.insert(spec.owner.name.clone(), [id].into()),
        }
        if spec.array.is_some() {
            self.arrays.entry(spec.id).or_default().jobs.insert(id);
        }
        match (&job.status.state, spec.begin) {
            (State::Running(running), _) => self.occupy(id, &spec, &running.allocation),
            (_, Some(begin)) if begin > now => _ = self.deferred.insert((begin, id)),
            _ => self.make_ready(id, &spec),
        }
        self.jobs.insert(id, job);
    }

    /// Undoes [`Self::add`].
    fn remove(&mut self, id: JobId) -> Job {
        let job = self.jobs.remove(&id).expect("only live jobs are removed");
        let spec = &job.spec;
        match job.running() {
            Some(running) => self.vacate(id, spec, &running.allocation),
            None => self.leave_queue(id, spec),
        }
        if let Some(ids) = self.jobs_by_user.get_mut(&spec.owner.name) {
            ids.remove(&id);
        }
        if let Some(array) = self.arrays.get_mut(&spec.id) {
            array.jobs.remove(&id);
        }
        job
    }

    fn notify(&mut self, job: &Job, notice: impl FnOnce(Job) -> Notice) {
        if !job.spec.mail_on.is_empty() {
            self.effects.notices.push(notice(job.clone()));
        }
    }
}
