//! Lists and shows jobs, live and ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turno_desk::i18n::Wording;
use turno_model::accounting::Explanation;
use turno_model::ids::{Attempt, JobId, JobSelector};
use turno_model::job::Job;
use turno_model::limits::PAGE_BYTES_MAX;
use turno_model::live_usage::LiveUsage;
use turno_model::paging::Paging;
use turno_model::plot::{Plot, Samples};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::step::StepRecord;
use turno_model::submission::JobFilter;
use turno_model::summary::SummaryPage;
use turno_model::ticket::JobReport;
use turno_model::view::{JobPage, JobView};
use turno_policy::{Action, Caller, Via, authorize, may};
use turno_sched::PendingStatus;

use super::Jobs;
use crate::job_view::{job_summary, view_for};
use crate::services::shared::job_inspector::Inspection;
use crate::services::shared::job_lookup::script_of;
use crate::services::shared::live_usage;

/// How long the nodes have to say what a running job has used.
const MEASURING_TIME_MAX: Duration = Duration::from_secs(5);

/// Which jobs a listing asks for.
pub struct Listing {
    pub filter: JobFilter,
    /// Leaves out the jobs that ended earlier.
    pub ended_since: Option<Timestamp>,
    pub paging: Paging,
}

/// Returns the job with which a page must end to keep to its size, or None if all of them fit.
fn last_that_fits<'a>(jobs: impl Iterator<Item = &'a Job>) -> Option<JobId> {
    let mut bytes = 0;
    let mut last = None;
    for job in jobs {
        if bytes >= PAGE_BYTES_MAX {
            return last;
        }
        bytes += job.approximate_bytes();
        last = Some(job.id);
    }
    None
}

/// Jobs with their status in the queue, by their rank in a page's order.
type RankedJobs = BTreeMap<i64, (Job, Option<PendingStatus>)>;

impl Jobs {
    fn view_for(&self, caller: &Caller, job: &Job, pending: Option<PendingStatus>) -> JobView {
        let policy = self.handle.policy();
        view_for(caller, job, pending, &self.handle.config(), &policy)
    }

    /// Returns a page of live and ended jobs. With no `listing`, which stands for a filter that
    /// nothing can match, the page is empty.
    pub async fn list(
        &self,
        caller: &Caller,
        listing: Option<Listing>,
    ) -> Result<JobPage, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let Some(Listing {
            filter,
            ended_since,
            paging,
        }) = listing
        else {
            return Ok(JobPage {
                jobs: Vec::new(),
                next: None,
            });
        };
        let _permit = self.searches.acquire(caller.user.uid).await;

        let rank = move |id: &JobId| paging.order.sort_key(id.0);
        let wants = |live| {
            filter.states.is_empty() || filter.states.iter().any(|state| state.is_live() == live)
        };
        let wants_live = wants(true);
        let wants_ended = wants(false);
        let filter = Arc::new(filter);
        let mut jobs = RankedJobs::new();
        let mut next = None;
        // Memory comes first: a job that ends in between is then seen twice, and not missed.
        if wants_live {
            (jobs, next) = self.live_page(filter.clone(), paging).await?;
        }

        let mut ended_next = None;
        if wants_ended {
            let ended;
            (ended, ended_next) = self
                .handle
                .store
                .ended_jobs(&filter, ended_since, paging)
                .await?;
            jobs.extend(ended.into_iter().map(|job| (rank(&job.id), (job, None))));
        }

