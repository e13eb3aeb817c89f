//! The helper that verifies and unpacks layers, and merges them into an image's directory.
//!
//! No path from a layer reaches the filesystem unchecked. Unpacking stores each file under a
//! number, and lists the entries. Merging applies those lists to a tree in memory, and then writes
//! that tree, with hard links to the numbered files.

mod error;
mod layer;
mod listing;
mod setuid;
mod tree;
mod write;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};
use turno_model::image::ImageDigest;
use turno_sys::fd_channel::FdChannel;

use self::error::UnpackError;
use self::tree::Tree;
use crate::helper::answer;

/// A request to the unpacker.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Checks that the file that comes with the request has this digest.
    Verify(ImageDigest),
    /// Unpacks the first file that comes with the request into the second, an empty directory. The
    /// answer is the space that the layer takes.
    Unpack { bytes_max: u64 },
    /// Applies the unpacked layer that comes with the request to the image.
    Apply,
    /// Writes the image into the empty directory that comes with the request. The answer is the
    /// space that it takes, apart from its layers.
    Write,
}

/// Answers the worker's requests until it closes the channel.
pub fn serve(mut channel: FdChannel) -> io::Result<()> {
    let mut tree = Tree::default();
    let mut layers: Vec<OwnedFd> = Vec::new();
    loop {
        let request = channel.receive()?;
        let file = channel.take_file()?;
        match request {
            Request::Verify(digest) => answer(&channel, layer::verify(&File::from(file), digest))?,
            Request::Unpack { bytes_max } => {
                let directory = channel.take_file()?;
                let unpacked = layer::unpack(&File::from(file), &directory, bytes_max);
                answer(&channel, unpacked)?
            }
            Request::Apply => {
                let applied = apply(&mut tree, &file);
                layers.push(file);
                answer(&channel, applied)?
            }
            Request::Write => answer(&channel, write::write_tree(&tree, &layers, &file))?,
        }
    }
}

fn apply(tree: &mut Tree, layer: &OwnedFd) -> Result<(), UnpackError> {
    tree.begin_layer();
    let mut listing = listing::Reader::open(layer)?;
    while let Some(entry) = listing.next_entry()? {
        tree.apply(entry)?;
    }
    Ok(())
}
