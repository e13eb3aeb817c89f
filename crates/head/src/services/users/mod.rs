//! People and their accounts: registration, requests for access, sanctions and exceptions.
//!
//! A method that changes a person returns their new record, as the caller may see it.
pub mod access_requests;
mod addresses;
mod classes;
mod import;
mod newcomers;
mod publications;
mod registration;
mod sanctions;
mod unix_accounts;
mod welcome;

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use tokio::task::JoinSet;
use turno_model::people::{AccessStatus, AccountRecord, Person, PersonView, SanctionKind};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, PolicySnapshot, Subject, authorize, may};

use self::addresses::confirmation_warnings;
use super::input::Input;
use super::shared::Dependencies;
use super::shared::disk_meter::DiskMeter;
use super::shared::group_directory::GroupDirectory;
use super::shared::mail_failures::mail_failure_warning;
use super::shared::unix_users::uid_of;
use super::shared::usage_reports::UsageReports;
use crate::event_loop::{Handle, State};

/// The service for people and accounts.
pub struct Users {
    handle: Handle,
    disk_meter: DiskMeter,
    groups: GroupDirectory,
    reports: UsageReports,
    portal_url: Arc<OnceLock<String>>,
    /// Held while accounts are made and people are welcomed, so that neither happens twice.
    provisioning: tokio::sync::Mutex<()>,
}

impl Users {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            disk_meter: dependencies.disk_meter.clone(),
            groups: dependencies.groups.clone(),
            reports: dependencies.reports.clone(),
            portal_url: dependencies.portal_url.clone(),
            provisioning: Default::default(),
        }
    }

    pub(super) fn start(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        tasks.spawn(self.clone().follow_up_forever());
        tasks.spawn(self.disk_meter.clone().run());
    }

    /// Notes that the caller uses their account, and brings their Unix groups up to date.
    pub async fn note_request(&self, caller: &Caller) {
        self.claim_account(caller).await;
        self.groups.refresh(&caller.user).await;
    }

    /// Returns the people whom the caller may see.
    pub fn list(&self, caller: &Caller) -> Vec<PersonView> {
        let snapshot = self.handle.policy();
        let now = Timestamp::now();
        let visible = snapshot
            .people
            .values()
            .filter(|person| may(caller, see_person(caller, &person.name, Some(person))));
        visible
            .map(|person| person_view(person, &snapshot, now))
            .collect()
    }

    /// Returns a person, with their limits and warnings about their record.
    pub async fn show(&self, caller: &Caller, name: String) -> Result<PersonView, Problem> {
        authorize(
            caller,
            see_person(caller, &name, self.handle.policy().person_named(&name)),
        )?;
        let mail_failure =
            mail_failure_warning(&self.handle, &self.handle.desk().composer, &name).await?;
        let has_account = uid_of(&name).is_some();
        let is_self = name == caller.user.name;
        self.handle
            .ask(move |state, now| {
                let person = match state.person(&name) {
                    Ok(person) => person,
                    // Everyone can see themselves, even before they have a record.
                    Err(_) if is_self => Person {
                        name,
                        ..Person::default()
                    },
                    Err(missing) => return Err(missing),
                };
                let limits = state.cluster.limit_views(&person, now);
                let mut warnings = record_warnings(&person, has_account);
                warnings.extend(turno_policy::limits::overruled_grants(
                    &person, &limits, now,
                ));

                let snapshot = state.policy();
                if let Some(unmet) = snapshot.unmet_requirement(Subject::of(&person), now, |_| true)
                {
                    warnings.push(unmet.message);
                }
                for (_, excess) in snapshot.disk_excesses(snapshot.subject_of(&person), now) {
                    warnings.push(excess.message);
                }
                if let Some(mail_failure) = mail_failure {
                    warnings.push(mail_failure);
                }
                Ok(PersonView {
                    limits,
                    warnings,
                    ..person_view(&person, snapshot, now)
                })
            })
            .await?
    }

    /// Measures a person's disk use now.
    pub async fn measure_disk(&self, caller: &Caller, name: String) -> Result<PersonView, Problem> {
        let is_self = name == caller.user.name;
        authorize(caller, Action::EditPersonSettings { is_self })?;
        self.disk_meter.measure(name.clone()).await?;
        self.show(caller, name).await
    }

    /// Creates a fairshare account, or changes the fields that `given` sets.
    pub async fn put_account(
        &self,
        caller: &Caller,
        name: String,
        given: impl Input<AccountRecord>,
    ) -> Result<(), Problem> {
        authorize(caller, Action::ManagePeople)?;
        let given = given.await?;
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, _| state.put_account(&by, name, given))
            .await?
    }

    /// Removes an empty fairshare account.
    pub async fn remove_account(&self, caller: &Caller, name: String) -> Result<(), Problem> {
        authorize(caller, Action::ManagePeople)?;
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, _| state.remove_account(&by, name))
            .await?
    }

    /// Runs an authorised change to a person in the event loop, and returns their new record.
    async fn update(
        &self,
        caller: &Caller,
        name: String,
        change: impl FnOnce(&mut State, Edit) -> Result<(), Problem> + Send + 'static,
    ) -> Result<PersonView, Problem> {
        let by = caller.user.name.clone();
        let edited = name.clone();
        self.handle
            .ask(move |state, now| {
                change(
                    state,
                    Edit {
                        name: &edited,
                        by: &by,
                        now,
                    },
                )
            })
            .await??;
        self.show(caller, name).await
    }
}

