//! What a supervisor keeps from run to run: a warm runner, and its children that belong to no run.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;
use turno_model::link::Launch;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::Pipes;

use super::container::{JobContainer, JoinTarget};
use super::run::Run;
use super::runner::{Runner, RunnerCgroup};
use crate::confine::cgroup::Cgroup;
use crate::helpers::Role;
use crate::helpers::job_setup::{SetupFailure, SetupProcess, SetupTask};
use crate::process_figures::Reaper;
use crate::process_tree;
use crate::process_tree::Reaped;
use crate::supervisor::spawn_error::SpawnError;

/// The state that outlasts a run.
pub struct SupervisorState {
    /// The path at which the current job's script is stored.
    pub script: PathBuf,
    journal: PathBuf,
    /// The prefix of this supervisor's cgroups' names, by which a worker finds them if it dies.
    pub cgroup_prefix: String,
    pub runner: Option<Runner>,
    offered: Option<OfferedGuest>,
    runners_started: u64,
    /// Setup helpers and killed runners, until they are reaped. Their CPU time is not charged to a
    /// run.
    unrelated_children: Vec<Pid>,
    /// The cgroups to remove once they are empty: those of runners that were killed, and of a job
    /// that has left a process stuck in a filesystem.
    pub stale_cgroups: Vec<Cgroup>,
    pub has_children: bool,
    reaper: Reaper,
}

/// A copy of the guest that a warm runner was given, until that runner has accepted it.
struct OfferedGuest {
    launch: Launch,
    module: File,
    pipes: Option<Pipes>,
}

/// What a runner needs to start a guest.
pub struct Guest<'a> {
    pub launch: &'a Launch,
    pub module: &'a File,
    pub pipes: Option<&'a Pipes>,
    pub identity: &'a UnixIdentity,
}

impl Guest<'_> {
    fn send_to(&self, runner: &Runner) -> std::io::Result<()> {
        runner.send_work(self.launch, Some(self.module), self.pipes)
    }

    fn copy(&self) -> std::io::Result<OfferedGuest> {
        let mut pipes = None;
        if let Some([input, output, error]) = self.pipes {
            pipes = Some([input.try_clone()?, output.try_clone()?, error.try_clone()?]);
        }
        Ok(OfferedGuest {
            launch: self.launch.clone(),
            module: self.module.try_clone()?,
            pipes,
        })
    }
}

impl SupervisorState {
    pub fn new(script: PathBuf, journal: PathBuf, cgroup_prefix: String) -> Self {
        Self {
            script,
            journal,
            cgroup_prefix,
            runner: None,
            offered: None,
            runners_started: 0,
            unrelated_children: Vec::new(),
            stale_cgroups: Vec::new(),
            has_children: false,
            reaper: Reaper::new(),
        }
    }

    /// Reaps every child that has ended, and tells `run` of those that are its own.
    pub fn reap(&mut self, mut run: Option<&mut Run>) {
        loop {
            let reaped = self.reaper.reap();
            let Reaped::Process(pid, outcome, figures) = reaped else {
                self.has_children = matches!(reaped, Reaped::OthersLive);
                return;
            };

            let mut is_unrelated = self.unrelated_children.contains(&pid);
            self.unrelated_children.retain(|other| *other != pid);
            if let Some(runner) = self.runner.take_if(|runner| runner.pid == pid) {
                is_unrelated = true;
                self.retire(runner);
            }
            if let Some(run) = &mut run
                && (run.pid == Some(pid) || !is_unrelated)
            {
                run.process_ended(pid, outcome, *figures);
            }
        }
    }

    /// Lets go of what was kept for a runner that has died or been killed.
    fn retire(&mut self, runner: Runner) {
        self.offered = None;
        if let Some(cgroup) = runner.reusable.and_then(|reusable| reusable.cgroup) {
            self.stale_cgroups.push(cgroup);
        }
    }

    /// Removes the stale cgroups that are empty. Call it only between runs, since a run may still
    /// need its runner's cgroup to learn why the runner died.
    pub fn remove_stale_cgroups(&mut self) {
        self.stale_cgroups.retain(|cgroup| !cgroup.remove());
    }

