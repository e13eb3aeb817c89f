//! API responses about jobs, nodes, the cluster and tokens. Commands print the same with `--json`.

mod cluster;
mod job;
mod receipt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::cluster::{ClusterView, GpuSharer, GpuView, NodeState, NodeView};
pub use self::job::{ArrayView, EarlierRun, JobDetails, JobPage, JobSize, JobView, Runtime, label};
pub use self::receipt::{Cancelled, Changed, ModuleReceipt, Receipt, StepReceipt, TestOnlyResult};
use crate::is_default;

/// An API token.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    pub id: String,
    /// The user whom the token authenticates.
    pub user: String,
    /// A reminder of what the token is for.
    pub name: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires: Timestamp,
    /// The secret. It is shown only when the token is created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<String>,
}
