//! Runs `sshd` for one connection, with its keys and configuration in memory.

use std::collections::VecDeque;
use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::process::{self, Command, Stdio};

use anyhow::{Context, bail};
use nix::errno::Errno;
use nix::pty::openpty;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{Group, fchown};
use turno_sys::sandbox::seccomp;
use turno_sys::{accounts, frame, openssh};

use super::session::{SFTP_COMMAND, SessionSettings};
use super::{SUBCOMMAND, Setup};
use crate::commands::internal;
use crate::exit::Status;

/// The settings that are the same for every connection.
///
/// turno has authenticated the user already, so the client may try all the keys of its agent, and
/// an outage of the head does not count against a time limit for that. A client that has been silent
/// for an hour is taken to be gone.
const FIXED_SETTINGS: &str = "\
AuthenticationMethods publickey
PasswordAuthentication no
MaxAuthTries 100
LoginGraceTime 1h
StrictModes no
PermitUserRC no
PrintMotd no
AcceptEnv LANG LC_* COLORTERM
ClientAliveInterval 5m
ClientAliveCountMax 12
";

/// The directory that Debian's `sshd` needs if it is root. Only its service creates that.
const PRIVILEGE_SEPARATION_DIRECTORY: &str = "/run/sshd";

/// How many of the last lines of `sshd`'s log explain a failure.
const LOG_LINES_MAX: usize = 5;

/// A file in memory, which other processes of the user can open while this one lives.
///
/// It needs no room on a disk, and cannot be left behind.
struct MemoryFile(File);

impl MemoryFile {
    fn new(content: &[u8]) -> anyhow::Result<Self> {
        let create = || -> io::Result<File> {
            let mut file = File::from(memfd_create("turno-ssh", MFdFlags::MFD_CLOEXEC)?);
            file.set_permissions(Permissions::from_mode(0o600))?;
            file.write_all(content)?;
            Ok(file)
        };
        Ok(Self(create().context("cannot prepare sshd's files")?))
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }
}

pub fn main() -> Status {
    // Standard input's buffer would keep the first bytes that are meant for `sshd`.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let setup: Setup = frame::receive_exactly(input).context("cannot read the keys")?;
    let Some(sshd) = openssh::find(openssh::SSHD) else {
        bail!(
            "the node has no sshd; ask an admin to install openssh-server, whose service need not \
             run, or use `{}`",
            shell_without_ssh()
        );
    };
    if accounts::is_root() {
        _ = std::fs::create_dir(PRIVILEGE_SEPARATION_DIRECTORY);
    }
    allow_terminals()?;

    let host_key = MemoryFile::new(&setup.host_key)?;
    let authorized_keys = MemoryFile::new(&setup.authorized_keys)?;
    let session = MemoryFile::new(&frame::encode(&SessionSettings::new(setup.start)))?;
    let config = MemoryFile::new(config(&host_key, &authorized_keys, &session).as_bytes())?;

    let mut command = Command::new(&sshd);
    command.args(["-i", "-e", "-f", &config.path()]);
    command.env_clear().stderr(Stdio::piped());
    if sshd.starts_with(openssh::IMAGE_DIRECTORY) {
        // The image's settings need not suit the node's library.
        command.env("OPENSSL_CONF", "/dev/null");
    }
    let mut server = command
        .spawn()
        .with_context(|| format!("cannot run {}", sshd.display()))?;
    let failure = find_failure(server.stderr.take().expect("it is piped"));
    let status = server.wait()?;

    match failure {
        // The status is often 255 after an ordinary disconnection too.
        None => Ok(0),
        Some(_) if status.success() => Ok(0),
        Some(log) if log.is_empty() => bail!("sshd has failed ({status})"),
        Some(log) if accounts::is_root() => bail!(
            "sshd has failed: {log}; for a job of root's in an image or the sandbox, use `{}`",
            shell_without_ssh()
        ),
        Some(log) => bail!("sshd has failed: {log}"),
    }
}

/// Lets `sshd` use terminals on a node whose `/dev/pts` is mounted without the group `tty`.
///
/// `sshd` tries to give each terminal to that group, which the user may not do. It then ends the
/// connection, unless the error is that of a read-only filesystem. So it gets that error instead.
fn allow_terminals() -> anyhow::Result<()> {
    if let Ok(Some(tty)) = Group::from_name("tty")
        && let Ok(terminal) = openpty(None, None)
        && let Err(error) = fchown(&terminal.slave, None, Some(tty.gid))
        && error != Errno::EROFS
    {
        seccomp::fail_chown_to_group(tty.gid.as_raw(), Errno::EROFS)?;
    }
    Ok(())
}

fn shell_without_ssh() -> String {
    let job = std::env::var("SLURM_JOB_ID").unwrap_or_default();
    format!("srun --jobid={job} --overlap --pty bash")
}

/// Returns `sshd`'s configuration.
fn config(host_key: &MemoryFile, authorized_keys: &MemoryFile, session: &MemoryFile) -> String {
    let mut config = format!(
        "{FIXED_SETTINGS}HostKey {}\nAuthorizedKeysFile {}\nSubsystem sftp {SFTP_COMMAND}\n\
         ForceCommand exec {} {SUBCOMMAND} {}\n",
        host_key.path(),
        authorized_keys.path(),
        own_program(),
        session.path()
    );
    // An `sshd` that has no such part does not know its setting either.
    for (setting, name) in [
        ("SshdSessionPath", openssh::SSHD_SESSION),
        ("SshdAuthPath", openssh::SSHD_AUTH),
    ] {
        if let Some(path) = openssh::find_from_node(name) {
            config += &format!("{setting} {}\n", path.display());
        }
    }
    config
}

/// Returns a path with which a session can run turno, even after an upgrade has replaced it.
fn own_program() -> String {
    if let Some(in_view) = internal::program_in_view() {
        return in_view.display().to_string();
    }
    format!("/proc/{}/exe", process::id())
}

/// Reads `sshd`'s log to its end. Returns its last lines, unless the client has logged in and left.
///
/// The log is not passed on, since it would disturb the user's terminal.
fn find_failure(log: impl Read) -> Option<String> {
    const CLIENT_HAS_LEFT: [&str; 4] = [
        "Disconnected from",
        "Connection closed by",
        "Connection reset by",
        "Read error from remote host",
    ];
    let mut is_logged_in = false;
    let mut has_left = false;
    let mut last_lines = VecDeque::new();
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        if line.starts_with("Accepted publickey") {
            is_logged_in = true;
            continue;
        }
        has_left |= CLIENT_HAS_LEFT.iter().any(|words| line.contains(words));
        if last_lines.len() == LOG_LINES_MAX {
            last_lines.pop_front();
        }
        last_lines.push_back(line);
    }
    if is_logged_in && has_left {
        return None;
    }
    Some(Vec::from(last_lines).join("; "))
}
