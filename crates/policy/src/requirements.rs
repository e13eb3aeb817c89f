//! Whether a person may use the cluster at all: suspension and expiry, and the registration,
//! purpose, sponsor and acceptance that rules can require.

use jiff::Timestamp;
use turno_model::ids::{Digest, User};
use turno_model::people::{AccessStatus, Person, SanctionKind};
use turno_model::policy::{Requirement, Violation};
use turno_model::text;

use crate::snapshot::registered;
use crate::{PolicySnapshot, Subject};

/// Returns a violation that comes from no rule, so that no policy or exception can lift it.
fn violation_without_rule(message: String) -> Violation {
    Violation {
        rule: None,
        limit: None,
        message,
    }
}

impl PolicySnapshot {
    /// Returns why a user is locked out under any policy: a uid mismatch, a suspension, a
    /// revocation or expired access. This applies to the user's tokens too.
    pub fn access_denial(&self, user: &User, now: Timestamp) -> Option<Violation> {
        let name = &user.name;
        let person = self.person_named(name)?;
        if let Some(violation) = self.mismatch(user) {
            return Some(violation);
        }

        if let Some(ban) = person.active_ban(now) {
            let state = match (ban.kind, ban.until) {
                (SanctionKind::Revocation, _) => "revoked".to_owned(),
                (_, Some(until)) => {
                    format!("suspended until {}", text::end_time(until, &self.zone))
                }
                (_, None) => "suspended".to_owned(),
            };
            let message = format!(
                "the access of {name} is {state}; `turno user show` says why, and the staff hear \
                 appeals"
            );
            return Some(Violation {
                rule: ban.rule.clone(),
                ..violation_without_rule(message)
            });
        }

        let expired_at = person.expires.filter(|at| *at <= now)?;
        let expired_at = text::end_time(expired_at, &self.zone);
        Some(violation_without_rule(format!(
            "the access of {name} expired at {expired_at}; ask an admin to extend it"
        )))
    }

    /// Returns a violation if the record with this user's name belongs to an earlier Unix account.
    /// A record that only notes that the name was used, with no sanctions, is no obstacle.
    pub fn mismatch(&self, user: &User) -> Option<Violation> {
        let name = &user.name;
        let record = self.person_named(name)?;
        let is_same_account = self.person(user).is_some();
        let is_bare_record = record.status == AccessStatus::Enrolled && record.sanctions.is_empty();
        if is_same_account || is_bare_record {
            return None;
        }
        Some(violation_without_rule(format!(
            "{name} was registered with another uid; ask an admin to run `turno user set {name}`"
        )))
    }

    /// Returns the first requirement of the subject's rules that the person does not meet. Only
    /// requirements that pass `is_checked` count.
    pub fn unmet_requirement(
        &self,
        subject: Subject,
        now: Timestamp,
        is_checked: impl Fn(Requirement) -> bool,
    ) -> Option<Violation> {
        for rule in self.rules_for(subject, now) {
            for &requirement in &rule.requires {
                if is_checked(requirement)
                    && let Some(cause) = self.why_unmet(requirement, subject.person, now)
                {
                    return Some(rule.violation(cause));
                }
            }
        }
        None
    }

    /// Returns the first thing that the rules require of the person and that they lack.
    pub fn lacking(&self, person: Option<&Person>, now: Timestamp) -> Option<Requirement> {
        let subject = person.map_or(Subject::default(), |person| self.subject_of(person));
        self.rules_for(subject, now)
            .flat_map(|rule| rule.requires.iter().copied())
            .find(|requirement| self.why_unmet(*requirement, person, now).is_some())
    }

    /// Returns what to tell a person who does not meet the requirement, or `None` if they do.
    fn why_unmet(
        &self,
        requirement: Requirement,
        person: Option<&Person>,
        now: Timestamp,
    ) -> Option<&'static str> {
        let mut groups = self.groups_of(person);
        let is_met_by_group = match requirement {
            Requirement::Registration => self.group_profile(person).is_some(),
            Requirement::Purpose => groups.any(|group| group.purpose.is_some()),
            Requirement::Sponsor => groups
                .filter_map(|group| group.sponsor.as_ref())
                .any(|sponsor| self.is_sponsor(sponsor, now)),
            Requirement::Acceptance => false,
        };
        if is_met_by_group {
            return None;
        }

        match requirement {
            Requirement::Registration => match person.map(|person| person.status) {
                Some(AccessStatus::Registered) => None,
                Some(AccessStatus::Requested | AccessStatus::Confirmed) => {
                    Some("your request for access is not approved yet")
                }
                _ => Some("you are not registered; ask for access with `turno user request`"),
            },
            Requirement::Purpose => match registered(person) {
                Some(person) if person.purpose.is_some() => None,
                _ => Some("you have no registered purpose; tell an admin yours"),
            },
            Requirement::Sponsor => {
                match registered(person).and_then(|person| person.sponsor.as_ref()) {
                    Some(sponsor) if self.is_sponsor(sponsor, now) => None,
                    _ => Some("you have no active sponsor; ask an admin to record one"),
                }
            }
            Requirement::Acceptance => {
                if self.has_accepted(person) {
                    None
                } else if person.is_some_and(|person| person.accepted.is_some()) {
                    Some("the rules have changed since you accepted them; run `turno rules accept`")
                } else {
                    Some("you have not accepted the rules; run `turno rules accept`")
                }
            }
        }
    }

    /// Returns whether the person has accepted the current text of the rules.
    pub fn has_accepted(&self, person: Option<&Person>) -> bool {
        let acceptance = person.and_then(|person| person.accepted.as_ref());
        acceptance
            .is_some_and(|acceptance| acceptance.version == self.text_version(&acceptance.language))
    }

    /// Returns the version of the rules' text in one language, ignoring white space.
    ///
    /// It covers the original text too. Otherwise, someone who accepted a translation that is now
    /// outdated would not be asked to accept a change.
    pub fn text_version(&self, language: &str) -> String {
        let texts = [language, &self.policy.language]
            .into_iter()
            .filter_map(|code| self.policy.texts.get(code));
        let words: Vec<_> = texts.flat_map(|text| text.split_whitespace()).collect();
        Digest::of(words.join(" ").as_bytes()).to_string()[..12].to_owned()
    }
}
