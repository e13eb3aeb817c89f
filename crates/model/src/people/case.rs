//! Cases: evidence of forbidden uses, which the staff review.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::JobId;
use crate::is_default;
use crate::policy::Evidence;

/// Evidence of a forbidden use, for the staff to review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Case {
    pub id: u64,
    pub user: String,
    /// The id of the rule that forbids the use.
    pub rule: String,
    /// The id of the signature that matched.
    pub signature: String,
    pub evidence: Evidence,
    /// Where the signature matched, and what matched.
    pub what: String,
    /// The first job in which it was seen. Null if that job was refused.
    pub job: Option<JobId>,
    #[schema(value_type = String, format = DateTime)]
    pub opened: Timestamp,
    /// Who closed the case, and why. Null while it is open.
    pub closed: Option<String>,
    /// The cluster's highest job id when the case was closed. A match in a job up to this id opens
    /// no new case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed_through: JobId,
    /// The end of the exemption with which the case was closed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub exempt_until: Option<Timestamp>,
}

/// A request to close a case.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Verdict)]
pub struct CloseCaseRequest {
    pub reason: String,
    /// If set, the user is excused from this signature until then.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub exempt_until: Option<Timestamp>,
}
