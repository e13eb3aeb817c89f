//! Requests for access, made in person or by a sponsor, and the answers to any request.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_desk::i18n::phrase;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::people::{AccessStatus, Person, PersonChange, PersonView};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, PolicySnapshot, authorize, may, people};

use super::addresses::{may_confirm, track_confirmation};
use super::{Edit, Users, check_revision, standing};
use crate::event_loop::State;
use crate::event_loop::state::access_requests::no_such_request;
use crate::event_loop::state::people::check_people_fit;
use crate::problems::{refuse, refused};
use crate::services::shared::unix_users::uid_of;

/// An answer to a request for access.
pub enum AccessDecision {
    /// The sponsor confirms it.
    Confirm,
    /// An admin approves it, with these further changes.
    Approve(Box<PersonChange>),
    /// It is declined for this reason.
    Decline(String),
}

impl Users {
    /// Asks for access for the caller, or as a sponsor for someone who may have no Unix account
    /// yet.
    pub async fn request_access(
        &self,
        caller: &Caller,
        mut asked: PersonChange,
    ) -> Result<PersonView, Problem> {
        let by = caller.user.name.clone();
        let zone = self.handle.zone.clone();
        if asked.name.as_ref().is_some_and(|name| *name != by)
            && self.handle.policy().is_sponsor(&by, Timestamp::now())
        {
            asked.sponsor.get_or_insert(by.clone());
        }

        let name = asked.name.clone().unwrap_or(by.clone());
        let is_sponsor = asked.sponsor.as_ref() == Some(&by);
        if name == by {
            authorize(caller, Action::ActForOneself)?;
        } else {
            authorize(caller, Action::Sponsor { is_sponsor })?;
        }
        people::check_name(&name).map_err(refused)?;
        check_no_admin_fields(&asked)?;

        let uid = uid_of(&name);
        let is_admin = may(caller, Action::ManagePeople);
        let is_proven = may_confirm(caller, &name, &self.handle.policy());

        self.update(caller, name, move |state, Edit { name, by, now }| {
            let snapshot = state.policy();
            let start = Person {
                name: name.to_owned(),
                uid,
                ..snapshot
                    .person_named(name)
                    .map(Person::without_unverified_data)
                    .unwrap_or_default()
            };
            check_can_request(&start, now)?;
            if name != by && !is_admin {
                check_is_new_or_sponsored(snapshot, name, by)?;
            }

            let status = if is_sponsor {
                AccessStatus::Confirmed
            } else {
                AccessStatus::Requested
            };
            let mut person = people::apply(Person { status, ..start }, &asked, snapshot, &zone)
                .map_err(refused)?;
            track_confirmation(snapshot.person_named(name), &mut person, &asked, is_proven);
            if asked.email.is_some() {
                person.address_given_by = (!is_proven).then(|| by.to_owned());
            }

            state.add_access_request(person, None, by, now)
        })
        .await
    }

    /// Withdraws the caller's own waiting request, or one of somebody whom the caller sponsors.
    pub async fn withdraw_request(&self, caller: &Caller, name: String) -> Result<(), Problem> {
        let by = caller.user.name.clone();
        if name == by {
            authorize(caller, Action::ActForOneself)?;
        } else {
            let snapshot = self.handle.policy();
            let sponsor = snapshot
                .person_named(&name)
                .and_then(|person| person.sponsor.as_ref());
            let is_sponsor = sponsor == Some(&by);
            authorize(caller, Action::Sponsor { is_sponsor })?;
        }
        self.handle
            .ask(move |state, _| state.withdraw_access_request(&name, &by))
            .await?
    }

    /// Confirms, approves or declines a waiting request. An approval links the Unix account of that
    /// name, or has the site's command make one.
    pub async fn answer_request(
        &self,
        caller: &Caller,
        name: String,
        decision: AccessDecision,
        revision: Option<String>,
    ) -> Result<PersonView, Problem> {
        let snapshot = self.handle.policy();
        let requester = snapshot.person_named(&name);
        let sponsor = requester.and_then(|person| person.sponsor.clone());
        let is_approval = matches!(decision, AccessDecision::Approve(_));
        if is_approval {
            authorize(caller, Action::ManagePeople)?;
        } else {
            let is_sponsor = sponsor.as_ref() == Some(&caller.user.name);
            authorize(caller, Action::Sponsor { is_sponsor })?;
        }

        let review = Review {
            name: name.clone(),
            decision,
            sponsor,
            // The request must not change while the site's command makes its account.
            revision: revision.or_else(|| requester.map(Person::revision)),
            has_account: uid_of(&name).is_some(),
            confirms_addresses: may_confirm(caller, &name, &snapshot),
            zone: self.handle.zone.clone(),
        };
        let planned = review.decided_record(&snapshot, Timestamp::now())?;
        let mut account = None;
        if is_approval {
            account = Some(self.unix_account(&planned, &caller.user.name).await?);
        }

        self.update(caller, name, move |state, Edit { by, now, .. }| {
            let mut person = review.decided_record(state.policy(), now)?;
            if let Some(account) = account {
                account.link_to(&mut person);
            }
            review.store(state, person, by)
        })
        .await
    }
}

/// A decision on a request, with what was known when it was made.
struct Review {
    name: String,
    decision: AccessDecision,
    sponsor: Option<String>,
    revision: Option<String>,
    /// Whether a Unix account of this name exists already.
    has_account: bool,
    /// Whether the reviewer may confirm the person's addresses.
    confirms_addresses: bool,
    zone: TimeZone,
}

