//! `turno user`: the people of the lab.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use jiff::Timestamp;

use super::print::{self, or_dash};
use super::{Status, policy};
use crate::client::Client;
use crate::model::limits::REQUEST_BYTES_MAX;
use crate::model::people::{Import, Penalty, Person, PersonChange, PersonView, Reasoned, Role, Sanction};
use crate::model::problem::Problem;
use crate::model::spec::MailType;
use crate::model::text::{self, variant_name};
use crate::os::accounts;
use crate::policy::roster::{self, DateOrder};
use crate::slurm::time::Clock;
use crate::slurm::values;

const COMMAND: &str = "turno user";
pub const ME: &str = "@me";

/// Show your record and limits, ask for access, or manage people
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show a record, with its limits and what counts against them [default: yours]
    Show { name: Option<String> },
    /// List the people whom you may see
    List,
    /// Ask for access; a sponsor may ask for someone else, who needs no Unix account yet
    Request {
        name: Option<String>,
        #[command(flatten)]
        asked: Asked,
    },
    /// Confirm a request that names you as sponsor
    Confirm { name: String },
    /// Approve a request, and link or make its Unix account (admins)
    Approve(Named),
    /// Decline a request (its sponsor, or admins)
    Decline {
        name: String,
        #[arg(long)]
        reason: String,
    },
    /// Register someone (admins)
    Add(Named),
    /// Change a record; empty text clears a field (admins, or your own language and mail)
    Set(Named),
    /// Add or change everyone in a CSV file, or nobody if a row is wrong (admins)
    Import {
        /// With a row that names the columns: user, full name, email, profile, purpose, sponsor, expires, language, accounts, shares, roles
        file: PathBuf,
        /// Whether dates like 03/04/2030 have the day or the month first
        #[arg(long, value_name = "ORDER")]
        dates: Option<DateOrder>,
        /// Say what would be done, and do nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Record a warning, and mail it (admins)
    Warn(Grounds),
    /// Cancel someone's jobs, and stop their tokens and new jobs for now (admins)
    Suspend {
        #[command(flatten)]
        grounds: Grounds,
        /// How long, like 14d, or the last day [default: until reinstated]
        #[arg(long = "for", visible_alias = "until", value_name = "TIME", value_parser = super::end_moment)]
        until: Option<Timestamp>,
    },
    /// Cancel someone's jobs, delete their tokens and end their access (admins)
    Revoke(Grounds),
    /// End a suspension or revocation (admins)
    Reinstate(Grounds),
    /// Measure disk space now, as after deleting files [default: yours]
    Measure { name: Option<String> },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Asked {
    #[arg(long, value_name = "TEXT")]
    full_name: Option<String>,
    #[arg(long, value_name = "ADDRESS")]
    email: Option<String>,
    /// One of those that `turno policy show` lists
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// What the cluster is used for
    #[arg(long, value_name = "TEXT")]
    purpose: Option<String>,
    /// The account of whoever is responsible
    #[arg(long, value_name = "USER")]
    sponsor: Option<String>,
    /// For the rules and mail, like en, pt, es or fr
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Named {
    /// That of the Unix account
    #[arg(default_value = ME, hide_default_value = true)]
    name: String,
    #[command(flatten)]
    asked: Asked,
    /// The mail of batch jobs that have no --mail-type, like END,FAIL or NONE
    #[arg(long, value_name = "TYPES", value_parser = mail_types)]
    mail_type: Option<::std::vec::Vec<MailType>>,
    /// The last day, like 2030-12-31
    #[arg(long, value_name = "DATE")]
    expires: Option<String>,
    /// All the accounts that they are in
    #[arg(long, visible_alias = "accounts", value_name = "NAMES", value_delimiter = ',')]
    account: Option<Vec<String>>,
    /// Their weight in fairshare
    #[arg(long, value_name = "N")]
    shares: Option<u32>,
    /// All their roles, of user, sponsor, support, auditor and admin
    #[arg(long, visible_alias = "roles", value_name = "ROLES", value_delimiter = ',', value_parser = role)]
    role: Option<Vec<Role>>,
    /// All their further mail addresses, and outside identities as ISSUER#SUBJECT
    #[arg(long, value_name = "IDENTITIES", value_delimiter = ',')]
    identity: Option<Vec<String>>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Grounds {
    name: String,
    /// It is mailed to them, and audited
    #[arg(long)]
    reason: String,
    /// The id of the rule that was broken
    #[arg(long)]
    rule: Option<String>,
}

fn role(name: &str) -> Result<Role, &'static str> {
    let name = if name.is_empty() { "user" } else { name };
    serde_json::from_value(name.into()).map_err(|_| "choose from user, sponsor, support, auditor and admin")
}

fn mail_types(list: &str) -> Result<Vec<MailType>, String> {
    let mut types = Vec::new();
    values::parse_mail_types(list, &mut types)?
        .pop()
        .map_or(Ok(types), |unsent| Err(format!("{unsent} has no effect in turno")))
}

impl From<Asked> for PersonChange {
    fn from(Asked { full_name, email, profile, purpose, sponsor, language }: Asked) -> Self {
        Self { full_name, email, profile, purpose, sponsor, language, ..Self::default() }
    }
}

impl Named {
    fn split(self) -> (String, PersonChange) {
        let Self {
            name,
            asked,
            mail_type: mail_on,
            expires,
            account: accounts,
            shares,
            role: roles,
            identity: identities,
        } = self;
        (name, PersonChange { mail_on, expires, accounts, shares, roles, identities, ..asked.into() })
    }
}

pub async fn main(Arguments { action, json }: Arguments) -> Status {
    let client = Client::from_environment()?;
    let sanction = async |kind, Grounds { name, reason, rule }, until| {
        let (by, at) = Default::default();
        client.add_to_person(&name, "sanctions", &Sanction { kind, reason, rule, until, by, at }).await
    };
    let shows_all = matches!(action, Action::Show { .. } | Action::Measure { .. });
    let person = match action {
        Action::List if json => return print::json(&client.people().await?),
        Action::List => return list(client.people().await?),
        Action::Import { file, dates, dry_run } => return import(&client, file, dates, dry_run, json).await,
        Action::Show { name } => client.person(name.as_deref().unwrap_or(ME)).await,
        Action::Measure { name } => client.add_to_person(name.as_deref().unwrap_or(ME), "measure", &()).await,
        Action::Request { name, asked } => client.request_access(&PersonChange { name, ..asked.into() }).await,
        Action::Confirm { name } => client.answer_request(&name, "confirm", &()).await,
        Action::Decline { name, reason } => client.answer_request(&name, "decline", &Reasoned { reason }).await,
        Action::Approve(named) => {
            let (name, change) = named.split();
            client.answer_request(&name, "approve", &change).await
        }
        Action::Add(named) => {
            let (name, change) = named.split();
            anyhow::ensure!(name != ME, "name the Unix account to add");
            client.add_person(&PersonChange { name: Some(name), ..change }).await
        }
        Action::Set(named) => {
            let (name, change) = named.split();
            client.change_person(&name, &change).await
        }
        Action::Warn(grounds) => sanction(Penalty::Warning, grounds, None).await,
        Action::Suspend { grounds, until } => sanction(Penalty::Suspension, grounds, until).await,
        Action::Revoke(grounds) => sanction(Penalty::Revocation, grounds, None).await,
        Action::Reinstate(grounds) => sanction(Penalty::Reinstatement, grounds, None).await,
    }?;
    match json {
        true => print::json(&person),
        false if shows_all => show(person),
        false => {
            let PersonView { person: Person { name, profile, .. }, standing, warnings, .. } = person;
            let profile = profile.map(|profile| format!(", profile {profile}")).unwrap_or_default();
            let notes = warnings
                .iter()
                .filter(|_| standing == "registered")
                .map(|warning| format!("{name} will be told: {}\n", text::printable(warning)));
            print::text(&format!("{name}: {standing}{profile}\n{}", notes.collect::<String>()))
        }
    }
}

/// Access that ends at midnight is shown by its last day, as it was given.
fn last_day(end: Timestamp, clock: &Clock) -> String {
    let local = clock.zone.to_datetime(end);
    local
        .date()
        .yesterday()
        .ok()
        .filter(|_| local.time() == jiff::civil::Time::midnight())
        .map_or_else(|| clock.date(end), |day| day.to_string())
}

fn joined(items: impl Iterator<Item = String>) -> String {
    or_dash(Some(items.collect::<Vec<_>>().join(", ")))
}

fn list(people: Vec<PersonView>) -> Status {
    let clock = super::clock();
    let row = |PersonView { person, standing, .. }| {
        let [profile, sponsor, email] = [person.profile, person.sponsor, person.email].map(or_dash);
        let (roles, expires) =
            (joined(person.roles.iter().map(variant_name)), or_dash(person.expires.map(|at| last_day(at, &clock))));
        [person.name, standing, profile, sponsor, roles, expires, email]
    };
    print::table(["USER", "STANDING", "PROFILE", "SPONSOR", "ROLES", "EXPIRES", "EMAIL"], people.into_iter().map(row))
}

fn show(PersonView { person, standing, limits, warnings }: PersonView) -> Status {
    let clock = super::clock();
    let accepted = person.accepted.map(|own| format!("{}, in {}", clock.date(own.at), own.language));
    let disk = person.disk.map(|disk| {
        let unseen =
            (disk.unreadable > 0).then(|| format!(", without {}", text::count(disk.unreadable, "unreadable folder")));
        let (size, files) = (text::size(disk.bytes as usize), text::count(disk.files, "file"));
        format!("{size} in {files} at {}{}", clock.date(disk.measured), unseen.unwrap_or_default())
    });
    let mut rows = vec![
        ("User", person.name),
        ("Standing", standing),
        ("Full name", or_dash(person.full_name)),
        ("Addresses", joined(person.email.into_iter().chain(person.identities))),
        ("Profile", or_dash(person.profile)),
        ("Purpose", or_dash(person.purpose)),
        ("Sponsor", or_dash(person.sponsor)),
        ("Expires", or_dash(person.expires.map(|at| last_day(at, &clock)))),
        ("Language", or_dash(person.language)),
        ("Mail", joined(person.mail_on.into_iter().map(|kind| values::mail_type_name(kind).to_owned()))),
        ("Accounts", joined(person.accounts.into_iter())),
        ("Shares", or_dash(person.shares)),
        ("Roles", joined(person.roles.iter().map(variant_name))),
        ("Accepted", or_dash(accepted)),
        ("Disk", or_dash(disk)),
    ];
    rows.extend(limits.iter().map(|limit| {
        let used = limit.used.map(|used| format!(", with {} counted", limit.measure.show(used)));
        (
            "Limit",
            format!(
                "{}{} (rule {})",
                policy::describe_limit(limit.measure, limit.max),
                used.unwrap_or_default(),
                limit.rule
            ),
        )
    }));
    rows.extend(
        person
            .exceptions
            .iter()
            .map(|own| ("Exception", format!("to {} until {}: {}", own.rule, clock.date(own.until), own.reason))),
    );
    rows.extend(person.sanctions.iter().map(|own| {
        let until = own.until.map(|until| format!(" until {}", clock.date(until))).unwrap_or_default();
        (
            "Sanction",
            format!("{}{until}, by {} on {}: {}", variant_name(&own.kind), own.by, clock.date(own.at), own.reason),
        )
    }));
    rows.extend(warnings.into_iter().map(|warning| ("To do", warning)));
    print::columns(&rows.into_iter().map(|(title, value)| vec![title.to_owned(), value]).collect::<Vec<_>>(), 2)
}

async fn import(client: &Client, file: PathBuf, dates: Option<DateOrder>, dry_run: bool, json: bool) -> Status {
    let (mut bytes, name) = (Vec::new(), file.display().to_string());
    let read =
        std::fs::File::open(&file).and_then(|file| file.take(REQUEST_BYTES_MAX as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {name}"))?;
    Problem::check_size(&name, bytes.len(), REQUEST_BYTES_MAX, "import it in parts")?;
    let roster = roster::read(&bytes, dates, |name| accounts::by_name(name).is_some())
        .map_err(|cause| anyhow!("{name}: {cause}"))?;
    let mut done = client
        .import(&Import { people: roster.people, dry_run })
        .await
        .with_context(|| format!("nobody in {name} was imported"))?;
    done.warnings.splice(..0, roster.warnings);
    if json {
        return print::json(&done);
    }
    print::warnings(COMMAND, &done.warnings);
    let lines = [("add", &done.added), ("change", &done.changed)]
        .into_iter()
        .flat_map(|(verb, names)| names.iter().map(move |name| format!("{verb} {name}\n")));
    let (added, changed, mood) =
        (done.added.len(), done.changed.len(), if dry_run { " (a dry run: nothing is stored)" } else { "" });
    print::text(&format!(
        "{}{added} added, {changed} changed, {} unchanged{mood}\n",
        lines.collect::<String>(),
        done.unchanged
    ))
}
