//! Decides how a run ended from its exit status and what the supervisor saw, and words the cause.

use turno_model::ids::{JobId, StepId};
use turno_model::outcome::{Ending, Outcome};
use turno_slurm::values;

/// What the supervisor knows of a run's end, besides its exit status.
#[derive(Default)]
pub struct EndFacts {
    /// Why the run was stopped, if it did not end first.
    pub stopped: Option<Ending>,
    /// The cause, if the run was stopped for filling a disk or a shared GPU.
    pub stop_cause: Option<String>,
    /// The cause, if the program did not begin.
    pub not_started: Option<String>,
    /// The cause, if a process was killed for its memory.
    pub memory_kill: Option<String>,
    /// The limit on processes, if the run failed after reaching it.
    pub process_limit: Option<u64>,
}

/// Returns the cause for a process that the kernel killed at the memory limit.
pub fn memory_kill(step: StepId, memory_mib: u64) -> String {
    let whose = match step {
        StepId::Main => String::new(),
        StepId::Numbered(number) => format!(" of step {number}"),
    };
    format!(
        "a process{whose} was killed for passing the memory limit of {}; ask for more with --mem",
        values::memory(memory_mib)
    )
}

/// Returns the cause if a step's guest was stopped by its runner for its memory, which counts as a
/// memory kill.
pub fn guest_memory_kill(step: StepId, exit: &Outcome) -> Option<String> {
    let StepId::Numbered(number) = step else {
        return None;
    };
    if exit.ending != Ending::OutOfMemory {
        return None;
    }
    let cause = exit.cause.as_ref()?.lines().next()?;
    Some(format!("in step {number}, {cause}"))
}

/// Returns the outcome of a job from what `srun` or `salloc` reports. Only the node can say that a
/// job was stopped, so such an ending is not accepted.
pub fn from_client(reported: Outcome) -> Outcome {
    let Outcome {
        exit_code, signal, ..
    } = reported;
    match (reported.ending, &reported.cause) {
        (Ending::NotStarted | Ending::Trapped, Some(cause)) => Outcome {
            exit_code,
            signal,
            ..Outcome::failed(reported.ending, cause)
        },
        _ if signal != 0 => Outcome::killed(signal),
        _ => Outcome::exited(reported.shell_status()),
    }
}

impl EndFacts {
    /// Returns the run's outcome. The exit code and the signal are always the program's own.
    pub fn outcome(self, exit: Outcome) -> Outcome {
        let with_cause = |ending, cause: String| Outcome {
            ending,
            cause: Outcome::failed(ending, cause).cause,
            ..exit.clone()
        };

        if let Some(ending) = self.stopped {
            let cause = match ending {
                Ending::TimeLimit => self.memory_kill,
                Ending::FilledDisk | Ending::OutOfGpuMemory => self.stop_cause,
                _ => None,
            };
            return match cause {
                Some(cause) => with_cause(ending, cause),
                None => Outcome { ending, ..exit },
            };
        }
        if let Some(cause) = self.not_started {
            return with_cause(Ending::NotStarted, cause);
        }
        if let Some(cause) = self.memory_kill
            && exit.ending == Ending::Exited
        {
            return with_cause(Ending::OutOfMemory, cause);
        }
        if let Some(limit) = self.process_limit {
            let cause = format!(
                "it reached its limit of {limit} processes and threads; \
                 start fewer, or ask for more CPUs"
            );
            return with_cause(exit.ending, cause);
        }
        exit
    }
}

/// Returns the line to add to the run's output, for an end that the run could not report itself.
pub fn last_line(job: JobId, stopped: Option<Ending>, outcome: &Outcome) -> Option<String> {
    let what = match (stopped, &outcome.cause) {
        (Some(Ending::TimeLimit), _) => {
            "was CANCELLED DUE TO TIME LIMIT; ask for more with --time".to_owned()
        }
        (Some(Ending::Preempted), _) => "was CANCELLED DUE TO PREEMPTION".to_owned(),
        (Some(Ending::Requeued), _) => "was CANCELLED DUE TO JOB REQUEUE".to_owned(),
        (Some(Ending::NodeFailed), _) => "was CANCELLED DUE TO NODE FAILURE".to_owned(),
        (Some(Ending::FilledDisk | Ending::OutOfGpuMemory), Some(cause)) => {
            format!("was STOPPED because {cause}")
        }
        (Some(_), _) => "was CANCELLED".to_owned(),
        (None, Some(cause)) if outcome.ending == Ending::OutOfMemory => {
            format!("ran OUT OF MEMORY: {cause}")
        }
        (None, Some(cause)) if outcome.ending == Ending::Exited => format!("failed, and {cause}"),
        (None, _) => return None,
    };
    Some(format!("turno: job {job} {what}\n"))
}
