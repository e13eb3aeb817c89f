//! The route for the committee's report.

use axum::Json;
use axum::extract::State;
use turno_model::committee::CommitteeReport;
use turno_model::problem::Problem;
use turno_model::routes;

use super::accounting::PeriodQuery;
use super::app::Shared;
use super::extract::Query;
use crate::services::auth::authenticate::Identity;

/// Report on a period for the lab's committee
///
/// The report covers each day, in the cluster's time zone, that the period touches. By default it
/// starts with the cluster's history, and ends today.
#[utoipa::path(
    get,
    path = routes::committee_report::PATH,
    params(PeriodQuery),
    responses((status = 200, description = "The report", body = CommitteeReport)),
)]
pub async fn committee_report(
    State(app): Shared,
    identity: Identity,
    Query(PeriodQuery { from, to }): Query<PeriodQuery>,
) -> Result<Json<CommitteeReport>, Problem> {
    let reports = &app.services.reports;
    let report = reports.committee_report(&identity.caller, from, to).await?;
    Ok(Json(report))
}
