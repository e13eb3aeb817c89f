//! The settings for sending mail.

use std::path::PathBuf;

use super::Endpoint;

/// How turno sends mail.
#[derive(Clone, PartialEq)]
pub struct MailConfig {
    /// The sender's address.
    pub from: String,
    /// The domain that is appended to a user's name to form an address.
    pub domain: String,
    /// The mail server. None means that mail goes to the Maildir in the state directory.
    pub smtp: Option<SmtpConfig>,
    /// A directory with the site's own templates and wording.
    pub templates: Option<PathBuf>,
    /// How many mails about jobs a recipient gets at once, before further ones are combined into
    /// digests.
    pub burst: u32,
    /// How many lines from the end of a job's output a mail quotes.
    pub tail_lines: usize,
    /// Whether users whose jobs ask for far more than they use get a monthly note.
    pub usage_notes: bool,
}

/// The server that outgoing mail is sent to.
#[derive(Clone, PartialEq)]
pub struct SmtpConfig {
    pub host: String,
    pub port: u16,
    pub security: SmtpSecurity,
    /// The user name and secret, if the server needs them.
    pub login: Option<(String, MailSecret)>,
    /// The certificates to trust for this server.
    pub ca_file: Option<PathBuf>,
}

/// How the connection to the SMTP server is encrypted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SmtpSecurity {
    /// It is not encrypted.
    None,
    /// STARTTLS is used if the server offers it.
    Opportunistic,
    /// STARTTLS is required.
    StartTls,
    /// The connection uses TLS from the start.
    Tls,
}

/// How turno authenticates to an SMTP or IMAP server.
#[derive(Clone, PartialEq)]
pub enum MailSecret {
    Password(String),
    OAuth(Box<OAuthConfig>),
}

/// How turno gets OAuth2 access tokens for a mail server.
#[derive(Clone, PartialEq)]
pub struct OAuthConfig {
    /// The URL that issues tokens, with the client's secret.
    pub token_endpoint: Endpoint,
    pub client_id: String,
    /// A user's refresh token. None means that the client signs in as itself.
    pub refresh_token: Option<String>,
    pub scope: Option<String>,
}
