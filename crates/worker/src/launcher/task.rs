//! One of a launcher's tasks: its process, and the launcher's ends of its streams.

use std::fs::File;
use std::io;
use std::io::ErrorKind::WouldBlock;
use std::io::{PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::pty::{Winsize, openpty};
use nix::unistd::Pid;
use turno_model::outcome::{Ending, Outcome};
use turno_model::step::WindowSize;
use turno_model::stream::{FromTasks, MpiProgress};
use turno_sys::fd_channel::FdChannel;
use turno_sys::identity::UnixIdentity;
use turno_sys::set_nonblocking;
use turno_sys::stdio::Pipes;
use turno_wasi::mpi::RankInfo;
use turno_wasi::runner::RunnerReply;

use crate::helpers::Role;
use crate::supervisor::container::JoinTarget;
use crate::supervisor::messages::Assignment;
use crate::supervisor::native;
use crate::supervisor::native::StartOptions;
use crate::supervisor::runner::Runner;
use crate::supervisor::spawn_error::SpawnError;

const READ_BYTES: usize = 32 * 1024;
/// The longest line that is kept whole. A longer one may be mixed with other tasks' output.
const LINE_BYTES_MAX: usize = 16 * 1024;
/// How long an incomplete line, such as a prompt, is held back.
const LINE_TIME_MAX: Duration = Duration::from_millis(250);

/// Where a task's standard streams lead.
#[derive(Clone, Copy)]
pub enum TaskStreams {
    Pipes {
        has_input: bool,
    },
    Terminal(WindowSize),
    /// The streams lead to `/dev/null`. This is for the tasks beside one with a terminal, whose
    /// screen they would spoil.
    Null,
}

/// The launcher's end of one of a task's outputs.
pub struct TaskOutput {
    pub file: File,
    is_error: bool,
    /// What has been read but not yet forwarded.
    partial_line: Vec<u8>,
    /// When `partial_line` must be forwarded even if it is incomplete.
    pub flush_at: Option<Instant>,
}

/// Where a task reports what its exit status cannot say.
enum StatusChannel {
    Native(PipeReader),
    Guest(FdChannel),
}

/// One task of a step.
pub struct TaskProcess {
    pub rank: u32,
    /// The task's process. `None` once the task has ended.
    pub pid: Option<Pid>,
    status: StatusChannel,
    pub input: Option<File>,
    /// How much of the launcher's pending input has been written to the task.
    pub written: usize,
    pub outputs: Vec<TaskOutput>,
    pub has_terminal: bool,
    pub pmi: Option<UnixStream>,
    pub progress: MpiProgress,
    /// What to start when the task has ended.
    pub epilog: Option<Box<Assignment>>,
}

fn window(WindowSize { rows, columns }: WindowSize) -> Winsize {
    Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}

/// Both ends of a task's standard streams.
struct StreamEnds {
    task: Pipes,
    input: Option<File>,
    outputs: Vec<File>,
}

fn open_streams(streams: TaskStreams) -> io::Result<StreamEnds> {
    let nonblocking = |end: OwnedFd| {
        set_nonblocking(&end)?;
        io::Result::Ok(File::from(end))
    };
    match streams {
        TaskStreams::Null => {
            let null = || File::options().read(true).write(true).open("/dev/null");
            Ok(StreamEnds {
                task: [null()?.into(), null()?.into(), null()?.into()],
                input: None,
                outputs: Vec::new(),
            })
        }
        TaskStreams::Terminal(size) => {
            let pty = openpty(&window(size), None)?;
            // Copies are used, since they are closed on exec and the descriptors from `openpty` are
            // not.
            let master = nonblocking(pty.master.try_clone()?)?;
            let slave = || pty.slave.try_clone();
            Ok(StreamEnds {
                task: [slave()?, slave()?, slave()?],
                input: Some(master.try_clone()?),
                outputs: vec![master],
            })
        }
        TaskStreams::Pipes { has_input } => {
            let (their_input, input) = io::pipe()?;
            let (output, their_output) = io::pipe()?;
            let (error, their_error) = io::pipe()?;
            let input = nonblocking(input.into())?;
            Ok(StreamEnds {
                task: [their_input.into(), their_output.into(), their_error.into()],
                input: has_input.then_some(input),
                outputs: vec![nonblocking(output.into())?, nonblocking(error.into())?],
            })
        }
    }
}

/// Starts a guest in a runner of its own. `pmi` is the guest's end of its socket for MPI.
fn start_guest(
    rank: u32,
    assignment: &Assignment,
    identity: &UnixIdentity,
    module: &File,
    pipes: &Pipes,
    pmi: Option<&UnixStream>,
) -> io::Result<(Pid, StatusChannel)> {
    let runner = Runner::spawn(Role::Runner, identity, &JoinTarget::default(), None)?;
    runner.send_work(&assignment.launch, Some(module), Some(pipes))?;
    let rank_info = match &assignment.launch.ranks {
        Some(ranks) if pmi.is_some() => Some(RankInfo {
            rank,
            size: ranks.size(),
        }),
        _ => None,
    };
    runner
        .channel
        .send(&rank_info, pmi.map(AsFd::as_fd).as_slice())?;
    // The runner exits when it finds that no other guest follows.
    runner.channel.socket.shutdown(Shutdown::Write)?;
    Ok((runner.pid, StatusChannel::Guest(runner.channel)))
}

impl TaskProcess {
    /// Starts a task: a guest in a runner of its own if there is a `module`, and otherwise a native
    /// program.
    pub fn start(
        rank: u32,
        mut assignment: Assignment,
        identity: &UnixIdentity,
        module: Option<&File>,
        streams: TaskStreams,
        with_pmi: bool,
    ) -> Result<Self, SpawnError> {
        let ends = open_streams(streams)?;
        let pmi_pair = if with_pmi {
            Some(UnixStream::pair()?)
        } else {
            None
        };
        let (pmi, their_pmi) = pmi_pair.unzip();
        let has_terminal = matches!(streams, TaskStreams::Terminal(_));

        let epilog = super::epilog::assignment_after(&assignment);
        let (pid, status) = if let Some(module) = module {
            start_guest(
                rank,
                &assignment,
                identity,
                module,
                &ends.task,
                their_pmi.as_ref(),
            )?
        } else {
            let inherited = their_pmi.as_ref().map(AsRawFd::as_raw_fd);
            if let Some(number) = inherited {
                let environment = &mut assignment.launch.environment;
                environment.push("PMI_FD", number.to_string().as_bytes());
            }
            let options = StartOptions {
                target: JoinTarget::default(),
                inherited,
                has_terminal,
                reports_opening: false,
            };
            let (pid, status_pipe) = native::start(
                &assignment,
                identity,
                Path::new(""),
                Some(ends.task),
                &options,
            )?;
            (pid, StatusChannel::Native(status_pipe))
        };

        let outputs = ends.outputs.into_iter().zip([false, true]);
        let outputs = outputs.map(|(file, is_error)| TaskOutput::new(file, is_error));
        Ok(Self {
            rank,
            pid: Some(pid),
            status,
            input: ends.input,
            written: 0,
            outputs: outputs.collect(),
            has_terminal,
            pmi,
            progress: MpiProgress::NotInitialized,
            epilog,
        })
    }

    /// Returns when the earliest incomplete line must be forwarded.
    pub fn flush_at(&self) -> Option<Instant> {
        self.outputs
            .iter()
            .filter_map(|output| output.flush_at)
            .min()
    }

    /// Returns the task's outcome, from its exit status and what it has reported.
    pub fn outcome(&mut self, exit: Outcome) -> Outcome {
        match &mut self.status {
            StatusChannel::Native(pipe) => {
                let mut cause = Vec::new();
                _ = pipe.read_to_end(&mut cause);
                if cause.is_empty() {
                    return exit;
                }
                Outcome {
                    exit_code: exit.exit_code,
                    ..Outcome::failed(Ending::NotStarted, String::from_utf8_lossy(&cause))
                }
            }
            StatusChannel::Guest(runner) => RunnerReply::last_outcome(runner).unwrap_or(exit),
        }
    }

    /// Writes as much of `piece` as fits, and returns whether the task needs no more of it.
    pub fn write_input(&mut self, piece: &[u8]) -> bool {
        while self.written < piece.len()
            && let Some(input) = &mut self.input
        {
            match input.write(&piece[self.written..]) {
                Ok(count) => self.written += count,
                Err(e) if e.kind() == WouldBlock => return false,
                Err(_) => self.input = None,
            }
        }
        true
    }

    /// Tells the task that its input has ended.
    pub fn end_input(&mut self) {
        // A terminal cannot be half closed, so it gets Ctrl-D twice: once to end any line, and once
        // for the end of input.
        if let Some(mut terminal) = self.input.take()
            && self.has_terminal
        {
            _ = terminal.write(&[4, 4]);
        }
    }

    /// Resizes the task's terminal, if it has one.
    pub fn resize(&self, size: WindowSize) {
        if !self.has_terminal {
            return;
        }
        for terminal in &self.outputs {
            // SAFETY: this request only reads a winsize, which outlives the call.
            unsafe { libc::ioctl(terminal.file.as_raw_fd(), libc::TIOCSWINSZ, &window(size)) };
        }
    }

    /// Reads each output once, or with `drain` until it is empty. Returns the messages for `srun`.
    pub fn read_output(&mut self, by_line: bool, drain: bool) -> Vec<FromTasks> {
        /// A pipe holds no more than this many reads, so anything after them is from a process that
        /// the task left behind.
        const READS_MAX: usize = 32;

        let rank = self.rank;
        let reads = if drain { READS_MAX } else { 1 };
        let mut messages = Vec::new();
        let mut buffer = [0; READ_BYTES];
        self.outputs.retain_mut(|output| {
            for _ in 0..reads {
                let read = output.file.read(&mut buffer);
                let count = *read.as_ref().unwrap_or(&0);
                let is_empty = read.is_err_and(|e| e.kind() == WouldBlock);
                let is_closed = count == 0 && !is_empty;

                output.partial_line.extend(&buffer[..count]);
                let data = output.take(!by_line || is_closed || (drain && is_empty));
                if !data.is_empty() {
                    messages.push(FromTasks::Output {
                        rank,
                        is_error: output.is_error,
                        data: data.into(),
                    });
                }
                if count == 0 {
                    return !is_closed;
                }
            }
            true
        });
        messages
    }
}

impl TaskOutput {
    fn new(file: File, is_error: bool) -> Self {
        Self {
            file,
            is_error,
            partial_line: Vec::new(),
            flush_at: None,
        }
    }

    /// Takes the complete lines. An incomplete one is taken too if `everything` is set, or if it is
    /// overdue or too long.
    fn take(&mut self, everything: bool) -> Vec<u8> {
        let buffer = &mut self.partial_line;
        let last_newline = buffer.iter().rposition(|&byte| byte == b'\n');
        let lines_length = last_newline.map_or(0, |position| position + 1);
        let is_overdue = lines_length == 0 && self.flush_at.is_some_and(|at| at <= Instant::now());
        let is_too_long = buffer.len() - lines_length > LINE_BYTES_MAX;
        let length = if everything || is_overdue || is_too_long {
            buffer.len()
        } else {
            lines_length
        };

        let rest = buffer.split_off(length);
        if rest.is_empty() {
            self.flush_at = None;
        } else if length > 0 || self.flush_at.is_none() {
            self.flush_at = Some(Instant::now() + LINE_TIME_MAX);
        }
        std::mem::replace(buffer, rest)
    }
}
