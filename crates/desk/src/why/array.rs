//! Explains a whole array: the states of its tasks, and how to run those again that did not finish.

use turno_model::accounting::Explanation;
use turno_model::array::{Array, Indices};
use turno_model::limits::RERUN_INDICES_BYTES_MAX;
use turno_model::next_action::NextAction;
use turno_model::submission::TaskChoice;

use super::JobExplainer;
use crate::i18n::translate;

/// The tasks of an array that have ended without completing.
pub struct UnfinishedTasks {
    pub failed: Indices,
    pub cancelled: Indices,
}

impl JobExplainer<'_> {
    pub(super) fn explain_task_counts(&self, explanation: &mut Explanation) {
        let total: i64 = self.task_counts.iter().map(|(_, tasks)| tasks).sum();
        if total <= 1 {
            return;
        }
        let id = self.job.label().id;
        let counts = self.task_counts.iter().map(|(state, tasks)| {
            let state = self.translator.state_name(state);
            translate!(self.translator, "tasks-in-state", count = tasks, state)
        });
        let states = self.list(counts);
        explanation.add_sentence(translate!(self.translator, "why-tasks", id, states));
    }

    /// Gives the `--array` that runs the failed tasks again, and the one for the cancelled tasks.
    pub(super) fn advise_on_rerun(&self, explanation: &mut Explanation) {
        let Some(tasks) = &self.unfinished_tasks else {
            return;
        };
        let task_count: i64 = self.task_counts.iter().map(|(_, tasks)| tasks).sum();
        let tr = self.translator;

        if !tasks.failed.is_empty() {
            let step = match self.array_option(&tasks.failed) {
                Some(option) => translate!(tr, "next-rerun-failed", option),
                None => translate!(tr, "next-list-failed", id = self.job.label().id),
            };
            explanation.offer(step, self.rerun_action(TaskChoice::Failed));
        }
        // An array that was cancelled as a whole is simply submitted again.
        if (1..task_count).contains(&i64::from(tasks.cancelled.len()))
            && let Some(option) = self.array_option(&tasks.cancelled)
        {
            explanation.offer(
                translate!(tr, "next-rerun-cancelled", option),
                self.rerun_action(TaskChoice::Cancelled),
            );
        }
    }

    /// Returns the action that runs these tasks again, once the whole array has ended.
    fn rerun_action(&self, tasks: TaskChoice) -> Option<NextAction> {
        (!self.job.state.is_live()).then_some(NextAction::RerunTasks { tasks })
    }

    /// Returns the option for these tasks with the array's throttle, unless it is too long.
    fn array_option(&self, indices: &Indices) -> Option<String> {
        let array = Array {
            indices: indices.clone(),
            running_max: self.job.array.as_ref()?.running_max,
        };
        let option = format!("--array={array}");
        (option.len() <= RERUN_INDICES_BYTES_MAX).then_some(option)
    }
}
