//! The launcher: starts a step's tasks on one node, and connects their streams and their MPI to
//! `srun`.
//!
//! It runs as the user inside the job's cgroup, so to its supervisor it is one more native program.
//! It has one thread, so that it can fork. A write to `srun` that blocks holds its tasks back.

mod binding;
mod cpu_binding;
mod epilog;
mod mpi_relay;
mod start;
mod task;
mod x11;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::io::ErrorKind::WouldBlock;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use serde::{Deserialize, Serialize};
use turno_model::outcome::{Ending, Outcome};
use turno_model::stream::{FRAME_BYTES_MAX, FromTasks, ToTasks};
use turno_model::task_usage::Figures;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::Pipes;

use self::binding::Bindings;
use self::epilog::Epilogs;
use self::mpi_relay::PmiKind;
use self::task::TaskProcess;
use self::x11::X11Display;
use crate::mpi::pmi::PmiServer;
use crate::mpi::pmix::PmixServer;
use crate::process_figures::Reaper;
use crate::process_tree;
use crate::process_tree::Reaped;
use crate::supervisor::messages::Assignment;
use crate::supervisor::poll_set;
use crate::view;

/// The time between TERM and KILL for the tasks of a step that has failed.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// How long to wait for the last output of processes that the tasks left behind, such as a `tee`.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);

/// The tasks whose figures are sent in one message, which must not be too long for the supervisor.
const TASKS_PER_REPORT: usize = 128;

/// A message from a launcher to its supervisor.
#[derive(Serialize, Deserialize)]
pub enum LauncherReport {
    /// The rank and the process id of each task.
    Started(Vec<(u32, i32)>),
    /// The rank and the final figures of some tasks.
    Ended(Vec<(u32, Figures)>),
    /// The merged outcome of all tasks. This is the last message.
    Done(Outcome),
}

/// The tasks of one step on this node. A task's index in `tasks` is its local id.
struct Launcher {
    /// The pipe from `srun`. `None` once `srun`'s side has closed.
    from_srun: Option<File>,
    decoder: Decoder,
    to_srun: File,
    /// Whether output is forwarded in whole lines, so that tasks' lines do not mix.
    by_line: bool,
    signals: SignalFd,
    tasks: Vec<TaskProcess>,
    epilogs: Epilogs,
    x11: Option<X11Display>,
    /// The piece of input that has not yet been written to all tasks.
    input: Option<Vec<u8>>,
    pmi: PmiServer,
    pmix: Option<PmixServer>,
    /// The server that waits for each open barrier, oldest first.
    fences: VecDeque<PmiKind>,
    /// The data that has arrived for the oldest barrier.
    fence_data: Vec<u8>,
    /// The merged outcome of the tasks that have ended other than by [`Self::kill`].
    outcome: Outcome,
    reaper: Reaper,
    /// The rank and the figures of each task that has ended.
    ended: Vec<(u32, Figures)>,
    is_killing: bool,
    kill_at: Option<Instant>,
    /// When to exit even if an output is still open. It is set once all tasks have ended.
    exit_at: Option<Instant>,
}

/// Runs a launcher. Standard input is a socket to the supervisor.
///
/// The socket brings a [`UnixIdentity`], and then the [`Assignment`] with any compiled module and
/// the pipes to `srun`. `pmix_helper` leads to a PMIx helper that has been started for it.
pub fn main(pmix_helper: Option<UnixStream>) -> anyhow::Result<()> {
    // A signal that is sent to all of a step's processes is meant for its tasks.
    SigSet::all().thread_block()?;
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let mut supervisor = FdChannel::new(socket.into(), Decoder::default());
    let identity: UnixIdentity = supervisor.receive()?;
    let (_, files_max) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, files_max, files_max)?;
    let reaper = Reaper::new();
    identity.assume()?;

    let mut assignment: Assignment = supervisor.receive()?;
    view::enter::restrict(&assignment.launch.task)?;
    let module = match assignment.module {
        Some(_) => Some(File::from(supervisor.take_file()?)),
        None => None,
    };
    let pipes = [
        supervisor.take_file()?,
        supervisor.take_file()?,
        supervisor.take_file()?,
    ];
    // A user's process must not be able to write to the supervisor's log.
    nix::unistd::dup2_stderr(&pipes[2])?;

    let module = module.as_ref();
    let started = Launcher::start(
        &mut assignment,
        &identity,
        module,
        pipes,
        reaper,
        pmix_helper,
    );
    let outcome = match started {
        Ok(launcher) => launcher.run_and_report(&supervisor, &identity)?,
        Err(cause) => Outcome::failed(Ending::NotStarted, format!("{cause:#}")),
    };
    Ok(supervisor.send(&LauncherReport::Done(outcome), &[])?)
}

