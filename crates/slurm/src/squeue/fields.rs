//! The fields that `squeue` can show of a job.
//!
//! For a feature of Slurm that turno lacks, a field has the text that Slurm prints for a job that
//! does not use the feature.

use std::borrow::Cow;

use turno_model::job::{Reason, StateName};
use turno_model::request::{GpusPer, Memory};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::summary::JobSummary;
use turno_model::view::{JobDetails, JobView};

use super::{
    array_tasks, command, count_or_any, cpu_layout, cpus_per_node_min, dependency, end, features,
    files, label, label_of, licenses, nodes_or_reason, oversubscribe, partitions, planned_nodes,
    preference, reason, requested_gres, resources, start, with_node_down,
};
use crate::context::Context;
use crate::table::{Field, field};
use crate::{hostlist, time, values};

/// Gives the text of a field for one job.
pub type Cell = fn(&JobView, &Context) -> String;

const NULL: Cell = |_, _| "(null)".into();
const NOT_APPLICABLE: Cell = |_, _| "N/A".into();
const NOT_FEDERATED: Cell = |_, _| "NA".into();
const ZERO: Cell = |_, _| "0".into();
const NO_TIME: Cell = |_, _| time::short(0);

/// Every field that `-o` and `-O` can name.
pub static FIELDS: &[Field<Cell>] = &[
    // What the job is, and whose.
    field('i', "JobArrayID", "JOBID", label),
    field('A', "JobID", "JOBID", |job, _| job.id.to_string()),
    field('F', "ArrayJobID", "ARRAY_JOB_ID", |job, _| {
        job.label().id.to_string()
    }),
    field('K', "ArrayTaskID", "ARRAY_TASK_ID", |job, context| {
        array_tasks(job, context).unwrap_or("N/A".into())
    }),
    field('j', "Name", "NAME", |job, _| job.name.clone()),
    field('u', "UserName", "USER", |job, _| job.user.clone()),
    field('U', "UserID", "UID", |job, _| job.uid.to_string()),
    field('g', "GroupName", "GROUP", |job, context| {
        context
            .owner(job)
            .map_or("(null)".into(), |owner| owner.group)
    }),
    field('G', "GroupID", "GROUP", |job, context| {
        context
            .owner(job)
            .map_or("N/A".into(), |owner| owner.gid.to_string())
    }),
    field('a', "Account", "ACCOUNT", |job, _| {
        values::or_null(job.account.clone().unwrap_or_default())
    }),
    field(' ', "Cluster", "CLUSTER", |_, context| {
        context.cluster.clone()
    }),
    field(' ', "BatchFlag", "BATCH_FLAG", |job, _| {
        u8::from(!job.attached).to_string()
    }),
    // Its state.
    field('t', "StateCompact", "ST", |job, _| {
        values::state_code(job.state).into()
    }),
    field('T', "State", "STATE", |job, _| job.state.as_str().into()),
    field('r', "Reason", "REASON", |job, _| reason(job)),
    field('R', "ReasonList", "NODELIST(REASON)", |job, _| {
        nodes_or_reason(job)
    }),
    field(' ', "exit_code", "EXIT_CODE", |job, _| {
        let status = [job.exit_code, job.signal].map(Option::unwrap_or_default);
        u16::from_be_bytes(status).to_string()
    }),
    field(' ', "DerivedEC", "DERIVED_EC", |job, _| {
        job.steps_status.to_string()
    }),
    field(' ', "Requeue", "REQUEUE", |job, _| {
        u8::from(job.requeue).to_string()
    }),
    field(' ', "RestartCnt", "RESTART_COUNT", |job, _| {
        job.restarts.to_string()
    }),
    // Where it runs.
    field('P', "Partition", "PARTITION", |job, _| partitions(job)),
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
    field('Y', "SchedNodes", "SCHEDNODES", |job, _| planned_nodes(job)),
    field('f', "Feature", "FEATURES", |job, _| features(job)),
    field(' ', "Prefer", "PREFER", |job, _| or_null(preference(job))),
    field('v', "Reservation", "RESERVATION", |job, _| {
        values::or_null(job.reservation.clone().unwrap_or_default())
    }),
    // Its resources.
    field('D', "NumNodes", "NODES", |job, _| {
        job.size().nodes.to_string()
    }),
    field(' ', "MaxNodes", "MAX_NODES", |job, _| {
        match job.request.nodes {
            Some(nodes) if job.shares.is_empty() => nodes.max.to_string(),
            _ => job.size().nodes.to_string(),
        }
    }),
    field('C', "NumCPUs", "CPUS", |job, _| job.size().cpus.to_string()),
    field(' ', "MaxCPUs", "MAX_CPUS", |job, _| {
        job.size().cpus.to_string()
    }),
    field('c', "MinCpus", "MIN_CPUS", |job, _| {
        cpus_per_node_min(job).to_string()
    }),
    field(' ', "NumTasks", "TASKS", |job, _| {
        job.size().tasks.to_string()
    }),
    field(' ', "cpus-per-task", "CPUS_PER_TASK", |job, _| {
        job.request.cpus_per_task.unwrap_or(1).to_string()
    }),
    field(' ', "NTPerNode", "NTASKS_PER_NODE", |job, _| {
        job.request.tasks_per_node.unwrap_or(0).to_string()
    }),
    field(' ', "NTPerSocket", "NTASKS_PER_SOCKET", |job, _| {
        count_or_none(job.request.tasks_per_socket)
    }),
    field(' ', "NTPerCore", "NTASKS_PER_CORE", |job, _| {
        count_or_none(job.request.tasks_per_core)
    }),
    field('H', "Sockets", "SOCKETS_PER_NODE", |job, _| {
        count_or_any(job.request.sockets_per_node)
    }),
    field('I', "Cores", "CORES_PER_SOCKET", |job, _| {
        count_or_any(job.request.cores_per_socket)
    }),
    field('J', "Threads", "THREADS_PER_CORE", |job, _| {
        count_or_any(job.request.threads_per_core)
    }),
    field('z', "SCT", "S:C:T", |job, _| cpu_layout(job)),
    field('h', "OverSubscribe", "OVER_SUBSCRIBE", |job, _| {
        oversubscribe(job).into()
    }),
    field('m', "MinMemory", "MIN_MEMORY", |job, context| {
        values::memory_setting(job.request.memory, context.units).1
    }),
    field('d', "MinTmpDisk", "MIN_TMP_DISK", |job, context| {
        job.request
            .scratch_mib
            .map_or("0".into(), |mib| context.units.request(mib))
    }),
    field('b', "tres-per-node|gres", "TRES_PER_NODE", |job, _| {
        gres(job, GpusPer::Node)
    }),
    field(' ', "tres-per-job", "TRES_PER_JOB", |job, _| {
        gres(job, GpusPer::Job)
    }),
    field(' ', "tres-per-task", "TRES_PER_TASK", |job, _| {
        gres(job, GpusPer::Task)
    }),
    field(' ', "tres-per-socket", "TRES_PER_SOCKET", NOT_APPLICABLE),
    field(' ', "cpus-per-tres", "CPUS_PER_TRES", |job, _| {
        job.request
            .cpus_per_gpu
            .map_or("N/A".into(), |cpus| format!("gres:gpu:{cpus}"))
    }),
    field(' ', "mem-per-tres", "MEM_PER_TRES", |job, _| {
        match job.request.memory {
            Memory::MibPerGpu(mib) => format!("gres:gpu:{mib}"),
            _ => "N/A".into(),
        }
    }),
    field(' ', "tres-alloc|tres", "TRES_ALLOC", |job, _| {
        resources(job)
    }),
    field('W', "Licenses", "LICENSES", |job, _| licenses(job)),
    // Its times.
    field('M', "TimeUsed", "TIME", |job, _| time::short(job.elapsed_s)),
    field('l', "TimeLimit", "TIME_LIMIT", |job, _| {
        limit(job.time_limit_s)
    }),
    field('L', "TimeLeft", "TIME_LEFT", |job, _| {
        limit(
            job.time_limit_s
                .map(|limit| limit.saturating_sub(job.elapsed_s)),
        )
    }),
    field(' ', "MinTime", "TIME_MIN", |job, _| {
        time::short(job.request.time_min_s.unwrap_or(0))
    }),
    field('V', "SubmitTime", "SUBMIT_TIME", |job, context| {
        context.clock.date(job.submitted)
    }),
    field(' ', "EligibleTime", "ELIGIBLE_TIME", |job, context| {
        context.date_or(job.eligible, "N/A")
    }),
    field(' ', "AccrueTime", "ACCRUE_TIME", |job, context| {
        context.date_or(job.eligible, "N/A")
    }),
    field(' ', "PendingTime", "PENDING_TIME", |job, context| {
        let until = job.started.or(job.ended).unwrap_or(context.clock.now);
        time::seconds_between(job.submitted, until).to_string()
    }),
    field('S', "StartTime", "START_TIME", |job, context| {
        context.date_or(start(job), "N/A")
    }),
    field('e', "EndTime", "END_TIME", |job, context| {
        context.date_or(end(job), "N/A")
    }),
    field(' ', "Deadline", "DEADLINE", |job, context| {
        context.date_or(job.request.deadline, "N/A")
    }),
    field(' ', "PreemptTime", "PREEMPT_TIME", |job, context| {
        context.date_or(
            job.ended.filter(|_| job.state == StateName::Preempted),
            "N/A",
        )
    }),
    // Its place in the queue.
    field('q', "QOS", "QOS", |job, _| {
        job.qos.as_deref().unwrap_or(DEFAULT_QOS).to_owned()
    }),
    field('E', "Dependency", "DEPENDENCY", |job, _| dependency(job)),
    field('Q', "PriorityLong", "PRIORITY", |job, _| {
        job.priority().unwrap_or(0).to_string()
    }),
    field('p', "Priority", "PRIORITY", |job, _| {
        let priority = job.priority().unwrap_or(0).max(0);
        format!("{:.14}", priority as f64 / f64::from(u32::MAX))
    }),
    field('y', "Nice", "NICE", |job, _| job.nice.to_string()),
    // What only its owner and the staff see.
    field('k', "Comment", "COMMENT", |job, _| {
        detail(job, |details| details.comment.clone())
    }),
    field('o', "Command", "COMMAND", |job, _| command(job)),
    field('Z', "WorkDir", "WORK_DIR", |job, _| {
        detail(job, |details| Some(details.chdir.to_string()))
    }),
    field(' ', "StdIn", "STDIN", |job, _| or_null(files(job).input)),
    field(' ', "StdOut", "STDOUT", |job, _| or_null(files(job).output)),
    field(' ', "StdErr", "STDERR", |job, _| or_null(files(job).error)),
    field(' ', "AllocNodes", "ALLOC_NODES", |job, _| {
        detail(job, |details| Some(details.submit_host.clone()))
    }),
    // Features that turno lacks.
    field('O', "Contiguous", "CONTIGUOUS", ZERO),
    field('s', "SelectJobInfo", "", |_, _| String::new()),
    field('w', "WCKey", "WCKEY", NULL),
    field('X', "CoreSpec", "CORE_SPEC", NOT_APPLICABLE),
    field(' ', "admin_comment", "ADMIN_COMMENT", NULL),
    field(' ', "AllocSID", "ALLOC_SID", ZERO),
    field(' ', "AssocID", "ASSOC_ID", ZERO),
    field(' ', "BoardsPerNode", "BOARDS_PER_NODE", ZERO),
    field(' ', "BurstBuffer", "BURST_BUFFER", NULL),
    field(' ', "BurstBufferState", "BURST_BUFFER_STATE", NULL),
    field(' ', "ClusterFeature", "CLUSTER_FEATURES", NULL),
    field(' ', "Container", "CONTAINER", NULL),
    field(' ', "DelayBoot", "DELAY_BOOT", NO_TIME),
    field(' ', "HetJobID", "HET_JOB_ID", NOT_APPLICABLE),
    field(' ', "HetJobIDSet", "HET_JOB_ID_SET", NOT_APPLICABLE),
    field(' ', "HetJobOffset", "HET_JOB_OFFSET", NOT_APPLICABLE),
    field(' ', "LastSchedEval", "LAST_SCHED_EVAL", NOT_APPLICABLE),
    field(' ', "MCSLabel", "MCSLABEL", NULL),
    field(' ', "Network", "NETWORK", NULL),
    field(' ', "NTPerBoard", "NTASKS_PER_BOARD", ZERO),
    field(' ', "Origin", "ORIGIN", NOT_FEDERATED),
    field(' ', "OriginRaw", "ORIGIN_RAW", NOT_FEDERATED),
    field(' ', "Profile", "PROFILE", |_, _| "NotSet".into()),
    field(' ', "Reboot", "REBOOT", ZERO),
    field(' ', "ReqSwitch", "REQ_SWITCH", ZERO),
    field(' ', "ResizeTime", "RESIZE_TIME", NOT_APPLICABLE),
    field(' ', "SiblingsActive", "ACTIVE_SIBLINGS", NOT_FEDERATED),
    field(
        ' ',
        "SiblingsActiveRaw",
        "ACTIVE_SIBLINGS_RAW",
        NOT_FEDERATED,
    ),
    field(' ', "SiblingsViable", "VIABLE_SIBLINGS", NOT_FEDERATED),
    field(
        ' ',
        "SiblingsViableRaw",
        "VIABLE_SIBLINGS_RAW",
        NOT_FEDERATED,
    ),
    field(' ', "SPerBoard", "SOCKETS_PER_BOARD", ZERO),
    field(' ', "system_comment", "SYSTEM_COMMENT", NULL),
    field(' ', "tres-bind", "TRES_BIND", NOT_APPLICABLE),
    field(' ', "tres-freq", "TRES_FREQ", NOT_APPLICABLE),
    field(' ', "Wait4Switch", "WAIT4SWITCH", NO_TIME),
];

/// Gives the text of a field from a job's summary.
pub type BriefCell = for<'a> fn(&'a JobSummary) -> Cow<'a, str>;

/// The subset of [`FIELDS`] that a [`JobSummary`] can fill. It covers the usual formats.
pub static BRIEF_FIELDS: &[Field<BriefCell>] = &[
    field('i', "JobArrayID", "JOBID", |job| {
        label_of(job.id, job.array.as_deref(), !job.nodes.is_empty(), None).into()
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

pub(super) fn limit(seconds: Option<u64>) -> String {
    seconds.map_or("UNLIMITED".into(), time::short)
}

/// Returns one of the job's details, or `(null)` if it is unset or hidden from the caller.
fn detail(job: &JobView, text: fn(&JobDetails) -> Option<String>) -> String {
    or_null(job.details.as_ref().and_then(text))
}

fn or_null(text: Option<String>) -> String {
    values::or_null(text.unwrap_or_default())
}

fn count_or_none(count: Option<u32>) -> String {
    count.map_or("N/A".into(), |count| count.to_string())
}

fn gres(job: &JobView, per: GpusPer) -> String {
    requested_gres(job, per).unwrap_or("N/A".into())
}
