//! Starts a run's process in its container: a native program, a guest's runner, a launcher, or
//! none.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::unistd::Pid;
use turno_model::bytes::ByteString;
use turno_model::ids::StepId;
use turno_model::link::Launch;
use turno_model::spec::{Mount, Program, Streams};
use turno_model::stream::ToSrun;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::Pipes;

use super::process::Process;
use super::scratch_paths;
use crate::confine::{ConfinementPlan, memory_limit};
use crate::helpers::Role;
use crate::mpi::pmix;
use crate::node::module_cache;
use crate::supervisor::container::{JobContainer, JoinTarget, RunCgroup};
use crate::supervisor::fork::fork;
use crate::supervisor::messages::Assignment;
use crate::supervisor::native;
use crate::supervisor::native::StartOptions;
use crate::supervisor::relay::Relay;
use crate::supervisor::runner::Runner;
use crate::supervisor::spawn_error::SpawnError;
use crate::supervisor::state::{Guest, SupervisorState};
use crate::view;

/// A run's process, just after its start.
pub struct Spawned {
    pub relay: Option<Relay>,
    pub pid: Option<Pid>,
    pub process: Process,
    pub cgroup: Option<RunCgroup>,
}

/// Creates the run's cgroup and pipes, completes its launch, and starts its process.
pub fn spawn(
    assignment: &mut Assignment,
    container: &JobContainer,
    state: &mut SupervisorState,
) -> Result<Spawned, SpawnError> {
    let is_guest = assignment.module.is_some();
    let module = open_module(assignment);
    let launch = &mut assignment.launch;
    let is_step = launch.run.step != StepId::Main;

    let streams = if launch.task.streams.attached {
        let has_launcher = launch.ranks.is_some() && (!is_guest || module.is_some());
        Some(Relay::new(&assignment.owner, has_launcher)?)
    } else {
        None
    };
    let (mut relay, pipes) = streams.unzip();
    let step_limit_mib = is_step.then(|| memory_limit::for_request(launch.memory_mib, is_guest));
    let (mut cgroup, target) = container.create_run_cgroup(launch.run.step, step_limit_mib)?;

    // A module that cannot run is started like a native program, which writes the cause to the
    // run's output.
    if is_guest && module.is_none() {
        drop_ranks(launch);
    }
    add_job_resources(launch, &container.plan, module.is_some());
    if module.is_none() || launch.ranks.is_some() {
        state.kill_runner();
    }
    if let Some(built) = target.view
        && launch.task.program != Program::Nothing
    {
        view::variables::apply(assignment, built, &container.plan.view);
    }
    let launch = &assignment.launch;

    let (pid, process) = if launch.task.program == Program::Nothing {
        if let Some(relay) = &mut relay {
            relay.push(&ToSrun::Granted(launch.environment.clone()));
        }
        (None, Process::None)
    } else if launch.ranks.is_some() {
        let (pid, process) = spawn_launcher(assignment, &target, module.as_ref(), pipes.as_ref())?;
        (Some(pid), process)
    } else if let Some(module) = &module {
        let guest = Guest {
            launch,
            module,
            pipes: pipes.as_ref(),
            identity: &assignment.owner,
        };
        let runner = state.start_guest(&guest, container, target)?;
        cgroup = cgroup.or_else(|| cgroup_of_runner(runner));
        let process = Process::Guest {
            is_last: false,
            usage_before: runner.usage,
        };
        (Some(runner.pid), process)
    } else {
        let (pid, process) = spawn_native(assignment, &state.script, target, pipes)?;
        (Some(pid), process)
    };
    Ok(Spawned {
        relay,
        pid,
        process,
        cgroup,
    })
}

/// Opens a guest's compiled module. If that fails, the cause replaces the path in `assignment`.
fn open_module(assignment: &mut Assignment) -> Option<File> {
    let Some(Ok(path)) = &assignment.module else {
        return None;
    };
    match module_cache::open_compiled(path) {
        Ok(module) => Some(module),
        Err(cause) => {
            assignment.module = Some(Err(cause));
            None
        }
    }
}

