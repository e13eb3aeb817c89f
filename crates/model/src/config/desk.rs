//! The settings of the help desk, and of the systems that it exchanges tickets with.

use std::path::PathBuf;

use super::{Endpoint, MailSecret};

/// The settings of the help desk.
#[derive(Clone, PartialEq)]
pub struct DeskConfig {
    /// The help desk's mail address. Without one, replies go to the sender's address, and may reach
    /// nobody.
    pub address: Option<String>,
    /// Whether the mail server delivers `NAME+ANYTHING@` to `NAME@`, so that reply addresses can
    /// carry a signature.
    pub signed_replies: bool,
    /// The account under which the mail server runs `turno desk ingest`.
    pub ingest_user: Option<String>,
    /// The time until a ticket is overdue, for each priority from low to urgent.
    pub answer_within_s: [u64; 4],
    /// The address of another help desk that tickets are forwarded to.
    pub forward_to: Option<String>,
    pub imap: Option<ImapConfig>,
    pub rt: Option<RtConfig>,
}

/// The mailbox from which the help desk fetches mail.
#[derive(Clone, PartialEq)]
pub struct ImapConfig {
    pub url: url::Url,
    pub ca_file: Option<PathBuf>,
    pub username: String,
    pub secret: MailSecret,
    /// The time between two polls.
    pub period_s: u64,
}

/// The Request Tracker that tickets are synchronised with.
#[derive(Clone, PartialEq)]
pub struct RtConfig {
    pub server: Endpoint,
    pub queue: String,
    /// The time between two polls.
    pub period_s: u64,
}
