//! Selecting jobs in order to list, cancel or signal them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::JobSelector;
use crate::job::{Job, StateName};
use crate::scheduling::DEFAULT_QOS;

/// Selects the jobs that match every list. An empty list matches all jobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobFilter {
    /// Job ids, like `"12"`, `"12_3"` or `"12_[1-5]"`.
    #[schema(value_type = Vec<String>)]
    pub ids: Vec<JobSelector>,
    /// The owners, by name or uid.
    pub users: Vec<String>,
    pub names: Vec<String>,
    /// A text that the name must contain, in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_part: Option<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub nodes: Vec<String>,
    pub states: Vec<StateName>,
    pub qos: Vec<String>,
    pub reservations: Vec<String>,
}

impl JobFilter {
    /// Returns the number of items in all lists together.
    pub fn item_count(&self) -> usize {
        let text_lists = [
            &self.users,
            &self.names,
            &self.partitions,
            &self.accounts,
            &self.nodes,
            &self.qos,
            &self.reservations,
        ];
        let texts: usize = text_lists.iter().map(|list| list.len()).sum();
        self.ids.len() + self.states.len() + texts + self.name_part.iter().len()
    }

    /// Returns whether the filter selects this job.
    pub fn matches(&self, job: &Job) -> bool {
        fn is_empty_or_any<T>(list: &[T], is_match: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(is_match)
        }
        let spec = &job.spec;
        is_empty_or_any(&self.states, |state| *state == job.state_name())
            && is_empty_or_any(&self.users, |user| {
                *user == spec.owner.name || user.parse() == Ok(spec.owner.uid.0)
            })
            && is_empty_or_any(&self.names, |name| *name == spec.name)
            && is_empty_or_any(self.name_part.as_slice(), |part| {
                spec.name.to_lowercase().contains(&part.to_lowercase())
            })
            && is_empty_or_any(&self.accounts, |account| Some(account) == job.account())
            && is_empty_or_any(&self.qos, |name| {
                name == spec.qos.as_deref().unwrap_or(DEFAULT_QOS)
            })
            && is_empty_or_any(&self.reservations, |name| {
                Some(name) == spec.reservation.as_ref()
            })
            && is_empty_or_any(&self.partitions, |name| {
                job.partitions()
                    .iter()
                    .any(|partition| **partition == **name)
            })
            && is_empty_or_any(&self.nodes, |name| job.nodes().any(|node| **node == **name))
            && is_empty_or_any(&self.ids, |selector| job.is_selected_by(selector))
    }
}

/// A request to cancel or signal the unfinished jobs that a filter selects. If the filter has no
/// `ids` or `users`, only an admin's request affects other users' jobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancellation {
    pub filter: JobFilter,
    /// The number of a signal to send instead of cancelling.
    #[serde(default)]
    pub signal: Option<u8>,
    #[serde(default)]
    pub reach: SignalScope,
    /// The number of the only step that gets the signal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
}

/// Which of a job's processes get a signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Reach)]
pub enum SignalScope {
    /// The steps that `srun` started, and WASI guests.
    #[default]
    Steps,
    /// The batch script's own process.
    Script,
    /// All of the job's processes.
    Everything,
}
