//! Prints users' records.

use jiff::Timestamp;
use turno_model::people::{DiskUse, Exception, PersonView, Sanction};
use turno_model::text;
use turno_model::text::{count, printable};
use turno_policy::limits::MeasureFormat;
use turno_slurm::time::Clock;
use turno_slurm::values;

use crate::exit::Status;
use crate::print::or_dash;
use crate::{clock, describe, print};

/// Formats the end of a user's access. If that is at midnight, it shows the last day, as the admin
/// gave it.
fn last_day(end: Timestamp, clock: &Clock) -> String {
    let local = clock.zone.to_datetime(end);
    if local.time() == jiff::civil::Time::midnight()
        && let Ok(day) = local.date().yesterday()
    {
        return day.to_string();
    }
    clock.date(end)
}

/// Joins items with commas, or returns `-` if there are none.
fn joined(items: impl Iterator<Item = String>) -> String {
    or_dash(Some(items.collect::<Vec<_>>().join(", ")))
}

pub fn list(people: Vec<PersonView>) -> Status {
    let clock = clock::now();
    let row = |view: PersonView| {
        let person = view.person;
        [
            person.name,
            view.standing,
            or_dash(person.profile.or(view.group_profile)),
            or_dash(person.sponsor),
            joined(person.roles.iter().map(ToString::to_string)),
            or_dash(person.expires.map(|at| last_day(at, &clock))),
            or_dash(person.email),
        ]
    };
    print::table(
        [
            "USER", "STANDING", "PROFILE", "SPONSOR", "ROLES", "EXPIRES", "EMAIL",
        ],
        people.into_iter().map(row),
    )
}

/// Prints a user's standing in one line, after a change, with the warnings about their record.
pub fn summary(view: &PersonView) -> Status {
    let name = &view.person.name;
    let mut text = format!("{name}: {}", view.standing);
    if let Some(profile) = &view.person.profile {
        text += &format!(", profile {profile}");
    }
    text.push('\n');
    if view.standing == "registered" {
        for warning in &view.warnings {
            text += &format!("warning: {}\n", printable(warning));
        }
    }
    print::text(&text)
}

/// Prints a user's whole record.
pub fn details(view: PersonView) -> Status {
    let clock = clock::now();
    let person = view.person;
    let addresses = joined(person.email.into_iter().chain(person.identities));
    let expires = person.expires.map(|at| last_day(at, &clock));
    let mail_types = person
        .mail_on
        .into_iter()
        .map(|kind| values::mail_type_name(kind).to_owned());
    let accepted = person
        .accepted
        .map(|accepted| format!("{}, in {}", clock.date(accepted.at), accepted.language));
    let disk = person.disk.map(|disk| format_disk_use(&disk, &clock));

    let mut rows = Vec::new();
    let mut add = |title: &str, value: String| rows.push(vec![title.to_owned(), value]);
    add("User", person.name);
    add("Standing", view.standing);
    add("Full name", or_dash(person.full_name));
    add("Addresses", addresses);
    let of_group = view
        .group_profile
        .map(|name| format!("{name} (from a group)"));
    add("Profile", or_dash(person.profile.or(of_group)));
    if !person.groups.is_empty() {
        add("Groups", person.groups.join(", "));
    }
    add("Purpose", or_dash(person.purpose));
    add("Sponsor", or_dash(person.sponsor));
    add("Expires", or_dash(expires));
    add("Language", or_dash(person.language));
    add("Mail", joined(mail_types));
    add("Accounts", joined(view.member_of.into_iter()));
    add("Shares", or_dash(person.shares));
    add(
        "Roles",
        joined(person.roles.iter().map(ToString::to_string)),
    );
    add("Accepted", or_dash(accepted));
    add("Disk", or_dash(disk));
    add("Revision", view.revision);

    for limit in &view.limits {
        let mut text = describe::limit(limit.measure, limit.max);
        if let Some(used) = limit.used {
            text += &format!(", with {} counted", limit.measure.show(used));
        }
        add("Limit", format!("{text} (rule {})", limit.rule));
    }
    for exception in &person.exceptions {
        add("Exception", format_exception(exception, &clock));
    }
    for sanction in &person.sanctions {
        add("Sanction", format_sanction(sanction, &clock));
    }
    for warning in view.warnings {
        add("To do", warning);
    }
    print::columns(&rows, 2)
}

fn format_disk_use(disk: &DiskUse, clock: &Clock) -> String {
    let size = text::size(disk.bytes as usize);
    let files = count(disk.files, "file");
    let mut text = format!("{size} in {files} at {}", clock.date(disk.measured));
    if disk.unreadable > 0 {
        text += &format!(", without {}", count(disk.unreadable, "unreadable folder"));
    }
    text
}

fn format_exception(exception: &Exception, clock: &Clock) -> String {
    let Exception { rule, reason, .. } = exception;
    let scope = describe::exception_scope(exception);
    let until = text::end_time(exception.until, &clock.zone);
    format!("to {rule} ({scope}) until {until}: {reason}")
}

fn format_sanction(sanction: &Sanction, clock: &Clock) -> String {
    let Sanction { by, reason, .. } = sanction;
    let mut kind = sanction.kind.to_string();
    if let Some(until) = sanction.until {
        kind += &format!(" until {}", text::end_time(until, &clock.zone));
    }
    format!("{kind}, by {by} on {}: {reason}", clock.date(sanction.at))
}
