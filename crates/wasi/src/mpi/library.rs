//! Loads the site's MPI library, through the ABI that MPICH shares with the libraries derived from it.
//!
//! The library's functions are declared as safe, so that each call need not be marked. They trust
//! their arguments all the same. Only the `mpi` module can call them, and it must pass only handles
//! from its tables, buffers that `GuestMemory` has checked, and arrays of the right length.

use std::ffi::c_int;
use std::path::Path;

use super::error::{ErrorClass, InitError, MpiResult, ReturnCode, require};
use super::memory::BufferPtr;

/// The names of the system's library: Debian's, and the one that most others use.
pub const DEFAULT_LIBRARIES: [&str; 2] = ["libmpich.so.12", "libmpi.so.12"];

/// The longest string in the ABI, which is the library's version.
const STRING_BYTES_MAX: usize = 8192;

/// One of the library's handles, which a guest never sees.
pub type RawHandle = c_int;
type Aint = isize;
/// A pointer to one `int` or handle that the function sets.
type OutInt<'a> = &'a mut c_int;
/// An array whose length is given by another argument, or by the size of the communicator.
type IntArray = *const c_int;
/// Such an array that the function may change.
type OutArray = *mut c_int;
/// `MPI_User_function`.
type UserFn = extern "C" fn(BufferPtr, BufferPtr, &c_int, &RawHandle);

// The values of these constants are for the library only.
pub const COMM_NULL: RawHandle = 0x0400_0000;
pub const COMM_WORLD: RawHandle = 0x4400_0000;
pub const COMM_SELF: RawHandle = 0x4400_0001;
pub const GROUP_EMPTY: RawHandle = 0x4800_0000;
pub const REQUEST_NULL: RawHandle = 0x2c00_0000;
pub const INFO_NULL: RawHandle = 0x1c00_0000;
pub const ERRORS_RETURN: RawHandle = 0x5400_0001;
pub const BYTE: RawHandle = 0x4c00_010d;
pub const INT: RawHandle = 0x4c00_0405;
/// `MPI_MAX`. The handles of the other predefined operations follow it.
pub const OP_MAX: RawHandle = 0x5800_0001;
pub const OP_BAND: RawHandle = 0x5800_0006;
pub const OP_REPLACE: RawHandle = 0x5800_000d;
pub const OP_NO_OP: RawHandle = 0x5800_000e;
pub const TAG_UB: c_int = 0x6440_0001;

// These have the same values in the guests' `mpi.h`.
pub const PROC_NULL: c_int = -1;
pub const ANY_SOURCE: c_int = -2;
pub const ANY_TAG: c_int = -1;
pub const UNDEFINED: c_int = -32766;
pub const CART: c_int = 2;
pub const COMM_TYPE_SHARED: c_int = 1;
pub const ERR_IN_STATUS: c_int = 17;
pub const ERR_LAST_CLASS: c_int = 74;
pub const THREAD_SERIALIZED: c_int = 2;

/// `MPI_Status`, which guests lay out alike: two words of count, the source, the tag and the error.
pub type Status = [c_int; 5];
/// The index of the error in a [`Status`].
pub const STATUS_ERROR: usize = 4;

// The signatures that several functions share.
pub type SendFn = extern "C" fn(BufferPtr, c_int, RawHandle, c_int, c_int, RawHandle) -> ReturnCode;
pub type NewRequestFn =
    extern "C" fn(BufferPtr, c_int, RawHandle, c_int, c_int, RawHandle, OutInt) -> ReturnCode;
pub type FlushFn = extern "C" fn(c_int, RawHandle) -> ReturnCode;
pub type FlushAllFn = extern "C" fn(RawHandle) -> ReturnCode;
pub type CompleteSomeFn =
    extern "C" fn(c_int, OutArray, OutInt, OutArray, *mut Status) -> ReturnCode;
