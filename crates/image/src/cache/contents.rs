//! The layers and images that the cache has: adding, finding and evicting them.
//!
//! A layer stays for as long as an image or a pull has it. The files of an image are hard links to
//! those of its layers, so each is counted once.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use turno_model::ids::Uid;
use turno_model::image::ImageDigest;

use super::records::{self, Grant, ImageRecord, LayerRecord};
use super::staging::{StagedDirectory, Staging};
use crate::sha256;

/// The directory with a layer's files, inside the layer's own.
pub const LAYER_FILES: &str = "files";
/// The directory with an image's files, inside the image's own.
pub const IMAGE_ROOT: &str = "root";
/// The file that the users of an image lock. Its mtime is the image's last use.
const IMAGE_LOCK: &str = "lock";
/// How many grants an image keeps. A user whose grant is dropped must ask the registry again.
const GRANTS_MAX: usize = 1000;
/// The size of the environments in an image's grants.
const GRANTS_BYTES_MAX: usize = 4 << 20;

/// An unpacked image. The cache keeps it for as long as this exists.
#[derive(Debug)]
pub struct CachedImage {
    pub root: PathBuf,
    /// The cache also keeps the image while another process has a shared lock on this file.
    pub lock_file: PathBuf,
    /// The image's variables, each as `NAME=VALUE`.
    pub environment: Vec<String>,
    lock: File,
}

impl Drop for CachedImage {
    /// Counts the end of a job as a use of its image, as its start is.
    fn drop(&mut self) {
        _ = self.lock.set_modified(SystemTime::now());
    }
}

/// The records of all that the cache has.
pub struct Contents {
    directory: PathBuf,
    staging: Staging,
    layers: HashMap<ImageDigest, LayerRecord>,
    /// The images by their [`key`]s.
    images: HashMap<ImageDigest, ImageRecord>,
    /// How many pulls need each layer.
    claims: HashMap<ImageDigest, usize>,
}

/// Returns the name of the image with these layers. Images that differ only in their configuration
/// share their files.
fn key(layers: &[ImageDigest]) -> ImageDigest {
    let bytes: Vec<u8> = layers.iter().flat_map(|layer| layer.0).collect();
    sha256::of_bytes(&bytes)
}

impl Contents {
    /// Reads the records, and removes the layers of the pulls that an earlier worker did not finish.
    pub fn load(directory: &Path, staging: Staging) -> io::Result<Self> {
        let mut contents = Self {
            directory: directory.to_owned(),
            layers: records::read_all(&directory.join("layers"), &staging)?,
            images: records::read_all(&directory.join("images"), &staging)?,
            staging,
            claims: HashMap::new(),
        };
        contents.remove_unused_layers();
        Ok(contents)
    }

    /// Returns the space that all layers and images take.
    pub fn bytes(&self) -> u64 {
        let layers: u64 = self.layers.values().map(|layer| layer.bytes).sum();
        let images: u64 = self.images.values().map(|image| image.bytes).sum();
        layers + images
    }

    pub fn layer(&self, digest: ImageDigest) -> Option<&LayerRecord> {
        self.layers.get(&digest)
    }

    /// Opens the directory with a layer's files.
    pub fn open_layer(&self, digest: ImageDigest) -> io::Result<File> {
        File::open(self.layer_path(digest).join(LAYER_FILES))
    }

    /// Keeps a layer, which need not be in the cache yet, until [`Self::release`] is called.
    pub fn claim(&mut self, layer: ImageDigest) {
        *self.claims.entry(layer).or_default() += 1;
    }

    /// Ends one claim on each of the layers.
    pub fn release(&mut self, layers: &[ImageDigest]) {
        for layer in layers {
            self.claims.entry(*layer).and_modify(|count| *count -= 1);
        }
        self.claims.retain(|_, count| *count > 0);
        self.remove_unused_layers();
    }

    /// Moves an unpacked layer into the cache, unless another pull has been quicker.
    pub fn add_layer(
        &mut self,
        digest: ImageDigest,
        staged: StagedDirectory,
        bytes: u64,
    ) -> io::Result<()> {
        if !self.layers.contains_key(&digest) {
            fs::rename(&staged.path, self.layer_path(digest))?;
            let record = LayerRecord {
                bytes,
                ..LayerRecord::default()
            };
            self.layers.insert(digest, record);
        }
        Ok(())
    }

