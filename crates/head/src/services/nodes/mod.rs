//! Nodes: draining and reserving them, letting machines join, and the links to their workers.
pub mod joining;
mod launch;
pub mod link;
mod reservations;

use std::sync::Arc;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::PartitionChange;
use turno_model::limits::HOSTLIST_NAMES_MAX;
use turno_model::problem::Problem;
use turno_model::reservation::Drain;
use turno_model::submission::{NodeAction, NodeChange};
use turno_model::view::{Changed, ClusterView};
use turno_policy::{Action, Caller, authorize};
use turno_slurm::hostlist;
use turno_sys::user_semaphore::PerUserSemaphore;

use super::input::{Input, checked_label};
use super::jobs::control::may_run_twice;
use super::shared::Dependencies;
use super::shared::dialer::Dialer;
use super::shared::group_directory::GroupDirectory;
use super::shared::job_lookup::JobLookup;
use super::shared::mpi_modules::MpiModules;
use super::shared::node_credentials::NodeCredentials;
use crate::blob_cache::BlobCache;
use crate::event_loop::Handle;
use crate::problems::{refuse, refused};

/// The service for nodes and their workers.
pub struct Nodes {
    handle: Handle,
    blobs: Arc<BlobCache>,
    cluster_id: String,
    credentials: NodeCredentials,
    dialer: Dialer,
    groups: GroupDirectory,
    lookup: JobLookup,
    mpi_modules: MpiModules,
    /// Limits the links of each user's pilots, whose workers are not trusted.
    pilot_links: PerUserSemaphore,
    /// Limits the modules that are being sent to each user's pilots. Each is held in memory
    /// meanwhile.
    pilot_modules: PerUserSemaphore,
}

impl Nodes {
    pub(super) fn new(dependencies: &Dependencies) -> Self {
        let config = dependencies.handle.config();
        let pilot_nodes: usize = config
            .slurm_backends()
            .map(|backend| (backend.pilots_per_user * backend.largest.nodes) as usize)
            .sum();
        Self {
            handle: dependencies.handle.clone(),
            blobs: dependencies.blobs.clone(),
            cluster_id: dependencies.cluster_id.clone(),
            credentials: dependencies.credentials.clone(),
            dialer: dependencies.dialer.clone(),
            groups: dependencies.groups.clone(),
            lookup: dependencies.lookup.clone(),
            mpi_modules: dependencies.mpi_modules.clone(),
            // A dead link may linger beside the one that has replaced it.
            pilot_links: PerUserSemaphore::new(3 * pilot_nodes),
            pilot_modules: PerUserSemaphore::new(2),
        }
    }

    /// Returns the nodes, partitions, reservations and scheduling settings.
    pub async fn cluster(&self, caller: &Caller) -> Result<ClusterView, Problem> {
        authorize(caller, Action::SeeCluster)?;
        self.lookup.cluster_view().await
    }

    /// Opens, closes or drains a partition.
    pub async fn change_partition(
        &self,
        caller: &Caller,
        name: String,
        change: impl Input<PartitionChange>,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::ManageNodes)?;
        let change = change.await?;
        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, _| state.set_partition_state(&name, change.state, &by))
            .await??;
        Ok(Changed {
            count: 1,
            warnings: Vec::new(),
        })
    }

    /// Drains nodes, sets them down, or returns them to service.
    pub async fn change(
        &self,
        caller: &Caller,
        change: impl Input<NodeChange>,
    ) -> Result<Changed, Problem> {
        authorize(caller, Action::ManageNodes)?;
        let NodeChange {
            nodes,
            state: action,
            reason,
        } = change.await?;
        if !(1..=HOSTLIST_NAMES_MAX).contains(&nodes.len()) {
            return refuse(format!("name from 1 to {HOSTLIST_NAMES_MAX} nodes"));
        }

        let mut reason = checked_label("the reason", reason)?;
        if action == NodeAction::Resume {
            reason = None;
        } else if reason.is_none() {
            return refuse("give a reason, which users will see, like Reason=\"new disk\"");
        }

        let by = caller.user.name.clone();
        self.handle
            .ask(move |state, now| {
                let detail = format!(
                    "{}: {} {}",
                    hostlist::fold(&nodes),
                    action,
                    reason.as_deref().unwrap_or_default()
                );
                let event = AuditEvent::new(AuditKind::NodesChanged, &by, detail.trim_end());
                let mut warnings = Vec::new();
                if action == NodeAction::Resume {
                    warnings = state.cluster.resume_warnings(&nodes);
                }
                let is_down = action == NodeAction::Down;
                let absent = state.cluster.disconnected_with_jobs(&nodes);
                if is_down && !absent.is_empty() {
                    warnings.push(may_run_twice(&absent));
                }

                let drain = reason.map(|reason| Drain {
                    reason,
                    by,
                    at: now,
                    is_automatic: false,
                });
                state
                    .cluster
                    .set_drain(&nodes, drain, is_down, now)
                    .map_err(refused)?;
                state.record(event);
                Ok(Changed {
                    count: nodes.len(),
                    warnings,
                })
            })
            .await?
    }
}
