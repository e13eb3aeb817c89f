//! Chooses each job's limits, CPUs, GPUs and scratch directory, and tracks what jobs hold.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use turno_model::environment::Environment;
use turno_model::health::GpuUse;
use turno_model::ids::{JobId, RunId, StepId};
use turno_model::link::{Launch, NodeResources};
use turno_model::plot::UsageReading;
use turno_model::spec::Isolation;
use turno_sys::identity::UnixIdentity;

use super::Machine;
use super::health::REFRESH_PERIOD;
use crate::confine::cgroup::{Cgroup, Limits};
use crate::confine::cpus::CpuNeed;
use crate::confine::scratch::Scratch;
use crate::confine::{ConfinementPlan, memory_limit, namespaces};
use crate::pool::spool::SupervisorId;
use crate::supervisor::container;
use crate::view::ViewPlan;

/// Why a job cannot start on this node.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The job goes back to the queue. The head had not yet learned of a fault, and will choose
    /// better next time.
    #[error("{0}")]
    Temporary(String),
    /// The job fails.
    #[error("{0}")]
    Permanent(String),
}

/// What one job holds on the node.
pub struct Reservation {
    cpus: Vec<usize>,
    /// Whether the job is suspended, so that its CPUs count as free.
    is_suspended: bool,
    pub scratch_mib: Option<u64>,
    pub scratch_directory: Option<PathBuf>,
    owner: Option<UnixIdentity>,
}

impl Machine {
    /// Plans a job's confinement. Nothing is reserved until [`Self::reserve`] is called.
    ///
    /// `last_cpus` are those that the job's supervisor has set already. They are preferred.
    pub fn plan(
        &self,
        launch: &Launch,
        grant: &NodeResources,
        owner: &UnixIdentity,
        last_cpus: &[usize],
    ) -> Result<ConfinementPlan, StartError> {
        if let Some(cause) = self.start_blocker(grant) {
            let name = &self.options.name;
            return Err(StartError::Temporary(format!("on {name}, {cause}")));
        }

        // A guest sees neither the network nor `/tmp` anyway.
        let is_guest = launch.guest_module().is_some();
        // A contained job's namespaces are made with its view, and every view has its own `/tmp`.
        let is_contained = launch.task.is_contained();
        let has_view = launch.task.view.is_some();
        let mut isolation = if is_guest || is_contained {
            Isolation::default()
        } else {
            grant.isolation
        };
        isolation.private_tmp &= !has_view;
        let is_possible = self.capabilities.has_namespaces
            || (self.capabilities.isolates_network && !isolation.private_tmp);
        if isolation != Isolation::default() && !is_possible {
            let cause = "--private-tmp and --no-network need a worker that is root";
            return Err(StartError::Permanent(cause.to_owned()));
        }

        // A job that works in `/dev/shm` would lose its results with a private one.
        let needs_node_shm = namespaces::uses_shared_memory(&launch.task) || grant.shares_machine;
        let has_private_shm =
            self.capabilities.has_private_shm && !is_guest && !is_contained && !needs_node_shm;
        let mut kept_visible = Vec::new();
        if isolation.private_tmp || has_private_shm {
            kept_visible = self.state_directories();
        }
        let hides_other_gpus = self.capabilities.denies_devices || has_view;
        let view = if is_guest {
            ViewPlan::default()
        } else {
            self.plan_view(grant, is_contained, hides_other_gpus)
        };

        let settings = &self.setup.settings;
        let site_variables = self.site_variables(grant);
        Ok(ConfinementPlan {
            parent: self.capabilities.parent.clone(),
            limits: self.limits(launch, grant, is_guest, last_cpus),
            gpus: grant.gpus.clone(),
            gpu_share: grant.gpu_share,
            visible_gpus: self.visible_gpus(grant, hides_other_gpus),
            scratch: self.plan_scratch(launch.run.job, grant, is_guest),
            asked_for_scratch: grant.scratch_mib.is_some(),
            isolation,
            has_private_shm,
            owner: Some(owner.clone()),
            kept_visible,
            view,
            prolog: self.site_script(&settings.prolog, "prolog_slurmd", &site_variables),
            epilog: self.site_script(&settings.epilog, "epilog_slurmd", &site_variables),
        })
    }

    /// Returns the worker's state directory, and the one with the head's socket.
    fn state_directories(&self) -> Vec<PathBuf> {
        let mut directories = vec![self.options.state.path().to_owned()];
        directories.extend(self.options.head_socket.parent().map(PathBuf::from));
        directories.dedup();
        directories
    }

    /// Plans the views of a native job. Even one that has none may start a step in an image.
    fn plan_view(
        &self,
        grant: &NodeResources,
        is_contained: bool,
        hides_other_gpus: bool,
    ) -> ViewPlan {
        let settings = &self.setup.settings;
        let mut plan = ViewPlan {
            gpu_devices: self.gpus.device_paths(&grant.gpus, hides_other_gpus),
            nvml_library: settings.gpus.as_ref().and_then(|gpus| gpus.library.clone()),
            head_socket: self.options.head_socket.clone(),
            ..ViewPlan::default()
        };
        if is_contained {
            plan.is_contained = true;
            plan.no_network = grant.isolation.no_network;
            plan.software.clone_from(&settings.software);
            plan.state_directories = self.state_directories();
        }
        plan
    }

    /// Returns why the node cannot provide the grant right now, if so.
    fn start_blocker(&self, grant: &NodeResources) -> Option<String> {
        if let Some(cause) = &self.capabilities.missing_requirement {
            return Some(cause.clone());
        }
        grant.gpus.iter().find_map(|&position| {
            let cause = self.gpus.unavailable_cause(position as usize)?;
            Some(format!("GPU {position} is out: {cause}"))
        })
    }

