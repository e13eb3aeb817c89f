//! Routes for the policy, its text, and the cases that it opens.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use turno_model::people::{AcceptRulesRequest, Case, CloseCaseRequest};
use turno_model::policy::{DraftResult, Policy, PolicyDraft, Reloaded, RulesView};
use turno_model::problem::Problem;
use turno_model::routes;
use utoipa::IntoParams;

use super::app::Shared;
use super::extract;
use super::extract::{Path, Query};
use crate::services::auth::authenticate::{Identity, MaybeSuspended};

/// Show the policy in force
#[utoipa::path(
    get,
    path = routes::get_policy::PATH,
    operation_id = "show_policy",
    responses((status = 200, description = "The policy", body = Policy)),
)]
pub async fn show(State(app): Shared, identity: Identity) -> Result<Json<Policy>, Problem> {
    Ok(Json(app.services.policies.show(&identity.caller)?))
}

/// Read the policy's folder again
///
/// If it is wrong, the policy in force stays so.
#[utoipa::path(
    post,
    path = routes::reload_policy::PATH,
    responses((status = 200, description = "The policy is in force", body = Reloaded)),
)]
pub async fn reload(State(app): Shared, identity: Identity) -> Result<Json<Reloaded>, Problem> {
    Ok(Json(app.services.policies.reload(&identity.caller).await?))
}

/// List the past jobs that a draft would have refused
#[utoipa::path(
    post,
    path = routes::try_policy::PATH,
    request_body = PolicyDraft,
    responses((status = 200, description = "The jobs", body = DraftResult)),
)]
pub async fn try_draft(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<DraftResult>, Problem> {
    let result = app
        .services
        .policies
        .try_draft(&identity.caller, extract::json(body))
        .await?;
    Ok(Json(result))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RulesQuery {
    /// The caller's own by default.
    language: Option<String>,
}

/// Read the rules, and the lab's acknowledgement
#[utoipa::path(
    get,
    path = routes::get_rules::PATH,
    params(RulesQuery),
    responses((status = 200, description = "The text", body = RulesView)),
)]
pub async fn rules(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Query(query): Query<RulesQuery>,
) -> Result<Json<RulesView>, Problem> {
    let language = query.language.as_deref();
    let rules = app.services.policies.rules(&identity.caller, language)?;
    Ok(Json(rules))
}

/// Accept the rules
#[utoipa::path(
    post,
    path = routes::accept_rules::PATH,
    request_body = AcceptRulesRequest,
    responses((status = 204, description = "The acceptance is recorded")),
)]
pub async fn accept(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<StatusCode, Problem> {
    app.services
        .policies
        .accept_rules(&identity.caller, extract::json(body))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the cases of forbidden use
#[utoipa::path(
    get,
    path = routes::list_cases::PATH,
    responses((status = 200, description = "Open and closed, by id", body = Vec<Case>)),
)]
pub async fn cases(State(app): Shared, identity: Identity) -> Result<Json<Vec<Case>>, Problem> {
    Ok(Json(app.services.policies.cases(&identity.caller).await?))
}

/// Close a case, and perhaps exempt its user
#[utoipa::path(
    post,
    path = routes::close_case::PATH,
    params(("id" = u64, Path)),
    request_body = CloseCaseRequest,
    responses((status = 200, description = "The case", body = Case)),
)]
pub async fn close_case(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<u64>,
    body: Body,
) -> Result<Json<Case>, Problem> {
    let case = app
        .services
        .policies
        .close_case(&identity.caller, id, extract::json(body))
        .await?;
    Ok(Json(case))
}
