//! Lays a step out in its job: which of the job's nodes it gets, and how many tasks on each.
//!
//! In this module, a node is identified by its index in the job's allocation.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use turno_model::limits::{TASKS_PER_NODE_MAX, TASKS_PER_STEP_MAX};
use turno_model::request::{Gpus, GpusPer, Memory, NodeShare, Request};
use turno_model::step::{StepRequest, StepShare};
use turno_model::text::count;
use turno_slurm::{hostlist, values};

use super::StepRefusal;

/// What a step may take of one of its job's nodes.
pub struct Available {
    pub cpus: u32,
    /// The indices among the job's GPUs there that are of the model that the step asks for.
    pub gpus: Vec<u32>,
}

/// Returns the GPUs that a step asks for. It inherits its job's GPUs per task, unless it names any.
pub fn step_gpus<'a>(step: &'a StepRequest, job: &'a Request) -> Option<&'a Gpus> {
    if step.whole_nodes {
        return None;
    }
    let inherited = job.gpus.as_ref().filter(|gpus| gpus.per == GpusPer::Task);
    step.gpus.as_ref().or(inherited)
}

/// Returns the memory limit of a step on one node, or `None` if only its job's limit applies.
pub fn step_memory_mib(step: &StepRequest, share: &StepShare) -> Option<u64> {
    if step.whole_nodes {
        return None;
    }
    let gpus = share.gpus.as_ref().map_or(0, Vec::len) as u64;
    let mib = match step.memory? {
        Memory::MibPerNode(mib) => mib,
        Memory::MibPerCpu(mib) => mib.saturating_mul(share.cpus.into()),
        Memory::MibPerGpu(mib) => mib.saturating_mul(gpus),
        Memory::WholeNode => return None,
    };
    (mib > 0).then_some(mib)
}

/// A step's request, with what it inherits from its job.
#[derive(Clone, Copy)]
pub struct StepPlacer<'a> {
    step: &'a StepRequest,
    job_shares: &'a [NodeShare],
    pub cpus_per_task: Option<u32>,
    gpus: Option<&'a Gpus>,
    pub overcommit: bool,
    /// Whether a node gets as many tasks as fit, because only the CPUs of each task are known.
    fills_cpus: bool,
}

impl<'a> StepPlacer<'a> {
    /// Returns a placer, unless the step could not run even with `whole_job` available.
    pub fn new(
        step: &'a StepRequest,
        job: &'a Request,
        job_shares: &'a [NodeShare],
        whole_job: &[Available],
    ) -> Result<Self, StepRefusal> {
        check_nodes(step, job_shares)?;

        let inheriting = Self {
            step,
            job_shares,
            cpus_per_task: step.cpus_per_task.or(job.cpus_per_task),
            gpus: step_gpus(step, job),
            overcommit: step.overcommit || job.overcommit,
            fills_cpus: step.cpus_per_task.is_some() && !job.has_task_count() && !step.whole_nodes,
        };
        // `srun -n 4` in a job of one task with four CPUs means one CPU for each task.
        let mut fallback = inheriting;
        if step.cpus_per_task.is_none() && job.cpus_per_task.is_some() {
            fallback.cpus_per_task = Some(1);
        }
        for placer in [inheriting, fallback] {
            if let Some(layout) = placer.lay_out(whole_job) {
                check_layout(step, &layout, job_shares)?;
                return Ok(placer);
            }
        }

        let cpus = count(
            job_shares.iter().map(NodeShare::usable_cpus).sum::<u32>(),
            "CPU",
        );
        let gpus = count(
            job_shares
                .iter()
                .map(|share| share.gpus.len() as u32)
                .sum::<u32>(),
            "GPU",
        );
        let nodes = host_list(job_shares);
        Err(StepRefusal::NeverFits(format!(
            "the job has {cpus} and {gpus} on {nodes}, too few for this step; ask for less, or let tasks share CPUs with --overcommit"
        )))
    }

    fn cpus_each(&self) -> u32 {
        self.cpus_per_task.unwrap_or(1)
    }

