//! Makes a region of several guests' memories the same memory, for `MPI_Win_allocate_shared`.
//!
//! A System V segment is mapped over whole pages of each guest's memory. The region stays readable
//! and writable, so nothing changes for Wasmtime or for the checks of other calls.

use std::ffi::c_int;

use nix::errno::Errno;
use wasmtime::format_err;

use super::communicators::Comm;
use super::error::{MpiError, MpiResult, require};
use super::library::{INT, Library, OP_MAX};
use super::memory::{BufferPtr, GuestMemory};

/// The size of a WebAssembly page, which is a multiple of the size of the node's pages.
const PAGE_BYTES: u32 = 65536;

/// Whole pages of a guest's memory.
#[derive(Clone, Copy)]
pub struct SharedRegion {
    start: BufferPtr,
    bytes: usize,
}

impl SharedRegion {
    pub fn check(memory: GuestMemory, address: i32, bytes: u32) -> MpiResult<Self> {
        require!(
            bytes > 0
                && bytes.is_multiple_of(PAGE_BYTES)
                && (address as u32).is_multiple_of(PAGE_BYTES),
            Buffer,
            "shared memory must consist of whole pages"
        );
        Ok(Self {
            start: memory.check_region(address, bytes)?,
            bytes: bytes as usize,
        })
    }

    /// Replaces the region with new memory that all ranks of `comm` share. They must be on one
    /// node, and have regions of the same size. It succeeds on all ranks or on none.
    pub fn share(self, library: &Library, comm: &Comm) -> MpiResult {
        let mut result = Ok(-1);
        if comm.rank == 0 {
            result = self.create_segment();
        }
        let mut id = [result.unwrap_or(-1)];
        (library.Bcast)(BufferPtr::of_host(&mut id), 1, INT, 0, comm.raw).check_collective()?;
        if comm.rank != 0 && id[0] >= 0 {
            result = self.attach(id[0]);
        }

        let mut errno = [result.map_or_else(|errno| errno as c_int, |_| 0)];
        let errors = BufferPtr::of_host(&mut errno);
        (library.Allreduce)(BufferPtr::IN_PLACE, errors, 1, INT, OP_MAX, comm.raw)
            .check_collective()?;
        if errno[0] != 0 {
            self.make_private()?;
        }
        require!(
            errno[0] == 0,
            NoMem,
            "the node cannot share {} bytes: {}",
            self.bytes,
            Errno::from_raw(errno[0]).desc()
        );
        Ok(())
    }

    /// Creates and attaches a segment, which ends when the last rank detaches it. Returns its id.
    fn create_segment(self) -> nix::Result<c_int> {
        // SAFETY: the call takes no pointer.
        let id = Errno::result(unsafe { libc::shmget(libc::IPC_PRIVATE, self.bytes, 0o600) })?;
        let attached = self.attach(id);
        // Linux still lets others attach a segment that is marked for removal.
        // SAFETY: this command does not use the pointer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        attached
    }

    /// Maps a segment over the region, and returns its id.
    fn attach(self, id: c_int) -> nix::Result<c_int> {
        // SAFETY: all zeros is a valid `shmid_ds`, which has only integers.
        let mut segment: libc::shmid_ds = unsafe { std::mem::zeroed() };
        // SAFETY: `segment` is valid for writing.
        Errno::result(unsafe { libc::shmctl(id, libc::IPC_STAT, &mut segment) })?;
        if segment.shm_segsz != self.bytes {
            return Err(Errno::EINVAL);
        }
        // SAFETY: the segment is exactly as large as the region, so it replaces only pages of the
        // guest's memory, to which no Rust reference exists.
        Errno::result(unsafe { libc::shmat(id, self.start.as_ptr(), libc::SHM_REMAP) })?;
        Ok(id)
    }

    /// Replaces the region with zeroed memory that only this guest has.
    pub fn make_private(self) -> MpiResult {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: this replaces only pages of the guest's memory, to which no Rust reference exists.
        let mapped =
            unsafe { libc::mmap(self.start.as_ptr(), self.bytes, protection, flags, -1, 0) };
        if let Err(errno) = Errno::result(mapped) {
            return Err(MpiError::Fatal(format_err!(
                "cannot release a window's shared memory: {errno}"
            )));
        }
        Ok(())
    }
}
