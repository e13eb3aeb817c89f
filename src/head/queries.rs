//! What the API asks about jobs and does to them, across the live ones and history.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Head, database_problem};
use crate::model::ids::{JobId, JobSelector, RunId, StepId};
use crate::model::job::{Job, Reason};
use crate::model::limits::PAGE_JOBS_MAX;
use crate::model::problem::{Kind, Problem};
use crate::model::submission::{Cancellation, JobFilter};
use crate::model::view::{ClusterView, JobPage};
use crate::policy::{self, Action, Caller};

pub struct Listing {
    pub filter: JobFilter,
    /// Leaves out the jobs that ended earlier.
    pub ended_since: Option<Timestamp>,
    pub after: JobId,
    pub limit: usize,
}

fn no_such_job(id: impl std::fmt::Display) -> Problem {
    Kind::NotFound.because(format!("there is no job {id}"))
}

impl Head {
    pub async fn cluster_view(&self) -> Result<ClusterView, Problem> {
        Ok(ClusterView {
            name: self.config.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            default_memory_mib_per_cpu: self.config.default_memory_mib_per_cpu,
            kill_wait_s: self.config.run_limits.kill_wait_s,
            nodes: self.ask(|state, _| state.cluster.node_views()).await?,
            partitions: self.config.partitions.clone(),
        })
    }

    async fn ended_job(&self, id: JobId) -> Result<Job, Problem> {
        self.store.job(id).await.map_err(database_problem)?.ok_or_else(|| no_such_job(id))
    }

    pub async fn job(&self, id: JobId) -> Result<(Job, Option<Reason>), Problem> {
        match self
            .ask(move |state, _| state.cluster.job(id).map(|job| (job.clone(), state.cluster.reason(job))))
            .await?
        {
            Some(live) => Ok(live),
            None => Ok((self.ended_job(id).await?, None)),
        }
    }

    /// Waits until the job passes `test` or has ended.
    pub async fn job_when(&self, id: JobId, test: impl Fn(&Job) -> bool) -> Result<Job, Problem> {
        loop {
            match self.ask(move |state, _| state.cluster.job(id).cloned().zip(state.watch(id))).await? {
                None => return self.ended_job(id).await,
                Some((job, _)) if test(&job) => return Ok(job),
                Some((_, mut change)) => _ = change.changed().await,
            }
        }
    }

    /// Waits until the job has ended. For an array's id it waits for every task, and gives the
    /// first that did not complete, if any.
    pub async fn wait_for_end(&self, id: JobId) -> Result<Job, Problem> {
        while let Some(mut change) = self.ask(move |state, _| state.watch(id)).await? {
            _ = change.changed().await;
        }
        match self.store.telling_task(id).await.map_err(database_problem)? {
            Some(job) => Ok(job),
            None => self.ended_job(id).await,
        }
    }

    pub async fn list(&self, caller: &Caller, listing: Listing) -> Result<JobPage, Problem> {
        let Listing { filter, ended_since, after, limit } = listing;
        let wants = |live| filter.states.is_empty() || filter.states.iter().any(|state| state.is_live() == live);
        let (wants_live, wants_ended) = (wants(true), wants(false));
        let filter = Arc::new(filter);
        let (mut jobs, mut next) = (BTreeMap::new(), None);
        // Memory comes first: a job that ends in between is then seen twice, and not missed.
        if wants_live {
            let filter = filter.clone();
            let live = self.ask(move |state, _| {
                let (page, next) = state.cluster.select(&filter, after, limit);
                (page.into_iter().map(|job| (job.id, (job.clone(), state.cluster.reason(job)))).collect(), next)
            });
            (jobs, next) = live.await?;
        }
        if wants_ended {
            let (ended, ended_next) =
                self.store.ended_jobs(&filter, ended_since, after, limit).await.map_err(database_problem)?;
            jobs.extend(ended.into_iter().map(|job| (job.id, (job, None))));
            next = next.into_iter().chain(ended_next).min();
        }
        let page_full_at = jobs.keys().nth(limit - 1).filter(|_| jobs.len() > limit);
        let next = next.into_iter().chain(page_full_at.copied()).min();
        let page = jobs.into_values().take_while(|(job, _)| next.is_none_or(|next| job.id <= next));
        Ok(JobPage { jobs: page.map(|(job, reason)| self.view(caller, &job, reason)).collect(), next })
    }

    /// Acts on every live job that the filter chooses, and says how many there were.
    pub async fn cancel(&self, caller: &Caller, cancellation: Cancellation) -> Result<usize, Problem> {
        for JobSelector { id, .. } in &cancellation.filter.ids {
            policy::authorize(caller, Action::CancelJob { owner: self.job(*id).await?.0.spec.owner.uid })?;
        }
        let named_users = !cancellation.filter.users.is_empty();
        let cancellation = Arc::new(cancellation);
        let (mut count, mut denial, mut after) = (0, None, Some(JobId(0)));
        // Page by page, so that cancelling a million jobs does not hold up everyone else.
        while let Some(from) = after {
            let (caller, cancellation) = (caller.clone(), cancellation.clone());
            let page = self.ask(move |state, now| {
                let Cancellation { filter, signal, reach } = &*cancellation;
                let (jobs, next) = state.cluster.select(filter, from, PAGE_JOBS_MAX);
                let jobs: Vec<_> = jobs.into_iter().cloned().collect();
                let (mut count, mut denial, mut absent) = (0, None, None);
                for job in jobs {
                    if let Err(problem) = policy::authorize(&caller, Action::CancelJob { owner: job.spec.owner.uid }) {
                        denial = Some(problem);
                    } else if let Some(number) = signal {
                        match job
                            .allocation()
                            .map(|held| held.first_node())
                            .filter(|node| !state.links.contains_key(*node))
                        {
                            Some(node) => absent = Some(node.clone()),
                            None => count += usize::from(state.cluster.signal(job.id, *number, *reach)),
                        }
                    } else {
                        let selectors = filter.ids.iter().filter(|selector| job.is_selected_by(selector));
                        for tasks in selectors
                            .map(|selector| selector.tasks.as_ref())
                            .chain(filter.ids.is_empty().then_some(None))
                        {
                            state.cluster.cancel(job.id, tasks, &caller.user.name, now);
                        }
                        count += 1;
                    }
                }
                (count, denial, absent, next)
            });
            let (more, denied, absent, next) = page.await?;
            if let Some(node) = absent {
                return Err(Kind::Conflict
                    .because(format!("the worker on {node} is not connected, so its jobs got no signal; try later")));
            }
            (count, denial, after) = (count + more, denial.or(denied), next);
        }
        // Other users' jobs that merely share a name or a partition are passed over in silence.
        denial.filter(|_| named_users).map_or(Ok(count), Err)
    }

    /// Stops one run: the whole job if it is the main step.
    pub async fn stop(&self, run: RunId, by: String) -> Result<(), Problem> {
        self.ask(move |state, now| match run.step {
            StepId::Main => state.cluster.cancel(run.job, None, &by, now),
            StepId::Numbered(_) => state.cluster.stop_step(run),
        })
        .await
    }
}
