//! The helper for slow work before and after a job: the prolog, mounts, the epilog and clean-up. It
//! also runs the health check.
//!
//! Doing this in a helper means that no supervisor or worker ever blocks on it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use turno_model::ids::JobId;
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::sandbox;

use super::Role;
use super::site_script::SiteScript;
use crate::confine::cgroup::Cgroup;
use crate::confine::scratch::Scratch;
use crate::confine::{ConfinementPlan, namespaces, scratch};
use crate::supervisor::container::JoinTarget;
use crate::{helpers, supervisor, view};

/// The work that one helper does.
#[derive(Serialize, Deserialize)]
pub enum SetupTask {
    /// Runs the prolog and creates the namespaces, whose descriptors come with the result.
    Open {
        job: JobId,
        plan: Box<ConfinementPlan>,
        owner: UnixIdentity,
    },
    /// Kills what is left in the cgroups. Given a plan, it also runs the epilog and deletes the
    /// scratch directory. The descriptors of the job's namespaces are sent with it, and then
    /// `view_namespace_count` of its view.
    Close {
        job: JobId,
        cgroups: Vec<Cgroup>,
        plan: Option<Box<ConfinementPlan>>,
        view_namespace_count: usize,
    },
    /// Deletes the directory of a step's view. The job's namespaces are sent with it.
    RemoveView(PathBuf),
    CheckHealth(SiteScript),
}

/// A failure of the node, and not of the job, to set up or clean up.
#[derive(Serialize, Deserialize)]
pub struct SetupFailure {
    pub cause: String,
    /// Whether to drain the node, because other jobs would fail too.
    pub drains: bool,
}

pub type SetupResult = Result<(), SetupFailure>;

impl SetupFailure {
    /// Returns a failure that drains the node.
    pub fn draining(cause: String) -> Self {
        Self {
            cause,
            drains: true,
        }
    }

    /// Returns a failure after which the node goes on taking jobs.
    pub fn temporary(cause: String) -> Self {
        Self {
            cause,
            drains: false,
        }
    }

    fn of_helper(cause: io::Error) -> Self {
        Self::draining(format!("a helper of the worker has failed: {cause}"))
    }
}

/// A helper that a supervisor has started, and whose result is awaited.
pub struct SetupProcess {
    pub pid: Pid,
    pub channel: FdChannel,
}

impl SetupProcess {
    /// Returns the helper's result if it has arrived.
    pub fn try_result(&mut self) -> Option<SetupResult> {
        match self.channel.try_receive() {
            Ok(result) => result,
            Err(e) => Some(Err(SetupFailure::of_helper(e))),
        }
    }
}

impl SetupTask {
    fn spawn(
        &self,
        journal: Option<&Path>,
        files: &[OwnedFd],
    ) -> io::Result<(std::process::Child, FdChannel)> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = helpers::command(Role::JobSetup)
            .args(journal)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()?;

        let channel = FdChannel::new(ours, Decoder::default());
        let files: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        // If this fails, so does receiving the result.
        _ = channel.send(self, &files);
        Ok((child, channel))
    }

    /// Starts the helper without waiting for it. This is for a supervisor, which reaps all its
    /// children in one place.
    pub fn start(&self, journal: &Path, files: &[OwnedFd]) -> Result<SetupProcess, SetupFailure> {
        match self.spawn(Some(journal), files) {
            Ok((child, channel)) => Ok(SetupProcess {
                pid: Pid::from_raw(child.id() as i32),
                channel,
            }),
            // Jobs can use up the node's processes for a moment. That need not drain the node if
            // nothing has been set up yet.
            Err(cause) => Err(SetupFailure {
                drains: !matches!(self, Self::Open { .. }),
                ..SetupFailure::of_helper(cause)
            }),
        }
    }

    /// Runs the helper and awaits its result. This is for the worker.
    pub async fn run(self) -> SetupResult {
        let wait = move || {
            let (mut child, mut channel) = self.spawn(None, &[])?;
            let result = channel.receive();
            child.wait()?;
            result
        };
        let joined = tokio::task::spawn_blocking(wait).await;
        joined
            .unwrap_or_else(|e| Err(e.into()))
            .map_err(SetupFailure::of_helper)?
    }
}

/// Runs the helper. Standard input is a socket that brings the [`SetupTask`] and takes the
/// [`SetupResult`].
///
/// The helper holds a lock on its supervisor's `journal`, so that a worker can wait for it if that
/// supervisor is killed.
pub fn main(journal: Option<&Path>) -> anyhow::Result<()> {
    let journal = journal.and_then(|path| std::fs::File::open(path).ok());
    if let Some(file) = &journal {
        _ = file.lock_shared();
    }
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let mut parent = FdChannel::new(socket.into(), Decoder::default());
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    supervisor::fork::reset_signals();

    let task = parent.receive()?;
    let (result, namespaces): (SetupResult, _) = match execute(task, &mut parent) {
        Ok(namespaces) => (Ok(()), namespaces),
        Err(failure) => (Err(failure), Vec::new()),
    };

    let files: Vec<_> = namespaces.iter().map(AsFd::as_fd).collect();
    // If the parent has died, the worker starts another helper to clean up.
    _ = parent.send(&result, &files);
    Ok(())
}

