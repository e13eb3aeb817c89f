//! Measures disk space: a whole filesystem, the files below a directory, and the files that a
//! process is writing.

use std::collections::HashSet;
use std::ffi::CString;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::directory::readable_entries;
use crate::error::PathError;

/// The least that a file counts for. An empty file uses an inode, and those can run out too.
const FILE_BYTES_MIN: u64 = 4096;
/// The unit in which `stat` counts a file's blocks.
const STAT_BLOCK_BYTES: u64 = 512;

/// Returns the size of the filesystem that holds the path, and how much of it users may still fill.
/// The second is zero if the filesystem is out of inodes.
pub fn total_and_free_mib(path: &Path) -> Result<(u64, u64), PathError> {
    let disk = nix::sys::statvfs::statvfs(path)
        .map_err(|errno| PathError::new("measure", path, errno.into()))?;
    let to_mib = |blocks: libc::fsblkcnt_t| {
        ((u128::from(blocks) * u128::from(disk.fragment_size())) >> 20) as u64
    };

    // A filesystem with no inode table, such as btrfs, reports no inodes at all.
    let has_free_inodes = disk.files() == 0 || disk.files_available() > 0;
    let free_mib = if has_free_inodes {
        to_mib(disk.blocks_available())
    } else {
        0
    };
    Ok((to_mib(disk.blocks()), free_mib))
}

struct FileStat {
    device: u64,
    inode: u64,
    /// The allocated size, in units of [`STAT_BLOCK_BYTES`].
    blocks: u64,
    /// The file's ctime. A program can set the mtime, but not this.
    changed_s: i64,
}

/// Adds up the space that files take. A file counts once, however often it is added.
pub struct DiskSum {
    /// The space of all the files.
    pub bytes: u64,
    /// The space of the files that have changed since the time given to [`Self::new`].
    pub recent_bytes: u64,
    since_s: i64,
    /// The device and inode of each file that has been counted.
    counted: HashSet<(u64, u64)>,
}

impl DiskSum {
    pub fn new(since: jiff::Timestamp) -> Self {
        Self {
            bytes: 0,
            recent_bytes: 0,
            since_s: since.as_second(),
            counted: HashSet::new(),
        }
    }

    fn add(&mut self, file: FileStat) {
        let is_new = self.counted.insert((file.device, file.inode));
        if !is_new {
            return;
        }
        let bytes = (file.blocks * STAT_BLOCK_BYTES).max(FILE_BYTES_MIN);
        self.bytes += bytes;
        if file.changed_s >= self.since_s {
            self.recent_bytes += bytes;
        }
    }

    /// Adds everything below the directory that is on the same filesystem. No link is followed.
    pub fn add_directory(&mut self, root: &Path) {
        let Ok(root_metadata) = root.metadata() else {
            return;
        };
        let device = root_metadata.dev();

        let mut pending = vec![root.to_owned()];
        while let Some(directory) = pending.pop() {
            for entry in readable_entries(&directory) {
                let Ok(metadata) = entry.metadata() else {
                    continue;
                };
                if metadata.dev() != device {
                    continue;
                }
                self.add(FileStat {
                    device,
                    inode: metadata.ino(),
                    blocks: metadata.blocks(),
                    changed_s: metadata.ctime(),
                });
                if metadata.is_dir() {
                    pending.push(entry.path());
                }
            }
        }
    }

    /// Adds the files that the process has open for writing, including deleted ones. If a device is
    /// given, only the files on it count.
    pub fn add_open_files(&mut self, pid: i32, device: Option<u64>) {
        let descriptors = PathBuf::from(format!("/proc/{pid}/fd"));
        for entry in readable_entries(&descriptors) {
            // The mode of the link itself shows how the file was opened.
            let is_writable = entry.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
            if is_writable
                && let Some(file) = cached_stat(libc::AT_FDCWD, entry.path())
                && device.is_none_or(|device| device == file.device)
            {
                self.add(file);
            }
        }
    }

    /// Adds the files that this process has open for writing, among its first `count` descriptors.
    /// This needs no `/proc`.
    pub fn add_own_open_files(&mut self, count: RawFd) {
        for descriptor in 0..count {
            // SAFETY: this only reads a descriptor's flags, and fails for one that is not open.
            let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
            let is_writable = flags >= 0 && flags & libc::O_ACCMODE != libc::O_RDONLY;
            if is_writable && let Some(file) = cached_stat(descriptor, PathBuf::new()) {
                self.add(file);
            }
        }
    }
}

/// Returns what the kernel has cached about a regular file. It does not ask the file server, which
/// may hang. An empty path names `start` itself.
fn cached_stat(start: RawFd, path: PathBuf) -> Option<FileStat> {
    let path = CString::new(path.into_os_string().into_vec()).ok()?;
    let flags = libc::AT_STATX_DONT_SYNC | libc::AT_EMPTY_PATH;
    let mask = libc::STATX_BASIC_STATS;
    // SAFETY: a `statx` holds only integers, so all zeros is a valid value.
    let mut stat: libc::statx = unsafe { std::mem::zeroed() };
    // SAFETY: `path` ends with a zero byte, and `stat` is valid for writing.
    let status = unsafe { libc::statx(start, path.as_ptr(), flags, mask, &raw mut stat) };

    if status != 0 || u32::from(stat.stx_mode) & libc::S_IFMT != libc::S_IFREG {
        return None;
    }
    Some(FileStat {
        device: libc::makedev(stat.stx_dev_major, stat.stx_dev_minor),
        inode: stat.stx_ino,
        blocks: stat.stx_blocks,
        changed_s: stat.stx_ctime.tv_sec,
    })
}
