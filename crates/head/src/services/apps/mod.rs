//! Apps: web servers that run as ordinary jobs, and that only their owners can reach.
//!
//! | module | owns |
//! | --- | --- |
//! | `start` | the job that runs an app, with `prelude.sh` at the top of its script |
//! | `views` | what a card shows |
//! | `extension` | more time for a running app |
//! | `access` | the links and the cookies with which a browser gets in |
//! | `pool` | the open HTTP connections to each app |
//!
//! The event loop stops idle apps, and `crate::proxy` carries browsers' requests.

mod access;
mod extension;
mod pool;
mod start;
mod views;

use std::sync::{Arc, OnceLock};

use tokio::task::JoinSet;
use turno_model::app::{AppCatalog, AppOffer, AppSpec, JobPort};
use turno_model::config::Config;
use turno_model::ids::JobId;
use turno_model::job::Job;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::{Action, Caller, authorize};

pub use self::access::LINK_PATH;
use self::access::{Admissions, Tickets};
pub use self::pool::ConnectionPool;
use super::jobs::Jobs;
use super::shared::Dependencies;
use super::shared::job_inspector::JobInspector;
use super::shared::job_lookup::JobLookup;
use super::shared::job_ports::JobPorts;
use super::shared::refusal_log::RefusalLog;
use crate::event_loop::Handle;

/// The service for apps.
pub struct Apps {
    handle: Handle,
    jobs: Arc<Jobs>,
    inspector: JobInspector,
    lookup: JobLookup,
    ports: JobPorts,
    refusals: RefusalLog,
    portal_url: Arc<OnceLock<String>>,
    tickets: Tickets,
    admissions: Admissions,
    /// It needs no caller: it takes a target, which only an authorised request gets.
    pub pool: ConnectionPool,
}

impl Apps {
    pub(super) fn new(dependencies: &Dependencies, jobs: Arc<Jobs>) -> Self {
        Self {
            jobs,
            handle: dependencies.handle.clone(),
            inspector: dependencies.inspector.clone(),
            lookup: dependencies.lookup.clone(),
            ports: dependencies.ports.clone(),
            refusals: dependencies.refusals.clone(),
            portal_url: dependencies.portal_url.clone(),
            tickets: Tickets::default(),
            admissions: Admissions::default(),
            pool: ConnectionPool::new(dependencies.ports.clone()),
        }
    }

    pub(super) fn start_tasks(&self, tasks: &mut JoinSet<()>) {
        tasks.spawn(self.pool.clone().close_unused());
    }

    /// Returns the configuration in force. Needs no caller: the proxy finds apps' origins in it.
    pub fn config(&self) -> Arc<Config> {
        self.handle.config()
    }

    /// Returns the portal's public URL. Needs no caller: it is public.
    pub fn portal_url(&self) -> &str {
        self.portal_url.get().map_or("", String::as_str)
    }

    /// Returns the apps that can be started.
    pub fn catalog(&self, caller: &Caller) -> Result<AppCatalog, Problem> {
        authorize(caller, Action::SeeCluster)?;
        let config = &self.handle.config().apps;
        let offers = config.catalog.iter().map(|(name, app)| AppOffer {
            name: name.clone(),
            title: app.title.clone(),
            description: app.description.clone(),
            may_use_network: app.port == JobPort::AppSocket,
        });
        Ok(AppCatalog {
            apps: offers.collect(),
            has_origin: config.origins.is_some(),
            idle_stop_s: config.idle.map(|idle| idle.stop_s),
        })
    }

    /// Returns one of the caller's apps, with its job.
    async fn own_app(&self, caller: &Caller, id: JobId) -> Result<(Job, AppSpec), Problem> {
        let job = self.lookup.job(id).await?;
        let owner = &job.spec.owner;
        authorize(caller, Action::ConnectToJob { owner })?;
        match job.spec.app.clone() {
            Some(app) => Ok((job, *app)),
            None => Err(ProblemKind::NotFound.with_detail(format!("job {id} is no app"))),
        }
    }
}
