//! Describes a queued job's competition for nodes, as of the last backfill pass.

use jiff::Timestamp;
use turno_model::accounting::{Estimate, ShareView};
use turno_model::ids::{JobId, NodeName, PartitionName};
use turno_model::job::Job;
use turno_model::request::{Amounts, NodeShare, Request};
use turno_model::reservation::{Drain, Reservation};
use turno_model::spec::Spec;
use turno_model::submission::JobChange;
use turno_slurm::gres;

use super::jobs_ahead::JobsAhead;
use super::suggest;
use crate::Cluster;
use crate::nodes::capacity::{Capacity, gpu_positions};
use crate::nodes::node::Node;
use crate::queue::fairshare::Fairshare;
use crate::queue::iter::Candidate;
use crate::queue::priority::Rank;
use crate::scheduling::eligibility::Eligibility;
use crate::scheduling::plan::{Booking, BookingKind, Plan};
use crate::scheduling::{Millis, placement};

/// The nodes that a queued job could use, and the jobs that it competes with for them.
#[derive(Default)]
pub struct QueuePosition {
    /// The job's partitions that are still configured.
    pub partitions: Vec<PartitionName>,
    /// Whether all of those are preemptible.
    pub only_preemptible: bool,
    /// What is free on the nodes that it could use now.
    pub free: FreeResources,
    /// The nodes that would suit it and are out of service. One without a drain is disconnected.
    pub out_of_service: Vec<(NodeName, Option<Drain>)>,
    /// The GPUs that would suit it and are out of service, each as its node, position and reason.
    pub gpus_out: Vec<(NodeName, usize, String)>,
    /// The nodes that would suit it and cannot run its owner's jobs, each with the cause.
    pub user_faults: Vec<(NodeName, String)>,
    /// The reservations that it would run into.
    pub reservations: Vec<Reservation>,
    /// If it would fit now, the job that is booked on those nodes, with that job's planned start.
    pub booked_for: Option<(JobId, Option<Timestamp>)>,
    pub ahead: JobsAhead,
    /// Whether it has waited so long that it goes ahead of all points.
    pub overdue: bool,
    /// The kind of its booking, if it has one.
    pub booking_kind: Option<BookingKind>,
    pub estimate: Option<Estimate>,
    /// Its owner's entry in the fairshare tree, how many associations rank higher, and how many
    /// there are.
    pub share: Option<(ShareView, usize, usize)>,
    /// The changes with any one of which it would start now.
    pub would_start_with: Vec<JobChange>,
}

/// What is free on the nodes in service that suit a job.
#[derive(Default)]
pub struct FreeResources {
    pub nodes: u32,
    pub idle_nodes: u32,
    pub cpus: u32,
    /// The GPUs that no job uses any part of.
    pub gpus: u32,
    /// The most shards that are free on any one GPU that suits the job.
    pub shards_on_one: u32,
    /// The memory of those shards, if it is known.
    pub gpu_memory_mib_on_one: Option<u64>,
    /// The generic resources that the job asks for.
    pub gres: Amounts,
    /// The most CPUs that are free on any one node.
    pub cpus_on_one: u32,
    /// The most memory that is free on any one node.
    pub memory_mib_on_one: u64,
    /// The most scratch space that is free on any one node.
    pub scratch_mib_on_one: u64,
}

impl FreeResources {
    fn add(&mut self, node: &Node, free: Capacity, request: &Request) {
        self.nodes += 1;
        self.idle_nodes += u32::from(node.allocations.is_empty());
        self.cpus += free.cpus;
        self.gpus += placement::suitable_gpus(request, node, free).count_ones();
        for gpu in gpu_positions(free.gpus & node.gpus_for(request)) {
            self.add_shards(node, free, gpu as usize);
        }
        for wanted in request.gres.keys() {
            let kinds = node.config.gres.keys().zip(free.gres);
            let serving = kinds.filter(|(kind, _)| gres::serves(kind, wanted));
            let total = self.gres.entry(wanted.clone()).or_default();
            *total = serving.fold(*total, |total, (_, amount)| total.saturating_add(amount));
        }
        self.cpus_on_one = self.cpus_on_one.max(free.cpus);
        self.memory_mib_on_one = self.memory_mib_on_one.max(free.memory_mib);
        self.scratch_mib_on_one = self.scratch_mib_on_one.max(free.scratch_mib);
    }

