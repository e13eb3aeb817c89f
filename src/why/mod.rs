//! Puts a job's state into plain sentences, with a next step.
//!
//! For a waiting job it only words the scheduler's own diagnosis, and decides nothing.

mod ended;
mod pending;

use jiff::Timestamp;

use crate::model::accounting::Explanation;
use crate::model::config::Config;
use crate::model::ids::JobSelector;
use crate::model::job::{Eviction, StateName};
use crate::model::spec::Warning;
use crate::model::text::count;
use crate::model::view::{JobView, NodeView};
use crate::sched::Diagnosis;
use crate::slurm::time::{self, Clock};
use crate::slurm::{hostlist, squeue, values};
use crate::words::{Words, say};

pub use self::ended::because;

/// All that is known of one job.
pub struct Case<'a> {
    /// As the one who asks may see it.
    pub job: &'a JobView,
    pub diagnosis: Option<Diagnosis>,
    pub asked: &'a JobSelector,
    pub eviction: Option<Eviction>,
    pub warning: Option<Warning>,
    /// If a whole array is asked about, its number of tasks in each state.
    pub task_counts: Vec<(String, i64)>,
    pub config: &'a Config,
    /// Only for a job that has ended.
    pub nodes: Vec<NodeView>,
    pub clock: &'a Clock,
    /// Only how a job ended is said in them. The rest is in English.
    pub words: Words<'a>,
}

impl Explanation {
    fn say(&mut self, sentence: impl Into<String>) {
        self.sentences.push(sentence.into());
    }

    fn advise(&mut self, step: impl Into<String>) {
        self.next_steps.push(step.into());
    }
}

/// `a`, `a and b`, or `a, b and c`.
fn list(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        only => only.unwrap_or_default(),
    }
}

/// `45 seconds`, `12 minutes`, `3 hours 5 minutes` or `2 days 4 hours`.
fn span(seconds: u64) -> String {
    let minutes = (seconds + 30) / 60;
    let two = |(major, unit), (minor, part)| match minor {
        0 => count(major, unit),
        _ => format!("{} {}", count(major, unit), count(minor, part)),
    };
    match minutes {
        _ if seconds == 0 => "less than a second".to_owned(),
        _ if seconds < 100 => count(seconds, "second"),
        ..60 => count(minutes, "minute"),
        60..2880 => two((minutes / 60, "hour"), (minutes % 60, "minute")),
        _ => two((minutes / 1440, "day"), (minutes % 1440 / 60, "hour")),
    }
}

