//! Opens and closes tickets for drained, silent and faulty nodes. Nodes with the same cause share a
//! ticket.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use turno_desk::i18n::phrase;
use turno_desk::tickets::{AutoTicket, AutoTicketAction};
use turno_model::health::{
    HEALTH_CHECK_PENDING, Health, NVML_PENDING, UserFaultKind, unresponsive_supervisor_warning,
};
use turno_model::ids::{Digest, NodeName};
use turno_model::reservation::Drain;
use turno_model::text;
use turno_model::ticket::{TicketCause, TicketKind};
use turno_slurm::hostlist;

use super::State;

/// The open alerts of one node: the cause of each, by its source.
///
/// This is a stored format. A source is `drain`, `ailment`, `silent`, `gpu N`, `account UID`,
/// `directory UID` or `job ID`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeAlerts(BTreeMap<String, String>);

impl NodeAlerts {
    fn has(&self, cause: &String) -> bool {
        self.0.values().any(|other| other == cause)
    }
}

/// One fault of a node, with what its ticket says.
#[derive(Default)]
struct Alert {
    source: String,
    /// Alerts with the same cause share a ticket.
    cause: String,
    /// The Fluent id of the ticket's text. The fields below are its arguments.
    message_id: &'static str,
    by: String,
    reason: String,
    gpu: usize,
}

/// Returns a digest of a reason without its digits, which change from one check to the next.
fn fingerprint(reason: &str) -> String {
    Digest::of(reason.replace(|c: char| c.is_ascii_digit(), "").as_bytes()).to_string()[..12]
        .to_owned()
}

/// Returns the alerts for what a node's worker has reported.
fn health_alerts(node: &NodeName, health: &Health) -> Vec<Alert> {
    let mut alerts = Vec::new();
    if let Some(reason) = &health.fault {
        alerts.push(Alert {
            source: "ailment".to_owned(),
            cause: format!("ailment {}", fingerprint(reason)),
            message_id: "matter-ailment",
            reason: reason.clone(),
            ..Alert::default()
        });
    }

    for (gpu, gpu_health) in health.gpus.iter().enumerate() {
        if let Some(reason) = &gpu_health.out {
            alerts.push(Alert {
                source: format!("gpu {gpu}"),
                cause: format!("gpu {node} {gpu}"),
                message_id: "matter-gpu",
                reason: reason.clone(),
                gpu,
                ..Alert::default()
            });
        }
    }

    for fault in &health.user_faults {
        let (source, cause, message_id) = match fault.kind {
            // Accounts fail together when a directory server is down, so one ticket covers them
            // all.
            UserFaultKind::Account => ("account", "accounts".to_owned(), "matter-account"),
            UserFaultKind::Directory => (
                "directory",
                format!("directory {}", fault.uid),
                "matter-directory",
            ),
        };
        alerts.push(Alert {
            source: format!("{source} {}", fault.uid),
            cause,
            message_id,
            by: fault.user.clone(),
            reason: fault.cause.clone(),
            gpu: 0,
        });
    }

    for &job in &health.unresponsive_jobs {
        alerts.push(Alert {
            source: format!("job {job}"),
            cause: format!("supervisor {job}"),
            message_id: "matter-supervisor",
            reason: unresponsive_supervisor_warning(job),
            ..Alert::default()
        });
    }
    alerts
}

/// Returns the alert for a drained node.
fn drain_alert(drain: &Drain) -> Alert {
    let cause = if drain.is_automatic {
        fingerprint(&drain.reason)
    } else {
        text::shorten(&drain.reason, 200).into_owned()
    };
    Alert {
        source: "drain".to_owned(),
        cause: format!("drain {cause}"),
        message_id: "matter-drain",
        by: drain.by.clone(),
        reason: drain.reason.clone(),
        gpu: 0,
    }
}

