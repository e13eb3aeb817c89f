//! Starts a native program as its owner.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::io::{PipeReader, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::anyhow;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use turno_model::spec::{Program, SoftLimits};
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::{Pipes, Stdio};

use super::container::JoinTarget;
use super::fork::{fork, redirect_stdio};
use super::job_environment::DEFAULT_PATH;
use super::messages::Assignment;
use super::spawn_error::SpawnError;
use super::{job_environment, task_prolog};
use crate::helpers::{RANKS_VERB, SCRIPT_VERB};
use crate::view;

/// The first byte on the status pipe, once the task's files are open.
pub const OPENED: u8 = 0;

/// How a program is started, beyond what its task says.
pub struct StartOptions<'a> {
    pub target: JoinTarget<'a>,
    /// A descriptor that stays open in the program.
    pub inherited: Option<RawFd>,
    /// Whether its input is a terminal, which then becomes its controlling terminal.
    pub has_terminal: bool,
    /// Whether the status pipe begins with [`OPENED`] once the task's directories have answered.
    /// The inode of the error file follows in eight bytes, which are zero if it is not known.
    pub reports_opening: bool,
}

impl StartOptions<'_> {
    /// Applies the options to the calling process, which is the forked child.
    fn apply(&self, pipes: Option<&Pipes>) -> io::Result<()> {
        if let Some(file) = self.inherited {
            // SAFETY: this request only clears a descriptor's flags, and touches no memory.
            Errno::result(unsafe { libc::fcntl(file, libc::F_SETFD, 0) })?;
        }
        if let Some([input, ..]) = pipes
            && self.has_terminal
        {
            // SAFETY: this request takes an integer, and touches no memory.
            Errno::result(unsafe { libc::ioctl(input.as_raw_fd(), libc::TIOCSCTTY, 0) })?;
        }
        Ok(())
    }
}

/// Starts the program, and returns its process id and its status pipe.
///
/// The pipe closes when the program has begun. If it could not begin, the cause comes first.
pub fn start(
    assignment: &Assignment,
    identity: &UnixIdentity,
    mut script: &Path,
    pipes: Option<Pipes>,
    options: &StartOptions,
) -> Result<(Pid, PipeReader), SpawnError> {
    let launch = &assignment.launch;
    if launch.task.view.is_some() {
        script = Path::new(view::SCRIPT_PATH);
    } else if matches!(launch.task.program, Program::Script(_)) {
        write_script(script, &launch.script, identity).map_err(|source| {
            SpawnError::WriteScript {
                path: script.to_owned(),
                source,
            }
        })?;
    }

    let (status_reader, mut status_writer) = io::pipe()?;
    turno_sys::set_nonblocking(&status_reader)?;
    let mut kept = vec![status_writer.as_raw_fd()];
    if let Some(pipes) = &pipes {
        kept.extend(pipes.iter().map(OwnedFd::as_raw_fd));
    }
    if let Some(file) = options.inherited {
        kept.push(file);
    }

    let child = fork(&options.target, &kept, |joined| {
        let report_opening = |inode: Option<u64>| {
            if options.reports_opening {
                let message = [&[OPENED][..], &inode.unwrap_or(0).to_le_bytes()].concat();
                _ = (&status_writer).write_all(&message);
            }
        };
        let prepare = || -> anyhow::Result<Stdio> {
            joined?;
            identity.assume()?;
            view::enter::restrict(&launch.task)?;
            options.apply(pipes.as_ref())?;
            let homes = identity.homes(&launch.environment);
            Ok(Stdio::open(&launch.task, &homes, pipes, report_opening)?)
        };

        let (code, cause) = match prepare() {
            Err(cause) => (1, format!("{cause:#}")),
            Ok(stdio) => {
                let (code, cause) = exec_program(assignment, identity, script, &stdio);
                let cause = turno_model::text::printable_lines(&format!("{cause:#}"));
                stdio.report_failure(&launch.task, &cause);
                (code, cause)
            }
        };
        _ = status_writer.write_all(cause.as_bytes());
        code
    });
    Ok((child.map_err(SpawnError::Fork)?, status_reader))
}

