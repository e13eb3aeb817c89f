//! Explains a running job whose node or supervisor does not answer, and what its owner can do.

use turno_model::accounting::Explanation;
use turno_model::health::unresponsive_supervisor_warning;
use turno_model::job::Reason;
use turno_model::next_action::NextAction;
use turno_slurm::hostlist;

use super::JobExplainer;
use crate::i18n::translate;

impl JobExplainer<'_> {
    /// Explains the outage alone, for the mail that tells a job's owner about a silent node.
    pub fn outage(&self) -> Explanation {
        let mut explanation = self.empty_explanation();
        self.explain_outage(&mut explanation);
        explanation
    }

    pub(super) fn explain_outage(&self, explanation: &mut Explanation) {
        let job = self.job;
        let tr = self.translator;
        let id = self.id();
        let settings = &self.config.scheduling;

        let nodes = hostlist::fold(job.nodes());
        let ran = self.span(job.elapsed_s);
        explanation.add_sentence(translate!(tr, "why-started", id, nodes, ran));

        let absent = hostlist::fold(&self.absent_nodes);
        let span = self.span(settings.node_timeout_s);
        if job.reason == Some(Reason::NodeDown) {
            explanation.add_sentence(translate!(tr, "why-node-silent", nodes = absent, span));
        } else {
            explanation.add_sentence(translate!(tr, "why-node-away", nodes = absent));
        }

        if let Some(by) = &job.cancelled_by {
            explanation.add_sentence(translate!(tr, "why-cancel-waits", by, span));
            return;
        }
        if let Some(eviction) = &self.eviction {
            let cause = &eviction.cause;
            if eviction.is_forced {
                explanation.add_sentence(translate!(tr, "why-requeue-waits", cause, span));
                return;
            }
            explanation.add_sentence(translate!(tr, "why-stop-waits", cause));
        } else {
            explanation.add_sentence(translate!(tr, "why-kept"));
        }
        if let Some(seconds) = settings.node_requeue_after_s {
            explanation.add_sentence(translate!(tr, "why-fenced", span = self.span(seconds)));
        }

        explanation.add_next_step(translate!(tr, "next-await-node"));
        if job.requeue {
            explanation.offer(
                translate!(tr, "next-force-requeue", id),
                [NextAction::Requeue],
            );
        }
        explanation.offer(
            translate!(tr, "next-force-cancel", id),
            [NextAction::Cancel],
        );
    }

    pub(super) fn explain_unresponsive_supervisor(&self, explanation: &mut Explanation) {
        let warning = unresponsive_supervisor_warning(self.job.id);
        for node in &self.nodes {
            if node.warnings.contains(&warning) {
                explanation.add_sentence(translate!(
                    self.translator,
                    "why-supervisor",
                    node = node.config.name
                ));
            }
        }
    }
}
