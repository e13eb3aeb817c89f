//! Runs a step's `--task-prolog`. This happens in the task's own process, just before its program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use nix::sys::memfd::{MFdFlags, memfd_create};
use turno_model::limits::ENVIRONMENT_BYTES_MAX;
use turno_sys::stdio::Stdio;

/// Why a task does not start after its prolog.
#[derive(Debug, thiserror::Error)]
pub enum PrologError {
    #[error("cannot run the --task-prolog")]
    Run(#[from] io::Error),
    #[error("the --task-prolog failed with {0}")]
    Failed(ExitStatus),
    #[error("the --task-prolog printed more than {ENVIRONMENT_BYTES_MAX} bytes")]
    TooMuchOutput,
}

impl PrologError {
    /// Returns the exit code of the task, which is the prolog's own if it has one.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Failed(status) => status.code().or(status.signal().map(|signal| 128 + signal)),
            Self::Run(_) | Self::TooMuchOutput => None,
        }
        .unwrap_or(1) as u8
    }
}

/// Runs the prolog, and carries out the `export`, `unset` and `print` lines that it prints.
pub fn run(
    program: &Path,
    variables: &mut Vec<(OsString, OsString)>,
    stdio: &Stdio,
) -> Result<(), PrologError> {
    // The output goes to a file, since a daemon that the prolog starts would hold a pipe open.
    let file = memfd_create("prolog", MFdFlags::MFD_CLOEXEC).map_err(io::Error::from)?;
    let mut output = File::from(file);
    let status = Command::new(program)
        .env_clear()
        .envs(variables.iter().cloned())
        .stdin(std::process::Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(stdio.error.try_clone()?)
        .status()?;
    if !status.success() {
        return Err(PrologError::Failed(status));
    }
    if output.metadata()?.len() > ENVIRONMENT_BYTES_MAX as u64 {
        return Err(PrologError::TooMuchOutput);
    }

    let mut printed = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut printed)?;
    for line in printed.split(|&byte| byte == b'\n') {
        apply_line(line.trim_ascii(), variables, &stdio.output)?;
    }
    Ok(())
}

fn apply_line(
    line: &[u8],
    variables: &mut Vec<(OsString, OsString)>,
    mut output: &File,
) -> io::Result<()> {
    let os = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    if let Some(assignment) = line.strip_prefix(b"export ")
        && let Some(equals) = assignment.iter().position(|&byte| byte == b'=')
    {
        let name = assignment[..equals].trim_ascii();
        variables.push((os(name), os(&assignment[equals + 1..])));
    } else if let Some(name) = line.strip_prefix(b"unset ") {
        variables.retain(|(other, _)| other.as_bytes() != name.trim_ascii());
    } else if let Some(text) = line.strip_prefix(b"print ") {
        output.write_all(&[text, b"\n"].concat())?;
    }
    Ok(())
}
