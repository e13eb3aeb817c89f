//! Measures what the processes of one task use, while they run and when they are reaped.

use std::collections::HashMap;
use std::fs;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use turno_model::task_usage::Figures;

use crate::process_tree;
use crate::process_tree::{Reaped, stat_field};

/// The flag in `/proc/PID/stat` of a process that has been forked and has not called `exec`.
const FORKED_WITHOUT_EXEC: u32 = 0x40;

/// Finds the children of processes.
pub struct ChildFinder {
    /// The children of every process, on a kernel that does not list them for a single one.
    of_all: Option<HashMap<i32, Vec<i32>>>,
}

impl ChildFinder {
    pub fn new() -> Self {
        let kernel_lists_them = Path::new("/proc/thread-self/children").exists();
        Self {
            of_all: (!kernel_lists_them).then(process_tree::children_of_all),
        }
    }

    fn children(&self, pid: i32) -> Vec<i32> {
        if let Some(of_all) = &self.of_all {
            return of_all.get(&pid).cloned().unwrap_or_default();
        }
        let mut children = Vec::new();
        let threads = fs::read_dir(format!("/proc/{pid}/task"));
        for thread in threads.into_iter().flatten().flatten() {
            let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            children.extend(list.split(' ').filter_map(|pid| pid.parse::<i32>().ok()));
        }
        children
    }

    /// Returns a process's descendants, parents before their children.
    pub fn descendants(&self, pid: i32) -> Vec<i32> {
        let mut found = self.children(pid);
        let mut visited = 0;
        while let Some(&parent) = found.get(visited) {
            found.extend(self.children(parent));
            visited += 1;
        }
        found
    }
}

/// Returns the ids of this process's descendants, by those that they have in their own PID
/// namespace.
pub fn descendants_by_inner_pid() -> HashMap<i32, i32> {
    let inner_pid = |pid: i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let ids = status
            .lines()
            .find_map(|line| line.strip_prefix("NSpid:"))?;
        ids.split_whitespace().last()?.parse().ok()
    };
    let descendants = ChildFinder::new().descendants(std::process::id() as i32);
    descendants
        .into_iter()
        .filter_map(|pid| Some((inner_pid(pid)?, pid)))
        .collect()
}

/// Returns the number in a line such as `VmSize:   5512 kB`.
fn entry(table: &str, key: &str) -> Option<u64> {
    let value = table
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

fn read_table(pid: i32, name: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns whether the process is still a copy of the supervisor or launcher that forked it.
fn is_unstarted(stat: &[u8], status: &str) -> bool {
    let flags: u32 = stat_field(stat, 9).unwrap_or(0);
    flags & FORKED_WITHOUT_EXEC != 0 && status.starts_with("Name:\tturno-")
}

/// Returns what these processes use together, including the children that they have waited for.
///
/// Parents must come before their children, so that a child that is reaped meanwhile is not counted
/// twice.
pub fn of_processes(pids: &[i32]) -> Figures {
    let mut sum = Figures::default();
    let mut peaks = Figures::default();
    let mut mapped_files_kib = None;
    for &pid in pids {
        let Ok(stat) = fs::read(format!("/proc/{pid}/stat")) else {
            continue;
        };
        let status = read_table(pid, "status");
        if is_unstarted(&stat, &status) {
            continue;
        }

        let io = read_table(pid, "io");
        let faults = [12, 13].map(|number| stat_field::<u64>(&stat, number));
        let memory = ["RssAnon", "RssShmem"].map(|key| entry(&status, key));
        sum = sum.plus(Figures {
            cpu_ms: process_tree::cpu_ms_in_stat(&stat),
            page_faults: faults.into_iter().sum(),
            bytes_read: entry(&io, "rchar"),
            bytes_written: entry(&io, "wchar"),
            memory_kib: memory.into_iter().sum(),
            virtual_kib: entry(&status, "VmSize"),
            ..Figures::default()
        });
        // The kernel's peaks of single processes catch what happens between two samples.
        peaks = peaks.highest(Figures {
            peak_memory_kib: entry(&status, "VmHWM"),
            peak_virtual_kib: entry(&status, "VmPeak"),
            ..Figures::default()
        });
        mapped_files_kib = mapped_files_kib.max(entry(&status, "RssFile"));
    }

    // The processes share most of their programs and libraries, so those count only once.
    sum.memory_kib = sum
        .memory_kib
        .map(|kib| kib + mapped_files_kib.unwrap_or(0));
    sum.peak_memory_kib = sum.memory_kib;
    sum.peak_virtual_kib = sum.virtual_kib;
    sum.highest(peaks)
}

/// Reaps children, and finds out how much each has read and written.
///
/// The kernel adds a child's counts to its parent's when the child is reaped.
pub struct Reaper {
    own_counts: Option<File>,
}

impl Reaper {
    /// Opens this process's counts. That is no longer allowed once it has changed its user.
    pub fn new() -> Self {
        Self {
            own_counts: File::open("/proc/self/io").ok(),
        }
    }

    fn read_own_counts(&self) -> Option<String> {
        let mut bytes = [0; 512];
        let length = self.own_counts.as_ref()?.read_at(&mut bytes, 0).ok()?;
        String::from_utf8(bytes[..length].to_vec()).ok()
    }

    /// Reaps one child without waiting.
    pub fn reap(&self) -> Reaped {
        let before = self.read_own_counts();
        let mut reaped = process_tree::reap();
        if let Reaped::Process(_, _, figures) = &mut reaped
            && let Some(before) = before
            && let Some(after) = self.read_own_counts()
        {
            let added = |key| entry(&after, key)?.checked_sub(entry(&before, key)?);
            // The first reading of the counts has been counted too.
            figures.bytes_read = added("rchar").map(|all| all.saturating_sub(before.len() as u64));
            figures.bytes_written = added("wchar");
        }
        reaped
    }
}
