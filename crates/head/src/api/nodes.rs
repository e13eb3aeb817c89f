//! Routes for nodes, reservations, the machines that join over TLS, and pilots.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use turno_model::config::{PartitionChange, ReconfigureRequest, Reconfigured};
use turno_model::ids::NodeName;
use turno_model::joined_node::{Invitation, InvitationRequest, JoinedNodeView};
use turno_model::pilot::PilotView;
use turno_model::problem::Problem;
use turno_model::reservation::Reservation;
use turno_model::routes;
use turno_model::submission::NodeChange;
use turno_model::view::{Changed, ClusterView};

use super::app::Shared;
use super::extract;
use super::extract::Path;
use crate::services::auth::authenticate::Identity;

/// Show the nodes, partitions, reservations and scheduling settings
#[utoipa::path(
    get,
    path = routes::get_cluster::PATH,
    responses((status = 200, description = "The cluster", body = ClusterView)),
)]
pub async fn cluster(State(app): Shared, identity: Identity) -> Result<Json<ClusterView>, Problem> {
    Ok(Json(app.services.nodes.cluster(&identity.caller).await?))
}

/// Drain nodes, or return them to service
#[utoipa::path(
    patch,
    path = routes::change_nodes::PATH,
    request_body = NodeChange,
    responses((status = 200, description = "The change is stored", body = Changed)),
)]
pub async fn change_nodes(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Changed>, Problem> {
    let changed = app
        .services
        .nodes
        .change(&identity.caller, extract::json(body))
        .await?;
    Ok(Json(changed))
}

/// Open, close or drain a partition
///
/// The state lasts until it is set again, or until the partition's `state` is edited in the file.
#[utoipa::path(
    patch,
    path = routes::change_partition::PATH,
    params(("name" = String, Path)),
    request_body = PartitionChange,
    responses((status = 200, description = "The change is stored", body = Changed)),
)]
pub async fn change_partition(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Changed>, Problem> {
    let nodes = &app.services.nodes;
    let changed = nodes.change_partition(&identity.caller, name, extract::json(body));
    Ok(Json(changed.await?))
}

/// Apply the edited configuration file and policy
///
/// If either is wrong, nothing changes.
#[utoipa::path(
    post,
    path = routes::reconfigure::PATH,
    request_body = ReconfigureRequest,
    responses((status = 200, description = "What has changed, or would", body = Reconfigured)),
)]
pub async fn reconfigure(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Reconfigured>, Problem> {
    let configuration = &app.services.configuration;
    let done = configuration.reconfigure(&identity.caller, extract::json(body));
    Ok(Json(done.await?))
}

/// Reserve nodes
#[utoipa::path(
    post,
    path = routes::create_reservation::PATH,
    request_body = Reservation,
    responses((status = 200, description = "The reservation is stored", body = Changed)),
)]
pub async fn reserve(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Changed>, Problem> {
    let changed = app
        .services
        .nodes
        .reserve(&identity.caller, extract::json(body))
        .await?;
    Ok(Json(changed))
}

/// Replace a reservation
#[utoipa::path(
    put,
    path = routes::replace_reservation::PATH,
    params(("name" = String, Path)),
    request_body = Reservation,
    responses((status = 200, description = "The reservation is stored", body = Changed)),
)]
pub async fn replace_reservation(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Changed>, Problem> {
    let changed = app
        .services
        .nodes
        .replace_reservation(&identity.caller, &name, extract::json(body))
        .await?;
    Ok(Json(changed))
}

/// Delete a reservation
///
/// Its running jobs go on, and its waiting ones wait until they are updated.
#[utoipa::path(
    delete,
    path = routes::delete_reservation::PATH,
    params(("name" = String, Path)),
    responses((status = 200, description = "The reservation is gone", body = Changed)),
)]
pub async fn delete_reservation(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<Json<Changed>, Problem> {
    let changed = app
        .services
        .nodes
        .delete_reservation(&identity.caller, name)
        .await?;
    Ok(Json(changed))
}

/// Invite a machine
///
/// The first invitation makes the head listen for nodes.
#[utoipa::path(
    post,
    path = routes::invite_node::PATH,
    request_body = InvitationRequest,
    responses((status = 200, description = "Its join token", body = Invitation)),
)]
pub async fn invite(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Invitation>, Problem> {
    let invitation = app
        .services
        .nodes
        .invite(
            &identity.caller,
            extract::json(body),
            app.listen_for_nodes(),
        )
        .await?;
    Ok(Json(invitation))
}

/// List the machines that have joined or are invited
#[utoipa::path(
    get,
    path = routes::list_joined_nodes::PATH,
    operation_id = "list",
    responses((status = 200, description = "The machines", body = Vec<JoinedNodeView>)),
)]
pub async fn list_joined(
    State(app): Shared,
    identity: Identity,
) -> Result<Json<Vec<JoinedNodeView>>, Problem> {
    Ok(Json(
        app.services.nodes.list_joined(&identity.caller).await?,
    ))
}

/// Revoke a machine's credential and invitation
///
/// Its jobs are requeued or fail at once.
#[utoipa::path(
    delete,
    path = routes::revoke_joined_node::PATH,
    params(("name" = String, Path)),
    responses((status = 204, description = "The node is revoked")),
)]
pub async fn revoke(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<NodeName>,
) -> Result<StatusCode, Problem> {
    app.services.nodes.revoke(&identity.caller, name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List pilots
///
/// An admin sees everyone's, and others their own. Of those that have ended, the last 1,000 are
/// kept.
#[utoipa::path(
    get,
    path = routes::list_pilots::PATH,
    responses((status = 200, description = "The pilots", body = Vec<PilotView>)),
)]
pub async fn pilots(
    State(app): Shared,
    identity: Identity,
) -> Result<Json<Vec<PilotView>>, Problem> {
    Ok(Json(app.services.pilots.list(&identity.caller).await?))
}
