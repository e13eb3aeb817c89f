//! Runs a guest that has threads, as the wasi-threads proposal describes.
//!
//! Each thread is an instance of the module, in a store of its own, and all import one shared
//! memory. They take turns with the guest's WASI state and its MPI session (`lease`).
//!
//! The guest ends when any thread exits or traps, when its main function returns, or when it uses
//! too much memory. Nothing can stop the other threads then, so the runner exits.

mod blocking;
mod resident;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use turno_model::outcome::Outcome;
use wasmtime::{
    CallHook, Caller, ExternType, Instance, InstancePre, Linker, MemoryType, Module, SharedMemory,
    Store,
};

pub use self::resident::ResidentMemory;
use crate::limits::{LimitExceeded, OutputLimit};
use crate::linking::HostState;
use crate::memory::{LinearMemory, NULL_PAGE_EXPORT, NullPage};
use crate::outcome;

/// The most threads that a guest can have at once, apart from its main one.
const THREADS_MAX: u32 = 1024;
/// The proposal keeps the ids above this for the C library.
const THREAD_ID_MAX: u32 = 0x1fff_ffff;
/// What `thread-spawn` returns if it cannot start a thread.
const CANNOT_SPAWN: i32 = -1;
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A module that imports a shared memory, with all its other imports.
pub struct ThreadedModule {
    module: Module,
    linker: Linker<HostState>,
    memory_import: MemoryImport,
}

/// The names and the type under which a module imports a shared memory.
pub struct MemoryImport {
    module: String,
    name: String,
    memory_type: MemoryType,
}

impl MemoryImport {
    pub fn find(module: &Module) -> Option<Self> {
        module.imports().find_map(|import| match import.ty() {
            ExternType::Memory(memory_type) if memory_type.is_shared() => Some(Self {
                module: import.module().to_owned(),
                name: import.name().to_owned(),
                memory_type,
            }),
            _ => None,
        })
    }
}

/// What all of a guest's threads share.
pub struct ThreadGroup {
    instance: InstancePre<HostState>,
    /// The guest's standard input, on which a thread can wait without holding the WASI state.
    input: File,
    output_limit: Arc<OutputLimit>,
    running: AtomicU32,
    last_id: AtomicU32,
    /// Takes the outcome from the thread that ends the guest.
    ending: Sender<Outcome>,
}

impl ThreadedModule {
    pub fn new(
        module: Module,
        mut linker: Linker<HostState>,
        memory_import: MemoryImport,
    ) -> wasmtime::Result<Self> {
        linker.func_wrap("wasi", "thread-spawn", spawn)?;
        blocking::add_to_linker(&mut linker)?;
        Ok(Self {
            module,
            linker,
            memory_import,
        })
    }

    /// Runs the guest until it ends. Its threads may still be running when this returns.
    pub fn run(
        &self,
        mut host: HostState,
        input: File,
        output_limit: Arc<OutputLimit>,
        resident: &mut ResidentMemory,
    ) -> wasmtime::Result<Outcome> {
        let limit_mib = host.memory_limit.limit_mib();
        let (ending, ended) = mpsc::channel();
        let instance = self.link_with_new_memory(host.for_new_thread())?;
        let group = Arc::new(ThreadGroup {
            instance,
            input,
            output_limit,
            running: AtomicU32::new(0),
            last_id: AtomicU32::new(0),
            ending,
        });

        resident.begin();
        group.start_thread(host, |store, instance| {
            let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
            start.call(store, ())?;
            Err(wasmtime_wasi::I32Exit(0).into())
        })?;

        // Wasmtime does not report the growth of a shared memory, and most of the threads' stacks
        // is never used. So the limit is on the memory in use, as it is for a native program.
        loop {
            let outcome = ended.recv_timeout(MEMORY_POLL_INTERVAL);
            let wanted_mib = resident.measure_kib().div_ceil(1024);
            if let Ok(outcome) = outcome {
                return Ok(outcome);
            }
            if wanted_mib > limit_mib {
                let exceeded = LimitExceeded::Memory {
                    limit_mib,
                    wanted_mib,
                };
                return Ok(Outcome::failed(exceeded.ending(), exceeded.to_string()));
            }
        }
    }

