//! The runner: a helper that becomes one user, enters a sandbox, and runs guests one at a time. All
//! its guests have the same program and the same directories.
//!
//! Its standard input is a socket to its parent, which is a supervisor or a step's launcher. The
//! parent first sends a [`UnixIdentity`]. The runner then forks its broker, which stays outside the
//! sandbox and takes the socket over. For each guest the parent sends:
//!
//! 1. a `Launch`, with the compiled module and, if the task is attached, its three pipes;
//! 2. if the task is part of a step, an optional `RankInfo`, with a socket to the PMI server.
//!
//! The broker answers with [`RunnerReply`] messages.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, ForkResult};
use serde::{Deserialize, Serialize};
use turno_model::outcome::{Ending, Outcome};
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::path_guard::{FileId, PathRefusal};
use turno_sys::socket::open_directory;
use turno_sys::stdio::Stdio;

use crate::broker_link::BrokerLink;
use crate::file_limit::{FileLimit, WriteCounter};
use crate::guest::{Executor, Guest};
use crate::limits::OPEN_FILES_MAX;
use crate::messages::{GuestOrder, Setup};
use crate::mpi::{MpiSetup, PmiConnection};
use crate::preopens::Preopener;
use crate::threads::ResidentMemory;
use crate::{broker, isolation};

/// A message from a runner's broker, or from a launcher, to its parent.
#[derive(Serialize, Deserialize)]
pub enum RunnerReply {
    /// The task's directories do not hang, and its output files are open if they can be. This holds
    /// the inode of the error file.
    Opened(Option<u64>),
    /// The runner cannot run another guest after the current one.
    Spent,
    /// The task has ended.
    Done(Outcome),
    /// The process id of the broker, which dies with the runner. This is the first message.
    Broker(i32),
    /// The guest needs another sandbox than this runner has, and nothing has been done for it. A
    /// runner's first guest never gets this answer.
    NeedsNewRunner,
}

impl RunnerReply {
    /// Returns the outcome that a helper sent before it exited, if there is one on its socket.
    pub fn last_outcome(channel: &mut FdChannel) -> Option<Outcome> {
        while let Ok(Some(reply)) = channel.try_receive() {
            if let Self::Done(outcome) = reply {
                return Some(outcome);
            }
        }
        None
    }
}

/// Runs the runner until its parent closes the socket.
pub fn main() -> anyhow::Result<()> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let mut parent = FdChannel::new(socket.into(), Decoder::default());
    let identity: UnixIdentity = parent.receive()?;

    // A guest should reach its own limit on open files first, which has a better message.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let soft_limit = hard_limit.min(2 * OPEN_FILES_MAX as u64);
    setrlimit(Resource::RLIMIT_NOFILE, soft_limit, hard_limit)?;

    let (to_broker, to_runner) = UnixStream::pair()?;
    // SAFETY: this process has one thread, so the child's copy of every lock is free.
    if let ForkResult::Child = unsafe { unistd::fork() }? {
        drop(to_broker);
        return broker::main(parent, to_runner, &identity);
    }

    // Neither the parent's socket nor the worker's log may be reached from the sandbox.
    drop(to_runner);
    drop(parent);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stderr(&null)?;
    drop(null);

    let broker = Arc::new(BrokerLink::new(to_broker)?);
    if let Err(error) = run(&identity, &broker) {
        broker.crash(&format!("{error:#}"));
    }
    Ok(())
}

/// Sets the process up for its first guest, and then serves guests in a thread with a large stack.
fn run(identity: &UnixIdentity, broker: &Arc<BrokerLink>) -> anyhow::Result<()> {
    let (setup, mut files): (Setup, _) = broker.receive()?;
    let compiled = files.pop().context("the compiled module is missing")?;

    let counter = WriteCounter::open();
    let resident = ResidentMemory::open();
    let is_isolated = setup.sandbox.is_some();
    let (descriptors, covers) = match become_user(identity, &setup) {
        Ok(entered) => entered,
        Err(cause) => {
            // The broker listens only once it has sent the guest.
            broker.receive::<GuestOrder>()?;
            broker.report_and_exit(Outcome::failed(Ending::NotStarted, format!("{cause:#}")))
        }
    };
    let file_limit = FileLimit::start(counter, &setup.grant, broker.clone())?;

    let broker = broker.clone();
    let load_and_serve = move || {
        // Wasmtime maps a component only from a path, and this is the only one that leads to it.
        unistd::fchdir(descriptors)?;
        let name = compiled.as_raw_fd().to_string();
        let preopener = Preopener::new(setup.grant, covers, broker.clone());
        let mpi_setup = MpiSetup {
            library_path: setup.mpi_library,
            broker: is_isolated.then(|| broker.clone()),
        };
        let executor = Executor::new(
            Path::new(&name),
            preopener,
            mpi_setup,
            resident,
            is_isolated,
        )?;
        std::env::set_current_dir("/")?;
        drop(compiled);
        serve(executor, &broker, &file_limit)
    };
    let thread = std::thread::Builder::new()
        .stack_size(crate::THREAD_STACK_BYTES)
        .spawn(load_and_serve)?;
    thread
        .join()
        .unwrap_or_else(|_| Err(anyhow!("the runner crashed")))
}

/// Becomes the user, in the sandbox if there is to be one. Returns the process's directory of
/// descriptors, and the mounts that hide protected files.
fn become_user(
    identity: &UnixIdentity,
    setup: &Setup,
) -> anyhow::Result<(OwnedFd, Vec<(FileId, PathRefusal)>)> {
    let Some(plan) = &setup.sandbox else {
        identity.assume()?;
        let descriptors = open_directory(Path::new("/proc/self/fd"))?;
        return Ok((descriptors.into(), Vec::new()));
    };
    let entered = isolation::enter(identity, plan).map_err(|error| {
        let cause = error_chain(&error);
        anyhow!("the node cannot build the guest's process sandbox: {cause}")
    })?;
    let descriptors = entered.descriptors.as_fd().try_clone_to_owned()?;
    Ok((descriptors, entered.covers))
}

/// Runs each guest that the broker sends.
fn serve(
    mut executor: Executor,
    broker: &BrokerLink,
    file_limit: &FileLimit,
) -> anyhow::Result<()> {
    // WASI's timers need a runtime. Without this one, Wasmtime would start a thread for every CPU.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let _runtime_guard = runtime.enter();

    let mut next = Ok(broker.receive::<GuestOrder>()?);
    while let Ok((order, files)) = next {
        umask(Mode::from_bits_truncate(order.umask));
        file_limit.begin(order.files_mib);
        let outcome = executor.run(guest_of(order, files)?);
        file_limit.end();

        // An idle runner must not keep a user's filesystem busy.
        std::env::set_current_dir("/")?;
        if !executor.is_reusable() {
            broker.report_and_exit(outcome);
        }
        broker.report(outcome)?;
        next = broker.receive();
    }
    Ok(())
}

/// Joins an order with the files that came with it.
fn guest_of(order: GuestOrder, files: Vec<OwnedFd>) -> anyhow::Result<Guest> {
    let mut files = files.into_iter();
    let mut next_file = || files.next().context("a guest came without its files");
    let stdio = Stdio {
        input: next_file()?.into(),
        output: next_file()?.into(),
        error: next_file()?.into(),
    };
    let mut pmi = None;
    if let Some(rank_info) = order.rank_info {
        let socket = next_file()?;
        pmi = Some(PmiConnection { rank_info, socket });
    }
    Ok(Guest { order, stdio, pmi })
}
