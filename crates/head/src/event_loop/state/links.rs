//! The event loop's side of the links to workers: which link is current, and what its messages do.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use turno_model::health;
use turno_model::health::Health;
use turno_model::ids::NodeName;
use turno_model::image::ImageName;
use turno_model::link::{Hello, Incarnation, ToHead, ToWorker};
use turno_sched::NodeCommand;

use super::State;

/// Identifies a connection. A later connection has a higher id.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct LinkId(u64);

impl LinkId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A worker's connection. Dropping this ends the connection.
pub struct Link {
    pub id: LinkId,
    pub outgoing: mpsc::UnboundedSender<Outgoing>,
    /// The worker's incarnation, known from its hello.
    pub incarnation: Option<Incarnation>,
    /// Closes with the link.
    pub alive: watch::Sender<()>,
}

/// What is queued for a worker.
pub enum Outgoing {
    Orders(Vec<NodeCommand>),
    Message(ToWorker),
}

impl State {
    /// Returns whether this is still the node's link. An old link may have messages on their way.
    pub fn is_current(&self, node: &NodeName, id: LinkId) -> bool {
        self.links.get(node).is_some_and(|link| link.id == id)
    }

    /// Sends committed orders to the nodes that are connected.
    pub fn send_orders(&self, orders: Vec<(NodeName, NodeCommand)>) {
        let mut by_node: HashMap<_, Vec<_>> = HashMap::new();
        for (node, order) in orders {
            by_node.entry(node).or_default().push(order);
        }

        for (node, orders) in by_node {
            if let Some(link) = self.links.get(&node) {
                _ = link.outgoing.send(Outgoing::Orders(orders));
            }
        }
    }

    /// Makes `link` the node's current link, unless it is stale or another worker has the name. A
    /// link that is not accepted is dropped, which closes it.
    pub fn accept_hello(
        &mut self,
        node: NodeName,
        mut link: Link,
        mut hello: Hello,
        is_pilot: bool,
        now: Timestamp,
    ) {
        // A delayed hello from before a reboot would look like another reboot, and end live runs.
        if self
            .newest_links
            .get(&node)
            .is_some_and(|newest| *newest > link.id)
        {
            return;
        }
        link.incarnation = Some(hello.incarnation.clone());
        // If the first worker is dead after all, its link ends soon, and the second tries again.
        if self
            .links
            .get(&node)
            .is_some_and(|first| first.incarnation != link.incarnation)
        {
            tracing::warn!(%node, "a second worker calls itself {node}, and is turned away; give \
                each machine a name of its own");
            return;
        }

        tracing::debug!(%node, "the worker on {node} has joined");
        // A pilot never reboots, and its names would accumulate here.
        if !is_pilot {
            self.newest_links.insert(node.clone(), link.id);
        }
        hello.health = hello.health.map(Health::sanitized);
        self.cluster
            .reconcile_restored_pilot(&node, &hello.runs, now);
        self.cluster.node_connected(&node, hello, now);
        _ = link.outgoing.send(self.signatures_message());
        self.links.insert(node, link);
    }

    /// Applies a message that a worker has sent after its hello.
    pub fn handle_message(&mut self, node: &NodeName, message: ToHead, now: Timestamp) {
        let cluster = &mut self.cluster;
        match message {
            ToHead::Hello(_) => {}
            ToHead::Report(report) => cluster.report(node, report.sanitized(), now),
            ToHead::Unattended(run) => cluster.note_unattended(node, run),
            ToHead::PinImage(run, found) => {
                if found.name.parse::<ImageName>().is_ok() {
                    cluster.pin_image(node, run, found);
                }
            }
            ToHead::Pull(run, report) => cluster.note_pull(node, run, report, now),
            ToHead::Health(health) => cluster.apply_health_report(node, health.sanitized(), now),
            ToHead::GpuUse(run, gpu_use) => {
                cluster.note_gpu_use(node, run, gpu_use.sanitized());
                self.watch_idle_gpu(node, run, now);
            }
            ToHead::Readings(readings) => {
                for (run, reading) in readings {
                    self.add_reading(node, run, reading, now);
                }
            }
            ToHead::SignatureMatched(run, mut found) => {
                health::sanitize(&mut found.what);
                self.handle_signature_match(node, run, &found, now);
            }
        }
    }
}
