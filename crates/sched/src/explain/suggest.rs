//! Searches for changes to a pending job's request with which it would start now.

use turno_model::limits::TIME_LIMIT_S_MAX;
use turno_model::request::{Gpus, Memory, NodeCount, Request};
use turno_model::spec::Spec;
use turno_model::submission::JobChange;

use crate::nodes::partitions::Partition;
use crate::scheduling::Millis;
use crate::scheduling::eligibility::Topology;
use crate::scheduling::placement::largest_fitting;
use crate::scheduling::plan::Plan;
use crate::time_limit_in;

/// The least memory that is suggested. Nor is less than an eighth of what was asked for.
const MEMORY_MIB_MIN: u32 = 64;

/// A quantity of a request that can be lowered.
#[derive(Clone, Copy)]
enum Quantity {
    Gpus,
    NodeTable,
    Tasks,
    TasksPerNode,
    CpusPerTask,
    MemoryMib,
    Minutes,
    /// It is 1 for `--exclusive`, and otherwise 0.
    Exclusive,
}

/// The values to which a quantity can be lowered.
#[derive(Clone, Copy)]
struct Lowering {
    quantity: Quantity,
    min: u32,
    /// One less than what was asked for.
    max: u32,
}

/// Returns the ways to lower a request, starting with what a user would least like to give up.
fn lowerings(request: &Request, time_limit_s: Option<u64>) -> Vec<Lowering> {
    let memory_mib = match request.memory {
        Memory::MibPerNode(mib) | Memory::MibPerCpu(mib) | Memory::MibPerGpu(mib) => {
            u32::try_from(mib).ok()
        }
        Memory::WholeNode => None,
    };
    let memory_mib_min = (memory_mib.unwrap_or(0) / 8).max(MEMORY_MIB_MIN);
    let minutes = time_limit_s.unwrap_or(TIME_LIMIT_S_MAX).div_ceil(60) as u32;

    // Each quantity comes with what was asked for, and the least that is suggested.
    let quantities = [
        (
            Quantity::Gpus,
            request.gpus.as_ref().map(|gpus| gpus.count),
            1,
        ),
        (Quantity::NodeTable, request.nodes.map(|nodes| nodes.min), 1),
        (Quantity::Tasks, request.tasks, 1),
        (Quantity::TasksPerNode, request.tasks_per_node, 1),
        (Quantity::CpusPerTask, request.cpus_per_task, 1),
        (Quantity::MemoryMib, memory_mib, memory_mib_min),
        (Quantity::Minutes, Some(minutes), 1),
        (Quantity::Exclusive, Some(request.exclusive.into()), 0),
    ];
    let mut lowerings = Vec::new();
    for (quantity, asked, min) in quantities {
        if let Some(asked) = asked
            && asked > min
        {
            lowerings.push(Lowering {
                quantity,
                min,
                max: asked - 1,
            });
        }
    }
    lowerings
}

/// Returns changes to the job with any one of which it would start now under `plan`.
///
/// These are each lowering of one quantity that is enough, or else one lowering of several. They
/// are followed by dropping `--nodelist` and by moving to another partition.
pub(super) fn changes_that_start(
    topology: Topology,
    spec: &Spec,
    plan: &Plan,
    now: Millis,
) -> Vec<JobChange> {
    let search = Search {
        topology,
        spec,
        plan,
        now,
    };
    let request = &spec.request;
    let Some(first_partition) = topology.partitions.requested(request).next() else {
        return Vec::new();
    };
    if search.starts_with(&JobChange::default()) {
        return Vec::new();
    }

    let lowerings = lowerings(request, time_limit_in(&first_partition.config, request));
    let mut changes: Vec<_> = lowerings
        .iter()
        .filter_map(|&lowering| search.lower_one(lowering))
        .collect();
    if changes.is_empty()
        && let Some(change) = search.lower_several(&lowerings)
    {
        changes.push(change);
    }

    let on_any_node = JobChange {
        required_nodes: Some(Vec::new()),
        ..JobChange::default()
    };
    if !request.required_nodes.is_empty() && search.starts_with(&on_any_node) {
        changes.push(on_any_node);
    }
    if let Some(change) = search.other_partition() {
        changes.push(change);
    }
    changes
}

struct Search<'a> {
    topology: Topology<'a>,
    spec: &'a Spec,
    plan: &'a Plan,
    now: Millis,
}

