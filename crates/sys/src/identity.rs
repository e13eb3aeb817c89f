//! Drops privileges to a job's owner. A process must do this before it touches a user's paths.

use std::ffi::{CString, NulError, OsStr};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};
use nix::sys::signal::SIGKILL;
use nix::unistd::{self, Gid};
use serde::{Deserialize, Serialize};
use turno_model::environment::Environment;
use turno_model::ids::{Uid, User};

use crate::accounts;
use crate::sandbox::privileges;

/// The uid and the gid of the user `nobody`.
const NOBODY_ID: u32 = 65_534;

/// Why a process cannot run as a user.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("cannot look up the account {name}")]
    Lookup { name: String, source: Errno },
    #[error("this node has no account {name} with the uid {uid}")]
    NoAccount { name: String, uid: Uid },
    #[error(transparent)]
    InvalidName(#[from] NulError),
    #[error("cannot list the account's groups")]
    Groups(#[source] Errno),
    #[error("this node's worker is not root, so it runs only its own user's jobs")]
    NotRoot,
    #[error("cannot make a keyring")]
    Keyring(#[source] Errno),
    #[error("cannot become {name}")]
    SetIds { name: String, source: Errno },
    #[error(transparent)]
    Prctl(Errno),
    #[error("the parent process is gone")]
    ParentGone,
}

/// Everything that a process needs in order to run as a user on this node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnixIdentity {
    pub user: User,
    pub gid: u32,
    groups: Vec<u32>,
    pub home: PathBuf,
    pub shell: PathBuf,
    /// Whether the site lets this task's setuid programs gain privileges.
    #[serde(default)]
    pub may_use_setuid: bool,
}

impl UnixIdentity {
    /// Looks the user up on this node.
    ///
    /// This may wait for a directory server, so only helper processes call it.
    pub fn look_up(user: &User) -> Result<Self, IdentityError> {
        let entry =
            unistd::User::from_uid(user.uid.0.into()).map_err(|source| IdentityError::Lookup {
                name: user.name.clone(),
                source,
            })?;
        if !accounts::is_root() {
            return Self::of_unprivileged_worker(user, entry);
        }

        let Some(entry) = entry.filter(|entry| entry.name == user.name) else {
            return Err(IdentityError::NoAccount {
                name: user.name.clone(),
                uid: user.uid,
            });
        };
        let groups = unistd::getgrouplist(&CString::new(entry.name)?, entry.gid)
            .map_err(IdentityError::Groups)?;
        Ok(Self {
            user: user.clone(),
            gid: entry.gid.as_raw(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
            home: entry.dir,
            shell: entry.shell,
            may_use_setuid: false,
        })
    }

    /// Returns the identity of a worker that is not root, which can be no other user.
    fn of_unprivileged_worker(
        user: &User,
        entry: Option<unistd::User>,
    ) -> Result<Self, IdentityError> {
        if user.uid != accounts::own_uid() {
            return Err(IdentityError::NotRoot);
        }
        let (home, shell) = match entry {
            Some(entry) => (entry.dir, entry.shell),
            None => ("/".into(), "/bin/sh".into()),
        };
        Ok(Self {
            user: user.clone(),
            gid: unistd::getegid().as_raw(),
            groups: Vec::new(),
            home,
            shell,
            may_use_setuid: false,
        })
    }

    /// Returns the user `nobody`, for work that needs no user's files.
    pub fn nobody() -> Self {
        Self {
            user: User {
                uid: Uid(NOBODY_ID),
                name: "nobody".to_owned(),
            },
            gid: NOBODY_ID,
            groups: Vec::new(),
            home: "/".into(),
            shell: "/".into(),
            may_use_setuid: false,
        }
    }

    /// Makes this process run as the user, and gives up root permanently.
    ///
    /// From then on the process cannot be traced or dumped, and it dies with its parent. It gains
    /// no privileges from a setuid program, unless the site allows that.
    pub fn assume(&self) -> Result<(), IdentityError> {
        let parent = unistd::getppid();

        if privileges::has_dropped_all() {
            // In a sandbox, even root can be no other user.
            if self.user.uid != accounts::own_uid() {
                return Err(IdentityError::NotRoot);
            }
        } else if accounts::is_root() {
            replace_session_keyring().map_err(IdentityError::Keyring)?;
            // A worker in a container may lack the permission to raise this limit.
            _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
            self.set_ids().map_err(|source| IdentityError::SetIds {
                name: self.user.name.clone(),
                source,
            })?;
            link_user_keyring();
        }
        if !self.may_use_setuid {
            prctl::set_no_new_privs().map_err(IdentityError::Prctl)?;
        }

        // A change of user resets both of these, so they come after it.
        prctl::set_dumpable(false).map_err(IdentityError::Prctl)?;
        prctl::set_pdeathsig(SIGKILL).map_err(IdentityError::Prctl)?;
        if unistd::getppid() != parent {
            return Err(IdentityError::ParentGone);
        }
        Ok(())
    }

    /// Makes this process open files as the user, while it keeps its permitted capabilities. The
    /// user can neither signal nor trace it. This does nothing if that is so already.
    pub fn assume_for_files(&self) -> nix::Result<()> {
        if accounts::own_uid() == self.user.uid {
            return Ok(());
        }
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        unistd::setgroups(&groups)?;
        unistd::setegid(self.gid.into())?;
        unistd::seteuid(self.user.uid.0.into())
    }

    /// Sets the groups, the gid and the uid. The uid comes last, since the others need root.
    fn set_ids(&self) -> nix::Result<()> {
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        let uid = self.user.uid.0.into();
        let gid = self.gid.into();

        unistd::setgroups(&groups)?;
        unistd::setresgid(gid, gid, gid)?;
        unistd::setresuid(uid, uid, uid)
    }

    /// Returns the home directories whose hidden entries the sandbox protects: the task's `$HOME`,
    /// and the account's.
    pub fn homes<'a>(&'a self, environment: &'a Environment) -> Vec<&'a Path> {
        match environment.get("HOME") {
            Some(home) if home == self.home.as_os_str().as_bytes() => vec![&self.home],
            Some(home) => vec![Path::new(OsStr::from_bytes(home)), &self.home],
            None => vec![&self.home],
        }
    }

    /// Fills in `{user}` and `{home}` in a path that the policy gives.
    pub fn expand_path(&self, pattern: &Path) -> PathBuf {
        let pattern = pattern.to_string_lossy();
        let home = self.home.to_string_lossy();
        pattern
            .replace("{user}", &self.user.name)
            .replace("{home}", &home)
            .into()
    }

    /// Makes the user the owner of a file or pipe that the worker has opened. This does nothing if
    /// the worker is not root.
    pub fn chown(&self, file: impl AsFd) -> io::Result<()> {
        if accounts::is_root() {
            std::os::unix::fs::fchown(file, Some(self.user.uid.0), Some(self.gid))?;
        }
        Ok(())
    }
}

/// Replaces the session keyring, which every user's jobs would otherwise inherit from the worker.
///
/// Root makes the new one, so that it does not count against the user's quota of 200 keys.
fn replace_session_keyring() -> nix::Result<()> {
    // SAFETY: a null name asks for a new, anonymous keyring, and the kernel reads no memory.
    let joined =
        unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) };
    match Errno::result(joined) {
        Ok(_) => Ok(()),
        // The kernel has no keyrings, or a container's filter forbids them to the job as well.
        Err(Errno::ENOSYS | Errno::EPERM) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Gives the process access to the user's keys, as a login does. If this fails, the job merely
/// lacks them.
fn link_user_keyring() {
    let user = libc::c_long::from(libc::KEY_SPEC_USER_KEYRING);
    let session = libc::c_long::from(libc::KEY_SPEC_SESSION_KEYRING);
    // SAFETY: both arguments are numbers, and the kernel reads no memory.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_LINK, user, session) };
}
