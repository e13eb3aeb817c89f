//! The formats of `squeue`, and the job fields that `sacct` and `scontrol` print the same way.

mod fields;
pub mod steps;

use jiff::{SignedDuration, Timestamp};
use turno_model::bytes::ByteString;
use turno_model::ids::JobId;
use turno_model::job::Reason;
use turno_model::outcome::Ending;
use turno_model::request::{Amounts, GpusPer, NodeShare};
use turno_model::shards::SHARD;
use turno_model::view;
use turno_model::view::{ArrayView, JobView};

pub use self::fields::{BRIEF_FIELDS, BriefCell, Cell, FIELDS};
use crate::context::Context;
use crate::{gres, hostlist, pattern, values};

// The default format, and those of `--long` and `--start`.
pub const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
pub const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
pub const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";

/// Returns the job's command line, or `(null)` if it is hidden or the job has only a `--wrap`.
pub(crate) fn command(job: &JobView) -> String {
    let argv = job.details.iter().flat_map(|details| details.argv.iter());
    let words: Vec<_> = argv.map(ByteString::to_string_lossy).collect();
    if words == ["wrap"] && !job.attached {
        return "(null)".into();
    }
    values::or_null(words.join(" "))
}

/// The files of a job's standard streams. Each is absent if there is none or it is hidden.
#[derive(Default)]
pub(crate) struct Files {
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
}

pub(crate) fn files(job: &JobView) -> Files {
    let Some(details) = &job.details else {
        return Files::default();
    };
    let index = job.array.as_ref().and_then(|array| array.tasks.single());
    let path = |file: &Option<ByteString>, width| {
        let path = file.as_ref()?.to_string();
        match index {
            Some(index) => Some(pattern::with_index(&path, index, width)),
            None => Some(path),
        }
    };

    let [input_width, output_width, error_width] = details.index_widths;
    Files {
        input: path(&details.input, input_width).or(Some("/dev/null".into())),
        output: path(&details.output, output_width),
        error: path(&details.error, error_width),
    }
}

/// Returns the job's id as listings show it: `12`, `12_3` or `12_[4-9%2]`.
pub(crate) fn label(job: &JobView, context: &Context) -> String {
    label_of(
        job.id,
        job.array.as_ref(),
        job.started.is_some(),
        context.indices_bytes_max,
    )
}

fn label_of(
    id: JobId,
    array: Option<&ArrayView>,
    has_started: bool,
    bytes_max: Option<usize>,
) -> String {
    match array {
        Some(array) if array.tasks.len() > 1 => {
            format!(
                "{}_[{}]",
                array.id,
                tasks_of(id, array, has_started, bytes_max)
            )
        }
        _ => view::label(id, array).to_string(),
    }
}

/// Returns the array indices that this record stands for, or `None` if the job is not an array.
pub(crate) fn array_tasks(job: &JobView, context: &Context) -> Option<String> {
    let array = job.array.as_ref()?;
    Some(tasks_of(
        job.id,
        array,
        job.started.is_some(),
        context.indices_bytes_max,
    ))
}

/// Formats array indices. Tasks that have not started also show the throttle, as in `4-9%2`. A list
/// that needs `bytes_max` or more is cut, and ends in three dots.
fn tasks_of(id: JobId, array: &ArrayView, has_started: bool, bytes_max: Option<usize>) -> String {
    let mut tasks = array.tasks.to_string();
    if let Some(bytes_max) = bytes_max
        && array.tasks.len() > 1
        && tasks.len() >= bytes_max
    {
        tasks.truncate(bytes_max.saturating_sub(4));
        tasks += "...";
    }
    match array.running_max {
        Some(limit) if !has_started && (id == array.id || array.tasks.len() > 1) => {
            format!("{tasks}%{limit}")
        }
        _ => tasks,
    }
}

/// Returns the partition that the job runs in, or else those that it asks for.
pub fn partitions(job: &JobView) -> String {
    job.partition
        .as_ref()
        .map_or_else(|| job.request.partitions.join(","), ToString::to_string)
}

