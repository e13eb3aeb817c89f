//! Answers `sbatch --test-only`: when and where a job would start if it were submitted now.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::job::{Job, JobStatus};
use turno_model::spec::Spec;
use turno_model::view::TestOnlyResult;

use super::queue_position::bookings_ahead_of;
use crate::scheduling::admission;
use crate::scheduling::plan::{Booking, BookingKind, Plan};
use crate::{BOOKINGS_MAX, Cluster, Refusal};

impl Cluster {
    /// Returns what would become of a job if it were submitted now.
    pub fn test_only(&self, spec: &Spec, now: Timestamp) -> Result<TestOnlyResult, Refusal> {
        let on_empty =
            admission::check_new_job(self.topology(), &self.jobs, &self.dependencies, spec)?;
        let Some(booking) = earliest_booking(self, spec, now) else {
            return Ok(TestOnlyResult {
                starts_now: false,
                start: None,
                partition: on_empty.partition,
                shares: on_empty.shares,
            });
        };

        // If the plan is full, jobs that it has not booked may go first.
        let now_ms = now.as_millisecond();
        let mut start = None;
        if booking.start > now_ms && self.backfill.bookings.all.len() < BOOKINGS_MAX {
            start = Timestamp::from_millisecond(booking.start).ok();
        }
        Ok(TestOnlyResult {
            starts_now: booking.start == now_ms,
            start,
            partition: self.partitions[booking.partition].config.name.clone(),
            shares: booking.shares,
        })
    }
}

/// Returns a new job's earliest start in any of its partitions, if that can be predicted.
fn earliest_booking(cluster: &Cluster, spec: &Spec, now: Timestamp) -> Option<Booking> {
    if spec.dependency.is_some() || cluster.jobs_licensed(&spec.request) == 0 {
        return None;
    }
    let id = cluster.jobs.next_id();
    let job = Job {
        id,
        spec: Arc::new(Spec {
            id,
            submitted: now,
            ..spec.clone()
        }),
        status: JobStatus::default(),
    };
    cluster
        .partitions
        .requested_positions(&spec.request)
        .filter_map(|partition| booking_in(cluster, &job, partition, now))
        .min_by_key(|booking| booking.start)
}

fn booking_in(cluster: &Cluster, job: &Job, partition: usize, now: Timestamp) -> Option<Booking> {
    let topology = cluster.topology();
    let eligibility = topology.eligibility(&job.spec, partition)?;
    let now_ms = now.as_millisecond();

    let rank = cluster.ranker().rank(job, partition, now);
    let mut plan = Plan::new(cluster.topology(), now_ms);
    for (booking, ahead) in bookings_ahead_of(cluster, rank, now) {
        plan.book(topology, &ahead.spec, booking, now_ms);
    }

    let eligible_ms = job.eligible_since().as_millisecond();
    if eligible_ms <= now_ms
        && let Some(shares) = plan.fit_now(&eligibility, now_ms)
    {
        return Some(Booking {
            job: job.id,
            partition,
            start: now_ms,
            shares,
            kind: BookingKind::Whole,
        });
    }
    plan.earliest_booking(&eligibility, job.id, partition, eligible_ms.max(now_ms + 1))
        .filter(|booking| booking.kind == BookingKind::Whole)
}
