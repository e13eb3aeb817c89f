//! The namespaces that all of a job's runs on a node share. They last while a descriptor holds
//! them.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::{fs, io};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use turno_model::spec::Task;
use turno_sys::accounts;
use turno_sys::identity::UnixIdentity;
use turno_sys::sandbox::SandboxError;
use turno_sys::sandbox::namespaces::{Namespace, enter};
use turno_sys::socket::{descriptor_path, open_directory};

use super::scratch_fs::ScratchFsError;
use super::{ConfinementPlan, scratch, scratch_fs};
use crate::errors::BoxError;

const NONE: Option<&str> = None;
const SHARED_MEMORY: &str = "/dev/shm";

/// Why a job's namespaces cannot be created or entered.
#[derive(Debug, thiserror::Error)]
pub enum NamespaceError {
    #[error("it needs root with CAP_SYS_ADMIN")]
    NotPermitted(#[source] nix::Error),
    #[error("cannot mount one")]
    TrialMount(#[source] nix::Error),
    #[error("cannot make the job's scratch space")]
    ScratchFs(#[from] ScratchFsError),
    #[error("cannot make the job's /tmp")]
    PrivateTmp(#[source] BoxError),
    #[error("cannot make the job's /dev/shm")]
    PrivateShm(#[source] BoxError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Checks that this process may create namespaces.
pub fn check() -> Result<(), NamespaceError> {
    // A single thread can have a namespace of this kind, which ends with the thread.
    let tried = std::thread::spawn(|| unshare(CloneFlags::CLONE_NEWUTS)).join();
    tried
        .unwrap_or(Err(nix::Error::UnknownErrno))
        .map_err(NamespaceError::NotPermitted)
}

/// Tries what [`create`] does for a job's shared memory. It uses a thread, whose namespaces end
/// with it.
pub fn check_private_shm() -> Result<(), NamespaceError> {
    let trial = || {
        Namespace::Mount.unshare()?;
        Namespace::Ipc.unshare()?;
        mount_shared_memory().map_err(NamespaceError::TrialMount)
    };
    std::thread::spawn(trial)
        .join()
        .unwrap_or(Err(NamespaceError::TrialMount(nix::Error::UnknownErrno)))
}

/// Returns whether the task's working directory, or one of its files, is in `/dev/shm`.
pub fn uses_shared_memory(task: &Task) -> bool {
    let streams = [
        &task.streams.input,
        &task.streams.output,
        &task.streams.error,
    ]
    .into_iter()
    .flatten();
    let mut paths = streams
        .chain([&task.chdir])
        .chain(task.mounts.iter().map(|mount| &mount.host));
    paths.any(|path| path.path().starts_with(SHARED_MEMORY))
}

fn mount_shared_memory() -> nix::Result<()> {
    mount(
        Some("tmpfs"),
        SHARED_MEMORY,
        Some("tmpfs"),
        MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
        Some("mode=1777"),
    )
}

/// Creates the namespaces for a plan that needs only private shared memory. The caller, which must
/// have one thread, ends up where it was.
///
/// This touches no disk, and saves most jobs the start of a helper.
pub fn create_without_entering(
    plan: &ConfinementPlan,
    owner: &UnixIdentity,
) -> Result<Vec<OwnedFd>, NamespaceError> {
    let original = [
        File::open("/proc/self/ns/mnt")?.into(),
        File::open("/proc/self/ns/ipc")?.into(),
    ];
    let created = create(plan, owner);
    enter(&original).expect("a process can return to the namespaces that it came from");
    created
}

/// Moves the calling process into new namespaces, and returns them in the order of entering. A mount
/// namespace comes first.
pub fn create(
    plan: &ConfinementPlan,
    owner: &UnixIdentity,
) -> Result<Vec<OwnedFd>, NamespaceError> {
    if !accounts::is_root() {
        // Such a worker plans no other isolation than that of the network.
        return Ok(vec![
            Namespace::User.create()?,
            Namespace::Network.create()?,
        ]);
    }
    let mut created = vec![Namespace::Mount.create()?];
    if plan.isolation.private_tmp || plan.has_private_shm {
        created.push(Namespace::Ipc.create()?);
    }
    if plan.isolation.no_network {
        created.push(Namespace::Network.create()?);
    }

    if let Some(scratch) = &plan.scratch
        && plan.has_namespaces()
    {
        if let Some(size_mib) = scratch.size_mib {
            scratch_fs::mount(&scratch.directory, size_mib)?;
        }
        let directory = File::open(&scratch.directory)?;
        if plan.isolation.private_tmp {
            replace_shared_directories(Some(&scratch.directory), plan)
                .map_err(NamespaceError::PrivateTmp)?;
        }
        // The user gets the directory only now, so that nothing above could follow a link of
        // theirs.
        owner.chown(&directory)?;
    }
    if plan.has_private_shm && !plan.isolation.private_tmp {
        replace_shared_directories(None, plan).map_err(NamespaceError::PrivateShm)?;
    }
    Ok(created)
}

/// Mounts a new `/dev/shm`, and `tmp` on `/tmp` if it is given. turno's own directories below them
/// stay visible.
fn replace_shared_directories(tmp: Option<&Path>, plan: &ConfinementPlan) -> Result<(), BoxError> {
    let mut hidden = Vec::new();
    for path in &plan.kept_visible {
        let is_below = |replaced| {
            path.parent()
                .is_some_and(|parent| parent.starts_with(replaced))
        };
        if is_below(SHARED_MEMORY) || (tmp.is_some() && is_below("/tmp")) {
            hidden.push((path, open_directory(path)?));
        }
    }

    if let Some(tmp) = tmp {
        mount(Some(tmp), "/tmp", NONE, MsFlags::MS_BIND, NONE)?;
    }
    mount_shared_memory()?;

    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    for (path, directory) in hidden {
        fs::create_dir_all(path)?;
        mount(
            Some(&descriptor_path(&directory)),
            path,
            NONE,
            MsFlags::MS_BIND | MsFlags::MS_REC,
            NONE,
        )?;
    }
    Ok(())
}

/// Closes the namespaces. The files on a `--tmp` filesystem are deleted first, or unmounting would
/// write them all to disk.
pub fn destroy(plan: &ConfinementPlan, namespaces: Vec<OwnedFd>) -> Result<(), NamespaceError> {
    let is_sized = plan
        .scratch
        .as_ref()
        .is_some_and(|scratch| scratch.size_mib.is_some());
    if is_sized
        && let Some(mounts) = namespaces.get(..1)
        && let Some(path) = plan.scratch_path()
    {
        let original = File::open("/proc/self/ns/mnt")?.into();
        enter(mounts)?;
        _ = scratch::empty(&path);
        enter(&[original])?;
    }
    Ok(())
}
