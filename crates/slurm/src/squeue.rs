//! The columns of `squeue`, and the job fields that `sacct` and `scontrol` print the same way.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use turno_model::bytes::ByteString;
use turno_model::ids::JobId;
use turno_model::job::Reason;
use turno_model::outcome::Ending;
use turno_model::request::GpusPer;
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::summary::JobSummary;
use turno_model::view;
use turno_model::view::{ArrayView, JobDetails, JobView};

use crate::table::{Field, field};
use crate::time::Clock;
use crate::{hostlist, time, values};

// The default format, and those of `--long` and `--start`.
pub const DEFAULT: &str = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
pub const LONG: &str = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
pub const START: &str = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";

/// Gives the text of a field for one job.
pub type Cell = fn(&JobView, &Clock) -> String;

/// Every field that `-o` and `-O` can name.
pub static FIELDS: &[Field<Cell>] = &[
    field('i', "JobArrayID", "JOBID", |job, _| label(job)),
    field('A', "JobID", "JOBID", |job, _| job.id.to_string()),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |job, _| {
        job.label().id.to_string()
    }),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |job, _| {
        array_tasks(job).unwrap_or("N/A".into())
    }),
    field('j', "Name", "NAME", |job, _| job.name.clone()),
    field('u', "UserName", "USER", |job, _| job.user.clone()),
    field('U', "UserID", "UID", |job, _| job.uid.to_string()),
    field('a', "Account", "ACCOUNT", |job, _| {
        values::or_null(job.account.clone().unwrap_or_default())
    }),
    field('P', "Partition", "PARTITION", |job, _| partitions(job)),
    field('t', "StateCompact", "ST", |job, _| {
        values::state_code(job.state).into()
    }),
    field('T', "State", "STATE", |job, _| job.state.as_str().into()),
    field('r', "Reason", "REASON", |job, _| reason(job)),
    field('R', "ReasonList", "NODELIST(REASON)", |job, _| {
        nodes_or_reason(job)
    }),
    field('N', "NodeList", "NODELIST", |job, _| {
        hostlist::fold(job.nodes())
    }),
    field('B', "BatchHost", "EXEC_HOST", |job, _| {
        job.nodes().next().map_or("n/a".into(), ToString::to_string)
    }),
    field('n', "ReqNodes", "REQ_NODES", |job, _| {
        hostlist::fold(&job.request.required_nodes)
    }),
    field('x', "ExcNodes", "EXC_NODES", |job, _| {
        hostlist::fold(&job.request.excluded_nodes)
    }),
    field('D', "NumNodes", "NODES", |job, _| {
        job.size().nodes.to_string()
    }),
    field('C', "NumCPUs", "CPUS", |job, _| job.size().cpus.to_string()),
    field(' ', "NumTasks", "TASKS", |job, _| {
        job.size().tasks.to_string()
    }),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |job, _| {
        job.request.cpus_per_task.unwrap_or(1).to_string()
    }),
    field('c', "MinCpus", "MIN_CPUS", |job, _| {
        cpus_per_node_min(job).to_string()
    }),
    field('m', "MinMemory", "MIN_MEMORY", |job, _| {
        values::memory_setting(job.request.memory).1
    }),
    field('b', "tres-per-node", "TRES_PER_NODE", |job, _| {
        gpus(job, GpusPer::Node)
    }),
    field(' ', "tres-per-job", "TRES_PER_JOB", |job, _| {
        gpus(job, GpusPer::Job)
    }),
    field(' ', "tres-per-task", "TRES_PER_TASK", |job, _| {
        gpus(job, GpusPer::Task)
    }),
    field(' ', "tres-alloc", "TRES_ALLOC", |job, _| resources(job)),
    field('f', "Feature", "FEATURES", |job, _| features(job)),
    field('M', "TimeUsed", "TIME", |job, _| time::short(job.elapsed_s)),
    field('l', "TimeLimit", "TIME_LIMIT", |job, _| {
        limit(job.time_limit_s)
    }),
    field('L', "TimeLeft", "TIME_LEFT", |job, _| {
        job.time_limit_s.map_or("UNLIMITED".into(), |limit| {
            time::short(limit.saturating_sub(job.elapsed_s))
        })
    }),
    field('V', "SubmitTime", "SUBMIT_TIME", |job, clock| {
        clock.date(job.submitted)
    }),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |job, clock| {
        job.eligible.map_or("N/A".into(), |at| clock.date(at))
    }),
    field('S', "StartTime", "START_TIME", |job, clock| {
        start(job).map_or("N/A".into(), |at| clock.date(at))
    }),
    field('e', "EndTime", "END_TIME", |job, clock| {
        end(job).map_or("N/A".into(), |at| clock.date(at))
    }),
    field(' ', "exit_code", "EXIT_CODE", |job, _| exit_code(job)),
    field(' ', "RestartCnt", "RESTART_COUNT", |job, _| {
        job.restarts.to_string()
    }),
    field('k', "Comment", "COMMENT", |job, _| {
        detail(job, |details| details.comment.clone())
    }),
    field('o', "Command", "COMMAND", |job, _| {
        detail(job, |details| Some(command(details)))
    }),
    field('Z', "WorkDir", "WORK_DIR", |job, _| {
        detail(job, |details| Some(details.chdir.to_string()))
    }),
    field(' ', "StdIn", "STDIN", |job, _| {
        detail(job, |details| {
            details.input.as_ref().map(ByteString::to_string)
        })
    }),
    field(' ', "StdOut", "STDOUT", |job, _| {
        detail(job, |details| {
            details.output.as_ref().map(ByteString::to_string)
        })
    }),
    field(' ', "StdErr", "STDERR", |job, _| {
        detail(job, |details| {
            details.error.as_ref().map(ByteString::to_string)
        })
    }),
    field('q', "QOS", "QOS", |job, _| {
        job.qos.as_deref().unwrap_or(DEFAULT_QOS).to_owned()
    }),
    field('E', "Dependency", "DEPENDENCY", |job, _| dependency(job)),
    field('v', "Reservation", "RESERVATION", |job, _| {
        values::or_null(job.reservation.clone().unwrap_or_default())
    }),
    field('Y', "SchedNodes", "SCHEDNODES", |job, _| planned_nodes(job)),
    field('Q', "PriorityLong", "PRIORITY", |job, _| {
        job.priority().unwrap_or(0).to_string()
    }),
    field('p', "Priority", "PRIORITY", |job, _| {
        format!(
            "{:.14}",
            job.priority().unwrap_or(0).max(0) as f64 / f64::from(u32::MAX)
        )
    }),
    field('y', "Nice", "NICE", |job, _| job.nice.to_string()),
    // This is common in users' aliases. turno has no licences, so it prints what Slurm does then.
    field('W', "Licenses", "LICENSES", |_, _| "(null)".into()),
];