    /// Records that a user may use a layer, and the registry that has just delivered it, if any.
    pub fn allow_layer(
        &mut self,
        digest: ImageDigest,
        user: Uid,
        origin: Option<&str>,
    ) -> io::Result<()> {
        let path = self.layer_path(digest);
        let record = self
            .layers
            .get_mut(&digest)
            .ok_or(io::ErrorKind::NotFound)?;
        record.users.insert(user);
        record.origins.extend(origin.map(str::to_owned));
        records::write(&path, record)
    }

    pub fn has_image(&self, layers: &[ImageDigest]) -> bool {
        self.images.contains_key(&key(layers))
    }

    /// Moves a merged image into the cache, unless another pull has been quicker.
    pub fn add_image(
        &mut self,
        layers: &[ImageDigest],
        staged: StagedDirectory,
        bytes: u64,
    ) -> io::Result<()> {
        if !self.has_image(layers) {
            File::create(staged.path.join(IMAGE_LOCK))?;
            fs::rename(&staged.path, self.image_path(key(layers)))?;
            let record = ImageRecord {
                layers: layers.to_vec(),
                bytes,
                grants: Vec::new(),
            };
            self.images.insert(key(layers), record);
        }
        Ok(())
    }

    /// Records that a grant leads to the image with these layers, and returns that image if the
    /// cache has it.
    pub fn grant_image(
        &mut self,
        layers: &[ImageDigest],
        grant: &Grant,
        environment: &[String],
    ) -> io::Result<Option<CachedImage>> {
        let path = self.image_path(key(layers));
        let Some(record) = self.images.get_mut(&key(layers)) else {
            return Ok(None);
        };
        let bytes_of = |grants: &[(Grant, Vec<String>)]| -> usize {
            let variables = grants.iter().flat_map(|(_, environment)| environment);
            variables.map(String::len).sum()
        };
        record.grants.push((grant.clone(), environment.to_vec()));
        while record.grants.len() > GRANTS_MAX || bytes_of(&record.grants) > GRANTS_BYTES_MAX {
            record.grants.remove(0);
        }
        records::write(&path, record)?;
        self.find_image(grant)
    }

    /// Returns the image that a user has had before, and counts that as its last use.
    pub fn find_image(&mut self, wanted: &Grant) -> io::Result<Option<CachedImage>> {
        let found = self.images.iter().find_map(|(key, image)| {
            let (_, environment) = image.grants.iter().find(|(grant, _)| grant == wanted)?;
            Some((*key, environment.clone()))
        });
        let Some((key, environment)) = found else {
            return Ok(None);
        };

        let path = self.image_path(key);
        let lock_file = path.join(IMAGE_LOCK);
        let lock = File::open(&lock_file)?;
        lock.lock_shared()?;
        lock.set_modified(SystemTime::now())?;
        Ok(Some(CachedImage {
            root: path.join(IMAGE_ROOT),
            lock_file,
            environment,
            lock,
        }))
    }

    /// Evicts the least recently used image that is not in use, and returns whether there was one.
    pub fn evict_one(&mut self) -> bool {
        let lock_path = |key| self.image_path(key).join(IMAGE_LOCK);
        let last_use = |key| fs::metadata(lock_path(key))?.modified();
        let mut keys: Vec<_> = self.images.keys().copied().collect();
        keys.sort_by_cached_key(|key| last_use(*key).ok());

        let unused = keys.into_iter().find_map(|key| {
            let lock = File::open(lock_path(key)).ok()?;
            lock.try_lock().ok()?;
            Some((key, lock))
        });
        let Some((key, _lock)) = unused else {
            return false;
        };
        self.images.remove(&key);
        self.staging.discard(&self.image_path(key));
        self.remove_unused_layers();
        true
    }

    fn remove_unused_layers(&mut self) {
        let in_images = self.images.values().flat_map(|image| &image.layers);
        let needed: HashSet<_> = in_images.chain(self.claims.keys()).collect();
        let unused: Vec<_> = self
            .layers
            .extract_if(|digest, _| !needed.contains(digest))
            .collect();
        for (digest, _) in unused {
            self.staging.discard(&self.layer_path(digest));
        }
    }

    fn layer_path(&self, digest: ImageDigest) -> PathBuf {
        self.directory.join("layers").join(digest.hex())
    }

    fn image_path(&self, key: ImageDigest) -> PathBuf {
        self.directory.join("images").join(key.hex())
    }
}
