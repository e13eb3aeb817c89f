//! Reads this process's mount table.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const TABLE_PATH: &str = "/proc/self/mountinfo";

/// The directories that are closed to guests, whatever is mounted there.
const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// The types of filesystem that are closed to guests, wherever they are mounted.
const KERNEL_FILESYSTEMS: [&str; 12] = [
    "proc",
    "sysfs",
    "devtmpfs",
    "devpts",
    "cgroup",
    "cgroup2",
    "debugfs",
    "tracefs",
    "securityfs",
    "configfs",
    "bpf",
    "efivarfs",
];

/// One line of `/proc/self/mountinfo`.
pub struct MountEntry {
    /// The filesystem's device number, as `MAJOR:MINOR`.
    pub device: String,
    /// The directory within the filesystem that is mounted.
    pub root: PathBuf,
    /// Where it is mounted.
    pub mount_point: PathBuf,
    /// The type of the filesystem, such as `ext4`.
    pub fs_type: String,
    /// The options of the filesystem, not those of the mount, separated by commas.
    pub options: String,
}

/// Returns the mounts that this process sees.
pub fn list() -> std::io::Result<Vec<MountEntry>> {
    let table = std::fs::read(TABLE_PATH)?;
    Ok(parse(&table))
}

/// Returns `/proc`, `/sys` and `/dev`, and the mount points of kernel filesystems outside them.
pub fn kernel_mount_points(mounts: Vec<MountEntry>) -> Vec<PathBuf> {
    let mut mount_points = Vec::from(KERNEL_DIRECTORIES.map(PathBuf::from));
    for mount in mounts {
        if !KERNEL_FILESYSTEMS.contains(&mount.fs_type.as_str()) {
            continue;
        }
        let is_covered = KERNEL_DIRECTORIES
            .iter()
            .any(|directory| mount.mount_point.starts_with(directory));
        if !is_covered {
            mount_points.push(mount.mount_point);
        }
    }
    mount_points
}

/// Notices mounts and unmounts, at much less cost than listing them.
pub struct MountWatch(File);

impl MountWatch {
    pub fn start() -> std::io::Result<Self> {
        File::open(TABLE_PATH).map(Self)
    }

    /// Returns whether the table may have changed since the start or the last call.
    pub fn has_changed(&self) -> bool {
        let mut files = [PollFd::new(self.0.as_fd(), PollFlags::POLLPRI)];
        poll(&mut files, PollTimeout::ZERO) != Ok(0)
    }
}

/// Parses the content of a `mountinfo` file, and skips any incomplete line.
pub fn parse(table: &[u8]) -> Vec<MountEntry> {
    table
        .split(|&byte| byte == b'\n')
        .filter_map(parse_line)
        .collect()
}

/// Parses `ID PARENT DEVICE ROOT MOUNT_POINT … - TYPE SOURCE OPTIONS`.
fn parse_line(line: &[u8]) -> Option<MountEntry> {
    let mut fields = line.split(|&byte| byte == b' ').skip(2);
    let device = fields.next()?;
    let root = fields.next()?;
    let mount_point = fields.next()?;

    let _separator = fields.find(|field| *field == b"-")?;
    let fs_type = fields.next()?;
    let _source = fields.next()?;
    let options = fields.next()?;

    Some(MountEntry {
        device: String::from_utf8_lossy(device).into(),
        root: unescape(root),
        mount_point: unescape(mount_point),
        fs_type: String::from_utf8_lossy(fs_type).into(),
        options: String::from_utf8_lossy(options).into(),
    })
}

/// Decodes the kernel's octal escapes, such as `\040` for a space.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let Some((digits, rest)) = piece.split_at_checked(3) else {
            continue;
        };
        let byte = digits
            .iter()
            .fold(0u8, |byte, digit| (byte << 3) | (digit & 7));
        path.push(byte);
        path.extend(rest);
    }
    OsStr::from_bytes(&path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proc_inside_a_chroot_is_found() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/vda rw\n\
            2 1 0:4 / /proc rw shared:2 - proc proc rw\n\
            3 1 0:4 / /home/a/my\\040root/proc rw - proc proc rw\n";
        assert_eq!(
            kernel_mount_points(parse(table)),
            ["/proc", "/sys", "/dev", "/home/a/my root/proc"].map(PathBuf::from)
        );
    }
}
