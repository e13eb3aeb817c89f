//! Changes to people's records: enrollment, registration and measured disk use.

use std::sync::Arc;

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::ids::User;
use turno_model::limits::PEOPLE_MAX;
use turno_model::people::{AccessStatus, DiskUse, Person};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::{PolicySnapshot, people};
use turno_slurm::time;

use super::State;
use crate::problems::refused;

/// Refuses changed records that conflict with each other or with anyone else's, or that are too
/// many.
pub fn check_people_fit(
    snapshot: &PolicySnapshot,
    changed: &[Person],
    now: Timestamp,
) -> Result<(), Problem> {
    let mut after = snapshot.clone();
    after.people.extend(
        changed
            .iter()
            .map(|person| (person.name.clone(), Arc::new(person.clone()))),
    );
    if after.people.len() > PEOPLE_MAX.max(snapshot.people.len()) {
        return Err(
            ProblemKind::TooMany.with_detail(format!("a cluster has at most {PEOPLE_MAX} users"))
        );
    }
    people::check_links(changed, snapshot, &after, now).map_err(refused)
}

impl State {
    /// Returns a copy of a person's record.
    pub fn person(&self, name: &str) -> Result<Person, Problem> {
        let missing = || {
            ProblemKind::NotFound.with_detail(format!(
                "there is no user {:?}; `turno user list` shows them",
                text::shorten(name, 80)
            ))
        };
        self.policy()
            .person_named(name)
            .cloned()
            .ok_or_else(missing)
    }

    /// Returns a person's record, or a new one for a Unix account that has run no job yet.
    pub fn person_or_account(&self, name: &str, account: Option<&User>) -> Result<Person, Problem> {
        let stranger = account.map(|user| Person {
            name: name.to_owned(),
            uid: Some(user.uid),
            ..Person::default()
        });
        self.person(name).or_else(|missing| stranger.ok_or(missing))
    }

    /// Creates or links a user's record, at their first job or the first since their Unix account
    /// was made.
    pub fn enroll(&mut self, user: &User) {
        let snapshot = self.policy();
        let known = snapshot.person_named(&user.name);
        if known.is_some_and(|person| person.uid == Some(user.uid))
            || (known.is_none() && snapshot.people.len() >= PEOPLE_MAX)
        {
            return;
        }

        let person = Person {
            name: user.name.clone(),
            uid: Some(user.uid),
            ..snapshot.person(user).cloned().unwrap_or_default()
        };
        self.record(
            AuditEvent::new(AuditKind::Enrolled, &user.name, format!("uid={}", user.uid))
                .with_user(&user.name),
        );
        self.save_people([person]);
    }

    /// Saves and audits changed records. Without `kind`, each is audited as added or changed.
    pub fn register(&mut self, mut changed: Vec<Person>, by: &str, kind: Option<AuditKind>) {
        changed.retain(|person| self.policy().person_named(&person.name) != Some(person));
        for person in &mut changed {
            let before = self.policy().person_named(&person.name);
            // A login node may have made this person's tokens and links, and must not gain the
            // role.
            let gains_role = person
                .roles
                .iter()
                .any(|role| before.is_none_or(|before| !before.roles.contains(role)));
            if gains_role {
                let unvetted = std::mem::take(&mut person.self_linked);
                person
                    .identities
                    .retain(|identity| !unvetted.contains(identity));
                person
                    .unconfirmed
                    .retain(|identity| !unvetted.contains(identity));
            }

            let default_kind =
                if before.is_some_and(|before| before.status == AccessStatus::Registered) {
                    AuditKind::UserChanged
                } else {
                    AuditKind::UserAdded
                };
            let event = AuditEvent::new(
                kind.clone().unwrap_or(default_kind),
                by,
                people::describe_change(before, person, self.cluster.zone()),
            );
            if let Some(before) = before.cloned() {
                self.announce_addresses(&before, person, by);
            }

            if gains_role {
                self.governance.changes.signed_out.push(person.name.clone());
            }
            self.record(event.with_user(&person.name));
        }
        self.save_people(changed);
    }

    /// Mails the person's old address if the change replaces it or adds another.
    fn announce_addresses(&mut self, before: &Person, after: &Person, by: &str) {
        let Some(old) = &before.email else {
            return;
        };
        if before.status != AccessStatus::Registered {
            return;
        }

        // Linking a sign-on has a mail of its own.
        let is_new = |address: &&String| {
            !before.addresses().any(|known| known == *address)
                && !after.self_linked.contains(address)
        };
        if before.email == after.email && !after.addresses().any(|address| is_new(&address)) {
            return;
        }

        let addresses: Vec<&str> = after.addresses().map(String::as_str).collect();
        let addresses = if addresses.is_empty() {
            "-".to_owned()
        } else {
            addresses.join(", ")
        };
        self.mail_to(
            &after.name,
            old,
            phrase!("note-address", name = after.name, by, addresses),
        );
    }

    /// Stores a measurement of a person's disk use, and warns them when they first go over a limit.
    pub fn record_disk_use(
        &mut self,
        name: &str,
        found: DiskUse,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let mut person = self.person(name)?;
        let snapshot = self.policy().clone();
        let warned = person
            .disk
            .replace(found.clone())
            .and_then(|earlier| earlier.over_since);
        let excess = snapshot
            .disk_excesses(snapshot.subject_of(&person), now)
            .next()
            .map(|(rule, violation)| (rule.grace_s, violation));
        let over_since = excess.as_ref().map(|_| warned.unwrap_or(now));
        if warned.is_none()
            && let Some((grace_s, violation)) = excess
        {
            self.record(
                AuditEvent::new(AuditKind::DiskWarning, SYSTEM_ACTOR, &violation.message)
                    .with_user(name)
                    .with_rule(violation.rule),
            );
            self.mail(
                name,
                phrase!(
                    "note-disk",
                    breach = violation.message,
                    time = time::long(grace_s)
                ),
                "/usage",
            );
        }

        self.save_people([Person {
            disk: Some(DiskUse {
                measured: now,
                over_since,
                ..found
            }),
            ..person
        }]);
        Ok(())
    }
}
