//! Reads and changes the policy, the people and the accounts, and passes each new snapshot to the
//! scheduler.

use std::collections::BTreeSet;
use std::sync::Arc;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::PartitionConfig;
use turno_model::link::ToWorker;
use turno_model::people::Person;
use turno_model::policy::{Policy, PolicyFiles};
use turno_model::scheduling::DEFAULT_QOS;
use turno_policy::PolicySnapshot;

use super::State;
use super::links::Outgoing;

impl State {
    /// Returns the policy in force, with its people and accounts, including uncommitted changes.
    pub fn policy(&self) -> &Arc<PolicySnapshot> {
        &self.policy
    }

    /// Puts a policy in force, audits that, and sends its signatures to the workers. Returns false
    /// if it is in force already.
    pub fn put_policy_in_force(&mut self, policy: Policy, files: PolicyFiles, by: &str) -> bool {
        let before = &self.policy().policy.version;
        if policy.version == *before {
            return false;
        }
        let mut detail = format!("{}, version {}", policy.name, policy.version);
        if !before.is_empty() {
            detail += &format!(", in place of {before}");
        }
        self.record(AuditEvent::new(AuditKind::PolicyChanged, by, detail));

        Arc::make_mut(&mut self.policy).policy = Arc::new(policy);
        self.cluster.set_policy(self.policy.clone());
        self.governance.changes.policy = Some(files);
        for link in self.links.values() {
            _ = link.outgoing.send(self.signatures_message());
        }
        true
    }

    /// Adds or replaces people's records. Each call copies the map of people once.
    pub fn save_people(&mut self, people: impl IntoIterator<Item = Person>) {
        let mut shares_changed = false;
        for person in people {
            shares_changed |= match self.policy().person_named(&person.name) {
                Some(before) => {
                    before.accounts != person.accounts
                        || before.shares != person.shares
                        || before.groups != person.groups
                }
                None => !person.accounts.is_empty() || person.shares.is_some(),
            };
            self.governance.changes.people.insert(person.name.clone());
            Arc::make_mut(&mut self.policy)
                .people
                .insert(person.name.clone(), Arc::new(person));
        }

        if shares_changed {
            self.refresh_accounts();
        } else {
            self.cluster.set_policy(self.policy.clone());
        }
    }

    /// Deletes the record of somebody who has only asked for access.
    pub(super) fn remove_person(&mut self, name: &str) {
        self.governance.changes.people.insert(name.to_owned());
        Arc::make_mut(&mut self.policy).people.remove(name);
        self.refresh_accounts();
    }

    /// Rebuilds the scheduler's account tree after a change of accounts or their members.
    pub(super) fn refresh_accounts(&mut self) {
        let scheduling = self.governance.scheduling(self.policy());
        Arc::make_mut(&mut self.policy).scheduling = Arc::new(scheduling);
        self.cluster.set_policy(self.policy.clone());
    }

    /// Returns the message that tells a worker which signatures to look for.
    pub fn signatures_message(&self) -> Outgoing {
        Outgoing::Message(ToWorker::SetSignatures(
            self.policy().policy.signatures.clone(),
        ))
    }
}

/// Returns warnings about names that a policy uses and this cluster lacks. They are probably
/// typos.
pub fn policy_warnings(
    policy: &Policy,
    snapshot: &PolicySnapshot,
    partitions: &[PartitionConfig],
) -> Vec<String> {
    let mut warnings = BTreeSet::new();
    for rule in &policy.rules {
        let named = rule
            .partitions
            .iter()
            .chain(rule.allowed_partitions.iter().flatten());
        let partitions = named
            .filter(|name| partitions.iter().all(|known| *known.name != ***name))
            .map(|name| ("partition", name));
        let accounts = rule
            .accounts
            .iter()
            .filter(|name| snapshot.scheduling.account(name).is_none())
            .map(|name| ("account", name));
        let qos = rule.qos.iter().filter(|name| {
            *name != DEFAULT_QOS
                && snapshot
                    .scheduling
                    .qos
                    .iter()
                    .all(|known| known.name != **name)
        });
        let all = partitions
            .chain(accounts)
            .chain(qos.map(|name| ("QOS", name)));
        warnings.extend(all.map(|(kind, name)| {
            format!(
                "the rule {} names the {kind} {name}, which this cluster lacks",
                rule.id
            )
        }));
    }

    let dropped = snapshot
        .people
        .values()
        .filter_map(|person| person.profile.as_ref())
        .filter(|profile| !policy.profiles.contains_key(*profile));
    warnings.extend(dropped.map(|profile| {
        format!(
            "some users have the profile {profile}, which the policy lacks; they get its \
                 default_profile, if any"
        )
    }));
    warnings.into_iter().collect()
}
