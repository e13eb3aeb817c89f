//! Computes how large a user's next pilot must be.
//!
//! Their pending jobs are packed, in order of rank, into the pilots that they already have. What is
//! left over is packed into a pilot of the largest size, and the part that it fills is requested.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use turno_model::ids::{PilotId, Uid};
use turno_model::pilot::{self, Pilot, PilotSize, SlurmBackend};
use turno_model::request::NodeShare;
use turno_model::spec::Spec;

use super::{PilotGroup, node_positions, planned_nodes};
use crate::Cluster;
use crate::nodes::capacity::{Capacity, gpu_bits, gpu_positions};
use crate::nodes::node::Node;
use crate::queue::priority::Rank;
use crate::scheduling::{admission, placement};

/// How many buckets of each of the queue's groups count. The rest do once these have started.
const BUCKETS_MAX: usize = 64;

/// A bucket of jobs that wait only for resources.
pub(super) struct PendingBucket {
    pub spec: Arc<Spec>,
    /// The rank of its first job.
    pub rank: Rank,
    /// When its first job became eligible.
    pub since: Timestamp,
    /// How many of its tasks could start now, given the resources.
    tasks: u32,
}

/// One user's pending jobs in a partition that Slurm backs.
pub(super) struct GroupDemand<'a> {
    pub group: PilotGroup,
    pub partition: usize,
    pub backend: &'a SlurmBackend,
    /// In order of rank.
    pub buckets: Vec<PendingBucket>,
}

/// The pilots that a group's pending jobs need.
pub(super) struct Need {
    /// The existing pilots that some pending job would go to.
    pub wanted: BTreeSet<PilotId>,
    /// The size of a pilot for the jobs that fit none of those.
    pub next: Option<PilotSize>,
}

/// Returns each user's buckets in order of rank.
///
/// Jobs that the policy or an array's limit holds back do not count.
pub(super) fn pending_by_user(
    cluster: &Cluster,
    partition: usize,
    backend: &SlurmBackend,
    now: Timestamp,
) -> BTreeMap<Uid, Vec<PendingBucket>> {
    let policy = cluster.policy_check();
    // No more jobs can matter than all of a user's pilots and one more have CPUs.
    let cpus_max = backend.largest.total_cpus() * u64::from(backend.pilots_per_user + 1);
    let jobs_max = cpus_max.min(u32::MAX.into()) as usize;

    let mut by_user: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for id in cluster.queue.first_jobs(partition, BUCKETS_MAX) {
        let first = &cluster.jobs[id];
        let spec = &first.spec;
        if !cluster.partitions[partition].config.state.starts_jobs()
            || policy.start_blocker(spec, partition, now).is_some()
            || admission::fit_on_empty(cluster.topology(), &cluster.partitions[partition], spec)
                .is_err()
        {
            continue;
        }
        let tasks = cluster
            .queue
            .bucket_of(first)
            .take(jobs_max)
            .map(|id| cluster.jobs.startable_tasks(&cluster.jobs[id]))
            .fold(0, u32::saturating_add);
        let bucket = PendingBucket {
            spec: spec.clone(),
            rank: cluster.ranker().rank(first, partition, now),
            since: first.eligible_since(),
            tasks,
        };
        by_user.entry(spec.owner.uid).or_default().push(bucket);
    }

    for buckets in by_user.values_mut() {
        buckets.sort_by_key(|bucket| Reverse(bucket.rank));
        // All of a user's buckets count against the same limits.
        let mut counted = 0u32;
        for bucket in buckets.iter_mut() {
            let allowed = policy.jobs_allowed(&bucket.spec, partition, now);
            bucket.tasks = bucket.tasks.min(allowed.saturating_sub(counted));
            counted = counted.saturating_add(bucket.tasks);
        }
        buckets.retain(|bucket| bucket.tasks > 0);
    }
    by_user.retain(|_, buckets| !buckets.is_empty());
    by_user
}

