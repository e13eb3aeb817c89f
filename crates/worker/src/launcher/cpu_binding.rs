//! Decides which of a job's CPUs each task on this node is bound to.

use std::collections::{BTreeMap, VecDeque};

use turno_model::binding::{CpuTarget, SocketOrder};
use turno_model::link::StepCpus;
use turno_model::task_setup::TaskSetup;

use crate::confine::cpus::Cpu;

/// A `--cpu-bind` list names nothing that the step has.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "--cpu-bind gives task {local_id} of this node none of its step's CPUs, which are {available:?}; \
     list only those, or bind to threads or cores"
)]
pub struct OutsideStep {
    local_id: usize,
    available: Vec<usize>,
}

/// Returns the kernel's numbers of the CPUs of each of so many `tasks`. `job_cpus` are those that the
/// job is pinned to.
pub fn plan(
    job_cpus: &[Cpu],
    step: &StepCpus,
    setup: &TaskSetup,
    tasks: usize,
) -> Result<Vec<Vec<usize>>, OutsideStep> {
    let asked = setup
        .cpu_bind
        .as_ref()
        .and_then(|bind| bind.target.as_ref());
    if asked == Some(&CpuTarget::None) {
        return Ok(vec![numbers(job_cpus.iter()); tasks]);
    }

    let per_task = step.per_task.max(1) as usize;
    let cpus = step_cpus(job_cpus, step, setup.threads_per_core);
    // A node that claims more CPUs than it has cannot give each task its own.
    let is_real = job_cpus.len() >= step.usable as usize;
    let fills_step = step.binds_by_default && is_real && tasks * per_task == cpus.len();
    let target = match asked {
        Some(target) => target,
        None if fills_step => &CpuTarget::Threads,
        None => &CpuTarget::None,
    };

    let dealt = deal(&cpus, setup.socket_order, tasks, per_task);
    let mut plan = Vec::new();
    for (local_id, own) in dealt.iter().enumerate() {
        let is_given = |cpu: &&Cpu| match target {
            CpuTarget::None => true,
            CpuTarget::Threads => own.iter().any(|own| own.number == cpu.number),
            CpuTarget::Cores => own.iter().any(|own| own.core == cpu.core),
            CpuTarget::Sockets => own.iter().any(|own| own.socket == cpu.socket),
            CpuTarget::NumaNodes => own.iter().any(|own| own.numa_node == cpu.numa_node),
            CpuTarget::ListedCpus(sets) => sets.of_task(local_id).contains(&(cpu.number as u32)),
            CpuTarget::ListedNumaNodes(sets) => sets.of_task(local_id).contains(&cpu.numa_node),
        };
        // A list is the user's own plan, so it may use any CPU of the job.
        let is_list = matches!(
            target,
            CpuTarget::ListedCpus(_) | CpuTarget::ListedNumaNodes(_)
        );
        let candidates = if is_list { job_cpus } else { &cpus };
        let given = numbers(candidates.iter().filter(is_given));
        if given.is_empty() {
            let available = numbers(candidates.iter());
            return Err(OutsideStep {
                local_id,
                available,
            });
        }
        plan.push(given);
    }
    Ok(plan)
}

fn numbers<'a>(cpus: impl Iterator<Item = &'a Cpu>) -> Vec<usize> {
    let mut numbers: Vec<_> = cpus.map(|cpu| cpu.number).collect();
    numbers.sort_unstable();
    numbers
}

/// Returns the CPUs with the first thread of every core before any second thread, each with its
/// position in its core.
fn by_thread(cpus: &[Cpu]) -> Vec<(u32, Cpu)> {
    let mut seen = BTreeMap::new();
    let mut ordered = Vec::new();
    for cpu in cpus {
        let position = seen.entry(cpu.core).or_insert(0);
        ordered.push((*position, *cpu));
        *position += 1;
    }
    ordered.sort_by_key(|(position, cpu)| (*position, cpu.socket, cpu.core));
    ordered
}

/// Returns the CPUs that the step may use: its slots among the job's usable CPUs, with no more
/// threads of a core than it wants.
fn step_cpus(job_cpus: &[Cpu], step: &StepCpus, threads_per_core: Option<u32>) -> Vec<Cpu> {
    let mut cpus = by_thread(job_cpus);
    cpus.truncate(step.usable.max(1) as usize);
    if !step.slots.is_empty() {
        let slots = step.slots.iter();
        cpus = slots
            .map(|&slot| cpus[slot as usize % cpus.len()])
            .collect();
        cpus.sort_by_key(|(_, cpu)| cpu.number);
        cpus.dedup_by_key(|(_, cpu)| cpu.number);
    }
    let cpus: Vec<_> = cpus.into_iter().map(|(_, cpu)| cpu).collect();

    // A job that has not taken whole cores would be left with fewer CPUs than it has asked for.
    let wanted = threads_per_core.filter(|_| job_cpus.len() <= step.usable as usize);
    by_thread(&cpus)
        .into_iter()
        .filter(|(position, _)| wanted.is_none_or(|threads| *position < threads))
        .map(|(_, cpu)| cpu)
        .collect()
}