impl Case<'_> {
    fn blank(&self) -> Explanation {
        let job = self.job;
        let (sentences, next_steps, would_start_with) = Default::default();
        Explanation {
            id: job.id,
            state: job.state,
            reason: job.reason,
            sentences,
            next_steps,
            jobs_ahead: None,
            estimate: None,
            would_start_with,
        }
    }

    /// For an ended job's mail, which gives the figures itself.
    pub fn outcome(&self) -> Explanation {
        let mut answer = self.blank();
        self.explain_outcome(&mut answer);
        if self.job.state == StateName::Completed {
            answer.sentences.clear();
            answer.next_steps.retain(|step| *step != say!(self.words, "next-nothing"));
        }
        self.judge_gpus(&mut answer);
        answer
    }

    pub fn explain(&self) -> Explanation {
        let (job, mut answer) = (self.job, self.blank());
        if self.task_counts.iter().map(|(_, tasks)| tasks).sum::<i64>() > 1 {
            let counts = self.task_counts.iter().map(|(state, tasks)| format!("{tasks} {state}"));
            answer.say(format!("The tasks of array {} are {}.", job.label().id, list(counts.collect())));
        }
        match &self.diagnosis {
            Some(diagnosis) => self.explain_wait(diagnosis, &mut answer),
            None if job.state.is_live() => self.explain_run(&mut answer),
            None => self.explain_end(&mut answer),
        }
        self.explain_gpus(&mut answer);
        if let Some(last) = job.earlier_runs.last() {
            let how = match last.state {
                StateName::Preempted => "was preempted",
                StateName::NodeFail => "lost its node",
                _ => "was requeued",
            };
            let (restarts, ran) = (count(job.restarts, "time"), span(time::seconds_between(last.started, last.ended)));
            answer
                .say(format!("It has gone back to the queue {restarts}; its last run before that {how} after {ran}."));
        }
        answer
    }

    /// For a command that acts on just what was asked about, as a shell takes it.
    fn id(&self) -> String {
        let label = self.job.label();
        let tasks = label.tasks.as_ref().map_or(1, |tasks| tasks.len());
        let live =
            self.task_counts.iter().filter(|(state, _)| StateName::LIVE.iter().any(|name| name.as_str() == state));
        let named = match &self.asked.tasks {
            _ if tasks == 1 => label,
            Some(asked) => JobSelector { tasks: label.tasks.map(|mut tasks| tasks.take(asked)), ..label },
            None if live.map(|(_, tasks)| tasks).sum::<i64>() == i64::from(tasks) => label.id.into(),
            None => label,
        };
        Some(named.to_string()).filter(|text| !text.contains('[')).unwrap_or_else(|| format!("'{named}'"))
    }

    fn date(&self, moment: Timestamp) -> String {
        self.clock.zone.to_datetime(moment).strftime("%Y-%m-%d %H:%M").to_string()
    }

    /// A moment to come, with how far off it is.
    fn when(&self, moment: Timestamp) -> String {
        format!("{} (in {})", self.date(moment), span(time::seconds_between(self.clock.now, moment)))
    }

    fn explain_gpus(&self, answer: &mut Explanation) {
        let Some(gpu) = &self.job.gpu_use else { return };
        let (gpus, tense) =
            (self.job.size().gpus, if self.job.state.is_live() { "So far it has kept" } else { "It kept" });
        let memory = (gpu.memory_mib > 0).then(|| {
            let (peak, whole) = (values::memory(gpu.peak_memory_mib), values::memory(gpu.memory_mib));
            format!(", and used up to {peak} of {} {whole} of memory", if gpus == 1 { "its" } else { "one's" })
        });
        if gpu.samples > 0 {
            let whose = if gpus == 1 { "its GPU".to_owned() } else { format!("its {gpus} GPUs") };
            answer.say(format!("{tense} {whose} {:.0}% busy{}.", gpu.busy_percent, memory.unwrap_or_default()));
        }
        if gpu.idle_s >= 60 && self.job.state.is_live() {
            answer.say(format!("One has been idle for the last {}.", span(gpu.idle_s)));
        }
        self.judge_gpus(answer);
    }

    fn judge_gpus(&self, answer: &mut Explanation) {
        /// A minute's worth, at the usual period. Loading data can take that long.
        const TELLING_SAMPLES: u64 = 30;
        let Some(gpu) = &self.job.gpu_use else { return };
        if let Some(fault) = &gpu.fault {
            answer.say(say!(self.words, "why-gpu-fault", fault));
            answer.advise(say!(self.words, "next-gpu-fault"));
        } else if gpu.samples >= TELLING_SAMPLES * u64::from(self.job.size().gpus) && gpu.busy_percent < 10.0 {
            answer.advise(say!(self.words, "next-gpu-idle"));
        }
    }

    fn explain_run(&self, answer: &mut Explanation) {
        let (job, id) = (self.job, self.id());
        let (nodes, ran) = (hostlist::fold(job.nodes()), span(job.elapsed_s));
        answer.say(format!("Job {id} has been running on {nodes} for {ran}."));
        match (&job.cancelled_by, &self.eviction, squeue::end(job).zip(job.time_limit_s)) {
            (Some(by), ..) => answer.say(format!("{by} has cancelled it, and its processes are being stopped.")),
            (_, Some(eviction), _) => {
                let fate = if job.requeue { "go back to the queue" } else { "end, since it may not be requeued" };
                answer.say(format!("It is being stopped because {}. It will then {fate}.", eviction.cause));
            }
            _ if job.state == StateName::Completing => {
                answer.say("Its script has ended, and its steps are being stopped.")
            }
            (.., Some((end, limit))) => {
                answer.say(format!("Its limit of {} runs out at {}.", time::long(limit), self.when(end)))
            }
            _ => answer.say("It has no time limit."),
        }
        if !job.attached {
            answer.advise(format!("Follow its output: turno logs -f {id}"));
        }
    }
}
