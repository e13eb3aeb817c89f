//! Tests of whole pulls, by subject. The helpers are threads here.

mod archives;
mod cache;
mod layers;
mod privacy;
mod registries;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;
use turno_model::environment::Environment;
use turno_model::ids::Uid;
use turno_model::text::error_chain;
use turno_sys::identity::UnixIdentity;
use turno_testing::images::{Image, Layer, Reply, Server, digest_of};

use crate::{Cache, CachedImage, Helpers, Pull};

const ANN: Uid = Uid(1001);
const BOB: Uid = Uid(1002);

/// A cache in a temporary directory, with a home for each user beside it.
struct Node {
    directory: tempfile::TempDir,
    cache: Arc<Cache>,
}

impl Node {
    fn new() -> Self {
        Self::open(tempfile::tempdir().unwrap())
    }

    fn open(directory: tempfile::TempDir) -> Self {
        let cache = Cache::open(directory.path().join("cache"), 1 << 30, Helpers::Threads);
        Self {
            directory,
            cache: Arc::new(cache.unwrap()),
        }
    }

    fn restart(self) -> Self {
        Self::open(self.directory)
    }

    /// Writes a file beside the cache, and returns its path.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// Gives a user the login `ann:pw` for a registry.
    fn log_in(&self, user: Uid, registry: &Server) {
        let entry = format!("machine {} login ann password pw", registry.host);
        self.write(&format!("{user}/.config/enroot/.credentials"), entry);
    }

    fn begin(&self, user: Uid, name: &str) -> Pull {
        let mut owner = UnixIdentity::nobody();
        owner.user.uid = user;
        owner.home = self.directory.path().join(user.to_string());
        let name = name.parse().unwrap();
        Pull::new(self.cache.clone(), name, owner, Environment::default())
    }

    async fn pull(&self, user: Uid, name: &str) -> Result<CachedImage, String> {
        complete(self.begin(user, name)).await
    }

    /// Pulls an image from an archive, as Ann.
    async fn unpack(&self, image: &Image) -> Result<CachedImage, String> {
        let path = self.write(&format!("{}.tar", image.digest()), image.archive());
        self.pull(ANN, &path).await
    }

    /// Returns the layers, images and unfinished parts in the cache.
    fn entries(&self) -> Vec<PathBuf> {
        let cache = self.directory.path().join("cache");
        let parts = ["layers", "images", "staging"].into_iter();
        let entries = parts.flat_map(|part| fs::read_dir(cache.join(part)).unwrap());
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Asserts that a pull has failed for this cause, and has left the cache empty.
    #[track_caller]
    fn assert_refused(&self, result: Result<CachedImage, String>, cause: &str) {
        let error = result.expect_err(cause);
        assert!(error.contains(cause), "{error}");
        assert_eq!(self.entries(), [] as [&Path; 0], "{error}");
    }
}

async fn complete(mut pull: Pull) -> Result<CachedImage, String> {
    let digest = pull.resolve().await.map_err(|error| error_chain(&error))?;
    let fetched = pull.fetch(digest, &watch::Sender::default()).await;
    fetched.map_err(|error| error_chain(&error))
}

/// Returns an image with one layer, which has the file `text`.
fn text_image(text: &str) -> Image {
    Image::new([Layer::new().file("text", text)])
}

fn text_of(image: &CachedImage) -> String {
    fs::read_to_string(image.root.join("text")).unwrap()
}

/// Starts a registry that has only this image.
fn serve(image: &Image) -> Server {
    let image = image.clone();
    Server::start(move |request| image.answer(request))
}

fn name_at(registry: &Server) -> String {
    format!("{}/lab/tool", registry.host)
}

/// The header for the login that [`Node::log_in`] gives.
const BASIC_LOGIN: &str = "Basic YW5uOnB3";
