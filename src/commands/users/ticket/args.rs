//! The command line of `turno ticket`.

use std::path::PathBuf;

use anyhow::anyhow;
use jiff::Timestamp;
use turno_model::ids::JobSelector;
use turno_model::policy::Measure;
use turno_model::routes::ME;
use turno_model::ticket::{ExceptionRequest, TicketKind, TicketState, Urgency};

use crate::value_parsers;

/// Ask the staff for help, and follow your tickets
#[derive(clap::Args)]
pub struct TicketArgs {
    #[command(subcommand)]
    pub action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Open a ticket
    Open(Box<OpenArgs>),
    /// List the tickets that you may see, except closed ones
    List(ListArgs),
    /// Find the tickets, including closed ones, that contain all of these words
    Search {
        /// The words, in any order and in either case
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Print a ticket with its messages
    Show {
        /// The ticket's number
        #[arg(value_parser = ticket_number)]
        id: i64,
        /// Also show the parts of mails that quote earlier ones
        #[arg(long)]
        full: bool,
    },
    /// Reply to a ticket; this reopens it if it is closed
    Reply {
        #[command(flatten)]
        reply: ReplyArgs,
        /// Write a note that only the staff see
        #[arg(long)]
        internal: bool,
    },
    /// Close a ticket
    Close(StateChangeArgs),
    /// Reopen a ticket
    Reopen(StateChangeArgs),
    /// Save a ticket's attachments
    Save {
        /// The ticket's number
        #[arg(value_parser = ticket_number)]
        id: i64,
        /// The attachments' names or numbers [default: all]
        names: Vec<String>,
        /// The directory to save them in; - prints one attachment
        #[arg(long, value_name = "DIR", default_value = ".")]
        to: PathBuf,
    },
    /// Change who is copied on a ticket; staff can also change its other fields
    Set(SetArgs),
    /// Write a note that only the staff see (staff)
    Note(ReplyArgs),
    /// Assign a ticket to someone (staff)
    Assign {
        /// The ticket's number
        #[arg(value_parser = ticket_number)]
        id: i64,
        /// The assignee; an empty name removes the assignment [default: you]
        #[arg(default_value = ME, hide_default_value = true)]
        user: String,
    },
    /// Merge a ticket into another (staff)
    Merge {
        /// The ticket's number
        #[arg(value_parser = ticket_number)]
        id: i64,
        /// The number of the ticket that stays
        #[arg(value_parser = ticket_number)]
        into: i64,
        /// Merge even if users then see messages that they could not see before
        #[arg(long)]
        share: bool,
    },
    /// Grant a limit request, as it was asked or with the changes given here, and close it (admins;
    /// for more time, also staff)
    Approve(ApproveArgs),
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListArgs {
    /// Also list closed tickets
    #[arg(long, short)]
    pub all: bool,
    /// Only those that have waited too long for an answer
    #[arg(long)]
    pub overdue: bool,
    /// open, waiting or closed
    #[arg(long, value_parser = value_parsers::variant::<TicketState>)]
    pub state: Option<TicketState>,
    /// help, error, suggestion, incident, access, limit or appeal
    #[arg(long, value_parser = value_parsers::variant::<TicketKind>)]
    pub kind: Option<TicketKind>,
    /// Only those that this user takes part in
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only those with this assignee; @me means you, and an empty name means unassigned
    #[arg(long, value_name = "USER")]
    pub assignee: Option<String>,
    /// Only those that contain all of these words
    #[arg(long, value_name = "WORDS")]
    pub search: Option<String>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReplyArgs {
    /// The ticket's number
    #[arg(value_parser = ticket_number)]
    pub id: i64,
    /// The text, instead of --message
    #[arg(conflicts_with = "message")]
    pub text: Option<String>,
    #[command(flatten)]
    pub body: MessageArgs,
    /// Begin with this canned answer (staff)
    #[arg(long, value_name = "NAME")]
    pub canned: Option<String>,
    /// Also close the ticket
    #[arg(long)]
    pub close: bool,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct StateChangeArgs {
    /// The ticket's number
    #[arg(value_parser = ticket_number)]
    pub id: i64,
    /// Add this reply first
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
}

/// The options that describe an exception to a rule, in a request or in its approval.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ExceptionArgs {
    /// For a limit request: the rule, from `turno user show`
    #[arg(long, value_name = "ID")]
    pub rule: Option<String>,
    /// The limit that you want, like job_gpus=4; may be repeated [default: no limit]
    #[arg(long, value_name = "LIMIT=VALUE", value_parser = value_parsers::limit)]
    pub max: Vec<(Measure, u64)>,
    /// How long, like 14d, or the last day
    #[arg(
        long = "for",
        visible_alias = "until",
        value_name = "TIME",
        value_parser = value_parsers::end_moment
    )]
    pub until: Option<Timestamp>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SetArgs {
    /// The ticket's number
    #[arg(value_parser = ticket_number)]
    pub id: i64,
    /// Copy these users, who then see everything except internal notes
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    pub cc: Vec<String>,
    /// Stop copying these users
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    pub no_cc: Vec<String>,
    /// low, normal, high or urgent
    #[arg(long, value_parser = value_parsers::variant::<Urgency>)]
    pub priority: Option<Urgency>,
    /// help, error, suggestion, incident, access, limit or appeal
    #[arg(long, value_parser = value_parsers::variant::<TicketKind>)]
    pub kind: Option<TicketKind>,
    /// A new subject
    #[arg(long)]
    pub subject: Option<String>,
    /// A new requester
    #[arg(long, value_name = "USER")]
    pub requester: Option<String>,
    /// Attach this job
    #[arg(long, value_name = "ID")]
    pub job: Option<JobSelector>,
    /// open, or waiting if the staff need an answer from someone else
    #[arg(long, value_parser = value_parsers::variant::<TicketState>)]
    pub state: Option<TicketState>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ApproveArgs {
    /// The ticket's number
    #[arg(value_parser = ticket_number)]
    pub id: i64,
    #[command(flatten)]
    pub exception: ExceptionArgs,
    /// Lift the whole rule, even if only some of its limits were asked for
    #[arg(long, conflicts_with = "max")]
    pub whole_rule: bool,
    /// For a request for more time: add this much instead, like 2h
    #[arg(long, value_name = "TIME", value_parser = value_parsers::added_time)]
    pub more_time: Option<u64>,
}

impl From<ExceptionArgs> for ExceptionRequest {
    fn from(ExceptionArgs { rule, max, until }: ExceptionArgs) -> Self {
        Self {
            rule,
            max: max.into_iter().collect(),
            until,
        }
    }
}

/// Parses a ticket's number, with or without the `#` that mail subjects put before it.
fn ticket_number(text: &str) -> anyhow::Result<i64> {
    text.trim_start_matches('#')
        .parse()
        .map_err(|_| anyhow!("write a ticket's number"))
}

/// The text and the attachments of a message.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct MessageArgs {
    /// The text [default: standard input]
    #[arg(
        long,
        short,
        value_name = "TEXT",
        visible_alias = "body",
        allow_hyphen_values = true
    )]
    pub message: Option<String>,
    /// A file to attach; may be repeated
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct OpenArgs {
    /// The subject, in one line [default: the job, or the first line of the text]
    #[arg(value_name = "SUBJECT", conflicts_with = "subject")]
    pub title: Vec<String>,
    /// The subject, instead of the argument
    #[arg(long, short)]
    pub subject: Option<String>,
    #[command(flatten)]
    pub body: MessageArgs,
    /// Attach a report on this job: its request, script, timeline, usage and last output, with
    /// likely secrets masked
    #[arg(long, short, value_name = "ID")]
    pub job: Option<JobSelector>,
    /// Refer to the job without attaching its report
    #[arg(long, requires = "job")]
    pub no_report: bool,
    /// help, error, suggestion, incident, access, limit or appeal [default: help]
    #[arg(long, short, value_parser = value_parsers::variant::<TicketKind>)]
    pub kind: Option<TicketKind>,
    /// Copy these users
    #[arg(long, value_name = "USERS", value_delimiter = ',')]
    pub cc: Vec<String>,
    #[command(flatten)]
    pub exception: ExceptionArgs,
    /// Ask to add this much to the time limit of the running job, like 2h or 1-00:00:00
    #[arg(long, value_name = "TIME", requires = "job", value_parser = value_parsers::added_time)]
    pub more_time: Option<u64>,
    /// Open it for this user or address (staff)
    #[arg(long, value_name = "USER")]
    pub requester: Option<String>,
    /// Show what would be attached, without opening a ticket
    #[arg(long, visible_alias = "preview", requires = "job")]
    pub dry_run: bool,
    /// Do not ask before attaching the report, even at a terminal
    #[arg(long, short)]
    pub yes: bool,
}
