//! The `Key=value` records that `scontrol show` prints. Each function returns one record's lines.
//!
//! A value that may contain spaces comes last on its line, because that is how tools find its end.

use turno_model::config::{JobDefaults, PartitionAccess, PartitionConfig};
use turno_model::limits::{ARRAY_SIZE_MAX, LIVE_JOBS_MAX, RECENT_JOB_AGE_S};
use turno_model::request::{Amounts, GpusPer};
use turno_model::reservation::Reservation;
use turno_model::scheduling::{Billing, DEFAULT_QOS};
use turno_model::shards::kind_of_shards;
use turno_model::text;
use turno_model::view::{ClusterView, JobDetails, JobView, NodeView, Runtime};

use crate::context::{Context, Units};
use crate::sacct::Row;
use crate::time::Clock;
use crate::{gres, hostlist, sinfo, squeue, time, values};

/// Joins a record's lines. `one_line` is for `--oneliner`.
pub fn render(lines: &[String], one_line: bool) -> String {
    let lines: Vec<_> = lines.iter().map(|line| text::printable(line)).collect();
    if one_line {
        lines.join(" ") + "\n"
    } else {
        lines.join("\n   ") + "\n\n"
    }
}

/// Returns a job's record. With the cluster's `nodes`, it also has the lines of `--details`.
pub fn job(job: &JobView, context: &Context, nodes: Option<&[NodeView]>) -> Vec<String> {
    let mut lines = job_status(job, context);
    lines.extend(job_times(job, &context.clock));
    lines.extend(job_placement(job));
    lines.extend(job_resources(job));
    if let Some(nodes) = nodes
        && !job.shares.is_empty()
    {
        lines.extend(job_shares(job, nodes));
    }
    if let Some(user) = &job.cancelled_by {
        lines.push(format!("CancelledBy={user}"));
    }
    if let Some(details) = &job.details {
        lines.extend(job_details(job, details));
    }
    lines
}

/// Returns the lines that `--details` adds: what the job holds on each node. Only a node knows which
/// of its CPUs those are.
fn job_shares(job: &JobView, nodes: &[NodeView]) -> Vec<String> {
    let mut all_models = Vec::new();
    let mut shards = 0;
    let mut lines = Vec::new();
    for share in &job.shares {
        let node = nodes.iter().find(|node| node.config.name == share.node);
        let model_at = |position: u32| node?.config.gpus.get(position as usize).cloned();
        let models = share
            .whole_gpus()
            .iter()
            .map(|&position| model_at(position));
        let models: Vec<_> = models.map(Option::unwrap_or_default).collect();

        let mut items = Vec::new();
        for same in share
            .whole_gpus()
            .chunk_by(|&a, &b| model_at(a) == model_at(b))
        {
            let kind = values::gres(&vec![model_at(same[0]).unwrap_or_default(); same.len()]);
            items.push(format!("{kind}(IDX:{})", sinfo::fields::ranges(same)));
        }
        if let (Some(part), Some(&gpu)) = (share.gpu_share, share.gpus.first()) {
            let kind = kind_of_shards(&model_at(gpu).unwrap_or_default());
            items.push(format!("{kind}:{}(IDX:{gpu})", part.shards));
            shards += part.shards;
        }
        if !share.gres.is_empty() {
            items.push(gres::list(&share.gres));
        }
        lines.push(format!(
            "  Nodes={} CPU_IDs=N/A Mem={} GRES={}",
            share.node,
            share.memory_mib,
            items.join(",")
        ));
        all_models.extend(models);
    }

    all_models.sort();
    let total = match shards {
        0 => values::gres(&all_models),
        shards => format!("shard:{shards}"),
    };
    lines.insert(0, format!("JOB_GRES={total}"));
    lines
}