impl Review {
    /// Returns the person's record after the decision, or why the decision cannot be made.
    fn decided_record(&self, snapshot: &PolicySnapshot, now: Timestamp) -> Result<Person, Problem> {
        let waiting = snapshot
            .person_named(&self.name)
            .filter(|person| person.is_waiting() && person.sponsor == self.sponsor);
        let Some(mut person) = waiting.cloned() else {
            return Err(no_such_request());
        };
        check_revision(&person, self.revision.as_deref())?;

        match &self.decision {
            AccessDecision::Confirm => person.status = AccessStatus::Confirmed,
            AccessDecision::Decline(_) => person.status = AccessStatus::Declined,
            AccessDecision::Approve(change) => {
                person = self.approved_record(&person, change, snapshot)?
            }
        }

        if person.status == AccessStatus::Registered && person.has_expired(now) {
            return refuse("the last day is past; give a later one with --expires");
        }
        check_people_fit(snapshot, std::slice::from_ref(&person), now)?;
        Ok(person)
    }

    fn approved_record(
        &self,
        person: &Person,
        change: &PersonChange,
        snapshot: &PolicySnapshot,
    ) -> Result<Person, Problem> {
        if person.status == AccessStatus::Requested
            && let Some(sponsor) = &person.sponsor
        {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "{sponsor} has not confirmed it; wait, or run `turno user confirm {}` in their \
                 place",
                self.name
            )));
        }

        if self.has_account && self.confirms_addresses {
            check_links_are_named(person, change)?;
        }
        let base = Person {
            status: AccessStatus::Registered,
            profile: person
                .profile
                .clone()
                .or(snapshot.policy.default_profile.clone()),
            address_given_by: None,
            ..person.clone()
        };
        let mut approved = people::apply(base, change, snapshot, &self.zone).map_err(refused)?;
        track_confirmation(Some(person), &mut approved, change, self.confirms_addresses);
        Ok(approved)
    }

    /// Saves the decided record, with its audit entry, mail and ticket.
    fn store(self, state: &mut State, person: Person, by: &str) -> Result<(), Problem> {
        let name = self.name;
        match self.decision {
            AccessDecision::Confirm => {
                state.register(vec![person], by, Some(AuditKind::AccessConfirmed));
                state.forward_access_request(&name);
            }
            AccessDecision::Approve(_) => {
                state.register(vec![person], by, Some(AuditKind::AccessApproved));
                state.close_access_request(
                    &name,
                    phrase!("note-approved", name),
                    phrase!("matter-approved", by),
                );
            }
            AccessDecision::Decline(reason) => {
                let reason = people::reason(&reason).map_err(refused)?;
                state.record(
                    AuditEvent::new(AuditKind::AccessDeclined, by, &reason).with_user(&name),
                );
                state.save_people([person]);
                state.close_access_request(
                    &name,
                    phrase!("note-declined", reason),
                    phrase!("matter-declined", by, reason),
                );
            }
        }
        Ok(())
    }
}

/// Refuses an approval that does not repeat the addresses which would open an existing account.
/// Root's approval confirms the addresses of a request, so root must name them.
fn check_links_are_named(person: &Person, approval: &PersonChange) -> Result<(), Problem> {
    let Some(giver) = &person.address_given_by else {
        return Ok(());
    };
    let mut options = Vec::new();
    for link in person.unverified_addresses() {
        let is_email = person.email.as_ref() == Some(link);
        if is_email && approval.email.is_none() {
            options.push(format!("--email {link}"));
        } else if !is_email && approval.identities.is_none() {
            options.push(format!("--identity {link}"));
        }
    }

    if options.is_empty() {
        return Ok(());
    }
    Err(ProblemKind::Conflict.with_detail(format!(
        "the Unix account {} exists, and {giver} asks to sign in to it by an address; if that is \
         its owner's, tick the box in the portal or approve with {}",
        person.name,
        options.join(" ")
    )))
}

/// Refuses a request for access that sets what only an admin may.
fn check_no_admin_fields(asked: &PersonChange) -> Result<(), Problem> {
    if asked.roles.is_some()
        || asked.shares.is_some()
        || asked.accounts.is_some()
        || asked.identities.is_some()
        || asked.expires.is_some()
    {
        return Err(refused(
            "roles, shares, accounts, identities and expiry are for an admin to set; leave \
             them out",
        ));
    }
    Ok(())
}

/// Refuses a request for someone who is registered already, or banned.
fn check_can_request(person: &Person, now: Timestamp) -> Result<(), Problem> {
    if person.status == AccessStatus::Registered || person.active_ban(now).is_some() {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "{} is {}, so there is nothing to request; ask an admin",
            person.name,
            standing(person, now)
        )));
    }
    Ok(())
}

/// Refuses a sponsor's request for a known user whom they do not sponsor already.
fn check_is_new_or_sponsored(
    snapshot: &PolicySnapshot,
    name: &str,
    sponsor: &str,
) -> Result<(), Problem> {
    if let Some(known) = snapshot.person_named(name)
        && known.sponsor.as_deref() != Some(sponsor)
    {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "{name} is known here, and must ask in person with `turno user request`"
        )));
    }
    Ok(())
}
