//! The streams that a worker opens at the request of the head.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::app::JobPort;
use crate::bytes::ByteString;
use crate::files::FileRequest;
use crate::ids::{RunId, User};
use crate::pilot::SlurmRequest;

/// What the head wants a worker to open a stream for.
#[derive(Debug, Serialize, Deserialize)]
pub enum StreamPurpose {
    /// Connect `srun` to a run's standard streams.
    Attach(RunId),
    /// Send `sattach` a copy of a run's output.
    Observe(RunId),
    /// Read a file that a run writes, as its owner.
    Read(ReadFile),
    /// Measure the disk use of these directories, as this user. The answer is a
    /// `Result<DiskUse, HelperError>`.
    #[serde(rename = "Measure")]
    MeasureDisk(User, Vec<PathBuf>),
    /// Measure what these runs have used so far. The answer is a `Vec<(RunId, RunUsage)>`.
    MeasureRuns(Vec<RunId>),
    /// Write an upload, or read a job's files.
    #[serde(rename = "Carry")]
    Files(FileRequest),
    /// Submit a pilot to Slurm, or query the state of some.
    Slurm(Box<SlurmRequest>),
    /// Connect to a server in the job with this main run. The answer is a `Result<(), PortError>`,
    /// and after `Ok` the stream carries the connection's bytes.
    Port(RunId, JobPort),
}

/// Why a node cannot connect to a server in a job.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum PortError {
    /// Nothing listens there.
    Closed,
    /// The port is on the node's own network, and another user listens there.
    OtherUser,
    /// The job's program has not begun or has ended, or its supervisor is too old to connect.
    NoAnswer,
    Failed(String),
}

/// The text of an error that one of a worker's helper processes sends in its reply. It is
/// serialised as a plain string.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
pub struct HelperError(pub String);

/// A request to read a file that a run writes, such as its output.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadFile {
    pub run: RunId,
    pub owner: User,
    pub path: ByteString,
    /// The directories that a WASI guest can write. No link is followed out of them.
    pub guest_folders: Vec<ByteString>,
    /// Whether the job is under a WASI-only rule.
    #[serde(default)]
    pub sandboxed: bool,
    /// A directory whose hidden entries are protected like those of the owner's home.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_home: Option<ByteString>,
    /// How many bytes to skip at the start.
    pub offset: u64,
    /// If set, only this many bytes at the end are read.
    #[serde(default)]
    pub tail_bytes: Option<u64>,
    /// Whether to keep reading until the head closes its side, which it does when the run has
    /// ended.
    pub follow: bool,
    /// If set, a file that was written, renamed or replaced after this moment is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchanged_since: Option<Timestamp>,
}

/// One message of a file's transfer.
///
/// The answer to [`StreamPurpose::Read`] is `Opened`, any number of `Data` and `End`, or `Failed`
/// at any point. An upload is any number of `Data` and `End`.
#[derive(Debug, Serialize, Deserialize)]
pub enum FilePiece {
    Opened,
    Data(ByteString),
    End,
    Failed(String),
}
