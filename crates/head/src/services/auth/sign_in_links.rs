//! The one-time links that sign a browser in to the portal.
//!
//! Most methods here need no caller, since they are how a browser becomes one.

use jiff::Timestamp;
use turno_desk::i18n::{Phrase, Translator, phrase, translate};
use turno_desk::mail;
use turno_desk::mail::thread::Topic;
use turno_desk::mail::{Block, MailDraft, SendOptions};
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::Digest;
use turno_model::login::{LinkRequest, SignInLink};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::Credential;
use turno_model::text;
use turno_policy::{Action, Caller, authorize};
use turno_store::{RateLimit, SessionKind, Transaction};
use turno_sys::random_hex;

use super::Auth;
use super::sessions::new_session;
use crate::services::input::Input;

const LINK_MINUTES: u64 = 15;
const LINK_LIFETIME_S: u64 = 60 * LINK_MINUTES;

/// The prefix by which a link's secret is recognised wherever it is quoted.
const LINK_MARK: &str = "once-";

const LINK_BYTES: usize = 24;

const LINKS_TO_AN_ADDRESS: RateLimit = RateLimit {
    burst: 5,
    period_s: 600,
};

/// The limit for all unknown addresses together, so that the form cannot be used to send much mail.
const LINKS_TO_STRANGERS: RateLimit = RateLimit {
    burst: 200,
    period_s: 60,
};

impl Auth {
    /// Makes a one-time link that signs a browser in as the caller, or as the user whom the request
    /// names.
    pub async fn make_link(
        &self,
        caller: &Caller,
        request: impl Input<LinkRequest>,
    ) -> Result<SignInLink, Problem> {
        authorize(caller, Action::MakeLink)?;
        let user = self.token_owner(caller, request.await?.user)?;
        let event = AuditEvent::new(AuditKind::LinkCreated, &caller.user.name, "to sign in")
            .with_user(&user.name);
        let mut transaction = self.handle.store.begin().await?;
        let credential = Credential::Cluster(user.clone());
        let link = add_link(
            &mut transaction,
            self.portal_url()?,
            credential,
            &user.name,
            LINK_LIFETIME_S,
        )
        .await?;
        self.commit_with(transaction, Some(event)).await?;
        Ok(link)
    }

    /// Mails a sign-in link. `asked` is an address or the name of an account. Needs no caller: the
    /// answer does not tell whether anyone here has that address.
    pub async fn mail_link(&self, asked: &str, language: &str) -> Result<(), Problem> {
        let snapshot = self.handle.policy();
        let now = Timestamp::now();
        let settings = &self.handle.config().portal;
        if !settings.sign_in_by_mail {
            return Err(ProblemKind::Forbidden
                .with_detail("this cluster sends no links by mail; run `turno login` on it"));
        }

        let Some(address) = mail::address_of(snapshot.address_of(asked), "invalid") else {
            let cause = format!(
                "{:?} is no mail address; write one like name@example.org",
                text::shorten(asked, 80)
            );
            return Err(ProblemKind::Refused.with_detail(cause));
        };
        let address = address.to_string().to_lowercase();
        let desk = self.handle.desk();
        let composer = &desk.composer;
        let is_known = snapshot.owner_of(&address).is_some();
        let is_welcome = is_known || (asked.contains('@') && settings.allows_newcomer(&address));
        if !is_welcome || composer.is_own(&address) {
            return Ok(());
        }

        let credential = Credential::Mail(address.clone());
        let holder = self.holder_name(&credential);
        let mut transaction = self.handle.store.begin().await?;
        if !may_mail_link(&mut transaction, &address, is_known, now).await? {
            return Ok(());
        }

        let translator = composer.translator([language]);
        let unconfirmed = snapshot
            .owner_of(&address)
            .filter(|person| !person.has_confirmed(&address));
        let draft = match unconfirmed {
            Some(person) => note(
                translator,
                &phrase!("sign-in-unconfirmed", name = person.name, address),
                Vec::new(),
            ),
            None => {
                let link = add_link(
                    &mut transaction,
                    self.portal_url()?,
                    credential,
                    &holder,
                    LINK_LIFETIME_S,
                )
                .await?;
                let footer = Block::Footer(translate!(translator, "sign-in-unasked"));
                note(
                    translator,
                    &phrase!("sign-in", minutes = LINK_MINUTES),
                    vec![Block::Link(link.url), footer],
                )
            }
        };
        let item = composer.render(&address, &draft, &SendOptions::default(), now);
        transaction.add_to_outbox(item.as_slice()).await?;
        Ok(transaction.commit().await?)
    }

    /// Returns whom a link would sign in. That does not use it up, since mail scanners open links.
    /// Needs no caller: it takes the link's secret.
    pub async fn link_holder(&self, secret: &str) -> Result<String, Problem> {
        let credential = self.link_credential(Digest::of(secret.as_bytes())).await?;
        Ok(self.holder_name(&credential))
    }

