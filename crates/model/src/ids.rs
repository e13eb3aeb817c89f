//! The identifiers of jobs, runs, nodes, users and stored content.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::array::Indices;
use crate::macros::serde_as_text;

/// Declares an id that wraps a number.
macro_rules! numeric_id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize,
            Deserialize, ToSchema,
        )]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

numeric_id!(
    /// The number of a pilot. It is never reused.
    PilotId(u64)
);
numeric_id!(
    /// The number of a job. It is never reused.
    JobId(i64)
);
numeric_id!(
    /// The number of a job's run, from 0. It identifies a late report about an earlier run.
    Attempt(u32)
);
numeric_id!(
    /// The number of a Unix account.
    Uid(u32)
);

numeric_id!(
    /// The number of a help desk ticket.
    TicketId(i64)
);

/// Declares a name that is cheap to clone, because its clones share one string.
macro_rules! shared_name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
        )]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl<T: Into<Arc<str>> + AsRef<[u8]>> From<T> for $name {
            fn from(name: T) -> Self {
                Self(name.into())
            }
        }
        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }
        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

shared_name!(
    /// The name of a node.
    NodeName
);
shared_name!(
    /// The name of a partition.
    PartitionName
);

/// A Unix account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct User {
    pub uid: Uid,
    pub name: String,
}

/// What a machine's user database says about an account.
#[derive(Clone, Debug)]
pub struct UserEntry {
    pub uid: Uid,
    /// The id of the primary group.
    pub gid: u32,
    /// The name of the primary group, or its id if it has no name.
    pub group: String,
    pub full_name: String,
}

/// Identifies one of the programs that run inside a job's allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepId {
    /// The submitted script or program. The job ends when it ends.
    Main,
    /// A step that `srun` started inside the job.
    Numbered(u32),
}

impl StepId {
    /// Returns the number of a step that `srun` started.
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Main => None,
            Self::Numbered(number) => Some(number),
        }
    }
}

/// Identifies one execution of one step. A node starts, stops and reports on runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub attempt: Attempt,
    pub step: StepId,
}

/// A job as users name it: `12`, `12_3` or `12_[1-5]`.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSelector {
    pub id: JobId,
    /// The selected tasks of an array. None selects the whole job or array.
    pub tasks: Option<Indices>,
}

impl From<JobId> for JobSelector {
    fn from(id: JobId) -> Self {
        Self { id, tasks: None }
    }
}

impl FromStr for JobSelector {
    type Err = ParseJobSelectorError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = || ParseJobSelectorError(text.to_owned());
        let (id, tasks) = match text.split_once('_') {
            Some((id, tasks)) => (id, Some(tasks.parse().map_err(|_| invalid())?)),
            None => (text, None),
        };
        let id: i64 = id.parse().map_err(|_| invalid())?;
        if id < 0 {
            return Err(invalid());
        }
        Ok(Self {
            id: JobId(id),
            tasks,
        })
    }
}

impl JobSelector {
    /// Parses a list of selectors that are separated by commas.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, ParseJobSelectorError> {
        Self::split_list(text).map(str::parse).collect()
    }

    /// Returns as few selectors as possible that select the same jobs, in order of id. An array
    /// gets several only if one would be too long for a URL.
    pub fn merge(selectors: &[Self]) -> Vec<Self> {
        /// This many indices of six digits take under 4 KiB in a URL.
        const INDICES_MAX: usize = 400;

        let mut by_id: BTreeMap<JobId, Vec<&Self>> = BTreeMap::new();
        for selector in selectors {
            by_id.entry(selector.id).or_default().push(selector);
        }

        let mut merged = Vec::new();
        for (id, group) in by_id {
            let lists: Option<Vec<_>> = group.iter().map(|one| one.tasks.as_ref()).collect();
            let Some(lists) = lists else {
                merged.push(id.into());
                continue;
            };
            let mut indices: Vec<u32> = lists.into_iter().flat_map(Indices::iter).collect();
            indices.sort_unstable();
            indices.dedup();

            let is_short = Indices::from_sorted(&indices).to_string().len() <= 2 * INDICES_MAX;
            let length = if is_short { usize::MAX } else { INDICES_MAX };
            merged.extend(indices.chunks(length).map(|piece| Self {
                id,
                tasks: Some(Indices::from_sorted(piece)),
            }));
        }
        merged
    }

    /// Splits a list at the commas that are outside brackets, as in `7,12_[1,3]`.
    pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
        let mut in_brackets = false;
        let is_separator = move |c| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            c == ',' && !in_brackets
        };
        text.split(is_separator).filter(|item| !item.is_empty())
    }

    /// Returns the path of the job's page in the portal. Several tasks lead to the whole array.
    pub fn page_path(&self) -> String {
        match &self.tasks {
            Some(tasks) if tasks.len() > 1 => format!("/jobs/{}", self.id),
            _ => format!("/jobs/{self}"),
        }
    }
}

impl fmt::Display for JobSelector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.tasks {
            None => write!(f, "{}", self.id),
            Some(tasks) if tasks.len() == 1 => write!(f, "{}_{tasks}", self.id),
            Some(tasks) => write!(f, "{}_[{tasks}]", self.id),
        }
    }
}
serde_as_text!(JobSelector);

/// The error for a text that is not a [`JobSelector`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a job id; write it like 12, or 12_3 for an array's task")]
pub struct ParseJobSelectorError(String);

/// The BLAKE3 hash that identifies a script, a module, an environment or a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(blake3::Hash);

impl Digest {
    /// Hashes the content.
    pub fn of(content: &[u8]) -> Self {
        Self(blake3::hash(content))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Digest {
    type Err = ParseDigestError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| ParseDigestError)
    }
}
serde_as_text!(Digest);

/// The error for a text that is not a [`Digest`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a digest is 64 hexadecimal digits")]
pub struct ParseDigestError;
