//! The error handlers of a guest's objects, and the errors that the guest's side finds itself.
//!
//! A handler that the program has created runs in the guest, after the call has returned its error.

use std::cell::Cell;

use wasmtime::format_err;

use super::error::{MpiError, MpiResult, require};
use super::handles::HANDLES_MAX;
use super::rank::{RankState, WORLD};

// The guests' predefined error handlers. Those that the program creates follow them.
const ERRORS_ARE_FATAL: i32 = 0x6000_0000;
const ERRORS_ABORT: i32 = 0x6000_0002;

/// The most bytes that are read of the name of a function, or of the cause of an error.
const TEXT_BYTES_MAX: i32 = 512;

/// A communicator or a window to which errors are reported, with its error handler. Both are the
/// guest's handles.
#[derive(Clone, Copy)]
pub struct ErrorTarget {
    pub object: i32,
    pub handler: i32,
}

impl ErrorTarget {
    /// Returns the target for an object that has the default handler.
    pub const fn fatal(object: i32) -> Self {
        Self {
            object,
            handler: ERRORS_ARE_FATAL,
        }
    }

    pub fn errors_return(self) -> bool {
        !matches!(self.handler, ERRORS_ARE_FATAL | ERRORS_ABORT)
    }
}

thread_local! {
    /// The target of this thread's latest call. Other threads may make calls before it asks.
    static LATEST_TARGET: Cell<ErrorTarget> = const { Cell::new(ErrorTarget::fatal(WORLD)) };
}

impl RankState {
    /// Makes the world's error handler that of a call that is beginning.
    pub fn reset_error_target(&mut self) {
        self.previous_error_target = LATEST_TARGET.get();
        if let Ok(world) = self.comms.get(WORLD) {
            self.select_error_target(world.error_target);
        }
    }

    /// Reports the errors of the current call to this target.
    pub fn select_error_target(&mut self, target: ErrorTarget) {
        self.errors_return = target.errors_return();
        LATEST_TARGET.set(target);
    }

    /// Gives the guest the object and the handler for the error of this thread's previous call.
    pub fn error_target(&mut self, [object_ptr, handler_ptr]: [i32; 2]) -> MpiResult {
        let ErrorTarget { object, handler } = self.previous_error_target;
        self.memory.write_int(object_ptr, object)?;
        self.memory.write_int(handler_ptr, handler)
    }

    /// Ends the guest with a message of its own, unless the handler of `object` lets errors return.
    /// The world's handler applies if that is neither a communicator nor a window.
    pub fn raise(&mut self, [object, function_ptr, cause_ptr]: [i32; 3]) -> MpiResult {
        if self.select_comm(object).is_err() {
            _ = self.select_window(object);
        }
        if self.errors_return {
            return Ok(());
        }
        let function = self.memory.read_string(function_ptr, TEXT_BYTES_MAX)?;
        let cause = self.memory.read_string(cause_ptr, TEXT_BYTES_MAX)?;
        Err(MpiError::Fatal(format_err!("{function}: {cause}")))
    }

    /// Implements `MPI_Comm_set_errhandler`.
    pub fn comm_set_errhandler(&mut self, [comm, handler]: [i32; 2]) -> MpiResult {
        self.select_comm(comm)?;
        check_handler(handler)?;
        self.comms.get_mut(comm)?.error_target.handler = handler;
        Ok(())
    }

    /// Implements `MPI_Comm_get_errhandler`.
    pub fn comm_get_errhandler(&mut self, [comm, handler_ptr]: [i32; 2]) -> MpiResult {
        let handler = self.select_comm(comm)?.error_target.handler;
        self.memory.write_int(handler_ptr, handler)
    }

    /// Implements `MPI_Win_set_errhandler`.
    pub fn win_set_errhandler(&mut self, [window, handler]: [i32; 2]) -> MpiResult {
        let window = self.select_window(window)?;
        check_handler(handler)?;
        window.comm.error_target.handler = handler;
        Ok(())
    }

    /// Implements `MPI_Win_get_errhandler`.
    pub fn win_get_errhandler(&mut self, [window, handler_ptr]: [i32; 2]) -> MpiResult {
        let handler = self.select_window(window)?.comm.error_target.handler;
        self.memory.write_int(handler_ptr, handler)
    }
}

fn check_handler(handler: i32) -> MpiResult {
    require!(
        (ERRORS_ARE_FATAL..=ERRORS_ABORT + HANDLES_MAX as i32).contains(&handler),
        Argument,
        "{handler:#x} is not an error handler"
    );
    Ok(())
}
