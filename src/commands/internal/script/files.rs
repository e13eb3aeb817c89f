//! Opens the paths that a script names. Each passes the guard on protected files.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use nix::sys::statfs::{self, FsType};
use turno_model::bytes::ByteString;
use turno_sys::files::Access;
use turno_sys::socket::descriptor_path;

use super::shell::Shell;

/// Through these a script could rewrite a running process, or leave its job's cgroup.
const KERNEL_FILESYSTEMS: [FsType; 8] = [
    statfs::PROC_SUPER_MAGIC,
    statfs::SYSFS_MAGIC,
    statfs::CGROUP_SUPER_MAGIC,
    statfs::CGROUP2_SUPER_MAGIC,
    statfs::DEBUGFS_MAGIC,
    statfs::TRACEFS_MAGIC,
    statfs::SECURITYFS_MAGIC,
    statfs::BPF_FS_MAGIC,
];

impl Shell {
    /// Opens a file. `flags` are further flags of `open(2)`.
    pub fn open(&self, path: &ByteString, access: Access, flags: i32) -> anyhow::Result<File> {
        let file = self
            .files
            .open(path.path(), access, flags)
            .with_context(|| format!("cannot open {path}"))?;
        refuse_kernel_file(&file, path)?;
        Ok(file)
    }

    /// Opens a file only to refer to it. Returns `None` if it is missing or protected.
    pub fn find(&self, path: &ByteString) -> Option<File> {
        self.open(path, Access::Read, libc::O_PATH).ok()
    }

    /// Returns the names in a directory. It has none if it is missing or protected.
    pub fn names_in(&self, path: &ByteString) -> impl Iterator<Item = ByteString> + use<> {
        let directory = self.find(path);
        let entries =
            directory.and_then(|directory| fs::read_dir(descriptor_path(&directory)).ok());
        let entries = entries.into_iter().flatten().map_while(io::Result::ok);
        entries.map(|entry| ByteString::from_os(entry.file_name()))
    }

    /// Fails if a new entry at this path would be in one of the kernel's filesystems.
    pub fn check_new_entry(&self, path: &ByteString) -> anyhow::Result<()> {
        for ancestor in std::path::absolute(path.path())?.ancestors().skip(1) {
            if let Ok(directory) = self.files.open_directory(ancestor) {
                return refuse_kernel_file(&directory, path);
            }
        }
        Ok(())
    }

    /// Returns the absolute form of a path, with `.` and `..` resolved as text.
    pub fn logical_path(&self, path: &Path) -> PathBuf {
        let mut logical = PathBuf::new();
        for component in self.scope.directory.path().join(path).components() {
            match component {
                Component::ParentDir => _ = logical.pop(),
                other => logical.push(other),
            }
        }
        logical
    }
}

fn refuse_kernel_file(file: &File, path: &ByteString) -> anyhow::Result<()> {
    ensure!(
        !KERNEL_FILESYSTEMS.contains(&statfs::fstatfs(file)?.filesystem_type()),
        "{path} is out of a sandboxed script's reach"
    );
    Ok(())
}
