//! Converts the settings that order jobs: the scheduler, priority weights, preemption and billing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use turno_model::limits::TIME_LIMIT_S_MAX;
use turno_slurm::time;

use super::Converter;
use super::nodes::Node;
use super::partitions::Partition;
use super::toml_text::{Table, duration, quoted};
use crate::slurm::settings::is_one_of;
use crate::slurm::tres;

/// Slurm's priority weights, each with its key in `[priority]`.
const WEIGHTS: [(&str, &str); 4] = [
    ("PriorityWeightFairshare", "fairshare"),
    ("PriorityWeightAge", "age"),
    ("PriorityWeightJobSize", "size"),
    ("PriorityWeightQOS", "qos"),
];

/// Returns `[scheduler]`, `[priority]` and `[billing]`, and ranks the partitions.
pub fn convert(
    converter: &mut Converter,
    nodes: &[Node],
    partitions: &mut [Partition],
) -> Vec<Table> {
    let mut scheduler = scheduler(converter);
    let grace_s = mark_preemptible(converter, partitions);
    scheduler.set_some("preempt_grace", grace_s.map(duration));
    vec![
        scheduler,
        weights(converter, partitions),
        billing(converter, nodes, partitions),
    ]
}

fn scheduler(converter: &mut Converter) -> Table {
    let mut table = Table::new("[scheduler]");
    let kind = converter.carry("SchedulerType");
    if kind.is_some_and(|kind| kind.to_lowercase().contains("builtin")) {
        table.set("backfill", false);
    }

    let seconds = |text: &str| time::parse_limit(text).ok();
    match converter.carry_parsed("PriorityDecayHalfLife", seconds) {
        Some(0) => {
            table.set("half_life", duration(TIME_LIMIT_S_MAX));
            converter.notes.changed(
                "PriorityDecayHalfLife=0",
                "Usage always decays in turno, so the half-life is ten years.",
            );
        }
        half_life_s => table.set_some("half_life", half_life_s.map(duration)),
    }

    if let Some(value) = converter.remaining.take("PriorityMaxAge") {
        let max_age_s = seconds(&value).filter(|seconds| *seconds > 0);
        table.set_some("max_age", max_age_s.map(duration));
        converter.notes.changed(
            format!("PriorityMaxAge={value}"),
            "It is `max_age`. In turno, a job that has waited this long also goes ahead of others.",
        );
    }
    table
}

/// Returns a partition's `PriorityTier` or `PriorityJobFactor`. `Priority` sets both.
fn rank(partition: &Partition, key: &str) -> u32 {
    let value = partition.ranking.get(key);
    let value = value.or(partition.ranking.get("Priority"));
    value.and_then(|value| value.parse().ok()).unwrap_or(1)
}

fn weights(converter: &mut Converter, partitions: &mut [Partition]) -> Table {
    let kind = converter.carry("PriorityType").unwrap_or_default();
    let is_in_order_of_submission = kind.to_lowercase().contains("basic");
    let mut take_weight = |key: &str| {
        let weight = converter.carry_parsed(key, |text| text.parse::<u32>().ok());
        weight.filter(|_| !is_in_order_of_submission).unwrap_or(0)
    };

    let mut table = Table::new("[priority]");
    let mut other_points = 0_u32;
    for (slurm_key, key) in WEIGHTS {
        let weight = take_weight(slurm_key);
        other_points = other_points.saturating_add(weight);
        table.set(key, weight);
    }
    let mut weight = take_weight("PriorityWeightPartition");

    let distinct = |key| BTreeSet::from_iter(partitions.iter().map(|one| rank(one, key)));
    let tiers = distinct("PriorityTier");
    let has_factors = weight > 0 && distinct("PriorityJobFactor").len() > 1;
    for partition in partitions {
        let tier = rank(partition, "PriorityTier");
        let factor = rank(partition, "PriorityJobFactor");
        if tiers.len() == 1 {
            partition.priority = if has_factors { factor } else { 0 };
            continue;
        }
        partition.priority = tiers.range(..tier).count() as u32;
        if has_factors && factor != tier {
            converter.notes.not_carried(
                partition.subject("PriorityJobFactor", &factor.to_string()),
                "A partition has one priority in turno, and PriorityTier has become that.",
            );
        }
    }
    if tiers.len() > 1 {
        // One step between tiers must outweigh all other points.
        let steps = tiers.len() as u32 - 1;
        weight = other_points.saturating_add(1).saturating_mul(steps);
        converter.notes.changed(
            "PriorityTier and PriorityWeightPartition",
            "Each tier is a `priority` of its partitions, with a weight that puts it ahead of all \
             other points.",
        );
    }
    table.set("partition", weight);

    if other_points == 0 {
        converter.notes.changed(
            "no priority weights",
            "Jobs start in order of submission, as in Slurm, but one that has waited for \
             `max_age` goes first. Delete [priority] to get turno's fairshare.",
        );
    }
    table
}

