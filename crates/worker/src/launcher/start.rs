//! Gives each of a step's tasks on this node its variables, files and MPI server, and starts it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::ids::StepId;
use turno_model::link::{Launch, Ranks};
use turno_model::spec::{OpenMode, Streams};
use turno_model::step::Mpi;
use turno_model::text::error_chain;
use turno_slurm::{pattern, variables};
use turno_sys::files::{Access, TaskFiles};
use turno_sys::identity::UnixIdentity;
use turno_sys::program;

use super::binding::Bindings;
use super::task::{TaskProcess, TaskStreams};
use super::x11::X11Display;
use crate::mpi::pmix::{PmixError, PmixServer};
use crate::supervisor::messages::Assignment;
use crate::supervisor::spawn_error::SpawnError;

/// Why an Open MPI program cannot be started.
#[derive(Debug, thiserror::Error)]
pub enum MpiError {
    #[error("the program uses Open MPI, which needs PMIx; leave out --mpi")]
    PmixDisabled,
    #[error(
        "Open MPI needs PMIx, and on {host} {}; use mpirun, or ask an admin to install libpmix",
        error_chain(cause)
    )]
    PmixUnavailable { host: String, cause: PmixError },
}

/// Returns the name of the step's MPI world.
pub fn world_name(launch: &Launch) -> String {
    let step = match launch.run.step {
        StepId::Numbered(number) => number,
        StepId::Main => 0,
    };
    format!("turno.{}.{}.{step}", launch.run.job, launch.run.attempt)
}

fn uses_open_mpi(
    Launch {
        task, environment, ..
    }: &Launch,
) -> bool {
    program::uses_open_mpi(
        task.argv[0].path(),
        environment.get("PATH").unwrap_or_default(),
        task.chdir.path(),
    )
}

/// Returns the job's scratch directory on this node.
fn scratch(launch: &Launch) -> &Path {
    let path = launch.environment.get("SLURM_TMPDIR").unwrap_or(b"/tmp");
    Path::new(OsStr::from_bytes(path))
}

/// Opens an X11 display, if the step wants one on this node.
pub fn x11_display(launch: &Launch, ranks: &Ranks) -> std::io::Result<Option<X11Display>> {
    match &ranks.setup.x11 {
        Some(x11) if x11.nodes.includes(ranks.node_index, ranks.hosts.len()) => {
            X11Display::open(x11, scratch(launch)).map(Some)
        }
        _ => Ok(None),
    }
}

/// Starts a PMIx server if the step may need one. Returns it with each task's variables for it.
pub fn pmix_server(
    launch: &Launch,
    ranks: &Ranks,
    helper: Option<UnixStream>,
) -> Result<(Option<PmixServer>, Vec<Environment>), MpiError> {
    let scratch = scratch(launch);
    let cause = match ranks.io.mpi {
        Mpi::None => return Ok((None, Vec::new())),
        Mpi::Pmi if uses_open_mpi(launch) => {
            return Err(MpiError::PmixDisabled);
        }
        Mpi::Pmi => return Ok((None, Vec::new())),
        // A lone shell may well start a launcher of its own.
        Mpi::Any if ranks.size() == 1 => return Ok((None, Vec::new())),
        Mpi::Any | Mpi::Pmix => {
            match PmixServer::start(&world_name(launch), ranks, scratch, helper) {
                Ok((server, variables)) => return Ok((Some(server), variables)),
                Err(cause) => cause,
            }
        }
    };
    if ranks.io.mpi == Mpi::Pmix || uses_open_mpi(launch) {
        let host = ranks.hosts[ranks.node_index].to_string();
        return Err(MpiError::PmixUnavailable { host, cause });
    }

    // An Open MPI program that was not recognised must fail, or each rank would run alone.
    let mut disable_pmix = Environment::default();
    for name in ["OMPI_MCA_pmix", "OMPI_MCA_pml"] {
        disable_pmix.push(name, variables::NO_PMIX.as_bytes());
    }
    Ok((
        None,
        vec![disable_pmix; ranks.counts[ranks.node_index] as usize],
    ))
}

