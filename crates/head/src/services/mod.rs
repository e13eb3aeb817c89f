//! What the head can do, and who may do it.
//!
//! Each service holds only what it uses, over a [`Handle`](crate::event_loop::Handle). Its methods
//! follow one convention:
//!
//! - A `pub` method serves a request. It takes the [`Caller`](turno_policy::Caller), or a
//!   [`Worker`](auth::nodes::Worker) that only [`Auth`] can issue, and authorises for itself. The
//!   few that are open to anyone say "Needs no caller" and why.
//! - A `pub(super)` or private method belongs to start-up, to a background task or to another
//!   method, and checks nothing.
//!
//! A request's body is passed as an [`Input`](input::Input), which is read only after
//! authorisation.
pub mod announcements;
pub mod apps;
pub mod audit;
pub mod auth;
pub mod configuration;
pub mod database;
pub mod desk;
pub mod files;
pub mod input;
pub mod jobs;
pub mod monitoring;
pub mod nodes;
pub mod pilots;
pub mod policy;
pub mod reports;
pub mod shared;
#[cfg(test)]
mod tests;
pub mod users;

use std::sync::Arc;

use tokio::task::JoinSet;

use self::announcements::Announcer;
use self::apps::Apps;
use self::audit::Audit;
use self::auth::Auth;
use self::configuration::Configuration;
use self::database::Database;
use self::desk::Desk;
use self::files::Files;
use self::jobs::Jobs;
use self::monitoring::Monitoring;
use self::nodes::Nodes;
use self::pilots::Pilots;
use self::policy::Policies;
use self::reports::Reports;
use self::shared::Dependencies;
use self::users::Users;

/// All the services of one head.
pub struct Services {
    pub announcer: Announcer,
    pub apps: Arc<Apps>,
    pub audit: Audit,
    pub auth: Auth,
    pub configuration: Configuration,
    pub database: Arc<Database>,
    pub desk: Arc<Desk>,
    pub files: Arc<Files>,
    pub jobs: Arc<Jobs>,
    pub monitoring: Monitoring,
    pub nodes: Nodes,
    pub pilots: Arc<Pilots>,
    pub policies: Policies,
    pub reports: Arc<Reports>,
    pub users: Arc<Users>,
}

impl Services {
    pub fn new(dependencies: &Dependencies) -> Self {
        let users = Arc::new(Users::new(dependencies));
        let files = Arc::new(Files::new(dependencies));
        let jobs = Arc::new(Jobs::new(dependencies, files.clone()));
        Self {
            announcer: Announcer::new(dependencies),
            apps: Arc::new(Apps::new(dependencies, jobs.clone())),
            audit: Audit::new(dependencies),
            auth: Auth::new(dependencies),
            configuration: Configuration::new(dependencies),
            database: Arc::new(Database::new(dependencies)),
            desk: Arc::new(Desk::new(dependencies, users.clone())),
            jobs,
            files,
            monitoring: Monitoring::new(dependencies),
            nodes: Nodes::new(dependencies),
            pilots: Arc::new(Pilots::new(dependencies)),
            policies: Policies::new(dependencies),
            reports: Arc::new(Reports::new(dependencies)),
            users,
        }
    }

    /// Puts the policy in force and starts the background tasks. The event loop must be running.
    pub async fn start(&self, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
        self.policies.start().await?;
        self.configuration.start(tasks).await?;
        self.users.start(tasks);
        self.apps.start_tasks(tasks);
        self.database.start(tasks);
        self.pilots.start(tasks);
        self.reports.start(tasks);
        self.desk.start(tasks).await
    }
}
