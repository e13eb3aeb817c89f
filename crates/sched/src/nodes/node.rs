//! One node: what it has, what jobs hold of it, and what keeps it from taking more.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use turno_model::config::NodeConfig;
use turno_model::cpu_layout::CpuLayout;
use turno_model::health::{Health, Inventory, UserFault, UserFaultKind};
use turno_model::ids::{JobId, NodeName, RunId, Uid, User};
use turno_model::link::Incarnation;
use turno_model::request::Request;
use turno_model::reservation::Drain;
use turno_model::spec::Spec;

use super::capacity::{Capacity, ShardCounts, gpu_bits, gres_amounts, shards_in_gpu};
use crate::pilots::PilotNodeState;

/// How firmly a running job holds its resources, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preemptibility {
    /// It cannot be preempted.
    Protected,
    Preemptible,
    /// It is preemptible, and is already being evicted.
    Leaving,
}

/// What one running job holds of one node.
#[derive(Clone)]
pub struct NodeAllocation {
    pub resources: Capacity,
    pub preemptibility: Preemptibility,
    /// When the job's time limit runs out.
    pub until: Option<Timestamp>,
    /// The reservation that the job names.
    pub reservation: Option<String>,
}

/// The runs that a node still has of jobs that the head has given up on.
#[derive(Clone)]
pub struct StaleRuns {
    pub runs: HashSet<RunId>,
    /// The node takes no other jobs until they are gone.
    pub drain: Drain,
}

/// A compute node as the scheduler sees it.
#[derive(Clone)]
pub struct Node {
    pub config: NodeConfig,
    /// Whether it joined by invitation, and the configuration does not list it.
    pub is_dynamic: bool,
    /// Whether it has left the cluster. Only its position is kept.
    pub is_removed: bool,
    /// Whether it left the configuration while it had jobs. Its worker may still connect, to be
    /// told to stop them.
    pub is_dropped: bool,
    /// Set only for a pilot's node.
    pub pilot: Option<PilotNodeState>,
    /// Whether it only stands for a node that a pilot could have.
    pub is_planned: bool,

    /// Whether its worker is connected.
    pub is_up: bool,
    /// Until when jobs are still planned on it, although its worker has disconnected.
    pub expected_until: Option<Timestamp>,
    /// When it will count as silent, unless its worker is back by then.
    pub silent_at: Option<Timestamp>,
    /// Whether it has been out of contact for longer than `node_timeout`.
    pub is_silent: bool,
    /// When its jobs are requeued without a report. Only a site that fences its nodes sets this.
    pub requeue_at: Option<Timestamp>,
    /// Its boot id and spool id, as of its worker's last connection.
    pub incarnation: Option<Incarnation>,

    pub stale: Option<StaleRuns>,
    /// The stored drain, which lasts until an admin resumes the node.
    pub drain: Option<Drain>,
    /// The fault that its worker reports, which drains it for as long as it is reported.
    pub fault: Option<Drain>,
    pub health: Option<Health>,
    pub inventory: Inventory,
    /// The only user whose jobs it runs, if its worker is not root.
    pub only_user: Option<Uid>,
    /// Whether its worker can run contained jobs and images. That is assumed until it connects.
    pub knows_views: bool,
    /// Its reservations, as positions in the cluster's list.
    pub reservations: Vec<usize>,

    pub allocations: BTreeMap<JobId, NodeAllocation>,
    pub total: Capacity,
    /// The total without the GPUs that are out of service and the scratch space that is filled.
    pub usable: Capacity,
    /// What the jobs of each [`Preemptibility`] hold. The sum exceeds the total only if the
    /// configuration has shrunk the node.
    held: [Capacity; 3],
    /// Whether jobs may share its GPUs, or have done so. Otherwise shards need no checking.
    has_shared_gpus: bool,
}

impl Node {
    pub fn new(config: NodeConfig) -> Self {
        let mut node = Self {
            config,
            is_dynamic: false,
            is_removed: false,
            is_dropped: false,
            pilot: None,
            is_planned: false,
            is_up: false,
            expected_until: None,
            silent_at: None,
            is_silent: false,
            requeue_at: None,
            incarnation: None,
            stale: None,
            drain: None,
            fault: None,
            health: None,
            inventory: Inventory::default(),
            only_user: None,
            knows_views: true,
            reservations: Vec::new(),
            allocations: BTreeMap::new(),
            total: Capacity::default(),
            usable: Capacity::default(),
            held: Default::default(),
            has_shared_gpus: false,
        };
        node.set_inventory(Inventory::default());
        node
    }

    pub fn name(&self) -> &NodeName {
        &self.config.name
    }

