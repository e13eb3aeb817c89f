//! A guest's MPI life cycle, and the path that every call takes between Wasmtime and [`RankState`].

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use turno_model::text::error_chain;
use wasmtime::{Caller, Extern, Func, Ref, bail, format_err};

use super::env::MpiEnv;
use super::error::{InitError, MpiError, MpiResult};
use super::library::Library;
use super::memory::GuestMemory;
use super::operations::{ApplyArgs, GuestCallbacks, GuestHelpers};
use super::rank::{RankState, WORLD};
use crate::lease::Lease;
use crate::memory::{LinearMemory, NULL_PAGE_BYTES, NULL_PAGE_EXPORT};

const MPI_SUCCESS: i32 = 0;

/// The MPI part of a thread's store. The default is for a guest that does not use MPI.
///
/// A guest's threads take turns with its session, so the library sees one call at a time.
pub struct Bridge {
    session: Lease<Session>,
    /// When `MPI_Init` succeeded. `MPI_Wtime` reads it without waiting for the session.
    started_at: Arc<OnceLock<Instant>>,
}

#[derive(Default)]
struct Session {
    /// What is needed to load the library. `MPI_Init` takes it.
    env: Option<MpiEnv>,
    /// Set once `MPI_Init` has succeeded.
    memory: Option<RankMemory>,
    /// A call takes this while it runs, so that a call from within a callback finds nothing.
    state: Option<Box<RankState>>,
    has_loaded_library: bool,
    is_finalized: bool,
}

/// The data of a store that has a [`Bridge`].
pub trait HasBridge: 'static {
    fn bridge(&mut self) -> &mut Bridge;
}

impl Default for Bridge {
    fn default() -> Self {
        Self {
            session: Lease::new(Session::default()),
            started_at: Arc::default(),
        }
    }
}

impl Bridge {
    pub fn new(env: MpiEnv) -> Self {
        let mut bridge = Self::default();
        bridge.session.get().env = Some(env);
        bridge
    }

    /// Returns the bridge for another thread of the same guest.
    pub fn share(&mut self) -> Self {
        Self {
            session: self.session.share(),
            started_at: self.started_at.clone(),
        }
    }

    /// Returns whether the guest has called `MPI_Init`. If so, its memory must never be freed or
    /// used again, since requests may still be in flight.
    pub fn has_loaded_library(&mut self) -> bool {
        self.session.get().has_loaded_library
    }

    /// Implements `MPI_Wtime`, as the seconds since `MPI_Init`.
    pub(super) fn wtime(&self) -> f64 {
        match self.started_at.get() {
            Some(started_at) => started_at.elapsed().as_secs_f64(),
            None => 0.0,
        }
    }
}

impl Session {
    /// Returns the trap for a call that is made when there is no state to run it on.
    #[cold]
    fn not_callable(&self, name: &str) -> wasmtime::Error {
        if self.memory.is_none() {
            format_err!("{name} was called before MPI_Init")
        } else if self.is_finalized {
            format_err!("{name} was called after MPI_Finalize")
        } else {
            format_err!("{name} was called from within an operation of MPI_Op_create")
        }
    }
}

/// Implements `MPI_Init`: loads the library, and starts it.
pub fn init<T: HasBridge>(
    caller: &mut Caller<'_, T>,
    helpers: GuestHelpers,
) -> wasmtime::Result<()> {
    let memory = RankMemory {
        linear: LinearMemory::of_caller(caller)?,
        has_null_page: caller.get_export(NULL_PAGE_EXPORT).is_some(),
    };
    let guest_memory = memory.current(caller);
    let bridge = caller.data_mut().bridge();
    let session = bridge.session.get();
    let Some(env) = session.env.take() else {
        bail!("MPI_Init was called twice")
    };

    session.has_loaded_library = true;
    let state = env
        .enter(|library_path, pmi| {
            let library = Library::load(library_path.as_deref())?;
            RankState::init(library, pmi, guest_memory, helpers).map_err(|_| InitError::Start)
        })
        .map_err(|cause| format_err!("MPI_Init: {}", error_chain(&cause)))?;

    session.state = Some(Box::new(state));
    session.memory = Some(memory);
    _ = bridge.started_at.set(Instant::now());
    bridge.session.release();
    Ok(())
}

/// Implements `MPI_Finalize`.
pub fn finalize<T: HasBridge>(caller: &mut Caller<'_, T>) -> wasmtime::Result<()> {
    let handler = Handler::Plain(RankState::finalize);
    run_call(caller, "MPI_Finalize", handler, [])?;

    let lease = &mut caller.data_mut().bridge().session;
    let session = lease.get();
    // The library may still hold the address of the buffer for buffered sends.
    std::mem::forget(session.state.take());
    session.is_finalized = true;
    lease.release();
    Ok(())
}

