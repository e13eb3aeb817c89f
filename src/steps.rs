//! Selects steps: the lists of ids such as `12,13_4.0`, and the steps that run now.

use std::collections::{HashMap, HashSet};

use anyhow::{Error, ensure};
use turno_client::{Client, JobQuery};
use turno_model::ids::{JobId, JobSelector};
use turno_model::job::StateName;
use turno_model::submission::JobFilter;
use turno_model::view::JobView;
use turno_slurm::sacct::Row;
use turno_slurm::time::Clock;

/// A job, or one task of an array.
type JobKey = (JobId, Option<u32>);

/// The jobs and steps that a command line names.
#[derive(Default)]
pub struct NamedSteps {
    /// All the jobs, in the order in which they were given.
    pub jobs: Vec<JobSelector>,
    /// The steps that were named, as in `12.0`, for each job.
    steps: HashMap<JobKey, Vec<String>>,
    /// The jobs that were named without a step.
    whole_jobs: HashSet<JobKey>,
}

impl NamedSteps {
    /// Parses lists of ids, each of which may name a step.
    pub fn parse(lists: &[String]) -> anyhow::Result<Self> {
        let mut named = Self::default();
        for item in lists.iter().flat_map(|list| JobSelector::split_list(list)) {
            let (job, step) = match item.split_once('.') {
                Some((job, step)) => (job, Some(step)),
                None => (item, None),
            };
            let job: JobSelector = job.parse().map_err(Error::msg)?;
            let key = (job.id, job.tasks.as_ref().and_then(|tasks| tasks.single()));
            match step {
                Some(step) => {
                    let is_step = step.parse::<u32>().is_ok()
                        || ["batch", "extern", "interactive"].contains(&step);
                    ensure!(
                        is_step,
                        "{item:?} is not a step; write it like 12.0 or 12.batch"
                    );
                    named.steps.entry(key).or_default().push(step.to_owned());
                }
                None => _ = named.whole_jobs.insert(key),
            }
            named.jobs.push(job);
        }
        Ok(named)
    }

    /// Returns the keys under which a job may have been named.
    fn keys_of(job: &JobView) -> [JobKey; 3] {
        let label = job.label();
        let task = label.tasks.and_then(|tasks| tasks.single());
        [(job.id, None), (label.id, None), (label.id, task)]
    }

    /// Returns the steps of this job that were named.
    pub fn steps_of(&self, job: &JobView) -> Vec<&String> {
        let lists = Self::keys_of(job)
            .into_iter()
            .filter_map(|key| self.steps.get(&key));
        let mut steps: Vec<_> = lists.flatten().collect();
        steps.sort();
        steps.dedup();
        steps
    }

    /// Returns whether this job was named without a step.
    pub fn names_whole(&self, job: &JobView) -> bool {
        Self::keys_of(job)
            .iter()
            .any(|key| self.whole_jobs.contains(key))
    }

    /// Returns whether a step of one of the named jobs is meant.
    pub fn includes(&self, step: &Row) -> bool {
        self.steps.is_empty()
            || self.names_whole(&step.job)
            || self
                .steps_of(&step.job)
                .into_iter()
                .any(|name| Some(name) == step.step.as_ref())
    }
}

/// Returns those of the selected jobs that have started and not ended, in the order of their ids.
pub async fn started_jobs(client: &Client, mut filter: JobFilter) -> anyhow::Result<Vec<JobView>> {
    let is_asked_for =
        |state: &StateName| filter.states.is_empty() || filter.states.contains(state);
    let started = StateName::LIVE
        .into_iter()
        .filter(|state| *state != StateName::Pending);
    filter.states = started.filter(is_asked_for).collect();
    if filter.states.is_empty() {
        return Ok(Vec::new());
    }

    let query = JobQuery {
        filter,
        ended_within_s: None,
    };
    let mut jobs = client.jobs(&query).await?;
    jobs.sort_by_cached_key(|job| {
        (
            job.label().id,
            job.label().tasks.and_then(|tasks| tasks.first()),
        )
    });
    Ok(jobs)
}

/// Returns the steps that a job runs now: the numbered ones, and then its script or main program.
pub async fn running_steps(
    client: &Client,
    job: &JobView,
    clock: &Clock,
) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    if job.steps > 0 {
        let steps = client.live_steps(job.id).await?;
        rows.extend(
            steps
                .iter()
                .filter_map(|step| Row::of_step(job, step, clock)),
        );
    }
    rows.extend(Row::of_main_step(job));
    Ok(rows)
}
