//! Calls that submit, inspect and control jobs and their steps.

use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use turno_model::accounting::Explanation;
use turno_model::ids::{JobId, JobSelector};
use turno_model::live_usage::LiveUsage;
use turno_model::problem::ProblemKind;
use turno_model::routes::{self, ApiRequest};
use turno_model::step::StepRecord;
use turno_model::submission::{Cancellation, JobChange, Submission};
use turno_model::view::{Cancelled, Changed, JobView, ModuleReceipt, Receipt, StepReceipt};

use crate::retry::Retry;
use crate::retry::RetryPolicy::{Brief, Endless, Unsent};
use crate::transport::{Call, encode_query};
use crate::{Client, Error};

/// Selects the part of a job's output to read.
#[derive(Serialize)]
pub struct OutputQuery {
    /// Either `stdout` or `stderr`.
    pub stream: &'static str,
    /// Whether to keep reading until the job ends.
    pub follow: bool,
    /// The number of bytes to skip.
    pub offset: u64,
}

/// A step that the head has accepted.
pub struct StartedStep {
    pub receipt: StepReceipt,
    /// The request, which is sent again if the step is lost on its way to the node.
    pub(super) call: Call,
}

/// Encodes a submission with a new idempotency key, which makes it safe to send again.
fn idempotent_call<R>(request: ApiRequest<Submission, R>, submission: &Submission) -> Call {
    Call::new(request)
        .json(submission)
        .header("idempotency-key", turno_sys::random_hex::<16>())
}

impl Client {
    /// Submits a job.
    ///
    /// `module` is the module that the submission names. It is uploaded only if the head lacks it.
    pub async fn submit(
        &self,
        submission: &Submission,
        module: Option<Bytes>,
    ) -> Result<Receipt, Error> {
        let call = idempotent_call(routes::submit_job(), submission);
        self.send_submission(&call, module).await
    }

    /// Starts a step in a job. With `wait`, it waits for resources that other steps are using.
    pub async fn start_step(
        &self,
        job: JobId,
        submission: &Submission,
        module: Option<Bytes>,
        wait: bool,
    ) -> Result<StartedStep, Error> {
        let call = idempotent_call(routes::start_step(job).query("wait", wait), submission);
        let receipt = self.send_submission(&call, module).await?;
        Ok(StartedStep { receipt, call })
    }

    /// Sends a submission. If the head lacks the module, it uploads that and submits again.
    pub(super) async fn send_submission<R: DeserializeOwned>(
        &self,
        call: &Call,
        module: Option<Bytes>,
    ) -> Result<R, Error> {
        call.check_size("keep data in files")?;
        let module = match (self.fetch(call.clone(), Brief).await, module) {
            (Err(error), Some(module)) if error.is(ProblemKind::UnknownModule) => module,
            (result, _) => return result,
        };

        let upload = Call::new(routes::upload_module())
            .header("content-type", "application/wasm")
            .body(module);
        self.fetch::<ModuleReceipt>(upload, Brief).await?;
        self.fetch(call.clone(), Brief).await
    }

    pub async fn job(&self, id: JobId) -> Result<JobView, Error> {
        self.get(routes::get_job(id)).await
    }

    /// Waits for a job to end. With `alone`, it ignores the other tasks of an array with this id.
    pub async fn wait(&self, id: JobId, alone: bool) -> Result<JobView, Error> {
        let request = routes::wait_for_job(id).query("alone", alone);
        self.call(request, Endless).await
    }

    /// Cancels or signals jobs.
    pub async fn cancel(&self, cancellation: &Cancellation) -> Result<Cancelled, Error> {
        // A cancellation is harmless to repeat, but a signal is not.
        let policy = match cancellation.signal {
            Some(_) => Unsent,
            None => Brief,
        };
        self.call_with(routes::cancel_jobs(), cancellation, policy)
            .await
    }

    /// Holds waiting jobs. If the hold is `releasable`, the owner may release it even though an
    /// admin has placed it.
    pub async fn hold(&self, jobs: &JobSelector, releasable: bool) -> Result<Changed, Error> {
        let request = routes::hold_job(jobs).flag("releasable", releasable);
        self.call(request, Brief).await
    }

