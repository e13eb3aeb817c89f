//! The worker's side of its supervisors: it starts one when none is free, reuses it, and retires
//! it.
//!
//! `adoption` finds the supervisors again after a restart, `connection` carries their messages,
//! `spool` names their files, and `orphan_cleanup` cleans up after one that was killed.

mod adoption;
mod connection;
mod orphan_cleanup;
pub mod spool;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::time::Instant;
use turno_model::ids::{RunId, Uid};
use turno_sys::frame::Decoder;
use turno_sys::{frame, socket};

pub use self::adoption::Adopted;
use self::connection::Outgoing;
use self::spool::{Spool, SpoolError, SupervisorId};
use crate::helpers::Role;
use crate::node::NodeEvent;
use crate::supervisor::messages::{Assignment, Finished, REVISION, SupervisorStatus, ToSupervisor};
use crate::{helpers, process_tree};

/// How long a free supervisor is kept for reuse.
const IDLE_TIME_MAX: Duration = Duration::from_secs(10);
/// How long a supervisor may stay stopped by a signal before it is resumed. A stopped supervisor
/// cannot enforce its job's time limit.
const STOPPED_TIME_MAX: Duration = Duration::from_secs(30);
const STOP_CHECK_PERIOD: Duration = Duration::from_secs(5);

/// What the worker knows of one supervisor.
struct SupervisorHandle {
    /// The queue of messages to the supervisor. `None` once the process is gone. Dropping it closes
    /// the connection, so the process can exit.
    outgoing: Option<mpsc::UnboundedSender<Outgoing>>,
    pid: Option<Pid>,
    /// When it was first seen to be stopped by a signal.
    stopped_since: Option<Instant>,
    /// The revision of the messages that it knows. `None` until it has answered this worker.
    revision: Option<u32>,
    /// The file at [`Spool::assignment`]. `None` if an earlier worker started the supervisor.
    assignment: Option<File>,
    running: Option<RunId>,
    /// The results that the head has yet to store. The supervisor's files stay until then.
    unconfirmed: HashSet<RunId>,
    /// Whether it may take another run. It may not if an earlier worker started it, since it may be
    /// of another version.
    reusable: bool,
    /// The user whose WASI runner it keeps warm.
    runner_of: Option<Uid>,
    /// The CPUs that its last job was pinned to.
    cpus: Vec<usize>,
    idle_since: Instant,
}

impl SupervisorHandle {
    fn new(outgoing: Option<mpsc::UnboundedSender<Outgoing>>, reusable: bool) -> Self {
        Self {
            outgoing,
            pid: None,
            stopped_since: None,
            revision: Some(REVISION),
            assignment: None,
            running: None,
            unconfirmed: HashSet::new(),
            reusable,
            runner_of: None,
            cpus: Vec::new(),
            idle_since: Instant::now(),
        }
    }

    /// Returns when the supervisor may be retired, or `None` while it has a run or a result.
    fn retires_at(&self) -> Option<Instant> {
        if self.running.is_some() || !self.unconfirmed.is_empty() {
            return None;
        }
        if self.reusable {
            Some(self.idle_since + IDLE_TIME_MAX)
        } else {
            Some(self.idle_since)
        }
    }
}

/// The node's supervisors.
pub struct Pool {
    pub spool: Spool,
    supervisors: HashMap<SupervisorId, SupervisorHandle>,
    /// The supervisors that can take a run. The most recently used is last.
    free: Vec<SupervisorId>,
    /// When to call [`Self::retire_idle`]. No supervisor retires earlier.
    pub next_retirement: Option<Instant>,
    stop_check_at: Instant,
    events: mpsc::UnboundedSender<NodeEvent>,
}

impl Pool {
    pub fn new(spool: Spool, events: mpsc::UnboundedSender<NodeEvent>) -> Self {
        Self {
            spool,
            supervisors: HashMap::new(),
            free: Vec::new(),
            next_retirement: None,
            stop_check_at: Instant::now(),
            events,
        }
    }

