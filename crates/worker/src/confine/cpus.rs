//! Chooses which of the machine's CPUs each job gets. A CPU is one hardware thread, as in Slurm.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use turno_model::cpu_layout::CpuLayout;

/// The kernel does not say which CPUs this process may use.
#[derive(Debug, thiserror::Error)]
#[error("cannot count this machine's CPUs")]
pub struct AffinityError(#[source] nix::Error);

/// One CPU, and its place in the machine.
#[derive(Clone, Copy)]
pub struct Cpu {
    /// The kernel's number for it.
    pub number: usize,
    /// The number of its core. Cores are numbered from 0, without gaps.
    pub core: usize,
    pub socket: u32,
    pub numa_node: u32,
}

/// A CPU, and how many jobs are pinned to it.
#[derive(Clone, Copy)]
struct CountedCpu {
    cpu: Cpu,
    jobs: u32,
    /// The suspended jobs, which `jobs` does not count.
    suspended_jobs: u32,
}

/// The CPUs that the worker may use.
pub struct Cpus(Vec<CountedCpu>);

/// The CPUs that a job needs.
#[derive(Clone, Copy, Default)]
pub struct CpuNeed {
    pub count: u32,
    /// Whether they should be all the threads of as few cores as possible.
    pub whole_cores: bool,
    /// The most that should be on one socket.
    pub per_socket: Option<u32>,
}

impl CpuNeed {
    /// Returns the need for so many CPUs, wherever they are.
    pub fn any(count: u32) -> Self {
        Self {
            count,
            ..Self::default()
        }
    }
}

/// Reads where the CPUs with these numbers are in the machine.
pub fn describe(numbers: impl Iterator<Item = usize>) -> Vec<Cpu> {
    let mut cores = BTreeMap::new();
    let mut cpus = Vec::new();
    for number in numbers {
        let directory = Path::new("/sys/devices/system/cpu").join(format!("cpu{number}"));
        let read = |name| fs::read_to_string(directory.join("topology").join(name)).ok();
        let mut entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let numa_node = entries.find_map(|entry| {
            let name = entry.file_name();
            name.to_str()?.strip_prefix("node")?.parse().ok()
        });
        let socket = read("physical_package_id").and_then(|id| id.trim().parse().ok());

        // The threads of one core have the same list of siblings.
        let siblings = read("thread_siblings_list").unwrap_or_else(|| number.to_string());
        let next_core = cores.len();
        cpus.push(Cpu {
            number,
            core: *cores.entry(siblings).or_insert(next_core),
            socket: socket.unwrap_or(0),
            numa_node: numa_node.unwrap_or(0),
        });
    }
    cpus
}

impl Cpus {
    /// Reads the CPUs that this process may use, with their topology.
    pub fn of_this_process() -> Result<Self, AffinityError> {
        let allowed = sched_getaffinity(Pid::this()).map_err(AffinityError)?;
        let numbers = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
        Ok(Self::idle(describe(numbers)))
    }

    fn idle(cpus: Vec<Cpu>) -> Self {
        Self(
            cpus.into_iter()
                .map(|cpu| CountedCpu {
                    cpu,
                    jobs: 0,
                    suspended_jobs: 0,
                })
                .collect(),
        )
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    /// Returns the CPUs' layout. If cores differ in their number of threads, each thread counts as a
    /// core.
    pub fn layout(&self) -> Option<CpuLayout> {
        let mut threads = BTreeMap::new();
        let mut sockets = BTreeSet::new();
        for CountedCpu { cpu, .. } in &self.0 {
            *threads.entry(cpu.core).or_insert(0) += 1;
            sockets.insert(cpu.socket);
        }
        let first = *threads.values().next()?;
        let is_uniform = threads.values().all(|count| *count == first);
        let threads = if is_uniform { first } else { 1 };
        CpuLayout::divide(self.count(), sockets.len() as u32, threads)
            .or_else(|| CpuLayout::divide(self.count(), 1, threads))
    }

    /// Chooses CPUs for a job, and returns their sorted numbers.
    ///
    /// Each is on an idle core while there is one, and all are on one NUMA node if they fit. After
    /// that a job shares cores with itself rather than with others. It shares a CPU only on a node
    /// that is configured with more than it has. Among equal choices it gets the `preferred` ones.
    pub fn choose(&self, need: CpuNeed, preferred: &[usize]) -> Vec<usize> {
        let mut others_on_core = vec![0; self.0.len()];
        let mut threads = vec![0; self.0.len()];
        for CountedCpu { cpu, jobs, .. } in &self.0 {
            others_on_core[cpu.core] += jobs;
            threads[cpu.core] += 1;
        }
        let cores = if need.whole_cores {
            need.count.div_ceil(threads[0])
        } else {
            need.count
        };
        let numa_node = self.numa_node_for(cores as usize, &others_on_core, preferred);

        let mut chosen_on_core = vec![0i32; self.0.len()];
        let mut chosen_on_socket = BTreeMap::new();
        let mut candidates = self.0.clone();
        let mut chosen = Vec::new();
        while chosen.len() < need.count as usize {
            let cost = |counted: &CountedCpu| {
                let cpu = counted.cpu;
                let on_socket = chosen_on_socket.get(&cpu.socket).copied().unwrap_or(0);
                let on_core = chosen_on_core[cpu.core];
                (
                    counted.jobs,
                    counted.suspended_jobs,
                    need.per_socket.is_some_and(|max| on_socket >= max),
                    others_on_core[cpu.core],
                    if need.whole_cores { -on_core } else { on_core },
                    cpu.numa_node != numa_node,
                    preferred.binary_search(&cpu.number).is_err(),
                )
            };
            let Some(best) =
                (0..candidates.len()).min_by_key(|&position| cost(&candidates[position]))
            else {
                break;
            };
            let cpu = candidates.remove(best).cpu;
            chosen_on_core[cpu.core] += 1;
            *chosen_on_socket.entry(cpu.socket).or_insert(0) += 1;
            chosen.push(cpu.number);
        }
        chosen.sort_unstable();
        chosen
    }

    /// Returns the fullest NUMA node that has `count` idle cores, or else the one with the most.
    fn numa_node_for(&self, count: usize, jobs_on_core: &[u32], preferred: &[usize]) -> u32 {
        let mut idle_cores: BTreeMap<u32, usize> = BTreeMap::new();
        let mut is_counted = vec![false; self.0.len()];
        let cpus = || self.0.iter().map(|counted| counted.cpu);
        for cpu in cpus().filter(|cpu| jobs_on_core[cpu.core] == 0) {
            if !std::mem::replace(&mut is_counted[cpu.core], true) {
                *idle_cores.entry(cpu.numa_node).or_default() += 1;
            }
        }

        let preferred = cpus()
            .find(|cpu| preferred.first() == Some(&cpu.number))
            .map(|cpu| cpu.numa_node);
        let fitting = idle_cores.iter().filter(|(_, idle)| **idle >= count);
        let best = fitting.min_by_key(|(node, idle)| (Some(**node) != preferred, **idle));
        best.or_else(|| idle_cores.iter().max_by_key(|(_, idle)| **idle))
            .map_or(0, |(node, _)| *node)
    }

    /// Adds `change` to the count of jobs on the `chosen` CPUs, which are sorted: 1 for a job that
    /// starts, and -1 for one that ends.
    pub fn count_job(&mut self, chosen: &[usize], change: i32) {
        for counted in self.among(chosen) {
            counted.jobs = counted.jobs.saturating_add_signed(change);
        }
    }

    /// Counts a job on the `chosen` CPUs as suspended, or as running again.
    pub fn set_suspended(&mut self, chosen: &[usize], is_suspended: bool) {
        let change = if is_suspended { 1 } else { -1 };
        self.count_job(chosen, -change);
        for counted in self.among(chosen) {
            counted.suspended_jobs = counted.suspended_jobs.saturating_add_signed(change);
        }
    }

    fn among(&mut self, chosen: &[usize]) -> impl Iterator<Item = &mut CountedCpu> {
        let all = self.0.iter_mut();
        all.filter(|counted| chosen.binary_search(&counted.cpu.number).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a machine with two NUMA nodes, on which the CPUs `n` and `n + cores` are the threads
    /// of one core.
    fn machine(cores: usize) -> Cpus {
        let cpu = |number| Cpu {
            number,
            core: number % cores,
            numa_node: (number % cores * 2 / cores) as u32,
            socket: (number % cores * 2 / cores) as u32,
        };
        Cpus::idle((0..2 * cores).map(cpu).collect())
    }

    fn take(cpus: &mut Cpus, count: u32) -> Vec<usize> {
        let chosen = cpus.choose(CpuNeed::any(count), &[]);
        cpus.count_job(&chosen, 1);
        chosen
    }

    #[test]
    fn a_suspended_jobs_cpus_are_taken_last() {
        let mut cpus = machine(2);
        let suspended = take(&mut cpus, 1);
        cpus.set_suspended(&suspended, true);
        assert_eq!(take(&mut cpus, 3), [1, 2, 3]);
        assert_eq!(take(&mut cpus, 1), suspended);
    }

    #[test]
    fn jobs_get_whole_cores_while_there_are_enough() {
        let mut cpus = machine(64);
        let chosen: Vec<_> = (0..64).flat_map(|_| take(&mut cpus, 1)).collect();
        assert_eq!(chosen, (0..64).collect::<Vec<_>>());
        assert_eq!(take(&mut cpus, 2), [64, 65]);
    }

    #[test]
    fn a_job_stays_on_one_numa_node_if_it_fits_there() {
        let mut cpus = machine(8);
        assert_eq!(take(&mut cpus, 2), [0, 1]);
        assert_eq!(take(&mut cpus, 3), [4, 5, 6]);
        assert_eq!(take(&mut cpus, 1), [7]);
    }

    #[test]
    fn without_enough_cores_a_job_shares_its_own_first() {
        let mut cpus = machine(4);
        assert_eq!(take(&mut cpus, 2), [0, 1]);
        assert_eq!(take(&mut cpus, 4), [2, 3, 6, 7]);
        assert_eq!(take(&mut cpus, 2), [4, 5]);
        assert_eq!(take(&mut cpus, 99).len(), 8);
    }

    #[test]
    fn a_supervisor_keeps_its_cpu_if_that_is_as_good() {
        let mut cpus = machine(4);
        assert_eq!(cpus.choose(CpuNeed::any(1), &[3]), [3]);
        take(&mut cpus, 1);
        assert_eq!(cpus.choose(CpuNeed::any(1), &[4]), [1]);
    }

    #[test]
    fn a_job_may_need_whole_cores_or_both_sockets() {
        let mut cpus = machine(8);
        assert_eq!(cpus.layout(), CpuLayout::divide(16, 2, 2));
        take(&mut cpus, 1);
        let whole_cores = CpuNeed {
            whole_cores: true,
            ..CpuNeed::any(4)
        };
        assert_eq!(cpus.choose(whole_cores, &[]), [1, 2, 9, 10]);
        let on_both = CpuNeed {
            per_socket: Some(1),
            ..CpuNeed::any(2)
        };
        assert_eq!(cpus.choose(on_both, &[]), [1, 4]);
    }
}
