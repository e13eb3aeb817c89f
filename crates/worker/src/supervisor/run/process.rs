//! The kinds of process that a run can have, and what each reports to the supervisor.

use std::io::{PipeReader, Read};
use std::time::Instant;

use nix::unistd::Pid;
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::task_usage::Figures;
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_wasi::runner::RunnerReply;

use super::{Exit, Run, spawn};
use crate::launcher::LauncherReport;
use crate::process_figures;
use crate::supervisor::container::JobContainer;
use crate::supervisor::native;
use crate::supervisor::state::SupervisorState;

/// A run's first process.
pub enum Process {
    Native {
        /// The pipe that closes when the program has begun.
        status_pipe: Option<PipeReader>,
        /// What has been read from it. If any is left at the end, it is why the program did not
        /// begin.
        status: Vec<u8>,
    },
    /// A launcher, which reports on its tasks on this socket.
    Tasks {
        launcher: FdChannel,
        /// The tasks' outcome, once the launcher has reported it.
        reported: Option<Outcome>,
        are_guests: bool,
        /// Whether it is in a PID namespace, so that it knows its tasks by other numbers.
        has_own_pids: bool,
    },
    /// A guest in the supervisor's runner.
    Guest {
        /// Whether the runner must take no further guest. That is so after MPI, and after a signal,
        /// which may still be on its way.
        is_last: bool,
        /// What the runner had used before this guest.
        usage_before: Usage,
    },
    /// The run has no process, and only holds its job's resources.
    None,
}

impl Process {
    pub fn is_native(&self) -> bool {
        matches!(self, Self::Native { .. })
    }

    pub fn is_guest(&self) -> bool {
        matches!(self, Self::Guest { .. })
    }

    /// Returns whether the run's programs can install signal handlers.
    pub fn handles_signals(&self) -> bool {
        match self {
            Self::Native { .. } => true,
            Self::Tasks { are_guests, .. } => !are_guests,
            Self::Guest { .. } | Self::None => false,
        }
    }
}

impl Run {
    /// Accounts for one of the run's processes, which has been reaped.
    pub fn process_ended(&mut self, pid: Pid, outcome: Outcome, figures: Figures) {
        if self.output.child_ended(pid, &outcome) {
            return;
        }

        self.read_launcher_reports();
        if let Some(meter) = &mut self.meter {
            meter.process_ended(pid, figures);
        }
        let used = outcome.usage.unwrap_or_default();
        match self.process {
            Process::Native { .. } | Process::Tasks { .. } | Process::None => {
                self.usage = self.usage.plus(used)
            }
            Process::Guest { usage_before, .. } if self.exit.is_none() => {
                self.usage = used.since(usage_before)
            }
            Process::Guest { .. } => {}
        }

        if Some(pid) == self.pid {
            let reported = match &mut self.process {
                Process::Tasks { reported, .. } => reported.take(),
                _ => None,
            };
            self.record_exit(reported.unwrap_or(outcome));
        }
    }

    /// Reads what a launcher has reported about its tasks so far.
    pub(super) fn read_launcher_reports(&mut self) {
        let Process::Tasks {
            launcher,
            reported,
            has_own_pids,
            ..
        } = &mut self.process
        else {
            return;
        };
        let Some(meter) = &mut self.meter else { return };
        while let Ok(Some(report)) = launcher.try_receive() {
            match report {
                LauncherReport::Started(mut tasks) => {
                    if *has_own_pids {
                        let outer_pids = process_figures::descendants_by_inner_pid();
                        for (_, pid) in &mut tasks {
                            // No process has the id 0, which suits a task that has ended.
                            *pid = outer_pids.get(pid).copied().unwrap_or(0);
                        }
                    }
                    meter.tasks_started(tasks)
                }
                LauncherReport::Ended(tasks) => {
                    for (rank, figures) in tasks {
                        meter.task_ended(rank, figures);
                    }
                }
                LauncherReport::Done(outcome) => *reported = Some(outcome),
            }
        }
    }

    /// Reads what the process has reported about its start and, for a guest, its end.
    pub(super) fn read_process_status(
        &mut self,
        state: &mut SupervisorState,
        container: &JobContainer,
    ) {
        match &mut self.process {
            Process::Tasks { .. } | Process::None => self.output_waiters = None,
            Process::Guest { .. } => self.read_runner_replies(state, container),
            Process::Native {
                status_pipe,
                status,
            } => {
                // The read succeeds only once the pipe has closed. While it is merely empty, the
                // read fails.
                if let Some(pipe) = status_pipe
                    && pipe.read_to_end(status).is_ok()
                {
                    *status_pipe = None;
                    self.output_waiters = None;
                }
                if let Some(&[native::OPENED, inode @ ..]) = status.first_chunk::<9>() {
                    self.output.error_inode =
                        Some(u64::from_le_bytes(inode)).filter(|inode| *inode != 0);
                    status.drain(..9);
                    self.unopened_task = None;
                }
            }
        }
    }

    fn read_runner_replies(&mut self, state: &mut SupervisorState, container: &JobContainer) {
        let Process::Guest { is_last, .. } = &mut self.process else {
            return;
        };
        while self.exit.is_none()
            && let Some(runner) = &mut state.runner
        {
            match runner.channel.try_receive() {
                Ok(None) => break,
                Ok(Some(RunnerReply::Broker(pid))) => state.add_unrelated_child(Pid::from_raw(pid)),
                // The runner has been sent a kill, which ends the run.
                Ok(Some(RunnerReply::NeedsNewRunner)) if *is_last => state.kill_runner(),
                Ok(Some(RunnerReply::NeedsNewRunner)) => {
                    return self.move_to_new_runner(state, container);
                }
                Ok(Some(RunnerReply::Opened(inode))) => {
                    state.guest_accepted();
                    self.output.error_inode = inode;
                    self.output_waiters = None;
                    self.unopened_task = None;
                }
                Ok(Some(RunnerReply::Spent)) => *is_last = true,
                Ok(Some(RunnerReply::Done(outcome))) => {
                    self.usage = outcome.usage.unwrap_or_default().since(runner.usage);
                    runner.usage = outcome.usage.unwrap_or(runner.usage);
                    self.exit = Some(Exit {
                        outcome,
                        at: Instant::now(),
                    });
                    // The guest ended by itself before any kill could reach it.
                    self.stopped = None;
                    if *is_last || runner.reusable.is_none() {
                        state.kill_runner();
                    }
                }
                Err(_) => state.kill_runner(),
            }
        }
    }

    /// Starts the guest in a new runner, since the warm one has the sandbox of other guests.
    fn move_to_new_runner(&mut self, state: &mut SupervisorState, container: &JobContainer) {
        match state.restart_guest(container) {
            Ok(Some(runner)) => {
                self.pid = Some(runner.pid);
                self.cgroup = spawn::cgroup_of_runner(runner);
                self.process = Process::Guest {
                    is_last: false,
                    usage_before: runner.usage,
                };
            }
            // The runner has been killed, which ends the run.
            Ok(None) => {}
            Err(cause) => {
                let cause = format!("the node cannot start a runner: {}", error_chain(&cause));
                self.record_exit(Outcome::failed(Ending::NodeFailed, cause));
            }
        }
    }
}
