//! Pilots: Slurm jobs that run turno's worker, and so lend one user nodes of a Slurm cluster.
//!
//! A pilot is stored before Slurm hears of it. It *ends* when turno stops using it, and is
//! *cleared* only when its job has left Slurm too.
//!
//! | module | owns |
//! | --- | --- |
//! | `demand` | how large the next pilot must be |
//! | `autoscale` | when pilots are requested and ended |
//! | `outlook` | what keeps a user from getting another pilot |
//! | `slurm_calls` | the requests to Slurm, and its answers |
//! | `join`, `end` | adding a pilot's nodes to the cluster, and removing them |
//! | `restore` | pilots after a restart of the head, or a restore of its database |

mod autoscale;
mod demand;
mod end;
mod join;
pub mod outlook;
pub mod restore;
pub mod slurm_calls;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use turno_model::audit::{AuditEvent, AuditKind, SYSTEM_ACTOR};
use turno_model::config::PartitionConfig;
use turno_model::ids::{NodeName, PartitionName, PilotId, Uid, User};
use turno_model::joined_node::JoinedNode;
use turno_model::pilot::{self, Pilot, PilotSize, PilotView, SlurmBackend};
use turno_model::text::count;
use turno_slurm::values;

use crate::nodes::NodeTable;
use crate::nodes::node::Node;
use crate::{Cluster, Effects};

/// Identifies one user's pilots in one partition.
pub type PilotGroup = (PartitionName, Uid);

/// The pilots' records, and what the autoscaler has observed about them.
pub struct PilotTable {
    all: BTreeMap<PilotId, Pilot>,
    /// One entry for each pilot that is not cleared.
    activity: BTreeMap<PilotId, Activity>,
    last_polls: HashMap<PilotGroup, Poll>,
    /// When the head started. Earlier failures cause no back-off, since the restart may have fixed
    /// the configuration.
    head_started: Timestamp,
}

/// What has been observed about a pilot. It is not stored, so a restart resets it.
struct Activity {
    /// When the pilot last had a job, or a job waited for it.
    wanted_at: Timestamp,
    /// Since when there is a reason to poll Slurm about it more often.
    suspect_since: Option<Timestamp>,
    /// When it stopped taking jobs, so that a larger pilot can replace it.
    outgrown_at: Option<Timestamp>,
}

impl Activity {
    fn new(now: Timestamp) -> Self {
        Self {
            wanted_at: now,
            suspect_since: None,
            outgrown_at: None,
        }
    }
}

/// The last time that Slurm was asked about a group.
struct Poll {
    at: Timestamp,
    /// Why Slurm could not be asked, if the poll failed.
    error: Option<String>,
}

/// The state that only a pilot's node has.
#[derive(Clone)]
pub struct PilotNodeState {
    /// The credential with which its worker connects.
    pub record: JoinedNode,
    /// When its jobs must have ended.
    pub deadline: Option<Timestamp>,
    /// Whether it takes no new jobs, because a larger pilot is to replace it.
    pub is_winding_down: bool,
    /// Whether it has had a job since the autoscaler last looked.
    pub has_had_job: bool,
}

impl PilotTable {
    pub fn new(now: Timestamp) -> Self {
        Self {
            all: BTreeMap::new(),
            activity: BTreeMap::new(),
            last_polls: HashMap::new(),
            head_started: now,
        }
    }

    fn uncleared(&self) -> impl Iterator<Item = &Pilot> {
        self.activity.keys().map(|id| &self.all[id])
    }

    /// Returns the group's pilots that are not cleared.
    fn of_group(&self, group: &PilotGroup) -> impl Iterator<Item = &Pilot> {
        self.uncleared().filter(|pilot| is_in_group(pilot, group))
    }

    /// Returns the group's pilots that have not ended.
    fn live_in_group(&self, group: &PilotGroup) -> Vec<&Pilot> {
        self.of_group(group)
            .filter(|pilot| pilot.end.is_none())
            .collect()
    }

    /// Changes a pilot's record, and has it stored if it is now different.
    fn update(&mut self, id: PilotId, effects: &mut Effects, change: impl FnOnce(&mut Pilot)) {
        let Some(pilot) = self.all.get_mut(&id) else {
            return;
        };
        let before = pilot.clone();
        change(pilot);
        if *pilot != before {
            effects.pilots.insert(id, Some(pilot.clone()));
        }
    }
}

fn is_in_group(pilot: &Pilot, (partition, user): &PilotGroup) -> bool {
    pilot.partition == *partition && pilot.owner.uid == *user
}

/// Returns the positions of a pilot's nodes.
///
/// A name that the configuration has since given to another node is left out.
fn node_positions(pilot: &Pilot, nodes: &NodeTable) -> Vec<usize> {
    pilot
        .nodes
        .iter()
        .filter_map(|node| nodes.position(&node.name))
        .filter(|&position| nodes[position].pilot.is_some())
        .collect()
}

/// Returns the names of all nodes of a pilot of this size.
fn node_names(id: PilotId, size: PilotSize) -> impl Iterator<Item = NodeName> {
    let stem = pilot::node_name_prefix(id);
    (0..size.nodes).map(move |index| pilot::node_name(&stem, index))
}

/// Returns the nodes of the largest pilot that the partition may have, if Slurm backs it.
pub fn largest_pilot_nodes(config: &PartitionConfig) -> Vec<Node> {
    match &config.slurm {
        Some(backend) => planned_nodes(&config.name, backend.largest, backend).collect(),
        None => Vec::new(),
    }
}

/// Returns the nodes that a pilot of this size would have. Their names start with `stem`.
fn planned_nodes(
    stem: &str,
    size: PilotSize,
    backend: &SlurmBackend,
) -> impl Iterator<Item = Node> {
    (0..size.nodes).map(move |index| {
        let name = pilot::node_name(stem, index);
        let mut node = Node::new(size.node_config(&name, &backend.gpu_model));
        node.is_planned = true;
        node
    })
}

fn audit(pilot: &Pilot, kind: AuditKind, detail: &str, effects: &mut Effects) {
    let slurm_job = match &pilot.slurm {
        Some(job) => format!(", Slurm's job {}", job.id),
        None => String::new(),
    };
    let Pilot {
        id,
        partition,
        name,
        owner,
        ..
    } = pilot;
    let detail = format!("pilot {id} in {partition} ({name}{slurm_job}): {detail}");
    effects
        .audit_events
        .push(AuditEvent::new(kind, SYSTEM_ACTOR, detail).with_user(&owner.name));
}

/// Describes one node of a pilot, for the audit log.
fn describe_node(size: PilotSize) -> String {
    let cpus = count(size.cpus, "CPU");
    let memory = values::memory(size.memory_mib);
    let gpus = count(size.gpus, "GPU");
    format!("with {cpus}, {memory} and {gpus}")
}

impl Cluster {
    /// Returns the user whom the node serves, if it belongs to a pilot.
    pub fn pilot_owner(&self, node: &NodeName) -> Option<Uid> {
        self.nodes.pilot_node(node)?.only_user
    }

    /// Returns the pilots, ended ones too, of the users for whom `is_shown` holds.
    pub fn pilot_views(&self, is_shown: impl Fn(&User) -> bool) -> Vec<PilotView> {
        self.pilots
            .all
            .values()
            .filter(|pilot| is_shown(&pilot.owner))
            .map(Pilot::view)
            .collect()
    }
}