    /// Returns whether the supervisor knows the messages of this revision.
    pub fn has_revision(&self, id: &SupervisorId, revision: u32) -> bool {
        self.supervisors
            .get(id)
            .is_some_and(|supervisor| supervisor.revision >= Some(revision))
    }

    /// Resumes the supervisors that have been stopped for too long. Call it often while the node
    /// has runs.
    pub fn resume_long_stopped(&mut self) {
        let now = Instant::now();
        if now < self.stop_check_at {
            return;
        }
        self.stop_check_at = now + STOP_CHECK_PERIOD;
        for supervisor in self.supervisors.values_mut() {
            let Some((pid, run)) = supervisor.pid.zip(supervisor.running) else {
                continue;
            };
            if !process_tree::is_stopped(pid) {
                supervisor.stopped_since = None;
            } else if now - *supervisor.stopped_since.get_or_insert(now) >= STOPPED_TIME_MAX {
                tracing::warn!(
                    job = %run.job,
                    "the supervisor process {pid} of job {} was stopped, and is resumed",
                    run.job
                );
                process_tree::signal(pid, libc::SIGCONT);
                supervisor.stopped_since = None;
            }
        }
    }

    /// Returns a supervisor's process id, if it is known.
    pub fn pid(&self, id: &SupervisorId) -> Option<Pid> {
        self.supervisors.get(id)?.pid
    }

    /// Sends SIGCONT to a supervisor that has an order to carry out, in case somebody has stopped
    /// it.
    pub fn resume(&self, id: &SupervisorId) {
        if let Some(pid) = self.pid(id) {
            process_tree::signal(pid, libc::SIGCONT);
        }
    }

    /// Notes that a supervisor's connection has ended, and returns what it left of its current run.
    pub fn disconnected(&mut self, id: &SupervisorId) -> Option<SupervisorStatus> {
        self.free.retain(|free| free != id);
        let supervisor = self.supervisors.get_mut(id)?;
        supervisor.outgoing = None;
        supervisor.reusable = false;
        supervisor.pid = None;
        let assigned = supervisor.running;

        let status = self.status_of_dead(id).unwrap_or_default();
        self.retire_idle();
        Some(status.narrowed_to(assigned))
    }

    /// Starts a task that cleans up after a dead supervisor, and then reports its run's result.
    pub fn clean_up_after(&self, id: SupervisorId, status: SupervisorStatus) {
        let journal = self.spool.journal(&id);
        let events = self.events.clone();
        tokio::spawn(orphan_cleanup::clean_up(id, journal, status, events));
    }

    /// Returns the position in `free` of the best supervisor for a run: the most recently used one
    /// with the right warm runner, or else the one that has been idle longest.
    fn best_free(&self, runner_of: Option<Uid>) -> Option<usize> {
        if self.free.is_empty() {
            return None;
        }
        let warm = self
            .free
            .iter()
            .rposition(|id| self.supervisors[id].runner_of == runner_of);
        Some(warm.unwrap_or(0))
    }

    /// Returns the CPUs last used by the supervisor that would get a run. `runner_of` is the run's
    /// owner, if the run is a guest.
    pub fn last_cpus(&self, runner_of: Option<Uid>) -> &[usize] {
        self.best_free(runner_of)
            .map_or(&[], |position| &self.supervisors[&self.free[position]].cpus)
    }

    /// Chooses or starts a supervisor for an assignment, and notes the run in the spool.
    pub fn take(&mut self, assignment: &Assignment) -> Result<SupervisorId, SpoolError> {
        let launch = &assignment.launch;
        let runner_of = assignment.module.is_some().then_some(launch.owner.uid);
        let id = match self.best_free(runner_of) {
            Some(position) => self.free.remove(position),
            None => self.spawn().map_err(SpoolError::StartSupervisor)?,
        };
        let supervisor = self
            .supervisors
            .get_mut(&id)
            .expect("free supervisors are in the pool");

        if let Some(file) = &supervisor.assignment
            && let Err(e) = file.write_all_at(&frame::encode(&launch.run), 0)
        {
            supervisor.reusable = false;
            self.retire_idle();
            return Err(SpoolError::Write(e));
        }

        supervisor.running = Some(launch.run);
        supervisor.runner_of = runner_of;
        if let Some(plan) = &assignment.plan {
            supervisor.cpus.clone_from(&plan.limits.cpus);
        }
        Ok(id)
    }