    /// Creates the guest's memory, and completes the module's imports with it.
    fn link_with_new_memory(&self, host: HostState) -> wasmtime::Result<InstancePre<HostState>> {
        let engine = self.module.engine();
        let import = &self.memory_import;
        let memory = SharedMemory::new(engine, import.memory_type.clone())?;
        // The linker asks for a store, although a shared memory belongs to none.
        let store = Store::new(engine, host);
        if self.module.get_export(NULL_PAGE_EXPORT).is_some() {
            let page = NullPage::protect(&LinearMemory::Shared(memory.clone()), &store)?;
            // The memory lasts as long as the process.
            std::mem::forget(page);
        }

        let mut linker = self.linker.clone();
        linker.define(&store, &import.module, &import.name, memory)?;
        linker.instantiate_pre(&self.module)
    }
}

impl ThreadGroup {
    /// Starts a thread that runs `body` on an instance of its own. An error ends the guest.
    fn start_thread(
        self: &Arc<Self>,
        mut host: HostState,
        body: impl FnOnce(&mut Store<HostState>, Instance) -> wasmtime::Result<()> + Send + 'static,
    ) -> std::io::Result<()> {
        host.threads = Some(self.clone());
        let group = self.clone();
        let runtime = tokio::runtime::Handle::current();
        let run = move || {
            let _runtime_guard = runtime.enter();
            let mut store = group.new_store(host);
            let instance = group.instance.instantiate(&mut store);
            match instance.and_then(|instance| body(&mut store, instance)) {
                Ok(()) => _ = group.running.fetch_sub(1, Ordering::SeqCst),
                Err(error) => group.end(store, error),
            }
        };
        let thread = std::thread::Builder::new().stack_size(crate::THREAD_STACK_BYTES);
        thread.spawn(run).map(drop)
    }

    fn new_store(&self, host: HostState) -> Store<HostState> {
        let mut store = Store::new(self.instance.module().engine(), host);
        store.limiter(|host| &mut host.memory_limit);
        store.call_hook(|mut store, hook| {
            if let CallHook::ReturningFromHost = hook {
                store.data_mut().guarded.release();
            }
            Ok(())
        });
        store
    }

    /// Ends the guest with the exit or the trap of one thread.
    fn end(&self, mut store: Store<HostState>, error: wasmtime::Error) {
        // This takes the WASI state for good, so that the other threads print no more.
        let outcome = outcome::of_guest(Err(error), store.data_mut(), &self.output_limit);
        _ = self.ending.send(outcome);
        std::mem::forget(store);
    }
}

/// Implements `thread-spawn`. Returns the new thread's id.
fn spawn(mut caller: Caller<HostState>, argument: i32) -> i32 {
    let host = caller.data_mut();
    let Some(group) = host.threads.clone() else {
        return CANNOT_SPAWN;
    };
    let next_id = |last| (last < THREAD_ID_MAX).then_some(last + 1);
    let Ok(last_id) = (group.last_id).fetch_update(Ordering::SeqCst, Ordering::SeqCst, next_id)
    else {
        return CANNOT_SPAWN;
    };
    let id = (last_id + 1) as i32;

    let body = move |store: &mut Store<HostState>, instance: Instance| {
        let start = instance.get_typed_func(&mut *store, "wasi_thread_start")?;
        start.call(store, (id, argument))
    };
    let has_room = group.running.fetch_add(1, Ordering::SeqCst) < THREADS_MAX;
    if has_room && group.start_thread(host.for_new_thread(), body).is_ok() {
        return id;
    }
    group.running.fetch_sub(1, Ordering::SeqCst);
    CANNOT_SPAWN
}