    /// Sets the detected hardware, and recomputes the total and usable capacity.
    ///
    /// Until a worker has measured the scratch space, no `--tmp` is refused.
    pub fn set_inventory(&mut self, inventory: Inventory) {
        if self.config.detects_gpus {
            self.config.gpus.clone_from(&inventory.gpus);
        }
        self.has_shared_gpus |= self.config.gpu_shards > 0;
        let gpus = gpu_bits(0..self.config.gpus.len() as u32);
        self.total = Capacity {
            cpus: self.config.cpus,
            memory_mib: self.config.memory_mib,
            scratch_mib: inventory.scratch_mib.unwrap_or(u64::MAX),
            gres: gres_amounts(&self.config.gres, &self.config),
            ..Capacity::of_gpus(gpus, &self.config)
        };
        self.inventory = inventory;

        self.usable = self.total;
        if let Some(health) = &self.health {
            let healthy = (0..).zip(&health.gpus).filter(|(_, gpu)| gpu.out.is_none());
            let out = gpus & !gpu_bits(healthy.map(|(position, _)| position));
            self.usable = self.usable.minus(Capacity::of_gpus(out, &self.config));
            if let Some(scratch) = health.scratch {
                self.usable.scratch_mib = self.usable.scratch_mib.min(scratch.usable_mib);
            }
        }
    }

    /// Returns whether an exclusive job gets GPUs that it has not asked for. A pilot asks Slurm only
    /// for the GPUs that its jobs need.
    pub fn gives_spare_gpus(&self) -> bool {
        self.pilot.is_none() && !self.is_planned
    }

    /// Returns the configured layout of the node's CPUs, or else the one that its worker has found.
    ///
    /// A pilot's node has none, because it was sized for its jobs before that was known.
    pub fn cpu_layout(&self) -> Option<CpuLayout> {
        if self.config.cpu_layout.is_some() || self.pilot.is_some() {
            return self.config.cpu_layout;
        }
        self.inventory.cpu_layout?.narrowed_to(self.config.cpus)
    }

    /// Returns whether the node has the sockets, cores and threads that the request asks for. A
    /// node whose layout is not known is not ruled out.
    pub fn has_cpu_layout_for(&self, request: &Request) -> bool {
        self.cpu_layout().is_none_or(|layout| {
            request.sockets_per_node <= Some(layout.sockets)
                && request.cores_per_socket <= Some(layout.cores_per_socket)
                && request.threads_per_core <= Some(layout.threads_per_core)
        })
    }

    /// Returns why the node takes no jobs even if its worker is connected.
    pub fn effective_drain(&self) -> Option<&Drain> {
        let stale = self.stale.as_ref().map(|stale| &stale.drain);
        self.drain.as_ref().or(self.fault.as_ref()).or(stale)
    }

    /// Returns whether jobs may start on the node now.
    pub fn in_service(&self) -> bool {
        self.is_up && self.effective_drain().is_none()
    }

    /// Returns whether jobs may be booked on the node: it is in service, or soon will be again.
    pub fn is_plannable(&self) -> bool {
        let is_expected = self.is_up || self.expected_until.is_some();
        is_expected && self.drain.is_none() && self.fault.is_none()
    }

    /// Returns what all jobs hold.
    pub fn held(&self) -> Capacity {
        self.held_down_to(Preemptibility::Leaving)
    }

    fn held_down_to(&self, weakest: Preemptibility) -> Capacity {
        self.held[..=weakest as usize]
            .iter()
            .fold(Capacity::default(), |sum, held| sum.plus(*held))
    }

    /// Returns what is usable and held by no job.
    pub fn free(&self) -> Capacity {
        self.free_keeping(Preemptibility::Leaving)
    }

    /// Returns what would be free if only the jobs at least as firm as `weakest` stayed.
    pub fn free_keeping(&self, weakest: Preemptibility) -> Capacity {
        self.usable.minus(self.held_down_to(weakest))
    }

    /// Returns the ids of the jobs on the node.
    pub fn job_ids(&self) -> Vec<JobId> {
        self.allocations.keys().copied().collect()
    }

    /// Returns the jobs that hold the GPU at this position, or a part of it.
    pub fn gpu_holders(&self, gpu: u32) -> impl Iterator<Item = (JobId, &NodeAllocation)> {
        let holders = self.allocations.iter().filter(move |(_, allocation)| {
            let Capacity { gpus, shards, .. } = allocation.resources;
            gpus >> gpu & 1 == 1 || shards.get(gpu as usize).is_some_and(|held| *held > 0)
        });
        holders.map(|(id, allocation)| (*id, allocation))
    }

    /// Returns the GPUs of `free` of which no shard is missing.
    pub fn whole_gpus(&self, free: Capacity) -> u128 {
        if !self.has_shared_gpus {
            return free.gpus;
        }
        let all = shards_in_gpu(&self.config);
        let divided = (0..).zip(free.shards).filter(|(_, shards)| *shards < all);
        free.gpus & !gpu_bits(divided.map(|(gpu, _)| gpu))
    }

    /// Returns the memory of the GPU at this position, if it is measured or configured.
    ///
    /// That of a pilot's GPU is not known, because the pilot was sized for its jobs without it.
    pub fn gpu_memory_mib(&self, gpu: usize) -> Option<u64> {
        if self.pilot.is_some() {
            return None;
        }
        let measured = self.inventory.memory_mib_of(gpu);
        measured.or(self.config.gpu_memory_mib)
    }

