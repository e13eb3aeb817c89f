//! Attributes a shared GPU's memory and load to the jobs on it, by their processes.

use std::collections::HashMap;
use std::fs;

use turno_model::health::GpuSample;
use turno_model::ids::JobId;
use turno_model::shards::GpuShare;

use super::processes::GpuProcess;
use crate::process_tree;

/// The job of each supervisor that has a run, by the supervisor's process id.
pub type JobsBySupervisor = HashMap<u32, JobId>;

/// Returns whether the process is in a cgroup whose name starts with `prefix`.
pub fn is_in_cgroup(pid: u32, prefix: &str) -> bool {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    cgroups.contains(&format!("/{prefix}"))
}

/// Returns the job whose supervisor the process descends from. A supervisor adopts orphans, so this
/// works on a node that has no cgroups.
pub fn job_by_ancestry(pid: u32, supervisors: &JobsBySupervisor) -> Option<JobId> {
    let mut ancestors = process_tree::ancestors(pid);
    ancestors.find_map(|ancestor| supervisors.get(&ancestor).copied())
}

/// Returns what a job has used of its share. `gpu` is the sample of the whole GPU, `own` are the
/// job's processes on it, and `others` are the rest.
pub fn sample_of_share(
    share: GpuShare,
    gpu: GpuSample,
    own: &[GpuProcess],
    others: &[GpuProcess],
) -> GpuSample {
    let of_share = |percent: u32| (f64::from(percent) / share.fraction()).min(100.0).round() as u8;
    GpuSample {
        busy_percent: busy_percent(gpu, own, others).map(of_share),
        memory_used_mib: own.iter().map(|process| process.memory_mib).sum(),
        memory_mib: share.memory_mib.unwrap_or(0),
    }
}

/// Returns the share of the GPU's time that a job's processes had, if that can be told.
fn busy_percent(gpu: GpuSample, own: &[GpuProcess], others: &[GpuProcess]) -> Option<u32> {
    let reported = own.iter().filter_map(|process| process.busy_percent);
    let reported: u32 = reported.map(u32::from).sum();
    if reported > 0 {
        return Some(reported);
    }
    if gpu.busy_percent? == 0 {
        return Some(0);
    }

    // The GPU is busy, and the driver names none of the job's processes for that.
    if others.iter().any(|other| other.busy_percent > Some(0)) {
        return Some(0);
    }
    match (own.is_empty(), others.is_empty()) {
        (false, true) => gpu.busy_percent.map(u32::from),
        (true, false) => Some(0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the load of a job that has half of a GPU. Each process is given by its own load.
    fn load(gpu_percent: u8, own: &[Option<u8>], others: &[Option<u8>]) -> Option<u8> {
        let process = |busy_percent: &Option<u8>| GpuProcess {
            busy_percent: *busy_percent,
            ..GpuProcess::default()
        };
        let own: Vec<_> = own.iter().map(process).collect();
        let others: Vec<_> = others.iter().map(process).collect();
        let half = GpuShare {
            shards: 2,
            shards_per_gpu: 4,
            memory_mib: None,
        };
        let gpu = GpuSample {
            busy_percent: Some(gpu_percent),
            ..GpuSample::default()
        };
        sample_of_share(half, gpu, &own, &others).busy_percent
    }

    #[test]
    fn a_job_has_the_load_of_its_own_processes_relative_to_its_share() {
        assert_eq!(load(90, &[Some(10), Some(5)], &[Some(75)]), Some(30));
        assert_eq!(load(90, &[Some(90)], &[None]), Some(100));
        assert_eq!(load(90, &[None], &[Some(90)]), Some(0));
    }

    #[test]
    fn without_figures_for_processes_a_job_is_idle_only_if_that_is_certain() {
        assert_eq!(load(0, &[None], &[None]), Some(0));
        assert_eq!(load(40, &[], &[None]), Some(0));
        assert_eq!(load(40, &[None], &[]), Some(80));
        assert_eq!(load(40, &[None], &[None]), None);
        assert_eq!(load(40, &[], &[]), None);
    }
}
