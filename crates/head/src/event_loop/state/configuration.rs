//! Puts another configuration in force, and opens and closes partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turno_config::changes::{self, Settings};
use turno_desk::i18n::phrase;
use turno_desk::tickets::DeskContext;
use turno_desk::webhook;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::{Config, PartitionConfig, PartitionState, Reconfigured, StrandedJob};
use turno_model::policy::{Policy, PolicyFiles};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::scheduling::{DEFAULT_QOS, ROOT_ACCOUNT};
use turno_model::text;
use turno_policy::PolicySnapshot;
use turno_sched::NewLayout;

use super::State;
use super::groups::Memberships;
use crate::problems::refuse;
use crate::startup::describe_jobs_by_node;

/// The name under which the [`PartitionStates`] are stored.
pub const PARTITION_STATES_MEMO: &str = "partition states";
/// The name under which the settings in force are stored, without those that may be secret.
pub const SETTINGS_MEMO: &str = "settings";

/// How many stranded jobs an answer lists.
const STRANDED_LISTED_MAX: usize = 1000;
/// How many stranded jobs a mail explains.
const STRANDED_MAILED_MAX: usize = 20;

/// The states that admins have set by command, by partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartitionStates(BTreeMap<String, StateOverride>);

#[derive(Clone, Serialize, Deserialize)]
struct StateOverride {
    state: PartitionState,
    /// What the file said at the time. Once it says something else, the file counts again.
    configured: PartitionState,
}

impl PartitionStates {
    /// Returns the configuration's partitions with these states, and forgets the outdated ones.
    pub(super) fn apply(&mut self, config: &Config) -> Vec<PartitionConfig> {
        self.0.retain(|name, set| {
            let partition = config.partition(name);
            partition.is_some_and(|partition| partition.state == set.configured)
        });
        let mut partitions = config.partitions.clone();
        for partition in &mut partitions {
            if let Some(set) = self.0.get(&*partition.name) {
                partition.state = set.state;
            }
        }
        partitions
    }
}

/// A configuration and its policy, read and checked, with the groups that it names.
pub struct NewConfiguration {
    pub desk: Arc<DeskContext>,
    pub policy: Policy,
    pub policy_files: PolicyFiles,
    pub memberships: Memberships,
}

impl State {
    /// Puts a configuration in force, or with `dry_run` only says what that would do.
    pub fn reconfigure(
        &mut self,
        new: NewConfiguration,
        by: &str,
        dry_run: bool,
        now: Timestamp,
    ) -> Result<Reconfigured, Problem> {
        let config = new.desk.config.clone();
        let mut states = self.governance.partition_states.clone();
        let partitions = states.apply(&config);
        let joined = self.joined_nodes().iter().filter_map(|(name, record)| {
            Some((name.clone(), (record.size?, record.partitions.clone())))
        });
        let layout = NewLayout {
            nodes: &config.nodes,
            partitions: &partitions,
            joined: joined.collect(),
        };
        let busy = self.cluster.busy_nodes_dropped_by(&layout);
        if !busy.is_empty() {
            return refuse(format!(
                "the configuration drops nodes that have running jobs: {}; drain them first",
                describe_jobs_by_node(&busy)
            ));
        }

        let snapshot = self.snapshot_under(&new);
        let stranded = self.cluster.stranded_by(&layout, &snapshot, now);
        let changes = changes::describe(&self.desk.config.written, &config.written);
        let mut answer = Reconfigured {
            changes: changes.clone(),
            stranded: stranded.iter().take(STRANDED_LISTED_MAX).cloned().collect(),
            stranded_count: stranded.len(),
            warnings: super::policy::policy_warnings(&new.policy, &snapshot, &partitions),
            ..Reconfigured::default()
        };
        answer.warnings.extend(unknown_names(&config, &snapshot));
        let old_default = default_partition(&self.desk.config);
        let new_default = default_partition(&config);
        if new_default != old_default {
            let change = format!("the default partition: {old_default} -> {new_default}");
            answer.changes.push(change);
        }
        let old_version = &self.policy().policy.version;
        if new.policy.version != *old_version {
            let change = format!(
                "the policy: version {old_version} -> {}",
                new.policy.version
            );
            answer.changes.push(change);
        }
        if dry_run {
            return Ok(answer);
        }

        self.governance.configured = config.scheduling.clone();
        self.governance.partition_states = states;
        self.desk = new.desk;
        self.cluster.notify_all = webhook::any_wants(&config, "job");
        self.cluster.reconfigure(&layout, now);
        self.put_policy_in_force(new.policy, new.policy_files, by);
        self.refresh_accounts();
        self.save_memberships(&new.memberships);
        self.record_configuration(&changes, &stranded, by);
        Ok(answer)
    }

    /// Returns the policy, the people and the accounts as they would be under a configuration.
    fn snapshot_under(&self, new: &NewConfiguration) -> PolicySnapshot {
        let mut snapshot = PolicySnapshot::clone(self.policy());
        snapshot.policy = Arc::new(new.policy.clone());
        for person in self.people_with(&new.memberships) {
            snapshot.people.insert(person.name.clone(), person.into());
        }
        let configured = &new.desk.config.scheduling;
        snapshot.scheduling = Arc::new(self.governance.scheduling_under(configured, &snapshot));
        snapshot
    }

