//! Reads the desk's mailbox. It deletes nothing there, and flags what has been taken as seen.

use std::time::Duration;

use anyhow::Context;
use async_imap::imap_proto::{MailboxDatum, Response, Status};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::model::config::ImapConfig;
use crate::model::limits::MAIL_BYTES_MAX;
use crate::os::outside::{Server, Stream};

type Session = async_imap::Session<Box<dyn Stream>>;

const ANSWER_TIME_MAX: Duration = Duration::from_secs(120);

/// Up to where a mailbox has been read. It is stored as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub validity: u32,
    pub last_uid: u32,
}

pub struct Mailbox {
    session: Session,
    /// The end of the mailbox when it was opened.
    pub end: Bookmark,
}

async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(ANSWER_TIME_MAX, work).await.ok().context("it does not answer")?
}

/// The library's own search takes a refusal or a broken connection for an empty result, which would skip mail.
async fn search(session: &mut Session, query: &str) -> anyhow::Result<Vec<u32>> {
    let (own_tag, mut uids) = (session.run_command(format!("UID SEARCH {query}")).await?, Vec::new());
    loop {
        match session.read_response().await?.context("it hung up")?.parsed() {
            Response::MailboxData(MailboxDatum::Search(found)) => uids.extend(found),
            Response::Done { tag, status, .. } if *tag == own_tag => {
                return (*status == Status::Ok).then_some(uids).context("it refuses to search");
            }
            _ => {}
        }
    }
}

impl Mailbox {
    pub async fn open(server: &Server, config: &ImapConfig) -> anyhow::Result<Self> {
        in_time(async {
            let is_secure = server.url.scheme() == "imaps";
            let mut client = async_imap::Client::new(server.connect(if is_secure { 993 } else { 143 }).await?);
            client.read_response().await?.context("it hung up")?;
            // A password never crosses a network in the clear.
            if !is_secure && (config.server.ca_file.is_some() || !crate::os::outside::is_loopback(server.host())) {
                client.run_command_and_check_ok("STARTTLS", None).await.context("it refuses STARTTLS")?;
                client = async_imap::Client::new(server.secure(client.into_inner()).await?);
            }
            let login = client.login(&config.username, &config.server.secret).await;
            let mut session = login.map_err(|(e, _)| e).context("it refuses the login")?;
            let folder = percent_encoding::percent_decode_str(server.url.path().trim_matches('/')).decode_utf8_lossy();
            let folder = if folder.is_empty() { "INBOX" } else { &folder };
            let status = session.select(folder).await.with_context(|| format!("cannot open the folder {folder}"))?;
            let last_uid = match status.uid_next {
                Some(next) => next.saturating_sub(1),
                None => search(&mut session, "ALL").await?.into_iter().max().unwrap_or(0),
            };
            Ok(Self { session, end: Bookmark { validity: status.uid_validity.unwrap_or(0), last_uid } })
        })
        .await
    }

    /// In order: all after the bookmark, even what a person has read. With none that holds, only the unread.
    pub async fn news(&mut self, bookmark: Option<Bookmark>) -> anyhow::Result<Vec<u32>> {
        let after =
            bookmark.filter(|bookmark| bookmark.validity == self.end.validity).map(|bookmark| bookmark.last_uid);
        let query = after.map_or("UNSEEN".to_owned(), |last| format!("UID {}:*", last.saturating_add(1)));
        let found = in_time(search(&mut self.session, &query)).await?;
        // `N:*` always includes the last message (RFC 3501, 6.4.8).
        let mut uids: Vec<_> =
            found.into_iter().filter(|uid| Some(*uid) > after && *uid <= self.end.last_uid).collect();
        uids.sort_unstable();
        Ok(uids)
    }

    /// At most one byte more than a mail may have. None if it has been deleted.
    pub async fn fetch(&mut self, uid: u32) -> anyhow::Result<Option<Vec<u8>>> {
        in_time(async {
            let query = format!("(UID BODY.PEEK[]<0.{}>)", MAIL_BYTES_MAX + 1);
            let answers: Vec<_> = self.session.uid_fetch(uid.to_string(), query).await?.try_collect().await?;
            let body = answers.iter().filter(|answer| answer.uid == Some(uid)).find_map(|answer| answer.body());
            // The library gives a refusal, or a broken connection, as no answer.
            let is_there = body.is_none() && search(&mut self.session, &format!("UID {uid}")).await?.contains(&uid);
            anyhow::ensure!(!is_there, "it does not give out the message {uid}");

            Ok(body.map(<[u8]>::to_vec))
        })
        .await
    }

    pub async fn flag_as_seen(&mut self, uid: u32) -> anyhow::Result<()> {
        in_time(async {
            Ok(self.session.run_command_and_check_ok(format!("UID STORE {uid} +FLAGS.SILENT (\\Seen)")).await?)
        })
        .await
    }

    pub async fn close(mut self) {
        _ = in_time(async { Ok(self.session.logout().await?) }).await;
    }
}