    /// Queues a message for a supervisor. It is dropped if the supervisor is gone.
    pub fn send(&self, id: &SupervisorId, message: &ToSupervisor, file: Option<OwnedFd>) {
        if let Some(supervisor) = self.supervisors.get(id)
            && let Some(outgoing) = &supervisor.outgoing
        {
            let bytes = frame::encode(message);
            _ = outgoing.send(Outgoing { bytes, file });
        }
    }

    /// Notes that a supervisor's run has finished, and frees the supervisor if it can be reused.
    pub fn finished(&mut self, id: &SupervisorId, finished: &Finished) {
        let Some(supervisor) = self.supervisors.get_mut(id) else {
            return;
        };
        supervisor.running = None;
        supervisor.idle_since = Instant::now();
        supervisor.unconfirmed.insert(finished.run);
        supervisor.reusable &= !finished.leaves_process;
        if supervisor.reusable {
            self.free.push(id.clone());
        }
    }

    /// Tells a supervisor that the head has stored a run's result.
    pub fn confirmed(&mut self, id: &SupervisorId, run: RunId) {
        self.send(id, &ToSupervisor::Forget(run), None);
        let Some(supervisor) = self.supervisors.get_mut(id) else {
            return;
        };
        supervisor.unconfirmed.remove(&run);
        if let Some(at) = supervisor.retires_at() {
            self.next_retirement = Some(self.next_retirement.map_or(at, |next| next.min(at)));
        }
    }

    /// Retires the supervisors that have been idle long enough, and deletes their files.
    pub fn retire_idle(&mut self) {
        let now = Instant::now();
        for (id, _) in self
            .supervisors
            .extract_if(|_, supervisor| supervisor.retires_at().is_some_and(|at| at <= now))
        {
            self.free.retain(|free| *free != id);
            self.spool.remove(&id);
        }
        self.next_retirement = self
            .supervisors
            .values()
            .filter_map(SupervisorHandle::retires_at)
            .min();
    }

    /// Starts a supervisor and connects to it.
    fn spawn(&mut self) -> io::Result<SupervisorId> {
        let id = self.spool.new_id();
        let (stream, assignment, mut process) = match self.spawn_process(&id) {
            Ok(started) => started,
            Err(e) => {
                self.spool.remove(&id);
                return Err(e);
            }
        };
        let pid = process.id().map(|pid| Pid::from_raw(pid as i32));
        tokio::spawn(async move { process.wait().await });

        let outgoing =
            connection::start(id.clone(), stream, Decoder::default(), self.events.clone());
        let supervisor = SupervisorHandle {
            pid,
            assignment: Some(assignment),
            ..SupervisorHandle::new(Some(outgoing), true)
        };
        self.supervisors.insert(id.clone(), supervisor);
        Ok(id)
    }

    /// Returns the connection to a new supervisor, its assignment file and its process.
    ///
    /// The journal, the socket and our place in its accept queue all exist before the process does.
    /// So a later worker always finds the supervisor, and is served only after all that we sent.
    fn spawn_process(
        &self,
        id: &SupervisorId,
    ) -> io::Result<(UnixStream, File, tokio::process::Child)> {
        File::create_new(self.spool.journal(id))?;
        let assignment = File::create_new(self.spool.assignment(id))?;
        let listener = socket::bind(&self.spool.socket(id))?;
        let stream = socket::connect(&self.spool.socket(id))?;
        let log = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.spool.log())?;

        let mut command = helpers::command(Role::Supervisor);
        command
            .args([self.spool.journal(id), self.spool.script(id)])
            .arg(id.cgroup_prefix())
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(log);
        let process = tokio::process::Command::from(command).spawn()?;
        Ok((stream, assignment, process))
    }
}