fn job_status(job: &JobView, context: &Context) -> Vec<String> {
    let mut ids = format!("JobId={}", job.id);
    if let (Some(array), Some(tasks)) = (&job.array, squeue::array_tasks(job, context)) {
        ids += &format!(" ArrayJobId={} ArrayTaskId={tasks}", array.id);
        if let Some(limit) = array.running_max {
            ids += &format!(" ArrayTaskThrottle={limit}");
        }
    }
    let runtime = if job.runtime == Runtime::Wasi {
        "wasi"
    } else if job.contained {
        "contained"
    } else {
        "native"
    };
    let group = context.owner(job).map_or(String::new(), |owner| {
        format!(" GroupId={}({})", owner.group, owner.gid)
    });

    vec![
        format!("{ids} JobName={}", job.name),
        format!("UserId={}({}){group}", job.user, job.uid),
        format!(
            "Priority={} Nice={} Account={} QOS={}",
            job.priority().unwrap_or(0),
            job.nice,
            job.account.as_deref().unwrap_or("(null)"),
            job.qos.as_deref().unwrap_or(DEFAULT_QOS)
        ),
        format!(
            "JobState={} Reason={} Dependency={}",
            job.state.as_str(),
            squeue::reason(job),
            squeue::dependency(job)
        ),
        format!(
            "Requeue={} Restarts={} BatchFlag={} Runtime={runtime} ExitCode={}",
            u8::from(job.requeue),
            job.restarts,
            u8::from(!job.attached),
            squeue::exit_code(job)
        ),
        format!("DerivedExitCode={}", squeue::derived_exit_code(job)),
    ]
}

fn job_times(job: &JobView, clock: &Clock) -> [String; 4] {
    let date = |moment: Option<_>| moment.map_or("Unknown".to_owned(), |at| clock.date(at));
    let limit = job.time_limit_s.map_or("UNLIMITED".into(), time::long);
    let submitted = clock.date(job.submitted);
    let start = date(squeue::start(job));
    let end = date(squeue::end(job));
    let time_min = job.request.time_min_s.map_or("N/A".into(), time::long);
    let deadline = job
        .request
        .deadline
        .map_or("N/A".into(), |at| clock.date(at));
    let suspension = match job.suspended_since {
        Some(since) => format!(
            "SuspendTime={} SecsPreSuspend={}",
            clock.date(since),
            job.elapsed_s
        ),
        None => "SuspendTime=None SecsPreSuspend=0".to_owned(),
    };
    [
        format!(
            "RunTime={} TimeLimit={limit} TimeMin={time_min}",
            time::long(job.elapsed_s)
        ),
        format!("SubmitTime={submitted} EligibleTime={}", date(job.eligible)),
        format!("StartTime={start} EndTime={end} Deadline={deadline}"),
        suspension,
    ]
}

fn job_placement(job: &JobView) -> Vec<String> {
    let required = values::or_null(hostlist::fold(&job.request.required_nodes));
    let excluded = values::or_null(hostlist::fold(&job.request.excluded_nodes));
    let mut lines = vec![
        format!("Partition={}", squeue::partitions(job)),
        format!("ReqNodeList={required} ExcNodeList={excluded}"),
        format!("NodeList={}", hostlist::fold(job.nodes())),
    ];
    if job.estimate.is_some() {
        lines.push(format!("SchedNodeList={}", squeue::planned_nodes(job)));
    }
    if let Some(name) = &job.reservation {
        lines.push(format!("Reservation={name}"));
    }
    if let Some(node) = job.nodes().next() {
        lines.push(format!("BatchHost={node}"));
    }
    lines
}

