//! How people come in: enrolled by use, added or imported by an admin, or approved after a request.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::refused;
use crate::desk::{Matter, Step};
use crate::head::Head;
use crate::head::owner::State;
use crate::model::audit::Act;
use crate::model::ids::{Uid, User};
use crate::model::limits::PEOPLE_MAX;
use crate::model::people::{Import, Imported, Penalty, Person, PersonChange, PersonView, Status};
use crate::model::policy::Requirement;
use crate::model::problem::{Kind, Problem};
use crate::model::text;
use crate::model::ticket::TicketKind;
use crate::os::accounts;
use crate::policy::{self, Action, Caller, Charter, Subject, people};
use crate::words::{Phrase, phrase};

const CREATE_TIME_MAX: Duration = Duration::from_secs(120);

/// To a request for access.
pub enum Answer {
    Confirm,
    /// With what the admin sets besides.
    Approve(Box<PersonChange>),
    Decline(String),
}

pub fn view(person: &Person, now: Timestamp) -> PersonView {
    let standing = match person.ban(now).map(|ban| ban.kind) {
        Some(Penalty::Revocation) => "revoked".to_owned(),
        Some(_) => "suspended".to_owned(),
        None if person.has_expired(now) => "expired".to_owned(),
        None => text::variant_name(&person.status),
    };
    let mut person = person.clone();
    person.exceptions.retain(|exception| now < exception.until);
    PersonView { person, standing, limits: Vec::new(), warnings: Vec::new() }
}

fn sight(caller: &Caller, name: &str, person: Option<&Person>) -> Action {
    let is_sponsor = person.is_some_and(|person| person.sponsor.as_ref() == Some(&caller.user.name));
    Action::SeePerson { is_self: name == caller.user.name, is_sponsor }
}

/// `id` is one of the messages about a request for access.
fn wish(id: &'static str, person: &Person, charter: &Charter) -> Phrase {
    let profile = person.profile.as_ref().or(charter.policy.default_profile.as_ref());
    let [purpose, profile, sponsor] =
        [person.purpose.as_ref(), profile, person.sponsor.as_ref()].map(|value| value.map_or("-", |value| value));
    phrase!(id, name = person.name, purpose, profile, sponsor)
}

fn uid_of(name: &str) -> Option<Uid> {
    tokio::task::block_in_place(|| accounts::by_name(name)).map(|account| account.user.uid)
}

/// If they fit together with everyone else.
fn check_together(charter: &Charter, changed: &[Person], now: Timestamp) -> Result<(), Problem> {
    let mut after = charter.clone();
    after.people.extend(changed.iter().map(|person| (person.name.clone(), Arc::new(person.clone()))));
    if after.people.len() > PEOPLE_MAX.max(charter.people.len()) {
        return Err(Kind::TooMany.because(format!("a cluster has at most {PEOPLE_MAX} users")));
    }
    people::check_links(changed, charter, &after, now).map_err(refused)
}

impl State {
    /// At a user's first job, or the first since the Unix account was made.
    pub fn enrol(&mut self, user: &User) {
        let charter = self.cluster.charter();
        let known = charter.named(&user.name);
        if known.is_some_and(|person| person.uid == Some(user.uid))
            || (known.is_none() && charter.people.len() >= PEOPLE_MAX)
        {
            return;
        }
        let person = Person {
            name: user.name.clone(),
            uid: Some(user.uid),
            ..charter.person(user).cloned().unwrap_or_default()
        };
        self.record(Act::new("enrolled", &user.name, format!("uid={}", user.uid)).about(&user.name));
        self.save_people([person]);
    }

    /// Without an `event`, each is audited as added or changed.
    fn register(&mut self, mut changed: Vec<Person>, by: &str, event: Option<&str>) {
        changed.retain(|person| self.cluster.charter().named(&person.name) != Some(person));
        for person in &changed {
            let before = self.cluster.charter().named(&person.name);
            // A login node may have made them, and must not gain the role.
            let gains_role = person.roles.iter().any(|role| before.is_none_or(|before| !before.roles.contains(role)));
            let usual = if before.is_some_and(|before| before.status == Status::Registered) {
                "user-changed"
            } else {
                "user-added"
            };
            let act = Act::new(event.unwrap_or(usual), by, people::difference(before, person));
            self.lab.changes.tokens.extend(gains_role.then(|| person.name.clone()));
            self.record(act.about(&person.name));
        }
        self.save_people(changed);
    }

