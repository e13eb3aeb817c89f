//! Converts a node's `Gres` setting, with what `gres.conf` adds to it.

use std::collections::HashMap;

use turno_model::limits::{NODE_GPUS_MAX, NODE_GRES_KINDS_MAX};
use turno_model::request::Amounts;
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

    // Slurm also takes the models from `gres.conf`.
    if let [(model, count)] = resources.gpus.as_slice()
        && model.is_empty()
    {
        let own_lines = lines.get(&Some(section.name.clone())).or(lines.get(&None));
        let models = gpu_models(own_lines.map_or(&[], Vec::as_slice));
        if models.iter().map(|(_, count)| count).sum::<u32>() == *count {
            resources.gpus = models;
        }
    }
    resources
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
    if is_one_of(parts[0], &["mps", "shard"]) {
        return Err("turno gives each job whole GPUs. Jobs that ask for this must ask for a GPU.");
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
        // Lists of files have the syntax of lists of nodes.
        let files = line.get("File").map(|files| files.replace('/', "_"));
        let files = files.and_then(|files| hostlist::expand(&files).ok());
        let stated = line.get("Count").and_then(|count| count.parse::<u8>().ok());
        let count = stated.map_or(files.map_or(1, |files| files.len() as u32), u32::from);
        match models.last_mut() {
            Some((last, total)) if last == model => *total += count,
            _ => models.push((model.to_owned(), count)),
        }
    }
    models
}
