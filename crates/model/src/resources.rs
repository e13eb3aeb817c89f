//! Converts between [`Resources`], which users give, and the [`Request`] that is stored.
//!
//! A submission, an update and a rerun all pass through [`Resources`].

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;

use crate::limits::{
    COUNT_MAX, HOSTLIST_NAMES_MAX, LABEL_BYTES_MAX, LICENSES_PER_JOB_MAX, MEMORY_MIB_MAX,
    NODE_GRES_KINDS_MAX, RESOURCE_AMOUNT_MAX, TIME_LIMIT_S_MAX,
};
use crate::problem::{Problem, ProblemKind};
use crate::request::{Amounts, Gpus, GpusPer, Memory, Request};
use crate::shards::{ShardRequest, is_shard};
use crate::submission::{JobChange, Resources};

/// The most partitions that one job may name.
const PARTITIONS_MAX: u64 = 64;

impl From<Request> for Resources {
    fn from(request: Request) -> Self {
        let gpu_option = |per| {
            let mut options = request.gpu_options.iter();
            options.find(|gpus| gpus.per == per).cloned()
        };
        Self {
            gres: Some(request.gres_with_shards()),
            gpus_in_all: gpu_option(GpusPer::Job),
            gpus_per_node: gpu_option(GpusPer::Node),
            gpus_per_task: gpu_option(GpusPer::Task),
            partitions: Some(request.partitions),
            time_limit_s: request.time_limit_s,
            nodes: request.nodes,
            tasks: request.tasks,
            tasks_per_node: request.tasks_per_node,
            cpus_per_task: request.cpus_per_task,
            cpus_per_gpu: request.cpus_per_gpu,
            cpus_per_node_min: request.cpus_per_node_min,
            memory: Some(request.memory),
            gpus: request.gpus,
            gpu_memory_mib: request.gpu_memory_mib,
            scratch_mib: request.scratch_mib,
            exclusive: Some(request.exclusive),
            overcommit: Some(request.overcommit),
            required_nodes: Some(request.required_nodes),
            excluded_nodes: Some(request.excluded_nodes),
            constraint: request.constraint.map(|constraint| *constraint),
            preference: request.preference.map(|preference| *preference),
            node_choice: request.node_choice,
            sockets_per_node: request.sockets_per_node,
            cores_per_socket: request.cores_per_socket,
            threads_per_core: request.threads_per_core,
            tasks_per_core: request.tasks_per_core,
            tasks_per_socket: request.tasks_per_socket,
            tasks_per_gpu: request.tasks_per_gpu,
            licenses: Some(request.licenses),
            time_min_s: request.time_min_s,
            deadline: request.deadline,
        }
    }
}

impl From<Resources> for Request {
    fn from(resources: Resources) -> Self {
        let mut gpu_options: Vec<_> = resources.gpu_options().cloned().collect();
        if gpu_options.len() < 2 || gpu_options.last() != resources.gpus.as_ref() {
            gpu_options.clear();
        }
        let latest_start = resources.latest_start();
        let mut gres = without_zeros(resources.gres);
        Self {
            gpu_options,
            latest_start,
            shards: ShardRequest::take_from(&mut gres).map(Box::new),
            gpu_memory_mib: resources.gpu_memory_mib.filter(|mib| *mib > 0),
            partitions: resources.partitions.unwrap_or_default(),
            time_limit_s: resources.time_limit_s,
            nodes: resources.nodes,
            tasks: resources.tasks,
            tasks_per_node: resources.tasks_per_node,
            cpus_per_task: resources.cpus_per_task,
            cpus_per_gpu: resources.cpus_per_gpu,
            cpus_per_node_min: resources.cpus_per_node_min,
            memory: resources.memory.unwrap_or_default(),
            gpus: resources.gpus,
            scratch_mib: resources.scratch_mib,
            exclusive: resources.exclusive.unwrap_or_default(),
            overcommit: resources.overcommit.unwrap_or_default(),
            required_nodes: resources.required_nodes.unwrap_or_default(),
            excluded_nodes: resources.excluded_nodes.unwrap_or_default(),
            constraint: resources.constraint.map(Box::new),
            preference: resources.preference.map(Box::new),
            node_choice: resources.node_choice,
            sockets_per_node: resources.sockets_per_node,
            cores_per_socket: resources.cores_per_socket,
            threads_per_core: resources.threads_per_core.filter(|threads| *threads > 0),
            tasks_per_core: resources.tasks_per_core,
            tasks_per_socket: resources.tasks_per_socket,
            tasks_per_gpu: resources.tasks_per_gpu,
            gres,
            licenses: without_zeros(resources.licenses),
            time_min_s: resources.time_min_s.filter(|seconds| *seconds > 0),
            deadline: resources.deadline,
        }
    }
}

