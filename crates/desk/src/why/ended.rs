//! Explains why a job ended, and what to ask for next time.

use nix::sys::signal::Signal;
use turno_model::accounting::Explanation;
use turno_model::app::IDLE_CAUSE;
use turno_model::audit::SYSTEM_ACTOR;
use turno_model::config::PartitionConfig;
use turno_model::next_action::NextAction;
use turno_model::outcome::{Ending, OutputFault};
use turno_model::submission::BUILD_FAILED_CODE;
use turno_model::view::{JobView, Runtime};
use turno_sched::time_limit_in;
use turno_slurm::{hostlist, time, values};

use super::JobExplainer;
use crate::i18n::{Translator, translate};

/// A job that ran for less says too little about what it needs, and gets no advice on its size.
const ADVICE_RUN_S_MIN: u64 = 60;

/// Rounds a time up to whole minutes, or to whole hours from four hours on.
fn round_time(seconds: u64) -> u64 {
    seconds
        .max(1)
        .next_multiple_of(if seconds >= 4 * 3600 { 3600 } else { 60 })
}

/// Rounds memory up to a multiple of 64 MiB, or to whole GiB from one GiB on.
fn round_memory(mib: u64) -> u64 {
    mib.max(1)
        .next_multiple_of(if mib >= 1024 { 1024 } else { 64 })
}

/// Names a signal, and adds its usual meaning where there is one.
fn describe_signal(tr: Translator, number: u8) -> String {
    let Ok(name) = Signal::try_from(i32::from(number)) else {
        return translate!(tr, "signal-numbered", number);
    };
    let signal = translate!(tr, "signal-named", number, name);
    match name {
        Signal::SIGSEGV | Signal::SIGBUS => translate!(tr, "signal-memory", signal),
        Signal::SIGABRT => translate!(tr, "signal-abort", signal),
        Signal::SIGILL => translate!(tr, "signal-instruction", signal),
        Signal::SIGFPE => translate!(tr, "signal-arithmetic", signal),
        Signal::SIGKILL => translate!(tr, "signal-kill", signal),
        _ => signal,
    }
}

/// Returns the end of a sentence: the cause if there is one, and a full stop unless the cause has
/// several lines.
pub(crate) fn because(tr: Translator, cause: Option<&str>) -> String {
    let Some(cause) = cause else {
        return ".".to_owned();
    };
    let clause = translate!(tr, "because", cause);
    if cause.contains('\n') {
        clause
    } else {
        clause + "."
    }
}

/// Returns the recorded cause of a job's end, if the reader may see the job's details.
pub(crate) fn cause_of(job: &JobView) -> Option<&str> {
    job.details.as_ref()?.cause.as_deref()
}

fn describe_exit_code(tr: Translator, code: u8) -> String {
    match code {
        126 => translate!(tr, "why-not-runnable"),
        127 => translate!(tr, "why-not-found"),
        129..=159 => {
            let signal = describe_signal(tr, code - 128);
            translate!(tr, "why-program-killed", code, signal)
        }
        _ => translate!(tr, "why-gave-up", code),
    }
}

/// Returns the action that edits the job and submits it again, with these options filled in.
fn edit_with(options: impl IntoIterator<Item = String>) -> NextAction {
    NextAction::Resubmit {
        options: options.into_iter().collect(),
    }
}

fn max_time_s(partition: &PartitionConfig) -> u64 {
    partition.max_time_s.unwrap_or(u64::MAX)
}

