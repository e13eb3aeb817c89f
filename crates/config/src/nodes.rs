//! The `[[node]]` sections.

use std::collections::HashSet;

use serde::Deserialize;
use toml::Spanned;
use turno_model::config::NodeConfig;
use turno_model::config_error::{ConfigError, SpannedQuantity, SpannedText};
use turno_model::constraint::is_feature_char;
use turno_model::cpu_layout::CpuLayout;
use turno_model::ids::NodeName;
use turno_model::limits::{
    GPU_SHARDS_MAX, HOSTLIST_NAMES_MAX, NODE_CPUS_MAX, NODE_GPUS_MAX, NODE_GRES_KINDS_MAX,
};
use turno_model::request::{Amounts, Gpus, GpusPer};
use turno_slurm::{gres, hostlist, values};

use crate::value;
use crate::value::InvalidValue;

/// One or more nodes with the same hardware.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeSection {
    names: SpannedText,
    cpus: Spanned<u32>,
    memory: SpannedQuantity,
    #[serde(default)]
    features: Vec<SpannedText>,
    gpus: Option<SpannedText>,
    gpu_shards: Option<Spanned<u32>>,
    gpu_memory: Option<SpannedQuantity>,
    gres: Option<SpannedText>,
    sockets: Option<Spanned<u32>>,
    threads_per_core: Option<Spanned<u32>>,
}

/// Returns every node, sorted by name. With `simulate`, no node is a machine that can be measured.
pub fn check(sections: &[NodeSection], simulate: bool) -> Result<Vec<NodeConfig>, ConfigError> {
    let mut nodes = Vec::new();
    let mut seen = HashSet::new();
    for section in sections {
        let cpus = value::count("cpus", &section.cpus, NODE_CPUS_MAX)?;
        let memory_mib = value::size_mib("memory", &section.memory)?;
        let gpus = value::parse_optional("gpus", &section.gpus, gpu_models)?;
        let gpu_shards = gpu_shards(section, gpus.as_deref())?;
        let gpu_memory_mib = match &section.gpu_memory {
            Some(size) => Some(value::size_mib("gpu_memory", size)?),
            None => None,
        };
        let features = value::parse_list("features", &section.features, feature)?;
        let gres = value::parse_optional("gres", &section.gres, generic_resources)?;
        let cpu_layout = cpu_layout(section, cpus)?.or(simulate.then(|| CpuLayout::flat(cpus)));

        for name in value::parse("names", &section.names, parse_names)? {
            if !seen.insert(name.clone()) {
                let cause = format!("the node {name} is defined twice");
                return Err(ConfigError::at(&section.names, cause));
            }
            nodes.push(NodeConfig {
                name,
                cpus,
                memory_mib,
                gpus: gpus.clone().unwrap_or_default(),
                detects_gpus: gpus.is_none(),
                gpu_shards,
                gpu_memory_mib,
                features: features.clone(),
                cpu_layout,
                gres: gres.clone().unwrap_or_default(),
            });
        }
        if nodes.len() > HOSTLIST_NAMES_MAX {
            let cause = format!("a cluster has at most {HOSTLIST_NAMES_MAX} nodes");
            return Err(ConfigError::at(&section.names, cause));
        }
    }
    check_shards_have_one_meaning(sections, &nodes)?;
    nodes.sort_by_cached_key(|node| hostlist::sort_key(&node.name));
    Ok(nodes)
}

/// Returns how many shards each GPU has, or 0 if the section does not share its GPUs.
fn gpu_shards(section: &NodeSection, gpus: Option<&[String]>) -> Result<u32, ConfigError> {
    let Some(stated) = &section.gpu_shards else {
        return Ok(0);
    };
    if gpus.is_some_and(<[String]>::is_empty) {
        let cause = "gpu_shards: these nodes have no GPUs to share; change gpus or leave it out";
        return Err(ConfigError::at(stated, cause));
    }
    value::count("gpu_shards", stated, GPU_SHARDS_MAX)
}

