//! A job, a run or a step as one line of a listing.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Serialize;
use turno_model::job::StateName;
use turno_model::live_usage::LiveStep;
use turno_model::outcome::Usage;
use turno_model::request::NodeShare;
use turno_model::step::{StepRecord, StepShare};
use turno_model::task_usage::{TaskStats, TaskUsage};
use turno_model::view::{EarlierRun, JobView};

use crate::context::Context;
use crate::time::Clock;
use crate::{squeue, time};

/// One line of `sacct`: a job, one of its earlier runs, or one of its steps.
#[derive(Clone, Serialize)]
pub struct Row {
    /// The job. For a run or a step, its fields are replaced by those of the run or step.
    #[serde(flatten)]
    pub job: JobView,
    /// The step's number, or `batch`.
    pub step: Option<String>,
    /// Whether the row shows the memory used. A step does, and a job only if its steps are hidden.
    #[serde(skip)]
    pub shows_memory: bool,
    /// What a running step has used so far, for `sstat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<LiveStep>,
}

impl Row {
    /// Returns the row of the job itself, with the usage of all its steps.
    pub fn of_job(job: &JobView, shows_memory: bool) -> Self {
        Self {
            job: JobView {
                usage: job.total_usage(),
                ..job.clone()
            },
            step: None,
            shows_memory,
            live: None,
        }
    }

    /// Returns the job as it was at the end of a run after which it was requeued.
    pub fn job_in_run(job: &JobView, run: &EarlierRun) -> JobView {
        JobView {
            state: run.state,
            partition: Some(run.partition.clone()),
            shares: run.shares.clone(),
            started: Some(run.started),
            ended: Some(run.ended),
            elapsed_s: time::seconds_between(run.started, run.ended)
                .saturating_sub(run.suspended_s),
            reason: None,
            ending: None,
            exit_code: None,
            signal: None,
            cancelled_by: None,
            usage: run.usage,
            steps_usage: run.steps_usage,
            suspended_s: run.suspended_s,
            suspended_since: None,
            task_usage: None,
            steps_status: 0,
            ..job.clone()
        }
    }

    /// Returns the row of the batch script, or of the program of a job that `srun` submitted.
    /// There is none if the job has not started or is only an allocation.
    pub fn of_main_step(job: &JobView) -> Option<Self> {
        if job.allocation_only {
            return None;
        }
        Self::on_first_node(job)
    }

    /// Returns the row of a step with one task on the job's first node.
    fn on_first_node(job: &JobView) -> Option<Self> {
        let here = NodeShare {
            tasks: 1,
            ..job.shares.first()?.clone()
        };
        let (step, name) = if job.attached {
            ("0", job.name.as_str())
        } else {
            ("batch", "batch")
        };
        let state = match job.state {
            StateName::Timeout
            | StateName::Preempted
            | StateName::NodeFail
            | StateName::Requeued => StateName::Cancelled,
            state => state,
        };
        let mut job = JobView {
            billing: 0.0,
            name: name.to_owned(),
            state,
            shares: vec![here],
            submitted: job.started?,
            eligible: job.started,
            time_limit_s: None,
            cancelled_by: None,
            ..job.clone()
        };
        job.request.licenses.clear();
        Some(Self {
            job,
            step: Some(step.to_owned()),
            shows_memory: true,
            live: None,
        })
    }

