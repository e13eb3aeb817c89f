//! The fields that `squeue --steps` can show of a step.

use super::fields::limit;
use super::{array_tasks, partitions};
use crate::context::Context;
use crate::sacct::Row;
use crate::table::{Field, field};
use crate::{hostlist, time};

/// The default format.
pub const DEFAULT: &str = "%.15i %.8j %.9P %.8u %.9M %N";

/// Gives the text of a field for one step.
pub type Cell = fn(&Row, &Context) -> String;

const NULL: Cell = |_, _| "(null)".into();

/// Every field that `-o` and `-O` can name.
pub static FIELDS: &[Field<Cell>] = &[
    field('i', "StepID", "STEPID", Row::label),
    field(' ', "JobID", "JOB_ID", |step, _| step.job.id.to_string()),
    field(' ', "ArrayJobID", "ARRAY_JOB_ID", |step, _| {
        step.job
            .array
            .as_ref()
            .map_or("0".into(), |array| array.id.to_string())
    }),
    field(' ', "ArrayTaskID", "ARRAY_TASK_ID", |step, context| {
        array_tasks(&step.job, context).unwrap_or("N/A".into())
    }),
    field('j', "StepName|Name", "NAME", |step, _| {
        step.job.name.clone()
    }),
    field(' ', "StepState|State", "STATE", |step, _| {
        step.job.state.as_str().into()
    }),
    field('u', "UserName", "USER", |step, _| step.job.user.clone()),
    field('U', "UserID", "UID", |step, _| step.job.uid.to_string()),
    field(' ', "Cluster", "CLUSTER", |_, context| {
        context.cluster.clone()
    }),
    field('P', "Partition", "PARTITION", |step, _| {
        partitions(&step.job)
    }),
    field('N', "Nodes|NodeList", "NODELIST", |step, _| {
        hostlist::fold(step.job.nodes())
    }),
    field('A', "NumTasks", "TASKS", |step, _| {
        step.job.size().tasks.to_string()
    }),
    field(' ', "NumCPUs", "NUM_CPUS", |step, _| {
        step.job.size().cpus.to_string()
    }),
    field('b', "tres-per-node|gres", "TRES_PER_JOB", |step, _| {
        if let Some(share) = step.job.gpu_share() {
            return format!("gres:shard:{}", share.shards);
        }
        let gpus = step.job.shares.iter().map(|share| share.gpus.len());
        match gpus.max() {
            Some(count @ 1..) => format!("gres:gpu:{count}"),
            _ => "(null)".into(),
        }
    }),
    field('S', "StartTime", "START_TIME", |step, context| {
        context.date_or(step.job.started, "N/A")
    }),
    field('M', "TimeUsed", "TIME", |step, _| {
        time::short(step.job.elapsed_s)
    }),
    field('l', "TimeLimit", "TIME_LIMIT", |step, _| {
        limit(step.job.time_limit_s)
    }),
    // turno does not record these, so it prints what Slurm does when it has no value.
    field(' ', "Container", "CONTAINER", NULL),
    field(' ', "CPUFreq", "CPU_FREQ", |_, _| {
        "Unknown-Unknown:Unknown".into()
    }),
    field(' ', "cpus-per-tres", "CPUS_PER_TRES", NULL),
    field(' ', "mem-per-tres", "MEM_PER_TRES", NULL),
    field(' ', "Network", "NETWORK", NULL),
    field(' ', "ResvPort|ResvPorts", "RESERVED_PORTS", NULL),
    field(' ', "tres-bind", "TRES_BIND", NULL),
    field(' ', "tres-freq", "TRES_FREQ", NULL),
    field(' ', "tres-per-socket", "TRES_PER_SOCKET", NULL),
    field(' ', "tres-per-step|tres-per-job", "TRES_PER_STEP", NULL),
    field(' ', "tres-per-task", "TRES_PER_TASK", NULL),
];
