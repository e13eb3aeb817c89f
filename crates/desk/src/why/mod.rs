//! Explains a job's state in plain sentences, with advice on what to do next.
//!
//! For a pending job it only describes the scheduler's diagnosis, and decides nothing itself.
//! `pending`, `queue_position` and `pilots` cover pending jobs, `outage` jobs on silent nodes, and
//! `ended` jobs that have ended. `array` adds what concerns a whole array.

mod array;
mod ended;
mod outage;
mod pending;
mod pilots;
mod queue_position;

use jiff::Timestamp;
use turno_model::accounting::Explanation;
use turno_model::config::Config;
use turno_model::ids::{JobSelector, NodeName};
use turno_model::image::PullProgress;
use turno_model::job::{Eviction, Hold, StateName};
use turno_model::next_action::NextAction;
use turno_model::outcome::Usage;
use turno_model::spec::Warning;
use turno_model::submission::JobChange;
use turno_model::text;
use turno_model::view::{JobView, NodeView};
use turno_sched::Diagnosis;
use turno_slurm::time::Clock;
use turno_slurm::{hostlist, squeue, time, values};

pub use self::array::UnfinishedTasks;
pub(crate) use self::ended::{because, cause_of};
use crate::i18n::{Translator, Wording, translate};

/// Returns the action that applies a change to the job.
fn update(change: JobChange) -> NextAction {
    NextAction::Update {
        change: Box::new(change),
    }
}

/// Everything that is known about one job, from which its explanation is written.
pub struct JobExplainer<'a> {
    /// The job, with only what the person who asks may see.
    pub job: &'a JobView,
    /// The scheduler's diagnosis, if the job is pending.
    pub diagnosis: Option<Diagnosis>,
    /// The job or tasks that were asked about.
    pub asked: &'a JobSelector,
    /// Why the job is being stopped, if it is.
    pub eviction: Option<Eviction>,
    /// Those of a running job's nodes whose worker is not connected.
    pub absent_nodes: Vec<NodeName>,
    /// The signal that the job asked to get before its time limit.
    pub warning: Option<Warning>,
    pub hold: Option<Hold>,
    /// If a whole array is asked about, its number of tasks in each state.
    pub task_counts: Vec<(String, i64)>,
    /// If a whole array is asked about, its tasks that did not complete.
    pub unfinished_tasks: Option<UnfinishedTasks>,
    /// What a running job has used, if its nodes have measured that.
    pub used_so_far: Option<Usage>,
    pub config: &'a Config,
    /// The cluster's nodes. It is empty for a pending job.
    pub nodes: Vec<NodeView>,
    pub clock: &'a Clock,
    pub translator: Translator<'a>,
}

