//! Requests, and the calls that start, complete, cancel and free them.

use std::collections::VecDeque;
use std::ffi::c_int;

use super::error::{MpiError, MpiResult, ReturnCode, require};
use super::error_handlers::ErrorTarget;
use super::handles::{HANDLES_MAX, HandleKind, HandleTable, NULL};
use super::library::{
    CompleteSomeFn, ERR_IN_STATUS, Library, REQUEST_NULL, RawHandle, STATUS_ERROR, Status,
};
use super::memory::GuestInts;
use super::rank::RankState;
use super::status::StatusOutput;

/// The most requests that one call can take, including null ones.
const REQUESTS_PER_CALL_MAX: i32 = 1 << 20;

/// What a request does. A persistent one can be started again after it has completed.
#[derive(Clone, Copy)]
pub enum RequestKind {
    Send,
    Receive,
    PersistentSend,
    PersistentReceive,
    Collective,
    OneSided,
}

impl RequestKind {
    pub fn is_receive(self) -> bool {
        matches!(self, Self::Receive | Self::PersistentReceive)
    }

    fn is_persistent(self) -> bool {
        matches!(self, Self::PersistentSend | Self::PersistentReceive)
    }
}

/// An operation that has its own handle until it completes.
pub struct Request {
    pub raw: RawHandle,
    kind: RequestKind,
    /// Whether it has been started, and no call has reported its completion yet.
    is_active: bool,
    /// The error handler that its communicator or window had when it was created.
    error_target: ErrorTarget,
    /// Why a non-blocking collective has failed. The call that completes the request returns this.
    pub failure: Option<MpiError>,
    /// The number of the last call that listed it, which reveals a request that is listed twice.
    last_call: u64,
}

impl Request {
    pub fn new(raw: RawHandle, kind: RequestKind, error_target: ErrorTarget) -> Self {
        Self {
            raw,
            kind,
            is_active: !kind.is_persistent(),
            error_target,
            failure: None,
            last_call: 0,
        }
    }
}

/// A rank's requests.
pub struct Requests {
    pub table: HandleTable<Request>,
    /// The requests that the guest freed while they were active. They are kept until they complete,
    /// since MPICH 4.0 would use such a request after freeing it.
    abandoned: VecDeque<RawHandle>,
    batch: Batch,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            table: HandleTable::new(HandleKind::Request, []),
            abandoned: VecDeque::new(),
            batch: Batch::default(),
        }
    }
}

/// The requests of the current wait or test. The vectors are reused, so that a call need not
/// allocate.
#[derive(Default)]
struct Batch {
    /// Counts the calls.
    call: u64,
    /// A copy of the guest's handles.
    handles: Vec<i32>,
    /// The library's handle for each of `handles`.
    raw_handles: Vec<RawHandle>,
    /// A status for each of `handles`, and at least one.
    statuses: Vec<Status>,
}

/// The arrays of the current [`Batch`], as the guest and the library see them.
struct BatchArrays {
    guest_handles: GuestInts,
    raw_handles: *mut RawHandle,
    statuses: *mut Status,
}

impl RankState {
    /// Checks a guest's array of requests, and makes it the current batch.
    fn load_batch(&mut self, address: i32, count: i32) -> MpiResult<BatchArrays> {
        require!(
            count <= REQUESTS_PER_CALL_MAX,
            Count,
            "one call can take {REQUESTS_PER_CALL_MAX} requests"
        );
        let guest_handles = self.memory.ints(address, count)?;
        let count = count as usize;

        let batch = &mut self.requests.batch;
        batch.call += 1;
        batch.handles.clear();
        batch
            .handles
            .extend((0..count).map(|index| guest_handles.get(index)));
        batch.raw_handles.clear();
        batch.raw_handles.resize(count, REQUEST_NULL);
        batch.statuses.clear();
        batch.statuses.resize(count.max(1), Status::default());

        let call = batch.call;
        for index in 0..count {
            let handle = self.requests.batch.handles[index];
            if handle == NULL {
                continue;
            }
            let request = self.request(handle)?;
            // The library would free such a request twice.
            require!(
                request.last_call != call,
                Request,
                "a request is listed twice"
            );
            request.last_call = call;
            let raw = request.raw;
            self.requests.batch.raw_handles[index] = raw;
        }

        let batch = &mut self.requests.batch;
        Ok(BatchArrays {
            guest_handles,
            raw_handles: batch.raw_handles.as_mut_ptr(),
            statuses: batch.statuses.as_mut_ptr(),
        })
    }