    /// Opens the request's ticket, or adds to it. The staff hear of it once it waits for no sponsor.
    fn pass_on_request(&mut self, name: &str) {
        let charter = self.cluster.charter().clone();
        let Some(person) = charter.named(name) else { return };
        let (subject, waits) =
            (wish("matter-access", person, &charter), person.status == Status::Requested && person.sponsor.is_some());
        let text = if waits { subject.clone() } else { wish("matter-approval", person, &charter) };
        if let Some(sponsor) = person.sponsor.as_ref().filter(|_| waits) {
            self.mail(sponsor, wish("note-sponsor", person, &charter));
        }
        let step =
            Step::Raise { kind: TicketKind::Access, subject, requester: Some(name.to_owned()), job: None, waits };
        self.raise(Matter { cause: format!("access {name}"), step, text });
    }

    fn settle_request(&mut self, name: &str, note: Phrase, text: Phrase) {
        self.mail(name, note);
        self.raise(Matter { cause: format!("access {name}"), step: Step::Settle, text });
    }
}

impl Head {
    pub fn people(&self, caller: &Caller) -> Vec<PersonView> {
        let (charter, now) = (self.charter(), Timestamp::now());
        let visible =
            charter.people.values().filter(|person| policy::may(caller, sight(caller, &person.name, Some(person))));
        visible.map(|person| view(person, now)).collect()
    }

    pub async fn show_person(&self, caller: &Caller, name: String) -> Result<PersonView, Problem> {
        policy::authorize(caller, sight(caller, &name, self.charter().named(&name)))?;
        let mail_trouble = self.mail_trouble(&name).await?;
        let stranger = (name == caller.user.name).then(|| Person { name: name.clone(), ..Person::default() });
        self.ask(move |state, now| {
            let (person, charter) =
                (state.person(&name).or_else(|missing| stranger.ok_or(missing))?, state.cluster.charter());
            let unmet = charter.unmet(Subject::of(&person), now, |_| true);
            let full = charter.disk_excesses(charter.subject_of(&person), now).map(|(_, breach)| breach);
            let unlinked = (person.uid.is_none() && person.status == Status::Registered)
                .then(|| format!("{name} has no Unix account yet"));
            let is_void = person.status != Status::Registered && (!person.roles.is_empty() || person.profile.is_some());
            let void = is_void.then(|| {
                format!("the profile and roles of {name} count only once an admin has approved or added them")
            });
            let warnings = unlinked
                .into_iter()
                .chain(void)
                .chain(unmet.into_iter().chain(full).map(|breach| breach.words))
                .chain(mail_trouble)
                .collect();
            Ok(PersonView { limits: state.cluster.limit_views(&person, now), warnings, ..view(&person, now) })
        })
        .await?
    }

    /// Registers each, and links the Unix account of its name if there is one.
    pub async fn import(&self, by: String, Import { people: changes, dry_run }: Import) -> Result<Imported, Problem> {
        let (zone, mut named) = (self.zone.clone(), std::collections::BTreeMap::new());
        for change in changes.into_iter().take(PEOPLE_MAX + 1) {
            let name = change.name.clone().ok_or_else(|| refused("each person needs a name"))?;
            people::check_name(&name).map_err(refused)?;
            if named.insert(name.clone(), (uid_of(&name), change)).is_some() {
                return Err(refused(format!("{name} is listed twice; keep one")));
            }
        }
        self.ask(move |state, now| {
            let (charter, mut done, mut changed) = (state.cluster.charter().clone(), Imported::default(), Vec::new());
            for (name, (uid, change)) in named {
                let before = charter.named(&name);
                if before.and_then(|before| before.uid).zip(uid).is_some_and(|(old, new)| old != new) {
                    let advice = format!("if it is the same person, run `turno user set {name}` first");
                    return Err(refused(format!("{name} has another uid than before; {advice}")));
                }
                let start = match before {
                    Some(Person { status: Status::Requested | Status::Confirmed, .. }) => {
                        let advice = format!("answer it with `turno user approve {name}` or `decline` first");
                        return Err(Kind::Conflict.because(format!("a request of {name} waits; {advice}")));
                    }
                    // What was asked for and declined is not taken over.
                    Some(declined @ Person { status: Status::Declined, .. }) => {
                        done.warnings.push(format!("a request of {name} was declined before"));
                        Person { profile: None, purpose: None, sponsor: None, email: None, ..declined.clone() }
                    }
                    before => before.cloned().unwrap_or_default(),
                };
                let start = Person { name: name.clone(), status: Status::Registered, ..start };
                let person = people::apply(Person { uid: uid.or(start.uid), ..start }, &change, &charter, &zone);
                let person = person.map_err(|cause| refused(format!("{name}: {cause}")))?;
                done.warnings.extend(
                    uid.is_none().then(|| {
                        format!("{name} has no Unix account yet; one of that name is linked at its first job")
                    }),
                );
                done.warnings.extend(person.has_expired(now).then(|| format!("the last day of {name} is past")));
                match before {
                    Some(before) if *before == person => done.unchanged += 1,
                    Some(before) if before.status == Status::Registered => done.changed.push(name),
                    _ => done.added.push(name),
                }
                changed.extend((before != Some(&person)).then_some(person));
            }
            check_together(&charter, &changed, now)?;
            if !dry_run {
                state.register(changed, &by, None);
            }
            Ok(done)
        })
        .await?
    }

