//! Uploads and jobs' files: their API types, and the messages between the head and a node's file
//! helper.

mod api;
mod helper;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::api::{
    DOWNLOAD_SUMMARY_HEADER, DownloadSummary, JobFile, JobFiles, StoredUpload, Upload, UploadJob,
    UploadRequest, is_upload_name, upload_name_in,
};
pub use self::helper::{
    FileError, FileOperation, FileReply, FileRequest, JobFileOperation, JobFolder, UploadBody,
    UploadOperation,
};
use crate::text;

/// The directory of a user's uploads, unless the policy names another.
pub const UPLOADS_FOLDER_DEFAULT: &str = "{home}/turno-uploads";

/// An amount of disk use, in bytes and in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Amount)]
pub struct DiskAmount {
    pub bytes: u64,
    /// The number of files, including directories and links.
    pub files: u64,
}

impl DiskAmount {
    /// The amount that stands for no limit.
    pub const UNLIMITED: Self = Self {
        bytes: u64::MAX,
        files: u64::MAX,
    };

    /// Returns the amount of one file of this size.
    pub fn file(bytes: u64) -> Self {
        Self { bytes, files: 1 }
    }

    /// Returns the sum, which saturates instead of overflowing.
    pub fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            files: self.files.saturating_add(other.files),
        }
    }

    /// Returns the difference, which stops at zero.
    pub fn minus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            files: self.files.saturating_sub(other.files),
        }
    }

    /// Returns the smaller number of bytes and the smaller number of files.
    pub fn min_each(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.min(other.bytes),
            files: self.files.min(other.files),
        }
    }

    /// Returns whether both the bytes and the files are within `room`.
    pub fn fits_in(self, room: Self) -> bool {
        self.min_each(room) == self
    }
}

impl fmt::Display for DiskAmount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} ({})",
            text::count(self.files, "file"),
            text::size(self.bytes as usize)
        )
    }
}
