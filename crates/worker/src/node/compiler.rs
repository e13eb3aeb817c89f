//! Compiles one WASI module in a helper, and explains why that has failed.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use turno_model::config::RunLimits;
use turno_model::text;
use turno_wasi::compiler::{INVALID_MODULE, NO_SANDBOX};

use crate::helpers;
use crate::helpers::Role;

const THREADS_PER_COMPILE_MAX: usize = 4;

/// How a compiler is confined.
#[derive(Clone, Copy)]
pub struct CompileOptions {
    pub limits: RunLimits,
    /// Whether it must be in a process sandbox.
    pub is_isolated: bool,
}

/// Why a module has not been compiled, in words for the job's owner.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("cannot start the compiler")]
    Spawn(#[source] io::Error),
    #[error("the node cannot build the compiler's process sandbox: {message}")]
    NoSandbox { message: String },
    #[error("the module is not valid WebAssembly for turno: {message}")]
    InvalidModule { message: String },
    #[error(
        "the module took more than {} to compile; make it smaller",
        text::count(*limit_s, "second")
    )]
    TimedOut { limit_s: u64 },
    #[error(
        "the module needed more than {} of memory to compile; make it smaller",
        text::size(*limit_bytes)
    )]
    OutOfMemory { limit_bytes: usize },
    #[error("the module's compiler failed ({status}): {message}")]
    Failed { status: ExitStatus, message: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Compiles a module into `output`, in a helper whose time and memory are limited.
pub async fn compile(
    module: impl AsRef<[u8]>,
    output: &File,
    options: CompileOptions,
) -> Result<(), CompileError> {
    let limits = options.limits;
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(THREADS_PER_COMPILE_MAX);
    let mut command = tokio::process::Command::from(helpers::command(Role::Compiler));
    command
        .arg(limits.compile_memory_mib.to_string())
        .arg(options.is_isolated.to_string())
        .env("RAYON_NUM_THREADS", threads.to_string())
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut compiler = command.spawn().map_err(CompileError::Spawn)?;

    let input = compiler.stdin.take();
    let compile = async move {
        if let Some(mut input) = input {
            // If the compiler dies early, its status says why.
            _ = input.write_all(module.as_ref()).await;
        }
        compiler.wait_with_output().await
    };
    let time_limit = Duration::from_secs(limits.compile_time_s);
    let Ok(exit) = tokio::time::timeout(time_limit, compile).await else {
        let limit_s = limits.compile_time_s;
        return Err(CompileError::TimedOut { limit_s });
    };
    check_exit(&exit?, limits)
}

fn check_exit(compiler: &Output, limits: RunLimits) -> Result<(), CompileError> {
    let status = compiler.status;
    if status.success() {
        return Ok(());
    }

    let message = String::from_utf8_lossy(&compiler.stderr);
    let message = text::shorten(message.trim(), 1024).into_owned();
    if status.code() == Some(INVALID_MODULE) {
        return Err(CompileError::InvalidModule { message });
    }
    if status.code() == Some(NO_SANDBOX) {
        return Err(CompileError::NoSandbox { message });
    }
    // Past its limit the compiler cannot allocate or start a thread, and aborts or panics.
    let is_out_of_memory = status.signal() == Some(libc::SIGABRT)
        || message.contains("memory")
        || message.contains("thread pool");
    if is_out_of_memory {
        let limit_bytes = (limits.compile_memory_mib << 20) as usize;
        return Err(CompileError::OutOfMemory { limit_bytes });
    }
    Err(CompileError::Failed { status, message })
}