impl Launcher {
    fn start(
        assignment: &mut Assignment,
        identity: &UnixIdentity,
        module: Option<&File>,
        [input, output, _]: Pipes,
        reaper: Reaper,
        pmix_helper: Option<UnixStream>,
    ) -> anyhow::Result<Self> {
        let ranks = assignment.launch.ranks.clone();
        let ranks = &ranks.context("a launcher needs ranks")?;
        let bindings = Bindings::plan(ranks)?;
        let x11 =
            start::x11_display(&assignment.launch, ranks).context("cannot open an X11 display")?;
        if let Some(display) = &x11 {
            display.add_variables(&mut assignment.launch.environment);
        }

        let launch = &assignment.launch;
        turno_sys::set_nonblocking(&input)?;
        let (pmix, mpi_variables) = match module {
            Some(_) => (None, Vec::new()),
            None => start::pmix_server(launch, ranks, pmix_helper)?,
        };
        let tasks = start::tasks(
            assignment,
            ranks,
            identity,
            module,
            &mpi_variables,
            &bindings,
        )?;

        let step_io = ranks.io;
        let handled = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let mut launcher = Self {
            from_srun: Some(input.into()),
            decoder: Decoder::with_limit(FRAME_BYTES_MAX),
            to_srun: output.into(),
            by_line: !step_io.unbuffered && ranks.size() > 1 && step_io.terminal.is_none(),
            signals: SignalFd::with_flags(&handled, flags)?,
            tasks,
            epilogs: Epilogs::default(),
            x11,
            input: None,
            pmi: PmiServer::new(
                start::world_name(launch),
                &ranks.by_node(),
                ranks.node_index,
            ),
            pmix,
            fences: VecDeque::new(),
            fence_data: Vec::new(),
            outcome: Outcome::exited(0),
            reaper,
            ended: Vec::new(),
            is_killing: false,
            kill_at: None,
            exit_at: None,
        };

        // A stop that came before the tasks existed has missed them.
        if launcher.read_signals() {
            process_tree::signal_descendants(&[libc::SIGTERM]);
        }
        Ok(launcher)
    }

    /// Runs the tasks, tells the supervisor which they are and what they used, and returns their
    /// merged outcome.
    fn run_and_report(
        mut self,
        supervisor: &FdChannel,
        identity: &UnixIdentity,
    ) -> io::Result<Outcome> {
        let started = self
            .tasks
            .iter()
            .filter_map(|task| Some((task.rank, task.pid?.as_raw())));
        supervisor.send(&LauncherReport::Started(started.collect()), &[])?;
        self.run(identity)?;
        for tasks in self.ended.chunks(TASKS_PER_REPORT) {
            supervisor.send(&LauncherReport::Ended(tasks.to_vec()), &[])?;
        }
        Ok(self.outcome)
    }

    /// Serves the tasks until all have ended.
    fn run(&mut self, identity: &UnixIdentity) -> io::Result<()> {
        let mut ready = vec![true; self.tasks.len()];
        loop {
            self.read_signals();
            self.read_srun()?;
            for (local, is_ready) in ready.into_iter().enumerate() {
                if is_ready {
                    self.read_task(local, false)?;
                }
            }
            self.serve_mpi()?;
            self.serve_x11()?;
            self.reap(identity)?;
            self.write_input()?;

            let now = Instant::now();
            if self.kill_at.take_if(|at| *at <= now).is_some() {
                process_tree::signal_descendants(&[libc::SIGKILL]);
            }
            self.epilogs.kill_overdue(now);
            if self.tasks.iter().all(|task| task.pid.is_none()) && self.epilogs.are_over() {
                let exit_at = *self.exit_at.get_or_insert(now + STRAGGLER_TIME);
                if exit_at <= now || self.tasks.iter().all(|task| task.outputs.is_empty()) {
                    for local in 0..self.tasks.len() {
                        self.read_task(local, true)?;
                    }
                    return Ok(());
                }
            }
            ready = self.wait();
        }
    }

    /// Waits for a descriptor or a deadline, and returns for each task whether it must be read.
    fn wait(&self) -> Vec<bool> {
        let readable = |file| PollFd::new(file, PollFlags::POLLIN);
        let mut files = vec![readable(self.signals.as_fd())];
        if let Some(from_srun) = &self.from_srun {
            files.push(readable(from_srun.as_fd()));
        }
        if let Some(server) = &self.pmix {
            files.push(readable(server.channel.socket.as_fd()));
        }

        if let Some(display) = &self.x11 {
            display.register(&mut files);
        }

        // For each entry of `files`, this holds the task that it belongs to.
        let mut owners = vec![None; files.len()];
        for (local, task) in self.tasks.iter().enumerate() {
            for output in &task.outputs {
                files.push(readable(output.file.as_fd()));
            }
            if let Some(socket) = &task.pmi {
                files.push(readable(socket.as_fd()));
            }
            if let Some(piece) = &self.input
                && task.written < piece.len()
                && let Some(input) = &task.input
            {
                files.push(PollFd::new(input.as_fd(), PollFlags::POLLOUT));
            }
            owners.resize(files.len(), Some(local));
        }

        let flushes = self.tasks.iter().map(TaskProcess::flush_at);
        let deadline = flushes
            .chain([self.kill_at, self.exit_at, self.epilogs.next_deadline()])
            .flatten()
            .min();
        _ = poll(&mut files, poll_set::timeout_until(deadline));

        let is_due = |task: &TaskProcess| task.flush_at().is_some_and(|at| at <= Instant::now());
        let mut ready: Vec<_> = self.tasks.iter().map(is_due).collect();
        for (file, owner) in files.iter().zip(owners) {
            if let Some(local) = owner
                && file.any() != Some(false)
            {
                ready[local] = true;
            }
        }
        ready
    }