    /// Kills all children and removes their cgroups, before the supervisor exits.
    pub fn shut_down(mut self) {
        self.kill_runner();
        process_tree::kill_descendants();
        // A cgroup can be removed only when its last process has gone. Wait for that, because
        // nothing else will remove these cgroups.
        while !matches!(process_tree::reap(), Reaped::NoneLeft) && !self.stale_cgroups.is_empty() {
            self.remove_stale_cgroups();
            std::thread::sleep(Duration::from_secs(1));
        }
        self.remove_stale_cgroups();
    }

    /// Starts a helper whose CPU time is not charged to the run.
    pub fn start_setup_task(
        &mut self,
        task: &SetupTask,
        files: &[OwnedFd],
    ) -> Result<SetupProcess, SetupFailure> {
        let helper = task.start(&self.journal, files)?;
        self.unrelated_children.push(helper.pid);
        Ok(helper)
    }

    /// Notes a child whose CPU time is not charged to the run.
    pub fn add_unrelated_child(&mut self, pid: Pid) {
        self.unrelated_children.push(pid);
    }

    /// Kills the warm runner, if there is one. It is reaped later.
    pub fn kill_runner(&mut self) {
        if let Some(runner) = self.runner.take() {
            process_tree::signal(runner.pid, libc::SIGKILL);
            self.unrelated_children.push(runner.pid);
            self.retire(runner);
        }
    }

    /// Starts a guest in the warm runner if that fits, and otherwise in a new one.
    pub fn start_guest(
        &mut self,
        guest: &Guest,
        container: &JobContainer,
        target: JoinTarget,
    ) -> Result<&Runner, SpawnError> {
        if !self.try_warm_runner(guest, container) {
            self.kill_runner();
            let runner = self.spawn_runner(guest.identity, container, target)?;
            let runner = self.runner.insert(runner);
            if let Err(e) = guest.send_to(runner) {
                self.kill_runner();
                return Err(e.into());
            }
        }
        Ok(self
            .runner
            .as_ref()
            .expect("it was warm, or has just been started"))
    }

    /// Notes that the runner has accepted its guest.
    pub fn guest_accepted(&mut self) {
        self.offered = None;
    }

    /// Starts the guest that the warm runner has declined in a new runner. Returns `None` if there is
    /// no such guest.
    pub fn restart_guest(
        &mut self,
        container: &JobContainer,
    ) -> Result<Option<&Runner>, SpawnError> {
        let offered = self.offered.take();
        let identity = self.runner.as_ref().map(|runner| runner.identity.clone());
        self.kill_runner();
        let (Some(offered), Some(identity)) = (offered, identity) else {
            return Ok(None);
        };

        let guest = Guest {
            launch: &offered.launch,
            module: &offered.module,
            pipes: offered.pipes.as_ref(),
            identity: &identity,
        };
        let (_, target) = container.create_run_cgroup(offered.launch.run.step, None)?;
        self.start_guest(&guest, container, target).map(Some)
    }

    /// Gives the guest to the warm runner, and returns whether that worked.
    fn try_warm_runner(&mut self, guest: &Guest, container: &JobContainer) -> bool {
        let Some(runner) = &mut self.runner else {
            return false;
        };
        if !container.uses_runner_cgroup || runner.identity != *guest.identity {
            return false;
        }
        let Some(cgroup) = &mut runner.reusable else {
            return false;
        };
        if !cgroup.try_reuse(&container.plan) {
            return false;
        }
        // Only the runner's broker can tell whether the guest's directories are still the same.
        self.offered = guest.copy().ok();
        self.offered.is_some() && guest.send_to(runner).is_ok()
    }

    /// Starts a runner in a cgroup of its own if the job allows that, and otherwise in `target`.
    fn spawn_runner(
        &mut self,
        identity: &UnixIdentity,
        container: &JobContainer,
        mut target: JoinTarget,
    ) -> Result<Runner, SpawnError> {
        self.runners_started += 1;
        if !container.uses_runner_cgroup {
            return Ok(Runner::spawn(Role::Runner, identity, &target, None)?);
        }

        let name = format!("{}runner-{}", self.cgroup_prefix, self.runners_started);
        let reusable = RunnerCgroup::new(&container.plan, &name)?;
        target.cgroup = reusable.cgroup.clone();
        let runner = Runner::spawn(Role::Runner, identity, &target, Some(reusable));
        if runner.is_err()
            && let Some(cgroup) = target.cgroup
        {
            self.stale_cgroups.push(cgroup);
        }
        Ok(runner?)
    }
}