impl JobExplainer<'_> {
    /// Formats a number with its noun. `id` is a message such as `count-cpus`.
    fn count(&self, id: &'static str, count: impl Into<u64>) -> String {
        translate!(self.translator, id, count = count.into())
    }

    /// Joins items as `a`, `a and b`, or `a, b and c`.
    fn list(&self, items: impl IntoIterator<Item = String>) -> String {
        let mut items: Vec<_> = items.into_iter().collect();
        match items.pop() {
            Some(last) if !items.is_empty() => {
                translate!(self.translator, "list-and", first = items.join(", "), last)
            }
            only => only.unwrap_or_default(),
        }
    }

    /// Formats a duration as `45 seconds`, `12 minutes`, `3 hours 5 minutes` or `2 days 4 hours`.
    fn span(&self, seconds: u64) -> String {
        if seconds == 0 {
            return translate!(self.translator, "span-instant");
        }
        if seconds < 100 {
            return self.count("count-seconds", seconds);
        }
        let minutes = (seconds + 30) / 60;
        let hours = minutes / 60;
        if hours == 0 {
            return self.count("count-minutes", minutes);
        }

        let (major, minor_id, minor) = if hours < 48 {
            (
                self.count("count-hours", hours),
                "count-minutes",
                minutes % 60,
            )
        } else {
            (
                self.count("count-days", hours / 24),
                "count-hours",
                hours % 24,
            )
        };
        if minor == 0 {
            major
        } else {
            format!("{major} {}", self.count(minor_id, minor))
        }
    }

    fn empty_explanation(&self) -> Explanation {
        let job = self.job;

        Explanation {
            id: job.id,
            state: job.state,
            reason: job.reason,
            sentences: Vec::new(),
            next_steps: Vec::new(),
            actions: Vec::new(),
            jobs_ahead: None,
            estimate: None,
            would_start_with: Vec::new(),
        }
    }

    /// Explains how the job ended, for its mail. It leaves out the figures that the mail has
    /// itself.
    pub fn outcome(&self) -> Explanation {
        let mut explanation = self.empty_explanation();
        self.explain_outcome(&mut explanation);
        if self.job.state == StateName::Completed {
            explanation.sentences.clear();
            explanation
                .next_steps
                .retain(|step| *step != translate!(self.translator, "next-nothing"));
        }
        self.explain_output_fault(&mut explanation);
        self.advise_on_gpus(&mut explanation);
        explanation
    }

    /// Explains the job's present state.
    pub fn explain(&self) -> Explanation {
        let mut explanation = self.empty_explanation();
        self.explain_task_counts(&mut explanation);
        match &self.diagnosis {
            Some(diagnosis) => self.explain_wait(diagnosis, &mut explanation),
            None if self.job.state.is_live() => self.explain_run(&mut explanation),
            None => self.explain_end(&mut explanation),
        }
        self.explain_output_fault(&mut explanation);
        self.explain_gpus(&mut explanation);
        self.explain_last_requeue(&mut explanation);
        self.advise_on_rerun(&mut explanation);
        explanation
    }

    fn explain_last_requeue(&self, explanation: &mut Explanation) {
        let Some(run) = self.job.earlier_runs.last() else {
            return;
        };
        let message = match run.state {
            StateName::Preempted => "why-rerun-preempted",
            StateName::NodeFail => "why-rerun-node",
            _ => "why-rerun-requeued",
        };
        let times = self.count("count-times", self.job.restarts);
        let ran = self.span(time::seconds_between(run.started, run.ended));
        explanation.add_sentence(translate!(self.translator, message, times, ran));

        let was_on_pilot = self
            .config
            .partitions
            .iter()
            .any(|partition| partition.name == run.partition && partition.slurm.is_some());
        if was_on_pilot
            && run.state == StateName::NodeFail
            && let Some(cause) = &run.cause
        {
            explanation.add_sentence(translate!(self.translator, "why-rerun-pilot", cause));
        }
    }

    /// Returns the job id for a command that acts on exactly what was asked about, quoted for a
    /// shell if necessary.
    fn id(&self) -> String {
        let id = self.selector().to_string();
        if id.contains('[') && self.translator.wording == Wording::Shell {
            format!("'{id}'")
        } else {
            id
        }
    }

    fn selector(&self) -> JobSelector {
        let mut label = self.job.label();
        let task_count = label.tasks.as_ref().map_or(1, |tasks| tasks.len());
        if task_count == 1 {
            return label;
        }
        if let Some(asked) = &self.asked.tasks {
            label.tasks = label.tasks.map(|mut tasks| tasks.remove_common(asked));
            return label;
        }

        // If these are all of the array's live tasks, the array's own id is enough.
        let live_count: i64 = self
            .task_counts
            .iter()
            .filter(|(state, _)| StateName::LIVE.iter().any(|name| name.as_str() == state))
            .map(|(_, tasks)| tasks)
            .sum();
        if live_count == i64::from(task_count) {
            label.id.into()
        } else {
            label
        }
    }

    fn date(&self, at: Timestamp) -> String {
        self.clock
            .zone
            .to_datetime(at)
            .strftime("%Y-%m-%d %H:%M")
            .to_string()
    }

    /// Formats a future time, with how far off it is.
    fn when(&self, at: Timestamp) -> String {
        let span = self.span(time::seconds_between(self.clock.now, at));
        translate!(self.translator, "moment-ahead", date = self.date(at), span)
    }

    fn explain_gpus(&self, explanation: &mut Explanation) {
        let Some(gpu) = &self.job.gpu_use else { return };
        let tr = self.translator;
        let count = self.job.size().gpus.max(1);
        let is_live = self.job.state.is_live();

        if gpu.samples > 0 {
            let mut memory = String::new();
            if gpu.memory_mib > 0 {
                let peak = values::memory(gpu.peak_memory_mib);
                let whole = values::memory(gpu.memory_mib);
                memory = translate!(tr, "gpus-memory", count, peak, whole);
            }
            let gpus = match self.job.gpu_share() {
                Some(share) => translate!(
                    tr,
                    "gpu-part-own",
                    shards = share.shards,
                    all = share.shards_per_gpu
                ),
                None => self.count("gpus-own", count),
            };
            let percent = format!("{:.0}", gpu.busy_percent);
            let message = if is_live {
                "why-gpus-so-far"
            } else {
                "why-gpus-kept"
            };
            explanation.add_sentence(translate!(tr, message, gpus, percent, memory));
        }
        if gpu.idle_s >= 60 && is_live {
            explanation.add_sentence(translate!(tr, "why-gpu-idle", span = self.span(gpu.idle_s)));
        }
        self.advise_on_gpus(explanation);
    }

    fn advise_on_gpus(&self, explanation: &mut Explanation) {
        /// A minute of samples for each GPU, at the usual period. Loading data can take that long.
        const SAMPLES_MIN: u64 = 30;
        let Some(gpu) = &self.job.gpu_use else { return };
        if let Some(fault) = &gpu.fault {
            explanation.add_sentence(translate!(self.translator, "why-gpu-fault", fault));
            explanation.offer(
                translate!(self.translator, "next-gpu-fault"),
                [NextAction::Rerun],
            );
            return;
        }
        let has_enough_samples =
            gpu.samples >= SAMPLES_MIN * u64::from(self.job.size().gpus.max(1));
        if has_enough_samples && gpu.busy_percent < 10.0 {
            explanation.add_next_step(translate!(self.translator, "next-gpu-idle"));
        }
    }

    fn explain_run(&self, explanation: &mut Explanation) {
        if !self.absent_nodes.is_empty() {
            self.explain_outage(explanation);
            return;
        }
        let tr = self.translator;
        let id = self.id();
        let nodes = hostlist::fold(self.job.nodes());
        let ran = self.span(self.job.elapsed_s);

        explanation.add_sentence(translate!(tr, "why-running", id, nodes, ran));
        self.explain_pull(explanation);
        explanation.add_sentence(self.describe_coming_end());
        if let Some(usage) = self.used_so_far {
            explanation.add_sentence(self.describe_use("why-use-so-far", usage));
        }
        self.explain_unresponsive_supervisor(explanation);
        if !self.job.attached && self.job.details.is_some() {
            explanation.offer(translate!(tr, "next-follow", id), [NextAction::SeeOutput]);
        }
    }

    /// Says how far the first of the job's pulls has come, if it has any.
    fn explain_pull(&self, explanation: &mut Explanation) {
        let details = self.job.details.as_ref();
        let Some(pull) = details.and_then(|details| details.image_pulls.first()) else {
            return;
        };
        let tr = self.translator;
        let node = pull.node.to_string();
        explanation.add_sentence(match pull.progress {
            PullProgress::Resolving => translate!(tr, "why-pull-resolving", node),
            PullProgress::Downloading {
                done_bytes,
                total_bytes,
            } => {
                let done = text::size(done_bytes as usize);
                let total = text::size(total_bytes as usize);
                translate!(tr, "why-pull-downloading", node, done, total)
            }
            PullProgress::Unpacking => translate!(tr, "why-pull-unpacking", node),
        });
        explanation.add_sentence(translate!(tr, "why-pull-is-free"));
    }

    /// Returns how many CPUs the job has kept busy on average.
    fn busy_cpus(&self, usage: Usage) -> f64 {
        usage.cpu_ms() as f64 / 1000.0 / self.job.elapsed_s.max(1) as f64
    }

    /// Compares the job's use of CPUs and memory with what it holds, in the words of `message`.
    fn describe_use(&self, message: &'static str, usage: Usage) -> String {
        let tr = self.translator;
        let size = self.job.size();
        let busy = tr.number(&format!("{:.1}", self.busy_cpus(usage)));
        let cpus = self.count("count-cpus", size.cpus);
        let peak = tr.number(&text::size(usage.peak_memory_kib as usize * 1024));
        let memory = values::memory(size.memory_mib);
        translate!(tr, message, busy, cpus, peak, memory)
    }

    /// Says what is stopping a running job, or else when its time runs out.
    fn describe_coming_end(&self) -> String {
        let job = self.job;
        let tr = self.translator;
        if let Some(by) = &job.cancelled_by {
            return translate!(tr, "why-being-cancelled", by);
        }
        if let Some(Eviction { cause, .. }) = &self.eviction {
            let message = if job.requeue {
                "why-being-requeued"
            } else {
                "why-being-evicted"
            };
            return translate!(tr, message, cause);
        }
        if job.state == StateName::Completing {
            return translate!(tr, "why-completing");
        }
        if job.state == StateName::Suspended {
            return translate!(tr, "why-suspended");
        }
        let (Some(end), Some(limit_s)) = (squeue::end(job), job.time_limit_s) else {
            return translate!(tr, "why-endless");
        };
        let limit = time::long(limit_s);
        translate!(tr, "why-runs-out", limit, when = self.when(end))
    }
}
