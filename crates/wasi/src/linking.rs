//! Loads a compiled program and links its imports. A program is either a module for WASI preview 1,
//! or a command component for preview 2.

use std::path::Path;

use wasmtime::component::{self, Component};
use wasmtime::{Engine, InstancePre, Linker, Module, Precompiled, Store};
use wasmtime_wasi::p2::bindings::sync::CommandPre;
use wasmtime_wasi::{I32Exit, WasiCtxView, WasiView};

use crate::filesystem::{GuardedWasi, HasWasi, preview1, preview2};
use crate::limits::MemoryLimit;
use crate::mpi::{self, Bridge, HasBridge};

/// Why a compiled program cannot be loaded or linked.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the module has no _start function; build it as a WASI command, with a main")]
    NoStart,
    #[error("the component is not a wasi:cli/command")]
    NotACommand(#[source] wasmtime::Error),
    #[error("the module needs something that turno's WASI does not provide")]
    UnresolvedImport(#[source] wasmtime::Error),
    #[error(transparent)]
    Wasmtime(#[from] wasmtime::Error),
}

/// The data in a guest's store, on which its imports work.
pub struct HostState {
    pub guarded: GuardedWasi,
    pub memory_limit: MemoryLimit,
    pub mpi: Bridge,
}

impl HasBridge for HostState {
    fn bridge(&mut self) -> &mut Bridge {
        &mut self.mpi
    }
}

impl HasWasi for HostState {
    fn guarded_wasi(&mut self) -> &mut GuardedWasi {
        &mut self.guarded
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.guarded.wasi.ctx()
    }
}

/// A program that is ready to be instantiated.
pub enum LinkedProgram {
    Module {
        module: InstancePre<HostState>,
        uses_mpi: bool,
        reads_environment: bool,
    },
    Component(CommandPre<HostState>),
}

impl LinkedProgram {
    /// Loads the compiled program at `path`, and links it.
    pub fn link(engine: &Engine, path: &Path) -> Result<Self, LinkError> {
        match Engine::detect_precompiled_file(path)? {
            Some(Precompiled::Component) => Self::link_component(engine, path),
            _ => Self::link_module(engine, path),
        }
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
        Ok(Self::Component(command))
    }

    fn link_module(engine: &Engine, path: &Path) -> Result<Self, LinkError> {
        // SAFETY: the file is our compiler's output, from a cache that only the worker writes.
        let module = unsafe { Module::deserialize_file(engine, path) }?;
        let has_start = module
            .get_export("_start")
            .is_some_and(|export| export.func().is_some());
        if !has_start {
            return Err(LinkError::NoStart);
        }

        let mut linker = Linker::new(engine);
        wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |host: &mut HostState| {
            &mut host.guarded.wasi
        })?;
        preview1::add_to_linker(&mut linker)?;
        linker.allow_shadowing(true);
        linker.func_wrap(preview1::IMPORT_MODULE, "proc_exit", proc_exit)?;
        // Only a module that uses MPI pays for defining its many functions.
        let uses_mpi = mpi::is_used_by(&module);
        if uses_mpi {
            mpi::add_to_linker(&mut linker)?;
        }

        let reads_environment = module
            .imports()
            .any(|import| import.name().starts_with("environ_"));
        let module = linker
            .instantiate_pre(&module)
            .map_err(LinkError::UnresolvedImport)?;
        Ok(Self::Module {
            module,
            uses_mpi,
            reads_environment,
        })
    }

    pub fn uses_mpi(&self) -> bool {
        matches!(self, Self::Module { uses_mpi: true, .. })
    }

    /// Returns whether the program can ask for environment variables. A C program that does not
    /// call `getenv` cannot.
    pub fn reads_environment(&self) -> bool {
        match self {
            Self::Module {
                reads_environment, ..
            } => *reads_environment,
            Self::Component(_) => true,
        }
    }

    /// Instantiates the program and runs it. Returns its exit code if its `main` returns; a call of
    /// `exit` comes back as an [`I32Exit`] error.
    pub fn run(&self, store: &mut Store<HostState>) -> wasmtime::Result<u8> {
        match self {
            Self::Module { module, .. } => {
                let instance = module.instantiate(&mut *store)?;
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
