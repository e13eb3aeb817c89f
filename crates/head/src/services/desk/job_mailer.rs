//! Writes the mail about jobs, outside the event loop, and folds a burst of it into a digest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use jiff::Timestamp;
use turno_desk::i18n::Translator;
use turno_desk::mail::jobs::JobMailFacts;
use turno_desk::mail::{MailDraft, SendOptions, jobs};
use turno_desk::why;
use turno_model::accounting::Explanation;
use turno_model::job::{Job, JobEvent};
use turno_model::problem::Problem;
use turno_model::view::JobView;
use turno_policy::PolicySnapshot;
use turno_store::{JobNotice, NoticeRecipient, PendingNotices, RateLimit};

use super::Desk;
use crate::job_view::owner_view;

/// After a burst, a recipient gets at most one mail in this time, in the long run.
const PERIOD_S: u32 = 300;

/// The wait for the first digest. It doubles with each further one, up to about the period.
const FIRST_WAIT: Duration = Duration::from_secs(5);

const DOUBLINGS_MAX: u32 = 6;

const DIGEST_LINES_MAX: usize = 200;

const RECIPIENTS_AT_ONCE: usize = 8;

/// The shortest rest between rounds. It lets the notices of a burst arrive together, and keeps a
/// flood from being counted again and again.
const REST_MIN: Duration = Duration::from_millis(200);

impl Desk {
    /// Turns pending notices into mail, until the task is aborted.
    pub(super) async fn mail_jobs_forever(self: Arc<Self>) {
        let mut postings = self.handle.store.watch_outbox();
        loop {
            postings.mark_unchanged();
            let began = Instant::now();
            let batches = self
                .handle
                .store
                .pending_notices()
                .await
                .map_err(Problem::from);
            let rest = REST_MIN.max(began.elapsed() * 10);
            let mut wait = if batches.is_ok() {
                Duration::MAX
            } else {
                FIRST_WAIT
            };
            let mut rounds = futures_util::stream::iter(batches.unwrap_or_default())
                .map(|pending| self.mail_notices(pending))
                .buffer_unordered(RECIPIENTS_AT_ONCE);
            while let Some(round) = rounds.next().await {
                wait = wait.min(round.unwrap_or(FIRST_WAIT));
            }
            _ = tokio::time::timeout(wait, postings.changed()).await;
            tokio::time::sleep(rest).await;
        }
    }

    /// Mails one recipient's pending notices, singly or as a digest, unless it is too early.
    /// Returns how long to wait before trying again.
    async fn mail_notices(&self, pending: PendingNotices) -> Result<Duration, Problem> {
        let burst = self.handle.config().mail.burst;
        let now = Timestamp::now();
        let snapshot = self.handle.policy();
        let name = format!(
            "jobs of {} to {}",
            pending.recipient.user, pending.recipient.recipient
        );
        let rate_limit = RateLimit {
            burst: burst + DOUBLINGS_MAX + 1,
            period_s: PERIOD_S,
        };
        let spent = self.handle.store.spent(&name, rate_limit, now).await?;
        let fits_burst = i64::from(spent) + pending.count <= i64::from(burst);
        let wait = FIRST_WAIT * (1 << spent.saturating_sub(burst).min(DOUBLINGS_MAX));
        let waited = now.duration_since(pending.oldest).unsigned_abs();
        if !fits_burst && waited < wait {
            return Ok(wait - waited);
        }

        let is_digest = !fits_burst && pending.count != 1;
        let drafts = self.draft_mails(&pending, &snapshot, is_digest).await?;

        let NoticeRecipient { user, recipient } = &pending.recipient;
        let own_address = self.handle.desk().composer.address_of(&snapshot, user);
        let options = SendOptions {
            user: (own_address.as_ref() == Some(recipient)).then_some(user),
            ..SendOptions::default()
        };
        let mut transaction = self.handle.store.begin().await?;
        for (last_id, draft) in drafts {
            let item = draft.and_then(|draft| {
                self.handle
                    .desk()
                    .composer
                    .render(recipient, &draft, &options, Timestamp::now())
            });
            transaction.add_to_outbox(item.as_slice()).await?;
            transaction
                .delete_notices(&pending.recipient, last_id)
                .await?;
            transaction.spend(&name, rate_limit, 1, now).await?;
        }
        transaction.commit().await?;
        Ok(Duration::MAX)
    }

