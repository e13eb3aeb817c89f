//! Refuses a job that could never run, naming the limit and what would fit.

use turno_model::config::PartitionState;
use turno_model::ids::{JobId, PartitionName};
use turno_model::limits::{LIVE_JOBS_MAX, LIVE_JOBS_PER_USER_MAX};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::request::{Amounts, Gpus, GpusPer, Memory, NodeShare, Request};
use turno_model::shards::kind_of_shards;
use turno_model::spec::Spec;
use turno_model::text::{self, count};
use turno_slurm::{gres, hostlist, values};

use super::eligibility::Topology;
use super::partition_rules::{self, Exclusion};
use super::placement;
use crate::jobs::LiveJobs;
use crate::jobs::dependencies::Dependencies;
use crate::nodes::node::Node;
use crate::nodes::partial_reservations::pool_of;
use crate::nodes::partitions::Partition;

/// Why a submission or an update is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// The job could never run.
    #[error("{0}")]
    NeverFits(String),
    /// The user or the cluster has too many live jobs.
    #[error("{0}")]
    QueueFull(String),
    /// The job depends on these jobs, which the cluster does not know. Try again after
    /// [`Cluster::load_results`](crate::Cluster::load_results).
    #[error("there is no job {} to depend on", .0[0])]
    NeedsResults(Vec<JobId>),
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NeverFits(cause) => ProblemKind::Refused.with_detail(cause),
            Refusal::QueueFull(cause) => ProblemKind::TooMany.with_detail(cause),
            Refusal::NeedsResults(_) => ProblemKind::Refused.with_detail(refusal),
        }
    }
}

/// Where a job could run.
pub struct Placement {
    pub partition: PartitionName,
    pub shares: Vec<NodeShare>,
}

/// Checks the limits on live jobs and the dependency of a new job, and then [`check_fits`].
pub fn check_new_job(
    topology: Topology,
    jobs: &LiveJobs,
    dependencies: &Dependencies,
    spec: &Spec,
) -> Result<Placement, Refusal> {
    let queue_full = |whose: &str, limit: usize| {
        let advice = "wait for some to end, or use an array, which counts once";
        Refusal::QueueFull(format!(
            "{whose} the limit of {limit} unfinished jobs; {advice}"
        ))
    };
    if jobs.ids_of(&spec.owner.name).len() >= LIVE_JOBS_PER_USER_MAX {
        return Err(queue_full("you have", LIVE_JOBS_PER_USER_MAX));
    }
    if jobs.count() >= LIVE_JOBS_MAX {
        return Err(queue_full("the queue has", LIVE_JOBS_MAX));
    }
    if let Some(dependency) = &spec.dependency {
        dependencies.evaluator(jobs).validate(dependency, None)?;
    }
    check_fits(topology, spec)
}

/// Returns where the job could run if the cluster were empty.
pub fn check_fits(topology: Topology, spec: &Spec) -> Result<Placement, Refusal> {
    check_names(topology, &spec.request)?;
    check_licenses(&topology.settings.licenses, &spec.request)?;

    let mut reasons = Vec::new();
    for partition in topology.partitions.requested(&spec.request) {
        match fit_on_empty(topology, partition, spec) {
            Ok(shares) => {
                return Ok(Placement {
                    partition: partition.config.name.clone(),
                    shares,
                });
            }
            Err(refusal) => reasons.push(refusal.to_string()),
        }
    }

    let mut message = reasons.join(". Also, ");
    let alternative = topology
        .partitions
        .iter()
        .filter(|partition| partition.config.state == PartitionState::Up)
        .find(|partition| fit_on_empty(topology, partition, spec).is_ok());
    if let Some(partition) = alternative {
        message += &format!(", or use --partition={}", partition.config.name);
    }
    Err(Refusal::NeverFits(message))
}

