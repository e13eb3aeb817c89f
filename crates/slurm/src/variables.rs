//! The `SLURM_*` environment variables that describe a job and its allocation.

use turno_model::bytes::ByteString;
use turno_model::environment::{Environment, Variables};
use turno_model::ids::StepId;
use turno_model::job::{Job, Running};
use turno_model::request::{GpusPer, Memory, NodeShare, Request};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::spec::{Program, Spec};
use turno_model::step::StepShare;

use crate::{distribution, gpu_share_variables, hostlist, values};

/// The variable that records what turno set the [`JOB_AND_OPTION_VARIABLES`] to, as `NAME=VALUE`
/// words without `SLURM_`.
const ORIGINAL_VALUES: &str = "TURNO_JOB_VARIABLES";

/// The variables that describe a job and that also set options of `srun`, without `SLURM_`.
const JOB_AND_OPTION_VARIABLES: [&str; 17] = [
    "CPUS_PER_GPU",
    "DISTRIBUTION",
    "GPUS",
    "GPUS_PER_NODE",
    "GPUS_PER_TASK",
    "GPU_BIND",
    "JOB_NUM_NODES",
    "MEM_PER_CPU",
    "MEM_PER_GPU",
    "MEM_PER_NODE",
    "NTASKS",
    "NTASKS_PER_CORE",
    "NTASKS_PER_GPU",
    "NTASKS_PER_NODE",
    "NTASKS_PER_SOCKET",
    "OVERCOMMIT",
    "THREADS_PER_CORE",
];

/// Returns whether a variable only describes the job that this process is in, and so is no option
/// for `srun`. The head knows the job, so only a value that the job's script has changed counts.
pub(crate) fn is_from_job(variables: &Variables, name: &str) -> bool {
    let Some(suffix) = name.strip_prefix("SLURM_") else {
        return false;
    };
    if variables.get("SLURM_JOB_ID").is_none_or(|id| id.is_empty()) {
        return false;
    }
    if ["JOB_NAME", "NNODES", "NPROCS", "GRES"].contains(&suffix) {
        return true;
    }
    if suffix == "CPU_BIND" {
        return describes_cpu_binding(variables);
    }
    if !JOB_AND_OPTION_VARIABLES.contains(&suffix) {
        return false;
    }
    let (Some(originals), Some(value)) = (variables.get(ORIGINAL_VALUES), variables.get(name))
    else {
        return true;
    };
    let word = ByteString::from(format!("{suffix}={value}"));
    originals
        .split(|&byte| byte == b' ')
        .any(|original| *original == *word)
}

/// Returns whether `SLURM_CPU_BIND` is as a launcher has set it, from its three parts.
fn describes_cpu_binding(variables: &Variables) -> bool {
    let part = |suffix: &str| {
        let value = variables.get(&format!("SLURM_CPU_BIND{suffix}"));
        value.map(ToString::to_string).unwrap_or_default()
    };
    part("") == format!("{},{}{}", part("_VERBOSE"), part("_TYPE"), part("_LIST"))
}

/// Records the values of the [`JOB_AND_OPTION_VARIABLES`] among those from byte `start` on.
fn record_original_values(environment: &mut Environment, start: usize) {
    let added = Environment(environment.0[start..].into());
    let mut words = Vec::new();
    for (name, value) in added.iter() {
        if let Some(suffix) = name.strip_prefix(b"SLURM_")
            && JOB_AND_OPTION_VARIABLES
                .iter()
                .any(|known| known.as_bytes() == suffix)
        {
            // Only the last value of a name is in force.
            words.retain(|(other, _)| *other != suffix);
            words.push((suffix, [suffix, b"=", value].concat()));
        }
    }
    let words: Vec<_> = words.into_iter().map(|(_, word)| word).collect();
    environment.push(ORIGINAL_VALUES, &words.join(&b' '));
}

/// The longest value that is put into a variable. Linux refuses to start a program with a longer
/// one than 128 KiB.
const VALUE_BYTES_MAX: usize = 64 * 1024;

/// The name of an Open MPI component that does not exist. On a node without libpmix, requiring it
/// stops each rank, which would otherwise run alone as a world of size 1.
pub const NO_PMIX: &str = "turno_found_no_libpmix_on_this_node";

