//! Applies sanctions and exceptions to people's records, and cancels the jobs of banned users.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_desk::i18n::phrase;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::JobId;
use turno_model::limits::{PERSON_ITEMS_MAX, TIME_LIMIT_S_MAX};
use turno_model::people::{Exception, Person, Sanction, SanctionKind};
use turno_model::policy::{Policy, Rule};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_policy::limits::{MeasureFormat, describe_amounts};
use turno_policy::{PolicySnapshot, people};
use turno_slurm::time;

use super::State;
use crate::problems::{refuse, refused};

/// Appends to a list in a person's record, unless it is full. `what` names the items.
pub fn push_bounded<T>(list: &mut Vec<T>, item: T, what: &str) -> Result<(), Problem> {
    if list.len() >= PERSON_ITEMS_MAX {
        return Err(ProblemKind::TooMany
            .with_detail(format!("a person has at most {PERSON_ITEMS_MAX} {what}")));
    }
    list.push(item);
    Ok(())
}

fn find_rule<'a>(policy: &'a Policy, id: &str) -> Result<&'a Rule, Problem> {
    policy.rule(id).ok_or_else(|| {
        refused(format!(
            "there is no rule {:?}; `turno policy show` lists them",
            text::shorten(id, 80)
        ))
    })
}

/// Refuses an end that is in the past, or more than ten years away.
fn check_end(until: Timestamp, now: Timestamp) -> Result<(), Problem> {
    if until <= now || time::seconds_between(now, until) > TIME_LIMIT_S_MAX {
        return refuse("it must end in the future, and within ten years");
    }
    Ok(())
}

/// Lists an exception's limits and its signature.
pub fn describe_limits(exception: &Exception) -> String {
    let limits = describe_amounts(&exception.max);
    match &exception.signature {
        Some(id) if limits.is_empty() => format!("signature = {id}"),
        Some(id) => format!("{limits}, signature = {id}"),
        None => limits,
    }
}

/// Checks that an exception makes sense for this person, and returns its rule.
pub fn check_exception<'a>(
    snapshot: &'a PolicySnapshot,
    person: &Person,
    exception: &Exception,
    now: Timestamp,
) -> Result<&'a Rule, Problem> {
    let policy = &snapshot.policy;
    let rule = find_rule(policy, &exception.rule)?;
    if !rule.profiles.is_empty()
        && snapshot
            .profile(Some(person))
            .is_none_or(|profile| !rule.profiles.contains(profile))
    {
        return Err(refused(format!(
            "the rule {} is not for the profile of {}; `turno user show {1}` names those that are",
            rule.id, person.name
        )));
    }
    check_end(exception.until, now)?;
    if let Some(other) = exception
        .max
        .keys()
        .find(|measure| !rule.max.contains_key(measure))
    {
        return Err(refused(format!(
            "the rule {} has no limit {}; `turno policy show` lists its own",
            rule.id,
            other.name()
        )));
    }

    let is_known = |id: &String| {
        policy
            .signatures
            .signatures
            .iter()
            .any(|signature| signature.id == *id && rule.forbids.contains(&signature.kind))
    };
    if !exception.signature.iter().all(is_known) {
        return Err(refused(format!(
            "the rule {} has no such signature; `turno case list` shows those that were met",
            rule.id
        )));
    }
    Ok(rule)
}

/// Returns whether granting `exception` ends `earlier`, because both are for the same limits of the
/// same rule.
fn replaces(exception: &Exception, earlier: &Exception) -> bool {
    earlier.rule == exception.rule
        && earlier.signature == exception.signature
        && earlier.max.keys().eq(exception.max.keys())
}

/// Refuses to approve a ticket if that would replace an exception that gives more, or lasts longer.
pub fn check_nothing_is_withdrawn(
    person: &Person,
    exception: &Exception,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<(), Problem> {
    for earlier in person.exceptions_to(&exception.rule, now) {
        let gives_more = earlier
            .max
            .values()
            .zip(exception.max.values())
            .any(|(old, new)| old > new);
        if replaces(exception, earlier) && (gives_more || earlier.until > exception.until) {
            let what = if earlier.max.is_empty() {
                "the whole rule".to_owned()
            } else {
                describe_limits(earlier)
            };
            return Err(ProblemKind::Conflict.with_detail(format!(
                "{} already has an exception for {what} until {}, and this one would shorten \
                 or lower it; close the ticket, or end that exception first",
                person.name,
                text::end_time(earlier.until, zone)
            )));
        }
    }
    Ok(())
}

/// Returns why a sanction cancels its person's jobs, or None if it does not.
fn cancel_cause(kind: SanctionKind) -> Option<&'static str> {
    match kind {
        SanctionKind::Suspension => Some("its owner was suspended"),
        SanctionKind::Revocation => Some("its owner's access was revoked"),
        SanctionKind::Warning | SanctionKind::Reinstatement => None,
    }
}

