//! `turno worker`: runs one node's jobs.

use std::path::PathBuf;

use tracing::Level;

use super::Status;
use super::daemon::{self, StopSignals};
use crate::os::paths::StateDir;
use crate::{os, worker};

/// Run a node's jobs for a head on this machine
#[derive(clap::Args)]
pub struct Arguments {
    /// The node's name in the head's configuration [default: this machine's]
    #[arg(long)]
    name: Option<String>,
    /// The head's socket [default: head.sock in the state folder]
    #[arg(long, value_name = "SOCKET", env = "TURNO_HEAD")]
    head: Option<PathBuf>,
    /// Where the spool and compiled modules are [default: /var/lib/turno for root, else ~/.local/state/turno]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Stop when standard input ends, which is how `turno up` takes its workers with it
    #[arg(long, hide = true)]
    tethered: bool,
}

pub async fn main(Arguments { name, head, state, tethered }: Arguments) -> Status {
    daemon::start_log(Level::INFO);
    daemon::raise_open_files_limit();
    let mut signals = StopSignals::listen()?;
    let state = StateDir::create(state.as_deref())?;
    if !state.commands().exists() {
        daemon::link_commands(&state.commands())?;
    }
    let head_socket = std::path::absolute(head.unwrap_or_else(|| state.socket()))?;
    let options = worker::Options { name: name.unwrap_or_else(os::host_name).into(), head_socket, state };
    let (mut input, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    tokio::select! {
        failed = worker::run(options) => match failed? {},
        _ = signals.next() => Ok(0),
        _ = tokio::io::copy(&mut input, &mut nowhere), if tethered => Ok(0),
    }
}