impl JobExplainer<'_> {
    pub(super) fn explain_end(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let state = self.translator.state_name(job.state.as_str());
        let ended = self.date(job.ended.unwrap_or_default());

        if job.started.is_some() {
            let id = self.id();
            let ran = self.span(job.elapsed_s);
            let nodes = hostlist::fold(job.nodes());
            explanation.add_sentence(translate!(tr, "why-ended", id, state, ended, ran, nodes));
        } else {
            explanation.add_sentence(translate!(
                tr,
                "why-ended-early",
                id = job.label(),
                state,
                ended
            ));
        }
        self.explain_outcome(explanation);
    }

    /// Explains how the job ended. Both `turno why` and the job's mail use this.
    pub(super) fn explain_outcome(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let because = because(tr, cause_of(job));

        match job.ending.unwrap_or(Ending::Exited) {
            Ending::Exited => self.explain_exit(explanation),
            Ending::TimeLimit => self.explain_timeout(explanation),
            Ending::Deadline => {
                explanation.add_sentence(translate!(tr, "why-deadline"));
                explanation.offer(translate!(tr, "next-deadline"), [edit_with([])]);
            }
            Ending::OutOfMemory => self.explain_memory(explanation),
            Ending::OutOfGpuMemory => self.explain_gpu_memory(explanation),
            Ending::Cancelled | Ending::Requeued => self.explain_cancellation(explanation),
            Ending::Trapped => {
                explanation.add_sentence(translate!(tr, "why-trapped", because));
                self.point_to_output(explanation);
            }
            Ending::FilledDisk => {
                explanation.add_sentence(translate!(tr, "why-filled-disk", because));
                explanation.offer(translate!(tr, "next-scratch"), [edit_with([])]);
            }
            Ending::NotStarted => {
                explanation.add_sentence(translate!(tr, "why-not-started", because));
                explanation.offer(translate!(tr, "next-mend"), [edit_with([])]);
            }
            Ending::NodeFailed => {
                explanation.add_sentence(translate!(tr, "why-node-failed", because));
                if !job.attached {
                    explanation.offer(
                        translate!(tr, "next-check-output", id = self.id()),
                        [NextAction::SeeOutput],
                    );
                }
                if job.requeue {
                    explanation.offer(translate!(tr, "next-as-it-is"), [NextAction::Rerun]);
                } else {
                    explanation.offer(translate!(tr, "next-allow-requeue"), [NextAction::Rerun]);
                }
            }
            Ending::Preempted => {
                explanation.add_sentence(translate!(tr, "why-preempted", because));
                explanation.offer(
                    translate!(tr, "next-not-preemptible"),
                    [edit_with(["--requeue".to_owned()])],
                );
            }
        }
    }

    /// Explains a job whose program exited or was killed by a signal.
    fn explain_exit(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let code = job.exit_code.unwrap_or(0);
        if job.signal.is_none() && code == 0 {
            self.explain_success(explanation);
            return;
        }
        if self.has_failed_to_build() {
            explanation.add_sentence(translate!(tr, "why-build-failed"));
            explanation.offer(
                translate!(tr, "next-fix-source", command = self.logs_command()),
                [NextAction::SeeOutput, edit_with([])],
            );
            return;
        }
        // A shell reports a signal as 128 plus its number.
        if self.was_warned_with(job.signal.unwrap_or(code.wrapping_sub(128))) {
            explanation.add_sentence(translate!(tr, "why-warned"));
            explanation.offer(translate!(tr, "next-catch"), [edit_with([])]);
            return;
        }

        explanation.add_sentence(match job.signal {
            Some(number) => translate!(tr, "why-killed", signal = describe_signal(tr, number)),
            // A step that traps leaves its script this exit code too.
            None if code == 1 && self.builds_sources() => translate!(tr, "why-source-failed"),
            None => describe_exit_code(tr, code),
        });
        if job.ending == Some(Ending::Exited)
            && let Some(cause) = cause_of(job)
        {
            explanation.add_sentence(translate!(tr, "why-before", cause));
        }
        self.point_to_output(explanation);
    }

    /// Returns whether the job's sources did not build. Its program would have been a step.
    fn has_failed_to_build(&self) -> bool {
        let job = self.job;
        self.builds_sources() && job.steps == 0 && job.exit_code == Some(BUILD_FAILED_CODE)
    }

    fn builds_sources(&self) -> bool {
        let details = self.job.details.as_ref();
        details.is_some_and(|details| details.builds_sources)
    }

    /// Returns the command that prints the job's errors.
    fn logs_command(&self) -> String {
        let details = self.job.details.as_ref();
        let has_error_file = details.is_some_and(|details| details.error != details.output);
        let option = if has_error_file { "-e " } else { "" };
        format!("turno logs {option}{}", self.id())
    }

    /// Advises where to look for the program's own error message.
    fn point_to_output(&self, explanation: &mut Explanation) {
        if self.job.attached {
            explanation.add_next_step(translate!(self.translator, "next-terminal"));
            return;
        }
        let details = self.job.details.as_ref();
        if let Some(details) = details
            && details.output.is_none()
        {
            let directory = details.chdir.to_string();
            explanation.add_next_step(translate!(self.translator, "next-slurm-output", directory));
            return;
        }
        let command = self.logs_command();
        explanation.offer(
            translate!(self.translator, "next-output", command),
            [NextAction::SeeOutput, edit_with([])],
        );
    }

    fn explain_cancellation(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let id = self.id();
        let cause = cause_of(job);
        explanation.add_sentence(match (&job.cancelled_by, cause) {
            (Some(by), Some(cause)) if by == SYSTEM_ACTOR => translate!(tr, "why-struck", cause),
            (Some(by), _) => translate!(tr, "why-cancelled-by", by),
            (None, None) if job.attached => translate!(tr, "why-abandoned"),
            (None, _) => translate!(tr, "why-cancelled", because = because(tr, cause)),
        });

        let is_by_policy = job.cancelled_by.as_deref() == Some(SYSTEM_ACTOR);
        if is_by_policy && cause != Some(IDLE_CAUSE) {
            explanation.offer(translate!(tr, "next-appeal", id), [NextAction::Appeal]);
            return;
        }
        // Only a job that a person gave up on a silent node has both a canceller and a cause.
        let is_by_person = job.cancelled_by.is_some() && !is_by_policy;
        if is_by_person && cause.is_some() && job.started.is_some() {
            explanation.offer(
                translate!(tr, "next-check-output", id),
                [NextAction::SeeOutput],
            );
        }
        explanation.offer(translate!(tr, "next-if-wanted"), [NextAction::Rerun]);
    }

    /// Returns whether this is the signal that the job asked for with `--signal`, and that was due.
    fn was_warned_with(&self, signal: u8) -> bool {
        self.warning
            .zip(self.job.time_limit_s)
            .is_some_and(|(warning, limit_s)| {
                warning.signal == signal
                    && self.job.elapsed_s + 1 >= warning.after_ms(limit_s) / 1000
            })
    }

    fn partition(&self) -> Option<&PartitionConfig> {
        self.config
            .partitions
            .iter()
            .find(|partition| Some(&partition.name) == self.job.partition.as_ref())
    }

    fn explain_timeout(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let limit_s = job.time_limit_s.unwrap_or(job.elapsed_s);
        let partition = self.partition();

        let requested_s = partition.and_then(|partition| time_limit_in(partition, &job.request));
        let was_cut_short = requested_s.is_none_or(|requested_s| requested_s > limit_s);
        if was_cut_short && let Some(name) = &job.reservation {
            explanation.add_sentence(translate!(tr, "why-reservation", name));
            explanation.offer(translate!(tr, "next-reservation"), [edit_with([])]);
            return;
        }

        explanation.add_sentence(translate!(
            tr,
            "why-time-limit",
            limit = time::long(limit_s)
        ));
        if let Some(cause) = cause_of(job) {
            explanation.add_sentence(translate!(tr, "why-hung", cause));
        }

        let wanted_s = round_time(2 * limit_s);
        let Some(partition) = partition.filter(|partition| max_time_s(partition) <= limit_s) else {
            let time = time::long(wanted_s.min(partition.map_or(u64::MAX, max_time_s)));
            explanation.offer(
                translate!(tr, "next-more-time", time),
                [edit_with([format!("--time={time}")])],
            );
            return;
        };
        explanation.add_sentence(translate!(
            tr,
            "why-partition-time",
            partition = partition.name
        ));
        if let Some(other) = self.similar_partition_with_more_time(partition, limit_s) {
            let time = time::long(wanted_s.min(max_time_s(other)));
            explanation.offer(
                translate!(tr, "next-partition", partition = other.name, time),
                [edit_with([
                    format!("--partition={}", other.name),
                    format!("--time={time}"),
                ])],
            );
        }
        explanation.offer(translate!(tr, "next-checkpoint"), [edit_with([])]);
    }

    /// Returns a partition that allows more than `limit_s`, is not preemptible, and has GPUs only
    /// if `current` has.
    fn similar_partition_with_more_time(
        &self,
        current: &PartitionConfig,
        limit_s: u64,
    ) -> Option<&PartitionConfig> {
        let has_gpus = |partition: &PartitionConfig| {
            self.nodes.iter().any(|node| {
                !node.config.gpus.is_empty() && node.partitions.contains(&partition.name)
            })
        };
        self.config.partitions.iter().find(|other| {
            !other.preemptible
                && has_gpus(other) == has_gpus(current)
                && max_time_s(other) > limit_s
        })
    }

    fn explain_memory(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let had_mib = job.shares.first().map_or(0, |share| share.memory_mib);

        // In other languages, the node's cause is shown only where it may add something. That is if a
        // step had less memory than the job.
        let shows_cause = job.runtime == Runtime::Native && (tr.language == "en" || job.steps > 0);
        if shows_cause && let Some(cause) = cause_of(job) {
            let cause = cause.split(';').next().unwrap_or_default();
            explanation.add_sentence(translate!(tr, "why-memory-cause", cause));
        } else {
            explanation.add_sentence(translate!(
                tr,
                "why-memory",
                memory = values::memory(had_mib)
            ));
        }
        if job.exit_code == Some(0) && job.signal.is_none() {
            explanation.add_sentence(translate!(tr, "why-went-on"));
        }

        let largest_mib = self.largest_node_memory_mib();
        if largest_mib > had_mib {
            let memory = values::memory(round_memory(2 * had_mib).min(largest_mib));
            explanation.offer(
                translate!(tr, "next-more-memory", memory),
                [edit_with([format!("--mem={memory}")])],
            );
        } else {
            explanation.offer(
                translate!(tr, "next-no-more-memory"),
                [NextAction::SeeNodes],
            );
        }
    }

    fn explain_gpu_memory(&self, explanation: &mut Explanation) {
        let tr = self.translator;
        let (Some(gpu), Some(share)) = (&self.job.gpu_use, self.job.gpu_share()) else {
            return;
        };
        let used = values::memory(gpu.peak_memory_mib);
        let limit = values::memory(gpu.memory_mib);
        explanation.add_sentence(translate!(tr, "why-gpu-memory", used, limit));

        // The job was stopped as it passed its share, so it may need much more than it had.
        let whole_mib = (gpu.memory_mib as f64 / share.fraction()) as u64;
        let wanted_mib = round_memory(gpu.peak_memory_mib).max(2 * gpu.memory_mib);
        let memory = values::memory(wanted_mib.min(whole_mib));
        explanation.offer(
            translate!(tr, "next-more-gpu-memory", memory),
            [edit_with([format!("--gpu-memory={memory}")])],
        );
    }

    /// Returns the most memory that a node of the job's partition has, or that a pilot can have.
    fn largest_node_memory_mib(&self) -> u64 {
        let partition = self.partition();
        if let Some(backend) = partition.and_then(|partition| partition.slurm.as_ref()) {
            return backend.largest.memory_mib;
        }
        self.nodes
            .iter()
            .filter(|node| {
                partition.is_none_or(|partition| node.partitions.contains(&partition.name))
            })
            .map(|node| node.config.memory_mib)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn explain_output_fault(&self, explanation: &mut Explanation) {
        let Some(fault) = self.job.output_fault else {
            return;
        };
        explanation.add_sentence(match fault {
            OutputFault::DiskFull => translate!(self.translator, "why-output-disk"),
            OutputFault::QuotaFull => translate!(self.translator, "why-output-quota"),
        });
        explanation.offer(
            translate!(self.translator, "next-free-space"),
            [NextAction::SeeLimits],
        );
    }

    fn explain_success(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        if job.output_fault.is_some() {
            return;
        }
        if job.steps_status != 0 && !job.attached {
            explanation.offer(
                translate!(tr, "next-failed-step", id = self.id()),
                [NextAction::SeeSteps],
            );
            return;
        }
        let Some(usage) = job.total_usage() else {
            explanation.add_next_step(translate!(tr, "next-nothing"));
            return;
        };

        let message = if job.runtime == Runtime::Wasi {
            "why-guest-use"
        } else {
            "why-use"
        };
        explanation.add_sentence(self.describe_use(message, usage));

        if job.gpu_use.as_ref().is_some_and(|gpu| gpu.fault.is_some()) {
            return;
        }
        let options = self.smaller_options(self.busy_cpus(usage), usage.peak_memory_kib);
        if options.is_empty() {
            explanation.add_next_step(translate!(tr, "next-nothing"));
        } else {
            explanation.offer(
                translate!(tr, "next-less", options = options.join(" ")),
                [edit_with(options)],
            );
        }
    }

    /// Returns options for what the job used plus a margin, where that is much less than it asked
    /// for.
    fn smaller_options(&self, busy_cpus: f64, peak_memory_kib: u64) -> Vec<String> {
        let job = self.job;
        let size = job.size();
        let mut options = Vec::new();
        if job.elapsed_s < ADVICE_RUN_S_MIN {
            return options;
        }

        let time_s = round_time(job.elapsed_s * 3 / 2);
        if job.time_limit_s.is_none_or(|limit_s| 2 * time_s <= limit_s) {
            options.push(format!("--time={}", time::long(time_s)));
        }
        let cpus = (busy_cpus * 1.2).ceil().max(1.0) as u32;
        if size.tasks == 1 && 2 * cpus <= size.cpus {
            options.push(format!("--cpus-per-task={cpus}"));
        }
        let memory_mib = round_memory(peak_memory_kib * 3 / 2 / 1024);
        if size.nodes == 1 && 4 * memory_mib <= size.memory_mib {
            options.push(format!("--mem={}", values::memory(memory_mib)));
        }
        options
    }
}
