//! Adds, imports and changes people's records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_desk::i18n::phrase;
use turno_model::audit::AuditKind;
use turno_model::ids::Uid;
use turno_model::limits::{PEOPLE_MAX, PERSON_ITEMS_MAX};
use turno_model::people::{AccessStatus, Import, Imported, Person, PersonChange, PersonView};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may, people};

use super::addresses::{confirmation_warnings, may_confirm, track_confirmation};
use super::{Edit, Users, check_revision};
use crate::event_loop::state::people::check_people_fit;
use crate::problems::{refuse, refused};
use crate::services::input::Input;
use crate::services::shared::unix_users::uid_of;

/// What an import does with someone who is registered already.
#[derive(Clone, Copy, PartialEq)]
enum KnownPeople {
    Change,
    /// It fails, unless nothing would change.
    Refuse,
}

impl Users {
    /// Registers one person. Someone who is registered already is refused, unless nothing would
    /// change.
    pub async fn add(
        &self,
        caller: &Caller,
        person: impl Input<PersonChange>,
    ) -> Result<PersonView, Problem> {
        authorize(caller, Action::ManagePeople)?;
        let person = person.await?;
        let name = person.name.clone().unwrap_or_default();
        let import = Import {
            people: vec![person],
            dry_run: false,
        };
        self.run_import(caller, import, KnownPeople::Refuse).await?;
        self.show(caller, name).await
    }

    /// Registers or changes many people at once.
    pub async fn import(
        &self,
        caller: &Caller,
        import: impl Input<Import>,
    ) -> Result<Imported, Problem> {
        authorize(caller, Action::ManagePeople)?;
        self.run_import(caller, import.await?, KnownPeople::Change)
            .await
    }

    /// Registers each person, and links the Unix account of their name if there is one.
    async fn run_import(
        &self,
        caller: &Caller,
        import: Import,
        known: KnownPeople,
    ) -> Result<Imported, Problem> {
        let Import {
            people: changes,
            dry_run,
        } = import;
        let caller = caller.clone();
        let zone = self.handle.zone.clone();
        let mut named = BTreeMap::new();
        for change in changes.into_iter().take(PEOPLE_MAX + 1) {
            let name = change
                .name
                .clone()
                .ok_or_else(|| refused("each person needs a name"))?;
            people::check_name(&name).map_err(refused)?;
            if named
                .insert(name.clone(), (uid_of(&name), change))
                .is_some()
            {
                return Err(refused(format!("{name} is listed twice; keep one")));
            }
        }

        self.handle
            .ask(move |state, now| {
                let snapshot = state.policy().clone();
                let mut importer = Importer {
                    snapshot: &snapshot,
                    caller: &caller,
                    zone: &zone,
                    known,
                    now,
                    summary: Imported::default(),
                    changed: Vec::new(),
                };
                for (name, (uid, change)) in named {
                    importer.add(name, uid, &change)?;
                }
                check_people_fit(&snapshot, &importer.changed, now)?;
                if !dry_run {
                    state.register(importer.changed, &caller.user.name, None);
                }
                Ok(importer.summary)
            })
            .await?
    }

    /// Changes a person's record. People may change their own language and `mail_on`; the rest is
    /// for admins.
    pub async fn change(
        &self,
        caller: &Caller,
        name: String,
        change: PersonChange,
        revision: Option<String>,
    ) -> Result<PersonView, Problem> {
        if change.name.is_some() {
            return refuse("a person keeps the name of their Unix account; leave out \"name\"");
        }

        let is_preference = changes_only_preferences(&change);
        let is_self = name == caller.user.name;
        if is_preference {
            authorize(caller, Action::EditPersonSettings { is_self })?;
        } else {
            authorize(caller, Action::ManagePeople)?;
        }

        // Only an admin can link another Unix account of the same name.
        let uid = if may(caller, Action::ManagePeople) {
            uid_of(&name)
        } else {
            None
        };
        let zone = self.handle.zone.clone();
        let user = caller.user.clone();
        let confirms = may_confirm(caller, &name, &self.handle.policy());
        self.update(caller, name, move |state, Edit { name, by, now }| {
            if is_self && state.person(name).is_err() {
                state.enroll(&user);
            }

            let before = state.person(name)?;
            let snapshot = state.policy();
            check_revision(&before, revision.as_deref())?;
            // An admin's change registers someone who was only enrolled.
            let status = if before.status == AccessStatus::Enrolled && !is_preference {
                AccessStatus::Registered
            } else {
                before.status
            };
            let start = Person {
                uid: uid.or(before.uid),
                status,
                ..before.clone()
            };
            let mut person = people::apply(start, &change, snapshot, &zone).map_err(refused)?;
            track_confirmation(Some(&before), &mut person, &change, confirms);
            check_people_fit(snapshot, std::slice::from_ref(&person), now)?;
            state.register(vec![person], by, Some(AuditKind::UserChanged));
            Ok(())
        })
        .await
    }

