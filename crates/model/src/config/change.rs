//! The API types for applying an edited configuration file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A request to read the configuration file and the policy again.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReconfigureRequest {
    /// Whether to only report what would change.
    pub dry_run: bool,
}

/// What reading the configuration again has changed, or would change.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Reconfigured {
    /// The file that the head has read.
    pub file: String,
    /// A line for each setting that differs. It leaves out values that may be secret.
    pub changes: Vec<String>,
    /// The first of the waiting jobs that could start before the change, and cannot after it.
    pub stranded: Vec<StrandedJob>,
    /// How many such jobs there are. An array counts once.
    pub stranded_count: usize,
    pub warnings: Vec<String>,
}

/// A waiting job that can never start under a configuration.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StrandedJob {
    /// Its id, as `squeue` shows it.
    pub job: String,
    pub user: String,
    pub cause: String,
}
