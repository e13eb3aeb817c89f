//! The helper that reads an image as the job's user, from a registry or an archive.
//!
//! It has no time limits of its own. The worker watches it, and kills it if it is too slow.

mod archive;
mod challenge;
mod credentials;
mod error;
mod listener;
mod manifest;
mod registry;

use std::fs::File;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use turno_model::environment::Environment;
use turno_model::image::{ImageDigest, ImageName};
use turno_sys::fd_channel::FdChannel;

use self::archive::Archive;
use self::credentials::CredentialFiles;
use self::error::FetchError;
pub use self::manifest::{Description, Layer};
use self::registry::Registry;
use crate::helper::answer;

/// The first request. It is answered with a text that changes whenever the archive does, or with
/// `None` for a registry.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub name: String,
    /// The job's variables that say where its user's credentials are.
    pub variables: Environment,
}

/// A later request.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Finds the files in an archive. It comes with an empty file, into which a compressed archive
    /// is decompressed.
    ListArchive,
    /// Asks for the digest that the name has now.
    Resolve,
    /// Asks for the [`Description`] of the image with this digest.
    Describe(ImageDigest),
    /// Asks for a text that identifies the registry's server, if anything does.
    Origin,
    /// Asks whether the registry would give this layer to the user.
    IsOffered(Layer),
    /// Writes a layer to the file that comes with the request. The layer is not verified.
    Copy(Layer),
}

/// Answers the worker's requests until it closes the channel.
pub fn serve(mut channel: FdChannel, home: &Path) -> io::Result<()> {
    let Open { name, variables } = channel.receive()?;
    match name.parse().map_err(io::Error::other)? {
        ImageName::Registry(reference) => {
            let files = CredentialFiles::locate(&variables, home);
            let registry = Registry::new(reference, files)?;
            answer(&channel, Ok::<_, FetchError>(None::<String>))?;
            serve_registry(channel, registry)
        }
        ImageName::Archive(path) => match Archive::open(&path) {
            Ok(archive) => {
                answer(&channel, archive.stamp().map(Some))?;
                serve_archive(channel, archive)
            }
            Err(error) => answer(&channel, Err::<(), _>(error)),
        },
    }
}

fn serve_registry(mut channel: FdChannel, mut registry: Registry) -> io::Result<()> {
    loop {
        match channel.receive()? {
            Request::Resolve => answer(&channel, registry.resolve())?,
            Request::Describe(digest) => {
                answer(&channel, manifest::describe(&mut registry, digest))?
            }
            Request::Origin => answer(&channel, Ok::<_, FetchError>(registry.origin()))?,
            Request::IsOffered(layer) => answer(&channel, registry.offers(layer))?,
            Request::Copy(layer) => {
                let output = File::from(channel.take_file()?);
                answer(&channel, registry.copy(layer, output))?
            }
            Request::ListArchive => return Err(io::ErrorKind::InvalidInput.into()),
        }
    }
}

fn serve_archive(mut channel: FdChannel, mut archive: Archive) -> io::Result<()> {
    loop {
        match channel.receive()? {
            Request::ListArchive => {
                let scratch = File::from(channel.take_file()?);
                answer(&channel, archive.list(scratch))?
            }
            Request::Resolve => answer(&channel, archive.resolve())?,
            Request::Describe(digest) => answer(&channel, archive.describe(digest))?,
            // Anyone can write an archive, so it vouches for nothing.
            Request::Origin => answer(&channel, Ok::<_, FetchError>(None::<String>))?,
            Request::IsOffered(_) => answer(&channel, Ok::<_, FetchError>(false))?,
            Request::Copy(layer) => {
                let output = File::from(channel.take_file()?);
                answer(&channel, archive.copy(layer, output))?
            }
        }
    }
}
