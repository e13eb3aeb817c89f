//! `turno ticket`: opens, follows and answers help desk tickets.

mod args;
mod attachments;
mod open;
mod show;
mod write;

use jiff::Timestamp;
use turno_client::Client;
use turno_model::ids::TicketId;
use turno_model::mail::UnmatchedMail;
use turno_model::text::{count, printable};
use turno_model::ticket::{
    Approval, ExceptionRequest, Merge, MessageKind, TicketChange, TicketFilter, TicketReply,
    TicketState, TicketView,
};

pub use self::args::TicketArgs;
use self::args::{Action, ApproveArgs, ListArgs, SetArgs, StateChangeArgs};
use crate::exit::Status;
use crate::print;

/// The prefix of this command's messages.
const NAME: &str = "turno ticket";

pub async fn main(TicketArgs { action, json }: TicketArgs) -> Status {
    let client = &Client::from_environment()?;
    // This is `None` if the change took the caller off the ticket.
    let view = match action {
        Action::List(args) => return list(client, args, json).await,
        Action::Search { words } => {
            let filter = TicketFilter {
                all: true,
                search: Some(words.join(" ")),
                ..TicketFilter::default()
            };
            return show::list(client.tickets(filter).await?, json);
        }
        Action::Show { id, .. } if json => return print::json(&client.ticket(id).await?),
        Action::Show { id, full } => return show::details(client.ticket(id).await?, full),
        Action::Save { id, names, to } => {
            return attachments::save(client, id, &names, &to, json).await;
        }
        Action::Open(args) => match open::main(client, *args, json).await? {
            Some(view) => Some(view),
            None => return Ok(0),
        },
        Action::Reply { reply, internal } => Some(write::reply(client, reply, internal).await?),
        Action::Note(args) => Some(write::reply(client, args, true).await?),
        Action::Close(args) => set_state(client, args, TicketState::Closed).await?,
        Action::Reopen(args) => set_state(client, args, TicketState::Open).await?,
        Action::Set(args) => set(client, args).await?,
        Action::Assign { id, user } => {
            let change = TicketChange {
                assignee: Some(user),
                ..TicketChange::default()
            };
            client.change_ticket(id, &change).await?
        }
        Action::Merge { id, into, share } => {
            let merge = Merge {
                into: TicketId(into),
                share,
            };
            Some(client.merge_ticket(id, &merge).await?)
        }
        Action::Approve(args) => Some(approve(client, args, json).await?),
    };

    if json {
        return print::json(&view);
    }
    match view {
        Some(view) => show::summary(&view),
        None => print::text("You are off the ticket.\n"),
    }
}

async fn list(client: &Client, args: ListArgs, json: bool) -> Status {
    if !json {
        mention_unmatched_mail(client).await;
    }
    let filter = TicketFilter {
        all: args.all,
        state: args.state,
        kind: args.kind,
        user: args.user,
        assignee: args.assignee,
        overdue: args.overdue,
        search: args.search,
        ..TicketFilter::default()
    };
    show::list(client.tickets(filter).await?, json)
}

/// Tells the staff of recent mail that matched no ticket, since nothing else does. For other users
/// the request fails, and nothing is printed.
async fn mention_unmatched_mail(client: &Client) {
    let is_recent = |mail: &&UnmatchedMail| {
        mail.bounced.is_none() && Timestamp::now().duration_since(mail.at).as_hours() < 7 * 24
    };
    let unmatched = client.unmatched_mail().await.unwrap_or_default();
    let recent = unmatched.iter().filter(is_recent).count();
    if recent > 0 {
        let mails = count(recent as u64, "mail");
        let note = format!("`turno desk aside` lists {mails} of the last week with no ticket");
        print::note(NAME, &note);
    }
}

/// Closes or reopens a ticket, after adding the reply if there is one.
async fn set_state(
    client: &Client,
    args: StateChangeArgs,
    state: TicketState,
) -> anyhow::Result<Option<TicketView>> {
    if let Some(text) = args.message {
        let reply = TicketReply {
            text,
            close: state == TicketState::Closed,
            ..TicketReply::default()
        };
        client.reply_to_ticket(args.id, &reply).await?;
    }
    let change = TicketChange {
        state: Some(state),
        ..TicketChange::default()
    };
    Ok(client.change_ticket(args.id, &change).await?)
}

async fn set(client: &Client, args: SetArgs) -> anyhow::Result<Option<TicketView>> {
    let change = TicketChange {
        state: args.state,
        copy: args.cc,
        uncopy: args.no_cc,
        subject: args.subject,
        kind: args.kind,
        priority: args.priority,
        assignee: None,
        requester: args.requester,
        job: args.job,
    };
    Ok(client.change_ticket(args.id, &change).await?)
}

/// Grants a limit request, and prints the message that says what was granted.
async fn approve(client: &Client, args: ApproveArgs, json: bool) -> anyhow::Result<TicketView> {
    let ExceptionRequest { rule, max, until } = args.exception.into();
    let approval = Approval {
        rule,
        max,
        whole_rule: args.whole_rule,
        until,
        more_time_s: args.more_time,
        requester: None,
    };
    let view = client.approve_ticket(args.id, &approval).await?;

    let granted = view
        .messages
        .iter()
        .rfind(|message| message.kind == MessageKind::Text);
    if !json && let Some(message) = granted {
        // The message is in the requester's language, which may not be the reader's.
        let text = printable(&message.text);
        print::text(&format!("Approved. The requester is told: {text}\n"))?;
    }
    Ok(view)
}
