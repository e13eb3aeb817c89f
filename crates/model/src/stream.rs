//! The messages between `srun` and a run's supervisor, which pass through the head and the worker.
//!
//! Each side keeps what the other has not confirmed, so the exchange survives a restart of either
//! daemon between them.

use serde::{Deserialize, Serialize};

use crate::bytes::ByteString;
use crate::environment::Environment;
use crate::outcome::Outcome;
use crate::step::WindowSize;

/// The protocol's name in HTTP's `Upgrade` header.
pub const UPGRADE: &str = "turno-stream";
/// The most data in one frame.
pub const CHUNK_BYTES_MAX: usize = 64 * 1024;
/// The size of an encoded frame.
pub const FRAME_BYTES_MAX: usize = 2 * CHUNK_BYTES_MAX;
/// The most pieces of input that may have been sent and not yet taken.
pub const INPUT_WINDOW_MAX: usize = 64;

/// A message from `srun` to a supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromSrun {
    /// How many bytes of complete frames `srun` has processed. Each connection starts with this.
    Received(u64),
    /// Data for standard input. These are numbered from 0, and at most [`INPUT_WINDOW_MAX`] wait to
    /// be taken. Empty data ends the input.
    Input { number: u64, data: ByteString },
    /// A signal for every process of the run. It is lost if it is sent while the connection is
    /// broken.
    Signal(u8),
    /// Ends a run that only holds its nodes, with this outcome. It is repeated after a
    /// reconnection.
    Exit(Outcome),
}

/// A message from a supervisor to `srun`.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToSrun {
    /// Data from standard output.
    Output(ByteString),
    /// Data from standard error.
    Error(ByteString),
    /// The oldest piece of input that waited was taken, so one more may be sent.
    InputTaken,
    /// A run that only holds its nodes now has them. The variables describe its resources.
    Granted(Environment),
    /// The run has ended.
    End(Outcome),
}

/// A frame in the input of a run that has a launcher. The launcher reads these whatever its tasks
/// are doing.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToTasks {
    /// Data for standard input. It is sent only after the previous data was taken. Empty data ends
    /// the input.
    Input(ByteString),
    /// The terminal has a new size.
    Resize(WindowSize),
    /// The data that all nodes brought to a barrier, concatenated.
    Fence(FencePiece),
    /// Ends the remaining tasks, which do not count as the cause of a failure. The step fails with
    /// this status, unless it is 0.
    Kill(u8),
    /// Concerns one of the X11 connections that this launcher has accepted.
    X11(u32, X11Message),
}

/// A message about one forwarded X11 connection.
#[derive(Debug, Serialize, Deserialize)]
pub enum X11Message {
    /// Data for the other end. The first from a launcher opens the connection. `srun` sends more
    /// only after `Taken`.
    Data(ByteString),
    /// The launcher has written the last data to its program.
    Taken,
    Closed,
}

/// A frame in the output of a run that has a launcher. `sattach` gets `Output` frames for any run,
/// and then one `Exited` for the whole run.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromTasks {
    /// Data from a task's standard output or error.
    Output {
        rank: u32,
        is_error: bool,
        data: ByteString,
    },
    /// The last input was taken, so the next may be sent.
    InputTaken,
    /// A task on this node has begun to use MPI.
    #[serde(rename = "Joined")]
    MpiInitialized,
    /// All tasks on this node have reached a barrier, with this data for the other nodes.
    Fence(FencePiece),
    /// Concerns one of the X11 connections that the launcher has accepted.
    X11(u32, X11Message),
    /// A task has aborted the MPI job.
    Abort { rank: u32, status: u8 },
    /// A task has ended.
    Exited {
        rank: u32,
        outcome: Outcome,
        #[serde(rename = "standing")]
        mpi_progress: MpiProgress,
    },
}

/// A part of the data that is exchanged at a barrier.
#[derive(Debug, Serialize, Deserialize)]
pub struct FencePiece {
    pub data: ByteString,
    pub is_last: bool,
}

impl FencePiece {
    /// Splits the data into pieces that each fit in a frame, followed by an empty last piece.
    pub fn split(data: &[u8]) -> impl Iterator<Item = Self> {
        let chunks = data.chunks(CHUNK_BYTES_MAX / 2).map(|chunk| Self {
            data: chunk.into(),
            is_last: false,
        });
        let end = Self {
            data: ByteString::default(),
            is_last: true,
        };
        chunks.chain([end])
    }
}

/// How far a task has come with MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum MpiProgress {
    /// It has not initialised MPI.
    #[default]
    #[serde(rename = "Outside")]
    NotInitialized,
    /// It has initialised MPI.
    #[serde(rename = "Joined")]
    Initialized,
    /// It has finalised MPI.
    Finalized,
}
