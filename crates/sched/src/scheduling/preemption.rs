//! Decides where a job preempts, and which running jobs must leave for it.
//!
//! Only the backfill pass preempts. Stopping and requeueing the victims is in `jobs::eviction`.

use std::time::Duration;

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::outcome::Ending;
use turno_model::request::NodeShare;
use turno_model::scheduling::Scheduling;
use turno_model::submission::SignalScope;

use super::eligibility::Eligibility;
use super::plan::{Booking, Plan};
use super::{Millis, placement, shards};
use crate::Cluster;
use crate::jobs::{LiveJobs, eviction};
use crate::nodes::capacity::{Capacity, gpu_positions};
use crate::nodes::node::{Node, Preemptibility};

/// What preempting some jobs would cost. The fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WorkLost {
    cpu_ms: i128,
    jobs: usize,
}

impl WorkLost {
    fn of(victims: &[JobId], jobs: &LiveJobs, now: Millis) -> Self {
        let cpu_ms = victims
            .iter()
            .filter_map(|&id| jobs[id].allocation())
            .map(|allocation| {
                let ran_ms = now - allocation.started.as_millisecond();
                i128::from(allocation.cpus()) * i128::from(ran_ms)
            })
            .sum();
        Self {
            cpu_ms,
            jobs: victims.len(),
        }
    }
}

/// Returns the longest that a preempted job takes to leave.
pub fn time_to_leave(settings: &Scheduling) -> Millis {
    (settings.preempt_grace_s + settings.kill_wait_s) as Millis * 1000
}

/// Returns how the job could start once preemptible jobs have left.
///
/// The resources of jobs that are already leaving are used first, and then the nodes where the
/// least work would be lost.
pub fn fit_by_preempting(
    plan: &Plan,
    eligibility: &Eligibility,
    jobs: &LiveJobs,
    now: Millis,
) -> Option<Vec<NodeShare>> {
    let topology = eligibility.topology;
    if !topology
        .partitions
        .iter()
        .any(|partition| partition.config.preemptible)
    {
        return None;
    }
    let without_leaving = plan.free_for(
        eligibility,
        Preemptibility::Preemptible,
        now,
        eligibility.end(now),
    );
    if let Some(shares) = eligibility.place_now(now, without_leaving) {
        return Some(shares);
    }

    // No job is preempted for one that would no longer fit by the time that it has left.
    let latest_start = now + time_to_leave(topology.settings);
    let without_preemptible = plan.free_for(
        eligibility,
        Preemptibility::Protected,
        now,
        eligibility.end(latest_start),
    );
    let mut available: Vec<_> = eligibility
        .available_now(now, without_preemptible)
        .filter(|(position, _)| eligibility.may_start_at(*position, latest_start))
        .collect();
    let place_on = |available: &[(usize, Capacity)]| {
        let nodes = available
            .iter()
            .map(|&(position, free)| (eligibility.node(position), free));
        eligibility.place(nodes)
    };
    // Computing the costs is expensive, so first check that the job fits at all.
    place_on(&available)?;

    available.sort_by_cached_key(|&(position, free)| {
        cost_on_node(plan, eligibility, position, free, jobs, now)
    });
    let mut shares = place_on(&available)?;

    shares.sort_by_key(|share| topology.nodes.position_of(share));
    for share in &mut shares {
        let position = topology.nodes.position_of(share);
        let (_, free) = available.iter().find(|(other, _)| *other == position)?;
        choose_gpus(share, plan, eligibility, *free, jobs, now);
    }
    Some(shares)
}

/// Returns the work that would be lost if the job took as much of `free` on this node as it can
/// use.
fn cost_on_node(
    plan: &Plan,
    eligibility: &Eligibility,
    position: usize,
    free: Capacity,
    jobs: &LiveJobs,
    now: Millis,
) -> Option<WorkLost> {
    let request = eligibility.request;
    let node = eligibility.node(position);
    let mut share = placement::largest_share(request, node, free)?;
    choose_gpus(&mut share, plan, eligibility, free, jobs, now);
    let wanted = plan.being_freed[position].plus(Capacity::of(&share, &node.config));
    Some(WorkLost::of(&choose_victims(node, wanted, jobs), jobs, now))
}

