//! The state that the event loop owns. Each submodule adds the operations on one part of it.

pub mod access_requests;
mod accounts;
pub mod announcements;
pub mod app_activity;
pub mod blob_uses;
mod cases;
pub mod changes;
pub mod classes;
pub mod configuration;
mod governance;
pub mod groups;
pub mod joined_nodes;
pub mod links;
mod node_alerts;
pub mod people;
pub mod policy;
pub mod sanctions;
mod usage_samples;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::watch;
use turno_desk::tickets::DeskContext;
use turno_desk::webhook;
use turno_model::ids::{Digest, JobId, NodeName, RunId, Uid};
use turno_policy::PolicySnapshot;
use turno_sched::{Cluster, ClusterLayout, Effects};
use turno_store::{BlobKind, Store};

use self::app_activity::AppActivity;
use self::blob_uses::BlobUses;
pub use self::governance::{GovernanceState, POLICY_IN_FORCE};
use self::joined_nodes::JoinedNodes;
use self::links::{Link, LinkId};
use self::usage_samples::Plots;
use crate::blob_cache::BlobKey;

/// Everything that the head holds in memory about the cluster.
pub struct State {
    /// The configuration in force, and the mail composer that is made from it.
    pub desk: Arc<DeskContext>,
    /// The scheduler's jobs and nodes.
    pub cluster: Cluster,
    /// The policy with its people and accounts. The scheduler is given each new version.
    policy: Arc<PolicySnapshot>,
    pub governance: GovernanceState,
    joined_nodes: JoinedNodes,
    pub plots: Plots,
    /// The use of each running app, by its main run.
    app_activities: HashMap<RunId, AppActivity>,
    /// The connection to each node's worker.
    pub links: HashMap<NodeName, Link>,
    /// For each node, the last link whose hello was accepted, even if that link has ended since.
    pub newest_links: HashMap<NodeName, LinkId>,
    /// For each idempotency key in this batch, the job that it made and the digest of its request.
    pub submissions_by_key: HashMap<Digest, (JobId, Digest)>,
    /// The scripts and environments that came with this batch.
    pub new_blobs: HashMap<BlobKey, Arc<Vec<u8>>>,
    /// Changes at the end of each backfill pass.
    pub planned: watch::Sender<()>,
    /// The total size of each user's stored scripts.
    pub script_bytes: HashMap<Uid, u64>,
    pub(super) blob_uses: BlobUses,
    watchers: HashMap<JobId, watch::Sender<()>>,
}

impl State {
    /// Reads the state from the database.
    pub(super) async fn load(
        store: &Store,
        desk: Arc<DeskContext>,
        zone: &TimeZone,
    ) -> turno_store::Result<Self> {
        let config = &*desk.config;
        let (mut governance, mut snapshot) =
            GovernanceState::load(store, &config.scheduling).await?;
        snapshot.zone = zone.clone();
        let layout = ClusterLayout {
            scheduling: (*snapshot.scheduling).clone(),
            partitions: governance.partition_states.apply(config),
            nodes: config.nodes.clone(),
        };
        let stored = store.load().await?;
        let blob_uses = BlobUses::of(&stored.jobs);
        let joined_nodes = JoinedNodes::restore(stored.joined_nodes.clone());
        let mut cluster =
            Cluster::restore(layout, zone.clone(), stored, snapshot, Timestamp::now());
        cluster.notify_all = webhook::any_wants(config, "job");
        let mut state = Self {
            desk,
            policy: cluster.policy().clone(),
            cluster,
            governance,
            joined_nodes,
            plots: Plots::restore(store.plots_of_live_jobs().await?, Timestamp::now()),
            app_activities: HashMap::new(),
            links: HashMap::new(),
            newest_links: HashMap::new(),
            submissions_by_key: HashMap::new(),
            new_blobs: HashMap::new(),
            planned: watch::Sender::new(()),
            watchers: HashMap::new(),
            blob_uses,
            script_bytes: store.script_bytes_by_user().await?,
        };
        state.resume_sanctions(Timestamp::now());
        Ok(state)
    }

    /// Returns whether a live job has this script.
    pub fn has_script(&self, digest: Digest) -> bool {
        self.blob_uses.has(BlobKind::Script, digest)
    }

    /// Returns a channel that closes at the next change of the job or of a task of its array, or
    /// None if none of them is live.
    pub fn watch(&mut self, id: JobId) -> Option<watch::Receiver<()>> {
        if !self.cluster.is_live(id) {
            return None;
        }
        Some(self.watchers.entry(id).or_default().subscribe())
    }

    /// Wakes those who [watch](Self::watch) a job that has changed.
    pub(super) fn wake_watchers(&mut self, effects: &Effects) {
        if self.watchers.is_empty() {
            return;
        }
        let changed = effects
            .changed
            .iter()
            .filter_map(|id| self.cluster.job(*id));
        for job in changed.chain(&effects.ended) {
            self.watchers.remove(&job.id);
            self.watchers.remove(&job.spec.id);
        }
    }
}
