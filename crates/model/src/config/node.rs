//! The settings of nodes and their workers.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::cpu_layout::CpuLayout;
use crate::ids::NodeName;
use crate::is_default;
use crate::limits::NODE_SHARED_GPUS_MAX;
use crate::request::Amounts;
use crate::shards::{is_shard, kind_of_shards};
use crate::spec::Isolation;

/// A node's name and resources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeConfig {
    pub name: NodeName,
    pub cpus: u32,
    pub memory_mib: u64,
    /// The model of each GPU. A model's name may be empty.
    pub gpus: Vec<String>,
    /// True if the configuration lists no GPUs, so that `gpus` has those that the worker found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detects_gpus: bool,
    /// How many shards each GPU has, or 0 if jobs do not share its GPUs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_shards: u32,
    /// The memory of each GPU whose size the worker does not measure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpu_memory_mib: Option<u64>,
    /// The labels that `--constraint` can select.
    pub features: Vec<String>,
    /// Its sockets, cores and threads. Absent if they are not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_layout: Option<CpuLayout>,
    /// Its generic resources other than GPUs, by `NAME` or `NAME:TYPE`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub gres: Amounts,
}

impl NodeConfig {
    /// Returns a node that has no features and detects its GPUs.
    pub fn new(name: &str, cpus: u32, memory_mib: u64) -> Self {
        Self {
            name: name.into(),
            cpus,
            memory_mib,
            gpus: Vec::new(),
            detects_gpus: true,
            gpu_shards: 0,
            gpu_memory_mib: None,
            features: Vec::new(),
            cpu_layout: None,
            gres: Amounts::new(),
        }
    }

    /// Returns how many shards the GPU at a position has, or 0 if it is not shared.
    pub fn shards_of(&self, gpu: usize) -> u32 {
        if gpu < self.gpus.len().min(NODE_SHARED_GPUS_MAX) {
            self.gpu_shards
        } else {
            0
        }
    }

    /// Returns its generic resources, with the shards of all its GPUs as `shard` or `shard:MODEL`.
    pub fn gres_with_shards(&self) -> Amounts {
        let mut gres = self.gres.clone();
        for (gpu, model) in self.gpus.iter().enumerate() {
            if self.shards_of(gpu) > 0 {
                *gres.entry(kind_of_shards(model)).or_default() += u64::from(self.gpu_shards);
            }
        }
        gres
    }

    /// Returns whether `shard` is an ordinary generic resource here, which comes with no GPU.
    pub fn has_generic_shards(&self) -> bool {
        self.gres.keys().any(|kind| is_shard(kind))
    }
}

/// How each node confines its jobs and checks its own health. All paths are on the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerSettings {
    /// Whether a root worker that cannot use cgroups refuses to take jobs.
    pub require_cgroups: bool,
    /// Whether each job is bound to its own CPUs.
    pub pin_cpus: bool,
    /// How many processes a job may have for each of its CPUs.
    pub processes_per_cpu: u32,
    /// The directory that holds jobs' `$TMPDIR`. None means one in the state directory.
    pub scratch: Option<PathBuf>,
    /// The isolation that every job gets, whatever it requests.
    pub isolation: Isolation,
    /// Whether jobs use the node's `/dev/shm` and System V objects instead of private ones.
    #[serde(default)]
    pub shares_memory: bool,
    /// Whether native jobs run without `no_new_privs`.
    #[serde(default)]
    pub allows_setuid: bool,
    /// The site's software, which contained jobs see besides the system's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub software: Vec<PathBuf>,
    /// The program that runs before each job.
    pub prolog: Option<PathBuf>,
    /// The program that runs after each job.
    pub epilog: Option<PathBuf>,
    /// The program that periodically checks the node.
    pub health_check: Option<PathBuf>,
    pub health_check_period_s: u64,
    /// The time limit for each run of a site script, such as the prolog.
    pub script_time_limit_s: u64,
    /// The PMIx library. None leaves the search to the system's loader.
    pub pmix_library: Option<PathBuf>,
    /// The MPI library for WASI guests. None leaves the search to the system's loader.
    pub mpi_library: Option<PathBuf>,
    /// How GPUs are managed. None means that they are only counted, as with `simulate`.
    pub gpus: Option<GpuSettings>,
    /// The directory that holds the cache of container images. None means the state directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_cache: Option<PathBuf>,
    /// The size limit of that cache. None means the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_cache_mib: Option<u64>,
}

impl WorkerSettings {
    /// Returns the size limit of the image cache.
    pub fn image_cache_bytes(&self) -> u64 {
        /// Room for three or four of the largest images for machine learning.
        const DEFAULT_MIB: u64 = 100 * 1024;
        let mib = self.image_cache_mib.unwrap_or(DEFAULT_MIB);
        mib.saturating_mul(1 << 20)
    }
}

/// How a node finds and monitors its GPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuSettings {
    /// The NVML library. None leaves the search to the system's loader.
    pub library: Option<PathBuf>,
    /// The directory that holds the GPUs' device files.
    pub device_folder: PathBuf,
    pub sample_period_s: u64,
    /// The names of installed programs that may compute on a GPU outside a job.
    #[serde(default)]
    pub allowed_programs: Vec<String>,
}

/// The settings that workers apply to each run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RunLimits {
    /// The time between SIGTERM and SIGKILL.
    pub kill_wait_s: u64,
    /// How much a WASI guest may write to its standard output and error together.
    pub guest_output_mib: u64,
    /// How much a WASI guest may add to the files in its directories.
    #[serde(default = "default_guest_files_mib")]
    pub guest_files_mib: u64,
    /// How long compiling a module may take.
    pub compile_time_s: u64,
    /// How much memory compiling a module may take.
    pub compile_memory_mib: u64,
}

/// Returns the default of [`RunLimits::guest_files_mib`].
pub fn default_guest_files_mib() -> u64 {
    10 * 1024
}
