//! One run's processes, from their start until none is left.
//!
//! `spawn` starts them and `process` reads what they report. `time_limit` and `signals` stop them.
//! `measure` samples them. `finish` and `outcome` turn their end into a result.

mod finish;
mod measure;
mod outcome;
mod process;
pub mod scratch_paths;
mod signals;
mod spawn;
mod time_limit;

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use turno_model::ids::{RunId, StepId};
use turno_model::link::Signal;
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::spec::Task;

use self::process::Process;
use self::spawn::Spawned;
use super::container::{JobContainer, RunCgroup};
use super::early_signals::EarlySignals;
use super::messages::{Assignment, Finished, FromSupervisor, SocketPurpose};
use super::output_watch::OutputWatch;
use super::poll_set::PollSet;
use super::relay::Relay;
use super::state::SupervisorState;
use super::step_links::StepLinks;
use super::task_meter::TaskMeter;
use crate::supervisor::spawn_error::SpawnError;

/// How long the processes that a script leaves behind have to end by themselves, such as the `tee`
/// of `exec > >(tee log)`.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);
/// How long a batch job's directories may take to answer before the job goes back to the queue.
const OPENING_TIME_MAX: Duration = Duration::from_secs(30);
/// How long an output check is put off while the run is starting or ending.
const OUTPUT_CHECK_DELAY: Duration = Duration::from_secs(1);

/// How and when a run's first process, or its guest, ended.
#[derive(Clone)]
pub struct Exit {
    outcome: Outcome,
    at: Instant,
}

/// A run that has been started.
pub struct Run {
    id: RunId,
    began: Instant,
    /// The first process. `None` for a run that only holds its job's resources.
    pub pid: Option<Pid>,
    process: Process,
    cgroup: Option<RunCgroup>,
    memory_mib: u64,
    usage: Usage,
    /// The figures of each task. `None` for a guest in the runner, and for a run with no process.
    meter: Option<TaskMeter>,
    next_sample: Instant,
    /// The messages that wait to be sent to the worker.
    messages: Vec<FromSupervisor>,

    /// The task, until its directories have answered. If they never do, the worker probes them.
    unopened_task: Option<Box<Task>>,
    /// When a batch job's directories must have answered.
    open_by: Option<Instant>,
    /// Whether they did not answer in time, and the run has been killed for that.
    is_stalled: bool,

    relay: Option<Relay>,
    output: OutputWatch,
    /// The sockets to close when the output files are open. `None` once they are.
    output_waiters: Option<Vec<OwnedFd>>,

    time_limit_at: Option<Instant>,
    /// The signal to send before the time limit, and when.
    warning: Option<(Instant, Signal)>,
    early_signals: EarlySignals,
    /// Whether a signal from the head has reached the run.
    was_signalled: bool,

    /// The first request to stop, even if it came after the exit. The run then ends even if `srun`
    /// has not taken all its output.
    stop_request: Option<Ending>,
    /// Why the run is being stopped, if it did not end first.
    stopped: Option<Ending>,
    /// The cause, if it is being stopped for filling the disk or a shared GPU.
    stop_cause: Option<String>,
    /// The time between TERM and KILL.
    kill_wait: Duration,
    kill_at: Option<Instant>,
    first_kill: Option<Instant>,
    /// Whether a killed process is no longer awaited. That is allowed only for one that had not
    /// begun the program, or that only wrote the last line.
    leaves_process: bool,

    exit: Option<Exit>,
    /// The outcome, once no process is left.
    outcome: Option<Outcome>,
    /// When to stop waiting for `srun` to take the last output.
    give_up_at: Option<Instant>,
}

impl Run {
    /// Starts a run in its job's container.
    pub fn start(
        mut assignment: Assignment,
        container: &JobContainer,
        state: &mut SupervisorState,
    ) -> Result<Self, SpawnError> {
        let view_namespaces = container.view.iter().flat_map(|view| &view.namespaces);
        let view_namespaces = view_namespaces
            .map(OwnedFd::try_clone)
            .collect::<Result<_, _>>()?;
        let Spawned {
            relay,
            pid,
            process,
            cgroup,
        } = spawn::spawn(&mut assignment, container, state)?;
        state.has_children |= pid.is_some();

        let launch = assignment.launch;
        let began = Instant::now();
        let opens_files = process.is_native() || process.is_guest();
        let is_batch_job = launch.run.step == StepId::Main && launch.task.is_batch();
        let mut output = OutputWatch::new(&launch, assignment.owner, process.is_native());
        output.namespaces = view_namespaces;
        let meter = match &launch.ranks {
            Some(ranks) if pid.is_some() => Some(TaskMeter::for_launcher(ranks.node_index as u32)),
            _ => process.is_native().then(TaskMeter::for_one_task),
        };
        let mut run = Self {
            id: launch.run,
            began,
            pid,
            process,
            cgroup,
            memory_mib: launch.memory_mib,
            usage: Usage::default(),
            meter,
            next_sample: began + measure::SAMPLE_PERIOD_MIN,
            messages: Vec::new(),
            unopened_task: opens_files.then(|| Box::new(launch.task)),
            open_by: (opens_files && is_batch_job).then(|| began + OPENING_TIME_MAX),
            is_stalled: false,
            relay,
            output,
            output_waiters: Some(Vec::new()),
            time_limit_at: None,
            warning: None,
            early_signals: EarlySignals::new(assignment.signals),
            was_signalled: false,
            stop_request: None,
            stopped: None,
            stop_cause: None,
            kill_wait: Duration::from_secs(launch.limits.kill_wait_s),
            kill_at: None,
            first_kill: None,
            leaves_process: false,
            exit: None,
            outcome: None,
            give_up_at: None,
        };
        run.retime(launch.timing);
        Ok(run)
    }

