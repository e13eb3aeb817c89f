//! Stores requests for access, and keeps their tickets and mail in step.

use jiff::Timestamp;
use turno_desk::i18n::{Phrase, phrase};
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::people::{AccessStatus, Person};
use turno_model::policy::{Requirement, Violation};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::percent_encode;
use turno_model::ticket::{TicketCause, TicketKind};
use turno_policy::{PolicySnapshot, Subject};

use super::State;
use super::people::check_people_fit;

/// Returns the message `id` about a person's request for access.
fn request_phrase(id: &'static str, person: &Person, snapshot: &PolicySnapshot) -> Phrase {
    let profile = person
        .profile
        .as_ref()
        .or(snapshot.policy.default_profile.as_ref());
    let profile = profile.map_or("-", String::as_str);
    let purpose = person.purpose.as_deref().unwrap_or("-");
    let sponsor = person.sponsor.as_deref().unwrap_or("-");
    phrase!(
        id,
        name = person.name,
        purpose,
        profile,
        sponsor,
        revision = person.revision()
    )
}

/// Returns whom to write to. Until approval that is an outsider's address, since the account that
/// they name may be someone else's.
fn party(person: &Person) -> Option<&String> {
    if person.outsider.is_some() && person.status != AccessStatus::Registered {
        person.email.as_ref()
    } else {
        Some(&person.name)
    }
}

/// Refuses a request that lacks something which the rules for a registered person require.
fn check_requirements(
    snapshot: &PolicySnapshot,
    person: &Person,
    now: Timestamp,
) -> Result<(), Violation> {
    let registered = Person {
        status: AccessStatus::Registered,
        ..person.clone()
    };
    for rule in snapshot.rules_for(Subject::of(&registered), now) {
        if rule.requires.contains(&Requirement::Purpose) && person.purpose.is_none() {
            return Err(rule.violation("say what it is for (--purpose)"));
        }

        if rule.requires.contains(&Requirement::Sponsor) && person.sponsor.is_none() {
            return Err(rule.violation("name your sponsor's account (--sponsor)"));
        }
    }
    Ok(())
}

/// Refuses a request that could never be approved, because its address is another user's.
fn check_address_is_free(snapshot: &PolicySnapshot, person: &Person) -> Result<(), Problem> {
    if let Some(address) = &person.email
        && snapshot
            .owner_of(address)
            .is_some_and(|owner| owner.name != person.name)
    {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "the address {address} has an account here already; sign in to that one, or write to the staff"
        )));
    }
    Ok(())
}

pub fn no_such_request() -> Problem {
    ProblemKind::NotFound.with_detail("no request of that name waits; `turno user list` shows them")
}

impl State {
    /// Checks and stores a request for access. It replaces a newcomer's request for the account
    /// `former_name`.
    pub fn add_access_request(
        &mut self,
        person: Person,
        former_name: Option<String>,
        by: &str,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let snapshot = self.policy();
        let name = person.name.clone();
        check_people_fit(snapshot, std::slice::from_ref(&person), now)?;
        check_requirements(snapshot, &person, now)?;
        check_address_is_free(snapshot, &person)?;

        // Asking again must not mail anyone again.
        let is_news = snapshot.person_named(&name).is_none_or(|before| {
            (before.status, &before.sponsor, party(before))
                != (person.status, &person.sponsor, party(&person))
        });
        if let Some(former) = former_name {
            let step = AutoTicketAction::Rename {
                cause: TicketCause::AccessRequest(name.clone()),
                subject: request_phrase("matter-access", &person, snapshot),
            };
            self.queue_request_ticket(&former, step, phrase!("matter-renamed", former, name));
            let detail = format!("the request is now for {name}");
            self.record(AuditEvent::new(AuditKind::AccessWithdrawn, by, detail).with_user(&former));
            self.remove_person(&former);
        }
        self.register(vec![person], by, Some(AuditKind::AccessRequested));
        if is_news {
            self.forward_access_request(&name);
        }
        Ok(())
    }

    /// Opens the request's ticket, or adds to it. The staff are notified once it waits for no
    /// sponsor.
    pub fn forward_access_request(&mut self, name: &str) {
        let snapshot = self.policy().clone();
        let Some(person) = snapshot.person_named(name) else {
            return;
        };
        let subject = request_phrase("matter-access", person, &snapshot);
        let waits = person.status == AccessStatus::Requested && person.sponsor.is_some();
        let text = if waits {
            subject.clone()
        } else {
            request_phrase("matter-approval", person, &snapshot)
        };
        if waits && let Some(sponsor) = &person.sponsor {
            let note = request_phrase("note-sponsor", person, &snapshot);
            self.mail(sponsor, note, format!("/people/{}", percent_encode(name)));
        }

        let step = AutoTicketAction::Open {
            kind: TicketKind::Access,
            subject,
            requester: party(person).cloned(),
            job: None,
            waits,
        };
        self.queue_request_ticket(name, step, text);
    }

    /// Withdraws a waiting request, and closes its ticket. A newcomer's record is deleted, so that
    /// its name is free again.
    pub fn withdraw_access_request(&mut self, name: &str, by: &str) -> Result<(), Problem> {
        let waiting = self
            .policy()
            .person_named(name)
            .filter(|person| person.is_waiting());
        let person = waiting.cloned().ok_or_else(no_such_request)?;

        if person.uid.is_none() && person.sanctions.is_empty() {
            self.remove_person(name);
        } else {
            self.save_people([Person {
                status: AccessStatus::Enrolled,
                profile: None,
                purpose: None,
                sponsor: None,
                email: None,
                unconfirmed: Vec::new(),
                address_given_by: None,
                ..person.without_unverified_data()
            }]);
        }
        self.record(AuditEvent::new(AuditKind::AccessWithdrawn, by, "").with_user(name));
        self.queue_request_ticket(
            name,
            AutoTicketAction::Detach,
            phrase!("matter-withdrawn", by),
        );
        Ok(())
    }

    /// Sends `note` to the requester, and closes the request's ticket with `text`.
    pub fn close_access_request(&mut self, name: &str, note: Phrase, text: Phrase) {
        let Some(person) = self.policy().person_named(name).cloned() else {
            return;
        };
        if let Some(party) = party(&person) {
            self.mail(party, note, "/access");
        }
        let step = match person.status {
            AccessStatus::Registered => AutoTicketAction::HandOver(person.name),
            _ => AutoTicketAction::Close,
        };
        self.queue_request_ticket(name, step, text);
    }

    fn queue_request_ticket(&mut self, name: &str, step: AutoTicketAction, text: Phrase) {
        self.queue_ticket(AutoTicket {
            cause: Some(TicketCause::AccessRequest(name.to_owned())),
            step,
            text,
        });
    }
}