/// Checks that the partitions and nodes that the request names exist.
fn check_names(topology: Topology, request: &Request) -> Result<(), Refusal> {
    let partitions = topology.partitions;
    if let Some(name) = request
        .partitions
        .iter()
        .find(|name| partitions.named(name).is_none())
    {
        let known: Vec<&str> = partitions
            .iter()
            .map(|partition| &*partition.config.name)
            .collect();
        let guess = match text::closest(name, known.iter().copied()) {
            Some(closest) => format!("did you mean {closest}? "),
            None => String::new(),
        };
        return Err(Refusal::NeverFits(format!(
            "there is no partition {:?}; {guess}choose from {}",
            text::shorten(name, 80),
            known.join(", ")
        )));
    }

    let named_nodes = request.required_nodes.iter().chain(&request.excluded_nodes);
    if let Err(unknown) = topology.nodes.resolve(named_nodes) {
        return Err(Refusal::NeverFits(unknown.to_string()));
    }
    for name in request.mandatory_nodes() {
        if request.excluded_nodes.contains(name) {
            return Err(Refusal::NeverFits(format!(
                "{name} is in both --nodelist and --exclude; take it out of one"
            )));
        }
    }
    Ok(())
}

/// Checks that the cluster has the licences that the request names.
fn check_licenses(totals: &Amounts, request: &Request) -> Result<(), Refusal> {
    for (name, wanted) in &request.licenses {
        let shown = text::shorten(name, 80);
        let cause = match totals.get(name) {
            Some(total) if total >= wanted => continue,
            Some(total) => {
                format!(
                    "the cluster has {total} of the licence {shown}, and the job asks for {wanted}"
                )
            }
            None if totals.is_empty() => format!(
                "the cluster counts no licences; ask an admin to list {shown:?} under [licenses]"
            ),
            None => format!(
                "there is no licence {shown:?}; the cluster has {}",
                gres::list(totals)
            ),
        };
        return Err(Refusal::NeverFits(cause));
    }
    Ok(())
}

/// Returns how the job would be placed in one partition if that were empty.
pub fn fit_on_empty(
    topology: Topology,
    partition: &Partition,
    spec: &Spec,
) -> Result<Vec<NodeShare>, Refusal> {
    let config = &partition.config;
    let name = &config.name;
    let request = &spec.request;
    let user = spec.owner.uid;

    if let Some(exclusion) = partition_rules::exclusion(config, topology.settings, spec, request) {
        return Err(Refusal::NeverFits(exclusion.describe(config, spec)));
    }
    if let Some(backend) = &config.slurm
        && let Some(submit_node) = topology.nodes.named(&backend.submit_node)
        && !submit_node.serves(user)
    {
        return Err(Refusal::NeverFits(format!(
            "the worker that submits the pilots of {name} is not root, so they are only for its own user; ask an admin"
        )));
    }

    let reservation = spec.reservation.as_ref();
    let nodes = partition
        .potential_nodes(topology.nodes)
        .filter(|node| reservation.is_none_or(|name| topology.reservations.includes(name, node)));
    let suitable = nodes.clone().filter(|node| node.suits(spec, request));
    let partial = reservation
        .and_then(|name| topology.reservations.named(name))
        .filter(|reservation| reservation.is_partial());
    let offers = suitable.clone().map(|node| match partial {
        Some(reservation) => (node, pool_of(reservation, node, node.total)),
        None => (node, node.total),
    });
    let limited = partition_rules::within_node_limit(config, request);
    if let Some(shares) = placement::place(&limited, offers.clone()) {
        return Ok(shares);
    }

    let cause = if placement::place_on_empty(request, suitable).is_none() {
        explain_partition(partition, spec, nodes.collect())
    } else if let Some(max) = config.max_nodes
        && placement::place(request, offers.clone()).is_some()
    {
        Exclusion::NodeLimit { max }.describe(config, spec)
    } else {
        let largest = offers.map(|(_, pool)| pool).max_by_key(|pool| pool.cpus);
        let pool = largest.unwrap_or_default();
        format!(
            "the reservation {} has cpu={},mem={},gres/gpu={} on a node; ask for no more",
            reservation.map_or("", String::as_str),
            pool.cpus,
            values::memory(pool.memory_mib),
            pool.gpus.count_ones()
        )
    };
    Err(Refusal::NeverFits(cause))
}

/// Says why the job fits none of `nodes`, which are those of its reservation if it has one.
fn explain_partition(partition: &Partition, spec: &Spec, nodes: Vec<&Node>) -> String {
    let name = &partition.config.name;
    let scope = if let Some(reservation) = &spec.reservation {
        if nodes.is_empty() {
            return format!(
                "the reservation {reservation} has no node in {name}; leave out --reservation"
            );
        }
        format!("the reservation {reservation} in {name}")
    } else if partition.config.slurm.is_some() {
        if !spec.request.required_nodes.is_empty() {
            return format!("the nodes of {name} come and go; leave out --nodelist");
        }
        format!("a pilot of {name}")
    } else {
        name.to_string()
    };
    explain_nodes(&scope, spec, nodes)
}