impl GroupDemand<'_> {
    /// Returns what the pending jobs need if the group has these `pilots`.
    pub fn need(&self, cluster: &Cluster, pilots: &[&Pilot], now: Timestamp) -> Need {
        let mut existing = Vec::new();
        let mut not_joined = Vec::new();
        for pilot in pilots {
            for position in node_positions(pilot, &cluster.nodes) {
                let node = &cluster.nodes[position];
                if node.is_plannable() {
                    existing.push(Bin {
                        pilot: Some(pilot.id),
                        node,
                        free: node.free(),
                    });
                }
            }
            for node in planned_nodes(
                &pilot::node_name_prefix(pilot.id),
                pilot.asked,
                self.backend,
            ) {
                if cluster.nodes.position(node.name()).is_none() {
                    not_joined.push((pilot.id, node));
                }
            }
        }
        existing.extend(
            not_joined
                .iter()
                .map(|(id, node)| Bin::empty(Some(*id), node)),
        );
        let largest = &cluster.partitions[self.partition].largest_pilot;
        let mut new: Vec<_> = largest.iter().map(|node| Bin::empty(None, node)).collect();

        let mut wanted = BTreeSet::new();
        for PendingBucket { spec, tasks, .. } in &self.buckets {
            let Some(eligibility) = cluster.topology().eligibility(spec, self.partition) else {
                continue;
            };
            let may_use = |node: &Node| {
                eligibility.suits(node) && eligibility.ends_in_time(node, now.as_millisecond())
            };
            let left_over = pack(spec, *tasks, &mut existing, may_use, &mut wanted);
            pack(spec, left_over, &mut new, may_use, &mut wanted);
        }
        Need {
            wanted,
            next: size_to_hold(&new),
        }
    }
}

/// A node that jobs are packed into.
struct Bin<'a> {
    /// The pilot that it belongs to, or `None` for one that is not requested yet.
    pilot: Option<PilotId>,
    node: &'a Node,
    free: Capacity,
}

impl<'a> Bin<'a> {
    fn empty(pilot: Option<PilotId>, node: &'a Node) -> Self {
        Self {
            pilot,
            node,
            free: node.total,
        }
    }

    /// Returns how many copies of the share fit.
    fn copies_of(&self, share: &NodeShare) -> u32 {
        let by_cpus = u64::from(self.free.cpus).checked_div(share.cpus.into());
        let by_memory = self.free.memory_mib.checked_div(share.memory_mib);
        let by_gpus = u64::from(self.free.gpus.count_ones()).checked_div(share.gpus.len() as u64);
        let copies = [by_cpus, by_memory, by_gpus].into_iter().flatten().min();
        copies.map_or(1, |copies| copies as u32)
    }

    fn fill(&mut self, share: &NodeShare, copies: u32) {
        let gpus = gpu_positions(self.free.gpus).take(share.gpus.len() * copies as usize);
        self.free = self.free.minus(Capacity {
            cpus: share.cpus * copies,
            memory_mib: share.memory_mib * u64::from(copies),
            gpus: gpu_bits(gpus),
            ..Capacity::of(share, &self.node.config)
        });
    }
}

/// Packs so many identical jobs into the bins, and returns how many did not fit.
///
/// The pilots that get any are added to `used`.
fn pack(
    spec: &Spec,
    mut jobs: u32,
    bins: &mut [Bin],
    may_use: impl Fn(&Node) -> bool,
    used: &mut BTreeSet<PilotId>,
) -> u32 {
    let mut open: Vec<_> = bins
        .iter_mut()
        .filter(|bin| bin.free.cpus > 0 && may_use(bin.node))
        .collect();
    while jobs > 0 {
        let nodes = open.iter().map(|bin| (bin.node, bin.free));
        let Some(shares) = placement::place(&spec.request, nodes) else {
            break;
        };

        // Repeat this placement as often as all its bins allow.
        let share_in = |bin: &Bin| shares.iter().find(|share| share.node == *bin.node.name());
        let copies = open
            .iter()
            .filter_map(|bin| Some(bin.copies_of(share_in(bin)?)))
            .min();
        let copies = copies.unwrap_or(1).clamp(1, jobs);
        for bin in &mut open {
            if let Some(share) = share_in(bin) {
                bin.fill(share, copies);
                if let Some(id) = bin.pilot {
                    used.insert(id);
                }
            }
        }
        open.retain(|bin| bin.free.cpus > 0);
        jobs -= copies;
    }
    jobs
}

/// Returns the smallest pilot that holds what was packed into the bins, unless that is nothing.
fn size_to_hold(bins: &[Bin]) -> Option<PilotSize> {
    let mut size = PilotSize::default();
    for bin in bins {
        let filled = bin.node.total.minus(bin.free);
        if filled.cpus == 0 {
            continue;
        }
        size.nodes += 1;
        size.cpus = size.cpus.max(filled.cpus);
        // Slurm takes 0 to mean all of a node's memory.
        size.memory_mib = size.memory_mib.max(filled.memory_mib).max(1);
        size.gpus = size.gpus.max(filled.gpus.count_ones());
    }
    (size.nodes > 0).then_some(size)
}
