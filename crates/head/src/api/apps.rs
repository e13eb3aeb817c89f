//! Routes for apps.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use turno_model::app::{AppCatalog, AppExtension, AppLink, AppLinkRequest, AppRequest, AppView};
use turno_model::ids::{Digest, JobId};
use turno_model::problem::Problem;
use turno_model::routes;
use turno_model::view::{Changed, Receipt};
use turno_policy::Via;

use super::accounting::WhyQuery;
use super::app::Shared;
use super::auth::bearer;
use super::extract::{self, Path, Query, idempotency_key};
use crate::services::auth::authenticate::Identity;

/// List the apps that can be started
#[utoipa::path(
    get,
    path = routes::app_catalog::PATH,
    responses((status = 200, description = "The site's apps", body = AppCatalog)),
)]
pub async fn app_catalog(
    State(app): Shared,
    identity: Identity,
) -> Result<Json<AppCatalog>, Problem> {
    Ok(Json(app.services.apps.catalog(&identity.caller)?))
}

/// List your apps
///
/// The live ones come first, and then up to five that have ended in the last day.
#[utoipa::path(
    get,
    path = routes::list_apps::PATH,
    params(WhyQuery),
    responses((status = 200, description = "The apps, newest first", body = Vec<AppView>)),
)]
pub async fn list_apps(
    State(app): Shared,
    identity: Identity,
    Query(WhyQuery { language }): Query<WhyQuery>,
) -> Result<Json<Vec<AppView>>, Problem> {
    let apps = &app.services.apps;
    Ok(Json(
        apps.list(&identity.caller, language.as_deref()).await?,
    ))
}

/// Start an app
///
/// It is submitted as a job. Cancel that job to stop it.
#[utoipa::path(
    post,
    path = routes::start_app::PATH,
    request_body = AppRequest,
    params(
        (
            "Idempotency-Key" = Option<String>,
            Header,
            description = "The same request with the same key makes one job",
        ),
    ),
    responses((status = 200, description = "The job's id", body = Receipt)),
)]
pub async fn start_app(
    State(app): Shared,
    identity: Identity,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let request = extract::json_with_key(body, idempotency_key(&identity, &headers));
    let apps = &app.services.apps;
    let receipt = apps.start(&identity.caller, &identity.account, request);
    Ok(Json(receipt.await?))
}

/// Show one of your apps
#[utoipa::path(
    get,
    path = routes::get_app::PATH,
    params(("id" = i64, Path), WhyQuery),
    responses((status = 200, description = "The app", body = AppView)),
)]
pub async fn get_app(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(WhyQuery { language }): Query<WhyQuery>,
) -> Result<Json<AppView>, Problem> {
    let apps = &app.services.apps;
    let view = apps.get(&identity.caller, id, language.as_deref());
    Ok(Json(view.await?))
}

/// Make a link that opens one of your apps
///
/// Whoever follows the link first can use the app as you, until the token that made it is revoked.
#[utoipa::path(
    post,
    path = routes::create_app_link::PATH,
    params(("id" = i64, Path)),
    request_body = AppLinkRequest,
    responses((status = 200, description = "The link", body = AppLink)),
)]
pub async fn create_app_link(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    parts: Parts,
    body: Body,
) -> Result<Json<AppLink>, Problem> {
    let token = match identity.caller.via {
        Via::Token => bearer(&parts).map(|token| Digest::of(token.as_bytes())),
        _ => None,
    };
    let apps = &app.services.apps;
    let link = apps.create_link(&identity.caller, id, token, extract::json(body));
    Ok(Json(link.await?))
}

/// Give one of your running apps more time
///
/// The new limit must be within the policy and the partition's maximum. It may not delay a job that
/// was waiting before the app started.
#[utoipa::path(
    post,
    path = routes::extend_app::PATH,
    params(("id" = i64, Path)),
    request_body = AppExtension,
    responses((status = 200, description = "It has the new limit", body = Changed)),
)]
pub async fn extend_app(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    body: Body,
) -> Result<Json<Changed>, Problem> {
    let apps = &app.services.apps;
    let changed = apps.extend(&identity.caller, id, extract::json(body));
    Ok(Json(changed.await?))
}
