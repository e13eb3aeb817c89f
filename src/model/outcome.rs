//! How a run ended.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{is_default, text};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// By itself, or by a signal that turno did not send to stop it.
    Exited,
    Cancelled,
    TimeLimit,
    OutOfMemory,
    /// A WASI guest trapped, or passed a limit other than time or memory.
    Trapped,
    /// The program never began: a missing folder, a broken module.
    NotStarted,
    NodeFailed,
}

impl Outcome {
    /// Room for a backtrace.
    const CAUSE_BYTES_MAX: usize = 8 * 1024;

    pub fn exited(exit_code: u8) -> Self {
        Self { ending: Ending::Exited, exit_code, signal: 0, cause: None }
    }

    pub fn killed(signal: u8) -> Self {
        Self { signal, ..Self::exited(0) }
    }

    pub fn cancelled() -> Self {
        Self { ending: Ending::Cancelled, ..Self::exited(0) }
    }

    /// The cause may quote a guest's names or a user's paths, so it is made safe to show.
    pub fn failed(ending: Ending, cause: impl AsRef<str>) -> Self {
        let cause = text::printable_lines(&text::shorten(cause.as_ref(), Self::CAUSE_BYTES_MAX));
        Self { ending, exit_code: 1, signal: 0, cause: Some(cause) }
    }

    pub fn succeeded(&self) -> bool {
        self.shell_status() == 0
    }

    /// The status for a command that waited on the run: 0 only if it completed.
    pub fn shell_status(&self) -> u8 {
        match (self.signal, self.exit_code) {
            (0, 0) => u8::from(self.ending != Ending::Exited),
            (0, code) => code,
            (signal, _) => 128 | signal,
        }
    }
}
