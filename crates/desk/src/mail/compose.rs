//! Renders a draft as a finished email. Users' text reaches it only as the subject or as escaped
//! values.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use lettre::Address;
use lettre::address::AddressError;
use lettre::message::header::{
    ContentTransferEncoding, ContentType, ContentTypeErr, HeaderName, HeaderValue,
};
use lettre::message::{Attachment, Body, Mailbox, Message, MessageBuilder, MultiPart};
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use turno_config::email_address::address_of;
use turno_model::config::Config;
use turno_model::text;
use turno_model::ticket::AttachmentUpload;
use turno_policy::PolicySnapshot;
use turno_store::{MAIL_CHANNEL, OutboxItem};

use super::templates::{TemplateError, Templates};
use super::thread::{Signer, Topic};
use crate::i18n::{Phrase, Translator, Wording};

const SUBJECT_BYTES_MAX: usize = 400;

/// One part of a mail's body. Sites' templates read these names: rename or remove none.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Title(String),
    Text(String),
    Heading(String),
    List(Vec<String>),
    /// A table of labels and values.
    Facts(Vec<(String, String)>),
    Verbatim(String),
    /// Text that a person wrote.
    Quote(String),
    /// A URL that turno made.
    Link(String),
    Footer(String),
}

/// Whether a mail brings good or bad news. Templates read it as `good`, `bad` or empty.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    #[strum(serialize = "")]
    Neutral,
    Good,
    Bad,
}

/// The content of a mail, before it is rendered for a recipient.
pub struct MailDraft {
    /// The kind of mail, which selects the template.
    pub kind: &'static str,
    pub language: String,
    pub topic: Topic,
    pub subject: String,
    /// Whether the news is good or bad.
    pub tone: Tone,
    pub blocks: Vec<Block>,
    /// The job or the ticket as the API gives it, for a site's templates.
    pub data: serde_json::Value,
}

impl MailDraft {
    pub fn new(
        kind: &'static str,
        tr: Translator,
        topic: Topic,
        subject: String,
        blocks: Vec<Block>,
    ) -> Self {
        Self {
            kind,
            language: tr.language.to_owned(),
            topic,
            subject,
            tone: Tone::Neutral,
            blocks,
            data: serde_json::Value::Null,
        }
    }
}

/// How a draft is sent.
#[derive(Clone, Copy, Default)]
pub struct SendOptions<'a> {
    /// The user to whose main address it goes. If that changes before delivery, the mail follows.
    pub user: Option<&'a str>,
    pub files: &'a [AttachmentUpload],
    /// The Message-ID of the mail that this acknowledges.
    pub answers: Option<&'a str>,
    /// Whether it goes to another help desk. Those discard mail that is marked as automatic.
    pub is_for_external_desk: bool,
}