        // The page ends at the first point where a source ends, or where it is full.
        let mut count_full_at = None;
        if jobs.len() > paging.limit {
            count_full_at = jobs.values().nth(paging.limit - 1).map(|(job, _)| job.id);
        }
        let bytes_full_at = last_that_fits(jobs.values().map(|(job, _)| job));
        let next = [next, ended_next, count_full_at, bytes_full_at]
            .into_iter()
            .flatten()
            .min_by_key(rank);
        let jobs = jobs
            .into_values()
            .take_while(|(job, _)| next.is_none_or(|next| rank(&job.id) <= rank(&next)))
            .map(|(job, pending)| self.view_for(caller, &job, pending))
            .collect();
        Ok(JobPage { jobs, next })
    }

    /// Returns a page of live jobs, and the id at which it ends if more follow.
    async fn live_page(
        &self,
        filter: Arc<JobFilter>,
        paging: Paging,
    ) -> Result<(RankedJobs, Option<JobId>), Problem> {
        self.handle
            .ask(move |state, now| {
                let rank = |id: JobId| paging.order.sort_key(id.0);
                let (mut page, mut next) = state.cluster.list_jobs(&filter, paging);
                if let Some(last) = last_that_fits(page.iter().copied()) {
                    page.retain(|job| rank(job.id) <= rank(last));
                    next = Some(last);
                }
                let mut jobs = RankedJobs::new();
                for job in page {
                    let pending = state.cluster.pending_status(job, now);
                    jobs.insert(rank(job.id), (job.clone(), pending));
                }
                (jobs, next)
            })
            .await
    }

    /// Returns a page of live jobs in short form. With no `listing`, the page is empty.
    pub async fn summaries(
        &self,
        caller: &Caller,
        listing: Option<Listing>,
    ) -> Result<SummaryPage, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let Some(Listing { filter, paging, .. }) = listing else {
            return Ok(SummaryPage {
                jobs: Vec::new(),
                next: None,
            });
        };
        let _permit = self.searches.acquire(caller.user.uid).await;

        let config = self.handle.config();
        self.handle
            .ask(move |state, now| {
                let (page, next) = state.cluster.list_jobs(&filter, paging);
                let summary =
                    |job| job_summary(job, state.cluster.pending_status(job, now), &config, now);
                SummaryPage {
                    jobs: page.into_iter().map(summary).collect(),
                    next,
                }
            })
            .await
    }

    /// Returns a job. Its details are left out unless the caller may read them.
    pub async fn show(&self, caller: &Caller, id: JobId) -> Result<JobView, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let (job, pending) = self.lookup.job_with_status(id).await?;
        Ok(self.view_for(caller, &job, pending))
    }

    /// Waits until a job has ended. Unless `alone` is set, an array's id stands for all its tasks.
    pub async fn wait(&self, caller: &Caller, id: JobId, alone: bool) -> Result<JobView, Problem> {
        authorize(
            caller,
            caller.wait_for_job(&self.lookup.job(id).await?.spec),
        )?;
        let job = if alone {
            self.lookup.job_when(id, |_| false).await?
        } else {
            self.lookup.wait_for_end(id).await?
        };
        Ok(self.view_for(caller, &job, None))
    }

    /// Returns a job's script.
    pub async fn script(&self, caller: &Caller, id: JobId) -> Result<Vec<u8>, Problem> {
        let job = self.readable_job(caller, id).await?;
        let script = script_of(&self.handle.store, &job).await?;
        script.ok_or_else(|| ProblemKind::NotFound.with_detail(format!("job {id} is not a script")))
    }

    /// Returns the steps of a job's last run, or with `only_live` those that still run. Names and
    /// causes are hidden unless the caller may read the job.
    pub async fn steps(
        &self,
        caller: &Caller,
        id: JobId,
        run: Option<Attempt>,
        only_live: bool,
    ) -> Result<Vec<StepRecord>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let job = self.lookup.job(id).await?;
        let mut steps = BTreeMap::new();
        let run = run.unwrap_or(job.attempt());
        if let Some(running) = job.running().filter(|_| run == job.attempt()) {
            for record in &running.step_records {
                steps.insert(
                    record.number,
                    StepRecord {
                        outcome: None,
                        ..record.clone()
                    },
                );
            }
        }
        if !only_live {
            let ended = self.handle.store.steps(id, run).await?;
            steps.extend(ended.into_iter().map(|step| (step.number, step)));
        }

        if !may(caller, self.handle.policy().read_job(caller, &job.spec)) {
            for step in steps.values_mut() {
                step.name = "step".to_owned();
                if let Some(outcome) = &mut step.outcome {
                    outcome.cause = None;
                }
            }
        }
        Ok(steps.into_values().collect())
    }

    /// Returns samples of what a job's last run used.
    pub async fn samples(&self, caller: &Caller, id: JobId) -> Result<Samples, Problem> {
        let job = self.readable_job(caller, id).await?;
        let mut plot = self
            .handle
            .ask(move |state, _| state.plots.get(id).cloned())
            .await?;
        if plot.is_none() {
            plot = self.handle.store.plot(id).await?;
        }

        let of_this_run = plot.filter(|plot| plot.attempt == job.attempt());
        Ok(of_this_run.unwrap_or(Plot::new(job.attempt())).samples())
    }

    /// Returns what a running job has used so far, which its nodes measure now.
    pub async fn live_usage(&self, caller: &Caller, id: JobId) -> Result<LiveUsage, Problem> {
        let job = self.readable_job(caller, id).await?;
        let _permit = self.measurements.acquire(caller.user.uid).await;
        Ok(live_usage::measure(&self.dialer, &job, MEASURING_TIME_MAX).await)
    }

    /// Returns how many of an array's tasks are in each state. Any other job counts as one task.
    pub async fn count_tasks(
        &self,
        caller: &Caller,
        id: JobId,
    ) -> Result<BTreeMap<String, i64>, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let array = self.lookup.job(id).await?.spec.id;
        Ok(self
            .handle
            .store
            .count_tasks(array)
            .await?
            .into_iter()
            .collect())
    }

    /// Explains why a job waits, or how it ended. By default it does so in the caller's language.
    pub async fn why(
        &self,
        caller: &Caller,
        selector: JobSelector,
        language: Option<&str>,
    ) -> Result<Explanation, Problem> {
        Ok(self.inspect(caller, selector, language).await?.explanation)
    }

    /// Returns the explanation of [`Self::why`] together with its job.
    pub async fn inspect(
        &self,
        caller: &Caller,
        selector: JobSelector,
        language: Option<&str>,
    ) -> Result<Inspection, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let may_read = |job: &Job| may(caller, self.handle.policy().read_job(caller, &job.spec));
        let snapshot = self.handle.policy();
        let languages = language
            .into_iter()
            .chain(snapshot.language_of(&caller.user.name));
        let wording = match caller.via {
            Via::Portal => Wording::Portal,
            _ => Wording::Shell,
        };
        let desk = self.handle.desk();
        let translator = desk
            .composer
            .translator(languages)
            .with_policy(&snapshot.policy)
            .with_wording(wording);
        self.inspector
            .inspect(&selector, translator, may_read)
            .await
    }

    /// Returns the report that a ticket about this job would carry.
    pub async fn ticket_report(
        &self,
        caller: &Caller,
        selector: &JobSelector,
    ) -> Result<JobReport, Problem> {
        let (job, _) = self.lookup.representative_job(selector).await?;
        authorize(caller, self.handle.policy().read_job(caller, &job.spec))?;
        let _slot = self.readers.try_acquire(caller.user.uid).ok_or_else(|| {
            ProblemKind::TooMany.with_detail("you are reading too many outputs; close some")
        })?;
        let text = self.inspector.report(selector).await?;
        Ok(self.inspector.seal_report(selector, text))
    }
}