/// Removes the variables that describe the job from which a new job is submitted. The new job must
/// not take its parent's array index, memory or GPUs for its own.
pub fn forget_parent_job(variables: &mut Variables) {
    if variables.contains_key("SLURM_JOB_GPUS") {
        variables.remove("CUDA_VISIBLE_DEVICES");
    }
    gpu_share_variables::forget(variables);

    // TMPDIR is kept only if the job's script has changed it, since its steps then need it.
    let script_changed_tmpdir = variables
        .get("SLURM_TMPDIR")
        .is_some_and(|original| variables.get("TMPDIR") != Some(original));
    if !script_changed_tmpdir {
        variables.remove("TMPDIR");
    }

    // A user may export these for the `srun` commands of a new job, but the values that a parent
    // job was given are not meant for it.
    let mut inherited: Vec<_> = ["CPU_BIND", "DISTRIBUTION", "GPU_BIND", "THREADS_PER_CORE"]
        .map(|suffix| format!("SLURM_{suffix}"))
        .into();
    inherited.retain(|name| is_from_job(variables, name));
    if variables.contains_key("SLURM_STEP_ID") {
        variables.remove("SLURM_UMASK");
    }
    variables.retain(|name, value| {
        !describes_a_job(name) && !inherited.contains(name) && &value[..] != NO_PMIX.as_bytes()
    });
}

fn describes_a_job(name: &str) -> bool {
    const PREFIXES: [&str; 14] = [
        "JOB",
        "ARRAY_",
        "STEP",
        "MEM_PER_",
        "CPUS_",
        "GPUS",
        "NTASKS",
        "TASKS_",
        "SUBMIT_",
        "NODE",
        "PROCID",
        "LOCALID",
        "CPU_BIND_",
        "TOPOLOGY_",
    ];
    const NAMES: [&str; 10] = [
        "TASK_PID",
        "X11",
        "OPEN_MODE",
        "TMPDIR",
        "NNODES",
        "NPROCS",
        "GTIDS",
        "RESTART_COUNT",
        "CLUSTER_NAME",
        "OVERCOMMIT",
    ];

    if let Some(rest) = name.strip_prefix("SLURM_") {
        return NAMES.contains(&rest) || PREFIXES.iter().any(|prefix| rest.starts_with(prefix));
    }
    let describes_a_rank = ["PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID"].contains(&name)
        || (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_"));
    describes_a_rank || name == "SLURMD_NODENAME" || name == ORIGINAL_VALUES
}

/// Formats one count for each node, with repeats folded: `4(x2),1`.
fn per_node(counts: impl Iterator<Item = u32>) -> String {
    let counts: Vec<_> = counts.collect();
    let folded = counts.chunk_by(|a, b| a == b).map(|same| match same.len() {
        1 => same[0].to_string(),
        repeats => format!("{}(x{repeats})", same[0]),
    });
    folded.collect::<Vec<_>>().join(",")
}

/// Appends variables to an environment, in which the last value of a name wins.
struct Writer<'a>(&'a mut Environment);

impl Writer<'_> {
    fn set(&mut self, name: &str, value: impl ToString) {
        self.set_all(&[name], value);
    }

    fn set_all(&mut self, names: &[&str], value: impl ToString) {
        let value = value.to_string();
        for name in names {
            self.0.push(name, value.as_bytes());
        }
    }

    fn set_if_some(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }
}

/// Adds the variables for one step of a job on one node. `node` is an index into the job's nodes.
///
/// With `preserves_counts`, a step's variables keep the job's numbers of tasks and nodes.
pub fn add_for_step(
    environment: &mut Environment,
    cluster: &str,
    (job, running): (&Job, &Running),
    node: u32,
    step: StepId,
    preserves_counts: bool,
) {
    let start = environment.0.len();
    let spec = &job.spec;
    let allocation = &running.allocation;
    let shares = &allocation.shares;
    let local_share = &shares[node as usize];
    // The command of `salloc` runs on none of the job's nodes.
    let is_on_node = step != StepId::Main || spec.task.program != Program::Nothing;

    environment.push("SLURM_SUBMIT_DIR", &spec.submit_dir);
    let env = &mut Writer(environment);
    add_job(env, job, running);
    if is_on_node {
        env.set("SLURM_CPUS_ON_NODE", local_share.cpus);
        env.set_all(
            &[
                "SLURM_PROCID",
                "SLURM_LOCALID",
                "SLURM_NODEID",
                "SLURM_GTIDS",
            ],
            0,
        );
        env.set_all(
            &["SLURMD_NODENAME", "SLURM_TOPOLOGY_ADDR"],
            &local_share.node,
        );
        env.set("SLURM_TOPOLOGY_ADDR_PATTERN", "node");
        env.set("SLURM_PRIO_PROCESS", 0);
    }
    env.set("SLURM_CLUSTER_NAME", cluster);
    env.set("SLURM_SUBMIT_HOST", &*spec.submit_host);
    if let Some(seconds) = allocation.time_limit_s {
        let start = allocation.started.as_second();
        env.set("SLURM_JOB_END_TIME", start.saturating_add_unsigned(seconds));
    }
    add_request(env, job, shares, local_share);
    add_step_defaults(env, spec);
    add_array(env, job);
    if step != StepId::Main || spec.task.is_first_step() {
        env.set("SLURM_UMASK", format!("{:04o}", spec.task.umask));
    }

    if let Some(record) = running.step_record(step) {
        env.set_if_some("SLURM_CPUS_PER_TASK", record.cpus_per_task);
        add_step(env, record.number, &record.layout, shares, node);
        if preserves_counts {
            env.set("SLURM_NNODES", shares.len());
            add_task_count(env, &spec.request, shares);
        }
    } else if spec.task.is_first_step() {
        let single_task = StepShare {
            node,
            tasks: 1,
            cpus: 0,
            gpus: None,
            cpu_slots: Vec::new(),
        };
        add_step(env, 0, &[single_task], shares, node);
    } else if is_on_node {
        add_batch_script(env, job);
    }
    if is_on_node && let Some(share) = local_share.gpu_share {
        gpu_share_variables::add(environment, share);
    }
    record_original_values(environment, start);
}

