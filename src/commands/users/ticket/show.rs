//! Prints tickets.

use turno_desk::tickets::job_report::describe_exception_request;
use turno_desk::tickets::quotes;
use turno_model::text;
use turno_model::text::{count, printable};
use turno_model::ticket::{Message, MessageKind, Origin, Ticket, TicketView};
use turno_slurm::time;
use turno_slurm::time::Clock;

use super::NAME;
use crate::exit::Status;
use crate::print::or_dash;
use crate::{clock, print};

/// Indents a text, so that nothing in it can look like the start of another message.
pub fn indented(text: &str) -> String {
    text::printable_multiline(text)
        .lines()
        .map(|line| format!("    {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns a ticket's state for display, which also shows a merge or an overdue answer.
fn state(ticket: &Ticket, clock: &Clock) -> String {
    match (ticket.merged_into, ticket.due) {
        (Some(other), _) => format!("merged:{other}"),
        (_, Some(due)) if due < clock.now => "overdue".to_owned(),
        _ => ticket.state.to_string(),
    }
}

pub fn list(tickets: Vec<Ticket>, json: bool) -> Status {
    if json {
        return print::json(&tickets);
    }
    let clock = clock::now();
    let row = |ticket: Ticket| {
        let state = state(&ticket, &clock);

        [
            ticket.id.to_string(),
            state,
            ticket.priority.to_string(),
            ticket.kind.to_string(),
            or_dash(ticket.requester),
            or_dash(ticket.assignee),
            clock.date(ticket.updated),
            ticket.subject,
        ]
    };
    print::table(
        [
            "TICKET",
            "STATE",
            "PRIORITY",
            "KIND",
            "REQUESTER",
            "ASSIGNEE",
            "UPDATED",
            "SUBJECT",
        ],
        tickets.into_iter().map(row),
    )
}

/// Returns the labels after a message's author, like ` [staff] [by mail]`.
fn labels(message: &Message) -> String {
    let mut labels = String::new();
    if message.internal {
        labels += " [INTERNAL]";
    }
    if message.from_staff {
        labels += " [staff]";
    }
    if message.automatic {
        labels += " [automatic]";
    }
    match message.via {
        Origin::Mail if message.unproven => labels += " [by mail, sender not proven]",
        Origin::Mail => labels += " [by mail]",
        Origin::OtherDesk => labels += " [from the other desk]",
        _ => {}
    }
    labels
}

/// Formats a message. Unless `full`, the parts that quote earlier mail are folded.
fn format_message(message: &Message, clock: &Clock, full: bool) -> String {
    let date = clock.date(message.at);
    let author = printable(&message.author);
    let title = match message.kind {
        MessageKind::Event => return format!("{date}  {author} {}\n", printable(&message.text)),
        MessageKind::Report => format!("{date}  what turno knows of the job{}", labels(message)),
        MessageKind::Text => format!("{date}  {author}{}", labels(message)),
    };
    let mut lines = vec![title];

    let placeholder =
        |lines: usize| format!("[{}; --full shows all]", count(lines as u64, "quoted line"));
    let body = if full || message.via == Origin::Turno {
        indented(&message.text)
    } else {
        indented(&quotes::fold(&message.text, placeholder))
    };
    if !body.is_empty() {
        lines.push(body);
    }

    if let Some(address) = &message.reply_to {
        let address = printable(address);
        lines.push(format!("  Its Reply-To, where nothing is sent: {address}"));
    }
    for file in &message.attachments {
        let name = printable(&file.name);
        let size = text::size(file.bytes);
        lines.push(format!("  Attachment {}: {name} ({size})", file.id));
    }
    for name in &message.left_out {
        let name = printable(name);
        lines.push(format!("  Left out, being over a limit: {name}"));
    }
    lines.join("\n") + "\n"
}

/// Prints a ticket's fields and its messages.
pub fn details(view: TicketView, full: bool) -> Status {
    let clock = clock::now();
    let ticket = view.ticket;
    let mut rows = Vec::new();
    let mut add = |title: &str, value: String| rows.push(vec![title.to_owned(), value]);

    add("State", state(&ticket, &clock));
    add("Kind", ticket.kind.to_string());
    add("Priority", ticket.priority.to_string());
    if let Some(requester) = ticket.requester {
        add("Requester", requester);
    }
    if !ticket.copied.is_empty() {
        add("Copied", ticket.copied.join(", "));
    }
    if let Some(assignee) = ticket.assignee {
        add("Assignee", assignee);
    }
    if let Some(job) = ticket.job {
        add("Job", job.to_string());
    }
    if let Some(request) = &ticket.wish {
        add("Asks for", describe_exception_request(request, &clock.zone));
    }
    if let Some(request) = ticket.more_time {
        let (more, limit) = (
            time::long(request.more_s),
            time::long(request.present_limit_s),
        );
        add(
            "Asks for",
            format!("{more} more than the time limit of {limit}"),
        );
    }
    if let Some(due) = ticket.due {
        add("Answer due", clock.date(due));
    }
    for warning in view.warnings {
        add("Warning", warning);
    }

    let messages: Vec<_> = view
        .messages
        .iter()
        .map(|message| format_message(message, &clock, full))
        .collect();
    print::text(&format!(
        "Ticket {}: {}\n{}\n{}",
        ticket.id,
        printable(&ticket.subject),
        print::columns_text(&rows, 2),
        messages.join("\n")
    ))
}

/// Prints a ticket's state in one line, after a change.
pub fn summary(view: &TicketView) -> Status {
    print::warnings(NAME, &view.warnings);
    let ticket = &view.ticket;
    print::text(&format!(
        "Ticket {} is {}: {}\n",
        ticket.id,
        ticket.state,
        printable(&ticket.subject)
    ))
}
