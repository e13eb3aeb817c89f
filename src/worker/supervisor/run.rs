//! One run, from its start until nothing of it is left.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::unistd::Pid;

use super::guest::Runner;
use super::relay::Relay;
use super::tree::{self, Reaped};
use super::{Waits, native};
use crate::model::bytes::ByteString;
use crate::model::ids::{RunId, User};
use crate::model::link::{Signal, Timing};
use crate::model::outcome::{Ending, Outcome, Usage};
use crate::worker::files::Files;
use crate::worker::identity::Identity;
use crate::worker::messages::{Assignment, Finished, Visit};
use crate::worker::stdio::Pipes;
use crate::worker::wasi::{cache, runner};

/// For what a script leaves behind to end by itself, such as the `tee` of `exec > >(tee log)`.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);
const KILL_PERIOD: Duration = Duration::from_millis(50);
/// For writing the last line of a stopped run, and for `srun` to take its last output.
const LAST_WORDS_TIME: Duration = Duration::from_secs(2);
/// A run of many small guests asks the directory server this seldom.
const IDENTITY_AGE_MAX: Duration = Duration::from_secs(1);

/// What a supervisor keeps from run to run.
pub struct Host {
    script: PathBuf,
    runner: Option<Runner>,
    /// Runners that were killed and are not reaped yet. Their time is not the next run's.
    dismissed: Vec<Pid>,
    identity: Option<(Instant, Identity)>,
    has_children: bool,
}

impl Host {
    pub fn new(script: PathBuf) -> Self {
        Self { script, runner: None, dismissed: Vec::new(), identity: None, has_children: false }
    }

    pub fn reap(&mut self, mut run: Option<&mut Run>) {
        self.has_children = loop {
            match tree::reap() {
                Reaped::Process(pid, outcome) => {
                    let was_runner = self.runner.take_if(|runner| runner.pid == pid).is_some()
                        | (self.dismissed.extract_if(.., |runner| *runner == pid).count() > 0);
                    if let Some(run) = run.as_mut().filter(|run| run.pid == pid || !was_runner) {
                        run.process_ended(pid, outcome);
                    }
                }
                Reaped::OthersLive => break true,
                Reaped::NoneLeft => break false,
            }
        };
    }

    fn identity(&mut self, user: &User, is_guest: bool) -> anyhow::Result<Identity> {
        let recent = self
            .identity
            .take()
            .filter(|(at, known)| is_guest && known.user == *user && at.elapsed() < IDENTITY_AGE_MAX);
        let found = recent.map_or_else(|| Identity::of(user).map(|identity| (Instant::now(), identity)), Ok)?;
        Ok(self.identity.insert(found).1.clone())
    }

    fn dismiss_runner(&mut self) {
        if let Some(runner) = self.runner.take() {
            tree::signal(runner.pid, libc::SIGKILL);
            self.dismissed.push(runner.pid);
        }
    }

    fn start_guest(
        &mut self,
        assignment: &Assignment,
        identity: &Identity,
        module: &std::fs::File,
        pipes: Option<&Pipes>,
    ) -> io::Result<Pid> {
        let hand = |runner: &Runner| runner.hand(&assignment.launch, module, pipes).map(|()| runner.pid);
        if let Some(Ok(pid)) = self.runner.as_ref().filter(|runner| runner.identity == *identity).map(hand) {
            return Ok(pid);
        }
        self.dismiss_runner();
        hand(self.runner.insert(Runner::spawn(identity)?)).inspect_err(|_| self.dismiss_runner())
    }
}

enum Process {
    /// With the pipe that closes when the program has begun, and why it did not.
    Native { causes: Option<PipeReader>, cause: Vec<u8> },
    /// A signal that is still on its way must not meet the runner's next guest.
    Guest { signalled: bool, spent_before: Usage },
}

pub struct Run {
    pub id: RunId,
    identity: Identity,
    error_file: Option<ByteString>,
    guest_folders: Vec<ByteString>,
    kill_wait: Duration,
    pid: Pid,
    process: Process,
    relay: Option<Relay>,
    /// None once the output files are open.
    awaiting_output: Option<Vec<OwnedFd>>,
    began: Instant,
    time_limit_at: Option<Instant>,
    warning: Option<(Instant, Signal)>,
    usage: Usage,
    /// Why the run is being stopped, if it did not end first.
    stopped: Option<Ending>,
    kill_at: Option<Instant>,
    /// How the first process or the guest ended, and when.
    exit: Option<(Outcome, Instant)>,
    noted_stop: bool,
    /// Set when the run must end even if `srun` has not taken all its output.
    hurry: Option<Ending>,
    give_up_at: Option<Instant>,
}

