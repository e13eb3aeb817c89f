//! The jobs that have not ended, and what happens to them from submission to result.
//!
//! A pending array is one job record for all its waiting tasks. A task gets a record of its own
//! when it starts, or when something is done to only some of the tasks.

pub mod array_throttle;
pub mod control;
pub mod dependencies;
pub mod directory_holds;
pub mod eviction;
mod images;
pub mod indexes;
pub mod lifecycle;
mod listing;
pub mod run_reports;
pub mod suspension;
pub mod time_limit;
pub mod timers;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;

use jiff::Timestamp;
use turno_model::ids::{JobId, NodeName, RunId};
use turno_model::job::{Job, JobState, Running};
use turno_model::spec::SpecInterner;

use self::dependencies::evaluate::ArrayDependencyState;
pub use self::run_reports::PartResult;
use self::timers::Timers;

/// The live jobs, with their indexes by user and by array.
pub struct LiveJobs {
    /// Boxed, since ids that only grow leave the tree's nodes half empty.
    by_id: BTreeMap<JobId, Box<Job>>,
    by_user: HashMap<String, BTreeSet<JobId>>,
    /// Keyed by the id of the array's submission.
    arrays: HashMap<JobId, LiveArray>,
    waits: HashMap<JobId, Wait>,
    recent_specs: SpecInterner,
    next_id: JobId,
}

/// An array of which some task has yet to end.
#[derive(Default)]
pub struct LiveArray {
    jobs: BTreeSet<JobId>,
    /// Whether any task has ever started.
    pub has_begun: bool,
    /// How many tasks are running.
    pub running: u32,
    /// The pending jobs that the array's `%N` holds back, by the hash of their queue bucket.
    throttled: BTreeMap<u64, BTreeSet<JobId>>,
}

/// What keeps a pending job out of the queue.
#[derive(Clone, Copy)]
pub enum Wait {
    /// Its `--begin` time has not come.
    Begin(Timestamp),
    Dependency {
        /// When the delay of an `after:ID+MINUTES` condition runs out.
        due: Option<Timestamp>,
        /// The state in which the dependency was last evaluated.
        scanned: Option<ArrayDependencyState>,
    },
    /// Its dependency can never be met.
    Unsatisfiable,
    /// Its array runs as many tasks as its `%N` allows.
    Throttle,
}

impl Wait {
    fn until(self) -> Option<Timestamp> {
        match self {
            Self::Begin(at) => Some(at),
            Self::Dependency { due, .. } => due,
            Self::Unsatisfiable | Self::Throttle => None,
        }
    }
}

/// What the head still awaits from one node of a running job.
pub struct AwaitedParts {
    /// The node's position in the job's allocation.
    pub node_index: u32,
    /// The runs that the node has yet to report. The main one is last.
    pub runs: Vec<RunId>,
}

impl Index<JobId> for LiveJobs {
    type Output = Job;

    fn index(&self, id: JobId) -> &Job {
        &self.by_id[&id]
    }
}

impl LiveJobs {
    pub fn new(last_id: JobId) -> Self {
        Self {
            by_id: BTreeMap::new(),
            by_user: HashMap::new(),
            arrays: HashMap::new(),
            waits: HashMap::new(),
            recent_specs: SpecInterner::default(),
            next_id: JobId(last_id.0 + 1),
        }
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Returns whether no job, array or wait is left.
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.arrays.is_empty() && self.waits.is_empty()
    }

    /// Returns all jobs, in order of id.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Job> + Clone {
        self.by_id.values().map(Box::as_ref)
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    /// Returns a job for a change that affects no index. For others, use `indexes::modify_job`.
    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Job> {
        self.by_id.get_mut(&id).map(Box::as_mut)
    }

    /// Returns whether the job, or any task of the array with this id, has yet to end.
    pub fn is_live(&self, id: JobId) -> bool {
        self.by_id.contains_key(&id) || self.arrays.contains_key(&id)
    }

    /// Returns the ids of a user's jobs.
    pub fn ids_of(&self, user: &str) -> &BTreeSet<JobId> {
        static NO_JOBS: BTreeSet<JobId> = BTreeSet::new();
        self.by_user.get(user).unwrap_or(&NO_JOBS)
    }

    pub fn array(&self, id: JobId) -> Option<&LiveArray> {
        self.arrays.get(&id)
    }

