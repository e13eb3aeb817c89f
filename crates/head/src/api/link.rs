//! The routes that only workers, standbys and the commands' search for the leader use. They are not
//! in the OpenAPI document.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use turno_model::ids::{Digest, JobId, NodeName, Uid, User};
use turno_model::joined_node::JoinResponse;
use turno_model::limits::PILOT_MESSAGE_BYTES_MAX;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_model::view::ClusterView;
use turno_sys::end_mark;

use super::app::{App, Shared};
use super::auth::PresentedCredential;
use super::extract::{Path, Query};
use super::response::{accept_upgrade, switching_protocols};
use super::{extract, server};
use crate::services::auth::nodes::Worker;

/// Returns these routes. They are all that the listener for nodes serves.
pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route(routes::link_connect::PATH, get(connect))
        .route(routes::link_join::PATH, post(join))
        .route(routes::link_forward_identity::PATH, get(forward_identity))
        .route(routes::link_forward_job::PATH, get(forward_job))
        .route(routes::link_term::PATH, get(term))
        .route(routes::link_heads::PATH, get(heads))
        .route(routes::link_cluster::PATH, get(cluster))
        .route(routes::link_dial::PATH, get(dialled))
        .route(routes::link_module::PATH, get(module))
}

#[derive(Deserialize)]
pub struct LinkQuery {
    node: NodeName,
    protocol: u32,
}

/// Opens a worker's link, as a WebSocket.
async fn connect(
    State(app): Shared,
    worker: Worker,
    Query(LinkQuery { node, protocol }): Query<LinkQuery>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let upgrade = upgrade.map_err(|e| ProblemKind::Malformed.with_detail(e.body_text()));
    let (permit, mut upgrade) = app
        .services
        .nodes
        .admit_link(worker, node, protocol, upgrade)
        .await?;
    if permit.is_pilot() {
        upgrade = upgrade
            .max_message_size(PILOT_MESSAGE_BYTES_MAX)
            .max_frame_size(PILOT_MESSAGE_BYTES_MAX);
    }

    let serve = async move |socket| app.services.nodes.serve_link(permit, socket).await;
    // The default buffer is zeroed at every read, and is far larger than a report.
    Ok(upgrade.read_buffer_size(16 * 1024).on_upgrade(serve))
}

/// Takes a connection that the head has asked a worker to open.
async fn dialled(
    State(app): Shared,
    worker: Worker,
    Path(ticket): Path<String>,
    mut request: Request,
) -> Result<Response, Problem> {
    let upgrade = accept_upgrade(&mut request);
    let (waiting, upgrade) = app.services.nodes.accept_dial(worker, &ticket, upgrade)?;
    tokio::spawn(async move {
        if let Ok(connection) = upgrade.await {
            _ = waiting.send(connection);
        }
    });
    Ok(switching_protocols())
}

/// Sends a worker a module.
async fn module(
    State(app): Shared,
    worker: Worker,
    Path(digest): Path<Digest>,
) -> Result<Bytes, Problem> {
    let module = app.services.nodes.module(worker, digest).await?;
    Ok(Bytes::from_owner(module))
}

/// Exchanges a join token for a credential.
async fn join(
    State(app): Shared,
    PresentedCredential(token): PresentedCredential,
    body: Body,
) -> Result<Json<JoinResponse>, Problem> {
    let request = extract::small_json(body).await?;
    Ok(Json(app.services.nodes.join(token, request).await?))
}

/// Shows the cluster to `turno doctor` on a node.
async fn cluster(State(app): Shared, worker: Worker) -> Result<Json<ClusterView>, Problem> {
    Ok(Json(app.services.nodes.cluster_for_worker(worker).await?))
}

/// Answers only while this head leads.
async fn term(State(app): Shared) -> Result<Json<String>, Problem> {
    Ok(Json(app.services.monitoring.term().await?))
}

/// Lists the addresses of all heads.
async fn heads(State(app): Shared, worker: Worker) -> Json<Vec<String>> {
    Json(app.services.nodes.heads(worker))
}

#[derive(Deserialize)]
pub struct ForwardQuery {
    uid: Uid,
    name: String,
}

/// Turns the connection into one to the API, for a user at the machine's own socket. Each request
/// on it is then authenticated by itself.
async fn forward_identity(
    State(app): Shared,
    presented: Result<PresentedCredential, Problem>,
    worker: Result<Worker, Problem>,
    Query(ForwardQuery { uid, name }): Query<ForwardQuery>,
    mut request: Request,
) -> Result<Response, Problem> {
    let credential = presented
        .ok()
        .map(|PresentedCredential(credential)| credential);
    let peer = app
        .services
        .auth
        .forwarded_peer(credential, worker, User { uid, name })
        .await?;
    let upgrade = accept_upgrade(&mut request)?;
    tokio::spawn(async move {
        let Ok(connection) = upgrade.await else {
            return;
        };
        server::serve(
            TokioIo::new(connection),
            app.forwarded.try_acquire(uid),
            peer,
            app.router(),
        )
        .await
    });
    Ok(switching_protocols())
}

/// Turns the connection into one to the few routes that a contained job may use.
async fn forward_job(
    State(app): Shared,
    worker: Worker,
    Path(id): Path<JobId>,
    mut request: Request,
) -> Result<Response, Problem> {
    let (peer, owner) = app.services.auth.job_peer(worker, id).await?;
    let upgrade = accept_upgrade(&mut request)?;
    tokio::spawn(async move {
        let Ok(connection) = upgrade.await else {
            return;
        };
        let (from_job, to_job) = tokio::io::split(TokioIo::new(connection));
        server::serve(
            tokio::io::join(end_mark::Reader::new(from_job), to_job),
            app.forwarded.try_acquire(owner),
            peer,
            app.router_for_contained_jobs(),
        )
        .await
    });
    Ok(switching_protocols())
}
