//! Converts the settings of `slurm.conf` for the whole cluster: its name, default memory, site
//! scripts, mail and licences.

use std::collections::BTreeMap;
use std::path::Path;

use turno_slurm::{gres, values};

use super::nodes::Node;
use super::toml_text::{Table, duration, quoted};
use super::{Converter, GeneratedFile, UNUSABLE_NAME};
use crate::slurm::tres;

const SCRIPT_DIFFERENCES: &str = "turno runs it as the worker's user, with the job's SLURM_* \
    variables but fewer than Slurm sets. Check what it uses, and that it calls none of Slurm's \
    commands by their path.";

/// Returns the top level, `[worker]`, `[mail]` and `[licenses]`, and adds any scripts to `files`.
pub fn convert(
    converter: &mut Converter,
    nodes: &[Node],
    directory: &Path,
    files: &mut Vec<GeneratedFile>,
) -> Vec<Table> {
    let mut top = Table::new("");
    converter.carry("ClusterName");
    top.set("name", converter.site.name());
    top.set("policy", "policy");
    let memory_mib = default_memory_mib(converter, nodes);
    top.set_some("default_memory_per_cpu", memory_mib.map(values::memory));
    top.set_some("kill_wait", converter.carry_parsed("KillWait", seconds));
    let timeout = converter.carry_parsed("SlurmdTimeout", period);
    top.set_some("node_timeout", timeout);

    let mut mail = Table::new("[mail]");
    mail.set_some("domain", converter.carry("MailDomain"));
    let worker = worker(converter, directory, files);
    vec![top, worker, mail, licenses(converter)]
}

fn seconds(text: &str) -> Option<String> {
    Some(duration(text.parse::<u16>().ok()?.into()))
}

/// Works like [`seconds`], but refuses 0.
fn period(text: &str) -> Option<String> {
    seconds(text).filter(|period| period != "0s")
}

fn default_memory_mib(converter: &mut Converter, nodes: &[Node]) -> Option<u64> {
    let stated = converter.carry_parsed("DefMemPerCPU", tres::memory_mib);
    if let Some(mib) = stated.filter(|mib| *mib > 0) {
        return Some(mib);
    }
    let per_cpu = |node: &Node| node.hardware.memory_mib / u64::from(node.hardware.cpus);
    let mib = nodes.iter().map(per_cpu).min()?.max(1);
    converter.notes.changed(
        "no DefMemPerCPU",
        format!(
            "A job that asks for no memory gets {} for each CPU, the most that fits on every node, \
             and is stopped if it uses more. Change `default_memory_per_cpu` if that is too little.",
            values::memory(mib)
        ),
    );
    Some(mib)
}

fn worker(converter: &mut Converter, directory: &Path, files: &mut Vec<GeneratedFile>) -> Table {
    let mut table = Table::new("[worker]");
    let absolute = |path: &str| path.starts_with('/').then(|| path.to_owned());
    table.set_some("scratch", converter.carry_parsed("TmpFS", absolute));
    if converter.remaining.mentions("JobContainerType", "tmpfs") {
        converter.carry("JobContainerType");
        table.set("private_tmp", true);
    }

    for (slurm_key, key) in [("Prolog", "prolog"), ("Epilog", "epilog")] {
        let path = site_script(converter, (slurm_key, key), directory, files);
        table.set_some(key, path);
    }
    let time_limit = converter.carry_parsed("PrologEpilogTimeout", period);
    table.set_some("script_time_limit", time_limit);

    // Slurm runs no health check without an interval.
    let interval = converter.remaining.get("HealthCheckInterval");
    let program = converter.remaining.get("HealthCheckProgram");
    if let (Some(interval), Some(program)) = (interval.and_then(period), program.and_then(absolute))
    {
        converter.carry("HealthCheckInterval");
        converter.remaining.take("HealthCheckProgram");
        converter.notes.changed(
            format!("HealthCheckProgram={program}"),
            "turno drains the node while this program exits with an error, and Slurm ignored its \
             exit code. If it drains nodes with scontrol, as NHC does, turn that off.",
        );
        table.set("health_check", program);
        table.set("health_check_period", interval);
    }
    table
}

/// Returns the path of the prolog or the epilog. Slurm can have several, and turno has one, so a
/// list or a pattern becomes a script that runs each.
fn site_script(
    converter: &mut Converter,
    (slurm_key, key): (&str, &'static str),
    directory: &Path,
    files: &mut Vec<GeneratedFile>,
) -> Option<String> {
    let mut paths = converter.remaining.take_all(slurm_key);
    paths.retain(|path| !path.is_empty());
    let subject = format!("{slurm_key}={}", paths.join(","));
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-+@*?[]".contains(c);
    let is_pattern = |path: &String| path.contains(['*', '?', '[']);
    let is_usable = |path: &String| {
        path.starts_with('/')
            && (path.chars().all(is_path_char) || paths.len() == 1 && !is_pattern(path))
    };
    if !paths.iter().all(is_usable) {
        converter.notes.not_carried(
            subject,
            format!("Set `{key}` in [worker] to the absolute path of one script."),
        );
        return None;
    }
    if !is_pattern(paths.first()?) && paths.len() == 1 {
        converter.notes.changed(subject, SCRIPT_DIFFERENCES);
        return paths.pop();
    }

    let path = directory.join(key).display().to_string();
    converter.notes.changed(
        subject,
        format!(
            "turno has one {key}, so {path} runs these in turn. Copy it to the same path on every \
             node. {SCRIPT_DIFFERENCES}"
        ),
    );
    files.push(GeneratedFile {
        name: key,
        text: script_that_runs(&paths),
        mode: 0o755,
    });
    Some(path)
}

/// Returns a script that runs each match of these patterns, and stops at the first that fails.
fn script_that_runs(patterns: &[String]) -> String {
    let mut script = "#!/bin/bash\nset -e\nshopt -s nullglob\n".to_owned();
    // Slurm runs the matches of a pattern in reverse alphabetical order.
    for pattern in patterns {
        script += &format!(
            "scripts=({pattern})\n\
             for ((i = ${{#scripts[@]}} - 1; i >= 0; i--)); do \"${{scripts[i]}}\"; done\n"
        );
    }
    script
}

fn licenses(converter: &mut Converter) -> Table {
    let mut counts = BTreeMap::new();
    let list = converter.carry("Licenses").unwrap_or_default();
    for item in values::items(&list) {
        let (name, count) = item.split_once([':', '*']).unwrap_or((item, "1"));
        counts.insert(name, count);
    }
    // slurmctld also has the licences that are in the database.
    let controller = converter.site.controller.iter();
    for license in controller.flat_map(|controller| &controller.licenses) {
        counts.insert(&license.name, license.settings.get("Total").unwrap_or("0"));
    }

    let mut table = Table::new("[licenses]");
    for (name, count) in counts {
        let subject = format!("Licenses={name}:{count}");
        match count.parse::<u32>() {
            _ if !gres::is_license_name(name) => {
                converter.notes.not_carried(subject, UNUSABLE_NAME)
            }
            Ok(count @ 1..) => table.set(&quoted(name), count),
            _ => converter
                .notes
                .not_carried(subject, "A licence needs a count of 1 or more."),
        }
    }
    table
}