/// Returns the job's nodes, or the reason why it waits or has failed.
fn nodes_or_reason(job: &JobView) -> String {
    let reason = reason(job);
    if reason == "None" {
        hostlist::fold(job.nodes())
    } else if job.reason == Some(Reason::NodeDown) {
        with_node_down(hostlist::fold(job.nodes()))
    } else {
        format!("({reason})")
    }
}

/// Marks the nodes of a running job whose state is unknown, because one of them is unreachable.
fn with_node_down(nodes: String) -> String {
    format!("{nodes}({:?})", Reason::NodeDown)
}

/// Returns Slurm's word for why the job waits or why it ended, or `None` as text.
pub(crate) fn reason(job: &JobView) -> String {
    let ended_because = match job.ending {
        Some(Ending::TimeLimit) => "TimeLimit",
        Some(Ending::Deadline) => "DeadLine",
        Some(Ending::OutOfMemory) => "OutOfMemory",
        Some(Ending::OutOfGpuMemory) => "OutOfGpuMemory",
        Some(Ending::NodeFailed) => "NodeDown",
        Some(Ending::NotStarted) => "JobLaunchFailure",
        Some(Ending::Trapped) => "Trap",
        Some(Ending::FilledDisk) => "FilledDisk",
        Some(Ending::Preempted) => "Preempted",
        Some(Ending::Exited) if job.signal.is_some() => "RaisedSignal",
        Some(Ending::Exited) if job.exit_code != Some(0) => "NonZeroExitCode",
        Some(Ending::Exited | Ending::Cancelled | Ending::Requeued) | None => "None",
    };
    job.reason
        .map_or(ended_because.to_owned(), |reason| format!("{reason:?}"))
}

/// Returns `CODE:SIGNAL`.
pub(crate) fn exit_code(job: &JobView) -> String {
    format!("{}:{}", job.exit_code.unwrap_or(0), job.signal.unwrap_or(0))
}

/// Returns the highest `CODE:SIGNAL` among the job's steps.
pub(crate) fn derived_exit_code(job: &JobView) -> String {
    let [code, signal] = job.steps_status.to_be_bytes();
    format!("{code}:{signal}")
}

/// Returns when the job started, or else its estimated start, or else the `--begin` it waits for.
pub fn start(job: &JobView) -> Option<Timestamp> {
    if job.started.is_some() {
        job.started
    } else if let Some(estimate) = &job.estimate {
        Some(estimate.start)
    } else if job.reason == Some(Reason::BeginTime) {
        job.begin
    } else {
        None
    }
}

/// Returns the nodes on which the scheduler expects to start the job.
pub(crate) fn planned_nodes(job: &JobView) -> String {
    values::or_null(hostlist::fold(
        job.estimate.iter().flat_map(|estimate| &estimate.nodes),
    ))
}

pub(crate) fn dependency(job: &JobView) -> String {
    values::or_null(job.dependency.clone().unwrap_or_default())
}

/// Returns when the job ended, or else when it will reach its time limit.
pub fn end(job: &JobView) -> Option<Timestamp> {
    if job.ended.is_some() {
        return job.ended;
    }
    let limit_s = job.time_limit_s? + job.suspended_s + job.pull_credit_s;
    let limit = SignedDuration::from_secs(limit_s.try_into().ok()?);
    job.started?.checked_add(limit).ok()
}

pub(crate) fn cpus_per_node_min(job: &JobView) -> u32 {
    let request = &job.request;
    let for_tasks = request
        .cpus_per_task
        .unwrap_or(1)
        .saturating_mul(request.tasks_per_node.unwrap_or(1));
    for_tasks.max(request.cpus_per_node_min.unwrap_or(1))
}

/// Returns whether other jobs may run on the job's nodes.
pub(crate) fn oversubscribe(job: &JobView) -> &'static str {
    if job.request.exclusive { "NO" } else { "OK" }
}

pub(crate) fn features(job: &JobView) -> String {
    job.request
        .constraint
        .as_ref()
        .map_or("(null)".into(), ToString::to_string)
}

/// Returns the features that the job would like to have, if it names any.
pub(crate) fn preference(job: &JobView) -> Option<String> {
    job.request.preference.as_ref().map(ToString::to_string)
}

