//! The `[[partition]]` sections.

use std::collections::HashSet;

use serde::Deserialize;
use toml::Spanned;
use turno_model::config::{
    JobDefaults, NodeConfig, PartitionAccess, PartitionConfig, PartitionState,
};
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::ids::NodeName;
use turno_model::limits::{HOSTLIST_NAMES_MAX, NODE_CPUS_MAX};
use turno_slurm::time;

use crate::value::InvalidValue;
use crate::{groups, nodes, slurm_backend, value};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionSection {
    name: SpannedText,
    nodes: Option<SpannedText>,
    slurm: Option<Spanned<slurm_backend::Section>>,
    max_time: Option<SpannedQuantity>,
    default_time: Option<SpannedQuantity>,
    default: Option<Spanned<bool>>,
    #[serde(default)]
    priority: u32,
    #[serde(default)]
    preemptible: bool,
    state: Option<SpannedText>,
    #[serde(default)]
    allow_groups: Vec<SpannedText>,
    #[serde(default)]
    allow_accounts: Vec<SpannedText>,
    #[serde(default)]
    deny_accounts: Vec<SpannedText>,
    #[serde(default)]
    allow_qos: Vec<SpannedText>,
    #[serde(default)]
    deny_qos: Vec<SpannedText>,
    max_nodes: Option<Spanned<u32>>,
    default_cpus_per_gpu: Option<Spanned<u32>>,
    default_memory_per_gpu: Option<SpannedQuantity>,
    default_memory_per_cpu: Option<SpannedQuantity>,
}

/// Returns the partitions, of which exactly one is the default. Without any section, there is one
/// partition named `main` with all nodes.
pub fn check(
    sections: &[PartitionSection],
    nodes: &[NodeConfig],
    kill_wait_s: u64,
) -> Result<Vec<PartitionConfig>, ConfigError> {
    let mut partitions = Vec::new();
    for section in sections {
        partitions.push(check_one(section, &partitions, nodes, kill_wait_s)?);
    }

    if partitions.is_empty() {
        partitions.push(PartitionConfig::new("main", all_names(nodes)));
    }
    if !partitions.iter().any(|partition| partition.default) {
        partitions[0].default = true;
    }
    Ok(partitions)
}

fn check_one(
    section: &PartitionSection,
    earlier: &[PartitionConfig],
    nodes: &[NodeConfig],
    kill_wait_s: u64,
) -> Result<PartitionConfig, ConfigError> {
    let name = value::parse("name", &section.name, value::plain_name)?;
    if earlier.iter().any(|other| *other.name == name) {
        let cause = format!("the partition {name} is defined twice");
        return Err(ConfigError::at(&section.name, cause));
    }

    let mut partition = PartitionConfig {
        nodes: members(section, &name, nodes)?,
        name: name.into(),
        max_time_s: value::time_limit_s("max_time", section.max_time.as_ref())?,
        default_time_s: value::time_limit_s("default_time", section.default_time.as_ref())?,
        default: section.default.as_ref().is_some_and(|flag| *flag.get_ref()),
        priority: section.priority,
        preemptible: section.preemptible,
        state: value::parse_optional("state", &section.state, state)?.unwrap_or_default(),
        access: access(section)?,
        max_nodes: optional_count("max_nodes", &section.max_nodes, HOSTLIST_NAMES_MAX as u32)?,
        defaults: job_defaults(section)?,
        slurm: None,
    };
    if let Some(slurm) = &section.slurm {
        let backend = slurm_backend::check(slurm, nodes, kill_wait_s)?;
        fit_times_to_pilots(&mut partition, section, backend.time_s, kill_wait_s)?;
        partition.slurm = Some(Box::new(backend));
    }

    if let Some(setting) = &section.default_time
        && let (Some(default_s), Some(max_s)) = (partition.default_time_s, partition.max_time_s)
        && default_s > max_s
    {
        return Err(ConfigError::at(
            setting,
            "default_time is longer than max_time",
        ));
    }
    if let Some(setting) = &section.default
        && partition.default
        && let Some(other) = earlier.iter().find(|other| other.default)
    {
        let cause = format!("{} is already the default partition", other.name);
        return Err(ConfigError::at(setting, cause));
    }
    Ok(partition)
}

fn state(name: &str) -> Result<PartitionState, InvalidValue> {
    name.parse()
        .map_err(|_| InvalidValue::new("write \"up\", \"down\", \"drain\" or \"inactive\""))
}

