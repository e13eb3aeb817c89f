//! Converts the `PartitionName` lines, with what slurmctld knows about the partitions now.

use std::collections::{BTreeSet, HashSet};

use turno_model::limits::HOSTLIST_NAMES_MAX;
use turno_model::scheduling::ROOT_ACCOUNT;
use turno_slurm::{hostlist, time, values};

use super::nodes::{self, Node};
use super::toml_text::Table;
use super::{Converter, UNUSABLE_NAME, is_usable_name, leftovers};
use crate::slurm::conf_file::Section;
use crate::slurm::settings::{Settings, is_one_of, is_yes};
use crate::slurm::tres;
use crate::{Notes, Result, Site};

/// The defaults for jobs that `slurm.conf` can set for all partitions, and each can replace.
const INHERITED: [&str; 2] = ["DefCpuPerGPU", "DefMemPerGPU"];
/// What `scontrol show partition` prints besides the partition's settings.
const COMPUTED: [&str; 4] = ["TotalCPUs", "TotalNodes", "TRES", "NodeSets"];

pub struct Partition {
    pub name: String,
    pub nodes: Vec<String>,
    /// The QOS whose limits apply to all its jobs.
    pub qos: Option<String>,
    /// The accounts that it admits, if it does not admit all.
    pub allowed_accounts: Vec<String>,
    /// The QOS that it admits, if it does not admit all.
    pub allowed_qos: Vec<String>,
    pub is_default: bool,
    /// The settings about priority, preemption and billing, which depend on other partitions.
    pub ranking: Settings,
    pub priority: u32,
    pub is_preemptible: bool,
    /// The keys that are converted already.
    table: Table,
}

impl Partition {
    /// Returns its `[[partition]]` section.
    pub fn table(&self) -> Table {
        let mut table = self.table.clone();
        table.set_some("default", self.is_default.then_some(true));
        table.set_some("priority", (self.priority > 0).then_some(self.priority));
        table.set_some("preemptible", self.is_preemptible.then_some(true));
        table
    }

    /// Returns the words by which a note refers to one of its settings.
    pub fn subject(&self, key: &str, value: &str) -> String {
        format!("{key}={value} (partition {})", self.name)
    }
}

pub fn convert(converter: &mut Converter, nodes: &[Node]) -> Result<Vec<Partition>> {
    let mut inherited = Settings::default();
    for key in INHERITED {
        if let Some(value) = converter.carry(key) {
            inherited.push(key, &value);
        }
    }

    let site = converter.site;
    let notes = &mut converter.notes;
    let mut partitions: Vec<Partition> = Vec::new();
    for mut section in current_sections(site, notes) {
        let subject = format!("PartitionName={}", section.name);
        if !is_usable_name(&section.name) {
            notes.not_carried(subject, UNUSABLE_NAME);
            continue;
        }
        if partitions.iter().any(|other| other.name == section.name) {
            return Err(section.invalid(format!("{subject} is defined twice; remove one")));
        }
        let members = members(&mut section, site, nodes, notes)?;
        if members.is_empty() {
            let explanation = "It has no nodes, which a partition in turno needs.";
            notes.not_carried(subject, explanation);
            continue;
        }

        let own = std::mem::replace(&mut section.settings, inherited.clone());
        section.settings.extend(own);
        let partition = convert_one(section, members, notes)?;
        // As in Slurm, the last default partition counts.
        for earlier in &mut partitions {
            earlier.is_default &= !partition.is_default;
        }
        partitions.push(partition);
    }

    if !partitions.iter().any(|partition| partition.is_default) {
        notes.changed(
            "no partition with Default=YES",
            "In turno, a job without --partition goes to the first partition. Without any, all \
             nodes are in one named main.",
        );
    }
    Ok(partitions)
}

