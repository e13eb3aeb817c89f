//! Reconciles the head's record of a node's runs with the node's own, when its worker connects.

use std::collections::HashSet;

use jiff::Timestamp;
use turno_model::ids::{JobId, NodeName, RunId, StepId};
use turno_model::job::Job;
use turno_model::link::{Hello, Incarnation};
use turno_model::outcome::{Ending, Outcome};

use super::node::StaleRuns;
use super::{drain, outage};
use crate::jobs::{AwaitedParts, PartResult, eviction, run_reports, suspension, time_limit};
use crate::{Cluster, NodeCommand};

/// The cause given to a run that the restored database has and its node does not.
pub const RESULT_LOST_IN_RESTORE: &str =
    "its result was lost when the database was restored; see its output for how it ended";

/// What has happened since the worker last connected. It says what it means that the node does not
/// know a run.
#[derive(Clone, Copy, PartialEq)]
enum Continuity {
    /// The node remembers all that it started, so the run never began.
    Intact,
    /// The node has restarted, so the run may have begun and is certainly over.
    Rebooted,
    /// The node has lost its records, so the run may even still be going on.
    RecordsLost,
    /// The head has gone back to a backup, so the run may have ended and been forgotten.
    HeadRestored,
}

impl Continuity {
    fn between(before: Option<&Incarnation>, now: &Incarnation) -> Self {
        match before {
            Some(before) if before == now => Self::Intact,
            Some(before) if before.spool_id == Incarnation::SPOOL_AFTER_RESTORE => {
                Self::HeadRestored
            }
            Some(before) if before.boot_id != now.boot_id => Self::Rebooted,
            _ => Self::RecordsLost,
        }
    }

    /// Returns the outcome of a run that the node does not know, or `None` if it never began.
    fn outcome_of_unknown_run(self, node: &NodeName) -> Option<Outcome> {
        let cause = match self {
            Self::Intact => return None,
            Self::Rebooted => format!("the node {node} restarted while the job ran"),
            Self::RecordsLost => format!("the node {node} lost its records while the job ran"),
            Self::HeadRestored => RESULT_LOST_IN_RESTORE.to_owned(),
        };
        Some(Outcome::failed(Ending::NodeFailed, cause))
    }
}

/// What a worker that has just connected knows.
struct NodeRecords<'a> {
    name: &'a NodeName,
    runs: HashSet<RunId>,
    continuity: Continuity,
}

impl Cluster {
    /// Handles a worker's connection: brings its node up, and reconciles the node's runs.
    pub fn node_connected(&mut self, name: &NodeName, hello: Hello, now: Timestamp) {
        let Some(position) = self.nodes.position(name) else {
            return;
        };
        self.effects.discard_commands_for(name);
        self.nodes[position].is_up = true;
        outage::end_outage(self, position);
        if let Some(health) = hello.health {
            self.apply_health_report(name, health, now);
        }

        // A pilot serves its owner whatever its worker says, and only the process that joined has
        // its credential.
        let node = &mut self.nodes[position];
        node.knows_views = hello.knows_views;
        let mut continuity = Continuity::Intact;
        if node.pilot.is_none() {
            node.only_user = hello.only_user;
            continuity = Continuity::between(node.incarnation.as_ref(), &hello.incarnation);
        }
        if continuity != Continuity::Intact {
            node.incarnation = Some(hello.incarnation.clone());
            self.effects
                .incarnations
                .push((name.clone(), hello.incarnation));
        }

        let records = NodeRecords {
            name,
            runs: hello.runs.iter().copied().collect(),
            continuity,
        };
        for id in node.job_ids() {
            reconcile_job(self, id, &records, now);
        }

        let mut stale = HashSet::new();
        for run in hello.runs {
            if self.position_if_awaited(run, name).is_none() {
                self.effects
                    .send(name, NodeCommand::Stop(run, Ending::NodeFailed));
                stale.insert(run);
            }
        }
        self.nodes[position].stale = if stale.is_empty() {
            None
        } else {
            let reason = "runs of jobs that were given up on are being stopped";
            Some(StaleRuns {
                runs: stale,
                drain: drain::automatic_drain(reason.to_owned(), now),
            })
        };
        drain::availability_changed(self);
    }
}

/// Repeats the commands for one job that the node may have missed, and ends the parts that it
/// has lost.
fn reconcile_job(cluster: &mut Cluster, id: JobId, node: &NodeRecords, now: Timestamp) {
    let Some(AwaitedParts { node_index, runs }) = cluster.jobs.awaited_parts(id, node.name) else {
        return;
    };
    // The end of a pull may have been missed. Those that go on are reported again.
    if let Some(running) = cluster.jobs.running_mut(id) {
        running.pulls.retain(|pull| pull.node != *node.name);
    }
    // Every run is judged by the job as it was before any of them was ended here.
    let job = cluster.jobs[id].clone();
    let Some(running) = job.running() else {
        return;
    };

    for run in runs {
        // Until the script has ended, only the script is told to stop.
        let was_told_to_stop =
            running.outcome.is_some() || running.stopping_steps.contains(&run.step);
        if node.runs.contains(&run) {
            if was_told_to_stop {
                cluster
                    .effects
                    .send(node.name, NodeCommand::Stop(run, Ending::Cancelled));
            }
            continue;
        }

        if matches!(
            node.continuity,
            Continuity::RecordsLost | Continuity::HeadRestored
        ) {
            eviction::forbid_rerun(cluster, id);
        }
        let outcome = if was_told_to_stop || job.stop_reason().is_some() {
            Outcome::cancelled()
        } else if let Some(outcome) = node.continuity.outcome_of_unknown_run(node.name) {
            outcome
        } else {
            resend_part(cluster, &job, run, node.name, node_index);
            continue;
        };
        if node.continuity == Continuity::Rebooted
            && run.step == StepId::Main
            && let Some(cause) = &outcome.cause
        {
            eviction::evict_for_node(cluster, id, Ending::NodeFailed, cause.clone(), now);
        }
        run_reports::finish_part(
            cluster,
            run,
            node_index,
            PartResult::unreported(outcome, now),
        );
    }

    let main_run = cluster.jobs.live_run(job.run_id(StepId::Main));
    if node_index == 0 && main_run.is_some_and(|running| running.outcome.is_none()) {
        eviction::stop_job(cluster, id, now);
    }
    if (job.spec.updated || running.pulls_counted_until.is_some())
        && let Some(job) = cluster.jobs.get(id)
    {
        time_limit::send_to_nodes(job, &mut cluster.effects);
    }
    suspension::repeat_for_nodes(cluster, id);
}

/// Sends a part that never reached its node again. A step's is sent when its `srun` retries.
fn resend_part(cluster: &mut Cluster, job: &Job, run: RunId, node: &NodeName, node_index: u32) {
    match run.step {
        StepId::Main if node_index == 0 => {
            cluster.effects.send(node, NodeCommand::Start(job.clone()))
        }
        StepId::Main => cluster
            .effects
            .send(node, NodeCommand::Hold(job.clone().into())),
        StepId::Numbered(_) => {
            if let Some(running) = cluster.jobs.live_run_mut(run) {
                running.mark_unsent(run.step, node_index);
            }
        }
    }
    cluster.effects.changed.insert(job.id);
}
