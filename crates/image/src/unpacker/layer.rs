//! Verifies one layer, checks each of its entries, and stores its files.

use std::cell::Cell;
use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, UNIX_EPOCH};

use tar::EntryType;
use turno_model::bytes::ByteString;
use turno_model::image::ImageDigest;

use super::error::UnpackError;
use super::listing::{self, Entry, EntryKind};
use super::setuid;
use crate::limits::{BLOCK_BYTES, FILES_MAX, NAMES_BYTES_MAX};
use crate::{compression, sha256};

const TAR_BLOCK_BYTES: u64 = 512;
/// The size of one entry's headers, which the tar library holds in memory.
const HEADER_BYTES_MAX: u64 = 1 << 20;
/// Linux's limits on a path and on one of its parts.
const PATH_BYTES_MAX: usize = 4095;
const NAME_BYTES_MAX: usize = 255;
/// A later time than this is not real, and some filesystems cannot store it.
const MODIFIED_S_MAX: u64 = u32::MAX as u64;

const SETUID: u32 = 0o4000;
const OWNER_EXECUTES: u32 = 0o100;
const WHITEOUT_PREFIX: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
/// The prefix of the entries in which the filesystem AUFS kept its own data.
const AUFS_PREFIX: &[u8] = b".wh..wh.";

/// Checks that a file has the digest.
pub fn verify(mut file: &File, expected: ImageDigest) -> Result<(), UnpackError> {
    file.rewind()?;
    let actual = sha256::of_reader(file)?;
    if actual != expected {
        return Err(UnpackError::WrongDigest { expected, actual });
    }
    Ok(())
}

/// Unpacks a layer into an empty directory, and returns the space that it takes there.
pub fn unpack(blob: &File, directory: &OwnedFd, bytes_max: u64) -> Result<u64, UnpackError> {
    let allowance = Cell::new(HEADER_BYTES_MAX);
    let mut archive = tar::Archive::new(TarStream {
        content: compression::decompress(blob)?,
        position: 0,
        allowance: &allowance,
    });
    let mut listing = listing::Writer::create(directory)?;
    let mut buffer = vec![0; 256 << 10];
    let mut bytes: u64 = 0;
    let mut names_bytes = 0;

    for (number, member) in (0..).zip(archive.entries().map_err(UnpackError::Malformed)?) {
        let mut member = member.map_err(UnpackError::Malformed)?;
        let size = member.size().checked_next_multiple_of(BLOCK_BYTES);
        bytes = bytes.saturating_add(size.unwrap_or(u64::MAX));
        if bytes > bytes_max {
            return Err(UnpackError::TooLarge(bytes_max));
        }
        if u64::from(number) >= FILES_MAX || names_bytes > NAMES_BYTES_MAX {
            return Err(UnpackError::TooManyFiles);
        }

        allowance.set(member.size() + HEADER_BYTES_MAX);
        if let Some(entry) = check_entry(&mut member, number)? {
            if let EntryKind::File(number) = entry.kind {
                let file = listing::create_file(directory, number.to_string().as_bytes())?;
                store_file(&mut member, file, entry.modified_s, &mut buffer)?;
            }
            names_bytes += entry.names_bytes();
            listing.push(&entry)?;
        }
        io::copy(&mut member, &mut io::sink()).map_err(UnpackError::Malformed)?;
        allowance.set(HEADER_BYTES_MAX);
    }
    Ok(bytes + listing.finish()?)
}

