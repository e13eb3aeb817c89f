//! Lays one request out on nodes.
//!
//! Admission asks this module about empty nodes and the passes ask it about the real ones, so a job
//! that is accepted can run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use turno_model::request::{Amounts, Gpus, GpusPer, Memory, NodeChoice, NodeShare, Request};
use turno_slurm::gres;

use super::{dealing, shards};
use crate::nodes::capacity::{Capacity, GresAmounts, gpu_positions};
use crate::nodes::node::Node;

/// Places a request on some of `nodes`, which must suit it. Each comes with what it has free.
///
/// The result keeps the order of the nodes.
pub fn place<'a>(
    request: &Request,
    nodes: impl Iterator<Item = (&'a Node, Capacity)> + Clone,
) -> Option<Vec<NodeShare>> {
    // An exclusive job holds its nodes' GPUs, so one that needs none avoids those nodes if it can.
    let avoids_gpus = request.exclusive && !request.uses_gpus();
    if avoids_gpus || request.preference.is_some() {
        let preferred = nodes.clone().filter(|(node, _)| match &request.preference {
            Some(preference) => preference.allows(&node.config.features),
            None => node.config.gpus.is_empty(),
        });
        if let Some(shares) = place_packed(request, preferred) {
            return Some(shares);
        }
    }
    place_packed(request, nodes)
}

/// Places a job that asks for a part of a GPU on GPUs that are shared already, if it can. Among
/// nodes that divide their GPUs differently, it prefers those on which its part is smallest.
fn place_packed<'a>(
    request: &Request,
    nodes: impl Iterator<Item = (&'a Node, Capacity)> + Clone,
) -> Option<Vec<NodeShare>> {
    // A job with a range of nodes would settle for fewer than it can have.
    if request.shares_gpu() && (Placer { request }).nodes_wanted() == request.nodes_min() {
        let cost = |(node, free)| Some(shards::best_offer(request, node, free)?.cost());
        let costs: BTreeSet<_> = nodes.clone().filter_map(cost).collect();
        for cost_max in costs {
            let cheap = nodes
                .clone()
                .filter(|node| cost(*node).is_some_and(|cost| cost <= cost_max));
            let cheap: Vec<_> = cheap.collect();
            if let Some(shares) = place_with_constraint(request, cheap.into_iter()) {
                return Some(shares);
            }
        }
        return None;
    }
    place_in_gpu_groups(request, nodes)
}

/// Keeps the tasks that share one of the job's GPUs on one node, by placing them as a single task.
fn place_in_gpu_groups<'a>(
    request: &Request,
    nodes: impl Iterator<Item = (&'a Node, Capacity)> + Clone,
) -> Option<Vec<NodeShare>> {
    let (Some(group), Some(gpus)) = (request.tasks_per_gpu, &request.gpus) else {
        return place_with_constraint(request, nodes);
    };
    if gpus.per != GpusPer::Job {
        return place_with_constraint(request, nodes);
    }

    let in_groups = |tasks: Option<u32>| tasks.map(|tasks| (tasks / group).max(1));
    let grouped = Request {
        tasks: Some(gpus.count),
        tasks_per_node: in_groups(request.tasks_per_node),
        tasks_per_socket: in_groups(request.tasks_per_socket),
        cpus_per_task: Some(group.saturating_mul(request.cpus_per_task.unwrap_or(1))),
        gpus: Some(Gpus {
            count: 1,
            per: GpusPer::Task,
            model: gpus.model.clone(),
        }),
        ..request.clone()
    };
    let mut shares = place_with_constraint(&grouped, nodes)?;
    for share in &mut shares {
        share.tasks *= group;
    }
    Some(shares)
}

fn place_with_constraint<'a>(
    request: &Request,
    nodes: impl Iterator<Item = (&'a Node, Capacity)> + Clone,
) -> Option<Vec<NodeShare>> {
    let placer = Placer { request };
    let Some(constraint) = &request.constraint else {
        return placer.place(nodes);
    };
    // All nodes of a job must satisfy the same alternative.
    constraint.alternatives().iter().find_map(|term| {
        let matching = nodes
            .clone()
            .filter(|(node, _)| term.is_met_by(&node.config.features));
        placer.place(matching)
    })
}

/// Places a request as if no job were running and all hardware were healthy.
pub fn place_on_empty<'a>(
    request: &Request,
    nodes: impl Iterator<Item = &'a Node> + Clone,
) -> Option<Vec<NodeShare>> {
    place(request, nodes.map(|node| (node, node.total)))
}