pub type BinaryFn = extern "C" fn(RawHandle, RawHandle, OutInt) -> ReturnCode;
pub type SubsetFn = extern "C" fn(RawHandle, c_int, IntArray, OutInt) -> ReturnCode;
pub type QueryFn = extern "C" fn(RawHandle, OutInt) -> ReturnCode;
pub type InOutFn = extern "C" fn(OutInt) -> ReturnCode;
pub type ExtentFn = extern "C" fn(RawHandle, &mut Aint, &mut Aint) -> ReturnCode;

/// Makes the type of a function from its parameters, and optionally one more.
macro_rules! signature {
    (($($parameter:ty),+ $(,)?) $(, $last:ty)?) => {
        extern "C" fn($($parameter),+ $(, $last)?) -> ReturnCode
    };
}

/// Defines [`Library`] from lines of the form `Name Name…: signature,`.
///
/// The lines in `with_request` have the form `Name | Name, Name | Name…: (parameters),`. The second
/// name of each pair is the function that also gives a request.
macro_rules! functions {
    (
        with_request { $($($plain:ident | $with_request:ident),+: $parameters:tt,)* }
        $($rest:tt)*
    ) => {
        functions! {
            $($rest)*
            $($(
                $plain: signature!($parameters),
                $with_request: signature!($parameters, &mut RawHandle),
            )+)*
        }
    };
    ($($($name:ident)+: $signature:ty,)*) => {
        /// The library's functions. Each has its name in MPI, without the prefix `MPI_`.
        #[expect(non_snake_case, reason = "the names of the symbols are made from these")]
        pub struct Library {
            $($(pub $name: $signature,)+)*
        }

        impl Library {
            fn bind(file: &'static libloading::Library) -> Result<Self, libloading::Error> {
                Ok(Self {
                    $($($name: {
                        let symbol = concat!("MPI_", stringify!($name), "\0");
                        // SAFETY: the field's type is this function's signature in the ABI, and the
                        // pointer stays valid because the file is never unloaded.
                        *unsafe { file.get(symbol.as_bytes()) }?
                    },)+)*
                })
            }
        }
    };
}

