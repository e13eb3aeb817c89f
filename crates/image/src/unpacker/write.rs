//! Writes an image's tree to the disk.
//!
//! Each call creates one new name in an open directory, so no symbolic link is ever followed.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, UtimensatFlags, fchmod, futimens, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{linkat, mkfifoat, symlinkat, syncfs};

use super::error::UnpackError;
use super::listing;
use super::tree::{Content, Directory, Leaf, StoredFile, Tree};
use crate::limits::BLOCK_BYTES;

const DIRECTORY_MODE: Mode = Mode::from_bits_truncate(0o777);
const FIFO_MODE: Mode = Mode::from_bits_truncate(0o666);

/// Writes the tree into an empty directory, and returns the space that it takes beside its layers.
pub fn write_tree(tree: &Tree, layers: &[OwnedFd], root: &OwnedFd) -> Result<u64, UnpackError> {
    let mut writer = Writer {
        layers,
        copies: HashMap::new(),
        bytes: 0,
    };
    writer.write_directory(&tree.root, root)?;
    // An image that is in the cache must be complete after a power cut too.
    syncfs(root)?;
    Ok(writer.bytes)
}

struct Writer<'a> {
    layers: &'a [OwnedFd],
    /// The directory and the name of the copy of each file that can have no more hard links.
    copies: HashMap<StoredFile, (OwnedFd, Vec<u8>)>,
    bytes: u64,
}

impl Writer<'_> {
    fn write_directory(&mut self, directory: &Directory, open: &OwnedFd) -> io::Result<()> {
        self.bytes += BLOCK_BYTES;
        for (name, node) in &directory.children {
            let name = name.as_slice();
            self.bytes += name.len() as u64;
            match &node.content {
                Content::Directory(inner) => {
                    mkdirat(open, name, DIRECTORY_MODE)?;
                    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
                    self.write_directory(inner, &openat(open, name, flags, Mode::empty())?)?;
                }
                Content::Leaf(Leaf::File(file)) => self.link_file(*file, open, name)?,
                Content::Leaf(Leaf::Symlink { target, modified_s }) => {
                    self.bytes += target.len() as u64;
                    symlinkat(target.os_str(), open, name)?;
                    let time = TimeSpec::new(*modified_s, 0);
                    utimensat(open, name, &time, &time, UtimensatFlags::NoFollowSymlink)?;
                }
                Content::Leaf(Leaf::Fifo) => mkfifoat(open, name, FIFO_MODE)?,
            }
        }

        fchmod(open, DIRECTORY_MODE)?;
        let time = TimeSpec::new(directory.modified_s, 0);
        Ok(futimens(open, &time, &time)?)
    }

    /// Gives a layer's file a name in the image.
    ///
    /// A filesystem limits the links to a file. One image that uses them all must not break the
    /// others with the same layer, so the file is then copied.
    fn link_file(&mut self, file: StoredFile, directory: &OwnedFd, name: &[u8]) -> io::Result<()> {
        let layer = &self.layers[file.layer_index];
        let number = file.number.to_string();
        let (source_directory, source_name) = match self.copies.get(&file) {
            Some((directory, name)) => (directory, name.as_slice()),
            None => (layer, number.as_bytes()),
        };
        match linkat(
            source_directory,
            source_name,
            directory,
            name,
            AtFlags::empty(),
        ) {
            Err(Errno::EMLINK) => {}
            result => return Ok(result?),
        }

        let mut original = listing::open_file(layer, &number)?;
        let metadata = original.metadata()?;
        let mut copy = listing::create_file(directory, name)?;
        self.bytes += io::copy(&mut original, &mut copy)?;
        copy.set_permissions(metadata.permissions())?;
        copy.set_modified(metadata.modified()?)?;
        self.copies
            .insert(file, (directory.try_clone()?, name.to_vec()));
        Ok(())
    }
}
