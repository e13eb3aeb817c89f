//! The PMIx server for one node's ranks: the system's libpmix, in a helper that each step starts.
//!
//! The library has threads and cannot be started twice, so it is kept out of the launcher.
//! This module is the launcher's side. `helper` and `library` run in the helper.

mod abi;
pub mod helper;
mod library;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use turno_model::environment::Environment;
use turno_model::link::{HelperError, Ranks};
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;

use crate::helpers;
use crate::helpers::Role;

/// The most that all nodes together may bring to one barrier.
pub const FENCE_BYTES_MAX: usize = 256 << 20;

/// The step that a helper serves.
#[derive(Serialize, Deserialize)]
struct World {
    name: String,
    ranks: Ranks,
    #[serde(rename = "folder")]
    directory: PathBuf,
}

/// The variables of each rank on this node, or why there is no server.
type StartReply = Result<Vec<Environment>, HelperError>;

/// Why a step has no PMIx server.
#[derive(Debug, thiserror::Error)]
pub enum PmixError {
    #[error("cannot make a directory for PMIx")]
    CreateDirectory(#[source] io::Error),
    #[error("cannot start the PMIx server")]
    Spawn(#[source] io::Error),
    #[error("the PMIx server has crashed")]
    Crashed(#[source] io::Error),
    #[error(transparent)]
    Helper(#[from] HelperError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The launcher's handle on the helper, which ends when this is dropped. The helper sends
/// [`MpiEvent`](super::MpiEvent)s, and takes each barrier's bytes.
pub struct PmixServer {
    pub channel: FdChannel,
    _directory: tempfile::TempDir,
}

/// Returns the command that starts a helper, which serves the other end of `socket`.
pub fn helper_command(socket: UnixStream) -> Command {
    let mut helper = helpers::command(Role::Pmix);
    // The other stores map megabytes of files, which a small scratch space has no room for.
    helper
        .env("PMIX_MCA_gds", "hash")
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::null());
    helper
}

fn spawn_helper() -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    // The launcher reaps all its children in one place.
    helper_command(theirs).spawn()?;
    Ok(ours)
}

impl PmixServer {
    /// Starts the server, and returns it with the variables of each rank on this node. It uses
    /// `helper` if that has been started already.
    pub fn start(
        name: &str,
        ranks: &Ranks,
        scratch: &Path,
        helper: Option<UnixStream>,
    ) -> Result<(Self, Vec<Environment>), PmixError> {
        let directory = tempfile::Builder::new()
            .prefix("pmix-")
            .tempdir_in(scratch)
            .map_err(PmixError::CreateDirectory)?;
        let helper = match helper {
            Some(helper) => helper,
            None => spawn_helper().map_err(PmixError::Spawn)?,
        };

        let mut channel = FdChannel::new(helper, Decoder::with_limit(FENCE_BYTES_MAX));
        let world = World {
            name: name.to_owned(),
            ranks: ranks.clone(),
            directory: directory.path().to_owned(),
        };
        channel.send(&world, &[])?;
        let variables = channel
            .receive::<StartReply>()
            .map_err(PmixError::Crashed)??;
        let server = Self {
            channel,
            _directory: directory,
        };
        Ok((server, variables))
    }
}
