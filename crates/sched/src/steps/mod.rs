//! Starts and stops the steps that `srun` runs inside a job.

mod cpu_slots;
pub mod layout;

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use turno_model::binding::CpuTarget;
use turno_model::environment::Environment;
use turno_model::ids::{Digest, JobId, NodeName, RunId, StepId};
use turno_model::job::{Job, Running, StateName};
use turno_model::limits::{LIVE_STEPS_PER_JOB_MAX, STEPS_PER_JOB_MAX};
use turno_model::outcome::Ending;
use turno_model::request::NodeShare;
use turno_model::spec::{Program, Task};
use turno_model::step::{StepIo, StepRecord, StepRequest};
use turno_model::task_setup::{RankProgram, TaskSetup};
use turno_model::text::count;

use self::layout::{Available, StepPlacer, step_gpus};
use crate::jobs::eviction;
use crate::nodes::NodeTable;
use crate::{Cluster, NodeCommand};

/// What `srun` asks to run inside a job.
#[derive(Debug)]
pub struct NewStep {
    /// Whether the user has named it, so that its tasks see that name as the job's.
    pub has_own_name: bool,
    pub name: String,
    pub task: Task,
    pub environment: Environment,
    /// The step's own time limit. It can only lower the job's.
    pub time_limit_s: Option<u64>,
    /// The part of the job's resources that the step asks for.
    pub request: StepRequest,
    /// Where the step's input comes from, and where its output goes.
    pub io: StepIo,
    pub setup: TaskSetup,
}

impl NewStep {
    /// Returns whether the step, laid out as in `record`, needs a launcher on its nodes.
    pub fn needs_launcher(&self, record: &StepRecord) -> bool {
        self.io.needs_launcher(record.tasks())
            || self.setup.needs_launcher()
            || record
                .layout
                .iter()
                .any(|share| !share.cpu_slots.is_empty())
    }
}

/// Why a step cannot start.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum StepRefusal {
    #[error("job {0} is not running, so it can start no step")]
    NotRunning(JobId),
    /// The step could not run even if it were alone in its job.
    #[error("{0}")]
    NeverFits(String),
    /// The step may be tried again when the job has changed.
    #[error("other steps have the CPUs or GPUs that it needs")]
    Busy,
    #[error("a job runs at most {LIVE_STEPS_PER_JOB_MAX} steps at once; wait for some to end")]
    TooMany,
    #[error("a job starts at most {STEPS_PER_JOB_MAX} steps; use an array for more")]
    UsedUp,
    #[error("the worker on {0} is not connected")]
    NodeDown(NodeName),
}

impl Cluster {
    /// Starts a step, and returns its record.
    ///
    /// A retry with the same `key` starts no second step. It sends the first one again to the nodes
    /// that it never reached.
    pub fn start_step(
        &mut self,
        id: JobId,
        step: &Arc<NewStep>,
        key: Option<Digest>,
        now: Timestamp,
    ) -> Result<StepRecord, StepRefusal> {
        let job = self
            .jobs
            .get(id)
            .filter(|job| matches!(job.state_name(), StateName::Running | StateName::Suspended))
            .ok_or(StepRefusal::NotRunning(id))?;
        let running = job.running().ok_or(StepRefusal::NotRunning(id))?;

        let earlier = key.and_then(|key| step_with_key(running, key));
        let is_new = earlier.is_none();
        let record = match earlier {
            Some(record) => record.clone(),
            None if job.is_suspended() => return Err(StepRefusal::Busy),
            None => place_step(job, running, step, &self.nodes, now)?,
        };
        let run = job.run_id(StepId::Numbered(record.number));
        let node_indices = if is_new {
            record.layout.iter().map(|share| share.node).collect()
        } else {
            running.unsent(run.step).to_vec()
        };

        let names: Vec<_> = node_indices
            .iter()
            .map(|&index| running.allocation.shares[index as usize].node.clone())
            .collect();
        if let Some(name) = names.iter().find(|name| !self.nodes.is_up(name)) {
            return Err(StepRefusal::NodeDown(name.clone()));
        }

        let running = self
            .jobs
            .running_mut(id)
            .expect("the job was found running");
        if is_new {
            add_step(running, &record, step, key);
            running.begin_step(run.step, node_indices);
        }
        running.mark_sent(run.step);

        let job = Arc::new(self.jobs[id].clone());
        self.effects.changed.insert(id);
        for name in names {
            let command = NodeCommand::StartStep(job.clone(), run, step.clone());
            self.effects.commands.push((name, command));
        }
        Ok(record)
    }

    /// Stops one step other than the main one. The job goes on.
    pub fn stop_step(&mut self, run: RunId, now: Timestamp) {
        let Some(running) = self.jobs.live_run_mut(run) else {
            return;
        };
        if running.stopping_steps.contains(&run.step) {
            return;
        }
        running.stopping_steps.push(run.step);
        self.effects.changed.insert(run.job);
        eviction::stop_run(self, run, Ending::Cancelled, now);
    }
}

fn step_with_key(running: &Running, key: Digest) -> Option<&StepRecord> {
    let &(_, number) = running.step_keys.iter().find(|(used, _)| *used == key)?;
    running.step_record(StepId::Numbered(number))
}

fn add_step(running: &mut Running, record: &StepRecord, step: &NewStep, key: Option<Digest>) {
    running.steps_started += 1;
    if let Some(key) = key {
        running.step_keys.push((key, record.number));
    }
    if let Program::Module(digest) = step.task.program {
        running.step_modules.push((digest, record.number));
    }
    running.step_records.push(record.clone());
}

