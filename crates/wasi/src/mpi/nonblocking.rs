//! Runs collectives in their blocking or non-blocking form.
//!
//! The library must not see a collective before the ranks have compared its arguments, and a
//! non-blocking call must not wait for that. So such a call only joins a queue, and gives the guest
//! a generalized request. Later calls advance the queue: they finish the comparison, start the
//! library's collective, and complete the request when that has finished.
//!
//! On each communicator, a comparison begins only when the collective before it has started. The
//! library therefore gets the same order of calls on all ranks.

use std::ffi::c_int;

use wasmtime::format_err;

use super::collective_check::{Agreement, Collective, CommonArgs};
use super::communicators::Comm;
use super::error::{ErrorClass, MpiError, MpiResult, ReturnCode};
use super::gathered_reductions::GatheredReduction;
use super::library::{COMM_NULL, ERRORS_RETURN, InOutFn, Library, RawHandle, Status, out_int};
use super::operations::GuestCallbacks;
use super::rank::RankState;
use super::requests::{Request, RequestKind};

/// The form in which a guest has made a call.
#[derive(Clone, Copy)]
pub enum Mode {
    /// The form without a request, such as `MPI_Bcast` or `MPI_Put`.
    Plain,
    /// The form that writes a request to this pointer, such as `MPI_Ibcast` or `MPI_Rput`.
    WithRequest(i32),
}

/// A call of a collective whose arguments have passed the checks on this rank.
#[derive(Clone, Copy)]
pub struct CollectiveCall<'a> {
    pub mode: Mode,
    pub comm: Comm,
    pub kind: Collective,
    pub common: CommonArgs<'a>,
}

impl CollectiveCall<'static> {
    /// Returns a call that has no common arguments yet.
    pub fn new(mode: Mode, comm: Comm, kind: Collective) -> Self {
        Self {
            mode,
            comm,
            kind,
            common: CommonArgs::default(),
        }
    }
}

/// Calls the library's function, in the form with a request if it is given a place for one. It owns
/// the lists and copies that the library reads meanwhile.
pub trait Launch: FnMut(&Library, Option<&mut RawHandle>) -> ReturnCode + Send + 'static {}

impl<F> Launch for F where F: FnMut(&Library, Option<&mut RawHandle>) -> ReturnCode + Send + 'static {}

/// Makes a [`Launch`] from the names of the two forms of a function, and their common arguments.
macro_rules! launch {
    ($plain:ident | $with_request:ident, $($argument:expr),+ $(,)?) => {
        move |library: &$crate::mpi::library::Library, request: Option<&mut $crate::mpi::library::RawHandle>| {
            match request {
                None => (library.$plain)($($argument),+),
                Some(request) => (library.$with_request)($($argument),+, request),
            }
        }
    };
}
pub(super) use launch;

/// What a non-blocking collective does once the ranks agree.
pub enum Work {
    /// Nothing, since the comparison was a barrier.
    Barrier,
    Launch(Box<dyn Launch>),
    Reduce(Box<GatheredReduction>),
    /// Makes the communicator `raw` for the guest's `handle`, which is unusable until then.
    Duplicate {
        handle: i32,
        raw: Box<RawHandle>,
    },
}

enum Stage {
    Comparing(Agreement),
    /// The library has the collective, under this request.
    Running(RawHandle),
    /// The operands of a [`Work::Reduce`] have arrived, and the guest has yet to combine them.
    Gathered,
    Finished,
}

struct PendingCollective {
    kind: Collective,
    comm: Comm,
    /// The library's communicator and datatypes, which must outlive the collective.
    uses: Vec<RawHandle>,
    work: Work,
    stage: Stage,
    /// The guest's handle of the request.
    request: i32,
}

/// A rank's non-blocking collectives that have not finished.
#[derive(Default)]
pub struct CollectiveQueue {
    /// The oldest is first.
    pending: Vec<PendingCollective>,
    /// The objects that the guest has freed while they were in use, and the functions that free them.
    retired: Vec<(RawHandle, InOutFn)>,
}

