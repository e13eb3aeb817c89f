//! Validates and applies changes to a person's record.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use turno_model::limits::{LABEL_BYTES_MAX, PERSON_ITEMS_MAX};
use turno_model::people::{Person, PersonChange, Role};
use turno_model::spec::MailType;
use turno_model::text;

use crate::{PolicySnapshot, file};

/// Why a change to a person's record is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PersonError {
    #[error("{:?} is no user name; write the name of the Unix account", text::shorten(.0, 80))]
    InvalidName(String),
    #[error(
        "{field} is over the limit of {}; shorten it",
        text::size(LABEL_BYTES_MAX)
    )]
    TooLong { field: String },
    #[error("give a reason, which goes into the audit log")]
    MissingReason,
    #[error("{0:?} is no mail address; write one like name@example.org")]
    InvalidAddress(String),
    #[error("{0:?} is no language; write a code like en, pt, es or fr")]
    InvalidLanguage(String),
    #[error("{:?} is no date; write it like 2030-12-31", text::shorten(.0, 80))]
    InvalidDate(String),
    /// A profile or an account does not exist. `choices` lists some that do.
    #[error("there is no {kind} {name:?}; choose from {choices}")]
    UnknownName {
        kind: &'static str,
        name: String,
        choices: String,
    },
    /// A profile or an account is named, but the lab has none.
    #[error("there is no {kind} {name:?}, nor any other; leave it out")]
    NoneDefined { kind: &'static str, name: String },
    #[error("a person has at most {PERSON_ITEMS_MAX} identities, and as many accounts")]
    TooManyItems,
    /// Two people would have the same mail address or external identity.
    #[error("{identity} would belong to both {first} and {second}; take it from one of them")]
    SharedIdentity {
        identity: String,
        first: String,
        second: String,
    },
    #[error("{0} cannot be their own sponsor")]
    OwnSponsor(String),
    #[error(
        "{sponsor} cannot sponsor {name}; name the account of an active user with the role sponsor"
    )]
    NotASponsor { sponsor: String, name: String },
}

/// Checks that a name can be that of a Unix account.
pub fn check_name(name: &str) -> Result<(), PersonError> {
    let is_valid = (1..=64).contains(&name.len())
        && !name.starts_with(['-', '.', '@'])
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.@$".contains(c));
    if !is_valid {
        return Err(PersonError::InvalidName(name.to_owned()));
    }
    Ok(())
}

/// Returns the text as one line of limited length, or `None` if it is blank. `field` names it in
/// the error, as in "the title".
pub fn check_line(field: &str, input: &str) -> Result<Option<String>, PersonError> {
    let line = text::one_line(input);
    if line.len() > LABEL_BYTES_MAX {
        return Err(PersonError::TooLong {
            field: field.to_owned(),
        });
    }
    if line.is_empty() {
        return Ok(None);
    }
    Ok(Some(line))
}

/// Returns the reason for a decision as one line. It must not be blank.
pub fn reason(input: &str) -> Result<String, PersonError> {
    check_line("the reason", input)?.ok_or(PersonError::MissingReason)
}

/// Parses when something expires: a timestamp, or a date, which lasts until its end in `zone`.
pub fn parse_expiry(input: &str, zone: &TimeZone) -> Option<Timestamp> {
    if let Ok(timestamp) = input.parse() {
        return Some(timestamp);
    }
    let last_day: Date = input.parse().ok()?;
    let midnight = last_day.tomorrow().ok()?.at(0, 0, 0, 0);
    zone.to_timestamp(midnight).ok()
}

/// Returns the person with the change applied. A blank text in the change clears its field.
///
/// The checks that involve other people are left to [`check_links`].
pub fn apply(
    mut person: Person,
    change: &PersonChange,
    snapshot: &PolicySnapshot,
    zone: &TimeZone,
) -> Result<Person, PersonError> {
    apply_texts(&mut person, change, snapshot)?;
    if let Some(expires) = &change.expires {
        person.expires = expiry(expires.trim(), zone)?;
    }
    // Whoever is given access by name no longer depends on a class for it.
    if change.expires.is_some() || change.profile.is_some() || change.roles.is_some() {
        person.has_class_access = false;
    }
    apply_lists(&mut person, change, snapshot)?;
    if change.shares.is_some() {
        person.shares = change.shares;
    }
    Ok(person)
}

fn apply_texts(
    person: &mut Person,
    change: &PersonChange,
    snapshot: &PolicySnapshot,
) -> Result<(), PersonError> {
    if let Some(full_name) = &change.full_name {
        person.full_name = check_line("the full name", full_name)?;
    }
    if let Some(purpose) = &change.purpose {
        person.purpose = check_line("the purpose", purpose)?;
    }
    if let Some(email) = &change.email {
        person.email = check_line("the address", email)?.map(address).transpose()?;
    }
    if let Some(sponsor) = &change.sponsor {
        person.sponsor = check_line("the sponsor", sponsor)?;
    }
    if let Some(profile) = &change.profile {
        let find = |name: String| find_name("profile", &name, snapshot.policy.profiles.keys());
        person.profile = check_line("the profile", profile)?.map(find).transpose()?;
    }
    if let Some(code) = &change.language {
        person.language = check_line("the language", code)?
            .map(language)
            .transpose()?;
    }
    Ok(())
}

