//! Mail that comes in, by pipe or from the mailbox, and the mail that matched no ticket.

use turno_desk::mail::imap::{Account, Bookmark, Mailbox};
use turno_desk::mail::isolate;
use turno_desk::mail::parse::Mail;
use turno_desk::tickets::inbound::{AnsweredJob, IncomingMail};
use turno_model::ids::Digest;
use turno_model::limits::MAIL_BYTES_MAX;
use turno_model::mail::{IngestResponse, UnmatchedMail};
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize};
use turno_store::Table;

use super::Desk;
use crate::services::auth::sign_in_links::invalidate_quoted_links;
use crate::services::input::Input;

impl Desk {
    /// Takes a mail from the mail server. The same mail may be sent again, and is taken once.
    pub async fn ingest(
        &self,
        caller: &Caller,
        mail: impl Input<Vec<u8>>,
    ) -> Result<IngestResponse, Problem> {
        let is_mail_server =
            self.handle.config().desk.ingest_user.as_ref() == Some(&caller.user.name);
        authorize(caller, Action::IngestMail { is_mail_server })?;
        let _slot = self.large_bodies.acquire(caller.user.uid).await;
        self.receive(mail.await?, None).await
    }

    /// Lists the mail that was set aside.
    pub async fn unmatched_mail(&self, caller: &Caller) -> Result<Vec<UnmatchedMail>, Problem> {
        authorize(caller, Action::WorkAtDesk)?;
        Ok(self.handle.store.unmatched_mails().await?)
    }

    /// Returns a mail that was set aside, as it came.
    pub async fn unmatched_message(&self, caller: &Caller, id: i64) -> Result<Vec<u8>, Problem> {
        authorize(caller, Action::WorkAtDesk)?;
        self.handle
            .store
            .unmatched_mail_source(id)
            .await?
            .ok_or_else(|| {
                ProblemKind::NotFound.with_detail(format!(
                    "no mail {id} is set aside; `turno desk aside` lists them"
                ))
            })
    }

    /// Puts a mail that was set aside on a ticket after all.
    pub async fn accept_unmatched(
        &self,
        caller: &Caller,
        id: i64,
    ) -> Result<IngestResponse, Problem> {
        authorize(caller, Action::WorkAtDesk)?;
        let raw = self.unmatched_message(caller, id).await?;
        self.receive(raw, Some(id)).await
    }

    /// Parses and stores a mail. `unmatched_id` is its id if it was set aside and the staff now
    /// accept it.
    async fn receive(
        &self,
        mut raw: Vec<u8>,
        unmatched_id: Option<i64>,
    ) -> Result<IngestResponse, Problem> {
        let is_cut = raw.len() > MAIL_BYTES_MAX;
        raw.truncate(MAIL_BYTES_MAX);
        let mail = isolate::parse(&raw).await.map_err(|e| {
            ProblemKind::Unavailable.with_detail(format!("the mail cannot be read just now: {e}"))
        })?;
        let mail = mail.ok_or_else(|| {
            ProblemKind::Malformed
                .with_detail("this is no mail: it has no From, To, Subject or Message-ID header")
        })?;
        let job = self.answered_job(&mail).await?;

        let snapshot = self.handle.policy();
        let mut transaction = self.handle.store.begin().await?;
        let parts = [&raw[..], mail.text.as_bytes()]
            .into_iter()
            .chain(mail.files.iter().map(|file| &file.content[..]));
        invalidate_quoted_links(&mut transaction, parts).await?;
        let ingested = self
            .ticket_tx(&mut transaction, &snapshot)
            .receive(IncomingMail {
                mail,
                raw: &raw,
                job,
                is_cut,
                is_accepted_by_staff: unmatched_id.is_some(),
            })
            .await?;
        if unmatched_id.is_some() {
            transaction.delete_unmatched_mails(unmatched_id).await?;
        }
        transaction.commit().await?;
        Ok(ingested)
    }

    /// Returns the job whose mail this one answers. That counts only if the sender is the job's
    /// owner, or someone to whom the owner had its mail sent.
    async fn answered_job(&self, mail: &Mail) -> Result<Option<AnsweredJob>, Problem> {
        if mail.is_automatic {
            return Ok(None);
        }
        let Some((id, is_recipient)) = self.handle.desk().answered_job(mail) else {
            return Ok(None);
        };
        let Some(job) = self.handle.store.job(id).await? else {
            return Ok(None);
        };
        let owner = job.spec.owner.name.clone();
        let sender = self.handle.desk().participant_of(
            &self.handle.policy(),
            mail.from.as_deref().unwrap_or_default(),
        );
        if !is_recipient && sender != owner {
            return Ok(None);
        }

        let label = if job.id == job.spec.id || job.array_index().is_none() {
            job.spec.id.into()
        } else {
            job.label()
        };
        Ok(Some(AnsweredJob {
            report: self.inspector.report(&label).await?,
            label,
            owner,
        }))
    }

    /// Takes in the mailbox's new mail. Each is stored before the bookmark passes it, and one that
    /// comes again is recognised.
    pub(super) async fn read_mailbox(&self, account: &Account) -> anyhow::Result<()> {
        let Account { server, config, .. } = account;
        let mailbox_id = format!(
            "{} {} {}",
            config.username,
            server.host(),
            server.url.path()
        );
        let name = format!("imap {}", Digest::of(mailbox_id.as_bytes()));
        let save = async |bookmark: Bookmark| {
            let mut transaction = self.handle.store.begin().await?;
            transaction
                .save_record(Table::Bookmarks, &name, Some(&bookmark))
                .await?;
            transaction.commit().await
        };

        let mut mailbox = Mailbox::open(account).await?;
        let bookmark = self.handle.store.record(Table::Bookmarks, &name).await?;
        for uid in mailbox.new_uids(bookmark).await? {
            let Some(raw) = mailbox.fetch(uid).await? else {
                continue;
            };
            match self.receive(raw, None).await {
                Err(problem) if problem.is(ProblemKind::Malformed) => {
                    tracing::warn!(
                        message_uid = uid,
                        "message {uid} in the desk's mailbox is left unread: {problem}"
                    )
                }
                Err(problem) => return Err(problem.into()),
                Ok(_) => {
                    // Servers refuse it in a read-only mailbox.
                    _ = mailbox.flag_as_seen(uid).await;
                }
            }

            if bookmark.is_some_and(|bookmark| bookmark.validity == mailbox.end.validity) {
                save(Bookmark {
                    last_uid: uid,
                    ..mailbox.end
                })
                .await?;
            }
        }

        if bookmark != Some(mailbox.end) {
            save(mailbox.end).await?;
        }
        mailbox.close().await;
        Ok(())
    }
}
