//! The Tokio runtimes that commands and daemons run on.

use tokio::runtime::{Builder, Runtime};

use crate::exit::Status;

/// Returns a runtime that uses only the calling thread, which is the quickest to start.
pub fn current_thread() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Returns a runtime with a few threads. More would only add to an idle head's memory.
pub fn multi_thread() -> std::io::Result<Runtime> {
    let threads = std::thread::available_parallelism()
        .map_or(2, usize::from)
        .clamp(2, 8);
    Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
}

/// Runs a command on this thread alone.
pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    run(current_thread()?, command)
}

/// Runs a command that contains a head, and so needs several threads.
pub fn block_on_threads(command: impl Future<Output = Status>) -> Status {
    run(multi_thread()?, command)
}

fn run<T>(runtime: Runtime, command: impl Future<Output = T>) -> T {
    let result = runtime.block_on(command);
    // Do not wait for blocking tasks: a read of standard input may never return.
    runtime.shutdown_background();
    result
}
