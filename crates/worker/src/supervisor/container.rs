//! A job's cgroup, namespaces and scratch directory on one node.
//!
//! The supervisor of the job's main run creates them, and the supervisors of its steps share them.

use std::fs;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use serde::{Deserialize, Serialize};
use turno_model::ids::{JobId, StepId};
use turno_model::outcome::Usage;
use turno_model::spec::View;
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;
use turno_sys::sandbox::{SandboxError, namespaces};

use crate::confine::cgroup::{Cgroup, CgroupError};
use crate::confine::meter::Peak;
use crate::confine::{ConfinementPlan, meter};
use crate::helpers::job_setup::SetupFailure;
use crate::view::BuiltView;

/// What all of a job's runs on a node share.
///
/// It is sent to steps' supervisors, which may be of a later version.
#[derive(Serialize, Deserialize)]
pub struct JobContainer {
    pub plan: ConfinementPlan,
    pub cgroup: Option<Cgroup>,
    /// Whether the job is a guest that needs nothing of its own. It then uses the runner's cgroup,
    /// which is kept from job to job.
    #[serde(rename = "is_runners")]
    pub uses_runner_cgroup: bool,
    #[serde(skip)]
    pub namespaces: Vec<OwnedFd>,
    /// The view of the job, or in a step's copy that of the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<BuiltView>,
    #[serde(skip)]
    scratch_lock: Option<File>,
}

/// The cgroup and namespaces that a new process must join before it becomes the job's user.
#[derive(Default)]
pub struct JoinTarget<'a> {
    pub cgroup: Option<Cgroup>,
    pub namespaces: &'a [OwnedFd],
    pub view: Option<&'a BuiltView>,
}

/// Why a forked child cannot join its [`JoinTarget`].
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Cgroup(#[from] CgroupError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Returns the name of a job's cgroup.
pub fn cgroup_name(cgroup_prefix: &str, job: JobId) -> String {
    format!("{cgroup_prefix}job-{job}")
}

/// Returns the name of a run's cgroup inside its job's.
pub fn run_cgroup_name(step: StepId) -> String {
    match step {
        StepId::Main => "main".to_owned(),
        StepId::Numbered(number) => format!("step-{number}"),
    }
}

impl JobContainer {
    pub fn new(plan: ConfinementPlan, is_guest: bool) -> Self {
        let uses_runner_cgroup = is_guest && plan.scratch.is_none();
        Self {
            plan,
            cgroup: None,
            uses_runner_cgroup,
            namespaces: Vec::new(),
            view: None,
            scratch_lock: None,
        }
    }

    /// Creates the cgroup and the scratch directory, which is quick. The rest is left to a
    /// [`SetupTask`](crate::helpers::job_setup::SetupTask).
    pub fn open(
        &mut self,
        job: JobId,
        cgroup_prefix: &str,
        owner: &UnixIdentity,
    ) -> Result<(), SetupFailure> {
        if let Some(parent) = &self.plan.parent
            && !self.uses_runner_cgroup
        {
            let name = cgroup_name(cgroup_prefix, job);
            let cgroup = parent
                .create_limited(&name, &self.plan.limits, true)
                .map_err(|cause| SetupFailure::draining(error_chain(&cause)))?;
            self.cgroup = Some(cgroup);
        }

        if let Some(scratch) = &self.plan.scratch {
            // With namespaces, the user gets the directory only after the mounts are made.
            let owner = if self.plan.has_namespaces() {
                None
            } else {
                Some(owner)
            };
            // A failure does not drain the node: the worker sees for itself when the disk is full,
            // and when it no longer is.
            let lock = scratch
                .create(owner)
                .map_err(|cause| SetupFailure::temporary(error_chain(&cause)))?;
            self.scratch_lock = Some(lock);
        }
        Ok(())
    }

    /// Removes what can be removed at once, and returns whether nothing is left to do.
    pub fn try_close(&mut self) -> bool {
        self.view = None;
        if !self.plan.has_namespaces() {
            // This frees the job's shared memory.
            self.namespaces.clear();
        }
        // Removing the usual child by name saves a search for it.
        if let Some(cgroup) = &self.cgroup
            && cgroup.run_child(&run_cgroup_name(StepId::Main)).remove()
            && cgroup.remove()
        {
            self.cgroup = None;
        }
        if self.cgroup.is_some() || self.plan.epilog.is_some() || !self.namespaces.is_empty() {
            return false;
        }

        match &self.plan.scratch {
            Some(scratch) if self.scratch_lock.is_some() => {
                fs::remove_dir(&scratch.directory).is_ok()
            }
            _ => true,
        }
    }

    /// Returns the descriptors that are sent with the container. Those of the view come last.
    pub fn files(&self) -> Vec<BorrowedFd<'_>> {
        let of_view = self.view.iter().flat_map(|view| &view.namespaces);
        let files = self.namespaces.iter().chain(of_view);
        files.map(AsFd::as_fd).collect()
    }

    /// Takes the descriptors that came with the container.
    pub fn set_files(&mut self, mut files: Vec<OwnedFd>) {
        if let Some(view) = &mut self.view {
            view.namespaces = files.split_off(files.len().saturating_sub(view.namespace_count));
        }
        self.namespaces = files;
    }

    /// Returns whether the container has this view, and it can be entered.
    pub fn has_view(&self, view: &View) -> bool {
        self.view.as_ref().is_some_and(|built| {
            built.view == *view && built.namespaces.len() == built.namespace_count
        })
    }

    /// Creates the cgroup of one run, with a memory limit of its own if one is given.
    pub fn create_run_cgroup(
        &self,
        step: StepId,
        memory_mib: Option<u64>,
    ) -> Result<(Option<RunCgroup>, JoinTarget<'_>), CgroupError> {
        let mut target = JoinTarget {
            cgroup: None,
            namespaces: &self.namespaces,
            view: self.view.as_ref(),
        };
        let Some(job) = &self.cgroup else {
            return Ok((None, target));
        };

        let cgroup = job.create_run_child(&run_cgroup_name(step), memory_mib)?;
        target.cgroup = Some(cgroup.within(job));
        Ok((Some(RunCgroup::new(cgroup, Some(job.clone()))), target))
    }
}

