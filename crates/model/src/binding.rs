//! Which of its step's CPUs and GPUs each task is bound to: `--cpu-bind` and `--gpu-bind`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::limits::{NODE_CPUS_MAX, TASKS_PER_NODE_MAX};
use crate::macros::serde_as_text;

/// The longest value of a binding option. It fits a mask of 256 CPUs for each of 256 tasks.
const BINDING_BYTES_MAX: usize = 32 * 1024;

/// Why a text is not a valid `--cpu-bind` or `--gpu-bind` value.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseBindingError {
    #[error(
        "write none, threads, cores, sockets, ldoms, rank, map_cpu:0,2 or mask_cpu:0x3,0xc, \
         optionally after verbose,"
    )]
    Cpu,
    #[error("write none, closest, single:1, per_task:2, map_gpu:1,0 or mask_gpu:0x3,0xc")]
    Gpu,
    #[error("a binding has at most {BINDING_BYTES_MAX} bytes and {TASKS_PER_NODE_MAX} entries")]
    TooLong,
}

/// A set of CPUs, NUMA nodes or GPUs for each task on a node. The list repeats if it is too short.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSets(Vec<Vec<u32>>);

impl TaskSets {
    /// Returns the set of the task with this number on its node.
    pub fn of_task(&self, local_id: usize) -> &[u32] {
        &self.0[local_id % self.0.len()]
    }

    /// Parses a list such as `0*2,3`, whose entries `parse_entry` turns into sets.
    fn parse(list: &str, parse_entry: fn(&str) -> Option<Vec<u32>>) -> Option<Self> {
        let mut sets = Vec::new();
        for item in list.split(',') {
            let (entry, repeats) = item.split_once('*').unwrap_or((item, "1"));
            let repeats = repeats.parse().ok().filter(|repeats| *repeats > 0)?;
            if repeats > TASKS_PER_NODE_MAX as usize - sets.len() {
                return None;
            }
            sets.extend(std::iter::repeat_n(parse_entry(entry)?, repeats));
        }
        Some(Self(sets))
    }
}

/// Parses one entry of a map: a decimal number, or a hexadecimal one after `0x`.
fn parse_number(entry: &str) -> Option<Vec<u32>> {
    let number = match entry.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => entry.parse(),
    };
    Some(vec![number.ok()?])
}

/// Parses a hexadecimal mask into the positions of its bits, of which at least one must be set.
fn parse_mask(entry: &str) -> Option<Vec<u32>> {
    let digits = entry.strip_prefix("0x").unwrap_or(entry);
    if digits.len() > NODE_CPUS_MAX as usize / 4 {
        return None;
    }
    let mut positions = Vec::new();
    for (digit, first_bit) in digits.chars().rev().zip((0..).step_by(4)) {
        let bits = digit.to_digit(16)?;
        let set_bits = (0..4).filter(|bit| bits >> bit & 1 == 1);
        positions.extend(set_bits.map(|bit| first_bit + bit));
    }
    (!positions.is_empty()).then_some(positions)
}

/// Removes `verbose` and `quiet` from a value. Returns whether it is verbose, and the rest.
fn split_verbosity(text: &str) -> Result<(bool, String), ParseBindingError> {
    if text.len() > BINDING_BYTES_MAX {
        return Err(ParseBindingError::TooLong);
    }
    let text = text.to_ascii_lowercase();
    let mut is_verbose = false;
    let mut rest = Vec::new();
    for word in text.split(',') {
        match word {
            "v" | "verbose" => is_verbose = true,
            "q" | "quiet" => is_verbose = false,
            _ => rest.push(word),
        }
    }
    Ok((is_verbose, rest.join(",")))
}

/// The value of `--cpu-bind`.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuBind {
    /// The value as the user wrote it.
    text: String,
    /// Whether each task's CPUs are reported.
    pub is_verbose: bool,
    /// What tasks are bound to. `None` leaves that to the step's shape.
    pub target: Option<CpuTarget>,
}

/// What each task of a step is bound to.
#[derive(Clone, Debug, PartialEq)]
pub enum CpuTarget {
    /// Tasks are not bound.
    None,
    /// Each task gets as many CPUs as it has asked for.
    Threads,
    /// Each task also gets the other threads of its cores.
    Cores,
    /// Each task also gets the other CPUs of its sockets.
    Sockets,
    /// Each task also gets the other CPUs of its NUMA nodes.
    NumaNodes,
    /// Each task gets these CPUs, by the kernel's numbers.
    ListedCpus(TaskSets),
    /// Each task gets the CPUs of these NUMA nodes.
    ListedNumaNodes(TaskSets),
}

impl CpuTarget {
    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once([':', '=']) {
            Some(("map_cpu", list)) => Self::ListedCpus(TaskSets::parse(list, parse_number)?),
            Some(("mask_cpu", list)) => Self::ListedCpus(TaskSets::parse(list, parse_mask)?),
            Some(("map_ldom", list)) => Self::ListedNumaNodes(TaskSets::parse(list, parse_number)?),
            Some(("mask_ldom", list)) => Self::ListedNumaNodes(TaskSets::parse(list, parse_mask)?),
            Some(_) => return None,
            None => match text {
                "no" | "none" => Self::None,
                "thread" | "threads" | "rank" => Self::Threads,
                "core" | "cores" => Self::Cores,
                "socket" | "sockets" => Self::Sockets,
                "ldom" | "ldoms" | "rank_ldom" => Self::NumaNodes,
                _ => return None,
            },
        })
    }
}

