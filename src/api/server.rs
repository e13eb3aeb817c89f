//! Accepts connections, on the head's socket and over TCP.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, io};

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::PROBLEM_JSON;
use super::auth::Peer;
use crate::model::ids::Uid;
use crate::model::problem::Kind;
use crate::os::accounts;
use crate::os::slots::Slots;

const TCP_CONNECTIONS_MAX: usize = 4096;
const CONNECTIONS_PER_USER_MAX: usize = 2048;
const HEADER_TIME_MAX: Duration = Duration::from_secs(30);

pub async fn serve_socket(listener: UnixListener, router: Router) {
    let slots = Slots::new(CONNECTIONS_PER_USER_MAX);
    // Workers dial a connection for every stream of every user.
    let admin_slots = Slots::new(Semaphore::MAX_PERMITS);
    loop {
        let (stream, _) = accepted(|| listener.accept()).await;
        let Ok(uid) = stream.peer_cred().map(|peer| Uid(peer.uid())) else { continue };
        let slots = if uid == Uid(0) || uid == accounts::own_uid() { &admin_slots } else { &slots };
        tokio::spawn(serve(stream, slots.try_take(uid), Some(Peer(uid)), router.clone()));
    }
}

pub async fn serve_tcp(listener: TcpListener, router: Router) {
    let slots = Arc::new(Semaphore::new(TCP_CONNECTIONS_MAX));
    loop {
        let (stream, _) = accepted(|| listener.accept()).await;
        _ = stream.set_nodelay(true);
        tokio::spawn(serve(stream, slots.clone().try_acquire_owned().ok(), None, router.clone()));
    }
}

async fn accepted<T, Accept: future::Future<Output = io::Result<T>>>(accept: impl Fn() -> Accept) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(e) => tracing::warn!("cannot accept a connection: {e}"),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn serve<S>(mut stream: S, slot: Option<OwnedSemaphorePermit>, peer: Option<Peer>, router: Router)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let Some(slot) = slot else {
        let body = serde_json::json!(Kind::TooMany.because("too many connections are open; close some")).to_string();
        let head =
            format!("HTTP/1.1 429 Too Many Requests\r\ncontent-type: {PROBLEM_JSON}\r\ncontent-length: {}", body.len());
        _ = stream.write_all(format!("{head}\r\nconnection: close\r\n\r\n{body}").as_bytes()).await;
        return;
    };
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        routes.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME_MAX);
    // A client that hangs up or talks nonsense concerns nobody else.
    _ = http.serve_connection(TokioIo::new(Counted { stream, _slot: slot }), service).with_upgrades().await;
}

/// A connection that keeps its slot also after an upgrade takes it out of HTTP's hands.
struct Counted<S> {
    stream: S,
    _slot: OwnedSemaphorePermit,
}

impl<S: AsyncRead + Unpin> AsyncRead for Counted<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Counted<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