/// Replaces the share's GPUs, or its part of one, by those of `free` that cost the least work.
fn choose_gpus(
    share: &mut NodeShare,
    plan: &Plan,
    eligibility: &Eligibility,
    free: Capacity,
    jobs: &LiveJobs,
    now: Millis,
) {
    let request = eligibility.request;
    let position = eligibility.topology.nodes.position_of(share);
    let node = eligibility.node(position);
    if share.gpu_share.is_none() {
        let allowed = placement::suitable_gpus(request, node, free);
        return choose_cheapest_gpus(share, node, allowed, jobs, now);
    }

    let alternatives = shards::offers(request, node, free).map(|offer| NodeShare {
        gpus: vec![offer.gpu],
        gpu_share: Some(offer.share),
        ..share.clone()
    });
    let cheapest = alternatives.min_by_key(|alternative| {
        let wanted = plan.being_freed[position].plus(Capacity::of(alternative, &node.config));
        let victims = choose_victims(node, wanted, jobs);
        (
            WorkLost::of(&victims, jobs, now),
            alternative.gpus != share.gpus,
        )
    });
    if let Some(cheapest) = cheapest {
        *share = cheapest;
    }
}

/// Replaces the share's GPUs by those of `allowed` that cost the least: first free ones, then those
/// of jobs that are leaving, and then those whose jobs would lose the least work.
fn choose_cheapest_gpus(
    share: &mut NodeShare,
    node: &Node,
    allowed: u128,
    jobs: &LiveJobs,
    now: Millis,
) {
    let mut gpus: Vec<_> = gpu_positions(allowed).collect();
    // An exclusive job has all GPUs, of whatever model.
    if gpus.len() <= share.gpus.len() {
        return;
    }
    gpus.sort_by_cached_key(|&gpu| {
        let holders: Vec<_> = node.gpu_holders(gpu).map(|(id, _)| id).collect();
        let needs_preemption = node
            .gpu_holders(gpu)
            .any(|(_, allocation)| allocation.preemptibility == Preemptibility::Preemptible);
        (needs_preemption, WorkLost::of(&holders, jobs, now))
    });
    gpus.truncate(share.gpus.len());
    gpus.sort_unstable();
    share.gpus = gpus;
}

/// Returns the jobs to preempt so that `wanted` will be free on the node.
///
/// Older jobs are spared first.
fn choose_victims(node: &Node, wanted: Capacity, jobs: &LiveJobs) -> Vec<JobId> {
    let mut preemptible: Vec<_> = node
        .allocations
        .iter()
        .filter(|(_, allocation)| allocation.preemptibility == Preemptibility::Preemptible)
        .collect();
    preemptible.sort_by_key(|&(&id, _)| {
        let started = jobs[id].allocation().map(|allocation| allocation.started);
        (started, id)
    });

    let mut free = node.free_keeping(Preemptibility::Protected);
    let mut victims = Vec::new();
    for (&id, allocation) in preemptible {
        let free_if_spared = free.minus(allocation.resources);
        if free_if_spared.contains(wanted) {
            free = free_if_spared;
        } else {
            victims.push(id);
        }
    }
    victims
}

/// Preempts jobs on the booking's nodes until all that the plan needs there will be free.
pub(super) fn preempt_for(cluster: &mut Cluster, booking: &Booking, plan: &Plan, now: Timestamp) {
    let grace = Duration::from_secs(cluster.settings.preempt_grace_s);
    for share in &booking.shares {
        let position = cluster.nodes.position_of(share);
        let wanted = plan.being_freed[position];
        for victim in choose_victims(&cluster.nodes[position], wanted, &cluster.jobs) {
            // The victim is warned with its own `--signal`, if it has one.
            let (signal, scope) = match cluster.jobs[victim].spec.warning {
                Some(warning) if warning.to_script => (warning.signal, SignalScope::Script),
                Some(warning) => (warning.signal, SignalScope::Steps),
                None => (libc::SIGTERM as u8, SignalScope::Everything),
            };
            cluster.signal(victim, signal, scope);

            let cause = format!(
                "job {} needed its place",
                cluster.jobs[booking.job].label().id
            );
            eviction::evict(cluster, victim, Ending::Preempted, cause, grace, now);
        }
    }
}