/// Returns what a member of the archive does to the image, if anything.
fn check_entry(
    member: &mut tar::Entry<impl Read>,
    number: u32,
) -> Result<Option<Entry>, UnpackError> {
    let entry_type = member.header().entry_type();
    if entry_type == EntryType::XGlobalHeader {
        return Ok(None);
    }
    let written = member.path_bytes().into_owned();
    let mut parts = split_path(&written)?;
    let path = ByteString(parts.join(&b'/'));
    let mut target = ByteString::default();
    if let Some(name) = member.link_name_bytes() {
        target = name.into_owned().into();
    }

    let is_aufs_data = |part: &&[u8]| part.starts_with(AUFS_PREFIX) && *part != OPAQUE_MARKER;
    let name = parts.last().copied().unwrap_or_default();
    let kind = match entry_type {
        EntryType::Char | EntryType::Block => return Err(UnpackError::Device(path)),
        _ if parts.iter().any(is_aufs_data) => return Ok(None),
        _ if name == OPAQUE_MARKER => {
            parts.pop();
            EntryKind::Opaque
        }
        _ if name.starts_with(WHITEOUT_PREFIX) => {
            let hidden = &name[WHITEOUT_PREFIX.len()..];
            if matches!(hidden, b"" | b"." | b"..") {
                return Err(UnpackError::LeavesRoot(path));
            }
            parts.pop();
            parts.push(hidden);
            EntryKind::Whiteout
        }
        EntryType::Directory => EntryKind::Directory,
        // The oldest format marks a directory only with a slash.
        EntryType::Regular if written.ends_with(b"/") => EntryKind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            check_file(member, &path)?;
            EntryKind::File(number)
        }
        EntryType::Symlink if target.len() > PATH_BYTES_MAX => {
            return Err(UnpackError::PathTooLong(path));
        }
        EntryType::Symlink if !target.is_empty() && !target.contains(&0) => {
            EntryKind::Symlink(target)
        }
        EntryType::Link => match split_path(&target) {
            Ok(target) => EntryKind::HardLink(target.join(&b'/').into()),
            Err(_) => return Err(UnpackError::BadHardLink(path)),
        },
        EntryType::Fifo => EntryKind::Fifo,
        _ => return Err(UnpackError::Unsupported(path)),
    };

    let modified_s = member.header().mtime().unwrap_or(0).min(MODIFIED_S_MAX);
    Ok(Some(Entry {
        path: parts.join(&b'/').into(),
        kind,
        modified_s: modified_s as i64,
    }))
}

/// Splits a path into its names. An absolute path starts at the image's root, as any other does.
fn split_path(path: &[u8]) -> Result<Vec<&[u8]>, UnpackError> {
    let parts: Vec<_> = path
        .split(|&byte| byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
        .collect();
    if parts.iter().any(|part| *part == b"..") {
        return Err(UnpackError::LeavesRoot(path.into()));
    }
    if path.len() > PATH_BYTES_MAX || parts.iter().any(|part| part.len() > NAME_BYTES_MAX) {
        return Err(UnpackError::PathTooLong(path.into()));
    }
    if path.contains(&0) {
        return Err(UnpackError::Unsupported(path.into()));
    }
    Ok(parts)
}

fn check_file(member: &mut tar::Entry<impl Read>, path: &ByteString) -> Result<(), UnpackError> {
    let mode = member.header().mode().map_err(UnpackError::Malformed)?;
    if mode & SETUID != 0 && !setuid::is_well_known(path) {
        return Err(UnpackError::Setuid(path.clone()));
    }

    // The tar library would take the map of such a file for its content.
    let extensions = member.pax_extensions().map_err(UnpackError::Malformed)?;
    let mut extensions = extensions.into_iter().flatten().flatten();
    if extensions.any(|extension| extension.key_bytes().starts_with(b"GNU.sparse.")) {
        return Err(UnpackError::Unsupported(path.clone()));
    }
    Ok(())
}

/// Writes a file that everyone may read and write, and may run if its owner could.
fn store_file(
    member: &mut tar::Entry<impl Read>,
    mut file: File,
    modified_s: i64,
    buffer: &mut [u8],
) -> Result<(), UnpackError> {
    let mut left = member.size();
    while left > 0 {
        let count = left.min(buffer.len() as u64);
        let piece = &mut buffer[..count as usize];
        member.read_exact(piece).map_err(UnpackError::Malformed)?;
        file.write_all(piece)?;
        left -= count;
    }

    let mode = member.header().mode().map_err(UnpackError::Malformed)?;
    let is_program = mode & OWNER_EXECUTES != 0;
    file.set_permissions(Permissions::from_mode(if is_program {
        0o777
    } else {
        0o666
    }))?;
    file.set_modified(UNIX_EPOCH + Duration::from_secs(modified_s as u64))?;
    Ok(())
}

/// A layer's uncompressed content, of which only as much can be read as the caller allows.
///
/// The last block is filled up with zeros, because some tools end a layer with its last file's last
/// byte.
struct TarStream<'a> {
    content: Box<dyn Read + 'a>,
    position: u64,
    allowance: &'a Cell<u64>,
}

impl Read for TarStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let mut count = self.content.read(buffer)?;
        if count == 0 {
            let padding = self.position.next_multiple_of(TAR_BLOCK_BYTES) - self.position;
            count = buffer.len().min(padding as usize);
            buffer[..count].fill(0);
        }
        self.position += count as u64;

        let Some(left) = self.allowance.get().checked_sub(count as u64) else {
            return Err(io::Error::other("an entry's header is too large"));
        };
        self.allowance.set(left);
        Ok(count)
    }
}
