//! What follows when a node reports that its part of a run is over.
//!
//! A job's main run has a part on each of its nodes: the script on the first, and on the others one
//! that only holds the job's resources. The job is over when every part of every step is.

use jiff::{SignedDuration, Timestamp};
use turno_model::health::GpuUse;
use turno_model::ids::{JobId, NodeName, RunId, StepId};
use turno_model::job::{Job, JobEvent, Running};
use turno_model::link::{NodeFault, RunReport};
use turno_model::outcome::{Ending, Outcome};

use super::{eviction, lifecycle};
use crate::nodes::drain;
use crate::{Cluster, NodeCommand};

/// How one node's part of a run ended.
pub struct PartResult {
    outcome: Outcome,
    /// How long it ran, as the node measured it.
    ran_ms: Option<u64>,
    ended: Timestamp,
}

impl PartResult {
    /// Returns a result that the head decided on without a report from the node.
    pub fn unreported(outcome: Outcome, ended: Timestamp) -> Self {
        Self {
            outcome,
            ran_ms: None,
            ended,
        }
    }
}

/// What becomes of a job once all its parts are over.
enum Conclusion {
    End(Outcome),
    RequeueIfAllowed(Outcome),
}

impl Cluster {
    /// Returns the running job of which `run` is a live step.
    ///
    /// Reports come late and twice, so there may be none.
    pub fn running(&self, run: RunId) -> Option<&Running> {
        self.jobs.live_run(run)
    }

    /// Returns the node's position in the job, if the run is awaited from that node.
    ///
    /// A node may report on no other run.
    pub fn position_if_awaited(&self, run: RunId, node: &NodeName) -> Option<u32> {
        let running = self.jobs.live_run(run)?;
        running
            .allocation
            .position_of(node)
            .filter(|index| running.awaited(run.step).contains(index))
    }

    /// Handles a node's report that its part of a run is over.
    pub fn report(&mut self, node: &NodeName, report: RunReport, now: Timestamp) {
        let run = report.run;
        let fault = &report.node_fault;
        self.effects.send(node, NodeCommand::Stored(run));
        if let Some(reason) = &fault.drain {
            drain::drain_automatically(self, node, reason.clone(), now);
        }
        let Some(node_index) = self.position_if_awaited(run, node) else {
            if let Some(node) = self.nodes.named_mut(node)
                && node.forget_stale_run(run)
            {
                drain::availability_changed(self);
            }
            return;
        };

        let running = self
            .jobs
            .live_run_mut(run)
            .expect("an awaited run is of a running job");
        let is_script = run.step == StepId::Main && node_index == 0;
        let does_work = is_script || run.step != StepId::Main;
        running.is_interrupted |= does_work && running.eviction.is_some() && !report.got_no_signal;
        // A failed prolog drains its node, and counts as a restart of the job, as in Slurm.
        running.never_began |= is_script && fault.rerun && fault.drain.is_none();
        if run.step == StepId::Main {
            handle_node_fault(self, run.job, fault, &report.outcome, now);
            if node_index > 0 && !fault.rerun {
                fail_if_view_is_refused(self, run.job, &report.outcome, now);
            }
        }

        let result = PartResult {
            outcome: report.outcome,
            ran_ms: report.ran_ms,
            ended: earlier_by(now, report.ended_ms_ago),
        };
        finish_part(self, run, node_index, result);
    }

    /// Notifies the owner, once, that a job's `srun` is gone.
    ///
    /// The job goes on, since only the network may be at fault.
    pub fn note_unattended(&mut self, node: &NodeName, run: RunId) {
        if run.step != StepId::Main || self.position_if_awaited(run, node).is_none() {
            return;
        }
        let running = self
            .jobs
            .live_run_mut(run)
            .expect("an awaited run is of a running job");
        if !running.is_unattended {
            running.is_unattended = true;
            self.effects.changed.insert(run.job);
            self.effects
                .notify(&self.jobs[run.job], JobEvent::Unattended);
        }
    }

    /// Records how much a run uses a node's GPUs.
    ///
    /// This is not worth a write of its own, so it is stored with the job's next change.
    pub fn note_gpu_use(&mut self, node: &NodeName, run: RunId, gpu_use: GpuUse) {
        if let Some(node_index) = self.position_if_awaited(run, node)
            && let Some(running) = self.jobs.live_run_mut(run)
        {
            running.set_gpu_use(node_index, Some(gpu_use));
        }
    }
}

/// Decides whether the job runs again, if a node was at fault for the end of a main part.
fn handle_node_fault(
    cluster: &mut Cluster,
    id: JobId,
    fault: &NodeFault,
    outcome: &Outcome,
    now: Timestamp,
) {
    if fault.rerun {
        let ending = match fault.user_fault {
            Some(_) => Ending::NotStarted,
            None => Ending::NodeFailed,
        };
        let cause = outcome.cause.clone().unwrap_or_default();
        eviction::evict_for_node(cluster, id, ending, cause, now);
        return;
    }

    // The part is lost if the node ended it by itself, but not if the head had it stopped.
    let is_lost = matches!(outcome.ending, Ending::NodeFailed | Ending::FilledDisk);
    if is_lost && cluster.jobs[id].stop_reason().is_none() {
        eviction::forbid_rerun(cluster, id);
    }
}