/// Whose record is being changed, by whom, and when.
struct Edit<'a> {
    name: &'a str,
    by: &'a str,
    now: Timestamp,
}

/// Returns a person's status, unless their access is suspended, revoked or over.
pub fn standing(person: &Person, now: Timestamp) -> String {
    match person.active_ban(now).map(|ban| ban.kind) {
        Some(SanctionKind::Revocation) => "revoked".to_owned(),
        Some(_) => "suspended".to_owned(),
        None if person.has_expired(now) => "expired".to_owned(),
        None => person.status.to_string(),
    }
}

/// Returns a person's view, without limits and warnings.
fn person_view(person: &Person, snapshot: &PolicySnapshot, now: Timestamp) -> PersonView {
    let standing = standing(person, now);
    let lacks = snapshot.lacking(Some(person), now);
    let revision = person.revision();
    let group_profile = snapshot.group_profile(Some(person)).cloned();
    let accounts = snapshot.scheduling.accounts_of(&person.name);
    let member_of = accounts.map(|account| account.name.clone()).collect();
    let mut person = person.clone();
    person.exceptions.retain(|exception| now < exception.until);
    PersonView {
        person,
        standing,
        group_profile,
        member_of,
        lacks,
        revision,
        limits: Vec::new(),
        warnings: Vec::new(),
    }
}

/// Returns warnings about a person's Unix account, status and addresses.
fn record_warnings(person: &Person, has_account: bool) -> Vec<String> {
    let name = &person.name;
    let is_registered = person.status == AccessStatus::Registered;
    let mut warnings = Vec::new();
    if has_account && let Some(link) = person.unverified_addresses().next() {
        warnings.push(format!(
            "the Unix account {name} exists, and {link} asks to sign in to it; check that it is \
             theirs"
        ));
    }

    if is_registered && person.uid.is_none() {
        warnings.push(format!("{name} has no Unix account yet"));
    }
    if !is_registered && (!person.roles.is_empty() || person.profile.is_some()) {
        warnings.push(format!(
            "the profile and roles of {name} count only once an admin has approved or added them"
        ));
    }
    warnings.extend(confirmation_warnings(person));
    warnings
}

/// Returns the action of looking at this person's record.
fn see_person(caller: &Caller, name: &str, person: Option<&Person>) -> Action<'static> {
    let is_sponsor =
        person.is_some_and(|person| person.sponsor.as_ref() == Some(&caller.user.name));
    Action::SeePerson {
        is_self: name == caller.user.name,
        is_sponsor,
    }
}

/// Refuses a change whose author saw another revision of the person's record.
pub(super) fn check_revision(person: &Person, seen: Option<&str>) -> Result<(), Problem> {
    if seen.is_none_or(|seen| seen == person.revision()) {
        return Ok(());
    }
    let cause = format!(
        "the record of {} has changed since it was shown; read it again, and then repeat this",
        person.name
    );
    Err(ProblemKind::Conflict.with_detail(cause))
}
