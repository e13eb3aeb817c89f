//! Starts a session's shell, command or file transfer with the job's variables.

use std::ffi::OsStr;
use std::fs::File;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_model::environment::Variables;
use turno_sys::{frame, openssh};

use super::StartDirectory;
use crate::exit::Status;
use crate::{print, submission};

/// The command that `sshd` asks for when a client wants SFTP.
pub const SFTP_COMMAND: &str = "turno-sftp";

/// The variable in which `sshd` passes the client's command.
const COMMAND_VARIABLE: &str = "SSH_ORIGINAL_COMMAND";

/// What the server passes to each session.
#[derive(Serialize, Deserialize)]
pub struct SessionSettings {
    job_variables: Variables,
    start: StartDirectory,
}

impl SessionSettings {
    /// Returns settings with this process's variables.
    pub fn new(start: StartDirectory) -> Self {
        let mut job_variables = submission::environment();
        job_variables.retain(|name, _| !describes_a_connection(name));
        Self {
            job_variables,
            start,
        }
    }
}

/// Returns whether a variable is about the terminal or the connection that a job was submitted from.
fn describes_a_connection(name: &str) -> bool {
    const NAMES: [&str; 6] = ["TERM", "COLORTERM", "DISPLAY", "TMUX", "TMUX_PANE", "STY"];
    NAMES.contains(&name) || name.starts_with("SSH_") || name.starts_with("VSCODE_")
}

/// Replaces this process with the session's program.
pub fn main(settings: &Path) -> Status {
    let settings: SessionSettings = File::open(settings)
        .and_then(frame::receive_exactly)
        .context("cannot read the job's variables")?;
    let mut variables = submission::environment();
    let requested = variables.remove(COMMAND_VARIABLE);
    variables.extend(settings.job_variables);
    add_programs_from_node(&mut variables);

    let shell = choose_shell(&variables);
    variables.insert("SHELL".to_owned(), ByteString::from_os(&shell));
    let mut directory = &settings.start.path;
    if requested.is_some() && !settings.start.is_for_commands {
        directory = variables.get("HOME").unwrap_or(directory);
    }
    match std::env::set_current_dir(directory.path()) {
        Ok(()) => _ = variables.insert("PWD".to_owned(), directory.clone()),
        // A command could do harm in another directory than its user expects.
        Err(error) if requested.is_some() && settings.start.is_for_commands => {
            return Err(Error::new(error).context(format!("cannot enter {directory}")));
        }
        Err(error) => print::warnings("turno ssh", &[format!("cannot enter {directory}: {error}")]),
    }

    // `sshd` lets the terminal's group write to it, and that may be one of other users.
    if std::io::stdin().is_terminal() {
        _ = fchmod(std::io::stdin(), Mode::S_IRUSR | Mode::S_IWUSR);
    }

    // The shell is no login shell, since `/etc/profile` would replace the job's PATH.
    let mut command = Command::new(&shell);
    match requested {
        Some(requested) if requested.trim_ascii() == SFTP_COMMAND.as_bytes() => {
            let server = openssh::find(openssh::SFTP_SERVER)
                .context("the node has no sftp-server; ask an admin to install it")?;
            command = Command::new(server);
        }
        Some(requested) => _ = command.arg("-c").arg(requested.os_str()),
        None => {}
    }
    let pairs = variables.iter().map(|(name, value)| (name, value.os_str()));
    let error = command.env_clear().envs(pairs).exec();
    let program = command.get_program().display();
    Err(Error::new(error).context(format!("cannot run {program}")))
}

/// Lets a session in an image use the node's `scp` and `rsync`, if the image has none.
fn add_programs_from_node(variables: &mut Variables) {
    if Path::new(openssh::IMAGE_DIRECTORY).exists()
        && let Some(path) = variables.get_mut("PATH")
    {
        let directories = [path.os_str(), OsStr::new(openssh::IMAGE_DIRECTORY)];
        *path = ByteString::from_os(directories.join(OsStr::new(":")));
    }
}

/// Returns the user's shell. An image may lack it.
fn choose_shell(variables: &Variables) -> PathBuf {
    let own = variables.get("SHELL").map(ByteString::path);
    let mut shells = own.into_iter().chain([Path::new("/bin/bash")]);
    let found = shells.find(|shell| access(*shell, AccessFlags::X_OK).is_ok());
    found.unwrap_or(Path::new("/bin/sh")).to_owned()
}
