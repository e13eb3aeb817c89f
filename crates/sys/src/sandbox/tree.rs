//! Mounts that are not attached anywhere yet, made through the kernel's descriptor-based calls.
//!
//! These calls take no path that a user could redirect between a check and its use.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{c_long, c_uint};
use nix::errno::Errno;

// The constants of `linux/mount.h`.
const OPEN_TREE_CLONE: c_uint = 1;
const MOVE_MOUNT_EMPTY_PATHS: c_uint = 0x04 | 0x40;
const FS_CLOEXEC: c_uint = 1;
const FSCONFIG_SET_FLAG: c_uint = 0;
const FSCONFIG_SET_STRING: c_uint = 1;
const FSCONFIG_CMD_CREATE: c_uint = 6;
const ATTR_READ_ONLY: u64 = 1;
const ATTR_NO_SETUID: u64 = 2;
const ATTR_NO_DEVICES: u64 = 4;
const ATTR_NO_EXECUTION: u64 = 8;

const EMPTY_PATH: &CStr = c"";
const WHOLE_TREE: c_uint = (libc::AT_EMPTY_PATH | libc::AT_RECURSIVE) as c_uint;

/// What can be done through a mount. None lets a setuid program gain privileges.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Its devices can be used, but their files cannot be changed.
    Devices,
    WriteWithDevices,
}

impl Access {
    fn attributes(self) -> u64 {
        match self {
            Self::Read => ATTR_NO_SETUID | ATTR_NO_DEVICES | ATTR_READ_ONLY,
            Self::Write => ATTR_NO_SETUID | ATTR_NO_DEVICES,
            Self::Devices => ATTR_NO_SETUID | ATTR_READ_ONLY,
            Self::WriteWithDevices => ATTR_NO_SETUID,
        }
    }
}

/// A mount with those below it. Its descriptor refers to its root, also after it is attached.
pub struct Tree(OwnedFd);

/// Takes the descriptor that a system call has just returned.
fn new_descriptor(result: c_long) -> io::Result<OwnedFd> {
    let number = Errno::result(result)?;
    // SAFETY: every caller passes a descriptor that the kernel has just created.
    Ok(unsafe { OwnedFd::from_raw_fd(number as i32) })
}

impl Tree {
    /// Returns a bind mount of an open file or directory of the caller's mount namespace. Later
    /// mounts of the node do not appear in it.
    pub fn of(source: impl AsFd, access: Access) -> io::Result<Self> {
        let source = source.as_fd().as_raw_fd();
        let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC as c_uint | WHOLE_TREE;
        // SAFETY: the kernel only reads the path, which is a constant.
        let opened =
            unsafe { libc::syscall(libc::SYS_open_tree, source, EMPTY_PATH.as_ptr(), flags) };
        let tree = Self(new_descriptor(opened)?);
        tree.set_attributes(WHOLE_TREE, access.attributes(), libc::MS_PRIVATE)?;
        Ok(tree)
    }

    /// Returns a new filesystem of this type. Each option is `NAME` or `NAME=VALUE`.
    pub fn new_filesystem(kind: &CStr, options: &[&str], access: Access) -> io::Result<Self> {
        // SAFETY: the kernel only reads the name, which outlives the call.
        let opened = unsafe { libc::syscall(libc::SYS_fsopen, kind.as_ptr(), FS_CLOEXEC) };
        let context = new_descriptor(opened)?;
        for option in options {
            match option.split_once('=') {
                Some((name, value)) => {
                    configure(&context, FSCONFIG_SET_STRING, Some(name), Some(value))?
                }
                None => configure(&context, FSCONFIG_SET_FLAG, Some(option), None)?,
            }
        }
        configure(&context, FSCONFIG_CMD_CREATE, None, None)?;

        let context = context.as_raw_fd();
        let attributes = access.attributes() as c_uint;
        // SAFETY: all arguments are numbers, and the kernel reads no memory.
        let mounted = unsafe { libc::syscall(libc::SYS_fsmount, context, FS_CLOEXEC, attributes) };
        Ok(Self(new_descriptor(mounted)?))
    }

    /// Returns an empty, writable directory in memory, which belongs to the effective user.
    pub fn in_memory() -> io::Result<Self> {
        Self::new_filesystem(c"tmpfs", &["mode=755"], Access::Write)
    }

    /// Makes the top mount read-only. Those below it stay as they are.
    pub fn make_read_only(&self) -> io::Result<()> {
        self.set_attributes(libc::AT_EMPTY_PATH as c_uint, ATTR_READ_ONLY, 0)
    }

    /// Keeps the tree's files from being run as programs or loaded as libraries.
    pub fn without_execution(self) -> io::Result<Self> {
        self.set_attributes(WHOLE_TREE, ATTR_NO_EXECUTION, 0)?;
        Ok(self)
    }

    fn set_attributes(&self, flags: c_uint, set: u64, propagation: u64) -> io::Result<()> {
        // `struct mount_attr`: what to set, what to clear, the propagation and a user namespace.
        let request = [set, 0, propagation, 0];
        // SAFETY: the kernel only reads the path and the request, which outlive the call.
        let result = unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                self.0.as_raw_fd(),
                EMPTY_PATH.as_ptr(),
                flags,
                &raw const request,
                size_of_val(&request),
            )
        };
        Errno::result(result)?;
        Ok(())
    }

    /// Mounts the tree on an open file or directory.
    pub fn attach_to(&self, target: impl AsFd) -> io::Result<()> {
        // SAFETY: the kernel only reads the two paths, which are constants.
        let result = unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                self.0.as_raw_fd(),
                EMPTY_PATH.as_ptr(),
                target.as_fd().as_raw_fd(),
                EMPTY_PATH.as_ptr(),
                MOVE_MOUNT_EMPTY_PATHS,
            )
        };
        Errno::result(result)?;
        Ok(())
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.try_clone()?))
    }

    pub fn is_directory(&self) -> io::Result<bool> {
        let mode = nix::sys::stat::fstat(&self.0)?.st_mode;
        Ok(mode & libc::S_IFMT == libc::S_IFDIR)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn configure(
    context: &OwnedFd,
    command: c_uint,
    name: Option<&str>,
    value: Option<&str>,
) -> io::Result<()> {
    let name = name.map(CString::new).transpose()?;
    let value = value.map(CString::new).transpose()?;
    let pointer = |text: &Option<CString>| text.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
    // SAFETY: each pointer is null or to a string that outlives the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_fsconfig,
            context.as_raw_fd(),
            command,
            pointer(&name),
            pointer(&value),
            0,
        )
    };
    Errno::result(result)?;
    Ok(())
}
