//! Takes running jobs off their nodes, to go back to the queue: preemption, requeue and a node set down.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::Cluster;
use super::node::{Room, Tenure};
use crate::model::ids::JobId;
use crate::model::job::{Eviction, Job, State};
use crate::model::limits::RESTARTS_MAX;
use crate::model::outcome::{Ending, Outcome};
use crate::model::request::Share;
use crate::model::submission::Reach;

/// A job that brings its node down each time must not do so for ever.
const NODE_FAILURES_MAX: usize = 5;

impl Job {
    pub(super) fn may_run_again(&self, after: Ending) -> bool {
        let earlier = &self.status.earlier;
        let failures = earlier.iter().filter(|run| run.outcome.ending == Ending::NodeFailed).count();
        self.spec.requeue
            && earlier.len() < RESTARTS_MAX
            && (after != Ending::NodeFailed || failures < NODE_FAILURES_MAX)
    }
}

impl Eviction {
    /// Whether it decides the outcome of a run that ended at `at`. A job that answers the warning
    /// by saving its work and exiting with 0 must still run again.
    pub(super) fn explains(&self, outcome: &Outcome, at: Timestamp) -> bool {
        self.ending == Ending::Requeued || (at >= self.since && outcome.ending != Ending::TimeLimit)
    }
}

impl Cluster {
    /// Preempts jobs on the nodes of `shares` until all that `clearing` lists there will be free.
    /// The youngest go first, since they lose the least work.
    pub(super) fn preempt_for(&mut self, needy: JobId, shares: &[Share], clearing: &[Room], now: Timestamp) {
        for share in shares {
            let position = self.node_positions[&share.node];
            let tenants =
                self.nodes[position].tenants.iter().filter(|(_, tenant)| tenant.tenure == Tenure::Preemptible);
            let mut tenants: Vec<_> = tenants.map(|(id, tenant)| (*id, tenant.room)).collect();
            tenants
                .sort_by_key(|(id, _)| Reverse((self.jobs[id].allocation().map(|allocation| allocation.started), *id)));
            let mut lack = clearing[position].minus(self.nodes[position].free_beside(Tenure::Preemptible));
            // Only its holder can give up a GPU, and what else it holds may be enough.
            tenants.sort_by_key(|(_, room)| room.gpus & lack.gpus == 0);
            for (id, room) in tenants {
                if !lack.meet(room).is_empty() {
                    lack = lack.minus(room);
                    self.preempt(id, needy, now);
                }
            }
        }
    }

    fn preempt(&mut self, id: JobId, needy: JobId, now: Timestamp) {
        let (number, reach) = match self.jobs[&id].spec.warning {
            Some(warning) => (warning.signal, if warning.to_script { Reach::Script } else { Reach::Steps }),
            None => (libc::SIGTERM as u8, Reach::Everything),
        };
        self.signal(id, number, reach);
        let cause = format!("job {} needed its place", self.jobs[&needy].label().id);
        self.evict(id, Ending::Preempted, cause, Duration::from_secs(self.settings.preempt_grace_s), now);
    }

    /// Has a running job stopped after `delay`.
    pub(super) fn evict(&mut self, id: JobId, ending: Ending, cause: String, delay: Duration, now: Timestamp) {
        let Some(State::Running(running)) = self.jobs.get_mut(&id).map(|job| &mut job.status.state) else { return };
        let at = now.checked_add(delay).unwrap_or(now);
        let stop_at =
            running.eviction.as_ref().map_or(Some(at), |earlier| earlier.stop_at.map(|earlier| earlier.min(at)));
        running.eviction = Some(Eviction { ending, cause, since: now, stop_at });
        self.timers.extend(stop_at.map(|at| (at, id)));
        self.effects.changed.insert(id);
        self.occupy(id);
    }

    pub(super) fn enforce_eviction(&mut self, id: JobId, now: Timestamp) {
        let Some(State::Running(running)) = self.jobs.get_mut(&id).map(|job| &mut job.status.state) else { return };
        if running.eviction.as_mut().and_then(|eviction| eviction.stop_at.take_if(|at| *at <= now)).is_some() {
            self.effects.changed.insert(id);
            self.stop_steps(id);
        }
    }
}
