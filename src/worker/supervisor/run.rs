//! One run, from its start until nothing of it is left.

use std::io::{PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::unistd::Pid;

use super::begin::{Begun, begin};
use super::cell::{Berth, Cell};
use super::company::Company;
use super::host::Host;
use super::relay::Relay;
use super::{Waits, native, verdict};
use crate::model::bytes::ByteString;
use crate::model::ids::{RunId, StepId};
use crate::model::link::{Signal, Timing};
use crate::model::outcome::{Ending, Outcome, Usage};

use crate::worker::confine::meter;
use crate::worker::courier::Courier;
use crate::worker::files::Files;
use crate::worker::identity::Identity;
use crate::worker::messages::{Assignment, Finished, Visit};
use crate::worker::tree;
use crate::worker::wasi::runner;

/// For what a script leaves behind to end by itself, such as the `tee` of `exec > >(tee log)`.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);
const KILL_PERIOD: Duration = Duration::from_millis(50);
/// For writing the last line of a stopped run, and for `srun` to take its last output.
const LAST_WORDS_TIME: Duration = Duration::from_secs(2);
/// With a short `kill_wait`, a large process still needs time to give back its memory.
const STUCK_TIME_MIN: Duration = Duration::from_secs(5);
const STUCK_KILL_PERIOD: Duration = Duration::from_secs(1);

pub enum Process {
    /// With the pipe that closes when the program has begun, and why it did not.
    Native { causes: Option<PipeReader>, cause: Vec<u8> },
    /// A launcher, which leaves its tasks' outcome on this socket.
    Tasks { launcher: Courier, are_guests: bool },
    /// The runner takes no further guest after MPI, or after a signal, which may still be on its way.
    Guest { is_last: bool, spent_before: Usage },
    /// The run only holds its job's place.
    None,
}

pub struct Run {
    id: RunId,
    identity: Identity,
    error_file: Option<ByteString>,
    guest_folders: Vec<ByteString>,
    kill_wait: Duration,
    memory_mib: u64,
    pub pid: Option<Pid>,
    process: Process,
    berth: Option<Berth>,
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
    first_kill: Option<Instant>,
    /// Set at each KILL that comes long after the first, for the supervisor to take.
    pub is_stuck: bool,
    /// How the first process or the guest ended, and when.
    exit: Option<(Outcome, Instant)>,
    /// The outcome, once no process is left.
    verdict: Option<Outcome>,
    /// Set when the run must end even if `srun` has not taken all its output.
    hurry: Option<Ending>,
    give_up_at: Option<Instant>,
}

impl Run {
    pub fn start(mut assignment: Assignment, cell: &Cell, host: &mut Host) -> anyhow::Result<Self> {
        let Begun { identity, relay, pid, process, berth } = begin(&mut assignment, cell, host)?;
        host.has_children |= pid.is_some();
        let (launch, began) = (assignment.launch, Instant::now());
        let mut run = Self {
            id: launch.run,
            identity,
            error_file: launch.task.streams.error_file().filter(|_| launch.ranks.is_none()).cloned(),
            guest_folders: launch.task.guest_folders(),
            kill_wait: Duration::from_secs(launch.limits.kill_wait_s),
            memory_mib: launch.memory_mib,
            pid,
            process,
            berth,
            relay,
            awaiting_output: Some(Vec::new()),
            began,
            time_limit_at: None,
            warning: None,
            usage: Usage::default(),
            stopped: None,
            kill_at: None,
            first_kill: None,
            is_stuck: false,
            exit: None,
            verdict: None,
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
        let warning = warning
            .filter(|_| matches!(self.process, Process::Native { .. } | Process::Tasks { are_guests: false, .. }));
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
        [self.time_limit_at, self.warning.map(|(at, _)| at), self.kill_at, self.give_up_at, self.sample_at()]
            .into_iter()
            .for_each(|deadline| waits.until(deadline));
    }

    /// A guest's memory is known to the byte without samples.
    fn sample_at(&self) -> Option<Instant> {
        let is_measured = !matches!(self.process, Process::Guest { .. }) && self.verdict.is_none();
        self.berth.as_ref().filter(|_| is_measured).map(|berth| berth.sample_at)
    }

    pub fn process_ended(&mut self, pid: Pid, outcome: Outcome) {
        let taken = outcome.usage.unwrap_or_default();
        match self.process {
            Process::Native { .. } | Process::Tasks { .. } | Process::None => self.usage = self.usage.plus(taken),
            Process::Guest { spent_before, .. } if self.exit.is_none() => self.usage = taken.since(spent_before),
            Process::Guest { .. } => {}
        }
        if Some(pid) == self.pid {
            let told = if let Process::Tasks { launcher, .. } = &mut self.process {
                runner::Reply::last(launcher)
            } else {
                None
            };
            self.exit.get_or_insert((told.unwrap_or(outcome), Instant::now()));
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
        match (&mut self.process, self.pid.filter(|_| self.exit.is_none())) {
            (_, None) => {}
            (Process::Guest { is_last, .. }, Some(pid)) => {
                *is_last = true;
                tree::signal(pid, signal.number.into());
            }
            (Process::Native { .. }, Some(pid)) if !signal.whole_tree => tree::signal(pid, signal.number.into()),
            _ => tree::signal_descendants(&[signal.number.into()]),
        }
    }

    /// TERM now and KILL later; a guest cannot hear TERM, so it is killed at once.
    pub fn stop(&mut self, why: Ending) {
        self.hurry.get_or_insert(why);
        if self.exit.is_some() || self.stopped.is_some() {
            return;
        }
        self.stopped = Some(why);
        match self.process {
            Process::Guest { .. } => return self.signal(Signal { number: libc::SIGKILL as u8, whole_tree: false }),
            Process::None => return self.exit = Some((Outcome::exited(0), Instant::now())),
            Process::Native { .. } | Process::Tasks { .. } => {}
        }
        tree::signal_descendants(&[libc::SIGTERM, libc::SIGCONT]);
        self.kill_at = Some(Instant::now() + self.kill_wait);
    }

    /// Does what is due, and gives the result once nothing of the run is left.
    pub fn advance(&mut self, host: &mut Host, cell: &Cell, company: &mut Company) -> Option<Finished> {
        let now = Instant::now();
        self.hear_process(host);
        if self.sample_at().is_some_and(|at| at <= now) {
            self.berth.iter_mut().for_each(|berth| berth.sample(company.has_had_steps));
        }
        if let Some((_, signal)) = self.warning.take_if(|(at, _)| *at <= now) {
            self.signal(signal);
        }
        if self.time_limit_at.take_if(|at| *at <= now).is_some() {
            self.stop(Ending::TimeLimit);
        }
        if self.relay.as_mut().is_some_and(|relay| relay.pump().is_abandoned()) {
            self.stop(Ending::Cancelled);
        }
        self.hear_srun();
        let guest_is_done = matches!(self.process, Process::Guest { .. }) && host.runner.is_some();
        if self.exit.is_none() || (host.has_children && !guest_is_done) {
            if self.exit.is_some() {
                self.kill_at.get_or_insert(now + STRAGGLER_TIME);
            }
            if self.kill_at.is_some_and(|at| at <= now) {
                self.kill(now);
            }
            return None;
        }
        self.kill_at = None;
        let (exit, ended) = self.exit.clone()?;
        if self.verdict.is_none() {
            let outcome = self.judge(exit, cell, company);
            let is_noted = self.note(&outcome);
            self.verdict = Some(outcome);
            if is_noted {
                (host.has_children, self.kill_at) = (true, Some(now + LAST_WORDS_TIME));
                return None;
            }
        }

        let mut outcome = self.verdict.clone()?;
        if self.relay.as_mut().is_some_and(|relay| !relay.finish(&outcome)) {
            let ending = self.hurry.filter(|_| *self.give_up_at.get_or_insert(now + LAST_WORDS_TIME) <= now)?;
            // Output is lost, so the run must not count as a success.
            (outcome.ending, outcome.cause) =
                (ending, Some("its last output is lost, since nobody read it in time".to_owned()));
        }
        if let Process::Native { .. } = self.process {
            _ = std::fs::remove_file(&host.script);
        }
        let ran_ms = Some((ended - self.began).as_millis() as u64);
        Some(Finished { ran_ms, at: Timestamp::now() - ended.elapsed(), ..Finished::now(self.id, outcome) })
    }

    /// The cgroup stops forks, with which descendants could outrun the list of them.
    fn kill(&mut self, now: Instant) {
        self.berth.iter().for_each(|berth| berth.cgroup.kill());
        tree::signal_descendants(&[libc::SIGKILL]);
        self.is_stuck = now - *self.first_kill.get_or_insert(now) > (2 * self.kill_wait).max(STUCK_TIME_MIN);
        self.kill_at = Some(now + if self.is_stuck { STUCK_KILL_PERIOD } else { KILL_PERIOD });
    }

    fn hear_srun(&mut self) {
        let Some((signal, exit)) = self.relay.as_mut().map(|relay| (relay.signal.take(), relay.exit.take())) else {
            return;
        };
        signal.into_iter().for_each(|number| self.signal(Signal { number, whole_tree: true }));
        if let Some(told) = exit.filter(|_| matches!(self.process, Process::None)) {
            self.exit.get_or_insert((verdict::of_client(told), Instant::now()));
        }
    }

    fn hear_process(&mut self, host: &mut Host) {
        match &mut self.process {
            Process::Tasks { .. } | Process::None => self.awaiting_output = None,
            Process::Native { causes, cause } => {
                // A pipe that has only run dry gives an error.
                if causes.take_if(|causes| causes.read_to_end(cause).is_ok()).is_some() {
                    self.awaiting_output = None;
                }
            }
            Process::Guest { is_last, .. } => {
                while let Some(runner) = host.runner.as_mut().filter(|_| self.exit.is_none()) {
                    match runner.courier.try_receive() {
                        Ok(None) => break,
                        Ok(Some(runner::Reply::Opened)) => self.awaiting_output = None,
                        Ok(Some(runner::Reply::Spent)) => *is_last = true,
                        Ok(Some(runner::Reply::Done(outcome))) => {
                            self.usage = outcome.usage.unwrap_or_default().since(runner.spent);
                            runner.spent = outcome.usage.unwrap_or(runner.spent);
                            // It ended by itself before any kill could reach it.
                            (self.exit, self.stopped) = (Some((outcome, Instant::now())), None);
                            if *is_last || runner.keep.is_none() {
                                host.dismiss_runner();
                            }
                        }
                        Err(_) => host.dismiss_runner(),
                    }
                }
            }
        }
    }

    /// Reads the run's cgroup for the last time, and removes a step's.
    fn judge(&mut self, exit: Outcome, cell: &Cell, company: &mut Company) -> Outcome {
        let (mut berth, mut facts) =
            (self.berth.take(), verdict::Facts { stopped: self.stopped, ..Default::default() });
        let mut memory_kill = None;
        if let Some(berth) = &mut berth {
            let is_native = !matches!(self.process, Process::Guest { .. });
            // A runner has one process, so a guest that was not killed spares the look.
            if (is_native || exit.signal != 0) && meter::memory_kills(&berth.cgroup) > 0 {
                memory_kill = Some(verdict::memory_kill(self.id.step, self.memory_mib));
            }
            if is_native {
                self.usage = berth.usage(self.usage, company.has_had_steps);
                let was_refused = !exit.succeeded() && self.stopped.is_none() && berth.was_refused_a_process();
                facts.processes_reached = was_refused.then_some(cell.plan.limits.processes);
            }
            if self.id.step != StepId::Main {
                berth.cgroup.remove();
            }
        }
        facts.memory_kill =
            company.share_memory_kill(memory_kill.or_else(|| verdict::of_guest(self.id.step, &exit)), cell);
        if let Process::Native { cause, .. } = &self.process {
            facts.not_started = (!cause.is_empty()).then(|| String::from_utf8_lossy(cause).into_owned());
        }
        Outcome { usage: Some(self.usage), ..facts.outcome(exit) }
    }

    /// Starts the child that tells the job's output why it ends, and says whether it did.
    fn note(&self, outcome: &Outcome) -> bool {
        // A runner that ended its guest has told the output itself.
        let is_told = matches!(self.process, Process::Guest { .. }) && outcome.signal == 0;
        let line =
            verdict::last_line(self.id.job, self.stopped, outcome).filter(|_| self.stopped.is_some() || !is_told);
        line.zip(self.error_file.as_ref()).is_some_and(|(line, file)| {
            native::append_as(&self.identity, Files(&self.guest_folders), file.path(), &line).is_ok()
        })
    }
}