    /// Treats what was edited while the head was stopped as a change of the configuration.
    /// `last` is what was in force before, if that was stored.
    pub fn note_configuration_at_start(
        &mut self,
        last: Option<Settings>,
        by: &str,
        now: Timestamp,
    ) {
        let present = changes::without_secrets(&self.desk.config.written);
        let Some(last) = last else {
            return self.store_configuration();
        };
        if last != present {
            let stranded = self.cluster.stranded_jobs(now);
            self.record_configuration(&changes::describe(&last, &present), &stranded, by);
        }
    }

    /// Audits a change of the configuration, and tells the owners of the jobs that it strands.
    fn record_configuration(&mut self, changes: &[String], stranded: &[StrandedJob], by: &str) {
        if !changes.is_empty() {
            let mut detail = changes.join("; ");
            if !stranded.is_empty() {
                let jobs: Vec<_> = stranded.iter().map(|it| &it.job).collect();
                detail = format!("strands the jobs {}; {detail}", text::truncated_list(&jobs));
            }
            self.record(AuditEvent::new(AuditKind::ConfigurationChanged, by, detail));
        }
        self.tell_owners_of(stranded);
        self.store_configuration();
    }

    /// Mails each owner once about their jobs that can no longer start.
    pub fn tell_owners_of(&mut self, stranded: &[StrandedJob]) {
        let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for job in stranded {
            by_owner.entry(&job.user).or_default().push(job);
        }
        for (owner, jobs) in by_owner {
            let translator = self.desk.composer.translator_for(self.policy(), owner);
            let lines: Vec<_> = jobs
                .iter()
                .take(STRANDED_MAILED_MAX)
                .map(|it| format!("{}: {}", it.job, translator.cause(&it.cause)))
                .collect();
            let text = phrase!("note-stranded", count = jobs.len(), jobs = lines.join("\n"));
            self.mail(owner, text, "/jobs");
        }
    }

    fn store_configuration(&mut self) {
        let settings = changes::without_secrets(&self.desk.config.written);
        let states = serde_json::json!(self.governance.partition_states);
        let memos = &mut self.governance.changes.memos;
        memos.insert(SETTINGS_MEMO, serde_json::json!(settings));
        memos.insert(PARTITION_STATES_MEMO, states);
    }

    /// Opens, closes or drains a partition, until that is done again or its `state` is edited.
    pub fn set_partition_state(
        &mut self,
        name: &str,
        state: PartitionState,
        by: &str,
    ) -> Result<(), Problem> {
        let Some(partition) = self.desk.config.partition(name) else {
            return Err(ProblemKind::NotFound.with_detail(format!(
                "there is no partition {:?}; `sinfo` lists them",
                text::shorten(name, 80)
            )));
        };
        let configured = partition.state;
        let states = &mut self.governance.partition_states.0;
        states.insert(name.to_owned(), StateOverride { state, configured });
        self.cluster.set_partition_state(name, state);
        self.store_configuration();
        let detail = format!("{name}: {state}");
        self.record(AuditEvent::new(AuditKind::PartitionChanged, by, detail));
        Ok(())
    }
}

/// Returns the name of the default partition. It can change without an edit of `default`.
fn default_partition(config: &Config) -> &str {
    let default = config.partitions.iter().find(|partition| partition.default);
    default.map_or("", |partition| &partition.name)
}

/// Returns warnings about the accounts, QOS and profiles that the configuration names and the
/// cluster lacks. They are probably typos.
pub fn unknown_names(config: &Config, snapshot: &PolicySnapshot) -> Vec<String> {
    let settings = &snapshot.scheduling;
    let access = || config.partitions.iter().map(|partition| &partition.access);
    let accounts = access()
        .flat_map(|access| access.allow_accounts.iter().chain(&access.deny_accounts))
        .chain(settings.groups.iter().flat_map(|group| &group.account))
        .filter(|name| *name != ROOT_ACCOUNT && settings.account(name).is_none())
        .map(|name| ("account", name));
    let qos = access()
        .flat_map(|access| access.allow_qos.iter().chain(&access.deny_qos))
        .filter(|name| *name != DEFAULT_QOS && settings.qos.iter().all(|it| it.name != **name))
        .map(|name| ("QOS", name));
    let profiles = settings
        .groups
        .iter()
        .flat_map(|group| &group.profile)
        .filter(|name| !snapshot.policy.profiles.contains_key(*name))
        .map(|name| ("profile", name));
    let unknown = BTreeSet::from_iter(accounts.chain(qos).chain(profiles));
    unknown
        .into_iter()
        .map(|(kind, name)| {
            format!("the configuration names the {kind} {name}, which this cluster lacks")
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_value::<PartitionStates>(recorded, "partition-states");
    }
}