    /// Releases held jobs.
    pub async fn release(&self, jobs: &JobSelector) -> Result<Changed, Error> {
        self.call(routes::release_job(jobs), Brief).await
    }

    /// Stops running jobs and queues them again. With `hold`, they are then held.
    pub async fn requeue(&self, jobs: &JobSelector, hold: bool) -> Result<Changed, Error> {
        let request = routes::requeue_job(jobs).flag("hold", hold);
        // A repeated requeue could stop the next run.
        self.call(request, Unsent).await
    }

    /// Suspends running jobs.
    pub async fn suspend(&self, jobs: &JobSelector) -> Result<Changed, Error> {
        self.call(routes::suspend_job(jobs), Brief).await
    }

    /// Resumes suspended jobs.
    pub async fn resume(&self, jobs: &JobSelector) -> Result<Changed, Error> {
        // A repeat would be refused, since the job is no longer suspended.
        self.call(routes::resume_job(jobs), Unsent).await
    }

    /// Changes the settings of jobs, as `scontrol update` does.
    pub async fn update(&self, jobs: &JobSelector, change: &JobChange) -> Result<Changed, Error> {
        self.call_with(routes::update_job(jobs), change, Brief)
            .await
    }

    /// Explains why a job is waiting, or why it ended as it did.
    pub async fn explain_job(&self, job: &JobSelector) -> Result<Explanation, Error> {
        self.get(routes::explain_job(job)).await
    }

    pub async fn steps(&self, job: JobId) -> Result<Vec<StepRecord>, Error> {
        self.get(routes::list_steps(job)).await
    }

    /// Returns the numbered steps of one of a job's earlier runs.
    pub async fn steps_of_run(&self, job: JobId, run: u32) -> Result<Vec<StepRecord>, Error> {
        self.get(routes::list_steps(job).query("run", run)).await
    }

    /// Returns the numbered steps of a job that have not ended.
    pub async fn live_steps(&self, job: JobId) -> Result<Vec<StepRecord>, Error> {
        self.get(routes::list_steps(job).flag("live", true)).await
    }

    /// Has a running job's nodes measure what it has used so far.
    pub async fn live_usage(&self, job: JobId) -> Result<LiveUsage, Error> {
        self.get(routes::job_usage(job)).await
    }

    pub async fn script(&self, job: JobId) -> Result<Bytes, Error> {
        self.fetch_bytes(Call::new(routes::job_script(job)), Brief)
            .await
    }

    pub async fn stop_step(&self, job: JobId, step: u32) -> Result<(), Error> {
        self.execute(routes::stop_step(job, step), Brief).await
    }

    /// Passes a job's output to `write` in chunks, until the output ends or `write` returns false.
    ///
    /// If the stream breaks, it resumes at the same offset.
    pub async fn output(
        &self,
        id: JobId,
        mut query: OutputQuery,
        mut write: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let policy = if query.follow { Endless } else { Brief };
        let mut retry = Retry::new(self, policy);
        let mut last_offset = query.offset;
        while let Err(error) = self.read_output(id, &mut query, &mut write).await {
            // Progress restarts the time limit, since breaks hours apart are not one long outage.
            if query.offset > last_offset {
                retry = Retry::new(self, policy);
                last_offset = query.offset;
            }
            retry.pause_or_fail(error).await?;
        }
        Ok(())
    }

    /// Reads output over one connection, and advances the offset in `query`.
    async fn read_output(
        &self,
        id: JobId,
        query: &mut OutputQuery,
        write: &mut impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let request = routes::job_output(id).encoded_query(&encode_query(query));
        let mut body = self.send(Call::new(request)).await?.into_body();
        while let Some(frame) = body.frame().await {
            if let Some(chunk) = frame.map_err(Error::lost)?.data_ref() {
                if !write(chunk) {
                    break;
                }
                query.offset += chunk.len() as u64;
            }
        }
        Ok(())
    }
}
