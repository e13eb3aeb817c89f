//! Builds the views of a job that the API, mail and webhooks show.

use jiff::Timestamp;
use turno_model::config::Config;
use turno_model::health::GpuUse;
use turno_model::ids::StepId;
use turno_model::image::ImagePull;
use turno_model::job::{Allocation, Ended, Job, Reason};
use turno_model::outcome::Usage;
use turno_model::spec::Program;
use turno_model::summary::JobSummary;
use turno_model::view::{ArrayView, EarlierRun, JobDetails, JobView, Runtime};
use turno_policy::{Caller, PolicySnapshot, may};
use turno_sched::PendingStatus;
use turno_slurm::{pattern, time};

/// Returns the job as `caller` may see it. `pending` is its status in the queue, if it waits.
pub fn view_for(
    caller: &Caller,
    job: &Job,
    pending: Option<PendingStatus>,
    config: &Config,
    snapshot: &PolicySnapshot,
) -> JobView {
    let has_details = may(caller, snapshot.read_job(caller, &job.spec));
    let billing = &snapshot.scheduling.billing;
    JobView {
        billing_requested: billing.of_request(&job.spec.request),
        ..job_view(job, pending, has_details, config)
    }
}

/// Returns the job as its owner sees it.
pub fn owner_view(job: &Job, config: &Config) -> JobView {
    job_view(job, None, true, config)
}

/// Returns the view of a job. Only with `has_details` does it show arguments, paths and causes.
pub fn job_view(
    job: &Job,
    pending: Option<PendingStatus>,
    has_details: bool,
    config: &Config,
) -> JobView {
    let spec = &job.spec;
    let allocation = job.allocation();
    let ended = job.ended();
    let outcome = ended.map(|ended| &ended.outcome);
    let (steps, steps_usage, steps_status) = step_totals(job);
    let reason = pending.as_ref().map(|pending| pending.reason);
    let (priorities, estimate, dependency) = match pending {
        Some(pending) => (pending.priorities, pending.estimate, pending.dependency),
        None => Default::default(),
    };

    JobView {
        id: job.id,
        name: spec.name.clone(),
        user: spec.owner.name.clone(),
        uid: spec.owner.uid,
        state: job.state_name(),
        reason: reason.or(reason_of_run(job)),
        output_fault: outcome.and_then(|outcome| outcome.output_fault),
        ending: outcome.map(|outcome| outcome.ending),
        exit_code: outcome.map(|outcome| outcome.exit_code),
        signal: signal(job),
        cancelled_by: job.status.cancelled_by.clone(),
        account: job.account().cloned(),
        array: array(job),
        request: (*spec.request).clone(),
        partition: allocation.map(|allocation| allocation.partition.clone()),
        shares: allocation
            .map(|allocation| allocation.shares.clone())
            .unwrap_or_default(),
        time_limit_s: time_limit_s(job, config),
        elapsed_s: elapsed_s(job),
        suspended_s: suspended_s(job),
        pull_credit_s: allocation.map_or(0, |allocation| allocation.pull_credit_ms / 1000),
        suspended_since: job
            .running()
            .and_then(|running| running.allocation.suspended_since),
        submitted: spec.submitted,
        begin: spec.begin,
        started: allocation.map(|allocation| allocation.started),
        ended: ended.map(|ended| ended.at),
        eligible: eligible_since(job),
        dependency,
        nice: spec.nice,
        qos: spec.qos.clone(),
        reservation: spec.reservation.clone(),
        priorities,
        estimate,
        billing: allocation.map_or(0.0, |allocation| allocation.billing),
        billing_requested: 0.0,
        usage: outcome.and_then(|outcome| outcome.usage),
        task_usage: outcome.and_then(|outcome| outcome.task_usage.clone()),
        gpu_use: gpu_use(job),
        steps,
        steps_usage,
        steps_status,
        allocation_only: spec.task.program == Program::Nothing,
        attached: spec.task.streams.attached,
        earlier_runs: earlier_runs(job, has_details),
        requeue: spec.requeue,
        restarts: job.restarts(),
        runtime: runtime(job),
        contained: spec.task.is_contained(),
        app: spec.app.as_ref().map(|app| app.name.clone()),
        details: has_details.then(|| details(job)),
    }
}

/// Returns the short form of a live job. Everyone may see all of it.
pub fn job_summary(
    job: &Job,
    pending: Option<PendingStatus>,
    config: &Config,
    now: Timestamp,
) -> JobSummary {
    let spec = &job.spec;
    let allocation = job.allocation();
    JobSummary {
        id: job.id,
        name: spec.name.clone(),
        user: spec.owner.name.clone(),
        state: job.state_name(),
        reason: pending
            .as_ref()
            .map(|pending| pending.reason)
            .or(reason_of_run(job)),
        array: array(job).map(Box::new),
        partition: job.partitions().join(","),
        node_count: allocation.map_or_else(
            || spec.request.nodes_min(),
            |allocation| allocation.shares.len() as u32,
        ),
        nodes: job.nodes().cloned().collect(),
        priority: pending.and_then(|pending| {
            pending
                .priorities
                .iter()
                .map(|priority| priority.total)
                .max()
        }),
        elapsed_s: allocation.map_or(0, |allocation| {
            time::seconds_between(allocation.counted_from(now), now)
        }),
        time_limit_s: time_limit_s(job, config),
    }
}