/// Returns the largest part of the request that fits into `free` on this node.
pub fn largest_share(request: &Request, node: &Node, free: Capacity) -> Option<NodeShare> {
    let placer = Placer { request };
    let offer = placer.offer(node, free)?;
    placer.share(&offer, offer.tasks, offer.gpus)
}

/// Returns whether any part of the request fits into `free` on this node.
pub fn could_use(request: &Request, node: &Node, free: Capacity) -> bool {
    let placer = Placer { request };
    let (tasks_min, _) = placer.tasks_per_node();
    placer.fits(node, free, tasks_min, gpus_needed(request, tasks_min))
}

/// The least that a node must have free to be of any use to a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeMinimum {
    pub cpus: u32,
    pub gpus: u32,
}

impl NodeMinimum {
    pub const ONE_CPU: Self = Self { cpus: 1, gpus: 0 };

    pub fn of(request: &Request) -> Self {
        let tasks = match request.tasks {
            Some(all) if request.nodes_max() == 1 => all,
            _ => Placer { request }.tasks_per_node().0,
        };
        let gpus = gpus_needed(request, tasks);
        Self {
            cpus: cpus_needed(request, tasks, gpus),
            gpus: gpus.max(request.shares_gpu().into()),
        }
    }
}

/// Returns the largest number from `min` to `max` that fits, or `min` if no greater one does.
///
/// If a number fits, every smaller one must fit too.
pub fn largest_fitting(mut min: u32, mut max: u32, fits: impl Fn(u32) -> bool) -> u32 {
    while min < max {
        let middle = max - (max - min) / 2;
        if fits(middle) {
            min = middle;
        } else {
            max = middle - 1;
        }
    }
    min
}

/// Returns the CPUs that so many tasks and GPUs need on one node.
pub fn cpus_needed(request: &Request, tasks: u32, gpus: u32) -> u32 {
    let tasks_with_cpus = if request.overcommit { 1 } else { tasks };
    let for_tasks = request
        .cpus_per_task
        .unwrap_or(1)
        .saturating_mul(tasks_with_cpus);
    let for_gpus = request.cpus_per_gpu.unwrap_or(0).saturating_mul(gpus);
    for_tasks
        .max(for_gpus)
        .max(request.cpus_per_node_min.unwrap_or(1))
}

/// The CPUs that a job has on one node.
#[derive(Clone, Copy)]
pub struct HeldCpus {
    pub held: u32,
    /// Those of them that its tasks may run on.
    pub usable: u32,
}

/// Returns the CPUs that so many tasks and GPUs would hold on this node. That is more than they need
/// if the job takes whole cores or whole nodes.
pub fn cpus_held(request: &Request, node: &Node, tasks: u32, gpus: u32) -> HeldCpus {
    let mut needed = cpus_needed(request, tasks, gpus);
    let layout = node.cpu_layout().filter(|_| request.takes_whole_cores());
    let Some(layout) = layout else {
        if request.exclusive {
            needed = needed.max(node.config.cpus);
        }
        return HeldCpus {
            held: needed,
            usable: needed,
        };
    };

    let threads = layout.threads_per_core;
    let threads_used = request.threads_per_core.unwrap_or(threads).min(threads);
    let mut cores = needed.div_ceil(threads_used);
    if let Some(tasks_per_core) = request.tasks_per_core
        && !request.overcommit
    {
        cores = cores.max(tasks.div_ceil(tasks_per_core));
    }
    if request.exclusive {
        cores = cores.max(node.config.cpus / threads);
    }
    HeldCpus {
        held: cores.saturating_mul(threads),
        usable: cores.saturating_mul(threads_used),
    }
}

/// Returns how much of each of the node's generic resources the request takes, if `free` has that.
pub fn gres_taken(request: &Request, node: &Node, free: GresAmounts) -> Option<GresAmounts> {
    let mut taken = GresAmounts::default();
    // In reverse order, a name with a type comes before the same name without one.
    for (wanted, &amount) in request.gres.iter().rev() {
        let mut kinds = node.config.gres.keys().enumerate();
        let (position, _) = kinds.find(|&(position, kind)| {
            gres::serves(kind, wanted) && free[position] - taken[position] >= amount
        })?;
        taken[position] += amount;
    }
    Some(taken)
}

/// Returns the memory that so many CPUs and GPUs need on one node, or `None` for all that it has.
pub fn memory_mib_needed(request: &Request, cpus: u32, gpus: u32) -> Option<u64> {
    match request.memory {
        Memory::MibPerNode(mib) => Some(mib),
        Memory::MibPerCpu(mib) => Some(mib.saturating_mul(cpus.into())),
        Memory::MibPerGpu(mib) => Some(mib.saturating_mul(gpus.into())),
        Memory::WholeNode => None,
    }
}

