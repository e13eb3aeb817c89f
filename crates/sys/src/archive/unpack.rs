//! Writes files and tar streams into a directory. A file gets its name only once it is complete.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use tar::{EntryType, Header};
use turno_model::bytes::ByteString;
use turno_model::files::{DiskAmount, FileError};
use turno_model::limits::{ARCHIVE_FILES_MAX, KIB, MIB};
use turno_model::stream::CHUNK_BYTES_MAX;

use super::{checked_relative_path, io_file_error, link_stays_inside, refused};

/// The limit on one entry's headers. The tar crate keeps long names and other headers in memory,
/// however long they claim to be.
const HEADER_BYTES_MAX: u64 = 64 * KIB as u64;
/// The limit on the zeros with which tar fills its last record.
const TRAILER_BYTES_MAX: u64 = MIB as u64;

/// What happens to an existing file that has the name of a new one.
#[derive(Clone, Copy, PartialEq)]
pub enum OnConflict {
    Replace,
    /// It is renamed to `NAME.~1~`, as by `cp --backup=numbered`, unless the two are identical.
    Backup,
}

/// Writes untrusted files and archives beneath one directory, within a quota.
pub struct Unpacker {
    root: Dir,
    quota: DiskAmount,
    on_conflict: OnConflict,
    /// How much has been written. This is correct after a failure too.
    pub written: DiskAmount,
    /// The new names of the existing files that were renamed.
    pub backups: Vec<PathBuf>,
    /// The paths of the files, links and named directories that have been written.
    pub paths: Vec<PathBuf>,
}

impl Unpacker {
    pub fn new(root: Dir, quota: DiskAmount, on_conflict: OnConflict) -> Self {
        Self {
            root,
            quota,
            on_conflict,
            written: DiskAmount::default(),
            backups: Vec::new(),
            paths: Vec::new(),
        }
    }

    /// Unpacks an uncompressed tar stream. The entries before a failure stay.
    pub fn unpack_archive(&mut self, reader: impl Read) -> Result<(), FileError> {
        let read_limit = Cell::new(HEADER_BYTES_MAX);
        let mut archive = tar::Archive::new(LimitedReader {
            inner: reader,
            remaining: &read_limit,
        });

        let entries = archive.entries().map_err(invalid_archive)?;
        for (index, entry) in (0..).zip(entries) {
            let entry = entry.map_err(invalid_archive)?;
            let path = checked_relative_path(&entry.path_bytes())?;
            if index >= ARCHIVE_FILES_MAX {
                return Err(FileError::Refused(format!(
                    "an archive has at most {ARCHIVE_FILES_MAX} entries"
                )));
            }
            self.unpack_entry(&path, entry, &read_limit)?;
            read_limit.set(HEADER_BYTES_MAX);
        }

        check_trailer(archive.into_inner().inner)
    }

