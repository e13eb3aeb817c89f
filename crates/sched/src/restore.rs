//! Builds the cluster from its configuration and from what the store holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::config::{Config, NodeConfig, PartitionConfig};
use turno_model::dependency::JobResults;
use turno_model::health::Inventory;
use turno_model::ids::{JobId, NodeName};
use turno_model::job::{Hold, Job};
use turno_model::link::Incarnation;
use turno_model::reservation::Drain;
use turno_model::scheduling::Scheduling;
use turno_model::stored::StoredState;
use turno_policy::PolicySnapshot;

use crate::jobs::dependencies::Dependencies;
use crate::jobs::timers::Timers;
use crate::jobs::{LiveJobs, indexes};
use crate::nodes::partitions::Partitions;
use crate::nodes::reservations::Reservations;
use crate::nodes::{NodeTable, dropped, membership, reservations};
use crate::pilots::PilotTable;
use crate::policy::usage::UsageCounters;
use crate::queue::Queue;
use crate::queue::fairshare::Fairshare;
use crate::scheduling::backfill::BackfillState;
use crate::scheduling::licenses::HeldLicenses;
use crate::{Cluster, Effects, pilots};

/// The part of the configuration that the scheduler reads.
#[derive(Clone)]
pub struct ClusterLayout {
    pub nodes: Vec<NodeConfig>,
    pub partitions: Vec<PartitionConfig>,
    pub scheduling: Scheduling,
}

impl From<&Config> for ClusterLayout {
    fn from(config: &Config) -> Self {
        Self {
            nodes: config.nodes.clone(),
            partitions: config.partitions.clone(),
            scheduling: config.scheduling.clone(),
        }
    }
}

impl Cluster {
    /// Builds the cluster as it was stored. Every node is down until its worker connects.
    ///
    /// Reservations repeat by the local time of `zone`.
    pub fn restore(
        layout: ClusterLayout,
        zone: TimeZone,
        stored: StoredState,
        policy: PolicySnapshot,
        now: Timestamp,
    ) -> Self {
        let nodes = NodeTable::new(layout.nodes);
        let partitions = Partitions::new(layout.partitions, &nodes);
        let settings = Arc::new(layout.scheduling);
        let policy = PolicySnapshot {
            scheduling: settings.clone(),
            ..policy
        };
        let mut cluster = Self {
            usage: UsageCounters::restore(&stored.user_usage),
            fairshare: Fairshare::new(&settings, stored.user_usage),
            queue: Queue::new(partitions.len()),
            policy: Arc::new(policy),
            settings,
            zone,
            nodes,
            partitions,
            reservations: Reservations::new(stored.reservations),
            reserved_names: BTreeSet::new(),
            pilots: PilotTable::new(now),
            jobs: LiveJobs::new(stored.last_id),
            dependencies: Dependencies::default(),
            timers: Timers::default(),
            held_users: BTreeSet::new(),
            licenses: HeldLicenses::default(),
            needs_pass: true,
            next_to_start: Vec::new(),
            backfill: BackfillState::new(),
            notify_all: false,
            effects: Effects::default(),
        };

        // Nodes come before the jobs that may be running on them.
        membership::add_stored_joined_nodes(&mut cluster, stored.joined_nodes, now);
        pilots::restore::add_stored_pilots(&mut cluster, stored.pilots, now);
        restore_node_states(&mut cluster.nodes, stored.drains, stored.inventories);
        reservations::refresh_reservations(&mut cluster, now);
        expect_known_nodes(&mut cluster, stored.incarnations, now);

        restore_jobs(&mut cluster, stored.jobs, stored.results, now);
        dropped::end_jobs_on_dropped_nodes(&mut cluster, now);
        pilots::restore::drop_pilots_without_backend(&mut cluster, now);
        cluster
    }
}

fn restore_node_states(
    nodes: &mut NodeTable,
    drains: Vec<(NodeName, Drain)>,
    inventories: Vec<(String, Inventory)>,
) {
    for (name, drain) in drains {
        if let Some(node) = nodes.named_mut(&name) {
            node.drain = Some(drain);
        }
    }
    for (name, inventory) in inventories {
        if let Some(node) = nodes.named_mut(&name) {
            node.set_inventory(inventory);
        }
    }
}

/// Treats each node that has connected before as if it had only just disconnected.
fn expect_known_nodes(
    cluster: &mut Cluster,
    incarnations: Vec<(NodeName, Incarnation)>,
    now: Timestamp,
) {
    for (name, incarnation) in incarnations {
        if let Some(position) = cluster.nodes.position(&name) {
            cluster.nodes[position].incarnation = Some(incarnation);
            cluster
                .nodes
                .begin_outage(position, Duration::ZERO, &cluster.settings, now);
        }
    }
}

fn restore_jobs(
    cluster: &mut Cluster,
    jobs: Vec<Job>,
    results: Vec<(JobId, JobResults)>,
    now: Timestamp,
) {
    for job in jobs {
        cluster.nodes.add_dropped_nodes_of(&job);
        if job.status.hold == Some(Hold::Directory) {
            cluster.held_users.insert(job.spec.owner.name.clone());
        }
        indexes::add_job(cluster, job, now);
    }

    for (id, results) in &results {
        if !results.ended.is_empty() {
            cluster.jobs.mark_array_begun(*id);
        }
    }
    cluster.load_results(results);
}