fn write_script(path: &Path, content: &[u8], owner: &UnixIdentity) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o500)
        .open(path)?;
    file.write_all(content)?;
    owner.chown(&file)
}

/// Replaces this process with the program. Returns only on failure, with the exit code that a shell
/// would give.
fn exec_program(
    assignment: &Assignment,
    identity: &UnixIdentity,
    script: &Path,
    stdio: &Stdio,
) -> (u8, anyhow::Error) {
    let launch = &assignment.launch;
    let task = &launch.task;
    let mut variables = job_environment::variables(assignment, identity);
    if let Some(ranks) = &launch.ranks
        && let Some(prolog) = &ranks.setup.prolog
        && let Err(error) = task_prolog::run(
            &resolve_program(prolog.path(), &variables),
            &mut variables,
            stdio,
        )
    {
        return (
            error.exit_code(),
            anyhow!(error).context(prolog.to_string()),
        );
    }
    let mut command = match (task.program, &assignment.module) {
        (_, Some(Err(cause))) => return (1, anyhow!("{cause}")),
        (Program::Script(_), _) if task.sandboxed => {
            job_environment::wrap_for_sandbox(&mut variables, assignment);
            let mut command = Command::new("/proc/self/exe");
            command.arg0("turno").arg(SCRIPT_VERB).arg(script);
            command
        }
        (Program::Script(_), _) => interpreter(&launch.script, script),
        (Program::Module(digest), _) => {
            job_environment::wrap_for_sandbox(&mut variables, assignment);
            let mut command = Command::new("/proc/self/exe");
            command.arg0("turno").arg(RANKS_VERB);
            command.arg(digest.to_string()).arg(task.argv[0].os_str());
            command
        }
        _ => Command::new(resolve_program(task.argv[0].path(), &variables)),
    };
    command
        .args(task.argv[1..].iter().map(|argument| argument.os_str()))
        .env_clear()
        .envs(variables);

    set_soft_limits(task.soft_limits);
    let error = match redirect_stdio(&stdio.input, &stdio.output, &stdio.error) {
        Ok(()) => command.exec(),
        Err(error) => error,
    };

    let code = match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    };
    let mut program = command.get_program().display().to_string();
    if let Some(image) = task.image() {
        program += &format!(" ({image})");
    } else if task.is_contained() {
        program += " (--contain)";
    }
    let context = format!("cannot run {program}");
    (code, anyhow!(error).context(context))
}

/// Returns the name to execute. As in Slurm, a program that is not on `PATH` may be in the working
/// directory.
fn resolve_program(name: &Path, variables: &[(OsString, OsString)]) -> PathBuf {
    let search = variables
        .iter()
        .rfind(|(name, _)| name == "PATH")
        .map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value);
    let is_on_path = std::env::split_paths(search).any(|directory| directory.join(name).is_file());
    if !is_on_path && name.is_file() {
        Path::new(".").join(name)
    } else {
        name.to_owned()
    }
}

/// Applies the submitter's soft resource limits, as far as the node's hard limits allow.
fn set_soft_limits(limits: SoftLimits) {
    for (resource, wanted) in [
        (Resource::RLIMIT_STACK, limits.stack_bytes),
        (Resource::RLIMIT_CORE, limits.core_bytes),
        (Resource::RLIMIT_NOFILE, limits.open_files),
    ] {
        if let Some(wanted) = wanted
            && let Ok((_, hard)) = getrlimit(resource)
        {
            _ = setrlimit(resource, wanted.min(hard), hard);
        }
    }
}

/// Returns the command that a script's `#!` line names. This is done here and not by the kernel, so
/// that scripts also run from a `noexec` spool.
fn interpreter(text: &[u8], script: &Path) -> Command {
    let line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut arguments = line
        .strip_prefix(b"#!")
        .unwrap_or(line)
        .splitn(2, |&byte| byte == b' ')
        .map(OsStr::from_bytes);
    let mut command = Command::new(arguments.next().unwrap_or_default());
    command.args(arguments).arg(script);
    command
}