impl Run {
    pub fn start(mut assignment: Assignment, host: &mut Host) -> anyhow::Result<Self> {
        let module = assignment.module.take().map(|compiled| compiled.and_then(|path| cache::open_compiled(&path)));
        let identity = host.identity(&assignment.launch.owner, module.is_some())?;
        let (relay, pipes) =
            assignment.launch.task.streams.attached.then(|| Relay::new(&identity)).transpose()?.unzip();
        let (pid, process) = match module.transpose() {
            Ok(Some(module)) => (
                host.start_guest(&assignment, &identity, &module, pipes.as_ref())?,
                Process::Guest {
                    signalled: false,
                    spent_before: host.runner.as_ref().map(|runner| runner.spent).unwrap_or_default(),
                },
            ),
            other => {
                // A module that cannot run goes this way too, for the cause to be put in its output.
                assignment.module = other.err().map(Err);
                host.dismiss_runner();
                _ = std::fs::remove_file(&host.script);
                let (pid, causes) = native::start(&assignment, &identity, &host.script, pipes)?;
                (pid, Process::Native { causes: Some(causes), cause: Vec::new() })
            }
        };
        host.has_children = true;
        let (launch, began) = (assignment.launch, Instant::now());
        let mut run = Self {
            id: launch.run,
            identity,
            error_file: launch.task.streams.error_file().cloned(),
            guest_folders: launch.task.guest_folders(),
            kill_wait: Duration::from_secs(launch.limits.kill_wait_s),
            pid,
            process,
            relay,
            awaiting_output: Some(Vec::new()),
            began,
            time_limit_at: None,
            warning: None,
            usage: Usage::default(),
            stopped: None,
            kill_at: None,
            exit: None,
            noted_stop: false,
            hurry: None,
            give_up_at: None,
        };
        run.retime(launch.timing);
        Ok(run)
    }

    pub fn retime(&mut self, Timing { limit_ms, warning }: Timing) {
        let after = |ms| self.began.checked_add(Duration::from_millis(ms));
        // The head repeats a timing after a restart, which must not repeat a warning that was given.
        let is_owed = |at: &Instant| {
            self.warning.is_some() || self.time_limit_at != limit_ms.and_then(after) || *at > Instant::now()
        };
        // A guest cannot hear a signal, and would be killed by it.
        let warning = warning.filter(|_| matches!(self.process, Process::Native { .. }));
        self.warning = warning.and_then(|(ms, signal)| Some((after(ms).filter(is_owed)?, signal)));
        self.time_limit_at = limit_ms.and_then(after);
    }

