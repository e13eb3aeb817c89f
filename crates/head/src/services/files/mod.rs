//! Uploads and jobs' files. A helper process on a node opens them, and the head only passes the
//! bytes on.

mod helper_client;
mod rerun;
pub mod uploads;

use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::OwnedSemaphorePermit;
use turno_model::files::{
    DownloadSummary, FileOperation, FileReply, JobFileOperation, JobFiles, JobFolder,
};
use turno_model::ids::{JobId, User};
use turno_model::job::Job;
use turno_model::limits::TRANSFERS_PER_USER_MAX;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize};
use turno_sys::user_semaphore::PerUserSemaphore;

use self::helper_client::FileHelperClient;
pub use self::rerun::RerunUpload;
use super::shared::Dependencies;
use super::shared::dialer::{Dialer, node_with_files};
use super::shared::disk_meter::DiskMeter;
use super::shared::job_lookup::JobLookup;
use super::shared::refusal_log::RefusalLog;
use crate::event_loop::Handle;

/// The service for uploads and jobs' files.
pub struct Files {
    handle: Handle,
    dialer: Dialer,
    disk_meter: DiskMeter,
    lookup: JobLookup,
    refusals: RefusalLog,
    /// Limits each user's open transfers.
    transfers: PerUserSemaphore,
    /// Lets each user write one file at a time, so that two cannot each take what a limit leaves.
    writing: PerUserSemaphore,
}

impl Files {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        Self {
            handle: dependencies.handle.clone(),
            dialer: dependencies.dialer.clone(),
            disk_meter: dependencies.disk_meter.clone(),
            lookup: dependencies.lookup.clone(),
            refusals: dependencies.refusals.clone(),
            transfers: PerUserSemaphore::new(TRANSFERS_PER_USER_MAX),
            writing: PerUserSemaphore::new(1),
        }
    }

    /// Lists the files in a job's directory.
    pub async fn list(&self, caller: &Caller, id: JobId) -> Result<JobFiles, Problem> {
        let job = self.fetchable_job(caller, id).await?;
        let _slot = self.transfer_slot(&job.spec.owner)?;
        let mut helper = self.job_helper(&job, JobFileOperation::List).await?;
        helper
            .expect(|reply| match reply {
                FileReply::Files(files) => Some(files),
                _ => None,
            })
            .await
    }

    /// Downloads one file or an archive from a job's directory. `operation` is what the request
    /// asks for, or why that is malformed.
    ///
    /// The stream fails unless the node says that it has sent everything.
    pub async fn download(
        &self,
        caller: &Caller,
        id: JobId,
        operation: Result<JobFileOperation, Problem>,
    ) -> Result<
        (
            DownloadSummary,
            impl Stream<Item = Result<Bytes, Problem>> + use<>,
        ),
        Problem,
    > {
        let job = self.fetchable_job(caller, id).await?;
        let operation = operation?;
        let slot = self.transfer_slot(&job.spec.owner)?;
        let mut helper = self.job_helper(&job, operation).await?;
        let summary = helper
            .expect(|reply| match reply {
                FileReply::DownloadStarted(summary) => Some(summary),
                _ => None,
            })
            .await?;

        let pieces =
            futures_util::stream::try_unfold((helper, slot), async |(mut helper, slot)| {
                let piece = helper.expect(|reply| match reply {
                    FileReply::Data(bytes) => Some(Some(Bytes::from(bytes.0))),
                    FileReply::Done(_) => Some(None),
                    _ => None,
                });
                Ok(piece.await?.map(|piece| (piece, (helper, slot))))
            });
        Ok((summary, pieces))
    }

    /// Returns a job, if the caller may fetch its files.
    async fn fetchable_job(&self, caller: &Caller, id: JobId) -> Result<Job, Problem> {
        let job = self.lookup.job(id).await?;
        let owner = &job.spec.owner;
        authorize(caller, Action::FetchFiles { owner })?;
        Ok(job)
    }

    fn transfer_slot(&self, user: &User) -> Result<OwnedSemaphorePermit, Problem> {
        let too_many = || {
            ProblemKind::TooMany.with_detail(format!(
                "you have {} transfers open; let some end",
                self.transfers.permits_per_user
            ))
        };
        self.transfers.try_acquire(user.uid).ok_or_else(too_many)
    }

    /// Starts a helper that works in a job's directory, as the job's owner.
    async fn job_helper(
        &self,
        job: &Job,
        operation: JobFileOperation,
    ) -> Result<FileHelperClient, Problem> {
        let unstarted = || {
            ProblemKind::Conflict
                .with_detail(format!("job {} has no files: it has not started", job.id))
        };
        let allocation = job.allocation().ok_or_else(unstarted)?;
        let task = &job.spec.task;
        let directory = JobFolder {
            path: task.chdir.clone(),
            guest_folders: task.guest_folders(),
            sandboxed: task.protects_home(),
            started: allocation.started,
        };
        FileHelperClient::start(
            &self.dialer,
            node_with_files(&self.handle.config(), job, allocation),
            &job.spec.owner,
            FileOperation::Job(directory, operation),
        )
        .await
    }
}