    /// Updates the table and the guest's array after a wait or a test, and returns that call's
    /// result.
    ///
    /// The library sets a request that it has freed to null. It leaves no such sign on a persistent
    /// one, so `completed` gives the indices of the requests that have completed.
    fn finish_batch(
        &mut self,
        arrays: BatchArrays,
        code: ReturnCode,
        completed: impl IntoIterator<Item = c_int>,
    ) -> MpiResult {
        let Requests { table, batch, .. } = &mut self.requests;
        if code.is_success() {
            for index in completed {
                if let Some(&handle) = batch.handles.get(index as usize)
                    && handle != NULL
                {
                    table.get_mut(handle)?.is_active = false;
                }
            }
        }

        let mut failed = None;
        for (index, &handle) in batch.handles.iter().enumerate() {
            if handle != NULL && batch.raw_handles[index] == REQUEST_NULL {
                let request = table.remove(handle)?;
                arrays.guest_handles.set(index, NULL);
                if let Some(failure) = request.failure {
                    failed = Some((request.error_target, failure));
                }
            }
        }
        if let Some((error_target, failure)) = failed {
            self.select_error_target(error_target);
            return Err(failure);
        }
        code.check()
    }

    /// Copies the first `count` statuses of the batch to the guest, with error classes in place of
    /// the library's codes.
    fn write_statuses(&self, output: StatusOutput, count: c_int, code: &ReturnCode) {
        let has_errors = !code.is_success() && self.library.error_class(code.0) == ERR_IN_STATUS;
        let count = count.max(0) as usize;
        let statuses = self.requests.batch.statuses.iter().take(count);
        for (index, mut status) in statuses.copied().enumerate() {
            status[STATUS_ERROR] = if has_errors {
                self.library.error_class(status[STATUS_ERROR])
            } else {
                0
            };
            output.set(index, &status);
        }
    }

    /// Returns the status from a call that gives only one.
    fn only_status(&self) -> Status {
        self.requests.batch.statuses[0]
    }

    /// Implements `MPI_Wait`.
    pub fn wait(&mut self, [request_ptr, status_ptr]: [i32; 2]) -> MpiResult {
        let status_out = self.status_output(status_ptr, 1)?;
        let arrays = self.load_batch(request_ptr, 1)?;

        let code = (self.library.Wait)(arrays.raw_handles, arrays.statuses);
        status_out.write(self.only_status());
        self.finish_batch(arrays, code, [0])
    }

    /// Implements `MPI_Test`.
    pub fn test(&mut self, [request_ptr, flag_ptr, status_ptr]: [i32; 3]) -> MpiResult {
        let flag_out = self.memory.int(flag_ptr)?;
        let status_out = self.status_output(status_ptr, 1)?;
        let arrays = self.load_batch(request_ptr, 1)?;

        let mut flag = 0;
        let code = (self.library.Test)(arrays.raw_handles, &mut flag, arrays.statuses);
        flag_out.write(flag);
        if flag == 0 {
            return self.finish_batch(arrays, code, []);
        }
        status_out.write(self.only_status());
        self.finish_batch(arrays, code, [0])
    }

