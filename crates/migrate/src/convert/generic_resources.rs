//! Converts a node's `Gres` setting, with what `gres.conf` adds to it.

use std::collections::HashMap;

use turno_model::limits::{GPU_SHARDS_MAX, NODE_GPUS_MAX, NODE_GRES_KINDS_MAX};
use turno_model::request::Amounts;
use turno_model::shards::SHARD;
use turno_model::text;
use turno_slurm::{gres, hostlist, values};

use super::leftovers;
use super::nodes::NodeNotes;
use super::toml_text::Table;
use crate::Notes;
use crate::slurm::conf_file::Section;
use crate::slurm::settings::{Settings, is_one_of};
use crate::slurm::tres;

/// The GPUs and the other generic resources of a node.
#[derive(Default, PartialEq)]
pub struct NodeResources {
    /// The number of GPUs of each model. The model is empty if Slurm has none.
    pub gpus: Vec<(String, u32)>,
    /// The shards of all its GPUs together.
    shards: u64,
    /// The shards of each GPU, or 0 if they are not shared.
    gpu_shards: u32,
    others: Amounts,
}

impl NodeResources {
    pub fn add_to(&self, table: &mut Table) {
        let item = |(model, count): &(String, u32)| match model.as_str() {
            "" => count.to_string(),
            _ => format!("{model}:{count}"),
        };
        if !self.gpus.is_empty() {
            table.set("gpus", Vec::from_iter(self.gpus.iter().map(item)).join(","));
        }
        if self.gpu_shards > 0 {
            table.set("gpu_shards", i64::from(self.gpu_shards));
        }
        if !self.others.is_empty() {
            table.set("gres", gres::list(&self.others));
        }
    }
}

/// The lines of `gres.conf` by the node that they name. Those for every node are under `None`.
pub type LinesByNode<'a> = HashMap<Option<String>, Vec<&'a Settings>>;

/// Sorts the lines of `gres.conf` by node, and reports what turno does not take from them.
pub fn lines_by_node<'a>(lines: &'a [Settings], notes: &mut Notes) -> LinesByNode<'a> {
    let mut by_node = LinesByNode::new();
    for line in lines {
        for (key, value) in line.effective() {
            leftovers::explain_gres_setting(key, value, notes);
        }
        let Some(list) = line.get("NodeName") else {
            by_node.entry(None).or_default().push(line);
            continue;
        };
        for node in hostlist::expand(list).unwrap_or_default() {
            by_node.entry(Some(node)).or_default().push(line);
        }
    }
    by_node
}

/// Takes a node's `Gres` setting, such as `gpu:l40s:2(S:0-1),nvme:no_consume:400G`.
pub fn of_node(section: &mut Section, lines: &LinesByNode, notes: &mut NodeNotes) -> NodeResources {
    let list = without_parentheses(&section.settings.take("Gres").unwrap_or_default());
    let mut resources = NodeResources::default();
    for item in values::items(&list) {
        if let Err(explanation) = add_item(item, &mut resources) {
            notes.not_carried(&section.name, format!("Gres={item}"), explanation);
        }
    }

    let own_lines = lines.get(&Some(section.name.clone())).or(lines.get(&None));
    let own_lines = own_lines.map_or(&[][..], Vec::as_slice);
    if resources.shards > 0 {
        let setting = format!("Gres=shard:{}", resources.shards);
        if let Some(explanation) = divide_shards(&mut resources, own_lines) {
            notes.not_carried(&section.name, setting, explanation);
        }
    }

    // Slurm also takes the models from `gres.conf`.
    if let [(model, count)] = resources.gpus.as_slice()
        && model.is_empty()
    {
        let models = gpu_models(own_lines);
        if models.iter().map(|(_, count)| count).sum::<u32>() == *count {
            resources.gpus = models;
        }
    }
    resources
}