/// Marks the partitions whose jobs Slurm would preempt, and returns the longest `GraceTime`.
fn mark_preemptible(converter: &mut Converter, partitions: &mut [Partition]) -> Option<u64> {
    if !converter
        .remaining
        .mentions("PreemptType", "partition_prio")
    {
        for partition in partitions {
            let mode = partition.ranking.get("PreemptMode").unwrap_or("OFF");
            if !is_one_of(mode, &["OFF"]) {
                converter.notes.not_carried(
                    partition.subject("PreemptMode", mode),
                    "Slurm does not preempt by partition here. To let other partitions' jobs stop \
                     this one's, set `preemptible = true`.",
                );
            }
        }
        return None;
    }
    converter.carry("PreemptType");
    let general_mode = converter.remaining.take("PreemptMode");
    let general_mode = general_mode.as_deref().unwrap_or("OFF");
    converter.notes.changed(
        format!("PreemptMode={general_mode}"),
        "A partition that shares nodes with one of a higher PriorityTier is `preemptible`. Every \
         partition that is not can preempt it, and turno requeues its jobs. It never suspends them.",
    );

    let is_outranked = |partition: &Partition| {
        let nodes: HashSet<_> = partition.nodes.iter().collect();
        partitions.iter().any(|other| {
            rank(other, "PriorityTier") > rank(partition, "PriorityTier")
                && other.nodes.iter().any(|node| nodes.contains(node))
        })
    };
    let outranked: Vec<_> = partitions.iter().map(is_outranked).collect();

    let mut grace_s = None;
    for (partition, is_outranked) in partitions.iter_mut().zip(outranked) {
        let mode = partition.ranking.get("PreemptMode").unwrap_or(general_mode);
        partition.is_preemptible = is_outranked && !is_one_of(mode, &["OFF", "GANG"]);
        if !partition.is_preemptible {
            continue;
        }
        if !is_one_of(mode, &["REQUEUE"]) {
            converter.notes.changed(
                partition.subject("PreemptMode", mode),
                "turno stops a preempted job, and requeues it unless it has --no-requeue.",
            );
        }
        let seconds = partition.ranking.get("GraceTime");
        let seconds = seconds.and_then(|seconds| seconds.parse::<u64>().ok());
        grace_s = grace_s.max(seconds.filter(|seconds| *seconds > 0));
    }
    grace_s
}