functions! {
    with_request {
        Bcast | Ibcast: (BufferPtr, c_int, RawHandle, c_int, RawHandle),
        Gather | Igather, Scatter | Iscatter: (
            BufferPtr, c_int, RawHandle, BufferPtr, c_int, RawHandle, c_int, RawHandle,
        ),
        Allgather | Iallgather, Alltoall | Ialltoall: (
            BufferPtr, c_int, RawHandle, BufferPtr, c_int, RawHandle, RawHandle,
        ),
        Gatherv | Igatherv: (
            BufferPtr, c_int, RawHandle, BufferPtr, IntArray, IntArray, RawHandle, c_int, RawHandle,
        ),
        Scatterv | Iscatterv: (
            BufferPtr, IntArray, IntArray, RawHandle, BufferPtr, c_int, RawHandle, c_int, RawHandle,
        ),
        Allgatherv | Iallgatherv: (
            BufferPtr, c_int, RawHandle, BufferPtr, IntArray, IntArray, RawHandle, RawHandle,
        ),
        Alltoallv | Ialltoallv: (
            BufferPtr, IntArray, IntArray, RawHandle, BufferPtr, IntArray, IntArray, RawHandle,
            RawHandle,
        ),
        Alltoallw | Ialltoallw: (
            BufferPtr, IntArray, IntArray, IntArray, BufferPtr, IntArray, IntArray, IntArray,
            RawHandle,
        ),
        Reduce | Ireduce: (BufferPtr, BufferPtr, c_int, RawHandle, RawHandle, c_int, RawHandle),
        Allreduce | Iallreduce, Scan | Iscan, Exscan | Iexscan,
        Reduce_scatter_block | Ireduce_scatter_block: (
            BufferPtr, BufferPtr, c_int, RawHandle, RawHandle, RawHandle,
        ),
        Reduce_scatter | Ireduce_scatter: (
            BufferPtr, BufferPtr, IntArray, RawHandle, RawHandle, RawHandle,
        ),
        Comm_dup | Comm_idup: (RawHandle, &mut RawHandle),

        Put | Rput, Get | Rget: (
            BufferPtr, c_int, RawHandle, c_int, Aint, c_int, RawHandle, RawHandle,
        ),
        Accumulate | Raccumulate: (
            BufferPtr, c_int, RawHandle, c_int, Aint, c_int, RawHandle, RawHandle, RawHandle,
        ),
        Get_accumulate | Rget_accumulate: (
            BufferPtr, c_int, RawHandle, BufferPtr, c_int, RawHandle, c_int, Aint, c_int, RawHandle,
            RawHandle, RawHandle,
        ),
    }

    Init_thread: extern "C" fn(BufferPtr, BufferPtr, c_int, OutInt) -> ReturnCode,
    Finalize: extern "C" fn() -> ReturnCode,
    Abort Comm_set_errhandler: extern "C" fn(RawHandle, c_int) -> ReturnCode,
    Get_processor_name Get_library_version: extern "C" fn(BufferPtr, OutInt) -> ReturnCode,
    Error_string: extern "C" fn(c_int, BufferPtr, OutInt) -> ReturnCode,
    Comm_get_attr: extern "C" fn(
        RawHandle, c_int, &mut Option<&'static c_int>, OutInt,
    ) -> ReturnCode,
    Error_class Comm_rank Comm_size Comm_group Group_size Group_rank Topo_test Cartdim_get
        Type_size: QueryFn,
    Comm_free Group_free Type_commit Type_free Request_free Start Cancel: InOutFn,

    Send Ssend Bsend: SendFn,
    Isend Issend Ibsend Irecv Send_init Ssend_init Bsend_init Recv_init: NewRequestFn,
    Recv: extern "C" fn(
        BufferPtr, c_int, RawHandle, c_int, c_int, RawHandle, &mut Status,
    ) -> ReturnCode,
    Sendrecv: extern "C" fn(
        BufferPtr, c_int, RawHandle, c_int, c_int, BufferPtr, c_int, RawHandle, c_int, c_int,
        RawHandle, &mut Status,
    ) -> ReturnCode,
    Sendrecv_replace: extern "C" fn(
        BufferPtr, c_int, RawHandle, c_int, c_int, c_int, c_int, RawHandle, &mut Status,
    ) -> ReturnCode,
    Probe: extern "C" fn(c_int, c_int, RawHandle, &mut Status) -> ReturnCode,
    Iprobe: extern "C" fn(c_int, c_int, RawHandle, OutInt, &mut Status) -> ReturnCode,
    Get_count: extern "C" fn(&Status, RawHandle, OutInt) -> ReturnCode,
    Test_cancelled: extern "C" fn(&Status, OutInt) -> ReturnCode,
    Buffer_attach: extern "C" fn(BufferPtr, c_int) -> ReturnCode,
    Buffer_detach: extern "C" fn(&mut BufferPtr, OutInt) -> ReturnCode,

    Wait: extern "C" fn(OutArray, *mut Status) -> ReturnCode,
    Test: extern "C" fn(OutArray, OutInt, *mut Status) -> ReturnCode,
    Waitall: extern "C" fn(c_int, OutArray, *mut Status) -> ReturnCode,
    Testall Waitany: extern "C" fn(c_int, OutArray, OutInt, *mut Status) -> ReturnCode,
    Testany: extern "C" fn(c_int, OutArray, OutInt, OutInt, *mut Status) -> ReturnCode,
    Waitsome Testsome: CompleteSomeFn,
    Request_get_status: extern "C" fn(RawHandle, OutInt, &mut Status) -> ReturnCode,
    Grequest_start: extern "C" fn(
        extern "C" fn(usize, &mut Status) -> c_int,
        extern "C" fn(usize) -> c_int,
        extern "C" fn(usize, c_int) -> c_int,
        usize,
        OutInt,
    ) -> ReturnCode,
    Grequest_complete: extern "C" fn(RawHandle) -> ReturnCode,

    Reduce_local: extern "C" fn(BufferPtr, BufferPtr, c_int, RawHandle, RawHandle) -> ReturnCode,
    Op_create: extern "C" fn(UserFn, c_int, OutInt) -> ReturnCode,

    Type_contiguous: BinaryFn,
    Type_create_hvector: extern "C" fn(c_int, c_int, Aint, RawHandle, OutInt) -> ReturnCode,
    Type_create_hindexed: extern "C" fn(
        c_int, IntArray, *const Aint, RawHandle, OutInt,
    ) -> ReturnCode,
    Type_create_struct: extern "C" fn(c_int, IntArray, *const Aint, IntArray, OutInt) -> ReturnCode,
    Type_create_subarray: extern "C" fn(
        c_int, IntArray, IntArray, IntArray, c_int, RawHandle, OutInt,
    ) -> ReturnCode,
    Type_create_resized: extern "C" fn(RawHandle, Aint, Aint, OutInt) -> ReturnCode,
    Type_get_extent Type_get_true_extent: ExtentFn,
    Pack: extern "C" fn(
        BufferPtr, c_int, RawHandle, BufferPtr, c_int, OutInt, RawHandle,
    ) -> ReturnCode,
    Unpack: extern "C" fn(
        BufferPtr, c_int, OutInt, BufferPtr, c_int, RawHandle, RawHandle,
    ) -> ReturnCode,

    Comm_split: extern "C" fn(RawHandle, c_int, c_int, OutInt) -> ReturnCode,
    Comm_split_type: extern "C" fn(RawHandle, c_int, c_int, RawHandle, OutInt) -> ReturnCode,
    Comm_create_group: extern "C" fn(RawHandle, RawHandle, c_int, OutInt) -> ReturnCode,
    Comm_compare Group_compare Group_union Group_intersection Group_difference: BinaryFn,
    Group_incl Group_excl: SubsetFn,
    Group_translate_ranks: extern "C" fn(
        RawHandle, c_int, IntArray, RawHandle, OutArray,
    ) -> ReturnCode,

    Dims_create: extern "C" fn(c_int, c_int, OutArray) -> ReturnCode,
    Cart_create: extern "C" fn(RawHandle, c_int, IntArray, IntArray, c_int, OutInt) -> ReturnCode,
    Cart_get: extern "C" fn(RawHandle, c_int, OutArray, OutArray, OutArray) -> ReturnCode,
    Cart_coords: extern "C" fn(RawHandle, c_int, c_int, OutArray) -> ReturnCode,
    Cart_rank Cart_sub: extern "C" fn(RawHandle, IntArray, OutInt) -> ReturnCode,
    Cart_shift: extern "C" fn(RawHandle, c_int, c_int, OutInt, OutInt) -> ReturnCode,

    Win_create: extern "C" fn(BufferPtr, Aint, c_int, RawHandle, RawHandle, OutInt) -> ReturnCode,
    Win_free: InOutFn,
    Win_test: QueryFn,
    Win_set_errhandler: extern "C" fn(RawHandle, RawHandle) -> ReturnCode,
    Win_fence Win_lock_all Win_unlock: extern "C" fn(c_int, RawHandle) -> ReturnCode,
    Win_post Win_start: extern "C" fn(RawHandle, c_int, RawHandle) -> ReturnCode,
    Win_complete Win_wait Win_unlock_all: extern "C" fn(RawHandle) -> ReturnCode,
    Win_lock: extern "C" fn(c_int, c_int, c_int, RawHandle) -> ReturnCode,
    Win_flush Win_flush_local: FlushFn,
    Win_flush_all Win_flush_local_all: FlushAllFn,
    Compare_and_swap: extern "C" fn(
        BufferPtr, BufferPtr, BufferPtr, RawHandle, c_int, Aint, RawHandle,
    ) -> ReturnCode,
}