/// Gives the text of a field from a job's summary.
pub type BriefCell = for<'a> fn(&'a JobSummary) -> Cow<'a, str>;

/// The subset of [`FIELDS`] that a [`JobSummary`] can fill. It covers the usual formats.
pub static BRIEF_FIELDS: &[Field<BriefCell>] = &[
    field('i', "JobArrayID", "JOBID", |job| {
        label_of(job.id, job.array.as_deref(), !job.nodes.is_empty()).into()
    }),
    field('A', "JobID", "JOBID", |job| job.id.to_string().into()),
    field('j', "Name", "NAME", |job| (&job.name).into()),
    field('u', "UserName", "USER", |job| (&job.user).into()),
    field('P', "Partition", "PARTITION", |job| (&job.partition).into()),
    field('t', "StateCompact", "ST", |job| {
        values::state_code(job.state).into()
    }),
    field('T', "State", "STATE", |job| job.state.as_str().into()),
    field('R', "ReasonList", "NODELIST(REASON)", |job| {
        match job.reason {
            None => hostlist::fold(&job.nodes).into(),
            Some(Reason::NodeDown) => with_node_down(hostlist::fold(&job.nodes)).into(),
            Some(reason) => format!("({reason:?})").into(),
        }
    }),
    field('N', "NodeList", "NODELIST", |job| {
        hostlist::fold(&job.nodes).into()
    }),
    field('D', "NumNodes", "NODES", |job| {
        job.node_count.to_string().into()
    }),
    field('M', "TimeUsed", "TIME", |job| {
        time::short(job.elapsed_s).into()
    }),
    field('l', "TimeLimit", "TIME_LIMIT", |job| {
        limit(job.time_limit_s).into()
    }),
];

