//! The last part of a submission, which runs in the event loop: the checks against the queue, and
//! the entry into it.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::oneshot;
use turno_desk::i18n::phrase;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::dependency::JobResults;
use turno_model::ids::JobId;
use turno_model::image::PinnedImage;
use turno_model::job::Hold;
use turno_model::policy::{Evidence, SignatureMatch, Violation};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::Spec;
use turno_model::text;
use turno_model::view::Receipt;
use turno_policy::Caller;
use turno_sched::Refusal;
use turno_store::{BlobKind, Idempotency};

use super::validate;
use crate::blob_cache::BlobKey;
use crate::event_loop::{Event, State};
use crate::problems::refuse;
use crate::services::jobs::Jobs;

/// A checked submission on its way into the queue.
pub(super) struct QueueEntry {
    pub spec: Spec,
    pub hold: Option<Hold>,
    pub test_only: bool,
    pub idempotency: Option<Idempotency>,
    /// Its environment and its script.
    pub blobs: Vec<(BlobKey, Arc<Vec<u8>>)>,
    /// The digests that it must use, because it repeats a job.
    pub images: Vec<PinnedImage>,
    /// The results of the ended jobs on which it depends, as far as they are known.
    pub results: Vec<(JobId, JobResults)>,
    pub caller: Caller,
    /// The policy's signatures that were found in it.
    pub matches: Vec<SignatureMatch>,
    pub script_bytes_max: u64,
}

impl Jobs {
    pub(super) async fn enqueue(&self, mut entry: QueueEntry) -> Result<Receipt, Problem> {
        // Only the database knows the jobs that have ended, so a dependency on one takes another
        // round.
        loop {
            let idempotency_key = entry.idempotency.map(|idempotency| idempotency.key);
            let (reply, answer) = oneshot::channel();
            let mut event = Event::new(move |state, now| {
                let result = entry.enter(state, now);
                Box::new(move || _ = reply.send((result, entry)))
            });
            event.idempotency_key = idempotency_key;
            self.handle.send(event).await;

            let result;
            (result, entry) = answer.await.map_err(|_| Problem::database_unavailable())?;
            match result? {
                Err(Refusal::NeedsResults(ids)) => {
                    entry.results.extend(self.lookup.results_of(&ids).await?)
                }
                receipt => return Ok(receipt?),
            }
        }
    }
}

impl QueueEntry {
    /// Submits the job to the scheduler, or only tries it. The inner error is the scheduler's.
    fn enter(
        &self,
        state: &mut State,
        now: jiff::Timestamp,
    ) -> Result<Result<Receipt, Refusal>, Problem> {
        let notices = self.notices(state, now);
        let receipt = |id, trial| Receipt {
            id,
            trial,
            notices: notices.clone(),
            ..Receipt::default()
        };
        if let Some(id) = self.earlier_submission(state)? {
            return Ok(Ok(Receipt {
                repeated: true,
                ..receipt(Some(id), None)
            }));
        }

        self.check_script_space(state)?;
        validate::check_reservation(&self.spec, &self.caller, state)?;
        state.cluster.load_results(self.results.iter().cloned());
        let mut spec = self.spec.clone();
        state.cluster.drop_closed_partitions(&mut spec.request)?;
        let tasks = spec.array.as_ref().map_or(1, |array| array.indices.len());
        self.apply_policy(state, &mut spec, tasks, now)?;
        if self.test_only {
            return Ok(state
                .cluster
                .test_only(&spec, now)
                .map(|trial| receipt(None, Some(trial))));
        }

        let request = &spec.request;
        let cpus = request.cpus_min();
        let gpus = request.gpus_min();
        let mut size = format!(
            "partition={} cpus={cpus} gpus={gpus} tasks={tasks}",
            request.partitions.join(",")
        );
        if let Some(shards) = &request.shards {
            size += &format!(" shards={}", shards.count);
        }
        if let Some(mib) = request.gpu_memory_mib {
            size += &format!(" gpu_memory={mib}M");
        }
        let submitted = state.cluster.submit(spec, self.hold, now);
        if let Ok(id) = submitted {
            state.cluster.inherit_images(id, &self.images);
            self.record_admission(state, id, size, now);
        }
        Ok(submitted.map(|id| receipt(Some(id), None)))
    }

