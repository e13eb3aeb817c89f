//! Drained nodes, and nodes that are reserved for a time.
//!
//! These types are stored as JSON: give a new field a default, and never change or remove a
//! serialised name.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{NodeName, PartitionName};
use crate::is_default;

/// Why a node takes no new jobs. Its running jobs continue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drain {
    pub reason: String,
    /// Who drained the node.
    pub by: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// Whether turno drained the node because of a fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_automatic: bool,
}

/// A set of nodes, or a part of each, that from `start` to `end` runs only the jobs of the people
/// whom it is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reservation {
    pub name: String,
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    /// When it ends. Without an end, it lasts until it is deleted.
    #[serde(default)]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Timestamp>,
    /// Its nodes. With `all_nodes`, the head fills them in.
    #[serde(default)]
    pub nodes: Vec<NodeName>,
    /// Whether it has every node, including those that join later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_nodes: bool,
    /// The partition to which `all_nodes` is limited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partition: Option<PartitionName>,
    /// How many CPUs it has of each node. By default it has them all, or with `gpus_per_node` the
    /// same fraction as of the GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpus_per_node: Option<u32>,
    /// How many GPUs it has of each node. By default it has them all, or none with `cpus_per_node`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus_per_node: Option<u32>,
    /// How much memory it has of each node. The default is the same fraction as of the CPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_mib_per_node: Option<u64>,
    /// The positions of its GPUs on each node. The head chooses them for `gpus_per_node`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, Vec<u32>>)]
    pub gpu_positions: BTreeMap<NodeName, Vec<u32>>,
    /// The users who may use it. Admins always may.
    #[serde(default)]
    pub users: Vec<String>,
    /// The accounts whose members may use it.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// The Unix groups whose members may use it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// Whether it is for maintenance. Such a reservation may overlap others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: bool,
    /// If set, it repeats after this many days, at the same local time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat_days: Option<u8>,
}

impl Reservation {
    /// Returns whether it has only a part of each node.
    pub fn is_partial(&self) -> bool {
        self.cpus_per_node.is_some() || self.gpus_per_node.is_some()
    }

    /// Returns whether it has begun and not ended.
    pub fn is_active(&self, now: Timestamp) -> bool {
        self.start <= now && self.end.is_none_or(|end| now < end)
    }

    /// Returns its first repetition that has not ended at `moment`, or None if it does not repeat.
    pub fn next_repetition(&self, moment: Timestamp, zone: &TimeZone) -> Option<Self> {
        let period_days = i64::from(self.repeat_days.filter(|days| *days > 0)?);
        let periods_passed = moment.duration_since(self.end?).as_hours() / 24 / period_days;
        (periods_passed.max(1)..)
            .map_while(|count| self.shifted_by_days(count * period_days, zone))
            .find(|repeat| repeat.end > Some(moment))
    }

    /// Returns a copy that is this many days later, at the same local time.
    fn shifted_by_days(&self, days: i64, zone: &TimeZone) -> Option<Self> {
        let days = Span::new().try_days(days).ok()?;
        let shift = |at: Timestamp| {
            let local = at.to_zoned_datetime(zone.clone());
            Some(local.checked_add(days).ok()?.timestamp())
        };
        Some(Self {
            start: shift(self.start)?,
            end: Some(shift(self.end?)?),
            ..self.clone()
        })
    }
}
