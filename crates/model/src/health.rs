//! What a worker reports about its node: which limits it enforces, its faults, and the state of its
//! GPUs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::cpu_layout::CpuLayout;
use crate::ids::{JobId, Uid};
use crate::limits::{LABEL_BYTES_MAX, MEMORY_MIB_MAX, NODE_FAULTS_MAX, NODE_GPUS_MAX};
use crate::{is_default, text};

/// The reason that a worker reports until its first health check ends. It is not a fault.
pub const HEALTH_CHECK_PENDING: &str = "its first health check has not ended";
/// The reason that a worker reports until NVML first answers. It is not a fault.
pub const NVML_PENDING: &str = "NVML has not answered yet";

/// A worker's report on its node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// A fault of the whole node. While it is set, the node takes no jobs.
    #[serde(rename = "ailment")]
    pub fault: Option<String>,
    /// The version of turno that the worker runs.
    pub version: String,
    pub confinement: Confinement,
    /// The state of each GPU, in the order of the node's list of GPUs.
    pub gpus: Vec<GpuHealth>,
    pub scratch: Option<ScratchSpace>,
    pub user_faults: Vec<UserFault>,
    /// The jobs whose supervisor process does not answer the worker.
    pub unresponsive_jobs: Vec<JobId>,
    #[serde(skip_serializing_if = "is_default")]
    pub load: Option<NodeLoad>,
    /// The layout of the CPUs that the worker may use.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_layout: Option<CpuLayout>,
}

impl Health {
    /// Returns the report with its lists truncated and its texts sanitised, because the head does
    /// not trust a node.
    pub fn sanitized(mut self) -> Self {
        const UNENFORCED_MAX: usize = 16;
        self.gpus.truncate(NODE_GPUS_MAX);
        self.confinement.unenforced.truncate(UNENFORCED_MAX);
        self.user_faults.truncate(NODE_FAULTS_MAX);
        self.unresponsive_jobs.truncate(NODE_FAULTS_MAX);

        sanitize(&mut self.version);
        if let Some(fault) = &mut self.fault {
            sanitize(fault);
        }
        for limit in &mut self.confinement.unenforced {
            sanitize(limit);
        }
        for gpu in &mut self.gpus {
            sanitize(&mut gpu.model);
            if let Some(uuid) = &mut gpu.uuid {
                sanitize(uuid);
            }
            if let Some(cause) = &mut gpu.out {
                sanitize(cause);
            }
        }
        for fault in &mut self.user_faults {
            sanitize(&mut fault.user);
            sanitize(&mut fault.cause);
        }
        self
    }

    /// Returns whether directories hang for so many users that the node's own mounts are the likely
    /// cause.
    pub fn has_broken_mounts(&self) -> bool {
        const USERS_MIN: usize = 3;
        self.user_faults
            .iter()
            .filter(|fault| fault.kind == UserFaultKind::Directory)
            .count()
            >= USERS_MIN
    }

    /// Returns one sentence for each fault that does not close the node.
    pub fn warnings(&self) -> Vec<String> {
        let about_users = self.user_faults.iter().map(|fault| fault.cause.clone());
        let about_jobs = self
            .unresponsive_jobs
            .iter()
            .copied()
            .map(unresponsive_supervisor_warning);
        about_users.chain(about_jobs).collect()
    }

    /// Returns the part of the report that the head stores. A GPU that cannot be measured now keeps
    /// the size that it had in `before`.
    pub fn inventory(&self, before: &Inventory) -> Inventory {
        let mut gpu_memory_mib = Vec::new();
        for (position, gpu) in self.gpus.iter().enumerate() {
            let measured = gpu.sample.map(|sample| sample.memory_mib);
            let measured = measured.filter(|mib| (1..=MEMORY_MIB_MAX).contains(mib));
            gpu_memory_mib.push(measured.or(before.memory_mib_of(position)));
        }
        if gpu_memory_mib.iter().all(Option::is_none) {
            gpu_memory_mib.clear();
        }
        Inventory {
            gpu_memory_mib,
            gpus: self.gpus.iter().map(|gpu| gpu.model.clone()).collect(),
            scratch_mib: self.scratch.map(|scratch| scratch.total_mib),
            cpu_layout: self.cpu_layout,
        }
    }
}

/// Something that keeps a node from running one user's jobs, while it still runs everyone else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserFault {
    pub uid: Uid,
    pub user: String,
    pub kind: UserFaultKind,
    /// A description of the fault. Every user can read it, so it names no path.
    pub cause: String,
}

/// The kinds of fault that affect one user on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserFaultKind {
    /// The node cannot look up the user's account.
    Account,
    /// A directory that the user's jobs use does not answer.
    Directory,
}

/// How busy a node's machine is, as its kernel reports.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeLoad {
    /// The load average of the last five minutes, in hundredths.
    pub cpu_load_hundredths: u32,
    /// The memory that holds nothing, not even the file cache.
    pub free_memory_mib: u64,
}

