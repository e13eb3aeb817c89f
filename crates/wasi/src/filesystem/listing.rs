//! Lists directories for WASI preview 1.
//!
//! A guest reads a directory in pieces, and names the position of each with a *cookie*. Here that is
//! the index of an entry. The directory is read once, at cookie 0. So a listing takes linear time,
//! and a guest that removes files as it goes still sees every one.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use libc::dirent64;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};
use turno_sys::path_guard::FileId;
use wasmtime_wasi::p1::types::{Fd, Filetype};

use super::stat;

/// How many entries are kept for a guest's other descriptors while it lists one directory.
const KEPT_ENTRIES_MAX: usize = 1 << 20;
/// How much the kernel returns at a time.
const BATCH_BYTES: usize = 32 * 1024;

/// The latest listing of each of a guest's descriptors.
#[derive(Default)]
pub struct Listings(HashMap<u32, Listing>);

impl Listings {
    /// Returns the listing in which `cookie` is a position. `directory` is what `fd` refers to.
    pub fn get(&mut self, fd: Fd, directory: &File, cookie: u64) -> io::Result<&Listing> {
        let fd = u32::from(fd);
        let id = FileId::of(&directory.metadata()?);
        let is_known = self.0.get(&fd).is_some_and(|kept| kept.directory == id);
        if cookie == 0 || !is_known {
            self.0.remove(&fd);
            self.make_room();
            self.0.insert(fd, Listing::read(directory)?);
        }
        Ok(&self.0[&fd])
    }

    /// Forgets the largest listings until the rest are within the limit. A directory whose listing
    /// is still in use is then read again.
    fn make_room(&mut self) {
        let size = |listing: &Listing| listing.entries.len();
        while self.0.values().map(size).sum::<usize>() > KEPT_ENTRIES_MAX {
            let largest = self.0.values().map(size).max();
            self.0.retain(|_, listing| Some(size(listing)) != largest);
        }
    }
}

/// The entries that a directory had when it was read, starting with `.` and `..`.
pub struct Listing {
    directory: FileId,
    entries: Vec<Entry>,
}

struct Entry {
    name: Box<[u8]>,
    /// The inode number that the guest sees.
    inode: u64,
    file_type: Filetype,
}

impl Listing {
    fn read(directory: &File) -> io::Result<Self> {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let directory = File::from(openat(directory, ".", flags, Mode::empty())?);
        let metadata = directory.metadata()?;

        // The parent may be outside the guest's directories, so `..` gets the inode number of `.`.
        let mut entries = Vec::from([".", ".."].map(|name| Entry {
            name: name.as_bytes().into(),
            inode: stat::inode_number(metadata.dev(), metadata.ino()),
            file_type: Filetype::Directory,
        }));
        let mut buffer = vec![0; BATCH_BYTES];
        loop {
            let mut batch = read_batch(&directory, &mut buffer)?;
            if batch.is_empty() {
                break;
            }
            while !batch.is_empty() {
                let record = KernelRecord::take(&mut batch)?;
                if record.name != c"." && record.name != c".." {
                    entries.push(Entry {
                        name: record.name.to_bytes().into(),
                        inode: stat::inode_number(metadata.dev(), record.inode),
                        file_type: record.file_type(&directory),
                    });
                }
            }
        }
        Ok(Self {
            directory: FileId::of(&metadata),
            entries,
        })
    }

    /// Returns the entries from `cookie` on as WASI's `dirent` records, each followed by its name.
    /// The last one is cut off at `capacity` bytes.
    pub fn encode(&self, cookie: u64, capacity: usize) -> Vec<u8> {
        let first = usize::try_from(cookie).unwrap_or(usize::MAX);
        let mut bytes = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().skip(first) {
            if bytes.len() >= capacity {
                break;
            }
            let next_cookie = index as u64 + 1;
            bytes.extend(next_cookie.to_le_bytes());
            bytes.extend(entry.inode.to_le_bytes());
            bytes.extend((entry.name.len() as u32).to_le_bytes());
            // The type is one byte, followed by padding.
            bytes.extend((entry.file_type as u32).to_le_bytes());
            bytes.extend(&entry.name);
        }
        bytes.truncate(capacity);
        bytes
    }
}

/// Reads the directory's next records into the buffer, and returns them.
///
/// The standard library lists only a path, and the sandbox has no path for a descriptor.
fn read_batch<'a>(directory: &File, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let fd = directory.as_raw_fd();
    // SAFETY: the kernel writes at most `buffer.len()` bytes to the buffer.
    let result =
        unsafe { libc::syscall(libc::SYS_getdents64, fd, buffer.as_mut_ptr(), buffer.len()) };
    match Errno::result(result) {
        Ok(length) => Ok(&buffer[..length as usize]),
        // The directory has been removed. POSIX has it read as an empty one.
        Err(Errno::ENOENT) => Ok(&[]),
        Err(errno) => Err(errno.into()),
    }
}

/// One entry as `getdents64` returns it.
struct KernelRecord<'a> {
    inode: u64,
    /// One of the `DT_` constants.
    kind: u8,
    name: &'a CStr,
}

impl<'a> KernelRecord<'a> {
    /// Removes the first record from a batch, and returns it.
    fn take(batch: &mut &'a [u8]) -> io::Result<Self> {
        let mut parse = || {
            let length = batch.get(offset_of!(dirent64, d_reclen)..)?.first_chunk()?;
            let record = batch.split_off(..usize::from(u16::from_ne_bytes(*length)))?;
            let name = record.get(offset_of!(dirent64, d_name)..)?;
            Some(Self {
                inode: u64::from_ne_bytes(*record.first_chunk()?),
                kind: record[offset_of!(dirent64, d_type)],
                name: CStr::from_bytes_until_nul(name).ok()?,
            })
        };
        parse().ok_or(Errno::EIO.into())
    }

    fn file_type(&self, directory: &File) -> Filetype {
        if self.kind != libc::DT_UNKNOWN {
            // A `DT_` constant is the type bits of a mode, shifted down.
            return stat::file_type(u32::from(self.kind) << 12);
        }
        // Some filesystems keep no types in their directories.
        match fstatat(directory, self.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Ok(found) => stat::file_type(found.st_mode),
            Err(_) => Filetype::Unknown,
        }
    }
}