    /// Returns the GPUs that the step asks for as a total over all its nodes, or else zero.
    fn total_gpus(&self) -> usize {
        match self.gpus {
            Some(gpus) if gpus.per == GpusPer::Job => gpus.count as usize,
            _ => 0,
        }
    }

    /// Returns whether the step's `--nodelist` names the node.
    fn is_listed(&self, node: usize) -> bool {
        self.step
            .required_nodes
            .contains(&self.job_shares[node].node)
    }

    /// Returns the most tasks that fit into so many CPUs and GPUs of one node.
    fn tasks_fitting(&self, cpus: u32, gpus: usize) -> u32 {
        let mut by_cpus = cpus / self.cpus_each();
        if self.overcommit && by_cpus > 0 {
            by_cpus = u32::MAX;
        }

        let gpus = gpus as u32;
        let by_gpus = match self.gpus {
            Some(asked) if asked.count > 0 => match asked.per {
                GpusPer::Task => gpus / asked.count,
                GpusPer::Node if gpus < asked.count => 0,
                GpusPer::Job if gpus == 0 => 0,
                GpusPer::Node | GpusPer::Job => u32::MAX,
            },
            _ => u32::MAX,
        };
        by_cpus
            .min(by_gpus)
            .min(self.step.tasks_per_node.unwrap_or(u32::MAX))
    }

    fn tasks_max(&self, available: &Available) -> u32 {
        self.tasks_fitting(available.cpus, available.gpus.len())
    }

    /// Returns the tasks that a node gets if the step names no total: as many as the job has there,
    /// as far as they fit.
    fn default_tasks(&self, node: usize) -> u32 {
        if let Some(tasks) = self.step.tasks_per_node {
            return tasks;
        }
        let share = &self.job_shares[node];
        let cpus = share.usable_cpus();
        let wanted = if self.fills_cpus {
            cpus / self.cpus_each()
        } else {
            share.tasks
        };
        wanted
            .min(self.tasks_fitting(cpus, share.gpus.len()))
            .max(1)
    }

    /// Returns the least and the most nodes that the step takes, if it may use `allowed` nodes.
    fn node_range(&self, allowed: usize) -> (usize, usize) {
        let step = self.step;
        let listed = step.required_nodes.len();
        let (min, max) = match (step.nodes, step.tasks, step.tasks_per_node) {
            (Some(range), ..) => (range.min as usize, range.max as usize),
            _ if listed > 0 => (listed, listed),
            (None, Some(all), Some(each)) => (1, all.div_ceil(each) as usize),
            (None, Some(_), None) => (1, allowed),
            (None, None, _) => (allowed, allowed),
        };

        // Each node needs a task. Unless the step names a number of nodes, each also needs one of a
        // total of GPUs.
        let mut limit = step.tasks.map_or(usize::MAX, |tasks| tasks as usize);
        if self.total_gpus() > 0 && step.nodes.is_none() {
            limit = limit.min(self.total_gpus());
        }
        (min.min(limit), max.min(limit))
    }

    /// Returns the step's shares in the order of the job's nodes, or `None` if it does not fit.
    pub fn lay_out(&self, available: &[Available]) -> Option<Vec<StepShare>> {
        let step = self.step;
        if !step.task_nodes.is_empty() {
            return self.lay_out_as_listed(available);
        }
        let mut nodes: Vec<_> = allowed_nodes(step, self.job_shares).collect();
        let (nodes_min, nodes_max) = self.node_range(nodes.len());

        // Fewer names than nodes must all be used. More names than nodes are a list to choose from.
        let listed = step.required_nodes.len();
        nodes.retain(|&node| {
            let tasks_min = if step.tasks.is_some() {
                1
            } else {
                self.default_tasks(node)
            };
            (listed < nodes_max || self.is_listed(node))
                && self.tasks_max(&available[node]) >= tasks_min
        });
        let usable_listed = nodes.iter().filter(|&&node| self.is_listed(node)).count();
        if nodes.len() < nodes_min.max(1) || (listed <= nodes_max && usable_listed < listed) {
            return None;
        }

        if step.is_packed && step.tasks.is_some() {
            let fewest = nodes_min.max(listed.min(nodes_max)).max(1);
            return (fewest..=nodes_max.min(nodes.len()))
                .find_map(|count| self.lay_out_on_first(nodes.clone(), count, available));
        }

        // Try the job's first nodes, and then those with the most available.
        if let Some(layout) = self.lay_out_on_first(nodes.clone(), nodes_max, available) {
            return Some(layout);
        }
        nodes.sort_by_key(|&node| {
            let gpus = available[node].gpus.len().min(self.total_gpus());
            Reverse((gpus, self.tasks_max(&available[node])))
        });
        self.lay_out_on_first(nodes, nodes_max, available)
    }

