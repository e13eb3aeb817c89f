//! Decides which of a job's events call for mail, and drafts that mail.

use turno_model::accounting::Explanation;
use turno_model::array::Indices;
use turno_model::ids::JobSelector;
use turno_model::job::{JobEvent, StateName};
use turno_model::spec::{MailType, Spec};
use turno_model::text;
use turno_model::view::JobView;
use turno_slurm::{hostlist, squeue, time, values};

use super::thread::Topic;
use super::{Block, Composer, MailDraft, Tone};
use crate::i18n::{Translator, phrase, translate};
use crate::why;

/// A longer list of failed tasks is left out of a mail.
const TASK_LIST_BYTES_MAX: usize = 2000;

/// Returns whether the job's owner is mailed about an event. `states` are those that the job, or
/// the array's tasks, are in after it.
pub fn is_wanted<'a>(
    spec: &Spec,
    event: JobEvent,
    states: impl IntoIterator<Item = &'a str>,
) -> bool {
    let wants = |kind| spec.mail_on.contains(&kind);
    let wants_end = |state: &str| {
        wants(MailType::End)
            || (wants(MailType::Fail) && state != StateName::Completed.as_str())
            || (wants(MailType::TimeLimit) && state == StateName::Timeout.as_str())
    };
    let is_per_array = spec.array.is_some() && !wants(MailType::ArrayTasks);

    match event {
        JobEvent::Began | JobEvent::ArrayBegan => {
            wants(MailType::Begin) && is_per_array == (event == JobEvent::ArrayBegan)
        }
        JobEvent::Ended | JobEvent::ArrayEnded => {
            is_per_array == (event == JobEvent::ArrayEnded) && states.into_iter().any(wants_end)
        }
        JobEvent::Requeued => wants(MailType::Requeue) && !is_per_array,
        // If the job is cancelled for its failed dependency, the mail about its end says so.
        JobEvent::DependencyUnsatisfiable => {
            !(spec.cancel_if_unsatisfiable && wants_end(StateName::Cancelled.as_str()))
        }
        JobEvent::TimeUsed(_) | JobEvent::NodeSilent | JobEvent::Unattended => true,
    }
}

/// The last lines of a job's files, with secrets masked.
#[derive(Default)]
pub struct OutputTails {
    pub output: Option<String>,
    pub errors: Option<String>,
}

/// Everything that the mail about one event is made from.
pub struct JobMailFacts {
    pub event: JobEvent,
    /// The job, or for an array's end the task that best represents it.
    pub job: JobView,
    pub outcome: Option<Explanation>,
    pub dependency: Option<String>,
    pub tails: OutputTails,
    /// For an array's events, its number of tasks in each state.
    pub task_counts: Vec<(String, i64)>,
    /// For an array's events, the tasks that did not complete.
    pub failed_tasks: Option<Indices>,
}

/// Returns the one-line description of an event. `state` is the job's state, or an array's counts
/// of tasks.
pub fn headline(tr: Translator, event: JobEvent, job: &JobView, state: &str) -> String {
    let id = job.label();
    let name = text::shorten(&job.name, 100);
    match event {
        JobEvent::Began => translate!(tr, "job-began", id, name),
        JobEvent::TimeUsed(percent) => translate!(tr, "job-time-used", id, name, percent),
        JobEvent::Requeued => translate!(tr, "job-requeued", id, name),
        JobEvent::DependencyUnsatisfiable => translate!(tr, "job-disappointed", id, name),
        JobEvent::NodeSilent => translate!(tr, "job-node-silent", id, name),
        JobEvent::Unattended => translate!(tr, "job-unattended", id, name),
        JobEvent::Ended => translate!(tr, "job-ended", id, name, state),
        JobEvent::ArrayBegan => translate!(tr, "array-began", id = id.id, name),
        JobEvent::ArrayEnded => translate!(tr, "array-ended", id = id.id, name, state),
    }
}