    /// Drafts one digest, or else a mail for each notice. Each draft comes with the id of the last
    /// notice that it covers.
    async fn draft_mails(
        &self,
        pending: &PendingNotices,
        snapshot: &PolicySnapshot,
        is_digest: bool,
    ) -> Result<Vec<(i64, Option<MailDraft>)>, Problem> {
        let reader = snapshot
            .owner_of(&pending.recipient.recipient)
            .map_or(&pending.recipient.user, |person| &person.name);
        let desk = self.handle.desk();
        let translator = desk.composer.translator_for(snapshot, reader);
        let notices = self.handle.store.notices(pending, DIGEST_LINES_MAX).await?;
        if is_digest {
            let digest = self.digest(translator, pending, notices).await?;
            return Ok(vec![(pending.last_id, Some(digest))]);
        }

        let mut drafts = Vec::new();
        for notice in notices {
            drafts.push((notice.id, self.job_mail(translator, &notice).await?));
        }
        Ok(drafts)
    }

    /// Returns the job as it was in the run that the notice is about.
    async fn job_of(&self, notice: &JobNotice) -> Result<Option<Job>, Problem> {
        Ok(match notice.event {
            JobEvent::ArrayEnded => self.handle.store.representative_task(notice.job).await?,
            _ => self
                .handle
                .store
                .job(notice.job)
                .await?
                .map(|job| job.at_end_of_run(notice.attempt)),
        })
    }

    async fn digest(
        &self,
        translator: Translator<'_>,
        pending: &PendingNotices,
        notices: Vec<JobNotice>,
    ) -> Result<MailDraft, Problem> {
        let mut headlines = Vec::new();
        for notice in notices {
            let state = match notice.event {
                JobEvent::ArrayEnded => {
                    let counts = self.handle.store.count_tasks(notice.job).await?;
                    jobs::describe_counts(translator, &counts)
                }
                _ => notice.state.clone(),
            };
            if let Some(job) = self.job_of(&notice).await? {
                let view = owner_view(&job, &self.handle.config());
                headlines.push(jobs::headline(translator, notice.event, &view, &state));
            }
        }
        Ok(jobs::digest(
            translator,
            &self.handle.store.count_notices(pending).await?,
            headlines,
        ))
    }

    /// Returns the mail for one notice, or None if there is no longer anything to say.
    async fn job_mail(
        &self,
        translator: Translator<'_>,
        notice: &JobNotice,
    ) -> Result<Option<MailDraft>, Problem> {
        let Some(job) = self.job_of(notice).await? else {
            return Ok(None);
        };
        // The owner of a job that no command has submitted may have no shell.
        let translator = match job.spec.submit_line {
            Some(_) => translator,
            None => translator.with_wording(self.handle.desk().composer.wording()),
        };
        let event = notice.event;
        let mut news = JobMailFacts {
            event,
            job: owner_view(&job, &self.handle.config()),
            outcome: None,
            dependency: job.spec.dependency.as_ref().map(ToString::to_string),
            tails: Default::default(),
            task_counts: Vec::new(),
            failed_tasks: None,
        };
        // The node has returned, or somebody has given the run up.
        if event == JobEvent::NodeSilent && !job.has_silent_node() {
            return Ok(None);
        }

        if matches!(
            event,
            JobEvent::Ended | JobEvent::ArrayEnded | JobEvent::NodeSilent
        ) {
            news.outcome = Some(self.explain(translator, event, &job, &news.job).await?);
        }

        if matches!(
            event,
            JobEvent::Ended | JobEvent::ArrayEnded | JobEvent::TimeUsed(_)
        ) {
            news.tails = self
                .inspector
                .tails(&job, self.handle.config().mail.tail_lines)
                .await;
        }

        if let (JobEvent::ArrayBegan | JobEvent::ArrayEnded, Some(array)) = (event, &job.spec.array)
        {
            news.task_counts = self.handle.store.count_tasks(job.spec.id).await?;
            if event == JobEvent::ArrayEnded
                && let Some((_, results)) = self.handle.store.results(&[job.spec.id]).await?.pop()
            {
                let failed = array.indices.filter(|index| results.failed.contains(index));
                if failed.len() < array.indices.len() {
                    news.failed_tasks = Some(failed);
                }
            }
        }

        Ok(Some(self.handle.desk().composer.job_mail(translator, news)))
    }

    /// Explains how a job has ended, or that its node is silent.
    async fn explain(
        &self,
        translator: Translator<'_>,
        event: JobEvent,
        job: &Job,
        view: &JobView,
    ) -> Result<Explanation, Problem> {
        let explainer = why::JobExplainer {
            job: view,
            diagnosis: None,
            asked: &job.label(),
            eviction: None,
            absent_nodes: self.lookup.nodes_out_of_contact(job).await?,
            warning: job.spec.warning,
            hold: job.status.hold,
            unfinished_tasks: None,
            used_so_far: None,
            task_counts: Vec::new(),
            config: &self.handle.config(),
            nodes: self.lookup.cluster_view().await?.nodes,
            clock: &self.handle.clock(),
            translator,
        };
        Ok(if event == JobEvent::NodeSilent {
            explainer.outage()
        } else {
            explainer.outcome()
        })
    }
}
