//! Finds Slurm's commands, and runs them so that their output does not depend on the caller's
//! settings.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd;
use turno_model::text;

use crate::{Error, Result};

/// The beginnings of the names of the variables that change what a command selects or prints.
const OUTPUT_VARIABLES: [&str; 8] = [
    "SACCT_",
    "SACCTMGR_",
    "SCONTROL_",
    "SQUEUE_",
    "SSHARE_",
    "SLURM_CLUSTERS",
    "SLURM_JSON",
    "SLURM_YAML",
];
const ERROR_BYTES_MAX: u64 = 2048;

/// Slurm's commands on a search path.
#[derive(Default)]
pub struct Commands {
    directories: Vec<PathBuf>,
}

impl Commands {
    /// Fails unless Slurm's `scontrol` is on `search_path`, which is a value of `PATH`. turno's own
    /// commands of the same names are skipped.
    pub fn find(search_path: &OsStr) -> Result<Self> {
        let commands = Self {
            directories: std::env::split_paths(search_path).collect(),
        };
        commands.locate("scontrol")?;
        Ok(commands)
    }

    fn locate(&self, name: &'static str) -> Result<PathBuf> {
        let mut missing = Error::CommandMissing(name);
        for program in self.directories.iter().map(|path| path.join(name)) {
            if !program.is_file() {
                continue;
            }
            if !is_turno(&program) {
                return Ok(program);
            }
            missing = Error::OnlyTurnosCommand(name);
        }
        Err(missing)
    }

    fn command(&self, name: &'static str) -> Result<Command> {
        let mut command = Command::new(self.locate(name)?);
        for (variable, _) in std::env::vars_os() {
            let text = variable.to_string_lossy();
            if OUTPUT_VARIABLES.iter().any(|start| text.starts_with(start)) {
                command.env_remove(variable);
            }
        }
        // Times are printed as seconds and given in UTC, so no local hour is ambiguous.
        command.env("SLURM_TIME_FORMAT", "%s").env("TZ", "UTC0");
        // Without this, long lists of array indices are cut off.
        command.env("SLURM_BITSTR_LEN", "0");
        command.env("LC_ALL", "C").stdin(Stdio::null());

        // Root works on the database as the head's user, but must still ask Slurm as root.
        if unistd::getuid() != unistd::geteuid() {
            command.uid(unistd::getuid().as_raw());
            command.gid(unistd::getgid().as_raw());
        }
        Ok(command)
    }

    /// Runs a command, and returns what it printed.
    pub(crate) fn output(&self, name: &'static str, arguments: &[&str]) -> Result<String> {
        let mut bytes = Vec::new();
        self.stream(name, arguments, |output| {
            let read = output.read_to_end(&mut bytes);
            read.map(drop).map_err(|source| cannot_run(name, source))
        })?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Runs a command, and lets `read` take its output as it arrives.
    pub(crate) fn stream(
        &self,
        name: &'static str,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn BufRead) -> Result<()>,
    ) -> Result<()> {
        let failed = |source| cannot_run(name, source);
        // A file cannot fill up and block the command, as a second pipe could.
        let mut errors = tempfile::tempfile().map_err(failed)?;
        let mut command = self.command(name)?;
        command.args(arguments).stdout(Stdio::piped());
        command.stderr(errors.try_clone().map_err(failed)?);
        let mut child = command.spawn().map_err(failed)?;

        let output = child.stdout.take().expect("the output is piped");
        let result = read(&mut BufReader::with_capacity(1 << 16, output));
        if result.is_err() {
            _ = child.kill();
        }
        let status = child.wait().map_err(failed)?;
        result?;

        let mut message = Vec::new();
        errors.rewind().map_err(failed)?;
        let read = errors.take(ERROR_BYTES_MAX).read_to_end(&mut message);
        read.map_err(failed)?;
        let message = text::one_line(&String::from_utf8_lossy(&message));
        if status.success() && !reports_lost_query(&message) {
            return Ok(());
        }
        let line = format!("{name} {}", arguments.join(" "));
        Err(Error::CommandFailed {
            command: text::one_line(&text::shorten(&line, 120)),
            cause: if message.is_empty() {
                status.to_string()
            } else {
                message
            },
        })
    }
}

/// Returns whether a command's messages say that slurmdbd did not answer. Some commands then print
/// nothing and still succeed, which would look like an empty result.
fn reports_lost_query(message: &str) -> bool {
    [
        "error: slurmdbd",
        "DBD_GET_",
        "Problem talking to the database",
    ]
    .iter()
    .any(|sign| message.contains(sign))
}

fn cannot_run(name: &str, source: io::Error) -> Error {
    Error::CannotRun {
        command: name.to_owned(),
        source,
    }
}

/// Returns whether a program is turno under one of Slurm's names.
fn is_turno(program: &Path) -> bool {
    let identity = |path: &Path| {
        let metadata = fs::metadata(path).ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    let is_named_turno = |target: io::Result<PathBuf>| target.is_ok_and(|to| to.ends_with("turno"));

    identity(program) == identity(Path::new("/proc/self/exe"))
        || is_named_turno(fs::read_link(program))
        || is_named_turno(program.canonicalize())
}
