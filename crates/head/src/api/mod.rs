//! The JSON routes under `/api/v1`. Commands, programs and workers all come in through them.
//!
//! A handler parses its request, calls one service and formats the answer. It neither authorises
//! nor touches the store. A body is passed to the service unread, so that it is read only for a
//! caller who may use the route. A handler's name is its operation id in the OpenAPI document,
//! unless it sets `operation_id`. Its doc comment goes into that document too.
//!
//! `turno_model::routes` defines the paths. Here, `routes` lists the handlers, `server` accepts
//! connections, and `auth` and `extract` read the parts of a request. The other modules hold the
//! handlers, by subject.

mod accounting;
mod announcements;
mod app;
mod apps;
mod audit;
mod auth;
mod classes;
mod committee;
mod control;
mod database;
mod desk;
mod extract;
mod files;
mod jobs;
mod link;
mod logins;
mod monitoring;
mod nodes;
mod people;
mod policy;
mod response;
mod routes;
mod server;
mod sign_ins;
mod standby;
mod streams;
mod tickets;
mod tokens;

use std::sync::Arc;

use axum::Router;

use self::app::App;
pub(crate) use self::auth::Remote;
pub(crate) use self::response::download_headers;
pub use self::server::{serve_socket, serve_tcp};
pub use self::standby::standby_router;
use crate::Head;
pub(crate) use crate::services::auth::authenticate::Peer;
use crate::services::auth::authenticate::port_is_for_nodes;
pub use crate::services::auth::nodes::standby_key;

/// Returns the API's router. It also begins to listen for nodes, if any are expected.
pub async fn start(head: Arc<Head>) -> anyhow::Result<Router> {
    let app = Arc::new(App::new(head.services.clone(), head.config()));
    let router = routes::api().with_state(app.clone());
    let for_nodes = link::routes().fallback(async || port_is_for_nodes());
    app.set_routers(router.clone(), for_nodes.with_state(app.clone()));

    let services = &app.services;
    services.auth.prepare_for_standby().await?;
    if services.nodes.needs_listener().await? {
        services.pilots.set_listener(app.listen_for_nodes().await?);
    }
    Ok(router)
}
