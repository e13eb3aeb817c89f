//! Mails a note, once a month, to each user whose jobs keep asking for far more than they use.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use turno_desk::i18n::{Translator, phrase, translate};
use turno_desk::mail::thread::Topic;
use turno_desk::mail::{Block, MailDraft, SendOptions};
use turno_model::ids::NodeName;
use turno_model::job::{Job, StateName};
use turno_model::paging::Paging;
use turno_model::problem::Problem;
use turno_model::submission::JobFilter;
use turno_model::text;
use turno_model::usage_slice::Granularity;
use turno_slurm::{time, values};
use turno_store::{OutboxItem, Table};

use super::Reports;
use super::oversize::{Advice, Survey};

const CHECK_PERIOD: Duration = Duration::from_secs(3600);
/// The record with the last month in which the notes were mailed, like `"2030-01"`.
const LAST_MONTH_RECORD: &str = "usage notes";
/// The most series of jobs that one note is about.
const SERIES_PER_NOTE_MAX: usize = 5;
const PAGE_JOBS: usize = 1000;
/// How long a head that has just started waits for its workers to report.
const WORKER_WAIT_MAX: Duration = Duration::from_secs(60);

impl Reports {
    /// Mails the notes when a month has begun, until the task is aborted.
    pub(super) async fn mail_notes_forever(self: Arc<Self>) {
        loop {
            if let Err(problem) = self.mail_notes_if_due(Timestamp::now()).await {
                tracing::warn!("cannot mail the monthly notes on usage: {problem}");
            }
            tokio::time::sleep(CHECK_PERIOD).await;
        }
    }

    /// Queues this month's notes, unless that has been done. The month is stored in the same
    /// transaction, so a restart neither repeats nor loses a note.
    async fn mail_notes_if_due(&self, now: Timestamp) -> Result<(), Problem> {
        let store = &self.handle.store;
        let zone = &self.handle.zone;
        let month = Granularity::Month.period_at(now.as_millisecond(), zone);
        let label = Granularity::Month.label(month.first_day);
        let last_month: Option<String> = store.record(Table::Memos, LAST_MONTH_RECORD).await?;
        if last_month.as_ref().is_some_and(|last| *last >= label) {
            return Ok(());
        }

        // The first start sends nothing, so that trying turno on an imported history mails nobody.
        let mut notes = Vec::new();
        if last_month.is_some() && self.handle.config().mail.usage_notes {
            let previous = Granularity::Month.period_at(month.ms.start - 1, zone);
            let since = Timestamp::from_millisecond(previous.ms.start).unwrap_or(now);
            notes = self.write_notes(since, now).await?;
        }

        let mut transaction = store.begin().await?;
        transaction.add_to_outbox(&notes).await?;
        transaction
            .save_record(Table::Memos, LAST_MONTH_RECORD, Some(&label))
            .await?;
        Ok(transaction.commit().await?)
    }

