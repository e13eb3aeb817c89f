//! Fits one request onto nodes. Admission asks it about empty nodes and dispatch about real ones,
//! so a job that is accepted can run.

use std::cmp::Reverse;

use super::node::Node;
use crate::model::request::{GpusPer, Memory, Request, Share};

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Present,
    Empty,
}

/// The most that one node could take of a request.
struct Offer<'a> {
    node: &'a Node,
    tasks: u32,
    /// Counted only when the request's GPUs are a total for the job.
    gpus: u32,
}

struct Fit<'a> {
    request: &'a Request,
    load: Load,
}

/// `nodes` must suit the request; their order is kept in the result.
pub fn place<'a>(request: &Request, nodes: impl Iterator<Item = &'a Node> + Clone, load: Load) -> Option<Vec<Share>> {
    let fit = Fit { request, load };
    match &request.constraint {
        None => fit.place(nodes),
        Some(constraint) => constraint
            .alternatives()
            .iter()
            .find_map(|term| fit.place(nodes.clone().filter(|node| term.holds(&node.config.features)))),
    }
}

/// Whether the node, once empty, could hold any part of the request.
pub fn could_use(request: &Request, node: &Node) -> bool {
    Fit { request, load: Load::Empty }.offer(node).is_some()
}

/// The largest number from `least` to `most` that fits, where every smaller one fits too.
pub fn largest(mut least: u32, mut most: u32, fits: impl Fn(u32) -> bool) -> u32 {
    while least < most {
        let middle = most - (most - least) / 2;
        if fits(middle) { least = middle } else { most = middle - 1 }
    }
    least
}

/// The CPUs that so many tasks and GPUs need on one node.
pub fn cpus_needed(request: &Request, tasks: u32, gpus: u32) -> u32 {
    let for_tasks = request.cpus_per_task.unwrap_or(1).saturating_mul(if request.overcommit { 1 } else { tasks });
    let for_gpus = request.cpus_per_gpu.unwrap_or(0).saturating_mul(gpus);
    for_tasks.max(for_gpus).max(request.cpus_per_node_min.unwrap_or(1))
}

/// None: all that the node has.
pub fn memory_mib_needed(request: &Request, cpus: u32, gpus: u32) -> Option<u64> {
    match request.memory {
        Memory::MibPerNode(mib) => Some(mib),
        Memory::MibPerCpu(mib) => Some(mib.saturating_mul(cpus.into())),
        Memory::MibPerGpu(mib) => Some(mib.saturating_mul(gpus.into())),
        Memory::WholeNode => None,
    }
}

/// The GPUs that go with so many tasks on one node. Of a total for the job, each node has one at least.
pub fn gpus_needed(request: &Request, tasks: u32) -> u32 {
    request.gpus.as_ref().map_or(0, |gpus| match gpus.per {
        GpusPer::Job => 1,
        GpusPer::Node => gpus.count,
        GpusPer::Task => gpus.count.saturating_mul(tasks),
    })
}

