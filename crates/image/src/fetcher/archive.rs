//! Reads an image from a tar file: an OCI archive, or what `docker save` wrote before version 25.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use nix::fcntl::OFlag;
use serde::Deserialize;
use turno_model::image::ImageDigest;

use super::error::FetchError;
use super::manifest::{self, Configuration, Description, Documents, Layer, Manifest};
use crate::compression::{self, Compression};
use crate::limits::DOCUMENT_BYTES_MAX;
use crate::sha256;

/// An image's archive has a few members for each layer.
const MEMBERS_MAX: usize = 10_000;
const OCI_INDEX: &str = "index.json";
const DOCKER_INDEX: &str = "manifest.json";

/// An open archive.
pub struct Archive {
    file: File,
    members: HashMap<PathBuf, Member>,
    /// The layers of an archive in Docker's format, which does not name them by their digests.
    docker_layers: HashMap<ImageDigest, Member>,
}

/// Where a member's content is in the uncompressed archive.
#[derive(Clone, Copy)]
struct Member {
    offset: u64,
    size: u64,
}

/// An entry of the index in Docker's format. Its values are the paths of members.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    config: PathBuf,
    layers: Vec<PathBuf>,
}

impl Archive {
    /// Opens the file, and reads none of it yet.
    pub fn open(path: &Path) -> Result<Self, FetchError> {
        let file = File::options()
            .read(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(path)
            .map_err(FetchError::Archive)?;
        if !file.metadata().map_err(FetchError::Archive)?.is_file() {
            return Err(FetchError::NotAnArchive);
        }
        Ok(Self {
            file,
            members: HashMap::new(),
            docker_layers: HashMap::new(),
        })
    }

    /// Returns a text that changes whenever the file does. No program can set a ctime back.
    pub fn stamp(&self) -> Result<String, FetchError> {
        let metadata = self.file.metadata().map_err(FetchError::Archive)?;
        Ok(format!(
            "{} {} {} {}.{}",
            metadata.dev(),
            metadata.ino(),
            metadata.size(),
            metadata.ctime(),
            metadata.ctime_nsec()
        ))
    }

    /// Finds the archive's members. A compressed archive is first decompressed into `scratch`.
    pub fn list(&mut self, mut scratch: File) -> Result<(), FetchError> {
        if Compression::of(&self.file).map_err(FetchError::Archive)? != Compression::None {
            compression::decompress(&self.file)
                .and_then(|mut content| io::copy(&mut content, &mut scratch))
                .map_err(FetchError::Archive)?;
            self.file = scratch;
        }
        // The library's errors quote the file, which need not be an archive at all.
        self.members = find_members(&self.file).map_err(|_| FetchError::NotAnArchive)?;
        Ok(())
    }

    /// Returns the digest of the archive's image: that of its manifest or index, or in Docker's
    /// format that of its configuration.
    pub fn resolve(&self) -> Result<ImageDigest, FetchError> {
        if !self.has(OCI_INDEX) {
            let image = self.docker_image()?;
            return Ok(sha256::of_bytes(&self.read(&image.config)?));
        }

        let index: Manifest = serde_json::from_slice(&self.read(OCI_INDEX.as_ref())?)?;
        let mut images = index.manifests.unwrap_or_default();
        if images.iter().any(|image| image.fits()) {
            images.retain(|image| image.fits());
        }
        // An image with several tags is listed once for each.
        let mut digests: Vec<_> = images.iter().map(|image| image.digest).collect();
        digests.sort();
        digests.dedup();
        match digests[..] {
            [digest] => Ok(digest),
            _ => Err(FetchError::SeveralImages(digests.len())),
        }
    }

    /// Describes the image with this digest.
    pub fn describe(&mut self, digest: ImageDigest) -> Result<Description, FetchError> {
        if self.has(OCI_INDEX) {
            return manifest::describe(self, digest);
        }

        let image = self.docker_image()?;
        let content = self.read(&image.config)?;
        if sha256::of_bytes(&content) != digest {
            return Err(FetchError::MissingInArchive(digest.to_string()));
        }
        let mut configuration: Configuration = serde_json::from_slice(&content)?;
        let rootfs = configuration.rootfs.take();
        let diff_ids = rootfs
            .and_then(|rootfs| rootfs.diff_ids)
            .unwrap_or_default();
        if diff_ids.len() != image.layers.len() {
            return Err(FetchError::NotAnImage);
        }

        let mut layers = Vec::new();
        for (path, diff_id) in image.layers.iter().zip(diff_ids) {
            let member = self.member(path)?;
            let digest = compressed_digest(path).unwrap_or(diff_id);
            self.docker_layers.insert(digest, member);
            layers.push(Layer {
                digest,
                size: member.size,
            });
        }
        configuration.describe(layers)
    }

    /// Writes a layer of the image that was last described to `output`.
    pub fn copy(&self, layer: Layer, mut output: File) -> Result<(), FetchError> {
        let member = match self.docker_layers.get(&layer.digest) {
            Some(member) => *member,
            None => self.member(&blob_path(layer.digest))?,
        };
        if member.size > layer.size {
            return Err(FetchError::WrongSize(layer.digest));
        }
        io::copy(&mut self.content(member)?, &mut output).map_err(FetchError::Archive)?;
        Ok(())
    }

    fn docker_image(&self) -> Result<DockerImage, FetchError> {
        if !self.has(DOCKER_INDEX) {
            return Err(FetchError::NotAnArchive);
        }
        let mut images: Vec<_> = serde_json::from_slice(&self.read(DOCKER_INDEX.as_ref())?)?;
        if images.len() != 1 {
            return Err(FetchError::SeveralImages(images.len()));
        }
        Ok(images.remove(0))
    }

    fn has(&self, name: &str) -> bool {
        self.members.contains_key(Path::new(name))
    }

    fn member(&self, path: &Path) -> Result<Member, FetchError> {
        let member = self.members.get(&normalize(path)).copied();
        member.ok_or_else(|| FetchError::MissingInArchive(path.display().to_string()))
    }

    fn content(&self, member: Member) -> Result<io::Take<&File>, FetchError> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(member.offset))
            .map_err(FetchError::Archive)?;
        Ok(file.take(member.size))
    }

    /// Reads a member that is a document.
    fn read(&self, path: &Path) -> Result<Vec<u8>, FetchError> {
        let member = self.member(path)?;
        if member.size > DOCUMENT_BYTES_MAX {
            return Err(FetchError::DocumentTooLarge);
        }
        let mut document = Vec::new();
        self.content(member)?
            .read_to_end(&mut document)
            .map_err(FetchError::Archive)?;
        Ok(document)
    }
}

