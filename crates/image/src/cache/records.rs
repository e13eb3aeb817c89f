//! What the cache stores about each layer and image, beside its files.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use turno_model::ids::Uid;
use turno_model::image::ImageDigest;

use super::staging::Staging;

const RECORD: &str = "record.json";
const NEW_RECORD: &str = "record.new";

/// A layer's size, and who may use it.
#[derive(Default, Serialize, Deserialize)]
pub struct LayerRecord {
    pub bytes: u64,
    /// The users who have had the layer.
    pub users: BTreeSet<Uid>,
    /// The registries that have delivered its content, and so can vouch for other users.
    pub origins: BTreeSet<String>,
}

/// A merged list of layers, and who may use it.
#[derive(Serialize, Deserialize)]
pub struct ImageRecord {
    pub layers: Vec<ImageDigest>,
    /// The space that it takes beside its layers.
    pub bytes: u64,
    /// Each pull that has led to these layers, with its image's environment. The oldest is first.
    pub grants: Vec<(Grant, Vec<String>)>,
}

/// The proof that a user has had an image, who can then run it again without its source.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    pub user: Uid,
    /// `None` for an archive. A policy's limit on registries could be evaded if this were left out.
    pub registry: Option<String>,
    pub digest: ImageDigest,
}

/// Writes the record of a layer's or an image's directory.
///
/// This does not wait for the disk, which a pull keeps busy. A record that a power cut damages only
/// costs another pull.
pub fn write(directory: &Path, record: &impl Serialize) -> io::Result<()> {
    let new = directory.join(NEW_RECORD);
    fs::write(&new, serde_json::to_vec(record)?)?;
    fs::rename(new, directory.join(RECORD))
}

/// Reads the records of all directories in `parent`, which are named by their digests.
///
/// A directory with a damaged record is discarded, since a pull can make it again.
pub fn read_all<Record: DeserializeOwned>(
    parent: &Path,
    staging: &Staging,
) -> io::Result<HashMap<ImageDigest, Record>> {
    fs::create_dir_all(parent)?;
    let mut records = HashMap::new();
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        let digest = format!("sha256:{}", entry.file_name().display()).parse();
        let json = match fs::read(entry.path().join(RECORD)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            json => json?,
        };
        if let Ok(digest) = digest
            && let Ok(record) = serde_json::from_slice(&json)
        {
            records.insert(digest, record);
        } else {
            tracing::warn!("{} is damaged, and is removed", entry.path().display());
            staging.discard(&entry.path());
        }
    }
    Ok(records)
}