impl Fit<'_> {
    fn job_gpus(&self) -> u32 {
        self.request.gpus.as_ref().filter(|gpus| gpus.per == GpusPer::Job).map_or(0, |gpus| gpus.count)
    }

    fn free_gpus<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = u32> + 'a {
        node.gpus_for(self.request).filter(|position| self.load == Load::Empty || !node.gpus_held.contains(position))
    }

    /// The CPUs and memory that the node would give, if it has them and the GPUs free.
    fn amounts(&self, node: &Node, tasks: u32, gpus: u32) -> Option<(u32, u64)> {
        let (has_cpus, has_mib) = (node.config.cpus, node.config.memory_mib);
        let mut cpus = cpus_needed(self.request, tasks, gpus);
        let mut mib = memory_mib_needed(self.request, cpus, gpus).unwrap_or(has_mib);
        if self.request.exclusive {
            cpus = cpus.max(has_cpus);
            mib = mib.max(memory_mib_needed(self.request, cpus, gpus).unwrap_or(0).min(has_mib));
        }
        let (held_cpus, held_mib) = match self.load {
            Load::Present => (node.cpus_held, node.memory_mib_held),
            Load::Empty => (0, 0),
        };
        let fits = cpus <= has_cpus.saturating_sub(held_cpus)
            && mib <= has_mib.saturating_sub(held_mib)
            && (gpus == 0 || self.free_gpus(node).count() >= gpus as usize);
        fits.then_some((cpus, mib))
    }

    fn offer<'a>(&self, node: &'a Node) -> Option<Offer<'a>> {
        let request = self.request;
        let (least, most) = match (request.tasks, request.tasks_per_node) {
            (None, each) => (each.unwrap_or(1), each.unwrap_or(1)),
            (Some(all), None) if request.overcommit => (1, all.div_ceil(request.nodes_min())),
            (Some(all), each) => (1, each.unwrap_or(all).min(all)),
        };
        let fits = |tasks| self.amounts(node, tasks, gpus_needed(request, tasks)).is_some();
        if !fits(least) {
            return None;
        }
        let gpus = largest(0, self.job_gpus(), |gpus| self.amounts(node, least, gpus).is_some());
        Some(Offer { node, tasks: largest(least, most, fits), gpus })
    }

    fn share(&self, node: &Node, tasks: u32, job_gpus: u32) -> Option<Share> {
        let gpus = job_gpus.max(gpus_needed(self.request, tasks));
        let (cpus, memory_mib) = self.amounts(node, tasks, gpus)?;
        let gpus = self.free_gpus(node).take(gpus as usize).collect();
        Some(Share { node: node.config.name.clone(), tasks, cpus, memory_mib, gpus })
    }

    fn place<'a>(&self, nodes: impl Iterator<Item = &'a Node> + Clone) -> Option<Vec<Share>> {
        let request = self.request;
        let (tasks, gpus) = (request.tasks.unwrap_or(0), self.job_gpus());
        let mandatory = request.mandatory_nodes();
        let is_mandatory = |offer: &Offer| mandatory.contains(&offer.node.config.name);
        let least = request.nodes_min() as usize;
        let most = request.nodes_max().min(if gpus > 0 { gpus } else { u32::MAX }) as usize;
        // A range of nodes asks for as many as can be had; otherwise the fewest that will do.
        let aim = if request.nodes.is_some() { most.max(least) } else { least };
        let offers = nodes.filter_map(|node| self.offer(node));

        let alone =
            |offer: &Offer| offer.tasks >= tasks && offer.gpus >= gpus && (mandatory.is_empty() || is_mandatory(offer));
        if aim == 1
            && let Some(offer) = offers.clone().find(alone)
        {
            return Some(vec![self.share(offer.node, offer.tasks, gpus)?]);
        }

        let mut offers: Vec<_> = offers.enumerate().collect();
        offers.sort_by_key(|(_, offer)| Reverse((is_mandatory(offer), offer.gpus, offer.tasks)));
        let (mut tasks_left, mut gpus_left, mut taken) = (tasks, gpus, 0);
        for (_, offer) in offers.iter().take(most) {
            if taken >= aim && tasks_left == 0 && gpus_left == 0 {
                break;
            }
            tasks_left = tasks_left.saturating_sub(offer.tasks);
            gpus_left = gpus_left.saturating_sub(offer.gpus);
            taken += 1;
        }
        offers.truncate(taken);
        let has_mandatory = offers.iter().filter(|(_, offer)| is_mandatory(offer)).count() == mandatory.len();
        if taken < least || tasks_left > 0 || gpus_left > 0 || !has_mandatory {
            return None;
        }

        // Each node gets one task and one GPU, and the rest fill the nodes in order.
        offers.sort_by_key(|(position, _)| *position);
        let mut spare = [tasks, gpus].map(|total| total.saturating_sub(taken as u32));
        let mut deal = |kind: usize, room: u32| {
            let extra = spare[kind].min(room.saturating_sub(1));
            spare[kind] -= extra;
            room.min(1) + extra
        };
        let shares = offers.iter().map(|(_, offer)| {
            let tasks = if request.tasks.is_some() { deal(0, offer.tasks) } else { offer.tasks };
            self.share(offer.node, tasks, deal(1, offer.gpus))
        });
        shares.collect()
    }
}
