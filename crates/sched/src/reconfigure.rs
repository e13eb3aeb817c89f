//! Applies a changed configuration to the running cluster, and finds the jobs that it strands.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use turno_model::config::{NodeConfig, PartitionConfig, PartitionState, StrandedJob};
use turno_model::ids::{JobId, NodeName, PartitionName};
use turno_model::job::Job;
use turno_model::joined_node::NodeSize;
use turno_model::spec::Spec;
use turno_policy::PolicySnapshot;

use crate::Cluster;
use crate::jobs::indexes;
use crate::nodes::partitions::Partitions;
use crate::nodes::{NodeTable, drain, reservations};
use crate::policy::limits::PolicyCheck;
use crate::queue::{BucketKey, Queue};
use crate::scheduling::admission;
use crate::scheduling::backfill::BackfillState;
use crate::scheduling::eligibility::Topology;

/// The nodes and partitions of a configuration.
pub struct NewLayout<'a> {
    pub nodes: &'a [NodeConfig],
    pub partitions: &'a [PartitionConfig],
    /// The size of each joined compute machine, and the partitions that it was invited to.
    pub joined: BTreeMap<NodeName, (NodeSize, Vec<PartitionName>)>,
}

impl Cluster {
    /// Returns the nodes that the layout would remove while they have jobs, with those jobs.
    pub fn busy_nodes_dropped_by(&self, layout: &NewLayout) -> BTreeMap<NodeName, Vec<JobId>> {
        let after = self.nodes.reconfigured(layout);
        after
            .iter()
            .filter(|node| node.is_removed && !node.is_dropped && node.pilot.is_none())
            .filter(|node| !node.allocations.is_empty())
            .map(|node| (node.name().clone(), node.job_ids()))
            .collect()
    }

    /// Returns the waiting jobs that could start some day, and could not under this layout and
    /// policy.
    pub fn stranded_by(
        &self,
        layout: &NewLayout,
        policy: &PolicySnapshot,
        now: Timestamp,
    ) -> Vec<StrandedJob> {
        let mut nodes = self.nodes.reconfigured(layout);
        let partitions = partitions_for(self, layout, &nodes);
        let reservations = self
            .reservations
            .on(&mut nodes, &partitions, &self.zone, now);
        let after = PolicyCheck {
            policy,
            topology: Topology {
                nodes: &nodes,
                partitions: &partitions,
                reservations: &reservations,
                settings: &policy.scheduling,
            },
            ..self.policy_check()
        };
        self.find_stranded(after, Some(self.policy_check()), now)
    }

    /// Returns the waiting jobs that can never start as things are.
    pub fn stranded_jobs(&self, now: Timestamp) -> Vec<StrandedJob> {
        self.find_stranded(self.policy_check(), None, now)
    }

    /// Returns the waiting jobs whose reservation has ended or was deleted since the effects were
    /// last taken.
    pub fn stranded_by_removed_reservations(&self) -> Vec<StrandedJob> {
        let mut stranded = Vec::new();
        for (name, reservation) in &self.effects.reservations {
            if reservation.is_some() {
                continue;
            }
            for job in self.jobs.iter() {
                if job.running().is_none() && job.spec.reservation.as_ref() == Some(name) {
                    stranded.push(stranded_job(job, reservation_is_gone(name)));
                }
            }
        }
        stranded
    }

    fn find_stranded(
        &self,
        after: PolicyCheck,
        before: Option<PolicyCheck>,
        now: Timestamp,
    ) -> Vec<StrandedJob> {
        let mut causes = HashMap::new();
        let mut stranded = Vec::new();
        for job in self.jobs.iter().filter(|job| job.running().is_none()) {
            let why_never = |check: PolicyCheck| {
                if let Some(cause) = reservation_obstacle(check.topology, &job.spec) {
                    return Some(cause);
                }
                if let Err(refusal) = admission::check_fits(check.topology, &job.spec) {
                    return Some(refusal.to_string());
                }
                Some(check.permanent_violation(&job.spec, now)?.message)
            };
            let cause = causes.entry(BucketKey::of(&job.spec)).or_insert_with(|| {
                why_never(after).filter(|_| before.and_then(why_never).is_none())
            });
            if let Some(cause) = cause {
                stranded.push(stranded_job(job, cause.clone()));
            }
        }
        stranded
    }

    /// Replaces the nodes and partitions. Running jobs keep what they hold.
    pub fn reconfigure(&mut self, layout: &NewLayout, now: Timestamp) {
        let nodes = self.nodes.reconfigured(layout);
        for node in nodes.iter().filter(|node| node.is_removed) {
            self.effects.reported.insert(node.name().clone());
        }
        self.partitions = partitions_for(self, layout, &nodes);
        self.nodes = nodes;

        // The queue and the bookings name partitions by position.
        self.queue = Queue::new(self.partitions.len());
        self.backfill = BackfillState::new();
        let ids: Vec<_> = self.jobs.iter().map(|job| job.id).collect();
        for id in ids {
            if self.jobs.queued(id).is_some() {
                indexes::enqueue(self, id);
            } else {
                self.nodes.allocate(&self.jobs[id], &self.partitions);
            }
        }
        reservations::refresh_reservations(self, now);
    }

    /// Opens, closes or drains a partition.
    pub fn set_partition_state(&mut self, name: &str, state: PartitionState) {
        self.partitions.set_state(name, state);
        self.backfill = BackfillState::new();
        drain::availability_changed(self);
    }
}

fn stranded_job(job: &Job, cause: String) -> StrandedJob {
    StrandedJob {
        job: job.label().to_string(),
        user: job.spec.owner.name.clone(),
        cause,
    }
}

fn reservation_is_gone(name: &str) -> String {
    format!(
        "the reservation {name} is over or was deleted; clear the job's ReservationName, or cancel \
         it"
    )
}

/// Returns why the job cannot use the reservation that it names, if it cannot.
fn reservation_obstacle(topology: Topology, spec: &Spec) -> Option<String> {
    let name = spec.reservation.as_ref()?;
    if topology.reservations.named(name).is_none() {
        return Some(reservation_is_gone(name));
    }
    if topology.usable_reservation(spec).is_some() {
        return None;
    }
    Some(format!(
        "the reservation {name} is not for {}; leave out --reservation, or ask an admin",
        spec.owner.name
    ))
}

/// Returns the layout's partitions, with the nodes of joined machines and of pilots in them.
fn partitions_for(cluster: &Cluster, layout: &NewLayout, nodes: &NodeTable) -> Partitions {
    let mut configs = layout.partitions.to_vec();
    let known: HashSet<_> = layout.partitions.iter().map(|known| &known.name).collect();
    for config in &mut configs {
        if config.slurm.is_some() {
            let old = cluster.partitions.named(&config.name);
            config.nodes = old.map(|old| old.config.nodes.clone()).unwrap_or_default();
            continue;
        }
        for node in nodes.present().filter(|node| node.is_dynamic) {
            let Some((_, invited_to)) = layout.joined.get(node.name()) else {
                continue;
            };
            let is_member = if invited_to.iter().any(|name| known.contains(name)) {
                invited_to.contains(&config.name)
            } else {
                config.default
            };
            if is_member {
                config.nodes.push(node.name().clone());
            }
        }
    }
    Partitions::new(configs, nodes)
}
