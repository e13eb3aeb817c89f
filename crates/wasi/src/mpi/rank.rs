//! The state of one rank, its start, and the calls that ask about the library.

use std::ffi::c_int;
use std::os::unix::net::UnixStream;
use std::thread::{self, ThreadId};

use super::communicators::Comm;
use super::datatypes::{self, Datatype};
use super::error::{MpiResult, require};
use super::error_handlers::ErrorTarget;
use super::handles::{HandleKind, HandleTable};
use super::library::{self, Library, RawHandle, out_int, out_string};
use super::memory::{BufferPtr, GuestMemory};
use super::nonblocking::{CollectiveQueue, Mode};
use super::operations::{GuestHelpers, Operations};
use super::point_to_point::AttachedBuffer;
use super::requests::Requests;
use super::windows::Window;

/// The guests' `MPI_COMM_WORLD`.
pub const WORLD: i32 = HandleKind::Communicator.handle(0);
/// The guests' `MPI_COMM_SELF`.
const SELF: i32 = HandleKind::Communicator.handle(1);

/// Everything that a rank has between `MPI_Init` and `MPI_Finalize`.
///
/// Each MPI call is a method that takes the guest's unchecked arguments as an array, in the order
/// of the C function. A name that ends in `_ptr` is the guest's address of a result or a handle.
pub struct RankState {
    pub library: &'static Library,
    /// The guest's memory as it was when the current call began.
    pub memory: GuestMemory,
    /// Whether the current call's errors return to the guest. Their [`ErrorTarget`] decides that.
    pub errors_return: bool,
    /// Where the errors of this thread's previous call were reported.
    pub previous_error_target: ErrorTarget,
    pub comms: HandleTable<Comm>,
    /// A copy of `MPI_COMM_SELF` that the guest cannot name. See [`Self::collective_comm`].
    private_self: RawHandle,
    pub datatypes: HandleTable<Datatype>,
    pub groups: HandleTable<RawHandle>,
    pub operations: Operations,
    pub requests: Requests,
    pub collective_queue: CollectiveQueue,
    pub windows: HandleTable<Window>,
    /// The highest tag that the library takes.
    pub tag_max: c_int,
    pub attached_buffer: Option<AttachedBuffer>,
    /// The socket to the launcher's PMI server, which the library uses too.
    pub pmi: Option<UnixStream>,
    /// The thread that called `MPI_Init`. Each thread of a guest has its own thread in the runner.
    main_thread: ThreadId,
}

impl RankState {
    /// Starts the library, and waits until all ranks have done so.
    pub fn init(
        library: &'static Library,
        pmi: Option<UnixStream>,
        memory: GuestMemory,
        helpers: GuestHelpers,
    ) -> MpiResult<Self> {
        // Calls come from any of the guest's threads, but only one at a time.
        let unused = BufferPtr::UNUSED;
        let level = library::THREAD_SERIALIZED;
        let provided = out_int(|provided| (library.Init_thread)(unused, unused, level, provided))?;
        require!(
            provided >= level,
            Other,
            "the library does not support threads"
        );
        let comm_world = Comm::adopt(library, library::COMM_WORLD, ErrorTarget::fatal(WORLD))?;
        let comm_self = Comm::adopt(library, library::COMM_SELF, ErrorTarget::fatal(SELF))?;
        let mut tag_max = None;
        (library.Comm_get_attr)(library::COMM_WORLD, library::TAG_UB, &mut tag_max, &mut 0)
            .check()?;

        let mut state = Self {
            library,
            memory,
            errors_return: false,
            previous_error_target: comm_world.error_target,
            comms: HandleTable::new(HandleKind::Communicator, [comm_world, comm_self]),
            private_self: out_int(|new| (library.Comm_dup)(library::COMM_SELF, new))?,
            datatypes: HandleTable::new(HandleKind::Datatype, datatypes::predefined(library)?)
                .with_predefined_count(datatypes::PREDEFINED_COUNT),
            groups: HandleTable::new(HandleKind::Group, [library::GROUP_EMPTY]),
            operations: Operations::new(library, helpers)?,
            requests: Requests::default(),
            collective_queue: CollectiveQueue::default(),
            windows: HandleTable::new(HandleKind::Window, []),
            tag_max: tag_max.copied().unwrap_or(i16::MAX.into()),
            attached_buffer: None,
            pmi,
            main_thread: thread::current().id(),
        };

        // Without the barrier, a rank that failed at once would break the start of the others, and
        // their abort would hide its cause.
        state.barrier(Mode::Plain, [WORLD])?;
        Ok(state)
    }

    /// Prepares for a call. The world's error handler applies until the call names a communicator,
    /// a window or a request.
    pub fn begin_call(&mut self, memory: GuestMemory) {
        self.memory = memory;
        self.reset_error_target();
    }

    /// Looks up a communicator, and makes its error handler that of the current call.
    pub fn select_comm(&mut self, handle: i32) -> MpiResult<Comm> {
        let comm = *self.comms.get(handle)?;
        self.select_error_target(comm.error_target);
        require!(
            comm.raw != library::COMM_NULL,
            Comm,
            "the communicator's MPI_Comm_idup has not finished"
        );
        Ok(comm)
    }

    /// Works like [`Self::select_comm`], but replaces a communicator of one rank with a private one.
    ///
    /// Within such a communicator, MPICH 4.0 matches a collective's messages with the guest's
    /// messages, and hangs.
    pub fn collective_comm(&mut self, handle: i32) -> MpiResult<Comm> {
        let mut comm = self.select_comm(handle)?;
        if comm.size == 1 {
            comm.raw = self.private_self;
        }
        Ok(comm)
    }

    /// Implements `MPI_Is_thread_main`.
    pub fn is_thread_main(&mut self, [flag_ptr]: [i32; 1]) -> MpiResult {
        let is_main = thread::current().id() == self.main_thread;
        self.memory.write_int(flag_ptr, is_main.into())
    }

    /// Implements `MPI_Get_processor_name`.
    pub fn get_processor_name(&mut self, [name_ptr, length_ptr]: [i32; 2]) -> MpiResult {
        let name = out_string(|text, length| (self.library.Get_processor_name)(text, length));
        self.memory.write_string(name_ptr, length_ptr, &name)
    }

    /// Implements `MPI_Get_library_version`.
    pub fn get_library_version(&mut self, [version_ptr, length_ptr]: [i32; 2]) -> MpiResult {
        let version = self.library.version();
        self.memory.write_string(version_ptr, length_ptr, &version)
    }

    /// Implements `MPI_Error_string`. The only codes that a guest sees are error classes.
    pub fn error_string(&mut self, [code, text_ptr, length_ptr]: [i32; 3]) -> MpiResult {
        require!(
            (0..=library::ERR_LAST_CLASS).contains(&code),
            Argument,
            "{code} is not an error code"
        );
        let text = self.library.error_string(code);
        self.memory.write_string(text_ptr, length_ptr, &text)
    }

    /// Gives the guest the value of the attribute `MPI_TAG_UB`.
    pub fn tag_bound(&mut self, [bound_ptr]: [i32; 1]) -> MpiResult {
        self.memory.write_int(bound_ptr, self.tag_max)
    }
}