/// Narrows the nodes by one requirement after another, and describes the first that leaves too few.
///
/// `scope` names these nodes in the message.
fn explain_nodes(scope: &str, spec: &Spec, mut nodes: Vec<&Node>) -> String {
    let request = &*spec.request;
    for name in request.mandatory_nodes() {
        if !nodes.iter().any(|node| node.name() == name) {
            let names = hostlist::fold(nodes.iter().map(|node| node.name()));
            return format!("{name} is not in {scope}; choose from {names}");
        }
    }

    nodes.retain(|node| node.serves(spec.owner.uid));
    if nodes.is_empty() {
        return format!(
            "the workers of {scope} are not root, so they run only their own user's jobs; ask an admin"
        );
    }

    if let Some(constraint) = &request.constraint
        && !nodes.iter().any(|node| node.has_features_for(request))
    {
        let advice = suggest_features(&nodes);
        return format!("no node in {scope} has the features {constraint}; {advice}");
    }
    nodes.retain(|node| node.has_features_for(request) && node.is_allowed_by_name(request));
    if nodes.is_empty() {
        return format!("--nodelist and --exclude leave no node of {scope}; change them");
    }

    if spec.task.is_contained() && nodes.iter().all(|node| node.cannot_contain()) {
        return format!(
            "no node in {scope} can contain a job; ask an admin to run `turno doctor` on the nodes"
        );
    }
    nodes.retain(|node| node.can_run(spec));
    if nodes.is_empty() {
        return format!(
            "the workers of {scope} are too old for contained jobs and images; ask an admin to \
             upgrade them"
        );
    }

    if !nodes.iter().any(|node| node.has_cpu_layout_for(request)) {
        return format!(
            "no node in {scope} has the sockets, cores and threads that the job asks for; \
             `sinfo -o '%N %z'` shows what they have"
        );
    }
    nodes.retain(|node| node.has_cpu_layout_for(request));
    if let Some(shortage) = explain_gres(scope, request, &nodes) {
        return shortage;
    }

    if let Some(shortage) = explain_gpu_size(scope, request, &nodes) {
        return shortage;
    }

    let needed = request.nodes_min();
    if needed > request.nodes_max() {
        let tasks = count(request.tasks_min(), "task");
        let allowed = count(request.nodes_max(), "node");
        return format!(
            "{tasks} at that --ntasks-per-node need {needed} nodes, but the job allows {allowed}; raise --nodes"
        );
    }
    if let Some(shortage) = explain_one_node(scope, request, &nodes) {
        return shortage;
    }

    nodes.retain(|node| placement::could_use(request, node, node.total));
    if nodes.len() < needed as usize {
        let have = count(nodes.len() as u64, "node");
        return format!(
            "{scope} has {have} that could take part and the job needs {needed}; ask for {have} or fewer"
        );
    }
    explain_totals(scope, request, &nodes)
}

fn suggest_features(nodes: &[&Node]) -> String {
    let mut features: Vec<&str> = nodes
        .iter()
        .flat_map(|node| &node.config.features)
        .map(String::as_str)
        .collect();
    if features.is_empty() {
        return "no node there has any features, so ask an admin which nodes suit the job"
            .to_owned();
    }
    features.sort_unstable();
    features.dedup();
    format!("choose from {}", features.join(", "))
}

/// Describes a generic resource of which no node has enough, if there is one.
fn explain_gres(scope: &str, request: &Request, nodes: &[&Node]) -> Option<String> {
    let mut largest = Amounts::new();
    for (kind, &amount) in nodes.iter().flat_map(|node| &node.config.gres) {
        let so_far = largest.entry(kind.clone()).or_default();
        *so_far = amount.max(*so_far);
    }
    let (wanted, amount) = request.gres.iter().find(|&(wanted, amount)| {
        let mut kinds = largest.iter();
        !kinds.any(|(kind, most)| gres::serves(kind, wanted) && most >= amount)
    })?;

    let asked = format!("{}:{}", text::shorten(wanted, 80), gres::amount(*amount));
    Some(if largest.is_empty() {
        format!("no node in {scope} has {asked}; ask an admin to list it under `gres` in [[node]]")
    } else {
        format!(
            "no node in {scope} has {asked}; the most is {}",
            gres::list(&largest)
        )
    })
}

