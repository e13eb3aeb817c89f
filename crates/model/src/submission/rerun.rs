//! The request to submit an ended job again.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Submission;
use crate::is_default;

/// How a job that is submitted again differs from the first. By default it does not.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RerunRequest {
    /// The tasks of the job's array to run. By default they are those that the job's id stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Option<TaskChoice>,
    /// The fields that replace the first job's, which may include a new script or module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Submission>,
    /// The id of an upload in which the new job runs, if the first ran in an upload. It gets those
    /// of the first job's input files that it lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub upload: Option<String>,
}

/// A selection of the tasks of an array that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskChoice {
    All,
    /// Those that neither completed nor were cancelled.
    Failed,
    Cancelled,
}
