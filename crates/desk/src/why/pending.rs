//! Explains why a job is pending: holds, limits, reservations and dependencies.

use turno_model::accounting::Explanation;
use turno_model::dependency::{Condition, DependencyKind};
use turno_model::job::{Hold, Reason};
use turno_model::next_action::NextAction;
use turno_model::policy::Violation;
use turno_model::submission::JobChange;
use turno_sched::{Diagnosis, UnmetDependency};
use turno_slurm::time;

use super::{JobExplainer, update};
use crate::i18n::translate;

/// The most items of one kind that are listed. Nobody would read more.
pub(super) const LISTED_MAX: usize = 5;

/// Returns the actions for a job that a rule holds back.
fn limit_actions(violation: &Violation) -> [NextAction; 2] {
    let request = match (violation.rule.clone(), violation.limit) {
        (Some(rule), Some(limit)) => NextAction::AskForMore { rule, limit },
        _ => NextAction::AskStaff,
    };
    [NextAction::SeeLimits, request]
}

fn lift_dependency() -> NextAction {
    update(JobChange {
        dependency: Some(Default::default()),
        ..JobChange::default()
    })
}

impl JobExplainer<'_> {
    /// Returns the `scontrol` command that applies a setting to the job.
    pub(super) fn update_command(&self, setting: &str) -> String {
        format!("scontrol update JobId={} {setting}", self.id())
    }

    pub(super) fn explain_wait(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let reason = format!("{:?}", diagnosis.status.reason);
        let waited = self.span(time::seconds_between(job.submitted, self.clock.now));
        explanation.add_sentence(translate!(
            tr,
            "wait-pending",
            id = job.label(),
            reason,
            waited
        ));
        self.explain_reason(diagnosis, explanation);

        match &diagnosis.start_blocker {
            Some(violation) if job.details.is_some() => {
                explanation.add_sentence(translate!(tr, "wait-rule", breach = violation.message));
                explanation.offer(translate!(tr, "next-limits"), limit_actions(violation));
            }
            Some(_) => explanation.add_sentence(translate!(tr, "wait-rules")),
            None => {}
        }
        if let Some((reservation, _)) = &diagnosis.reservation
            && let Some(end) = reservation.end
        {
            explanation.add_sentence(translate!(
                tr,
                "wait-reservation-ends",
                end = self.date(end)
            ));
        }
        if let Some(latest) = job.request.latest_start {
            explanation.add_sentence(translate!(tr, "wait-deadline", when = self.when(latest)));
        }
        self.explain_dependency(diagnosis, explanation);
        if diagnosis.status.reason != Reason::Reservation {
            self.explain_resources(diagnosis, explanation);
        }
        if diagnosis.never_fits.is_none() {
            for outlook in &diagnosis.pilots {
                self.explain_pilots(outlook, explanation);
            }
        }
    }

    /// Explains the pending reasons that need no more than the job itself and its reservation.
    fn explain_reason(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        let tr = self.translator;
        let id = self.id();
        match diagnosis.status.reason {
            Reason::JobHeldUser if self.hold == Some(Hold::Restore) => {
                explanation.add_sentence(translate!(tr, "wait-restored"));
                explanation.offer(
                    translate!(tr, "next-restored", id),
                    [NextAction::Cancel, NextAction::Release],
                );
            }
            Reason::JobHeldUser => {
                explanation.add_sentence(translate!(tr, "wait-held"));
                explanation.offer(translate!(tr, "next-release", id), [NextAction::Release]);
            }
            Reason::JobHeldAdmin => {
                explanation.add_sentence(translate!(tr, "wait-admin"));
                explanation.offer(
                    translate!(tr, "next-ask-release", id),
                    [NextAction::AskStaff],
                );
            }
            Reason::JobHeldDirectory => {
                explanation.add_sentence(translate!(tr, "wait-directory"));
                explanation.offer(translate!(tr, "next-directory", id), [NextAction::Release]);
            }
            Reason::BeginTime => {
                let when = self.when(self.job.begin.unwrap_or_default());
                let command = self.update_command("StartTime=now");
                explanation.add_sentence(translate!(tr, "wait-begin", when));
                explanation.offer(
                    translate!(tr, "next-sooner", command),
                    [update(JobChange {
                        begin: Some(self.clock.now),
                        ..JobChange::default()
                    })],
                );
            }
            Reason::JobArrayTaskLimit => self.explain_throttle(diagnosis, explanation),
            Reason::Reservation => self.explain_reservation(diagnosis, explanation),
            Reason::Licenses => {
                let names = diagnosis.missing_licenses.join(", ");
                explanation.add_sentence(translate!(tr, "wait-licenses", names));
            }
            Reason::PartitionDown | Reason::PartitionInactive => {
                let names = self.job.request.partitions.join(", ");
                explanation.add_sentence(translate!(tr, "wait-partition-closed", names));
            }
            Reason::Dependency
            | Reason::PartitionTimeLimit
            | Reason::PartitionNodeLimit
            | Reason::PartitionConfig
            | Reason::DependencyNeverSatisfied
            | Reason::Resources
            | Reason::Priority
            | Reason::PolicyLimit
            | Reason::NodeDown
            | Reason::ReqNodeNotAvail => {}
        }
    }

    fn explain_throttle(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        let array = self.job.array.as_ref();
        let limit = array.and_then(|array| array.running_max).unwrap_or(0);
        let tasks = self.count("count-tasks", limit);
        let running = diagnosis.tasks_running;
        explanation.add_sentence(translate!(self.translator, "wait-throttle", tasks, running));

        let command = format!(
            "scontrol update JobId={} ArrayTaskThrottle={}",
            self.job.label().id,
            limit.saturating_mul(2)
        );
        explanation.offer(
            translate!(self.translator, "next-throttle", command),
            [update(JobChange {
                running_max: Some(limit.saturating_mul(2)),
                ..JobChange::default()
            })],
        );
    }

    fn explain_reservation(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        let tr = self.translator;
        let name = self.job.reservation.as_deref().unwrap_or_default();
        explanation.add_sentence(match &diagnosis.reservation {
            Some((reservation, is_allowed)) if *is_allowed => {
                let when = self.when(reservation.start);
                translate!(tr, "wait-reservation", name, when)
            }
            Some(_) => translate!(tr, "wait-reservation-barred", name, user = self.job.user),
            None => translate!(tr, "wait-reservation-gone", name),
        });
        let command = self.update_command("ReservationName=");
        explanation.offer(
            translate!(tr, "next-unreserved", command),
            [update(JobChange {
                reservation: Some(String::new()),
                ..JobChange::default()
            })],
        );
    }

    /// Explains that the job can never fit, or else how it competes for resources.
    fn explain_resources(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        if let Some(cause) = &diagnosis.never_fits {
            explanation.add_sentence(translate!(self.translator, "wait-misfit", misfit = cause));
            explanation.offer(
                translate!(self.translator, "next-change", id = self.id()),
                [NextAction::Cancel],
            );
            return;
        }
        let Some(queue) = &diagnosis.queue_position else {
            return;
        };

        let uses_only_pilots = diagnosis.pilots.len() == queue.partitions.len();
        if uses_only_pilots {
            self.explain_needs(queue, explanation);
            self.explain_supply(queue, explanation);
        } else {
            self.explain_queue_position(diagnosis.status.reason, queue, explanation);
        }
    }

    /// Describes what an unmet dependency waits for, such as `job 7 to end`.
    fn describe_unmet(&self, UnmetDependency { condition, job, .. }: &UnmetDependency) -> String {
        let Condition::After(kind, _, task) = condition else {
            return translate!(self.translator, "awaited-namesake", job);
        };
        let job = task.map_or(job.to_string(), |index| format!("{job}_{index}"));
        match kind {
            DependencyKind::Start { delay_min: 0 } => {
                translate!(self.translator, "awaited-start", job)
            }
            DependencyKind::Start { delay_min } => {
                let delay = self.count("count-minutes", *delay_min);
                translate!(self.translator, "awaited-delay", job, delay)
            }
            DependencyKind::End => translate!(self.translator, "awaited-end", job),
            DependencyKind::Success => translate!(self.translator, "awaited-success", job),
            DependencyKind::Failure => translate!(self.translator, "awaited-failure", job),
            DependencyKind::PairedSuccess => translate!(self.translator, "awaited-pair", job),
        }
    }

    fn explain_dependency(&self, diagnosis: &Diagnosis, explanation: &mut Explanation) {
        let tr = self.translator;
        let unmet = &diagnosis.unmet;
        let command = self.update_command("Dependency=");

        if diagnosis.status.reason == Reason::DependencyNeverSatisfied
            && let Some(failed) = unmet.iter().find(|dependency| dependency.never)
        {
            let awaited = self.describe_unmet(failed);
            explanation.add_sentence(translate!(tr, "wait-in-vain", awaited));
            explanation.offer(
                translate!(tr, "next-see-fate", job = failed.job),
                [NextAction::SeeJob { job: failed.job }],
            );
            explanation.offer(translate!(tr, "next-lift", command), [lift_dependency()]);
            explanation.offer(
                translate!(tr, "next-else-cancel", id = self.id()),
                [NextAction::Cancel],
            );
            return;
        }

        let possible = || unmet.iter().filter(|dependency| !dependency.never);
        let Some(first_possible) = possible().next() else {
            return;
        };
        let mut items: Vec<_> = possible()
            .take(LISTED_MAX)
            .map(|dependency| self.describe_unmet(dependency))
            .collect();
        if unmet.len() > LISTED_MAX {
            items.push(translate!(
                tr,
                "awaited-more",
                count = unmet.len() - LISTED_MAX
            ));
        }

        // In Slurm's syntax, `?` separates alternatives.
        let expression = diagnosis.status.dependency.as_ref();
        let conjunction = if expression.is_some_and(|text| text.contains('?')) {
            "awaited-either"
        } else {
            "awaited-both"
        };
        let awaited = items
            .into_iter()
            .reduce(|first, last| translate!(tr, conjunction, first, last))
            .unwrap_or_default();
        explanation.add_sentence(translate!(tr, "wait-dependency", awaited));
        explanation.offer(
            translate!(tr, "next-see-progress", job = first_possible.job),
            [NextAction::SeeJob {
                job: first_possible.job,
            }],
        );
        explanation.offer(translate!(tr, "next-lift", command), [lift_dependency()]);
    }
}
