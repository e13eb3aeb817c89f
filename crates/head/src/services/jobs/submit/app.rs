//! What the submission of an app adds to that of a batch job.

use turno_model::app::AppSpec;
use turno_model::bytes::ByteString;
use turno_model::policy::Measure;
use turno_model::problem::Problem;
use turno_model::request::Memory;
use turno_model::spec::Spec;
use turno_model::view::ClusterView;

use super::Submitter;
use super::view::{self, ViewOptions};
use crate::problems::refuse;

/// The memory of an app that asks for none. A batch job's default is too little for an editor with
/// a kernel that has loaded a framework.
const DEFAULT_MEMORY_MIB: u64 = 4096;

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

/// Raises an app's default memory, as far as the policy allows and to at most half of any node.
pub(super) fn raise_default_memory(submitter: &Submitter, spec: &mut Spec, cluster: &ClusterView) {
    let mut partitions = Vec::from_iter(&cluster.partitions);
    partitions.retain(|partition| spec.request.partitions.contains(&partition.name));
    let nodes = partitions.iter().flat_map(|it| cluster.nodes_of(it));
    let Some(smallest_mib) = nodes.map(|node| node.config.memory_mib).min() else {
        return;
    };

    let mut memory_mib = DEFAULT_MEMORY_MIB.min(smallest_mib / 2);
    let snapshot = submitter.snapshot;
    for subject in snapshot.subjects(spec) {
        for limit in snapshot.limits(subject, submitter.now) {
            if matches!(limit.measure, Measure::JobMemory | Measure::RunningMemory) {
                memory_mib = memory_mib.min(limit.max as u64);
            }
        }
    }
    if memory_mib > spec.request.memory_mib_min() && spec.request.nodes_min() == 1 {
        spec.request.memory = Memory::MibPerNode(memory_mib);
    }
}
