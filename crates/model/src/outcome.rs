//! How a run ended, and the resources that it used.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::health::GpuUse;
use crate::job::StateName;
use crate::task_usage::TaskStats;
use crate::{is_default, text};

/// The result of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub ending: Ending,
    pub exit_code: u8,
    /// The signal that ended the process, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signal: u8,
    /// What went wrong, in words for the job's owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// What its single tasks used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_usage: Option<Box<TaskStats>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_use: Option<Box<GpuUse>>,
    /// Set if output may be missing, because there was no space to write it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_fault: Option<OutputFault>,
}

/// Why a run's output file could not be written at some time, so that output may be missing from
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputFault {
    /// The disk was full.
    DiskFull,
    /// The user's disk quota was used up.
    QuotaFull,
}

impl OutputFault {
    /// Classifies a write error. Returns None if the error is not a lack of space.
    pub fn from_io_error(error: &std::io::Error) -> Option<Self> {
        match error.kind() {
            std::io::ErrorKind::StorageFull => Some(Self::DiskFull),
            std::io::ErrorKind::QuotaExceeded => Some(Self::QuotaFull),
            _ => None,
        }
    }
}

/// The CPU time and memory that a run's processes used, as the kernel counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub user_cpu_ms: u64,
    pub system_cpu_ms: u64,
    /// The peak memory of all its processes together, without the file cache. On a node without
    /// cgroups, it is that of the largest process. For a WASI guest, it is the size that its memory
    /// grew to.
    pub peak_memory_kib: u64,
    /// The peak memory including the steps that ran at the same time, if any did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peak_with_steps_kib: u64,
}

impl Usage {
    /// Returns the user and system CPU time together.
    pub fn cpu_ms(self) -> u64 {
        self.user_cpu_ms.saturating_add(self.system_cpu_ms)
    }

    /// Returns this usage with only the CPU time that was added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            user_cpu_ms: self.user_cpu_ms.saturating_sub(earlier.user_cpu_ms),
            system_cpu_ms: self.system_cpu_ms.saturating_sub(earlier.system_cpu_ms),
            ..self
        }
    }

    /// Combines two usages: it adds the CPU times, and keeps the highest peak.
    pub fn plus(self, other: Self) -> Self {
        Self {
            user_cpu_ms: self.user_cpu_ms.saturating_add(other.user_cpu_ms),
            system_cpu_ms: self.system_cpu_ms.saturating_add(other.system_cpu_ms),
            peak_memory_kib: self
                .peak_memory_kib
                .max(other.peak_memory_kib)
                .max(self.peak_with_steps_kib),
            peak_with_steps_kib: 0,
        }
    }
}

/// The reason why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The program ended by itself, or by a signal that turno did not send to stop it.
    Exited,
    /// The job was cancelled.
    Cancelled,
    /// The run reached its time limit.
    TimeLimit,
    /// The run exceeded its memory limit.
    OutOfMemory,
    /// The run used more GPU memory than its part of a shared GPU has.
    OutOfGpuMemory,
    /// A WASI guest trapped, or exceeded a limit other than time or memory.
    Trapped,
    /// The program could not be started, for example because of a missing directory or an invalid
    /// module.
    NotStarted,
    /// One of its nodes failed.
    NodeFailed,
    /// Its node stopped it, because it was filling a disk that the node needs.
    FilledDisk,
    /// It was stopped to make room for a job of an ordinary partition.
    Preempted,
    /// Its owner or an admin sent it back to the queue.
    Requeued,
    /// It could not start in time to end by its deadline.
    Deadline,
}

impl Outcome {
    /// The size of `cause`. It fits a backtrace.
    const CAUSE_BYTES_MAX: usize = 8 * 1024;

    /// Returns the outcome of a program that exited by itself.
    pub fn exited(exit_code: u8) -> Self {
        Self {
            ending: Ending::Exited,
            exit_code,
            signal: 0,
            cause: None,
            usage: None,
            task_usage: None,
            gpu_use: None,
            output_fault: None,
        }
    }

    /// Returns the outcome of a program that was ended by a signal that turno did not send to stop
    /// it.
    pub fn killed(signal: u8) -> Self {
        Self {
            signal,
            ..Self::exited(0)
        }
    }

    /// Returns the outcome of a cancelled job.
    pub fn cancelled() -> Self {
        Self {
            ending: Ending::Cancelled,
            ..Self::exited(0)
        }
    }

    /// Returns a failure with the exit code 1. The cause may quote a guest's names or a user's
    /// paths, so it is sanitised.
    pub fn failed(ending: Ending, cause: impl AsRef<str>) -> Self {
        let cause = text::printable_lines(&text::shorten(cause.as_ref(), Self::CAUSE_BYTES_MAX));
        Self {
            ending,
            cause: Some(cause),
            ..Self::exited(1)
        }
    }

    /// Combines the outcomes of two tasks or nodes. It adds up their usage, and keeps the more
    /// severe ending, or else the higher exit status.
    pub fn merge(mut self, mut other: Self) -> Self {
        let usage = self
            .usage
            .into_iter()
            .chain(other.usage)
            .reduce(Usage::plus);
        let task_usage = [self.task_usage.take(), other.task_usage.take()]
            .into_iter()
            .flatten()
            .reduce(|one, other| Box::new(one.merge(*other)));
        let output_fault = self.output_fault.or(other.output_fault);
        let worse = if other.severity() > self.severity() {
            other
        } else {
            self
        };
        Self {
            usage,
            task_usage,
            output_fault,
            ..worse
        }
    }

    /// Returns a key that is greater for the outcome that says more about what went wrong.
    fn severity(&self) -> (u8, u8) {
        let rank = match self.ending {
            Ending::Exited => 0,
            Ending::NotStarted | Ending::Trapped => 1,
            Ending::Cancelled | Ending::Preempted | Ending::Requeued => 2,
            Ending::TimeLimit | Ending::Deadline => 3,
            Ending::OutOfMemory | Ending::OutOfGpuMemory | Ending::FilledDisk => 4,
            Ending::NodeFailed => 5,
        };
        (rank, self.shell_status())
    }

    /// Returns whether the program exited by itself with 0.
    pub fn succeeded(&self) -> bool {
        self.shell_status() == 0
    }

    /// Returns the state of a job that has this outcome.
    pub fn state_name(&self) -> StateName {
        match self.ending {
            Ending::Exited if self.succeeded() => StateName::Completed,
            Ending::Exited | Ending::Trapped | Ending::NotStarted | Ending::FilledDisk => {
                StateName::Failed
            }
            Ending::Cancelled => StateName::Cancelled,
            Ending::TimeLimit => StateName::Timeout,
            Ending::OutOfMemory | Ending::OutOfGpuMemory => StateName::OutOfMemory,
            Ending::NodeFailed => StateName::NodeFail,
            Ending::Preempted => StateName::Preempted,
            Ending::Requeued => StateName::Requeued,
            Ending::Deadline => StateName::Deadline,
        }
    }

    /// Returns the exit code and the signal in one number, as `wait` does.
    pub fn wait_status(&self) -> u16 {
        u16::from_be_bytes([self.exit_code, self.signal])
    }

    /// Returns the exit status for a command that waited for the run. It is 0 only if the run
    /// succeeded.
    pub fn shell_status(&self) -> u8 {
        match (self.signal, self.exit_code) {
            (0, 0) => u8::from(self.ending != Ending::Exited),
            (0, code) => code,
            (signal, _) => 128 | signal,
        }
    }
}
