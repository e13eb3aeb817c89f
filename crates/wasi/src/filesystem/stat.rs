//! Describes files in the terms of WASI preview 1.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;

use wasmtime_wasi::p1::types::{Filestat, Filetype};

/// The device number that Wasmtime gives every file.
const DEVICE: u64 = 1;

/// Returns what `stat` tells a guest about a file.
pub fn from_metadata(metadata: &Metadata) -> Filestat {
    Filestat {
        dev: DEVICE,
        ino: inode_number(metadata.dev(), metadata.ino()),
        filetype: file_type(metadata.mode()),
        nlink: metadata.nlink(),
        size: metadata.size(),
        atim: nanoseconds(metadata.atime(), metadata.atime_nsec()),
        mtim: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
        ctim: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
    }
}

/// Returns the inode number that a guest sees. It must be the one that Wasmtime reports for an open
/// file, which an integration test checks.
pub fn inode_number(device: u64, inode: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (device, inode).hash(&mut hasher);
    hasher.finish()
}

/// Returns the type of a file with this mode. Preview 1 has none for a pipe.
pub fn file_type(mode: u32) -> Filetype {
    match mode & libc::S_IFMT {
        libc::S_IFREG => Filetype::RegularFile,
        libc::S_IFDIR => Filetype::Directory,
        libc::S_IFLNK => Filetype::SymbolicLink,
        libc::S_IFBLK => Filetype::BlockDevice,
        libc::S_IFCHR => Filetype::CharacterDevice,
        _ => Filetype::Unknown,
    }
}

/// Converts a time to WASI's, which begins in 1970.
fn nanoseconds(seconds: i64, fraction_ns: i64) -> u64 {
    let total = i128::from(seconds) * 1_000_000_000 + i128::from(fraction_ns);
    total.clamp(0, u64::MAX.into()) as u64
}
