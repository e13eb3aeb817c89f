//! Starts and stops the event loop, the services and their background tasks.

use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use jiff::tz::TimeZone;
use tokio::sync::watch;
use tokio::task::JoinSet;
use turno_desk::mail::Composer;
use turno_desk::tickets::DeskContext;
use turno_model::announcement::Announcements;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::{Config, Reconfigured};
use turno_model::database::{RestoreRequest, RestoreResult};
use turno_model::ids::{NodeName, User};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::view::NodeView;
use turno_policy::PolicySnapshot;
use turno_slurm::time::Clock;
use turno_store::{Lease, Store};
use turno_sys::accounts;
use turno_sys::paths::StateDir;

use crate::blob_cache::BlobCache;
use crate::event_loop::Handle;
use crate::event_loop::counters::JobCounters;
use crate::event_loop::run::EventLoop;
use crate::services::Services;
use crate::services::database::restore_offline;
use crate::services::shared::Dependencies;
use crate::services::shared::announcements::current_announcements;
use crate::{startup, time_zone};

const CLOSE_TIME_MAX: Duration = Duration::from_secs(5);

/// A started head: its settings and its services.
pub struct Head {
    pub state_dir: StateDir,
    pub zone: TimeZone,
    /// The portal's public URL. It is set once the head listens there.
    pub portal_url: Arc<OnceLock<String>>,
    pub(crate) services: Arc<Services>,
    handle: Handle,
}

/// Owns the tasks of a started head.
pub struct RunningHead {
    pub head: Arc<Head>,
    tasks: JoinSet<()>,
}

impl Head {
    /// Locks the state directory, so that no other head uses it.
    pub async fn lock(state: &StateDir) -> anyhow::Result<File> {
        turno_sys::create_directory(&state.database(), 0o700)?;
        let lock = turno_sys::lock(&state.database().join("lock")).await?;
        lock.with_context(|| {
            format!(
                "another head uses {}; stop it, or choose another --state",
                state.path().display()
            )
        })
    }

    /// Starts a head. The caller must hold the [lock](Self::lock), and on PostgreSQL the lease.
    ///
    /// With `force`, it accepts a configuration that costs live jobs their nodes or their settings.
    pub async fn start(
        config: Config,
        state: &StateDir,
        lease: Option<Lease>,
        force: bool,
    ) -> anyhow::Result<RunningHead> {
        let store = Self::open_store(&config, state, lease)
            .await
            .map_err(turno_store::explain_corruption)?;
        let started = Self::start_on(store.clone(), config, state, force).await;
        if started.is_err() {
            _ = tokio::time::timeout(CLOSE_TIME_MAX, store.close()).await;
        }
        started.map_err(turno_store::explain_corruption)
    }

    async fn open_store(
        config: &Config,
        state: &StateDir,
        lease: Option<Lease>,
    ) -> anyhow::Result<Store> {
        let Some((url, lease)) = config.database.as_ref().zip(lease) else {
            startup::check_sqlite_file(state).await?;
            return Ok(Store::open_sqlite(&state.sqlite_file()).await?);
        };
        let store = Store::open_leased(url, lease, &state.backups()).await?;
        store.replace_sqlite(&state.sqlite_file()).await?;
        startup::check_postgres(state, Some(&store)).await?;
        Ok(store)
    }

    async fn start_on(
        store: Store,
        config: Config,
        state: &StateDir,
        force: bool,
    ) -> anyhow::Result<RunningHead> {
        let zone = time_zone::resolve(&store, config.time_zone.as_ref()).await?;
        store
            .index_history(&zone)
            .await
            .context("cannot index the history of jobs")?;
        let desk = Arc::new(desk_context(&store, config, &zone).await?);
        let cluster_id = store.cluster_id().await?;
        startup::mark_state_folder(state, &cluster_id)?;

        let blobs = Arc::new(BlobCache::new(store.clone()));
        let counters = Arc::new(JobCounters::default());
        let (handle, inbox) = Handle::new(desk.clone(), store, zone.clone());

        let mut event_loop =
            EventLoop::load(handle.clone(), blobs.clone(), counters.clone()).await?;
        startup::check_configuration(&desk.config, event_loop.cluster(), &handle.store, force)
            .await?;
        record_dropped_nodes(&mut event_loop, &desk.operator);

        let portal_url = Arc::new(OnceLock::new());
        let dependencies = Dependencies::new(
            handle.clone(),
            blobs,
            counters,
            state.clone(),
            cluster_id,
            portal_url.clone(),
        );
        let services = Arc::new(Services::new(&dependencies));
        let mut tasks = JoinSet::new();
        tasks.spawn(event_loop.run(inbox));
        services.start(&mut tasks).await?;

        let head = Arc::new(Self {
            state_dir: state.clone(),
            zone,
            portal_url,
            services,
            handle,
        });
        Ok(RunningHead { head, tasks })
    }

