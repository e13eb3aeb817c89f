//! Builds turno's records of a job and of its steps from Slurm's.
//!
//! `sacct` has only a job's totals, so they are divided evenly among its nodes.

use std::collections::{HashMap, HashSet};

use turno_model::bytes::ByteString;
use turno_model::config::Config;
use turno_model::ids::{Digest, NodeName, PartitionName, Uid, User};
use turno_model::job::{Allocation, Ended, JobState, JobStatus};
use turno_model::limits::{PATH_BYTES_MAX, SUBMIT_LINE_BYTES_MAX, TASKS_PER_STEP_MAX};
use turno_model::outcome::{Outcome, Usage};
use turno_model::request::{Gpus, GpusPer, Memory, NodeCount, NodeShare, Request};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::shards::GpuShare;
use turno_model::spec::{Program, Spec, Task};
use turno_model::step::{StepRecord, StepShare};
use turno_model::task_usage::{Figures, TaskStats, TaskUsage};
use turno_model::text;
use turno_slurm::{hostlist, values};
use turno_sys::accounts;

use super::record::{Field, Row, Run};
use crate::slurm::tres;

/// What the converted configuration says about the names in Slurm's records.
pub struct Known<'a> {
    /// The accounts that turno has. Any other is only a label.
    accounts: HashSet<&'a str>,
    /// The shards of each GPU, by node. Slurm does not record how many there were at the time.
    gpu_shards: HashMap<&'a str, u32>,
}

impl<'a> Known<'a> {
    pub fn of(config: &'a Config) -> Self {
        let accounts = config.scheduling.accounts.iter();
        let sharing = config.nodes.iter().filter(|node| node.gpu_shards > 0);
        Self {
            accounts: accounts.map(|account| account.name.as_str()).collect(),
            gpu_shards: sharing.map(|node| (&*node.name, node.gpu_shards)).collect(),
        }
    }
}

/// Builds the submission of a job, without its id or its array. Slurm may have changed the job
/// between its `first` run and its `last`.
pub fn spec(first: &Run, last: &Run) -> Spec {
    let row = &last.row;
    let owner = User {
        uid: Uid(last.uid),
        name: row.label(Field::User).unwrap_or(last.uid.to_string()),
    };
    let mut spec = Spec::new(owner, request(row), task(last));
    spec.name = row.label(Field::Name).unwrap_or_default();
    spec.submitted = first.submitted;
    spec.account = row.label(Field::Account);
    spec.qos = row.label(Field::Qos).filter(|qos| qos != DEFAULT_QOS);
    spec.reservation = row.label(Field::Reservation);
    spec.comment = row.label(Field::Comment);

    let line = row.text(Field::SubmitLine);
    if !line.is_empty() {
        let line = text::shorten(&line, SUBMIT_LINE_BYTES_MAX);
        spec.submit_line = Some(text::printable(&line).into_owned().into());
    }
    spec
}

fn task(run: &Run) -> Task {
    let path = |field| {
        let bytes = run.row.bytes(field);
        let is_usable = (1..=PATH_BYTES_MAX).contains(&bytes.len());
        is_usable.then(|| ByteString(bytes.to_vec()))
    };
    let mut task = Task::allocation_only();
    if run.steps.iter().any(|step| step_name(step) == "batch") {
        // The script itself is not imported, so turno says that it is no longer kept.
        task.program = Program::Script(Digest::of(b"a script that Slurm ran"));
        task.streams.output = path(Field::StdOut);
        task.streams.error = path(Field::StdErr);
    }
    if let Some(directory) = path(Field::WorkDir) {
        task.chdir = directory;
    }
    task
}

