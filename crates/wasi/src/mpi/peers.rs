//! Makes the other ranks of a node known to the MPI library in a sandbox, which shows no processes.
//!
//! UCX shares memory with a rank only if it can read that process's start time in `/proc`. So the
//! runner writes a stand-in for that file. The launcher, and not the library, notices a rank's death.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use crate::broker_link::BrokerLink;

/// The number of fields in `/proc/PID/stat` that follow the process's state.
const STAT_NUMBERS: usize = 49;

/// Waits until all ranks of the step exist, and then describes the user's runners in `/proc`.
pub fn describe(broker: &BrokerLink, pmi: Option<&UnixStream>) -> io::Result<()> {
    if let Some(pmi) = pmi {
        let init = "cmd=init pmi_version=1 pmi_subversion=1\n";
        call_pmi(pmi, &[init, "cmd=barrier_in\n"])?;
    }
    let numbers = " 1".repeat(STAT_NUMBERS);
    for pid in broker.list_runners() {
        fs::create_dir(format!("/proc/{pid}"))?;
        let stat = format!("{pid} (turno-runner) R{numbers}\n");
        fs::write(format!("/proc/{pid}/stat"), stat)?;
    }
    Ok(())
}

/// Sends each request to the PMI server, and waits for its reply.
pub(super) fn call_pmi(mut pmi: &UnixStream, requests: &[&str]) -> io::Result<()> {
    let mut replies = BufReader::new(pmi).lines();
    for request in requests {
        pmi.write_all(request.as_bytes())?;
        let Some(reply) = replies.next() else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        reply?;
    }
    Ok(())
}