    /// Returns what a link proves, unless the link is spent. So is one to an address that has been
    /// taken off its record, such as a mistyped one, unless that address could ask for a new link.
    async fn link_credential(&self, digest: Digest) -> Result<Credential, Problem> {
        let store = &self.handle.store;
        let link = store.session(SessionKind::Link, digest, Timestamp::now());
        let credential = link.await?.ok_or_else(spent_link)?.credential;
        if let Credential::Mail(address) = &credential
            && self.handle.policy().owner_of(address).is_none()
            && !self.handle.config().portal.allows_newcomer(address)
        {
            return Err(spent_link());
        }
        Ok(credential)
    }

    /// Uses up a link, and returns the secret of the new session. Needs no caller: it takes the
    /// link's secret.
    pub async fn redeem_link(&self, secret: &str, browser: String) -> Result<String, Problem> {
        let digest = Digest::of(secret.as_bytes());
        let credential = self.link_credential(digest).await?;
        let user = self.holder_of(&credential);
        let mut transaction = self.handle.store.begin().await?;
        transaction
            .take_session(SessionKind::Link, digest, Timestamp::now())
            .await?
            .ok_or_else(spent_link)?;
        self.open_session(transaction, credential, user, browser)
            .await
    }

    fn holder_name(&self, credential: &Credential) -> String {
        self.holder_of(credential)
            .map_or_else(|| credential.label().to_owned(), |user| user.name)
    }
}

/// Stores a new link under `holder`, which is a user's name, an address or an identity.
pub async fn add_link(
    transaction: &mut Transaction,
    portal_url: &str,
    credential: Credential,
    holder: &str,
    lifetime_s: u64,
) -> Result<SignInLink, Problem> {
    let secret = format!("{LINK_MARK}{}", random_hex::<LINK_BYTES>());
    let session = new_session(credential, String::new(), lifetime_s);
    transaction
        .add_session(
            SessionKind::Link,
            Digest::of(secret.as_bytes()),
            holder,
            &session,
        )
        .await?;
    Ok(SignInLink {
        url: format!("{portal_url}/sign-in/{secret}"),
        expires_in_s: lifetime_s,
    })
}

fn spent_link() -> Problem {
    ProblemKind::NotFound.with_detail(format!(
        "this link was used, or is older than {LINK_MINUTES} minutes; ask for another"
    ))
}

/// Counts a link against the limits for its address, and returns whether it may be sent.
async fn may_mail_link(
    transaction: &mut Transaction,
    address: &str,
    is_known: bool,
    now: Timestamp,
) -> Result<bool, Problem> {
    if !transaction
        .spend(&format!("link {address}"), LINKS_TO_AN_ADDRESS, 1, now)
        .await?
    {
        return Ok(false);
    }

    if !is_known
        && !transaction
            .spend("links to strangers", LINKS_TO_STRANGERS, 1, now)
            .await?
    {
        tracing::warn!("too many unknown addresses ask to sign in, so some get no link");
        return Ok(false);
    }
    Ok(true)
}

/// Returns a short mail with the subject and text of `phrase`, followed by `more`.
pub fn note(translator: Translator, phrase: &Phrase, more: Vec<Block>) -> MailDraft {
    let subject = translator.subject(phrase);
    let mut blocks = vec![
        Block::Title(subject.clone()),
        Block::Text(translator.translate(phrase)),
    ];
    blocks.extend(more);
    MailDraft::new("note", translator, Topic::Other, subject, blocks)
}

/// Invalidates the links that an incoming mail quotes. A bounce or an out-of-office reply does
/// that, and the support staff can read those.
pub async fn invalidate_quoted_links(
    transaction: &mut Transaction,
    parts: impl Iterator<Item = &[u8]>,
) -> Result<(), Problem> {
    for digest in parts.flat_map(links_in).collect::<Vec<_>>() {
        transaction
            .take_session(SessionKind::Link, digest, Timestamp::now())
            .await?;
    }
    Ok(())
}

/// Returns the digests of the links in a mail, even where quoted-printable has broken a line.
fn links_in(mail: &[u8]) -> Vec<Digest> {
    let whole = |start: usize| {
        let after = mail[start..].iter().filter(|byte| !b"=\r\n".contains(byte));
        after
            .take(LINK_MARK.len() + 2 * LINK_BYTES)
            .copied()
            .collect::<Vec<_>>()
    };
    let starts = memchr::memchr_iter(LINK_MARK.as_bytes()[0], mail);
    let is_link = |start: &usize| {
        let near = mail[*start..]
            .iter()
            .take(2 * LINK_MARK.len())
            .filter(|byte| !b"=\r\n".contains(byte));
        near.take(LINK_MARK.len()).eq(LINK_MARK.as_bytes())
    };
    starts
        .filter(is_link)
        .take(100)
        .map(|start| Digest::of(&whole(start)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_found_wherever_its_line_is_broken() {
        let secret = format!("{LINK_MARK}{}", "5a".repeat(LINK_BYTES));
        for cut in 0..secret.len() {
            let mail = format!(
                "> o once upon http://lab/sign-in%2F{}=\r\n{}&x=1",
                &secret[..cut],
                &secret[cut..]
            );
            assert_eq!(
                links_in(mail.as_bytes()),
                [Digest::of(secret.as_bytes())],
                "{mail}"
            );
        }
    }
}