/// Refuses a sanction that does not fit the person's present status.
fn check_sanction(person: &Person, sanction: &Sanction, now: Timestamp) -> Result<(), Problem> {
    let name = &person.name;
    let ban = person.active_ban(now).map(|ban| ban.kind);
    match (sanction.kind, sanction.until) {
        (SanctionKind::Suspension, _) if ban == Some(SanctionKind::Revocation) => {
            Err(ProblemKind::Conflict.with_detail(format!(
                "the access of {name} is revoked; reinstate it first"
            )))
        }
        (SanctionKind::Suspension, Some(until)) => check_end(until, now),
        (_, Some(_)) => refuse("only a suspension has an end; leave it out"),
        (SanctionKind::Reinstatement, _) if ban.is_none() => {
            Err(ProblemKind::Conflict
                .with_detail(format!("{name} is neither suspended nor revoked")))
        }
        _ => Ok(()),
    }
}

impl State {
    /// Adds a sanction to a person's record, mails them, and begins to cancel their jobs if it is a
    /// ban.
    pub fn add_sanction(
        &mut self,
        mut person: Person,
        sanction: Sanction,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let name = person.name.clone();
        let mut grounds = sanction.reason.clone();
        if let Some(id) = &sanction.rule {
            grounds.push_str("\n\n");
            grounds.push_str(self.rule_message(find_rule(&self.policy().policy, id)?, &name));
        }
        check_sanction(&person, &sanction, now)?;
        push_bounded(&mut person.sanctions, sanction.clone(), "sanctions")?;

        let detail = match sanction.until {
            Some(until) => format!("until {}: {}", self.end_time(until), sanction.reason),
            None => sanction.reason.clone(),
        };
        self.record(
            AuditEvent::new(sanction.kind.into(), &sanction.by, &detail)
                .with_user(&name)
                .with_rule(sanction.rule.clone()),
        );
        self.save_people([person]);

        let message_id = match sanction.kind {
            SanctionKind::Warning => "note-warning",
            SanctionKind::Suspension if sanction.until.is_some() => "note-suspension-until",
            SanctionKind::Suspension => "note-suspension",
            SanctionKind::Revocation => "note-revocation",
            SanctionKind::Reinstatement => "note-reinstatement",
        };
        let until = sanction
            .until
            .map(|until| self.end_time(until))
            .unwrap_or_default();
        let page = match sanction.kind {
            SanctionKind::Reinstatement => "/",
            _ => "/tickets/new?kind=appeal",
        };
        self.mail(&name, phrase!(message_id, grounds, until), page);

        if sanction.kind == SanctionKind::Revocation {
            self.governance.changes.signed_out.push(name.clone());
        }
        if let Some(cause) = cancel_cause(sanction.kind) {
            self.governance.cancelling.insert(name, (cause, JobId(0)));
        } else if sanction.kind == SanctionKind::Reinstatement {
            self.governance.cancelling.remove(&name);
        }
        Ok(())
    }

    /// Resumes cancelling the jobs of banned users, in case a restart of the head interrupted that.
    pub fn resume_sanctions(&mut self, now: Timestamp) {
        let snapshot = self.policy().clone();
        for (name, person) in &snapshot.people {
            let Some(cause) = person
                .active_ban(now)
                .and_then(|ban| cancel_cause(ban.kind))
            else {
                continue;
            };
            self.governance
                .cancelling
                .insert(name.clone(), (cause, JobId(0)));
        }
    }

    /// Cancels one more page of each banned user's jobs. The event loop calls this until none is
    /// left.
    pub fn continue_sanctions(&mut self, now: Timestamp) {
        for (name, (cause, after)) in std::mem::take(&mut self.governance.cancelling) {
            if let Some(last) = self
                .cluster
                .cancel_page_for_policy(&name, after, cause, now)
            {
                self.governance.cancelling.insert(name, (cause, last));
            }
        }
    }

    /// Adds an exception to a person's record, in place of any that it [`replaces`], and mails
    /// them.
    pub fn add_exception(
        &mut self,
        mut person: Person,
        mut exception: Exception,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let snapshot = self.policy().clone();
        let rule = check_exception(&snapshot, &person, &exception, now)?;
        exception.reason = people::reason(&exception.reason).map_err(refused)?;
        let limits = exception
            .max
            .iter()
            .map(|(measure, max)| format!("{} is {}", measure.name(), measure.show(*max as f64)));
        let what = limits
            .chain(
                exception
                    .signature
                    .iter()
                    .map(|id| format!("the signature {id} is excused")),
            )
            .collect::<Vec<_>>();
        let note = phrase!(
            if what.is_empty() {
                "note-lifted"
            } else {
                "note-exception"
            },
            rule = rule.id,
            message = self.rule_message(rule, &person.name),
            until = self.end_time(exception.until),
            limits = describe_limits(&exception),
            reason = exception.reason
        );
        let what = if what.is_empty() {
            "it is lifted".to_owned()
        } else {
            what.join(", ")
        };
        let until = self.end_time(exception.until);
        let detail = format!("until {until}, {what}: {}", exception.reason);
        let event = AuditEvent::new(AuditKind::ExceptionGranted, &exception.by, &detail)
            .with_user(&person.name)
            .with_rule(rule.id.clone());
        person
            .exceptions
            .retain(|earlier| now < earlier.until && !replaces(&exception, earlier));
        push_bounded(&mut person.exceptions, exception, "exceptions")?;
        self.mail(&person.name, note, "/usage");
        self.record(event);
        self.save_people([person]);
        Ok(())
    }
}
