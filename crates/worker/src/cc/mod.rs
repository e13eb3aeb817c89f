//! Runs `turno cc` for a sandboxed script, contained.
//!
//! The script's interpreter calls this, so everything here runs as the job's owner, in the job's
//! cgroup. The compiler reads the user's sources, and is not trusted: it gets a read-only view, and
//! its result and messages leave only through this module.
//!
//! | module | owns |
//! | --- | --- |
//! | `sources` | which of the user's files the compiler sees |
//! | `helper` | the process that builds the view, and starts the compiler in it |

pub(crate) mod helper;
pub(crate) mod sources;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_slurm::values::memory;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::Decoder;

use crate::helpers::{self, Role};
use crate::script_settings::ScriptSettings;

/// One run of the compiler, in the caller's working directory.
#[derive(Serialize, Deserialize)]
pub struct CompilerRequest {
    pub settings: ScriptSettings,
    /// The directory of the libraries that guests are built with.
    pub toolchain: ByteString,
    /// The subcommand of `turno`, and its arguments without `-o`.
    pub arguments: Vec<ByteString>,
    /// Whether the compiler writes a file.
    pub has_output: bool,
    /// The directories whose hidden entries are protected.
    pub homes: Vec<ByteString>,
    pub working_directory: ByteString,
    /// The directory in which the job has started.
    pub job_directory: ByteString,
    /// The absolute paths of the directories that the compile line names.
    pub named_directories: Vec<ByteString>,
}

/// How the compiler has ended.
#[derive(Serialize, Deserialize)]
pub struct Compiled {
    /// Its status, as a shell reports it.
    pub status: u8,
    /// Explanations of the directories that it could not see.
    pub notes: Vec<String>,
    /// The file that it has written, if it has succeeded.
    #[serde(skip)]
    pub output: Option<File>,
}

/// Why a compile line has not been carried out.
#[derive(Debug, thiserror::Error)]
pub enum CompilerError {
    #[error("{0}")]
    NotStarted(String),
    #[error("the compiler printed more than the limit of {}; fix the first errors", memory(*limit_mib))]
    TooMuchOutput { limit_mib: u64 },
    #[error("cannot run the compiler")]
    Io(#[from] io::Error),
}

/// Runs the compiler, and copies what it prints to `output` and `error`.
pub fn run(
    request: &CompilerRequest,
    output: &File,
    error: &File,
) -> Result<Compiled, CompilerError> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut helper = helpers::command(Role::Cc)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;

    let compiled = converse(request, ours, &mut helper, [output, error]);
    _ = helper.kill();
    helper.wait()?;
    compiled
}

fn converse(
    request: &CompilerRequest,
    socket: UnixStream,
    helper: &mut Child,
    [output, error]: [&File; 2],
) -> Result<Compiled, CompilerError> {
    let mut channel = FdChannel::new(socket, Decoder::default());
    channel.send(request, &[])?;

    let limit_mib = request.settings.output_mib;
    let printed_bytes = AtomicU64::new(0);
    let printed_output = helper.stdout.take().expect("its output is piped");
    let printed_errors = helper.stderr.take().expect("its errors are piped");
    std::thread::scope(|scope| {
        let relay_output = || relay(printed_output, output, &printed_bytes, limit_mib);
        let thread = std::thread::Builder::new().spawn_scoped(scope, relay_output)?;
        let relayed = relay(printed_errors, error, &printed_bytes, limit_mib);
        thread.join().expect("relaying does not panic").and(relayed)
    })?;

    let reply: Result<Compiled, String> = channel.receive()?;
    let mut compiled = reply.map_err(CompilerError::NotStarted)?;
    compiled.output = channel.take_file().ok().map(File::from);
    Ok(compiled)
}

/// Copies one of the compiler's streams until it ends. An error closes the pipe, which ends the
/// compiler.
fn relay(
    mut pipe: impl Read,
    mut target: &File,
    printed_bytes: &AtomicU64,
    limit_mib: u64,
) -> Result<(), CompilerError> {
    let mut buffer = [0; 16 * 1024];
    loop {
        let length = pipe.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        let before = printed_bytes.fetch_add(length as u64, Ordering::Relaxed);
        if before + length as u64 > limit_mib << 20 {
            return Err(CompilerError::TooMuchOutput { limit_mib });
        }
        target.write_all(&buffer[..length])?;
    }
}
