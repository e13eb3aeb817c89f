//! Windows: the parts of their memory that ranks open to each other's one-sided calls.
//!
//! When a window is created, each runner checks its own guest's part and tells the others its size.
//! The runner at the origin of an access can then check the bytes at the target too.

use std::ffi::c_int;

use super::collective_check::{Collective, CommonArgs};
use super::communicators::Comm;
use super::epochs::Epochs;
use super::error::{MpiResult, require};
use super::error_handlers::ErrorTarget;
use super::handles::NULL;
use super::library::{self, INT, RawHandle, out_int};
use super::memory::{BufferPtr, GuestInts};
use super::rank::RankState;
use super::shared_memory::SharedRegion;

/// One rank's part of a window.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WindowPart {
    /// The address in that rank's guest, which decides what is aligned there.
    pub address: u32,
    pub bytes: u32,
    /// The bytes in one unit of a displacement.
    pub unit: c_int,
}

pub struct Window {
    pub raw: RawHandle,
    /// A private copy of the window's communicator, which has the window's error handler.
    pub comm: Comm,
    /// Each rank's part.
    pub parts: Vec<WindowPart>,
    pub epochs: Epochs,
    shared_region: Option<SharedRegion>,
}

/// The checked arguments of a call that creates a window.
struct NewWindow {
    comm: Comm,
    base: BufferPtr,
    part: WindowPart,
    handle_out: GuestInts,
}

impl RankState {
    /// Looks up a window, and makes its error handler that of the current call.
    pub fn select_window(&mut self, handle: i32) -> MpiResult<&mut Window> {
        let target = self.windows.get(handle)?.comm.error_target;
        self.select_error_target(target);
        self.windows.get_mut(handle)
    }

    fn check_new_window(&mut self, arguments: [i32; 5]) -> MpiResult<NewWindow> {
        let [address, bytes, unit, comm, window_ptr] = arguments;
        let comm = self.select_comm(comm)?;
        let base = self.memory.check_region(address, bytes as u32)?;
        require!(
            unit > 0,
            Disp,
            "the displacement unit {unit} is not positive"
        );
        self.windows.check_capacity()?;
        Ok(NewWindow {
            comm,
            base,
            part: WindowPart {
                address: address as u32,
                bytes: bytes as u32,
                unit,
            },
            handle_out: self.memory.int(window_ptr)?,
        })
    }

    /// Creates a window on which the ranks have agreed, and gives the guest its handle.
    fn add_window(&mut self, new: NewWindow, shared_region: Option<SharedRegion>) -> MpiResult {
        let library = self.library;
        let mut raw_comm = library::COMM_NULL;
        (library.Comm_dup)(new.comm.raw, &mut raw_comm).check_collective()?;
        let comm = Comm::adopt(library, raw_comm, ErrorTarget::fatal(NULL))?;

        let mut parts = vec![WindowPart::default(); comm.size as usize];
        parts[comm.rank as usize] = new.part;
        let ints = (size_of::<WindowPart>() / size_of::<c_int>()) as c_int;
        let all_parts = BufferPtr::of_host(&mut parts);
        (library.Allgather)(BufferPtr::IN_PLACE, 0, INT, all_parts, ints, INT, comm.raw)
            .check_collective()?;

        // The library gets displacements in bytes, so it need not know any rank's unit.
        let mut raw = 0;
        let bytes = new.part.bytes as isize;
        (library.Win_create)(new.base, bytes, 1, library::INFO_NULL, comm.raw, &mut raw)
            .check_collective()?;
        (library.Win_set_errhandler)(raw, library::ERRORS_RETURN).check_collective()?;

        let handle = self.windows.add(Window {
            raw,
            comm,
            parts,
            epochs: Epochs::default(),
            shared_region,
        });
        self.windows.get_mut(handle)?.comm.error_target.object = handle;
        new.handle_out.write(handle);
        Ok(())
    }

    /// Implements `MPI_Win_create`, and `MPI_Win_allocate` on memory that the guest has allocated.
    pub fn win_create(&mut self, arguments: [i32; 5]) -> MpiResult {
        let new = self.check_new_window(arguments)?;
        self.check_ranks_agree(&new.comm, Collective::WinCreate, CommonArgs::default())?;
        self.add_window(new, None)
    }

    /// Implements `MPI_Win_allocate_shared`. Each guest has allocated a region for the parts of all
    /// ranks, and these regions become the same memory.
    pub fn win_allocate_shared(&mut self, arguments: [i32; 7]) -> MpiResult {
        let [region_address, region_bytes, window_arguments @ ..] = arguments;
        let new = self.check_new_window(window_arguments)?;
        let region = SharedRegion::check(self.memory, region_address, region_bytes as u32)?;
        let common = CommonArgs {
            bytes: region_bytes.into(),
            ..CommonArgs::default()
        };
        self.check_ranks_agree(&new.comm, Collective::WinAllocateShared, common)?;

        let library = self.library;
        let mut node = library::COMM_NULL;
        (library.Comm_split_type)(
            new.comm.raw,
            library::COMM_TYPE_SHARED,
            0,
            library::INFO_NULL,
            &mut node,
        )
        .check_collective()?;
        let node_size = out_int(|size| (library.Comm_size)(node, size))?;
        (library.Comm_free)(&mut node).check_collective()?;
        require!(
            node_size == new.comm.size,
            RmaShared,
            "the ranks are not all on one node; use a communicator from MPI_Comm_split_type with MPI_COMM_TYPE_SHARED"
        );

        region.share(library, &new.comm)?;
        self.add_window(new, Some(region))
    }

    /// Implements `MPI_Win_free`.
    pub fn win_free(&mut self, [window_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(window_ptr)?;
        let handle = variable.read();
        let window = self.select_window(handle)?;
        window.epochs.check_all_closed()?;
        let comm = window.comm;
        self.check_ranks_agree(&comm, Collective::WinFree, CommonArgs::default())?;

        let mut window = self.windows.remove(handle)?;
        variable.write(NULL);
        (self.library.Win_free)(&mut window.raw).check_collective()?;
        (self.library.Comm_free)(&mut window.comm.raw).check_collective()?;
        if let Some(region) = window.shared_region {
            region.make_private()?;
        }
        Ok(())
    }

    /// Implements `MPI_Win_get_group`.
    pub fn win_get_group(&mut self, [window, new_ptr]: [i32; 2]) -> MpiResult {
        let comm = self.select_window(window)?.comm;
        self.derive_group(new_ptr, |library, new| (library.Comm_group)(comm.raw, new))
    }
}
