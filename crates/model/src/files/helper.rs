//! The messages between the head and the helper process that accesses a user's files on a node.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DiskAmount, DownloadSummary, JobFiles, StoredUpload};
use crate::bytes::ByteString;
use crate::ids::User;
use crate::limits::{UPLOAD_BYTES_MAX, UPLOAD_FILES_MAX};
use crate::problem::{Problem, ProblemKind};
use crate::text;

/// A request to a node's file helper, which performs it as `owner`.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileRequest {
    pub owner: User,
    #[serde(rename = "order")]
    pub operation: FileOperation,
}

/// What a file helper is asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub enum FileOperation {
    /// An operation in the directory of the owner's uploads. The path may contain `{home}` and
    /// `{user}`.
    Uploads(PathBuf, UploadOperation),
    /// An operation in a job's working directory.
    Job(JobFolder, JobFileOperation),
}

/// An operation on uploads. Each `String` is an upload's name.
#[derive(Debug, Serialize, Deserialize)]
pub enum UploadOperation {
    /// Creates the upload. The reply is `Folder`.
    #[serde(rename = "Make")]
    Create(String),
    /// Looks the upload up. The reply is `Folder`.
    Find(String),
    /// Lists all uploads. The reply is `Uploads`, with their names as ids.
    List,
    /// Deletes the upload. The reply is `Done`.
    Remove(String),
    /// Writes the data that follows as [`crate::link::FilePiece`] messages. The reply is `Done`,
    /// and may come before the data ends.
    Put(String, UploadBody),
    /// Copies the files that were uploaded to `from`, and that `to` lacks. What jobs have added to
    /// `from` is left out. The reply is `Done`.
    CopyInputs {
        from: String,
        to: String,
        /// How much the policy still allows the owner to write.
        quota_left: DiskAmount,
    },
}

/// Describes the data that is written to an upload.
#[derive(Debug, Serialize, Deserialize)]
pub struct UploadBody {
    /// The path of the one file to write. None means that the data is a tar archive.
    pub path: Option<ByteString>,
    /// The size of that file, if it is known.
    pub bytes: Option<u64>,
    /// How much the policy still allows the owner to write.
    #[serde(rename = "room")]
    pub quota_left: DiskAmount,
}

/// A job's working directory, and the rules for reading it.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobFolder {
    pub path: ByteString,
    /// The directories that a WASI guest can write. No link is followed out of them.
    pub guest_folders: Vec<ByteString>,
    /// Whether the job is under a WASI-only rule.
    #[serde(default)]
    pub sandboxed: bool,
    /// When the job started.
    pub started: Timestamp,
}

/// An operation on a job's files.
#[derive(Debug, Serialize, Deserialize)]
pub enum JobFileOperation {
    /// Lists the files. The reply is `Files`.
    List,
    /// Reads one file. The replies are `Begun`, any number of `Data`, and `Done`.
    Read(ByteString),
    /// Reads these paths as an archive, or the whole directory if there are none. The replies are
    /// as for `Read`.
    Pack(Vec<ByteString>),
}

/// A file helper's reply.
#[derive(Debug, Serialize, Deserialize)]
pub enum FileReply {
    /// The path of an upload's directory.
    Folder(ByteString),
    Uploads(Vec<StoredUpload>),
    Files(JobFiles),
    /// A download starts.
    #[serde(rename = "Begun")]
    DownloadStarted(DownloadSummary),
    /// The next part of a download.
    Data(ByteString),
    /// The operation has succeeded, and has written this much.
    Done(DiskAmount),
    /// The operation has failed, after it had completely written this much. This can replace any
    /// other reply.
    Failed(FileError, DiskAmount),
}

/// Why a file operation failed.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum FileError {
    /// The file or directory does not exist.
    #[error("{0}")]
    Missing(String),
    /// The operation is not allowed, or not possible.
    #[error("{0}")]
    Refused(String),
    /// The transfer would have reached this amount, which is over the limit.
    #[error("there is no room for {0}")]
    NoRoom(DiskAmount),
}

impl From<FileError> for Problem {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Missing(cause) => ProblemKind::NotFound.with_detail(text::printable(&cause)),
            FileError::Refused(cause) => ProblemKind::Refused.with_detail(text::printable(&cause)),
            FileError::NoRoom(_) => ProblemKind::TooLarge.with_detail(format!(
                "an upload holds at most {} and {UPLOAD_FILES_MAX} files; split it, or pack small files together",
                text::size(UPLOAD_BYTES_MAX as usize)
            )),
        }
    }
}
