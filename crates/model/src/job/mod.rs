//! A job, and the states that it passes through.

mod event;
mod state_name;
mod status;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use self::event::JobEvent;
pub use self::state_name::{Reason, StateName};
pub use self::status::{Allocation, Ended, Eviction, Hold, JobState, JobStatus};
use crate::array::Indices;
use crate::dependency::Dependency;
use crate::ids::{Attempt, JobId, JobSelector, NodeName, PartitionName, RunId, StepId};
use crate::image::ImageDigest;
use crate::outcome::Ending;
pub use crate::running::Running;
use crate::spec::Spec;

/// A job: what was submitted, and its current status.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub spec: Arc<Spec>,
    pub status: JobStatus,
}

impl Job {
    /// Returns the time from which the job's age counts, provided that nothing holds it.
    pub fn eligible_since(&self) -> Timestamp {
        self.spec
            .begin
            .into_iter()
            .chain(self.status.released_at)
            .fold(self.spec.submitted, Timestamp::max)
    }

    /// Returns the account that listings show: the one that the job named, or else the one that is
    /// charged.
    pub fn account(&self) -> Option<&String> {
        self.spec
            .account
            .as_ref()
            .or_else(|| self.allocation()?.account.as_ref())
    }

    /// Returns the partition in which the job runs or ran, or else those that it requests.
    pub fn partitions(&self) -> &[PartitionName] {
        match self.allocation() {
            Some(allocation) => std::slice::from_ref(&allocation.partition),
            None => &self.spec.request.partitions,
        }
    }