    /// Returns whether the node's worker can run this user's jobs.
    pub fn serves(&self, user: Uid) -> bool {
        self.only_user.is_none_or(|only| only == user)
    }

    /// Returns the fault that keeps this user's jobs off the node for now, if there is one.
    pub fn fault_for(&self, user: &User) -> Option<&UserFault> {
        let health = self.health.as_ref()?;
        health
            .user_faults
            .iter()
            .filter(|fault| fault.uid == user.uid && fault.user == user.name)
            .find(|fault| fault.kind == UserFaultKind::Account || health.has_broken_mounts())
    }

    /// Clears the deadlines and the silence of an outage.
    pub fn end_outage(&mut self) {
        self.expected_until = None;
        self.silent_at = None;
        self.requeue_at = None;
        self.is_silent = false;
    }

    /// Records that a stale run is over, and returns whether it was the node's last.
    pub fn forget_stale_run(&mut self, run: RunId) -> bool {
        let Some(stale) = &mut self.stale else {
            return false;
        };
        let was_last = stale.runs.remove(&run) && stale.runs.is_empty();
        if was_last {
            self.stale = None;
        }
        was_last
    }

    /// Returns whether the request's `--nodelist` and `--exclude` allow this node.
    pub fn is_allowed_by_name(&self, request: &Request) -> bool {
        let name = self.name();
        let listed = request.required_nodes.len();
        let only_listed = listed > 0 && listed >= request.nodes_max() as usize;
        !request.excluded_nodes.contains(name)
            && (!only_listed || request.required_nodes.contains(name))
    }

    pub fn has_features_for(&self, request: &Request) -> bool {
        request
            .constraint
            .as_ref()
            .is_none_or(|constraint| constraint.allows(&self.config.features))
    }

    /// Returns whether the node's worker has reported that it cannot build a sandbox.
    pub fn cannot_contain(&self) -> bool {
        let health = self.health.as_ref();
        health.is_some_and(|health| health.confinement.cannot_contain)
    }

    /// Returns whether the node's worker can give the job its image or its sandbox.
    pub fn can_run(&self, spec: &Spec) -> bool {
        match &spec.task.view {
            Some(view) => self.knows_views && !(view.is_contained && self.cannot_contain()),
            None => true,
        }
    }

    /// Returns whether the node is of a kind that the job may use with this request, whatever its
    /// size.
    pub fn suits(&self, spec: &Spec, request: &Request) -> bool {
        self.serves(spec.owner.uid)
            && self.can_run(spec)
            && self.is_allowed_by_name(request)
            && self.has_features_for(request)
            && self.has_cpu_layout_for(request)
    }

    /// Returns the node's GPUs of the model and the size that the request asks for. A GPU whose size
    /// is not known is not ruled out.
    pub fn gpus_for(&self, request: &Request) -> u128 {
        let of_model = self.gpus_of_model(request.gpu_model());
        let Some(wanted_mib) = request.gpu_memory_mib else {
            return of_model;
        };
        let large_enough = (0..self.config.gpus.len())
            .filter(|&gpu| self.gpu_memory_mib(gpu).is_none_or(|mib| mib >= wanted_mib));
        of_model & gpu_bits(large_enough.map(|gpu| gpu as u32))
    }

    /// Returns the node's GPUs of a model, or all of them for `None`.
    pub fn gpus_of_model(&self, model: Option<&String>) -> u128 {
        let Some(wanted) = model else {
            return self.total.gpus;
        };
        let matching = (0..)
            .zip(&self.config.gpus)
            .filter(|(_, model)| wanted.eq_ignore_ascii_case(model));
        gpu_bits(matching.map(|(position, _)| position))
    }

    /// Replaces the node's settings, and keeps what was detected of its hardware.
    pub(super) fn configure(&mut self, config: NodeConfig) {
        self.config = config;
        self.is_removed = false;
        self.is_dropped = false;
        self.set_inventory(self.inventory.clone());
    }

    /// Records what a job holds, replacing what it held before.
    pub(super) fn allocate(&mut self, job: JobId, allocation: NodeAllocation) {
        self.release(job);
        let Capacity { gpus, shards, .. } = allocation.resources;
        self.has_shared_gpus |= gpus == 0 && shards != ShardCounts::default();
        let held = &mut self.held[allocation.preemptibility as usize];
        *held = held.plus(allocation.resources);
        self.allocations.insert(job, allocation);
        if let Some(pilot) = &mut self.pilot {
            pilot.has_had_job = true;
        }
    }

    pub(super) fn release(&mut self, job: JobId) {
        if let Some(allocation) = self.allocations.remove(&job) {
            let held = &mut self.held[allocation.preemptibility as usize];
            *held = held.minus(allocation.resources);
        }
    }
}
