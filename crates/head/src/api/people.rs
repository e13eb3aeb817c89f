//! Routes for people, their requests for access, their sanctions and exceptions, and accounts.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use turno_model::people::{
    AccountRecord, AddressConfirmation, Exception, Import, Imported, PersonChange, PersonView,
    Publication, PublicationChange, ReasonBody, Sanction,
};
use turno_model::problem::Problem;
use turno_model::routes;
use utoipa::IntoParams;

use super::app::Shared;
use super::extract;
use super::extract::{Path, Query};
use crate::services::auth::authenticate::{Identity, MaybeSuspended};
use crate::services::users::access_requests::AccessDecision;

type PersonResponse = Result<Json<PersonView>, Problem>;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RevisionQuery {
    /// The record's `revision` as it was shown. If it has changed since, nothing is done.
    pub revision: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExceptionChoice {
    /// Ends only one exception, named by its limits with commas, by its signature, or as `whole`.
    only: Option<String>,
    /// The record's `revision` as it was shown. If it has changed since, nothing is done.
    revision: Option<String>,
}

/// Returns the name, or the caller's for `@me`.
fn resolve(identity: &Identity, name: String) -> String {
    if name == routes::ME {
        identity.caller.user.name.clone()
    } else {
        name
    }
}

/// List people
///
/// The staff get everyone, a sponsor those whom they sponsor, and others themselves.
#[utoipa::path(
    get,
    path = routes::list_users::PATH,
    operation_id = "list_users",
    responses((status = 200, description = "By name", body = Vec<PersonView>)),
)]
pub async fn list(State(app): Shared, identity: Identity) -> Json<Vec<PersonView>> {
    Json(app.services.users.list(&identity.caller))
}

/// Register a person
///
/// Someone who is registered already is refused, unless nothing would change.
#[utoipa::path(
    post,
    path = routes::add_user::PATH,
    request_body = PersonChange,
    operation_id = "add_user",
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn add(State(app): Shared, identity: Identity, body: Body) -> PersonResponse {
    let person = app
        .services
        .users
        .add(&identity.caller, extract::json(body))
        .await?;
    Ok(Json(person))
}

