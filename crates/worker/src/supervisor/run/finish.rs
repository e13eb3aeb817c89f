//! Completes a run whose processes are gone: decides its outcome, writes its last line, and waits
//! for `srun` to take its last output.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use turno_model::health::UserFaultKind;
use turno_model::ids::StepId;
use turno_model::outcome::Outcome;

use super::outcome::EndFacts;
use super::process::Process;
use super::{Run, outcome};
use crate::confine::meter;
use crate::supervisor::container::JobContainer;
use crate::supervisor::messages::Finished;
use crate::supervisor::state::SupervisorState;
use crate::supervisor::step_links::StepLinks;

/// How long the last line of a stopped run may take to write, and how long `srun` has to take its
/// last output.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(2);

impl Run {
    /// Returns the run's result, or `None` while its last output is still on its way.
    pub(super) fn try_finish(
        &mut self,
        now: Instant,
        state: &mut SupervisorState,
        container: &JobContainer,
        step_links: &mut StepLinks,
    ) -> Option<Finished> {
        let exit = self.exit.clone()?;
        if self.outcome.is_none() {
            let outcome = self.decide_outcome(exit.outcome, container, step_links);
            let is_writing = self.write_last_line(&outcome);
            self.first_kill = None;
            self.outcome = Some(outcome);
            if is_writing {
                state.has_children = true;
                self.kill_at = Some(now + LAST_OUTPUT_TIME);
                return None;
            }
        }

        let mut outcome = self.outcome.clone()?;
        outcome.output_fault = outcome.output_fault.or(self.output.fault);
        if let Some(relay) = &mut self.relay
            && !relay.finish(&outcome)
        {
            // The run waits for `srun` without limit, unless it has been told to stop.
            let ending = self.stop_request?;
            if now < *self.give_up_at.get_or_insert(now + LAST_OUTPUT_TIME) {
                return None;
            }
            // Output is lost, so the run must not count as a success.
            outcome.ending = ending;
            outcome.cause =
                Some("its last output is lost, since nobody read it in time".to_owned());
        }

        if self.process.is_native() {
            _ = std::fs::remove_file(&state.script);
        }
        if self.leaves_process {
            state.kill_runner();
        }
        Some(self.result(outcome, exit.at))
    }

    fn result(&mut self, outcome: Outcome, ended: Instant) -> Finished {
        let mut finished = if self.is_stalled && self.stopped.is_none() {
            let cause = "its working directory, or that of its input or output, did not answer";
            Finished::for_user_fault(self.id, UserFaultKind::Directory, cause)
        } else {
            Finished::now(self.id, outcome)
        };
        finished.ran_ms = Some((ended - self.began).as_millis() as u64);
        // The recorded end must not be earlier than the last write to the run's output, since a
        // later change hides that file from a class's sponsor. So the clock is read last.
        let since_last_write = self.output.appended_at.unwrap_or(ended).elapsed();
        finished.at = Timestamp::now() - since_last_write;
        finished.is_undisturbed = !self.was_signalled;
        finished.leaves_process = self.leaves_process;
        if self.is_stalled || self.leaves_process {
            finished.stalled_task = self.unopened_task.take();
        }
        finished
    }

    /// Decides the outcome. This reads the run's cgroup for the last time, and removes a step's.
    fn decide_outcome(
        &mut self,
        exit: Outcome,
        container: &JobContainer,
        step_links: &mut StepLinks,
    ) -> Outcome {
        let mut facts = EndFacts {
            stopped: self.stopped,
            stop_cause: self.stop_cause.take(),
            ..EndFacts::default()
        };

        let mut memory_kill = None;
        if let Some(mut run_cgroup) = self.cgroup.take() {
            let is_guest = self.process.is_guest();
            // A runner has one process, so the check is needless for a guest that was not killed.
            if (!is_guest || exit.signal != 0) && meter::memory_kills(&run_cgroup.cgroup) > 0 {
                memory_kill = Some(outcome::memory_kill(self.id.step, self.memory_mib));
            }
            if !is_guest {
                self.usage = run_cgroup.usage(self.usage, step_links.has_had_steps);
                if !exit.succeeded() && self.stopped.is_none() && run_cgroup.was_refused_a_process()
                {
                    facts.process_limit = Some(container.plan.limits.processes);
                }
            }
            if self.id.step != StepId::Main {
                run_cgroup.cgroup.remove();
            }
        }
        let memory_kill = memory_kill.or_else(|| outcome::guest_memory_kill(self.id.step, &exit));
        facts.memory_kill = step_links.share_memory_kill(memory_kill, container);

        if let Process::Native { status, .. } = &self.process
            && !status.is_empty()
        {
            facts.not_started = Some(String::from_utf8_lossy(status).into_owned());
        }
        let tasks = self
            .meter
            .as_ref()
            .map(|meter| meter.final_stats(self.usage));
        Outcome {
            usage: Some(self.usage),
            task_usage: tasks.map(Box::new),
            ..facts.outcome(exit)
        }
    }

    /// Starts the child that writes why the run ended to its output, and checks that file. Returns
    /// whether it started one.
    fn write_last_line(&mut self, outcome: &Outcome) -> bool {
        // After a directory has hung, that child would hang too.
        if self.is_stalled || self.leaves_process {
            self.output.check_at = None;
            return false;
        }

        // A runner that ended its guest has written the line itself.
        let is_written = self.process.is_guest() && outcome.signal == 0 && self.stopped.is_none();
        let line = if is_written {
            None
        } else {
            outcome::last_line(self.id.job, self.stopped, outcome)
        };
        self.output.finish(line)
    }
}