/// Lays a new step out beside the job's other steps, and returns its record.
fn place_step(
    job: &Job,
    running: &Running,
    step: &NewStep,
    nodes: &NodeTable,
    now: Timestamp,
) -> Result<StepRecord, StepRefusal> {
    if running.steps_started >= STEPS_PER_JOB_MAX {
        return Err(StepRefusal::UsedUp);
    }
    let shares = &running.allocation.shares;
    let request = &*without_unsuitable_nodes(&step.request, shares, nodes)?;
    let gpu_model = step_gpus(request, &job.spec.request).and_then(|gpus| gpus.model.as_deref());
    let mut available: Vec<_> = shares
        .iter()
        .map(|share| all_of_share(share, gpu_model, nodes))
        .collect();
    let placer = StepPlacer::new(request, &job.spec.request, shares, &available)?;

    let is_exclusive = !request.overlap && !placer.overcommit;
    if is_exclusive {
        subtract_exclusive_steps(&mut available, running);
    }
    if running.step_records.len() >= LIVE_STEPS_PER_JOB_MAX {
        return Err(if is_exclusive {
            StepRefusal::Busy
        } else {
            StepRefusal::TooMany
        });
    }

    let mut layout = placer.lay_out(&available).ok_or(StepRefusal::Busy)?;
    let cpu_bind = step.setup.cpu_bind.as_ref();
    let is_unbound = cpu_bind.is_some_and(|bind| bind.target == Some(CpuTarget::None));
    let is_bound = cpu_bind.is_some_and(|bind| bind.target.is_some());
    if is_exclusive && !is_unbound && (request.is_exact || is_bound) {
        cpu_slots::assign(&mut layout, running, request.is_exact);
    }
    let tasks: u32 = layout.iter().map(|share| share.tasks).sum();
    check_programs(&step.setup.programs, tasks)?;
    if let Some(task) = step.io.input_task
        && task >= tasks
    {
        let last = tasks - 1;
        return Err(StepRefusal::NeverFits(format!(
            "--input={task} names no task; the last is {last}"
        )));
    }
    Ok(StepRecord {
        number: running.steps_started + u32::from(job.spec.task.is_first_step()),
        name: step.name.clone(),
        cpus: layout.iter().map(|share| share.cpus).sum(),
        layout,
        cpus_per_task: placer.cpus_per_task,
        is_exclusive,
        time_limit_s: step.time_limit_s,
        suspended_ms: 0,
        started: now,
        ended: None,
        outcome: None,
    })
}

/// Returns the request with the job's nodes that lack its `--constraint` excluded.
fn without_unsuitable_nodes<'a>(
    request: &'a StepRequest,
    shares: &[NodeShare],
    nodes: &NodeTable,
) -> Result<Cow<'a, StepRequest>, StepRefusal> {
    let Some(constraint) = &request.constraint else {
        return Ok(Cow::Borrowed(request));
    };
    let unsuitable: Vec<_> = shares
        .iter()
        .filter(|share| !constraint.allows(&nodes[nodes.position_of(share)].config.features))
        .map(|share| share.node.clone())
        .collect();
    if unsuitable.len() == shares.len() {
        return Err(StepRefusal::NeverFits(format!(
            "none of the job's nodes has the features {constraint}; give them to sbatch or salloc too"
        )));
    }
    let mut narrowed = request.clone();
    narrowed.excluded_nodes.extend(unsuitable);
    Ok(Cow::Owned(narrowed))
}

/// Checks that `--multi-prog` has a program for each of so many tasks, and for no other.
fn check_programs(programs: &[RankProgram], tasks: u32) -> Result<(), StepRefusal> {
    if programs.is_empty() {
        return Ok(());
    }
    let size = count(tasks, "task");
    if let Some(last) = RankProgram::last_rank(programs)
        && last >= tasks
    {
        return Err(StepRefusal::NeverFits(format!(
            "the --multi-prog file names task {last}, and the step has {size} from 0 on; make them agree"
        )));
    }

    // A rank is covered if the ranges that start at or before it reach it.
    let mut ranges: Vec<_> = programs.iter().flat_map(|program| &program.ranks).collect();
    ranges.sort_by_key(|range| range.first);
    let mut uncovered = 0;
    for range in ranges {
        if range.first <= uncovered {
            uncovered = uncovered.max(range.last + 1);
        }
    }
    let has_default = programs.iter().any(|program| program.ranks.is_empty());
    if uncovered < tasks && !has_default {
        return Err(StepRefusal::NeverFits(format!(
            "the --multi-prog file has no program for task {uncovered} of the step's {size}; add a line for it"
        )));
    }
    Ok(())
}

/// Returns all that the job has on one node, with only the GPUs of `gpu_model` if that is given.
fn all_of_share(share: &NodeShare, gpu_model: Option<&str>, nodes: &NodeTable) -> Available {
    let models = &nodes[nodes.position_of(share)].config.gpus;
    let mut gpus = Vec::new();
    for (index, &gpu) in (0..).zip(&share.gpus) {
        let model = models.get(gpu as usize);
        if gpu_model
            .is_none_or(|wanted| model.is_some_and(|model| model.eq_ignore_ascii_case(wanted)))
        {
            gpus.push(index);
        }
    }
    Available {
        cpus: share.usable_cpus(),
        gpus,
    }
}

fn subtract_exclusive_steps(available: &mut [Available], running: &Running) {
    for step in running.step_records.iter().filter(|step| step.is_exclusive) {
        for share in &step.layout {
            let available = &mut available[share.node as usize];
            available.cpus = available.cpus.saturating_sub(share.cpus);
            if let Some(held) = &share.gpus {
                available.gpus.retain(|gpu| !held.contains(gpu));
            }
        }
    }
}
