//! Decides whether a running job's owner may raise its time limit.

use jiff::Timestamp;
use turno_model::ids::PartitionName;
use turno_model::job::{Allocation, Job};
use turno_model::policy::Violation;

use super::plan::{BookingKind, Plan};
use crate::Cluster;

/// Why a running job cannot have a higher time limit.
#[derive(Debug)]
pub enum ExtensionRefusal {
    Policy(Violation),
    PartitionLimit {
        partition: PartitionName,
        max_s: u64,
    },
    /// It would run into a reservation that it does not belong to.
    Reservation {
        start: Timestamp,
    },
    /// It would delay a job that was waiting when it started. It may have overtaken that job only
    /// because its limit was short.
    EarlierJob,
}

impl Cluster {
    /// Checks that a running job could have been started with this higher time limit.
    pub fn check_extension(
        &self,
        job: &Job,
        limit_s: u64,
        now: Timestamp,
    ) -> Result<(), ExtensionRefusal> {
        let Some(allocation) = job.allocation() else {
            return Ok(());
        };
        let check = self.policy_check();
        if let Some(violation) = check.extension_violation(&job.spec, allocation, limit_s, now) {
            return Err(ExtensionRefusal::Policy(violation));
        }
        if let Some(partition) = self.partitions.named(&allocation.partition)
            && let Some(max_s) = partition.config.max_time_s
            && limit_s > max_s
        {
            let partition = allocation.partition.clone();
            return Err(ExtensionRefusal::PartitionLimit { partition, max_s });
        }
        if let Some(reservation) = self.reservations_reached(job, Some(limit_s)).first() {
            let start = reservation.start;
            return Err(ExtensionRefusal::Reservation { start });
        }
        if self.delays_earlier_job(job, allocation, limit_s, now) {
            return Err(ExtensionRefusal::EarlierJob);
        }
        Ok(())
    }

    fn delays_earlier_job(
        &self,
        job: &Job,
        allocation: &Allocation,
        limit_s: u64,
        now: Timestamp,
    ) -> bool {
        let topology = self.topology();
        let now = now.as_millisecond();
        let mut plan = Plan::new(topology, now);
        for booking in &self.backfill.bookings.all {
            if let Some(waiting) = self.jobs.get(booking.job)
                && waiting.running().is_none()
                && waiting.spec.submitted <= allocation.started
                && booking.kind != BookingKind::Endless
            {
                plan.set_aside(topology, &waiting.spec, booking, now);
            }
        }
        let raised = Allocation {
            time_limit_s: Some(limit_s),
            ..allocation.clone()
        };
        let Some(end) = raised.deadline() else {
            return false;
        };
        !plan.has_room_until(topology, job, end.as_millisecond(), now)
    }
}
