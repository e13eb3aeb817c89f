//! The formats of `sinfo`, and how it folds similar nodes into one row.

pub(crate) mod fields;
pub(crate) mod states;

use std::collections::HashMap;

use turno_model::config::PartitionConfig;
use turno_model::cpu_layout::CpuLayout;
use turno_model::view::{GpuSharer, GpuView, NodeState, NodeView};

pub use self::fields::{Cell, FIELDS};
pub use self::states::StateFilter;
use crate::context::Context;
use crate::table::TableLayout;
use crate::{hostlist, values};

// The default format, and those of `-l`, `-s`, `-N`, `-N -l`, `-R` and `-R -l`.
pub const DEFAULT: &str = "%#P %.5a %.10l %.6D %.6t %N";
pub const LONG: &str = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N";
pub const SUMMARY: &str = "%#P %.5a %.10l %.16F %N";
pub const PER_NODE: &str = "%#N %.6D %.#P %6t";
pub const PER_NODE_LONG: &str = "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E";
pub const REASONS: &str = "%#E %9u %19H %N";
pub const REASONS_LONG: &str = "%#E %12U %19H %6t %N";

/// One line of `sinfo`: some of the nodes of one partition.
pub struct Row<'a> {
    pub context: &'a Context,
    pub partition: &'a PartitionConfig,
    pub nodes: Vec<&'a NodeView>,
}

pub(crate) fn preempt_mode(partition: &PartitionConfig) -> &'static str {
    if partition.preemptible {
        "REQUEUE"
    } else {
        "OFF"
    }
}

/// Formats a load average that is given in hundredths.
pub(crate) fn cpu_load(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

pub(crate) fn cpu_layout(node: &NodeView) -> CpuLayout {
    let config = &node.config;
    config.cpu_layout.unwrap_or(CpuLayout::flat(config.cpus))
}

/// Returns the node's generic resources, as in `gpu:l40s:2,nvme:10`.
pub(crate) fn gres(node: &NodeView) -> String {
    let config = &node.config;
    let gpus = values::gres(&config.gpus);
    let others = crate::gres::list(&config.gres_with_shards());
    if others.is_empty() {
        gpus
    } else if config.gpus.is_empty() {
        others
    } else {
        format!("{gpus},{others}")
    }
}

pub(crate) fn features(node: &NodeView) -> String {
    values::or_null(node.config.features.join(","))
}

/// Returns why a node is drained or down, with its failed GPUs and its warnings, if it has any.
pub fn reason(node: &NodeView) -> Option<String> {
    let mut causes = Vec::new();
    if let Some(drain) = &node.drain {
        causes.push(drain.reason.clone());
    } else if node.state == NodeState::Down {
        causes.push("Its worker is not connected".to_owned());
    }
    causes.extend(node.gpu_fault_messages());
    causes.extend_from_slice(&node.warnings);

    if causes.is_empty() {
        return None;
    }
    Some(causes.join(". "))
}

pub(crate) fn scratch_mib(node: &NodeView) -> u64 {
    node.scratch.map_or(0, |scratch| scratch.usable_mib)
}

/// Returns the ids of the jobs on a GPU, if it has any. One that shares it is written with its shards,
/// as in `7(2/8),9(1/8)`.
pub fn gpu_jobs(gpu: &GpuView) -> Option<String> {
    let mut jobs = Vec::from_iter(gpu.job.map(|job| job.to_string()));
    for GpuSharer { job, share, .. } in &gpu.sharers {
        jobs.push(format!("{job}({}/{})", share.shards, share.shards_per_gpu));
    }
    (!jobs.is_empty()).then(|| jobs.join(","))
}

/// Returns a GPU's state, utilisation and memory use, in that order.
pub fn gpu_figures(gpu: &GpuView) -> [String; 3] {
    let state = if gpu.health.out.is_some() {
        "out"
    } else if gpu.job.is_some() {
        "alloc"
    } else if !gpu.sharers.is_empty() {
        "shared"
    } else {
        "idle"
    };
    let sample = gpu.health.sample;
    let utilisation = match sample.and_then(|sample| sample.busy_percent) {
        Some(percent) => format!("{percent}%"),
        None => "N/A".to_owned(),
    };
    let memory = match sample {
        Some(sample) if sample.memory_mib > 0 => {
            format!("{}M/{}M", sample.memory_used_mib, sample.memory_mib)
        }
        _ => "N/A".to_owned(),
    };
    [state.to_owned(), utilisation, memory]
}

/// Returns the text of one field for one row.
pub fn cell(cell: &Cell, row: &Row) -> String {
    let first_node = row.nodes.first();
    match cell {
        Cell::Constant(text) => (*text).to_owned(),
        Cell::Partition(text) => text(row.partition),
        Cell::Node(text) => first_node.map_or("n/a".into(), |node| text(node)),
        Cell::Drained(text) => first_node
            .and_then(|node| node.drain.as_ref())
            .map_or("Unknown".into(), |drain| text(drain, row.context)),
        Cell::Varying(text) | Cell::Total(text) => text(&row.nodes),
    }
}

/// Merges the rows that would look the same apart from their totals. Unless `is_exact`, their nodes
/// may also differ in size and load.
pub fn fold<'a>(rows: Vec<Row<'a>>, layout: &TableLayout<Cell>, is_exact: bool) -> Vec<Row<'a>> {
    let mut folded: Vec<Row> = Vec::new();
    let mut positions = HashMap::new();
    for row in rows {
        let grouping_fields = layout.fields().filter(|field| match field.cell {
            Cell::Total(_) => false,
            Cell::Varying(_) => is_exact,
            _ => true,
        });
        let key: Vec<_> = grouping_fields
            .map(|field| cell(&field.cell, &row))
            .collect();
        let position = *positions.entry(key).or_insert(folded.len());
        match folded.get_mut(position) {
            Some(similar) => similar.nodes.extend(row.nodes),
            None => folded.push(row),
        }
    }

    for row in &mut folded {
        row.nodes
            .sort_by_cached_key(|node| hostlist::sort_key(&node.config.name));
        row.nodes.dedup_by_key(|node| node.config.name.clone());
    }
    folded
}
