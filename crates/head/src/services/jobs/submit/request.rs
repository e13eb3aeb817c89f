//! Checks the part of a submission that asks for resources, and fills in the defaults.

use std::collections::HashSet;

use turno_model::config::{Config, NodeConfig};
use turno_model::ids::PartitionName;
use turno_model::problem::Problem;
use turno_model::request::{Gpus, GpusPer, Memory, NodeCount, Request};
use turno_model::shards::is_shard;
use turno_model::submission::{JobChange, Resources, Submission};
use turno_model::text::count;
use turno_slurm::hostlist;

use crate::problems::refuse;

/// Takes the resources out of a submission, and returns the request to store.
pub fn build(
    given: &mut Submission,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<Request, Problem> {
    let needs_launcher = given.needs_launcher();
    let mut resources = given.take_resources();
    resources.check_ranges()?;
    if given.attach == Some(true) && given.allocate != Some(true) {
        if needs_launcher {
            return refuse(
                "a job that is attached to is one plain task; ask with \"allocate\", \
                 and start a step in it",
            );
        }
        resources.tasks = Some(1);
    }
    if let (Some(begin), Some(deadline)) = (given.begin, resources.deadline)
        && begin >= deadline
    {
        return refuse("--begin is not before --deadline; correct one of them");
    }
    with_defaults(resources, config, warnings)
}

/// Returns the request with the change applied, as if it had been submitted that way.
pub fn revise(old: &Request, change: &JobChange, config: &Config) -> Result<Request, Problem> {
    let mut resources = Resources::from(change.applied_to(old));
    let removes_gpus = change.gpus.as_ref().is_some_and(|gpus| gpus.count == 0);
    if !old.gpu_options.is_empty() && !removes_gpus {
        resources.set_gpu_options(old.gpu_options.iter().chain(&change.gpus));
    }
    match change.constraint.as_deref() {
        None => {}
        Some("") => resources.constraint = None,
        Some(text) => resources.constraint = Some(text.parse().or_else(refuse)?),
    }
    resources.check_ranges()?;
    with_defaults(resources, config, &mut Vec::new())
}

fn with_defaults(
    mut resources: Resources,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<Request, Problem> {
    resources.fill_implied_counts()?;
    let memory = resources.memory;
    let mut request = Request::from(resources);
    request.partitions = partitions_or_default(request.partitions, config);
    request.gpus = request.gpus.filter(|gpus| gpus.count > 0);
    settle_gpu_share(&mut request, config, warnings)?;
    request.scratch_mib = request.scratch_mib.filter(|mib| *mib > 0);
    request.required_nodes = hostlist::in_order(request.required_nodes);
    request.excluded_nodes = hostlist::in_order(request.excluded_nodes);
    request.memory = match memory {
        Some(Memory::MibPerGpu(_)) if request.gpus.is_none() => {
            return refuse("--mem-per-gpu needs GPUs; ask for some, or use --mem");
        }
        Some(Memory::MibPerNode(0) | Memory::MibPerCpu(0) | Memory::MibPerGpu(0)) => {
            Memory::WholeNode
        }
        Some(memory) => memory,
        None => Memory::MibPerCpu(config.default_memory_mib_per_cpu),
    };
    if let (Some(min_s), Some(limit_s @ 1..)) = (request.time_min_s, request.time_limit_s)
        && min_s > limit_s
    {
        return refuse("--time-min is longer than --time; correct one of them");
    }
    if let (Some(nodes), Some(tasks)) = (request.nodes, request.tasks)
        && tasks < nodes.min
    {
        warnings.push(format!(
            "{} cannot use {} nodes, so the job gets {tasks}",
            count(tasks, "task"),
            nodes.min
        ));
        request.nodes = Some(NodeCount {
            min: tasks,
            max: tasks,
        });
    }
    Ok(request)
}

/// Checks a request for a part of a GPU. `--gpu-memory` gets a whole GPU if the job's partitions
/// share none.
fn settle_gpu_share(
    request: &mut Request,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    if request.shards.is_some() && config.nodes.iter().any(NodeConfig::has_generic_shards) {
        request.make_shards_generic();
    }
    if request.shards.is_some() {
        if request.gpus.is_some() {
            return refuse(
                "a job gets either whole GPUs or shards of one; ask for only one of them",
            );
        }
        if request.gres.keys().any(|kind| is_shard(kind)) {
            return refuse("a job can name only one model of GPU");
        }
    } else if request.shares_gpu() && !has_shared_gpus(&request.partitions, config) {
        request.gpus = Some(Gpus {
            count: 1,
            per: GpusPer::Node,
            model: None,
        });
        warnings
            .push("no GPU is shared here, so --gpu-memory gives the job a whole GPU".to_owned());
    }
    Ok(())
}

/// Returns whether a node of any of these partitions shares its GPUs.
fn has_shared_gpus(partitions: &[PartitionName], config: &Config) -> bool {
    let sharing = config.nodes.iter().filter(|node| node.gpu_shards > 0);
    let sharing: HashSet<_> = sharing.map(|node| &node.name).collect();
    partitions
        .iter()
        .filter_map(|name| config.partition(name))
        .flat_map(|partition| &partition.nodes)
        .any(|name| sharing.contains(name))
}

/// Applies the defaults of the job's first partition to what the submission has left open.
pub fn apply_partition_defaults(request: &mut Request, gives_memory: bool, config: &Config) {
    let first = request.partitions.first();
    let Some(partition) = first.and_then(|name| config.partition(name)) else {
        return;
    };
    let defaults = partition.defaults;
    let has_gpus = request.gpus.is_some();
    if has_gpus && request.cpus_per_task.is_none() {
        request.cpus_per_gpu = request.cpus_per_gpu.or(defaults.cpus_per_gpu);
    }

    let per_gpu = defaults.memory_mib_per_gpu.filter(|_| has_gpus);
    let per_cpu = defaults.memory_mib_per_cpu.map(Memory::MibPerCpu);
    if !gives_memory && let Some(memory) = per_gpu.map(Memory::MibPerGpu).or(per_cpu) {
        request.memory = memory;
    }
}

/// Removes repeated names. With no names, it returns the default partition.
fn partitions_or_default(given: Vec<PartitionName>, config: &Config) -> Vec<PartitionName> {
    let mut partitions = Vec::new();
    for name in given {
        if !partitions.contains(&name) {
            partitions.push(name);
        }
    }

    if partitions.is_empty() {
        let defaults = config
            .partitions
            .iter()
            .filter(|partition| partition.default);
        partitions.extend(defaults.map(|partition| partition.name.clone()));
    }
    partitions
}