    /// Adds what the run waits for to `poll_set`.
    pub fn register<'a>(&'a self, state: &'a SupervisorState, poll_set: &mut PollSet<'a>) {
        if let Process::Native { status_pipe, .. } = &self.process
            && let Some(pipe) = status_pipe
        {
            poll_set.readable(pipe.as_fd());
        }
        if self.process.is_guest()
            && self.exit.is_none()
            && let Some(runner) = &state.runner
        {
            poll_set.readable(runner.channel.socket.as_fd());
        }
        if let Some(relay) = &self.relay {
            relay.register(poll_set);
        }

        poll_set.until(self.time_limit_at);
        poll_set.until(self.warning.map(|(at, _)| at));
        poll_set.until(self.kill_at);
        poll_set.until(self.give_up_at);
        poll_set.until(self.sample_at());
        poll_set.until(self.open_by);
        poll_set.until(self.output.check_at);
        poll_set.until(self.early_signals.next_check());
    }

    /// Takes a socket from the worker. It is closed if the run has no use for it.
    pub fn accept_socket(&mut self, purpose: SocketPurpose, socket: OwnedFd) {
        match (purpose, &mut self.relay, &mut self.output_waiters) {
            (SocketPurpose::Attach, Some(relay), _) => relay.attach(socket.into()),
            (SocketPurpose::Observe, Some(relay), _) => relay.observers.add(socket.into()),
            (SocketPurpose::AwaitOutput, _, Some(waiters)) => super::queue_socket(waiters, socket),
            _ => {}
        }
    }

    /// Takes the messages for the worker.
    pub fn take_messages(&mut self) -> Vec<FromSupervisor> {
        std::mem::take(&mut self.messages)
    }

    /// Records how the run ended, unless that is known already.
    fn record_exit(&mut self, outcome: Outcome) {
        self.exit.get_or_insert(Exit {
            outcome,
            at: Instant::now(),
        });
    }

    /// Does what is due, and returns the result once nothing of the run is left.
    pub fn advance(
        &mut self,
        state: &mut SupervisorState,
        container: &JobContainer,
        step_links: &mut StepLinks,
    ) -> Option<Finished> {
        let now = Instant::now();
        self.read_process_status(state, container);
        if self.sample_at().is_some_and(|at| at <= now) {
            self.sample(step_links.has_had_steps);
        }
        self.enforce_time_limit(now);
        self.deliver_early_signals();
        self.enforce_opening_deadline(now);
        self.check_output(now, state);
        self.serve_srun();

        if self.has_processes(state) {
            if self.exit.is_some() {
                self.kill_at.get_or_insert(now + STRAGGLER_TIME);
            }
            if self.kill_at.is_some_and(|at| at <= now) {
                self.kill(now);
            }
            return None;
        }
        self.kill_at = None;
        self.try_finish(now, state, container, step_links)
    }

    /// Returns whether the run still has processes to wait for.
    fn has_processes(&self, state: &SupervisorState) -> bool {
        if self.leaves_process {
            return false;
        }
        // A runner that stays warm is a child too, but is not the run's any more.
        let has_warm_runner = self.process.is_guest() && state.runner.is_some();
        self.exit.is_none() || (state.has_children && !has_warm_runner)
    }

    fn check_output(&mut self, now: Instant, state: &mut SupervisorState) {
        if self.exit.is_none() && self.unopened_task.is_none() {
            state.has_children |= self.output.check_if_due(now);
        } else if let Some(at) = &mut self.output.check_at {
            *at = (*at).max(now + OUTPUT_CHECK_DELAY);
        }
    }

    /// Moves an attached run's streams, and carries out what its `srun` has asked for.
    fn serve_srun(&mut self) {
        let Some(relay) = &mut self.relay else { return };
        relay.pump();
        if relay.is_unattended() {
            self.messages.push(FromSupervisor::Unattended {
                run: self.id,
                was_attached: relay.was_attached,
            });
        }

        let signal = relay.signal.take();
        let exit = relay.exit.take();
        if let Some(number) = signal {
            self.send_signal(Signal {
                number,
                whole_tree: true,
            });
        }
        if let Some(reported) = exit
            && matches!(self.process, Process::None)
        {
            self.record_exit(outcome::from_client(reported));
        }
    }
}
