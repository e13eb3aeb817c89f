//! Decides which jobs, earlier runs and steps `sacct` lists.

use std::borrow::Cow;

use anyhow::ensure;
use jiff::Timestamp;
use turno_client::{Client, JobQuery};
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::step::StepRecord;
use turno_model::submission::JobFilter;
use turno_model::view::JobView;
use turno_slurm::context::Context;
use turno_slurm::getopt::Parsed;
use turno_slurm::sacct::Row;
use turno_slurm::time;
use turno_slurm::time::Clock;
use turno_sys::accounts;

use super::bounds::Bounds;
use crate::steps::NamedSteps;
use crate::{filter, slurm_command};

/// The jobs and steps that the options ask for.
pub struct Selection {
    filter: JobFilter,
    /// The states that were asked for. For a period they are matched here, since the head knows
    /// only each job's present state.
    states: Vec<StateName>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// Whether `--starttime` or `--jobs` was given, so that a state matches if the job had it at any
    /// time in the period.
    is_period: bool,
    with_earlier_runs: bool,
    named: NamedSteps,
    bounds: Bounds,
}

impl Selection {
    /// Reads the options. Returns `None` if no job can match.
    pub fn read(arguments: &Parsed, clock: &Clock) -> anyhow::Result<Option<Self>> {
        let Some(mut filter) = filter::read_without_ids(arguments)? else {
            return Ok(None);
        };

        let named = NamedSteps::parse(&arguments.texts("jobs"))?;
        ensure!(
            !arguments.has("jobs") || !named.jobs.is_empty(),
            "--jobs is empty; give it a value or leave it out"
        );
        filter.ids = JobSelector::merge(&named.jobs);
        if arguments.has("allusers") {
            filter.users.clear();
        } else if filter.users.is_empty() && filter.ids.is_empty() && !accounts::is_root() {
            filter.users.push(filter::current_user());
        }

        let moment = |name| {
            slurm_command::parse_option(arguments, name, |text| {
                time::parse_past_moment(text, clock)
            })
        };
        let start = moment("starttime")?;
        let until = moment("endtime")?;
        let mut since = start;
        if since.is_none() && filter.ids.is_empty() {
            since = time::parse_past_moment("today", clock).ok();
        }
        ensure!(
            since.zip(until).is_none_or(|(since, until)| since <= until),
            "the period ends before it starts; give an earlier --starttime"
        );

        let mut states = std::mem::take(&mut filter.states);
        if states.contains(&StateName::Running) {
            states.push(StateName::Completing);
        }
        let is_period = start.is_some() || !filter.ids.is_empty();
        let may_be_past = |state: &StateName| match state {
            StateName::Requeued | StateName::Preempted | StateName::NodeFail => true,
            _ => is_period && state.is_live(),
        };
        let needs_past_states = arguments.has("duplicates") || states.iter().any(may_be_past);
        if !needs_past_states {
            filter.states.clone_from(&states);
        }

        Ok(Some(Self {
            filter,
            states,
            since,
            until,
            is_period,
            with_earlier_runs: arguments.has("duplicates"),
            named,
            bounds: Bounds::read(arguments)?,
        }))
    }

    /// Returns whether the job existed, and was in one of the states, at some time in the period.
    fn includes(&self, job: &JobView) -> bool {
        let overlaps = |from: Timestamp, to: Option<Timestamp>| {
            // Times are shown and given in whole seconds.
            self.until
                .is_none_or(|until| from.as_second() <= until.as_second())
                && self.since.zip(to).is_none_or(|(since, to)| since <= to)
        };
        let was_in = |state: &StateName| match state {
            StateName::Pending if self.is_period => {
                overlaps(job.submitted, job.started.or(job.ended))
            }
            StateName::Running if self.is_period => job
                .started
                .is_some_and(|started| overlaps(started, job.ended)),
            StateName::Suspended if self.is_period && job.suspended_s > 0 => job
                .started
                .is_some_and(|started| overlaps(started, job.ended)),
            _ => *state == job.state && job.ended.is_none_or(|ended| overlaps(ended, Some(ended))),
        };
        overlaps(job.submitted, job.ended)
            && (self.states.is_empty() || self.states.iter().any(was_in))
    }

