//! What the head tells a node in order to start a run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::binding::GpuBind;
use crate::bytes::ByteString;
use crate::config::RunLimits;
use crate::environment::Environment;
use crate::ids::{Digest, NodeName, RunId, User};
use crate::image::ImageOrder;
use crate::is_default;
use crate::shards::GpuShare;
use crate::spec::{Isolation, Program, Task};
use crate::step::{StepIo, ranks_by_node};
use crate::task_setup::TaskSetup;

/// All that a node needs to start a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub run: RunId,
    pub owner: User,
    pub task: Task,
    /// The script's content. Empty unless the program is a script.
    pub script: ByteString,
    pub environment: Environment,
    pub timing: Timing,
    pub memory_mib: u64,
    pub limits: RunLimits,
    /// The job's resources on this node. None for a numbered step, which runs within those of its
    /// job.
    #[serde(rename = "grant")]
    pub resources: Option<NodeResources>,
    /// The GPUs that a step uses, as positions among its job's GPUs on this node. None means all of
    /// them.
    pub gpus: Option<Vec<u32>>,
    /// The layout of the step's tasks. None for a single task, which needs no launcher.
    pub ranks: Option<Ranks>,
    /// The MPI library for a WASI guest. None leaves the search to the system's loader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mpi_library: Option<PathBuf>,
    /// The worker's state directory, which a WASI guest must not move. The worker fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_folder: Option<PathBuf>,
    /// Set if the task has an image, unless it is a step that shares its job's view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageOrder>,
    /// Whether a WASI guest's runner must be in a process sandbox. The worker fills this in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolates_runner: bool,
    /// Whether the run only starts its module as a step, which has all the job's tasks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_ranks: bool,
}

impl Launch {
    /// Returns the module, if the run itself is a WASI guest.
    pub fn guest_module(&self) -> Option<Digest> {
        match self.task.program {
            Program::Module(digest) if !self.starts_ranks => Some(digest),
            _ => None,
        }
    }
}

/// How all tasks of a step are distributed over its nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranks {
    /// The step's nodes.
    pub hosts: Vec<NodeName>,
    /// How many tasks each of `hosts` has.
    pub counts: Vec<u32>,
    /// This node's position in `hosts`.
    #[serde(rename = "here")]
    pub node_index: usize,
    #[serde(rename = "wiring")]
    pub io: StepIo,
    pub gpus_per_task: Option<u32>,
    pub pmix_library: Option<PathBuf>,
    /// The position in `hosts` of each task's node, if the user has chosen them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task_hosts: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: TaskSetup,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpus: StepCpus,
}

/// What a launcher needs to know in order to bind its tasks to CPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepCpus {
    /// The kernel's numbers of the job's CPUs. The supervisor fills this in, and leaves it empty on
    /// a node that does not pin jobs.
    pub pinned: Vec<usize>,
    /// How many CPUs the job may use on this node.
    pub usable: u32,
    /// The positions among those that the step is kept to. If empty, it may use them all.
    pub slots: Vec<u32>,
    pub per_task: u32,
    /// Whether tasks are bound without `--cpu-bind`, if they use exactly the step's CPUs.
    pub binds_by_default: bool,
}

impl Ranks {
    /// Returns the ranks of the tasks on each node.
    pub fn by_node(&self) -> Vec<Vec<u32>> {
        if self.task_hosts.is_empty() {
            return ranks_by_node(&self.counts, self.io.plane);
        }
        let mut ranks = vec![Vec::new(); self.hosts.len()];
        for (rank, &host) in (0..).zip(&self.task_hosts) {
            ranks[host].push(rank);
        }
        ranks
    }

    /// Returns the binding of tasks to GPUs, if there is one. As in Slurm, a lone task has none.
    pub fn gpu_bind(&self) -> Option<GpuBind> {
        if self.size() == 1 {
            return None;
        }
        let per_task = self.gpus_per_task.filter(|gpus| *gpus > 0);
        let asked = self.setup.gpu_bind.clone();
        asked.or(per_task.map(GpuBind::per_task))
    }

    /// Returns the number of tasks on all nodes together.
    pub fn size(&self) -> u32 {
        self.counts.iter().sum()
    }
}

/// What a job has on one node, apart from memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeResources {
    pub cpus: u32,
    /// Its GPUs, as positions in the node's list of GPUs.
    pub gpus: Vec<u32>,
    /// Set if it has only a part of its one GPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_share: Option<GpuShare>,
    /// The size of its `$TMPDIR`, if it has requested one.
    pub scratch_mib: Option<u64>,
    pub isolation: Isolation,
    /// The environment of the prolog and epilog. They run as root, so they get none of the user's
    /// variables.
    pub site_variables: Environment,
    /// Whether two of the job's nodes are the same machine. Its MPI library then expects them to
    /// share memory.
    #[serde(default)]
    pub shares_machine: bool,
    /// Whether its CPUs should be all the threads of as few cores as possible.
    #[serde(default, skip_serializing_if = "is_default")]
    pub whole_cores: bool,
    /// The most CPUs that it should have on one socket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpus_per_socket: Option<u32>,
}

/// The timers that a node keeps for a run. They count from the run's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// When the run is stopped. None means no limit.
    pub limit_ms: Option<u64>,
    /// When a warning signal is sent, and which.
    pub warning: Option<(u64, Signal)>,
    /// Whether the job is suspended, so that other jobs may have its CPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_suspended: bool,
}

/// A Unix signal, and which processes of a run get it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub number: u8,
    /// Whether every process of the run gets it, and not only the first.
    pub whole_tree: bool,
}

impl Signal {
    /// Returns whether this is SIGKILL. No process could survive it, so a run that has no process
    /// yet must not start one.
    pub fn is_kill(self) -> bool {
        self.number == 9
    }
}
