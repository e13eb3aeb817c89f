//! Forks a child into a job's cgroup and namespaces, without the supervisor's descriptors, signal
//! mask or scheduling policy.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::{fs, io};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigHandler, SigSet, Signal};
use nix::unistd;
use nix::unistd::{ForkResult, Pid};
use turno_sys::socket::open_directory;

use super::container::{JoinError, JoinTarget};
use crate::confine::cgroup::{Cgroup, Controller, Version};
use crate::view;

/// Unblocks the signals that the supervisor blocked, and restores those that the worker's parent,
/// such as `nohup`, ignored.
pub fn reset_signals() {
    for signal in Signal::iterator() {
        if ![Signal::SIGPIPE, Signal::SIGSEGV, Signal::SIGBUS].contains(&signal) {
            // SAFETY: the default action is no handler, so no code of ours runs on a signal.
            _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
        }
    }
    _ = SigSet::empty().thread_set_mask();
}

/// Switches this process between `SCHED_OTHER` and `SCHED_BATCH`. Any other policy is an admin's
/// choice, and stays.
///
/// A batch process does not preempt the process that wakes it, so it finds several messages at once
/// instead of interrupting the sender of each. Its share of the CPU is the same.
pub fn schedule_as_batch(is_batch: bool) {
    let (from, to) = if is_batch {
        (libc::SCHED_OTHER, libc::SCHED_BATCH)
    } else {
        (libc::SCHED_BATCH, libc::SCHED_OTHER)
    };
    // SAFETY: the kernel only reads the parameter, which outlives the call.
    unsafe {
        if libc::sched_getscheduler(0) == from {
            libc::sched_setscheduler(0, to, &libc::sched_param { sched_priority: 0 });
        }
    }
}

/// Makes the files this process's standard streams.
pub fn redirect_stdio(input: &File, output: &File, error: &File) -> io::Result<()> {
    unistd::dup2_stdin(input)?;
    unistd::dup2_stdout(output)?;
    unistd::dup2_stderr(error)?;
    Ok(())
}

/// Forks a child directly into a cgroup. On v2, moving a process costs tens of milliseconds, and
/// this costs nothing.
///
/// Returns `None` where it cannot be done: on v1, before Linux 5.7, and under some containers'
/// system call filters.
fn fork_into(cgroup: &Cgroup) -> Option<ForkResult> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    if cgroup.version != Version::V2 {
        return None;
    }
    let directory = open_directory(cgroup.directory(Controller::Memory)?).ok()?;

    // `struct clone_args` of `linux/sched.h`, of which these are the flags, the exit signal and the
    // cgroup.
    let mut request = [0u64; 11];
    request[0] = CLONE_INTO_CGROUP;
    request[4] = libc::SIGCHLD as u64;
    request[10] = directory.as_raw_fd() as u64;
    // SAFETY: with no stack and nothing shared this is a fork, and the supervisor has one thread,
    // so there is no lock for the C library's fork handlers to free.
    match unsafe { libc::syscall(libc::SYS_clone3, &raw const request, size_of_val(&request)) } {
        ..0 => None,
        0 => {
            // Before Linux 6.3 such a child keeps its parent's CPUs. Asking for all gives it the
            // cgroup's.
            let mut all = CpuSet::new();
            for cpu in 0..CpuSet::count() {
                _ = all.set(cpu);
            }
            _ = sched_setaffinity(Pid::from_raw(0), &all);
            Some(ForkResult::Child)
        }
        child => Some(ForkResult::Parent {
            child: Pid::from_raw(child as i32),
        }),
    }
}

/// Lets the kernel kill this process for lack of memory. A service that is exempt from that must
/// not pass the exemption on, or a job at its limit would hang.
fn allow_memory_kill() -> io::Result<()> {
    const SETTING: &str = "/proc/self/oom_score_adj";
    if fs::read(SETTING)?.starts_with(b"-") {
        fs::write(SETTING, "0")?;
    }
    Ok(())
}

/// Runs `work` in a child that keeps none of the supervisor's descriptors but `kept`.
///
/// `work` is told whether the child has joined `target`, and returns the child's exit code. The
/// caller must have only one thread.
pub fn fork(
    target: &JoinTarget,
    kept: &[i32],
    work: impl FnOnce(Result<(), JoinError>) -> u8,
) -> io::Result<Pid> {
    // A contained process is not the child that is forked here, which reports its id on this pipe.
    let pid_pipe = target.is_contained().then(io::pipe).transpose()?;
    let (pid_reader, mut pid_writer) = pid_pipe.unzip();

    let forked_into_cgroup = target.cgroup.as_ref().and_then(fork_into);
    let forked = match forked_into_cgroup {
        Some(forked) => forked,
        // SAFETY: the supervisor has one thread, so the child's copy of every lock is free.
        None => unsafe { unistd::fork() }?,
    };
    if let ForkResult::Parent { child } = forked {
        drop(pid_writer);
        return Ok(match pid_reader {
            Some(reader) => await_replacement(child, reader),
            None => child,
        });
    }

    let child = || {
        let mut joined = target
            .join(forked_into_cgroup.is_some())
            .and_then(|()| Ok(allow_memory_kill()?));
        if let Some(writer) = &mut pid_writer
            && joined.is_ok()
        {
            joined = view::enter::continue_in_pid_namespace(writer).map_err(JoinError::from);
        }
        close_all_but(kept);
        schedule_as_batch(false);
        let null = File::options().read(true).write(true).open("/dev/null");
        let detached = null.and_then(|null| redirect_stdio(&null, &null, &null));
        reset_signals();
        if detached.is_err() || unistd::setsid().is_err() {
            return 1;
        }
        work(joined)
    };
    // A panic must not unwind into the supervisor's own loop.
    let code = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(1);
    exit_now(code)
}

/// Returns the process that has taken the child's place, or the child if that has failed.
fn await_replacement(child: Pid, mut reader: io::PipeReader) -> Pid {
    let mut pid = [0; 4];
    if reader.read_exact(&mut pid).is_err() {
        return child;
    }
    _ = nix::sys::wait::waitpid(child, None);
    Pid::from_raw(i32::from_ne_bytes(pid))
}

/// Ends a forked child.
pub fn exit_now(code: u8) -> ! {
    // SAFETY: `_exit` runs nothing of the parent's on the way out.
    unsafe { libc::_exit(code.into()) }
}

/// Closes every descriptor above standard error, apart from `kept`. Call it only in a forked child.
pub fn close_all_but(kept: &[i32]) {
    let mut kept = kept.to_vec();
    kept.sort_unstable();
    let mut from = 3;
    for until in kept.into_iter().chain([i32::MAX]) {
        // SAFETY: the child ends in `_exit` or `exec`, so the owners of these descriptors never use
        // or drop them.
        if from < until && unsafe { libc::syscall(libc::SYS_close_range, from, until - 1, 0) } != 0
        {
            // There is no `close_range` before Linux 5.9.
            for file in from..until.min(1024) {
                // SAFETY: as above, the owners of these descriptors never use or drop them.
                _ = unsafe { libc::close(file) };
            }
        }
        from = until.saturating_add(1);
    }
}
