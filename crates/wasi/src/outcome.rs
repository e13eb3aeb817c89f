//! Turns the way that a guest ended into an outcome, with a cause that people can read.

use turno_model::outcome::{Ending, Outcome};
use wasmtime::Trap;
use wasmtime::component::ResourceTableError;
use wasmtime_wasi::I32Exit;

use crate::backtrace::Backtrace;
use crate::limits::{LimitExceeded, OutputLimit};
use crate::linking::HostState;
use crate::memory::NULL_PAGE_BYTES;

/// Returns a guest's outcome. `result` is its exit code, or the error that stopped it.
pub fn of_guest(
    result: wasmtime::Result<u8>,
    host: &mut HostState,
    output_limit: &OutputLimit,
) -> Outcome {
    let exceeded = output_limit.exceeded().or(host.memory_limit.exceeded());
    let mut outcome = of_run(result, exceeded);
    // Another thread may be blocked in a call for ever, so this does not wait.
    if let Some(guarded) = host.guarded.try_get()
        && !outcome.succeeded()
        && outcome.cause.is_none()
    {
        outcome.cause = guarded.last_refusal.take();
    }
    outcome
}

/// Returns the outcome of a run. A limit that was exceeded takes precedence over the result.
fn of_run(result: wasmtime::Result<u8>, exceeded: Option<LimitExceeded>) -> Outcome {
    let error = match (result, exceeded) {
        (Ok(code), None) => return Outcome::exited(code),
        (Ok(_), Some(limit)) => return Outcome::failed(limit.ending(), limit.to_string()),
        (Err(error), _) => error,
    };

    let backtrace = Backtrace::of(&error);
    let (ending, mut cause) = if let Some(limit) = exceeded {
        (limit.ending(), limit.to_string())
    } else if let Some(I32Exit(code)) = error.downcast_ref() {
        // As on Unix, only the low byte counts.
        return Outcome::exited(*code as u8);
    } else if backtrace.innermost_function() == "__address_space_full" {
        let limit = LimitExceeded::AddressSpace;
        (limit.ending(), limit.to_string())
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        (Ending::Trapped, LimitExceeded::OpenFiles.to_string())
    } else {
        let cause = describe(&error, &backtrace);
        let cause = format!("the guest was stopped by an error: {cause}");
        (Ending::Trapped, cause)
    };
    backtrace.append_to(&mut cause);
    Outcome::failed(ending, cause)
}

/// Describes an error in a C programmer's terms where it can. The C library of `turno cc` traps in
/// functions whose names give the cause.
fn describe(error: &wasmtime::Error, backtrace: &Backtrace) -> String {
    let at = backtrace.location();
    let is_in_null_page = fault_address(error).is_some_and(|address| address < NULL_PAGE_BYTES);
    match (error.downcast_ref(), backtrace.innermost_function()) {
        (Some(Trap::MemoryOutOfBounds), _) if is_in_null_page => format!(
            "it used a null pointer{at}; check for a missing argument, or a failed fopen or malloc"
        ),
        (Some(Trap::IndirectCallToNull), _) => format!("it called a null pointer{at}"),
        (Some(Trap::UnreachableCodeReached), "__stack_overflow") => format!(
            "stack overflow{at}; check for endless recursion, and allocate large arrays with malloc"
        ),
        (Some(Trap::UnreachableCodeReached), "__deadlock") => {
            format!("deadlock{at}: its only thread waits for another one")
        }
        (Some(Trap::UnreachableCodeReached), "abort") => format!("it called abort{at}"),
        _ => error.root_cause().to_string(),
    }
}

/// Returns the guest's address that an access faulted at. Wasmtime gives it only as text.
fn fault_address(error: &wasmtime::Error) -> Option<usize> {
    error.chain().find_map(|cause| {
        let text = cause.to_string();
        let rest = text.strip_prefix("memory fault at wasm address 0x")?;
        let (digits, _) = rest.split_once(' ')?;
        usize::from_str_radix(digits, 16).ok()
    })
}
