//! Compiles and runs WASI programs (guests) with Wasmtime.
//!
//! The worker starts two kinds of helper process from this crate. The [`compiler`] compiles a
//! module once for each node, without privileges. The [`runner`] becomes a job's owner, and runs
//! that user's guests one after another. Both work in a process sandbox.
//!
//! | module | owns |
//! | --- | --- |
//! | [`compiler`], [`runner`] | the two helpers' `main`, and the runner's replies |
//! | [`isolation`] | their process sandbox |
//! | `broker` | the runner's child outside the sandbox, which opens a task's files |
//! | `messages`, `broker_link` | what those two send each other; the runner's end of their socket |
//! | `compiled`, `linking` | the file of a compiled module; loading it, and linking its imports |
//! | `guest` | setting up one guest's store, and running it |
//! | `threads`, `lease` | running a guest that has threads; the state that they take turns with |
//! | `memory`, `clocks` | a module's memory and its null page; its clocks |
//! | `outcome`, `backtrace` | turning an exit or a trap into an outcome that people can read |
//! | `preopens` | the directories that a guest is given |
//! | `filesystem` | the checks on every WASI call that takes a path |
//! | `limits`, `file_limit` | the limits on memory, output and open files; on files written |
//! | [`mpi`] | the bridge from a guest's MPI calls to the site's library |

#![allow(
    unsafe_code,
    reason = "this crate makes system calls and calls C libraries"
)]

mod backtrace;
mod broker;
mod broker_link;
mod clocks;
mod compiled;
pub mod compiler;
mod file_limit;
mod filesystem;
mod guest;
pub mod isolation;
mod lease;
mod limits;
mod linking;
mod memory;
mod messages;
pub mod mpi;
mod outcome;
mod preopens;
pub mod runner;
mod threads;

use std::hash::{Hash, Hasher};

use wasmtime::{Config, Engine, WasmBacktraceDetails};

/// The size of a guest's stack, which is what a native program has by default.
const GUEST_STACK_BYTES: usize = 8 * 1024 * 1024;
/// The size of the stack of a thread that runs a guest, which has room for the host's calls too.
const THREAD_STACK_BYTES: usize = 2 * GUEST_STACK_BYTES;

/// Returns the settings that compiling and running must share.
///
/// There are no epoch or fuel checks, which would double a guest's run time. A guest is stopped by
/// killing its runner.
fn engine_config() -> Config {
    let mut config = Config::new();
    config.wasm_backtrace_details(WasmBacktraceDetails::Enable);
    config.max_wasm_stack(GUEST_STACK_BYTES);
    config.async_stack_size(THREAD_STACK_BYTES);
    // Exceptions need Wasmtime's garbage collector, but guests get no other use of it.
    config.wasm_exceptions(true);
    config.wasm_gc(false);
    config.wasm_threads(true);
    // An MPI request in flight holds an address, which must stay valid while the memory grows.
    config.memory_may_move(false);
    config
}

/// Wasmtime cannot run on this machine with turno's settings.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct EngineError(wasmtime::Error);

/// Hashes everything about the engine that a compiled module depends on.
pub fn hash_engine(hasher: &mut impl Hasher) -> Result<(), EngineError> {
    let engine = Engine::new(&engine_config()).map_err(EngineError)?;
    engine.precompile_compatibility_hash().hash(hasher);
    compiled::FORMAT.hash(hasher);
    Ok(())
}