    /// Returns the row of a numbered step, or `None` if the job has no nodes.
    pub fn of_step(job: &JobView, step: &StepRecord, clock: &Clock) -> Option<Self> {
        let node_share = |part: &StepShare| {
            let mut share = job.shares.get(part.node as usize)?.clone();
            share.tasks = part.tasks;
            share.cpus = part.cpus;
            if let Some(gpus) = &part.gpus {
                share.gpus.truncate(gpus.len());
                if gpus.is_empty() {
                    share.gpu_share = None;
                }
            }
            Some(share)
        };

        let mut row = Self::on_first_node(job)?;
        row.step = Some(step.number.to_string());
        let view = &mut row.job;
        if step.layout.is_empty() {
            view.shares[0].cpus = step.cpus;
        } else {
            view.shares = step.layout.iter().filter_map(node_share).collect();
        }

        let outcome = step.outcome.as_ref();
        view.name = step.name.clone();
        let live_state = if job.suspended_since.is_some() {
            StateName::Suspended
        } else {
            StateName::Running
        };
        view.state = outcome.map_or(live_state, |outcome| outcome.state_name());
        view.exit_code = outcome.map(|outcome| outcome.exit_code);
        view.signal = outcome.map(|outcome| outcome.signal);
        view.submitted = step.started;
        view.eligible = Some(step.started);
        view.started = Some(step.started);
        view.time_limit_s = step.time_limit_s;
        view.ended = step.ended;
        view.usage = outcome.and_then(|outcome| outcome.usage);
        view.task_usage = outcome.and_then(|outcome| outcome.task_usage.clone());

        let until = step.ended.unwrap_or(clock.now);
        let since = job.suspended_since.filter(|_| step.ended.is_none());
        view.suspended_s =
            step.suspended_ms / 1000 + since.map_or(0, |since| time::seconds_between(since, until));
        view.elapsed_s =
            time::seconds_between(step.started, until).saturating_sub(view.suspended_s);
        Some(row)
    }

    /// Cuts the row's start, end and elapsed time to a period, for `--truncate`. Returns `None` if
    /// the row is a step that lies outside the period.
    pub fn truncated(mut self, since: Option<Timestamp>, until: Timestamp) -> Option<Self> {
        let job = &mut self.job;
        let Some(started) = job.started else {
            return Some(self);
        };
        let start = since.map_or(started, |since| started.max(since));
        let end = job.ended.map_or(until, |ended| ended.min(until));
        if self.step.is_some() && end.as_second() < start.as_second() {
            return None;
        }

        if start != started || Some(end) != job.ended {
            job.elapsed_s = (end.as_second() - start.as_second()).max(0) as u64;
        }
        job.started = Some(start.min(end));
        job.ended = Some(end);
        Some(self)
    }

    /// Returns the id that users see, like `12`, `12_3.batch` or `12.0`.
    pub fn label(&self, context: &Context) -> String {
        self.with_step(squeue::label(&self.job, context))
    }

    /// Returns the id with the job's own number, also for a task of an array.
    pub fn raw_id(&self) -> String {
        self.with_step(self.job.id.to_string())
    }

    fn with_step(&self, job_id: String) -> String {
        match &self.step {
            Some(step) => format!("{job_id}.{step}"),
            None => job_id,
        }
    }

    /// Returns a cell of measured usage, which is empty unless the row shows memory.
    pub(super) fn usage_cell(&self, text: impl FnOnce(Usage) -> String) -> String {
        match self.job.usage {
            Some(usage) if self.shows_memory => text(usage),
            _ => String::new(),
        }
    }

    /// Returns what the row's tasks have used, if that is known and shown.
    pub(super) fn task_stats(&self) -> Option<Cow<'_, TaskStats>> {
        let job = &self.job;
        if let Some(live) = &self.live {
            return Some(Cow::Borrowed(&live.tasks));
        }
        // A job's row has no figures for the tasks of its numbered steps.
        if !self.shows_memory || (self.step.is_none() && job.steps > 0) {
            return None;
        }
        if let Some(stats) = &job.task_usage {
            return Some(Cow::Borrowed(stats));
        }

        // Of a guest, and of a step on an older worker, only the sums are known.
        let only_task = TaskUsage {
            rank: 0,
            node: 0,
            used: job.usage.filter(|_| job.size().tasks == 1)?.into(),
        };
        Some(Cow::Owned(TaskStats::of(vec![only_task])))
    }
}