/// Returns how many steps the job has started, what they have used, and their highest status.
fn step_totals(job: &Job) -> (u32, Usage, u16) {
    if let Some(running) = job.running() {
        return (
            running.steps_started,
            running.steps_usage,
            running.steps_status,
        );
    }
    match job.ended() {
        Some(ended) => (ended.steps, ended.steps_usage, ended.steps_status),
        None => Default::default(),
    }
}

fn elapsed_s(job: &Job) -> u64 {
    let Some(allocation) = job.allocation() else {
        return 0;
    };
    let until = job.ended().map_or_else(Timestamp::now, |ended| ended.at);
    time::seconds_between(allocation.counted_from(until), until)
}

fn suspended_s(job: &Job) -> u64 {
    let Some(allocation) = job.allocation() else {
        return 0;
    };
    let counted_from = allocation.counted_from(Timestamp::now());
    time::seconds_between(allocation.started, counted_from)
}

/// Returns since when the job could start, or `None` while a hold or a dependency keeps it back.
fn eligible_since(job: &Job) -> Option<Timestamp> {
    let is_blocked = job.status.hold.is_some() || job.unmet_dependency().is_some();
    if is_blocked && job.allocation().is_none() {
        return None;
    }
    Some(job.eligible_since())
}

/// Returns the signal that ended the job, if one did.
fn signal(job: &Job) -> Option<u8> {
    let signal = job.ended()?.outcome.signal;
    (signal != 0).then_some(signal)
}

fn gpu_use(job: &Job) -> Option<Box<GpuUse>> {
    match job.ended() {
        Some(ended) => ended.outcome.gpu_use.clone(),
        None => job.running()?.gpu_use(),
    }
}

fn runtime(job: &Job) -> Runtime {
    if job.spec.task.is_wasi_program() {
        Runtime::Wasi
    } else {
        Runtime::Native
    }
}

fn reason_of_run(job: &Job) -> Option<Reason> {
    job.has_silent_node().then_some(Reason::NodeDown)
}

fn array(job: &Job) -> Option<ArrayView> {
    let running_max = job.spec.array.as_ref()?.running_max;
    Some(ArrayView {
        id: job.spec.id,
        tasks: job.status.tasks.clone()?,
        running_max,
    })
}

fn time_limit_s(job: &Job, config: &Config) -> Option<u64> {
    if let Some(allocation) = job.allocation() {
        return allocation.time_limit_s;
    }
    let request = &job.spec.request;
    let asked = config
        .partitions
        .iter()
        .find(|partition| request.partitions.first() == Some(&partition.name));
    turno_sched::time_limit_in(asked?, request)
}

fn earlier_runs(job: &Job, has_details: bool) -> Vec<EarlierRun> {
    let runs = job.status.earlier_runs.iter().zip(0..);
    runs.filter_map(|(ended, run)| earlier_run(ended, run, has_details))
        .collect()
}

fn earlier_run(ended: &Ended, run: u32, has_details: bool) -> Option<EarlierRun> {
    if ended.never_began {
        return None;
    }
    let Allocation {
        partition,
        shares,
        started,
        suspended_ms,
        ..
    } = ended.allocation.clone()?;
    let cause = if has_details {
        ended.outcome.cause.clone()
    } else {
        None
    };
    Some(EarlierRun {
        run,
        usage: ended.outcome.usage,
        steps_usage: ended.steps_usage,
        state: ended.outcome.state_name(),
        partition,
        shares,
        started,
        ended: ended.at,
        suspended_s: suspended_ms / 1000,
        cause,
    })
}

fn image_pulls(job: &Job) -> Vec<ImagePull> {
    const LISTED_MAX: usize = 16;
    let Some(running) = job.running() else {
        return Vec::new();
    };
    let mut pulls = running.pulls.clone();
    pulls.sort_by(|a, b| (&a.node, a.step).cmp(&(&b.node, b.step)));
    pulls.truncate(LISTED_MAX);
    pulls
}

fn details(job: &Job) -> JobDetails {
    let spec = &job.spec;
    let task = &job.spec.task;
    let streams = pattern::resolve(task, job, StepId::Main);
    let view = task.view.as_deref();
    JobDetails {
        argv: task.argv.clone().into(),
        builds_sources: task.builds_sources,
        chdir: task.chdir.clone(),
        submit_host: (*spec.submit_host).clone(),
        error: streams.error_file().cloned(),
        input: streams.input,
        output: streams.output,
        index_widths: pattern::index_widths(job),
        mounts: task.all_mounts().to_vec(),
        container_image: task.image().map(str::to_owned),
        container_workdir: view.and_then(|view| view.workdir.clone()),
        container_mount_home: view.is_some_and(|view| view.mounts_home),
        images: job.status.images.clone(),
        image_pulls: image_pulls(job),
        comment: spec.comment.clone(),
        submit_line: spec.submit_line.as_deref().cloned(),
        mail_on: spec.mail_on.clone(),
        mail_to: spec.mail_to.clone(),
        cause: job.ended().and_then(|ended| ended.outcome.cause.clone()),
    }
}
