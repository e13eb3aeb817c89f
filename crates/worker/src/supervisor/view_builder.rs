//! Has a child build a run's view. A user's directory may hang, so the supervisor never does that
//! itself.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use turno_model::spec::View;
use turno_model::text::{error_chain, printable_lines};
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;

use super::container::{JobContainer, JoinTarget};
use super::fork::fork;
use super::messages::Assignment;
use super::poll_set::PollSet;
use crate::process_tree;
use crate::view::{self, BuiltView};

/// How long the directories that a view mounts may take to answer.
const BUILD_TIME_MAX: Duration = Duration::from_secs(30);

/// A child that is building a view.
pub struct ViewBuilder {
    pub pid: Pid,
    channel: FdChannel,
    deadline: Instant,
}

/// How far the child has come.
pub enum BuildProgress {
    Building,
    Built(BuiltView),
    /// The view cannot be built, for this cause.
    Failed(String),
    /// A directory has not answered in time.
    Stalled,
}

impl ViewBuilder {
    pub fn start(assignment: &Assignment, view: &View, job: &JobContainer) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let target = JoinTarget {
            namespaces: &job.namespaces,
            ..JoinTarget::default()
        };
        let pid = fork(&target, &[theirs.as_raw_fd()], |joined| {
            let built = match joined {
                Ok(()) => view::build::build(assignment, view, &job.plan)
                    .map_err(|error| printable_lines(&error_chain(&error))),
                Err(error) => Err(error_chain(&error)),
            };
            if let Err(cause) = &built {
                view::output::report_failure(assignment, cause);
            }
            let namespaces = built.iter().flat_map(|built| &built.namespaces);
            let files: Vec<_> = namespaces.map(AsFd::as_fd).collect();
            let sent = theirs
                .try_clone()
                .and_then(|socket| FdChannel::new(socket, Decoder::default()).send(&built, &files));
            u8::from(sent.is_err())
        })?;
        Ok(Self {
            pid,
            channel: FdChannel::new(ours, Decoder::default()),
            deadline: Instant::now() + BUILD_TIME_MAX,
        })
    }

    pub fn register<'a>(&'a self, poll_set: &mut PollSet<'a>) {
        poll_set.readable(self.channel.socket.as_fd());
        poll_set.until(Some(self.deadline));
    }

    pub fn progress(&mut self) -> BuildProgress {
        match self.channel.try_receive::<Result<BuiltView, String>>() {
            Ok(Some(Ok(mut built))) => {
                built.namespaces = self.channel.take_files();
                BuildProgress::Built(built)
            }
            Ok(Some(Err(cause))) => BuildProgress::Failed(cause),
            Ok(None) if Instant::now() < self.deadline => BuildProgress::Building,
            Ok(None) => BuildProgress::Stalled,
            Err(error) => BuildProgress::Failed(format!("cannot set up its mounts: {error}")),
        }
    }

    /// Kills a child that has not answered.
    pub fn kill(self) {
        process_tree::signal(self.pid, libc::SIGKILL);
    }
}

/// Keeps the run's image in the node's cache, even if the worker restarts, while the result lives.
pub fn lock_image(assignment: &Assignment) -> io::Result<Option<File>> {
    let Some(image) = &assignment.image else {
        return Ok(None);
    };
    let lock = File::open(&image.lock_file)?;
    lock.try_lock_shared()?;
    Ok(Some(lock))
}
