//! Routes for announcements.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use turno_model::announcement::{Announced, Announcements, NewAnnouncement};
use turno_model::problem::Problem;
use turno_model::routes;

use super::app::Shared;
use super::extract;
use super::extract::Path;
use crate::services::auth::authenticate::Identity;

/// List the announcements and the coming maintenance
///
/// The staff get every announcement, and others get those that are for them.
#[utoipa::path(
    get,
    path = routes::list_announcements::PATH,
    responses((status = 200, description = "What is announced", body = Announcements)),
)]
pub async fn list_announcements(
    State(app): Shared,
    identity: Identity,
) -> Result<Json<Announcements>, Problem> {
    Ok(Json(app.services.announcer.list(&identity.caller)?))
}

/// Write to all users, or to some
#[utoipa::path(
    post,
    path = routes::announce::PATH,
    request_body = NewAnnouncement,
    responses((status = 200, description = "The mail is queued", body = Announced)),
)]
pub async fn announce(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Announced>, Problem> {
    let announcer = &app.services.announcer;
    let announced = announcer.announce(&identity.caller, extract::json(body));
    Ok(Json(announced.await?))
}

/// Stop showing an announcement
#[utoipa::path(
    delete,
    path = routes::end_announcement::PATH,
    params(("id" = u64, Path)),
    responses((status = 204, description = "It is no longer shown")),
)]
pub async fn end_announcement(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<u64>,
) -> Result<StatusCode, Problem> {
    app.services.announcer.end(&identity.caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