fn job_resources(job: &JobView) -> Vec<String> {
    let request = &job.request;
    let size = job.size();
    let cpus_per_task = request.cpus_per_task.unwrap_or(1);
    let cpus_per_node = squeue::cpus_per_node_min(job);
    let (memory_key, memory) = values::memory_setting(request.memory, Units::Usual);
    let scratch = request.scratch_mib.map_or("0".into(), values::memory);
    let features = squeue::features(job);
    let oversubscribe = squeue::oversubscribe(job);
    let cores = squeue::count_or_any(request.cores_per_socket);
    let threads = squeue::count_or_any(request.threads_per_core);
    let licenses = squeue::licenses(job);

    let mut lines = vec![
        format!(
            "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={cpus_per_task} ReqB:S:C:T=0:0:{cores}:{threads}",
            size.nodes, size.cpus, size.tasks
        ),
        format!("TRES={}", squeue::resources(job)),
        format!(
            "Socks/Node={} NtasksPerN:B:S:C={}:0:{}:{}",
            squeue::count_or_any(request.sockets_per_node),
            request.tasks_per_node.unwrap_or(0),
            squeue::count_or_any(request.tasks_per_socket),
            squeue::count_or_any(request.tasks_per_core)
        ),
        format!("MinCPUsNode={cpus_per_node} {memory_key}={memory} MinTmpDiskNode={scratch}"),
        format!("Features={features} OverSubscribe={oversubscribe} Licenses={licenses}"),
    ];
    if let Some(preference) = squeue::preference(job) {
        lines.push(format!("Prefer={preference}"));
    }
    for (key, per) in [
        ("TresPerJob", GpusPer::Job),
        ("TresPerNode", GpusPer::Node),
        ("TresPerTask", GpusPer::Task),
    ] {
        if let Some(gres) = squeue::requested_gres(job, per) {
            lines.push(format!("{key}={gres}"));
        }
    }
    let held_mib = job.gpu_share().and_then(|share| share.memory_mib);
    if let Some(mib) = held_mib.or(job.request.gpu_memory_mib) {
        lines.push(format!("GpuMemory={}", values::memory(mib)));
    }
    lines
}

fn job_details(job: &JobView, details: &JobDetails) -> Vec<String> {
    let files = squeue::files(job);
    let mut lines = vec![
        format!("Command={}", squeue::command(job)),
        format!("WorkDir={}", details.chdir),
    ];
    if let Some(comment) = &details.comment {
        lines.push(format!("Comment={comment}"));
    }

    for (key, path) in [
        ("StdErr", files.error),
        ("StdIn", files.input),
        ("StdOut", files.output),
    ] {
        lines.extend(path.map(|path| format!("{key}={path}")));
    }
    if let Some(image) = &details.container_image {
        lines.push(format!("ContainerImage={image}"));
    }
    for image in &details.images {
        lines.push(format!("Container={image}"));
    }
    if let Some(directory) = &details.container_workdir {
        lines.push(format!("ContainerWorkDir={directory}"));
    }
    if details.container_mount_home {
        lines.push("ContainerMountHome=yes".to_owned());
    }
    for mount in details.mounts.iter() {
        let mode = if mount.read_only { ":ro" } else { "" };
        lines.push(format!("Mount={}:{}{mode}", mount.host, mount.guest));
    }

    if !details.mail_on.is_empty() {
        let to = if details.mail_to.is_empty() {
            job.user.clone()
        } else {
            details.mail_to.join(",")
        };
        let types: Vec<_> = details
            .mail_on
            .iter()
            .copied()
            .map(values::mail_type_name)
            .collect();
        lines.push(format!("MailUser={to} MailType={}", types.join(",")));
    }
    if let Some(cause) = &details.cause
        && let Some(first_line) = cause.lines().next()
    {
        lines.push(format!("Cause={first_line}"));
    }
    lines
}

pub fn step(step: &Row, context: &Context) -> Vec<String> {
    let view = &step.job;
    let size = view.size();
    vec![
        format!(
            "StepId={} UserId={} StartTime={} TimeLimit={}",
            step.label(context),
            view.uid,
            context.date_or(view.started, "Unknown"),
            view.time_limit_s.map_or("UNLIMITED".into(), time::long)
        ),
        format!(
            "State={} Partition={} NodeList={}",
            view.state.as_str(),
            squeue::partitions(view),
            hostlist::fold(view.nodes())
        ),
        format!(
            "Nodes={} CPUs={} Tasks={} Name={}",
            size.nodes, size.cpus, size.tasks, view.name
        ),
        format!("TRES={}", squeue::resources(view)),
    ]
}

