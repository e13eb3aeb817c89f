//! `salloc` (`turno alloc`): holds nodes while a command runs on this machine.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Error, bail, ensure};
use futures_util::FutureExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use turno_client::Client;
use turno_model::bytes::ByteString;
use turno_model::environment::{Environment, Variables};
use turno_model::ids::JobId;
use turno_model::job::StateName;
use turno_model::outcome::{Ending, Outcome};
use turno_model::submission::Submission;
use turno_slurm::job_options::{CommandOptions, JobOptions};
use turno_slurm::option_table::SALLOC;
use turno_slurm::option_variables::SALLOC_VARIABLES;
use turno_slurm::variables::forget_parent_job;

use super::srun::x11;
use crate::exit::Status;
use crate::pull_progress::PullWatcher;
use crate::session::Session;
use crate::signals::StopSignals;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{clock, node_lists, outcome, runtime, session, submission};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "alloc",
    slurm_name: "salloc",
    summary: "Reserve nodes for a shell or a command",
    grammar: &SALLOC,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let clock = clock::now();
    let mut variables = submission::environment();
    let given = JobOptions::from_parsed(&invocation.arguments, &clock).map_err(Error::msg)?;
    let mut options = given.or(SALLOC_VARIABLES.read(&variables, &clock)?);
    node_lists::apply(&mut options, &variables)?;
    let JobOptions {
        mut submission,
        command,
        warnings,
        ..
    } = options;
    invocation.warn_all(&warnings);

    forget_parent_job(&mut variables);
    if let Some(nodes) = command.x11 {
        // Each `srun` in the allocation forwards the display to its own tasks.
        x11::require_display(&variables)?;
        variables.insert("SLURM_X11".to_owned(), nodes.to_string().into());
    }

    let mut argv = invocation.arguments.operands.clone();
    ensure!(
        argv.is_empty() || !command.no_shell,
        "--no-shell runs no command; leave out one or the other"
    );
    submission.command = argv.first().cloned();
    if argv.is_empty() {
        let shell = variables.get("SHELL").filter(|shell| !shell.is_empty());
        argv.push(shell.cloned().unwrap_or("/bin/sh".into()));
    }

    submission.allocate = Some(true);
    submission.attach = Some(!command.no_shell);
    let for_nodes = submission::allocation_variables(&submission, &variables);
    submission::add_environment(invocation, &mut submission, &command, for_nodes)?;
    if let Some(directory) = &submission.chdir
        && !directory.path().is_dir()
    {
        bail!("there is no folder {directory} here; correct --chdir");
    }

    let local = LocalCommand {
        invocation,
        argv,
        variables,
        directory: submission.chdir.clone(),
        kill_signal: command.kill_command,
    };
    runtime::block_on(allocate(invocation, &submission, &command, local))
}

/// Submits the job, and runs `local` once its nodes are granted.
async fn allocate(
    invocation: &Invocation,
    submission: &Submission,
    command: &CommandOptions,
    local: LocalCommand<'_>,
) -> Status {
    let client = &Client::from_environment()?;
    let mut session = Session {
        invocation,
        client,
        command,
        signals: StopSignals::listen()?,
    };
    let job = session.submit(submission, None).await?;

    let is_granted = Cell::new(false);
    let work = async |granted, ended| {
        if !command.quiet {
            invocation.note(&format!("Granted job allocation {job}"));
        }
        let outcome = local.run(job, granted, ended).await?;
        if !command.quiet {
            invocation.note(&format!("Relinquishing job allocation {job}"));
        }
        Ok(outcome)
    };
    let hold = async {
        if command.no_shell {
            wait_for_start(client, job).await
        } else {
            session::hold(client, job, &is_granted, work).await
        }
    };
    let waiting = format!("job {job} queued and waiting for resources");
    let report = session::report_if_waiting(&invocation.name, command.quiet, &is_granted, &waiting);
    let pulls = PullWatcher::new(&session, submission);
    let is_running = Cell::new(false);
    let immediate = session.enforce_immediate(job);
    let hold = async {
        immediate.await?;
        hold.await
    };
    let local_outcome = tokio::select! {
        outcome = hold => outcome?,
        failed = cancel_on_signal(&mut session, job, &is_granted) => return failed,
        never = report => never,
        never = pulls.watch(job, None, &is_running) => never,
    };
    if command.no_shell && local_outcome.is_some() {
        invocation.note(&format!("Granted job allocation {job}"));
        return Ok(0);
    }

    let job_outcome = session.wait_for_end(job).await?;
    let has_run = local_outcome
        .as_ref()
        .is_some_and(|outcome| outcome.ending != Ending::NotStarted);
    if !has_run {
        session.explain(&format!("job {job}"), &job_outcome);
    }
    Ok(local_outcome.unwrap_or(job_outcome).shell_status())
}