/// Returns the whole GPUs that so many tasks need on one node.
///
/// If the request's GPUs are a total for the job, each node needs at least one.
pub fn gpus_needed(request: &Request, tasks: u32) -> u32 {
    let Some(gpus) = &request.gpus else {
        return 0;
    };
    match gpus.per {
        GpusPer::Job => 1,
        GpusPer::Node => gpus.count,
        GpusPer::Task => gpus.count.saturating_mul(tasks),
    }
}

/// Returns the GPUs of `free` that the request could have whole.
pub fn suitable_gpus(request: &Request, node: &Node, free: Capacity) -> u128 {
    node.whole_gpus(free) & node.gpus_for(request)
}

/// The most that one node could take of a request.
struct Offer<'a> {
    node: &'a Node,
    /// What it has free.
    free: Capacity,
    tasks: u32,
    /// Zero unless the request's GPUs are a total for the job.
    gpus: u32,
}

struct Placer<'a> {
    request: &'a Request,
}

impl Placer<'_> {
    /// Returns the GPUs that the request asks for as a total for the job, or else zero.
    fn job_gpus(&self) -> u32 {
        match &self.request.gpus {
            Some(gpus) if gpus.per == GpusPer::Job => gpus.count,
            _ => 0,
        }
    }

    /// Returns the most nodes that the job can use, given that each needs one of the job's GPUs.
    fn nodes_max(&self) -> u32 {
        match self.job_gpus() {
            0 => self.request.nodes_max(),
            gpus => self.request.nodes_max().min(gpus),
        }
    }

    /// Returns how many nodes to use if there are enough. A range of nodes asks for as many as can
    /// be had, and any other request for the fewest that will do, unless it says otherwise.
    fn nodes_wanted(&self) -> u32 {
        let min = self.request.nodes_min();
        let request = self.request;
        let wants_many = match request.node_choice {
            Some(NodeChoice::Fewest) => false,
            Some(NodeChoice::Most) => request.nodes.is_some() || request.tasks.is_some(),
            None => request.nodes.is_some(),
        };
        if wants_many {
            self.nodes_max().max(min)
        } else {
            min
        }
    }

    /// Returns the least and the most tasks that one node may get.
    fn tasks_per_node(&self) -> (u32, u32) {
        let request = self.request;
        match (request.tasks, request.tasks_per_node) {
            (None, each) => (each.unwrap_or(1), each.unwrap_or(1)),
            (Some(all), None) if request.overcommit => (1, all.div_ceil(request.nodes_min())),
            (Some(all), each) => (1, each.unwrap_or(all).min(all)),
        }
    }

    fn is_mandatory(&self, offer: &Offer) -> bool {
        self.request.mandatory_nodes().contains(offer.node.name())
    }

    /// Returns whether the node has enough sockets for so many tasks.
    fn has_sockets_for(&self, node: &Node, tasks: u32) -> bool {
        match (self.request.tasks_per_socket, node.cpu_layout()) {
            (Some(each), Some(layout)) if !self.request.overcommit => {
                tasks.div_ceil(each) <= layout.sockets
            }
            _ => true,
        }
    }

    /// Returns the most tasks that the request allows on the cores and sockets of so many CPUs.
    fn tasks_max(&self, node: &Node, cpus: u32) -> Option<u32> {
        let layout = node.cpu_layout()?;
        let limits = [
            (self.request.tasks_per_core, cpus / layout.threads_per_core),
            (self.request.tasks_per_socket, layout.sockets),
        ];
        let totals = limits.map(|(each, units)| Some(each?.saturating_mul(units)));
        totals.into_iter().flatten().min()
    }

    /// Returns the CPUs and the MiB of memory that so many tasks and GPUs would take on the node,
    /// if `free` has all that they need.
    fn cpus_and_memory(
        &self,
        node: &Node,
        free: Capacity,
        tasks: u32,
        gpus: u32,
    ) -> Option<(HeldCpus, u64)> {
        let request = self.request;
        let node_mib = node.config.memory_mib;
        let cpus = cpus_held(request, node, tasks, gpus);
        let needed = cpus_needed(request, tasks, gpus);
        // Memory for the CPUs that it holds beyond its needs is given as far as the node has it.
        let for_needed = memory_mib_needed(request, needed, gpus).unwrap_or(node_mib);
        let for_usable = memory_mib_needed(request, cpus.usable, gpus).unwrap_or(0);
        let memory_mib = for_needed.max(for_usable.min(node_mib));

        let fits = cpus.held <= free.cpus
            && memory_mib <= free.memory_mib
            && (gpus == 0 || gpus <= suitable_gpus(request, node, free).count_ones())
            && (!request.shares_gpu() || shards::best_offer(request, node, free).is_some())
            && self.has_sockets_for(node, tasks)
            && (request.gres.is_empty() || gres_taken(request, node, free.gres).is_some())
            && request.scratch_mib.unwrap_or(0) <= free.scratch_mib;
        fits.then_some((cpus, memory_mib))
    }

    fn fits(&self, node: &Node, free: Capacity, tasks: u32, gpus: u32) -> bool {
        self.cpus_and_memory(node, free, tasks, gpus).is_some()
    }

    fn offer<'a>(&self, node: &'a Node, free: Capacity) -> Option<Offer<'a>> {
        let (tasks_min, mut tasks_max) = self.tasks_per_node();
        let tasks_fit = |tasks| self.fits(node, free, tasks, gpus_needed(self.request, tasks));
        if !tasks_fit(tasks_min) {
            return None;
        }
        if !self.request.overcommit {
            tasks_max = tasks_max.min(free.cpus);
        }

        let gpus_fit = |gpus| self.fits(node, free, tasks_min, gpus);
        Some(Offer {
            node,
            free,
            tasks: largest_fitting(tasks_min, tasks_max, tasks_fit),
            gpus: largest_fitting(0, self.job_gpus(), gpus_fit),
        })
    }

    /// Returns the node's share if it gets `tasks`, and `job_gpus` of the job's total of GPUs.
    fn share(&self, offer: &Offer, tasks: u32, job_gpus: u32) -> Option<NodeShare> {
        let gpus = job_gpus.max(gpus_needed(self.request, tasks));
        let (cpus, memory_mib) = self.cpus_and_memory(offer.node, offer.free, tasks, gpus)?;
        let Offer { node, free, .. } = *offer;
        let mut gpu_share = None;
        let (gpus, gres) = if self.request.exclusive && node.gives_spare_gpus() {
            (gpu_positions(node.whole_gpus(free)).collect(), free.gres)
        } else if self.request.shares_gpu() {
            let offer = shards::best_offer(self.request, node, free)?;
            gpu_share = Some(offer.share);
            (vec![offer.gpu], gres_taken(self.request, node, free.gres)?)
        } else {
            let suitable = gpu_positions(suitable_gpus(self.request, node, free));
            let gres = gres_taken(self.request, node, free.gres)?;
            (suitable.take(gpus as usize).collect(), gres)
        };
        let gres: Amounts = (node.config.gres.keys().zip(gres))
            .filter(|(_, amount)| *amount > 0)
            .map(|(kind, amount)| (kind.clone(), amount))
            .collect();
        Some(NodeShare {
            node: node.name().clone(),
            tasks,
            cpus: cpus.held,
            idle_cpus: cpus.held - cpus.usable,
            tasks_max: self.tasks_max(node, cpus.held),
            memory_mib,
            gpus,
            gpu_share,
            gres,
            scratch_mib: self.request.scratch_mib.unwrap_or(0),
        })
    }

    fn place<'a>(
        &self,
        nodes: impl Iterator<Item = (&'a Node, Capacity)> + Clone,
    ) -> Option<Vec<NodeShare>> {
        let total_tasks = self.request.tasks.unwrap_or(0);
        let total_gpus = self.job_gpus();
        let offers = nodes.filter_map(|(node, free)| self.offer(node, free));

        // The usual case needs no sorting: the first node that can take the whole job gets it.
        let any_node_will_do = self.request.mandatory_nodes().is_empty();
        let is_enough = |offer: &Offer| {
            offer.tasks >= total_tasks
                && offer.gpus >= total_gpus
                && (any_node_will_do || self.is_mandatory(offer))
        };
        if self.nodes_wanted() == 1
            && let Some(offer) = offers.clone().find(is_enough)
        {
            return Some(vec![self.share(&offer, offer.tasks, total_gpus)?]);
        }

        let chosen = self.choose(offers.enumerate().collect())?;
        let chosen: Vec<_> = chosen.into_iter().map(|(_, offer)| offer).collect();
        let gpus = dealing::in_order(total_gpus, chosen.iter().map(|offer| offer.gpus));
        let tasks = self.deal_tasks(&chosen, &gpus);
        (chosen.iter().zip(tasks).zip(gpus))
            .map(|((offer, tasks), gpus)| self.share(offer, tasks, gpus))
            .collect()
    }

    /// Returns each node's tasks, given each one's part of the job's total of GPUs.
    ///
    /// Tasks are spread where the nodes hold something for them that would otherwise be idle.
    fn deal_tasks(&self, offers: &[Offer], gpus: &[u32]) -> Vec<u32> {
        let maxima = offers.iter().map(|offer| offer.tasks);
        let Some(total) = self.request.tasks else {
            return maxima.collect();
        };
        match self.request.gpus.as_ref().map(|gpus| gpus.per) {
            Some(GpusPer::Job) => dealing::by_weight(total, maxima.zip(gpus.iter().copied())),
            Some(GpusPer::Node) => dealing::by_weight(total, maxima.map(|max| (max, 1))),
            _ if self.request.exclusive => dealing::by_weight(total, maxima.map(|max| (max, 1))),
            _ => dealing::in_order(total, maxima),
        }
    }

    /// Chooses the mandatory nodes and then the largest offers, until they hold the request.
    ///
    /// Each offer comes with its index, and the result is in that order again.
    fn choose<'a>(&self, mut offers: Vec<(usize, Offer<'a>)>) -> Option<Vec<(usize, Offer<'a>)>> {
        let request = self.request;
        offers
            .sort_by_key(|(_, offer)| Reverse((self.is_mandatory(offer), offer.gpus, offer.tasks)));

        let wanted = self.nodes_wanted() as usize;
        let mut tasks_left = request.tasks.unwrap_or(0);
        let mut gpus_left = self.job_gpus();
        let mut taken = 0;
        for (_, offer) in offers.iter().take(self.nodes_max() as usize) {
            if taken >= wanted && tasks_left == 0 && gpus_left == 0 {
                break;
            }
            tasks_left = tasks_left.saturating_sub(offer.tasks);
            gpus_left = gpus_left.saturating_sub(offer.gpus);
            taken += 1;
        }
        offers.truncate(taken);

        let mandatory_taken = offers
            .iter()
            .filter(|(_, offer)| self.is_mandatory(offer))
            .count();
        if taken < request.nodes_min() as usize
            || tasks_left > 0
            || gpus_left > 0
            || mandatory_taken != request.mandatory_nodes().len()
        {
            return None;
        }
        offers.sort_by_key(|(index, _)| *index);
        Some(offers)
    }
}

