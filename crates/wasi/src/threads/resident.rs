//! Measures the memory that a guest with threads really uses.

use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::{SysconfVar, sysconf};

/// The kernel's count of this process's resident memory.
pub struct ResidentMemory {
    statm: Option<File>,
    /// What the runner used before its guest started.
    base_kib: u64,
    peak_kib: u64,
}

impl ResidentMemory {
    /// Opens the count. A process cannot do this once it is in its sandbox.
    pub fn open() -> Self {
        Self {
            statm: File::open("/proc/self/statm").ok(),
            base_kib: 0,
            peak_kib: 0,
        }
    }

    /// Counts from now on only what is added.
    pub(super) fn begin(&mut self) {
        self.base_kib = self.read_kib().unwrap_or(0);
    }

    /// Returns what the guest uses now.
    pub(super) fn measure_kib(&mut self) -> u64 {
        let used_kib = self.read_kib().unwrap_or(0).saturating_sub(self.base_kib);
        self.peak_kib = self.peak_kib.max(used_kib);
        used_kib
    }

    pub fn peak_kib(&self) -> u64 {
        self.peak_kib
    }

    fn read_kib(&self) -> Option<u64> {
        let mut buffer = [0; 128];
        let length = self.statm.as_ref()?.read_at(&mut buffer, 0).ok()?;
        let text = str::from_utf8(&buffer[..length]).ok()?;
        let pages: u64 = text.split(' ').nth(1)?.parse().ok()?;
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok()??;
        Some(pages * page_bytes as u64 / 1024)
    }
}