/// Refuses `gpu_shards` at a site that also defines a generic resource with the name `shard`.
fn check_shards_have_one_meaning(
    sections: &[NodeSection],
    nodes: &[NodeConfig],
) -> Result<(), ConfigError> {
    let stated = sections
        .iter()
        .find_map(|section| section.gpu_shards.as_ref());
    let generic = nodes.iter().find(|node| node.has_generic_shards());
    let (Some(stated), Some(node)) = (stated, generic) else {
        return Ok(());
    };
    let cause = format!(
        "gpu_shards: --gres=shard cannot mean both a part of a GPU and the generic resource of {}; \
         remove shard from its gres, or rename it",
        node.name
    );
    Err(ConfigError::at(stated, cause))
}

/// Returns the layout that the section states, if it states one.
fn cpu_layout(section: &NodeSection, cpus: u32) -> Result<Option<CpuLayout>, ConfigError> {
    let Some(stated) = section
        .sockets
        .as_ref()
        .or(section.threads_per_core.as_ref())
    else {
        return Ok(None);
    };
    let sockets = value::count_or("sockets", &section.sockets, NODE_CPUS_MAX, 1)?;
    let threads = &section.threads_per_core;
    let threads = value::count_or("threads_per_core", threads, NODE_CPUS_MAX, 1)?;
    match CpuLayout::divide(cpus, sockets, threads) {
        Some(layout) => Ok(Some(layout)),
        None => Err(ConfigError::at(
            stated,
            format!("cpus = {cpus} must be a multiple of sockets times threads_per_core"),
        )),
    }
}

/// Parses a node's generic resources, such as `nvme:400,fpga:u250:2`.
fn generic_resources(list: &str) -> Result<Amounts, InvalidValue> {
    let requested = gres::parse(list)?;
    if requested.gpus.is_some() {
        return Err(InvalidValue::new("list GPUs under the key gpus"));
    }
    if requested.others.len() > NODE_GRES_KINDS_MAX {
        return Err(InvalidValue::new(format!(
            "a node has at most {NODE_GRES_KINDS_MAX} kinds of generic resource"
        )));
    }
    Ok(requested.others)
}

/// Parses a hostlist of at least one node.
pub fn parse_names(list: &str) -> Result<Vec<NodeName>, InvalidValue> {
    let names = hostlist::expand(list)?;
    if names.is_empty() {
        return Err(InvalidValue::new("name at least one node"));
    }
    names
        .iter()
        .map(|name| value::plain_name(name).map(NodeName::from))
        .collect()
}

/// Returns the cause of an error about a node that no section defines.
pub fn unknown_node(name: &str, nodes: &[NodeConfig]) -> InvalidValue {
    let known = hostlist::fold(nodes.iter().map(|node| &node.name));
    InvalidValue::new(format!("no [[node]] defines {name}; the nodes are {known}"))
}

/// Parses GPUs of one model, such as `l40s:2` or `gpu:l40s:2`, for a node that has `other_gpus`
/// more.
pub fn parse_gpus(text: &str, other_gpus: usize) -> Result<Gpus, InvalidValue> {
    let gpus = values::parse_gpus(text.strip_prefix("gpu:").unwrap_or(text), GpusPer::Node)?;
    if other_gpus + gpus.count as usize > NODE_GPUS_MAX {
        return Err(InvalidValue::new(format!(
            "a node has at most {NODE_GPUS_MAX} GPUs"
        )));
    }
    Ok(gpus)
}

/// Parses a list such as `l40s:2,a100:1` into the model of each GPU.
fn gpu_models(list: &str) -> Result<Vec<String>, InvalidValue> {
    let mut models = Vec::new();
    for item in values::items(list) {
        let gpus = parse_gpus(item, models.len())?;
        let model = gpus.model.unwrap_or_default();
        models.extend(std::iter::repeat_n(model, gpus.count as usize));
    }
    Ok(models)
}

fn feature(name: &str) -> Result<String, InvalidValue> {
    if name.is_empty() || !name.chars().all(is_feature_char) {
        return Err(InvalidValue::new(format!(
            "{name:?} is no feature; write each as one word, like [\"intel\", \"avx512\"]"
        )));
    }
    Ok(name.to_owned())
}
