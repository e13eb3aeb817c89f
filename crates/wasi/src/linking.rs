//! Loads a compiled program and links its imports. A program is either a module for WASI preview 1,
//! or a command component for preview 2.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{self, Component};
use wasmtime::{Engine, InstancePre, Linker, Module, Precompiled, Store};
use wasmtime_wasi::p2::bindings::sync::CommandPre;
use wasmtime_wasi::{I32Exit, WasiCtxView, WasiView};

use crate::clocks;
use crate::filesystem::{GuardedWasi, HasWasi, preview1, preview2};
use crate::lease::Lease;
use crate::limits::MemoryLimit;
use crate::memory::{LinearMemory, NULL_PAGE_EXPORT, NullPage};
use crate::mpi::{self, Bridge, HasBridge};
use crate::threads::{MemoryImport, ThreadGroup, ThreadedModule};

/// Why a compiled program cannot be loaded or linked.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the module has no _start function; build it as a WASI command, with a main")]
    NoStart,
    #[error("the component is not a wasi:cli/command")]
    NotACommand(#[source] wasmtime::Error),
    #[error("the module needs something that turno's WASI does not provide")]
    UnresolvedImport(#[source] wasmtime::Error),
    #[error(
        "the program has threads, which run only inside the process sandbox, and this node cannot build that; ask an admin to run `turno doctor` there"
    )]
    ThreadsNeedSandbox,
    #[error(transparent)]
    Wasmtime(#[from] wasmtime::Error),
}

/// The data in a guest's store, on which its imports work.
pub struct HostState {
    pub guarded: Lease<GuardedWasi>,
    pub memory_limit: MemoryLimit,
    pub mpi: Bridge,
    /// The CPU time that this process had used when the guest started.
    pub cpu_time_before: Duration,
    /// `None` unless the guest has threads.
    pub threads: Option<Arc<ThreadGroup>>,
}

impl HostState {
    /// Returns the data for the store of another thread of the same guest.
    pub fn for_new_thread(&mut self) -> Self {
        Self {
            guarded: self.guarded.share(),
            memory_limit: MemoryLimit::new(self.memory_limit.limit_mib()),
            mpi: self.mpi.share(),
            cpu_time_before: self.cpu_time_before,
            threads: self.threads.clone(),
        }
    }
}

impl HasBridge for HostState {
    fn bridge(&mut self) -> &mut Bridge {
        &mut self.mpi
    }
}

impl HasWasi for HostState {
    fn guarded_wasi(&mut self) -> &mut GuardedWasi {
        self.guarded.get()
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.guarded.get().wasi.ctx()
    }
}

/// A program that is ready to be instantiated.
pub struct LinkedProgram {
    pub code: Code,
    pub uses_mpi: bool,
    /// Whether it can ask for environment variables. A C program that does not call `getenv` cannot.
    pub reads_environment: bool,
}

pub enum Code {
    OneThread(Command),
    Threads(ThreadedModule),
}

/// A program that runs in one store.
pub enum Command {
    Module(InstancePre<HostState>),
    Component(CommandPre<HostState>),
}

impl LinkedProgram {
    /// Loads the compiled program at `path`, and links it. `is_isolated` says whether this process
    /// is in its sandbox.
    pub fn link(engine: &Engine, path: &Path, is_isolated: bool) -> Result<Self, LinkError> {
        if let Some(Precompiled::Component) = Engine::detect_precompiled_file(path)? {
            return Self::link_component(engine, path);
        }

        let module = load_module(engine, path)?;
        let Some(memory_import) = MemoryImport::find(&module) else {
            return Self::link_module(module, |module, linker| {
                let instance = linker.instantiate_pre(&module)?;
                Ok(Code::OneThread(Command::Module(instance)))
            });
        };
        // Wasmtime's promises of security do not cover shared memory.
        if !is_isolated {
            return Err(LinkError::ThreadsNeedSandbox);
        }
        let engine = Engine::new(crate::engine_config().shared_memory(true))?;
        Self::link_module(load_module(&engine, path)?, |module, linker| {
            let module = ThreadedModule::new(module, linker, memory_import)?;
            Ok(Code::Threads(module))
        })
    }

    fn link_component(engine: &Engine, path: &Path) -> Result<Self, LinkError> {
        // SAFETY: the file is our compiler's output, from a cache that only the worker writes.
        let component = unsafe { Component::deserialize_file(engine, path) }?;

        let mut linker = component::Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        preview2::add_to_linker(&mut linker)?;

        let instance = linker
            .instantiate_pre(&component)
            .map_err(LinkError::UnresolvedImport)?;
        let command = CommandPre::new(instance).map_err(LinkError::NotACommand)?;
        Ok(Self {
            code: Code::OneThread(Command::Component(command)),
            uses_mpi: false,
            reads_environment: true,
        })
    }

    /// Defines WASI's and MPI's functions, and has `resolve` match them with the module's imports.
    fn link_module(
        module: Module,
        resolve: impl FnOnce(Module, Linker<HostState>) -> wasmtime::Result<Code>,
    ) -> Result<Self, LinkError> {
        let has_start = module
            .get_export("_start")
            .is_some_and(|export| export.func().is_some());
        if !has_start {
            return Err(LinkError::NoStart);
        }

        let mut linker = Linker::new(module.engine());
        wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |host: &mut HostState| {
            &mut host.guarded.get().wasi
        })?;
        preview1::add_to_linker(&mut linker)?;
        linker.allow_shadowing(true);
        linker.func_wrap(preview1::IMPORT_MODULE, "proc_exit", proc_exit)?;
        clocks::add_to_linker(&mut linker)?;
        // Only a module that uses MPI pays for defining its many functions.
        let uses_mpi = mpi::is_used_by(&module);
        if uses_mpi {
            mpi::add_to_linker(&mut linker)?;
        }

        let reads_environment = module
            .imports()
            .any(|import| import.name().starts_with("environ_"));
        Ok(Self {
            code: resolve(module, linker).map_err(LinkError::UnresolvedImport)?,
            uses_mpi,
            reads_environment,
        })
    }
}

fn load_module(engine: &Engine, path: &Path) -> wasmtime::Result<Module> {
    // SAFETY: the file is our compiler's output, from a cache that only the worker writes.
    unsafe { Module::deserialize_file(engine, path) }
}

impl Command {
    /// Instantiates the program and runs it. Returns its exit code if its `main` returns; a call of
    /// `exit` comes back as an [`I32Exit`] error.
    pub fn run(&self, store: &mut Store<HostState>) -> wasmtime::Result<u8> {
        match self {
            Self::Module(module) => {
                let instance = module.instantiate(&mut *store)?;
                let mut _null_page = None;
                if module.module().get_export(NULL_PAGE_EXPORT).is_some() {
                    let memory =
                        LinearMemory::of_export(instance.get_export(&mut *store, "memory"))?;
                    _null_page = Some(NullPage::protect(&memory, &*store)?);
                }
                let start = instance.get_typed_func::<(), ()>(&mut *store, "_start")?;
                start.call(store, ())?;
                Ok(0)
            }
            Self::Component(command) => {
                let command = command.instantiate(&mut *store)?;
                let result = command.wasi_cli_run().call_run(store)?;
                Ok(u8::from(result.is_err()))
            }
        }
    }
}

/// Replaces Wasmtime's `proc_exit`, which refuses the codes from 126 up.
fn proc_exit(code: i32) -> wasmtime::Result<()> {
    Err(I32Exit(code).into())
}
