//! What the single tasks of a step have used, and the highest, lowest and mean values among them.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::is_default;
use crate::outcome::Usage;

/// One of the values of [`Figures`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskMeasure {
    CpuTime,
    PeakMemory,
    PeakVirtualSize,
    PageFaults,
    BytesRead,
    BytesWritten,
    Memory,
    VirtualSize,
}

impl TaskMeasure {
    const ALL: [Self; 8] = [
        Self::CpuTime,
        Self::PeakMemory,
        Self::PeakVirtualSize,
        Self::PageFaults,
        Self::BytesRead,
        Self::BytesWritten,
        Self::Memory,
        Self::VirtualSize,
    ];
}

/// What a task's processes have used together. A value that was not measured is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Figures {
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub peak_memory_kib: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub peak_virtual_kib: Option<u64>,
    /// The page faults that had to wait for a disk.
    #[serde(skip_serializing_if = "is_default")]
    pub page_faults: Option<u64>,
    /// The bytes that were read from files, pipes and terminals.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes_read: Option<u64>,
    /// The bytes that were written to files, pipes and terminals.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes_written: Option<u64>,
    /// The present memory. Only a running step has it.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_kib: Option<u64>,
    /// The present virtual size. Only a running step has it.
    #[serde(skip_serializing_if = "is_default")]
    pub virtual_kib: Option<u64>,
}

impl Figures {
    fn value_mut(&mut self, measure: TaskMeasure) -> &mut Option<u64> {
        match measure {
            TaskMeasure::CpuTime => &mut self.cpu_ms,
            TaskMeasure::PeakMemory => &mut self.peak_memory_kib,
            TaskMeasure::PeakVirtualSize => &mut self.peak_virtual_kib,
            TaskMeasure::PageFaults => &mut self.page_faults,
            TaskMeasure::BytesRead => &mut self.bytes_read,
            TaskMeasure::BytesWritten => &mut self.bytes_written,
            TaskMeasure::Memory => &mut self.memory_kib,
            TaskMeasure::VirtualSize => &mut self.virtual_kib,
        }
    }

    pub fn get(mut self, measure: TaskMeasure) -> Option<u64> {
        *self.value_mut(measure)
    }

    /// Combines each value that both have, and keeps each that only one has.
    fn combine(mut self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        for measure in TaskMeasure::ALL {
            let value = self.value_mut(measure);
            *value = value
                .iter()
                .copied()
                .chain(other.get(measure))
                .reduce(combine);
        }
        self
    }

    /// Returns the sum of each value.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// Returns the higher of each value.
    pub fn highest(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }
}

impl From<Usage> for Figures {
    fn from(usage: Usage) -> Self {
        Self {
            cpu_ms: Some(usage.cpu_ms()),
            peak_memory_kib: Some(usage.peak_memory_kib),
            ..Self::default()
        }
    }
}

/// What one task has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskUsage {
    #[serde(default, skip_serializing_if = "is_default")]
    pub rank: u32,
    /// The position of the task's node among its step's nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: u32,
    pub used: Figures,
}

/// What a step's tasks have used. Its size does not grow with the number of tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TaskStats {
    /// The tasks that have the highest or the lowest value of some measure.
    extremes: Vec<TaskUsage>,
    /// How many other tasks there are.
    #[serde(skip_serializing_if = "is_default")]
    other_tasks: u32,
    /// What the other tasks have used together.
    #[serde(skip_serializing_if = "is_default")]
    others_used: Figures,
}

impl TaskStats {
    pub fn of(tasks: Vec<TaskUsage>) -> Self {
        let stats = Self {
            extremes: tasks,
            ..Self::default()
        };
        stats.condensed()
    }

    /// Returns the statistics of the tasks of both.
    pub fn merge(mut self, other: Self) -> Self {
        self.extremes.extend(other.extremes);
        self.other_tasks = self.other_tasks.saturating_add(other.other_tasks);
        self.others_used = self.others_used.plus(other.others_used);
        self.condensed()
    }

    /// Adds up the listed tasks that have no extreme value, and drops them from the list.
    pub fn condensed(mut self) -> Self {
        let mut kept = Vec::new();
        for measure in TaskMeasure::ALL {
            kept.extend(self.highest(measure).map(|task| task.rank));
            kept.extend(self.lowest(measure).map(|task| task.rank));
        }

        for task in std::mem::take(&mut self.extremes) {
            if kept.contains(&task.rank) {
                kept.retain(|rank| *rank != task.rank);
                self.extremes.push(task);
            } else {
                self.other_tasks = self.other_tasks.saturating_add(1);
                self.others_used = self.others_used.plus(task.used);
            }
        }
        self
    }

    fn measured(&self, measure: TaskMeasure) -> impl Iterator<Item = &TaskUsage> {
        self.extremes
            .iter()
            .filter(move |task| task.used.get(measure).is_some())
    }

    /// Returns the task with the highest value. Among equals, it is the one with the lowest rank.
    pub fn highest(&self, measure: TaskMeasure) -> Option<&TaskUsage> {
        self.measured(measure)
            .min_by_key(|task| (Reverse(task.used.get(measure)), task.rank))
    }

    /// Returns the task with the lowest value. Among equals, it is the one with the lowest rank.
    pub fn lowest(&self, measure: TaskMeasure) -> Option<&TaskUsage> {
        self.measured(measure)
            .min_by_key(|task| (task.used.get(measure), task.rank))
    }

    /// Returns what all tasks have used together.
    pub fn total(&self) -> Figures {
        self.extremes
            .iter()
            .fold(self.others_used, |sum, task| sum.plus(task.used))
    }

    pub fn mean(&self, measure: TaskMeasure) -> Option<u64> {
        let tasks = self.extremes.len() as u64 + u64::from(self.other_tasks);
        self.total().get(measure)?.checked_div(tasks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_nodes_keep_their_extremes_and_sums_in_a_few_records() {
        let on_node = |node: u32| {
            let task = |rank: u32| TaskUsage {
                rank,
                node,
                used: Figures {
                    cpu_ms: Some(1000 + u64::from(rank)),
                    peak_memory_kib: Some(if rank == 1234 { 9000 } else { 100 }),
                    ..Figures::default()
                },
            };
            TaskStats::of((node * 1000..(node + 1) * 1000).map(task).collect())
        };
        let stats = on_node(2).merge(on_node(0)).merge(on_node(1));

        let place = |task: Option<&TaskUsage>| task.map(|task| (task.node, task.rank));
        assert_eq!(
            place(stats.highest(TaskMeasure::PeakMemory)),
            Some((1, 1234))
        );
        assert_eq!(place(stats.lowest(TaskMeasure::PeakMemory)), Some((0, 0)));
        assert_eq!(place(stats.highest(TaskMeasure::CpuTime)), Some((2, 2999)));
        assert_eq!(stats.mean(TaskMeasure::CpuTime), Some(2499));
        assert_eq!(stats.total().peak_memory_kib, Some(308_900));
        assert_eq!(stats.mean(TaskMeasure::BytesRead), None);
        assert_eq!(stats.extremes.len(), 3);
    }
}
