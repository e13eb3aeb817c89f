//! How a job ended, and how commands explain that.

use turno_model::outcome::{Ending, Outcome};
use turno_model::view::JobView;

/// Returns the outcome of an ended job, as far as the caller is allowed to see it.
pub fn of_job(job: &JobView) -> Outcome {
    Outcome {
        ending: job.ending.unwrap_or(Ending::Exited),
        exit_code: job.exit_code.unwrap_or(0),
        signal: job.signal.unwrap_or(0),
        cause: job
            .details
            .as_ref()
            .and_then(|details| details.cause.clone()),
        usage: job.usage,
        task_usage: None,
        gpu_use: job.gpu_use.clone(),
        output_fault: job.output_fault,
    }
}

/// Returns what a run's exit status does not tell the user, if there is anything.
pub fn explain(outcome: &Outcome) -> Option<String> {
    let cause = outcome.cause.as_deref();
    let explanation = match outcome.ending {
        Ending::Exited if outcome.signal != 0 => {
            format!("it was killed by signal {}", outcome.signal)
        }
        Ending::Cancelled => cause.unwrap_or("it was cancelled").to_owned(),
        Ending::Preempted => "it was preempted".to_owned(),
        Ending::TimeLimit => {
            let detail = cause.map_or(String::new(), |cause| format!(", and {cause}"));
            format!("it reached its time limit{detail}; ask for more with --time")
        }
        _ if cause.is_none() && outcome.output_fault.is_some() => format!(
            "exit code {}, and output may be missing: the disk or quota was full",
            outcome.exit_code
        ),
        _ => cause?.to_owned(),
    };
    Some(explanation)
}