    /// Implements `MPI_Waitall`.
    pub fn waitall(&mut self, [count, requests_ptr, statuses_ptr]: [i32; 3]) -> MpiResult {
        let statuses_out = self.status_output(statuses_ptr, count)?;
        let arrays = self.load_batch(requests_ptr, count)?;

        let code = (self.library.Waitall)(count, arrays.raw_handles, arrays.statuses);
        self.write_statuses(statuses_out, count, &code);
        self.finish_batch(arrays, code, 0..count)
    }

    /// Implements `MPI_Testall`.
    pub fn testall(&mut self, arguments: [i32; 4]) -> MpiResult {
        let [count, requests_ptr, flag_ptr, statuses_ptr] = arguments;
        let flag_out = self.memory.int(flag_ptr)?;
        let statuses_out = self.status_output(statuses_ptr, count)?;
        let arrays = self.load_batch(requests_ptr, count)?;

        let mut flag = 0;
        let code = (self.library.Testall)(count, arrays.raw_handles, &mut flag, arrays.statuses);
        flag_out.write(flag);
        if flag != 0 || !code.is_success() {
            self.write_statuses(statuses_out, count, &code);
        }
        let completed_count = if flag != 0 { count } else { 0 };
        self.finish_batch(arrays, code, 0..completed_count)
    }

    /// Implements `MPI_Waitany`.
    pub fn waitany(&mut self, arguments: [i32; 4]) -> MpiResult {
        let [count, requests_ptr, index_ptr, status_ptr] = arguments;
        let index_out = self.memory.int(index_ptr)?;
        let status_out = self.status_output(status_ptr, 1)?;
        let arrays = self.load_batch(requests_ptr, count)?;

        let mut index = -1;
        let code = (self.library.Waitany)(count, arrays.raw_handles, &mut index, arrays.statuses);
        index_out.write(index);
        status_out.write(self.only_status());
        self.finish_batch(arrays, code, [index])
    }

    /// Implements `MPI_Testany`.
    pub fn testany(&mut self, arguments: [i32; 5]) -> MpiResult {
        let [count, requests_ptr, index_ptr, flag_ptr, status_ptr] = arguments;
        let index_out = self.memory.int(index_ptr)?;
        let flag_out = self.memory.int(flag_ptr)?;
        let status_out = self.status_output(status_ptr, 1)?;
        let arrays = self.load_batch(requests_ptr, count)?;

        let mut index = -1;
        let mut flag = 0;
        let code = (self.library.Testany)(
            count,
            arrays.raw_handles,
            &mut index,
            &mut flag,
            arrays.statuses,
        );
        index_out.write(index);
        flag_out.write(flag);
        if flag == 0 {
            return self.finish_batch(arrays, code, []);
        }
        status_out.write(self.only_status());
        self.finish_batch(arrays, code, [index])
    }

    /// Implements `MPI_Waitsome` and `MPI_Testsome`. `select` chooses the library's function.
    pub fn complete_some(
        &mut self,
        select: fn(&Library) -> CompleteSomeFn,
        arguments: [i32; 5],
    ) -> MpiResult {
        let [
            count,
            requests_ptr,
            completed_ptr,
            indices_ptr,
            statuses_ptr,
        ] = arguments;
        let completed_out = self.memory.int(completed_ptr)?;
        let indices_out = self.memory.ints(indices_ptr, count)?;
        let statuses_out = self.status_output(statuses_ptr, count)?;
        let arrays = self.load_batch(requests_ptr, count)?;

        let mut completed_count = 0;
        let mut indices = vec![0; count as usize];
        let code = select(self.library)(
            count,
            arrays.raw_handles,
            &mut completed_count,
            indices.as_mut_ptr(),
            arrays.statuses,
        );
        // The count is `MPI_UNDEFINED`, which is negative, if no request was active.
        indices.truncate(completed_count.max(0) as usize);

        completed_out.write(completed_count);
        indices_out.copy_from(&indices);
        self.write_statuses(statuses_out, indices.len() as c_int, &code);
        self.finish_batch(arrays, code, indices)
    }

