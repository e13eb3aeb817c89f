//! Applies a worker's health report: node faults, GPUs out of service, and faults with one user.

use jiff::Timestamp;
use turno_model::cpu_layout::CpuLayout;
use turno_model::health::Health;
use turno_model::ids::NodeName;
use turno_model::reservation::Drain;

use super::capacity::Capacity;
use super::drain;
use super::node::Node;
use crate::Cluster;
use crate::jobs::directory_holds;

/// What a health report can change about which jobs a node can take.
#[derive(PartialEq)]
struct Availability {
    total: Capacity,
    usable: Capacity,
    has_fault: bool,
    cannot_contain: bool,
    gpu_models: Vec<String>,
    gpu_memory_mib: Vec<Option<u64>>,
    cpu_layout: Option<CpuLayout>,
}

impl Availability {
    fn of(node: &Node) -> Self {
        Self {
            total: node.total,
            usable: node.usable,
            has_fault: node.fault.is_some(),
            cannot_contain: node.cannot_contain(),
            gpu_models: node.config.gpus.clone(),
            gpu_memory_mib: node.inventory.gpu_memory_mib.clone(),
            cpu_layout: node.cpu_layout(),
        }
    }
}

impl Cluster {
    /// Applies a node's health report.
    ///
    /// A reported fault is kept apart from the stored drain, so its end never lifts an admin's.
    pub fn apply_health_report(&mut self, name: &NodeName, mut health: Health, now: Timestamp) {
        let Some(node) = self.nodes.named_mut(name) else {
            return;
        };
        // A worker that serves one user may not report on any other.
        health.user_faults.retain(|fault| node.serves(fault.uid));
        let user_faults_changed = node
            .health
            .as_ref()
            .is_none_or(|before| before.user_faults != health.user_faults);
        let before = Availability::of(node);

        let since = node.fault.as_ref().map_or(now, |fault| fault.at);
        node.fault = health
            .fault
            .clone()
            .map(|reason| drain::automatic_drain(reason, since));
        let inventory = health.inventory(&node.inventory);
        if inventory != node.inventory && node.pilot.is_none() {
            self.effects
                .inventories
                .insert(name.clone(), inventory.clone());
        }
        self.effects.reported.insert(name.clone());
        node.health = Some(health);
        node.set_inventory(inventory);

        if Availability::of(node) != before || user_faults_changed {
            drain::availability_changed(self);
        }
        if user_faults_changed {
            directory_holds::update_directory_holds(self, now);
        }
    }

    /// Returns a node's stored drain and its health, which is unknown until its worker reports.
    ///
    /// Returns `None` for a pilot's node, since its faults are not for the lab's admins to fix.
    pub fn node_health(&self, name: &str) -> Option<(Option<&Drain>, Option<&Health>)> {
        let node = self.nodes.named(name).filter(|node| node.pilot.is_none())?;
        Some((node.drain.as_ref(), node.health.as_ref()))
    }
}