/// Divides the node's shards evenly among its GPUs. Returns how that differs from Slurm, if it does.
fn divide_shards(resources: &mut NodeResources, lines: &[&Settings]) -> Option<&'static str> {
    let gpus: u64 = resources
        .gpus
        .iter()
        .map(|(_, count)| u64::from(*count))
        .sum();
    let Some(each) = resources.shards.checked_div(gpus) else {
        return Some("Shards are parts of GPUs, and these nodes have none.");
    };
    resources.gpu_shards = each.clamp(1, GPU_SHARDS_MAX.into()) as u32;
    if each > GPU_SHARDS_MAX.into() {
        return Some(
            "A GPU in turno has at most 100 shards. Jobs must ask for fewer, or use --gpu-memory.",
        );
    }

    let is_shard = |line: &&&Settings| is_one_of(line.get("Name").unwrap_or_default(), &[SHARD]);
    let differs = |line: &&Settings| {
        let count = line.get("Count").and_then(tres::amount);
        let files = file_count(line).map(u64::from);
        count
            .zip(files)
            .is_some_and(|(count, files)| count as u64 != each * files)
    };
    let is_uneven =
        !resources.shards.is_multiple_of(gpus) || lines.iter().filter(is_shard).any(differs);
    is_uneven.then_some(
        "All GPUs of a node in turno have the same number of shards. Check gpu_shards in turno.toml.",
    )
}

/// Returns how many device files a line of `gres.conf` names, if it names any.
fn file_count(line: &Settings) -> Option<u32> {
    // Lists of files have the syntax of lists of nodes.
    let files = hostlist::expand(&line.get("File")?.replace('/', "_")).ok()?;
    Some(files.len() as u32)
}

fn without_parentheses(list: &str) -> String {
    let mut pieces = list.split('(');
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        kept += piece.split_once(')').map_or("", |(_, after)| after);
    }
    kept
}

/// Adds one `NAME[:TYPE][:no_consume][:COUNT]`, or returns why turno cannot have it.
fn add_item(item: &str, resources: &mut NodeResources) -> Result<(), &'static str> {
    let mut parts: Vec<_> = item.split(':').collect();
    let written = parts[1..].last().and_then(|last| tres::amount(last));
    if written.is_some() {
        parts.pop();
    }
    let amount = written.unwrap_or(1.0) as u64;

    if parts.iter().any(|part| is_one_of(part, &["no_consume"])) {
        return Err("turno counts every generic resource. Give these nodes a feature instead.");
    }
    if is_one_of(parts[0], &["mps"]) {
        return Err(
            "turno has no MPS. Set gpu_shards, and have these jobs ask for shards or whole GPUs.",
        );
    }
    if parts.len() > 2 || !parts.iter().all(|part| text::is_plain_name(part)) {
        return Err(super::UNUSABLE_NAME);
    }
    if amount == 0 {
        return Ok(());
    }

    if is_one_of(parts[0], &["gpu"]) {
        let earlier: u32 = resources.gpus.iter().map(|(_, count)| count).sum();
        if amount.saturating_add(earlier.into()) > NODE_GPUS_MAX as u64 {
            return Err("A node in turno has at most 128 GPUs.");
        }
        let model = parts.get(1).copied().unwrap_or_default();
        resources.gpus.push((model.to_owned(), amount as u32));
    } else if is_one_of(parts[0], &[SHARD]) {
        resources.shards = resources.shards.saturating_add(amount);
    } else if resources.others.len() < NODE_GRES_KINDS_MAX {
        *resources.others.entry(parts.join(":")).or_default() += amount;
    } else {
        return Err("A node in turno has at most 8 kinds of generic resource besides GPUs.");
    }
    Ok(())
}

/// Returns the number of GPUs of each model that lines of `gres.conf` describe.
fn gpu_models(lines: &[&Settings]) -> Vec<(String, u32)> {
    let mut models: Vec<(String, u32)> = Vec::new();
    for line in lines {
        let is_gpu = is_one_of(line.get("Name").unwrap_or_default(), &["gpu"]);
        let model = line.get("Type").unwrap_or_default();
        if !is_gpu || !text::is_plain_name(model) {
            continue;
        }
        let stated = line.get("Count").and_then(|count| count.parse::<u8>().ok());
        let count = stated.map_or(file_count(line).unwrap_or(1), u32::from);
        match models.last_mut() {
            Some((last, total)) if last == model => *total += count,
            _ => models.push((model.to_owned(), count)),
        }
    }
    models
}