/// Register or change many people at once
#[utoipa::path(
    post,
    path = routes::import_users::PATH,
    request_body = Import,
    responses((status = 200, description = "What was done", body = Imported)),
)]
pub async fn import(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Imported>, Problem> {
    let summary = app
        .services
        .users
        .import(&identity.caller, extract::json(body))
        .await?;
    Ok(Json(summary))
}

/// Show a person, with their limits and what counts against them
///
/// In every route under `/users`, the name `@me` stands for the caller. Someone whose access is
/// suspended or has ended can still read their own record.
#[utoipa::path(
    get,
    path = routes::get_user::PATH,
    params(("name" = String, Path)),
    operation_id = "show_user",
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn show(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path(name): Path<String>,
) -> PersonResponse {
    let name = resolve(&identity, name);
    Ok(Json(app.services.users.show(&identity.caller, name).await?))
}

/// Change a person
///
/// People may change their own language and `mail_on`.
#[utoipa::path(
    patch,
    path = routes::change_user::PATH,
    params(("name" = String, Path), RevisionQuery),
    request_body = PersonChange,
    operation_id = "change_user",
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn change(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let change = extract::json(body).await?;
    let person = app
        .services
        .users
        .change(&identity.caller, name, change, query.revision)
        .await?;
    Ok(Json(person))
}

/// Let an address or identity sign in to a person's account
///
/// Only that person, root and the head's user may.
#[utoipa::path(
    post,
    path = routes::confirm_address::PATH,
    params(("name" = String, Path)),
    request_body = AddressConfirmation,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn confirm_address(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let AddressConfirmation { address } = extract::json(body).await?;
    let person = app
        .services
        .users
        .confirm_address(&identity.caller, name, address)
        .await?;
    Ok(Json(person))
}

/// Warn, suspend, revoke or reinstate a person
#[utoipa::path(
    post,
    path = routes::add_sanction::PATH,
    params(("name" = String, Path), RevisionQuery),
    request_body = Sanction,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn sanction(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .sanction(&identity.caller, name, extract::json(body), query.revision)
        .await?;
    Ok(Json(person))
}

/// Grant an exception to a rule, for a time
#[utoipa::path(
    post,
    path = routes::grant_exception::PATH,
    params(("name" = String, Path), RevisionQuery),
    request_body = Exception,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn grant(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .grant_exception(&identity.caller, name, extract::json(body), query.revision)
        .await?;
    Ok(Json(person))
}

/// End a person's exceptions to a rule
#[utoipa::path(
    delete,
    path = routes::end_exception::PATH,
    params(("name" = String, Path), ("rule" = String, Path), ExceptionChoice),
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn end_exception(
    State(app): Shared,
    identity: Identity,
    Path((name, rule)): Path<(String, String)>,
    Query(choice): Query<ExceptionChoice>,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .end_exception(&identity.caller, name, rule, choice.only, choice.revision)
        .await?;
    Ok(Json(person))
}

/// Record a publication
#[utoipa::path(
    post,
    path = routes::add_publication::PATH,
    params(("name" = String, Path)),
    request_body = Publication,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn publish(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .add_publication(&identity.caller, name, extract::json(body))
        .await?;
    Ok(Json(person))
}

/// Correct or remove a publication
#[utoipa::path(
    patch,
    path = routes::change_publication::PATH,
    params(("name" = String, Path)),
    request_body = PublicationChange,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn change_publication(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .change_publication(&identity.caller, name, extract::json(body))
        .await?;
    Ok(Json(person))
}

/// Measure a person's disk space now
#[utoipa::path(
    post,
    path = routes::measure_disk_usage::PATH,
    params(("name" = String, Path)),
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn measure(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> PersonResponse {
    let name = resolve(&identity, name);
    let person = app
        .services
        .users
        .measure_disk(&identity.caller, name)
        .await?;
    Ok(Json(person))
}

/// Ask for access
///
/// With a `name`, a sponsor asks for someone else.
#[utoipa::path(
    post,
    path = routes::request_access::PATH,
    request_body = PersonChange,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn request(State(app): Shared, identity: Identity, body: Body) -> PersonResponse {
    let asked = extract::json(body).await?;
    let person = app
        .services
        .users
        .request_access(&identity.caller, asked)
        .await?;
    Ok(Json(person))
}

/// Confirm a request, as its sponsor
#[utoipa::path(
    post,
    path = routes::confirm_access::PATH,
    params(("name" = String, Path), RevisionQuery),
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn confirm(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
) -> PersonResponse {
    let person = app
        .services
        .users
        .answer_request(
            &identity.caller,
            name,
            AccessDecision::Confirm,
            query.revision,
        )
        .await?;
    Ok(Json(person))
}

/// Approve a request, with any changes
///
/// It links the Unix account of that name, or has the site's command make one.
#[utoipa::path(
    post,
    path = routes::approve_access::PATH,
    params(("name" = String, Path), RevisionQuery),
    request_body = PersonChange,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn approve(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
    body: Body,
) -> PersonResponse {
    let decision = AccessDecision::Approve(extract::json(body).await?);
    let person = app
        .services
        .users
        .answer_request(&identity.caller, name, decision, query.revision)
        .await?;
    Ok(Json(person))
}

/// Withdraw a request
#[utoipa::path(
    delete,
    path = routes::withdraw_access_request::PATH,
    params(("name" = String, Path)),
    responses((status = 204, description = "The request is withdrawn")),
)]
pub async fn withdraw(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = resolve(&identity, name);
    app.services
        .users
        .withdraw_request(&identity.caller, name)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Decline a request
#[utoipa::path(
    post,
    path = routes::decline_access::PATH,
    params(("name" = String, Path), RevisionQuery),
    request_body = ReasonBody,
    responses((status = 200, description = "The person", body = PersonView)),
)]
pub async fn decline(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    Query(query): Query<RevisionQuery>,
    body: Body,
) -> PersonResponse {
    let ReasonBody { reason } = extract::json(body).await?;
    let decision = AccessDecision::Decline(reason);
    let person = app
        .services
        .users
        .answer_request(&identity.caller, name, decision, query.revision)
        .await?;
    Ok(Json(person))
}

/// Make or change an account
///
/// `GET /cluster` lists them.
#[utoipa::path(
    put,
    path = routes::put_account::PATH,
    params(("name" = String, Path)),
    request_body = AccountRecord,
    responses((status = 204, description = "The account is stored")),
)]
pub async fn put_account(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
    body: Body,
) -> Result<StatusCode, Problem> {
    app.services
        .users
        .put_account(&identity.caller, name, extract::json(body))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove an empty account
#[utoipa::path(
    delete,
    path = routes::delete_account::PATH,
    params(("name" = String, Path)),
    responses((status = 204, description = "The account is deleted")),
)]
pub async fn remove_account(
    State(app): Shared,
    identity: Identity,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    app.services
        .users
        .remove_account(&identity.caller, name)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
