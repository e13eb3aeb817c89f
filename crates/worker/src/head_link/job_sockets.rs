//! The sockets through which contained jobs reach the head.
//!
//! Each such job has a directory with one socket, which its sandbox mounts. Their parent is closed
//! to users, so whatever connects is in that job. The directory outlives the worker, and the next
//! worker listens in it again.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::UnixListener;
use tokio::task::AbortHandle;
use turno_client::Client;
use turno_model::ids::{JobId, RunId, StepId, Uid};
use turno_model::limits::CONNECTIONS_PER_USER_MAX;
use turno_sys::socket;
use turno_sys::user_semaphore::PerUserSemaphore;

use super::socket_proxy;

const SOCKET_NAME: &str = "head.sock";

/// The listeners of a node's contained jobs.
pub struct JobSockets {
    parent: PathBuf,
    client: Arc<Client>,
    /// Limits the connections of all of one user's jobs together.
    permits: Arc<PerUserSemaphore>,
    listeners: HashMap<RunId, AbortHandle>,
}

impl JobSockets {
    /// Listens again for those of the `running` jobs that have a directory under `parent`, and
    /// removes all other directories there.
    pub fn open(
        parent: PathBuf,
        client: Arc<Client>,
        running: impl Iterator<Item = (RunId, Uid)>,
    ) -> anyhow::Result<Self> {
        turno_sys::create_directory(&parent, 0o700)?;
        let mut abandoned = Vec::new();
        for entry in fs::read_dir(&parent)? {
            abandoned.push(entry?.path());
        }

        let mut sockets = Self {
            parent,
            client,
            permits: Arc::new(PerUserSemaphore::new(CONNECTIONS_PER_USER_MAX)),
            listeners: HashMap::new(),
        };
        for (run, owner) in running.filter(|(run, _)| run.step == StepId::Main) {
            let directory = sockets.directory(run);
            if !abandoned.contains(&directory) {
                continue;
            }
            abandoned.retain(|other| *other != directory);
            if let Err(error) = sockets.listen(run, owner) {
                tracing::warn!(job = %run.job, "job {} cannot reach the head: {error:#}", run.job);
            }
        }
        for directory in abandoned {
            remove(&directory);
        }
        Ok(sockets)
    }

    fn directory(&self, run: RunId) -> PathBuf {
        self.parent.join(format!("{}-{}", run.job, run.attempt))
    }

    /// Listens for the job with this main run, and returns the directory of its socket.
    pub fn listen(&mut self, run: RunId, owner: Uid) -> anyhow::Result<PathBuf> {
        let directory = self.directory(run);
        turno_sys::create_directory(&directory, 0o755)?;
        let listener = socket_proxy::open(&directory.join(SOCKET_NAME))?;
        let permits = self.permits.clone();
        let serve = serve(listener, run.job, owner, permits, self.client.clone());
        self.listeners
            .insert(run, tokio::spawn(serve).abort_handle());
        Ok(directory)
    }

    /// Removes the socket of a run that has ended, if it has one.
    pub fn close(&mut self, run: RunId) {
        if let Some(listener) = self.listeners.remove(&run) {
            listener.abort();
            remove(&self.directory(run));
        }
    }
}

impl Drop for JobSockets {
    fn drop(&mut self) {
        // The head may now be another cluster's, where the same ids mean other jobs.
        for listener in self.listeners.values() {
            listener.abort();
        }
    }
}

async fn serve(
    listener: UnixListener,
    job: JobId,
    owner: Uid,
    permits: Arc<PerUserSemaphore>,
    client: Arc<Client>,
) -> Infallible {
    loop {
        let (stream, _) = socket::accept_with_retry(|| listener.accept()).await;
        let Some(permit) = permits.try_acquire(owner) else {
            continue;
        };
        let client = client.clone();
        tokio::spawn(async move {
            socket_proxy::forward_for_job(stream, job, &client).await;
            drop(permit);
        });
    }
}

fn remove(directory: &Path) {
    if let Err(error) = fs::remove_dir_all(directory) {
        tracing::warn!("cannot delete {}: {error}", directory.display());
    }
}
