//! Keeps a student's other jobs out of what the sponsor of their class reads.
//!
//! Two jobs can name one output file. The node refuses a file that has changed since the class's
//! job ended. This module covers the time during which that job runs.

use jiff::Timestamp;
use turno_model::bytes::ByteString;
use turno_model::ids::{JobId, StepId};
use turno_model::job::Job;
use turno_model::limits::PAGE_JOBS_MAX;
use turno_model::paging::Paging;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::submission::JobFilter;
use turno_slurm::pattern;

use crate::event_loop::Handle;

/// Checks that only jobs of the class have written to one output file of a class's job.
#[derive(Clone)]
pub struct ClassOutputGuard {
    handle: Handle,
    job: Job,
    path: ByteString,
    /// The jobs that ended before this moment need no check.
    checked_until: Timestamp,
}

impl ClassOutputGuard {
    /// Returns `None` for a job that is in no class, or that has not started.
    pub fn new(handle: &Handle, job: &Job, path: &ByteString) -> Option<Self> {
        handle.policy().class_of(&job.spec)?;
        Some(Self {
            handle: handle.clone(),
            job: job.clone(),
            path: path.clone(),
            checked_until: job.allocation()?.started,
        })
    }

    /// Fails if a job outside the class has used the file.
    ///
    /// The head knows of a job before it starts. So a check that passes covers all the bytes that
    /// were read before it began.
    pub async fn check(&mut self) -> Result<(), Problem> {
        let began = Timestamp::now();
        if self.is_used_by_live_job().await? || self.was_used_by_ended_job().await? {
            return Err(ProblemKind::Forbidden.with_detail(format!(
                "a job outside the class has also written to {}, so only its owner may read it",
                self.path
            )));
        }
        self.checked_until = began;
        Ok(())
    }

    async fn is_used_by_live_job(&self) -> Result<bool, Problem> {
        let guard = self.clone();
        let found = self.handle.ask(move |state, _| {
            let mut jobs = state.cluster.jobs_of(&guard.job.spec.owner.name);
            jobs.any(|other| guard.is_used_by(other))
        });
        found.await
    }

    async fn was_used_by_ended_job(&self) -> Result<bool, Problem> {
        let filter = JobFilter {
            users: vec![self.job.spec.owner.name.clone()],
            ..JobFilter::default()
        };
        let since = Some(self.checked_until);
        let mut after = Some(JobId(0));
        while let Some(from) = after {
            let paging = Paging::oldest(from.0, PAGE_JOBS_MAX);
            let (jobs, next) = self.handle.store.ended_jobs(&filter, since, paging).await?;
            if jobs.iter().any(|other| self.is_used_by(other)) {
                return Ok(true);
            }
            let is_past_end = jobs
                .last()
                .is_some_and(|last| self.has_ended_before(last.spec.submitted));
            if is_past_end {
                break;
            }
            after = next;
        }
        Ok(false)
    }

    fn has_ended_before(&self, moment: Timestamp) -> bool {
        self.job.ended().is_some_and(|ended| ended.at < moment)
    }

    /// Returns whether `other` is outside the class, and opened the file before the job ended.
    fn is_used_by(&self, other: &Job) -> bool {
        let Some(allocation) = other.allocation() else {
            return false;
        };
        if other.spec.account == self.job.spec.account || self.has_ended_before(allocation.started)
        {
            return false;
        }
        let streams = pattern::resolve(&other.spec.task, other, StepId::Main);
        let files = streams.written_files();
        files.iter().any(|file| file.path() == self.path.path())
    }
}
