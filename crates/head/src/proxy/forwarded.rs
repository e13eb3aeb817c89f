//! Serves an app on a connection of `turno forward`.
//!
//! That command lets in every program of its user, and so the browser with any page that it shows.
//! An app asks for no password. So these requests are checked like those at the app's own origin.

use std::convert::Infallible;
use std::net::IpAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header;
use axum::http::uri::Authority;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use tokio::sync::mpsc;
use turno_model::problem::{Problem, ProblemKind};

use super::{error_page, exchange};
use crate::services::apps::ConnectionPool;
use crate::services::shared::job_ports::PortTarget;

/// Proxies the client's requests to the app. Dropping the future also ends a WebSocket.
pub async fn serve(pool: ConnectionPool, target: PortTarget, client: Upgraded) {
    // A WebSocket's task holds a sender for as long as it lasts.
    let (sender, mut websocket) = mpsc::channel::<Infallible>(1);
    let service = service_fn(move |request: Request<Incoming>| {
        let pool = pool.clone();
        let target = target.clone();
        let sender = sender.clone();
        async move {
            let revoked = async move { sender.closed().await };
            let answered = answer(&pool, target, request.map(Body::new), revoked).await;
            Ok::<_, Infallible>(answered.unwrap_or_else(error_page))
        }
    });
    // A client that hangs up or talks nonsense concerns nobody else.
    _ = http1::Builder::new()
        .half_close(true)
        .serve_connection(client, service)
        .with_upgrades()
        .await;
    websocket.recv().await;
}

async fn answer(
    pool: &ConnectionPool,
    target: PortTarget,
    request: Request,
    revoked: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Problem> {
    let host = request.headers().get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // A web page can make its own host name resolve to this machine.
    let Some(host) = host.filter(is_loopback) else {
        return Err(ProblemKind::Forbidden.with_detail("open this app at 127.0.0.1 or localhost"));
    };
    exchange::proxy(pool, target, &format!("http://{host}"), request, revoked).await
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
