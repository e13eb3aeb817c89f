//! Takes a forked child of the supervisor into a view.

use std::io::{self, PipeWriter, Write};
use std::os::fd::AsRawFd;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::ForkResult;
use turno_model::spec::Task;
use turno_sys::accounts;
use turno_sys::sandbox::namespaces::{self, Namespace};
use turno_sys::sandbox::{During, NewRoot, Result, privileges, seccomp};

use crate::supervisor::fork::{close_all_but, exit_now};

/// Continues in a new process, which is the second of a new PID namespace. The calling process
/// writes that process's id to `to_supervisor`, and exits.
///
/// Both processes of the namespace are the supervisor's own children. So the supervisor signals
/// and reaps a contained program as it does any other.
pub fn continue_in_pid_namespace(to_supervisor: &mut PipeWriter) -> Result<()> {
    namespaces::create_for_children()?;
    let (started, start_signal) = io::pipe().during("make a pipe")?;
    if let ForkResult::Child = namespaces::fork_sibling().during("start a process")? {
        run_first_process(started);
    }
    if let ForkResult::Parent { child } = namespaces::fork_sibling().during("start a process")? {
        _ = to_supervisor.write_all(&child.as_raw().to_ne_bytes());
        exit_now(0);
    }
    drop(start_signal);

    // Each run has its own processes, and so needs a `/proc` of its own.
    Namespace::Mount.unshare()?;
    NewRoot::replace_proc()?;
    privileges::forbid_regaining()
}

fn run_first_process(started: io::PipeReader) -> ! {
    close_all_but(&[started.as_raw_fd()]);
    _ = prctl::set_name(c"turno-init");
    // This process has a copy of the supervisor's memory, which no job may read.
    let protect = || {
        prctl::set_dumpable(false).during("protect a process")?;
        privileges::drop_all()?;
        prctl::set_pdeathsig(Signal::SIGKILL).during("protect a process")
    };
    if protect().is_ok() {
        namespaces::reap_until_alone(started);
    }
    exit_now(0)
}

/// Takes away what a task in a view must not have. The process must have become the task's owner.
pub fn restrict(task: &Task) -> Result<()> {
    // A launcher's tasks inherit its restrictions.
    if task.view.is_none() || privileges::has_dropped_all() {
        return Ok(());
    }
    if task.is_contained() || !accounts::is_root() {
        privileges::drop_all()?;
    }
    if task.is_contained() {
        seccomp::install()?;
    }
    Ok(())
}