    pub(super) fn waits<'a>(&'a self, host: &'a Host, waits: &mut Waits<'a>) {
        match (&self.process, &host.runner) {
            (Process::Native { causes: Some(causes), .. }, _) => waits.readable(causes.as_fd()),
            (Process::Guest { .. }, Some(runner)) if self.exit.is_none() => {
                waits.readable(runner.courier.socket.as_fd())
            }
            _ => {}
        }
        self.relay.iter().for_each(|relay| relay.waits(waits));
        [self.time_limit_at, self.warning.map(|(at, _)| at), self.kill_at, self.give_up_at]
            .into_iter()
            .for_each(|deadline| waits.until(deadline));
    }

    fn process_ended(&mut self, pid: Pid, outcome: Outcome) {
        let taken = outcome.usage.unwrap_or_default();
        match self.process {
            Process::Native { .. } => self.usage = self.usage.plus(taken),
            Process::Guest { spent_before, .. } if self.exit.is_none() => self.usage = taken.since(spent_before),
            Process::Guest { .. } => {}
        }
        if pid == self.pid {
            self.exit.get_or_insert((outcome, Instant::now()));
        }
    }

    pub fn receive_visit(&mut self, visit: Visit, socket: OwnedFd) {
        match (visit, &mut self.relay, &mut self.awaiting_output) {
            (Visit::Attach, Some(relay), _) => relay.attach(socket.into()),
            (Visit::AwaitOutput, _, Some(visitors)) => super::seat(visitors, socket),
            _ => {}
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        match &mut self.process {
            _ if self.exit.is_some() => {}
            Process::Native { .. } if signal.whole_tree => tree::signal_descendants(&[signal.number.into()]),
            Process::Native { .. } => tree::signal(self.pid, signal.number.into()),
            Process::Guest { signalled, .. } => {
                *signalled = true;
                tree::signal(self.pid, signal.number.into());
            }
        }
    }

    /// TERM now and KILL later; a guest cannot hear TERM, so it is killed at once.
    pub fn stop(&mut self, why: Ending) {
        self.hurry.get_or_insert(why);
        if self.exit.is_some() || self.stopped.is_some() {
            return;
        }
        self.stopped = Some(why);
        if let Process::Guest { .. } = self.process {
            return self.signal(Signal { number: libc::SIGKILL as u8, whole_tree: false });
        }
        tree::signal_descendants(&[libc::SIGTERM, libc::SIGCONT]);
        self.kill_at = Some(Instant::now() + self.kill_wait);
    }

    /// Does what is due, and gives the result once nothing of the run is left.
    pub fn advance(&mut self, host: &mut Host) -> Option<Finished> {
        let now = Instant::now();
        self.hear_process(host);
        if let Some((_, signal)) = self.warning.take_if(|(at, _)| *at <= now) {
            self.signal(signal);
        }
        if self.time_limit_at.take_if(|at| *at <= now).is_some() {
            self.stop(Ending::TimeLimit);
        }
        if self.relay.as_mut().is_some_and(|relay| relay.pump().is_abandoned()) {
            self.stop(Ending::Cancelled);
        }
        let guest_is_done = matches!(self.process, Process::Guest { .. }) && host.runner.is_some();
        if self.exit.is_none() || (host.has_children && !guest_is_done) {
            if self.exit.is_some() {
                self.kill_at.get_or_insert(now + STRAGGLER_TIME);
            }
            if self.kill_at.is_some_and(|at| at <= now) {
                tree::signal_descendants(&[libc::SIGKILL]);
                self.kill_at = Some(now + KILL_PERIOD);
            }
            return None;
        }
        self.kill_at = None;
        if self.note_stop() {
            (host.has_children, self.kill_at) = (true, Some(now + LAST_WORDS_TIME));
            return None;
        }

        let (mut outcome, ended) = self.outcome()?;
        if self.relay.as_mut().is_some_and(|relay| !relay.finish(&outcome)) {
            let ending = self.hurry.filter(|_| *self.give_up_at.get_or_insert(now + LAST_WORDS_TIME) <= now)?;
            // Output is lost, so the run must not count as a success.
            outcome.ending = ending;
        }
        if let Process::Native { .. } = self.process {
            _ = std::fs::remove_file(&host.script);
        }
        let ran_ms = Some((ended - self.began).as_millis() as u64);
        Some(Finished { run: self.id, outcome, ran_ms, at: Timestamp::now() - ended.elapsed() })
    }

    fn hear_process(&mut self, host: &mut Host) {
        match &mut self.process {
            Process::Native { causes, cause } => {
                // A pipe that has only run dry gives an error.
                if causes.take_if(|causes| causes.read_to_end(cause).is_ok()).is_some() {
                    self.awaiting_output = None;
                }
            }
            Process::Guest { signalled, .. } => {
                while let Some(runner) = host.runner.as_mut().filter(|_| self.exit.is_none()) {
                    match runner.courier.try_receive() {
                        Ok(None) => break,
                        Ok(Some(runner::Reply::Opened)) => self.awaiting_output = None,
                        Ok(Some(runner::Reply::Done(outcome))) => {
                            self.usage = outcome.usage.unwrap_or_default().since(runner.spent);
                            runner.spent = outcome.usage.unwrap_or(runner.spent);
                            // It ended by itself before any kill could reach it.
                            (self.exit, self.stopped) = (Some((outcome, Instant::now())), None);
                            if *signalled {
                                host.dismiss_runner();
                            }
                        }
                        Err(_) => host.dismiss_runner(),
                    }
                }
            }
        }
    }

    /// Starts the child that tells a stopped job's output why it ends, and says whether it did.
    fn note_stop(&mut self) -> bool {
        let (Some(why), Some(file), false) =
            (self.stopped, &self.error_file, std::mem::replace(&mut self.noted_stop, true))
        else {
            return false;
        };
        let why = match why {
            Ending::TimeLimit => "was CANCELLED DUE TO TIME LIMIT; ask for more with --time",
            Ending::Preempted => "was CANCELLED DUE TO PREEMPTION",
            Ending::Requeued => "was CANCELLED DUE TO JOB REQUEUE",
            Ending::NodeFailed => "was CANCELLED DUE TO NODE FAILURE",
            _ => "was CANCELLED",
        };
        native::append_as(
            &self.identity,
            Files(&self.guest_folders),
            file.path(),
            &format!("turno: job {} {why}\n", self.id.job),
        )
        .is_ok()
    }

    fn outcome(&self) -> Option<(Outcome, Instant)> {
        let (exit, at) = self.exit.clone()?;
        let outcome = match (&self.process, self.stopped) {
            (_, Some(ending)) => Outcome { ending, ..exit },
            (Process::Native { cause, .. }, None) if !cause.is_empty() => Outcome {
                exit_code: exit.exit_code,
                ..Outcome::failed(Ending::NotStarted, String::from_utf8_lossy(cause))
            },
            _ => exit,
        };
        Some((Outcome { usage: Some(self.usage), ..outcome }, at))
    }
}