    pub async fn change_person(&self, caller: &Caller, name: String, change: PersonChange) -> Result<(), Problem> {
        let is_own_affair = PersonChange { language: None, mail_on: None, ..change.clone() } == PersonChange::default();
        let is_self = name == caller.user.name;
        policy::authorize(caller, if is_own_affair { Action::TendPerson { is_self } } else { Action::ManagePeople })?;
        // Only an admin's word links another account of the same name.
        let (uid, zone, user) = (
            policy::may(caller, Action::ManagePeople).then(|| uid_of(&name)).flatten(),
            self.zone.clone(),
            caller.user.clone(),
        );
        self.ask(move |state, now| {
            if is_self && state.person(&name).is_err() {
                state.enrol(&user);
            }
            let (before, charter) = (state.person(&name)?, state.cluster.charter());
            // What an admin records of someone who only was enrolled, registers them.
            let status =
                if before.status == Status::Enrolled && !is_own_affair { Status::Registered } else { before.status };
            let changed =
                [people::apply(Person { uid: uid.or(before.uid), status, ..before }, &change, charter, &zone)
                    .map_err(refused)?];
            check_together(charter, &changed, now)?;
            state.register(changed.into(), &user.name, Some("user-changed"));
            Ok(())
        })
        .await?
    }

    /// For the caller, or by its sponsor for someone who may have no Unix account yet. Gives the name.
    pub async fn request_access(&self, caller: &Caller, mut asked: PersonChange) -> Result<String, Problem> {
        let (by, zone) = (caller.user.name.clone(), self.zone.clone());
        if asked.name.as_ref().is_some_and(|name| *name != by) && self.charter().is_sponsor(&by, Timestamp::now()) {
            asked.sponsor.get_or_insert(by.clone());
        }
        let (name, is_sponsor) = (asked.name.clone().unwrap_or(by.clone()), asked.sponsor.as_ref() == Some(&by));
        policy::authorize(caller, if name == by { Action::ActForOneself } else { Action::Sponsor { is_sponsor } })?;
        people::check_name(&name).map_err(refused)?;
        if asked.roles.is_some()
            || asked.shares.is_some()
            || asked.accounts.is_some()
            || asked.identities.is_some()
            || asked.expires.is_some()
        {
            return Err(refused(
                "roles, shares, accounts, identities and expiry are for an admin to set; leave them out",
            ));
        }
        let (uid, is_admin) = (uid_of(&name), policy::may(caller, Action::ManagePeople));
        self.ask(move |state, now| {
            let charter = state.cluster.charter();
            let start = Person { name: name.clone(), uid, ..charter.named(&name).cloned().unwrap_or_default() };
            if start.status == Status::Registered || start.ban(now).is_some() {
                return Err(Kind::Conflict.because(format!(
                    "{name} is {}, so there is nothing to request; ask an admin",
                    view(&start, now).standing
                )));
            }
            if name != by && !is_admin && charter.named(&name).is_some_and(|known| known.sponsor.as_ref() != Some(&by))
            {
                return Err(Kind::Conflict
                    .because(format!("{name} is known here, and must ask in person with `turno user request`")));
            }
            let status = if is_sponsor { Status::Confirmed } else { Status::Requested };
            let person = people::apply(Person { status, ..start }, &asked, charter, &zone).map_err(refused)?;
            check_together(charter, std::slice::from_ref(&person), now)?;
            for rule in charter.rules_for(Subject::of(&Person { status: Status::Registered, ..person.clone() }), now) {
                let needs =
                    |requirement, given: &Option<String>| rule.requires.contains(&requirement) && given.is_none();
                let lack = [
                    (needs(Requirement::Purpose, &person.purpose), "say what it is for with --purpose"),
                    (needs(Requirement::Sponsor, &person.sponsor), "name your sponsor's account with --sponsor"),
                ];
                lack.into_iter().find(|(lacks, _)| *lacks).map_or(Ok(()), |(_, advice)| Err(rule.breach(advice)))?;
            }
            // Asking again must not mail anyone again.
            let is_news =
                charter.named(&name).is_none_or(|before| (before.status, &before.sponsor) != (status, &person.sponsor));
            state.register(vec![person], &by, Some("access-requested"));
            if is_news {
                state.pass_on_request(&name);
            }
            Ok(name)
        })
        .await?
    }