/// Converts `TRESBillingWeights`. turno has one set of weights, in which the default partition's
/// come first. A GPU's weight becomes that of its model, if the partition has only one.
fn billing(converter: &mut Converter, nodes: &[Node], partitions: &[Partition]) -> Table {
    let mut in_order: Vec<_> = partitions.iter().collect();
    in_order.sort_by_key(|partition| !partition.is_default);

    let mut weights = BTreeMap::new();
    for partition in &in_order {
        let list = partition.ranking.get("TRESBillingWeights");
        let models = gpu_models(nodes, partition);
        for (resource, amount) in tres::items(list.unwrap_or_default()) {
            let subject = partition.subject("TRESBillingWeights", &format!("{resource}={amount}"));
            let Some((key, weight)) = billing_weight(&resource.to_lowercase(), amount, &models)
            else {
                converter.notes.not_carried(
                    subject,
                    "turno bills CPUs, memory and the GPUs that the partition has.",
                );
                continue;
            };
            if *weights.entry(key).or_insert(weight) != weight {
                converter.notes.not_carried(
                    subject,
                    "turno has one [billing] for all partitions, which has another partition's \
                     weight for this.",
                );
            }
        }
        for (key, weight) in unnamed_weights(partition, &BTreeSet::new()) {
            weights.entry(key).or_insert(weight);
        }
    }
    weights.entry("cpu".to_owned()).or_insert(1.0);
    weights.entry("gpu".to_owned()).or_insert(0.0);

    for partition in in_order {
        for (key, weight) in unnamed_weights(partition, &gpu_models(nodes, partition)) {
            let common = weights.get(&key).unwrap_or(&weights["gpu"]);
            if *common != weight {
                let list = partition.ranking.get("TRESBillingWeights");
                converter.notes.not_carried(
                    partition.subject("TRESBillingWeights", list.unwrap_or("(none)")),
                    format!(
                        "turno has one [billing] for all partitions, in which {key} weighs \
                         {common}. In this partition it weighed {weight}."
                    ),
                );
            }
        }
    }

    let mut table = Table::new("[billing]");
    for (key, weight) in weights {
        table.set(&key, weight);
    }
    table
}

/// Returns what Slurm bills in a partition for the CPUs, the memory and these models of GPU, where
/// its weights do not name them. Without any weights, Slurm bills only CPUs.
fn unnamed_weights(partition: &Partition, models: &BTreeSet<String>) -> Vec<(String, f64)> {
    let list = partition.ranking.get("TRESBillingWeights");
    let named: Vec<_> = tres::items(list.unwrap_or_default())
        .map(|(resource, _)| resource.to_lowercase())
        .collect();
    let lacks = |resource: &str| !named.iter().any(|name| name == resource);

    let mut weights = Vec::new();
    if lacks("cpu") {
        weights.push(("cpu".to_owned(), if named.is_empty() { 1.0 } else { 0.0 }));
    }
    if lacks("mem") {
        weights.push(("memory_gib".to_owned(), 0.0));
    }
    for model in models {
        if lacks("gres/gpu") && lacks(&format!("gres/gpu:{model}")) {
            weights.push((format!("gpu_models.{}", quoted(model)), 0.0));
        }
    }
    weights
}

/// Returns the models of a partition's GPUs, in lower case.
fn gpu_models(nodes: &[Node], partition: &Partition) -> BTreeSet<String> {
    let names: HashSet<_> = partition.nodes.iter().collect();
    nodes
        .iter()
        .filter(|node| names.contains(&node.name))
        .flat_map(|node| &node.hardware.resources.gpus)
        .map(|(model, _)| model.to_lowercase())
        .collect()
}

/// Returns the key and the value in `[billing]` for one of Slurm's weights.
fn billing_weight(resource: &str, text: &str, models: &BTreeSet<String>) -> Option<(String, f64)> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let mut weight: f64 = digits.parse().ok()?;
    let model_key = |model: &str| format!("gpu_models.{}", quoted(model));

    let key = match (resource, models.first()) {
        ("cpu", _) => "cpu".to_owned(),
        ("mem", _) => {
            // The suffix names the amount of memory that has this weight, which is a MiB by default.
            let unit_mib = tres::memory_mib(&format!("1{}", &text[digits.len()..]))?;
            weight *= 1024.0 / unit_mib as f64;
            "memory_gib".to_owned()
        }
        ("gres/gpu", Some(model)) if models.len() == 1 && !model.is_empty() => model_key(model),
        ("gres/gpu", _) => "gpu".to_owned(),
        _ => model_key(models.get(resource.strip_prefix("gres/gpu:")?)?),
    };
    (0.0..=1e6).contains(&weight).then_some((key, weight))
}
