//! What this machine has, for a cluster with no nodes configured.

use anyhow::Context;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::model::config::NodeConfig;

pub fn detect() -> anyhow::Result<NodeConfig> {
    let allowed = sched_getaffinity(Pid::this()).context("cannot count this machine's CPUs")?;
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).count() as u32;
    let memory_mib = nix::sys::sysinfo::sysinfo().context("cannot measure this machine's memory")?.ram_total() >> 20;
    Ok(NodeConfig { name: crate::os::host_name().into(), cpus, memory_mib, gpus: Vec::new(), features: Vec::new() })
}
