//! Reads the files in which `sbatch`, `srun` and `salloc` are given nodes.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use turno_model::bytes::ByteString;
use turno_model::environment::Variables;
use turno_model::ids::NodeName;
use turno_model::request::NodeCount;
use turno_slurm::hostlist;
use turno_slurm::job_options::JobOptions;

use crate::submission;

/// Fills in the nodes from `--nodefile`, from a file in `--nodelist` or `--exclude`, or from
/// `SLURM_HOSTFILE`.
///
/// If the list gives the node of each task, as with `--distribution=arbitrary`, the submission is
/// sized for that, and the list is returned.
pub fn apply(
    options: &mut JobOptions,
    variables: &Variables,
) -> anyhow::Result<Option<Vec<NodeName>>> {
    let JobOptions {
        submission,
        command,
        ..
    } = options;
    if let Some(path) = &command.exclude_file {
        submission.excluded_nodes = Some(read(path)?);
    }
    let mut is_arbitrary = command.is_arbitrary == Some(true);
    if let Some(path) = &command.node_file {
        submission.required_nodes = Some(read(path)?);
    } else if submission.required_nodes.is_none()
        && let Some(path) = host_file(variables)
    {
        submission.required_nodes = Some(read(path).context("the variable SLURM_HOSTFILE")?);
        is_arbitrary = true;
    }

    let listed = submission.required_nodes.clone().unwrap_or_default();
    if !is_arbitrary || listed.is_empty() {
        return Ok(None);
    }
    let tasks = *submission.tasks.get_or_insert(listed.len() as u32) as usize;
    ensure!(
        tasks <= listed.len(),
        "the list of nodes has {} entries for {tasks} tasks; name a node for each task",
        listed.len()
    );

    let task_nodes = listed[..tasks].to_vec();
    let mut counts: BTreeMap<NodeName, u32> = BTreeMap::new();
    for name in &task_nodes {
        *counts.entry(name.clone()).or_default() += 1;
    }
    let most_tasks = counts.values().copied().max().unwrap_or(1);
    let nodes = counts.len() as u32;
    submission.nodes = Some(NodeCount {
        min: nodes,
        max: nodes,
    });
    submission.required_nodes = Some(counts.into_keys().collect());
    if submission.overcommit != Some(true) {
        let cpus = most_tasks.saturating_mul(submission.cpus_per_task.unwrap_or(1));
        submission.cpus_per_node_min = submission.cpus_per_node_min.max(Some(cpus));
    }
    Ok(Some(task_nodes))
}

/// Returns the file that `SLURM_HOSTFILE` names.
pub fn host_file(variables: &Variables) -> Option<&ByteString> {
    variables
        .get("SLURM_HOSTFILE")
        .filter(|path| !path.is_empty())
}

fn read(path: &ByteString) -> anyhow::Result<Vec<NodeName>> {
    let file = submission::read_option_file(path)?;
    hostlist::parse_file(&file).with_context(|| path.to_string())
}
