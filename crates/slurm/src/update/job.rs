//! The settings of `scontrol update JobId=…`.

use turno_model::ids::PartitionName;
use turno_model::request::{Gpus, GpusPer, Memory};
use turno_model::submission::JobChange;
use turno_model::view::JobView;

use super::Setting;
use crate::context::Units;
use crate::time::Clock;
use crate::{InputError, gres, hostlist, time, values};

const KEYS: &[&str] = &[
    "JobName|Name",
    "Comment",
    "TimeLimit|Time",
    "Requeue",
    "MailType",
    "MailUser",
    "ArrayTaskThrottle",
    "Account",
    "QOS",
    "ReservationName",
    "Nice",
    "StartTime|EligibleTime",
    "Dependency",
    "Partition",
    "NumNodes|ReqNodes",
    "NumCPUs",
    "NumTasks",
    "TasksPerNode",
    "CPUsPerTask",
    "MinMemoryNode",
    "MinMemoryCPU",
    "MinMemoryGPU",
    "Gres|TresPerNode",
    "Licenses",
    "TimeMin",
    "Deadline",
    "Gpus|TresPerJob",
    "GpusPerTask|TresPerTask",
    "OverSubscribe|Shared",
    "ReqNodeList|NodeList",
    "ExcNodeList",
    "Features",
];

/// Returns the change that the settings ask for. `TimeLimit+=` and `NumCPUs` depend on the job's
/// `current` state.
pub fn job_change(
    settings: &[Setting],
    current: &JobView,
    clock: &Clock,
) -> Result<JobChange, InputError> {
    let mut change = JobChange::default();
    let mut total_cpus = None;
    for setting in settings {
        match setting.match_key(KEYS)? {
            "TimeLimit" => change.time_limit_s = Some(setting.duration_s(current.time_limit_s)?),
            key if setting.sign.is_some() => {
                return Err(InputError::new(format!(
                    "{key} takes no += or -=; give its whole value"
                )));
            }
            "NumCPUs" => total_cpus = Some(setting.parse(values::parse_count)?),
            key => apply(&mut change, key, setting, clock)?,
        }
    }

    if let Some(cpus) = total_cpus {
        let tasks = change.applied_to(&current.request).tasks_min();
        if !cpus.is_multiple_of(tasks) {
            return Err(InputError::new(format!(
                "NumCPUs must be a multiple of the job's {tasks} tasks; \
                 or set NumTasks and CPUsPerTask"
            )));
        }
        change.cpus_per_task.get_or_insert(cpus / tasks);
    }
    Ok(change)
}