/// Fails a job if one of its other nodes cannot give it its image or its mounts. That is no fault
/// of the node, and would only happen again.
fn fail_if_view_is_refused(cluster: &mut Cluster, id: JobId, outcome: &Outcome, now: Timestamp) {
    let has_view = cluster
        .jobs
        .get(id)
        .is_some_and(|job| job.spec.task.view.is_some());
    if has_view && outcome.ending == Ending::NotStarted {
        let cause = outcome.cause.clone().unwrap_or_default();
        eviction::forbid_rerun(cluster, id);
        eviction::evict_for_node(cluster, id, Ending::NotStarted, cause, now);
    }
}

/// Records that one node's part of a run is over, and ends or requeues the job if it was the
/// last part.
pub fn finish_part(cluster: &mut Cluster, run: RunId, node_index: u32, result: PartResult) {
    let Some(running) = cluster.jobs.live_run_mut(run) else {
        return;
    };
    if !running.awaited(run.step).contains(&node_index) {
        return;
    }
    let outcome = result.outcome;
    let at = result.ended.max(running.allocation.started);
    let is_last = running.record_report(run.step, node_index);
    running.set_gpu_use(node_index, outcome.gpu_use.as_deref().cloned());

    match run.step {
        StepId::Main if node_index == 0 => {
            record_script_result(running, outcome, result.ran_ms, at);
            eviction::stop_job(cluster, run.job, at);
        }
        StepId::Main => {
            running.steps_usage = outcome.usage.unwrap_or_default().plus(running.steps_usage);
            let node = &running.allocation.shares[node_index as usize].node;
            let (ending, cause) = describe_lost_node(node, outcome);
            // Another run would need as much.
            running.is_last_run |= ending == Ending::OutOfGpuMemory;
            eviction::evict_for_node(cluster, run.job, ending, cause, at);
        }
        StepId::Numbered(number) => {
            let is_lost = outcome.ending == Ending::NodeFailed;
            // The steps that are left when the script ends are stopped in any case.
            let is_cut_short = outcome.ending != Ending::Exited && running.outcome.is_none();
            running.is_interrupted |= is_lost || is_cut_short;
            if let Some(mut record) = running.add_to_step(number, outcome, is_last) {
                record.ended = Some(at.max(record.started));
                cluster.effects.steps.push((run, record));
            }
            if is_lost {
                cluster.stop_step(run, at);
            }
        }
    }

    // Stopping the other parts may already have ended or requeued the job.
    let Some(job) = cluster
        .jobs
        .get(run.job)
        .filter(|job| job.attempt() == run.attempt)
    else {
        return;
    };
    cluster.effects.changed.insert(run.job);
    cluster.timers.review_if_silent(job);
    match conclusion(job) {
        Some(Conclusion::End(outcome)) => lifecycle::end_job(cluster, run.job, outcome, at),
        Some(Conclusion::RequeueIfAllowed(outcome)) => {
            lifecycle::requeue_or_end(cluster, run.job, outcome, at)
        }
        None => {}
    }
}

fn earlier_by(moment: Timestamp, milliseconds: u64) -> Timestamp {
    let span = SignedDuration::from_millis(milliseconds.try_into().unwrap_or(i64::MAX));
    moment.checked_sub(span).unwrap_or(Timestamp::MIN)
}

fn record_script_result(
    running: &mut Running,
    outcome: Outcome,
    ran_ms: Option<u64>,
    ended: Timestamp,
) {
    if let Some(ran_ms) = ran_ms {
        running.allocation.started = earlier_by(ended, ran_ms).max(running.allocation.started);
    }
    if let Some(eviction) = &running.eviction
        && !eviction.decides_outcome(&outcome, ended)
    {
        running.eviction = None;
    }
    running.outcome = Some(outcome);
}

/// Returns the ending and cause for a job whose part on a node other than its first has ended.
fn describe_lost_node(node: &str, outcome: Outcome) -> (Ending, String) {
    let ending = match outcome.ending {
        Ending::FilledDisk | Ending::OutOfGpuMemory => outcome.ending,
        _ => Ending::NodeFailed,
    };
    let cause = outcome
        .cause
        .unwrap_or_else(|| "it let go of the job".to_owned());
    if cause.contains(node) {
        (ending, cause)
    } else {
        (ending, format!("on {node}, {cause}"))
    }
}

/// Decides what becomes of a running job, or returns `None` while any part of it is left.
fn conclusion(job: &Job) -> Option<Conclusion> {
    let running = job.running()?;
    let mut outcome = running.final_outcome()?;

    let eviction = match &running.eviction {
        Some(eviction) if job.status.cancelled_by.is_none() => eviction,
        _ => {
            // A cancel wins over an eviction that had already stopped the job.
            if matches!(outcome.ending, Ending::Preempted | Ending::Requeued) {
                outcome.ending = Ending::Cancelled;
            }
            return Some(Conclusion::End(outcome));
        }
    };

    // A job that finished its work before the eviction reached it keeps its result. A person's
    // requeue overrules that, unless the node was out of contact and so they could not know.
    let may_keep_result = eviction.ending != Ending::Requeued || eviction.is_forced;
    if may_keep_result && outcome.succeeded() && !running.is_interrupted {
        return Some(Conclusion::End(outcome));
    }

    if running.is_last_run && matches!(eviction.ending, Ending::Requeued | Ending::Preempted) {
        let cause =
            "a node lost track of the job while it was being stopped, so it is not run again";
        outcome.ending = Ending::NodeFailed;
        outcome.cause = Some(cause.to_owned());
        return Some(Conclusion::End(outcome));
    }

    outcome.ending = eviction.ending;
    outcome.cause = Some(eviction.cause.clone());
    Some(Conclusion::RequeueIfAllowed(outcome))
}
