//! Gathers what is known about a job, for `turno why`, its ticket or its mail.

use std::time::Duration;

use hyper_util::rt::TokioIo;
use turno_desk::i18n::{Translator, translate};
use turno_desk::mail::jobs::OutputTails;
use turno_desk::tickets::job_report::JobFacts;
use turno_desk::{secrets, why};
use turno_model::accounting::Explanation;
use turno_model::bytes::ByteString;
use turno_model::ids::{JobSelector, StepId};
use turno_model::job::{Job, StateName};
use turno_model::limits::KIB;
use turno_model::link::{FilePiece, ReadFile, StreamPurpose};
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::problem::Problem;
use turno_model::spec::Program;
use turno_model::ticket::JobReport;
use turno_model::view::JobView;
use turno_slurm::pattern;
use turno_sys::frame::Decoder;

use super::class_output::ClassOutputGuard;
use super::dialer::{Dialer, node_with_files};
use super::job_lookup::{JobLookup, script_of};
use super::live_usage;
use crate::event_loop::Handle;
use crate::job_view::job_view;

const TAIL_BYTES: usize = 32 * KIB;

const REPORT_TAIL_LINES: usize = 50;

/// The limit for reading a job's output. A node or its file server may hang, and the rest of a
/// report is worth more than the wait.
const TAIL_TIME_MAX: Duration = Duration::from_secs(5);

/// The shorter limit that applies while somebody waits for an explanation.
const QUICK_TAIL_TIME_MAX: Duration = Duration::from_millis(500);

/// How long an explanation waits for the nodes to measure a running job.
const MEASURING_TIME_MAX: Duration = Duration::from_secs(1);

/// A job, with the explanation of its state.
pub struct Inspection {
    pub job: Job,
    pub view: JobView,
    pub explanation: Explanation,
}

/// Explains jobs, and reads the end of their output.
#[derive(Clone)]
pub struct JobInspector {
    handle: Handle,
    lookup: JobLookup,
    dialer: Dialer,
}

impl JobInspector {
    pub fn new(handle: Handle, lookup: JobLookup, dialer: Dialer) -> Self {
        Self {
            handle,
            lookup,
            dialer,
        }
    }

    /// Explains why a job waits or how it ended. It gives details only if `may_read` allows that
    /// job.
    pub async fn inspect(
        &self,
        selector: &JobSelector,
        translator: Translator<'_>,
        may_read: impl Fn(&Job) -> bool,
    ) -> Result<Inspection, Problem> {
        self.wait_for_backfill().await?;
        let (job, diagnosis) = self.lookup.representative_job(selector).await?;
        let whole_array = job.spec.array.is_some() && *selector == job.spec.id.into();
        let pending = diagnosis.as_ref().map(|diagnosis| diagnosis.status.clone());
        let view = job_view(&job, pending, may_read(&job), &self.handle.config());

        let explainer = why::JobExplainer {
            job: &view,
            diagnosis,
            asked: selector,
            warning: job.spec.warning,
            hold: job.status.hold,
            eviction: job.running().and_then(|running| running.eviction.clone()),
            absent_nodes: self.lookup.nodes_out_of_contact(&job).await?,
            task_counts: if whole_array {
                self.handle.store.count_tasks(selector.id).await?
            } else {
                Vec::new()
            },
            unfinished_tasks: if whole_array {
                Some(self.unfinished_tasks(selector).await?)
            } else {
                None
            },
            used_so_far: if may_read(&job) {
                self.used_so_far(&job).await
            } else {
                None
            },
            config: &self.handle.config(),
            nodes: if job.allocation().is_some() || job.ended().is_some() {
                self.lookup.cluster_view().await?.nodes
            } else {
                Vec::new()
            },
            clock: &self.handle.clock(),
            translator,
        };

        let mut explanation = explainer.explain();
        if may_read(&job) && self.needed_setuid(&job).await {
            explanation
                .sentences
                .push(translate!(explainer.translator, "why-setuid"));
        }
        Ok(Inspection {
            job,
            view,
            explanation,
        })
    }

    async fn unfinished_tasks(&self, array: &JobSelector) -> Result<why::UnfinishedTasks, Problem> {
        let failures: Vec<_> = StateName::ALL
            .into_iter()
            .filter(|state| state.is_failure())
            .collect();
        let store = &self.handle.store;
        Ok(why::UnfinishedTasks {
            failed: store.tasks_in_states(array.id, &failures).await?,
            cancelled: store
                .tasks_in_states(array.id, &[StateName::Cancelled])
                .await?,
        })
    }

    /// Returns what a running job has used, if all its nodes say so in time.
    async fn used_so_far(&self, job: &Job) -> Option<Usage> {
        let live = live_usage::measure(&self.dialer, job, MEASURING_TIME_MAX).await;
        live.total.filter(|_| live.silent_nodes.is_empty())
    }

