//! The responses to requests that submit or change something.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bytes::ByteString;
use crate::ids::{Digest, JobId, PartitionName};
use crate::is_default;
use crate::request::NodeShare;

/// The response to a submission.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    /// The new job's id. Null with `test_only`.
    pub id: Option<JobId>,
    /// The parts of the submission that were ignored or adjusted.
    pub warnings: Vec<String>,
    /// What the submitter should know besides, such as announcements and coming maintenance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notices: Vec<String>,
    /// Where and when the job would run. It is given only with `test_only`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trial: Option<TestOnlyResult>,
    /// Whether an earlier request with the same idempotency key had made the job already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeated: bool,
}

/// Where and when a job would run, if it were submitted now.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Trial)]
pub struct TestOnlyResult {
    /// Whether it would start at once.
    pub starts_now: bool,
    /// When it would start otherwise. Absent if the scheduler's plan does not reach that far.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Timestamp>,
    pub partition: PartitionName,
    pub shares: Vec<NodeShare>,
}

/// The response to starting a step.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StepReceipt {
    /// The step's number.
    pub step: u32,
    /// The number of its tasks.
    pub tasks: u32,
    /// The positions of its nodes in the job's list. The client attaches to each.
    pub nodes: Vec<u32>,
    /// Whether the streams carry a launcher's frames, instead of one task's bytes.
    pub has_launcher: bool,
    /// What the submitter should know about the step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The output file that all tasks share, which the client writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<ByteString>,
    /// The error file that all tasks share, which the client writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<ByteString>,
    /// Whether the client moves those files aside if they exist, because an earlier run of the job
    /// may have written them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_earlier: bool,
    /// Whether the step is under a WASI-only rule, so that the client must not write a hidden file
    /// of a home directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandboxed: bool,
}

/// The response to cancelling or signalling jobs.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Cancelled {
    /// How many jobs were cancelled or signalled.
    pub jobs: usize,
}

/// The response to changing jobs, nodes or reservations.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    /// How many jobs, nodes or reservations were changed.
    pub count: usize,
    pub warnings: Vec<String>,
}

/// The response to uploading a module.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ModuleReceipt {
    /// The module's BLAKE3 hash.
    #[schema(value_type = String)]
    pub digest: Digest,
}
