//! Starts WASI runners and launchers, and sends them their work.
//!
//! A supervisor keeps its runner warm for the same user's next guest.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use nix::unistd::Pid;
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::text::error_chain;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame;
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::Pipes;
use turno_wasi::runner::RunnerReply;

use super::container::JoinTarget;
use super::fork::fork;
use crate::confine::ConfinementPlan;
use crate::confine::cgroup::{Cgroup, CgroupError, Limits};
use crate::helpers::Role;
use crate::{helpers, launcher};

/// The limit on a write to a runner. Its user can stop a runner with a signal, which must not block
/// the supervisor too.
const SEND_TIME_MAX: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: usize = 64 * 1024;

/// A runner or launcher process, and the channel to it.
pub struct Runner {
    pub pid: Pid,
    pub identity: UnixIdentity,
    pub channel: FdChannel,
    /// What its earlier guests have used.
    pub usage: Usage,
    /// The confinement that lets it serve further jobs. `None` for a runner inside a job's
    /// container, which ends with its one guest.
    pub reusable: Option<RunnerCgroup>,
}

/// The confinement of a runner that serves job after job.
pub struct RunnerCgroup {
    pub cgroup: Option<Cgroup>,
    parent: Option<Cgroup>,
    limits: Limits,
}

impl RunnerCgroup {
    pub fn new(plan: &ConfinementPlan, name: &str) -> Result<Self, CgroupError> {
        let cgroup = plan
            .parent
            .as_ref()
            .map(|parent| parent.create_limited(name, &plan.limits, false))
            .transpose()?;
        Ok(Self {
            cgroup,
            parent: plan.parent.clone(),
            limits: plan.limits.clone(),
        })
    }

    /// Applies the next job's limits, and returns whether that worked. A lower memory limit is
    /// refused, since it might kill the runner for what it still holds.
    pub fn try_reuse(&mut self, plan: &ConfinementPlan) -> bool {
        let fits = self.parent == plan.parent
            && self.limits.memory_mib <= plan.limits.memory_mib
            && self
                .cgroup
                .as_ref()
                .is_none_or(|cgroup| cgroup.set_limits(&plan.limits, Some(&self.limits)).is_ok());
        self.limits.clone_from(&plan.limits);
        fits
    }
}

impl Runner {
    /// Starts a runner inside `target`. A launcher is started in the same way, with another `role`.
    pub fn spawn(
        role: Role,
        identity: &UnixIdentity,
        target: &JoinTarget,
        reusable: Option<RunnerCgroup>,
    ) -> io::Result<Self> {
        let log = io::stderr().as_fd().try_clone_to_owned()?;
        let exec = |socket: &UnixStream| {
            let Err(error) = exec_helper(role, socket, &log);
            Err(error)
        };
        let runner = Self::fork(role, identity, target, Some(log.as_raw_fd()), exec)?;
        Ok(Self { reusable, ..runner })
    }

    /// Starts a launcher in a view. It is only forked, since an image need not have the libraries
    /// with which to run this program again.
    pub fn fork_launcher(
        identity: &UnixIdentity,
        target: &JoinTarget,
        pmix_helper: Option<UnixStream>,
    ) -> io::Result<Self> {
        let kept = pmix_helper.as_ref().map(AsRawFd::as_raw_fd);
        Self::fork(Role::Launcher, identity, target, kept, |socket| {
            nix::unistd::dup2_stdin(socket)?;
            nix::sys::prctl::set_name(c"turno-launcher")?;
            launcher::main(pmix_helper).map_err(io::Error::other)
        })
    }

    /// Forks a child that runs `serve` with its socket, and keeps the descriptor `kept`.
    fn fork(
        role: Role,
        identity: &UnixIdentity,
        target: &JoinTarget,
        kept: Option<RawFd>,
        serve: impl FnOnce(&UnixStream) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(SEND_TIME_MAX))?;
        let channel = FdChannel::new(ours, Decoder::with_limit(REPLY_BYTES_MAX));
        channel.send(identity, &[])?;

        let kept = Vec::from_iter(kept.into_iter().chain([theirs.as_raw_fd()]));
        let pid = fork(target, &kept, |joined| {
            let cause = match joined {
                Ok(()) => match serve(&theirs) {
                    Ok(()) => return 0,
                    Err(error) => error_chain(&error),
                },
                Err(error) => error_chain(&error),
            };
            let cause = format!("the node cannot start a {role}: {cause}");
            let outcome = Outcome::failed(Ending::NodeFailed, cause);
            _ = frame::send(&theirs, &RunnerReply::Done(outcome));
            1
        })?;
        Ok(Self {
            pid,
            identity: identity.clone(),
            channel,
            usage: Usage::default(),
            reusable: None,
        })
    }

    /// Sends the work, with the descriptors of the module and then of the pipes.
    pub fn send_work(
        &self,
        work: &impl serde::Serialize,
        module: Option<&File>,
        pipes: Option<&Pipes>,
    ) -> io::Result<()> {
        let mut files = Vec::new();
        if let Some(module) = module {
            files.push(module.as_fd());
        }
        if let Some(pipes) = pipes {
            files.extend(pipes.iter().map(AsFd::as_fd));
        }
        self.channel.send(work, &files)
    }
}

/// Replaces this process with a helper that has `socket` as its input. Returns only on failure.
fn exec_helper(
    role: Role,
    socket: &UnixStream,
    log: &OwnedFd,
) -> io::Result<std::convert::Infallible> {
    let input = OwnedFd::from(socket.try_clone()?);
    let error = log.try_clone()?;
    Err(helpers::command(role).stdin(input).stderr(error).exec())
}
