//! The node's GPUs: which are present and usable, which jobs hold each, and how jobs use them.
//!
//! `nvml` is the helper that reads them, and `watch` keeps it running. `inventory` gives each GPU a
//! lasting position, by which the head refers to it. `shares` divides a shared GPU's use among its
//! jobs.

pub mod device_files;
mod inventory;
pub mod model;
pub mod nvml;
mod processes;
mod shares;
mod stray_processes;
pub mod watch;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use turno_model::config::{GpuSettings, NodeConfig};
use turno_model::health::{GpuHealth, GpuSample, GpuUse};
use turno_model::ids::{JobId, RunId};
use turno_model::link::NodeSetup;
use turno_model::shards::GpuShare;
use turno_model::text::error_chain;

use self::device_files::NVIDIA_MAJOR;
use self::inventory::GpuInventory;
use self::nvml::{GpuInfo, GpuReading};
pub use self::shares::JobsBySupervisor;
use crate::confine::ConfinementPlan;
use crate::confine::devices::Device;
use crate::errors::BoxError;

/// How many minor numbers are denied to jobs even before their devices exist. This is more than any
/// machine has. On v1 each costs a job one write.
const MINORS_DENIED_IN_ADVANCE: u32 = 64;

/// The GPUs that one job holds.
struct GpuReservation {
    positions: Vec<u32>,
    /// Set if the job has only a part of its one GPU.
    share: Option<GpuShare>,
    /// What the job used of each of its GPUs at the last reading.
    samples: Vec<Option<GpuSample>>,
    /// The prefix of the name of the job's cgroup, if it has one.
    cgroup_prefix: Option<String>,
    gpu_use: GpuUse,
    /// When each GPU was last seen busy, or else was given to the job.
    busy_at: Vec<Instant>,
}

/// What the worker knows of the node's GPUs.
pub struct Gpus {
    node: NodeConfig,
    /// The settings for NVML. `None` if the GPUs are only counted, and NVML is not used.
    settings: Option<GpuSettings>,
    has_card: bool,
    /// The file in which `inventory` is stored.
    file: PathBuf,
    inventory: GpuInventory,
    /// The last reading. `None` until the first.
    reading: Option<GpuReading>,
    /// The device of each minor number.
    devices: HashMap<u32, Device>,
    /// For each position that a process uses outside a job, a description of that.
    strays: HashMap<usize, String>,
    reservations: HashMap<RunId, GpuReservation>,
    /// The positions released since the last reading. The next reading may have been taken before
    /// their release.
    released: BTreeSet<u32>,
}

/// The stored inventory cannot be read.
#[derive(Debug, thiserror::Error)]
#[error(
    "{} cannot be read ({cause}); \
     repair it, or delete it to number the GPUs anew and clear their faults",
    file.display()
)]
pub struct InventoryError {
    file: PathBuf,
    cause: BoxError,
}

/// Reads the stored inventory. A file that does not exist is an empty one.
fn load_inventory(file: &Path) -> Result<GpuInventory, BoxError> {
    match fs::read(file) {
        Err(e) if e.kind() == std::io::ErrorKind::NotFound => Ok(GpuInventory::default()),
        json => Ok(serde_json::from_slice(&json?)?),
    }
}

impl Gpus {
    /// Loads the inventory. It fails if the file cannot be read, since that is the only record of
    /// the GPUs' positions and faults.
    pub fn open(file: PathBuf, setup: &NodeSetup) -> Result<Self, InventoryError> {
        let inventory = load_inventory(&file).map_err(|cause| InventoryError {
            file: file.clone(),
            cause,
        })?;
        let mut gpus = Self {
            node: setup.node.clone(),
            settings: None,
            has_card: device_files::has_nvidia_card(),
            file,
            inventory,
            reading: None,
            devices: HashMap::new(),
            strays: HashMap::new(),
            reservations: HashMap::new(),
            released: BTreeSet::new(),
        };
        gpus.configure(setup);
        Ok(gpus)
    }

    /// Applies the node's settings from a new link.
    pub fn configure(&mut self, setup: &NodeSetup) {
        self.node = setup.node.clone();
        self.settings = setup.settings.gpus.clone();
        self.inventory.apply_config(&self.node);
        self.list_devices();
    }