impl Documents for Archive {
    fn manifest(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError> {
        self.read(&blob_path(digest))
    }

    fn configuration(&mut self, digest: ImageDigest) -> Result<Vec<u8>, FetchError> {
        self.read(&blob_path(digest))
    }
}

/// Reads only the archive's headers. `docker save` stores a repeated layer as a link to the first.
fn find_members(mut file: &File) -> io::Result<HashMap<PathBuf, Member>> {
    file.rewind()?;
    let mut members = HashMap::new();
    let mut links = Vec::new();
    for entry in tar::Archive::new(file)
        .entries_with_seek()?
        .take(MEMBERS_MAX)
    {
        let entry = entry?;
        let path = normalize(&entry.path()?);
        let kind = entry.header().entry_type();
        if kind.is_file() {
            let offset = entry.raw_file_position();
            let size = entry.size();
            members.insert(path, Member { offset, size });
        } else if let Some(target) = entry.link_name()? {
            let target = if kind.is_symlink() {
                normalize(&path.join("..").join(target))
            } else {
                normalize(&target)
            };
            links.push((path, target));
        }
    }

    for (path, target) in links {
        if let Some(&member) = members.get(&target) {
            members.insert(path, member);
        }
    }
    Ok(members)
}

/// Returns a member's path without `.`, `..` and a leading slash.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => _ = normal.pop(),
            _ => {}
        }
    }
    normal
}

fn blob_path(digest: ImageDigest) -> PathBuf {
    Path::new("blobs/sha256").join(digest.hex())
}

/// Returns the digest in the name of a compressed layer, which some tools write in Docker's format.
fn compressed_digest(path: &Path) -> Option<ImageDigest> {
    let hex = path.file_name()?.to_str()?.strip_suffix(".tar.gz")?;
    format!("sha256:{hex}").parse().ok()
}