/// Cancels the job if a signal arrives while it waits. Once the command runs, Ctrl-C is meant for
/// that. Returns only with an error.
async fn cancel_on_signal(
    session: &mut Session<'_>,
    job: JobId,
    is_granted: &Cell<bool>,
) -> Status {
    while !is_granted.get() {
        session.signals.next().await;
        if !is_granted.get() {
            session::cancel(session.client, job).await?;
        }
    }
    std::future::pending().await
}

/// Waits until the job runs. Returns `None` if it ended first.
async fn wait_for_start(client: &Client, job: JobId) -> anyhow::Result<Option<Outcome>> {
    let state = session::wait_while_pending(client, job).await?;
    let is_granted = matches!(state, StateName::Running | StateName::Suspended);
    Ok(is_granted.then(|| Outcome::exited(0)))
}

/// The shell or command that runs on this machine while the nodes are held.
struct LocalCommand<'a> {
    invocation: &'a Invocation,
    argv: Vec<ByteString>,
    variables: Variables,
    directory: Option<ByteString>,
    /// The signal of `--kill-command`.
    kill_signal: Option<u8>,
}

impl LocalCommand<'_> {
    /// Runs the command to its end. If the job ends first, the command keeps running unless
    /// `--kill-command` was given: it may be a shell with unsaved work.
    async fn run(
        self,
        job: JobId,
        granted: Environment,
        ended: oneshot::Receiver<Option<Outcome>>,
    ) -> anyhow::Result<Outcome> {
        let mut command = self.build(&granted);
        let mut hangup = signal(SignalKind::hangup())?;
        let mut terminate = signal(SignalKind::terminate())?;
        // The handler keeps SIGQUIT from ending this process.
        let _quit = signal(SignalKind::quit())?;

        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                let cause = format!("cannot run {}: {error}", self.argv[0]);
                return Ok(Outcome {
                    exit_code: 127,
                    ..Outcome::failed(Ending::NotStarted, cause)
                });
            }
        };
        let pid = child.id().map(|pid| Pid::from_raw(pid as i32));

        let mut ended = ended.fuse();
        loop {
            let signal_for_child = tokio::select! {
                status = child.wait() => return Ok(outcome_of(status?)),
                _ = hangup.recv() => Some(Signal::SIGHUP),
                _ = terminate.recv() => Some(Signal::SIGTERM),
                Ok(outcome) = &mut ended => self.on_job_end(job, outcome.as_ref()),
            };
            if let Some(pid) = pid
                && let Some(signal) = signal_for_child
            {
                _ = kill(pid, signal);
            }
        }
    }

    fn build(&self, granted: &Environment) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(self.argv[0].os_str());
        command.args(self.argv[1..].iter().map(ByteString::os_str));
        command.env_clear();
        for (name, value) in &self.variables {
            command.env(name, value.os_str());
        }
        for (name, value) in granted.iter() {
            command.env(OsStr::from_bytes(name), OsStr::from_bytes(value));
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory.path());
        }
        command
    }

    /// Tells the user that the job has ended, and returns the signal for the command, if any.
    fn on_job_end(&self, job: JobId, outcome: Option<&Outcome>) -> Option<Signal> {
        let why = match outcome.and_then(outcome::explain) {
            Some(why) => format!(": {why}"),
            None => String::new(),
        };
        self.invocation.note(&format!(
            "job {job} has ended, and holds no nodes any more{why}"
        ));
        Signal::try_from(i32::from(self.kill_signal?)).ok()
    }
}

fn outcome_of(status: std::process::ExitStatus) -> Outcome {
    match status.signal() {
        Some(signal) => Outcome::killed(signal as u8),
        None => Outcome::exited(status.code().unwrap_or(1) as u8),
    }
}
