//! A job's container images: the digest that each is pinned to, and the time that pulling takes.
//!
//! A pull is outside the job's time limit. While the first node pulls the job's own image, nothing
//! runs yet, so the job's start moves. Any other pull happens while the job's clock runs, and is
//! added to its limit.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use turno_model::ids::{JobId, NodeName, RunId, StepId};
use turno_model::image::{
    IMAGES_PER_JOB_MAX, ImageDigest, ImagePull, PULL_CREDIT_MAX, PinRefusal, PinnedImage,
    PullReport,
};
use turno_model::job::{Job, JobState, Running};

use super::{indexes, time_limit};
use crate::{Cluster, NodeCommand};

/// The time of a pull is stored this often, and when it is over.
const STORE_PERIOD_MS: u64 = 10_000;

impl Cluster {
    /// Pins an image to the digest that a node has found, unless the job has one for it already.
    /// The node is told which digest to use.
    pub fn pin_image(&mut self, node: &NodeName, run: RunId, found: PinnedImage) {
        if self.position_if_awaited(run, node).is_some() {
            let digest = pin(self, run.job, found);
            self.effects.send(node, NodeCommand::UseImage(run, digest));
        }
    }

    /// Gives a new job the digests of the job that it repeats.
    pub fn inherit_images(&mut self, id: JobId, images: &[PinnedImage]) {
        if let Some(job) = self.jobs.get_mut(id) {
            job.status.images = images.to_vec();
        }
    }

    /// Records a pull's progress, and keeps the time since the last report out of the time limit.
    pub fn note_pull(&mut self, node: &NodeName, run: RunId, report: PullReport, now: Timestamp) {
        let Some(node_index) = self.position_if_awaited(run, node) else {
            return;
        };
        let running = self
            .jobs
            .live_run_mut(run)
            .expect("an awaited run is of a running job");
        running.forget_pull(node, run.step);
        let first_node = running.allocation.first_node();
        let is_start = run.step == StepId::Main && node_index == 0;
        let waits_for_start =
            (running.pulls.iter()).any(|pull| pull.step.is_none() && pull.node == *first_node);
        if let Some(progress) = report.progress {
            running.pulls.push(ImagePull {
                node: node.clone(),
                step: run.step.number(),
                progress,
            });
        }
        if waits_for_start || running.allocation.suspended_since.is_some() {
            return;
        }

        let pulled_ms = take_uncounted_ms(running, report, now);
        if is_start {
            move_start(self, run.job, pulled_ms, now);
        } else {
            extend_limit(self, run.job, pulled_ms, now);
        }
        let periods_before = report.elapsed_ms.saturating_sub(pulled_ms) / STORE_PERIOD_MS;
        if report.progress.is_none() || periods_before < report.elapsed_ms / STORE_PERIOD_MS {
            self.effects.changed.insert(run.job);
        }
    }
}

/// Returns the digest that the job is to use, and records it if it is new.
fn pin(
    cluster: &mut Cluster,
    id: JobId,
    mut image: PinnedImage,
) -> Result<ImageDigest, PinRefusal> {
    let job = &cluster.jobs[id];
    if let Some(digest) = job.pinned_digest(&image.name) {
        return Ok(digest);
    }
    if job.status.images.len() >= IMAGES_PER_JOB_MAX {
        return Err(PinRefusal::TooManyImages);
    }

    // Every record of an array gets the digest, since those that have it now may end first.
    let mut holders = vec![id];
    if !image.is_named_by_digest() {
        for record in cluster.jobs.records(job.spec.id) {
            match record.pinned_digest(&image.name) {
                Some(digest) => image.digest = digest,
                None if record.id != id => holders.push(record.id),
                None => {}
            }
        }
    }
    for holder in holders {
        if let Some(job) = cluster.jobs.get_mut(holder)
            && job.status.images.len() < IMAGES_PER_JOB_MAX
        {
            job.status.images.push(image.clone());
            cluster.effects.changed.insert(holder);
        }
    }
    Ok(image.digest)
}

/// Returns the part of a pull's time that no report has covered yet. Pulls that overlap count once.
fn take_uncounted_ms(running: &mut Running, report: PullReport, now: Timestamp) -> u64 {
    let started = running.allocation.started;
    let counted_until = running.pulls_counted_until.replace(now).unwrap_or(started);
    let uncounted_ms = now.duration_since(counted_until).as_millis().max(0) as u64;
    uncounted_ms.min(report.elapsed_ms)
}

/// Moves the start of a job that has not begun yet. If it would then run into a reservation, it
/// gets a shorter time limit.
fn move_start(cluster: &mut Cluster, id: JobId, delay_ms: u64, now: Timestamp) {
    let room_ms = room_ms(cluster, &cluster.jobs[id], delay_ms);
    let lost_s = (delay_ms - room_ms).div_ceil(1000);
    modify_run(cluster, id, now, |running| {
        let allocation = &mut running.allocation;
        let moved = allocation
            .started
            .checked_add(Duration::from_millis(delay_ms));
        allocation.started = moved.unwrap_or(now);
        if let Some(limit_s) = &mut allocation.time_limit_s {
            *limit_s = limit_s.saturating_sub(lost_s).max(1);
        }
    });
    if lost_s > 0 {
        time_limit::send_to_nodes(&cluster.jobs[id], &mut cluster.effects);
    }
}

/// Adds a pull's time to a job's limit, as far as the bound and the reservations allow.
fn extend_limit(cluster: &mut Cluster, id: JobId, pulled_ms: u64, now: Timestamp) {
    let job = &cluster.jobs[id];
    let Some(allocation) = job.allocation().filter(|it| it.time_limit_s.is_some()) else {
        return;
    };
    let left_ms = (PULL_CREDIT_MAX.as_millis() as u64).saturating_sub(allocation.pull_credit_ms);
    let credit_ms = room_ms(cluster, job, pulled_ms.min(left_ms));
    if credit_ms == 0 {
        return;
    }

    modify_run(cluster, id, now, |running| {
        running.allocation.pull_credit_ms += credit_ms;
        // A warning that was sent stays behind the times at which warnings are now due.
        if let Some(warned) = &mut running.time_warned {
            let moved = warned.checked_add(Duration::from_millis(credit_ms));
            *warned = moved.unwrap_or(now);
        }
    });
    time_limit::send_to_nodes(&cluster.jobs[id], &mut cluster.effects);
}

/// Returns how much of `wanted_ms` the job's end can move before it reaches a reservation of whole
/// nodes, such as one for maintenance.
fn room_ms(cluster: &Cluster, job: &Job, wanted_ms: u64) -> u64 {
    let Some(deadline) = job
        .allocation()
        .and_then(|allocation| allocation.deadline())
    else {
        return wanted_ms;
    };
    let reached = cluster.reservations_reached(job, None);
    let Some(first) = reached.iter().find(|it| !it.is_partial()) else {
        return wanted_ms;
    };
    let room = first
        .start
        .duration_since(deadline)
        .max(SignedDuration::ZERO);
    wanted_ms.min(room.as_millis() as u64)
}

fn modify_run(cluster: &mut Cluster, id: JobId, now: Timestamp, change: impl FnOnce(&mut Running)) {
    indexes::modify_job(cluster, id, now, |job| {
        if let JobState::Running(running) = &mut job.status.state {
            change(running);
        }
    });
}
