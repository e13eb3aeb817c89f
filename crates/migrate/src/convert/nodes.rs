//! Converts the `NodeName` lines, with what slurmctld knows about the nodes now.

use std::collections::HashMap;

use turno_model::constraint::is_feature_char;
use turno_model::limits::NODE_CPUS_MAX;
use turno_model::text;
use turno_slurm::{hostlist, values};

use super::generic_resources::{self, NodeResources};
use super::toml_text::Table;
use super::{Converter, UNUSABLE_NAME, leftovers};
use crate::slurm::conf_file::Section;
use crate::slurm::settings::{Settings, is_one_of};
use crate::slurm::tres;
use crate::{Notes, Result};

/// What a node gets for each CPU if Slurm does not know its memory.
const ASSUMED_MIB_PER_CPU: u64 = 1024;
/// The names under which `scontrol show node` prints settings, each with its name in the file.
const LIVE_SETTINGS: [(&str, &str); 4] = [
    ("CPUTot", "CPUs"),
    ("RealMemory", "RealMemory"),
    ("AvailableFeatures", "Features"),
    ("Gres", "Gres"),
];

pub struct Node {
    pub name: String,
    pub hardware: Hardware,
}

#[derive(PartialEq)]
pub struct Hardware {
    pub cpus: u32,
    pub memory_mib: u64,
    pub features: Vec<String>,
    pub resources: NodeResources,
    /// The sockets, and the threads of each core.
    layout: Option<(u32, u32)>,
}

/// Collects notes about single nodes, so that each is reported once with a list of nodes.
#[derive(Default)]
pub struct NodeNotes(Vec<NodeNote>);

struct NodeNote {
    setting: String,
    explanation: &'static str,
    add: AddNote,
    nodes: Vec<String>,
}

