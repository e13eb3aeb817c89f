//! The proxy that carries browsers' HTTP requests and WebSockets to apps.
//!
//! | module | owns |
//! | --- | --- |
//! | `origins` | requests at an app's own host name, which a cookie authorises |
//! | `forwarded` | requests on a connection of `turno forward`, which is authorised already |
//! | `cross_origin` | refusing what other web pages send |
//! | `exchange` | one request and its response |
//! | `websocket` | telling a WebSocket's messages from its keep-alives |
//!
//! Bodies are streamed, so a slow side holds the other back.

mod cross_origin;
mod exchange;
pub(crate) mod forwarded;
mod origins;
mod websocket;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use turno_model::problem::Problem;

pub use self::origins::in_front_of;

/// Returns a problem as text, since a person reads it in a browser.
fn error_page(problem: Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, format!("turno: {}\n", problem.detail)).into_response()
}