fn without_zeros(amounts: Option<Amounts>) -> Amounts {
    let mut amounts = amounts.unwrap_or_default();
    amounts.retain(|_, amount| *amount > 0);
    amounts
}

impl JobChange {
    /// Returns the request with this change applied, except for `constraint`, which must be parsed
    /// first.
    pub fn applied_to(&self, request: &Request) -> Request {
        let changed = Resources {
            partitions: self.partitions.clone(),
            time_limit_s: self.time_limit_s,
            nodes: self.nodes,
            tasks: self.tasks,
            tasks_per_node: self.tasks_per_node,
            cpus_per_task: self.cpus_per_task,
            memory: self.memory,
            gpus: self.gpus.clone(),
            // New generic resources replace the job's part of a GPU, however it was asked for.
            gpu_memory_mib: self.gres.is_some().then_some(0),
            gres: self.gres.clone(),
            licenses: self.licenses.clone(),
            time_min_s: self.time_min_s,
            deadline: self.deadline,
            exclusive: self.exclusive,
            required_nodes: self.required_nodes.clone(),
            excluded_nodes: self.excluded_nodes.clone(),
            ..Resources::default()
        };
        let mut changed = Request::from(changed.or(request.clone().into()));
        if request.gres.keys().any(|kind| is_shard(kind)) {
            changed.make_shards_generic();
        }
        changed
    }
}

/// Refuses a value that is set and outside the allowed range.
fn check_range(
    field: &str,
    value: Option<impl Into<u64>>,
    allowed: RangeInclusive<u64>,
) -> Result<(), Problem> {
    if value.is_some_and(|value| !allowed.contains(&value.into())) {
        let cause = format!(
            "{field} must be from {} to {}",
            allowed.start(),
            allowed.end()
        );
        return Err(ProblemKind::Refused.with_detail(cause));
    }
    Ok(())
}

fn length<T>(list: &Option<Vec<T>>) -> Option<u64> {
    list.as_ref().map(|list| list.len() as u64)
}

fn check_amounts(field: &str, amounts: &Option<Amounts>, kinds_max: usize) -> Result<(), Problem> {
    let Some(amounts) = amounts else {
        return Ok(());
    };
    let kinds = amounts.len() as u64;
    let field_length = format!("the number of names in {field}");
    check_range(&field_length, Some(kinds), 0..=kinds_max as u64)?;
    for (name, amount) in amounts {
        let name_length = format!("the length of a name in {field}");
        let name_bytes = name.len() as u64;
        check_range(&name_length, Some(name_bytes), 1..=LABEL_BYTES_MAX as u64)?;
        check_range(field, Some(*amount), 0..=RESOURCE_AMOUNT_MAX)?;
    }
    Ok(())
}

impl Resources {
    /// Returns the last start that leaves the job enough time before its deadline. A job that names
    /// no time limit is content with any.
    fn latest_start(&self) -> Option<Timestamp> {
        let mut limits = [self.time_min_s, self.time_limit_s].into_iter().flatten();
        let needed_s = limits.find(|seconds| *seconds > 0).unwrap_or(1);
        let start = self.deadline?.checked_sub(Duration::from_secs(needed_s));
        Some(start.unwrap_or(Timestamp::MIN))
    }

    /// Fills in the number of tasks or GPUs that other options imply, as Slurm does. Call it after
    /// [`Self::check_ranges`].
    pub fn fill_implied_counts(&mut self) -> Result<(), Problem> {
        self.combine_gpu_options()?;
        if let Some(tasks_per_gpu) = self.tasks_per_gpu {
            self.match_tasks_to_gpus(tasks_per_gpu)?;
        }
        if let Some(tasks) = self.tasks_for_cpu_shape() {
            self.tasks_per_node = Some(tasks);
        }
        self.check_ranges()
    }

    /// Returns one task for each thread of `--extra-node-info`, if the job names its number of
    /// nodes and says nothing about tasks.
    fn tasks_for_cpu_shape(&self) -> Option<u32> {
        let counts = [self.tasks, self.tasks_per_node, self.cpus_per_task];
        let names_shape = self.sockets_per_node.is_some() || self.cores_per_socket.is_some();
        if self.nodes.is_none() || !names_shape || counts.iter().any(Option::is_some) {
            return None;
        }
        let shape = [
            self.sockets_per_node,
            self.cores_per_socket,
            self.threads_per_core,
        ];
        let factors = shape.into_iter().flatten().filter(|count| *count > 0);
        Some(factors.fold(1, u32::saturating_mul))
    }

