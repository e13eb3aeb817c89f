//! Assembles a new root directory, and moves the calling process into it.
//!
//! An image or a user's directory can hold any link. So every path here is resolved as if the new
//! root were `/` already, and none can lead out of it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::mount::{MntFlags, umount2};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::unistd::{self, UnlinkatFlags};

use super::{Access, During, Result, Tree};
use crate::socket::open_directory;

/// Where a new root is mounted until it is entered. Every system has this directory, and no view
/// needs what is in it.
const ASSEMBLY_POINT: &str = "/dev/pts";

/// The devices that any program may expect.
const COMMON_DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// The entries of `/proc` that a process of root's could change without any capability.
const PROC_READ_ONLY: [&str; 7] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"];
/// The entries of `/proc` that tell of other processes or of the user's keys.
const PROC_HIDDEN: [&str; 4] = ["keys", "key-users", "timer_list", "sched_debug"];

/// A root directory that is being assembled, in a mount namespace of the caller's own.
pub struct NewRoot {
    top: Tree,
    /// The mounts that become read-only once all mount points are made.
    to_protect: Vec<Tree>,
}

impl NewRoot {
    /// Begins with `top` as the root directory. The process still sees the node's files.
    pub fn on(top: Tree) -> Result<Self> {
        let attach = || top.attach_to(open_directory(Path::new(ASSEMBLY_POINT))?);
        attach().during("mount a new root")?;
        Ok(Self {
            top,
            to_protect: Vec::new(),
        })
    }

    /// Begins with an empty root directory, which will be read-only.
    pub fn empty() -> Result<Self> {
        let top = Tree::in_memory().during("make a new root")?;
        let mut root = Self::on(top)?;
        let copy = root.top.try_clone().during("make a new root")?;
        root.to_protect.push(copy);
        Ok(root)
    }

    /// Opens a path of the new root. A file that is created has the mode 755.
    pub fn open(&self, path: &Path, flags: OFlag) -> io::Result<File> {
        let resolve = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        open_below(&self.top, path, flags, resolve)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.open(path, OFlag::O_PATH).is_ok()
    }