/// Formats the trackable resources of nodes: `cpu=4,mem=4G,node=1,gres/gpu=2`.
fn trackable(cpus: u32, memory_mib: u64, nodes: Option<u32>, gres: Vec<String>) -> String {
    let mut items = vec![
        format!("cpu={cpus}"),
        format!("mem={}", values::memory(memory_mib)),
    ];
    items.extend(nodes.map(|nodes| format!("node={nodes}")));
    items.extend(gres);
    items.join(",")
}

pub fn node(node: &NodeView, clock: &Clock) -> Vec<String> {
    let config = &node.config;
    let layout = sinfo::cpu_layout(node);
    let state = sinfo::states::with_flags(node);
    let (load, free_memory) = match node.load {
        Some(load) => (
            sinfo::cpu_load(load.cpu_load_hundredths.into()),
            load.free_memory_mib.to_string(),
        ),
        None => ("N/A".to_owned(), "N/A".to_owned()),
    };
    let gpu_count = config.gpus.len() as u32;
    let configured = trackable(
        config.cpus,
        config.memory_mib,
        None,
        squeue::gres_items(gpu_count, [&config.gres_with_shards()]),
    );
    let allocated = if node.cpus_held > 0 {
        let gres = squeue::gres_items(node.gpus_held, [&node.gres_held_with_shards()]);
        trackable(node.cpus_held, node.memory_mib_held, None, gres)
    } else {
        String::new()
    };

    let mut lines = vec![
        format!(
            "NodeName={} CoresPerSocket={}",
            config.name, layout.cores_per_socket
        ),
        format!(
            "CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad={load}",
            node.cpus_held, config.cpus, config.cpus
        ),
        format!("AvailableFeatures={}", sinfo::features(node)),
        format!("ActiveFeatures={}", sinfo::features(node)),
        format!("Gres={}", sinfo::gres(node)),
        format!(
            "RealMemory={} AllocMem={} FreeMem={free_memory} Sockets={} Boards=1",
            config.memory_mib, node.memory_mib_held, layout.sockets
        ),
        format!(
            "State={state} ThreadsPerCore={} TmpDisk={} Weight=1",
            layout.threads_per_core,
            sinfo::scratch_mib(node)
        ),
        format!(
            "NodeAddr={0} NodeHostName={0} Version={1}",
            config.name,
            node.version.as_deref().unwrap_or("(null)")
        ),
        format!("Partitions={}", node.partitions.join(",")),
        format!("CfgTRES={configured}"),
        format!("AllocTRES={allocated}"),
    ];
    for (index, gpu) in node.gpu_states.iter().enumerate() {
        let Some(uuid) = &gpu.health.uuid else {
            continue;
        };
        let [state, busy, memory] = sinfo::gpu_figures(gpu);
        let job = sinfo::gpu_jobs(gpu).unwrap_or("(null)".to_owned());
        lines.push(format!(
            "Gpu={index} GpuUUID={uuid} GpuState={state} GpuJob={job} GpuUse={busy} \
             GpuMemory={memory}"
        ));
    }
    if let Some(mut reason) = sinfo::reason(node) {
        if let Some(drain) = &node.drain {
            reason += &format!(" [{}@{}]", drain.by, clock.date(drain.at));
        }
        lines.push(format!("Reason={reason}"));
    }
    lines
}

