//! Cleans up after a supervisor that was killed, before its job's resources count as free.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::mpsc;
use turno_model::ids::RunId;
use turno_model::outcome::{Ending, Outcome};

use super::spool::SupervisorId;
use crate::confine::cgroup::Cgroup;
use crate::helpers::job_setup::{SetupResult, SetupTask};
use crate::node::NodeEvent;
use crate::supervisor::messages::{Finished, SupervisorStatus, unkillable_message};

/// How long the job's processes may take to die before the node stops taking jobs.
const STUCK_TIME: Duration = Duration::from_secs(60);

/// Kills the supervisor's remaining processes. If it had a run, this then runs the epilog, deletes
/// the scratch directory and reports the result.
pub async fn clean_up(
    id: SupervisorId,
    journal: PathBuf,
    status: SupervisorStatus,
    events: mpsc::UnboundedSender<NodeEvent>,
) {
    let SupervisorStatus {
        running,
        plan,
        ended,
        ..
    } = status;
    let parent = plan.as_ref().and_then(|plan| plan.parent.as_ref());
    let cgroups = parent
        .map(|parent| parent.children_with_prefix(&id.cgroup_prefix()))
        .unwrap_or_default();

    let mut failure = kill_processes(cgroups, running, &events).await.err();
    let Some(run) = running else { return };

    // The supervisor's prolog or epilog may still be running. Its helper holds a lock on the
    // journal.
    _ = tokio::task::spawn_blocking(move || std::fs::File::open(journal)?.lock()).await;
    let mut finished = ended.unwrap_or_else(|| {
        let cause = "the process that supervised the job on its node was killed";
        Finished::now(run, Outcome::failed(Ending::NodeFailed, cause))
    });

    if let Some(mut plan) = plan
        && (plan.epilog.is_some() || plan.scratch.is_some())
    {
        plan.pass_exit_code_to_epilog(&finished.outcome);
        let close = SetupTask::Close {
            job: run.job,
            cgroups: Vec::new(),
            plan: Some(Box::new(plan)),
            view_namespace_count: 0,
        };
        let result = close.run().await;
        failure = failure.or(result.err());
    }
    if let Some(failure) = failure {
        finished.node_fault.drain.get_or_insert(failure.cause);
    }
    _ = events.send(NodeEvent::Finished(id, Box::new(finished)));
}

/// Kills what is left in the cgroups and removes them. If that takes long, the node is told to take
/// no jobs meanwhile.
async fn kill_processes(
    cgroups: Vec<Cgroup>,
    running: Option<RunId>,
    events: &mpsc::UnboundedSender<NodeEvent>,
) -> SetupResult {
    if cgroups.is_empty() {
        return Ok(());
    }
    let report_if_stuck = async {
        tokio::time::sleep(STUCK_TIME).await;
        if let Some(run) = running {
            _ = events.send(NodeEvent::Unhealthy(run, unkillable_message(run)));
        }
        std::future::pending().await
    };
    let job = running.map(|run| run.job).unwrap_or_default();
    let kill = SetupTask::Close {
        job,
        cgroups,
        plan: None,
        view_namespace_count: 0,
    };
    tokio::select! {
        result = kill.run() => result,
        never = report_if_stuck => never,
    }
}