/// Returns the partitions as they are now. Only their states come from the file, because an admin
/// closes Slurm's partitions before the switch and does not want turno's closed too.
fn current_sections(site: &Site, notes: &mut Notes) -> Vec<Section> {
    let written = &site.conf.partitions;
    let Some(controller) = &site.controller else {
        return written.clone();
    };

    let mut sections = Vec::new();
    for live in &controller.partitions {
        let in_file = written.iter().find(|section| section.name == live.name);
        let mut section = in_file.unwrap_or(live).clone();
        let state = section.settings.get("State").unwrap_or("UP").to_owned();
        // Of two settings that exclude each other, slurmctld prints the one in force.
        for key in [
            "AllowAccounts",
            "DenyAccounts",
            "AllowQos",
            "DenyQos",
            "QOS",
        ] {
            section.settings.take(key);
        }
        section.settings.extend(live.settings.clone());

        let job_defaults = section.settings.take("JobDefaults").unwrap_or_default();
        for (key, value) in tres::items(&job_defaults) {
            section.settings.push(key, value);
        }
        for key in COMPUTED {
            section.settings.take(key);
        }
        if let Some(live_state) = live.settings.get("State")
            && !is_one_of(live_state, &[&state])
        {
            notes.not_carried(
                format!("State={live_state} (partition {})", live.name),
                "This state was set with scontrol, and turno takes the one in slurm.conf. To keep \
                 it, set the partition's `state` in turno.toml.",
            );
        }
        section.settings.push("State", &state);
        sections.push(section);
    }
    sections
}

/// Takes a partition's `Nodes`, and returns those that turno has, in order.
fn members(
    section: &mut Section,
    site: &Site,
    nodes: &[Node],
    notes: &mut Notes,
) -> Result<Vec<String>> {
    let list = section.settings.take("Nodes").unwrap_or_default();
    let all_names = || nodes.iter().map(|node| node.name.clone());
    let mut named = HashSet::new();
    for name in nodes::expand(section, &list)? {
        if name.eq_ignore_ascii_case("ALL") {
            named.extend(all_names());
        } else if let Some(set) = site.conf.node_sets.iter().find(|set| set.name == name) {
            named.extend(members_of_set(set, nodes)?);
        } else {
            named.insert(name);
        }
    }

    let members = all_names().filter(|name| named.remove(name)).collect();
    if !named.is_empty() {
        let unknown = hostlist::fold(&BTreeSet::from_iter(named));
        notes.not_carried(
            format!("Nodes={unknown} (partition {})", section.name),
            "No NodeName line defines these nodes. Add them to turno.toml if they exist.",
        );
    }
    Ok(members)
}

fn members_of_set(set: &Section, nodes: &[Node]) -> Result<Vec<String>> {
    let mut names = nodes::expand(set, set.settings.get("Nodes").unwrap_or_default())?;
    let has_all = names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
    names.retain(|name| !name.eq_ignore_ascii_case("ALL"));
    let feature = set.settings.get("Features");
    for node in nodes {
        let mut features = node.hardware.features.iter();
        if has_all || features.any(|name| Some(name.as_str()) == feature) {
            names.push(node.name.clone());
        }
    }
    Ok(names)
}

fn convert_one(mut section: Section, nodes: Vec<String>, notes: &mut Notes) -> Result<Partition> {
    const RANKING: [&str; 6] = [
        "Priority",
        "PriorityJobFactor",
        "PriorityTier",
        "PreemptMode",
        "GraceTime",
        "TRESBillingWeights",
    ];
    let settings = &mut section.settings;
    let mut partition = Partition {
        name: section.name.clone(),
        qos: settings.take("QOS").map(|name| name.to_lowercase()),
        allowed_accounts: Vec::new(),
        allowed_qos: Vec::new(),
        is_default: settings.take("Default").is_some_and(|value| is_yes(&value)),
        ranking: Settings::default(),
        priority: 0,
        is_preemptible: false,
        table: Table::new("[[partition]]"),
        nodes,
    };
    for key in RANKING {
        if let Some(value) = settings.take(key) {
            partition.ranking.push(key, &value);
        }
    }

    let node_list = hostlist::fold(&partition.nodes);
    partition.table.set("name", section.name.as_str());
    partition.table.set("nodes", node_list);
    convert_times(&mut section, &mut partition, notes)?;
    convert_sizes(&mut section, &mut partition.table)?;
    convert_access(&mut section.settings, &mut partition, notes);

    let state = section.settings.take("State").unwrap_or_default();
    if is_one_of(&state, &["down", "drain", "inactive"]) {
        partition.table.set("state", state.to_lowercase());
    }
    for (key, value) in section.settings.effective() {
        if let Some(explanation) = leftovers::of_partition(key, value) {
            notes.not_carried(partition.subject(key, value), explanation);
        }
    }
    Ok(partition)
}

