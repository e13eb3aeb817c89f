//! Decides whether the node can take jobs, and runs the periodic checks behind that decision.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use turno_model::environment::Environment;
use turno_model::health::{GpuUse, Health, NodeLoad};
use turno_model::ids::RunId;
use turno_model::text::error_chain;

use super::Machine;
use crate::confine::cpus::CpuNeed;
use crate::confine::probe;
use crate::gpu;
use crate::gpu::JobsBySupervisor;
use crate::gpu::nvml::GpuReading;
use crate::helpers::job_setup::SetupTask;
use crate::helpers::site_script::SiteScript;
use crate::node::NodeEvent;

/// How often the GPU devices, the scratch space and the load are checked.
pub const REFRESH_PERIOD: Duration = Duration::from_secs(10);

/// A message from one of the machine's background tasks.
pub enum MachineEvent {
    Gpus(GpuReading),
    HealthChecked(HealthCheck),
    RefreshDue,
}

/// The last result of the site's health check.
pub enum HealthCheck {
    Awaited,
    Passed,
    Failed(String),
}

impl Machine {
    /// Checks everything again, after an admin has fixed something.
    pub fn recheck(&mut self, clears_gpu_faults: bool) {
        if clears_gpu_faults {
            self.gpus.clear_faults();
        }
        self.probe_capabilities();
        self.refresh();
        self.check_now.notify_one();
        // NVML may find a GPU again only after a restart. A restart loses NVML's queued events, so
        // it is done only when a GPU is missing.
        if self.gpus.are_missing() {
            self.restart_gpu_watcher();
        }
    }

    fn event_sink(&self) -> impl Fn(MachineEvent) + use<> {
        let events = self.events.clone();
        move |event| _ = events.send(NodeEvent::Machine(event))
    }

    fn restart_gpu_watcher(&mut self) {
        if let Some(watcher) = self.gpu_watcher.take() {
            watcher.abort();
        }
        if let Some(settings) = self.setup.settings.gpus.clone() {
            let send = self.event_sink();
            let watch = gpu::watch::run(settings, move |reading| send(MachineEvent::Gpus(reading)));
            self.gpu_watcher = Some(self.watchers.spawn(watch));
        }
    }

    /// Replaces the refresh timer, the health check and the GPU watcher.
    pub(super) fn restart_watchers(&mut self) {
        let mut watchers = JoinSet::new();
        let send = self.event_sink();
        watchers.spawn(async move {
            loop {
                tokio::time::sleep(REFRESH_PERIOD).await;
                send(MachineEvent::RefreshDue);
            }
        });

        let settings = &self.setup.settings;
        let period = Duration::from_secs(settings.health_check_period_s);
        let script = self.site_script(
            &settings.health_check,
            "health_check",
            &Environment::default(),
        );
        match script {
            Some(script) => {
                let check_now = self.check_now.clone();
                watchers.spawn(run_health_checks(
                    script,
                    period,
                    check_now,
                    self.event_sink(),
                ));
            }
            None => self.health_check = HealthCheck::Passed,
        }

        self.watchers = watchers;
        self.restart_gpu_watcher();
    }

    pub(super) fn probe_capabilities(&mut self) {
        self.capabilities =
            probe::capabilities(&self.setup.settings, self.cpus.choose(CpuNeed::any(1), &[]));
    }

    /// Lists the GPU devices, and measures the scratch space and the load again.
    pub fn refresh(&mut self) {
        self.gpus.list_devices();
        self.scratch = self.measure_scratch();
        self.load = measure_load();
        self.health_changed = true;
    }

    /// Handles a background task's message. After a GPU reading, returns each job's GPU use so far.
    pub fn handle_event(
        &mut self,
        event: MachineEvent,
        supervisors: &JobsBySupervisor,
    ) -> Vec<(RunId, GpuUse)> {
        self.health_changed = true;
        match event {
            MachineEvent::Gpus(reading) => return self.gpus.apply_reading(reading, supervisors),
            MachineEvent::HealthChecked(result) => self.health_check = result,
            MachineEvent::RefreshDue => {
                if self.capabilities.missing_requirement.is_some() {
                    self.probe_capabilities();
                }
                self.refresh();
            }
        }
        Vec::new()
    }

    /// Returns whether the first GPU reading and the first health check have arrived.
    pub fn is_health_known(&self) -> bool {
        !matches!(self.health_check, HealthCheck::Awaited) && !self.gpus.is_awaited()
    }

    /// Keeps the node from taking jobs until `run` is over.
    pub fn block_until_run_ends(&mut self, run: RunId, cause: String) {
        self.health_changed |= self.blocking_runs.insert(run, cause).is_none();
    }

    /// Returns why the node can take no jobs, if so.
    fn fault(&self) -> Option<String> {
        if let Some(cause) = &self.capabilities.missing_requirement {
            return Some(cause.clone());
        }
        if let Some(cause) = self.blocking_runs.values().next() {
            return Some(cause.clone());
        }
        if let Err(cause) = &self.scratch {
            return Some(error_chain(cause));
        }
        match &self.health_check {
            HealthCheck::Awaited => Some(turno_model::health::HEALTH_CHECK_PENDING.to_owned()),
            HealthCheck::Passed => None,
            HealthCheck::Failed(cause) => Some(cause.clone()),
        }
    }

    /// Returns the machine's part of the node's health.
    pub fn health(&self) -> Health {
        Health {
            fault: self.fault(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            confinement: self.capabilities.summary.clone(),
            gpus: self.gpus.health(),
            scratch: self.scratch.as_ref().ok().cloned(),
            load: self.load,
            cpu_layout: self.cpus.layout(),
            ..Health::default()
        }
    }
}

fn measure_load() -> Option<NodeLoad> {
    let system = nix::sys::sysinfo::sysinfo().ok()?;
    let (_, five_minutes, _) = system.load_average();
    Some(NodeLoad {
        cpu_load_hundredths: (five_minutes * 100.0).round() as u32,
        free_memory_mib: system.ram_unused() >> 20,
    })
}

async fn run_health_checks(
    script: SiteScript,
    period: Duration,
    check_now: Arc<Notify>,
    send: impl Fn(MachineEvent),
) {
    loop {
        let result = match SetupTask::CheckHealth(script.clone()).run().await {
            Ok(()) => HealthCheck::Passed,
            Err(failure) => HealthCheck::Failed(failure.cause),
        };
        send(MachineEvent::HealthChecked(result));
        _ = tokio::time::timeout(period, check_now.notified()).await;
    }
}