    /// Waits briefly for a backfill pass that begins after now. The one under way may be older.
    pub async fn wait_for_backfill(&self) -> Result<(), Problem> {
        let deadline = tokio::time::Instant::now() + Duration::from_secs(3);
        for _ in 0..2 {
            let pass = self
                .handle
                .ask(|state, _| {
                    if state.cluster.wants_backfill() {
                        Some(state.planned.subscribe())
                    } else {
                        None
                    }
                })
                .await?;
            let Some(mut pass) = pass else { break };
            _ = tokio::time::timeout_at(deadline, pass.changed()).await;
        }
        Ok(())
    }

    /// Returns the last lines of one of a job's files. A node reads it, as the job's owner.
    async fn tail(&self, job: &Job, path: Option<&ByteString>, lines: usize) -> Option<String> {
        let path = path?.clone();
        let guard = ClassOutputGuard::new(&self.handle, job, &path);
        let config = self.handle.config();
        let node = node_with_files(&config, job, job.allocation()?);
        let owner = job.spec.owner.clone();
        let guest_folders = job.spec.task.guest_folders();
        let request = ReadFile {
            run: job.run_id(StepId::Main),
            owner,
            path,
            guest_folders,
            sandboxed: job.spec.task.protects_home(),
            other_home: job.spec.task.other_home().cloned(),
            offset: 0,
            tail_bytes: Some(TAIL_BYTES as u64),
            follow: false,
            unchanged_since: self.handle.policy().class_job_end(job),
        };
        let read = async {
            let dialled = self
                .dialer
                .dial(node, StreamPurpose::Read(request))
                .await
                .ok()?;
            let mut connection = TokioIo::new(dialled.connection);
            let mut end = Vec::new();
            let mut decoder = Decoder::default();
            loop {
                match decoder.receive_async(&mut connection).await.ok()? {
                    FilePiece::Opened => {}
                    FilePiece::Data(bytes) => end.extend(bytes.0),
                    FilePiece::End => return Some(end),
                    FilePiece::Failed(_) => return None,
                }
                end.drain(..end.len().saturating_sub(TAIL_BYTES));
            }
        };
        let end = tokio::time::timeout(TAIL_TIME_MAX, read).await.ok()??;
        if let Some(mut guard) = guard {
            guard.check().await.ok()?;
        }
        tokio::task::spawn_blocking(move || secrets::tail(&end, end.len() >= TAIL_BYTES, lines))
            .await
            .ok()?
    }

    /// Returns the last lines of a job's output and errors, as far as they can be read.
    pub async fn tails(&self, job: &Job, lines: usize) -> OutputTails {
        // If the job never started, the file would be some earlier job's.
        let never_started = job
            .ended()
            .is_some_and(|ended| ended.outcome.ending == Ending::NotStarted);
        if lines == 0 || never_started {
            return OutputTails::default();
        }

        let streams = pattern::resolve(&job.spec.task, job, StepId::Main);
        let errors = if streams.error == streams.output {
            None
        } else {
            streams.error.as_ref()
        };
        let (output, errors) = tokio::join!(
            self.tail(job, streams.output.as_ref(), lines),
            self.tail(job, errors, lines)
        );
        OutputTails { output, errors }
    }

    /// Returns whether the job has failed, and its output shows that a setuid program was denied
    /// its rights.
    async fn needed_setuid(&self, job: &Job) -> bool {
        const SIGNS: [&str; 5] = [
            "no new privileges",
            "newuidmap",
            "newgidmap",
            "fusermount",
            "starter-suid",
        ];
        let has_failed =
            |outcome: &Outcome| outcome.ending == Ending::Exited && !outcome.succeeded();
        let is_native = matches!(job.spec.task.program, Program::Script(_) | Program::Command)
            && !job.spec.task.protects_home();
        if self.handle.config().worker.allows_setuid
            || !is_native
            || !job.ended().is_some_and(|ended| has_failed(&ended.outcome))
        {
            return false;
        }

        let Ok(OutputTails { output, errors }) =
            tokio::time::timeout(QUICK_TAIL_TIME_MAX, self.tails(job, REPORT_TAIL_LINES)).await
        else {
            return false;
        };
        output
            .iter()
            .chain(&errors)
            .any(|tail| SIGNS.iter().any(|sign| tail.contains(sign)))
    }

    /// Signs a report, so that a preview can come back unchanged and nobody can forge one.
    pub fn seal_report(&self, job: &JobSelector, text: String) -> JobReport {
        JobReport {
            seal: self
                .handle
                .desk()
                .composer
                .signer
                .mac(&format!("report on {job}\n{text}"), 32),
            text,
        }
    }

    /// Returns the text of a report on a job, with all its details.
    pub async fn report(&self, selector: &JobSelector) -> Result<String, Problem> {
        let Inspection {
            job,
            view,
            explanation,
        } = self
            .inspect(selector, self.handle.desk().composer.translator([]), |_| {
                true
            })
            .await?;
        let script = script_of(&self.handle.store, &job).await?;
        let nodes = self.lookup.cluster_view().await?.nodes;
        let tails = self.tails(&job, REPORT_TAIL_LINES).await;
        let facts = JobFacts {
            job: view,
            why: explanation,
            script,
            nodes,
            tails,
        };
        Ok(tokio::task::block_in_place(|| {
            facts.text(&self.handle.desk().composer)
        }))
    }
}