    /// Lets an outside identity sign in as a user. Needs no caller: the portal calls it for a
    /// browser that has proved both the account and the identity.
    pub async fn link_identity(&self, name: String, identity: String) -> Result<(), Problem> {
        self.handle
            .ask(move |state, now| {
                let person = state
                    .person(&name)
                    .ok()
                    .filter(|person| person.status == AccessStatus::Registered);
                let mut person = person.ok_or_else(|| {
                    refused("only registered users can link a sign-on; ask for access first")
                })?;
                if person.identities.contains(&identity) {
                    person.unconfirmed.retain(|other| *other != identity);
                    state.register(vec![person], &name, Some(AuditKind::UserChanged));
                    return Ok(());
                }
                if person.identities.len().max(person.self_linked.len()) >= PERSON_ITEMS_MAX {
                    return Err(refused(format!(
                        "a person has at most {PERSON_ITEMS_MAX} identities; ask an admin"
                    )));
                }
                person.identities.push(identity.clone());
                person.self_linked.push(identity.clone());
                check_people_fit(state.policy(), std::slice::from_ref(&person), now)?;
                state.register(vec![person], &name, Some(AuditKind::UserChanged));
                state.mail(&name, phrase!("note-linked", identity), "/account");
                Ok(())
            })
            .await?
    }
}

/// Works out the records that an import would write.
struct Importer<'a> {
    snapshot: &'a PolicySnapshot,
    caller: &'a Caller,
    zone: &'a TimeZone,
    known: KnownPeople,
    now: Timestamp,
    summary: Imported,
    changed: Vec<Person>,
}

impl Importer<'_> {
    /// Adds one person. `uid` is that of the Unix account of their name, if there is one.
    fn add(
        &mut self,
        name: String,
        uid: Option<Uid>,
        change: &PersonChange,
    ) -> Result<(), Problem> {
        let before = self.snapshot.person_named(&name);
        let base = self.base_record(&name, uid)?;
        let mut person = people::apply(base, change, self.snapshot, self.zone)
            .map_err(|cause| refused(format!("{name}: {cause}")))?;
        if self.known == KnownPeople::Refuse
            && let Some(before) = before
            && before.status == AccessStatus::Registered
        {
            let with_old_uid = Person {
                uid: before.uid,
                ..person.clone()
            };
            if *before != with_old_uid {
                return Err(ProblemKind::Conflict.with_detail(format!(
                    "{name} is registered already; choose another name, or change that person \
                     with `turno user set {name}`"
                )));
            }
        }

        let confirms = may_confirm(self.caller, &name, self.snapshot);
        track_confirmation(before, &mut person, change, confirms);

        let warnings = &mut self.summary.warnings;
        warnings.extend(confirmation_warnings(&person));
        if uid.is_none() {
            warnings.push(format!(
                "{name} has no Unix account yet; one of that name is linked at its first job"
            ));
        }

        if person.has_expired(self.now) {
            warnings.push(format!("the last day of {name} is past"));
        }

        match before {
            Some(before) if *before == person => self.summary.unchanged += 1,
            Some(before) if before.status == AccessStatus::Registered => {
                self.summary.changed.push(name)
            }
            _ => self.summary.added.push(name),
        }

        if before != Some(&person) {
            self.changed.push(person);
        }
        Ok(())
    }

    /// Returns the registered record to which the import's change is applied.
    fn base_record(&mut self, name: &str, uid: Option<Uid>) -> Result<Person, Problem> {
        let mut base = self
            .snapshot
            .person_named(name)
            .cloned()
            .unwrap_or_default();
        if base.uid.zip(uid).is_some_and(|(old, new)| old != new) {
            return refuse(format!(
                "{name} has another uid than before; if it is the same person, run `turno user \
                 set {name}` first"
            ));
        }

        match base.status {
            AccessStatus::Requested | AccessStatus::Confirmed => {
                return Err(ProblemKind::Conflict.with_detail(format!(
                    "a request of {name} waits; answer it with `turno user approve {name}` or \
                     `decline` first"
                )));
            }

            // What was asked for and declined is not taken over.
            AccessStatus::Declined => {
                self.summary
                    .warnings
                    .push(format!("a request of {name} was declined before"));
                base = Person {
                    profile: None,
                    purpose: None,
                    sponsor: None,
                    email: None,
                    ..base.without_unverified_data()
                };
            }
            _ => {}
        }
        Ok(Person {
            name: name.to_owned(),
            status: AccessStatus::Registered,
            uid: uid.or(base.uid),
            ..base
        })
    }
}

/// Returns whether a change touches only what people may set for themselves.
fn changes_only_preferences(change: &PersonChange) -> bool {
    let other_fields = PersonChange {
        language: None,
        mail_on: None,
        ..change.clone()
    };
    other_fields == PersonChange::default()
}
