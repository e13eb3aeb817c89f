//! The folders that a guest is given.
//!
//! WASI keeps a guest beneath each of them, so it is enough that none holds, or lies in, one of
//! the kernel's own filesystems. Through `/proc/self/mem`, say, a guest could rewrite its runner.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use crate::model::spec::Task;
use crate::os::mounts::{self, Mount};
use crate::os::socket::descriptor_path;
use crate::worker::files::Files;
use crate::worker::stdio::Stdio;

const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
const KERNEL_FILESYSTEMS: &str =
    "proc sysfs devtmpfs devpts cgroup cgroup2 debugfs tracefs securityfs configfs bpf efivarfs";
const MOUNTS_AGE_MAX: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Folders {
    kernel_mounts: Option<(Instant, Vec<PathBuf>)>,
}

impl Folders {
    /// The runner must be in the task's working folder.
    pub fn grant(&mut self, wasi: &mut WasiCtxBuilder, task: &Task) -> anyhow::Result<()> {
        let granted = self.grant_one(wasi, Path::new("."), std::env::current_dir(), "/", false);
        granted.with_context(|| format!("a guest cannot have {} as its working folder", task.chdir))?;
        for mount in &task.mounts {
            let folder = Files(&task.guest_folders()).open_folder(mount.host.path()).map_err(anyhow::Error::from);
            let granted = folder.and_then(|folder| {
                let held = descriptor_path(&folder);
                self.grant_one(wasi, &held, fs::read_link(&held), &mount.guest, mount.read_only)
            });
            granted.with_context(|| format!("cannot mount the folder {}", mount.host))?;
        }
        Ok(())
    }

    /// `held` names a folder that this process holds, so what is checked is what is granted, whatever happens to its path.
    fn grant_one(
        &mut self,
        wasi: &mut WasiCtxBuilder,
        held: &Path,
        real: std::io::Result<PathBuf>,
        guest: &str,
        read_only: bool,
    ) -> anyhow::Result<()> {
        let real = real?;
        if let Some(mount) =
            self.kernel_mounts()?.iter().find(|mount| mount.starts_with(&real) || real.starts_with(mount))
        {
            bail!("it leads to {}, which guests may not see; choose a folder of your own", mount.display());
        }
        wasi.preopened_dir(held, guest, if read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite })?;
        Ok(())
    }

    pub fn check_streams(&self, stdio: &Stdio) -> anyhow::Result<()> {
        for file in [&stdio.input, &stdio.output, &stdio.error] {
            let kind = fstatfs(file)?.filesystem_type();
            ensure!(
                kind != PROC_SUPER_MAGIC && kind != SYSFS_MAGIC,
                "a guest's input and output cannot be in /proc or /sys"
            );
        }
        Ok(())
    }

    fn kernel_mounts(&mut self) -> anyhow::Result<&[PathBuf]> {
        let known = match self.kernel_mounts.take().filter(|(at, _)| at.elapsed() < MOUNTS_AGE_MAX) {
            Some(recent) => recent,
            None => (Instant::now(), kernel_mounts_in(mounts::list().context("cannot list the mounts")?)),
        };
        Ok(&self.kernel_mounts.insert(known).1)
    }
}

fn kernel_mounts_in(mounts: Vec<Mount>) -> Vec<PathBuf> {
    let found = mounts.into_iter().filter(|mount| KERNEL_FILESYSTEMS.split(' ').any(|known| known == mount.kind));
    let elsewhere =
        found.map(|mount| mount.place).filter(|place| !KERNEL_FOLDERS.iter().any(|folder| place.starts_with(folder)));
    KERNEL_FOLDERS.iter().map(PathBuf::from).chain(elsewhere).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proc_inside_a_chroot_is_found() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/vda rw\n2 1 0:4 / /proc rw shared:2 - proc proc rw\n\
            3 1 0:4 / /home/a/my\\040root/proc rw - proc proc rw\n";
        assert_eq!(
            kernel_mounts_in(mounts::parse(table)),
            ["/proc", "/sys", "/dev", "/home/a/my root/proc"].map(PathBuf::from)
        );
    }
}
