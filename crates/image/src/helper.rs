//! Starts the helpers of a pull, and carries requests to them.
//!
//! A helper's standard input is a socket. The first message is the identity to assume. Each later
//! one is a request, whose answer is a value or the text of an error.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::stat::{Mode, umask};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, Interest};
use turno_model::text::error_chain;
use turno_sys::fd_channel::{FdChannel, send_with_files};
use turno_sys::frame::{self, Decoder};
use turno_sys::identity::UnixIdentity;

use crate::error::ImageError;
use crate::limits::HELPER_BYTES_MAX;
use crate::{fetcher, unpacker};

/// The worker's variables that the fetcher inherits, in upper or lower case.
const NETWORK_VARIABLES: [&str; 5] = [
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// One of a pull's two helpers.
#[derive(Clone, Copy, PartialEq)]
pub enum HelperKind {
    Fetcher,
    Unpacker,
}

impl HelperKind {
    fn failure(self, source: io::Error) -> ImageError {
        let name = match self {
            Self::Fetcher => "fetcher",
            Self::Unpacker => "unpacker",
        };
        ImageError::Helper { name, source }
    }

    /// Answers requests until the socket is closed.
    fn serve(self, channel: FdChannel, identity: &UnixIdentity) -> io::Result<()> {
        match self {
            Self::Fetcher => fetcher::serve(channel, &identity.home),
            Self::Unpacker => unpacker::serve(channel),
        }
    }
}

/// How helpers are started.
#[derive(Clone, Copy)]
pub enum Helpers {
    /// The function returns a command whose process calls [`run_helper`].
    Processes(fn(HelperKind) -> Command),
    /// They are threads, which keep the identity of the test.
    #[cfg(test)]
    Threads,
}

/// Runs this process as a helper, until the worker closes its standard input.
pub fn run_helper(kind: HelperKind) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut channel = FdChannel::new(socket, Decoder::default());
    let identity: UnixIdentity = channel.receive()?;

    // This fails only if the worker has a lower limit already.
    _ = setrlimit(Resource::RLIMIT_DATA, HELPER_BYTES_MAX, HELPER_BYTES_MAX);
    umask(Mode::empty());
    if kind == HelperKind::Fetcher || turno_sys::accounts::is_root() {
        identity.assume().map_err(io::Error::other)?;
    } else {
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
    }
    kind.serve(channel, &identity)
}

/// Sends the result of a request to the worker.
pub fn answer(
    channel: &FdChannel,
    result: Result<impl Serialize, impl std::error::Error>,
) -> io::Result<()> {
    channel.send(&result.map_err(|error| error_chain(&error)), &[])
}

/// The worker's end of a helper. Dropping it kills the helper.
pub struct Helper {
    kind: HelperKind,
    socket: tokio::net::UnixStream,
    decoder: Decoder,
    _process: Option<tokio::process::Child>,
}

impl Helper {
    /// Starts a helper that runs as `identity`.
    pub async fn start(
        helpers: Helpers,
        kind: HelperKind,
        identity: &UnixIdentity,
    ) -> Result<Self, ImageError> {
        let mut helper = Self::spawn(helpers, kind).map_err(|error| kind.failure(error))?;
        let sent = helper.send(identity, &[]).await;
        sent.map_err(|error| kind.failure(error))?;
        Ok(helper)
    }

    fn spawn(helpers: Helpers, kind: HelperKind) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = match helpers {
            Helpers::Processes(command) => Some(spawn_process(command(kind), kind, theirs)?),
            #[cfg(test)]
            Helpers::Threads => {
                std::thread::spawn(move || {
                    let mut channel = FdChannel::new(theirs, Decoder::default());
                    let identity = channel.receive()?;
                    kind.serve(channel, &identity)
                });
                None
            }
        };
        ours.set_nonblocking(true)?;
        Ok(Self {
            kind,
            socket: tokio::net::UnixStream::from_std(ours)?,
            decoder: Decoder::default(),
            _process: process,
        })
    }

    /// Sends a request with its files, and awaits the answer.
    pub async fn call<Answer: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        files: &[BorrowedFd<'_>],
    ) -> Result<Answer, ImageError> {
        let kind = self.kind;
        let sent = self.send(request, files).await;
        sent.map_err(|error| kind.failure(error))?;

        let received = self.decoder.receive_async(&mut self.socket).await;
        let answer: Result<Answer, String> = received.map_err(|error| kind.failure(error))?;
        answer.map_err(ImageError::Reported)
    }

    async fn send(&mut self, message: &impl Serialize, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let frame = frame::encode(message);
        let send = || send_with_files(self.socket.as_fd(), &frame, files);
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        self.socket.write_all(&frame[sent..]).await
    }
}

fn spawn_process(
    mut command: Command,
    kind: HelperKind,
    socket: UnixStream,
) -> io::Result<tokio::process::Child> {
    if kind == HelperKind::Fetcher {
        command.envs(std::env::vars_os().filter(|(name, _)| {
            let is_named = |wanted: &&str| name.eq_ignore_ascii_case(wanted);
            NETWORK_VARIABLES.iter().any(is_named)
        }));
    }
    tokio::process::Command::from(command)
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
}
