//! Routes that change live jobs.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;
use turno_model::ids::JobSelector;
use turno_model::problem::Problem;
use turno_model::routes;
use turno_model::submission::{Cancellation, JobChange};
use turno_model::view::{Cancelled, Changed};
use utoipa::IntoParams;

use super::app::Shared;
use super::extract;
use super::extract::{Path, Query};
use crate::services::auth::authenticate::Identity;
use crate::services::jobs::control::Control;

type ChangedResponse = Result<Json<Changed>, Problem>;

/// Update a job
///
/// Here and for hold, release and requeue, an array's id stands for all its live tasks, and `12_3`
/// or `12_[1-5]` for some. If only some can be changed, a warning says why.
#[utoipa::path(
    patch,
    path = routes::update_job::PATH,
    params(("id" = String, Path)),
    request_body = JobChange,
    responses((status = 200, description = "The change is stored", body = Changed)),
)]
pub async fn update(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
    body: Body,
) -> ChangedResponse {
    let change = extract::json(body).await?;
    let changed = app
        .services
        .jobs
        .update(&identity.caller, &id, change)
        .await?;
    Ok(Json(changed))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HoldQuery {
    /// Let the owner release what an admin holds.
    releasable: Option<bool>,
}

/// Hold a waiting job
#[utoipa::path(
    post,
    path = routes::hold_job::PATH,
    params(("id" = String, Path), HoldQuery),
    responses((status = 200, description = "The hold is stored", body = Changed)),
)]
pub async fn hold(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
    Query(query): Query<HoldQuery>,
) -> ChangedResponse {
    let releasable = query.releasable == Some(true);
    let changed = app
        .services
        .jobs
        .control(&identity.caller, &id, Control::Hold { releasable })
        .await?;
    Ok(Json(changed))
}

/// Release a held job
#[utoipa::path(
    post,
    path = routes::release_job::PATH,
    params(("id" = String, Path)),
    responses((status = 200, description = "The release is stored", body = Changed)),
)]
pub async fn release(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
) -> ChangedResponse {
    let changed = app
        .services
        .jobs
        .control(&identity.caller, &id, Control::Release)
        .await?;
    Ok(Json(changed))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RequeueQuery {
    /// Hold it once it is back in the queue.
    hold: Option<bool>,
}

/// Stop a running job and queue it again
#[utoipa::path(
    post,
    path = routes::requeue_job::PATH,
    params(("id" = String, Path), RequeueQuery),
    responses((status = 200, description = "The job will be stopped", body = Changed)),
)]
pub async fn requeue(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
    Query(query): Query<RequeueQuery>,
) -> ChangedResponse {
    let hold = query.hold == Some(true);
    let changed = app
        .services
        .jobs
        .control(&identity.caller, &id, Control::Requeue { hold })
        .await?;
    Ok(Json(changed))
}

/// Suspend a running job
///
/// Its processes are stopped and its time limit pauses. Other jobs may have its CPUs meanwhile.
#[utoipa::path(
    post,
    path = routes::suspend_job::PATH,
    params(("id" = String, Path)),
    responses((status = 200, description = "The job is suspended", body = Changed)),
)]
pub async fn suspend(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
) -> ChangedResponse {
    let changed = app.services.jobs.suspend(&identity.caller, &id).await?;
    Ok(Json(changed))
}

/// Resume a suspended job
#[utoipa::path(
    post,
    path = routes::resume_job::PATH,
    params(("id" = String, Path)),
    responses((status = 200, description = "The job runs again", body = Changed)),
)]
pub async fn resume(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
) -> ChangedResponse {
    let changed = app.services.jobs.resume(&identity.caller, &id).await?;
    Ok(Json(changed))
}

/// Cancel a job
///
/// An array's id cancels all its tasks, and `12_3` one. Cancelling an ended job does nothing.
#[utoipa::path(
    delete,
    path = routes::cancel_job::PATH,
    params(("id" = String, Path)),
    responses((status = 200, description = "The cancel is stored", body = Cancelled)),
)]
pub async fn cancel_one(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
) -> Result<Json<Cancelled>, Problem> {
    let jobs = app.services.jobs.cancel_one(&identity.caller, id).await?;
    Ok(Json(Cancelled { jobs }))
}

/// Cancel or signal several jobs
#[utoipa::path(
    post,
    path = routes::cancel_jobs::PATH,
    request_body = Cancellation,
    responses((status = 200, description = "The cancels are stored", body = Cancelled)),
)]
pub async fn cancel_many(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<Cancelled>, Problem> {
    let cancellation = extract::json(body).await?;
    let jobs = app
        .services
        .jobs
        .cancel_many(&identity.caller, cancellation)
        .await?;
    Ok(Json(Cancelled { jobs }))
}