fn request(row: &Row) -> Request {
    let mut resources = row.text(Field::RequestedTres);
    if resources.is_empty() {
        resources = row.text(Field::AllocatedTres);
    }
    let nodes = tres::count(&resources, "node").max(1);
    let memory_mib = tres::get(&resources, "mem").and_then(tres::memory_mib);
    let gpus = Gpus {
        count: tres::gpus(&resources),
        per: GpusPer::Job,
        model: tres::gpus_by_model(&resources)
            .map(|(model, _)| model.to_owned())
            .next(),
    };

    Request {
        partitions: partitions(row),
        time_limit_s: time_limit_s(row),
        nodes: Some(NodeCount {
            min: nodes,
            max: nodes,
        }),
        // Accounting does not say how the CPUs were divided among tasks.
        tasks: Some(tres::count(&resources, "cpu").max(nodes)),
        memory: match memory_mib {
            Some(mib @ 1..) => Memory::MibPerNode(mib.div_ceil(nodes.into())),
            _ => Memory::WholeNode,
        },
        gpus: (gpus.count > 0).then_some(gpus),
        constraint: row.text(Field::Constraints).parse().ok().map(Box::new),
        ..Request::default()
    }
}

/// Returns at least one partition.
fn partitions(row: &Row) -> Vec<PartitionName> {
    let list = row.label(Field::Partition).unwrap_or_default();
    let mut names: Vec<_> = values::items(&list).map(PartitionName::from).collect();
    if names.is_empty() {
        names.push("unknown".into());
    }
    names
}

fn time_limit_s(row: &Row) -> Option<u64> {
    let seconds = row.duration_ms(Field::TimeLimit)? / 1000;
    (seconds > 0).then_some(seconds)
}

/// Builds the status of a job from its runs, and returns it with each run's numbered steps.
pub fn status(runs: &[Run], known: &Known) -> (JobStatus, Vec<Vec<StepRecord>>) {
    let (mut ends, steps): (Vec<_>, _) = runs.iter().map(|run| ended(run, known)).unzip();
    let mut status = JobStatus::default();
    if let (Some(end), Some(last)) = (ends.pop(), runs.last()) {
        status.state = JobState::Ended(Box::new(end));
        status.cancelled_by = cancelled_by(last);
        let eligible = last.row.time(Field::Eligible);
        status.released_at = eligible.filter(|eligible| *eligible > runs[0].submitted);
    }
    status.earlier_runs = ends;
    (status, steps)
}

fn cancelled_by(run: &Run) -> Option<String> {
    let state = run.row.text(Field::State);
    let uid: u32 = state.strip_prefix("CANCELLED by ")?.parse().ok()?;
    let own_name = run.row.label(Field::User).filter(|_| uid == run.uid);
    Some(own_name.unwrap_or_else(|| accounts::name_without_blocking(Uid(uid))))
}

fn ended(run: &Run, known: &Known) -> (Ended, Vec<StepRecord>) {
    let (code, signal) = run.row.exit_code(Field::DerivedExitCode);
    let mut ended = Ended {
        allocation: allocation(run, known),
        at: run.ended,
        outcome: run.outcome.clone(),
        steps: 0,
        steps_usage: Usage::default(),
        steps_status: u16::from_be_bytes([code, signal]),
        never_began: false,
    };
    let Some(allocation) = &ended.allocation else {
        return (ended, Vec::new());
    };

    let mut steps = Vec::new();
    let mut main_usage = Usage::default();
    for row in &run.steps {
        let Some(step) = numbered_step(row, run, allocation) else {
            // The steps `batch`, `extern` and `interactive` are all the main step in turno.
            main_usage = main_usage.plus(usage(row, 1));
            continue;
        };
        let used = step.outcome.as_ref().and_then(|outcome| outcome.usage);
        ended.steps_usage = ended.steps_usage.plus(used.unwrap_or_default());
        ended.steps = ended.steps.max(step.number.saturating_add(1));
        steps.push(step);
    }
    ended.outcome.usage = (!run.steps.is_empty()).then_some(main_usage);
    (ended, steps)
}

/// Returns the nodes in a row's list, or none for `None assigned`.
fn nodes(row: &Row) -> Vec<String> {
    let list = row.text(Field::NodeList);
    if list.contains(' ') {
        return Vec::new();
    }
    hostlist::expand(&list).unwrap_or_default()
}