/// The method that implements a call whose arguments are `A`.
#[derive(Clone, Copy)]
pub enum Handler<A> {
    Plain(fn(&mut RankState, A) -> MpiResult),
    /// A reduction, which may call back into the guest.
    Reduction(fn(&mut RankState, &mut dyn GuestCallbacks, A) -> MpiResult),
}

/// Runs one call. Returns the code that the guest gets, or else a trap.
pub fn dispatch<T: HasBridge, A>(
    caller: &mut Caller<'_, T>,
    name: &str,
    handler: Handler<A>,
    arguments: A,
) -> wasmtime::Result<i32> {
    // After a trap the thread keeps the session, so that no other goes on with it.
    let code = run_call(caller, name, handler, arguments)?;
    caller.data_mut().bridge().session.release();
    Ok(code)
}

/// Does the work of [`dispatch`], and leaves the session with this thread.
fn run_call<T: HasBridge, A>(
    caller: &mut Caller<'_, T>,
    name: &str,
    handler: Handler<A>,
    arguments: A,
) -> wasmtime::Result<i32> {
    let session = caller.data_mut().bridge().session.get();
    let (Some(mut state), Some(memory)) = (session.state.take(), session.memory.clone()) else {
        return Err(session.not_callable(name));
    };

    state.begin_call(memory.current(caller));
    let result = match handler {
        Handler::Plain(method) => method(&mut state, arguments),
        Handler::Reduction(method) => {
            let mut guest = CallingGuest { caller, memory };
            method(&mut state, &mut guest, arguments)
        }
    };
    let code = match result {
        Ok(()) => Ok(MPI_SUCCESS),
        Err(error) => handle_error(&state, name, error),
    };

    caller.data_mut().bridge().session.get().state = Some(state);
    code
}

/// Acts as the guest's error handler. Returns the error's class if the guest has asked for errors
/// to return and can safely continue. Otherwise it returns a trap.
#[cold]
fn handle_error(state: &RankState, name: &str, error: MpiError) -> wasmtime::Result<i32> {
    let is_recoverable = match error {
        MpiError::Collective(_) => state.comms.get(WORLD).is_ok_and(|world| world.size == 1),
        _ => true,
    };
    let (class, message) = match error {
        MpiError::Invalid(class, message) => (class as c_int, message),
        MpiError::Library(code) | MpiError::Collective(code) => {
            let class = state.library.error_class(code);
            let text = state.library.error_string(class);
            (class, String::from_utf8_lossy(&text).trim().to_owned())
        }
        MpiError::Fatal(cause) => return Err(cause),
    };

    if is_recoverable && state.errors_return {
        return Ok(class);
    }
    bail!("{name}: {message}")
}

/// The memory of a guest that has called `MPI_Init`.
#[derive(Clone)]
struct RankMemory {
    linear: LinearMemory,
    has_null_page: bool,
}

impl RankMemory {
    /// Returns the memory at its current size.
    fn current<T>(&self, caller: &Caller<'_, T>) -> GuestMemory {
        let (start, bytes) = self.linear.extent(caller);
        // SAFETY: the engine is configured never to move a memory, a Wasm memory cannot shrink, and
        // the runner frees none once `has_loaded_library` is set. The null page is excluded below.
        let memory = unsafe { GuestMemory::new(start, bytes) };
        if self.has_null_page {
            return memory.with_null_page(NULL_PAGE_BYTES);
        }
        memory
    }
}

/// The guest whose call is in progress.
struct CallingGuest<'a, 'b, T: 'static> {
    caller: &'a mut Caller<'b, T>,
    memory: RankMemory,
}

impl<T> CallingGuest<'_, '_, T> {
    /// Looks up one of the guest's function pointers, which is an index in its function table.
    fn function(&mut self, pointer: i32) -> wasmtime::Result<Func> {
        let index = u64::from(pointer as u32);
        if let Some(Extern::Table(table)) = self.caller.get_export("__indirect_function_table")
            && let Some(Ref::Func(Some(function))) = table.get(&mut *self.caller, index)
        {
            return Ok(function);
        }
        bail!(
            "the module does not export its functions for MPI's operations; link it with turno cc"
        )
    }
}

impl<T> GuestCallbacks for CallingGuest<'_, '_, T> {
    fn allocate(&mut self, function: i32, bytes: i32) -> wasmtime::Result<(i32, GuestMemory)> {
        let function = self.function(function)?.typed(&*self.caller)?;
        let address = function.call(&mut *self.caller, bytes)?;
        Ok((address, self.memory.current(self.caller)))
    }

    fn apply(&mut self, function: i32, arguments: ApplyArgs) -> wasmtime::Result<()> {
        let ApplyArgs {
            operation,
            input,
            in_out,
            count,
            datatype,
        } = arguments;
        let function = self.function(function)?.typed(&*self.caller)?;
        function.call(
            &mut *self.caller,
            (operation, input, in_out, count, datatype),
        )
    }
}
