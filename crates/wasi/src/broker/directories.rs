//! Finds a task's directories on the node, and checks that its guest may have them.
//!
//! The [`Guard`] must allow each of them. None may contain, or lie in, one of the kernel's virtual
//! filesystems: through `/proc/self/mem`, for example, a guest could rewrite its runner.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use turno_model::bytes::ByteString;
use turno_model::link::Launch;
use turno_sys::mounts::{self, MountWatch};
use turno_sys::path_guard::{FileId, FinalLink, Guard, GuardRules};
use turno_sys::socket::{descriptor_path, open_directory};

use crate::isolation::Directory;
use crate::messages::{Grant, Preopen};

/// Why a guest cannot have the directories that its task names.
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
}

/// Finds the directories of one task after another.
#[derive(Default)]
pub struct DirectoryFinder {
    mounts: Option<MountTable>,
    /// What the last task was given.
    last_grant: Option<Grant>,
}

/// The node's mounts at one time.
struct MountTable {
    watch: MountWatch,
    /// A hash of all mounts.
    hash: u64,
    /// The places of the kernel's virtual filesystems.
    kernel_mount_points: Vec<PathBuf>,
}

/// The directories that one guest may have.
pub struct TaskDirectories {
    pub grant: Grant,
    /// The directory of each of the grant's preopens. None may enter the sandbox.
    pub files: Vec<Arc<File>>,
    pub guard: Guard,
    /// A hash of the node's mounts.
    pub mount_table: u64,
}

/// An open directory that the guard allows.
struct AllowedDirectory {
    file: File,
    is_read_only: bool,
}

impl DirectoryFinder {
    /// Finds and checks a task's working directory and its mounts.
    pub fn find(
        &mut self,
        launch: &Launch,
        homes: &[&Path],
    ) -> Result<TaskDirectories, GrantError> {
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
        // Only the paths of mounts are checked against these.
        let mut writable = Vec::new();
        if !task.mounts.is_empty() {
            for directory in task.guest_folders() {
                writable.extend(FileId::at(directory.path()));
            }
        }

        // The guard learns of the read-only mounts first, since they also restrict the others.
        for mount in task.mounts.iter().filter(|mount| mount.read_only) {
            let directory = open_allowed(&guard, mount.host.path(), &writable)
                .map_err(|error| mount_error(&mount.host, error))?;
            guard.make_read_only(mount.host.path(), &directory.file)?;
        }

        let rules = guard.rules();
        let last_grant = self.last_grant.take();
        let mounts = self.mount_table().map_err(chdir_error)?;
        let (file, preopen) = match reopen(task.chdir.path(), last_grant, &rules, mounts) {
            Some(reopened) => reopened,
            None => {
                let allowed = open_allowed(&guard, task.chdir.path(), &[]).map_err(chdir_error)?;
                let preopen = preopen_of(&allowed, "/", mounts).map_err(chdir_error)?;
                (allowed.file, preopen)
            }
        };
        let mut preopens = vec![preopen];
        let mut files = vec![Arc::new(file)];

        for mount in &task.mounts {
            let mut directory = open_allowed(&guard, mount.host.path(), &writable)
                .map_err(|error| mount_error(&mount.host, error))?;
            directory.is_read_only |= mount.read_only;
            let preopen = preopen_of(&directory, &mount.guest, mounts)
                .map_err(|error| mount_error(&mount.host, error))?;
            preopens.push(preopen);
            files.push(Arc::new(directory.file));
        }

        let mount_table = mounts.hash;
        let grant = Grant { preopens, rules };
        self.last_grant = Some(grant.clone());
        Ok(TaskDirectories {
            grant,
            files,
            guard,
            mount_table,
        })
    }

    fn mount_table(&mut self) -> Result<&MountTable, DirectoryError> {
        let current = match self.mounts.take() {
            Some(cached) if !cached.watch.has_changed() => cached,
            _ => MountTable::read().map_err(DirectoryError::MountTable)?,
        };
        Ok(self.mounts.insert(current))
    }
}

impl MountTable {
    fn read() -> io::Result<Self> {
        let watch = MountWatch::start()?;
        let mounts = mounts::list()?;
        let mut hasher = DefaultHasher::new();
        for mount in &mounts {
            (
                &mount.device,
                &mount.root,
                &mount.mount_point,
                &mount.options,
            )
                .hash(&mut hasher);
        }
        Ok(Self {
            watch,
            hash: hasher.finish(),
            kernel_mount_points: mounts::kernel_mount_points(mounts),
        })
    }
}

/// Describes one directory for the runner, unless it overlaps a kernel filesystem.
///
/// The runner checks the directory's id, so what is checked here is what is granted, whatever
/// happens to its path.
fn preopen_of(
    allowed: &AllowedDirectory,
    guest_path: &str,
    mounts: &MountTable,
) -> Result<Preopen, DirectoryError> {
    let real_path = fs::read_link(descriptor_path(&allowed.file))?;
    for mount_point in &mounts.kernel_mount_points {
        if mount_point.starts_with(&real_path) || real_path.starts_with(mount_point) {
            return Err(DirectoryError::KernelFilesystem(mount_point.clone()));
        }
    }

    let directory = Directory {
        real_path: ByteString::from_os(real_path),
        id: FileId::of(&allowed.file.metadata()?),
        is_read_only: allowed.is_read_only,
    };
    Ok(Preopen {
        directory,
        guest_path: guest_path.to_owned(),
    })
}

/// Opens a working directory without the guard, which takes five system calls for each part of a path.
/// That works only if the last task had the same directory, at the same real path and under the same
/// rules.
fn reopen(
    path: &Path,
    last_grant: Option<Grant>,
    rules: &GuardRules,
    mounts: &MountTable,
) -> Option<(File, Preopen)> {
    let last_grant = last_grant?;
    let last = last_grant.preopens.first()?;
    if last_grant.rules != *rules || last.directory.real_path.path() != path {
        return None;
    }
    let allowed = AllowedDirectory {
        file: open_directory(path).ok()?,
        is_read_only: last.directory.is_read_only,
    };
    let preopen = preopen_of(&allowed, "/", mounts).ok()?;
    (preopen == *last).then_some((allowed.file, preopen))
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
