//! Combines `--gpus`, `--gpus-per-node` and `--gpus-per-task`, of which a job may give several.

use crate::problem::{Problem, ProblemKind};
use crate::request::{Gpus, GpusPer, NodeCount};
use crate::submission::{Resources, Submission};
use crate::text;

const IN_ALL: &str = "--gpus";
const PER_NODE: &str = "--gres or --gpus-per-node";
const PER_TASK: &str = "--gpus-per-task";

fn contradiction(first: &str, second: &str) -> Problem {
    ProblemKind::Refused.with_detail(format!("{first} contradicts {second}; make them agree"))
}

/// Returns how many times one option's count holds another's, if both are given.
fn ratio(
    (larger, larger_name): (&Option<Gpus>, &str),
    (smaller, smaller_name): (&Option<Gpus>, &str),
) -> Result<Option<u32>, Problem> {
    let (Some(larger), Some(smaller)) = (larger, smaller) else {
        return Ok(None);
    };
    if !larger.count.is_multiple_of(smaller.count) {
        return Err(ProblemKind::Refused.with_detail(format!(
            "the GPUs of {larger_name} must be a multiple of those of {smaller_name}"
        )));
    }
    Ok(Some(larger.count / smaller.count))
}

impl Submission {
    /// Returns whether several options for GPUs are given, which imply tasks or nodes.
    pub(crate) fn has_several_gpu_options(&self) -> bool {
        let options = [&self.gpus_in_all, &self.gpus_per_node, &self.gpus_per_task];
        options.into_iter().flatten().count() > 1
    }
}

impl Resources {
    /// Returns the options for GPUs that are given, the one for the smallest unit last.
    pub(crate) fn gpu_options(&self) -> impl Iterator<Item = &Gpus> {
        [&self.gpus_in_all, &self.gpus_per_node, &self.gpus_per_task]
            .into_iter()
            .flatten()
    }

    /// Replaces `gpus` with options that are to be combined again. Of two for the same unit, the
    /// later counts.
    pub fn set_gpu_options<'a>(&mut self, options: impl Iterator<Item = &'a Gpus>) {
        self.gpus = None;
        for gpus in options {
            let option = match gpus.per {
                GpusPer::Job => &mut self.gpus_in_all,
                GpusPer::Node => &mut self.gpus_per_node,
                GpusPer::Task => &mut self.gpus_per_task,
            };
            *option = Some(gpus.clone());
        }
    }

    /// Sets `gpus` from the options, unless it is set already. Several options also fix the number
    /// of nodes or tasks, as in Slurm.
    pub fn combine_gpu_options(&mut self) -> Result<(), Problem> {
        if self.gpus.is_some() {
            return Ok(());
        }
        let is_none_asked = self.gpu_options().all(|gpus| gpus.count == 0);
        if is_none_asked {
            let zero = self.gpu_options().next().cloned();
            self.gpus = zero;
            return Ok(());
        }

        let models = self.gpu_options().filter_map(|gpus| gpus.model.clone());
        let mut models: Vec<_> = models.collect();
        models.dedup();
        if models.len() > 1 {
            return Err(ProblemKind::Refused.with_detail("a job can name only one model of GPU"));
        }
        for (option, per) in [
            (&mut self.gpus_in_all, GpusPer::Job),
            (&mut self.gpus_per_node, GpusPer::Node),
            (&mut self.gpus_per_task, GpusPer::Task),
        ] {
            option.take_if(|gpus| gpus.count == 0);
            if let Some(gpus) = option {
                gpus.per = per;
                gpus.model = models.first().cloned();
            }
        }

        self.fill_counts_from_gpus()?;
        let smallest = self.gpu_options().last().cloned();
        self.gpus = smallest;
        Ok(())
    }

    fn fill_counts_from_gpus(&mut self) -> Result<(), Problem> {
        let in_all = (&self.gpus_in_all, IN_ALL);
        let per_node = (&self.gpus_per_node, PER_NODE);
        let per_task = (&self.gpus_per_task, PER_TASK);

        if let Some(count) = ratio(in_all, per_node)? {
            let is_allowed = |nodes: NodeCount| (nodes.min..=nodes.max).contains(&count);
            if !self.nodes.is_none_or(is_allowed) || self.tasks.is_some_and(|tasks| tasks < count) {
                let nodes = text::count(count, "node");
                let implied = format!("{IN_ALL} with {PER_NODE} needs {nodes}, which");
                return Err(contradiction(&implied, "--nodes or --ntasks"));
            }
            self.nodes = Some(NodeCount {
                min: count,
                max: count,
            });
        }
        if let Some(count) = ratio(in_all, per_task)?
            && *self.tasks.get_or_insert(count) != count
        {
            let tasks = text::count(count, "task");
            let implied = format!("{IN_ALL} with {PER_TASK} makes {tasks}, which");
            return Err(contradiction(&implied, "--ntasks"));
        }
        if let Some(count) = ratio(per_node, per_task)? {
            let fills_nodes = self.tasks.is_none_or(|tasks| tasks.is_multiple_of(count));
            if *self.tasks_per_node.get_or_insert(count) != count || !fills_nodes {
                let tasks = text::count(count, "task");
                let implied =
                    format!("{PER_NODE} with {PER_TASK} makes {tasks} on each node, which");
                return Err(contradiction(&implied, "--ntasks or --ntasks-per-node"));
            }
        }
        Ok(())
    }
}