/// Returns the step's streams with the file names of one task.
fn streams_of(launch: &Launch, rank: u32) -> Streams {
    let streams = &launch.task.streams;
    let for_rank =
        |path: &Option<ByteString>| path.as_ref().map(|path| pattern::for_task(path, rank));
    Streams {
        input: for_rank(&streams.input),
        output: for_rank(&streams.output),
        error: for_rank(&streams.error),
        append: true,
        ..*streams
    }
}

/// Truncates or moves aside the tasks' output files.
///
/// This is done before any task starts, since several may share a file. Errors are ignored: each
/// task reports it if it cannot open its own.
fn clear_outputs(launch: &Launch, owner: &UnixIdentity, local_ranks: &[u32]) {
    let paths = local_ranks
        .iter()
        .map(|&rank| streams_of(launch, rank))
        .flat_map(|streams| [streams.output, streams.error]);
    let files = TaskFiles::of_task(&launch.task, &owner.homes(&launch.environment));
    for path in paths.flatten().filter(|path| path.path().is_file()) {
        match launch.task.streams.error_mode() {
            OpenMode::Append => {}
            OpenMode::MoveAside => files.move_aside(path.path()),
            OpenMode::Truncate => {
                _ = files.open(
                    path.path(),
                    Access::Append,
                    libc::O_TRUNC | libc::O_NONBLOCK,
                )
            }
        }
    }
}

/// Starts this node's tasks. `mpi_variables` has further variables for each task, or is empty.
pub fn tasks(
    assignment: &Assignment,
    ranks: &Ranks,
    identity: &UnixIdentity,
    module: Option<&File>,
    mpi_variables: &[Environment],
    bindings: &Bindings,
) -> Result<Vec<TaskProcess>, SpawnError> {
    let launch = &assignment.launch;
    let step_io = ranks.io;
    let local_ranks = ranks.by_node().swap_remove(ranks.node_index);
    // PMI is offered beside PMIx too, since without it each of MPICH's ranks would be a world.
    let with_pmi = step_io.mpi == Mpi::Pmi || (step_io.mpi != Mpi::None && ranks.size() > 1);
    let rank_list: Vec<_> = local_ranks.iter().map(ToString::to_string).collect();
    let rank_list = rank_list.join(",");
    clear_outputs(launch, identity, &local_ranks);

    let mut tasks = Vec::new();
    for (local, &rank) in local_ranks.iter().enumerate() {
        let mut assignment = assignment.clone();
        assignment.launch.task.streams = streams_of(launch, rank);

        if let Some(command) = ranks.setup.command_of(rank) {
            assignment.launch.task.argv = command;
        }

        let environment = &mut assignment.launch.environment;
        bindings.describe(local, rank, environment);
        let mut set =
            |name, value: &dyn ToString| environment.push(name, value.to_string().as_bytes());
        set("SLURM_PROCID", &rank);
        set("SLURM_LOCALID", &local);
        set("SLURM_GTIDS", &rank_list);
        if with_pmi {
            set("PMI_RANK", &rank);
            set("PMI_SIZE", &ranks.size());
            set("PMI_JOBID", &world_name(launch));
        }
        if let Some(variables) = mpi_variables.get(local) {
            environment.0.0.extend(variables.0.iter());
        }

        let streams = match step_io.terminal {
            Some(size) if rank == 0 => TaskStreams::Terminal(size),
            Some(_) => TaskStreams::Null,
            None => TaskStreams::Pipes {
                has_input: step_io.input_task.is_none_or(|only| only == rank),
            },
        };
        let start = || TaskProcess::start(rank, assignment, identity, module, streams, with_pmi);
        tasks.push(bindings.on_cpus_of(local, start)??);
    }
    Ok(tasks)
}
