//! The broker: a runner's child, which runs as the user outside the sandbox and never runs a guest.
//!
//! It takes each task from the runner's parent, opens the task's streams, and passes them in. It
//! takes paths only from the parent. The runner may have been taken over by its guest, so a request
//! from there gets no more than the guest itself may do.
//!
//! | module | owns |
//! | --- | --- |
//! | `directories` | finding and checking a task's directories |
//! | `sandbox_plan` | what the runner's sandbox holds and hides |
//! | `requests` | answering the runner while its guest runs |

mod directories;
mod requests;
mod sandbox_plan;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use nix::sys::signal::SigSet;
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use turno_model::link::Launch;
use turno_model::outcome::{Ending, Outcome};
use turno_model::spec::Program;
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::{Pipes, Stdio};

use self::directories::{DirectoryFinder, GrantError, TaskDirectories};
use crate::messages::{Grant, GuestOrder, Setup};
use crate::mpi::{PmiConnection, RankInfo};
use crate::runner::RunnerReply;

/// The longest message that is taken from the runner.
const REQUEST_BYTES_MAX: usize = 32 * 1024;

/// Why a guest is not passed to the runner.
#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error("a guest's input and output cannot be in /proc or /sys")]
    KernelStream,
    #[error("a guest's input cannot be a folder; name a file")]
    DirectoryStream,
    #[error(transparent)]
    Grant(#[from] GrantError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// All that a runner's sandbox was made for. Only a guest for which it is the same may follow.
#[derive(PartialEq)]
struct SandboxKey {
    program: Program,
    grant: Grant,
    /// A hash of the node's mounts. Later ones do not appear in a sandbox.
    mount_table: u64,
    is_isolated: bool,
    mpi_library: Option<PathBuf>,
}

impl SandboxKey {
    fn of(launch: &Launch, directories: &TaskDirectories) -> Self {
        Self {
            program: launch.task.program,
            grant: directories.grant.clone(),
            mount_table: directories.mount_table,
            is_isolated: launch.isolates_runner,
            mpi_library: launch.mpi_library.clone(),
        }
    }
}

/// A task as the parent sends it.
struct Work {
    launch: Launch,
    compiled: File,
    pipes: Option<Pipes>,
    pmi: Option<PmiConnection>,
}

struct Broker<'a> {
    parent: FdChannel,
    runner: FdChannel,
    identity: &'a UnixIdentity,
    finder: DirectoryFinder,
    /// `None` until the runner has been set up.
    sandbox: Option<SandboxKey>,
}

/// Runs the broker until the parent closes its socket, or the runner dies.
pub fn main(parent: FdChannel, runner: UnixStream, identity: &UnixIdentity) -> anyhow::Result<()> {
    // A signal that is sent to all of a step's processes is meant for its guests.
    SigSet::all().thread_block()?;
    nix::sys::prctl::set_name(c"turno-broker")?;
    identity.assume()?;
    parent.send(&RunnerReply::Broker(std::process::id() as i32), &[])?;

    let mut broker = Broker {
        parent,
        runner: FdChannel::new(runner, Decoder::with_limit(REQUEST_BYTES_MAX)),
        identity,
        finder: DirectoryFinder::default(),
        sandbox: None,
    };
    while let Ok(work) = receive_work(&mut broker.parent) {
        // If the runner has died, its parent learns how from its exit status.
        let Ok(reply) = broker.serve(work) else {
            break;
        };
        // An idle broker must not keep a user's filesystem busy.
        std::env::set_current_dir("/")?;
        broker.parent.send(&reply, &[])?;
    }
    Ok(())
}

