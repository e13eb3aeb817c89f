//! Caches compiled WASI modules, by content and engine.
//!
//! Compiled modules are native code that runners trust, so they are kept where only the worker can
//! write.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use turno_client::Client;
use turno_model::ids::{Digest, Uid};
use turno_model::text::error_chain;
use turno_sys::accounts;
use turno_sys::user_semaphore::PerUserSemaphore;

use super::compiler;
use super::compiler::{CompileError, CompileOptions};
use crate::machine::check_disk_space;

/// The path of a compiled module, or why there is none.
pub type CompileResult = Result<PathBuf, ModuleError>;

/// Why a module cannot run, in words for the job's owner. It is serialised as a plain string.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
pub struct ModuleError(String);

/// Why a module is not in the cache, and cannot be put there.
#[derive(Debug, thiserror::Error)]
enum CacheError {
    #[error(transparent)]
    Download(#[from] turno_client::Error),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error("cannot write to the node's module cache")]
    Write(#[from] io::Error),
}

type Compiling = BoxFuture<'static, CompileResult>;

const CACHE_BYTES_MAX: u64 = 8 << 30;
const COMPILES_AT_ONCE_MAX: usize = 4;
/// How many compilers one user may have. It is below the total, so that one user's slow modules
/// leave room for others.
const COMPILES_PER_USER_MAX: usize = 2;
/// How long a result is reused without checking the file. A failure is remembered too, for the rest
/// of an array.
const RESULT_LIFETIME: Duration = Duration::from_secs(10);
/// The mode that marks a file as written by the worker.
///
/// A worker that is not root shares its uid with guests, and a guest may be given a directory that
/// holds this cache. WASI cannot set a file's mode, so no guest can write or forge a file with this
/// one.
const TRUSTED_MODE: u32 = 0o1555;

fn is_trusted(metadata: &fs::Metadata) -> bool {
    metadata.is_file()
        && metadata.mode() & 0o7777 == TRUSTED_MODE
        && metadata.uid() == accounts::own_uid().0
}

/// Opens a compiled module, unless it is missing or was not written by the worker.
pub fn open_compiled(path: &Path) -> Result<File, ModuleError> {
    if let Ok(file) = File::open(path)
        && file.metadata().is_ok_and(|metadata| is_trusted(&metadata))
    {
        return Ok(file);
    }
    let cause = "the compiled module has gone from the node's cache; submit the job again";
    Err(ModuleError(cause.to_owned()))
}

/// Limits how many compilers run at once.
struct CompileLimiter {
    per_user: PerUserSemaphore,
    all: Semaphore,
}

/// The node's compiled modules, and the compilations that are under way.
pub struct ModuleCache {
    directory: PathBuf,
    client: Arc<Client>,
    /// A hash of the engine's version and settings, which is part of each file's name.
    engine: u64,
    limiter: Arc<CompileLimiter>,
    compiling: HashMap<Digest, WeakShared<Compiling>>,
    recent: Arc<std::sync::Mutex<HashMap<Digest, (Instant, CompileResult)>>>,
}

impl ModuleCache {
    /// Opens the cache, and creates its directory if need be.
    pub fn open(directory: PathBuf, client: Arc<Client>) -> anyhow::Result<Self> {
        turno_sys::create_directory(&directory, 0o700)?;
        let mut hasher = DefaultHasher::new();
        turno_wasi::hash_engine(&mut hasher)?;
        let limiter = Arc::new(CompileLimiter {
            per_user: PerUserSemaphore::new(COMPILES_PER_USER_MAX),
            all: Semaphore::new(COMPILES_AT_ONCE_MAX),
        });
        Ok(Self {
            directory,
            client,
            engine: hasher.finish(),
            limiter,
            compiling: HashMap::new(),
            recent: Arc::default(),
        })
    }

    /// Returns the result of a compilation that ended within [`RESULT_LIFETIME`].
    pub fn recent_result(&self, digest: Digest) -> Option<CompileResult> {
        let recent = self.recent.lock().ok()?;
        recent
            .get(&digest)
            .filter(|(at, _)| at.elapsed() < RESULT_LIFETIME)
            .map(|(_, compiled)| compiled.clone())
    }

    /// Returns a future for the compiled module. Runs that want the same module share one compiler,
    /// which is killed if all of them give up.
    pub fn compile(
        &mut self,
        digest: Digest,
        user: Uid,
        options: CompileOptions,
    ) -> Shared<Compiling> {
        // Forget finished compilations. If a result were still fresh, `recent_result` would have
        // returned it.
        self.compiling.retain(|_, compiling| {
            compiling
                .upgrade()
                .is_some_and(|compiling| compiling.peek().is_none())
        });
        if let Some(compiling) = self.compiling.get(&digest).and_then(WeakShared::upgrade) {
            return compiling;
        }
        let path = self
            .directory
            .join(format!("{digest}-{:016x}", self.engine));
        let client = self.client.clone();
        let limiter = self.limiter.clone();
        let recent = self.recent.clone();
        let directory = self.directory.clone();
        let compiling = async move {
            let compiled =
                match ensure_compiled(&path, digest, options, &client, &limiter, user).await {
                    Ok(()) => Ok(path),
                    Err(e) => Err(ModuleError(error_chain(&e))),
                };
            // A failure on a full disk is not remembered, since it is not the module's fault.
            if let Ok(mut recent) = recent.lock()
                && (compiled.is_ok() || check_disk_space(&directory).is_ok())
            {
                recent.retain(|_, (at, _)| at.elapsed() < RESULT_LIFETIME);
                recent.insert(digest, (Instant::now(), compiled.clone()));
            }
            compiled
        };
        let compiling = compiling.boxed().shared();
        if let Some(weak) = compiling.downgrade() {
            self.compiling.insert(digest, weak);
        }
        compiling
    }
}

/// Downloads and compiles a module into `path`, unless it is there already.
async fn ensure_compiled(
    path: &Path,
    digest: Digest,
    options: CompileOptions,
    client: &Client,
    limiter: &CompileLimiter,
    user: Uid,
) -> Result<(), CacheError> {
    if let Ok(cached) = open_compiled(path) {
        // The time of last use decides what is evicted.
        _ = cached.set_modified(SystemTime::now());
        return Ok(());
    }

    let _user_permit = limiter.per_user.acquire(user).await;
    let _node_permit = limiter.all.acquire().await.expect("it is never closed");
    let module = client.module(digest).await?;
    let directory = path
        .parent()
        .expect("it is in the cache's directory")
        .to_owned();
    let draft = tempfile::NamedTempFile::new_in(&directory)?;
    compiler::compile(module, draft.as_file(), options).await?;

    let path = path.to_owned();
    let store = move || {
        let file = draft.as_file();
        file.sync_data()?;
        file.set_permissions(fs::Permissions::from_mode(TRUSTED_MODE))?;
        draft.persist(path)?;
        evict(&directory)
    };
    let stored = tokio::task::spawn_blocking(store).await;
    Ok(stored.map_err(io::Error::from)??)
}

/// Removes the least recently used files beyond the cache's size, but none that a run may be about
/// to open.
fn evict(directory: &Path) -> io::Result<()> {
    let entries = fs::read_dir(directory)?.flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
    let mut total = 0;
    for (metadata, path) in files {
        total += metadata.len();
        if total > CACHE_BYTES_MAX
            && metadata
                .modified()?
                .elapsed()
                .is_ok_and(|age| age > 6 * RESULT_LIFETIME)
        {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
