//! Finds out which limits this process can enforce, by trying.

use std::error::Error;

use turno_model::config::WorkerSettings;
use turno_model::health::Confinement;
use turno_model::spec::Isolation;
use turno_model::text::error_chain;
use turno_sys::accounts;

use super::cgroup::{Cgroup, Controller, Limits};
use super::devices::Device;
use super::hierarchy::HierarchyError;
use super::wasi_sandbox::WasiSandbox;
use super::{hierarchy, namespaces, scratch_fs};

/// What this machine can enforce.
#[derive(Default)]
pub struct Capabilities {
    /// The cgroup in which jobs' cgroups are created.
    pub parent: Option<Cgroup>,
    pub pins_cpus: bool,
    pub denies_devices: bool,
    pub has_namespaces: bool,
    /// Whether a worker that is not root can give a job a network of its own, in a user namespace.
    pub isolates_network: bool,
    /// Whether jobs get shared memory of their own.
    pub has_private_shm: bool,
    /// Whether a job's `--tmp` becomes a filesystem of that size.
    pub sizes_scratch: bool,
    pub wasi_sandbox: WasiSandbox,
    /// The summary for the head.
    pub summary: Confinement,
    /// The first required limit that cannot be enforced. While there is one, the node takes no
    /// jobs.
    pub missing_requirement: Option<String>,
}

impl Capabilities {
    /// Records the result of trying one feature, and returns whether it works.
    fn record(&mut self, feature: &str, is_required: bool, trial: Result<(), impl Error>) -> bool {
        let Err(error) = trial else { return true };
        let cause = error_chain(&error);
        if is_required {
            self.missing_requirement
                .get_or_insert(format!("cannot enforce {feature}: {cause}"));
        }
        self.summary.unenforced.push(format!("{feature}: {cause}"));
        false
    }

    fn probe_cgroups(&mut self, settings: &WorkerSettings, cpu: Vec<usize>) {
        let is_required = settings.require_cgroups && accounts::is_root();
        let basic = Limits {
            memory_mib: 64,
            processes: 64,
            cpus: Vec::new(),
            denied: Vec::new(),
        };
        let parent = match usable_parent(&basic) {
            Ok(parent) => parent,
            Err(cause) => {
                let feature = "limits on memory, CPUs, processes and GPUs";
                self.record(feature, is_required, Err(cause));
                return;
            }
        };

        if settings.pin_cpus {
            let pinned = Limits {
                cpus: cpu,
                ..basic.clone()
            };
            let trial = try_limits(&parent, Controller::Cpus, &pinned);
            self.pins_cpus = self.record("CPU limits", is_required, trial);
        }
        if settings.gpus.is_some() {
            let first_gpu = Device {
                major: 195,
                minor: 0,
            };
            let denied = Limits {
                denied: vec![first_gpu],
                ..basic
            };
            let trial = try_limits(&parent, Controller::Devices, &denied);
            self.denies_devices = self.record("GPU limits", is_required, trial);
        }
        self.summary.cgroup_version = Some(parent.version as u8);
        self.parent = Some(parent);
    }

    fn probe_namespaces(&mut self, settings: &WorkerSettings) {
        let is_required = settings.isolation != Isolation::default();
        let feature = if accounts::is_root() || is_required {
            "--tmp, --private-tmp and --no-network"
        } else {
            "--tmp and --private-tmp"
        };
        self.has_namespaces = self.record(feature, is_required, namespaces::check());
        if !self.has_namespaces {
            return;
        }

        if !settings.shares_memory {
            let trial = namespaces::check_private_shm();
            self.has_private_shm = self.record("a private /dev/shm", false, trial);
        }
        self.sizes_scratch = self.record("--tmp", false, scratch_fs::check());
    }
}

/// Tries each kind of confinement. `cpu` holds one CPU that this process may use.
pub fn capabilities(settings: &WorkerSettings, cpu: Vec<usize>) -> Capabilities {
    let mut capabilities = Capabilities::default();
    capabilities.probe_cgroups(settings, cpu);
    capabilities.probe_namespaces(settings);
    capabilities.wasi_sandbox =
        WasiSandbox::probe(|feature, error| _ = capabilities.record(feature, false, Err(error)));
    capabilities.summary.cannot_contain = !capabilities.wasi_sandbox.for_helpers;
    capabilities.isolates_network = !accounts::is_root() && capabilities.wasi_sandbox.for_helpers;
    capabilities
}

/// Returns this process's cgroup, once it has been shown to take children with `limits`.
fn usable_parent(limits: &Limits) -> Result<Cgroup, HierarchyError> {
    let parent = hierarchy::find()?;
    hierarchy::prepare(&parent)?;
    try_limits(&parent, Controller::Memory, limits)?;
    Ok(parent)
}

/// Creates and removes the cgroups of a job with these limits.
fn try_limits(
    parent: &Cgroup,
    controller: Controller,
    limits: &Limits,
) -> Result<(), HierarchyError> {
    hierarchy::require(parent, controller)?;
    let name = format!("turno-trial-{}", turno_sys::random_hex::<6>());
    let job = parent.create_limited(&name, limits, true)?;
    let run = job.create_run_child("main", Some(limits.memory_mib));
    job.remove();
    run?;
    Ok(())
}