fn apply_lists(
    person: &mut Person,
    change: &PersonChange,
    snapshot: &PolicySnapshot,
) -> Result<(), PersonError> {
    let is_too_long = |list: &Option<Vec<String>>| {
        list.as_ref()
            .is_some_and(|list| list.len() > PERSON_ITEMS_MAX)
    };
    if is_too_long(&change.identities) || is_too_long(&change.accounts) {
        return Err(PersonError::TooManyItems);
    }

    if let Some(identities) = &change.identities {
        person.identities = lines("an identity", identities)?
            .into_iter()
            .map(identity)
            .collect::<Result<_, _>>()?;
    }
    if let Some(accounts) = &change.accounts {
        let known = snapshot
            .scheduling
            .accounts
            .iter()
            .map(|account| &account.name);
        person.accounts = lines("an account", accounts)?
            .iter()
            .map(|name| find_name("account", name, known.clone()))
            .collect::<Result<_, _>>()?;
    }
    if let Some(events) = &change.mail_on {
        person.mail_on = MailType::distinct(events);
    }
    if let Some(roles) = &change.roles {
        let mut distinct: BTreeSet<_> = roles.iter().copied().collect();
        // Everyone has this role, so it is not stored.
        distinct.remove(&Role::User);
        person.roles = distinct.into_iter().collect();
    }
    Ok(())
}

/// Applies [`check_line`] to each item, and drops the blank ones.
fn lines(field: &str, items: &[String]) -> Result<Vec<String>, PersonError> {
    items
        .iter()
        .filter_map(|item| check_line(field, item).transpose())
        .collect()
}

fn expiry(input: &str, zone: &TimeZone) -> Result<Option<Timestamp>, PersonError> {
    if input.is_empty() {
        return Ok(None);
    }
    match parse_expiry(input, zone) {
        Some(moment) => Ok(Some(moment)),
        None => Err(PersonError::InvalidDate(input.to_owned())),
    }
}

fn address(input: String) -> Result<String, PersonError> {
    match input.parse::<lettre::Address>() {
        Ok(_) => Ok(input.to_lowercase()),
        Err(_) => Err(PersonError::InvalidAddress(input)),
    }
}

/// Accepts an OpenID Connect identity, `ISSUER#SUBJECT`, or a mail address.
fn identity(input: String) -> Result<String, PersonError> {
    if input.contains('#') {
        Ok(input)
    } else {
        address(input)
    }
}

fn language(code: String) -> Result<String, PersonError> {
    if !file::is_language(&code) {
        return Err(PersonError::InvalidLanguage(code));
    }
    Ok(code)
}

/// Returns the known name that equals `name`, or else one that differs from it only in case.
fn find_name<'a>(
    kind: &'static str,
    name: &str,
    known: impl Iterator<Item = &'a String> + Clone,
) -> Result<String, PersonError> {
    const CHOICES_MAX: usize = 20;
    let lower_case = name.to_lowercase();
    let found = known
        .clone()
        .find(|candidate| *candidate == name)
        .or_else(|| {
            known
                .clone()
                .find(|candidate| candidate.to_lowercase() == lower_case)
        });
    if let Some(found) = found {
        return Ok(found.clone());
    }

    let name = name.to_owned();
    let choices: Vec<_> = known.take(CHOICES_MAX).map(String::as_str).collect();
    if choices.is_empty() {
        return Err(PersonError::NoneDefined { kind, name });
    }
    Err(PersonError::UnknownName {
        kind,
        name,
        choices: choices.join(", "),
    })
}

/// Checks what involves several people: no two may share an address or an identity, and a new
/// sponsor must be able to sponsor. `after` is `before` with all of `changed` in it.
pub fn check_links(
    changed: &[Person],
    before: &PolicySnapshot,
    after: &PolicySnapshot,
    now: Timestamp,
) -> Result<(), PersonError> {
    check_identities_are_unique(after)?;

    for person in changed {
        let name = &person.name;
        let Some(sponsor) = &person.sponsor else {
            continue;
        };
        let old_sponsor = before
            .person_named(name)
            .and_then(|old| old.sponsor.as_ref());
        if Some(sponsor) == old_sponsor {
            continue;
        }

        if sponsor == name {
            return Err(PersonError::OwnSponsor(name.clone()));
        }
        if !after.is_sponsor(sponsor, now) {
            return Err(PersonError::NotASponsor {
                sponsor: sponsor.clone(),
                name: name.clone(),
            });
        }
    }
    Ok(())
}

fn check_identities_are_unique(snapshot: &PolicySnapshot) -> Result<(), PersonError> {
    let mut owners = HashMap::new();
    for person in snapshot.registered_people() {
        for identity in person.email.iter().chain(&person.identities) {
            if let Some(other) = owners.insert(identity, &person.name)
                && *other != person.name
            {
                return Err(PersonError::SharedIdentity {
                    identity: identity.clone(),
                    first: other.clone(),
                    second: person.name.clone(),
                });
            }
        }
    }
    Ok(())
}

/// Describes a change for the audit log: `field=value` for each field that has a new value.
pub fn describe_change(before: Option<&Person>, after: &Person, zone: &TimeZone) -> String {
    let fields = |person: &Person| {
        let mut fields = serde_json::json!(person);
        fields["expires"] = person.expires.map(|end| text::end_time(end, zone)).into();
        fields
    };
    let before = fields(before.unwrap_or(&Person::default()));
    let after = fields(after);

    // A field with its default value is not serialised, so either side may lack a key.
    let keys: BTreeSet<_> = [&before, &after]
        .into_iter()
        .filter_map(|record| record.as_object())
        .flat_map(|fields| fields.keys())
        .collect();
    let changes: Vec<_> = keys
        .into_iter()
        .filter(|key| !["name", "awaits_welcome"].contains(&key.as_str()))
        .filter(|key| before[key] != after[key])
        .map(|key| format!("{key}={}", after[key]))
        .collect();
    changes.join(" ")
}
