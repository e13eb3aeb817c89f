//! Records refusals in the audit log, and limits them so that a loop cannot fill the database.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::ids::JobId;
use turno_model::limits::AUDITED_REFUSALS_BURST;
use turno_model::problem::{Problem, ProblemKind};
use turno_policy::Caller;

use crate::event_loop::Handle;

/// Records the refusals of submissions and uploads.
#[derive(Clone)]
pub struct RefusalLog {
    handle: Handle,
    budgets: Arc<Mutex<RefusalBudgets>>,
}

impl RefusalLog {
    pub fn new(handle: Handle) -> Self {
        Self {
            handle,
            budgets: Arc::default(),
        }
    }

    /// Returns `answer`, after recording it if it is a refusal. A problem that only asks the client
    /// to try again is not recorded.
    pub async fn audited<T>(
        &self,
        caller: &Caller,
        job: Option<JobId>,
        answer: Result<T, Problem>,
    ) -> Result<T, Problem> {
        if let Err(problem) = &answer {
            let retryable = [
                ProblemKind::Unavailable,
                ProblemKind::UnknownModule,
                ProblemKind::StepBusy,
            ];
            if !retryable.into_iter().any(|kind| problem.is(kind)) {
                self.record_refusal(&caller.user.name, job, problem).await?;
            }
        }
        answer
    }

    async fn record_refusal(
        &self,
        user: &str,
        job: Option<JobId>,
        problem: &Problem,
    ) -> Result<(), Problem> {
        // The detail of a sandbox refusal, or of one that is not the policy's, may quote a line of
        // the script with whatever secret is on it.
        let snapshot = self.handle.policy();
        let why = match problem
            .rule
            .as_ref()
            .and_then(|id| snapshot.policy.rule(id))
        {
            Some(rule) if rule.limits_runtime() => &rule.message,
            _ if problem.is(ProblemKind::AgainstPolicy) => &problem.detail,
            _ => &problem.title,
        };

        let admitted = self
            .budgets
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .admit(user, problem.rule.as_deref(), Instant::now());
        let detail = match admitted {
            None => return Ok(()),
            Some(0) => why.clone(),
            Some(skipped) => format!("{why} (after {skipped} more refusals that have no entry)"),
        };
        let event = AuditEvent::new(AuditKind::Refused, user, detail)
            .with_user(user)
            .with_job(job)
            .with_rule(problem.rule.clone());
        self.handle.record(event).await
    }
}

/// One more refusal may be recorded after each such time.
const PERIOD: Duration = Duration::from_secs(60);

struct Budget {
    left: u32,
    refilled: Instant,
    skipped: u64,
}

/// The budget of each user and rule. They are kept apart so that a flood under one rule hides no
/// refusal under another.
#[derive(Default)]
struct RefusalBudgets(HashMap<(String, Option<String>), Budget>);

impl RefusalBudgets {
    /// Returns None if this refusal is not to be recorded, and otherwise how many were skipped
    /// before it.
    fn admit(&mut self, user: &str, rule: Option<&str>, now: Instant) -> Option<u64> {
        let key = (user.to_owned(), rule.map(str::to_owned));
        let budget = self.0.entry(key).or_insert(Budget {
            left: AUDITED_REFUSALS_BURST,
            refilled: now,
            skipped: 0,
        });
        let periods = (now.duration_since(budget.refilled).as_secs() / PERIOD.as_secs()) as u32;
        budget.refilled += PERIOD * periods;
        budget.left = budget
            .left
            .saturating_add(periods)
            .min(AUDITED_REFUSALS_BURST);
        if budget.left == 0 {
            budget.skipped += 1;
            return None;
        }
        budget.left -= 1;
        Some(std::mem::take(&mut budget.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_hides_nothing_of_other_users_or_rules() {
        let mut budgets = RefusalBudgets::default();
        let start = Instant::now();
        let recorded = (0..1500)
            .filter_map(|_| budgets.admit("ann", None, start))
            .count();
        assert_eq!(recorded, 1000);
        assert_eq!(budgets.admit("bob", None, start), Some(0));
        assert_eq!(budgets.admit("ann", Some("no-mining"), start), Some(0));
        assert_eq!(budgets.admit("ann", None, start + PERIOD), Some(500));
        assert_eq!(budgets.admit("ann", None, start + PERIOD), None);
    }
}
