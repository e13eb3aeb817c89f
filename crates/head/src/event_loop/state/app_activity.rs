//! Follows whether each running app is in use, and warns about and stops those that are not.
//!
//! Idle time is counted only at a node's readings. So an app is never stopped for a time in which
//! its owner could not reach it, and a restart of the head begins the count again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use turno_desk::i18n::phrase;
use turno_model::app::{AppSpec, IDLE_CAUSE, IdleWarning};
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::config::IdleLimits;
use turno_model::ids::{RunId, StepId};
use turno_model::job::Job;
use turno_model::plot::{READING_PERIOD_S, UsageReading};
use turno_slurm::time;

use super::State;

/// The least CPU use that counts as work. A server with nothing to do stays well below it.
const BUSY_MILLI_CPUS: u32 = 50;

/// Notes traffic to or from a job, from outside the event loop.
#[derive(Clone, Default)]
pub struct Traffic(Arc<AtomicBool>);

impl Traffic {
    pub fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Returns whether there has been traffic since the last call.
    fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

/// What is known about the use of one running app.
#[derive(Clone, Default)]
pub struct AppActivity {
    pub traffic: Traffic,
    /// Whether its server has been found listening.
    pub has_listened: bool,
    pub reading: Option<UsageReading>,
    idle_s: u64,
    /// The idle time at which it is stopped. It is set when its owner is warned.
    stop_at_idle_s: Option<u64>,
}

/// What is due for an idle app.
#[derive(Debug, PartialEq)]
enum IdleStep {
    Warn,
    Stop,
}

impl AppActivity {
    /// Returns the warning that is in force, if any.
    pub fn warning(&self) -> Option<IdleWarning> {
        if self.traffic.0.load(Ordering::Relaxed) {
            return None;
        }
        Some(IdleWarning {
            idle_s: self.idle_s,
            stops_in_s: self.stop_at_idle_s?.saturating_sub(self.idle_s),
        })
    }

    /// Counts one period. However long an app has been idle, it gets the whole time between the
    /// warning and the stop.
    fn advance(&mut self, is_busy: bool, limits: Option<IdleLimits>) -> Option<IdleStep> {
        let has_traffic = self.traffic.take();
        let limits = match limits {
            Some(limits) if !is_busy && !has_traffic => limits,
            _ => {
                self.idle_s = 0;
                self.stop_at_idle_s = None;
                return None;
            }
        };
        self.idle_s += READING_PERIOD_S;
        match self.stop_at_idle_s {
            Some(stop_s) if self.idle_s >= stop_s => Some(IdleStep::Stop),
            None if self.idle_s >= limits.warn_s => {
                self.stop_at_idle_s = Some(self.idle_s + limits.stop_s - limits.warn_s);
                Some(IdleStep::Warn)
            }
            _ => None,
        }
    }
}

impl State {
    /// Returns the activity of the app with this main run.
    pub fn app_activity(&mut self, run: RunId) -> &mut AppActivity {
        if !self.app_activities.contains_key(&run) {
            self.app_activities
                .retain(|run, _| self.cluster.running(*run).is_some());
        }
        self.app_activities.entry(run).or_default()
    }

    /// Takes a reading from the first node of a running job, if that is an app.
    pub(super) fn watch_app(&mut self, run: RunId, reading: UsageReading, now: Timestamp) {
        let Some(job) = self.cluster.job(run.job) else {
            return;
        };
        let Some(app) = job.spec.app.clone() else {
            return;
        };
        let job = job.clone();
        // A step is a shell of `turno ssh`, or work that the owner has started.
        let mut steps = job.running().into_iter().flat_map(|it| &it.live_steps);
        let is_busy = reading.milli_cpus >= BUSY_MILLI_CPUS
            || reading.gpu_percent_sum > 0
            || steps.any(|step| *step != StepId::Main)
            || job.is_suspended();

        let limits = self.desk.config.apps.idle;
        let activity = self.app_activity(run);
        activity.reading = Some(reading);
        let step = activity.advance(is_busy, limits);
        match step.zip(activity.warning()) {
            Some((IdleStep::Warn, warning)) => self.warn_of_idle_app(&job, &app, warning),
            Some((IdleStep::Stop, warning)) => self.stop_idle_app(&job, &app, warning, now),
            None => {}
        }
    }

    fn warn_of_idle_app(&mut self, job: &Job, app: &AppSpec, warning: IdleWarning) {
        let idle = time::long(warning.idle_s);
        let time = time::long(warning.stops_in_s);
        let detail = format!("the app has been idle for {idle}");
        let owner = &job.spec.owner.name;
        let event = AuditEvent::new(AuditKind::IdleWarning, SYSTEM_ACTOR, detail);
        self.record(event.with_user(owner).with_job(job.id));
        let text = phrase!("note-app-idle", app = app.title, job = job.id, idle, time);
        self.mail(owner, text, "/apps");
    }

    fn stop_idle_app(&mut self, job: &Job, app: &AppSpec, warning: IdleWarning, now: Timestamp) {
        if !self.cluster.cancel_for_policy(job.id, IDLE_CAUSE, now) {
            return;
        }
        let owner = &job.spec.owner.name;
        let event = AuditEvent::new(AuditKind::Stopped, SYSTEM_ACTOR, IDLE_CAUSE);
        self.record(event.with_user(owner).with_job(job.id));
        let idle = time::long(warning.idle_s);
        let text = phrase!("note-app-stopped", app = app.title, job = job.id, idle);
        self.mail(owner, text, "/apps");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Option<IdleLimits> = Some(IdleLimits {
        warn_s: 10,
        stop_s: 20,
    });

    fn idle_periods(activity: &mut AppActivity, count: usize) -> Vec<Option<IdleStep>> {
        (0..count)
            .map(|_| activity.advance(false, LIMITS))
            .collect()
    }

    #[test]
    fn traffic_or_work_after_a_warning_begins_the_count_again() {
        let mut activity = AppActivity::default();
        let warned = [None, Some(IdleStep::Warn), None];
        assert_eq!(idle_periods(&mut activity, 3), warned);

        activity.traffic.note();
        assert_eq!(activity.warning(), None);
        assert_eq!(activity.advance(false, LIMITS), None);
        assert_eq!(idle_periods(&mut activity, 3), warned);

        assert_eq!(activity.advance(true, LIMITS), None);
        assert_eq!(idle_periods(&mut activity, 3), warned);
        assert_eq!(activity.advance(false, LIMITS), Some(IdleStep::Stop));
    }
}