    fn limits(
        &self,
        launch: &Launch,
        grant: &NodeResources,
        is_guest: bool,
        last_cpus: &[usize],
    ) -> Limits {
        let mut limits = Limits {
            memory_mib: memory_limit::for_request(launch.memory_mib, is_guest),
            processes: u64::from(self.setup.settings.processes_per_cpu) * u64::from(grant.cpus),
            cpus: Vec::new(),
            denied: Vec::new(),
        };
        if self.capabilities.pins_cpus {
            let need = CpuNeed {
                count: grant.cpus,
                whole_cores: grant.whole_cores,
                per_socket: grant.cpus_per_socket,
            };
            limits.cpus = self.cpus.choose(need, last_cpus);
        }
        if self.capabilities.denies_devices {
            limits.denied = self.gpus.devices_to_deny(&grant.gpus);
        }
        limits
    }

    fn plan_scratch(&self, job: JobId, grant: &NodeResources, is_guest: bool) -> Option<Scratch> {
        if is_guest && grant.scratch_mib.is_none() {
            return None;
        }
        // The name is short, since programs put sockets there, whose paths have 107 bytes at most.
        let name = format!("{job}-{}", turno_sys::random_hex::<2>());
        let size_mib = if self.capabilities.sizes_scratch {
            grant.scratch_mib
        } else {
            None
        };
        Some(Scratch {
            directory: self.scratch_root().join(name),
            size_mib,
        })
    }

    /// Returns the job's `CUDA_VISIBLE_DEVICES`, on a node that has GPUs.
    fn visible_gpus(&self, grant: &NodeResources, hides_others: bool) -> Option<String> {
        let list = self.gpus.cuda_list(&grant.gpus, hides_others)?;
        match &self.options.allocation {
            Some(allocation) => Some(allocation.cuda_list(&list)),
            None => Some(list),
        }
    }

    /// Returns the variables for the job's prolog and epilog.
    fn site_variables(&self, grant: &NodeResources) -> Environment {
        let mut variables = grant.site_variables.clone();
        // The scripts are denied no device, so CUDA numbers the GPUs differently for them.
        if !variables.0.is_empty()
            && let Some(list) = self.gpus.cuda_list(&grant.gpus, false)
        {
            variables.push("CUDA_VISIBLE_DEVICES", list.as_bytes());
        }
        variables
    }

    /// Marks a plan's CPUs, GPUs and scratch space as held by `run`.
    pub fn reserve(
        &mut self,
        run: RunId,
        plan: &ConfinementPlan,
        supervisor: &SupervisorId,
        gpu_use: GpuUse,
    ) {
        self.cpus.count_job(&plan.limits.cpus, 1);
        if !plan.gpus.is_empty() {
            let cgroup_prefix = plan.parent.is_some().then(|| supervisor.cgroup_prefix());
            self.gpus.reserve(run, plan, cgroup_prefix, gpu_use);
        }

        let scratch = plan.scratch.as_ref();
        let scratch_mib = scratch.and_then(|scratch| scratch.size_mib);
        if scratch_mib.is_some() {
            let prolog_s = plan.prolog.as_ref().map_or(0, |prolog| prolog.time_limit_s);
            let delay = Duration::from_secs(prolog_s) + 3 * REFRESH_PERIOD;
            self.scratch_allocated_by = Instant::now().checked_add(delay);
        }

        let reservation = Reservation {
            cpus: plan.limits.cpus.clone(),
            is_suspended: false,
            scratch_mib,
            scratch_directory: scratch.map(|scratch| scratch.directory.clone()),
            owner: plan.owner.clone(),
        };
        self.reservations.insert(run, reservation);
    }

    /// Frees what `run` holds.
    pub fn release(&mut self, run: RunId) {
        self.health_changed |= self.blocking_runs.remove(&run).is_some();
        self.gpus.release(run);
        self.set_suspended(run, false);
        if let Some(reservation) = self.reservations.remove(&run) {
            self.cpus.count_job(&reservation.cpus, -1);
        }
    }

    /// Counts a job's CPUs as free while it is suspended, and as held again afterwards.
    pub fn set_suspended(&mut self, run: RunId, is_suspended: bool) {
        if let Some(reservation) = self.reservations.get_mut(&run)
            && reservation.is_suspended != is_suspended
        {
            reservation.is_suspended = is_suspended;
            self.cpus.set_suspended(&reservation.cpus, is_suspended);
        }
    }

    /// Returns the account under which the run's job is running here.
    pub fn owner_of(&self, run: RunId) -> Option<UnixIdentity> {
        let main_run = RunId {
            step: StepId::Main,
            ..run
        };
        self.reservations.get(&main_run)?.owner.clone()
    }

    /// Returns where the job's cgroup would be, on a node that has cgroups.
    pub fn cgroup_of(&self, job: JobId, cgroup_prefix: &str) -> Option<Cgroup> {
        let parent = self.capabilities.parent.as_ref()?;
        Some(parent.run_child(&container::cgroup_name(cgroup_prefix, job)))
    }

    /// Adds the last samples of the run's GPUs to a usage reading.
    pub fn add_gpu_samples(&self, run: RunId, reading: &mut UsageReading) {
        for sample in self.gpus.samples_of(run) {
            reading.gpu_percent_sum += sample.busy_percent.map_or(0, u16::from);
            reading.gpus_reporting += u8::from(sample.busy_percent.is_some());
            *reading.gpu_memory_mib.get_or_insert(0) += sample.memory_used_mib as u32;
        }
    }
}
