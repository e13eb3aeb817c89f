//! The supervisor: a small process that owns one run at a time and outlives the worker.
//!
//! It has one thread, so that it can fork safely. It waits in one place, so that nothing a job does
//! can keep it from enforcing the job's time limit.
//!
//! This module is the main loop and the connection to the worker. `lifecycle` takes a run from its
//! set-up to its clean-up, and `run` manages its processes in between. `messages` and `journal` are
//! formats that later versions of the worker must be able to read.

pub mod connector;
pub mod container;
pub mod early_signals;
pub mod fork;
mod job_environment;
pub mod journal;
mod lifecycle;
pub mod messages;
pub mod native;
mod observers;
pub mod output_check;
mod output_watch;
pub mod poll_set;
mod relay;
mod run;
pub mod runner;
pub mod spawn_error;
mod state;
mod step_links;
mod task_meter;
mod task_prolog;
mod view_builder;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use turno_model::ids::{RunId, StepId};
use turno_model::outcome::Ending;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;

use self::journal::{Journal, JournalEntry};
use self::lifecycle::{Lifecycle, Progress};
use self::messages::{
    Assignment, Finished, FromSupervisor, REVISION, SupervisorStatus, ToSupervisor,
};
use self::poll_set::PollSet;
use self::run::Run;
use self::state::SupervisorState;
use crate::helpers::job_setup::SetupFailure;

/// How long the head has to confirm a result before the journal is synced to disk.
const SYNC_DELAY: Duration = Duration::from_secs(1);

/// Adds a socket to those that wait for a run. Beyond a limit, the oldest is closed.
pub fn queue_socket<T>(sockets: &mut Vec<T>, socket: T) {
    const SOCKETS_MAX: usize = 128;
    if sockets.len() == SOCKETS_MAX {
        sockets.remove(0);
    }
    sockets.push(socket);
}

/// A result that the head has not confirmed yet.
struct UnconfirmedResult {
    finished: Finished,
    is_in_journal: bool,
}

struct Supervisor {
    listener: UnixListener,
    worker: Option<FdChannel>,
    child_signals: SignalFd,
    journal: Journal,
    results: Vec<UnconfirmedResult>,
    /// When the results must be synced to disk.
    sync_at: Option<Instant>,
    state: SupervisorState,
    /// The current run. `None` while the supervisor is free.
    lifecycle: Option<Lifecycle>,
}

/// Runs a supervisor until it has no worker, no run and no result that is not on disk.
///
/// Standard input is the listening socket on which workers connect.
pub fn main(journal: &Path, script: &Path, cgroup_prefix: String) -> anyhow::Result<()> {
    // Signals meant for the worker's terminal or service must not cost a job its result.
    let blocked = [
        Signal::SIGCHLD,
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGTERM,
    ];
    SigSet::from_iter(blocked).thread_block()?;
    nix::unistd::setsid()?;
    fork::schedule_as_batch(true);
    nix::sys::prctl::set_child_subreaper(true)?;

    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
    let mut supervisor = Supervisor {
        listener,
        worker: None,
        child_signals: SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?,
        journal: Journal::open(journal)?,
        results: Vec::new(),
        sync_at: None,
        state: SupervisorState::new(script.to_owned(), journal.to_owned(), cgroup_prefix),
        lifecycle: None,
    };

    loop {
        supervisor.advance();
        let is_unneeded = supervisor.worker.is_none() && supervisor.lifecycle.is_none();
        if is_unneeded && supervisor.sync_results() {
            supervisor.state.shut_down();
            return Ok(());
        }
        supervisor.wait();
    }
}

impl Supervisor {
    fn wait(&self) {
        let mut poll_set = PollSet::default();
        poll_set.readable(self.child_signals.as_fd());
        match &self.worker {
            Some(worker) => poll_set.readable(worker.socket.as_fd()),
            None => poll_set.readable(self.listener.as_fd()),
        }
        poll_set.until(self.sync_at);
        if let Some(lifecycle) = &self.lifecycle {
            lifecycle.register(&self.state, &mut poll_set);
        }
        poll_set.wait();
    }

