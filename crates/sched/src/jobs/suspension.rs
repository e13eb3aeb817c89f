//! Suspends and resumes running jobs.
//!
//! A suspended job's processes are stopped, and its time limit does not run. Other jobs may have
//! its CPUs, but it keeps its memory, GPUs and everything else.

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::job::{JobState, StateName};
use turno_model::submission::SignalScope;

use super::{indexes, time_limit};
use crate::Cluster;

/// Why a job cannot be suspended or resumed. Each variant holds the job's label.
#[derive(Debug, thiserror::Error)]
pub enum SuspensionError {
    #[error("job {0} is not running, so it cannot be suspended")]
    NotRunning(String),
    #[error("job {0} is not suspended")]
    NotSuspended(String),
}

impl Cluster {
    /// Suspends a running job. One that is suspended already stays so.
    pub fn suspend(&mut self, id: JobId, now: Timestamp) -> Result<(), SuspensionError> {
        let Some(job) = self.jobs.get(id) else {
            return Ok(());
        };
        if !matches!(job.state_name(), StateName::Running | StateName::Suspended) {
            return Err(SuspensionError::NotRunning(job.label().to_string()));
        }
        indexes::modify_job(self, id, now, |job| {
            if let JobState::Running(running) = &mut job.status.state {
                running.allocation.suspended_since.get_or_insert(now);
            }
        });
        self.effects.changed.insert(id);
        send_to_nodes(self, id);
        Ok(())
    }

    /// Resumes a suspended job, and returns whether it must now share CPUs with other jobs.
    pub fn resume(&mut self, id: JobId, now: Timestamp) -> Result<bool, SuspensionError> {
        let Some(job) = self.jobs.get(id) else {
            return Ok(false);
        };
        if !job.is_suspended() {
            return Err(SuspensionError::NotSuspended(job.label().to_string()));
        }
        indexes::modify_job(self, id, now, |job| {
            if let JobState::Running(running) = &mut job.status.state {
                running.end_suspension(now);
            }
        });
        self.effects.changed.insert(id);
        send_to_nodes(self, id);

        let mut nodes = self.jobs[id]
            .nodes()
            .filter_map(|name| self.nodes.named(name));
        Ok(nodes.any(|node| node.held().cpus > node.total.cpus))
    }
}

/// Tells a job's nodes again whether it is suspended, if it has ever been.
pub fn repeat_for_nodes(cluster: &mut Cluster, id: JobId) {
    let Some(job) = cluster.jobs.get(id) else {
        return;
    };
    let was_suspended = job
        .allocation()
        .is_some_and(|allocation| allocation.suspended_ms > 0);
    if job.is_suspended() || was_suspended {
        send_to_nodes(cluster, id);
    }
}

/// Sends a job's nodes its time limit, and the signal that stops or continues its processes.
fn send_to_nodes(cluster: &mut Cluster, id: JobId) {
    let job = &cluster.jobs[id];
    // A job that is being stopped must be able to act on its TERM.
    let signal = if job.state_name() == StateName::Suspended {
        libc::SIGSTOP
    } else {
        libc::SIGCONT
    };
    time_limit::send_to_nodes(job, &mut cluster.effects);
    cluster.signal(id, signal as u8, SignalScope::Everything);
}