    /// Returns the selected runs of a job: the number of each earlier one, and the job as it was
    /// then. Without `--duplicates`, that is only the last of them.
    fn runs<'a>(&self, job: &'a JobView) -> Vec<(Option<u32>, Cow<'a, JobView>)> {
        let earlier = job.earlier_runs.iter();
        let earlier = earlier.map(|run| (Some(run.run), Cow::Owned(Row::job_in_run(job, run))));
        let mut runs: Vec<_> = earlier.chain([(None, Cow::Borrowed(job))]).collect();
        // As in Slurm, a requeue counts as the submission of the next run.
        for ((_, next), run) in runs.iter_mut().skip(1).zip(&job.earlier_runs) {
            next.to_mut().submitted = run.ended;
        }

        runs.retain(|(_, run)| self.includes(run));
        if !self.with_earlier_runs {
            runs.drain(..runs.len().saturating_sub(1));
        }
        runs
    }

    /// Returns a job's rows: one for each run that is selected, followed unless `without_steps` by
    /// the run's steps.
    pub async fn rows(
        &self,
        client: &Client,
        job: &JobView,
        without_steps: bool,
        clock: &Clock,
    ) -> anyhow::Result<Vec<Row>> {
        // As in Slurm, an id like `12.0` leaves out the job's own row.
        let shows_job =
            without_steps || self.named.names_whole(job) || self.named.steps_of(job).is_empty();

        let mut rows = Vec::new();
        for (number, run) in self.runs(job) {
            rows.extend(shows_job.then(|| Row::of_job(&run, without_steps)));
            if without_steps {
                continue;
            }
            let steps = match number {
                Some(number) => client.steps_of_run(job.id, number).await?,
                None if job.steps > 0 => client.steps(job.id).await?,
                None => Vec::new(),
            };
            rows.extend(self.step_rows(&run, &steps, clock));
        }
        Ok(rows)
    }

    /// Returns the rows of the selected steps of one run.
    fn step_rows(&self, job: &JobView, steps: &[StepRecord], clock: &Clock) -> Vec<Row> {
        let numbered = steps
            .iter()
            .filter_map(|step| Row::of_step(job, step, clock));
        let rows = Row::of_main_step(job).into_iter().chain(numbered);
        rows.filter(|row| self.named.includes(row)).collect()
    }

    /// Cuts the rows' times to the period, for `--truncate`.
    pub fn truncate(&self, rows: Vec<Row>, clock: &Clock) -> Vec<Row> {
        let until = self.until.map_or(clock.now, |until| until.min(clock.now));
        rows.into_iter()
            .filter_map(|row| row.truncated(self.since, until))
            .collect()
    }

    /// Fetches the selected jobs, in the order of their ids.
    pub async fn fetch(&self, client: &Client, context: &Context) -> anyhow::Result<Vec<JobView>> {
        // The head's clock may differ, so it is asked for a little more.
        const MARGIN_S: i64 = 3600;
        let ended_within_s = self.since.map(|since| {
            (context.clock.now.duration_since(since).as_secs() + MARGIN_S).clamp(0, u32::MAX.into())
        });
        let query = JobQuery {
            filter: self.filter.clone(),
            ended_within_s,
        };
        let mut jobs = client.jobs(&query).await?;
        jobs.retain(|job| !self.runs(job).is_empty());
        jobs.retain(|job| self.bounds.include(job, context));
        filter::narrow_arrays(&mut jobs, &self.filter.ids);
        jobs.sort_by_cached_key(|job| {
            (
                job.label().id,
                job.label().tasks.and_then(|tasks| tasks.first()),
            )
        });
        Ok(jobs)
    }
}
