//! The machine behind a node: what it can enforce, whether it is healthy, and what each job gets.
//!
//! `hardware` measures the machine, `health` keeps checking it, `scratch_space` accounts for its
//! disk, and `plan` chooses and reserves each job's share.

mod hardware;
mod health;
mod plan;
mod scratch_space;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use turno_model::environment::Environment;
use turno_model::health::{NodeLoad, ScratchSpace};
use turno_model::ids::RunId;
use turno_model::link::NodeSetup;
use turno_model::text::error_chain;

pub use self::hardware::{DetectError, detect, memory_for_jobs_mib};
use self::health::HealthCheck;
pub(crate) use self::health::MachineEvent;
use self::plan::Reservation;
pub(crate) use self::plan::StartError;
use self::scratch_space::DiskError;
pub(crate) use self::scratch_space::{check_disk_space, scratch_root};
use crate::confine::cpus::Cpus;
use crate::confine::probe::Capabilities;
use crate::confine::wasi_sandbox::WasiSandbox;
use crate::gpu::Gpus;
use crate::head_link::Options;
use crate::helpers::site_script::SiteScript;
use crate::node::NodeEvent;

/// The file in the node's directory that stores the head's last settings, for `turno doctor`.
pub(crate) const SETUP_FILE: &str = "setup.json";

/// The node's settings, resources and health.
pub(crate) struct Machine {
    options: Arc<Options>,
    setup: NodeSetup,
    capabilities: Capabilities,
    cpus: Cpus,
    gpus: Gpus,
    /// The scratch space as last measured, or why it cannot be used.
    scratch: Result<ScratchSpace, DiskError>,
    load: Option<NodeLoad>,
    health_check: HealthCheck,
    /// What each job holds, by its main run.
    reservations: HashMap<RunId, Reservation>,
    /// The time by which every job's `--tmp` space will have been allocated on the disk.
    scratch_allocated_by: Option<Instant>,
    /// The runs that keep the node from taking jobs until they are over, each with the cause.
    blocking_runs: BTreeMap<RunId, String>,
    /// Makes the health check run at once.
    check_now: Arc<Notify>,
    gpu_watcher: Option<AbortHandle>,
    /// The background tasks. Dropping the set stops them.
    watchers: JoinSet<()>,
    events: mpsc::UnboundedSender<NodeEvent>,
    /// Whether the node's health may differ from what was last reported to the head.
    pub health_changed: bool,
}

impl Machine {
    pub fn new(
        options: Arc<Options>,
        setup: NodeSetup,
        events: mpsc::UnboundedSender<NodeEvent>,
    ) -> anyhow::Result<Self> {
        let mut machine = Self {
            gpus: Gpus::open(options.directory().join("gpus.json"), &setup)?,
            options,
            setup,
            capabilities: Capabilities::default(),
            cpus: Cpus::of_this_process()?,
            scratch: Err(DiskError::NotMeasured),
            load: None,
            health_check: HealthCheck::Awaited,
            reservations: HashMap::new(),
            scratch_allocated_by: None,
            blocking_runs: BTreeMap::new(),
            check_now: Arc::default(),
            gpu_watcher: None,
            watchers: JoinSet::new(),
            events,
            health_changed: true,
        };
        machine.apply_setup();
        Ok(machine)
    }

    /// Returns how many CPUs the worker may use, whatever the node is configured with.
    pub fn cpu_count(&self) -> usize {
        self.cpus.count() as usize
    }

    pub fn allows_setuid(&self) -> bool {
        self.setup.settings.allows_setuid
    }

    pub fn wasi_sandbox(&self) -> WasiSandbox {
        self.capabilities.wasi_sandbox
    }

    /// Applies the head's settings, if they have changed.
    pub fn configure(&mut self, setup: NodeSetup) {
        if setup != self.setup {
            self.gpus.configure(&setup);
            self.setup = setup;
            self.health_check = HealthCheck::Awaited;
            self.apply_setup();
        }
    }

    /// Stores the settings, checks the whole machine, and restarts the background tasks.
    fn apply_setup(&mut self) {
        let json = serde_json::to_vec_pretty(&self.setup).expect("it has only text keys");
        let file = self.options.directory().join(SETUP_FILE);
        let is_stored = std::fs::read(&file).is_ok_and(|stored| stored == json);
        if !is_stored && let Err(e) = turno_sys::replace_file(&file, &json, 0o600) {
            tracing::warn!("{}", error_chain(&e));
        }

        self.probe_capabilities();
        self.refresh();
        self.restart_watchers();
    }

    /// Returns one of the site's scripts with its environment, if it is configured.
    ///
    /// `context` becomes `SLURM_SCRIPT_CONTEXT`.
    fn site_script(
        &self,
        path: &Option<PathBuf>,
        context: &str,
        variables: &Environment,
    ) -> Option<SiteScript> {
        let path = path.clone()?;
        let head_socket = self.options.head_socket.as_os_str();
        let commands = self.options.state.commands();
        let search = [commands.as_os_str(), turno_sys::SYSTEM_PATH.as_ref()].join(":".as_ref());

        let mut variables = variables.clone();
        variables.push("SLURMD_NODENAME", self.options.name.as_bytes());
        variables.push("SLURM_SCRIPT_CONTEXT", context.as_bytes());
        variables.push("TURNO_HEAD", head_socket.as_encoded_bytes());
        variables.push("PATH", search.as_encoded_bytes());
        Some(SiteScript {
            path,
            time_limit_s: self.setup.settings.script_time_limit_s,
            variables,
        })
    }
}
