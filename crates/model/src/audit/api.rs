//! The API types for reading and verifying the audit log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{AuditEntry, Checkpoint};
use crate::limits::PAGE_ENTRIES_MAX;
use crate::paging::{PageOrder, Paging};
use crate::problem::Problem;

/// The query that selects a page of the audit log.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Only entries in which this user acted, or which concern this user.
    pub user: Option<String>,
    /// Only entries about this policy rule.
    pub rule: Option<String>,
    /// Only entries about this job.
    pub job: Option<i64>,
    /// Only entries of this kind, such as `job-cancelled`.
    pub event: Option<String>,
    /// The start of the period.
    #[param(value_type = Option<String>, format = DateTime)]
    pub from: Option<Timestamp>,
    /// The end of the period.
    #[param(value_type = Option<String>, format = DateTime)]
    pub to: Option<Timestamp>,
    /// The `next` of the previous page.
    pub after: Option<i64>,
    #[param(inline)]
    pub order: Option<PageOrder>,
    /// The most entries to return. The default and the maximum are 5000.
    pub limit: Option<usize>,
}

impl AuditFilter {
    /// Returns the requested page, or refuses a `limit` that is out of range.
    pub fn paging(&self) -> Result<Paging, Problem> {
        Paging::new(
            self.order,
            self.after,
            self.limit.unwrap_or(PAGE_ENTRIES_MAX),
            PAGE_ENTRIES_MAX,
        )
    }
}

/// One page of the audit log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    /// The `after` of the next page, or null on the last page.
    pub next: Option<i64>,
}

/// The result of verifying the audit log's hash chain.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    /// How many entries were verified.
    pub entries: u64,
    /// How many earlier entries had been pruned.
    #[serde(default)]
    pub pruned: i64,
    /// The first 100 places where the chain is broken. Empty if it is intact.
    pub faults: Vec<String>,
    /// The number and hash of the last entry, as `NUMBER:HASH`.
    #[schema(value_type = Option<String>)]
    pub checkpoint: Option<Checkpoint>,
}

/// The length of the audit log, and the result of its last verification.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditStatus {
    /// The number of the last entry.
    pub entries: i64,
    /// The result of the last verification. Null until the chain has been verified.
    pub checked: Option<LastCheck>,
}

/// The result of the last verification of the audit log. It is stored as JSON.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LastCheck {
    /// When the verification ran.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Whether the chain was unbroken.
    pub intact: bool,
    /// How many entries were verified.
    pub entries: u64,
    /// The first fault, if any was found.
    pub fault: Option<String>,
}

/// A summary of the audit log for a period.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AuditReport {
    /// How often each kind of event happened.
    pub events: BTreeMap<String, u64>,
    /// For each policy rule, how often each kind of event happened.
    pub rules: BTreeMap<String, BTreeMap<String, u64>>,
    /// How many people had a job admitted.
    pub active_users: usize,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// The first 1,000 policy changes, sanctions, exceptions, closed cases and publications.
    pub notable: Vec<AuditEntry>,
    /// How many later ones `notable` leaves out.
    #[serde(default)]
    pub notable_left_out: u64,
    /// How many cases are open.
    pub open_cases: usize,
    /// The result of verifying the whole log.
    pub chain: Verification,
}