    /// Returns what the submitter should know about this job, in their language.
    fn notices(&self, state: &State, now: Timestamp) -> Vec<String> {
        let spec = &self.spec;
        let snapshot = state.policy();
        let mut phrases = Vec::new();
        if state.cluster.are_partitions_down(&spec.request) {
            let names = spec.request.partitions.join(", ");
            phrases.push(phrase!("wait-partition-closed", names));
        }
        if let Some(class) = snapshot.class_of(spec) {
            phrases.push(phrase!(
                "notice-class",
                name = class.name,
                sponsor = class.sponsor
            ));
        }
        for reservation in state.cluster.reservations() {
            if spec.reservation.is_none()
                && reservation.is_partial()
                && reservation.is_active(now)
                && (snapshot.scheduling).is_reserved_for(&spec.owner.name, reservation)
            {
                phrases.push(phrase!("notice-reserved", name = reservation.name));
            }
        }

        let composer = &state.desk.composer;
        let translator = composer.translator_for(snapshot, &spec.owner.name);
        phrases.iter().map(|it| translator.translate(it)).collect()
    }

    /// Returns the job that the same request with the same idempotency key has made before.
    fn earlier_submission(&self, state: &State) -> Result<Option<JobId>, Problem> {
        if !self.test_only
            && let Some(idempotency) = self.idempotency
            && let Some(&(id, first_request)) = state.submissions_by_key.get(&idempotency.key)
        {
            if first_request != idempotency.request {
                return refuse(format!(
                    "this Idempotency-Key made job {id} from a different request; use a new key"
                ));
            }
            return Ok(Some(id));
        }
        Ok(None)
    }

    fn check_script_space(&self, state: &State) -> Result<(), Problem> {
        let stored = state
            .script_bytes
            .get(&self.spec.owner.uid)
            .copied()
            .unwrap_or(0);
        for ((kind, digest), content) in &self.blobs {
            let is_new_script = *kind == BlobKind::Script && !state.has_script(*digest);
            if is_new_script && stored + content.len() as u64 > self.script_bytes_max {
                let limit = text::size(self.script_bytes_max as usize);
                return Err(ProblemKind::TooMany.with_detail(format!(
                    "your stored scripts would pass {limit}; ask an admin to raise \
                     max_scripts_per_user or to set [retention], and keep data in files and not \
                     in scripts"
                )));
            }
        }
        Ok(())
    }

    /// Fills in the policy's defaults, and refuses a job that the policy forbids.
    fn apply_policy(
        &self,
        state: &mut State,
        spec: &mut Spec,
        tasks: u32,
        now: Timestamp,
    ) -> Result<(), Violation> {
        let snapshot = state.policy().clone();
        let forbidden = self
            .matches
            .iter()
            .filter(|found| found.evidence == Evidence::Strong)
            .find_map(|found| state.evaluate_match(spec, None, found, now));
        state.cluster.apply_policy_defaults(&snapshot, spec, now);

        // A suspension may have come since the first check.
        let violation = forbidden
            .or_else(|| snapshot.access_denial(&spec.owner, now))
            .or_else(|| state.cluster.permanent_violation(&snapshot, spec, now))
            .or_else(|| state.cluster.queue_limit_violation(spec, tasks, None, now));
        match violation {
            Some(violation) => Err(violation),
            None => Ok(()),
        }
    }

    /// Adds to the commit what goes with a new job: its audit entry, cases, blobs and idempotency
    /// key.
    fn record_admission(&self, state: &mut State, id: JobId, size: String, now: Timestamp) {
        let owner = &self.spec.owner;
        state.enroll(owner);
        state.record(
            AuditEvent::new(AuditKind::Admitted, &owner.name, size)
                .with_user(&owner.name)
                .with_job(id),
        );
        for found in &self.matches {
            let spec = Spec {
                id,
                ..self.spec.clone()
            };
            state.evaluate_match(&spec, Some(id), found, now);
        }

        state.new_blobs.extend(self.blobs.iter().cloned());
        if let Some(Idempotency { key, request }) = self.idempotency {
            state.submissions_by_key.insert(key, (id, request));
        }
    }
}