impl Broker<'_> {
    /// Has the runner run one guest, and returns the last message for the parent.
    fn serve(&mut self, mut work: Work) -> io::Result<RunnerReply> {
        let pipes = work.pipes.take();
        let pmi = work.pmi.take();
        let launch = &work.launch;
        let homes = self.identity.homes(&launch.environment);

        // This comes before the streams are opened, which must happen only once.
        let mut known = None;
        if let Some(sandbox) = &self.sandbox {
            match self.finder.find(launch, &homes) {
                Ok(found) if SandboxKey::of(launch, &found) == *sandbox => known = Some(found),
                _ => return Ok(RunnerReply::NeedsNewRunner),
            }
        }

        let report_opened = |inode| _ = self.parent.send(&RunnerReply::Opened(inode), &[]);
        let stdio = match Stdio::open(&launch.task, &homes, pipes, report_opened) {
            Ok(stdio) => stdio,
            Err(cause) => return Ok(RunnerReply::Done(not_started(&cause))),
        };

        let prepared = check_streams(&stdio).and_then(|()| match known {
            Some(directories) => Ok(directories),
            None => self.set_up_runner(&work, &homes),
        });
        let outcome = match prepared {
            Ok(directories) => self.run_guest(launch, &stdio, pmi, &directories)?,
            Err(cause) => not_started(&cause),
        };
        if let Some(cause) = &outcome.cause {
            stdio.report_failure(&launch.task, cause);
        }
        Ok(RunnerReply::Done(outcome))
    }

    /// Finds the first guest's directories, and has the runner build its sandbox from them.
    fn set_up_runner(
        &mut self,
        work: &Work,
        homes: &[&Path],
    ) -> Result<TaskDirectories, StartError> {
        let launch = &work.launch;
        let directories = self.finder.find(launch, homes)?;
        let mut setup = Setup {
            grant: directories.grant.clone(),
            sandbox: None,
            mpi_library: launch.mpi_library.clone(),
        };
        if launch.isolates_runner {
            let plan = sandbox_plan::plan(launch, homes, &directories, &work.compiled)?;
            setup.sandbox = Some(plan);
        }
        self.runner.send(&setup, &[work.compiled.as_fd()])?;
        self.sandbox = Some(SandboxKey::of(launch, &directories));
        Ok(directories)
    }

    /// Passes a guest to the runner, and serves the runner until the guest has ended.
    fn run_guest(
        &mut self,
        launch: &Launch,
        stdio: &Stdio,
        pmi: Option<PmiConnection>,
        directories: &TaskDirectories,
    ) -> io::Result<Outcome> {
        let order = GuestOrder {
            argv: launch.task.argv.clone(),
            environment: launch.environment.clone(),
            umask: launch.task.umask,
            memory_mib: launch.memory_mib,
            output_mib: launch.limits.guest_output_mib,
            files_mib: launch.limits.guest_files_mib,
            rank_info: pmi.as_ref().map(|pmi| pmi.rank_info),
        };
        let mut files = vec![
            stdio.input.as_fd(),
            stdio.output.as_fd(),
            stdio.error.as_fd(),
        ];
        files.extend(pmi.as_ref().map(|pmi| pmi.socket.as_fd()));
        self.runner.send(&order, &files)?;
        // The launcher must see the socket close when the rank closes it.
        drop(pmi);

        let (outcome, is_last) = requests::answer_until_done(&mut self.runner, directories)?;
        if is_last {
            self.parent.send(&RunnerReply::Spent, &[])?;
        }
        Ok(outcome)
    }
}

fn receive_work(parent: &mut FdChannel) -> io::Result<Work> {
    let launch: Launch = parent.receive()?;
    let compiled = parent.take_file()?.into();

    let mut pipes = None;
    if launch.task.streams.attached {
        let input = parent.take_file()?;
        let output = parent.take_file()?;
        let error = parent.take_file()?;
        pipes = Some([input, output, error]);
    }

    let mut pmi = None;
    if launch.ranks.is_some()
        && let Some(rank_info) = parent.receive::<Option<RankInfo>>()?
    {
        let socket = parent.take_file()?;
        pmi = Some(PmiConnection { rank_info, socket });
    }
    Ok(Work {
        launch,
        compiled,
        pipes,
        pmi,
    })
}

/// Fails if one of a guest's standard streams is a file in `/proc` or `/sys`, or a directory.
fn check_streams(stdio: &Stdio) -> Result<(), StartError> {
    for file in [&stdio.input, &stdio.output, &stdio.error] {
        let fs_type = fstatfs(file).map_err(io::Error::from)?.filesystem_type();
        if fs_type == PROC_SUPER_MAGIC || fs_type == SYSFS_MAGIC {
            return Err(StartError::KernelStream);
        }
    }
    // From a directory that was opened outside the sandbox, `..` leads anywhere.
    if stdio.input.metadata()?.is_dir() {
        return Err(StartError::DirectoryStream);
    }
    Ok(())
}

fn not_started(cause: &dyn std::error::Error) -> Outcome {
    Outcome::failed(Ending::NotStarted, error_chain(cause))
}
