//! Communicators. All of them descend from the step's `MPI_COMM_WORLD`, and no call connects to
//! another step.

use std::ffi::c_int;

use super::collective_check::{Collective, CommonArgs};
use super::error::{MpiResult, ReturnCode, require};
use super::error_handlers::ErrorTarget;
use super::handles::NULL;
use super::library::{self, COMM_TYPE_SHARED, Library, RawHandle, UNDEFINED, out_int};
use super::memory::GuestInts;
use super::rank::RankState;

/// A communicator.
#[derive(Clone, Copy)]
pub struct Comm {
    /// This is null until the `MPI_Comm_idup` that makes the communicator has finished.
    pub raw: RawHandle,
    /// This guest's rank in it.
    pub rank: c_int,
    pub size: c_int,
    pub error_target: ErrorTarget,
}

impl Comm {
    /// Wraps one of the library's communicators.
    ///
    /// The library is told to return all errors, so that a fatal one can be reported with the
    /// guest's backtrace.
    pub fn adopt(library: &Library, raw: RawHandle, error_target: ErrorTarget) -> MpiResult<Self> {
        (library.Comm_set_errhandler)(raw, library::ERRORS_RETURN).check()?;
        let rank = out_int(|rank| (library.Comm_rank)(raw, rank))?;
        let size = out_int(|size| (library.Comm_size)(raw, size))?;
        Ok(Self {
            raw,
            rank,
            size,
            error_target,
        })
    }

    /// Fails unless the communicator has this rank.
    pub fn check_rank(&self, rank: c_int) -> MpiResult {
        require!(
            (0..self.size).contains(&rank),
            Rank,
            "there is no rank {rank} among {}",
            self.size
        );
        Ok(())
    }

    /// Fails unless the communicator has the rank that a collective names as its root.
    pub fn check_root(&self, root: c_int) -> MpiResult {
        require!(
            (0..self.size).contains(&root),
            Root,
            "there is no rank {root} among {} to be the root",
            self.size
        );
        Ok(())
    }
}

impl RankState {
    /// Checks that the rank may have another communicator, and checks the pointer for its handle.
    pub fn new_comm_output(&self, new_ptr: i32) -> MpiResult<GuestInts> {
        self.comms.check_capacity()?;
        self.memory.int(new_ptr)
    }

    /// Lets `create` make a communicator in the library. Returns its handle, which is null if this
    /// rank is not a member.
    pub fn add_comm(
        &mut self,
        parent: &Comm,
        create: impl FnOnce(&Library, &mut RawHandle) -> ReturnCode,
    ) -> MpiResult<i32> {
        let mut raw = library::COMM_NULL;
        create(self.library, &mut raw).check_collective()?;
        if raw == library::COMM_NULL {
            return Ok(NULL);
        }
        let comm = Comm::adopt(self.library, raw, parent.error_target)?;
        self.insert_comm(comm)
    }

    /// Adds a communicator to the table, and returns its handle.
    pub fn insert_comm(&mut self, comm: Comm) -> MpiResult<i32> {
        let handle = self.comms.add(comm);
        self.comms.get_mut(handle)?.error_target.object = handle;
        Ok(handle)
    }

    /// Runs a collective of all the parent's ranks that makes a communicator, and gives the guest
    /// its handle. The ranks must agree on `common_list`.
    pub fn derive_comm(
        &mut self,
        parent: &Comm,
        call: Collective,
        common_list: &[c_int],
        new_ptr: i32,
        create: impl FnOnce(&Library, &mut RawHandle) -> ReturnCode,
    ) -> MpiResult {
        let new_out = self.new_comm_output(new_ptr)?;
        self.check_ranks_agree(parent, call, CommonArgs::of_list(common_list))?;
        let handle = self.add_comm(parent, create)?;
        new_out.write(handle);
        Ok(())
    }

    /// Implements `MPI_Comm_rank`.
    pub fn comm_rank(&mut self, [comm, rank_ptr]: [i32; 2]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        self.memory.write_int(rank_ptr, comm.rank)
    }

    /// Implements `MPI_Comm_size`.
    pub fn comm_size(&mut self, [comm, size_ptr]: [i32; 2]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        self.memory.write_int(size_ptr, comm.size)
    }

    /// Implements `MPI_Comm_compare`.
    pub fn comm_compare(&mut self, [first, second, result_ptr]: [i32; 3]) -> MpiResult {
        // The first is looked up last, so that its error handler applies.
        let second = self.select_comm(second)?;
        let first = self.select_comm(first)?;
        let result = out_int(|result| (self.library.Comm_compare)(first.raw, second.raw, result))?;
        self.memory.write_int(result_ptr, result)
    }

    /// Implements `MPI_Comm_dup`.
    pub fn comm_dup(&mut self, [comm, new_ptr]: [i32; 2]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        self.derive_comm(&comm, Collective::Dup, &[], new_ptr, |library, new| {
            (library.Comm_dup)(comm.raw, new)
        })
    }

    /// Implements `MPI_Comm_split`.
    pub fn comm_split(&mut self, [comm, colour, key, new_ptr]: [i32; 4]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        require!(
            colour >= 0 || colour == UNDEFINED,
            Argument,
            "the colour {colour} is negative"
        );
        self.derive_comm(&comm, Collective::Split, &[], new_ptr, |library, new| {
            (library.Comm_split)(comm.raw, colour, key, new)
        })
    }

    /// Implements `MPI_Comm_split_type`.
    pub fn comm_split_type(&mut self, arguments: [i32; 5]) -> MpiResult {
        let [comm, split_type, key, _info, new_ptr] = arguments;
        let comm = self.select_comm(comm)?;
        require!(
            split_type == COMM_TYPE_SHARED || split_type == UNDEFINED,
            Argument,
            "the only type is MPI_COMM_TYPE_SHARED"
        );
        self.derive_comm(
            &comm,
            Collective::SplitType,
            &[],
            new_ptr,
            |library, new| {
                (library.Comm_split_type)(comm.raw, split_type, key, library::INFO_NULL, new)
            },
        )
    }

    /// Implements `MPI_Comm_free`. The library keeps the communicator while a request uses it.
    pub fn comm_free(&mut self, [comm_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(comm_ptr)?;
        let handle = variable.read();
        self.select_comm(handle)?;
        let comm = self.comms.remove(handle)?;
        variable.write(NULL);
        self.collective_queue
            .free_when_unused(comm.raw, self.library.Comm_free)
            .check_collective()
    }
}
