//! Routes for classes.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use turno_model::people::{ClassChange, ClassView, Import, Imported};
use turno_model::problem::Problem;
use turno_model::routes;

use super::app::Shared;
use super::extract;
use super::extract::Path;
use crate::services::auth::authenticate::Identity;

/// List the classes that you sponsor or are in
///
/// The staff get every class.
#[utoipa::path(
    get,
    path = routes::list_classes::PATH,
    responses((status = 200, description = "The classes", body = Vec<ClassView>)),
)]
pub async fn list_classes(State(app): Shared, identity: Identity) -> Json<Vec<ClassView>> {
    Json(app.services.users.classes(&identity.caller))
}

/// Create a class
#[utoipa::path(
    post,
    path = routes::add_class::PATH,
    request_body = ClassChange,
    responses((status = 200, description = "The class", body = ClassView)),
)]
pub async fn add_class(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<ClassView>, Problem> {
    let users = &app.services.users;
    Ok(Json(
        users
            .add_class(&identity.caller, extract::json(body))
            .await?,
    ))
}

/// Show a class, with what its members have used
#[utoipa::path(
    get,
    path = routes::get_class::PATH,
    params(("class" = String, Path)),
    responses((status = 200, description = "The class", body = ClassView)),
)]
pub async fn get_class(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<Json<ClassView>, Problem> {
    let users = &app.services.users;
    Ok(Json(users.class(&identity.caller, &name).await?))
}

/// Change a class
///
/// A new last day starts a class that has ended again.
#[utoipa::path(
    patch,
    path = routes::change_class::PATH,
    params(("class" = String, Path)),
    request_body = ClassChange,
    responses((status = 200, description = "The class", body = ClassView)),
)]
pub async fn change_class(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<ClassView>, Problem> {
    let users = &app.services.users;
    Ok(Json(
        users
            .change_class(&identity.caller, name, extract::json(body))
            .await?,
    ))
}

/// End a class
///
/// Those who have access only through the class lose it. Running jobs go on.
#[utoipa::path(
    post,
    path = routes::end_class::PATH,
    params(("class" = String, Path)),
    responses((status = 200, description = "The class", body = ClassView)),
)]
pub async fn end_class(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<Json<ClassView>, Problem> {
    let users = &app.services.users;
    Ok(Json(users.end_class(&identity.caller, name).await?))
}

/// Accept your invitation to a class
#[utoipa::path(
    post,
    path = routes::join_class::PATH,
    params(("class" = String, Path)),
    responses((status = 200, description = "The class", body = ClassView)),
)]
pub async fn join_class(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<Json<ClassView>, Problem> {
    let users = &app.services.users;
    Ok(Json(users.join_class(&identity.caller, name).await?))
}

/// Add people to a class
///
/// Newcomers get an account and a welcome mail. A sponsor only invites those who have access already.
#[utoipa::path(
    post,
    path = routes::import_class::PATH,
    params(("class" = String, Path)),
    request_body = Import,
    responses((status = 200, description = "What was done", body = Imported)),
)]
pub async fn import_class(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> Result<Json<Imported>, Problem> {
    let users = &app.services.users;
    Ok(Json(
        users
            .import_class(&identity.caller, name, extract::json(body))
            .await?,
    ))
}

/// Take someone out of a class, or leave it
#[utoipa::path(
    delete,
    path = routes::remove_class_member::PATH,
    params(("class" = String, Path), ("user" = String, Path)),
    responses((status = 204, description = "The member is removed")),
)]
pub async fn remove_class_member(
    State(app): Shared,
    identity: Identity,
    Path((name, user)): Path<(String, String)>,
) -> Result<StatusCode, Problem> {
    let users = &app.services.users;
    users
        .remove_from_class(&identity.caller, name, user)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
