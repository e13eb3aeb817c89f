//! The report for the lab's committee: what the cluster and its staff did in a period.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::accounting::ReportRow;
use crate::audit::{AuditEntry, AuditStatus};
use crate::people::Publication;
use crate::ticket::TicketKind;

/// The figures of a period of whole days in the cluster's time zone.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CommitteeReport {
    #[schema(value_type = String, format = Date)]
    pub first_day: Date,
    #[schema(value_type = String, format = Date)]
    pub last_day: Date,
    /// When the report was made. Running jobs and the capacity count up to then.
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    /// What all jobs held.
    pub total: ReportRow,
    /// What the nodes offered.
    pub capacity: CapacityHours,
    /// When turno began to record the capacity, if some of `capacity` is from before. That part is
    /// an estimate.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub capacity_estimated_until: Option<Timestamp>,
    /// How many users had a job that ran.
    pub active_users: usize,
    /// The figures of each day, or of each month or year of a longer period.
    pub series: Vec<SeriesPoint>,
    pub accounts: Breakdown,
    pub sponsors: Breakdown,
    pub partitions: Breakdown,
    pub users: Breakdown,
    /// The waits of the jobs that first started in the period.
    pub waits: Waits,
    pub waits_by_partition: BTreeMap<String, Waits>,
    /// The tickets that were opened in the period, without those that were merged into others.
    pub tickets: TicketFigures,
    pub tickets_by_kind: Vec<TicketFigures>,
    /// The first 500 publications of the period.
    pub publications: Vec<ReportedPublication>,
    /// How many publications the period has.
    pub publication_count: usize,
    pub decisions: Decisions,
    /// The audit log's length, and the result of its last verification.
    pub audit: AuditStatus,
}

/// The hours that the nodes offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CapacityHours {
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// The part of `cpu_hours` in which the node was down or drained.
    pub cpu_hours_out_of_service: f64,
    /// The part of `gpu_hours` in which the node was down or drained, or the GPU had a fault.
    pub gpu_hours_out_of_service: f64,
}

impl CapacityHours {
    /// Adds the hours of another period.
    pub fn add(&mut self, other: Self) {
        self.cpu_hours += other.cpu_hours;
        self.gpu_hours += other.gpu_hours;
        self.cpu_hours_out_of_service += other.cpu_hours_out_of_service;
        self.gpu_hours_out_of_service += other.gpu_hours_out_of_service;
    }
}

/// What the nodes have at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    pub cpus: i64,
    pub gpus: i64,
    pub cpus_in_service: i64,
    pub gpus_in_service: i64,
}

/// The figures of one day, month or year.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SeriesPoint {
    /// Like `2030-01-31`, `2030-01` or `2030`.
    pub label: String,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// The part of `gpu_hours` in which the GPUs had no load.
    pub gpu_idle_hours: f64,
    pub capacity: CapacityHours,
    /// The mean wait of the jobs that first started then. Null if none did.
    pub mean_wait_s: Option<f64>,
}

/// The usage of the 100 accounts, sponsors, partitions or users that held the most.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Breakdown {
    /// The rows, with the most CPU hours first.
    pub rows: Vec<ReportRow>,
    /// The sum of all further rows. Null if there are none.
    pub others: Option<ReportRow>,
}

/// The upper ends of the ranges in which waits are counted. One more range has all longer waits.
/// Stored sums refer to the positions in this list: change none.
pub const WAIT_BUCKETS_S: [u32; 6] = [10, 60, 600, 3600, 6 * 3600, 24 * 3600];

/// Returns the position of the range that has this wait.
pub fn wait_bucket(wait_ms: i64) -> usize {
    WAIT_BUCKETS_S.partition_point(|&limit_s| i64::from(limit_s) * 1000 < wait_ms)
}

/// How long jobs waited, from when they were allowed to start until their first start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waits {
    pub jobs: u64,
    /// The sum of the waits.
    pub total_s: f64,
    pub longest_s: f64,
    /// How many jobs are in each range of waits, from the shortest to the longest.
    pub buckets: Vec<WaitBucket>,
}

/// The jobs that waited longer than those of the previous bucket, and at most `up_to_s`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WaitBucket {
    /// Null in the last bucket.
    pub up_to_s: Option<u32>,
    pub jobs: u64,
}

impl Default for Waits {
    fn default() -> Self {
        let limits = WAIT_BUCKETS_S.map(Some).into_iter().chain([None]);
        let buckets = limits.map(|up_to_s| WaitBucket { up_to_s, jobs: 0 });
        Self {
            jobs: 0,
            total_s: 0.0,
            longest_s: 0.0,
            buckets: buckets.collect(),
        }
    }
}

impl Waits {
    /// Adds the waits of some jobs.
    pub fn add(&mut self, sum: &WaitSum) {
        self.jobs += sum.jobs as u64;
        self.total_s += sum.wait_ms as f64 / 1000.0;
        self.longest_s = self.longest_s.max(sum.longest_ms as f64 / 1000.0);
        self.buckets[wait_bucket(sum.longest_ms)].jobs += sum.jobs as u64;
    }

    /// Returns the mean wait, unless no job has started.
    pub fn mean_s(&self) -> Option<f64> {
        (self.jobs > 0).then(|| self.total_s / self.jobs as f64)
    }
}

/// The waits of some jobs that started in one partition and period, and are in one bucket.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitSum {
    /// A day of the period.
    pub day: Date,
    pub partition: String,
    pub jobs: i64,
    pub wait_ms: i64,
    pub longest_ms: i64,
}

/// How many tickets were opened, and how soon the staff answered them.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TicketFigures {
    /// Null in the figures of all kinds together.
    pub kind: Option<TicketKind>,
    pub opened: u64,
    /// How many of them are closed by now.
    pub closed: u64,
    /// How many of them a user opened and the staff have answered. The times are of these.
    pub answered: u64,
    /// How many of them a user opened, and are open without any answer.
    pub unanswered: u64,
    /// The median time until the first answer.
    pub median_answer_s: Option<f64>,
    pub longest_answer_s: Option<f64>,
}

/// A publication, with the users who reported it.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReportedPublication {
    pub publication: Publication,
    /// Their full names, or else their user names.
    pub reported_by: Vec<String>,
}

/// The decisions that the audit log has for a period.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Decisions {
    /// How often each kind of decision was made.
    pub counts: BTreeMap<String, u64>,
    /// The first 200 policy changes, sanctions, exceptions, closed cases and restores.
    pub entries: Vec<AuditEntry>,
    /// How many later ones `entries` leaves out.
    pub left_out: u64,
    /// The time of the log's oldest entry, if earlier entries of the period may have been pruned.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub pruned_until: Option<Timestamp>,
}
