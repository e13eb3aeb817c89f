//! The state of a running job: its live steps, and which nodes have yet to report on each.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::health::GpuUse;
use crate::ids::{Digest, NodeName, StepId};
use crate::image::ImagePull;
use crate::is_default;
use crate::job::{Allocation, Eviction};
use crate::outcome::{Ending, Outcome, OutputFault, Usage};
use crate::step::StepRecord;

/// The state of a running job. Nodes are identified by their positions in the allocation.
///
/// It is stored as JSON: give a new field a default, and never change or remove a serialised name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub allocation: Allocation,
    /// The steps whose end has not been reported. The allocation is held until there are none.
    pub live_steps: Vec<StepId>,
    /// The awaited nodes of live steps. A live step that is not listed is awaited only from the
    /// first node.
    #[serde(rename = "parts", default, skip_serializing_if = "is_default")]
    step_nodes: Vec<StepNodes>,
    /// How many numbered steps have been started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_started: u32,
    /// The digest of the idempotency key and the number of each live step that was requested with a
    /// key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_keys: Vec<(Digest, u32)>,
    /// The module's digest and the number of each live step that runs a module. The job's nodes may
    /// fetch these modules.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_modules: Vec<(Digest, u32)>,
    /// The live steps that were told to stop. A worker that was disconnected must still be told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopping_steps: Vec<StepId>,
    /// The main step's outcome on the first node. It is set while the rest of the job is being
    /// stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// The records of the live numbered steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step_records: Vec<StepRecord>,
    /// The CPU time and memory of the numbered steps that have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_usage: Usage,
    /// The highest [`Outcome::wait_status`] among those steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_status: u16,
    /// The cause from the first step that ran out of memory.
    #[serde(rename = "memory_kill", default, skip_serializing_if = "is_default")]
    oom_cause: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub eviction: Option<Eviction>,
    /// When the owner was last warned about the time limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_warned: Option<Timestamp>,
    /// The GPU use so far on each node.
    #[serde(default, skip_serializing_if = "is_default")]
    gpu_uses: Vec<(u32, GpuUse)>,
    /// The fault from the first step whose output could not be written.
    #[serde(default, skip_serializing_if = "is_default")]
    output_fault: Option<OutputFault>,
    /// The nodes that have been out of contact for longer than `node_timeout`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silent_nodes: Vec<u32>,
    /// Whether the owner has been told that the job's `srun` is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unattended: bool,
    /// Whether the job must not run again, because a part of it was lost and may have succeeded or
    /// may still be running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_last_run: bool,
    /// Whether an eviction's signal reached the job, or a step was cut short. An exit with 0 then
    /// does not prove that the work is done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_interrupted: bool,
    /// Whether the first node sent the job back before any of its program ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_began: bool,
    /// The pulls that are going on. Nodes repeat them each second, so they are not stored.
    #[serde(skip)]
    pub pulls: Vec<ImagePull>,
    /// The time up to which pulls have been kept out of the time limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pulls_counted_until: Option<Timestamp>,
}

/// The nodes that have yet to report on one step, as positions in the allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StepNodes {
    step: StepId,
    awaited: Vec<u32>,
    /// Those of `awaited` that never received the step. Only its `srun` still knows what it was to
    /// run.
    #[serde(default, skip_serializing_if = "is_default")]
    unsent: Vec<u32>,
}

impl Running {
    /// Returns the state of a job that has just started, with its main step awaited from all nodes.
    pub fn new(allocation: Allocation) -> Self {
        let nodes = allocation.shares.len() as u32;
        let mut running = Self {
            allocation,
            live_steps: Vec::new(),
            step_nodes: Vec::new(),
            steps_started: 0,
            step_keys: Vec::new(),
            step_modules: Vec::new(),
            stopping_steps: Vec::new(),
            outcome: None,
            step_records: Vec::new(),
            steps_usage: Usage::default(),
            steps_status: 0,
            oom_cause: None,
            eviction: None,
            time_warned: None,
            gpu_uses: Vec::new(),
            output_fault: None,
            silent_nodes: Vec::new(),
            is_unattended: false,
            is_last_run: false,
            is_interrupted: false,
            never_began: false,
            pulls: Vec::new(),
            pulls_counted_until: None,
        };
        running.begin_step(StepId::Main, (0..nodes).collect());
        running
    }

    /// Records that a step has started, and which nodes must report on it.
    pub fn begin_step(&mut self, step: StepId, awaited: Vec<u32>) {
        self.live_steps.push(step);
        if awaited != [0] {
            self.step_nodes.push(StepNodes {
                step,
                awaited,
                unsent: Vec::new(),
            });
        }
    }

    /// Returns the record of a live numbered step.
    pub fn step_record(&self, step: StepId) -> Option<&StepRecord> {
        self.step_records
            .iter()
            .find(|record| StepId::Numbered(record.number) == step)
    }

    /// Returns the positions of the nodes that have yet to report on the step.
    pub fn awaited(&self, step: StepId) -> &[u32] {
        match self.nodes_of(step) {
            Some(nodes) => &nodes.awaited,
            None if self.live_steps.contains(&step) => &[0],
            None => &[],
        }
    }

    fn nodes_of(&self, step: StepId) -> Option<&StepNodes> {
        self.step_nodes.iter().find(|nodes| nodes.step == step)
    }

    /// Returns the names of the nodes that have yet to report on the step.
    pub fn nodes_awaited(&self, step: StepId) -> impl Iterator<Item = &NodeName> {
        self.awaited(step)
            .iter()
            .map(|&node| &self.allocation.shares[node as usize].node)
    }