fn limit(seconds: Option<u64>) -> String {
    seconds.map_or("UNLIMITED".into(), time::short)
}

/// Returns one of the job's details, or `(null)` if it is unset or hidden from the caller.
fn detail(job: &JobView, text: fn(&JobDetails) -> Option<String>) -> String {
    values::or_null(job.details.as_ref().and_then(text).unwrap_or_default())
}

pub(crate) fn command(details: &JobDetails) -> String {
    details
        .argv
        .iter()
        .map(ByteString::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns the job's id as listings show it: `12`, `12_3` or `12_[4-9%2]`.
pub(crate) fn label(job: &JobView) -> String {
    label_of(job.id, job.array.as_ref(), job.started.is_some())
}

fn label_of(id: JobId, array: Option<&ArrayView>, has_started: bool) -> String {
    match array {
        Some(array) if array.tasks.len() > 1 => {
            format!("{}_[{}]", array.id, tasks_of(id, array, has_started))
        }
        _ => view::label(id, array).to_string(),
    }
}

/// Returns the array indices that this record stands for, or `None` if the job is not an array.
pub fn array_tasks(job: &JobView) -> Option<String> {
    job.array
        .as_ref()
        .map(|array| tasks_of(job.id, array, job.started.is_some()))
}

/// Formats array indices. Tasks that have not started also show the throttle, as in `4-9%2`.
fn tasks_of(id: JobId, array: &ArrayView, has_started: bool) -> String {
    match array.running_max {
        Some(limit) if !has_started && (id == array.id || array.tasks.len() > 1) => {
            format!("{}%{limit}", array.tasks)
        }
        _ => array.tasks.to_string(),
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
        Some(Ending::OutOfMemory) => "OutOfMemory",
        Some(Ending::NodeFailed) => "NodeDown",
        Some(Ending::NotStarted) => "JobLaunchFailure",
        Some(Ending::Trapped) => "Trap",
        Some(Ending::FilledDisk) => "FilledDisk",
        Some(Ending::Preempted) => "Preempted",
        Some(Ending::Deadline) => "DeadLine",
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
    let limit = SignedDuration::from_secs((job.time_limit_s? + job.suspended_s).try_into().ok()?);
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

pub(crate) fn features(job: &JobView) -> String {
    job.request
        .constraint
        .as_ref()
        .map_or("(null)".into(), ToString::to_string)
}

fn gpus(job: &JobView, per: GpusPer) -> String {
    let requested = job.request.gpus.as_ref().filter(|gpus| gpus.per == per);
    requested.map_or("N/A".into(), |gpus| {
        format!("gres:gpu:{}", values::gpus(gpus))
    })
}

pub(crate) fn resources(job: &JobView) -> String {
    let size = job.size();
    trackable(size.cpus, size.memory_mib, Some(size.nodes), size.gpus)
}

/// Formats Slurm's trackable resources (TRES): `cpu=4,mem=4G,node=1,gres/gpu=2`.
pub(crate) fn trackable(cpus: u32, memory_mib: u64, nodes: Option<u32>, gpus: u32) -> String {
    let nodes = nodes.map_or(String::new(), |nodes| format!(",node={nodes}"));
    let gpus = if gpus > 0 {
        format!(",gres/gpu={gpus}")
    } else {
        String::new()
    };
    format!("cpu={cpus},mem={}{nodes}{gpus}", values::memory(memory_mib))
}
