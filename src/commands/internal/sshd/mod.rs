//! The step of `turno ssh`, which serves one SSH connection on its standard streams.
//!
//! Its input begins with a [`Setup`]. `server` then runs OpenSSH's `sshd`, as the job's owner. `sshd`
//! starts each session without the job's variables, so it is told to run `session`, which restores
//! them and starts the shell.

mod server;
mod session;

use std::ffi::OsString;

use anyhow::bail;
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;

use crate::exit::Status;

pub const SUBCOMMAND: &str = "__sshd";

/// The first frame of the step's input. A step's arguments and variables would be no place for a
/// private key.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The server's private key.
    pub host_key: ByteString,
    /// The public keys that the client may use, as in an `authorized_keys` file.
    pub authorized_keys: ByteString,
    pub start: StartDirectory,
}

/// Where the sessions of a connection start.
#[derive(Serialize, Deserialize)]
pub struct StartDirectory {
    /// The job's working directory, in which a shell starts.
    pub path: ByteString,
    /// Whether a command starts there too. Otherwise it starts in the home directory, because `scp`
    /// sends `~/file` as `file`.
    pub is_for_commands: bool,
}

/// Serves a connection. With the path of a session's settings in `args`, it starts that session.
pub fn main(args: &[OsString]) -> Status {
    match args {
        [] => server::main(),
        [settings] => session::main(settings.as_ref()),
        _ => bail!("this command is started by `turno ssh`"),
    }
}