/// One of the methods of [`Notes`].
type AddNote = fn(&mut Notes, String, &'static str);

impl NodeNotes {
    pub fn not_carried(&mut self, node: &str, setting: String, explanation: &'static str) {
        self.push(node, setting, explanation, Notes::not_carried);
    }

    pub fn changed(&mut self, node: &str, setting: String, explanation: &'static str) {
        self.push(node, setting, explanation, Notes::changed);
    }

    fn push(&mut self, node: &str, setting: String, explanation: &'static str, add: AddNote) {
        let nodes = vec![node.to_owned()];
        let is_same = |note: &&mut NodeNote| note.setting == setting;
        match self.0.iter_mut().rev().find(is_same) {
            Some(note) => note.nodes.extend(nodes),
            None => self.0.push(NodeNote {
                setting,
                explanation,
                add,
                nodes,
            }),
        }
    }

    fn report(self, notes: &mut Notes) {
        for note in self.0 {
            let subject = format!("{} (on {})", note.setting, hostlist::fold(&note.nodes));
            (note.add)(notes, subject, note.explanation);
        }
    }
}

/// Returns the nodes in the order of their names.
pub fn convert(converter: &mut Converter) -> Result<Vec<Node>> {
    let site = converter.site;
    let mut node_notes = NodeNotes::default();
    let mut sections = single_nodes(&site.conf.nodes, &mut node_notes)?;
    if let Some(controller) = &site.controller {
        apply_live_settings(&mut sections, &controller.nodes, &mut node_notes);
    }
    sections.sort_by_cached_key(|section| hostlist::sort_key(&section.name));

    let gres_lines = generic_resources::lines_by_node(&site.gres, &mut converter.notes);
    let mut nodes = Vec::new();
    for mut section in sections {
        if !text::is_plain_name(&section.name) {
            let subject = format!("NodeName={}", section.name);
            converter.notes.not_carried(subject, UNUSABLE_NAME);
            continue;
        }
        let resources = generic_resources::of_node(&mut section, &gres_lines, &mut node_notes);
        let hardware = hardware(&mut section, resources, &mut node_notes)?;
        explain_rest(&section, &mut node_notes, &mut converter.notes);
        nodes.push(Node {
            name: section.name,
            hardware,
        });
    }

    node_notes.report(&mut converter.notes);
    if nodes.is_empty() {
        converter.notes.not_carried(
            "NodeName",
            "Slurm's files define no node, so turno's only node is the head's machine. Add the \
             others with `turno node add`.",
        );
    }
    Ok(nodes)
}

/// Returns the names in a node list of a section.
pub fn expand(section: &Section, list: &str) -> Result<Vec<String>> {
    hostlist::expand(list).map_err(|cause| section.invalid(format!("{list}: {cause}")))
}

/// Returns a section for each node.
fn single_nodes(lines: &[Section], notes: &mut NodeNotes) -> Result<Vec<Section>> {
    let mut places = HashMap::new();
    let mut sections = Vec::new();
    for line in lines {
        let mut settings = line.settings.clone();
        let host_names = settings.take("NodeHostname").unwrap_or_default();
        let host_names = expand(line, &host_names)?;

        for (position, name) in expand(line, &line.name)?.into_iter().enumerate() {
            if let Some(place) = places.insert(name.clone(), &line.place) {
                let cause = format!("the node {name} is also defined at {place}; remove one");
                return Err(line.invalid(cause));
            }
            let host_name = host_names.get(position).or(host_names.last());
            if host_name.is_some_and(|host| host.split('.').next() != name.split('.').next()) {
                notes.not_carried(
                    &name,
                    "NodeHostname".to_owned(),
                    "A node gets its name when it joins, and connects to the head itself. \
                     `mpirun` needs each node's name to resolve to its machine.",
                );
            }
            sections.push(Section {
                name,
                place: line.place.clone(),
                settings: settings.clone(),
            });
        }
    }
    Ok(sections)
}

/// Adds the nodes that joined Slurm by themselves, and the changes that `scontrol update` made.
fn apply_live_settings(sections: &mut Vec<Section>, live: &[Section], notes: &mut NodeNotes) {
    let names = sections.iter().map(|section| section.name.clone());
    let positions: HashMap<_, _> = names.zip(0..).collect();
    for node in live {
        let position = positions.get(&node.name).copied().unwrap_or_else(|| {
            sections.push(Section {
                settings: Settings::default(),
                ..node.clone()
            });
            sections.len() - 1
        });
        for (live_key, key) in LIVE_SETTINGS {
            if let Some(value) = node.settings.get(live_key) {
                sections[position].settings.push(key, value);
            }
        }

        let is_out_of_service = ["drain", "down", "fail"]
            .iter()
            .any(|state| node.settings.mentions("State", state));
        if is_out_of_service {
            let reason = node.settings.get("Reason").unwrap_or("none");
            let reason = reason.rsplit_once(" [").map_or(reason, |(words, _)| words);
            notes.not_carried(
                &node.name,
                format!("out of service, with Reason={reason}"),
                leftovers::NODE_STATE,
            );
        }
    }
}

/// Takes a setting that must be a whole number.
fn take_number(section: &mut Section, key: &str) -> Result<Option<u32>> {
    let Some(value) = section.settings.take(key) else {
        return Ok(None);
    };
    let invalid = |_| section.invalid(format!("{key}={value} is not a whole number"));
    value.parse().map(Some).map_err(invalid)
}

fn hardware(
    section: &mut Section,
    resources: NodeResources,
    notes: &mut NodeNotes,
) -> Result<Hardware> {
    let (cpus, layout) = processors(section, notes)?;
    let memory_mib = memory_mib(section, cpus, notes)?;

    let list = section.settings.take("Features").unwrap_or_default();
    let mut features = Vec::new();
    for feature in values::items(&list) {
        if feature.chars().all(is_feature_char) {
            features.push(feature.to_owned());
        } else {
            notes.not_carried(
                &section.name,
                format!("Features={feature}"),
                "A feature in turno has letters, digits and _-.:=+/. Add it under another name.",
            );
        }
    }
    Ok(Hardware {
        cpus,
        memory_mib,
        features,
        resources,
        layout,
    })
}

/// Returns the CPUs that jobs may use, with the layout if the line states one that fits them.
fn processors(section: &mut Section, notes: &mut NodeNotes) -> Result<(u32, Option<(u32, u32)>)> {
    let boards = take_number(section, "Boards")?.unwrap_or(1);
    let sockets = take_number(section, "SocketsPerBoard")?.or(take_number(section, "Sockets")?);
    let sockets = sockets.map(|sockets| sockets.saturating_mul(boards));
    let cores = take_number(section, "CoresPerSocket")?.unwrap_or(1);
    let threads = take_number(section, "ThreadsPerCore")?.unwrap_or(1);
    let all_cores = sockets.unwrap_or(boards).saturating_mul(cores);
    let all_threads = all_cores.saturating_mul(threads);
    let cpus = take_number(section, "CPUs")?.unwrap_or(all_threads);
    if !(1..=NODE_CPUS_MAX).contains(&cpus) {
        let cause = format!("it gives {cpus} CPUs, and a node has from 1 to {NODE_CPUS_MAX}");
        return Err(section.invalid(cause));
    }

    let cpus_per_core = if cpus == all_cores { 1 } else { threads };
    let special_cores = take_number(section, "CoreSpecCount")?.unwrap_or(0);
    let special_list = section.settings.take("CpuSpecList").unwrap_or_default();
    let listed = hostlist::expand(&format!("cpu[{special_list}]")).map_or(0, |all| all.len());
    let special = special_cores.saturating_mul(cpus_per_core);
    let special = special.max(listed as u32).min(cpus - 1);
    if special > 0 {
        notes.changed(
            &section.name,
            "CoreSpecCount or CpuSpecList".to_owned(),
            "The node offers that many fewer CPUs, but turno chooses which ones stay free.",
        );
    }

    // Without a layout in the file, the worker reports the real one.
    let sockets = sockets.filter(|_| special == 0 && cpus == all_threads);
    Ok((cpus - special, sockets.map(|sockets| (sockets, threads))))
}

fn memory_mib(section: &mut Section, cpus: u32, notes: &mut NodeNotes) -> Result<u64> {
    let written = section.settings.take("RealMemory");
    let written = written.as_deref().unwrap_or("1");
    let invalid = || section.invalid(format!("RealMemory={written} is not a number of MiB"));
    let real_mib = tres::memory_mib(written).ok_or_else(invalid)?;
    let kept_mib = take_number(section, "MemSpecLimit")?.unwrap_or(0);

    let memory_mib = real_mib.saturating_sub(kept_mib.into());
    if memory_mib > 1 {
        return Ok(memory_mib);
    }
    notes.changed(
        &section.name,
        "no RealMemory".to_owned(),
        "turno always counts memory, and assumes 1G for each CPU here. Set `memory` in turno.toml \
         to what jobs may use.",
    );
    Ok(u64::from(cpus) * ASSUMED_MIB_PER_CPU)
}

/// Reports the settings of a node that were not converted.
fn explain_rest(section: &Section, node_notes: &mut NodeNotes, notes: &mut Notes) {
    for (key, value) in section.settings.effective() {
        if is_one_of(key, &["NodeAddr", "BcastAddr", "Port"]) {
            notes.not_needed(format!("{key} of nodes"), leftovers::NETWORK);
        } else if let Some(explanation) = leftovers::of_node(key, value) {
            node_notes.not_carried(&section.name, format!("{key}={value}"), explanation);
        }
    }
}

/// Returns a `[[node]]` section for each kind of hardware.
pub fn tables(nodes: &[Node]) -> Vec<Table> {
    let mut groups: Vec<(&Hardware, Vec<String>)> = Vec::new();
    for Node { name, hardware } in nodes {
        match groups.iter_mut().rfind(|(other, _)| *other == hardware) {
            Some((_, names)) => names.push(name.clone()),
            None => groups.push((hardware, vec![name.clone()])),
        }
    }

    let mut tables = Vec::new();
    for (hardware, names) in groups {
        let mut table = Table::new("[[node]]");
        table.set("names", hostlist::fold(&names));
        table.set("cpus", hardware.cpus);
        if let Some((sockets, threads)) = hardware.layout {
            table.set("sockets", sockets);
            table.set("threads_per_core", threads);
        }
        table.set("memory", values::memory(hardware.memory_mib));
        table.set_list("features", &hardware.features);
        hardware.resources.add_to(&mut table);
        tables.push(table);
    }
    tables
}