/// What one node adds to [`OfferTotals`].
#[derive(Clone, Copy)]
struct CountedOffer {
    tasks: u32,
    gpus: u32,
    is_mandatory: bool,
}

/// Sums up what nodes offer, to tell cheaply when placing a request cannot succeed.
pub struct OfferTotals<'a> {
    placer: Placer<'a>,
    offers: Vec<Option<CountedOffer>>,
    /// For each number of tasks, how many nodes offer it.
    nodes_by_tasks: BTreeMap<u32, i64>,
    nodes: i64,
    gpus: i64,
    mandatory_nodes: i64,
}

impl<'a> OfferTotals<'a> {
    pub fn new(request: &'a Request, nodes: usize) -> Self {
        Self {
            placer: Placer { request },
            offers: vec![None; nodes],
            nodes_by_tasks: BTreeMap::new(),
            nodes: 0,
            gpus: 0,
            mandatory_nodes: 0,
        }
    }

    /// Replaces the offer of the node with this index by what it offers with `free`.
    pub fn set(&mut self, index: usize, node: &Node, free: Option<Capacity>) {
        if let Some(old) = self.offers[index].take() {
            self.count(old, -1);
        }
        if let Some(free) = free
            && let Some(offer) = self.placer.offer(node, free)
        {
            let new = CountedOffer {
                tasks: offer.tasks,
                gpus: offer.gpus,
                is_mandatory: self.placer.is_mandatory(&offer),
            };
            self.offers[index] = Some(new);
            self.count(new, 1);
        }
    }

    fn count(&mut self, offer: CountedOffer, sign: i64) {
        *self.nodes_by_tasks.entry(offer.tasks).or_default() += sign;
        self.nodes += sign;
        self.gpus += sign * i64::from(offer.gpus);
        self.mandatory_nodes += sign * i64::from(offer.is_mandatory);
    }

    /// Returns false if the request certainly does not fit the offers.
    pub fn may_suffice(&self) -> bool {
        let request = self.placer.request;
        let mut nodes_left = i64::from(self.placer.nodes_max());
        let mut tasks = 0;
        for (&tasks_each, &nodes) in self.nodes_by_tasks.iter().rev() {
            let taken = nodes_left.min(nodes);
            tasks += i64::from(tasks_each) * taken;
            nodes_left -= taken;
        }

        self.nodes >= request.nodes_min().into()
            && tasks >= request.tasks.unwrap_or(0).into()
            && self.gpus >= self.placer.job_gpus().into()
            && self.mandatory_nodes == request.mandatory_nodes().len() as i64
    }
}