impl CollectiveQueue {
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Returns whether the library has yet to get a collective on this communicator.
    pub fn is_comparing_on(&self, comm: &Comm) -> bool {
        self.pending.iter().any(|pending| {
            pending.comm.raw == comm.raw && matches!(pending.stage, Stage::Comparing(_))
        })
    }

    /// Frees one of the library's objects with `free`, as soon as no pending collective uses it.
    pub fn free_when_unused(&mut self, mut raw: RawHandle, free: InOutFn) -> ReturnCode {
        if self
            .pending
            .iter()
            .any(|pending| pending.uses.contains(&raw))
        {
            self.retired.push((raw, free));
            return ReturnCode(0);
        }
        free(&mut raw)
    }

    /// Forgets the collectives that have finished, and frees the objects that only they used.
    fn remove_finished(&mut self) -> MpiResult {
        let count = self.pending.len();
        self.pending
            .retain(|pending| !matches!(pending.stage, Stage::Finished));
        if self.pending.len() < count {
            for (raw, free) in std::mem::take(&mut self.retired) {
                self.free_when_unused(raw, free).check()?;
            }
        }
        Ok(())
    }
}

impl RankState {
    /// Runs a collective that uses these datatypes of the library, or adds it to the queue.
    pub fn run_collective(
        &mut self,
        call: CollectiveCall,
        datatypes: &[RawHandle],
        mut launch: impl Launch,
    ) -> MpiResult {
        if let Mode::WithRequest(request_ptr) = call.mode {
            return self.enqueue(call, datatypes, Work::Launch(Box::new(launch)), request_ptr);
        }
        self.check_ranks_agree(&call.comm, call.kind, call.common)?;
        launch(self.library, None).check_collective()
    }

    /// Adds a non-blocking collective to the queue, and gives the guest its request.
    pub fn enqueue(
        &mut self,
        call: CollectiveCall,
        datatypes: &[RawHandle],
        work: Work,
        request_ptr: i32,
    ) -> MpiResult {
        let request_out = self.memory.int(request_ptr)?;
        self.requests.table.check_capacity()?;

        let raw = self.library.start_generalized_request()?;
        let request = Request::new(raw, RequestKind::Collective, call.comm.error_target);
        let request = self.requests.table.add(request);
        request_out.write(request);
        self.collective_queue.pending.push(PendingCollective {
            kind: call.kind,
            comm: call.comm,
            uses: [datatypes, &[call.comm.raw]].concat(),
            work,
            stage: Stage::Comparing(Agreement::new(call)),
            request,
        });
        self.advance_collectives(None)
    }

    /// Lets the non-blocking collectives go on. A guest calls this before each test.
    pub fn progress(&mut self, guest: &mut dyn GuestCallbacks, []: [i32; 0]) -> MpiResult {
        self.advance_collectives(Some(guest))
    }

    /// Takes each pending collective as far as it can go without waiting. Without `guest`, that is
    /// up to where the guest must compute, for which no other rank waits.
    pub fn advance_collectives(&mut self, mut guest: Option<&mut dyn GuestCallbacks>) -> MpiResult {
        let mut queue = std::mem::take(&mut self.collective_queue.pending);
        let mut comparing_comms = Vec::new();
        let mut result = Ok(());
        for pending in &mut queue {
            let is_comparing =
                |pending: &PendingCollective| matches!(pending.stage, Stage::Comparing(_));
            if is_comparing(pending) && comparing_comms.contains(&pending.comm.raw) {
                continue;
            }
            if let Err(error) = self.advance(pending, &mut guest) {
                result = result.and(self.fail(pending, error));
            }
            if is_comparing(pending) {
                comparing_comms.push(pending.comm.raw);
            }
        }

        self.collective_queue.pending = queue;
        result?;
        self.collective_queue.remove_finished()
    }