    /// Returns the nodes on which the job runs or ran.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.allocation()
            .into_iter()
            .flat_map(|allocation| &allocation.shares)
            .map(|share| &share.node)
    }

    /// Returns the job's dependency, unless it has been met.
    pub fn unmet_dependency(&self) -> Option<&Dependency> {
        if self.status.dependency_met {
            return None;
        }
        self.spec.dependency.as_deref()
    }

    /// Returns how many tasks of an array this record stands for, or 1 for any other job.
    pub fn task_count(&self) -> u32 {
        self.status.tasks.as_ref().map_or(1, Indices::len)
    }

    /// Returns why the job's processes must stop, or None if they may continue.
    pub fn stop_reason(&self) -> Option<Ending> {
        let running = self.running()?;
        if self.status.cancelled_by.is_some() {
            return Some(Ending::Cancelled);
        }
        if let Some(eviction) = &running.eviction
            && eviction.stop_at.is_none()
        {
            return Some(eviction.ending);
        }
        // Once the main step has ended on the first node, everything else is cancelled.
        if running.outcome.is_some() {
            return Some(Ending::Cancelled);
        }
        None
    }

    /// Returns the allocation and the end of each run so far. A run that is still going has no end.
    pub fn runs(&self) -> impl Iterator<Item = (&Allocation, Option<Timestamp>)> {
        let finished = self
            .ended_runs()
            .filter_map(|ended| Some((ended.allocation.as_ref()?, Some(ended.at))));
        let current = self.running().map(|running| (&running.allocation, None));
        finished.chain(current)
    }

    /// Returns the earlier runs, followed by the job's end if it has ended.
    fn ended_runs(&self) -> impl Iterator<Item = &Ended> {
        self.status.earlier_runs.iter().chain(self.ended())
    }

    /// Returns the job as it was at the end of an earlier run. For any other attempt, returns it
    /// unchanged.
    pub fn at_end_of_run(mut self, attempt: Attempt) -> Self {
        let position = (attempt.0 as usize).min(self.status.earlier_runs.len());
        if let Some(ended) = self.status.earlier_runs.drain(position..).next() {
            self.status.state = JobState::Ended(Box::new(ended));
        }
        self
    }

    /// Returns the next time-limit mail that a running job has requested: its percentage, and when
    /// it is due.
    pub fn next_time_warning(&self) -> Option<(u8, Timestamp)> {
        let running = self.running()?;
        let limit_s = running.allocation.time_limit_s?;
        let due_at = |percent: u8| {
            let left = Duration::from_millis(limit_s * 10 * u64::from(100 - percent));
            running.allocation.deadline()?.checked_sub(left).ok()
        };
        self.spec
            .mail_on
            .iter()
            .filter_map(|kind| kind.percent_of_time())
            .filter_map(|percent| Some((percent, due_at(percent)?)))
            .filter(|(_, due)| Some(*due) > running.time_warned)
            .min()
    }

    /// Returns the number of the job's current run.
    pub fn attempt(&self) -> Attempt {
        Attempt(self.status.earlier_runs.len() as u32)
    }

    /// Returns how often the job went back to the queue after its program had begun.
    pub fn restarts(&self) -> u32 {
        self.status
            .earlier_runs
            .iter()
            .filter(|run| !run.never_began)
            .count() as u32
    }

    /// Returns whether a node of this running job has been out of contact for longer than
    /// `node_timeout`.
    pub fn has_silent_node(&self) -> bool {
        self.running()
            .is_some_and(|running| !running.silent_nodes.is_empty())
    }

    /// Estimates the size of the job's JSON in the API.
    pub fn approximate_bytes(&self) -> usize {
        const FIXED_BYTES: usize = 700;
        const ITEM_BYTES: usize = 32;
        const DIGEST_BYTES: usize = 100;
        const SHARE_BYTES: usize = 100;

        let task = &self.spec.task;
        let stream_files = [
            &task.streams.input,
            &task.streams.output,
            &task.streams.error,
        ];
        let paths = stream_files
            .into_iter()
            .flatten()
            .chain([&task.chdir])
            .chain(task.all_mounts().iter().map(|mount| &mount.host));
        let task_bytes: usize = task
            .argv
            .iter()
            .chain(paths)
            .map(|item| item.len() + ITEM_BYTES)
            .sum();

        let request = &self.spec.request;
        let named_nodes = request.required_nodes.len() + request.excluded_nodes.len();
        let shares: usize = self
            .runs()
            .map(|(allocation, _)| 1 + allocation.shares.len())
            .sum();
        let node_bytes = named_nodes * ITEM_BYTES + shares * SHARE_BYTES;

        let cause_bytes: usize = self
            .ended_runs()
            .filter_map(|run| run.outcome.cause.as_ref())
            .map(String::len)
            .sum();
        let label_bytes = self.spec.name.len()
            + task.image().map_or(0, str::len)
            + self.spec.comment.as_ref().map_or(0, String::len)
            + self.spec.submit_line.as_ref().map_or(0, |line| line.len());
        let images = self.status.images.iter();
        let image_bytes: usize = images.map(|image| image.name.len() + DIGEST_BYTES).sum();
        FIXED_BYTES + image_bytes + task_bytes + node_bytes + cause_bytes + label_bytes
    }

    /// Returns the digest that the job uses for the image with this full name, if it has one yet.
    pub fn pinned_digest(&self, name: &str) -> Option<ImageDigest> {
        let image = self.status.images.iter().find(|image| image.name == name)?;
        Some(image.digest)
    }

    /// Returns the id of a step's run in the current attempt.
    pub fn run_id(&self, step: StepId) -> RunId {
        RunId {
            job: self.id,
            attempt: self.attempt(),
            step,
        }
    }

    /// Returns the job's running state, if it is running.
    pub fn running(&self) -> Option<&Running> {
        match &self.status.state {
            JobState::Running(running) => Some(running),
            _ => None,
        }
    }

    /// Returns how the job ended, if it has.
    pub fn ended(&self) -> Option<&Ended> {
        match &self.status.state {
            JobState::Ended(ended) => Some(ended),
            _ => None,
        }
    }

    /// Returns the resources that the job holds, or held when it ended.
    pub fn allocation(&self) -> Option<&Allocation> {
        match &self.status.state {
            JobState::Pending => None,
            JobState::Running(running) => Some(&running.allocation),
            JobState::Ended(ended) => ended.allocation.as_ref(),
        }
    }

    /// Returns the job's index, if it is a single task of an array.
    pub fn array_index(&self) -> Option<u32> {
        self.status.tasks.as_ref()?.single()
    }

    /// Returns the id that users see, like `12` or `12_3`.
    pub fn label(&self) -> JobSelector {
        let id = if self.status.tasks.is_some() {
            self.spec.id
        } else {
            self.id
        };
        JobSelector {
            id,
            tasks: self.status.tasks.clone(),
        }
    }

    /// Returns whether the selector names this job, its array, or any of its tasks.
    pub fn is_selected_by(&self, selector: &JobSelector) -> bool {
        let Some(selected) = &selector.tasks else {
            return selector.id == self.id || selector.id == self.spec.id;
        };
        let Some(tasks) = &self.status.tasks else {
            return false;
        };
        if selector.id != self.spec.id {
            return false;
        }
        match tasks.single() {
            Some(index) => selected.contains(index),
            None => tasks.overlaps(selected),
        }
    }

    /// Returns whether the job is suspended.
    pub fn is_suspended(&self) -> bool {
        self.running()
            .is_some_and(|running| running.allocation.suspended_since.is_some())
    }

    /// Returns the run that a user means by a step's number. A job that `srun` created for one task
    /// is its own step 0.
    pub fn step_numbered(&self, number: u32) -> StepId {
        if number == 0 && self.spec.task.is_first_step() {
            StepId::Main
        } else {
            StepId::Numbered(number)
        }
    }

    /// Returns the state that users see.
    pub fn state_name(&self) -> StateName {
        match &self.status.state {
            JobState::Pending => StateName::Pending,
            JobState::Running(_) if self.stop_reason().is_some() => StateName::Completing,
            JobState::Running(_) if self.is_suspended() => StateName::Suspended,
            JobState::Running(_) => StateName::Running,
            JobState::Ended(ended) => ended.outcome.state_name(),
        }
    }
}