/// Carries out a task, and returns the namespaces that it has created.
fn execute(task: SetupTask, parent: &mut FdChannel) -> Result<Vec<OwnedFd>, SetupFailure> {
    match task {
        SetupTask::Open { job, plan, owner } => return open(job, &plan, &owner),
        SetupTask::Close {
            job,
            cgroups,
            plan,
            view_namespace_count,
        } => {
            remove_cgroups(&cgroups);
            if let Some(plan) = plan {
                let mut namespaces = parent.take_files();
                let view_start = namespaces.len().saturating_sub(view_namespace_count);
                let of_view = namespaces.split_off(view_start);
                if plan.view.is_contained {
                    keep_new_home_entries(job, &plan, &namespaces, of_view);
                }
                close(job, &plan, namespaces)?;
            }
        }
        SetupTask::RemoveView(directory) => {
            // What stays is deleted with the job's scratch directory.
            if sandbox::namespaces::enter(&parent.take_files()).is_ok() {
                _ = scratch::remove(&directory);
            }
        }
        SetupTask::CheckHealth(script) => run_script(Some(&script), "the health check")?,
    }
    Ok(Vec::new())
}

fn run_script(script: Option<&SiteScript>, name: &str) -> SetupResult {
    let Some(script) = script else { return Ok(()) };
    script
        .run()
        .map_err(|cause| SetupFailure::draining(format!("{name} {}", error_chain(&cause))))
}

fn open(
    job: JobId,
    plan: &ConfinementPlan,
    owner: &UnixIdentity,
) -> Result<Vec<OwnedFd>, SetupFailure> {
    run_script(plan.prolog.as_ref(), &format!("the prolog for job {job}"))?;
    if !plan.has_namespaces() && !plan.has_private_shm {
        return Ok(Vec::new());
    }

    // Users choose the size of the scratch space, and must not be able to drain a node with it.
    namespaces::create(plan, owner).map_err(|cause| SetupFailure::temporary(error_chain(&cause)))
}

/// Kills the cgroups' processes and removes the cgroups. It never gives up, since what a process
/// holds is not free until the process has gone.
fn remove_cgroups(cgroups: &[Cgroup]) {
    let began = Instant::now();
    for cgroup in cgroups {
        while !cgroup.remove() {
            cgroup.kill();
            let pause = began.elapsed() / 8;
            std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_secs(1)));
        }
    }
}

/// Has children move what a contained job has added to its home, as the job's owner. If that fails,
/// the files stay in their hidden directory there.
fn keep_new_home_entries(
    job: JobId,
    plan: &ConfinementPlan,
    namespaces: &[OwnedFd],
    of_view: Vec<OwnedFd>,
) {
    let (Some(scratch), Some(owner)) = (plan.scratch_path(), &plan.owner) else {
        return;
    };
    let record = view::stand_in::record_path(&scratch).metadata();
    if record.is_ok_and(|record| record.len() == 0) {
        return;
    }
    if !of_view.is_empty() {
        let kept: Vec<_> = of_view.iter().map(AsRawFd::as_raw_fd).collect();
        run_in_child(namespaces, &kept, || {
            view::stand_in::keep_detached_files(&scratch, &of_view, owner)
        });
    }
    drop(of_view);
    run_in_child(namespaces, &[], || {
        view::stand_in::keep_new_entries(job, &scratch, owner)
    });
}

/// Runs `work` in a child that has entered the namespaces and has the `kept` descriptors, and waits
/// for it.
fn run_in_child(namespaces: &[OwnedFd], kept: &[RawFd], work: impl FnOnce() -> io::Result<()>) {
    let target = JoinTarget {
        namespaces,
        ..JoinTarget::default()
    };
    let child = supervisor::fork::fork(&target, kept, |joined| {
        u8::from(joined.is_err() || work().is_err())
    });
    if let Ok(child) = child {
        _ = nix::sys::wait::waitpid(child, None);
    }
}

fn close(job: JobId, plan: &ConfinementPlan, namespaces: Vec<OwnedFd>) -> SetupResult {
    let epilog = run_script(plan.epilog.as_ref(), &format!("the epilog for job {job}"));
    namespaces::destroy(plan, namespaces)
        .map_err(|cause| SetupFailure::draining(error_chain(&cause)))?;

    // The job's user can make this fail, so it does not drain the node. The worker tries again at
    // its next start.
    if let Some(Scratch { directory, .. }) = &plan.scratch
        && let Err(e) = scratch::remove(directory)
    {
        eprintln!("job {job}: cannot delete {}: {e}", directory.display());
    }
    epilog
}
