//! What a program can offer as a button or a link for a next step of an explanation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::JobId;
use crate::policy::Measure;
use crate::submission::{JobChange, TaskChoice};

/// The action that carries out one of an explanation's next steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepAction {
    /// The step's position in `next_steps`, from 0.
    pub step: usize,
    pub action: NextAction,
}

/// Something to do with the explained job, or to look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum NextAction {
    /// Apply this change to the job.
    Update {
        change: Box<JobChange>,
    },
    Release,
    Requeue,
    Cancel,
    /// Submit the job again as it is.
    Rerun,
    /// Submit these tasks of the array again.
    RerunTasks {
        tasks: TaskChoice,
    },
    /// Edit the job and submit it again, with these options of `sbatch`, such as `--mem=2G`.
    Resubmit {
        options: Vec<String>,
    },
    /// Look at another job.
    SeeJob {
        job: JobId,
    },
    SeeOutput,
    SeeSteps,
    /// Look at one's limits and disk use.
    SeeLimits,
    SeeNodes,
    /// Open a ticket about the job.
    AskStaff,
    /// Appeal against the job's cancellation.
    Appeal,
    /// Ask for an exception to a limit.
    AskForMore {
        rule: String,
        limit: Measure,
    },
}