impl Library {
    /// Loads the configured library, or else the system's. It is never unloaded.
    pub fn load(configured: Option<&Path>) -> Result<&'static Self, InitError> {
        let opened = match configured {
            Some(path) => open(path),
            None => open_default(),
        };
        let file = opened.map_err(InitError::Load)?;
        let file = &*Box::leak(Box::new(file));

        // Open MPI has functions of the same names, but its handles are pointers.
        // SAFETY: the symbol is only looked up, and its value is never used.
        let is_open_mpi = unsafe { file.get::<*const u8>(b"ompi_mpi_comm_world\0") }.is_ok();
        match Self::bind(file) {
            Ok(library) if !is_open_mpi => Ok(Box::leak(Box::new(library))),
            _ => Err(InitError::WrongAbi),
        }
    }

    /// Returns the class of one of the library's error codes.
    pub fn error_class(&self, code: c_int) -> c_int {
        out_int(|class| (self.Error_class)(code, class)).unwrap_or(ErrorClass::Other as c_int)
    }

    /// Returns the text for an error class. Unlike that for a code, it has no addresses of the host.
    pub fn error_string(&self, class: c_int) -> Vec<u8> {
        out_string(|text, length| (self.Error_string)(class, text, length))
    }

    /// Fills `packed` with the data of `count` elements, leaving out the gaps of their datatype.
    pub fn pack(
        &self,
        from: BufferPtr,
        count: c_int,
        datatype: RawHandle,
        packed: &mut [u8],
    ) -> MpiResult {
        let size = packed.len() as c_int;
        let to = BufferPtr::of_host(packed);
        let position =
            out_int(|position| (self.Pack)(from, count, datatype, to, size, position, COMM_SELF))?;
        check_packed(position.into(), size.into())
    }

    /// Reverses [`Self::pack`].
    pub fn unpack(
        &self,
        packed: &mut [u8],
        to: BufferPtr,
        count: c_int,
        datatype: RawHandle,
    ) -> MpiResult {
        let size = packed.len() as c_int;
        (self.Unpack)(
            BufferPtr::of_host(packed),
            size,
            &mut 0,
            to,
            count,
            datatype,
            COMM_SELF,
        )
        .check()
    }

    /// Returns the library's description of its version and configuration.
    pub fn version(&self) -> Vec<u8> {
        out_string(|text, length| (self.Get_library_version)(text, length))
    }
}