/// Deals `per_task` of the CPUs to each task. Tasks share CPUs only if there are too few.
fn deal(cpus: &[Cpu], order: SocketOrder, tasks: usize, per_task: usize) -> Vec<Vec<Cpu>> {
    // Second threads are used only if the cores are not enough, and then by the same task.
    let mut used = by_thread(cpus);
    if let Some(&(last_thread, _)) = used.get((tasks * per_task).saturating_sub(1)) {
        used.retain(|(position, _)| *position <= last_thread);
    }
    used.sort_by_key(|(position, cpu)| (cpu.socket, cpu.core, *position));
    let all: Vec<VecDeque<Cpu>> = used
        .chunk_by(|(_, a), (_, b)| a.socket == b.socket)
        .map(|socket| socket.iter().map(|(_, cpu)| *cpu).collect())
        .collect();

    let mut sockets = VecDeque::new();
    let mut dealt = Vec::new();
    for _ in 0..tasks {
        let mut own = Vec::new();
        for taken in 1..=per_task.min(used.len()) {
            if sockets.is_empty() {
                sockets.extend(all.iter().cloned());
            }
            own.extend(sockets[0].pop_front());
            let moves_on = match order {
                SocketOrder::Block => false,
                SocketOrder::Cyclic => taken == per_task,
                SocketOrder::Fcyclic => true,
            };
            if sockets[0].is_empty() {
                sockets.pop_front();
            } else if moves_on {
                sockets.rotate_left(1);
            }
        }
        dealt.push(own);
    }
    dealt
}

/// Formats CPUs as the hexadecimal mask that `--cpu-bind=mask_cpu` takes.
pub fn mask(cpus: &[usize]) -> String {
    let mut digits = vec![0u32; cpus.iter().max().map_or(1, |last| last / 4 + 1)];
    for cpu in cpus {
        digits[cpu / 4] |= 1 << (cpu % 4);
    }
    let digits = digits.iter().rev();
    let digits: String = digits
        .filter_map(|&digit| char::from_digit(digit, 16))
        .collect();
    format!("0x{digits}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two cores. The CPUs `n` and `n + 4` are the threads of one core.
    fn machine() -> Vec<Cpu> {
        let cpu = |number: usize| Cpu {
            number,
            core: number % 4,
            socket: number as u32 % 4 / 2,
            numa_node: 0,
        };
        (0..8).map(cpu).collect()
    }

    fn step(per_task: u32) -> StepCpus {
        StepCpus {
            usable: 8,
            per_task,
            binds_by_default: true,
            ..StepCpus::default()
        }
    }

    fn bound(bind: &str, order: SocketOrder, step: &StepCpus, tasks: usize) -> String {
        let setup = TaskSetup {
            cpu_bind: bind.parse().ok(),
            socket_order: order,
            ..TaskSetup::default()
        };
        match plan(&machine(), step, &setup, tasks) {
            Ok(plan) => format!("{plan:?}"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn tasks_that_fill_their_step_get_their_own_cores() {
        let bound = |order| bound("", order, &step(2), 4);
        assert_eq!(
            bound(SocketOrder::Cyclic),
            "[[0, 4], [2, 6], [1, 5], [3, 7]]"
        );
        assert_eq!(
            bound(SocketOrder::Block),
            "[[0, 4], [1, 5], [2, 6], [3, 7]]"
        );
        assert_eq!(
            bound(SocketOrder::Fcyclic),
            "[[0, 2], [4, 6], [1, 3], [5, 7]]"
        );
    }

    #[test]
    fn fewer_tasks_are_bound_only_on_request() {
        let bound = |bind| bound(bind, SocketOrder::Cyclic, &step(1), 2);
        let all = "[0, 1, 2, 3, 4, 5, 6, 7]";
        assert_eq!(bound(""), format!("[{all}, {all}]"));
        assert_eq!(bound("threads"), "[[0], [2]]");
        assert_eq!(bound("cores"), "[[0, 4], [2, 6]]");
        assert_eq!(bound("sockets"), "[[0, 1, 4, 5], [2, 3, 6, 7]]");
        assert_eq!(bound("map_cpu:7,1"), "[[7], [1]]");
        assert!(bound("map_cpu:0,9").starts_with("--cpu-bind gives task 1 of this node none"));
    }

    #[test]
    fn a_job_with_one_thread_of_each_core_leaves_the_others_idle() {
        let step = StepCpus {
            usable: 4,
            ..step(2)
        };
        assert_eq!(bound("", SocketOrder::Cyclic, &step, 2), "[[0, 1], [2, 3]]");
        assert_eq!(bound("", SocketOrder::Cyclic, &step, 1), "[[0, 1, 2, 3]]");
    }

    #[test]
    fn a_step_is_kept_to_its_slots() {
        let step = StepCpus {
            slots: vec![2, 3],
            ..step(2)
        };
        assert_eq!(bound("", SocketOrder::Cyclic, &step, 1), "[[2, 3]]");
    }

    #[test]
    fn more_tasks_than_cpus_share_them_evenly() {
        let plan = bound("threads", SocketOrder::Block, &step(1), 10);
        assert_eq!(plan, "[[0], [4], [1], [5], [2], [6], [3], [7], [0], [4]]");
        assert_eq!(mask(&[0, 5, 8]), "0x121");
    }
}