    /// Returns whether the first reading is still to come.
    pub fn is_awaited(&self) -> bool {
        self.settings.is_some() && self.reading.is_none()
    }

    /// Returns whether NVML has failed, or does not find a GPU for every position.
    pub fn are_missing(&self) -> bool {
        matches!(self.reading, Some(Err(_)))
            || (0..self.inventory.positions.len()).any(|position| self.info(position).is_none())
    }

    /// Updates the list of devices that can be denied to jobs.
    pub fn list_devices(&mut self) {
        self.devices = match &self.settings {
            Some(settings) => device_files::list(&settings.device_folder),
            None => HashMap::new(),
        };

        let mut minors: Vec<_> = self.present().iter().filter_map(|gpu| gpu.minor).collect();
        // A job that starts before the driver does must not get the devices that appear later.
        let may_have_gpus =
            self.has_card || !self.devices.is_empty() || !self.inventory.positions.is_empty();
        if self.settings.is_some() && may_have_gpus {
            minors.extend(0..MINORS_DENIED_IN_ADVANCE);
        }
        for minor in minors {
            self.devices.entry(minor).or_insert(Device {
                major: NVIDIA_MAJOR,
                minor,
            });
        }
    }

    /// Returns the GPUs of the last reading.
    fn present(&self) -> &[GpuInfo] {
        match &self.reading {
            Some(Ok(gpus)) => gpus,
            _ => &[],
        }
    }

    /// Returns the last reading of the GPU at a position.
    fn info(&self, position: usize) -> Option<&GpuInfo> {
        let entry = self.inventory.positions.get(position)?.as_ref()?;
        self.present().iter().find(|gpu| gpu.uuid == entry.uuid)
    }

    /// Returns the reservations of the jobs that hold the GPU at a position, or a part of it.
    fn reservations_of(&self, position: usize) -> impl Iterator<Item = &GpuReservation> {
        self.reservations
            .values()
            .filter(move |reservation| reservation.positions.contains(&(position as u32)))
    }

    /// Replaces the inventory, and stores it if it has changed.
    fn set_inventory(&mut self, inventory: GpuInventory) {
        if inventory != self.inventory {
            let json = serde_json::to_vec_pretty(&inventory).expect("it has only text keys");
            if let Err(e) = turno_sys::replace_file(&self.file, &json, 0o600) {
                tracing::warn!("{}", error_chain(&e));
            }
            self.inventory = inventory;
        }
    }

    pub fn clear_faults(&mut self) {
        let mut inventory = self.inventory.clone();
        inventory.clear_faults();
        self.set_inventory(inventory);
    }

    /// Records a reading, and returns the GPU use so far of each job that holds GPUs.
    pub fn apply_reading(
        &mut self,
        reading: GpuReading,
        supervisors: &JobsBySupervisor,
    ) -> Vec<(RunId, GpuUse)> {
        self.reading = Some(reading);
        let mut inventory = self.inventory.clone();
        inventory.update(self.present(), &self.node, |position| {
            self.reservations_of(position).next().is_some()
        });
        self.set_inventory(inventory);
        self.list_devices();

        self.strays = (0..self.inventory.positions.len())
            .filter_map(|position| Some((position, self.find_stray(position)?)))
            .collect();
        self.released.clear();

        let mut reservations = std::mem::take(&mut self.reservations);
        let mut uses = Vec::new();
        for (run, reservation) in &mut reservations {
            reservation.samples = (reservation.positions.iter())
                .map(|&position| self.sample_for(run.job, reservation, position, supervisors))
                .collect();
            self.account_use(reservation);
            if reservation.gpu_use != GpuUse::default() {
                uses.push((*run, reservation.gpu_use.clone()));
            }
        }
        self.reservations = reservations;
        uses
    }