/// Fails if the library has packed less than it should. MPICH 4.0 can do that with a contiguous
/// derived datatype, once about 500 derived ones exist.
pub fn check_packed(bytes: i64, expected_bytes: i64) -> MpiResult {
    require!(
        bytes == expected_bytes,
        Other,
        "the MPI library has packed {bytes} of {expected_bytes} bytes; free the datatypes that the program no longer needs"
    );
    Ok(())
}

/// Opens the system's library, under the first of its names that works.
fn open_default() -> Result<libloading::Library, libloading::Error> {
    let [first, second] = DEFAULT_LIBRARIES.map(Path::new);
    match open(first) {
        Ok(file) => Ok(file),
        Err(first_error) => open(second).map_err(|_| first_error),
    }
}

fn open(name: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: loading runs the library's code, which is the site's: it comes from the system's
    // directories or from the head's configuration, and never from a job.
    unsafe { libloading::Library::new(name) }
}

/// Calls a function that has one `int` or handle as its output, and returns that.
pub fn out_int(function: impl FnOnce(&mut c_int) -> ReturnCode) -> MpiResult<c_int> {
    let mut value = 0;
    function(&mut value).check()?;
    Ok(value)
}

/// Calls a function that has a string and its length as outputs, and returns the string. An error
/// is ignored.
pub fn out_string(function: impl FnOnce(BufferPtr, &mut c_int) -> ReturnCode) -> Vec<u8> {
    let mut buffer = vec![0; STRING_BYTES_MAX + 1];
    _ = function(BufferPtr::of_host(&mut buffer), &mut 0);
    buffer.into_iter().take_while(|byte| *byte != 0).collect()
}