    fn add_shards(&mut self, node: &Node, free: Capacity, gpu: usize) {
        let all = node.config.shards_of(gpu);
        if all == 0 || u32::from(free.shards[gpu]) <= self.shards_on_one {
            return;
        }
        let shards = free.shards[gpu];
        let gpu_mib = node.gpu_memory_mib(gpu);
        self.shards_on_one = shards.into();
        self.gpu_memory_mib_on_one = gpu_mib.map(|mib| mib * u64::from(shards) / u64::from(all));
    }
}

impl QueuePosition {
    /// Returns a queued job's position, by its rank in the partition where that is highest.
    pub(super) fn of(cluster: &Cluster, job: &Job, now: Timestamp) -> Self {
        let spec = &job.spec;
        let now_ms = now.as_millisecond();
        let partitions = || cluster.partitions.requested_positions(&spec.request);
        let candidates = partitions().map(|partition| Candidate {
            rank: cluster.ranker().rank(job, partition, now),
            partition,
        });
        let Some(best) = candidates.max() else {
            return Self::default();
        };

        let booking = cluster.backfill.bookings.first_of(job.id);
        let plan = plan_for_starting_now(cluster, best.rank, now);
        let mut result = Self {
            partitions: cluster
                .partitions
                .requested(&spec.request)
                .map(|partition| partition.config.name.clone())
                .collect(),
            only_preemptible: !best.rank.is_protected,
            overdue: best.rank.overdue.is_some(),
            booking_kind: booking.map(|booking| booking.kind),
            estimate: booking.and_then(|booking| booking.estimate(&cluster.nodes)),
            share: fairshare_position(&cluster.fairshare, spec, now),
            would_start_with: suggest::changes_that_start(cluster.topology(), spec, &plan, now_ms),
            ..Self::default()
        };

        // Several options for GPUs fix the job's size, so a change of one count would be refused.
        if !spec.request.gpu_options.is_empty() {
            result.would_start_with.retain(|change| {
                let counts = [change.tasks, change.tasks_per_node];
                change.gpus.is_none() && change.nodes.is_none() && counts == [None, None]
            });
        }

        let mut is_suitable = vec![false; cluster.nodes.len()];
        for eligibility in
            partitions().filter_map(|partition| cluster.topology().eligibility(spec, partition))
        {
            for position in suitable_nodes(&eligibility) {
                // A node that is in several of the partitions counts once.
                if !is_suitable[position] {
                    is_suitable[position] = true;
                    result.add_node(&eligibility, position, now_ms);
                }
            }
            if result.booked_for.is_none()
                && let Some(shares) =
                    eligibility.place_now(now_ms, |position| eligibility.free_now(position, now_ms))
            {
                result.booked_for = booking_on_nodes(cluster, &shares, best.rank, now);
            }
        }
        result.ahead = JobsAhead::count(cluster, job, best, &is_suitable, now);
        result
    }

