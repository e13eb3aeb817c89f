//! The scheduler's output: what the head must store, and then send.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use turno_model::audit::AuditEvent;
use turno_model::health::Inventory;
use turno_model::ids::{JobId, NodeName, PilotId, RunId, StepId};
use turno_model::image::{ImageDigest, PinRefusal};
use turno_model::job::{Job, JobEvent};
use turno_model::link::{Incarnation, Signal};
use turno_model::outcome::Ending;
use turno_model::pilot::Pilot;
use turno_model::reservation::{Drain, Reservation};
use turno_model::spec::Spec;
use turno_model::step::StepRecord;

use crate::NewStep;

/// Everything that follows from a batch of events.
#[derive(Default)]
pub struct Effects {
    /// The new submissions.
    pub submitted: Vec<Arc<Spec>>,
    /// The live jobs whose status must be stored.
    pub changed: BTreeSet<JobId>,
    /// The jobs that have ended. The cluster no longer has them.
    pub ended: Vec<Job>,
    /// The submissions whose last job has ended.
    pub closed: Vec<Arc<Spec>>,
    /// The steps that have ended.
    pub steps: Vec<(RunId, StepRecord)>,
    /// The users whose usage must be stored.
    pub charged_users: BTreeSet<String>,
    /// The nodes that have come back with a new boot id or spool id.
    pub incarnations: Vec<(NodeName, Incarnation)>,
    /// The nodes whose detected hardware has changed.
    pub inventories: BTreeMap<NodeName, Inventory>,
    /// The events for the audit log.
    pub audit_events: Vec<AuditEvent>,
    /// The pilots that have changed. `None` deletes one.
    pub pilots: BTreeMap<PilotId, Option<Pilot>>,
    /// The drains that have changed. `None` deletes one.
    pub drains: BTreeMap<NodeName, Option<Drain>>,
    /// The reservations that have changed. `None` deletes one.
    pub reservations: BTreeMap<String, Option<Reservation>>,
    /// The job events to notify of. An array's event comes with one of its tasks.
    ///
    /// Ordinary events are listed only for jobs that asked for some mail, unless
    /// [`Cluster::notify_all`](crate::Cluster::notify_all) is set.
    pub notices: Vec<(JobEvent, Job)>,
    /// The nodes whose health or connection has changed.
    pub reported: BTreeSet<NodeName>,
    /// The commands to send to workers, in order, once the rest is stored.
    pub commands: Vec<(NodeName, NodeCommand)>,
}

impl Effects {
    /// Queues a command for a node's worker.
    pub(crate) fn send(&mut self, node: &NodeName, command: NodeCommand) {
        self.commands.push((node.clone(), command));
    }

    /// Drops the commands that were meant for a node's previous connection. Whatever still matters
    /// is worked out again when the node next connects.
    pub(crate) fn discard_commands_for(&mut self, name: &NodeName) {
        self.commands.retain(|(node, _)| node != name);
    }

    /// Records an event of a job, whether or not the job asked for mail.
    pub(crate) fn notify(&mut self, job: &Job, event: JobEvent) {
        self.notices.push((event, job.clone()));
    }
}

/// A command for a node's worker.
#[derive(Debug)]
pub enum NodeCommand {
    /// Starts a job on its first node.
    Start(Job),
    /// Holds a job's resources on one of its other nodes.
    Hold(Arc<Job>),
    /// Starts the node's part of a step.
    StartStep(Arc<Job>, RunId, Arc<NewStep>),
    /// Stops a run, for the given reason.
    Stop(RunId, Ending),
    /// Applies the job's changed time limit to one of its steps.
    SetTimeLimit(Arc<Job>, StepId),
    /// Sends a signal to a run.
    Signal(RunId, Signal),
    /// Confirms that a run's result is stored, so that the node may forget it.
    Stored(RunId),
    /// Tells a run which digest of its image to use.
    UseImage(RunId, Result<ImageDigest, PinRefusal>),
    /// Runs the node's health checks again.
    Recheck {
        /// Whether the recorded faults of its GPUs are cleared first.
        clears_gpu_faults: bool,
    },
}