/// Returns a reservation's state, start, end and duration, in that order.
pub fn reservation_times(reservation: &Reservation, clock: &Clock) -> [String; 4] {
    let state = if reservation.is_active(clock.now) {
        "ACTIVE"
    } else {
        "INACTIVE"
    };
    let start = reservation.start;
    let (end, duration) = match reservation.end {
        Some(end) => (
            clock.date(end),
            time::long(time::seconds_between(start, end)),
        ),
        None => ("Unknown".to_owned(), "UNLIMITED".to_owned()),
    };
    [state.to_owned(), clock.date(start), end, duration]
}

pub fn reservation(reservation: &Reservation, clock: &Clock) -> Vec<String> {
    let Reservation {
        name,
        nodes,
        users,
        accounts,
        maintenance,
        repeat_days,
        ..
    } = reservation;
    let [state, start, end, duration] = reservation_times(reservation, clock);
    let mut flags = Vec::new();
    if *maintenance {
        flags.push("MAINT".to_owned());
    }
    match repeat_days {
        Some(1) => flags.push("DAILY".to_owned()),
        Some(7) => flags.push("WEEKLY".to_owned()),
        Some(days) => flags.push(format!("EVERY_{days}_DAYS")),
        None => {}
    }
    if reservation.all_nodes {
        let is_partition = reservation.partition.is_some();
        flags.push(
            if is_partition {
                "PART_NODES"
            } else {
                "ALL_NODES"
            }
            .to_owned(),
        );
    }
    let mut lines = vec![
        format!("ReservationName={name} StartTime={start} EndTime={end} Duration={duration}"),
        format!(
            "Nodes={} NodeCnt={} Flags={}",
            hostlist::fold(nodes),
            nodes.len(),
            flags.join(",")
        ),
        format!(
            "Users={} Groups={} Accounts={} State={state}",
            values::or_null(users.join(",")),
            values::or_null(reservation.groups.join(",")),
            values::or_null(accounts.join(","))
        ),
    ];
    if reservation.is_partial() {
        lines.push(format!("TRESPerNode={}", reserved_part(reservation)));
    }
    lines
}

/// Returns what a partial reservation asks of each node, like `cpu=4,gres/gpu=1`.
pub fn reserved_part(reservation: &Reservation) -> String {
    let memory = reservation.memory_mib_per_node.map(values::memory);
    let amounts = [
        reservation.cpus_per_node.map(|cpus| format!("cpu={cpus}")),
        memory.map(|memory| format!("mem={memory}")),
        reservation
            .gpus_per_node
            .map(|gpus| format!("gres/gpu={gpus}")),
    ];
    Vec::from_iter(amounts.into_iter().flatten()).join(",")
}

/// Returns the line that says who may use a partition.
fn partition_access(access: &PartitionAccess) -> String {
    let setting = |subject: &str, allowed: &[String], denied: &[String]| match (allowed, denied) {
        ([], []) => format!("Allow{subject}=ALL"),
        (_, []) => format!("Allow{subject}={}", allowed.join(",")),
        ([], _) => format!("Deny{subject}={}", denied.join(",")),
        _ => format!(
            "Allow{subject}={} Deny{subject}={}",
            allowed.join(","),
            denied.join(",")
        ),
    };
    [
        setting("Groups", &access.allow_groups, &[]),
        setting("Accounts", &access.allow_accounts, &access.deny_accounts),
        setting("Qos", &access.allow_qos, &access.deny_qos),
    ]
    .join(" ")
}

fn job_defaults(defaults: JobDefaults) -> String {
    let settings = [
        defaults
            .cpus_per_gpu
            .map(|cpus| format!("DefCpuPerGPU={cpus}")),
        defaults
            .memory_mib_per_gpu
            .map(|mib| format!("DefMemPerGPU={mib}")),
    ];
    values::or_null(Vec::from_iter(settings.into_iter().flatten()).join(","))
}

