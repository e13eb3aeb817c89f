//! Routes for monitoring, at the paths where such tools look, and for `turno doctor`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use turno_model::doctor::DoctorReport;
use turno_model::problem::Problem;
use turno_model::routes;

use super::app::{App, Shared};
use super::auth::bearer;
use crate::services::auth::authenticate::{Identity, MetricsReader};

impl FromRequestParts<Arc<App>> for MetricsReader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        app.services
            .auth
            .authenticate_metrics_reader(parts.extensions.get(), bearer(parts))
            .await
    }
}

/// Show metrics for Prometheus
///
/// They name no user and no job. Any user's token will do, and so will one that is `metrics_only`.
#[utoipa::path(
    get,
    path = routes::metrics::PATH,
    responses(
        (
            status = 200,
            description = "The figures",
            body = String,
            content_type = "application/openmetrics-text",
        ),
    ),
)]
pub async fn metrics(
    State(app): Shared,
    reader: MetricsReader,
) -> Result<impl IntoResponse, Problem> {
    let metrics = app.services.monitoring.metrics(&reader.caller).await?;
    let format = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    Ok((format, metrics))
}

/// Say that the head is alive
#[utoipa::path(
    get,
    path = routes::liveness::PATH,
    security(()),
    responses((status = 200, description = "The head is running", body = String, content_type = "text/plain")),
)]
pub async fn alive() -> &'static str {
    "alive\n"
}

/// Say whether the scheduler and the database answer
#[utoipa::path(
    get,
    path = routes::readiness::PATH,
    security(()),
    responses((status = 200, description = "The head is ready", body = String, content_type = "text/plain")),
)]
pub async fn ready(State(app): Shared) -> Result<&'static str, Problem> {
    app.services.monitoring.check_ready().await?;
    Ok("ready\n")
}

/// Check the head's database, mail and disk
#[utoipa::path(
    get,
    path = routes::doctor::PATH,
    operation_id = "checkup",
    responses((status = 200, description = "What was found", body = DoctorReport)),
)]
pub async fn doctor(State(app): Shared, identity: Identity) -> Result<Json<DoctorReport>, Problem> {
    let report = app.services.monitoring.doctor(&identity.caller).await?;
    Ok(Json(report))
}
