//! The policy in force together with the people whom it binds, and lookups of those people.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::ids::{Uid, User};
use turno_model::job::Job;
use turno_model::people::{AccessStatus, Class, Person, Role};
use turno_model::policy::Policy;
use turno_model::scheduling::{GroupConfig, Scheduling};
use turno_model::spec::Spec;

use crate::{Action, Caller, Via};

/// A read-only view of the policy, the people and the accounts at one moment.
///
/// Its other methods are in the modules `rules`, `requirements`, `limits` and `disk_limits`.
#[derive(Clone)]
pub struct PolicySnapshot {
    pub policy: Arc<Policy>,
    /// Everyone's record, by user name.
    pub people: BTreeMap<String, Arc<Person>>,
    /// The classes, including those that have ended, by name.
    pub classes: BTreeMap<String, Arc<Class>>,
    /// The scheduler's settings, including the accounts and members that commands have added.
    pub scheduling: Arc<Scheduling>,
    /// The time zone in which messages give times.
    pub zone: TimeZone,
}

impl Default for PolicySnapshot {
    fn default() -> Self {
        Self {
            policy: Arc::default(),
            people: BTreeMap::new(),
            classes: BTreeMap::new(),
            scheduling: Arc::default(),
            zone: TimeZone::UTC,
        }
    }
}

/// Returns the person only if they are registered. Until then, their record holds what they have
/// merely requested, which must have no effect.
pub(crate) fn registered(person: Option<&Person>) -> Option<&Person> {
    person.filter(|person| person.status == AccessStatus::Registered)
}

impl PolicySnapshot {
    /// Returns the record with this user name, whatever its uid and status.
    pub fn person_named(&self, name: &str) -> Option<&Person> {
        self.people.get(name).map(Arc::as_ref)
    }

    /// Returns the record of a Unix account. A record with another uid does not count, since the
    /// name of a deleted account may be given to someone else.
    pub fn person(&self, user: &User) -> Option<&Person> {
        self.person_named(&user.name)
            .filter(|person| person.uid.is_none_or(|uid| uid == user.uid))
    }

    /// Returns the registered person who has this mail address, in any case.
    pub fn owner_of(&self, address: &str) -> Option<&Person> {
        self.registered_people().find(|person| {
            let mut addresses = person.email.iter().chain(&person.identities);
            addresses.any(|known| known.eq_ignore_ascii_case(address))
        })
    }

    /// Returns the registered person who has this `ISSUER#SUBJECT`, which is case-sensitive.
    pub fn owner_of_identity(&self, identity: &str) -> Option<&Person> {
        self.registered_people()
            .find(|person| person.identities.iter().any(|known| known == identity))
    }

    /// Returns the record that a newcomer created by requesting access in the portal, whatever
    /// became of the request. `outsider` is the address or identity with which they signed in.
    pub fn request_of(&self, outsider: &str) -> Option<&Person> {
        self.people
            .values()
            .map(Arc::as_ref)
            .find(|person| person.outsider.as_deref() == Some(outsider))
    }

    pub(crate) fn registered_people(&self) -> impl Iterator<Item = &Person> {
        self.people
            .values()
            .filter_map(|person| registered(Some(person)))
    }

    /// Returns the person's roles, or none unless they are registered and in good standing.
    pub fn roles(&self, person: Option<&Person>, now: Timestamp) -> Vec<Role> {
        match registered(person) {
            Some(person) if person.is_in_good_standing(now) => person.roles.clone(),
            _ => Vec::new(),
        }
    }

    /// Returns whether the user with this name can sponsor others now.
    pub fn is_sponsor(&self, name: &str, now: Timestamp) -> bool {
        self.roles(self.person_named(name), now)
            .contains(&Role::Sponsor)
    }

    /// Returns the [`Caller`] for an authenticated user, with the roles on record.
    pub fn caller(&self, user: User, head_user: Uid, via: Via, now: Timestamp) -> Caller {
        let roles = self.roles(self.person(&user), now);
        Caller::new(user, roles, head_user, via)
    }

    /// Returns the class that a job belongs to: it is in the class's account, and its owner was a
    /// member when submitting it and still is.
    pub fn class_of(&self, spec: &Spec) -> Option<&Class> {
        let class = self.classes.get(spec.account.as_ref()?)?;
        self.person(&spec.owner)?;
        let joined = class.joined(&spec.owner.name)?;
        (joined <= spec.submitted).then_some(class)
    }

    /// Returns when a job of a class ended. If its output file has changed since, the file may hold
    /// something else, which the class's sponsor must not see.
    pub fn class_job_end(&self, job: &Job) -> Option<Timestamp> {
        self.class_of(&job.spec)?;
        Some(job.ended()?.at)
    }

    /// Returns the action of reading a job's script, arguments, paths and output.
    pub fn read_job<'a>(&self, caller: &Caller, spec: &'a Spec) -> Action<'a> {
        let class = self.class_of(spec);
        Action::ReadJob {
            owner: &spec.owner,
            sponsors_class: class.is_some_and(|class| class.sponsor == caller.user.name),
            shares_view: caller.shares_view_with(spec),
        }
    }

    /// Returns the settings of the person's Unix groups, in the order of the configuration.
    pub fn groups_of<'a>(
        &'a self,
        person: Option<&'a Person>,
    ) -> impl Iterator<Item = &'a GroupConfig> {
        let groups = self.scheduling.groups.iter();
        groups.filter(move |group| person.is_some_and(|it| it.groups.contains(&group.name)))
    }

    /// Returns the first profile that one of the person's groups gives, and the policy defines.
    pub fn group_profile<'a>(&'a self, person: Option<&'a Person>) -> Option<&'a String> {
        self.groups_of(person)
            .filter_map(|group| group.profile.as_ref())
            .find(|profile| self.policy.profiles.contains_key(*profile))
    }

    /// Returns the person's own profile, or else their groups', or else the default one. A profile
    /// that the policy no longer defines is replaced too, so that its people still have limits.
    pub fn profile<'a>(&'a self, person: Option<&'a Person>) -> Option<&'a String> {
        registered(person)
            .and_then(|person| person.profile.as_ref())
            .filter(|profile| self.policy.profiles.contains_key(*profile))
            .or_else(|| self.group_profile(person))
            .or(self.policy.default_profile.as_ref())
    }

    /// Returns the user's registered mail address, or else the name itself.
    pub fn address_of<'a>(&'a self, name: &'a str) -> &'a str {
        registered(self.person_named(name))
            .and_then(|person| person.email.as_deref())
            .unwrap_or(name)
    }

    /// Returns the record of a newcomer who gave this mail address.
    fn newcomer_at(&self, address: &str) -> Option<&Person> {
        let mut people = self.people.values().map(Arc::as_ref);
        people.find(|person| person.outsider.is_some() && person.email.as_deref() == Some(address))
    }

    /// Returns the languages to try for a user, or for a newcomer's address: theirs (or else the
    /// lab's), and then the lab's.
    pub fn language_of(&self, party: &str) -> [&str; 2] {
        let default = &*self.policy.language;
        let preferred = self
            .person_named(party)
            .or_else(|| self.newcomer_at(party))
            .and_then(|person| person.language.as_deref());
        [preferred.unwrap_or(default), default]
    }
}
