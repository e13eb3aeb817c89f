//! Reaps, signals and inspects processes.
//!
//! A supervisor or a job setup helper is the subreaper of its descendants, so none of them escapes
//! by outliving its parent or by starting a session of its own.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::{Pid, SysconfVar, sysconf};
use turno_model::outcome::Outcome;
use turno_model::task_usage::Figures;

/// The result of one attempt to reap a child.
pub enum Reaped {
    Process(Pid, Outcome, Box<Figures>),
    /// No child has ended, and some are still running.
    OthersLive,
    NoneLeft,
}

/// Reaps one child without waiting.
///
/// It calls `wait4` directly, since nix's `waitpid` would lose the status of a process that a
/// real-time signal killed.
pub fn reap() -> Reaped {
    let mut raw_status = 0;
    // SAFETY: a rusage is all integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `raw_status` and `usage` are valid places for the kernel to write to.
    match unsafe { libc::wait4(-1, &raw mut raw_status, libc::WNOHANG, &raw mut usage) } {
        pid @ 1.. => {
            let status = ExitStatus::from_raw(raw_status);
            let mut outcome = match status.signal() {
                Some(signal) => Outcome::killed(signal as u8),
                None => Outcome::exited(status.code().unwrap_or(0) as u8),
            };
            let used = turno_sys::usage_of(&usage);
            outcome.usage = Some(used);
            let figures = Figures {
                page_faults: Some(usage.ru_majflt as u64),
                ..used.into()
            };
            Reaped::Process(Pid::from_raw(pid), outcome, Box::new(figures))
        }
        -1 if Errno::last() == Errno::ECHILD => Reaped::NoneLeft,
        _ => Reaped::OthersLive,
    }
}

pub fn signal(process: Pid, number: i32) {
    // SAFETY: kill touches no memory. It fails only if the process has already gone.
    unsafe { libc::kill(process.as_raw(), number) };
}

/// Returns the children of every process on the machine. The first process is a child of 0.
pub fn children_of_all() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok())
        else {
            continue;
        };
        if let Some(parent) = fs::read(entry.path().join("stat"))
            .ok()
            .and_then(|stat| parent_in_stat(&stat))
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// Returns a process's id, and then those of its ancestors.
pub fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    /// This ends the walk even if ids are reused meanwhile.
    const ANCESTORS_MAX: usize = 1024;
    let parent = |pid: &u32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        Some(parent_in_stat(&stat)? as u32)
    };
    std::iter::successors(Some(pid), parent).take(ANCESTORS_MAX)
}

/// Returns whether a signal has stopped the process. One that a debugger holds does not count.
pub fn is_stopped(process: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit_once(") ")
        .is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// Returns this process's descendants, parents before their children.
fn descendants() -> Vec<Pid> {
    let mut children = children_of_all();
    let mut parents = vec![Pid::this().as_raw()];
    let mut found = Vec::new();
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            found.push(Pid::from_raw(child));
            parents.push(child);
        }
    }
    found
}

/// Sends the signals to every descendant. Parents come first, so that none sees a child die and
/// carries on.
pub fn signal_descendants(numbers: &[i32]) {
    for process in descendants() {
        for &number in numbers {
            signal(process, number);
        }
    }
}

/// Stops every descendant, including those that are born meanwhile.
pub fn stop_descendants() {
    const ROUNDS_MAX: usize = 16;
    let mut stopped = HashSet::new();
    for _ in 0..ROUNDS_MAX {
        let mut new = descendants();
        new.retain(|process| stopped.insert(*process));
        if new.is_empty() {
            return;
        }
        for process in new {
            signal(process, libc::SIGSTOP);
        }
    }
}

/// Continues every descendant. Children come first, so that no shell finds its child stopped.
pub fn continue_descendants() {
    for process in descendants().into_iter().rev() {
        signal(process, libc::SIGCONT);
    }
}

