//! Keeps count of what each of a run's tasks uses on this node.

use std::collections::BTreeMap;

use nix::unistd::Pid;
use turno_model::outcome::Usage;
use turno_model::task_usage::{Figures, TaskStats, TaskUsage};

use crate::process_figures;
use crate::process_figures::ChildFinder;

/// One task of a run.
#[derive(Default)]
struct MeteredTask {
    /// The task's first process, if a launcher has started it and it has not been seen to end.
    pid: Option<i32>,
    /// The highest values so far, and the present memory at the last sample.
    used: Figures,
}

/// The figures of a run's tasks.
pub struct TaskMeter {
    /// The position of this node among the step's nodes.
    node: u32,
    /// The tasks by rank. A launcher's tasks are unknown until it has reported them.
    tasks: BTreeMap<u32, MeteredTask>,
    /// What the reaped processes have used, in a run without a launcher. All of such a run's
    /// processes belong to its one task.
    reaped: Option<Figures>,
}

impl TaskMeter {
    /// Returns the meter of a run that is one task.
    pub fn for_one_task() -> Self {
        Self {
            node: 0,
            tasks: BTreeMap::from([(0, MeteredTask::default())]),
            reaped: Some(Figures::default()),
        }
    }

    /// Returns the meter of a run whose tasks a launcher starts.
    pub fn for_launcher(node: u32) -> Self {
        Self {
            node,
            tasks: BTreeMap::new(),
            reaped: None,
        }
    }

    /// Records the rank and the first process of each task that the launcher has started.
    pub fn tasks_started(&mut self, tasks: Vec<(u32, i32)>) {
        if !self.tasks.is_empty() {
            return;
        }
        for (rank, pid) in tasks {
            self.tasks.entry(rank).or_default().pid = Some(pid);
        }
    }

    /// Records the final figures of a task that the launcher has reaped.
    pub fn task_ended(&mut self, rank: u32, figures: Figures) {
        if let Some(task) = self.tasks.get_mut(&rank) {
            task.pid = None;
            task.used = task.used.highest(figures);
        }
    }

    /// Records a process that the supervisor has reaped.
    pub fn process_ended(&mut self, pid: Pid, figures: Figures) {
        if let Some(reaped) = &mut self.reaped {
            let peak_memory_kib = reaped.peak_memory_kib.max(figures.peak_memory_kib);
            *reaped = Figures {
                peak_memory_kib,
                ..reaped.plus(figures)
            };
            let reaped = *reaped;
            return self.task_ended(0, reaped);
        }

        // A task is left to the supervisor if its launcher is killed first.
        let is_reaped = |task: &MeteredTask| task.pid == Some(pid.as_raw());
        if let Some((&rank, _)) = self.tasks.iter().find(|(_, task)| is_reaped(task)) {
            self.task_ended(rank, figures);
        }
    }

    /// Measures the tasks' processes, and returns their ids.
    pub fn sample(&mut self) -> Vec<i32> {
        let finder = ChildFinder::new();
        let mut own = finder.descendants(Pid::this().as_raw());
        let reaped = Figures {
            peak_memory_kib: None,
            ..self.reaped.unwrap_or_default()
        };

        let mut all_pids = Vec::new();
        for task in self.tasks.values_mut() {
            let pids = match task.pid {
                None if self.reaped.is_some() => std::mem::take(&mut own),
                // The launcher runs as the user, so a process that it names must be checked.
                Some(pid) if own.contains(&pid) => [vec![pid], finder.descendants(pid)].concat(),
                _ => Vec::new(),
            };
            let now = process_figures::of_processes(&pids).plus(reaped);
            task.used = Figures {
                memory_kib: now.memory_kib.or(Some(0)),
                virtual_kib: now.virtual_kib.or(Some(0)),
                ..task.used.highest(now)
            };
            all_pids.extend(pids);
        }
        all_pids
    }

    /// Returns the sum of the tasks' figures, for a running run that has no cgroup.
    pub fn usage(&self) -> Usage {
        let used = self.tasks.values().map(|task| task.used);
        let sum = used.fold(Figures::default(), Figures::plus);
        Usage {
            user_cpu_ms: sum.cpu_ms.unwrap_or(0),
            peak_memory_kib: sum.peak_memory_kib.unwrap_or(0),
            ..Usage::default()
        }
    }

    /// Returns the tasks' figures so far. `run` is what the whole run has used.
    pub fn live_stats(&self, run: Usage) -> TaskStats {
        TaskStats::of(self.task_usages(run).collect())
    }

    /// Returns the figures of tasks that have ended, which have no present memory.
    pub fn final_stats(&self, run: Usage) -> TaskStats {
        let tasks = self.task_usages(run).map(|mut task| {
            task.used.memory_kib = None;
            task.used.virtual_kib = None;
            task
        });
        TaskStats::of(tasks.collect())
    }

    /// Returns each task's figures, made to agree with the more exact ones of the whole run.
    fn task_usages(&self, run: Usage) -> impl Iterator<Item = TaskUsage> {
        self.tasks.iter().map(move |(&rank, task)| {
            let mut used = task.used;
            if self.tasks.len() == 1 {
                used.cpu_ms = Some(run.cpu_ms());
                // The run's peak may include files that were cached for a moment.
                used.peak_memory_kib.get_or_insert(run.peak_memory_kib);
            }
            let within_run = |kib: u64| kib.min(run.peak_memory_kib);
            used.peak_memory_kib = used.peak_memory_kib.map(within_run);
            used.memory_kib = used.memory_kib.map(within_run);
            // A task that ended before the first sample was at least as large as its memory.
            used.peak_virtual_kib = used.peak_virtual_kib.max(used.peak_memory_kib);
            TaskUsage {
                rank,
                node: self.node,
                used,
            }
        })
    }
}