    /// Looks up a request, and makes its error handler that of the current call.
    fn request(&mut self, handle: i32) -> MpiResult<&mut Request> {
        let error_target = self.requests.table.get(handle)?.error_target;
        self.select_error_target(error_target);
        self.requests.table.get_mut(handle)
    }

    /// Implements `MPI_Request_get_status`.
    pub fn request_get_status(&mut self, [handle, flag_ptr, status_ptr]: [i32; 3]) -> MpiResult {
        let raw = match handle {
            NULL => REQUEST_NULL,
            _ => self.request(handle)?.raw,
        };
        let flag_out = self.memory.int(flag_ptr)?;
        let status_out = self.status_output(status_ptr, 1)?;

        let mut flag = 0;
        let mut status = Status::default();
        let code = (self.library.Request_get_status)(raw, &mut flag, &mut status);
        flag_out.write(flag);
        if flag != 0 {
            status_out.write(status);
        }
        code.check()
    }

    /// Implements `MPI_Start`.
    pub fn start(&mut self, [request_ptr]: [i32; 1]) -> MpiResult {
        self.startall([1, request_ptr])
    }

    /// Implements `MPI_Startall`.
    pub fn startall(&mut self, [count, requests_ptr]: [i32; 2]) -> MpiResult {
        let library = self.library;
        let handles = self.memory.ints(requests_ptr, count)?;
        for index in 0..count as usize {
            let request = self.request(handles.get(index))?;
            require!(
                request.kind.is_persistent() && !request.is_active,
                Request,
                "the request is already active"
            );
            request.is_active = true;
            (library.Start)(&mut request.raw).check()?;
        }
        Ok(())
    }

    /// Implements `MPI_Cancel`. MPI allows a cancellation to fail, and that of a send always does.
    pub fn cancel(&mut self, [request_ptr]: [i32; 1]) -> MpiResult {
        let library = self.library;
        let handle = self.memory.int(request_ptr)?.read();
        let request = self.request(handle)?;
        if request.is_active && request.kind.is_receive() {
            (library.Cancel)(&mut request.raw).check()?;
        }
        Ok(())
    }

    /// Implements `MPI_Request_free`.
    pub fn request_free(&mut self, [request_ptr]: [i32; 1]) -> MpiResult {
        let variable = self.memory.int(request_ptr)?;
        let handle = variable.read();
        require!(
            !matches!(
                self.request(handle)?.kind,
                RequestKind::Collective | RequestKind::OneSided
            ),
            Request,
            "the request of a collective or a one-sided call cannot be freed; use MPI_Wait"
        );
        // This tests more requests than it adds, so that completed ones cannot pile up.
        self.reap_abandoned(2)?;
        require!(
            self.requests.abandoned.len() < HANDLES_MAX,
            Other,
            "{HANDLES_MAX} freed requests are still active"
        );

        let mut request = self.requests.table.remove(handle)?;
        variable.write(NULL);
        if request.is_active {
            self.requests.abandoned.push_back(request.raw);
            return Ok(());
        }
        (self.library.Request_free)(&mut request.raw).check()
    }

    /// Tests up to `count` abandoned requests, and frees those that have completed, with or without
    /// an error.
    pub fn reap_abandoned(&mut self, count: usize) -> MpiResult {
        let abandoned = &mut self.requests.abandoned;
        for _ in 0..count.min(abandoned.len()) {
            let Some(mut raw) = abandoned.pop_front() else {
                break;
            };
            let mut flag = 0;
            _ = (self.library.Test)(&mut raw, &mut flag, &mut Status::default());

            // The test frees a request that has completed, unless that is persistent.
            if raw == REQUEST_NULL {
                continue;
            }
            if flag != 0 {
                (self.library.Request_free)(&mut raw).check()?;
            } else {
                abandoned.push_back(raw);
            }
        }
        Ok(())
    }
}
