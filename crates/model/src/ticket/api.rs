//! The API types for opening, answering, changing and listing tickets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    AttachmentUpload, ExceptionRequest, Message, Ticket, TicketKind, TicketState, Urgency,
};
use crate::ids::{JobSelector, TicketId};
use crate::is_default;
use crate::paging::PageOrder;
use crate::policy::{LimitAmounts, Measure};

/// A ticket with its messages.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TicketView {
    #[serde(flatten)]
    pub ticket: Ticket,
    pub messages: Vec<Message>,
    /// Warnings for the staff about people whose mail cannot be delivered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// A request to open a ticket.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewTicket {
    /// The subject. The default is the job's name and state, or else the first line of the text.
    pub subject: String,
    pub text: String,
    /// The kind. The default is `limit` if `wish` or `more_time_s` is given, and otherwise `help`.
    pub kind: Option<TicketKind>,
    /// The job that the ticket is about.
    #[schema(value_type = Option<String>)]
    pub job: Option<JobSelector>,
    /// The job's report, as it was previewed. By default, a new one is generated.
    pub report: Option<JobReport>,
    /// Whether to only name the job, without attaching its report.
    pub no_report: bool,
    /// The exception that a limit request asks for.
    pub wish: Option<ExceptionRequest>,
    /// The time to add to the limit of `job`, which must be running.
    #[serde(skip_serializing_if = "is_default")]
    pub more_time_s: Option<u64>,
    /// The users to copy. The staff may also give mail addresses.
    pub copied: Vec<String>,
    /// The person for whom the ticket is opened. Only the staff may set this.
    pub requester: Option<String>,
    pub attachments: Vec<AttachmentUpload>,
}

/// A request to add a message to a ticket.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Reply)]
pub struct TicketReply {
    pub text: String,
    /// The name of a canned answer to put before the text. Only the staff may set this.
    pub canned: Option<String>,
    /// Whether only the staff see the message. Only the staff may set this.
    pub internal: bool,
    /// Whether to close the ticket too.
    pub close: bool,
    pub attachments: Vec<AttachmentUpload>,
}

/// A change to a ticket. An omitted field stays as it is. Only the staff may set fields other than
/// `state`, `copy` and `uncopy`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TicketChange {
    pub state: Option<TicketState>,
    /// The people to start copying.
    pub copy: Vec<String>,
    /// The people to stop copying.
    pub uncopy: Vec<String>,
    /// The new subject.
    pub subject: Option<String>,
    pub kind: Option<TicketKind>,
    pub priority: Option<Urgency>,
    /// The new assignee. `@me` means the caller, and an empty text means nobody.
    pub assignee: Option<String>,
    /// The new requester. The previous one is removed from the ticket.
    pub requester: Option<String>,
    /// The job to link. Its report is attached, as an internal note unless the job's owner is the
    /// only person on the ticket.
    #[schema(value_type = Option<String>)]
    pub job: Option<JobSelector>,
}

/// A request to merge a ticket into another.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// The ticket that remains.
    pub into: TicketId,
    /// Must be true if the two tickets have different people, because they will see each other's
    /// messages.
    #[serde(default)]
    pub share: bool,
}

/// An admin's approval of a limit request. An omitted field is granted as it was requested.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// The id of the rule.
    pub rule: Option<String>,
    /// The granted limits.
    #[schema(value_type = std::collections::BTreeMap<Measure, u64>)]
    pub max: LimitAmounts,
    /// Lifts the whole rule, although only some of its limits were asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub whole_rule: bool,
    /// When the exception expires.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
    /// For a request for more time, the time to add in place of what was asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub more_time_s: Option<u64>,
    /// The requester whom the admin saw. If the ticket now has another, nothing is done.
    #[serde(skip_serializing_if = "is_default")]
    pub requester: Option<String>,
}

/// The query that selects a page of tickets.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TicketFilter {
    /// Whether closed tickets are included.
    pub all: bool,
    #[param(inline)]
    pub state: Option<TicketState>,
    #[param(inline)]
    pub kind: Option<TicketKind>,
    /// Only tickets on which this person is the requester or is copied.
    pub user: Option<String>,
    /// Only tickets with this assignee. `@me` means the caller, and an empty text means nobody.
    pub assignee: Option<String>,
    /// Only overdue tickets.
    pub overdue: bool,
    /// Only tickets that contain all these words, ignoring case and accents.
    pub search: Option<String>,
    /// The `next` of the previous page.
    pub after: Option<i64>,
    #[param(inline)]
    pub order: Option<PageOrder>,
    /// The most tickets to return. The default and the maximum are 500.
    pub limit: Option<usize>,
}

/// One page of tickets.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TicketPage {
    pub tickets: Vec<Ticket>,
    /// The `after` of the next page, or null on the last page.
    pub next: Option<i64>,
}

/// turno's report on a job, for attaching to a ticket.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobReport {
    /// The report, with likely secrets masked.
    pub text: String,
    /// A signature that proves that turno wrote the text.
    pub seal: String,
}

/// A prepared answer that the staff can insert into a reply.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CannedAnswer {
    /// The answer. `{name}`, `{ticket}` and `{job}` in it are filled in.
    pub text: String,
}