impl FromStr for CpuBind {
    type Err = ParseBindingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (is_verbose, rest) = split_verbosity(text)?;
        let target = if rest.is_empty() {
            None
        } else {
            Some(CpuTarget::parse(&rest).ok_or(ParseBindingError::Cpu)?)
        };
        Ok(Self {
            text: text.to_owned(),
            is_verbose,
            target,
        })
    }
}

impl fmt::Display for CpuBind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
serde_as_text!(CpuBind);

/// The order in which a node's CPUs are dealt to tasks: the second level of `--distribution`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SocketOrder {
    /// Each task gets its CPUs from the next socket.
    #[default]
    Cyclic,
    /// One socket is used up before the next.
    Block,
    /// Each CPU comes from the next socket.
    Fcyclic,
}

/// The value of `--gpu-bind`.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuBind {
    /// The value as the user wrote it.
    text: String,
    /// Whether each task's GPUs are reported.
    pub is_verbose: bool,
    target: GpuTarget,
}

#[derive(Clone, Debug, PartialEq)]
enum GpuTarget {
    /// Each task sees all of the step's GPUs.
    All,
    /// Each task gets so many GPUs of its own.
    PerTask(usize),
    /// So many consecutive tasks share one GPU.
    Single(usize),
    Listed(TaskSets),
}

impl GpuTarget {
    fn parse(text: &str) -> Option<Self> {
        let positive = |count: &str| count.parse().ok().filter(|count| *count > 0);
        Some(match text.split_once(':') {
            Some(("per_task", count)) => Self::PerTask(positive(count)?),
            Some(("single", count)) => Self::Single(positive(count)?),
            Some(("map_gpu", list)) => Self::Listed(TaskSets::parse(list, parse_number)?),
            Some(("mask_gpu", list)) => Self::Listed(TaskSets::parse(list, parse_mask)?),
            // No GPU is known to be closer to a CPU than another, so all are the closest.
            None if ["", "none", "closest"].contains(&text) => Self::All,
            _ => return None,
        })
    }
}

impl GpuBind {
    /// Returns the binding that `--gpus-per-task` implies.
    pub fn per_task(gpus: u32) -> Self {
        Self {
            text: format!("per_task:{gpus}"),
            is_verbose: false,
            target: GpuTarget::PerTask(gpus as usize),
        }
    }

    /// Returns the binding that `--ntasks-per-gpu` implies.
    pub fn single(tasks: u32) -> Self {
        Self {
            text: format!("single:{tasks}"),
            is_verbose: false,
            target: GpuTarget::Single(tasks as usize),
        }
    }

    /// Returns a task's GPUs, as positions among the `gpus` that its step has on the node. The
    /// result is empty if the binding names none of them.
    pub fn positions(&self, local_id: usize, gpus: usize) -> Vec<usize> {
        let all = 0..gpus;
        match &self.target {
            GpuTarget::All => all.collect(),
            GpuTarget::PerTask(each) => all.filter(|gpu| gpu / each == local_id).collect(),
            GpuTarget::Single(tasks) => all.filter(|gpu| *gpu == local_id / tasks % gpus).collect(),
            GpuTarget::Listed(sets) => all
                .filter(|gpu| sets.of_task(local_id).contains(&(*gpu as u32)))
                .collect(),
        }
    }
}

impl FromStr for GpuBind {
    type Err = ParseBindingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (is_verbose, rest) = split_verbosity(text)?;
        Ok(Self {
            text: text.to_owned(),
            is_verbose,
            target: GpuTarget::parse(&rest).ok_or(ParseBindingError::Gpu)?,
        })
    }
}

impl fmt::Display for GpuBind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
serde_as_text!(GpuBind);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_tasks_share_two_gpus_as_in_slurm() {
        for (text, expected) in [
            ("single:1", "[[0], [1], [0]]"),
            ("verbose,single:2", "[[0], [0], [1]]"),
            ("map_gpu:1*2,0", "[[1], [1], [0]]"),
            ("mask_gpu:0x3,1", "[[0, 1], [0], [0, 1]]"),
            ("per_task:1", "[[0], [1], []]"),
            ("closest", "[[0, 1], [0, 1], [0, 1]]"),
        ] {
            let binding: GpuBind = text.parse().unwrap();
            let positions = [0, 1, 2].map(|task| binding.positions(task, 2));
            assert_eq!(format!("{positions:?}"), expected, "{text}");
        }
    }

    #[test]
    fn a_cpu_mask_may_be_wider_than_any_integer() {
        let text = format!("mask_cpu:0x1{}5,v", "0".repeat(39));
        let binding: CpuBind = text.parse().unwrap();
        assert!(binding.is_verbose);
        let expected = TaskSets(vec![vec![0, 2, 160]]);
        assert_eq!(binding.target, Some(CpuTarget::ListedCpus(expected)));
    }

    #[test]
    fn malformed_bindings_are_refused() {
        for text in [
            "map_cpu:",
            "mask_cpu:0",
            "map_cpu:1*0",
            "map_cpu:1*9999",
            "x",
        ] {
            assert_eq!(text.parse::<CpuBind>(), Err(ParseBindingError::Cpu));
        }
        for text in ["single", "single:0", "per_task:x", "map_gpu:-1"] {
            assert_eq!(text.parse::<GpuBind>(), Err(ParseBindingError::Gpu));
        }
    }
}
