//! The scheduler's read-only snapshot of the policy, the people and the accounts.

use std::sync::Arc;

use turno_model::scheduling::Scheduling;
use turno_policy::PolicySnapshot;

use crate::Cluster;
use crate::queue::priority::Scorer;

impl Cluster {
    /// Returns the snapshot that the scheduler decides by.
    pub fn policy(&self) -> &Arc<PolicySnapshot> {
        &self.policy
    }

    /// Replaces the snapshot, and asks for a pass, since the change may let a job start.
    ///
    /// If the snapshot's `scheduling` is a new value, this costs a pass over all live jobs.
    pub fn set_policy(&mut self, policy: Arc<PolicySnapshot>) {
        if !Arc::ptr_eq(&policy.scheduling, &self.settings) {
            set_accounts(self, policy.scheduling.clone());
        }
        self.policy = policy;
        self.needs_pass = true;
    }
}

/// Applies a change of accounts or of their members. Past usage stays with its users.
fn set_accounts(cluster: &mut Cluster, settings: Arc<Scheduling>) {
    cluster.fairshare = cluster.fairshare.rebuilt_for(&settings);
    cluster.settings = settings;

    cluster.usage.reset_live();
    for job in cluster.jobs.iter() {
        cluster.usage.count_job(job, &cluster.fairshare, 1);
        if let Some(allocation) = job.allocation() {
            cluster.fairshare.begin_run(job, allocation);
        }
    }

    cluster.backfill.restart();
    cluster.queue.forget_obstacles();
    let scorer = Scorer::new(&cluster.settings, &cluster.partitions, &cluster.nodes);
    cluster.queue.rebuild_groups(scorer, &mut cluster.fairshare);
}
