//! The error handlers of a guest's objects, and the errors that the guest's side finds itself.

use wasmtime::format_err;

use super::error::{MpiError, MpiResult};
use super::rank::RankState;

/// The most bytes that are read of the name of a function, or of the cause of an error.
const TEXT_BYTES_MAX: i32 = 512;

impl RankState {
    /// Ends the guest with a message of its own, unless the handler of `object` lets errors return.
    pub fn raise(&mut self, [object, function_ptr, cause_ptr]: [i32; 3]) -> MpiResult {
        // The world's handler applies if the object is not valid.
        _ = self.select_comm(object);
        if self.errors_return {
            return Ok(());
        }
        let function = self.memory.read_string(function_ptr, TEXT_BYTES_MAX)?;
        let cause = self.memory.read_string(cause_ptr, TEXT_BYTES_MAX)?;
        Err(MpiError::Fatal(format_err!("{function}: {cause}")))
    }
}