impl JoinTarget<'_> {
    /// Moves the calling process in. `is_in_cgroup` says that it was created in the cgroup.
    pub fn join(&self, is_in_cgroup: bool) -> Result<(), JoinError> {
        if let Some(cgroup) = &self.cgroup
            && !is_in_cgroup
        {
            cgroup.join()?;
        }
        namespaces::enter(self.namespaces)?;
        if let Some(view) = self.view {
            namespaces::enter(&view.namespaces)?;
        }
        Ok(())
    }

    pub fn is_contained(&self) -> bool {
        self.view.is_some_and(|built| built.view.is_contained)
    }
}

/// The cgroup that holds one run's processes and no others, with its memory samples.
pub struct RunCgroup {
    pub cgroup: Cgroup,
    job: Option<Cgroup>,
    peak: Peak,
    job_peak: Peak,
}

impl RunCgroup {
    pub fn new(cgroup: Cgroup, job: Option<Cgroup>) -> Self {
        Self {
            cgroup,
            job,
            peak: Peak::default(),
            job_peak: Peak::default(),
        }
    }

    /// Samples the run's memory, and with `with_steps` the whole job's too.
    pub fn sample(&mut self, with_steps: bool) {
        self.peak.sample(&self.cgroup);
        if let Some(job) = &self.job
            && with_steps
        {
            self.job_peak.sample(job);
        }
    }

    /// Returns the run's usage. The cgroup's figures replace `reaped`, which is from `wait4`.
    pub fn usage(&mut self, reaped: Usage, with_steps: bool) -> Usage {
        let (user_cpu_ms, system_cpu_ms) =
            meter::cpu_ms(&self.cgroup).unwrap_or((reaped.user_cpu_ms, reaped.system_cpu_ms));
        let peak_memory_kib = self.peak.kib(&self.cgroup, reaped.peak_memory_kib);
        let peak_with_steps_kib = match &self.job {
            Some(job) if with_steps => self.job_peak.kib(job, 0),
            _ => 0,
        };
        Usage {
            user_cpu_ms,
            system_cpu_ms,
            peak_memory_kib,
            peak_with_steps_kib,
        }
    }

    /// Returns whether a fork has failed at the limit on processes. Kernels differ in whether they
    /// count that in the run's cgroup or in the job's.
    pub fn was_refused_a_process(&self) -> bool {
        meter::was_refused_a_process(&self.cgroup)
            || self.job.as_ref().is_some_and(meter::was_refused_a_process)
    }
}