    /// Gives each node as many tasks as the step's list of task nodes names it.
    fn lay_out_as_listed(&self, available: &[Available]) -> Option<Vec<StepShare>> {
        let mut counts = HashMap::new();
        for name in &self.step.task_nodes {
            *counts.entry(name).or_insert(0) += 1;
        }
        let mut nodes = Vec::new();
        let mut tasks = Vec::new();
        for (node, share) in self.job_shares.iter().enumerate() {
            if let Some(&count) = counts.get(&share.node) {
                if count > self.tasks_max(&available[node]) {
                    return None;
                }
                nodes.push(node);
                tasks.push(count);
            }
        }
        self.shares(&nodes, &tasks, available)
    }

    /// Lays the step out on up to `nodes_max` of `nodes`: the listed ones, and then the first.
    fn lay_out_on_first(
        &self,
        mut nodes: Vec<usize>,
        nodes_max: usize,
        available: &[Available],
    ) -> Option<Vec<StepShare>> {
        nodes.sort_by_key(|&node| !self.is_listed(node));
        nodes.truncate(nodes_max);
        nodes.sort_unstable();

        let tasks = self.distribute_tasks(&nodes, available)?;
        self.shares(&nodes, &tasks, available)
    }

    /// Returns the shares of `nodes`, given how many `tasks` each has.
    fn shares(
        &self,
        nodes: &[usize],
        tasks: &[u32],
        available: &[Available],
    ) -> Option<Vec<StepShare>> {
        let gpu_counts = match self.gpus {
            Some(gpus) => Some(distribute_gpus(gpus, nodes, tasks, available)?),
            None => None,
        };

        let shares = nodes.iter().enumerate().map(|(index, &node)| {
            let available = &available[node];
            let cpus = if self.step.whole_nodes {
                available.cpus
            } else {
                tasks[index]
                    .saturating_mul(self.cpus_each())
                    .min(available.cpus)
            };
            let gpus = gpu_counts.as_ref().map(|counts| {
                let count = counts[index] as usize;
                available.gpus.iter().copied().take(count).collect()
            });
            StepShare {
                node: node as u32,
                tasks: tasks[index],
                cpus,
                gpus,
                cpu_slots: Vec::new(),
            }
        });
        Some(shares.collect())
    }

    /// Returns how many tasks each of `nodes` gets.
    fn distribute_tasks(&self, nodes: &[usize], available: &[Available]) -> Option<Vec<u32>> {
        let defaults = nodes.iter().map(|&node| self.default_tasks(node));
        let Some(total) = self.step.tasks else {
            return Some(defaults.collect());
        };

        // Fill the job's own layout first, so that a step of all its tasks has exactly that.
        let maxima: Vec<_> = nodes
            .iter()
            .map(|&node| self.tasks_max(&available[node]))
            .collect();
        if self.step.is_packed {
            return pack(total, &maxima);
        }
        let as_in_job: Vec<_> = defaults
            .zip(&maxima)
            .map(|(default, max)| default.min(*max))
            .collect();
        spread(total, &[&as_in_job, &maxima])
    }
}

/// Returns how many GPUs each of `nodes` gets, given its number of `tasks`.
fn distribute_gpus(
    gpus: &Gpus,
    nodes: &[usize],
    tasks: &[u32],
    available: &[Available],
) -> Option<Vec<u32>> {
    match gpus.per {
        GpusPer::Job => {
            let maxima: Vec<_> = nodes
                .iter()
                .map(|&node| available[node].gpus.len() as u32)
                .collect();
            spread(gpus.count, &[&maxima])
        }
        GpusPer::Node => Some(vec![gpus.count; nodes.len()]),
        GpusPer::Task => Some(tasks.iter().map(|tasks| tasks * gpus.count).collect()),
    }
}