/// Describes why no GPU has the shards or the memory that the job asks for, if that is so.
fn explain_gpu_size(scope: &str, request: &Request, nodes: &[&Node]) -> Option<String> {
    let is_shared = request.shares_gpu();
    if !is_shared && request.gpu_memory_mib.is_none() {
        return None;
    }
    let mut gpus = Vec::new();
    for &node in nodes {
        for gpu in 0..node.config.gpus.len() {
            if !is_shared || node.config.shards_of(gpu) > 0 {
                gpus.push((node, gpu));
            }
        }
    }
    let Some(&(first_node, first_gpu)) = gpus.first() else {
        return is_shared.then(|| {
            format!(
                "the job can use no node in {scope} that shares its GPUs; ask for a whole GPU with \
                 --gpus=1, or ask an admin to set gpu_shards in [[node]]"
            )
        });
    };

    let model = request.gpu_model();
    gpus.retain(|(node, gpu)| node.gpus_of_model(model) >> gpu & 1 == 1);
    if is_shared && gpus.is_empty() {
        let model = text::shorten(model?, 80);
        let gres = kind_of_shards(&first_node.config.gpus[first_gpu]) + ":1";
        return Some(format!(
            "{scope} has no shared GPU of the model {model}; ask for --gres={gres}"
        ));
    }

    let shards_max = gpus.iter().map(|(node, _)| node.config.gpu_shards).max()?;
    if let Some(shards) = &request.shards
        && shards.count > shards_max.into()
    {
        return Some(format!(
            "a job's shards lie on one GPU of each node, and no GPU in {scope} has more than \
             {shards_max}; ask for fewer, or for whole GPUs with --gpus"
        ));
    }

    let sizes = gpus.iter().map(|(node, gpu)| node.gpu_memory_mib(*gpu));
    let mib_max = sizes.map(|mib| mib.unwrap_or(u64::MAX)).max()?;
    let asked = values::memory(request.gpu_memory_mib.filter(|mib| *mib > mib_max)?);
    let max = values::memory(mib_max);
    Some(if is_shared {
        format!(
            "no shared GPU in {scope} has {asked} of memory; ask for --gpu-memory={max} or less, \
             or for whole GPUs with --gpus"
        )
    } else {
        format!("no GPU in {scope} has {asked} of memory; ask for --gpu-memory={max} or less")
    })
}

/// Describes why the tasks on one node do not fit its cores or sockets, if that is so on all nodes.
fn explain_cpu_layout(
    scope: &str,
    request: &Request,
    nodes: &[&Node],
    tasks: u32,
) -> Option<String> {
    let gpus = placement::gpus_needed(request, tasks);
    let has_cores =
        |node: &&Node| placement::cpus_held(request, node, tasks, gpus).held <= node.config.cpus;
    let layouts = nodes.iter().filter_map(|node| node.cpu_layout());
    if !nodes.iter().any(has_cores) {
        let cores = layouts.map(|layout| layout.sockets * layout.cores_per_socket);
        let cores = count(cores.max()?, "core");
        return Some(format!(
            "the job takes whole cores, because of --hint, --threads-per-core or \
             --ntasks-per-core, and needs more on a node than the {cores} of any in {scope}; ask \
             for fewer on each node"
        ));
    }

    let needed = tasks.div_ceil(request.tasks_per_socket?);
    let sockets = layouts.map(|layout| layout.sockets).max()?;
    (needed > sockets).then(|| {
        format!(
            "{} at that --ntasks-per-socket need {needed} sockets, and no node in {scope} has \
             more than {sockets}; ask for more nodes",
            count(tasks, "task")
        )
    })
}