/// The system calls that wait for a filesystem. A hung driver keeps a process in others, such as
/// `ioctl`.
#[rustfmt::skip]
const FILE_CALLS: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_openat, SYS_openat2, SYS_close, SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64,
        SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_copy_file_range, SYS_splice, SYS_statx,
        SYS_newfstatat, SYS_fstat, SYS_statfs, SYS_getdents64, SYS_chdir, SYS_execve, SYS_faccessat,
        SYS_faccessat2, SYS_readlinkat, SYS_mkdirat, SYS_unlinkat, SYS_renameat2, SYS_linkat,
        SYS_symlinkat, SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_ftruncate, SYS_fallocate,
        SYS_fchmod, SYS_fchmodat, SYS_fchownat, SYS_utimensat, SYS_flock, SYS_getxattr,
        SYS_lgetxattr,
    ]
};
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_FILE_CALLS: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir,
        SYS_unlink, SYS_rename, SYS_renameat, SYS_link, SYS_symlink, SYS_chmod, SYS_sendfile,
    ]
};
#[cfg(not(target_arch = "x86_64"))]
const OLDER_FILE_CALLS: &[libc::c_long] = &[];

/// Returns whether a thread of some descendant is blocked in a call on a file.
pub fn is_descendant_in_file_call() -> bool {
    let threads_of = |process| {
        fs::read_dir(format!("/proc/{process}/task"))
            .into_iter()
            .flatten()
            .flatten()
    };
    descendants()
        .into_iter()
        .flat_map(threads_of)
        .any(|thread| {
            let line = fs::read_to_string(thread.path().join("syscall")).unwrap_or_default();
            let call = line
                .split(' ')
                .next()
                .and_then(|number| number.parse().ok());
            call.is_some_and(|call| FILE_CALLS.contains(&call) || OLDER_FILE_CALLS.contains(&call))
        })
}

/// Kills and reaps all descendants. It gives up after a few seconds.
pub fn kill_descendants() {
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        match reap() {
            Reaped::Process(..) => {}
            Reaped::OthersLive if Instant::now() < deadline => {
                signal_descendants(&[libc::SIGKILL]);
                std::thread::sleep(Duration::from_millis(2));
            }
            _ => return,
        }
    }
}

/// Parses a field of `/proc/PID/stat`. Fields count from 1, as in proc(5).
///
/// The line is `PID (NAME) STATE PARENT …`, and a process chooses its own name, so the fields are
/// counted from the last parenthesis.
pub fn stat_field<T: std::str::FromStr>(stat: &[u8], number: usize) -> Option<T> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    std::str::from_utf8(after_name)
        .ok()?
        .split_whitespace()
        .nth(number - 3)?
        .parse()
        .ok()
}

/// Returns the parent's process id from the content of `/proc/PID/stat`.
pub fn parent_in_stat(stat: &[u8]) -> Option<i32> {
    stat_field(stat, 4)
}

/// The CPU time and memory of a process, or of several together.
#[derive(Default)]
pub struct ProcessUsage {
    /// The CPU time, including that of the children that the process has waited for.
    pub cpu_ms: u64,
    /// The resident memory that belongs to no file.
    pub memory_bytes: u64,
}

fn system_unit(name: SysconfVar) -> Option<u64> {
    u64::try_from(sysconf(name).ok()??).ok()
}

/// Returns the CPU time of a process and of the children that it has waited for, from the content
/// of `/proc/PID/stat`.
pub fn cpu_ms_in_stat(stat: &[u8]) -> Option<u64> {
    let ticks = (14..=17)
        .map(|number| stat_field::<u64>(stat, number))
        .sum::<Option<u64>>()?;
    (ticks * 1000).checked_div(system_unit(SysconfVar::CLK_TCK)?)
}

/// Returns what a process has used, or `None` if it is gone.
pub fn usage_of(pid: i32) -> Option<ProcessUsage> {
    let cpu_ms = cpu_ms_in_stat(&fs::read(format!("/proc/{pid}/stat")).ok()?)?;

    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut fields = statm.split(' ').skip(1);
    let resident_pages: u64 = fields.next()?.parse().ok()?;
    let file_pages: u64 = fields.next()?.parse().ok()?;
    let memory_bytes =
        resident_pages.saturating_sub(file_pages) * system_unit(SysconfVar::PAGE_SIZE)?;
    Some(ProcessUsage {
        cpu_ms,
        memory_bytes,
    })
}