/// Gives each node one of `total`, and fills the nodes with the rest in order.
fn pack(total: u32, maxima: &[u32]) -> Option<Vec<u32>> {
    let mut spare = total.checked_sub(maxima.len() as u32)?;
    let mut counts = Vec::new();
    for max in maxima {
        let extra = spare.min(max.saturating_sub(1));
        spare -= extra;
        counts.push(1 + extra);
    }
    (spare == 0).then_some(counts)
}

/// Spreads `total` evenly, up to the limits of the first stage, then of the next, and so on.
///
/// Returns `None` if the last stage's limits do not hold it.
fn spread(mut total: u32, stages: &[&[u32]]) -> Option<Vec<u32>> {
    let mut counts = vec![0; stages[0].len()];
    for limits in stages {
        while total > 0 {
            let below_limit: Vec<_> = counts
                .iter_mut()
                .zip(*limits)
                .filter(|(count, limit)| **count < **limit)
                .collect();
            let Some(each) = total.checked_div(below_limit.len() as u32) else {
                break;
            };
            for (count, limit) in below_limit {
                let given = each.max(1).min(limit - *count).min(total);
                *count += given;
                total -= given;
            }
        }
    }
    (total == 0).then_some(counts)
}

/// Returns the job's nodes that the step's `--relative` and `--exclude` leave.
fn allowed_nodes(step: &StepRequest, job_shares: &[NodeShare]) -> impl Iterator<Item = usize> {
    (step.relative as usize..job_shares.len())
        .filter(|&node| !step.excluded_nodes.contains(&job_shares[node].node))
}

fn host_list(shares: &[NodeShare]) -> String {
    hostlist::fold(shares.iter().map(|share| &share.node))
}

/// Checks that the job has the nodes that the step names, and enough nodes.
fn check_nodes(step: &StepRequest, job_shares: &[NodeShare]) -> Result<(), StepRefusal> {
    let listed: BTreeSet<_> = step.required_nodes.iter().chain(&step.task_nodes).collect();
    for name in listed {
        if !job_shares.iter().any(|share| share.node == *name) {
            let nodes = host_list(job_shares);
            return Err(StepRefusal::NeverFits(format!(
                "{name} is not one of the job's nodes; choose from {nodes}"
            )));
        }
    }

    let asked = match step.nodes {
        Some(range) => range.min.min(step.tasks.unwrap_or(u32::MAX)),
        None => 1,
    };
    let for_tasks = match (step.tasks, step.tasks_per_node) {
        (Some(all), Some(each)) => all.div_ceil(each),
        _ => 1,
    };
    let needed = asked.max(for_tasks);
    let allowed = allowed_nodes(step, job_shares).count() as u32;
    if needed > allowed {
        let needed = count(needed, "node");
        let nodes = host_list(job_shares);
        return Err(StepRefusal::NeverFits(format!(
            "the step needs {needed} and may use {allowed} of the job's ({nodes}); ask for fewer"
        )));
    }
    Ok(())
}

/// Checks a layout against the limits on tasks, and against the job's memory.
fn check_layout(
    step: &StepRequest,
    layout: &[StepShare],
    job_shares: &[NodeShare],
) -> Result<(), StepRefusal> {
    let tasks: u32 = layout.iter().map(|share| share.tasks).sum();
    if tasks > TASKS_PER_STEP_MAX || layout.iter().any(|share| share.tasks > TASKS_PER_NODE_MAX) {
        return Err(StepRefusal::NeverFits(format!(
            "a step has at most {TASKS_PER_STEP_MAX} tasks, and {TASKS_PER_NODE_MAX} on a node; start fewer"
        )));
    }

    for share in layout {
        let NodeShare {
            node, memory_mib, ..
        } = &job_shares[share.node as usize];
        if step_memory_mib(step, share).is_some_and(|asked| asked > *memory_mib) {
            let memory = values::memory(*memory_mib);
            return Err(StepRefusal::NeverFits(format!(
                "the job has {memory} on {node}; ask for no more"
            )));
        }
    }
    Ok(())
}