    async fn write_notes(
        &self,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<OutboxItem>, Problem> {
        let survey = self.survey_jobs(since, now).await?;
        let snapshot = self.handle.policy();
        let desk = self.handle.desk();
        let composer = &desk.composer;
        let first_day = self.handle.zone.to_datetime(since).date().to_string();

        let mut notes = Vec::new();
        for (user, advice) in survey.into_advice() {
            // The name may have gone to someone else, who must not read about these jobs.
            let is_reachable = snapshot
                .person(&user)
                .is_some_and(|person| person.is_in_good_standing(now));
            if !is_reachable {
                continue;
            }
            let translator = composer.translator_for(&snapshot, &user.name);
            let draft = draft_note(translator, &first_day, &advice);
            let options = SendOptions {
                user: Some(&user.name),
                ..SendOptions::default()
            };
            notes.extend(composer.render(snapshot.address_of(&user.name), &draft, &options, now));
        }
        Ok(notes)
    }

    /// Returns the nodes whose workers say that they use cgroups.
    async fn nodes_with_cgroups(&self) -> Result<HashSet<NodeName>, Problem> {
        let began = Instant::now();
        loop {
            let nodes = self
                .handle
                .ask(|state, now| state.cluster.node_views(now))
                .await?;
            let have_all_reported = nodes.iter().all(|node| node.confinement.is_some());
            if have_all_reported || began.elapsed() > WORKER_WAIT_MAX {
                let names = nodes.into_iter().filter_map(|node| {
                    node.confinement?.cgroup_version?;
                    Some(node.config.name)
                });
                return Ok(names.collect());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Reads the jobs that are running and those that have ended since a time, a page at a time.
    async fn survey_jobs(&self, since: Timestamp, now: Timestamp) -> Result<Survey, Problem> {
        let mut survey = Survey::new(self.nodes_with_cgroups().await?, now);

        let mut next = Some(0);
        while let Some(after) = next {
            let page = self.handle.ask(move |state, _| {
                let filter = JobFilter {
                    states: vec![StateName::Running, StateName::Suspended],
                    ..JobFilter::default()
                };
                let paging = Paging::oldest(after, PAGE_JOBS);
                let (jobs, last) = state.cluster.list_jobs(&filter, paging);
                (jobs.into_iter().cloned().collect::<Vec<Job>>(), last)
            });
            let (jobs, last) = page.await?;
            jobs.iter().for_each(|job| survey.add(job));
            next = last.map(|id| id.0);
        }

        let filter = JobFilter::default();
        next = Some(0);
        while let Some(after) = next {
            let paging = Paging::oldest(after, PAGE_JOBS);
            let page = self.handle.store.ended_jobs(&filter, Some(since), paging);
            let (jobs, last) = page.await?;
            jobs.iter().for_each(|job| survey.add(job));
            next = last.map(|id| id.0);
        }
        Ok(survey)
    }
}

fn draft_note(tr: Translator, first_day: &str, all_advice: &[Advice]) -> MailDraft {
    let opening = phrase!("usage-note", first_day);
    let subject = tr.subject(&opening);
    let mut blocks = vec![
        Block::Title(subject.clone()),
        Block::Text(tr.translate(&opening)),
    ];
    for advice in all_advice.iter().take(SERIES_PER_NOTE_MAX) {
        let (name, id) = &advice.example;
        let name = text::printable(name);
        let heading = translate!(tr, "usage-note-series", jobs = advice.jobs, name, id);
        blocks.push(Block::Heading(heading));
        blocks.push(Block::List(findings(tr, advice)));
        if !advice.options.is_empty() {
            let directive = |option| format!("#SBATCH {option}");
            let lines: Vec<_> = advice.options.iter().map(directive).collect();
            blocks.push(Block::Text(translate!(tr, "usage-note-request")));
            blocks.push(Block::Verbatim(lines.join("\n")));
        }
    }
    blocks.push(Block::Footer(translate!(tr, "usage-note-footer")));
    MailDraft::new("note", tr, Topic::Other, subject, blocks)
}

/// Returns a sentence for each resource that a series asked too much of.
fn findings(tr: Translator, advice: &Advice) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some((limit_s, longest_s)) = advice.time_s {
        let asked = time::long(limit_s);
        let used = time::long(longest_s);
        sentences.push(translate!(tr, "usage-note-time", asked, used));
    }
    if let Some((asked, busy)) = advice.cpus {
        let used = tr.number(&format!("{busy:.1}"));
        sentences.push(translate!(tr, "usage-note-cpus", asked, used));
    }
    if let Some((held_mib, peak_mib)) = advice.memory_mib {
        let asked = values::memory(held_mib);
        let used = values::memory(peak_mib);
        sentences.push(translate!(tr, "usage-note-memory", asked, used));
    }
    if let Some(percent) = advice.gpu_percent {
        sentences.push(translate!(tr, "usage-note-gpus", percent = percent.ceil()));
    }
    sentences
}
