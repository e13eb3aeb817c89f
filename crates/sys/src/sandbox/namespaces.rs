//! Creates and enters namespaces, and runs the first process of a PID namespace.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigHandler, Signal};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd;

use super::{During, Result};

/// A kind of namespace that can be shared through a descriptor.
#[derive(Clone, Copy)]
pub enum Namespace {
    /// It gives a process that is not root the right to create the others, so it must come first.
    /// The process keeps its uid and gid, and no other id is mapped.
    User,
    /// The node's later mounts, such as those of autofs, still reach it. Its own never leave it.
    Mount,
    /// System V objects and POSIX message queues.
    Ipc,
    /// Its only interface is a loopback, which is up.
    Network,
}

impl Namespace {
    /// Moves the calling process into a new namespace of this kind, and returns its descriptor.
    pub fn create(self) -> Result<OwnedFd> {
        self.unshare()?;
        let name = match self {
            Self::User => "user",
            Self::Mount => "mnt",
            Self::Ipc => "ipc",
            Self::Network => "net",
        };
        let file = File::open(format!("/proc/thread-self/ns/{name}"));
        Ok(file.during("open a new namespace")?.into())
    }

    /// Moves the calling process into a new namespace of this kind.
    pub fn unshare(self) -> Result<()> {
        match self {
            Self::User => create_user_namespace().during("make a user namespace"),
            Self::Mount => {
                unshare(CloneFlags::CLONE_NEWNS).during("make a mount namespace")?;
                isolate_mounts().during("set the job's mounts apart")
            }
            Self::Ipc => unshare(CloneFlags::CLONE_NEWIPC).during("make an IPC namespace"),
            Self::Network => {
                unshare(CloneFlags::CLONE_NEWNET).during("make a network namespace")?;
                bring_up_loopback().during("bring up the job's loopback")
            }
        }
    }
}

/// Moves the calling process into the namespaces, in their order.
pub fn enter(namespaces: &[OwnedFd]) -> Result<()> {
    for namespace in namespaces {
        setns(namespace, CloneFlags::empty()).during("enter the job's namespaces")?;
    }
    Ok(())
}

fn create_user_namespace() -> io::Result<()> {
    let uid = unistd::geteuid();
    let gid = unistd::getegid();
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

fn isolate_mounts() -> nix::Result<()> {
    const NONE: Option<&str> = None;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

fn bring_up_loopback() -> nix::Result<()> {
    let socket_file = socket(
        AddressFamily::Inet,
        SockType::Datagram,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;
    // SAFETY: an ifreq is integers and a pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this request only reads an ifreq, which outlives the call.
    Errno::result(unsafe {
        libc::ioctl(
            socket_file.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    })
    .map(drop)
}

/// Makes the caller's next child the first process of a new PID namespace, and its later children
/// members of that namespace.
pub fn create_for_children() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWPID).during("make a PID namespace")
}

/// Forks a process whose parent is the caller's parent, which then reaps it and gets its status.
pub fn fork_sibling() -> io::Result<unistd::ForkResult> {
    let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
    // SAFETY: with no stack and nothing shared this is a fork, and the caller has one thread, so
    // there is no lock for the C library's fork handlers to free.
    let forked = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    Ok(match Errno::result(forked)? {
        0 => unistd::ForkResult::Child,
        child => unistd::ForkResult::Parent {
            child: unistd::Pid::from_raw(child as i32),
        },
    })
}

/// Does the work of a PID namespace's first process: reaps orphans until no other process is left.
///
/// The second process is no child of this one. `started` must close once that process exists.
pub fn reap_until_alone(mut started: impl Read) {
    // SAFETY: ignoring a signal installs no handler. It makes the kernel reap the children.
    _ = unsafe { nix::sys::signal::signal(Signal::SIGCHLD, SigHandler::SigIgn) };
    _ = started.read(&mut [0]);

    // SAFETY: both arguments are numbers, and the kernel reads no memory.
    let opened = unsafe { libc::syscall(libc::SYS_pidfd_open, 2, 0) };
    if opened >= 0 {
        // SAFETY: the kernel has just returned this descriptor, so nothing else owns it.
        let second = unsafe { OwnedFd::from_raw_fd(opened as i32) };
        let mut exit = [PollFd::new(second.as_fd(), PollFlags::POLLIN)];
        while poll(&mut exit, PollTimeout::NONE) == Err(Errno::EINTR) {}
    }
    // While SIGCHLD is ignored, this returns only when no child is left.
    while nix::sys::wait::wait() != Err(Errno::ECHILD) {}
}
