//! Gives a guest its directories, which WASI calls preopens.
//!
//! The [`Guard`] must allow each of them. None may contain, or lie in, one of the kernel's virtual
//! filesystems: through `/proc/self/mem`, for example, a guest could rewrite its runner.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use turno_model::bytes::ByteString;
use turno_model::link::Launch;
use turno_sys::mounts::{self, MountEntry};
use turno_sys::path_guard::{FileId, FinalLink, Guard};
use turno_sys::socket::descriptor_path;
use turno_sys::stdio::Stdio;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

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
/// How long the mount table is cached.
const MOUNTS_AGE_MAX: Duration = Duration::from_secs(1);

/// Why a guest cannot have the directories or the streams that its task names.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("a guest cannot have {path} as its working folder")]
    WorkingDirectory {
        path: ByteString,
        source: DirectoryError,
    },
    #[error("cannot mount the folder {path}")]
    Mount {
        path: ByteString,
        source: DirectoryError,
    },
    #[error("a guest's input and output cannot be in /proc or /sys")]
    KernelStream,
    #[error(transparent)]
    Statfs(#[from] Errno),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why one directory cannot be given to a guest.
#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error("it leads to {}, which guests may not see; choose a folder of your own", .0.display())]
    KernelFilesystem(PathBuf),
    #[error("cannot list the mounts")]
    MountTable(#[source] io::Error),
    /// This includes the guard's refusals.
    #[error(transparent)]
    Open(#[from] io::Error),
    #[error(transparent)]
    Wasmtime(#[from] wasmtime::Error),
}

/// Grants directories to a runner's guests.
#[derive(Default)]
pub struct Preopener {
    kernel_mounts: Option<KernelMounts>,
}

/// The places where the kernel's virtual filesystems were mounted at one time.
struct KernelMounts {
    read_at: Instant,
    mount_points: Vec<PathBuf>,
}

/// An open directory that the guard allows.
struct AllowedDirectory {
    file: File,
    is_read_only: bool,
}

impl Preopener {
    /// Gives the guest its working directory and its mounts, and returns the rules for the files in
    /// them.
    pub fn grant(
        &mut self,
        wasi: &mut WasiCtxBuilder,
        launch: &Launch,
        homes: &[&Path],
    ) -> Result<Guard, GrantError> {
        let task = &launch.task;
        let mount_error = |host: &ByteString, source| GrantError::Mount {
            path: host.clone(),
            source,
        };
        let chdir_error = |source| GrantError::WorkingDirectory {
            path: task.chdir.clone(),
            source,
        };

        let mut guard = Guard::new(homes.iter().copied());
        if let Some(state_directory) = &launch.state_folder {
            guard.pin(state_directory);
        }
        let writable: Vec<_> = task
            .guest_folders()
            .iter()
            .filter_map(|directory| FileId::at(directory.path()))
            .collect();

        // The guard learns of the read-only mounts first, since they also restrict the others.
        for mount in task.mounts.iter().filter(|mount| mount.read_only) {
            let directory = open_allowed(&guard, mount.host.path(), &writable)
                .map_err(|error| mount_error(&mount.host, error))?;
            guard.make_read_only(mount.host.path(), &directory.file)?;
        }

        let working_directory =
            open_allowed(&guard, task.chdir.path(), &[]).map_err(chdir_error)?;
        self.preopen(wasi, &working_directory, "/")
            .map_err(chdir_error)?;

        for mount in &task.mounts {
            let mut directory = open_allowed(&guard, mount.host.path(), &writable)
                .map_err(|error| mount_error(&mount.host, error))?;
            directory.is_read_only |= mount.read_only;
            self.preopen(wasi, &directory, &mount.guest)
                .map_err(|error| mount_error(&mount.host, error))?;
        }
        Ok(guard)
    }

    /// Gives the guest one directory, unless that overlaps a kernel filesystem.
    ///
    /// The directory is already open, so what is checked is what is granted, whatever happens to
    /// its path.
    fn preopen(
        &mut self,
        wasi: &mut WasiCtxBuilder,
        directory: &AllowedDirectory,
        guest_path: &str,
    ) -> Result<(), DirectoryError> {
        let proc_path = descriptor_path(&directory.file);
        let real_path = fs::read_link(&proc_path)?;
        for mount_point in self.kernel_mount_points()? {
            if mount_point.starts_with(&real_path) || real_path.starts_with(mount_point) {
                return Err(DirectoryError::KernelFilesystem(mount_point.clone()));
            }
        }

        let permissions = if directory.is_read_only {
            FsPerms::ReadOnly
        } else {
            FsPerms::ReadWrite
        };
        wasi.preopened_dir(proc_path, guest_path, permissions)?;
        Ok(())
    }

    fn kernel_mount_points(&mut self) -> Result<&[PathBuf], DirectoryError> {
        let current = match self.kernel_mounts.take() {
            Some(cached) if cached.read_at.elapsed() < MOUNTS_AGE_MAX => cached,
            _ => {
                let read_at = Instant::now();
                let mounts = mounts::list().map_err(DirectoryError::MountTable)?;
                KernelMounts {
                    read_at,
                    mount_points: kernel_mount_points_in(mounts),
                }
            }
        };
        Ok(&self.kernel_mounts.insert(current).mount_points)
    }
}

/// Fails if one of a guest's standard streams is a file in `/proc` or `/sys`.
pub fn check_streams(stdio: &Stdio) -> Result<(), GrantError> {
    for file in [&stdio.input, &stdio.output, &stdio.error] {
        let fs_type = fstatfs(file)?.filesystem_type();
        if fs_type == PROC_SUPER_MAGIC || fs_type == SYSFS_MAGIC {
            return Err(GrantError::KernelStream);
        }
    }
    Ok(())
}

/// Opens a directory, unless the guard refuses it.
fn open_allowed(
    guard: &Guard,
    path: &Path,
    guest_directories: &[FileId],
) -> Result<AllowedDirectory, DirectoryError> {
    let resolved = guard.resolve(path, FinalLink::Follow, guest_directories)?;
    if let Some(refusal) = resolved.refusal {
        return Err(DirectoryError::Open(refusal.into()));
    }
    Ok(AllowedDirectory {
        file: resolved.open_directory()?,
        is_read_only: resolved.is_read_only,
    })
}

/// Returns [`KERNEL_DIRECTORIES`], and the mount points of kernel filesystems outside them.
fn kernel_mount_points_in(mounts: Vec<MountEntry>) -> Vec<PathBuf> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proc_inside_a_chroot_is_found() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/vda rw\n\
            2 1 0:4 / /proc rw shared:2 - proc proc rw\n\
            3 1 0:4 / /home/a/my\\040root/proc rw - proc proc rw\n";
        assert_eq!(
            kernel_mount_points_in(mounts::parse(table)),
            ["/proc", "/sys", "/dev", "/home/a/my root/proc"].map(PathBuf::from)
        );
    }
}