/// Which resource limits a node enforces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Confinement {
    /// The version of cgroups in use, 1 or 2. Absent if the node cannot use cgroups.
    #[serde(skip_serializing_if = "is_default")]
    pub cgroup_version: Option<u8>,
    /// The limits that the node counts but does not enforce, each with the cause.
    #[serde(skip_serializing_if = "is_default")]
    pub unenforced: Vec<String>,
    /// Whether the node cannot build a sandbox, and so gets no contained jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub cannot_contain: bool,
}

/// The state of one GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct GpuHealth {
    /// The model, as `--gres` names it.
    pub model: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uuid: Option<String>,
    /// Why the GPU is out of service. Absent if jobs can use it.
    #[serde(skip_serializing_if = "is_default")]
    pub out: Option<String>,
    /// The latest measurement.
    #[serde(skip_serializing_if = "is_default")]
    pub sample: Option<GpuSample>,
}

/// One measurement of a GPU's load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GpuSample {
    /// The share of the time in which a kernel ran. Some GPUs do not report it.
    pub busy_percent: Option<u8>,
    pub memory_used_mib: u64,
    /// The GPU's total memory.
    pub memory_mib: u64,
}

/// The disk that holds jobs' `$TMPDIR`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScratchSpace {
    /// How much `--tmp` could request if the disk were empty.
    pub total_mib: u64,
    /// How much `--tmp` can request: the free space, plus what running jobs were given.
    pub usable_mib: u64,
}

/// A summary of how a job has used its GPUs. It is stored as JSON: give a new field a default, and
/// never change or remove a serialised name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct GpuUse {
    /// How many samples `busy_percent` is the mean of. Each sample is of one GPU.
    pub samples: u64,
    /// The mean load over all its GPUs and its whole run time. For a part of a GPU, 100 means that
    /// the job had at least that part of the GPU's time.
    pub busy_percent: f64,
    /// The most memory that it used on one GPU.
    pub peak_memory_mib: u64,
    /// The memory of the GPU, or of the job's part of it, on which that peak was measured.
    pub memory_mib: u64,
    /// Whether that peak is above the job's part of a shared GPU, for which the job is stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub is_over_share: bool,
    /// The longest time for which one of its GPUs has now been idle.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_s: u64,
    /// What went wrong with one of its GPUs while the job held it.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<String>,
}

impl GpuUse {
    /// Adds one sample to the summary.
    pub fn add(&mut self, sample: GpuSample) {
        if let Some(busy) = sample.busy_percent {
            self.samples += 1;
            self.busy_percent += (f64::from(busy) - self.busy_percent) / self.samples as f64;
        }
        if sample.memory_used_mib >= self.peak_memory_mib {
            self.peak_memory_mib = sample.memory_used_mib;
            self.memory_mib = sample.memory_mib;
        }
    }

    /// Returns why the job is stopped, if it has used more than its part of a shared GPU.
    pub fn excess_cause(&self) -> Option<String> {
        let used = self.peak_memory_mib;
        let share = self.memory_mib;
        self.is_over_share.then(|| {
            format!(
                "it used {used}M of GPU memory, and its part of the GPU has {share}M; \
                 ask for more with --gpu-memory"
            )
        })
    }

    /// Combines the summaries of two nodes.
    pub fn merge(self, other: Self) -> Self {
        let samples = self.samples.saturating_add(other.samples);
        let busy_sum =
            self.busy_percent * self.samples as f64 + other.busy_percent * other.samples as f64;
        let fault = self.fault.clone().or(other.fault.clone());
        let idle_s = self.idle_s.max(other.idle_s);
        let rank = |gpu_use: &Self| (gpu_use.is_over_share, gpu_use.peak_memory_mib);
        let with_higher_peak = if rank(&other) > rank(&self) {
            other
        } else {
            self
        };
        Self {
            samples,
            busy_percent: busy_sum / samples.max(1) as f64,
            fault,
            idle_s,
            ..with_higher_peak
        }
    }

    /// Returns the summary with its text sanitised and its percentage in range, because the head
    /// does not trust a node.
    pub fn sanitized(mut self) -> Self {
        if let Some(fault) = &mut self.fault {
            sanitize(fault);
        }
        // The comparison is false for NaN, which JSON cannot represent.
        self.busy_percent = if self.busy_percent > 0.0 {
            self.busy_percent.min(100.0)
        } else {
            0.0
        };
        self
    }
}

/// The hardware that the head remembers while a node's worker is disconnected. It is stored as
/// JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// The model of each GPU.
    pub gpus: Vec<String>,
    /// The memory of each GPU, where it has been measured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Vec<Option<u64>>,
    pub scratch_mib: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_layout: Option<CpuLayout>,
}

impl Inventory {
    /// Returns the measured memory of the GPU at a position.
    pub fn memory_mib_of(&self, gpu: usize) -> Option<u64> {
        *self.gpu_memory_mib.get(gpu)?
    }
}

/// Returns the warning about a job whose supervisor does not answer.
pub fn unresponsive_supervisor_warning(job: JobId) -> String {
    format!("the supervisor process of job {job} does not answer")
}

/// Shortens a text from a node and replaces its control characters. Such text reaches terminals and
/// mail, so it is not trusted.
pub fn sanitize(reported: &mut String) {
    let shortened = text::shorten(reported, LABEL_BYTES_MAX);
    *reported = text::printable(&shortened).into_owned();
}