    /// Creates a directory with its missing parents, and returns it.
    pub fn make_directory(&self, path: &Path) -> io::Result<File> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY;
        match self.open(path, flags) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => return opened,
        }
        let (parent, name) = self.make_parent(path)?;
        match mkdirat(parent, name, Mode::from_bits_truncate(0o755)) {
            // Another node of the job may have made it meanwhile.
            Ok(()) | Err(Errno::EEXIST) => self.open(path, flags),
            Err(error) => Err(error.into()),
        }
    }

    fn make_parent<'a>(&self, path: &'a Path) -> io::Result<(File, &'a std::ffi::OsStr)> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Errno::EINVAL.into());
        };
        Ok((self.make_directory(parent)?, name))
    }

    /// Creates a file, in place of any file or link of that name.
    pub fn write_file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let write = || {
            self.make_parent(path)?;
            self.remove_file(path);
            let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
            self.open(path, flags)?.write_all(content)
        };
        write().during(format_args!("write {}", path.display()))
    }

    /// Removes a file or a link, if there is one that can be removed. A directory stays.
    pub fn remove_file(&self, path: &Path) {
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && let Ok(parent) = self.open(parent, OFlag::O_PATH)
        {
            _ = unistd::unlinkat(parent, name, UnlinkatFlags::NoRemoveDir);
        }
    }

    /// Creates a symbolic link at `path`, unless something is there.
    pub fn link(&self, path: &Path, target: &Path) -> Result<()> {
        let link = || -> io::Result<()> {
            let (parent, name) = self.make_parent(path)?;
            match unistd::symlinkat(target, parent, name) {
                // Another node of the job may have made it.
                Ok(()) | Err(Errno::EEXIST) => Ok(()),
                Err(error) => Err(error.into()),
            }
        };
        link().during(format_args!("make the link {}", path.display()))
    }

    /// Mounts a tree, and creates its mount point if that is missing.
    pub fn mount(&self, tree: &Tree, path: &Path) -> Result<()> {
        let mount = || {
            let target = match self.open(path, OFlag::O_PATH) {
                Ok(target) => target,
                Err(_) if tree.is_directory()? => self.make_directory(path)?,
                Err(_) => {
                    self.make_parent(path)?;
                    self.open(path, OFlag::O_WRONLY | OFlag::O_CREAT)?
                }
            };
            // A mount on the root directory would replace the whole view.
            let top = fstat(&self.top)?;
            let found = fstat(&target)?;
            if (top.st_dev, top.st_ino) == (found.st_dev, found.st_ino) {
                return Err(io::Error::other("that is the root directory"));
            }
            match (tree.is_directory()?, target.metadata()?.is_dir()) {
                (true, false) => Err(Errno::ENOTDIR.into()),
                (false, true) => Err(Errno::EISDIR.into()),
                _ => tree.attach_to(target),
            }
        };
        mount().during(format_args!("mount at {}", path.display()))
    }

    /// Mounts a file or directory of the node, and returns that mount. `source` must be a path that
    /// no user can redirect.
    pub fn bind(&self, source: &Path, path: &Path, access: Access) -> Result<Tree> {
        let tree = open_path(source).and_then(|file| Tree::of(file, access));
        let tree = tree.during(format_args!("mount {}", source.display()))?;
        self.mount(&tree, path)?;
        Ok(tree)
    }

    /// Mounts an empty directory, which can be filled until the root is entered.
    pub fn mount_empty(&mut self, path: &Path) -> Result<()> {
        let tree = Tree::in_memory().during("make a directory in memory")?;
        self.mount(&tree, path)?;
        self.to_protect.push(tree);
        Ok(())
    }

    /// Hides an entry of a mounted tree, if it exists. It then cannot be read, changed or replaced.
    /// No link in `relative` is followed.
    pub fn hide(&mut self, tree: &Tree, relative: &Path) -> Result<()> {
        let mut hide = || {
            let target = match open_without_links(tree, relative) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                opened => opened?,
            };
            if !target.metadata()?.is_dir() {
                return cover_file(target);
            }
            let cover = Tree::in_memory()?;
            cover.attach_to(target)?;
            self.to_protect.push(cover);
            Ok(())
        };
        hide().during(format_args!("hide {}", relative.display()))
    }

    /// Keeps the directories that lead to an entry of a mounted tree from being renamed, by making
    /// each a mount point. `access` must be that of the tree.
    pub fn pin_parents(&self, tree: &Tree, relative: &Path, access: Access) -> Result<()> {
        let mut parents: Vec<_> = relative.ancestors().skip(1).collect();
        parents.pop();
        for parent in parents.into_iter().rev() {
            let pin = || {
                let directory = open_without_links(tree, parent)?;
                Tree::of(&directory, access)?.attach_to(&directory)
            };
            pin().during(format_args!("protect {}", parent.display()))?;
        }
        Ok(())
    }

    /// Makes a `/dev` with the common devices and with terminals of its own.
    pub fn mount_devices(&mut self) -> Result<()> {
        self.mount_empty(Path::new("/dev"))?;
        for name in COMMON_DEVICES {
            let path = Path::new("/dev").join(name);
            self.bind(&path, &path, Access::Devices)?;
        }
        for (path, target) in DEVICE_LINKS {
            self.link(Path::new(path), Path::new(target))?;
        }
        let options = ["ptmxmode=666", "mode=620"];
        let terminals = Tree::new_filesystem(c"devpts", &options, Access::Devices);
        self.mount(&terminals.during("mount devpts")?, Path::new("/dev/pts"))
    }

    /// Makes this the root directory of the mount namespace, and unmounts the node's.
    pub fn enter(self) -> Result<()> {
        for tree in &self.to_protect {
            tree.make_read_only().during("make a mount read-only")?;
        }
        let pivot = || {
            unistd::fchdir(&self.top)?;
            // This stacks the old root on the new one, from where it is then unmounted.
            unistd::pivot_root(".", ".")?;
            umount2(".", MntFlags::MNT_DETACH)?;
            unistd::chdir("/")
        };
        pivot().during("enter the new root")
    }

    /// Replaces the caller's `/proc` with one that shows only its own PID namespace. The caller must
    /// have a mount namespace of its own.
    pub fn replace_proc() -> Result<()> {
        let replace = || -> io::Result<()> {
            // In a user namespace, the kernel allows this only while the old one is mounted.
            let proc = Tree::new_filesystem(c"proc", &[], Access::Write)?;
            umount2("/proc", MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW)?;
            proc.attach_to(open_directory(Path::new("/proc"))?)?;

            for name in PROC_READ_ONLY {
                if let Ok(entry) = open_without_links(&proc, Path::new(name)) {
                    Tree::of(&entry, Access::Read)?.attach_to(&entry)?;
                }
            }
            for name in PROC_HIDDEN {
                if let Ok(entry) = open_without_links(&proc, Path::new(name)) {
                    cover_file(entry)?;
                }
            }
            Ok(())
        };
        replace().during("mount /proc")
    }
}

/// Mounts a device on a file, in such a way that opening it is denied.
fn cover_file(target: File) -> io::Result<()> {
    Tree::of(open_path(Path::new("/dev/null"))?, Access::Read)?.attach_to(target)
}

/// Opens a file or directory only to refer to it.
fn open_path(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    Ok(nix::fcntl::open(path, flags, Mode::empty())?)
}

fn open_without_links(tree: &Tree, relative: &Path) -> io::Result<File> {
    let resolve = ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_SYMLINKS;
    open_below(tree, relative, OFlag::O_PATH | OFlag::O_NOFOLLOW, resolve)
}

fn open_below(
    start: impl AsFd,
    path: &Path,
    flags: OFlag,
    resolve: ResolveFlag,
) -> io::Result<File> {
    let mut how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .resolve(resolve);
    if flags.contains(OFlag::O_CREAT) {
        how = how.mode(Mode::from_bits_truncate(0o755));
    }
    loop {
        // The kernel asks for another try if any mount or rename has happened during a `..`.
        match openat2(&start, path, how) {
            Err(Errno::EAGAIN) => {}
            opened => return Ok(opened?.into()),
        }
    }
}