/// Why the mail settings cannot be used to compose mail.
#[derive(Debug, thiserror::Error)]
pub enum ComposerError {
    #[error(transparent)]
    Address(#[from] AddressError),
    #[error(transparent)]
    Template(#[from] TemplateError),
}

/// Why a draft cannot be rendered for a recipient.
#[derive(Debug, thiserror::Error)]
enum RenderError {
    #[error("that makes no address")]
    NoAddress,
    #[error(transparent)]
    ContentType(#[from] ContentTypeErr),
    #[error(transparent)]
    Message(#[from] lettre::error::Error),
}

/// Renders drafts with the cluster's addresses, templates and translations.
pub struct Composer {
    templates: Templates,
    pub signer: Signer,
    pub cluster: String,
    /// Whether a reply is known to reach the desk.
    pub takes_replies: bool,
    from: Mailbox,
    desk: Address,
    signs_replies: bool,
    domain: String,
    /// The portal's URL. Only a configured one is known to be reachable for the mail's readers.
    portal_url: Option<String>,
    zone: TimeZone,
}

impl Composer {
    /// Loads the templates. `secret` is the key from which reply tokens are signed.
    pub fn new(config: &Config, zone: TimeZone, secret: &str) -> Result<Self, ComposerError> {
        let from: Mailbox = config.mail.from.parse()?;
        let templates = Templates::load(config.mail.templates.as_deref())?;
        let desk = match &config.desk.address {
            Some(address) => address.parse()?,
            None => from.email.clone(),
        };

        Ok(Self {
            templates,
            signer: Signer::new(secret),
            cluster: config.name.clone(),
            takes_replies: config.desk.address.is_some() || config.desk.imap.is_some(),
            desk,
            from,
            signs_replies: config.desk.signed_replies,
            domain: config.mail.domain.clone(),
            portal_url: config.portal.url.clone(),
            zone,
        })
    }

    /// Returns a translator for the first of these languages that is available.
    pub fn translator<'a>(&self, languages: impl IntoIterator<Item = &'a str>) -> Translator<'_> {
        self.templates.catalog.translator(languages)
    }

    /// Returns the translator for a user, or for a newcomer's address.
    pub fn translator_for<'a>(&'a self, policy: &'a PolicySnapshot, party: &str) -> Translator<'a> {
        self.translator(policy.language_of(party))
            .with_policy(&policy.policy)
    }

    /// Formats a time in the cluster's time zone.
    pub fn date(&self, at: Timestamp) -> String {
        at.to_zoned_datetime(self.zone.clone())
            .strftime("%Y-%m-%d %H:%M:%S %Z")
            .to_string()
    }

    /// Returns the email address of a user, or of an outsider who is known only by their address.
    pub fn address_of(&self, policy: &PolicySnapshot, party: &str) -> Option<String> {
        address_of(policy.address_of(party), &self.domain).map(|address| address.to_string())
    }

    /// Returns whether an address is turno's own, so that mail to it would come back to the desk.
    pub fn is_own(&self, address: &str) -> bool {
        let without_tag = |address: &str| {
            let (name, domain) = address.rsplit_once('@').unwrap_or_default();
            format!("{}@{domain}", name.split('+').next().unwrap_or_default()).to_lowercase()
        };
        let is_signed = self.signer.read(address).is_some();
        [&self.desk, &self.from.email].iter().any(|own| {
            address.eq_ignore_ascii_case(own.as_ref())
                || (is_signed && without_tag(address) == without_tag(own.as_ref()))
        })
    }

    /// Returns a link to a page of the portal, if the portal's URL is configured.
    pub fn page(&self, path: &str) -> Option<Block> {
        self.portal_url
            .as_ref()
            .map(|url| Block::Link(format!("{url}{path}")))
    }

    /// Returns the wording for a text that comes with a link to the portal, if there can be one.
    pub fn wording(&self) -> Wording {
        match self.portal_url {
            Some(_) => Wording::Portal,
            None => Wording::Shell,
        }
    }

    /// Returns the tag that starts the subject of a ticket's mail, such as `[lab #12]`.
    pub fn subject_tag(&self, ticket: impl std::fmt::Display) -> String {
        format!("[{} #{ticket}]", self.cluster)
    }

    /// Renders a short mail to a user that is about neither a job's state nor a ticket.
    ///
    /// Without an `address` it goes to the user's own. `page` is the portal's page on which the
    /// reader can act. A mail that links to it names no commands.
    pub fn render_notice(
        &self,
        policy: &PolicySnapshot,
        user: &str,
        address: Option<&str>,
        phrase: &Phrase,
        page: &str,
        now: Timestamp,
    ) -> Option<OutboxItem> {
        let link = self.page(page);
        let tr = self
            .translator_for(policy, user)
            .with_wording(self.wording());
        let mut blocks = vec![
            Block::Title(tr.subject(phrase)),
            Block::Text(tr.translate(phrase)),
        ];
        blocks.extend(link);
        let draft = MailDraft::new("note", tr, Topic::Other, tr.subject(phrase), blocks);
        let recipient = address.unwrap_or(policy.address_of(user));
        let options = SendOptions {
            user: address.is_none().then_some(user),
            ..SendOptions::default()
        };
        self.render(recipient, &draft, &options, now)
    }

    /// Returns the mail with its user's present address, if that has changed since it was written.
    pub fn readdress(&self, policy: &PolicySnapshot, item: &OutboxItem) -> Option<OutboxItem> {
        let recipient = self.address_of(policy, item.user.as_deref()?)?;
        if recipient == item.recipient {
            return None;
        }

        // The address is in the `To` header, and its hash is in the reply tokens of other headers.
        let headers_end = memchr::memmem::find(&item.message, b"\r\n\r\n")?;
        let (headers, body) = item.message.split_at(headers_end);
        let headers = String::from_utf8_lossy(headers).replace(
            &format!("\r\nTo: {}", item.recipient),
            &format!("\r\nTo: {recipient}"),
        );
        let headers = self
            .signer
            .reissue_tokens(&headers, &item.recipient, &recipient);
        Some(OutboxItem {
            recipient,
            message: [headers.as_bytes(), body].concat(),
            ..item.clone()
        })
    }

    /// Renders a draft as an outbox item. If that fails, it logs the cause and returns `None`.
    pub fn render(
        &self,
        recipient: &str,
        draft: &MailDraft,
        options: &SendOptions,
        now: Timestamp,
    ) -> Option<OutboxItem> {
        match self.build(recipient, draft, options, now) {
            Ok(item) => Some(item),
            Err(error) => {
                tracing::warn!("no mail for {recipient:?}: {}", text::error_chain(&error));
                None
            }
        }
    }

    fn build(
        &self,
        recipient: &str,
        draft: &MailDraft,
        options: &SendOptions,
        now: Timestamp,
    ) -> Result<OutboxItem, RenderError> {
        let to = address_of(recipient, &self.domain).ok_or(RenderError::NoAddress)?;
        let subject = self.subject_line(draft);
        let mut item = OutboxItem::new(MAIL_CHANNEL, to.as_ref(), &subject, now);
        item.user = options.user.map(str::to_owned);
        let token = self.signer.sign(draft.topic, to.as_ref());
        let domain = self.from.email.domain();

        let mut headers = Message::builder()
            .from(self.from.clone())
            .to(to.clone().into())
            .reply_to(self.reply_address(draft.topic, &token).into())
            .subject(&subject)
            .message_id(Some(format!("<{}.{token}@{domain}>", item.id)));
        headers = self.add_thread_headers(headers, draft.topic, &to, options.answers);
        if !options.is_for_external_desk {
            headers = mark_as_automatic(headers, options.answers.is_some());
        }

        let body = self.render_body(draft, subject, options.files)?;
        item.message = headers.multipart(body)?.formatted();
        Ok(item)
    }

    fn subject_line(&self, draft: &MailDraft) -> String {
        let tag = match draft.topic {
            Topic::Ticket(id) | Topic::Notes(id) => self.subject_tag(id),
            Topic::Job(_) | Topic::Other => format!("[{}]", self.cluster),
        };
        let subject = text::shorten(&draft.subject, SUBJECT_BYTES_MAX);
        // A mail program would decode what stands between `=?` and `?=`, including line ends.
        format!("{tag} {}", text::printable(&subject)).replace("=?", "= ?")
    }

    /// Returns the desk's address, with the reply token after a `+` if replies are signed.
    fn reply_address(&self, topic: Topic, token: &str) -> Address {
        if self.signs_replies && topic != Topic::Other {
            let user = format!("{}+{token}", self.desk.user());
            if let Ok(signed) = Address::new(user, self.desk.domain()) {
                return signed;
            }
        }
        self.desk.clone()
    }

    /// Adds `In-Reply-To` and `References`. All of a ticket's mail to one person names the same
    /// root, so that their mail program shows one thread.
    fn add_thread_headers(
        &self,
        headers: MessageBuilder,
        topic: Topic,
        to: &Address,
        answered_id: Option<&str>,
    ) -> MessageBuilder {
        let mut references = Vec::new();
        if let Some(id) = answered_id {
            references.push(format!("<{id}>"));
        }
        if let Topic::Ticket(id) | Topic::Notes(id) = topic {
            let token = self.signer.sign(Topic::Ticket(id), to.as_ref());
            references.push(format!("<root.{token}@{}>", self.from.email.domain()));
        }

        match references.first() {
            Some(parent) => headers
                .in_reply_to(parent.clone())
                .references(references.join(" ")),
            None => headers,
        }
    }

    fn render_body(
        &self,
        draft: &MailDraft,
        subject: String,
        files: &[AttachmentUpload],
    ) -> Result<MultiPart, RenderError> {
        let tone: &str = draft.tone.into();
        let values = context! {
            cluster => self.cluster.as_str(),
            kind => draft.kind,
            language => draft.language.as_str(),
            subject,
            tone,
            blocks => Serde(&draft.blocks),
            data => Serde(&draft.data),
        };
        let render = |format| {
            self.templates
                .render(draft.kind, &draft.language, format, &values)
        };
        let text = MultiPart::alternative_plain_html(render("txt"), render("html"));
        if files.is_empty() {
            return Ok(text);
        }

        let mut body = MultiPart::mixed().multipart(text);
        for AttachmentUpload { name, content } in files {
            let content =
                Body::new_with_encoding(content.0.clone(), ContentTransferEncoding::Base64)
                    .unwrap_or_else(Body::new);
            let content_type = ContentType::parse("application/octet-stream")?;
            body = body.singlepart(Attachment::new(name.clone()).body(content, content_type));
        }
        Ok(body)
    }
}

/// Adds the headers that suppress out-of-office replies (RFC 3834). Exchange heeds only the
/// second.
fn mark_as_automatic(headers: MessageBuilder, is_reply: bool) -> MessageBuilder {
    let header =
        |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into());
    let kind = if is_reply {
        "auto-replied"
    } else {
        "auto-generated"
    };
    headers
        .raw_header(header("Auto-Submitted", kind))
        .raw_header(header("X-Auto-Response-Suppress", "OOF, AutoReply"))
}