impl State {
    /// Returns a node's present alerts, and adds their texts to `by_cause`. An alert about which
    /// the worker has not reported yet stays as it was.
    fn current_alerts(
        &self,
        node: &NodeName,
        by_cause: &mut BTreeMap<String, Alert>,
    ) -> NodeAlerts {
        let Some((drain, health)) = self.cluster.node_health(node) else {
            return NodeAlerts::default();
        };
        let is_silent = self.cluster.is_silent(node);
        let mut alerts = Vec::new();
        if let Some(drain) = drain {
            alerts.push(drain_alert(drain));
        }

        if let Some(health) = health {
            alerts.extend(health_alerts(node, health));
        }
        if is_silent == Some(true) {
            alerts.push(Alert {
                source: "silent".to_owned(),
                cause: "silent".to_owned(),
                message_id: "matter-silent",
                ..Alert::default()
            });
        }

        let NodeAlerts(before) = self
            .governance
            .node_alerts
            .get(&**node)
            .cloned()
            .unwrap_or_default();
        let mut current = BTreeMap::new();
        for alert in alerts {
            let is_awaited = [HEALTH_CHECK_PENDING, NVML_PENDING].contains(&alert.reason.as_str());
            if !is_awaited {
                current.insert(alert.source.clone(), alert.cause.clone());
                by_cause.insert(alert.cause.clone(), alert);
            } else if let Some(cause) = before.get(&alert.source) {
                current.insert(alert.source, cause.clone());
            }
        }

        let is_unknown = |source: &str| match source {
            "drain" => false,
            "silent" => is_silent.is_none(),
            _ => health.is_none(),
        };
        current.extend(before.into_iter().filter(|(source, _)| is_unknown(source)));
        NodeAlerts(current)
    }

    /// Updates the alerts and tickets of nodes whose drain or health may have changed.
    pub fn review_node_alerts<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodeName>) {
        let mut by_cause = BTreeMap::new();
        let mut begun = BTreeMap::<_, BTreeSet<_>>::new();
        let mut ended = BTreeMap::<_, BTreeSet<_>>::new();
        for node in nodes {
            let current = self.current_alerts(node, &mut by_cause);
            let before = self
                .governance
                .node_alerts
                .remove(&**node)
                .unwrap_or_default();
            for cause in current.0.values().filter(|cause| !before.has(cause)) {
                begun.entry(cause.clone()).or_default().insert(node);
                self.governance.changes.node_alerts.insert(node.to_string());
            }

            for cause in before.0.values().filter(|cause| !current.has(cause)) {
                ended.entry(cause.clone()).or_default().insert(node);
                self.governance.changes.node_alerts.insert(node.to_string());
            }
            if !current.0.is_empty() {
                self.governance
                    .node_alerts
                    .insert(node.to_string(), current);
            }
        }

        for (cause, nodes) in ended {
            self.report_ended_alert(cause, nodes);
        }
        for (cause, nodes) in begun {
            if let Some(alert) = by_cause.remove(&cause) {
                self.report_new_alert(alert, nodes);
            }
        }
    }

    /// Closes the alert's ticket, or only adds a note while other nodes still have the alert.
    fn report_ended_alert(&mut self, cause: String, nodes: BTreeSet<&NodeName>) {
        let lasts =
            self.governance.node_alerts.iter().any(|(node, alerts)| {
                alerts.has(&cause) && self.cluster.node_health(node).is_some()
            });
        self.queue_ticket(AutoTicket {
            cause: Some(TicketCause::NodeAlert(cause)),
            step: if lasts {
                AutoTicketAction::Note
            } else {
                AutoTicketAction::Close
            },
            text: phrase!("matter-over", nodes = hostlist::fold(nodes)),
        });
    }

    fn report_new_alert(&mut self, alert: Alert, nodes: BTreeSet<&NodeName>) {
        let Alert {
            cause,
            message_id,
            by,
            reason,
            gpu,
            ..
        } = alert;
        let affected = self
            .governance
            .node_alerts
            .values()
            .filter(|alerts| alerts.has(&cause));
        let is_new = affected.count() == nodes.len();
        let nodes = hostlist::fold(nodes);
        if message_id == "matter-directory" && is_new {
            self.mail(&by, phrase!("note-directory", nodes), "/jobs");
        }

        let text = phrase!(message_id, nodes, by, reason, gpu);
        self.queue_ticket(AutoTicket {
            cause: Some(TicketCause::NodeAlert(cause)),
            step: AutoTicketAction::Open {
                kind: TicketKind::Node,
                subject: text.clone(),
                requester: None,
                job: None,
                waits: false,
            },
            text,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_json::<NodeAlerts>(recorded, "node-alerts");
    }
}