    /// Does all that is due, without waiting.
    fn advance(&mut self) {
        // Exits come first: a job that has ended by itself keeps its own outcome, whatever is
        // ordered.
        if let Ok(Some(_)) = self.child_signals.read_signal() {
            let run = self.lifecycle.as_mut().and_then(Lifecycle::run_mut);
            self.state.reap(run);
        }
        self.read_orders();

        if let Some(lifecycle) = &mut self.lifecycle {
            match lifecycle.advance(&mut self.state) {
                Progress::Continuing => {}
                Progress::Ended(result) => self.record_end(result),
                Progress::Finished(result) => self.finish(result),
            }
        }

        match &mut self.lifecycle {
            Some(lifecycle) => {
                let messages = lifecycle.run_mut().map(Run::take_messages);
                for message in messages.unwrap_or_default() {
                    self.send(&message);
                }
            }
            None => self.state.remove_stale_cgroups(),
        }
        if self.sync_at.is_some_and(|at| at <= Instant::now()) {
            self.sync_results();
        }
    }

    /// Handles all of the worker's messages, and accepts the next worker when this one is gone.
    fn read_orders(&mut self) {
        loop {
            let Some(worker) = &mut self.worker else {
                let Ok((socket, _)) = self.listener.accept() else {
                    return;
                };
                self.worker = Some(FdChannel::new(socket, Decoder::default()));
                self.send(&FromSupervisor::Status(Box::new(self.status())));
                continue;
            };
            match worker.try_receive() {
                Ok(Some(order)) => self.handle_order(order),
                Ok(None) => return,
                Err(_) => self.worker = None,
            }
        }
    }

    fn status(&self) -> SupervisorStatus {
        let lifecycle = self.lifecycle.as_ref();
        SupervisorStatus {
            revision: REVISION,
            running: lifecycle.map(|lifecycle| lifecycle.id),
            plan: lifecycle.and_then(Lifecycle::plan).cloned(),
            gpu_use: lifecycle.and_then(|lifecycle| lifecycle.gpu_use.clone()),
            ended: None,
            finished: self
                .results
                .iter()
                .map(|result| result.finished.clone())
                .collect(),
        }
    }

    fn handle_order(&mut self, order: ToSupervisor) {
        match order {
            ToSupervisor::Start(assignment) => {
                let to_job = match assignment.launch.run.step {
                    StepId::Main => None,
                    StepId::Numbered(_) => self.take_socket(),
                };
                self.start(assignment, to_job);
            }
            ToSupervisor::Stop(id, ending) => {
                if let Some(lifecycle) = self.lifecycle_of(id) {
                    lifecycle.stop(ending);
                }
            }
            ToSupervisor::StopForDisk(id, cause) => {
                if let Some(run) = self.lifecycle_of(id).and_then(Lifecycle::run_mut) {
                    run.stop_urgently(Ending::FilledDisk, cause);
                }
            }
            ToSupervisor::StopForGpuMemory(id, cause) => {
                if let Some(run) = self.lifecycle_of(id).and_then(Lifecycle::run_mut) {
                    run.stop_urgently(Ending::OutOfGpuMemory, cause);
                }
            }
            ToSupervisor::Retime(id, timing) => {
                if let Some(lifecycle) = self.lifecycle_of(id) {
                    lifecycle.retime(timing);
                }
            }
            ToSupervisor::Signal(id, signal) => {
                if let Some(lifecycle) = self.lifecycle_of(id) {
                    lifecycle.signal(signal);
                }
            }
            ToSupervisor::GpuUse(id, gpu_use) => {
                if let Some(lifecycle) = self.lifecycle_of(id) {
                    lifecycle.gpu_use = Some(gpu_use);
                }
            }
            ToSupervisor::Socket(id, purpose) => {
                // The socket is taken first, so that it is closed if the run is over.
                if let Some(socket) = self.take_socket()
                    && let Some(lifecycle) = &mut self.lifecycle
                    && lifecycle.id == id
                {
                    lifecycle.accept_socket(purpose, socket, &mut self.state);
                }
            }
            ToSupervisor::Forget(id) => {
                self.results.retain(|result| result.finished.run != id);
                if self.results.is_empty() {
                    self.sync_at = None;
                }
            }
        }
    }

