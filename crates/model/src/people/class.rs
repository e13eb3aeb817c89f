//! Classes: groups of students whose sponsor registers them, follows their jobs, and ends their
//! access.
//!
//! [`Class`] is stored as JSON: give a new field a default, and never change or remove a serialised
//! name.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::is_default;

/// A class. It is also the fairshare account of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Class {
    pub name: String,
    /// What the class is about. It is the purpose of the people whom the class registers.
    pub title: String,
    /// The user who manages the class, and may read its jobs.
    pub sponsor: String,
    /// The profile of the people whom the class registers.
    pub profile: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    /// When the class ends, or has ended.
    #[schema(value_type = String, format = DateTime)]
    pub ends: Timestamp,
    pub has_ended: bool,
    /// Each member with the time of joining, or with null while only invited.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub members: BTreeMap<String, Option<Timestamp>>,
}

impl Class {
    /// Returns the class as it is once it has ended, at `now` at the latest.
    pub fn ended_at(&self, now: Timestamp) -> Self {
        Self {
            ends: self.ends.min(now),
            has_ended: true,
            ..self.clone()
        }
    }

    /// Returns when the user joined, if the class still runs and they are a member.
    pub fn joined(&self, user: &str) -> Option<Timestamp> {
        let joined = *self.members.get(user)?;
        joined.filter(|_| !self.has_ended)
    }
}

/// A request to create or change a class. An omitted field stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClassChange {
    /// The name of a new class.
    pub name: Option<String>,
    pub title: Option<String>,
    /// The last day, like `2030-12-31`, or an exact time. A new class needs it.
    pub ends: Option<String>,
    /// The sponsor. Only an admin may name someone else.
    pub sponsor: Option<String>,
    /// The profile. Only an admin may choose it; the default is the policy's `class_profile`.
    pub profile: Option<String>,
}

/// A class, with what its members have used. A member is shown no other members.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ClassView {
    #[serde(flatten)]
    pub class: Class,
    /// Whether the caller may change it.
    pub may_manage: bool,
    /// Its present and former members. They are given only when a single class is requested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub people: Vec<ClassMember>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// A member of a class, with what they have used in it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClassMember {
    pub name: String,
    pub full_name: Option<String>,
    pub email: Option<String>,
    pub standing: MemberStanding,
    pub jobs: u64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

/// How far a member of a class has come.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MemberStanding {
    /// They had access before, and have not yet agreed to join.
    Invited,
    /// They have no Unix account yet.
    NoAccount,
    /// Their account is made, and they have not used it.
    Welcomed,
    Member,
    /// They have left, or the class has ended.
    #[default]
    Former,
}