/// Describes what the job needs on each node and no node has, if there is such a thing.
fn explain_one_node(scope: &str, request: &Request, nodes: &[&Node]) -> Option<String> {
    let tasks = match request.tasks {
        Some(tasks) => tasks.div_ceil(request.nodes_max()),
        None => request.tasks_per_node.unwrap_or(1),
    };
    let gpus = placement::gpus_needed(request, tasks);
    let gpus_max = nodes
        .iter()
        .map(|node| node.gpus_for(request).count_ones())
        .max()?;
    if gpus > gpus_max {
        return Some(explain_gpus(scope, request, nodes, gpus, gpus_max));
    }

    let cpus = placement::cpus_needed(request, tasks, gpus);
    let cpus_max = nodes.iter().map(|node| node.config.cpus).max()?;
    if cpus > cpus_max {
        return Some(format!(
            "no node in {scope} has {cpus} CPUs; ask for {cpus_max} or fewer on each node"
        ));
    }

    if let Some(shortage) = explain_cpu_layout(scope, request, nodes, tasks) {
        return Some(shortage);
    }

    let scratch_mib_max = nodes.iter().map(|node| node.total.scratch_mib).max()?;
    if let Some(scratch_mib) = request.scratch_mib
        && scratch_mib > scratch_mib_max
    {
        let asked = values::memory(scratch_mib);
        let max = values::memory(scratch_mib_max);
        return Some(format!(
            "no node in {scope} has {asked} of scratch space; ask for less than --tmp={max}"
        ));
    }

    let memory_mib = placement::memory_mib_needed(request, cpus, gpus)?;
    let memory_mib_max = nodes
        .iter()
        .filter(|node| node.config.cpus >= cpus)
        .map(|node| node.config.memory_mib)
        .max()?;
    if memory_mib <= memory_mib_max {
        return None;
    }
    let breakdown = match request.memory {
        Memory::MibPerCpu(each) if cpus > 1 => {
            format!(" ({cpus} CPUs with {} each)", values::memory(each))
        }
        _ => String::new(),
    };
    let asked = values::memory(memory_mib);
    let max = values::memory(memory_mib_max);
    Some(format!(
        "no node in {scope} has {asked} of memory{breakdown}; ask for --mem={max} or less"
    ))
}

/// Describes that the job needs `needed` GPUs on a node, where the best node has `max`.
fn explain_gpus(scope: &str, request: &Request, nodes: &[&Node], needed: u32, max: u32) -> String {
    let Some(other_model) = nodes.iter().find_map(|node| node.config.gpus.first()) else {
        return format!("{scope} has no GPUs; find some with `sinfo --gpus`");
    };
    if max == 0
        && let Some(model) = request.gpus.as_ref().and_then(|gpus| gpus.model.as_ref())
    {
        let gres = values::gres(std::slice::from_ref(other_model));
        if model.parse::<f64>().is_ok_and(|count| count.fract() > 0.0) {
            return format!(
                "{model} is no whole number of GPUs; for a part of one, give --gpu-memory"
            );
        }
        return format!("{scope} has no GPU of the model {model}; ask for --gres={gres}");
    }
    let needed = count(needed, "GPU");
    format!("no node in {scope} has {needed}; ask for {max} or fewer on each node")
}

/// Describes which of the job's totals is more than the nodes have together.
fn explain_totals(scope: &str, request: &Request, nodes: &[&Node]) -> String {
    let fits =
        |smaller: Request| placement::place_on_empty(&smaller, nodes.iter().copied()).is_some();

    if let Some(gpus) = &request.gpus
        && gpus.per == GpusPer::Job
    {
        let min = request.nodes_min();
        if gpus.count < min {
            return format!(
                "each node needs one of the job's GPUs; ask for --gpus={min} or fewer nodes"
            );
        }
        let with_gpus = |count| Request {
            gpus: Some(Gpus {
                count,
                ..gpus.clone()
            }),
            ..request.clone()
        };
        let max = placement::largest_fitting(min - 1, gpus.count, |count| fits(with_gpus(count)));
        if max >= min {
            let asked = count(gpus.count, "GPU");
            return format!("{scope} cannot give this job {asked}; ask for --gpus={max} or fewer");
        }
    }

    if let Some(tasks) = request.tasks {
        let min = request.nodes.map_or(1, |nodes| nodes.min);
        let with_tasks = |tasks| Request {
            tasks: Some(tasks),
            ..request.clone()
        };
        let max = placement::largest_fitting(min - 1, tasks, |tasks| fits(with_tasks(tasks)));
        if max >= min {
            let asked = count(tasks, "task");
            return format!(
                "{scope} cannot hold {asked} of this size; ask for --ntasks={max} or fewer"
            );
        }
    }
    format!("no set of nodes in {scope} has all that the job asks for; compare it with `sinfo -Nl`")
}
