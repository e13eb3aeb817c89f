//! Binds each task to its CPUs and GPUs, and describes that in its variables.

use std::io::{self, Write};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use turno_model::binding::{CpuTarget, GpuBind};
use turno_model::environment::Environment;
use turno_model::link::Ranks;

use super::cpu_binding::{self, OutsideStep};
use crate::confine::cpus;

/// The CPUs and GPUs of this node's tasks.
pub struct Bindings<'a> {
    ranks: &'a Ranks,
    /// The CPUs of each task. Empty on a node that does not pin jobs to CPUs.
    cpus: Vec<Vec<usize>>,
    gpu_bind: Option<GpuBind>,
}

/// Tells the user something, through the launcher's error stream and `srun`.
pub fn note(message: &str) {
    _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

fn add_cpu_variables(environment: &mut Environment, is_verbose: bool, kind: &str, list: &str) {
    let verbosity = if is_verbose { "verbose" } else { "quiet" };
    environment.push("SLURM_CPU_BIND_VERBOSE", verbosity.as_bytes());
    environment.push("SLURM_CPU_BIND_TYPE", kind.as_bytes());
    environment.push("SLURM_CPU_BIND_LIST", list.as_bytes());
    let whole = format!("{verbosity},{kind}{list}");
    environment.push("SLURM_CPU_BIND", whole.as_bytes());
}

impl<'a> Bindings<'a> {
    pub fn plan(ranks: &'a Ranks) -> Result<Self, OutsideStep> {
        let tasks = ranks.counts[ranks.node_index] as usize;
        let job_cpus = cpus::describe(ranks.cpus.pinned.iter().copied());
        let cpus = if job_cpus.is_empty() {
            Vec::new()
        } else {
            cpu_binding::plan(&job_cpus, &ranks.cpus, &ranks.setup, tasks)?
        };
        Ok(Self {
            ranks,
            cpus,
            gpu_bind: ranks.gpu_bind(),
        })
    }

    /// Sets the variables that describe a task's binding, and reports it if that was asked for.
    pub fn describe(&self, local_id: usize, rank: u32, environment: &mut Environment) {
        let task = format!("task {rank} on {}", self.ranks.hosts[self.ranks.node_index]);
        self.describe_cpus(local_id, &task, environment);
        self.choose_gpus(local_id, &task, environment);
    }

    fn describe_cpus(&self, local_id: usize, task: &str, environment: &mut Environment) {
        let cpu_bind = self.ranks.setup.cpu_bind.as_ref();
        let is_verbose = cpu_bind.is_some_and(|bind| bind.is_verbose);
        if cpu_bind.is_some_and(|bind| bind.target == Some(CpuTarget::None)) {
            add_cpu_variables(environment, is_verbose, "none", "");
        }
        let Some(own) = self.cpus.get(local_id) else {
            if is_verbose {
                note(&format!(
                    "{task} is not bound, because the node does not pin CPUs"
                ));
            }
            return;
        };
        if is_verbose {
            let mask = cpu_binding::mask(own);
            note(&format!("{task} is bound to the CPUs {own:?}, mask {mask}"));
        }
        if own.len() < self.ranks.cpus.pinned.len() {
            let masks: Vec<_> = self
                .cpus
                .iter()
                .map(|cpus| cpu_binding::mask(cpus))
                .collect();
            add_cpu_variables(environment, is_verbose, "mask_cpu:", &masks.join(","));
        }
    }

    /// Narrows the step's lists of GPUs to those of one task. As in Slurm, a task for which the
    /// binding names no GPU gets the first.
    fn choose_gpus(&self, local_id: usize, task: &str, environment: &mut Environment) {
        let list = |name| {
            let value = String::from_utf8_lossy(environment.get(name).unwrap_or_default());
            turno_slurm::values::owned_items(&value)
        };
        let visible = list("CUDA_VISIBLE_DEVICES");
        let on_node = list("SLURM_STEP_GPUS");
        let Some(gpu_bind) = self.gpu_bind.as_ref().filter(|_| !visible.is_empty()) else {
            return;
        };
        let mut positions = gpu_bind.positions(local_id, visible.len());
        if positions.is_empty() {
            note(&format!(
                "warning: --gpu-bind={gpu_bind} leaves {task} no GPU, so it gets the first"
            ));
            positions.push(0);
        }

        let chosen = |gpus: &[String]| {
            let own = positions
                .iter()
                .filter_map(|&position| gpus.get(position).cloned());
            own.collect::<Vec<_>>().join(",")
        };
        if gpu_bind.is_verbose {
            note(&format!("{task} is bound to the GPUs {}", chosen(&visible)));
        }
        environment.push("CUDA_VISIBLE_DEVICES", chosen(&visible).as_bytes());
        environment.push("SLURM_STEP_GPUS", chosen(&on_node).as_bytes());
    }

    /// Runs `spawn` on a task's CPUs, so that the process that it starts inherits them.
    pub fn on_cpus_of<T>(&self, local_id: usize, spawn: impl FnOnce() -> T) -> io::Result<T> {
        let own = self.cpus.get(local_id);
        let Some(own) = own.filter(|own| own.len() < self.ranks.cpus.pinned.len()) else {
            return Ok(spawn());
        };
        let mut set = CpuSet::new();
        for &cpu in own {
            set.set(cpu)?;
        }
        let before = sched_getaffinity(Pid::this())?;
        sched_setaffinity(Pid::this(), &set)?;
        let spawned = spawn();
        sched_setaffinity(Pid::this(), &before)?;
        Ok(spawned)
    }
}
