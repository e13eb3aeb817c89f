//! The directory of an unpacked layer: a list of its entries, and its files under their numbers.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};
use turno_model::bytes::ByteString;
use turno_sys::frame::{self, Decoder};

/// The file with the entries. Each is a frame, and a last frame marks the end.
const LISTING: &str = "listing";

/// A change that a layer makes to the layers below it.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The path from the image's root. It has no empty part, no `.` and no `..`.
    pub path: ByteString,
    pub kind: EntryKind,
    pub modified_s: i64,
}

#[derive(Serialize, Deserialize)]
pub enum EntryKind {
    Directory,
    /// A regular file, with its number in the layer's directory.
    File(u32),
    Symlink(ByteString),
    /// Another name for the file at this path, which has the same form as the entry's.
    HardLink(ByteString),
    Fifo,
    /// Removes what the lower layers have at the path.
    Whiteout,
    /// Removes what the lower layers have inside the directory at the path.
    Opaque,
}

impl Entry {
    /// Returns the size of the entry's path and its link's target.
    pub fn names_bytes(&self) -> u64 {
        let target_bytes = match &self.kind {
            EntryKind::Symlink(target) | EntryKind::HardLink(target) => target.len(),
            _ => 0,
        };
        (self.path.len() + target_bytes) as u64
    }
}

/// Creates a file that must not exist yet, for its owner alone.
pub fn create_file(directory: &OwnedFd, name: &[u8]) -> io::Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    Ok(openat(directory, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
}

/// Opens a file for reading.
pub fn open_file(directory: &OwnedFd, name: &str) -> io::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    Ok(openat(directory, name, flags, Mode::empty())?.into())
}

/// Writes a layer's entries.
pub struct Writer(BufWriter<File>);

impl Writer {
    pub fn create(layer: &OwnedFd) -> io::Result<Self> {
        create_file(layer, LISTING.as_bytes()).map(|file| Self(BufWriter::new(file)))
    }

    pub fn push(&mut self, entry: &Entry) -> io::Result<()> {
        frame::send(&mut self.0, &Some(entry))
    }

    /// Ends the list, and returns its size.
    pub fn finish(mut self) -> io::Result<u64> {
        frame::send(&mut self.0, &None::<Entry>)?;
        self.0.flush()?;
        Ok(self.0.get_ref().metadata()?.len())
    }
}

/// Reads a layer's entries, in their order in its archive.
pub struct Reader {
    file: File,
    decoder: Decoder,
}

impl Reader {
    pub fn open(layer: &OwnedFd) -> io::Result<Self> {
        Ok(Self {
            file: open_file(layer, LISTING)?,
            decoder: Decoder::default(),
        })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        self.decoder.receive(&self.file)
    }
}
