//! `MPI_Finalize` and `MPI_Abort`.

use std::io;
use std::os::unix::net::UnixStream;

use wasmtime::format_err;
use wasmtime_wasi::I32Exit;

use super::collective_check::{Collective, CommonArgs};
use super::error::{MpiError, MpiResult};
use super::library;
use super::peers::call_pmi;
use super::rank::{RankState, WORLD};

impl RankState {
    /// Implements `MPI_Finalize`.
    ///
    /// With UCX, the library's function is not called. It hangs over UCX's TCP, where a rank waits
    /// for its last messages to be confirmed by peers that have stopped listening. Once all ranks
    /// are here, nothing is left to deliver, and the runner's exit frees everything.
    pub fn finalize(&mut self, []: [i32; 0]) -> MpiResult {
        let world = self.select_comm(WORLD)?;
        self.errors_return = false;
        self.check_ranks_agree(&world, Collective::Finalize, CommonArgs::default())?;

        let uses_ucx = String::from_utf8_lossy(&self.library.version()).contains("ch4:ucx");
        if uses_ucx && let Some(pmi) = &self.pmi {
            return finalize_pmi(pmi)
                .map_err(|error| MpiError::Fatal(format_err!("the launcher is gone: {error}")));
        }

        self.reap_abandoned(usize::MAX)?;
        self.free_long_double_types()?;
        (self.library.Finalize)().check_collective()
    }

    /// Implements `MPI_Abort`. The whole step ends, whichever communicator is named.
    pub fn abort(&mut self, [_comm, exit_code]: [i32; 2]) -> MpiResult {
        if self.select_comm(WORLD)?.size > 1 {
            _ = (self.library.Abort)(library::COMM_WORLD, exit_code);
        }
        Err(MpiError::Fatal(I32Exit(exit_code).into()))
    }
}

/// Tells the PMI server that this rank has finished, in place of the library.
///
/// It first waits until no rank is in its library any more, so that none sees a peer's sockets
/// close.
fn finalize_pmi(pmi: &UnixStream) -> io::Result<()> {
    call_pmi(pmi, &["cmd=barrier_in\n", "cmd=finalize\n"])
}