/// Returns how many tasks the job offers on a node. Without a task count, that is as many as its
/// CPUs hold, which is how `mpirun` learns how many ranks to start.
fn task_slots(request: &Request, share: &NodeShare) -> u32 {
    if request.has_task_count() {
        return share.tasks;
    }
    let by_cpus = share.usable_cpus() / request.cpus_per_task.unwrap_or(1);
    by_cpus.min(share.tasks_max.unwrap_or(u32::MAX)).max(1)
}

fn add_task_count(env: &mut Writer, request: &Request, shares: &[NodeShare]) {
    if request.has_task_count() {
        let tasks: u32 = shares.iter().map(|share| share.tasks).sum();
        env.set_all(&["SLURM_NTASKS", "SLURM_NPROCS"], tasks);
    }
}

fn add_step_defaults(env: &mut Writer, spec: &Spec) {
    let defaults = spec.step_defaults.as_deref();
    let socket_order = defaults.and_then(|defaults| defaults.socket_order);
    let gpu_bind = defaults.and_then(|defaults| defaults.gpu_bind.as_ref());
    env.set_if_some(
        "SLURM_DISTRIBUTION",
        distribution::name(spec.plane, socket_order),
    );
    if spec.plane > 1 {
        env.set("SLURM_DIST_PLANESIZE", spec.plane);
    }
    env.set_if_some("SLURM_GPU_BIND", gpu_bind);
}

/// Formats positions in a node's list of GPUs as `0,2`.
fn gpu_list(positions: impl Iterator<Item = u32>) -> String {
    let positions: Vec<_> = positions.map(|position| position.to_string()).collect();
    positions.join(",")
}

fn add_job(env: &mut Writer, job: &Job, running: &Running) {
    let spec = &job.spec;
    let allocation = &running.allocation;
    let shares = &allocation.shares;
    let node_list = hostlist::fold(shares.iter().map(|share| &share.node));
    let cpus_per_node = per_node(shares.iter().map(NodeShare::usable_cpus));
    let tasks_per_node = per_node(shares.iter().map(|share| task_slots(&spec.request, share)));

    env.set_all(&["SLURM_JOB_ID", "SLURM_JOBID"], job.id);
    env.set("SLURM_JOB_NAME", &spec.name);
    env.set("SLURM_JOB_USER", &spec.owner.name);
    env.set("SLURM_JOB_UID", spec.owner.uid);
    env.set("SLURM_JOB_PARTITION", &allocation.partition);
    env.set_all(&["SLURM_JOB_NODELIST", "SLURM_NODELIST"], node_list);
    env.set_all(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], shares.len());
    env.set("SLURM_JOB_CPUS_PER_NODE", cpus_per_node);
    env.set("SLURM_JOB_START_TIME", allocation.started.as_second());
    env.set("SLURM_TASKS_PER_NODE", tasks_per_node);
    // OpenHPC's prun chooses its launcher by this variable.
    env.set("RM", "slurm");
}