    pub async fn answer_request(&self, caller: &Caller, name: String, answer: Answer) -> Result<(), Problem> {
        let (by, zone, charter) = (caller.user.name.clone(), self.zone.clone(), self.charter());
        let sponsor = charter.named(&name).and_then(|person| person.sponsor.clone());
        let action = Action::Sponsor { is_sponsor: sponsor.as_ref() == Some(&by) };
        policy::authorize(caller, if matches!(answer, Answer::Approve(_)) { Action::ManagePeople } else { action })?;
        let own_name = name.clone();
        let decide = move |charter: &Charter, answer: &Answer, now| {
            let waiting = charter
                .named(&name)
                .filter(|own| matches!(own.status, Status::Requested | Status::Confirmed) && own.sponsor == sponsor);
            let person = waiting
                .cloned()
                .ok_or_else(|| Kind::NotFound.because("no request of that name waits; `turno user list` shows them"))?;
            let person = match (answer, &person.sponsor) {
                (Answer::Confirm, _) => Person { status: Status::Confirmed, ..person },
                (Answer::Decline(_), _) => Person { status: Status::Declined, ..person },
                (Answer::Approve(_), Some(sponsor)) if person.status == Status::Requested => {
                    return Err(Kind::Conflict.because(format!(
                        "{sponsor} has not confirmed it; wait, or run `turno user confirm {name}` in their place"
                    )));
                }
                (Answer::Approve(change), _) => {
                    let profile = person.profile.clone().or(charter.policy.default_profile.clone());
                    people::apply(Person { status: Status::Registered, profile, ..person }, change, charter, &zone)
                        .map_err(refused)?
                }
            };
            if person.status == Status::Registered && person.has_expired(now) {
                return Err(refused("the last day is past; give a later one with --expires"));
            }
            check_together(charter, std::slice::from_ref(&person), now).map(|()| person)
        };
        let (name, planned) = (own_name, decide(&charter, &answer, Timestamp::now())?);
        let uid = if matches!(answer, Answer::Approve(_)) {
            Some(self.unix_account(&planned, &by).await?)
        } else {
            planned.uid
        };
        self.ask(move |state, now| {
            let person = Person { uid, ..decide(state.cluster.charter(), &answer, now)? };
            match answer {
                Answer::Confirm => {
                    state.register(vec![person], &by, Some("access-confirmed"));
                    state.pass_on_request(&name);
                }
                Answer::Approve(_) => {
                    state.register(vec![person], &by, Some("access-approved"));
                    state.settle_request(&name, phrase!("note-approved", name), phrase!("matter-approved", by));
                }
                Answer::Decline(reason) => {
                    let reason = people::reason(&reason).map_err(refused)?;
                    state.record(Act::new("access-declined", &by, &reason).about(&name));
                    state.save_people([person]);
                    state.settle_request(
                        &name,
                        phrase!("note-declined", reason),
                        phrase!("matter-declined", by, reason),
                    );
                }
            }
            Ok(())
        })
        .await?
    }

    /// Has the site's command make it, if there is none.
    async fn unix_account(&self, person: &Person, by: &str) -> Result<Uid, Problem> {
        let name = &person.name;
        let program = match (uid_of(name), &self.config.create_account) {
            (Some(uid), _) => return Ok(uid),
            (None, Some(program)) => program,
            (None, None) => {
                return Err(Kind::Conflict.because(format!(
                    "there is no Unix account {name}; make it, or set `create_account` in the configuration"
                )));
            }
        };
        self.record(Act::new("account-command", by, program.display()).about(name)).await?;
        let given = [
            ("TURNO_FULL_NAME", &person.full_name),
            ("TURNO_EMAIL", &person.email),
            ("TURNO_PROFILE", &person.profile),
        ];
        let mut command = tokio::process::Command::new(program);
        command
            .arg(name)
            .env_clear()
            .env("PATH", crate::os::SYSTEM_PATH)
            .envs(given.map(|(key, value)| (key, value.clone().unwrap_or_default())));
        let ran = tokio::time::timeout(CREATE_TIME_MAX, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let cause = match ran.unwrap_or_else(|late| Err(late.into())) {
            Ok(ran) if ran.status.success() => match uid_of(name) {
                Some(uid) => return Ok(uid),
                None => "succeeded, but the head sees no such account".to_owned(),
            },
            Ok(ran) => format!(
                "failed ({}): {}",
                ran.status,
                text::decode(&ran.stderr).trim().lines().last().unwrap_or_default()
            ),
            Err(e) => format!("cannot be run to its end: {e}"),
        };
        Err(Kind::Conflict.because(format!("{} {cause}; mend that, and approve {name} again", program.display())))
    }
}
