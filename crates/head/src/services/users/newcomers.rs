//! The request for access of a newcomer, who has signed in to the portal and has no account.
//!
//! No method here needs a caller. Each takes a credential that the portal has checked, which is the
//! newcomer's mail address or outside identity.

use turno_model::limits::NEWCOMERS_WAITING_MAX;
use turno_model::people::{AccessStatus, Person, PersonChange};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::Credential;
use turno_policy::{PolicySnapshot, people};
use turno_sys::accounts;

use super::Users;
use super::addresses::track_confirmation;
use crate::problems::refused;
use crate::services::shared::unix_users::uid_of;

impl Users {
    /// Makes or changes a newcomer's request, including the name of the account.
    pub async fn request_as_newcomer(
        &self,
        credential: &Credential,
        asked: PersonChange,
    ) -> Result<(), Problem> {
        let outsider = credential.label().to_owned();
        let zone = self.handle.zone.clone();
        let (email, identities) = match credential {
            Credential::Provider(identity) => (
                identity.address.clone().or(asked.email.clone()),
                vec![identity.id.clone()],
            ),
            Credential::Mail(_) | Credential::Cluster(_) => (Some(outsider.clone()), Vec::new()),
        };
        let PersonChange {
            name,
            full_name,
            profile,
            purpose,
            sponsor,
            language,
            ..
        } = asked;
        let asked = PersonChange {
            email,
            full_name,
            profile,
            purpose,
            sponsor,
            language,
            ..PersonChange::default()
        };
        let name = name.filter(|name| is_portable_name(name)).ok_or_else(|| {
            refused(
                "an account's name starts with a letter, and has up to 32 of a to z, digits, \
                 -, _ and .",
            )
        })?;

        let is_system_account = uid_of(&name).is_some_and(|uid| !accounts::is_ordinary(uid));
        self.handle
            .ask(move |state, now| {
                let snapshot = state.policy();
                check_newcomer(snapshot, &outsider, &name, is_system_account)?;
                let before = snapshot.request_of(&outsider).cloned();
                let former_name = before
                    .as_ref()
                    .map(|before| before.name.clone())
                    .filter(|former| *former != name);
                let start = Person {
                    name,
                    identities,
                    status: AccessStatus::Requested,
                    outsider: Some(outsider.clone()),
                    address_given_by: Some(outsider.clone()),
                    ..before.unwrap_or_default()
                };
                let mut person = people::apply(start, &asked, snapshot, &zone).map_err(refused)?;
                check_no_request_by_mail(snapshot, &person, &outsider)?;
                track_confirmation(None, &mut person, &asked, false);
                state.add_access_request(person, former_name, &outsider, now)
            })
            .await?
    }

    /// Withdraws a newcomer's request.
    pub async fn withdraw_as_newcomer(&self, credential: &Credential) -> Result<(), Problem> {
        let outsider = credential.label().to_owned();
        self.handle
            .ask(move |state, _| {
                let request = state.policy().request_of(&outsider);
                let name = request
                    .map(|person| person.name.clone())
                    .unwrap_or_default();
                state.withdraw_access_request(&name, &outsider)
            })
            .await?
    }

    /// Sets the language of the mail about a newcomer's request, if they have made one.
    pub async fn set_newcomers_language(
        &self,
        credential: &Credential,
        language: String,
    ) -> Result<(), Problem> {
        let outsider = credential.label().to_owned();
        self.handle
            .ask(move |state, _| {
                if let Some(request) = state.policy().request_of(&outsider).cloned()
                    && request.status != AccessStatus::Registered
                {
                    state.save_people([Person {
                        language: Some(language),
                        ..request
                    }]);
                }
            })
            .await
    }
}

/// Returns whether any Unix system would accept this as the name of an account.
fn is_portable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= 32
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c))
}

/// Refuses a newcomer whose request was approved or who asks for a name that is taken, or if too
/// many requests wait. `outsider` is their address or outside identity.
fn check_newcomer(
    snapshot: &PolicySnapshot,
    outsider: &str,
    name: &str,
    is_system_account: bool,
) -> Result<(), Problem> {
    let conflict = |cause| Err(ProblemKind::Conflict.with_detail(cause));
    let earlier = snapshot.request_of(outsider);
    // A new name must not shed the sanctions of the old one.
    if let Some(person) = earlier
        && (person.status == AccessStatus::Registered
            || (person.name != name && !person.sanctions.is_empty()))
    {
        return conflict(format!(
            "you have asked for the account {} already; write to the staff",
            person.name
        ));
    }
    let holder = snapshot.person_named(name);
    if is_system_account || holder.is_some_and(|known| known.outsider.as_deref() != Some(outsider))
    {
        return conflict(format!(
            "the name {name} is taken; choose another, or if it is yours run `turno \
             login` on the cluster"
        ));
    }
    let waiting = snapshot
        .people
        .values()
        .filter(|person| person.outsider.is_some() && person.status == AccessStatus::Requested);
    if earlier.is_none() && waiting.count() >= NEWCOMERS_WAITING_MAX {
        return Err(ProblemKind::TooMany
            .with_detail("too many requests wait for an answer; write to the staff"));
    }
    Ok(())
}

/// Refuses a second request of someone who has signed in by mail before, and now in another way.
fn check_no_request_by_mail(
    snapshot: &PolicySnapshot,
    person: &Person,
    outsider: &str,
) -> Result<(), Problem> {
    if let Some(address) = &person.email
        && address != outsider
        && snapshot.request_of(address).is_some_and(Person::is_waiting)
    {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "a request with the address {address} waits already; sign in with a link by mail to see it"
        )));
    }
    Ok(())
}
