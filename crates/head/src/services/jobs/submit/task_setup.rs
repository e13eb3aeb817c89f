//! Checks the options of a step that concern its single tasks, and fills in those of its job.

use turno_model::binding::{CpuBind, GpuBind};
use turno_model::bytes::ByteString;
use turno_model::limits::RANK_RANGES_MAX;
use turno_model::problem::Problem;
use turno_model::request::GpusPer;
use turno_model::spec::{Program, Spec, Task};
use turno_model::submission::Submission;
use turno_model::task_setup::{RankProgram, TaskSetup, X11Forwarding};

use super::task;
use crate::problems::refuse;

/// Returns the setup of a step that runs `task` in a job.
pub fn checked(step: &Submission, task: &Task, job: &Spec) -> Result<TaskSetup, Problem> {
    let mut setup = step.task_setup();
    setup.prolog = task::path("--task-prolog", setup.prolog)?.filter(is_program);
    setup.epilog = task::path("--task-epilog", setup.epilog)?.filter(is_program);
    check_programs(&setup.programs)?;
    if let Some(x11) = &setup.x11
        && x11.cookie.len() != X11Forwarding::COOKIE_BYTES
    {
        let bytes = X11Forwarding::COOKIE_BYTES;
        return refuse(format!("x11.cookie must have {bytes} bytes"));
    }
    if setup.is_native_only() && (task.sandboxed || task.program != Program::Command) {
        return refuse(
            "--multi-prog, --task-prolog, --task-epilog and --x11 work only with native programs, \
             and this step runs in the WASI sandbox",
        );
    }

    // A client of a display can read its other windows, and type into them.
    if setup.x11.is_some() && task.is_contained() {
        return refuse("--x11 would give a contained job your whole display; leave it out");
    }

    let defaults = job.step_defaults.as_deref().cloned().unwrap_or_default();
    let request = &job.request;
    // The daemons of `mpirun` pass their GPUs on to all ranks of their node.
    if step.external_launcher != Some(true) {
        let asked = setup.gpu_bind.or(defaults.gpu_bind);
        setup.gpu_bind = asked.or_else(|| implied_gpu_bind(step, job));
    }
    setup.socket_order = step
        .socket_order
        .or(defaults.socket_order)
        .unwrap_or_default();
    if step.threads_per_core.is_none() {
        setup.threads_per_core = request.threads_per_core;
    }
    if setup.cpu_bind.is_none() && step.external_launcher != Some(true) && step.terminal.is_none() {
        setup.cpu_bind = implied_cpu_bind(step, job);
    }
    Ok(setup)
}

/// Returns the binding that `--ntasks-per-gpu` implies, or the job's `--gpus-per-task` for a step that
/// counts its GPUs in another way.
fn implied_gpu_bind(step: &Submission, job: &Spec) -> Option<GpuBind> {
    if let Some(tasks @ 1..) = step.tasks_per_gpu.or(job.request.tasks_per_gpu) {
        return Some(GpuBind::single(tasks));
    }
    let of_job = job.request.gpus.as_ref()?;
    let counts_otherwise = step.gpus_in_all.is_some() || step.gpus_per_node.is_some();
    (of_job.per == GpusPer::Task && counts_otherwise && step.gpus_per_task.is_none())
        .then(|| GpuBind::per_task(of_job.count))
}

/// Returns the binding that `--ntasks-per-core` or `--ntasks-per-socket` implies.
fn implied_cpu_bind(step: &Submission, job: &Spec) -> Option<CpuBind> {
    let target = if step.tasks_per_core.or(job.request.tasks_per_core).is_some() {
        "cores"
    } else if step
        .tasks_per_socket
        .or(job.request.tasks_per_socket)
        .is_some()
    {
        "sockets"
    } else {
        return None;
    };
    target.parse().ok()
}

/// Returns false for `none`, which turns off a prolog that a variable has set.
fn is_program(path: &ByteString) -> bool {
    **path != *b"none"
}

fn check_programs(programs: &[RankProgram]) -> Result<(), Problem> {
    let ranges: usize = programs
        .iter()
        .map(|program| program.ranks.len().max(1))
        .sum();
    if ranges > RANK_RANGES_MAX {
        return refuse(format!(
            "a --multi-prog file has at most {RANK_RANGES_MAX} ranges of tasks; join neighbouring \
             ones, and use %t"
        ));
    }
    if programs.iter().any(|program| program.command.is_empty()) {
        return refuse("each entry of \"programs\" needs a command");
    }
    let words = programs.iter().flat_map(|program| &program.command);
    task::check_arguments(&words.cloned().collect::<Vec<_>>())
}

/// Returns the commands that the step runs besides its own, for the policy to check.
pub fn other_commands(setup: &TaskSetup) -> Vec<Vec<ByteString>> {
    let scripts = setup.prolog.iter().chain(&setup.epilog);
    let programs = setup.programs.iter().map(|program| program.command.clone());
    programs
        .chain(scripts.map(|path| vec![path.clone()]))
        .collect()
}
