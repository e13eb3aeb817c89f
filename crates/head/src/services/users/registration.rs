//! Changes people's records.

use turno_desk::i18n::phrase;
use turno_model::audit::AuditKind;
use turno_model::limits::PERSON_ITEMS_MAX;
use turno_model::people::{AccessStatus, Person, PersonChange, PersonView};
use turno_model::problem::Problem;
use turno_policy::{Action, Caller, authorize, may, people};

use super::addresses::{may_confirm, track_confirmation};
use super::{Edit, Users, check_revision};
use crate::event_loop::state::people::check_people_fit;
use crate::problems::{refuse, refused};
use crate::services::shared::unix_users::uid_of;

impl Users {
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

/// Returns whether a change touches only what people may set for themselves.
fn changes_only_preferences(change: &PersonChange) -> bool {
    let other_fields = PersonChange {
        language: None,
        mail_on: None,
        ..change.clone()
    };
    other_fields == PersonChange::default()
}