/// Takes a setting, unless it says that there is no limit.
fn take_limit(section: &mut Section, key: &str) -> Option<String> {
    let value = section.settings.take(key);
    value.filter(|value| !is_one_of(value, &["UNLIMITED", "INFINITE", "NONE", "0", "-1"]))
}

fn convert_times(
    section: &mut Section,
    partition: &mut Partition,
    notes: &mut Notes,
) -> Result<()> {
    let mut take_seconds = |key: &str| {
        let Some(value) = take_limit(section, key) else {
            return Ok(None);
        };
        match time::parse_limit(&value) {
            Ok(seconds) => Ok(Some(seconds).filter(|seconds| *seconds > 0)),
            Err(cause) => Err(section.invalid(format!("{key}={value}: {cause}"))),
        }
    };
    let max_s = take_seconds("MaxTime")?;
    let mut default_s = take_seconds("DefaultTime")?;

    if let Some(seconds) = default_s.take_if(|seconds| max_s.is_some_and(|max| *seconds > max)) {
        notes.changed(
            partition.subject("DefaultTime", &time::long(seconds)),
            "It is longer than MaxTime, which is therefore the default.",
        );
    }
    let table = &mut partition.table;
    table.set_some("max_time", max_s.map(time::long));
    table.set_some("default_time", default_s.map(time::long));
    Ok(())
}

fn convert_sizes(section: &mut Section, table: &mut Table) -> Result<()> {
    let mut take_amount = |key: &str, parse: fn(&str) -> Option<u64>| {
        let Some(value) = take_limit(section, key) else {
            return Ok(None);
        };
        let invalid = || section.invalid(format!("{key}={value} is not a whole number"));
        parse(&value).map(Some).ok_or_else(invalid)
    };
    let count = |text: &str| tres::amount(text).map(|amount| amount as u64);

    let max_nodes = take_amount("MaxNodes", count)?;
    let max_nodes = max_nodes.filter(|nodes| *nodes <= HOSTLIST_NAMES_MAX as u64);
    table.set_some("max_nodes", max_nodes.map(|nodes| nodes as i64));
    let cpus = take_amount("DefCpuPerGPU", count)?;
    table.set_some("default_cpus_per_gpu", cpus.map(|cpus| cpus as i64));
    for (slurm_key, key) in [
        ("DefMemPerGPU", "default_memory_per_gpu"),
        ("DefMemPerCPU", "default_memory_per_cpu"),
    ] {
        let mib = take_amount(slurm_key, tres::memory_mib)?;
        table.set_some(key, mib.map(values::memory));
    }
    Ok(())
}

fn convert_access(settings: &mut Settings, partition: &mut Partition, notes: &mut Notes) {
    let is_for_root = settings.take("RootOnly").is_some_and(|on| is_yes(&on));
    let mut take_names = |key: &str| {
        let names = values::owned_items(&settings.take(key).unwrap_or_default());
        let is_everyone = names.iter().any(|name| name.eq_ignore_ascii_case("ALL"));
        if is_everyone { Vec::new() } else { names }
    };
    let mut groups = take_names("AllowGroups");
    if is_for_root {
        groups = vec!["root".to_owned()];
        notes.changed(
            partition.subject("RootOnly", "YES"),
            "The partition admits the group root.",
        );
    }
    partition.table.set_list("allow_groups", &groups);

    for (slurm_key, key) in [
        ("AllowAccounts", "allow_accounts"),
        ("DenyAccounts", "deny_accounts"),
        ("AllowQos", "allow_qos"),
        ("DenyQos", "deny_qos"),
    ] {
        let mut names = Vec::new();
        for name in take_names(slurm_key) {
            if is_usable_name(&name) {
                names.push(name.to_lowercase());
            } else {
                notes.not_carried(partition.subject(slurm_key, &name), UNUSABLE_NAME);
            }
        }
        // Every account is below the root.
        if key == "allow_accounts" && names.iter().any(|name| name == ROOT_ACCOUNT) {
            continue;
        }
        partition.table.set_list(key, &names);
        match key {
            "allow_accounts" => partition.allowed_accounts = names,
            "allow_qos" => partition.allowed_qos = names,
            _ => {}
        }
    }
}
