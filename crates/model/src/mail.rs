//! The API types for incoming mail, and for outgoing messages that could not be delivered.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::TicketId;

/// What the help desk did with an incoming mail.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Ingested)]
pub struct IngestResponse {
    pub fate: IngestResult,
    /// The ticket that the mail belongs to.
    pub ticket: Option<TicketId>,
}

/// The ways in which an incoming mail can be handled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Fate)]
pub enum IngestResult {
    /// It opened a new ticket.
    Opened,
    /// It was added to an existing ticket.
    Added,
    /// It belongs to no ticket, and was kept for the staff.
    SetAside,
    /// The same mail was received before.
    Repeated,
}

/// A mail that belongs to no ticket. It is stored as JSON: give a new field a default, and never
/// change or remove a serialised name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = Stray)]
pub struct UnmatchedMail {
    pub id: i64,
    /// When it was received.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub from: String,
    pub subject: String,
    /// Why it was set aside. For a bounce, this is the server's message.
    pub why: String,
    /// For a bounce, the address that failed.
    pub bounced: Option<String>,
}

/// An outgoing message whose delivery has failed, or that waits behind one that has.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Undelivered)]
pub struct UndeliveredItem {
    pub id: String,
    /// How it is delivered: `mail`, `rt` or `webhook:…`. It is `bounce` for a mail that was
    /// accepted and came back.
    pub channel: String,
    pub recipient: String,
    pub subject: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
    /// How often delivery has been tried.
    pub attempts: i64,
    /// Why the last attempt failed. It is empty before the first attempt.
    pub error: String,
    /// When delivery is tried again. Null once turno has given up.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt: Option<Timestamp>,
}

/// Selects undelivered messages.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = LetterChoice)]
pub struct OutboxSelection {
    /// The ids of the selected messages.
    pub ids: Vec<String>,
    /// Selects every undelivered message.
    pub all: bool,
}