    /// Records what a suitable node has free, or else why the job cannot use it now.
    fn add_node(&mut self, eligibility: &Eligibility, position: usize, now: Millis) {
        let node = eligibility.node(position);
        let name = node.name();
        let request = eligibility.request;
        if request.uses_gpus()
            && let Some(health) = &node.health
        {
            let wanted = node.gpus_for(request);
            for (position, gpu) in health.gpus.iter().enumerate() {
                if wanted >> position & 1 == 1
                    && let Some(reason) = &gpu.out
                {
                    self.gpus_out.push((name.clone(), position, reason.clone()));
                }
            }
        }

        if !node.in_service() {
            self.out_of_service
                .push((name.clone(), node.effective_drain().cloned()));
        } else if let Some(fault) = node.fault_for(&eligibility.spec.owner) {
            self.user_faults.push((name.clone(), fault.cause.clone()));
        } else if let Some(reservation) = eligibility
            .blocking_reservation(node, now)
            .or_else(|| eligibility.crowding_reservation(position, now))
        {
            if !self
                .reservations
                .iter()
                .any(|known| known.name == reservation.name)
            {
                self.reservations.push(reservation.clone());
            }
        } else {
            self.free
                .add(node, eligibility.free_now(position, now), request);
        }
    }
}

/// Returns the positions of the partition's nodes that the job would use if they were healthy and
/// empty.
fn suitable_nodes(eligibility: &Eligibility) -> impl Iterator<Item = usize> {
    let request = eligibility.request;
    let only_listed = eligibility.needs_only_listed_nodes();
    eligibility
        .partition
        .nodes
        .iter()
        .copied()
        .filter(move |&position| {
            let node = eligibility.node(position);
            eligibility.suits(node)
                && (!only_listed || request.mandatory_nodes().contains(node.name()))
                && placement::could_use(request, node, node.total)
        })
}

/// Returns the value of [`QueuePosition::share`].
fn fairshare_position(
    fairshare: &Fairshare,
    spec: &Spec,
    now: Timestamp,
) -> Option<(ShareView, usize, usize)> {
    let account = fairshare.account_of(spec);
    let mut associations = fairshare.views(now);
    associations.retain(|view| view.user.is_some());

    let owner = associations.iter().find(|view| {
        view.user.as_ref() == Some(&spec.owner.name)
            && account.is_none_or(|name| name == view.account)
    })?;
    let higher = associations
        .iter()
        .filter(|view| view.fairshare > owner.fairshare)
        .count();
    Some((owner.clone(), higher, associations.len()))
}

/// Returns the bookings of the other queued jobs that rank higher than `rank`, each with its job.
pub(super) fn bookings_ahead_of(
    cluster: &Cluster,
    rank: Rank,
    now: Timestamp,
) -> impl Iterator<Item = (&Booking, &Job)> {
    cluster
        .backfill
        .bookings
        .all
        .iter()
        .filter_map(|booking| Some((booking, cluster.jobs.queued(booking.job)?)))
        .filter(move |(booking, job)| {
            job.id != rank.id() && cluster.ranker().rank(job, booking.partition, now) > rank
        })
}

/// Returns the first job ahead of `rank` that is booked on a node of `shares`, with its start.
fn booking_on_nodes(
    cluster: &Cluster,
    shares: &[NodeShare],
    rank: Rank,
    now: Timestamp,
) -> Option<(JobId, Option<Timestamp>)> {
    let is_wanted = |booked: &NodeShare| shares.iter().any(|share| share.node == booked.node);
    let (booking, job) = bookings_ahead_of(cluster, rank, now)
        .find(|(booking, _)| booking.shares.iter().any(is_wanted))?;
    let start = booking
        .estimate(&cluster.nodes)
        .map(|estimate| estimate.start);
    Some((job.label().id, start))
}

/// Returns the plan as the last backfill pass had it when it came to a job of this rank.
///
/// The result serves only to tell what could start now, which makes it cheaper to build.
fn plan_for_starting_now(cluster: &Cluster, rank: Rank, now: Timestamp) -> Plan {
    let now_ms = now.as_millisecond();
    let mut plan = Plan::new(cluster.topology(), now_ms);
    for (booking, job) in bookings_ahead_of(cluster, rank, now) {
        if cluster.settings.backfill {
            plan.set_aside(cluster.topology(), &job.spec, booking, now_ms);
        } else {
            plan.book(cluster.topology(), &job.spec, booking, now_ms);
        }
    }
    plan
}
