//! Finds the programs on a node that serve `turno ssh`.

use std::path::{Path, PathBuf};

use crate::SYSTEM_PATH;

/// The server.
pub const SSHD: &str = "sshd";
/// The part of the server that serves one connection, since OpenSSH 9.8.
pub const SSHD_SESSION: &str = "sshd-session";
/// The part of the server that authenticates, since OpenSSH 10.0.
pub const SSHD_AUTH: &str = "sshd-auth";
/// The program behind `sftp`, and behind `scp` since OpenSSH 9.0.
pub const SFTP_SERVER: &str = "sftp-server";

/// The programs that a job in an image gets from its node.
pub const SERVER_PROGRAMS: [&str; 6] = [SSHD, SSHD_SESSION, SSHD_AUTH, SFTP_SERVER, "scp", "rsync"];

/// The directory in an image with a script for each of the [`SERVER_PROGRAMS`] that the node has.
pub const IMAGE_DIRECTORY: &str = "/.turno/ssh";

/// Where distributions keep the programs that only OpenSSH itself runs.
const HELPER_PATH: &str = "/usr/local/libexec:/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:\
                           /usr/libexec/ssh:/usr/libexec";

/// Returns the path of a program in the system's directories.
pub fn find_installed(name: &str) -> Option<PathBuf> {
    let directories = SYSTEM_PATH.split(':').chain(HELPER_PATH.split(':'));
    let mut paths = directories.map(|directory| Path::new(directory).join(name));
    paths.find(|path| path.is_file())
}

/// Returns the path of the node's program, if this process is in an image that has it.
pub fn find_from_node(name: &str) -> Option<PathBuf> {
    let path = Path::new(IMAGE_DIRECTORY).join(name);
    path.is_file().then_some(path)
}

/// Returns the path with which a job runs a program. In an image, the node's comes first.
pub fn find(name: &str) -> Option<PathBuf> {
    find_from_node(name).or_else(|| find_installed(name))
}
