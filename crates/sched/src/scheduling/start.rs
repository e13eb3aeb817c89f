//! Starts a job that a pass has placed.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::array::Indices;
use turno_model::job::{Allocation, Job, JobEvent, JobState, JobStatus, Running};
use turno_model::request::NodeShare;
use turno_model::shards::GpuShare;

use super::eligibility::{Eligibility, Topology};
use crate::jobs::{indexes, lifecycle};
use crate::queue::fairshare::Fairshare;
use crate::queue::iter::{Candidate, QueueIter};
use crate::{Cluster, Effects, NodeCommand};

/// Returns the allocation of a job that starts now on these shares.
pub fn new_allocation(
    eligibility: &Eligibility,
    shares: Vec<NodeShare>,
    fairshare: &Fairshare,
    now: Timestamp,
) -> Allocation {
    Allocation {
        partition: eligibility.partition.config.name.clone(),
        started: now,
        time_limit_s: eligibility.time_limit_s(now.as_millisecond()),
        account: fairshare.account_of(eligibility.spec).map(str::to_owned),
        billing: shares
            .iter()
            .map(|share| billing(eligibility.topology, share))
            .sum(),
        shares,
        suspended_since: None,
        suspended_ms: 0,
        pull_credit_ms: 0,
    }
}

/// Returns what a share is charged to fairshare for each second.
fn billing(topology: Topology, share: &NodeShare) -> f64 {
    let weights = &topology.settings.billing;
    let models = &topology.nodes[topology.nodes.position_of(share)]
        .config
        .gpus;
    let gpu_weight = |&gpu: &u32| {
        let model = models[gpu as usize].to_lowercase();
        *weights.gpu_models.get(&model).unwrap_or(&weights.gpu)
    };

    let cpus = weights.cpu * f64::from(share.cpus);
    let memory = weights.memory_gib * share.memory_mib as f64 / 1024.0;
    let gpus: f64 = share.gpus.iter().map(gpu_weight).sum();
    let fraction = share.gpu_share.map_or(1.0, GpuShare::fraction);
    cpus + memory + gpus * fraction
}

/// Has the first node start the job, and the other nodes hold its resources.
fn send_start_commands(job: &Job, effects: &mut Effects) {
    let allocation = job.allocation().expect("a started job has an allocation");
    effects.send(allocation.first_node(), NodeCommand::Start(job.clone()));

    let others = &allocation.shares[1..];
    if !others.is_empty() {
        let shared = Arc::new(job.clone());
        for share in others {
            effects.send(&share.node, NodeCommand::Hold(shared.clone()));
        }
    }
}

/// Starts a queued job, or the next task of a queued array.
pub(super) fn start_job(
    cluster: &mut Cluster,
    candidate: Candidate,
    allocation: Allocation,
    candidates: &mut QueueIter,
) {
    let id = candidate.id();
    let now = allocation.started;
    let spec = &cluster.jobs[id].spec;
    if let Some(association) = cluster.fairshare.association_of(spec) {
        cluster
            .queue
            .note_start(id, association, candidate.partition, &cluster.jobs, now);
    }
    let begins_array = cluster
        .jobs
        .array(spec.id)
        .is_some_and(|array| !array.has_begun);

    let mut job = take_from_queue(cluster, candidate, candidates, now);
    job.status.state = JobState::Running(Box::new(Running::new(allocation)));
    cluster.effects.changed.extend([id, job.id]);
    send_start_commands(&job, &mut cluster.effects);
    if begins_array {
        lifecycle::notify(cluster, &job, JobEvent::ArrayBegan);
    }
    lifecycle::notify(cluster, &job, JobEvent::Began);

    cluster.dependencies.note_progress(&job);
    indexes::add_job(cluster, job, now);
}

/// Takes the job that is to start out of the queue, and adds what follows it to `candidates`.
///
/// Each task of an array leaves its record under a new id, and the last takes the record itself.
fn take_from_queue(
    cluster: &mut Cluster,
    candidate: Candidate,
    candidates: &mut QueueIter,
    now: Timestamp,
) -> Job {
    let id = candidate.id();
    let record = cluster.jobs.get_mut(id).expect("queued jobs are live");
    if let Some(tasks) = &mut record.status.tasks
        && tasks.single().is_none()
        && let Some(index) = tasks.pop_first()
    {
        let spec = record.spec.clone();
        let status = JobStatus {
            tasks: Some(Indices::one(index)),
            released_at: record.status.released_at,
            dependency_met: record.status.dependency_met,
            images: record.status.images.clone(),
            ..JobStatus::default()
        };
        cluster.usage.count_pending(&spec, &cluster.fairshare, -1);
        candidates.repeat(cluster.ranker(), candidate, now);
        return Job {
            id: cluster.jobs.take_id(),
            spec,
            status,
        };
    }

    let next = cluster.queue.next_in_bucket(record);
    let job = indexes::remove_job(cluster, id);
    if let Some(next) = next {
        candidates.include(cluster.ranker(), next, now);
    }
    job
}