/// Returns one node's part of `total`. The first nodes get the remainder.
fn part(total: u64, position: usize, nodes: usize) -> u64 {
    let nodes = nodes as u64;
    total / nodes + u64::from((position as u64) < total % nodes)
}

fn cpus(row: &Row) -> u64 {
    row.text(Field::Cpus).parse::<u32>().unwrap_or(0).into()
}

/// Returns a run's CPUs on one of its nodes. The batch step shows those on the first.
fn cpus_on_node(run: &Run, position: usize, nodes: usize) -> u64 {
    let total = cpus(&run.row);
    let batch = run.steps.iter().find(|step| step_name(step) == "batch");
    let on_first = batch.map_or(0, cpus);
    let leaves_some_for_others = on_first + nodes as u64 - 1 <= total;
    if nodes == 1 || on_first == 0 || !leaves_some_for_others {
        return part(total, position, nodes);
    }
    match position {
        0 => on_first,
        _ => part(total - on_first, position - 1, nodes - 1),
    }
}

/// Returns `None` if the run never started.
fn allocation(run: &Run, known: &Known) -> Option<Allocation> {
    /// More than any node has. It bounds the list that a damaged record could ask for.
    const GPUS_PER_NODE_MAX: u64 = 1024;
    let row = &run.row;
    let started = row.time(Field::Start)?.min(run.ended);
    let nodes = nodes(row);
    let resources = row.text(Field::AllocatedTres);
    let memory_mib = tres::get(&resources, "mem").and_then(tres::memory_mib);

    let mut shares = Vec::new();
    for (position, node) in nodes.iter().enumerate() {
        let part_of = |total| part(total, position, nodes.len());
        let cpus = cpus_on_node(run, position, nodes.len()) as u32;
        let mut gpus = part_of(tres::gpus(&resources).into()).min(GPUS_PER_NODE_MAX);
        let mut gpu_share = None;
        if let shards @ 1.. = part_of(tres::count(&resources, "gres/shard").into())
            && let Some(&shards_per_gpu) = known.gpu_shards.get(node.as_str())
        {
            gpus = 1;
            gpu_share = Some(GpuShare {
                shards: shards.min(shards_per_gpu.into()) as u32,
                shards_per_gpu,
                memory_mib: None,
            });
        }
        shares.push(NodeShare {
            gpu_share,
            node: NodeName::from(node.as_str()),
            tasks: cpus,
            cpus,
            memory_mib: part_of(memory_mib.unwrap_or(0)),
            gpus: (0..gpus as u32).collect(),
            scratch_mib: 0,
            idle_cpus: 0,
            tasks_max: None,
            gres: Default::default(),
        });
    }
    if shares.is_empty() {
        return None;
    }

    let length_ms = run.ended.duration_since(started).as_millis() as u64;
    let billing = tres::get(&resources, "billing").and_then(tres::amount);
    let account = row.label(Field::Account);
    Some(Allocation {
        partition: partitions(row).swap_remove(0),
        shares,
        started,
        time_limit_s: time_limit_s(row),
        account: account.filter(|name| known.accounts.contains(name.as_str())),
        billing: billing.unwrap_or(cpus(row) as f64),
        suspended_since: None,
        pull_credit_ms: 0,
        suspended_ms: row
            .duration_ms(Field::Suspended)
            .unwrap_or(0)
            .min(length_ms),
    })
}

/// Returns what follows the dot in a step's id, without the component of a heterogeneous step.
fn step_name(row: &Row) -> String {
    let id = row.text(Field::JobIdRaw);
    id.split(['.', '+']).nth(1).unwrap_or_default().to_owned()
}