fn access(section: &PartitionSection) -> Result<PartitionAccess, ConfigError> {
    let names = |key, list| value::parse_list(key, list, listed_name);
    let group = |name: &str| refuse_all(name).and_then(groups::group_name);
    Ok(PartitionAccess {
        allow_groups: value::parse_list("allow_groups", &section.allow_groups, group)?,
        allow_accounts: names("allow_accounts", &section.allow_accounts)?,
        deny_accounts: names("deny_accounts", &section.deny_accounts)?,
        allow_qos: names("allow_qos", &section.allow_qos)?,
        deny_qos: names("deny_qos", &section.deny_qos)?,
    })
}

fn listed_name(name: &str) -> Result<String, InvalidValue> {
    refuse_all(name).and_then(value::plain_name)
}

/// Refuses Slurm's word for everyone, which as a name would shut everyone out.
fn refuse_all(name: &str) -> Result<&str, InvalidValue> {
    if name == "ALL" {
        return Err(InvalidValue::new(
            "to allow everyone, leave out the setting",
        ));
    }
    Ok(name)
}

fn job_defaults(section: &PartitionSection) -> Result<JobDefaults, ConfigError> {
    let size = |key, setting: &Option<SpannedQuantity>| {
        let size = setting.as_ref().map(|size| value::size_mib(key, size));
        size.transpose()
    };
    let cpus = &section.default_cpus_per_gpu;
    Ok(JobDefaults {
        cpus_per_gpu: optional_count("default_cpus_per_gpu", cpus, NODE_CPUS_MAX)?,
        memory_mib_per_gpu: size("default_memory_per_gpu", &section.default_memory_per_gpu)?,
        memory_mib_per_cpu: size("default_memory_per_cpu", &section.default_memory_per_cpu)?,
    })
}

fn optional_count(
    key: &str,
    setting: &Option<Spanned<u32>>,
    max: u32,
) -> Result<Option<u32>, ConfigError> {
    let count = setting.as_ref().map(|count| value::count(key, count, max));
    count.transpose()
}

fn all_names(nodes: &[NodeConfig]) -> Vec<NodeName> {
    nodes.iter().map(|node| node.name.clone()).collect()
}

/// Returns a partition's nodes, in the order of `nodes`. A partition of pilots has none.
fn members(
    section: &PartitionSection,
    name: &str,
    nodes: &[NodeConfig],
) -> Result<Vec<NodeName>, ConfigError> {
    let list = match (&section.nodes, &section.slurm) {
        (Some(list), None) => list,
        (None, Some(_)) => return Ok(Vec::new()),
        (None, None) => {
            let cause = format!("the partition {name} needs `nodes`, or a [partition.slurm]");
            return Err(ConfigError::at(&section.name, cause));
        }
        (Some(list), Some(_)) => {
            let cause =
                "a partition with [partition.slurm] gets its nodes from there; leave out `nodes`";
            return Err(ConfigError::at(list, cause));
        }
    };
    if list.get_ref() == "ALL" {
        return Ok(all_names(nodes));
    }

    let mut unmatched: HashSet<_> = value::parse("nodes", list, nodes::parse_names)?
        .into_iter()
        .collect();
    let mut members = Vec::new();
    for node in nodes {
        if unmatched.remove(&node.name) {
            members.push(node.name.clone());
        }
    }
    if let Some(unknown) = unmatched.iter().min() {
        return Err(ConfigError::at(list, nodes::unknown_node(unknown, nodes)));
    }
    Ok(members)
}

/// Checks that the partition's longest job fits in a pilot, and derives the time limits that are
/// not set from the pilot's.
fn fit_times_to_pilots(
    partition: &mut PartitionConfig,
    section: &PartitionSection,
    pilot_time_s: u64,
    kill_wait_s: u64,
) -> Result<(), ConfigError> {
    let longest_s = slurm_backend::longest_job_s(pilot_time_s, kill_wait_s);
    if let Some(setting) = &section.max_time
        && partition.max_time_s.is_none_or(|max_s| max_s > longest_s)
    {
        let longest = time::long(longest_s);
        let cause = format!("max_time can be at most {longest}, to fit a pilot's time");
        return Err(ConfigError::at(setting, cause));
    }

    let max_s = *partition.max_time_s.get_or_insert(longest_s);
    // If the default were the maximum, a job without `--time` would fit only in a new pilot.
    let quarter_s = (pilot_time_s / 4).next_multiple_of(60);
    partition.default_time_s.get_or_insert(quarter_s.min(max_s));
    Ok(())
}