    /// Returns what a job used of one of its GPUs at the last reading.
    fn sample_for(
        &self,
        job: JobId,
        reservation: &GpuReservation,
        position: u32,
        supervisors: &JobsBySupervisor,
    ) -> Option<GpuSample> {
        let gpu = self.info(position as usize)?;
        let Some(share) = reservation.share else {
            return gpu.sample;
        };
        let is_own = |pid| match &reservation.cgroup_prefix {
            Some(prefix) => shares::is_in_cgroup(pid, prefix),
            None => shares::job_by_ancestry(pid, supervisors) == Some(job),
        };
        let processes = gpu.processes.iter().copied();
        let (own, others): (Vec<_>, Vec<_>) = processes.partition(|process| is_own(process.pid));
        let mut sample = shares::sample_of_share(share, gpu.sample?, &own, &others);

        // In a container, NVML gives ids that mean nothing here. Any of them may be the job's.
        let is_visible = |pid| Path::new(&format!("/proc/{pid}")).exists();
        let has_hidden = others.iter().any(|process| !is_visible(process.pid));
        if own.is_empty() && has_hidden && gpu.sample?.busy_percent != Some(0) {
            sample.busy_percent = None;
        }
        Some(sample)
    }

    /// Adds the last reading to a job's GPU use.
    fn account_use(&self, reservation: &mut GpuReservation) {
        let GpuReservation {
            positions,
            share,
            samples,
            gpu_use,
            busy_at,
            ..
        } = reservation;
        for ((&position, &sample), busy_at) in positions.iter().zip(&*samples).zip(&mut *busy_at) {
            let position = position as usize;
            // A GPU that does not report how busy it is never counts as idle.
            if sample.and_then(|sample| sample.busy_percent) != Some(0) {
                *busy_at = Instant::now();
            }
            if let Some(sample) = sample {
                gpu_use.add(sample);
            }
            // A failure of NVML itself says nothing about a job that already has its GPU.
            if gpu_use.fault.is_none()
                && matches!(self.reading, Some(Ok(_)))
                && let Some(cause) = self.unavailable_cause(position)
            {
                gpu_use.fault = Some(format!("GPU {position}: {cause}"));
            }
        }
        if let Some(limit_mib) = share.and_then(|share| share.memory_mib) {
            gpu_use.is_over_share = gpu_use.peak_memory_mib > limit_mib;
        }
        let idle_times = busy_at.iter().map(|at| at.elapsed().as_secs());
        gpu_use.idle_s = idle_times.max().unwrap_or(0);
    }

    /// Returns the last samples of the run's GPUs.
    pub fn samples_of(&self, run: RunId) -> impl Iterator<Item = GpuSample> {
        let reservation = self.reservations.get(&run).into_iter();
        reservation.flat_map(|reservation| reservation.samples.iter().flatten().copied())
    }

    /// Returns why no job may be given this GPU, if so.
    pub fn unavailable_cause(&self, position: usize) -> Option<String> {
        self.settings.as_ref()?;
        let Some(entry) = self.inventory.positions.get(position) else {
            return Some("the node has no such GPU".to_owned());
        };
        if let Some(entry) = entry
            && let Some(fault) = &entry.fault
        {
            return Some(fault.clone());
        }
        match &self.reading {
            None => return Some(turno_model::health::NVML_PENDING.to_owned()),
            Some(Err(error)) => return Some(error.to_string()),
            Some(Ok(_)) => {}
        }
        if entry.is_none() {
            return Some(self.never_found_message());
        }

        let Some(gpu) = self.info(position) else {
            return Some("it has vanished, and NVML no longer finds it".to_owned());
        };
        if let Some(cause) = &gpu.unreadable {
            return Some(format!("NVML cannot describe it: {cause}"));
        }
        if gpu.is_split {
            let cause = "it is in MIG mode, which turno does not support; \
                         turn that off with `nvidia-smi -mig 0`";
            return Some(cause.to_owned());
        }
        self.strays.get(&position).cloned()
    }

    /// Returns the cause for a configured GPU that NVML has never found.
    fn never_found_message(&self) -> String {
        let models: Vec<_> = self
            .present()
            .iter()
            .map(|gpu| model::of(&gpu.product))
            .collect();
        let found = if models.is_empty() {
            "none".to_owned()
        } else {
            turno_slurm::values::gres(&models)
        };
        format!("it is configured, but NVML finds {found}; change `gpus` or leave it out")
    }

