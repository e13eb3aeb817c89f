//! What the submission of an app adds to that of a batch job.

use turno_model::app::AppSpec;
use turno_model::bytes::ByteString;
use turno_model::problem::Problem;
use turno_model::spec::Spec;

use super::Submitter;
use super::view::{self, ViewOptions};
use crate::problems::refuse;

/// The app that a submission's script runs.
pub struct AppSubmission {
    pub spec: AppSpec,
    /// The path or the name of the user's environment. It is empty if there is none.
    pub environment: ByteString,
}

impl AppSubmission {
    /// Makes a job an app, and lets it see its environment even from an image or the sandbox.
    pub(super) fn apply(
        self,
        submitter: &Submitter,
        spec: &mut Spec,
        view_options: &mut ViewOptions,
    ) -> Result<(), Problem> {
        if spec.array.is_some() {
            return refuse("an app cannot be an array; leave out --array");
        }
        let snapshot = submitter.snapshot;
        if let Some(rule) = snapshot.first_rule(spec, submitter.now, |rule| rule.only_wasi) {
            return Err(rule.violation("it runs native code").into());
        }
        let environment = view::normalized(spec.task.chdir.path(), self.environment.path());
        view_options.software = Some(ByteString::from_os(environment));
        spec.app = Some(Box::new(self.spec));
        Ok(())
    }
}