/// Returns a text such as `3 COMPLETED, 1 FAILED`.
pub fn describe_counts(tr: Translator, task_counts: &[(String, i64)]) -> String {
    task_counts
        .iter()
        .map(|(state, count)| translate!(tr, "tasks-in-state", count, state = tr.state_name(state)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Translates the labels of facts, and leaves out those without a value.
fn fact_table<const N: usize>(
    tr: Translator,
    facts: [(&'static str, Option<String>); N],
) -> Vec<(String, String)> {
    let mut table = Vec::new();
    for (label, value) in facts {
        if let Some(value) = value {
            table.push((translate!(tr, label), text::printable(&value).into_owned()));
        }
    }
    table
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}", 100.0 * part / whole.max(1.0))
}

fn describe_peak(tr: Translator, peak_kib: u64, whole_mib: u64) -> String {
    let percent = percent(peak_kib as f64 / 1024.0, whole_mib as f64);
    let peak = tr.number(&text::size((peak_kib as usize).saturating_mul(1024)));
    let whole = values::memory(whole_mib);
    translate!(tr, "share-at-peak", percent, peak, whole)
}

/// Returns labels and values that show how well a job used its CPUs, memory and GPUs.
pub fn efficiency(tr: Translator, job: &JobView) -> Vec<(String, String)> {
    let size = job.size();
    let mut facts = Vec::new();
    let mut add = |label, value: String| {
        facts.push((translate!(tr, label), text::printable(&value).into_owned()))
    };

    if let Some(usage) = job.total_usage() {
        let run_ms = match (job.started, job.ended) {
            (Some(started), Some(ended)) => ended.duration_since(started).as_millis(),
            _ => 0,
        };
        let percent = percent(usage.cpu_ms() as f64, run_ms as f64 * f64::from(size.cpus));
        let whole = translate!(tr, "count-cpus", count = size.cpus);
        add("fact-cpu", translate!(tr, "share-of", percent, whole));

        let node_mib = size.memory_mib / u64::from(size.nodes);
        add(
            "fact-memory",
            describe_peak(tr, usage.peak_memory_kib, node_mib),
        );
    }
    if let Some(gpu) = &job.gpu_use {
        if gpu.samples > 0 {
            let percent = percent(gpu.busy_percent, 100.0);
            let whole = match job.gpu_share() {
                Some(share) => translate!(
                    tr,
                    "gpu-part",
                    shards = share.shards,
                    all = share.shards_per_gpu
                ),
                None => translate!(tr, "count-gpus", count = size.gpus),
            };
            add("fact-gpu", translate!(tr, "share-of", percent, whole));
        }
        if gpu.memory_mib > 0 {
            let peak_kib = gpu.peak_memory_mib.saturating_mul(1024);
            add(
                "fact-gpu-memory",
                describe_peak(tr, peak_kib, gpu.memory_mib),
            );
        }
    }
    facts
}

fn is_array_event(event: JobEvent) -> bool {
    matches!(event, JobEvent::ArrayBegan | JobEvent::ArrayEnded)
}

fn tone_of(event: JobEvent, job: &JobView) -> Tone {
    match event {
        JobEvent::Ended | JobEvent::ArrayEnded if job.state == StateName::Completed => Tone::Good,
        JobEvent::Ended | JobEvent::ArrayEnded | JobEvent::DependencyUnsatisfiable => Tone::Bad,
        _ => Tone::Neutral,
    }
}

/// The sentences of a job's mail: what happened, and what to do next.
#[derive(Default)]
struct Prose {
    sentences: Vec<String>,
    next_steps: Vec<String>,
}

impl JobMailFacts {
    /// Returns how commands name the job, or the whole array for an event of an array.
    fn selector(&self) -> JobSelector {
        if is_array_event(self.event) {
            self.job.label().id.into()
        } else {
            self.job.label()
        }
    }

    /// Returns the job's state, or the number of tasks in each state for an event of an array.
    fn state(&self, tr: Translator) -> String {
        if is_array_event(self.event) {
            describe_counts(tr, &self.task_counts)
        } else {
            tr.state_name(self.job.state.as_str())
        }
    }
}

impl Composer {
    /// Returns the table of a job's facts. Without `shows_end`, it has only what was known when the
    /// job started.
    fn job_facts(&self, tr: Translator, job: &JobView, shows_end: bool) -> Block {
        let mut output = None;
        let mut errors = None;
        if job.started.is_some()
            && let Some(details) = &job.details
        {
            output = details.output.as_ref().map(ToString::to_string);
            if details.error != details.output {
                errors = details.error.as_ref().map(ToString::to_string);
            }
        }

        let mut state = None;
        let mut ended = None;
        if shows_end {
            state = Some(tr.state_name(job.state.as_str()));
            ended = job.ended.map(|at| self.date(at));
        }

        let has_run = shows_end && job.started.is_some();
        let mut exit_code = None;
        let mut signal = None;
        if has_run {
            match job.signal {
                Some(number) => signal = Some(number.to_string()),
                None => exit_code = job.exit_code.map(|code| code.to_string()),
            }
        }

        let restarts = (job.restarts > 0).then(|| job.restarts.to_string());
        let partition = job.partition.as_ref().map(ToString::to_string);
        let nodes = job.started.map(|_| hostlist::fold(job.nodes()));
        let facts = [
            ("fact-job", Some(job.label().to_string())),
            ("fact-name", Some(job.name.clone())),
            ("fact-state", state),
            ("fact-exit-code", exit_code),
            ("fact-signal", signal),
            ("fact-submitted", Some(self.date(job.submitted))),
            ("fact-started", job.started.map(|at| self.date(at))),
            ("fact-ended", ended),
            ("fact-run-time", has_run.then(|| time::long(job.elapsed_s))),
            ("fact-time-limit", job.time_limit_s.map(time::long)),
            ("fact-restarts", restarts),
            ("fact-partition", partition),
            ("fact-nodes", nodes),
            ("fact-output", output),
            ("fact-errors", errors),
        ];
        let mut table = fact_table(tr, facts);
        if has_run {
            table.extend(efficiency(tr, job));
        }
        Block::Facts(table)
    }

    fn array_facts(&self, tr: Translator, news: &JobMailFacts) -> Block {
        let tasks: i64 = news.task_counts.iter().map(|(_, count)| count).sum();
        let facts = [
            ("fact-tasks", Some(tasks.to_string())),
            ("fact-submitted", Some(self.date(news.job.submitted))),
        ];
        Block::Facts(fact_table(tr, facts))
    }

    /// Returns the explanation of the job's outcome, followed by what the event adds to it.
    fn prose(&self, tr: Translator, news: &JobMailFacts) -> Prose {
        let job = &news.job;
        let id = news.selector();
        let mut prose = Prose::default();
        let Prose {
            sentences,
            next_steps,
        } = &mut prose;
        if let Some(outcome) = &news.outcome {
            sentences.clone_from(&outcome.sentences);
            next_steps.clone_from(&outcome.next_steps);
        }

        match news.event {
            JobEvent::Began | JobEvent::Ended | JobEvent::NodeSilent => {}
            JobEvent::Unattended => {
                sentences.push(translate!(tr, "about-unattended"));
                next_steps.push(translate!(tr, "next-unattended", id));
            }
            JobEvent::TimeUsed(_) => {
                if job.state.is_live()
                    && let Some(end) = squeue::end(job)
                {
                    sentences.push(translate!(tr, "about-time-used", end = self.date(end)));
                }
            }
            JobEvent::Requeued => {
                let because = why::because(tr, why::cause_of(job));
                sentences.push(translate!(
                    tr,
                    "about-requeue",
                    state = news.state(tr),
                    because
                ));
            }
            JobEvent::DependencyUnsatisfiable => {
                if let Some(dependency) = &news.dependency {
                    sentences.push(translate!(tr, "about-dependency", dependency));
                }
                if job.state.is_live() {
                    next_steps.push(translate!(tr, "next-dependency", id));
                }
            }
            JobEvent::ArrayBegan | JobEvent::ArrayEnded => {
                if let Some(failed) = &news.failed_tasks {
                    let tasks = failed.to_string();
                    if (1..TASK_LIST_BYTES_MAX).contains(&tasks.len()) {
                        next_steps.push(translate!(tr, "next-failed-tasks", tasks));
                    }
                }
                next_steps.push(translate!(tr, "next-list-tasks", id));
            }
        }
        prose
    }

    /// Returns the blocks between a job mail's title and the ends of the job's files.
    fn main_blocks(&self, tr: Translator, news: &JobMailFacts) -> Vec<Block> {
        let JobMailFacts { event, job, .. } = news;
        let is_array = is_array_event(*event);
        let shows_task = *event == JobEvent::ArrayEnded && job.started.is_some();
        let prose = self.prose(tr, news);
        let mut blocks = Vec::new();

        if is_array {
            blocks.push(self.array_facts(tr, news));
        }
        if shows_task {
            let heading = match job.state {
                StateName::Completed => "heading-some-task",
                _ => "heading-failed-task",
            };
            blocks.push(Block::Heading(translate!(tr, heading)));
        }
        if !prose.sentences.is_empty() {
            blocks.push(Block::Text(prose.sentences.join("\n")));
        }
        if !is_array || shows_task {
            let shows_end = matches!(
                event,
                JobEvent::Ended | JobEvent::ArrayEnded | JobEvent::Requeued
            );
            blocks.push(self.job_facts(tr, job, shows_end));
        }
        if !prose.next_steps.is_empty() {
            blocks.push(Block::Heading(translate!(tr, "heading-next")));
            blocks.push(Block::List(prose.next_steps));
        }
        blocks
    }

    /// Drafts the mail about one event of a job or an array.
    pub fn job_mail(&self, tr: Translator, news: JobMailFacts) -> MailDraft {
        let job = &news.job;
        let id = news.selector();
        let subject = headline(tr, news.event, job, &news.state(tr));

        let mut blocks = vec![Block::Title(subject.clone())];
        blocks.extend(self.main_blocks(tr, &news));
        for (heading, tail) in [
            ("heading-output", news.tails.output),
            ("heading-errors", news.tails.errors),
        ] {
            if let Some(tail) = tail {
                blocks.push(Block::Heading(translate!(tr, heading)));
                blocks.push(Block::Verbatim(tail));
            }
        }
        if let Some(link) = self.page(&id.page_path()) {
            blocks.push(link);
        }
        let help = if self.takes_replies {
            "help-by-reply"
        } else {
            "help-by-command"
        };
        blocks.push(Block::Footer(translate!(tr, help, id)));

        let (kind, topic) = if is_array_event(news.event) {
            ("array", Topic::Job(job.label().id))
        } else {
            ("job", Topic::Job(job.id))
        };
        MailDraft {
            tone: tone_of(news.event, job),
            data: serde_json::json!(job),
            ..MailDraft::new(kind, tr, topic, subject, blocks)
        }
    }
}

/// A group of events that a digest's summary counts together.
#[derive(PartialEq)]
enum DigestGroup<'a> {
    /// The events that the message with this id counts.
    Message(&'static str),
    /// The jobs that ended in this state.
    Ended(&'a str),
}

/// Returns a summary such as `2 starts, 3 FAILED`.
fn digest_summary(tr: Translator, counts: &[(JobEvent, String, i64)]) -> String {
    let mut totals: Vec<(DigestGroup, i64)> = Vec::new();
    for (event, state, count) in counts {
        let group = match event {
            JobEvent::Began | JobEvent::ArrayBegan => DigestGroup::Message("digest-began"),
            JobEvent::Requeued => DigestGroup::Message("digest-requeued"),
            JobEvent::TimeUsed(_) | JobEvent::DependencyUnsatisfiable | JobEvent::Unattended => {
                DigestGroup::Message("digest-warned")
            }
            JobEvent::NodeSilent => DigestGroup::Message("digest-node-silent"),
            JobEvent::Ended | JobEvent::ArrayEnded => DigestGroup::Ended(state),
        };
        match totals.iter_mut().find(|(known, _)| *known == group) {
            Some((_, total)) => *total += count,
            None => totals.push((group, *count)),
        }
    }

    let mut parts = Vec::new();
    for (group, count) in totals {
        parts.push(match group {
            DigestGroup::Message(id) => translate!(tr, id, count),
            DigestGroup::Ended(state) => format!("{count} {state}"),
        });
    }
    parts.join(", ")
}

/// Drafts one mail about many events. `counts` covers every event, and `headlines` some or all.
pub fn digest(
    tr: Translator,
    counts: &[(JobEvent, String, i64)],
    headlines: Vec<String>,
) -> MailDraft {
    let count: i64 = counts.iter().map(|(.., count)| count).sum();
    let phrase = phrase!("digest", count, summary = digest_summary(tr, counts));
    let subject = tr.subject(&phrase);
    let unlisted = count - headlines.len() as i64;

    let mut blocks = vec![
        Block::Title(subject.clone()),
        Block::Text(tr.translate(&phrase)),
        Block::List(headlines),
    ];
    if unlisted > 0 {
        blocks.push(Block::Text(translate!(tr, "digest-more", count = unlisted)));
    }
    if counts
        .iter()
        .any(|(event, ..)| *event == JobEvent::NodeSilent)
    {
        blocks.push(Block::Text(translate!(tr, "digest-about-silence")));
    }
    blocks.push(Block::Footer(translate!(tr, "digest-help")));
    MailDraft::new("digest", tr, Topic::Other, subject, blocks)
}
