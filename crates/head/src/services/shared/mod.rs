//! Components that several services share. They are not reachable from a route, so the service that
//! calls one must have authorised the request.
pub mod announcements;
pub mod cases;
pub mod class_output;
pub mod dialer;
pub mod disk_meter;
pub mod group_directory;
pub mod job_inspector;
pub mod job_lookup;
pub mod job_ports;
pub mod live_usage;
pub mod mail_failures;
pub mod mpi_modules;
pub mod node_credentials;
pub mod refusal_log;
pub mod time_limits;
pub mod unix_users;
pub mod usage_reports;

use std::sync::{Arc, OnceLock};

use turno_sys::paths::StateDir;
use turno_sys::user_semaphore::PerUserSemaphore;

use self::dialer::Dialer;
use self::disk_meter::DiskMeter;
use self::group_directory::GroupDirectory;
use self::job_inspector::JobInspector;
use self::job_lookup::JobLookup;
use self::job_ports::JobPorts;
use self::mpi_modules::MpiModules;
use self::node_credentials::NodeCredentials;
use self::refusal_log::RefusalLog;
use self::usage_reports::UsageReports;
use crate::blob_cache::BlobCache;
use crate::event_loop::Handle;
use crate::event_loop::counters::JobCounters;

/// Everything from which the services are built. Each keeps only the parts that it uses.
pub struct Dependencies {
    pub handle: Handle,
    pub blobs: Arc<BlobCache>,
    pub counters: Arc<JobCounters>,
    pub state_dir: StateDir,
    pub cluster_id: String,
    pub portal_url: Arc<OnceLock<String>>,
    pub credentials: NodeCredentials,
    pub dialer: Dialer,
    pub disk_meter: DiskMeter,
    pub groups: GroupDirectory,
    pub inspector: JobInspector,
    pub lookup: JobLookup,
    pub mpi_modules: MpiModules,
    pub ports: JobPorts,
    pub refusals: RefusalLog,
    pub reports: UsageReports,
    /// Limits each user's modules and attachments, which are held in memory until they are stored.
    pub large_bodies: Arc<PerUserSemaphore>,
}

impl Dependencies {
    pub fn new(
        handle: Handle,
        blobs: Arc<BlobCache>,
        counters: Arc<JobCounters>,
        state_dir: StateDir,
        cluster_id: String,
        portal_url: Arc<OnceLock<String>>,
    ) -> Self {
        let dialer = Dialer::new(handle.clone());
        let lookup = JobLookup::new(handle.clone());
        Self {
            credentials: NodeCredentials::new(handle.clone()),
            disk_meter: DiskMeter::new(handle.clone(), dialer.clone()),
            groups: GroupDirectory::new(handle.clone()),
            inspector: JobInspector::new(handle.clone(), lookup.clone(), dialer.clone()),
            mpi_modules: MpiModules::new(handle.store.clone()),
            ports: JobPorts::new(handle.clone(), dialer.clone()),
            refusals: RefusalLog::new(handle.clone()),
            reports: UsageReports::new(handle.clone()),
            large_bodies: Arc::new(PerUserSemaphore::new(2)),
            handle,
            blobs,
            counters,
            state_dir,
            cluster_id,
            portal_url,
            dialer,
            lookup,
        }
    }
}