    fn send(&self, message: &FromTasks) -> io::Result<()> {
        frame::send(&self.to_srun, message)
    }

    fn serve_x11(&mut self) -> io::Result<()> {
        for message in self.x11.as_mut().map(X11Display::pump).unwrap_or_default() {
            self.send(&message)?;
        }
        Ok(())
    }

    /// Reads the pending signals, and returns whether the step is being stopped.
    fn read_signals(&mut self) -> bool {
        let mut is_stopped = false;
        while let Ok(Some(signal)) = self.signals.read_signal() {
            is_stopped |= signal.ssi_signo == libc::SIGTERM as u32;
        }

        if is_stopped {
            // An interactive shell ignores TERM, and exits when its terminal hangs up.
            for task in &self.tasks {
                if task.has_terminal
                    && let Some(shell) = task.pid
                {
                    process_tree::signal(shell, libc::SIGHUP);
                }
            }
        }
        is_stopped
    }

    fn read_srun(&mut self) -> io::Result<()> {
        let Some(from_srun) = &self.from_srun else {
            return Ok(());
        };
        if let Err(e) = self.decoder.fill(from_srun)
            && e.kind() != WouldBlock
        {
            self.from_srun = None;
        }

        while let Some(message) = self.decoder.next_message()? {
            match message {
                ToTasks::Input(data) if data.is_empty() => {
                    for task in &mut self.tasks {
                        task.end_input();
                    }
                }
                ToTasks::Input(data) => {
                    for task in &mut self.tasks {
                        task.written = 0;
                    }
                    self.input = Some(data.0);
                }
                ToTasks::Resize(size) => {
                    for task in &self.tasks {
                        task.resize(size);
                    }
                }
                ToTasks::Kill(status) => self.kill(status),
                ToTasks::X11(id, message) => {
                    if let Some(display) = &mut self.x11 {
                        display.receive(id, message);
                    }
                }
                ToTasks::Fence(piece) => self.receive_fence_piece(piece),
            }
        }
        Ok(())
    }

    /// Writes the pending input to the tasks, and confirms it to `srun` once all have it.
    fn write_input(&mut self) -> io::Result<()> {
        let Some(piece) = &self.input else {
            return Ok(());
        };
        let mut is_written = true;
        for task in &mut self.tasks {
            is_written &= task.write_input(piece);
        }

        if is_written {
            self.input = None;
            self.send(&FromTasks::InputTaken)?;
        }
        Ok(())
    }

    /// Forwards a task's output, and reads its PMI requests. With `drain`, the outputs are read
    /// until they are empty.
    fn read_task(&mut self, local: usize, drain: bool) -> io::Result<()> {
        for output in self.tasks[local].read_output(self.by_line, drain) {
            self.send(&output)?;
        }
        self.read_pmi(local);
        Ok(())
    }

    fn reap(&mut self, identity: &UnixIdentity) -> io::Result<()> {
        while let Reaped::Process(pid, exit, figures) = self.reaper.reap() {
            let Some(local) = self.tasks.iter().position(|task| task.pid == Some(pid)) else {
                self.epilogs.on_exit(pid, &exit);
                continue;
            };
            // The task's last output, and whether it had finalized, are reported before its end.
            self.read_task(local, true)?;
            self.serve_mpi()?;

            let task = &mut self.tasks[local];
            task.pid = None;
            task.input = None;
            let rank = task.rank;
            if let Some(epilog) = task.epilog.take() {
                self.epilogs.start(rank, &epilog, identity);
            }
            let progress = task.progress;
            self.ended.push((rank, *figures));
            let outcome = Outcome {
                usage: None,
                ..task.outcome(exit)
            };
            if !self.is_killing {
                self.outcome = outcome.clone().merge(self.outcome.clone());
                self.send(&FromTasks::Exited {
                    rank,
                    outcome,
                    mpi_progress: progress,
                })?;
            }
        }
        Ok(())
    }

    /// Stops all tasks, and makes `status` part of the step's outcome. Only the first call counts.
    fn kill(&mut self, status: u8) {
        if !std::mem::replace(&mut self.is_killing, true) {
            self.outcome = self.outcome.clone().merge(Outcome::exited(status));
            process_tree::signal_descendants(&[libc::SIGTERM, libc::SIGCONT]);
            self.kill_at = Some(Instant::now() + KILL_WAIT);
        }
    }
}