impl Search<'_> {
    /// Returns whether the job would start now with this change.
    fn starts_with(&self, change: &JobChange) -> bool {
        let mut request = change.applied_to(&self.spec.request);
        // A gap shrinks while the user reads, so a shorter limit must fit with a minute to spare.
        if let Some(seconds) = change.time_limit_s {
            request.time_limit_s = Some(seconds + 60);
        }
        self.topology
            .partitions
            .requested_positions(&request)
            .filter_map(|partition| {
                self.topology
                    .eligibility_with(self.spec, &request, partition)
            })
            .any(|eligibility| self.plan.fit_now(&eligibility, self.now).is_some())
    }

    /// Returns `change` with one more quantity set.
    fn with_value(&self, mut change: JobChange, quantity: Quantity, value: u32) -> JobChange {
        let request = &self.spec.request;
        match quantity {
            Quantity::Gpus => {
                change.gpus = request.gpus.as_ref().map(|gpus| Gpus {
                    count: value,
                    ..gpus.clone()
                })
            }
            Quantity::NodeTable => {
                change.nodes = Some(NodeCount {
                    min: value,
                    max: value,
                })
            }
            Quantity::Tasks => change.tasks = Some(value),
            Quantity::TasksPerNode => change.tasks_per_node = Some(value),
            Quantity::CpusPerTask => change.cpus_per_task = Some(value),
            Quantity::MemoryMib => {
                change.memory = Some(match request.memory {
                    Memory::MibPerCpu(_) => Memory::MibPerCpu(value.into()),
                    Memory::MibPerGpu(_) => Memory::MibPerGpu(value.into()),
                    Memory::MibPerNode(_) | Memory::WholeNode => Memory::MibPerNode(value.into()),
                });
            }
            Quantity::Minutes => change.time_limit_s = Some(60 * u64::from(value)),
            Quantity::Exclusive => change.exclusive = Some(false),
        }
        change
    }

    /// Returns whether the job would start with `change`, and with all of `rest` at their minimum.
    fn starts_with_minimum(&self, mut change: JobChange, rest: &[Lowering]) -> bool {
        for lowering in rest {
            change = self.with_value(change, lowering.quantity, lowering.min);
        }
        self.starts_with(&change)
    }

    /// Returns the smallest lowering of one quantity with which the job starts, if any does.
    fn lower_one(&self, lowering: Lowering) -> Option<JobChange> {
        let change_to = |value| self.with_value(JobChange::default(), lowering.quantity, value);
        let starts = |value| self.starts_with(&change_to(value));
        if !starts(lowering.min) {
            return None;
        }
        Some(change_to(largest_fitting(
            lowering.min,
            lowering.max,
            starts,
        )))
    }

    /// Returns a lowering of several quantities with which the job starts, if any does.
    ///
    /// Each quantity is lowered only as far as lowering the later ones does not make up for.
    fn lower_several(&self, lowerings: &[Lowering]) -> Option<JobChange> {
        if !self.starts_with_minimum(JobChange::default(), lowerings) {
            return None;
        }
        let mut change = JobChange::default();
        for (index, lowering) in lowerings.iter().enumerate() {
            let later = &lowerings[index + 1..];
            if self.starts_with_minimum(change.clone(), later) {
                continue;
            }
            let value = largest_fitting(lowering.min, lowering.max, |value| {
                let lowered = self.with_value(change.clone(), lowering.quantity, value);
                self.starts_with_minimum(lowered, later)
            });
            change = self.with_value(change, lowering.quantity, value);
        }
        Some(change)
    }

    /// Returns a move to the first other partition in which the job would start.
    fn other_partition(&self) -> Option<JobChange> {
        self.topology
            .partitions
            .iter()
            .filter(|partition| self.may_suggest(partition))
            .map(|partition| JobChange {
                partitions: Some(vec![partition.config.name.clone()]),
                ..JobChange::default()
            })
            .find(|change| self.starts_with(change))
    }

    fn may_suggest(&self, partition: &Partition) -> bool {
        let request = &self.spec.request;
        if request.partitions.contains(&partition.config.name) || partition.config.preemptible {
            return false;
        }
        // A job that needs no GPU is not sent to take the CPUs that go with them.
        request.uses_gpus()
            || partition
                .nodes
                .iter()
                .any(|&position| self.topology.nodes[position].total.gpus == 0)
    }
}