    /// Returns the current run if it is `id`. An order may arrive after its run has finished.
    fn lifecycle_of(&mut self, id: RunId) -> Option<&mut Lifecycle> {
        self.lifecycle
            .as_mut()
            .filter(|lifecycle| lifecycle.id == id)
    }

    /// Takes the socket that came with the worker's last message.
    fn take_socket(&mut self) -> Option<OwnedFd> {
        self.worker.as_mut()?.take_file().ok()
    }

    /// Sends a message to the worker.
    ///
    /// Errors are ignored. A worker's death is noticed by reading, which first gives all that it
    /// sent.
    fn send(&self, message: &FromSupervisor) {
        if let Some(worker) = &self.worker {
            _ = worker.send(message, &[]);
        }
    }

    /// Records a run's start in the journal, and begins it.
    fn start(&mut self, assignment: Box<Assignment>, to_job: Option<OwnedFd>) {
        assert!(
            self.lifecycle.is_none(),
            "a busy supervisor was given a run"
        );
        if self.results.is_empty() {
            self.journal.truncate_if_large();
        }

        let id = assignment.launch.run;
        let entry = JournalEntry::Started(id, assignment.plan.clone().map(Box::new));
        if let Err(e) = self.journal.append(&entry) {
            let cause = format!("the node cannot write to its spool: {e}");
            return self.finish(Finished::for_node_fault(id, SetupFailure::temporary(cause)));
        }
        self.lifecycle = Some(Lifecycle::begin(assignment, to_job, &mut self.state));
    }

    /// Records a result before the job is cleaned up, so that neither a crash nor an epilog that
    /// restarts the node can lose it.
    fn record_end(&mut self, result: Finished) {
        if let Some(cause) = &result.node_fault.drain {
            self.send(&FromSupervisor::Unhealthy(result.run, cause.clone()));
        }

        let plan = self.lifecycle.as_ref().and_then(Lifecycle::plan);
        let has_epilog = plan.is_some_and(|plan| plan.epilog.is_some());
        if self.journal.append(&JournalEntry::Ended(result)).is_ok() && has_epilog {
            _ = self.journal.sync();
        }
    }

    /// Records and reports the result of a run of which nothing is left.
    fn finish(&mut self, finished: Finished) {
        let entry = JournalEntry::Finished(finished.clone());
        let is_in_journal = self.journal.append(&entry).is_ok();
        self.results.push(UnconfirmedResult {
            finished: finished.clone(),
            is_in_journal,
        });
        self.sync_at.get_or_insert(Instant::now() + SYNC_DELAY);
        self.lifecycle = None;
        self.send(&FromSupervisor::Finished(Box::new(finished)));
    }

    /// Writes and syncs the unconfirmed results, and returns whether all are on disk.
    ///
    /// If they are not, as on a full disk, this process has their only copy, so it stays and tries
    /// again.
    fn sync_results(&mut self) -> bool {
        // During a run, an entry for an earlier one would hide that the current one has started.
        if self.lifecycle.is_none() {
            for result in self
                .results
                .iter_mut()
                .filter(|result| !result.is_in_journal)
            {
                let entry = JournalEntry::Finished(result.finished.clone());
                result.is_in_journal = self.journal.append(&entry).is_ok();
            }
        }

        let are_written = self.results.iter().all(|result| result.is_in_journal);
        let are_durable = self.results.is_empty() || (are_written && self.journal.sync().is_ok());
        self.sync_at = if are_durable {
            None
        } else {
            Some(Instant::now() + SYNC_DELAY)
        };
        are_durable
    }
}