    /// Returns the state of each position, for the head.
    pub fn health(&self) -> Vec<GpuHealth> {
        if self.settings.is_none() {
            let counted = |model: &String| GpuHealth {
                model: model.clone(),
                ..GpuHealth::default()
            };
            return self.node.gpus.iter().map(counted).collect();
        }

        let positions = self.inventory.positions.iter().enumerate();
        positions
            .map(|(position, entry)| GpuHealth {
                model: self.inventory.model(position, &self.node),
                uuid: entry.as_ref().map(|entry| entry.uuid.clone()),
                out: self.unavailable_cause(position),
                sample: self.info(position).and_then(|gpu| gpu.sample),
            })
            .collect()
    }

    /// Returns whether each usable GPU has a device file, by which it can be denied to other jobs.
    fn have_devices(&self) -> bool {
        self.present()
            .iter()
            .all(|gpu| gpu.minor.is_some() || gpu.unreadable.is_some())
    }

    /// Returns the devices of all GPUs but those at `positions`.
    pub fn devices_to_deny(&self, positions: &[u32]) -> Vec<Device> {
        if !self.have_devices() {
            return Vec::new();
        }
        let allowed: Vec<_> = positions
            .iter()
            .filter_map(|&position| self.devices.get(&self.info(position as usize)?.minor?))
            .collect();
        let denied: BTreeSet<_> = self
            .devices
            .values()
            .filter(|device| !allowed.contains(device))
            .copied()
            .collect();
        denied.into_iter().collect()
    }

    /// Returns the device files that a program needs in order to use the GPUs at `positions`. Unless
    /// `hides_others` is set, those of all GPUs are among them.
    pub fn device_paths(&self, positions: &[u32], hides_others: bool) -> Vec<PathBuf> {
        const SHARED_DEVICES: [&str; 3] = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"];
        let Some(settings) = &self.settings else {
            return Vec::new();
        };
        if positions.is_empty() {
            return Vec::new();
        }

        let denied = if hides_others {
            self.devices_to_deny(positions)
        } else {
            Vec::new()
        };
        let mut names = Vec::from(SHARED_DEVICES.map(String::from));
        for (number, device) in &self.devices {
            if !denied.contains(device) {
                names.push(format!("nvidia{number}"));
            }
        }
        let paths = names.iter().map(|name| settings.device_folder.join(name));
        paths.collect()
    }

    /// Returns the numbers by which CUDA knows these GPUs, or `None` on a node that has none.
    pub fn cuda_list(&self, positions: &[u32], others_are_denied: bool) -> Option<String> {
        if self.node.gpus.is_empty() && self.present().is_empty() {
            return None;
        }

        // CUDA numbers only the GPUs that it can open.
        let sees_only_these = others_are_denied && self.have_devices();
        let mut numbers = Vec::new();
        for (nth, &position) in positions.iter().enumerate() {
            let number = if sees_only_these {
                nth
            } else {
                self.cuda_index(position as usize)
            };
            numbers.push(number.to_string());
        }
        Some(numbers.join(","))
    }

    /// Returns a GPU's number for a process that can open every GPU.
    fn cuda_index(&self, position: usize) -> usize {
        match self.info(position) {
            Some(gpu) => self
                .present()
                .iter()
                .take_while(|other| other.uuid != gpu.uuid)
                .count(),
            None => position,
        }
    }

    /// Marks a plan's GPUs as held by `run`, which has used them as `gpu_use` says.
    pub fn reserve(
        &mut self,
        run: RunId,
        plan: &ConfinementPlan,
        cgroup_prefix: Option<String>,
        gpu_use: GpuUse,
    ) {
        let reservation = GpuReservation {
            positions: plan.gpus.clone(),
            share: plan.gpu_share,
            samples: Vec::new(),
            cgroup_prefix,
            gpu_use,
            busy_at: vec![Instant::now(); plan.gpus.len()],
        };
        self.reservations.insert(run, reservation);
    }

    /// Frees the GPUs that `run` holds.
    pub fn release(&mut self, run: RunId) {
        if let Some(reservation) = self.reservations.remove(&run) {
            self.released.extend(reservation.positions);
        }
    }
}