/// Makes a launch with several tasks into one that runs a single attached process.
fn drop_ranks(launch: &mut Launch) {
    if launch.ranks.take().is_some() {
        launch.task.streams = Streams {
            attached: true,
            ..Streams::default()
        };
    }
}

/// Tells the program where the job's CPUs, scratch directory and GPUs are.
fn add_job_resources(launch: &mut Launch, plan: &ConfinementPlan, runs_module: bool) {
    if let Some(ranks) = &mut launch.ranks {
        ranks.cpus.pinned.clone_from(&plan.limits.cpus);
    }
    if runs_module {
        mount_scratch_for_guest(launch, plan);
    } else if launch.task.program != Program::Nothing {
        let is_step = launch.run.step != StepId::Main;
        if is_step && let Some(directory) = plan.scratch_path() {
            scratch_paths::localize(launch, &directory);
        }
        plan.add_variables(&mut launch.environment, is_step, launch.gpus.as_deref());
    }
}

/// Gives a guest the job's scratch directory as `/tmp`, if the job asked for `--tmp` and has
/// mounted nothing else there.
fn mount_scratch_for_guest(launch: &mut Launch, plan: &ConfinementPlan) {
    let is_free = launch.task.mounts.iter().all(|mount| mount.guest != "/tmp");
    if plan.asked_for_scratch
        && is_free
        && let Some(directory) = plan.scratch_path()
    {
        launch.environment.push("TMPDIR", b"/tmp");
        launch.task.mounts.push(Mount {
            host: ByteString::from_os(directory),
            guest: "/tmp".to_owned(),
            read_only: false,
        });
    }
}

/// Returns the cgroup that a runner keeps from job to job, if it has one.
pub fn cgroup_of_runner(runner: &Runner) -> Option<RunCgroup> {
    let cgroup = runner.reusable.as_ref()?.cgroup.clone()?;
    Some(RunCgroup::new(cgroup, None))
}

fn spawn_launcher(
    assignment: &Assignment,
    target: &JoinTarget,
    module: Option<&File>,
    pipes: Option<&Pipes>,
) -> Result<(Pid, Process), SpawnError> {
    let owner = &assignment.owner;
    let launcher = match target.view {
        None => Runner::spawn(Role::Launcher, owner, target, None)?,
        // A contained job must not be served by any process outside its sandbox.
        Some(built) if built.view.is_contained => Runner::fork_launcher(owner, target, None)?,
        Some(_) => Runner::fork_launcher(owner, target, Some(spawn_pmix(owner, target)?))?,
    };
    // A launcher that has died at once says why on its socket.
    _ = launcher.send_work(assignment, module, pipes);
    let process = Process::Tasks {
        launcher: launcher.channel,
        reported: None,
        are_guests: assignment.module.is_some(),
        has_own_pids: target.is_contained(),
    };
    Ok((launcher.pid, process))
}

/// Starts a PMIx helper outside an image, where the node's library is. Returns the socket to it.
fn spawn_pmix(owner: &UnixIdentity, target: &JoinTarget) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let outside = JoinTarget {
        cgroup: target.cgroup.clone(),
        namespaces: target.namespaces,
        view: None,
    };
    // If this fails, the launcher finds the socket closed.
    fork(&outside, &[theirs.as_raw_fd()], |joined| {
        if joined.is_ok() && owner.assume().is_ok() {
            _ = pmix::helper_command(theirs).exec();
        }
        1
    })?;
    Ok(ours)
}

fn spawn_native(
    assignment: &Assignment,
    script: &Path,
    target: JoinTarget,
    pipes: Option<Pipes>,
) -> Result<(Pid, Process), SpawnError> {
    _ = std::fs::remove_file(script);
    let options = StartOptions {
        target,
        inherited: None,
        has_terminal: false,
        reports_opening: true,
    };
    let (pid, status_pipe) = native::start(assignment, &assignment.owner, script, pipes, &options)?;
    let process = Process::Native {
        status_pipe: Some(status_pipe),
        status: Vec::new(),
    };
    Ok((pid, process))
}
