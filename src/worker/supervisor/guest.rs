//! The supervisor's hold on a WASI runner, which it keeps for the same user's next guest.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::Pid;

use crate::model::link::Launch;
use crate::model::outcome::Usage;
use crate::os::frame::Decoder;
use crate::worker::courier::Courier;
use crate::worker::identity::Identity;
use crate::worker::stdio::Pipes;

/// Its user can stop a runner with a signal, which must not stop the supervisor too.
const SEND_TIME_MAX: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: usize = 64 * 1024;

pub struct Runner {
    pub pid: Pid,
    pub identity: Identity,
    pub courier: Courier,
    /// What its earlier guests took.
    pub spent: Usage,
}

impl Runner {
    pub fn spawn(identity: &Identity) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(SEND_TIME_MAX))?;
        let courier = Courier::new(ours, Decoder::with_limit(REPLY_BYTES_MAX));
        courier.send(identity, &[])?;
        // The supervisor reaps all its children in one place.
        let child = crate::worker::helper("runner").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).spawn()?;
        Ok(Self { pid: Pid::from_raw(child.id() as i32), identity: identity.clone(), courier, spent: Usage::default() })
    }

    pub fn hand(&self, launch: &Launch, module: &File, pipes: Option<&Pipes>) -> io::Result<()> {
        let files: Vec<_> = [module.as_fd()].into_iter().chain(pipes.into_iter().flatten().map(AsFd::as_fd)).collect();
        self.courier.send(launch, &files)
    }
}
