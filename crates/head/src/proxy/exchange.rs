//! Passes one request to an app, and its response or its WebSocket back.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, Version, header};
use axum::response::Response;
use hyper::upgrade::OnUpgrade;
use turno_model::problem::Problem;

use super::cross_origin;
use super::websocket::FrameScanner;
use crate::services::apps::ConnectionPool;
use crate::services::shared::job_ports::{Lease, PortConnection, PortTarget};

/// The headers that concern one connection, and that a proxy does not pass on (RFC 9110, 7.6.1).
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Proxies a request that has come to `origin`. A WebSocket lasts until `revoked` ends.
pub async fn proxy(
    pool: &ConnectionPool,
    target: PortTarget,
    origin: &str,
    mut request: Request,
    revoked: impl Future<Output = ()> + Send + 'static,
) -> Result<Response, Problem> {
    cross_origin::check(&request, origin)?;
    target.traffic.note();

    let protocol = request.headers().get(header::UPGRADE);
    let is_websocket =
        protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let browser = hyper::upgrade::on(&mut request);
    address_to_app(&mut request, origin);
    if is_websocket {
        add_upgrade_headers(request.headers_mut());
    }

    let (mut response, lease) = pool.send(&target, request).await?;
    remove_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    if is_websocket && response.status() == StatusCode::SWITCHING_PROTOCOLS {
        add_upgrade_headers(response.headers_mut());
        let app = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            tokio::select! {
                () = relay_websocket(browser, app, lease, target) => {}
                () = revoked => {}
            }
        });
        return Ok(response.map(|_| Body::empty()));
    }
    cross_origin::protect(response.headers_mut());
    Ok(response.map(Body::new))
}

/// Rewrites a request for its way to the app, which is told the origin that the browser sees.
fn address_to_app(request: &mut Request, origin: &str) {
    if let Some(path) = request.uri().path_and_query() {
        *request.uri_mut() = Uri::from(path.clone());
    }
    *request.version_mut() = Version::HTTP_11;
    request.extensions_mut().clear();

    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    // The head's server answers this itself.
    headers.remove(header::EXPECT);
    headers.remove(header::FORWARDED);
    let (scheme, host) = origin.split_once("://").unwrap_or_default();
    for (name, value) in [
        ("host", host),
        ("x-forwarded-host", host),
        ("x-forwarded-proto", scheme),
    ] {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.insert(name, value);
        }
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = Vec::from_iter(headers.get_all(header::CONNECTION).iter().cloned());
    for list in &lists {
        for name in list.to_str().unwrap_or_default().split(',') {
            headers.remove(name.trim());
        }
    }
    // A length beside an encoding does not count, and must not outlast it.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

fn add_upgrade_headers(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

async fn relay_websocket(browser: OnUpgrade, app: OnUpgrade, lease: Lease, target: PortTarget) {
    let Ok((browser, stream)) = tokio::try_join!(browser, app) else {
        return;
    };
    let traffic = &target.traffic;
    let note_messages = || {
        let mut frames = FrameScanner::default();
        move |bytes: &[u8]| {
            if frames.has_message(bytes) {
                traffic.note();
            }
        }
    };
    let connection = PortConnection { stream, lease };
    connection.relay(browser, note_messages).await;
}
