//! Limits a guest's memory, output and open files.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use turno_model::outcome::{Ending, OutputFault};
use turno_model::stream::CHUNK_BYTES_MAX;
use turno_slurm::values::memory;
use wasmtime::ResourceLimiter;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

/// The most files, directories and streams that a guest may have open, all together.
pub const OPEN_FILES_MAX: usize = 1024;

/// A limit that a guest has exceeded, which ends it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum LimitExceeded {
    #[error("the guest ran out of memory: it has {} and wanted {}; ask for more with --mem", memory(*limit_mib), memory(*wanted_mib))]
    Memory { limit_mib: u64, wanted_mib: u64 },
    #[error(
        "the guest ran out of memory: it can address at most 4 GiB; divide the data among MPI ranks"
    )]
    AddressSpace,
    #[error("the guest printed more than the limit of {}; write large results to a file", memory(*limit_mib))]
    Output { limit_mib: u64 },
    #[error("the guest's files passed the limit of {}; write less, or ask an admin to raise max_files", memory(*limit_mib))]
    Files { limit_mib: u64 },
    #[error("the guest has more than {OPEN_FILES_MAX} files open; close those it is done with")]
    OpenFiles,
}

impl LimitExceeded {
    /// Returns how the job is said to have ended.
    pub fn ending(self) -> Ending {
        match self {
            Self::Memory { .. } | Self::AddressSpace => Ending::OutOfMemory,
            Self::Output { .. } | Self::Files { .. } | Self::OpenFiles => Ending::Trapped,
        }
    }
}

/// One budget for all of a guest's memories and tables.
///
/// Exceeding it ends the guest, as the kernel would end a process. A guest that merely saw `malloc`
/// fail might spin, or exit as if all were well.
pub struct MemoryLimit {
    limit_mib: u64,
    used_bytes: u64,
    /// The total that the guest wanted when it exceeded the limit.
    refused_bytes: Option<u64>,
}

impl MemoryLimit {
    pub fn new(limit_mib: u64) -> Self {
        Self {
            limit_mib,
            used_bytes: 0,
            refused_bytes: None,
        }
    }

    pub fn limit_mib(&self) -> u64 {
        self.limit_mib
    }

    pub fn used_kib(&self) -> u64 {
        self.used_bytes >> 10
    }

    /// Returns the error, if the guest has exceeded this limit.
    pub fn exceeded(&self) -> Option<LimitExceeded> {
        self.refused_bytes.map(|bytes| LimitExceeded::Memory {
            limit_mib: self.limit_mib,
            wanted_mib: bytes.div_ceil(1 << 20),
        })
    }

    /// Accounts for the growth of a memory or a table, whose sizes are in units of `unit_bytes`.
    /// Returns whether it may grow.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit_bytes: usize,
    ) -> wasmtime::Result<bool> {
        let added_bytes = desired.saturating_sub(current).saturating_mul(unit_bytes);
        let wanted_bytes = self.used_bytes.saturating_add(added_bytes as u64);
        if wanted_bytes > self.limit_mib << 20 {
            self.refused_bytes = Some(wanted_bytes);
            wasmtime::bail!("out of memory");
        }

        // Reaching a maximum that the module itself declares is for the guest to handle.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.used_bytes = wanted_bytes;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}

/// The budget that standard output and standard error share.
pub struct OutputLimit {
    limit_mib: u64,
    /// The bytes that the guest has tried to write, including those that were refused.
    attempted_bytes: AtomicU64,
    fault: OnceLock<OutputFault>,
}

impl OutputLimit {
    pub fn new(limit_mib: u64) -> Arc<Self> {
        Arc::new(Self {
            limit_mib,
            attempted_bytes: AtomicU64::new(0),
            fault: OnceLock::new(),
        })
    }

    /// Returns the error, if the guest has exceeded this limit.
    pub fn exceeded(&self) -> Option<LimitExceeded> {
        let limit_mib = self.limit_mib;
        if self.attempted_bytes.load(Ordering::Relaxed) > limit_mib << 20 {
            Some(LimitExceeded::Output { limit_mib })
        } else {
            None
        }
    }

    /// Returns the cause of the first write that failed for lack of space.
    pub fn fault(&self) -> Option<OutputFault> {
        self.fault.get().copied()
    }
}

/// A guest's standard output or standard error, which traps once its limit is exceeded.
#[derive(Clone)]
pub struct LimitedOutput {
    file: Arc<File>,
    limit: Arc<OutputLimit>,
}

impl LimitedOutput {
    pub fn new(file: &File, limit: &Arc<OutputLimit>) -> io::Result<Self> {
        Ok(Self {
            file: Arc::new(file.try_clone()?),
            limit: limit.clone(),
        })
    }
}

impl OutputStream for LimitedOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.limit
            .attempted_bytes
            .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        if let Some(exceeded) = self.limit.exceeded() {
            return Err(StreamError::Trap(exceeded.into()));
        }

        if let Err(error) = (&*self.file).write_all(&bytes) {
            if let Some(fault) = OutputFault::from_io_error(&error) {
                _ = self.limit.fault.set(fault);
            }
            return Err(StreamError::LastOperationFailed(error.into()));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK_BYTES_MAX)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for LimitedOutput {
    async fn ready(&mut self) {}
}

impl IsTerminal for LimitedOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LimitedOutput {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Returns a placeholder. Only WASI 0.3 uses this stream, and that version is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