    fn unpack_entry(
        &mut self,
        path: &Path,
        entry: tar::Entry<impl Read>,
        read_limit: &Cell<u64>,
    ) -> Result<(), FileError> {
        let header = entry.header();
        match header.entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let bytes = entry.size();
                let mode = header.mode().map_err(invalid_archive)?;
                let modified = modification_time(header);
                read_limit.set(bytes);
                self.write_file(path, entry, Some(bytes), mode, modified)
            }
            EntryType::Directory => self.write_directory(path),
            EntryType::Symlink => {
                let target = ByteString::from(entry.link_name_bytes().unwrap_or_default());
                self.write_link(path, target.path())
            }
            EntryType::XGlobalHeader => Ok(()),
            EntryType::Link => Err(refused(
                path,
                "is a hard link; make the archive with --hard-dereference",
            )),
            _ => Err(refused(
                path,
                "is neither a file, a folder nor a link; leave it out",
            )),
        }
    }

    /// Writes one file, and creates its missing directories.
    ///
    /// `expected_bytes` serves only to refuse a file early that would exceed the quota. If the
    /// content is truncated, reading it must fail.
    pub fn write_file(
        &mut self,
        path: &Path,
        mut content: impl Read,
        expected_bytes: Option<u64>,
        mode: u32,
        modified: Option<SystemTime>,
    ) -> Result<(), FileError> {
        let write_error = |error| io_file_error("write", path, error);
        let read_error = |error| {
            let reason = format!("did not arrive whole, and is not kept ({error}); try again");
            refused(path, &reason)
        };

        self.check_quota(expected_bytes.unwrap_or(0))?;
        let (parent, name) = self.create_parent(path)?;
        let temporary = TemporaryName::new(&parent);
        let mut options = OpenOptions::new();
        options
            .write(true)
            .create_new(true)
            .mode((mode & 0o777) | 0o600);
        let mut file = parent
            .open_with(&temporary.name, &options)
            .map_err(write_error)?
            .into_std();

        let mut buffer = vec![0; CHUNK_BYTES_MAX];
        let mut bytes = 0;
        loop {
            let count = content.read(&mut buffer).map_err(read_error)?;
            if count == 0 {
                break;
            }
            bytes += count as u64;
            self.check_quota(bytes)?;
            file.write_all(&buffer[..count]).map_err(write_error)?;
        }

        if let Some(modified) = modified {
            // Some filesystems keep no dates, and the content matters more.
            _ = file.set_modified(modified);
        }
        // NFS may report a full disk only when the file is closed.
        nix::unistd::close(file).map_err(|errno| write_error(errno.into()))?;
        self.persist(&temporary, name, path, bytes)?;
        self.paths.push(path.to_owned());
        Ok(())
    }

    /// Creates a directory, and its missing parents.
    pub fn write_directory(&mut self, path: &Path) -> Result<(), FileError> {
        self.create_directories(path)?;
        self.paths.push(path.to_owned());
        Ok(())
    }

    /// Creates a symbolic link, unless it may lead out of the directory.
    pub fn write_link(&mut self, path: &Path, target: &Path) -> Result<(), FileError> {
        if !link_stays_inside(path, target) {
            return Err(refused(
                path,
                "is a link that may lead out of the folder; put the file itself in its place",
            ));
        }
        let (parent, name) = self.create_parent(path)?;
        let temporary = TemporaryName::new(&parent);
        parent
            .symlink(target, &temporary.name)
            .map_err(|error| io_file_error("make the link", path, error))?;
        self.persist(&temporary, name, path, 0)?;
        self.paths.push(path.to_owned());
        Ok(())
    }

    /// Fails unless the quota allows one more file of this size.
    fn check_quota(&self, bytes: u64) -> Result<(), FileError> {
        let wanted = self.written.plus(DiskAmount::file(bytes));
        if !wanted.fits_in(self.quota) {
            return Err(FileError::NoRoom(wanted));
        }
        Ok(())
    }

    /// Opens the directory of `path`, creating it if it is missing, and returns it with the file's
    /// name.
    fn create_parent<'a>(&mut self, path: &'a Path) -> Result<(Dir, &'a OsStr), FileError> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(FileError::Refused(
                "the path is empty; give the file's name".to_owned(),
            ));
        };
        Ok((self.create_directories(parent)?, name))
    }

    /// Opens a directory, and creates it and its parents if they are missing.
    ///
    /// This follows no link, which [`link_stays_inside`] relies on.
    fn create_directories(&mut self, path: &Path) -> Result<Dir, FileError> {
        let mut directory = self
            .root
            .try_clone()
            .map_err(|error| io_file_error("enter", path, error))?;
        let mut prefix = PathBuf::new();
        for name in path {
            prefix.push(name);
            match directory.symlink_metadata(name) {
                Ok(metadata) if metadata.is_dir() => {}
                Ok(_) => {
                    return Err(refused(
                        &prefix,
                        "already exists and is not a folder; move it, or choose another place",
                    ));
                }
                Err(_) => {
                    self.check_quota(0)?;
                    directory
                        .create_dir(name)
                        .map_err(|error| io_file_error("make the folder", &prefix, error))?;
                    self.written.files += 1;
                }
            }
            directory = directory
                .open_dir(name)
                .map_err(|error| io_file_error("enter", &prefix, error))?;
        }
        Ok(directory)
    }

    /// Gives a complete file or link its final name, and counts it against the quota.
    fn persist(
        &mut self,
        temporary: &TemporaryName,
        name: &OsStr,
        path: &Path,
        bytes: u64,
    ) -> Result<(), FileError> {
        self.check_quota(bytes)?;

        let parent = temporary.parent;
        let temporary_name = OsStr::new(&temporary.name);
        let rename = |from: &OsStr, to: &OsStr| {
            parent
                .rename(from, parent, to)
                .map_err(|error| io_file_error("write", path, error))
        };
        match parent.symlink_metadata(name) {
            Ok(existing) if existing.is_dir() => {
                return Err(refused(
                    path,
                    "is a folder already; move it, or choose another place",
                ));
            }
            Ok(_) if self.on_conflict == OnConflict::Backup => {
                if !are_identical(parent, temporary_name, name).unwrap_or(false) {
                    let backup = unused_backup_name(parent, name);
                    rename(name, &backup)?;
                    self.backups.push(path.with_file_name(backup));
                    rename(temporary_name, name)?;
                }
            }
            _ => rename(temporary_name, name)?,
        }

        self.written = self.written.plus(DiskAmount::file(bytes));
        Ok(())
    }
}

