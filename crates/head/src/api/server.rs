//! Accepts connections: on the head's socket, over TCP, and from nodes over TLS.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use turno_model::ids::Uid;
use turno_model::limits::CONNECTIONS_PER_USER_MAX;
use turno_model::problem::ProblemKind;
use turno_sys::socket::accept_with_retry;
use turno_sys::user_semaphore::PerUserSemaphore;
use turno_sys::{accounts, rate_limit, tls};

use crate::services::auth::authenticate::Peer;
use crate::services::jobs::attach::CleanClose;

const TCP_CONNECTIONS_MAX: usize = 4096;
/// The limit for all nodes together. A node has one for its link, one for each stream, and one for
/// each command that runs there.
const NODE_CONNECTIONS_MAX: usize = 32_768;
/// The limit for one address, on connections that have not become a link or a stream, which takes a
/// node's credential.
const NODE_REQUESTS_PER_ADDRESS_MAX: usize = 1024;
const HEADER_TIME_MAX: Duration = Duration::from_secs(30);

/// Serves the head's Unix socket, where the kernel says who each client is.
pub async fn serve_socket(listener: UnixListener, router: Router) {
    let slots = PerUserSemaphore::new(CONNECTIONS_PER_USER_MAX);
    // Workers dial a connection for every stream of every user.
    let admin_slots = PerUserSemaphore::new(Semaphore::MAX_PERMITS);
    loop {
        let (stream, _) = accept_with_retry(|| listener.accept()).await;
        let Ok(uid) = stream.peer_cred().map(|peer| Uid(peer.uid())) else {
            continue;
        };
        let slots = if uid == Uid(0) || uid == accounts::own_uid() {
            &admin_slots
        } else {
            &slots
        };
        tokio::spawn(serve(
            stream,
            slots.try_acquire(uid),
            Peer::Socket(uid),
            router.clone(),
        ));
    }
}

/// Counts the connections of each network address.
#[derive(Default)]
struct AddressShares(HashMap<IpAddr, Arc<Semaphore>>);

impl AddressShares {
    /// Returns None if the address has `limit` connections already.
    fn take(&mut self, address: IpAddr, limit: usize) -> Option<OwnedSemaphorePermit> {
        if self.0.len() > 2 * NODE_CONNECTIONS_MAX {
            self.0.retain(|_, share| Arc::strong_count(share) > 1);
        }

        let share = self
            .0
            .entry(rate_limit::network(address))
            .or_insert_with(|| Semaphore::new(limit).into());
        share.clone().try_acquire_owned().ok()
    }
}

/// Serves the API and the portal, with TLS if there is a certificate. Its files are read again when
/// they change, so a renewal needs no restart.
pub async fn serve_tcp(
    listener: TcpListener,
    mut certificate: Option<tls::ReloadingAcceptor>,
    proxies: Vec<IpAddr>,
    router: Router,
) {
    let slots = Arc::new(Semaphore::new(TCP_CONNECTIONS_MAX));
    let mut addresses = AddressShares::default();
    loop {
        let (stream, from) = accept_with_retry(|| listener.accept()).await;
        tls::keep_alive(&stream);

        let address = from.ip().to_canonical();
        let address_limit = if address.is_loopback() || proxies.contains(&address) {
            TCP_CONNECTIONS_MAX
        } else {
            TCP_CONNECTIONS_MAX / 4
        };
        let share = addresses.take(address, address_limit);
        let slot = match share {
            Some(_) => slots.clone().try_acquire_owned().ok(),
            None => None,
        };
        let acceptor = certificate
            .as_mut()
            .map(|certificate| certificate.acceptor().clone());
        let router = router.clone();
        tokio::spawn(async move {
            match (acceptor, slot) {
                (None, slot) => serve(stream, slot, Peer::Tcp(address), router).await,
                (Some(acceptor), Some(slot)) => {
                    serve_tls(stream, acceptor, slot, Peer::Tcp(address), router).await
                }
                (Some(_), None) => {}
            }
            drop(share);
        });
    }
}

async fn serve_tls(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    slot: OwnedSemaphorePermit,
    peer: Peer,
    router: Router,
) {
    if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_TIME_MAX, acceptor.accept(stream)).await {
        serve(stream, Some(slot), peer, router).await;
    }
}

/// Serves the routes for workers, over TLS.
pub async fn serve_nodes(listener: TcpListener, acceptor: TlsAcceptor, router: Router) {
    let slots = Arc::new(Semaphore::new(NODE_CONNECTIONS_MAX));
    let mut addresses = AddressShares::default();
    loop {
        let (stream, from) = accept_with_retry(|| listener.accept()).await;
        let Some(share) = addresses.take(from.ip().to_canonical(), NODE_REQUESTS_PER_ADDRESS_MAX)
        else {
            continue;
        };
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            continue;
        };
        tls::keep_alive(&stream);
        let served = serve_tls(stream, acceptor.clone(), slot, Peer::Tls, router.clone());
        tokio::spawn(async move {
            // This returns when the connection is upgraded.
            served.await;
            drop(share);
        });
    }
}

/// Serves HTTP on one connection. Without a `slot`, it only answers that too many are open.
pub async fn serve<S>(mut stream: S, slot: Option<OwnedSemaphorePermit>, peer: Peer, router: Router)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let Some(slot) = slot else {
        let refusal = ProblemKind::TooMany.with_detail("too many connections are open; close some");
        _ = stream
            .write_all(refusal.to_http_response().as_bytes())
            .await;
        _ = stream.flush().await;
        return;
    };
    let routes = TowerToHyperService::new(router);
    let is_forwarded = matches!(peer, Peer::Forwarded(..) | Peer::Standby(_) | Peer::Job(..));
    let clean_close = CleanClose::new(!is_forwarded);
    let stream = Counted {
        stream,
        clean_close: clean_close.clone(),
        _slot: slot,
    };
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(clean_close.clone());
        routes.call(request)
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME_MAX);
    // A client that hangs up or talks nonsense concerns nobody else.
    _ = http
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

/// A connection that keeps its slot also after an upgrade takes it away from the HTTP server.
struct Counted<S> {
    stream: S,
    clean_close: CleanClose,
    _slot: OwnedSemaphorePermit,
}

impl<S: AsyncRead + Unpin> AsyncRead for Counted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if matches!(read, Poll::Ready(Ok(()))) && room > 0 && buffer.remaining() == room {
            self.clean_close.mark();
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Counted<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
