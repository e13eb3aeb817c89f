//! Reads what a cgroup's processes have used.

use std::fs::File;
use std::io::Read;

use super::cgroup::Controller::{CpuTime, Memory, Processes};
use super::cgroup::{Cgroup, Controller, Version};

/// Reads one of a cgroup's files, given its names on v1 and on v2.
fn read(cgroup: &Cgroup, controller: Controller, [v1, v2]: [&str; 2]) -> Option<String> {
    let name = match cgroup.version {
        Version::V1 => v1,
        Version::V2 => v2,
    };
    let path = cgroup.directory(controller)?.join(name);

    // These files report no size, so `read_to_string` would read each in many small pieces. One
    // read returns all of it.
    let mut bytes = [0; 8192];
    let count = File::open(path).ok()?.read(&mut bytes).ok()?;
    String::from_utf8(bytes[..count].to_vec()).ok()
}

fn number(cgroup: &Cgroup, controller: Controller, names: [&str; 2]) -> Option<u64> {
    read(cgroup, controller, names)?.trim().parse().ok()
}

/// Returns one number from lines of `KEY NUMBER`.
fn entry(table: &str, key: &str) -> Option<u64> {
    table
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// Returns how many of the cgroup's own processes the kernel has killed for lack of memory.
pub fn memory_kills(cgroup: &Cgroup) -> u64 {
    read(cgroup, Memory, ["memory.oom_control", "memory.events"])
        .and_then(|table| entry(&table, "oom_kill"))
        .unwrap_or(0)
}

/// Returns whether a fork has failed at the limit on processes.
pub fn was_refused_a_process(cgroup: &Cgroup) -> bool {
    read(cgroup, Processes, ["pids.events"; 2]).and_then(|table| entry(&table, "max")) > Some(0)
}

/// Returns the CPU time in user mode and in the kernel. Unlike `wait4`, it counts processes that
/// nobody waited for.
pub fn cpu_ms(cgroup: &Cgroup) -> Option<(u64, u64)> {
    let table = read(cgroup, CpuTime, ["cpuacct.stat", "cpu.stat"])?;
    if cgroup.version == Version::V2 {
        return Some((
            entry(&table, "user_usec")? / 1000,
            entry(&table, "system_usec")? / 1000,
        ));
    }
    // On v1 the total is exact, but its two parts are counted in ticks.
    let total = number(cgroup, CpuTime, ["cpuacct.usage"; 2])? / 1_000_000;
    let user = entry(&table, "user")?;
    let system = entry(&table, "system")?;
    let system_ms =
        (u128::from(total) * u128::from(system) / u128::from(user + system).max(1)) as u64;
    Some((total - system_ms, system_ms))
}

/// Returns the cgroup's memory without the page cache.
pub fn needed_bytes(cgroup: &Cgroup) -> u64 {
    needed_bytes_in(cgroup, &memory_table(cgroup))
}

fn memory_table(cgroup: &Cgroup) -> String {
    read(cgroup, Memory, ["memory.stat"; 2]).unwrap_or_default()
}

fn needed_bytes_in(cgroup: &Cgroup, table: &str) -> u64 {
    let keys = if cgroup.version == Version::V1 {
        ["total_rss", "total_shmem"]
    } else {
        ["anon", "shmem"]
    };
    keys.iter().filter_map(|key| entry(table, key)).sum()
}

/// Returns the cgroup's page cache, together with the kernel's own memory for it.
///
/// This is not the whole charge less [`needed_bytes`]. The pages of a process that is exiting are
/// still charged for a moment after they have stopped counting as needed.
fn cached_bytes_in(cgroup: &Cgroup, table: &str) -> u64 {
    let value = |key| entry(table, key).unwrap_or(0);
    if cgroup.version == Version::V1 {
        let kernel = number(cgroup, Memory, ["memory.kmem.usage_in_bytes"; 2]).unwrap_or(0);
        value("total_cache").saturating_sub(value("total_shmem")) + kernel
    } else {
        let kernel = value("slab") + value("pagetables") + value("kernel_stack") + value("sock");
        value("file").saturating_sub(value("shmem")) + kernel
    }
}

/// Finds the peak of the memory that a job needs.
///
/// The kernel's own peak includes the page cache, which grows to any limit when a job reads much.
/// So samples tell the two apart, and the kernel's peak catches what happens between samples.
#[derive(Default)]
pub struct Peak {
    needed_max: u64,
    cached_max: u64,
}

impl Peak {
    pub fn sample(&mut self, cgroup: &Cgroup) {
        let table = memory_table(cgroup);
        self.needed_max = self.needed_max.max(needed_bytes_in(cgroup, &table));
        self.cached_max = self.cached_max.max(cached_bytes_in(cgroup, &table));
    }

    /// Returns the peak. `largest_kib` is the peak of the largest process, which also counts
    /// libraries that others loaded.
    pub fn kib(&mut self, cgroup: &Cgroup, largest_kib: u64) -> u64 {
        self.sample(cgroup);
        // v2 has this file from Linux 5.19 on.
        let between_samples =
            match number(cgroup, Memory, ["memory.max_usage_in_bytes", "memory.peak"]) {
                Some(peak) => {
                    (peak.saturating_sub(self.cached_max) >> 10).max(largest_kib.min(peak >> 10))
                }
                None => largest_kib,
            };
        between_samples.max(self.needed_max >> 10)
    }
}
