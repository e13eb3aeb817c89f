//! The process sandbox of the compiler and the runner, in which code that escapes Wasmtime lands.
//!
//! | module | decides |
//! | --- | --- |
//! | `root` | which files exist: the guest's directories, without the protected files in them |
//! | `mpi_files` | what the MPI library adds to those |
//! | `system_calls` | which calls are allowed |
//!
//! There is no PID namespace, so that a runner keeps the id by which its parent knows it. No allowed
//! call can name another process.

mod mpi_files;
mod root;
mod system_calls;
#[cfg(test)]
mod tests;

use std::path::Path;

use nix::sys::prctl;
use turno_sys::accounts;
use turno_sys::identity::{IdentityError, UnixIdentity};
use turno_sys::path_guard::{FileId, PathRefusal};
use turno_sys::sandbox::namespaces::Namespace;
use turno_sys::sandbox::{Access, During, SandboxError, Tree, privileges};
use turno_sys::socket::open_directory;

pub(crate) use self::mpi_files::library_directories;
pub(crate) use self::root::{Directory, RootPlan};

/// Why a process cannot enter its sandbox.
#[derive(Debug, thiserror::Error)]
pub(crate) enum IsolationError {
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

/// What a process takes into its sandbox.
pub(crate) struct Entered {
    /// The mounts that hide protected files, each with the reason.
    pub covers: Vec<(FileId, PathRefusal)>,
    /// The process's directory of descriptors in `/proc`. Any open file can be opened again for
    /// writing through it, so it must be closed before untrusted code runs.
    pub descriptors: Tree,
}

/// Makes the calling process, which must have one thread, run as the user in a sandbox.
///
/// After an error the process is partly isolated, and must run no untrusted code.
pub(crate) fn enter(identity: &UnixIdentity, plan: &RootPlan) -> Result<Entered, IsolationError> {
    let uses_mpi = plan.mpi_directories.is_some();
    if !accounts::is_root() {
        Namespace::User.create()?;
    }
    Namespace::Mount.create()?;
    // Ranks reach each other through the network and through System V shared memory.
    if !uses_mpi {
        Namespace::Network.create()?;
        Namespace::Ipc.create()?;
    }

    // The user's directories are opened as the user, and mounted with the capabilities kept here.
    privileges::forbid_regaining()?;
    prctl::set_keepcaps(true).during("keep the right to mount")?;
    identity.assume()?;
    let is_root = accounts::is_root();
    if !is_root {
        privileges::keep_only_for_mounting()?;
    }

    let descriptors = open_directory(Path::new("/proc/self/fd"))
        .and_then(|directory| Tree::of(directory, Access::Read))
        .during("mount /proc/self/fd")?;
    let covers = root::enter(plan)?;

    if is_root {
        privileges::keep_only_for_files()?;
    } else {
        privileges::drop_all()?;
    }
    system_calls::allowed(uses_mpi).install()?;
    Ok(Entered {
        covers,
        descriptors,
    })
}

/// Enters an empty sandbox, to find out whether this machine can build one.
///
/// With `as_user`, a process of root's gives up root first. That is how a step's launcher starts the
/// runners of its tasks.
pub fn try_entering(as_user: bool) -> anyhow::Result<()> {
    let nobody = UnixIdentity::nobody();
    if as_user {
        nobody.assume()?;
        // Starting a program does this too. Only then can a process map its user in a namespace.
        prctl::set_dumpable(true)?;
    }
    enter(&nobody, &RootPlan::default())?;
    Ok(())
}
