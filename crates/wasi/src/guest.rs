//! Runs guests one at a time, each in a fresh store.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use nix::sys::resource::{UsageWho, getrusage};
use turno_model::environment::Environment;
use turno_model::outcome::{Ending, Outcome, Usage};
use turno_model::text::error_chain;
use turno_sys::stdio::Stdio;
use wasmtime::{Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store};
use wasmtime_wasi::cli::InputFile;
use wasmtime_wasi::p1::types::Clockid;
use wasmtime_wasi::{WasiCtxBuilder, WasiView};

use crate::clocks::{self, NodeClock};
use crate::lease::Lease;
use crate::limits::{LimitedOutput, MemoryLimit, OPEN_FILES_MAX, OutputLimit};
use crate::linking::{Code, HostState, LinkError, LinkedProgram};
use crate::messages::GuestOrder;
use crate::mpi::{Bridge, MpiEnv, MpiSetup, PmiConnection};
use crate::outcome;
use crate::preopens::{PreopenError, Preopener};
use crate::threads::ResidentMemory;

/// Everything that one guest is started with.
pub struct Guest {
    pub order: GuestOrder,
    pub stdio: Stdio,
    /// `None` unless the guest is a rank of an MPI step.
    pub pmi: Option<PmiConnection>,
}

/// Why a guest cannot be started.
#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Link(#[from] Arc<LinkError>),
    #[error(transparent)]
    Preopen(#[from] PreopenError),
    #[error(transparent)]
    DuplicateStream(#[from] io::Error),
    #[error("the program's threads cannot be started")]
    Threads(#[source] wasmtime::Error),
}

/// Runs the guests of one program, and keeps what the next one can reuse.
pub struct Executor {
    engine: Engine,
    program: Result<LinkedProgram, Arc<LinkError>>,
    preopener: Preopener,
    mpi_setup: MpiSetup,
    resident: ResidentMemory,
    is_spent: bool,
}

impl Executor {
    /// Loads the program at the path `compiled`. If that fails, each guest fails with the cause.
    pub fn new(
        compiled: &Path,
        preopener: Preopener,
        mpi_setup: MpiSetup,
        resident: ResidentMemory,
        is_isolated: bool,
    ) -> wasmtime::Result<Self> {
        // A limit on address space (`ulimit -v`) may leave no room for the pool.
        let engine = pooled_engine().or_else(|_| Engine::new(&crate::engine_config()))?;
        let program = LinkedProgram::link(&engine, compiled, is_isolated).map_err(Arc::new);
        Ok(Self {
            engine,
            program,
            preopener,
            mpi_setup,
            resident,
            is_spent: false,
        })
    }

    /// Returns whether this process can run another guest. It cannot once a guest has loaded the
    /// MPI library, which cannot be started twice, or has had threads, which cannot be stopped.
    pub fn is_reusable(&self) -> bool {
        !self.is_spent
    }

    /// Runs a guest to its end. The CPU time in the outcome covers all this process's guests so far.
    pub fn run(&mut self, guest: Guest) -> Outcome {
        match self.try_run(guest) {
            Ok(outcome) => outcome,
            Err(cause) => Outcome::failed(Ending::NotStarted, error_chain(&cause)),
        }
    }

    /// Does the work of [`Self::run`], and fails only if the guest cannot be started.
    fn try_run(&mut self, guest: Guest) -> Result<Outcome, StartError> {
        let program = self.program.as_ref().map_err(Arc::clone)?;
        let output_limit = OutputLimit::new(guest.order.output_mib);
        let input = guest.stdio.input.try_clone()?;
        let mpi_setup = &self.mpi_setup;
        let host = host_state(guest, program, &output_limit, &self.preopener, mpi_setup)?;

        let (outcome, peak_memory_kib) = match &program.code {
            Code::OneThread(command) => {
                let mut store = Store::new(&self.engine, host);
                store.limiter(|host| &mut host.memory_limit);
                let result = command.run(&mut store);

                let host = store.data_mut();
                let outcome = outcome::of_guest(result, host, &output_limit);
                let used_kib = host.memory_limit.used_kib();
                if host.mpi.has_loaded_library() {
                    // The library, or a network card, may still write to the guest's memory.
                    std::mem::forget(store);
                    self.is_spent = true;
                }
                (outcome, used_kib)
            }
            Code::Threads(module) => {
                self.is_spent = true;
                let outcome = module.run(host, input, output_limit.clone(), &mut self.resident);
                (
                    outcome.map_err(StartError::Threads)?,
                    self.resident.peak_kib(),
                )
            }
        };
        Ok(Outcome {
            usage: process_usage(peak_memory_kib),
            output_fault: output_limit.fault(),
            ..outcome
        })
    }
}

/// Returns an engine whose instance slots are reserved once and reused, so that a start costs
/// microseconds. The slots are address space only, and are sized for one large component.
fn pooled_engine() -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(16)
        .total_core_instances(1000)
        .total_stacks(0);
    pool.max_component_instance_size(64 << 20)
        .max_core_instance_size(64 << 20);
    pool.total_memories(16)
        .max_memories_per_module(16)
        .linear_memory_keep_resident(256 << 10);
    pool.total_tables(128)
        .max_tables_per_module(32)
        .table_elements(1 << 20)
        .table_keep_resident(16 << 10);

    let mut config = crate::engine_config();
    config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    Engine::new(&config)
}

/// Builds the guest's view of the world: its streams, arguments, environment, directories and MPI.
fn host_state(
    guest: Guest,
    program: &LinkedProgram,
    output_limit: &Arc<OutputLimit>,
    preopener: &Preopener,
    mpi_setup: &MpiSetup,
) -> Result<HostState, StartError> {
    let Guest { order, stdio, pmi } = guest;
    let stdout = LimitedOutput::new(&stdio.output, output_limit)?;
    let stderr = LimitedOutput::new(&stdio.error, output_limit)?;

    let mut wasi = WasiCtxBuilder::new();
    // Only a kill ends a guest, so it may as well block its thread, which is much faster.
    wasi.allow_blocking_current_thread(true);
    wasi.allow_tcp(false);
    wasi.allow_udp(false);
    wasi.allow_ip_name_lookup(false);
    wasi.monotonic_clock(NodeClock);

    wasi.stdin(InputFile::new(stdio.input));
    wasi.stdout(stdout);
    wasi.stderr(stderr);

    for argument in &order.argv {
        wasi.arg(String::from_utf8_lossy(argument));
    }
    // Copying a login's variables takes longer than instantiating, so it is skipped if possible.
    if program.reads_environment {
        set_environment(&mut wasi, &order.environment);
    }

    wasi.initial_cwd("/");
    let guarded = preopener.build(&mut wasi)?;

    let mpi = if program.uses_mpi {
        Bridge::new(MpiEnv {
            setup: mpi_setup.clone(),
            pmi,
            job_environment: order.environment,
            error_file: stdio.error,
        })
    } else {
        Bridge::default()
    };

    let mut host = HostState {
        guarded: Lease::new(guarded),
        memory_limit: MemoryLimit::new(order.memory_mib),
        mpi,
        cpu_time_before: clocks::read(Clockid::ProcessCputimeId),
        threads: None,
    };
    host.ctx().table.set_max_capacity(OPEN_FILES_MAX);
    Ok(host)
}

/// Gives the guest the job's variables, with `PWD` set to its working directory as it sees that.
fn set_environment(wasi: &mut WasiCtxBuilder, environment: &Environment) {
    let mut variables: BTreeMap<_, _> = environment.iter().collect();
    variables.insert(b"PWD", b"/");
    for (name, value) in variables {
        wasi.env(
            String::from_utf8_lossy(name),
            String::from_utf8_lossy(value),
        );
    }
}

/// Returns the CPU time of this whole process, with the memory of the guest alone.
fn process_usage(peak_memory_kib: u64) -> Option<Usage> {
    let rusage = getrusage(UsageWho::RUSAGE_SELF).ok()?;
    Some(Usage {
        peak_memory_kib,
        ..turno_sys::usage_of(rusage.as_ref())
    })
}