    /// Returns the records of the array with this id, or else the job with this id.
    pub fn records(&self, id: JobId) -> impl Iterator<Item = &Job> {
        static NO_JOBS: BTreeSet<JobId> = BTreeSet::new();
        let (of_array, single) = match self.arrays.get(&id) {
            Some(array) => (&array.jobs, None),
            None => (&NO_JOBS, Some(id)),
        };
        of_array
            .iter()
            .copied()
            .chain(single)
            .filter_map(|id| self.get(id))
    }

    /// Returns the job if it is in the queue: it is pending, not held, and has no [`Wait`].
    pub fn queued(&self, id: JobId) -> Option<&Job> {
        let job = self.get(id)?;
        let is_queued = job.status.state == JobState::Pending
            && job.status.hold.is_none()
            && !self.waits.contains_key(&id);
        is_queued.then_some(job)
    }

    /// Returns what keeps a pending job out of the queue, apart from a hold.
    pub fn wait(&self, id: JobId) -> Option<Wait> {
        self.waits.get(&id).copied()
    }

    /// Returns the job's running state, unless it is pending.
    pub fn running_mut(&mut self, id: JobId) -> Option<&mut Running> {
        match &mut self.get_mut(id)?.status.state {
            JobState::Running(running) => Some(running),
            _ => None,
        }
    }

    /// Returns the running job of which `run` is a live step.
    ///
    /// Reports come late and twice, so there may be none.
    pub fn live_run(&self, run: RunId) -> Option<&Running> {
        let job = self
            .get(run.job)
            .filter(|job| job.attempt() == run.attempt)?;
        job.running()
            .filter(|running| running.live_steps.contains(&run.step))
    }

    pub fn live_run_mut(&mut self, run: RunId) -> Option<&mut Running> {
        self.live_run(run)?;
        self.running_mut(run.job)
    }

    /// Returns what is awaited from a node, if the job is running and has that node.
    pub fn awaited_parts(&self, id: JobId, node: &NodeName) -> Option<AwaitedParts> {
        let job = self.get(id)?;
        let running = job.running()?;
        let node_index = running.allocation.position_of(node)?;
        let runs = running
            .live_steps
            .iter()
            .rev()
            .filter(|step| running.awaited(**step).contains(&node_index))
            .map(|&step| job.run_id(step))
            .collect();
        Some(AwaitedParts { node_index, runs })
    }

    /// Returns the id that the next job will get.
    pub fn next_id(&self) -> JobId {
        self.next_id
    }

    /// Returns an id for a new job.
    pub fn take_id(&mut self) -> JobId {
        let id = self.next_id;
        self.next_id.0 += 1;
        id
    }

    pub fn mark_array_begun(&mut self, id: JobId) {
        if let Some(array) = self.arrays.get_mut(&id) {
            array.has_begun = true;
        }
    }

    fn insert(&mut self, job: Job) {
        let owner = &job.spec.owner.name;
        if let Some(ids) = self.by_user.get_mut(owner) {
            ids.insert(job.id);
        } else {
            self.by_user.insert(owner.clone(), BTreeSet::from([job.id]));
        }

        if job.spec.array.is_some() {
            let array = self.arrays.entry(job.spec.id).or_default();
            array.jobs.insert(job.id);
            array.running += u32::from(job.running().is_some());
            array.has_begun |= job.runs().next().is_some();
        }
        self.by_id.insert(job.id, Box::new(job));
    }

    /// Removes a job. Its array stays, even if it is now empty, since the job may be put back.
    fn remove(&mut self, id: JobId) -> Job {
        let job = *self.by_id.remove(&id).expect("only live jobs are removed");
        if let Some(ids) = self.by_user.get_mut(&job.spec.owner.name) {
            ids.remove(&id);
        }

        if let Some(array) = self.arrays.get_mut(&job.spec.id) {
            array.jobs.remove(&id);
            for throttled in array.throttled.values_mut() {
                throttled.remove(&id);
            }
            array.running -= u32::from(job.running().is_some());
        }
        job
    }

    fn set_wait(&mut self, id: JobId, wait: Wait, timers: &mut Timers) {
        self.clear_wait(id, timers);
        if let Some(at) = wait.until() {
            timers.set(id, at);
        }
        self.waits.insert(id, wait);
    }

    /// Removes the job's wait with its timer, and returns whether it had one.
    fn clear_wait(&mut self, id: JobId, timers: &mut Timers) -> bool {
        let Some(wait) = self.waits.remove(&id) else {
            return false;
        };
        if let Some(at) = wait.until() {
            timers.cancel(id, at);
        }
        true
    }
}
