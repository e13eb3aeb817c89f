//! Finds jobs, whether they are live in the event loop or have ended and are only in the database.

use jiff::Timestamp;
use turno_model::dependency::JobResults;
use turno_model::ids::{JobId, JobSelector, NodeName};
use turno_model::job::Job;
use turno_model::limits::PAGE_JOBS_MAX;
use turno_model::paging::Paging;
use turno_model::problem::Problem;
use turno_model::spec::Program;
use turno_model::submission::JobFilter;
use turno_model::view::ClusterView;
use turno_sched::{Diagnosis, PendingStatus, Refusal};
use turno_store::{BlobKind, Store};

use crate::event_loop::Handle;
use crate::problems::no_such_job;

/// Reads jobs and the cluster around them.
#[derive(Clone)]
pub struct JobLookup {
    handle: Handle,
}

impl JobLookup {
    pub fn new(handle: Handle) -> Self {
        Self { handle }
    }

    /// Returns the nodes, partitions, reservations and scheduling settings.
    pub async fn cluster_view(&self) -> Result<ClusterView, Problem> {
        let live = self.handle.ask(|state, now| {
            (
                state.cluster.node_views(now),
                state.cluster.partition_configs(),
                state.cluster.reservations().to_vec(),
                state.cluster.licenses_in_use().clone(),
            )
        });
        let (nodes, partitions, reservations, licenses_held) = live.await?;
        Ok(ClusterView {
            name: self.handle.config().name.clone(),
            host: turno_sys::host_name(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            default_memory_mib_per_cpu: self.handle.config().default_memory_mib_per_cpu,
            kill_wait_s: self.handle.config().run_limits.kill_wait_s,
            nodes,
            reservations,
            scheduling: (*self.handle.policy().scheduling).clone(),
            licenses_held,
            partitions,
            now: Timestamp::now(),
        })
    }

    async fn ended_job(&self, id: JobId) -> Result<Job, Problem> {
        self.handle
            .store
            .job(id)
            .await?
            .ok_or_else(|| no_such_job(id))
    }

    /// Returns a job, with its status in the queue if it is waiting.
    pub async fn job_with_status(
        &self,
        id: JobId,
    ) -> Result<(Job, Option<PendingStatus>), Problem> {
        let live = self.handle.ask(move |state, now| {
            let job = state.cluster.job(id)?;
            Some((job.clone(), state.cluster.pending_status(job, now)))
        });
        match live.await? {
            Some(live) => Ok(live),
            None => Ok((self.ended_job(id).await?, None)),
        }
    }

    pub async fn job(&self, id: JobId) -> Result<Job, Problem> {
        let (job, _) = self.job_with_status(id).await?;
        Ok(job)
    }

    /// Waits until the job passes `test` or has ended.
    pub async fn job_when(&self, id: JobId, test: impl Fn(&Job) -> bool) -> Result<Job, Problem> {
        loop {
            let live = self.handle.ask(move |state, _| {
                let job = state.cluster.job(id).cloned();
                job.zip(state.watch(id))
            });
            match live.await? {
                None => return self.ended_job(id).await,
                Some((job, _)) if test(&job) => return Ok(job),
                Some((_, mut change)) => _ = change.changed().await,
            }
        }
    }

    /// Waits until the job has ended. For an array's id it waits for every task, and returns the
    /// first that did not complete, if any.
    pub async fn wait_for_end(&self, id: JobId) -> Result<Job, Problem> {
        while let Some(mut change) = self.handle.ask(move |state, _| state.watch(id)).await? {
            _ = change.changed().await;
        }
        match self.handle.store.representative_task(id).await? {
            Some(job) => Ok(job),
            None => self.ended_job(id).await,
        }
    }

    /// Returns the results of ended jobs, for dependencies on them. Fails if one never existed.
    pub async fn results_of(&self, ids: &[JobId]) -> Result<Vec<(JobId, JobResults)>, Problem> {
        let results = self.handle.store.results(ids).await?;
        match ids
            .iter()
            .find(|id| results.binary_search_by_key(id, |(id, _)| id).is_err())
        {
            Some(&id) => Err(Refusal::NeedsResults(vec![id]).into()),
            None => Ok(results),
        }
    }

    /// Returns the job that best stands for a selector, and the scheduler's diagnosis if it is
    /// live.
    ///
    /// For an array that is the tasks that wait, else one that runs, else the first that did not
    /// complete.
    pub async fn representative_job(
        &self,
        selector: &JobSelector,
    ) -> Result<(Job, Option<Diagnosis>), Problem> {
        let chosen = selector.clone();
        let live = self.handle.ask(move |state, now| {
            let job = state.cluster.representative_job(&chosen)?;
            Some((job.clone(), state.cluster.diagnose(job, now)))
        });
        if let Some(live) = live.await? {
            return Ok(live);
        }

        if selector.tasks.is_none() {
            return Ok((self.wait_for_end(selector.id).await?, None));
        }

        let filter = JobFilter {
            ids: vec![selector.clone()],
            ..JobFilter::default()
        };
        let ended = self.first_ended(&filter).await?;
        Ok((ended.ok_or_else(|| no_such_job(selector))?, None))
    }

    /// Returns the nodes of a running job that have not reported lately.
    pub async fn nodes_out_of_contact(&self, job: &Job) -> Result<Vec<NodeName>, Problem> {
        if job.running().is_none() {
            return Ok(Vec::new());
        }
        let job = job.clone();
        self.handle
            .ask(move |state, _| state.cluster.nodes_out_of_contact(&job))
            .await
    }

    async fn first_ended(&self, filter: &JobFilter) -> Result<Option<Job>, Problem> {
        let mut after = Some(JobId(0));
        while let Some(from) = after {
            let (jobs, next) = self
                .handle
                .store
                .ended_jobs(filter, None, Paging::oldest(from.0, PAGE_JOBS_MAX))
                .await?;
            if !jobs.is_empty() {
                return Ok(jobs.into_iter().next());
            }
            after = next;
        }
        Ok(None)
    }
}

/// Returns a job's script, or None if it has none or the script is no longer kept.
pub async fn script_of(store: &Store, job: &Job) -> Result<Option<Vec<u8>>, Problem> {
    match job.spec.task.program {
        Program::Script(digest) => Ok(store.blob(BlobKind::Script, digest).await?),
        Program::Module(_) | Program::Command | Program::Nothing => Ok(None),
    }
}
