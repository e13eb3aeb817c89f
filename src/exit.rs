//! How a command ends: its exit status, and its last error message.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use turno_model::text;

use crate::print;

/// A command's exit status, or the error that ended it.
pub type Status = anyhow::Result<u8>;

/// An error that ends the command with this status and prints nothing more.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct ExitWith(pub u8);

impl ExitWith {
    /// Returns the status that a shell reports for a process that this signal has killed.
    pub fn signal(number: u8) -> Self {
        Self(128 + number)
    }
}

/// Prints a command's error, if it has one, and returns the process's exit code.
pub fn report(command: &str, status: Status) -> ExitCode {
    let error = match status {
        Ok(status) => return status.into(),
        Err(error) => error,
    };
    if let Some(ExitWith(status)) = error.downcast_ref() {
        return ExitCode::from(*status);
    }
    print::note(
        command,
        &format!("error: {}", text::error_chain(error.as_ref())),
    );
    ExitCode::FAILURE
}

/// Returns the exit status that a variable such as `SLURM_EXIT_ERROR` asks for. 0 does not count.
pub fn status_from_variable(name: &str) -> Option<u8> {
    let status = std::env::var(name).ok()?.parse().ok()?;
    (status != 0).then_some(status)
}

/// Gives an error of the command itself the status in `SLURM_EXIT_ERROR`, so that a script can tell
/// it from a failure of its program.
pub fn with_error_status(command: &str, status: Status) -> Status {
    match (status, status_from_variable("SLURM_EXIT_ERROR")) {
        (Err(error), Some(wanted)) if !error.is::<ExitWith>() => {
            report(command, Err(error));
            Ok(wanted)
        }
        (status, _) => status,
    }
}

/// Returns a child's status as a shell reports it.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
}
