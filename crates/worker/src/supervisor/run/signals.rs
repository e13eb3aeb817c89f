//! Signals, stops and kills a run's processes.

use std::time::{Duration, Instant};

use turno_model::link::Signal;
use turno_model::outcome::{Ending, Outcome};

use super::process::Process;
use super::{Exit, Run};
use crate::process_tree;
use crate::supervisor::early_signals;
use crate::supervisor::messages::{FromSupervisor, unkillable_message};

const KILL_PERIOD: Duration = Duration::from_millis(50);
/// The least time that killed processes get before they count as stuck. Even with a short
/// `kill_wait`, a large process needs time to give back its memory.
const STUCK_TIME_MIN: Duration = Duration::from_secs(5);
const STUCK_KILL_PERIOD: Duration = Duration::from_secs(1);
/// The time between TERM and KILL for a job that is filling the disk or a shared GPU.
const URGENT_KILL_WAIT: Duration = Duration::from_secs(2);

impl Run {
    /// Delivers a signal from the head. One that comes before the program has begun waits for it.
    pub fn forward_signal(&mut self, signal: Signal) {
        let is_early = self.output_waiters.is_some() || !self.early_signals.waiting.is_empty();
        if is_early && !signal.is_kill() {
            return early_signals::queue(&mut self.early_signals.waiting, signal);
        }
        self.was_signalled |= self.exit.is_none();
        self.send_signal(signal);
    }

    pub(super) fn deliver_early_signals(&mut self) {
        if self.output_waiters.is_some() {
            return;
        }
        let due = match self.process {
            // A guest has no handlers to install.
            Process::Guest { .. } | Process::None => {
                std::mem::take(&mut self.early_signals.waiting)
            }
            Process::Native { .. } => self.early_signals.take_due(self.pid),
            Process::Tasks { .. } => self.early_signals.take_due(None),
        };
        for signal in due {
            self.forward_signal(signal);
        }
    }

    /// Sends a signal now, unless the first process has ended.
    pub(super) fn send_signal(&mut self, signal: Signal) {
        let Some(pid) = self.pid else { return };
        if self.exit.is_some() {
            return;
        }

        let number = signal.number.into();
        match &mut self.process {
            Process::Guest { is_last, .. } => {
                *is_last = true;
                process_tree::signal(pid, number);
            }
            Process::Native { .. } if !signal.whole_tree => process_tree::signal(pid, number),
            _ if number == libc::SIGSTOP => process_tree::stop_descendants(),
            _ if number == libc::SIGCONT => process_tree::continue_descendants(),
            _ => process_tree::signal_descendants(&[number]),
        }
    }

    /// Stops a run that is harming other jobs, with little time between TERM and KILL.
    pub fn stop_urgently(&mut self, ending: Ending, cause: String) {
        self.kill_wait = self.kill_wait.min(URGENT_KILL_WAIT);
        if self.stopped.is_none() {
            self.stop_cause = Some(cause);
            self.stop(ending);
        } else if let Some(kill_at) = &mut self.kill_at {
            *kill_at = (*kill_at).min(Instant::now() + URGENT_KILL_WAIT);
        }
    }

    /// Sends TERM now and KILL after `kill_wait`. A guest cannot handle TERM, so it is killed at
    /// once.
    pub fn stop(&mut self, ending: Ending) {
        self.stop_request.get_or_insert(ending);
        if self.exit.is_some() || self.stopped.is_some() {
            return;
        }

        self.stopped = Some(ending);
        match self.process {
            Process::Guest { .. } => self.send_signal(Signal {
                number: libc::SIGKILL as u8,
                whole_tree: false,
            }),
            Process::Native { .. } | Process::Tasks { .. } => {
                process_tree::signal_descendants(&[libc::SIGTERM, libc::SIGCONT])
            }
            Process::None => {
                self.record_exit(Outcome::exited(0));
                return;
            }
        }
        self.kill_at = Some(Instant::now() + self.kill_wait);
    }

    /// Schedules an immediate kill for a run that has not opened its files, and is stopped or out
    /// of time for that.
    pub(super) fn enforce_opening_deadline(&mut self, now: Instant) {
        if self.unopened_task.is_none() || self.exit.is_some() {
            self.open_by = None;
            return;
        }
        self.is_stalled |= self.open_by.take_if(|at| *at <= now).is_some();
        if (self.is_stalled || self.stopped.is_some()) && self.first_kill.is_none() {
            self.kill_at = Some(now);
        }
    }

    /// Sends KILL to all of the run's processes, and schedules a repeat. Processes that survive for
    /// long are given up on or reported.
    pub(super) fn kill(&mut self, now: Instant) {
        // Killing the cgroup stops forks, with which descendants could outrun the list of them.
        if let Some(run_cgroup) = &self.cgroup {
            run_cgroup.cgroup.kill();
        }
        process_tree::signal_descendants(&[libc::SIGKILL]);
        let waited = now - *self.first_kill.get_or_insert(now);
        self.kill_at = Some(now + KILL_PERIOD);

        let runs_no_user_code = self.unopened_task.is_some() || self.outcome.is_some();
        if runs_no_user_code {
            if waited > STUCK_TIME_MIN {
                self.leaves_process = true;
                self.exit.get_or_insert(Exit {
                    outcome: Outcome::killed(libc::SIGKILL as u8),
                    at: now,
                });
            }
        } else if waited > (2 * self.kill_wait).max(STUCK_TIME_MIN) {
            self.kill_at = Some(now + STUCK_KILL_PERIOD);
            let message = if process_tree::is_descendant_in_file_call() {
                FromSupervisor::StuckInFilesystem(self.id)
            } else {
                FromSupervisor::Unhealthy(self.id, unkillable_message(self.id))
            };
            self.messages.push(message);
        }
    }
}
