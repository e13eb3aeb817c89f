//! Keeps a job within what it was given: cgroups, a scratch directory, and namespaces where they
//! are asked for.
//!
//! The worker draws up a [`ConfinementPlan`] for each job, and the job's supervisor carries it out.
//! `memory_limit`, `cpus` and `devices` each limit one resource through a `cgroup`, and `meter`
//! reads what was used. `hierarchy` and `probe` find out what this machine can enforce.

pub mod cgroup;
pub mod cpus;
pub mod devices;
pub mod hierarchy;
pub mod memory_limit;
pub mod meter;
pub mod namespaces;
pub mod probe;
pub mod scratch;
pub mod scratch_fs;
pub mod wasi_sandbox;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use turno_model::environment::Environment;
use turno_model::outcome::Outcome;
use turno_model::shards::GpuShare;
use turno_model::spec::Isolation;
use turno_sys::identity::UnixIdentity;

use self::cgroup::{Cgroup, Limits};
use self::scratch::Scratch;
use crate::helpers::site_script::SiteScript;
use crate::view::ViewPlan;

/// How one job is confined on this node.
///
/// It is stored in supervisors' journals, so it changes only by fields with defaults.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConfinementPlan {
    /// The cgroup in which the job's is created. `None` if the node has no cgroups to use.
    pub parent: Option<Cgroup>,
    pub limits: Limits,
    /// The job's GPUs, as positions in the node's list.
    pub gpus: Vec<u32>,
    /// Set if the job has only a part of its one GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_share: Option<GpuShare>,
    /// What `CUDA_VISIBLE_DEVICES` is set to, on a node with GPUs.
    pub visible_gpus: Option<String>,
    /// The job's `$TMPDIR`. A guest has none unless it asks for `--tmp`.
    pub scratch: Option<Scratch>,
    /// Whether the job asked for `--tmp`. Only then do its guests see the scratch directory.
    pub asked_for_scratch: bool,
    pub isolation: Isolation,
    /// Whether the job has a `/dev/shm` and System V objects of its own, which end with it.
    #[serde(default, rename = "has_own_memory")]
    pub has_private_shm: bool,
    #[serde(default)]
    pub owner: Option<UnixIdentity>,
    /// turno's own directories, which a private `/tmp` or `/dev/shm` must not hide.
    pub kept_visible: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "ViewPlan::is_empty")]
    pub view: ViewPlan,
    pub prolog: Option<SiteScript>,
    pub epilog: Option<SiteScript>,
}

impl ConfinementPlan {
    /// Returns whether the job has namespaces besides those for its shared memory. Creating or
    /// destroying those can take a while.
    pub fn has_namespaces(&self) -> bool {
        self.isolation != Isolation::default()
            || self
                .scratch
                .as_ref()
                .is_some_and(|scratch| scratch.size_mib.is_some())
    }

    /// Sets `SLURM_JOB_EXIT_CODE2` for the epilog.
    pub fn pass_exit_code_to_epilog(&mut self, outcome: &Outcome) {
        if let Some(epilog) = &mut self.epilog {
            let code = format!("{}:{}", outcome.exit_code, outcome.signal);
            epilog
                .variables
                .push("SLURM_JOB_EXIT_CODE2", code.as_bytes());
        }
    }

    /// Returns the scratch directory as the job sees it.
    pub fn scratch_path(&self) -> Option<PathBuf> {
        let scratch = self.scratch.as_ref()?;
        if self.isolation.private_tmp {
            Some("/tmp".into())
        } else {
            Some(scratch.directory.clone())
        }
    }

    /// Adds the variables for the scratch directory and the GPUs.
    ///
    /// A step keeps the `TMPDIR` that its script has chosen. `step_gpus` are its positions among
    /// the job's GPUs, if it has only some of them.
    pub fn add_variables(
        &self,
        environment: &mut Environment,
        is_step: bool,
        step_gpus: Option<&[u32]>,
    ) {
        if let Some(path) = self.scratch_path() {
            let path = path.as_os_str().as_encoded_bytes();
            if !is_step || environment.get("TMPDIR").is_none() {
                environment.push("TMPDIR", path);
            }
            environment.push("SLURM_TMPDIR", path);
        }

        if let Some(job_gpus) = &self.visible_gpus {
            let visible: Vec<_> = job_gpus
                .split(',')
                .zip(0..)
                .filter(|(_, position)| step_gpus.is_none_or(|chosen| chosen.contains(position)))
                .map(|(gpu, _)| gpu)
                .collect();
            environment.push("CUDA_VISIBLE_DEVICES", visible.join(",").as_bytes());
            environment.push("CUDA_DEVICE_ORDER", b"PCI_BUS_ID");
        }
    }
}
