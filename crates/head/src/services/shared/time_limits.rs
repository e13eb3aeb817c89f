//! Finds the time limit of a running job that is to get more time.

use turno_model::ids::JobId;
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};

use crate::event_loop::State;
use crate::problems::refuse;

/// Returns a running job with its time limit.
pub fn running_job_with_limit(state: &State, id: JobId) -> Result<(Job, u64), Problem> {
    let job = state.cluster.job(id);
    let Some((job, allocation)) = job.and_then(|job| Some((job, job.allocation()?))) else {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "job {id} is not running, so it cannot get more time"
        )));
    };
    let label = job.label();
    match allocation.time_limit_s {
        _ if job.stop_reason().is_some() => refuse(format!("job {label} is being stopped")),
        Some(limit_s) => Ok((job.clone(), limit_s)),
        None => refuse(format!("job {label} has no time limit")),
    }
}
