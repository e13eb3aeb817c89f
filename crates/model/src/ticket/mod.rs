//! The help desk's tickets and messages, and the requests that act on them.

mod api;
mod cause;
mod message;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::api::{
    Approval, CannedAnswer, JobReport, Merge, NewTicket, TicketChange, TicketFilter, TicketPage,
    TicketReply, TicketView,
};
pub use self::cause::TicketCause;
pub use self::message::{Attachment, AttachmentUpload, Message, MessageKind, Origin};
use crate::ids::{JobId, JobSelector, TicketId};
use crate::is_default;
use crate::macros::impl_variant_name;
use crate::policy::{LimitAmounts, Measure};

/// A help desk ticket. It names people by their account, or by their mail address if they have
/// none.
///
/// It is stored as JSON: give a new field a default, and never change or remove a serialised name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Ticket {
    pub id: TicketId,
    pub subject: String,
    pub kind: TicketKind,
    pub state: TicketState,
    pub priority: Urgency,
    /// The person whom the ticket is for. Null if turno opened it for the staff.
    pub requester: Option<String>,
    /// The other people who see the ticket and get its messages.
    pub copied: Vec<String>,
    /// The staff member who handles it.
    pub assignee: Option<String>,
    /// The job that it is about.
    #[schema(value_type = Option<String>)]
    pub job: Option<JobSelector>,
    /// The exception that a limit request asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub wish: Option<ExceptionRequest>,
    /// The time that a limit request asks to add to a running job.
    #[serde(skip_serializing_if = "is_default")]
    pub more_time: Option<TimeRequest>,
    /// Why turno opened the ticket. While it is open, the same cause opens no other ticket.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub cause: Option<TicketCause>,
    /// The ticket that this one was merged into.
    #[serde(skip_serializing_if = "is_default")]
    pub merged_into: Option<TicketId>,
    #[schema(value_type = String, format = DateTime)]
    pub opened: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Timestamp,
    /// Since when it has waited for the staff.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub unanswered_since: Option<Timestamp>,
    /// When it becomes overdue.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due: Option<Timestamp>,
}

impl Ticket {
    /// Returns the requester and the people who are copied.
    pub fn people(&self) -> impl Iterator<Item = &String> {
        self.requester.iter().chain(&self.copied)
    }

    /// Returns whether this person is the requester or is copied.
    pub fn includes(&self, party: &str) -> bool {
        self.people().any(|person| person == party)
    }

    /// Returns whether this person is the requester.
    pub fn is_from(&self, party: &str) -> bool {
        self.requester.as_deref() == Some(party)
    }
}

/// What a ticket is about.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TicketKind {
    #[default]
    Help,
    Error,
    Suggestion,
    Incident,
    /// A request for access to the cluster.
    Access,
    /// A request for an exception to a limit.
    Limit,
    /// An appeal against a sanction.
    Appeal,
    /// A policy case. Only turno opens these.
    Case,
    /// A fault of a node. Only turno opens these.
    Node,
}
impl_variant_name!(TicketKind);

/// Whether a ticket is open, and who must act next.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TicketState {
    /// It waits for the staff.
    #[default]
    Open,
    /// It waits for someone other than the staff.
    Waiting,
    Closed,
}
impl_variant_name!(TicketState);

/// A ticket's priority, which decides how soon it becomes overdue.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Urgency {
    Low,
    #[default]
    Normal,
    High,
    Urgent,
}
impl_variant_name!(Urgency);

/// A request for more time for a running job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TimeRequest {
    /// The job, or the array's task, by its own id.
    pub job: JobId,
    /// How much time to add.
    pub more_s: u64,
    /// The job's time limit when this was asked.
    pub present_limit_s: u64,
}

/// A request for an exception to a rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Wish)]
pub struct ExceptionRequest {
    /// The id of the rule.
    pub rule: Option<String>,
    /// The requested limits. If there are none, the whole rule is to be lifted.
    #[schema(value_type = std::collections::BTreeMap<Measure, u64>)]
    pub max: LimitAmounts,
    /// When the exception is to expire.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
}