pub fn partition(partition: &PartitionConfig, cluster: &ClusterView) -> Vec<String> {
    let nodes = || cluster.nodes_of(partition).map(|node| &node.config);
    let count = nodes().count() as u32;
    let cpus = nodes().map(|node| node.cpus).sum();
    let memory_mib = nodes().map(|node| node.memory_mib).sum();
    let gpus = nodes().map(|node| node.gpus.len() as u32).sum();
    let others: Vec<_> = nodes().map(|node| node.gres_with_shards()).collect();
    let gres = squeue::gres_items(gpus, &others);
    let preempt_mode = sinfo::preempt_mode(partition);
    let state = partition.state.to_string().to_uppercase();
    let default_memory_mib = partition.defaults.memory_mib_per_cpu;

    vec![
        format!("PartitionName={}", partition.name),
        partition_access(&partition.access),
        format!("Default={}", if partition.default { "YES" } else { "NO" }),
        format!(
            "DefaultTime={}",
            partition.default_time_s.map_or("NONE".into(), time::long)
        ),
        format!(
            "MaxNodes={} MaxTime={}",
            partition
                .max_nodes
                .map_or("UNLIMITED".into(), |max| max.to_string()),
            partition.max_time_s.map_or("UNLIMITED".into(), time::long)
        ),
        format!(
            "Nodes={}",
            values::or_null(hostlist::fold(&partition.nodes))
        ),
        format!(
            "PriorityJobFactor={} PreemptMode={preempt_mode}",
            partition.priority
        ),
        format!("State={state} TotalCPUs={cpus} TotalNodes={count}"),
        format!("JobDefaults={}", job_defaults(partition.defaults)),
        format!(
            "DefMemPerCPU={}",
            default_memory_mib.unwrap_or(cluster.default_memory_mib_per_cpu)
        ),
        format!("TRES={}", trackable(cpus, memory_mib, Some(count), gres)),
    ]
}

/// Returns the record of a licence. Unlike the others, it ends without an empty line.
pub fn license(name: &str, total: u64, held: &Amounts, one_line: bool) -> String {
    let used = held.get(name).copied().unwrap_or(0);
    let free = total.saturating_sub(used);
    let gap = if one_line { " " } else { "\n    " };
    format!("LicenseName={name}{gap}Total={total} Used={used} Free={free} Reserved=0 Remote=no\n")
}

/// Returns the keys and values of `scontrol show config`.
pub fn config(cluster: &ClusterView) -> [(&'static str, String); 17] {
    let settings = &cluster.scheduling;
    let weights = cluster.scheduling.weights;
    let Billing {
        cpu,
        memory_gib,
        gpu,
        ..
    } = settings.billing;
    let scheduler = if settings.backfill {
        "sched/backfill"
    } else {
        "sched/builtin"
    };

    [
        ("ClusterName", cluster.name.clone()),
        (
            "DefMemPerCPU",
            cluster.default_memory_mib_per_cpu.to_string(),
        ),
        ("KillWait", format!("{} sec", cluster.kill_wait_s)),
        ("Licenses", values::or_null(gres::list(&settings.licenses))),
        ("MaxArraySize", ARRAY_SIZE_MAX.to_string()),
        ("MaxJobCount", LIVE_JOBS_MAX.to_string()),
        ("MinJobAge", format!("{RECENT_JOB_AGE_S} sec")),
        ("PriorityDecayHalfLife", time::long(settings.half_life_s)),
        ("PriorityMaxAge", time::long(settings.max_age_s)),
        ("PriorityWeightAge", weights.age.to_string()),
        ("PriorityWeightFairShare", weights.fairshare.to_string()),
        ("PriorityWeightJobSize", weights.size.to_string()),
        ("PriorityWeightPartition", weights.partition.to_string()),
        ("PriorityWeightQOS", weights.qos.to_string()),
        ("SchedulerType", scheduler.to_owned()),
        (
            "TRESBillingWeights",
            format!("CPU={cpu},Mem={memory_gib}G,GRES/gpu={gpu}"),
        ),
        ("TURNO_VERSION", cluster.version.clone()),
    ]
}