    fn advance(
        &mut self,
        pending: &mut PendingCollective,
        guest: &mut Option<&mut dyn GuestCallbacks>,
    ) -> MpiResult {
        let library = self.library;
        if let Stage::Comparing(agreement) = &mut pending.stage {
            if !agreement.test(library)? {
                return Ok(());
            }
            let mut request = 0;
            let code = match &mut pending.work {
                Work::Barrier => return self.finish(pending),
                Work::Launch(launch) => launch(library, Some(&mut request)),
                Work::Reduce(reduction) => {
                    reduction.start_gathering(library, &pending.comm, &mut request)
                }
                Work::Duplicate { raw, .. } => {
                    (library.Comm_idup)(pending.comm.raw, raw, &mut request)
                }
            };
            code.check_collective()?;
            pending.stage = Stage::Running(request);
        }

        if let Stage::Running(request) = &mut pending.stage {
            let mut flag = 0;
            (library.Test)(request, &mut flag, &mut Status::default()).check_collective()?;
            if flag == 0 {
                return Ok(());
            }
            match &pending.work {
                Work::Reduce(_) => pending.stage = Stage::Gathered,
                Work::Duplicate { handle, raw } => {
                    (library.Comm_set_errhandler)(**raw, ERRORS_RETURN).check()?;
                    self.comms.get_mut(*handle)?.raw = **raw;
                    return self.finish(pending);
                }
                Work::Barrier | Work::Launch(_) => return self.finish(pending),
            }
        }

        if let (Stage::Gathered, Work::Reduce(reduction), Some(guest)) =
            (&pending.stage, &mut pending.work, guest)
        {
            self.combine_gathered(&mut **guest, reduction)?;
            return self.finish(pending);
        }
        Ok(())
    }

    fn finish(&self, pending: &mut PendingCollective) -> MpiResult {
        pending.stage = Stage::Finished;
        let request = self.requests.table.get(pending.request)?;
        (self.library.Grequest_complete)(request.raw).check()
    }

    /// Ends a collective that has failed. The error goes to its request if the guest wants errors to
    /// return and the ranks are still in step. Otherwise it ends the guest, under the collective's name.
    fn fail(&mut self, pending: &mut PendingCollective, error: MpiError) -> MpiResult {
        self.finish(pending)?;
        let (is_recoverable, message) = match &error {
            MpiError::Invalid(class, message) => (*class == ErrorClass::NotSame, message.clone()),
            MpiError::Library(code) | MpiError::Collective(code) => {
                let text = self.library.error_string(self.library.error_class(*code));
                (
                    pending.comm.size == 1,
                    String::from_utf8_lossy(&text).trim().to_owned(),
                )
            }
            MpiError::Fatal(_) => return Err(error),
        };
        if !is_recoverable || !pending.comm.error_target.errors_return() {
            let name = pending.kind.nonblocking_name();
            return Err(MpiError::Fatal(format_err!("{name}: {message}")));
        }

        if let Work::Duplicate { handle, .. } = pending.work {
            self.comms.remove(handle)?;
        }
        self.requests.table.get_mut(pending.request)?.failure = Some(error);
        Ok(())
    }

    /// Implements `MPI_Comm_idup`.
    pub fn comm_idup(&mut self, [comm, new_ptr, request_ptr]: [i32; 3]) -> MpiResult {
        let comm = self.select_comm(comm)?;
        let new_out = self.new_comm_output(new_ptr)?;
        self.memory.int(request_ptr)?;
        self.requests.table.check_capacity()?;

        let handle = self.insert_comm(Comm {
            raw: COMM_NULL,
            ..comm
        })?;
        new_out.write(handle);
        let call = CollectiveCall::new(Mode::WithRequest(request_ptr), comm, Collective::Dup);
        let raw = Box::new(COMM_NULL);
        self.enqueue(call, &[], Work::Duplicate { handle, raw }, request_ptr)
    }
}

impl Library {
    /// Returns a request that stays incomplete until it is given to `Grequest_complete`.
    pub fn start_generalized_request(&self) -> MpiResult<RawHandle> {
        extern "C" fn query(_state: usize, status: &mut Status) -> c_int {
            *status = Status::default();
            0
        }
        extern "C" fn free(_state: usize) -> c_int {
            0
        }
        extern "C" fn cancel(_state: usize, _is_complete: c_int) -> c_int {
            0
        }
        out_int(|new| (self.Grequest_start)(query, free, cancel, 0, new))
    }
}