/// Returns the sockets, cores and threads that the job asks for, as in `*:*:1`.
pub(crate) fn cpu_layout(job: &JobView) -> String {
    let request = &job.request;
    let counts = [
        request.sockets_per_node,
        request.cores_per_socket,
        request.threads_per_core,
    ];
    counts.map(count_or_any).join(":")
}

pub(crate) fn count_or_any(count: Option<u32>) -> String {
    count.map_or("*".into(), |count| count.to_string())
}

/// Returns the job's licences, as in `ansys,matlab:2`.
pub(crate) fn licenses(job: &JobView) -> String {
    let items = job
        .request
        .licenses
        .iter()
        .map(|(name, count)| match count {
            1 => name.clone(),
            _ => format!("{name}:{count}"),
        });
    values::or_null(items.collect::<Vec<_>>().join(","))
}

/// Returns the generic resources that the job asks for `per` node, task or job, as in
/// `gres:gpu:1,gres:nvme:3`.
pub(crate) fn requested_gres(job: &JobView, per: GpusPer) -> Option<String> {
    let mut items = Vec::new();
    let mut counts = job.request.gpus.iter().chain(&job.request.gpu_options);
    if let Some(gpus) = counts.find(|gpus| gpus.per == per) {
        items.push(format!("gres:gpu:{}", values::gpus(gpus)));
    }
    if per == GpusPer::Node {
        let mut others = job.request.gres_with_shards();
        // How many shards `--gpu-memory` takes is known only when the job has a GPU.
        if let (None, Some(share)) = (&job.request.shards, job.gpu_share()) {
            others.insert(SHARD.to_owned(), share.shards.into());
        }
        for (name, amount) in &others {
            items.push(format!("gres:{name}:{}", gres::amount(*amount)));
        }
    }
    (!items.is_empty()).then(|| items.join(","))
}

/// Returns what the job holds or will hold, as in `cpu=4,mem=4G,node=1,billing=4,gres/gpu=2`.
pub(crate) fn resources(job: &JobView) -> String {
    let size = job.size();
    let mut items = vec![
        format!("cpu={}", size.cpus),
        format!("mem={}", values::memory(size.memory_mib)),
        format!("node={}", size.nodes),
    ];
    items.extend(billing_item(job));
    items.extend(named_resources(job));
    items.join(",")
}

/// Returns `billing=RATE`, unless the job is free of charge.
pub(crate) fn billing_item(job: &JobView) -> Option<String> {
    let rate = if job.shares.is_empty() {
        job.billing_requested
    } else {
        job.billing
    };
    (rate > 0.0).then(|| format!("billing={}", rate.round()))
}

/// Returns the job's generic resources and licences, as in `gres/gpu=2` and `license/matlab=1`.
pub(crate) fn named_resources(job: &JobView) -> Vec<String> {
    let size = job.size();
    let mut items = if job.shares.is_empty() {
        gres_items(
            size.gpus,
            std::iter::repeat_n(&job.request.gres_with_shards(), size.nodes as usize),
        )
    } else {
        let held: Vec<_> = job.shares.iter().map(NodeShare::gres_with_shards).collect();
        gres_items(size.gpus, &held)
    };
    for (name, count) in &job.request.licenses {
        items.push(format!("license/{name}={count}"));
    }
    items
}

/// Returns an item like `gres/nvme=3` for the GPUs, and for the sum of each other resource over some
/// nodes.
pub(crate) fn gres_items<'a>(
    gpus: u32,
    of_nodes: impl IntoIterator<Item = &'a Amounts>,
) -> Vec<String> {
    let mut sums = Amounts::from([("gpu".to_owned(), gpus.into())]);
    for (kind, amount) in of_nodes.into_iter().flatten() {
        let name = kind.split_once(':').map_or(kind.as_str(), |(name, _)| name);
        let sum = sums.entry(name.to_owned()).or_default();
        *sum = sum.saturating_add(*amount);
    }
    sums.retain(|_, sum| *sum > 0);
    sums.iter()
        .map(|(name, sum)| format!("gres/{name}={sum}"))
        .collect()
}
