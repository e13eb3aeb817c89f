//! The scheduler's whole state, and the read-only views of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use turno_model::ids::{JobId, NodeName};
use turno_model::scheduling::Scheduling;
use turno_policy::PolicySnapshot;

use crate::Effects;
use crate::jobs::LiveJobs;
use crate::jobs::dependencies::Dependencies;
use crate::jobs::timers::Timers;
use crate::nodes::NodeTable;
use crate::nodes::partitions::Partitions;
use crate::nodes::reservations::Reservations;
use crate::pilots::PilotTable;
use crate::policy::limits::PolicyCheck;
use crate::policy::usage::UsageCounters;
use crate::queue::Queue;
use crate::queue::fairshare::Fairshare;
use crate::queue::priority::{Ranker, Scorer};
use crate::scheduling::backfill::BackfillState;
use crate::scheduling::eligibility::Topology;
use crate::scheduling::licenses::HeldLicenses;

/// The scheduler's state: the live jobs and the nodes.
///
/// Its methods are the crate's entry points, and each is defined in the module of its subject. A
/// job that ends leaves through [`Effects::ended`].
pub struct Cluster {
    pub(crate) settings: Arc<Scheduling>,
    /// The head owns the policy and its people, and replaces this snapshot when they change.
    pub(crate) policy: Arc<PolicySnapshot>,
    pub(crate) zone: TimeZone,

    pub(crate) nodes: NodeTable,
    pub(crate) partitions: Partitions,
    pub(crate) reservations: Reservations,
    /// The names of the machines that are invited or have joined. Pilots avoid them.
    pub(crate) reserved_names: BTreeSet<NodeName>,
    pub(crate) pilots: PilotTable,

    /// Each pending job is in `queue`, or has a `Wait` here, or is held.
    pub(crate) jobs: LiveJobs,
    pub(crate) queue: Queue,
    pub(crate) dependencies: Dependencies,
    pub(crate) timers: Timers,
    /// The users whose jobs are held because one of their directories hangs.
    pub(crate) held_users: BTreeSet<String>,
    pub(crate) fairshare: Fairshare,
    pub(crate) usage: UsageCounters,
    pub(crate) licenses: HeldLicenses,

    /// Whether anything has happened that could let a job start.
    pub(crate) needs_pass: bool,
    /// The jobs that the last quick pass found to be next for some node.
    pub(crate) next_to_start: Vec<JobId>,
    pub(crate) backfill: BackfillState,

    /// Whether [`Effects::notices`] also gets the events of jobs that asked for no mail.
    pub notify_all: bool,
    pub(crate) effects: Effects,
}

impl Cluster {
    /// Returns the effects of all events since the last call.
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Returns the time zone in which reservations repeat and usage periods begin.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Returns the view of where jobs can run.
    pub(crate) fn topology(&self) -> Topology<'_> {
        Topology {
            nodes: &self.nodes,
            partitions: &self.partitions,
            reservations: &self.reservations,
            settings: &self.settings,
        }
    }

    /// Returns the view that orders pending jobs.
    pub(crate) fn ranker(&self) -> Ranker<'_> {
        Ranker {
            scorer: Scorer::new(&self.settings, &self.partitions, &self.nodes),
            fairshare: &self.fairshare,
            queue: &self.queue,
            jobs: &self.jobs,
        }
    }

    /// Returns the view that checks jobs against the policy in force.
    pub(crate) fn policy_check(&self) -> PolicyCheck<'_> {
        PolicyCheck {
            policy: &self.policy,
            topology: self.topology(),
            usage: &self.usage,
            zone: &self.zone,
        }
    }
}
