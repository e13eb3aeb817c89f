//! The state of a running script, and the ways in which a command ends early.

use std::fs::File;
use std::io::Write;

use anyhow::Context;
use turno_model::bytes::ByteString;
use turno_model::{environment, text};
use turno_policy::sandbox::ShellOptions;
use turno_sys::files::TaskFiles;
use turno_worker::ScriptSettings;

use super::limits::LimitExceeded;
use super::streams::Streams;
use super::variables::Variables;
use crate::commands::internal::protected_homes;

/// A command's status, or why the commands after it do not run.
pub type Flow<T = u8> = Result<T, Stop>;

pub enum Stop {
    /// The command has failed for this cause. The script goes on.
    Failed(anyhow::Error),
    /// An expression is invalid. As in bash, the rest of the line is skipped.
    InvalidExpression(anyhow::Error),
    /// A variable that must be set is not. This ends the script or the subshell.
    Unset(String),
    /// This ends the whole script.
    Limit(LimitExceeded),
    Exit(u8),
    /// `break`, with the number of loops that it leaves.
    Break(usize),
    /// `continue`, with the number of loops out to the one that goes on.
    Continue(usize),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<LimitExceeded> for Stop {
    fn from(limit: LimitExceeded) -> Self {
        Self::Limit(limit)
    }
}

/// What a subshell has a copy of.
#[derive(Clone)]
pub struct Scope {
    pub variables: Variables,
    /// `$0` and the script's arguments.
    pub arguments: Vec<ByteString>,
    pub options: ShellOptions,
    /// The working directory, by the path that the script knows.
    pub directory: ByteString,
    /// `$?`
    pub status: u8,
    /// How many loops are running.
    pub loop_depth: usize,
    /// How many `$(…)` are running.
    pub substitution_depth: usize,
    /// Whether the status is being tested, so that `set -e` does not apply.
    pub is_in_condition: bool,
}

pub struct Shell {
    pub scope: Scope,
    pub settings: ScriptSettings,
    pub files: TaskFiles,
    /// The directories whose hidden entries are protected. Setting `HOME` does not change them.
    pub homes: Vec<ByteString>,
    /// The directory in which the script has started.
    pub job_directory: ByteString,
    /// The line of the command that is running.
    pub line: usize,
    /// The status of the current command's last `$(…)`.
    pub substitution_status: u8,
    /// The rounds of all loops so far.
    pub rounds: u64,
    written_bytes: u64,
}

impl Shell {
    pub fn new(
        settings: ScriptSettings,
        job_variables: environment::Variables,
        arguments: Vec<ByteString>,
        options: ShellOptions,
    ) -> anyhow::Result<Self> {
        let homes = protected_homes(&job_variables);
        let home_paths: Vec<_> = homes.iter().map(ByteString::path).collect();
        let directory = match job_variables.get("PWD") {
            Some(directory) => directory.clone(),
            None => ByteString::from_os(std::env::current_dir()?),
        };
        let scope = Scope {
            variables: Variables::of_job(job_variables)?,
            arguments,
            options,
            directory: directory.clone(),
            status: 0,
            loop_depth: 0,
            substitution_depth: 0,
            is_in_condition: false,
        };
        Ok(Self {
            scope,
            settings,
            files: TaskFiles::new(&[], true, &home_paths),
            homes,
            job_directory: directory,
            line: 0,
            substitution_status: 0,
            rounds: 0,
            written_bytes: 0,
        })
    }

    /// Writes what a built-in command prints. This counts against the script's limit on output.
    pub fn write(&mut self, mut file: &File, bytes: &[u8]) -> Flow<()> {
        let limit_mib = self.settings.output_mib;
        self.written_bytes += bytes.len() as u64;
        if self.written_bytes > limit_mib << 20 {
            return Err(LimitExceeded::Output { limit_mib }.into());
        }
        Ok(file.write_all(bytes).context("cannot write the output")?)
    }

    /// Prints a message about the current line to the error stream.
    pub fn report(&mut self, message: &str, streams: &Streams) {
        let message = format!("turno: line {}: {message}", self.line);
        let message = text::printable_lines(&text::shorten(&message, 1000)) + "\n";
        self.written_bytes += message.len() as u64;
        _ = (&*streams.error).write_all(message.as_bytes());
    }

    /// Reports a failure of a command, and returns its status. Anything else passes through.
    pub fn report_failure(&mut self, flow: Flow, streams: &Streams) -> Flow {
        let Err(Stop::Failed(error)) = flow else {
            return flow;
        };
        self.report(&text::error_chain(error.as_ref()), streams);
        // The message has counted as output, and this applies the limit.
        self.write(&streams.error, b"")?;
        Ok(1)
    }

    /// Runs commands with a copy of the script's variables, options and working directory.
    pub fn in_subshell(&mut self, streams: &Streams, run: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let directory = turno_sys::socket::open_directory(".".as_ref())?;
        let outer = self.scope.clone();
        let flow = run(self);
        self.scope = outer;
        nix::unistd::fchdir(directory).map_err(std::io::Error::from)?;

        match flow {
            Ok(status) | Err(Stop::Exit(status)) => Ok(status),
            Err(Stop::Break(_) | Stop::Continue(_)) => Ok(0),
            Err(Stop::Limit(limit)) => Err(limit.into()),
            Err(Stop::Failed(error) | Stop::InvalidExpression(error)) => {
                self.report_failure(Err(error.into()), streams)
            }
            Err(Stop::Unset(message)) => {
                self.report(&message, streams);
                Ok(1)
            }
        }
    }
}
