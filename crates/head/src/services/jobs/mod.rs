//! Jobs: submitting, showing and changing them, and their output.
mod accounting;
pub mod attach;
mod batch;
mod cancel;
pub mod control;
pub mod output;
pub mod ports;
pub mod queries;
pub mod submit;
mod suspension;
mod update;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use turno_model::ids::{Digest, JobId};
use turno_model::job::Job;
use turno_model::policy::SignatureMatch;
use turno_model::problem::Problem;
use turno_policy::{Caller, authorize};
use turno_sys::user_semaphore::PerUserSemaphore;

use super::files::Files;
use super::shared::Dependencies;
use super::shared::dialer::Dialer;
use super::shared::job_inspector::JobInspector;
use super::shared::job_lookup::JobLookup;
use super::shared::job_ports::JobPorts;
use super::shared::mpi_modules::MpiModules;
use super::shared::node_credentials::NodeCredentials;
use super::shared::refusal_log::RefusalLog;
use super::shared::usage_reports::UsageReports;
use crate::blob_cache::BlobCache;
use crate::event_loop::Handle;

/// The service for jobs and their steps.
pub struct Jobs {
    handle: Handle,
    blobs: Arc<BlobCache>,
    credentials: NodeCredentials,
    dialer: Dialer,
    files: Arc<Files>,
    inspector: JobInspector,
    lookup: JobLookup,
    mpi_modules: MpiModules,
    ports: JobPorts,
    refusals: RefusalLog,
    reports: UsageReports,
    large_bodies: Arc<PerUserSemaphore>,
    /// Makes a user's further submissions wait for their own, so that a flood slows nobody else
    /// much.
    submissions: PerUserSemaphore,
    /// The same for listings. It allows fewer than the database's connections for reading.
    searches: PerUserSemaphore,
    /// Limits each user's readers of output, since each is a process on a node.
    readers: PerUserSemaphore,
    /// Makes a user's further measurements of running jobs wait, since each opens connections.
    measurements: PerUserSemaphore,
    /// The signatures found in each module, under each version of the policy.
    scanned_modules: Mutex<HashMap<(Digest, String), Vec<SignatureMatch>>>,
}

impl Jobs {
    pub(super) fn new(dependencies: &Dependencies, files: Arc<Files>) -> Self {
        Self {
            files,
            handle: dependencies.handle.clone(),
            blobs: dependencies.blobs.clone(),
            credentials: dependencies.credentials.clone(),
            dialer: dependencies.dialer.clone(),
            inspector: dependencies.inspector.clone(),
            lookup: dependencies.lookup.clone(),
            mpi_modules: dependencies.mpi_modules.clone(),
            ports: dependencies.ports.clone(),
            refusals: dependencies.refusals.clone(),
            reports: dependencies.reports.clone(),
            large_bodies: dependencies.large_bodies.clone(),
            submissions: PerUserSemaphore::new(64),
            searches: PerUserSemaphore::new(2),
            readers: PerUserSemaphore::new(64),
            measurements: PerUserSemaphore::new(8),
            scanned_modules: Mutex::default(),
        }
    }

    /// Returns a job, if the caller may read its script, arguments and output.
    async fn readable_job(&self, caller: &Caller, id: JobId) -> Result<Job, Problem> {
        let job = self.lookup.job(id).await?;
        authorize(caller, self.handle.policy().read_job(caller, &job.spec))?;
        Ok(job)
    }
}
