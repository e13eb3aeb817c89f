//! `turno announce`: writes to all users or to some, and shows what is announced.

use std::io::IsTerminal;

use jiff::Timestamp;
use turno_client::Client;
use turno_model::announcement::{Announcements, Audience, NewAnnouncement};
use turno_model::text::{self, count, printable, printable_lines};
use turno_slurm::hostlist;

use crate::exit::Status;
use crate::{clock, print, prompt, value_parsers};

/// Write to all users by mail, in the portal and at sbatch (staff), or read what is announced
///
/// With no text, it lists the announcements and the coming maintenance.
#[derive(clap::Args)]
pub struct AnnounceArgs {
    /// The announcement in one line. It is the subject of the mail
    #[arg(value_name = "SUBJECT")]
    words: Vec<String>,
    /// The subject, instead of the argument
    #[arg(long, short, conflicts_with = "words")]
    subject: Option<String>,
    /// A longer text; - reads it from standard input
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Only to the members of these Unix groups
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    group: Vec<String>,
    /// Only to the members of these accounts or classes
    #[arg(
        long,
        visible_alias = "class",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    account: Vec<String>,
    /// Only to the people with these profiles
    #[arg(long, value_name = "PROFILES", value_delimiter = ',')]
    profile: Vec<String>,
    /// Only to these users
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    user: Vec<String>,
    /// How long to show it, like 3d, or the last day [default: 7d]
    #[arg(
        long = "for",
        visible_alias = "until",
        value_name = "TIME",
        value_parser = value_parsers::end_moment
    )]
    until: Option<Timestamp>,
    /// Count the recipients, without sending anything
    #[arg(long)]
    dry_run: bool,
    /// List the announcements and the coming maintenance
    #[arg(long, conflicts_with_all = ["words", "subject", "message"])]
    list: bool,
    /// Stop showing the announcement with this number
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["words", "subject", "message", "list"])]
    end: Option<u64>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Words that someone would give as a subcommand, and that must not be mailed to everyone.
const NOT_SUBJECTS: [&str; 8] = [
    "list", "ls", "show", "help", "end", "delete", "remove", "cancel",
];

pub async fn main(args: AnnounceArgs) -> Status {
    let client = Client::from_environment()?;
    if let Some(id) = args.end {
        client.end_announcement(id).await?;
        return print::text(&format!("Announcement {id} is no longer shown.\n"));
    }
    if let [first, rest @ ..] = &args.words[..]
        && rest.len() <= 1
        && NOT_SUBJECTS.contains(&first.as_str())
    {
        anyhow::bail!("nothing was sent; use --list or --end NUMBER, or give that as --subject");
    }

    let subject = args.subject.unwrap_or(args.words.join(" "));
    let audience = Audience {
        users: args.user,
        accounts: args.account,
        groups: args.group,
        profiles: args.profile,
    };
    let is_piped = subject.is_empty() && !args.list && !std::io::stdin().is_terminal();
    let text = match args.message {
        Some(text) if text != "-" => text,
        None if !is_piped => String::new(),
        _ => prompt::read_text()?,
    };
    if subject.is_empty() && text.is_empty() && audience == Audience::default() {
        return list(client.announcements().await?, args.json);
    }

    let request = NewAnnouncement {
        subject,
        text,
        audience,
        until: args.until,
        dry_run: args.dry_run,
    };
    let announced = client.announce(&request).await?;
    if args.json {
        return print::json(&announced);
    }
    let users = count(announced.recipients as u64, "user");
    print::text(&match announced.id {
        Some(id) => format!("Announcement {id} is mailed to {users}.\n"),
        None => format!("It would be mailed to {users} (a dry run: nothing is sent).\n"),
    })
}

fn list(current: Announcements, json: bool) -> Status {
    if json {
        return print::json(&current);
    }
    let zone = clock::now().zone;
    let mut parts = Vec::new();
    for maintenance in current.maintenance {
        let end = maintenance.end.map(|end| text::minute(end, &zone));
        parts.push(format!(
            "Maintenance of {}, from {} until {}\n",
            hostlist::fold(&maintenance.nodes),
            text::minute(maintenance.start, &zone),
            end.as_deref().unwrap_or("further notice")
        ));
    }
    for announcement in current.announcements {
        let mut part = format!(
            "{}. {}\n({}, {})\n",
            announcement.id,
            printable(&announcement.subject),
            announcement.by,
            text::minute(announcement.at, &zone)
        );
        if announcement.text != announcement.subject {
            part += &format!("{}\n", printable_lines(&announcement.text));
        }
        parts.push(part);
    }
    if parts.is_empty() {
        return print::text("Nothing is announced.\n");
    }
    print::text(&parts.join("\n"))
}
