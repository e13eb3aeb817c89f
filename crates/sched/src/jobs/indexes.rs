//! Adds a job to every part of the cluster and removes it again, so that all parts agree with it.

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::job::Job;

use super::Wait;
use crate::Cluster;
use crate::queue::priority::Scorer;

/// Adds a job to the live jobs, and to its nodes, the queue or whatever else it waits for.
pub fn add_job(cluster: &mut Cluster, job: Job, now: Timestamp) {
    let id = job.id;
    cluster.dependencies.add_name(&job);
    cluster.usage.count_job(&job, &cluster.fairshare, 1);
    if let Some(running) = job.running() {
        cluster.fairshare.begin_run(&job, &running.allocation);
        cluster.licenses.take(&job.spec.request);
        if let Some(eviction) = &running.eviction
            && let Some(at) = eviction.stop_at
        {
            cluster.timers.set(id, at);
        }
    } else if let Some(at) = job.spec.request.latest_start {
        cluster.timers.set(id, at);
    }
    if let Some((_, at)) = job.next_time_warning() {
        cluster.timers.set(id, at);
    }
    cluster.jobs.insert(job);

    let job = &cluster.jobs[id];
    if job.running().is_some() {
        cluster.nodes.allocate(job, &cluster.partitions);
    } else if job.unmet_dependency().is_some() {
        cluster.dependencies.add_dependant(job);
        let wait = Wait::Dependency {
            due: None,
            scanned: None,
        };
        cluster.jobs.set_wait(id, wait, &mut cluster.timers);
    } else if job.status.hold.is_none() {
        match job.spec.begin {
            Some(begin) if begin > now => {
                cluster
                    .jobs
                    .set_wait(id, Wait::Begin(begin), &mut cluster.timers)
            }
            _ => enqueue(cluster, id),
        }
    }
}

/// Undoes [`add_job`], except that a run is charged to fairshare until it has ended.
pub fn remove_job(cluster: &mut Cluster, id: JobId) -> Job {
    if cluster.jobs.queued(id).is_some() {
        dequeue(cluster, id);
    } else if cluster.jobs.clear_wait(id, &mut cluster.timers) {
        cluster.dependencies.remove_dependant(&cluster.jobs[id]);
    }

    let job = cluster.jobs.remove(id);
    if let Some((_, at)) = job.next_time_warning() {
        cluster.timers.cancel(id, at);
    }
    if let Some(running) = job.running() {
        cluster.nodes.release(id, &running.allocation);
        cluster.licenses.give_back(&job.spec.request);
        cluster.needs_pass = true;
    } else if let Some(at) = job.spec.request.latest_start {
        cluster.timers.cancel(id, at);
    }
    cluster.dependencies.remove_name(&job, &cluster.jobs);
    cluster.usage.count_job(&job, &cluster.fairshare, -1);

    for unthrottled in cluster.jobs.unthrottle(job.spec.id) {
        enqueue(cluster, unthrottled);
    }
    job
}

/// Changes a job in a way that may affect how it is indexed.
pub fn modify_job(cluster: &mut Cluster, id: JobId, now: Timestamp, change: impl FnOnce(&mut Job)) {
    let mut job = remove_job(cluster, id);
    change(&mut job);
    add_job(cluster, job, now);
}

pub fn enqueue(cluster: &mut Cluster, id: JobId) {
    let scorer = Scorer::new(&cluster.settings, &cluster.partitions, &cluster.nodes);
    let change = cluster
        .queue
        .insert(&cluster.jobs[id], scorer, &mut cluster.fairshare);
    cluster.backfill.is_outdated |= change.any_job;
    cluster.needs_pass |= change.first_job;
}

/// Takes a job out of the queue. It stays among the live jobs.
pub(super) fn dequeue(cluster: &mut Cluster, id: JobId) {
    let scorer = Scorer::new(&cluster.settings, &cluster.partitions, &cluster.nodes);
    let change = cluster
        .queue
        .remove(&cluster.jobs[id], scorer, &mut cluster.fairshare);
    cluster.backfill.is_outdated |= change.any_job;
    cluster.needs_pass |= change.first_job;
}