fn numbered_step(row: &Row, run: &Run, allocation: &Allocation) -> Option<StepRecord> {
    let number = step_name(row).parse().ok()?;
    let nodes = nodes(row);
    let tasks = row.text(Field::Tasks).parse().unwrap_or(1_u32).max(1);
    let gpus = tres::gpus(&row.text(Field::AllocatedTres));

    let mut layout = Vec::new();
    for (position, node) in nodes.iter().enumerate() {
        let part_of = |total| part(total, position, nodes.len()) as u32;
        // A step's nodes are mostly its job's, in the same order.
        let in_job = match allocation.shares.get(position) {
            Some(share) if *share.node == **node => Some(position as u32),
            _ => allocation.position_of(&node.as_str().into()),
        };
        let Some(in_job) = in_job else { continue };
        let held_gpus = &allocation.shares[in_job as usize].gpus;
        layout.push(StepShare {
            node: in_job,
            tasks: part_of(tasks.into()),
            cpus: part_of(cpus(row)),
            gpus: (!held_gpus.is_empty()).then(|| {
                let count = part_of(gpus.into()) as usize;
                held_gpus.iter().take(count).copied().collect()
            }),
            cpu_slots: Vec::new(),
        });
    }

    // A step whose node failed can stay RUNNING in accounting.
    let mut outcome = row.outcome().unwrap_or_else(Outcome::cancelled);
    outcome.usage = Some(usage(row, nodes.len().max(1)));
    outcome.task_usage = task_usage(row, tasks, &nodes).map(Box::new);
    Some(StepRecord {
        number,
        name: row.label(Field::Name).unwrap_or_default(),
        cpus: cpus(row) as u32,
        layout,
        cpus_per_task: None,
        is_exclusive: false,
        time_limit_s: None,
        suspended_ms: row.duration_ms(Field::Suspended).unwrap_or(0),
        started: row.time(Field::Start).unwrap_or(allocation.started),
        ended: Some(row.time(Field::End).unwrap_or(run.ended)),
        outcome: Some(outcome),
    })
}

fn kib(bytes: &str) -> Option<u64> {
    Some((tres::amount(bytes)? / 1024.0).round() as u64)
}

/// Returns the peak memory of all tasks of a step together.
fn total_memory_kib(row: &Row) -> Option<u64> {
    tres::get(&row.text(Field::TotalUsage), "mem").and_then(kib)
}

/// Returns what a step used. As in turno's own records, the memory is that of one node.
fn usage(row: &Row, nodes: usize) -> Usage {
    let largest_task_kib = kib(&row.text(Field::MaxRss)).unwrap_or(0);
    let per_node_kib = total_memory_kib(row).unwrap_or(0) / nodes as u64;
    Usage {
        user_cpu_ms: row.duration_ms(Field::UserCpu).unwrap_or(0),
        system_cpu_ms: row.duration_ms(Field::SystemCpu).unwrap_or(0),
        peak_memory_kib: per_node_kib.max(largest_task_kib),
        peak_with_steps_kib: 0,
    }
}

/// Returns figures that give Slurm's highest and mean memory for a step with several tasks.
fn task_usage(row: &Row, tasks: u32, nodes: &[String]) -> Option<TaskStats> {
    if !(2..=TASKS_PER_STEP_MAX).contains(&tasks) {
        return None;
    }
    let largest_kib = kib(&row.text(Field::MaxRss))?;
    let others_kib = total_memory_kib(row)?.saturating_sub(largest_kib) / u64::from(tasks - 1);
    let largest_rank = row.text(Field::MaxRssTask).parse().unwrap_or(0_u32);
    let largest_node = row.text(Field::MaxRssNode);
    let node = nodes.iter().position(|node| *node == largest_node);

    let task = |rank| TaskUsage {
        rank,
        node: node.unwrap_or(0) as u32,
        used: Figures {
            peak_memory_kib: Some(if rank == largest_rank {
                largest_kib
            } else {
                others_kib.min(largest_kib)
            }),
            ..Figures::default()
        },
    };
    Some(TaskStats::of((0..tasks).map(task).collect()))
}
