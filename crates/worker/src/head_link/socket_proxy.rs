//! The socket for users' commands on a machine that has joined over TLS, or whose head is a
//! standby.
//!
//! The kernel says which user has connected, and the proxy passes that identity to the head. It
//! parses nothing that the user sends. A contained job's socket works in the same way, but passes
//! on the job's id.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use turno_client::Client;
use turno_model::ids::{JobId, Uid};
use turno_model::limits::CONNECTIONS_PER_USER_MAX;
use turno_model::problem::ProblemKind;
use turno_sys::user_semaphore::PerUserSemaphore;
use turno_sys::{accounts, end_mark, socket};

/// How long the head may take to read a command's last bytes and close its own side.
const LINGER_TIME: Duration = Duration::from_secs(60);

/// The socket cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen at {}", path.display())]
pub struct ListenError {
    path: PathBuf,
    source: std::io::Error,
}

/// Listens at `path`, on a socket that every user may connect to.
pub fn open(path: &Path) -> Result<UnixListener, ListenError> {
    let listen = || {
        let listener = socket::bind(path)?;
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    };
    listen().map_err(|source| ListenError {
        path: path.to_owned(),
        source,
    })
}

/// Accepts commands' connections and forwards each to the head.
pub async fn serve(listener: UnixListener, client: Arc<Client>) -> std::convert::Infallible {
    let permits = PerUserSemaphore::new(CONNECTIONS_PER_USER_MAX);
    loop {
        let (stream, _) = socket::accept_with_retry(|| listener.accept()).await;
        let Ok(uid) = stream.peer_cred().map(|peer| Uid(peer.uid())) else {
            continue;
        };
        let Some(permit) = permits.try_acquire(uid) else {
            continue;
        };

        let client = client.clone();
        tokio::spawn(async move {
            forward(stream, uid, &client).await;
            drop(permit);
        });
    }
}

async fn forward(command: UnixStream, uid: Uid, client: &Client) {
    let Ok(account) = tokio::task::spawn_blocking(move || accounts::by_uid(uid)).await else {
        return;
    };
    match client.forward_identity(&account.user).await {
        Ok(head) => relay(command, head, EndSignal::TlsClose).await,
        Err(error) => refuse(command, error).await,
    }
}

/// Forwards a connection that a contained job has made to its socket.
pub(super) async fn forward_for_job(command: UnixStream, job: JobId, client: &Client) {
    match client.forward_job(job).await {
        Ok(head) => relay(command, head, EndSignal::Mark).await,
        Err(error) => refuse(command, error).await,
    }
}

/// How the head learns that a command has ended. It takes any other end of the connection to mean
/// that this worker has died, which must not cost an `srun` its job.
enum EndSignal {
    /// TLS is closed cleanly.
    TlsClose,
    /// The bytes carry an end mark, which also works on a Unix socket.
    Mark,
}

/// Copies bytes both ways, and gives the signal however the command ends.
async fn relay(mut command: UnixStream, head: impl AsyncRead + AsyncWrite, signal: EndSignal) {
    let (mut from_command, mut to_command) = command.split();
    let (mut from_head, mut to_head) = tokio::io::split(head);
    let to_head_done = async {
        match signal {
            EndSignal::TlsClose => _ = tokio::io::copy(&mut from_command, &mut to_head).await,
            EndSignal::Mark => _ = end_mark::copy(&mut from_command, &mut to_head).await,
        }
        _ = to_head.shutdown().await;
        tokio::time::sleep(LINGER_TIME).await
    };
    let to_command_done = async {
        _ = tokio::io::copy(&mut from_head, &mut to_command).await;
        _ = tokio::io::copy(&mut from_head, &mut tokio::io::sink()).await;
    };
    tokio::select! {
        () = to_head_done => {}
        () = to_command_done => {}
    }
}

/// Answers a command's request with an HTTP error.
async fn refuse(mut command: UnixStream, error: turno_client::Error) {
    let problem = match error {
        turno_client::Error::Problem(problem) => problem,
        error => ProblemKind::NoLeader.with_detail(error),
    };
    let reply = async {
        command.read_u8().await?;
        command
            .write_all(problem.to_http_response().as_bytes())
            .await?;
        // Closing with the request unread would discard the reply.
        tokio::io::copy(&mut command, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER_TIME, reply).await;
}
