//! Records which Unix groups people are in.

use std::collections::BTreeSet;

use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::config::Config;
use turno_model::ids::User;
use turno_model::people::Person;

use super::State;

/// The result of looking up some groups for some users.
#[derive(Default)]
pub struct Memberships {
    /// The groups that were looked up.
    pub names: BTreeSet<String>,
    /// Those of them that each user is in.
    pub of_users: Vec<(User, Vec<String>)>,
}

/// Returns the groups that a configuration names.
pub fn groups_of_config(config: &Config) -> impl Iterator<Item = &String> {
    let of_partitions = config
        .partitions
        .iter()
        .flat_map(|partition| &partition.access.allow_groups);
    let defined = config.scheduling.groups.iter().map(|group| &group.name);
    defined.chain(of_partitions)
}

impl State {
    /// Returns the groups that the configuration, a reservation or an announcement names.
    pub fn named_groups(&self) -> BTreeSet<String> {
        let reservations = self.cluster.reservations().iter();
        let announcements = self.announcements().announcements;
        groups_of_config(&self.desk.config)
            .chain(reservations.flat_map(|reservation| &reservation.groups))
            .chain(announcements.iter().flat_map(|it| &it.audience.groups))
            .cloned()
            .collect()
    }

    /// Returns the records that the memberships change. A user who has no record is left out.
    pub fn people_with(&self, memberships: &Memberships) -> Vec<Person> {
        let named = self.named_groups();
        let mut changed = Vec::new();
        for (user, found) in &memberships.of_users {
            let Some(person) = self.policy().person(user) else {
                continue;
            };
            let mut groups = person.groups.clone();
            groups.retain(|group| named.contains(group) && !memberships.names.contains(group));
            groups.extend(found.iter().cloned());
            groups.sort();
            if groups != person.groups {
                changed.push(Person {
                    groups,
                    ..person.clone()
                });
            }
        }
        changed
    }

    /// Stores the memberships, and audits those that give or take a profile or an account.
    pub fn save_memberships(&mut self, memberships: &Memberships) {
        for (user, groups) in &memberships.of_users {
            if !groups.is_empty() && self.policy().mismatch(user).is_none() {
                self.enroll(user);
            }
        }
        let changed = self.people_with(memberships);
        if changed.is_empty() {
            return;
        }

        let snapshot = self.policy().clone();
        for person in &changed {
            let names = |person| Vec::from_iter(snapshot.groups_of(person).map(|it| &*it.name));
            let after = names(Some(person));
            if after != names(snapshot.person_named(&person.name)) {
                let detail = format!("groups={}", after.join(","));
                let event = AuditEvent::new(AuditKind::GroupsChanged, SYSTEM_ACTOR, detail);
                self.record(event.with_user(&person.name));
            }
        }
        self.save_people(changed);
    }
}
