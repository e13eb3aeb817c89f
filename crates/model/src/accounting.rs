//! API responses about priority, fairshare, usage, and the reasons for a job's state.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{JobId, NodeName, PartitionName};
use crate::is_default;
use crate::job::{Reason, StateName};
use crate::next_action::{NextAction, StepAction};
use crate::policy::LimitAmounts;
use crate::submission::JobChange;
use crate::text::CsvFormat;

/// A job's priority in one partition, with its components. The highest total starts first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Priority {
    pub partition: PartitionName,
    /// The priority by which the queue is ordered.
    pub total: i64,
    /// The points for the owner's fairshare.
    pub fairshare: u32,
    /// The points for the time that the job has waited.
    pub age: u32,
    /// The points for the job's size.
    pub size: u32,
    /// The points for the partition.
    #[serde(rename = "place")]
    pub partition_points: u32,
    /// The points for the job's QOS.
    pub qos: u32,
}

/// When and where the scheduler expects a job to start, if the jobs before it use their whole time
/// limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    pub nodes: Vec<NodeName>,
}

/// One row of the fairshare tree: an account, or one of its users.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShareView {
    pub account: String,
    /// The user's name, or null in the row of the account itself.
    pub user: Option<String>,
    /// The level in the tree. The root has 0.
    pub depth: u32,
    /// The shares that were assigned to it.
    pub shares: u32,
    /// Its shares, as a fraction of those that it and its siblings have together.
    pub share_fraction: f64,
    /// Its billed seconds after decay, including running jobs.
    pub usage: f64,
    /// Its usage, as a fraction of its parent's.
    pub usage_fraction: f64,
    /// Its usage, as a fraction of the whole cluster's.
    pub cluster_fraction: f64,
    /// A user's fairshare factor: 1 for the user who ranks first, falling towards 0.
    pub fairshare: Option<f64>,
    /// The limits on a user's own jobs in this account, whatever their partition and QOS. Those of
    /// the user's profile and exceptions are included only for callers who may see that user.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: LimitAmounts,
}

impl ShareView {
    /// Returns the ratio of shares to usage. Among siblings, the highest ranks first.
    pub fn level_fairshare(&self) -> f64 {
        if self.shares == 0 {
            0.0
        } else {
            self.share_fraction / self.usage_fraction
        }
    }
}

/// Why a job is in its present state, and what its owner can do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub id: JobId,
    pub state: StateName,
    /// Why the job waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    /// The job's situation and its causes, in plain language.
    pub sentences: Vec<String>,
    /// What the owner can do about it.
    pub next_steps: Vec<String>,
    /// What carries out each of those steps, for a program that offers them as buttons.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<StepAction>,
    /// How many waiting jobs are ahead of it. The count stops at 10,000.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jobs_ahead: Option<u64>,
    /// When and where the job is expected to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimate: Option<Estimate>,
    /// Changes to the job, any one of which would let it start now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub would_start_with: Vec<JobChange>,
}

impl Explanation {
    /// Adds a sentence to the explanation.
    pub fn add_sentence(&mut self, sentence: impl Into<String>) {
        self.sentences.push(sentence.into());
    }

    /// Adds something that the owner can do.
    pub fn add_next_step(&mut self, step: impl Into<String>) {
        self.next_steps.push(step.into());
    }

    /// Adds something that the owner can do, with the actions that do it.
    pub fn offer(&mut self, step: String, actions: impl IntoIterator<Item = NextAction>) {
        let position = self.next_steps.len();
        self.next_steps.push(step);
        for action in actions {
            self.actions.push(StepAction {
                step: position,
                action,
            });
        }
    }
}

/// One row of a usage report: the resources that jobs held in a period. Of the fields from `year`
/// to `user`, only those that the report is grouped by are present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReportRow {
    /// The year in the head's time zone, like `2030`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub year: Option<String>,
    /// The month in the head's time zone, like `2030-01`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub month: Option<String>,
    /// The day in the head's time zone, like `2030-01-31`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub day: Option<String>,
    /// Empty for jobs that were pruned before turno kept hours by partition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partition: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<String>,
    /// The sponsor that the users have now. Empty for users who have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sponsor: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// How many jobs ran.
    pub jobs: u64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// The part of `gpu_hours` for which the GPUs' load is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_measured_hours: f64,
    /// The part of `gpu_measured_hours` in which the GPUs had no load.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_idle_hours: f64,
    /// The price of the hours. Absent if no price is configured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
    /// The currency of `cost`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub currency: Option<String>,
}

impl ReportRow {
    /// What a report can be grouped by, in the order of its columns.
    pub const KEYS: [&str; 7] = [
        "year",
        "month",
        "day",
        "partition",
        "account",
        "sponsor",
        "user",
    ];
    /// The grouping of a report that names none.
    pub const DEFAULT_KEYS: &str = "month,account,user";
    /// The decimals of hours in CSV. A spreadsheet adds the rows up, so it gets more than a reader.
    pub const CSV_DECIMALS: usize = 6;

    /// Returns the keys in a list with commas, in the order of their columns.
    pub fn keys_in(list: &str) -> Vec<&'static str> {
        let is_listed = |key: &&str| list.split(',').any(|given| given.trim() == *key);
        Self::KEYS.into_iter().filter(is_listed).collect()
    }

    /// Returns the sum of some rows, which has no keys.
    pub fn sum(rows: &[Self]) -> Self {
        let mut sum = Self::default();
        for row in rows {
            sum.jobs += row.jobs;
            sum.cpu_hours += row.cpu_hours;
            sum.gpu_hours += row.gpu_hours;
            sum.gpu_measured_hours += row.gpu_measured_hours;
            sum.gpu_idle_hours += row.gpu_idle_hours;
            if let Some(cost) = row.cost {
                *sum.cost.get_or_insert(0.0) += cost;
                sum.currency.clone_from(&row.currency);
            }
        }
        sum
    }

    /// Returns the cells that `columns` name, with so many decimals for hours.
    pub fn cells(self, columns: &[&str], format: CsvFormat, decimals: usize) -> Vec<String> {
        let all = [
            ("year", self.year),
            ("month", self.month),
            ("day", self.day),
            ("partition", self.partition),
            ("account", self.account),
            ("sponsor", self.sponsor),
            ("user", self.user),
            ("jobs", Some(self.jobs.to_string())),
            ("cpu_hours", Some(format.number(self.cpu_hours, decimals))),
            ("gpu_hours", Some(format.number(self.gpu_hours, decimals))),
            ("cost", self.cost.map(|cost| format.number(cost, 2))),
            ("currency", self.currency),
        ];
        all.into_iter()
            .filter(|(column, _)| columns.contains(column))
            .map(|(_, cell)| cell.unwrap_or_default())
            .collect()
    }
}
