//! Registers Slurm's users. A later run applies only what has changed in Slurm, so that it undoes
//! nothing that an admin has set in turno.

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::limits::PEOPLE_MAX;
use turno_model::people::{AccessStatus, Person, Role};
use turno_model::text;
use turno_policy::people::describe_change;
use turno_store::{Store, Table, Transaction};
use turno_sys::accounts;

use super::ledger::Ledger;
use crate::convert::Member;
use crate::{Conversion, Notes, Result};

/// Each changed record, after the one that it replaces.
pub struct Changes(Vec<(Option<Person>, Person)>);

impl Changes {
    /// Compares Slurm's users with the stored ones, and updates the ledger.
    pub async fn find(
        store: &Store,
        conversion: &mut Conversion,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let Conversion { members, notes, .. } = conversion;
        let stored: HashMap<String, Person> =
            HashMap::from_iter(store.records(Table::People).await?);
        let mut room = PEOPLE_MAX.saturating_sub(stored.len());
        let mut earlier = std::mem::take(&mut ledger.members);

        let mut changes = Vec::new();
        for member in members {
            let before = stored.get(&member.name);
            if before.is_none() && room == 0 {
                let explanation = format!("A cluster has at most {PEOPLE_MAX} users.");
                notes.not_carried(format!("user {}", member.name), explanation);
                continue;
            }
            room -= usize::from(before.is_none());

            let known = earlier.remove(&member.name);
            let Some(after) = updated(before, known, member, notes) else {
                continue;
            };
            ledger.members.insert(member.name.clone(), member.clone());
            if before != Some(&after) {
                changes.push((before.cloned(), after));
            }
        }
        explain_removed(&earlier, notes);
        ledger.members.extend(earlier);
        Ok(Self(changes))
    }

    pub fn added_count(&self) -> u64 {
        self.0.iter().filter(|(before, _)| before.is_none()).count() as u64
    }

    /// Stores the records, and returns their audit events.
    pub async fn save(
        self,
        transaction: &mut Transaction,
        actor: &str,
        zone: &TimeZone,
    ) -> Result<Vec<AuditEvent>> {
        let mut events = Vec::new();
        for (before, after) in self.0 {
            transaction
                .save_record(Table::People, &after.name, Some(&after))
                .await?;
            let kind = match before {
                Some(_) => AuditKind::UserChanged,
                None => AuditKind::UserAdded,
            };
            let detail = describe_change(before.as_ref(), &after, zone);
            events.push(AuditEvent::new(kind, actor, detail).with_user(&after.name));
        }
        Ok(events)
    }
}

/// Returns a user's record with Slurm's changes, or `None` if it must be left alone. `known` is
/// what Slurm said in the previous run.
fn updated(
    before: Option<&Person>,
    known: Option<Member>,
    member: &Member,
    notes: &mut Notes,
) -> Option<Person> {
    let subject = format!("user {}", member.name);
    let account = accounts::entry_of(&member.name);
    let uid = account.as_ref().map(|account| account.uid);
    if uid.is_none() {
        notes.changed(
            &subject,
            "This machine has no Unix account of this name. The user is registered, and can work \
             once there is one.",
        );
    }

    let mut person = before.cloned().unwrap_or_default();
    if known.is_none() {
        let is_same_person = person.uid.is_none() || uid.is_none() || person.uid == uid;
        let is_undecided = person.is_waiting() || person.status == AccessStatus::Declined;
        if !is_same_person || is_undecided || person.outsider.is_some() {
            notes.not_carried(
                subject,
                "turno has a request for access or another uid under this name. Look at it with \
                 `turno user show`.",
            );
            return None;
        }
        person.name.clone_from(&member.name);
        person.status = AccessStatus::Registered;
        person.uid = person.uid.or(uid);
        let full_name = account.map(|account| text::one_line(&account.full_name));
        person.full_name = person
            .full_name
            .or(full_name.filter(|name| !name.is_empty()));
    }

    let known = known.unwrap_or_default();
    if member.shares != known.shares {
        person.shares = member.shares;
    }
    if member.profile != known.profile {
        person.profile.clone_from(&member.profile);
    }
    if known.is_admin && !member.is_admin {
        person.roles.retain(|role| *role != Role::Admin);
    }
    if member.is_admin && !known.is_admin && !person.roles.contains(&Role::Admin) {
        // Only the head can give a role to someone who may have tokens, since it revokes those.
        if before.is_none() && uid.is_some() {
            person.roles.push(Role::Admin);
        } else {
            notes.not_carried(
                format!("AdminLevel=Administrator ({subject})"),
                "The user has no Unix account, or was known to turno before. Give the role admin \
                 with `turno user set`.",
            );
        }
    }
    Some(person)
}

fn explain_removed(removed: &BTreeMap<String, Member>, notes: &mut Notes) {
    for name in removed.keys() {
        notes.changed(
            format!("user {name}, who is no longer in Slurm"),
            "An earlier run registered this user, and that stays. To end their access, set an \
             expiry with `turno user set`.",
        );
    }
}