    /// Derives the tasks from the GPUs, or the GPUs from the tasks, for `--ntasks-per-gpu`.
    fn match_tasks_to_gpus(&mut self, tasks_per_gpu: u32) -> Result<(), Problem> {
        let refuse = |cause: &str| Err(ProblemKind::Refused.with_detail(cause));
        let Some(gpus) = self.gpus.as_ref().filter(|gpus| gpus.count > 0) else {
            let (tasks, per) = match (self.tasks, self.tasks_per_node) {
                (Some(tasks), _) => (tasks, GpusPer::Job),
                (None, Some(tasks)) => (tasks, GpusPer::Node),
                (None, None) => return refuse("--ntasks-per-gpu needs --gpus, --gres or --ntasks"),
            };
            if !tasks.is_multiple_of(tasks_per_gpu) {
                return refuse("the number of tasks must be a multiple of --ntasks-per-gpu");
            }
            self.gpus = Some(Gpus {
                count: tasks / tasks_per_gpu,
                per,
                model: None,
            });
            return Ok(());
        };

        let implied = gpus.count.saturating_mul(tasks_per_gpu);
        let tasks = match gpus.per {
            GpusPer::Job => &mut self.tasks,
            GpusPer::Node => &mut self.tasks_per_node,
            GpusPer::Task => {
                return refuse("--ntasks-per-gpu and --gpus-per-task contradict; keep one of them");
            }
        };
        if *tasks.get_or_insert(implied) != implied {
            return refuse(&format!(
                "--ntasks-per-gpu={tasks_per_gpu} and the GPUs make {implied} tasks, but another \
                 number of tasks is given; make them agree"
            ));
        }
        Ok(())
    }

    /// Refuses a number that is out of range. The commands check these too, but HTTP clients may
    /// not.
    pub fn check_ranges(&self) -> Result<(), Problem> {
        let count_max = u64::from(COUNT_MAX);
        if let Some(nodes) = self.nodes {
            check_range("nodes.min", Some(nodes.min), 1..=count_max)?;
            check_range("nodes.max", Some(nodes.max), nodes.min.into()..=count_max)?;
        }
        check_range("tasks", self.tasks, 1..=count_max)?;
        check_range("tasks_per_node", self.tasks_per_node, 1..=count_max)?;
        check_range("cpus_per_task", self.cpus_per_task, 1..=count_max)?;
        check_range("cpus_per_gpu", self.cpus_per_gpu, 1..=count_max)?;
        check_range("cpus_per_node_min", self.cpus_per_node_min, 1..=count_max)?;
        check_range("sockets_per_node", self.sockets_per_node, 1..=count_max)?;
        check_range("cores_per_socket", self.cores_per_socket, 1..=count_max)?;
        check_range("threads_per_core", self.threads_per_core, 0..=count_max)?;
        check_range("tasks_per_core", self.tasks_per_core, 1..=count_max)?;
        check_range("tasks_per_socket", self.tasks_per_socket, 1..=count_max)?;
        check_range("tasks_per_gpu", self.tasks_per_gpu, 1..=count_max)?;
        check_amounts("gres", &self.gres, NODE_GRES_KINDS_MAX)?;
        check_amounts("licenses", &self.licenses, LICENSES_PER_JOB_MAX)?;
        check_range("time_min_s", self.time_min_s, 0..=TIME_LIMIT_S_MAX)?;
        for gpus in self.gpus.iter().chain(self.gpu_options()) {
            check_range("gpus.count", Some(gpus.count), 0..=count_max)?;
            let model_bytes = gpus.model.as_ref().map(|model| model.len() as u64);
            check_range(
                "the length of gpus.model",
                model_bytes,
                1..=LABEL_BYTES_MAX as u64,
            )?;
        }
        if let Some(Memory::MibPerNode(mib) | Memory::MibPerCpu(mib) | Memory::MibPerGpu(mib)) =
            self.memory
        {
            check_range("memory", Some(mib), 0..=MEMORY_MIB_MAX)?;
        }
        check_range("gpu_memory_mib", self.gpu_memory_mib, 0..=MEMORY_MIB_MAX)?;
        check_range("scratch_mib", self.scratch_mib, 0..=MEMORY_MIB_MAX)?;
        check_range("time_limit_s", self.time_limit_s, 0..=TIME_LIMIT_S_MAX)?;
        check_range(
            "the number of partitions",
            length(&self.partitions),
            0..=PARTITIONS_MAX,
        )?;
        let names = 0..=HOSTLIST_NAMES_MAX as u64;
        check_range(
            "the number of required nodes",
            length(&self.required_nodes),
            names.clone(),
        )?;
        check_range(
            "the number of excluded nodes",
            length(&self.excluded_nodes),
            names,
        )
    }
}