    /// Returns the positions of the nodes that never received the step.
    pub fn unsent(&self, step: StepId) -> &[u32] {
        self.nodes_of(step).map_or(&[], |nodes| &nodes.unsent)
    }

    /// Records that a node never received the step.
    pub fn mark_unsent(&mut self, step: StepId, node: u32) {
        match self.step_nodes.iter_mut().find(|nodes| nodes.step == step) {
            Some(nodes) if nodes.unsent.contains(&node) => {}
            Some(nodes) => nodes.unsent.push(node),
            None => self.step_nodes.push(StepNodes {
                step,
                awaited: vec![node],
                unsent: vec![node],
            }),
        }
    }

    /// Records that the step has been sent to all its nodes.
    pub fn mark_sent(&mut self, step: StepId) {
        for nodes in &mut self.step_nodes {
            if nodes.step == step {
                nodes.unsent.clear();
            }
        }
    }

    /// Forgets the pull that a node has for a step, if it has one.
    pub fn forget_pull(&mut self, node: &NodeName, step: StepId) {
        self.pulls
            .retain(|pull| pull.node != *node || pull.step != step.number());
    }

    /// Records a node's report on a step, and returns whether it was the last one awaited.
    pub fn record_report(&mut self, step: StepId, node: u32) -> bool {
        if !self.pulls.is_empty() {
            let name = self.allocation.shares[node as usize].node.clone();
            self.forget_pull(&name, step);
        }
        let on_several_nodes = self
            .step_nodes
            .iter_mut()
            .find(|nodes| nodes.step == step && nodes.awaited.len() > 1);
        if let Some(nodes) = on_several_nodes {
            nodes.awaited.retain(|other| *other != node);
            nodes.unsent.retain(|other| *other != node);
            return false;
        }
        self.step_nodes.retain(|nodes| nodes.step != step);
        self.live_steps.retain(|other| *other != step);
        self.stopping_steps.retain(|other| *other != step);
        self.step_keys
            .retain(|(_, number)| StepId::Numbered(*number) != step);
        self.step_modules
            .retain(|(_, number)| StepId::Numbered(*number) != step);
        true
    }

    /// Merges one node's outcome into a step's record. After the last node's, it removes and
    /// returns the record.
    pub fn add_to_step(
        &mut self,
        number: u32,
        outcome: Outcome,
        is_last: bool,
    ) -> Option<StepRecord> {
        self.steps_usage = self.steps_usage.plus(outcome.usage.unwrap_or_default());
        self.steps_status = self.steps_status.max(outcome.wait_status());
        self.output_fault = self.output_fault.or(outcome.output_fault);
        if outcome.ending == Ending::OutOfMemory && self.oom_cause.is_none() {
            self.oom_cause.clone_from(&outcome.cause);
        }

        let position = self
            .step_records
            .iter()
            .position(|record| record.number == number)?;
        let record = &mut self.step_records[position];
        record.outcome = match record.outcome.take() {
            Some(so_far) => Some(so_far.merge(outcome)),
            None => Some(outcome),
        };
        if !is_last {
            return None;
        }
        let mut record = self.step_records.remove(position);
        for share in &mut record.layout {
            share.cpu_slots = Vec::new();
        }
        Some(record)
    }

    /// Ends a suspension, if there is one, and adds its length to the job and its live steps.
    pub fn end_suspension(&mut self, now: Timestamp) {
        let Some(since) = self.allocation.suspended_since.take() else {
            return;
        };
        let length_ms = now.duration_since(since).as_millis().max(0) as u64;
        self.allocation.suspended_ms += length_ms;
        // A warning that was sent stays behind the times at which warnings are now due.
        if let Some(warned) = &mut self.time_warned {
            *warned = warned
                .checked_add(Duration::from_millis(length_ms))
                .unwrap_or(now);
        }
        for record in &mut self.step_records {
            record.suspended_ms += length_ms;
        }
    }

    /// Replaces the GPU use that is recorded for a node, unless the new value is None.
    pub fn set_gpu_use(&mut self, node: u32, gpu_use: Option<GpuUse>) {
        if let Some(gpu_use) = gpu_use {
            self.gpu_uses.retain(|(other, _)| *other != node);
            self.gpu_uses.push((node, gpu_use));
        }
    }

    /// Returns the GPU use on all nodes together.
    pub fn gpu_use(&self) -> Option<Box<GpuUse>> {
        self.gpu_uses
            .iter()
            .map(|(_, gpu_use)| gpu_use.clone())
            .reduce(GpuUse::merge)
            .map(Box::new)
    }

    /// Returns the outcome of the whole run, or None while any report is awaited.
    pub fn final_outcome(&self) -> Option<Outcome> {
        if !self.live_steps.is_empty() {
            return None;
        }
        let mut outcome = self.outcome.clone()?;
        outcome.gpu_use = self.gpu_use();
        outcome.output_fault = outcome.output_fault.or(self.output_fault);
        // A script may end by itself after another node has stopped its step.
        if matches!(outcome.ending, Ending::Exited | Ending::OutOfGpuMemory)
            && let Some(cause) = outcome.gpu_use.as_deref().and_then(GpuUse::excess_cause)
        {
            outcome.ending = Ending::OutOfGpuMemory;
            outcome.cause = Some(cause);
        }
        if outcome.ending == Ending::Exited
            && let Some(cause) = &self.oom_cause
        {
            outcome.ending = Ending::OutOfMemory;
            outcome.cause = Some(cause.clone());
        }
        Some(outcome)
    }
}