/// Applies a setting that does not depend on the job's current state. `key` is its main name.
fn apply(
    change: &mut JobChange,
    key: &str,
    setting: &Setting,
    clock: &Clock,
) -> Result<(), InputError> {
    let value = setting.value;
    let count = || setting.parse(values::parse_count);
    let mib = || setting.parse(values::parse_memory_mib);
    let gpus = |per| setting.parse(|text| parse_gpus(text, per));
    let nodes = || setting.parse(hostlist::expand_node_names);
    match key {
        "JobName" => change.name = Some(value.to_owned()),
        "Comment" => change.comment = Some(value.to_owned()),
        "Requeue" => change.requeue = Some(setting.parse(values::parse_yes)?),
        "MailType" => {
            let types = change.mail_on.insert(Vec::new());
            setting.parse(|list| values::parse_mail_types(list, types))?;
        }
        "MailUser" => change.mail_to = Some(values::owned_items(value)),
        "ArrayTaskThrottle" => {
            let invalid = |_| setting.invalid("write a number, or 0 for no limit");
            change.running_max = Some(value.parse().map_err(invalid)?);
        }
        "Account" => change.account = Some(value.to_owned()),
        "QOS" => change.qos = Some(value.to_owned()),
        "ReservationName" => change.reservation = Some(value.to_owned()),
        "Nice" => change.nice = Some(setting.parse(values::parse_nice)?),
        "StartTime" => change.begin = Some(setting.parse(|text| time::parse_moment(text, clock))?),
        "Dependency" => change.dependency = Some(setting.parse(str::parse)?),
        "Partition" => {
            change.partitions = Some(values::items(value).map(PartitionName::from).collect())
        }
        "NumNodes" => change.nodes = Some(setting.parse(values::parse_node_count)?),
        "NumTasks" => change.tasks = Some(count()?),
        "TasksPerNode" => change.tasks_per_node = Some(count()?),
        "CPUsPerTask" => change.cpus_per_task = Some(count()?),
        "MinMemoryNode" => change.memory = Some(Memory::MibPerNode(mib()?)),
        "MinMemoryCPU" => change.memory = Some(Memory::MibPerCpu(mib()?)),
        "MinMemoryGPU" => change.memory = Some(Memory::MibPerGpu(mib()?)),
        "Gres" => {
            let gres = if value.is_empty() {
                gres::parse("none")?
            } else {
                setting.parse(gres::parse)?
            };
            change.gpus = Some(gres.gpus.unwrap_or(values::parse_gpus("0", GpusPer::Node)?));
            change.gres = Some(gres.others);
        }
        "Licenses" => change.licenses = Some(setting.parse(gres::parse_licenses)?),
        "TimeMin" => change.time_min_s = Some(setting.parse(time::parse_limit)?),
        "Deadline" => {
            change.deadline = Some(setting.parse(|text| time::parse_moment(text, clock))?)
        }
        "Gpus" => change.gpus = Some(gpus(GpusPer::Job)?),
        "GpusPerTask" => change.gpus = Some(gpus(GpusPer::Task)?),
        "OverSubscribe" => change.exclusive = Some(!setting.parse(values::parse_yes)?),
        "ReqNodeList" => change.required_nodes = Some(nodes()?),
        "ExcNodeList" => change.excluded_nodes = Some(nodes()?),
        "Features" => change.constraint = Some(value.to_owned()),
        _ => unreachable!("{key} is in KEYS, so it needs an arm here"),
    }
    Ok(())
}

/// Parses GPUs, also in the form `gres:gpu:2` in which `squeue` prints them.
fn parse_gpus(text: &str, per: GpusPer) -> Result<Gpus, InputError> {
    let text = text.trim_start_matches("gres:").trim_start_matches("gpu:");
    values::parse_gpus(text, per)
}

/// Returns the arguments of `scontrol update` that make this change to a job's size, time limit,
/// nodes or partition.
pub fn to_arguments(change: &JobChange) -> String {
    let mut settings = Vec::new();
    if let Some(gpus) = &change.gpus {
        let prefix = match gpus.per {
            GpusPer::Node => "Gres=gpu:",
            GpusPer::Job => "Gpus=",
            GpusPer::Task => "GpusPerTask=",
        };
        settings.push(format!("{prefix}{}", values::gpus(gpus)));
    }
    if let Some(nodes) = change.nodes {
        settings.push(format!("NumNodes={}", nodes.min));
    }
    if let Some(tasks) = change.tasks {
        settings.push(format!("NumTasks={tasks}"));
    }
    if let Some(tasks) = change.tasks_per_node {
        settings.push(format!("TasksPerNode={tasks}"));
    }
    if let Some(cpus) = change.cpus_per_task {
        settings.push(format!("CPUsPerTask={cpus}"));
    }
    if let Some(memory) = change.memory {
        let (key, size) = values::memory_setting(memory, Units::Usual);
        settings.push(format!("{key}={size}"));
    }
    if let Some(seconds) = change.time_limit_s {
        // Slurm's form would be rounded up to whole minutes.
        let limit = if seconds % 60 == 0 {
            time::long(seconds)
        } else {
            format!("{seconds}s")
        };
        settings.push(format!("TimeLimit={limit}"));
    }
    if let Some(exclusive) = change.exclusive {
        let oversubscribe = if exclusive { "NO" } else { "YES" };
        settings.push(format!("OverSubscribe={oversubscribe}"));
    }
    if let Some(names) = &change.required_nodes {
        settings.push(format!("ReqNodeList={}", hostlist::fold(names)));
    }
    if let Some(names) = &change.partitions {
        settings.push(format!("Partition={}", names.join(",")));
    }
    settings.join(" ")
}
