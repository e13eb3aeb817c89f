//! A module's linear memory, and its null page.
//!
//! In WebAssembly, address 0 is ordinary memory. `turno cc` leaves the first page unused and marks
//! the module, and the runner makes that page inaccessible. An access through a null pointer then
//! traps, at no cost to any other access.

use std::ffi::c_void;
use std::ptr::NonNull;

use nix::errno::Errno;
use wasmtime::{AsContext, Caller, Extern, Memory, SharedMemory, bail};

/// The export that marks a module with a null page.
pub const NULL_PAGE_EXPORT: &str = "turno_null_page";
pub const NULL_PAGE_BYTES: usize = 64 * 1024;

/// The memory that a module exports.
#[derive(Clone)]
pub enum LinearMemory {
    Private(Memory),
    /// The memory of a guest with threads.
    Shared(SharedMemory),
}

impl LinearMemory {
    pub fn of_export(export: Option<Extern>) -> wasmtime::Result<Self> {
        match export {
            Some(Extern::Memory(memory)) => Ok(Self::Private(memory)),
            Some(Extern::SharedMemory(memory)) => Ok(Self::Shared(memory)),
            _ => bail!("the module exports no memory"),
        }
    }

    pub fn of_caller<T>(caller: &mut Caller<T>) -> wasmtime::Result<Self> {
        Self::of_export(caller.get_export("memory"))
    }

    /// Returns the memory's address and its current size.
    pub fn extent(&self, store: impl AsContext) -> (*mut u8, usize) {
        match self {
            Self::Private(memory) => (memory.data_ptr(&store), memory.data_size(&store)),
            Self::Shared(memory) => {
                let data = memory.data();
                (data.as_ptr().cast_mut().cast(), data.len())
            }
        }
    }

    /// Returns the memory as WASI calls take it, together with the store's data.
    pub fn with_host<'a, T>(
        &'a self,
        caller: &'a mut Caller<T>,
    ) -> (wiggle::GuestMemory<'a>, &'a mut T) {
        match self {
            Self::Private(memory) => {
                let (bytes, host) = memory.data_and_store_mut(caller);
                (wiggle::GuestMemory::Unshared(bytes), host)
            }
            Self::Shared(memory) => {
                let bytes = wiggle::GuestMemory::Shared(memory.data());
                (bytes, caller.data_mut())
            }
        }
    }
}

/// Keeps a memory's null page inaccessible. It must be dropped before the memory is, since Wasmtime
/// clears a memory in order to reuse it.
pub struct NullPage(NonNull<c_void>);

impl NullPage {
    pub fn protect(memory: &LinearMemory, store: impl AsContext) -> wasmtime::Result<Self> {
        let (start, bytes) = memory.extent(store);
        let Some(start) = NonNull::new(start.cast()) else {
            bail!("the module's memory is empty")
        };
        if bytes < NULL_PAGE_BYTES {
            bail!("the module's memory is smaller than its null page");
        }
        let page = Self(start);
        page.set_access(libc::PROT_NONE)?;
        Ok(page)
    }

    fn set_access(&self, access: i32) -> nix::Result<()> {
        // SAFETY: the page is the start of a guest's memory, which is aligned and never moves. Guest
        // code traps there. A module can still pass the address to a WASI call, which kills its own
        // runner, and the C library of `turno cc` does not do that.
        let result = unsafe { libc::mprotect(self.0.as_ptr(), NULL_PAGE_BYTES, access) };
        Errno::result(result).map(drop)
    }
}

impl Drop for NullPage {
    fn drop(&mut self) {
        _ = self.set_access(libc::PROT_READ | libc::PROT_WRITE);
    }
}