    /// Returns the configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.handle.config()
    }

    /// Returns a channel that changes whenever the configuration has been read again.
    pub fn reconfigurations(&self) -> watch::Receiver<Arc<DeskContext>> {
        self.handle.reconfigurations()
    }

    /// Reads the configuration file and the policy again, as on SIGHUP.
    pub async fn reconfigure(&self) -> Result<Reconfigured, Problem> {
        let operator = self.handle.desk().operator.clone();
        self.services.configuration.reload(&operator, false).await
    }

    /// Returns what is announced to a user.
    pub(crate) fn announcements_for(&self, user: &User) -> Announcements {
        current_announcements(&self.handle, Some(user))
    }

    /// Restores the staged backup while no head is running.
    pub async fn restore_while_stopped(
        config: &Config,
        state: &StateDir,
        request: &RestoreRequest,
    ) -> anyhow::Result<RestoreResult> {
        let _lock = Self::lock(state).await?;
        restore_offline(config, state, request).await
    }

    /// Returns whether any job is running. It serves a log line at shutdown, so it waits only
    /// briefly.
    pub async fn has_running_jobs(&self) -> bool {
        let nodes = tokio::time::timeout(Duration::from_secs(1), self.nodes()).await;
        matches!(nodes, Ok(Ok(nodes)) if nodes.iter().any(|node| node.cpus_held > 0))
    }

    /// Returns the nodes with their present state.
    pub async fn nodes(&self) -> Result<Vec<NodeView>, Problem> {
        self.handle
            .ask(|state, now| state.cluster.node_views(now))
            .await
    }

    /// Returns the names of the machines that have joined over TLS or are invited.
    pub async fn joined_nodes(&self) -> Result<Vec<NodeName>, Problem> {
        self.handle
            .ask(|state, _| state.joined_nodes().keys().cloned().collect())
            .await
    }

    /// Returns the nodes that a forced start has dropped. Their workers must still be told to stop
    /// their jobs.
    pub async fn dropped_nodes(&self) -> Result<Vec<NodeName>, Problem> {
        self.handle
            .ask(|state, _| state.cluster.dropped_nodes().keys().cloned().collect())
            .await
    }

    /// Returns the present time, with the cluster's time zone.
    pub(crate) fn clock(&self) -> Clock {
        self.handle.clock()
    }

    /// Returns the policy in force, with its people and accounts.
    pub(crate) fn policy(&self) -> Arc<PolicySnapshot> {
        self.handle.policy()
    }
}

/// Logs and audits the nodes that a forced start drops, if there are any.
fn record_dropped_nodes(event_loop: &mut EventLoop, operator: &str) {
    if event_loop.cluster().dropped_nodes().is_empty() {
        return;
    }
    let nodes = startup::describe_jobs_by_node(event_loop.cluster().dropped_nodes());
    tracing::warn!("--force drops these nodes and ends their jobs: {nodes}");
    event_loop.record(AuditEvent::new(
        AuditKind::NodesChanged,
        operator,
        format!("dropped {nodes}"),
    ));
}

/// Returns whether a failed start is worth another try.
pub fn is_transient(error: &anyhow::Error) -> bool {
    turno_store::is_outage(error.as_ref())
        || error
            .downcast_ref::<Problem>()
            .is_some_and(|problem| problem.is(ProblemKind::Unavailable))
}

impl RunningHead {
    /// Waits until the head must start again, and returns the reason. Fails if a task has crashed.
    pub async fn ended(&mut self) -> anyhow::Result<String> {
        tokio::select! {
            reason = self.head.services.database.restart_requested() => Ok(reason),
            cause = self.head.handle.store.lease_lost() => {
                Ok(format!("it has lost its lead on the database ({cause})"))
            }
            crashed = self.tasks.join_next() => match crashed {
                Some(Err(e)) => Err(anyhow::Error::new(e).context("the head has crashed")),
                _ => anyhow::bail!("the head has stopped"),
            },
        }
    }

    /// Stops all tasks and closes the database.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        _ = tokio::time::timeout(CLOSE_TIME_MAX, self.head.handle.store.close()).await;
    }
}

/// Returns a configuration with the composer of the head's mail. That has a secret, which is created
/// and stored at the first start.
pub(crate) async fn desk_context(
    store: &Store,
    config: Config,
    zone: &TimeZone,
) -> anyhow::Result<DeskContext> {
    let secret = store
        .setting_or_insert("mail_secret", turno_sys::random_hex::<32>())
        .await?;
    Ok(DeskContext {
        composer: Composer::new(&config, zone.clone(), &secret)?,
        config: Arc::new(config),
        operator: accounts::by_uid(accounts::own_uid()).user.name,
    })
}