/// The name of a file that is still being written. Dropping it deletes the file, unless that has
/// been renamed.
struct TemporaryName<'a> {
    parent: &'a Dir,
    name: String,
}

impl<'a> TemporaryName<'a> {
    fn new(parent: &'a Dir) -> Self {
        let name = format!(".turno-part-{}", crate::random_hex::<6>());
        Self { parent, name }
    }
}

impl Drop for TemporaryName<'_> {
    fn drop(&mut self) {
        _ = self.parent.remove_file(&self.name);
    }
}

/// A reader with a limit that can be changed while the tar crate owns it.
///
/// The end of the stream is an error, since an archive has an end marker before that.
struct LimitedReader<'a, R> {
    inner: R,
    remaining: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.remaining.get();
        let count = self.inner.by_ref().take(remaining).read(buffer)?;
        match count {
            0 if buffer.is_empty() => Ok(0),
            0 if remaining == 0 => Err(io::Error::other("a header is too long")),
            0 => Err(io::Error::other("it is cut short")),
            _ => {
                self.remaining.set(remaining - count as u64);
                Ok(count)
            }
        }
    }
}

fn invalid_archive(error: io::Error) -> FileError {
    FileError::Refused(format!(
        "this is not a complete, uncompressed tar archive: {error}"
    ))
}

fn modification_time(header: &Header) -> Option<SystemTime> {
    let seconds = header.mtime().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

/// Fails unless only a limited number of zeros follows the archive's end marker.
fn check_trailer(reader: impl Read) -> Result<(), FileError> {
    let mut trailer = Vec::new();
    reader
        .take(TRAILER_BYTES_MAX)
        .read_to_end(&mut trailer)
        .map_err(invalid_archive)?;

    let is_too_long = trailer.len() >= TRAILER_BYTES_MAX as usize;
    if is_too_long || trailer.iter().any(|byte| *byte != 0) {
        return Err(invalid_archive(io::Error::other("more follows its end")));
    }
    Ok(())
}

/// Returns `NAME.~N~` with the lowest number that is free in the directory.
fn unused_backup_name(directory: &Dir, name: &OsStr) -> OsString {
    (1u64..)
        .map(|number| OsString::from_iter([name, format!(".~{number}~").as_ref()]))
        .find(|candidate| directory.symlink_metadata(candidate).is_err())
        .expect("no directory has every number")
}

/// Returns whether two entries are files with the same content, or links with the same target.
fn are_identical(directory: &Dir, new: &OsStr, old: &OsStr) -> io::Result<bool> {
    let new_metadata = directory.symlink_metadata(new)?;
    let old_metadata = directory.symlink_metadata(old)?;
    if new_metadata.file_type() != old_metadata.file_type()
        || new_metadata.len() != old_metadata.len()
    {
        return Ok(false);
    }
    if new_metadata.is_symlink() {
        return Ok(directory.read_link_contents(new)? == directory.read_link_contents(old)?);
    }

    let mut new_file = BufReader::with_capacity(CHUNK_BYTES_MAX, directory.open(new)?);
    let mut old_file = directory.open(old)?;
    let mut buffer = vec![0; CHUNK_BYTES_MAX];
    loop {
        let chunk = new_file.fill_buf()?;
        let count = chunk.len();
        if count == 0 {
            return Ok(true);
        }
        old_file.read_exact(&mut buffer[..count])?;
        if *chunk != buffer[..count] {
            return Ok(false);
        }
        new_file.consume(count);
    }
}
