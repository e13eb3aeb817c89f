//! The compiler: a helper that compiles the module on its standard input to its standard output.
//!
//! Wasmtime does not promise that compiling ends or fits in memory. So it is done outside the
//! worker, without privileges, under limits and in an empty sandbox.

use std::io::{self, Read, Write};

use nix::sys::resource::{Resource, setrlimit};
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;
use wasmtime::Engine;

use crate::compiled;
use crate::isolation::{self, RootPlan};

/// The exit code for a module that is invalid. The cause is then on standard error.
pub const INVALID_MODULE: i32 = 3;
/// The exit code for a sandbox that cannot be built. The cause is then on standard error.
pub const NO_SANDBOX: i32 = 4;

/// Runs the compiler as `nobody`, with at most `memory_mib` of memory.
pub fn main(memory_mib: u64, is_isolated: bool) -> anyhow::Result<()> {
    let memory_bytes = memory_mib << 20;
    setrlimit(Resource::RLIMIT_DATA, memory_bytes, memory_bytes)?;
    let nobody = UnixIdentity::nobody();
    if !is_isolated {
        nobody.assume()?;
    } else if let Err(error) = isolation::enter(&nobody, &RootPlan::default()) {
        eprintln!("{}", error_chain(&error));
        std::process::exit(NO_SANDBOX)
    }

    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;

    let engine = Engine::new(&crate::engine_config())?;
    let result = if compiled::is_component(&wasm) {
        engine.precompile_component(&wasm)
    } else {
        engine.precompile_module(&wasm)
    };
    let code = match result {
        Ok(code) => code,
        Err(error) => {
            eprintln!("{error:#}");
            std::process::exit(INVALID_MODULE)
        }
    };

    io::stdout().write_all(&code)?;
    io::stdout().write_all(&[compiled::last_byte(&wasm)])?;
    io::stdout().flush()?;
    Ok(())
}
