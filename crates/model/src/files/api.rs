//! The API types for uploads and for a job's files.

use std::ffi::OsStr;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::DiskAmount;
use crate::bytes::ByteString;
use crate::ids::{JobId, NodeName};
use crate::is_default;

/// A request to create an upload.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UploadRequest {
    /// A node on which the job could run, as a submission with `test_only` reports. It matters if
    /// the nodes share no disk.
    pub node: Option<NodeName>,
    /// The expected size, so that an upload that is too large is refused before it is sent.
    pub bytes: u64,
    /// The expected number of files.
    pub files: u64,
}

/// A new upload: a private directory on a node.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
// A ticket's attachment has the plain name in the OpenAPI document.
#[schema(as = UploadFolder)]
pub struct Upload {
    pub id: String,
    /// The directory's path, to use as a job's `chdir`.
    pub folder: ByteString,
    /// Set if other nodes cannot see the directory. The job must then have this node as its
    /// `required_nodes`.
    pub node: Option<NodeName>,
}

/// An existing upload.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredUpload {
    pub id: String,
    /// The directory's path.
    pub folder: ByteString,
    /// The size of its contents, including what jobs have written there.
    pub holds: DiskAmount,
    /// The last job that was submitted to run in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<UploadJob>,
}

/// A job that runs in an upload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UploadJob {
    pub id: JobId,
    pub name: String,
}

/// Returns the name of the upload that a directory is in, judging by its path alone.
pub fn upload_name_in(directory: &Path) -> Option<&str> {
    let mut names = directory.iter().filter_map(OsStr::to_str);
    names.find(|name| is_upload_name(name))
}

/// Returns whether this could be the name of an upload's directory, which consists of the date, the
/// time and random digits.
pub fn is_upload_name(name: &str) -> bool {
    name.len() == "20301231-235959-0a1b2c".len()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// The files in a job's working directory.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobFiles {
    /// The job's working directory.
    pub folder: ByteString,
    /// The files, sorted by path. If there are too many, those nearest to the top are listed.
    pub files: Vec<JobFile>,
    /// Whether the directory has files that are not listed.
    pub more: bool,
    /// Whether the directory is its owner's home, or contains it. In that case the list has only
    /// the files directly in it that have changed since the job started, and no hidden ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_home: bool,
}

/// A file in a job's working directory.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobFile {
    /// The path, relative to the job's working directory.
    pub path: ByteString,
    pub bytes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub modified: Timestamp,
}

/// The HTTP header in which a downloaded archive carries its [`DownloadSummary`] as JSON.
pub const DOWNLOAD_SUMMARY_HEADER: &str = "turno-survey";

/// What a download will contain.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DownloadSummary {
    /// The size of the files.
    #[serde(rename = "holds")]
    pub contents: DiskAmount,
    /// The length of the stream. That of an archive differs if files change during the download.
    pub stream_bytes: u64,
    /// How many entries are skipped: pipes, sockets, devices, and links that lead out of the
    /// directory.
    #[serde(rename = "left_out")]
    pub skipped: u64,
    /// The same as [`JobFiles::is_home`].
    pub is_home: bool,
}