fn add_request(env: &mut Writer, job: &Job, shares: &[NodeShare], local_share: &NodeShare) {
    let spec = &job.spec;
    let request = &spec.request;

    add_task_count(env, request, shares);
    env.set_if_some("SLURM_NTASKS_PER_NODE", request.tasks_per_node);
    env.set_if_some("SLURM_NTASKS_PER_CORE", request.tasks_per_core);
    env.set_if_some("SLURM_NTASKS_PER_SOCKET", request.tasks_per_socket);
    env.set_if_some("SLURM_NTASKS_PER_GPU", request.tasks_per_gpu);
    env.set_if_some("SLURM_THREADS_PER_CORE", request.threads_per_core);
    if request.overcommit {
        env.set("SLURM_OVERCOMMIT", 1);
    }
    env.set_if_some("SLURM_CPUS_PER_TASK", request.cpus_per_task);
    env.set_if_some("SLURM_CPUS_PER_GPU", request.cpus_per_gpu);
    if job.restarts() > 0 {
        env.set("SLURM_RESTART_COUNT", job.restarts());
    }
    match request.memory {
        Memory::MibPerCpu(mib) => env.set("SLURM_MEM_PER_CPU", mib),
        Memory::MibPerGpu(mib) => env.set("SLURM_MEM_PER_GPU", mib),
        Memory::MibPerNode(_) | Memory::WholeNode => {
            env.set("SLURM_MEM_PER_NODE", local_share.memory_mib)
        }
    }

    env.set("SLURM_JOB_QOS", spec.qos.as_deref().unwrap_or(DEFAULT_QOS));
    env.set_if_some("SLURM_JOB_ACCOUNT", job.account());
    env.set_if_some("SLURM_JOB_RESERVATION", spec.reservation.as_ref());
    // A variable's size is limited, and a job may depend on thousands of others.
    let dependency = spec.dependency.as_ref().map(ToString::to_string);
    env.set_if_some(
        "SLURM_JOB_DEPENDENCY",
        dependency.filter(|text| text.len() < VALUE_BYTES_MAX),
    );

    for gpus in request.gpu_options.iter().chain(&request.gpus) {
        let name = match gpus.per {
            GpusPer::Job => "SLURM_GPUS",
            GpusPer::Node => "SLURM_GPUS_PER_NODE",
            GpusPer::Task => "SLURM_GPUS_PER_TASK",
        };
        env.set(name, values::gpus(gpus));
    }
    if !local_share.gpus.is_empty() {
        env.set("SLURM_GPUS_ON_NODE", local_share.gpus.len());
        env.set("SLURM_JOB_GPUS", gpu_list(local_share.gpus.iter().copied()));
    }
}

fn add_array(env: &mut Writer, job: &Job) {
    let (Some(array), Some(index)) = (&job.spec.array, job.array_index()) else {
        return;
    };
    let indices = &array.indices;
    env.set("SLURM_ARRAY_JOB_ID", job.spec.id);
    env.set("SLURM_ARRAY_TASK_ID", index);
    env.set("SLURM_ARRAY_TASK_COUNT", indices.len());
    env.set("SLURM_ARRAY_TASK_MIN", indices.first().unwrap_or(index));
    env.set("SLURM_ARRAY_TASK_MAX", indices.last().unwrap_or(index));
    env.set("SLURM_ARRAY_TASK_STEP", indices.step());
}

fn add_batch_script(env: &mut Writer, job: &Job) {
    // The script's `srun` commands inherit the open mode, since they may write to the same files.
    let streams = &job.spec.task.streams;
    if streams.append {
        env.set("SLURM_OPEN_MODE", "a");
    }
    if streams.truncate {
        env.set("SLURM_OPEN_MODE", "t");
    }
    env.set("ENVIRONMENT", "BATCH");
}

/// Adds the CPUs and GPUs that a step has on this node.
fn add_step_resources(env: &mut Writer, part: &StepShare, share: &NodeShare) {
    if !part.cpu_slots.is_empty() {
        env.set("SLURM_CPUS_ON_NODE", part.cpus);
    }
    let gpus = match &part.gpus {
        Some(chosen) => chosen.iter().map(|&gpu| share.gpus[gpu as usize]).collect(),
        None => share.gpus.clone(),
    };
    if !share.gpus.is_empty() {
        env.set("SLURM_GPUS_ON_NODE", gpus.len());
        env.set("SLURM_STEP_GPUS", gpu_list(gpus.into_iter()));
    }
}

fn add_step(env: &mut Writer, number: u32, layout: &[StepShare], shares: &[NodeShare], node: u32) {
    let node_list = hostlist::fold(layout.iter().map(|part| &shares[part.node as usize].node));
    let index_in_step = layout.iter().take_while(|part| part.node != node).count();
    let tasks: u32 = layout.iter().map(|part| part.tasks).sum();
    let tasks_per_node = per_node(layout.iter().map(|part| part.tasks));

    add_step_resources(env, &layout[index_in_step], &shares[node as usize]);
    env.set_all(&["SLURM_STEP_ID", "SLURM_STEPID"], number);
    env.set("SLURM_STEP_NODELIST", node_list);
    env.set("SLURM_NODEID", index_in_step);
    env.set_all(&["SLURM_NNODES", "SLURM_STEP_NUM_NODES"], layout.len());
    env.set_all(
        &["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"],
        tasks,
    );
    env.set_all(
        &["SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"],
        tasks_per_node,
    );
}
