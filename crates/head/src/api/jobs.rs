//! Routes for submitting, listing and showing jobs, and for their steps.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use turno_model::ids::{Digest, JobId, JobSelector};
use turno_model::limits::{MODULE_BYTES_MAX, PAGE_JOBS_MAX};
use turno_model::paging::{PageOrder, Paging};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_model::submission::{JobFilter, RerunRequest, Submission};
use turno_model::summary::SummaryPage;
use turno_model::view::{JobPage, JobView, ModuleReceipt, Receipt, StepReceipt};
use turno_slurm::values;
use turno_store::Idempotency;
use utoipa::IntoParams;

use super::app::Shared;
use super::extract;
use super::extract::{Path, Query, idempotency_key, key_digest};
use super::response::PLAIN_TEXT;
use crate::services::auth::authenticate::Identity;
use crate::services::input::{check_filter_items, checked_label};
use crate::services::jobs::queries::Listing;
use crate::services::jobs::submit::SubmitRequest;
use crate::services::jobs::submit::step::StepOptions;

/// Submit a job
///
/// The job is on disk when the answer comes.
#[utoipa::path(
    post,
    path = routes::submit_job::PATH,
    request_body = Submission,
    params(
        (
            "Idempotency-Key" = Option<String>,
            Header,
            description = "The same request with the same key makes one job",
        ),
    ),
    responses((status = 200, description = "The job's id", body = Receipt)),
)]
pub async fn submit(
    State(app): Shared,
    identity: Identity,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let key = idempotency_key(&identity, &headers);
    let request = async move {
        let (submission, idempotency) = extract::json_with_key(body, key).await?;
        Ok(SubmitRequest {
            submission,
            idempotency,
            app: None,
        })
    };
    let receipt = app
        .services
        .jobs
        .submit(&identity.caller, &identity.account, request)
        .await?;
    Ok(Json(receipt))
}

/// Submit an ended job again, as a new one
///
/// It passes the same checks as any submission. Its environment and dependency are not repeated;
/// the warnings say so. A job that ran in an upload gets a new one with the same input files.
#[utoipa::path(
    post,
    path = routes::rerun_job::PATH,
    params(("id" = i64, Path), ("Idempotency-Key" = Option<String>, Header)),
    request_body = Option<RerunRequest>,
    responses((status = 200, description = "The new job's id", body = Receipt)),
)]
pub async fn rerun(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let key = idempotency_key(&identity, &headers);
    let request = async move {
        let bytes = extract::request_bytes(body).await?;
        let request = Digest::of(&[format!("rerun {id}").as_bytes(), &bytes].concat());
        let idempotency = key.map(|key| Idempotency { key, request });
        Ok((extract::parse_json(&bytes)?, idempotency))
    };
    let receipt = app
        .services
        .jobs
        .rerun(&identity.caller, &identity.account, id, request)
        .await?;
    Ok(Json(receipt))
}

/// Find the job that a request has made
///
/// It takes the `Idempotency-Key` of a submission whose answer was lost.
#[utoipa::path(
    get,
    path = routes::find_submission::PATH,
    params(("key" = String, Path)),
    responses((status = 200, description = "The job's id", body = Receipt)),
)]
pub async fn find_submission(
    State(app): Shared,
    identity: Identity,
    Path(key): Path<String>,
) -> Result<Json<Receipt>, Problem> {
    let key = key_digest(&identity, key.as_bytes());
    Ok(Json(
        app.services
            .jobs
            .find_submission(&identity.caller, key)
            .await?,
    ))
}

/// Count the tasks of an array
#[utoipa::path(
    get,
    path = routes::count_tasks::PATH,
    params(("id" = i64, Path)),
    responses((status = 200, description = "By state", body = BTreeMap<String, i64>)),
)]
pub async fn count_tasks(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
) -> Result<Json<BTreeMap<String, i64>>, Problem> {
    Ok(Json(
        app.services.jobs.count_tasks(&identity.caller, id).await?,
    ))
}

/// Upload a module
///
/// Jobs may then name it by its digest for 23 hours.
#[utoipa::path(
    post,
    path = routes::upload_module::PATH,
    request_body(content = String, content_type = "application/wasm"),
    responses((status = 200, description = "The module is stored", body = ModuleReceipt)),
)]
pub async fn upload_module(
    State(app): Shared,
    identity: Identity,
    body: Body,
) -> Result<Json<ModuleReceipt>, Problem> {
    let module = extract::bytes(body, "the module", MODULE_BYTES_MAX);
    let digest = app
        .services
        .jobs
        .upload_module(&identity.caller, module)
        .await?;
    Ok(Json(ModuleReceipt { digest }))
}

/// Each filter is a list with commas.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Like `12,13_4,14_[1-5]`.
    id: Option<String>,
    user: Option<String>,
    name: Option<String>,
    /// A text that the name must contain, in any case. It is no list, so it may have commas.
    name_part: Option<String>,
    partition: Option<String>,
    account: Option<String>,
    node: Option<String>,
    qos: Option<String>,
    reservation: Option<String>,
    /// Like `PENDING,RUNNING`. All states by default.
    state: Option<String>,
    /// Leave out the jobs that ended more than so many seconds ago.
    ended_within_s: Option<u32>,
    /// The `next` of the page before.
    after: Option<i64>,
    #[param(inline)]
    order: Option<PageOrder>,
    /// 100 by default, and at most 10000.
    limit: Option<usize>,
}

impl ListQuery {
    /// Returns the listing, or None if the query names only states that turno's jobs never have.
    fn parse(self) -> Result<Option<Listing>, Problem> {
        let items =
            |list: &Option<String>| values::owned_items(list.as_deref().unwrap_or_default());

        let states = self.state.unwrap_or_default();
        let filter = JobFilter {
            ids: JobSelector::parse_list(&self.id.unwrap_or_default())
                .map_err(|cause| ProblemKind::Malformed.with_detail(cause))?,
            users: items(&self.user),
            names: items(&self.name),
            name_part: checked_label("the name to search for", self.name_part)?,
            partitions: items(&self.partition),
            accounts: items(&self.account),
            nodes: items(&self.node),
            qos: items(&self.qos),
            reservations: items(&self.reservation),
            states: values::parse_states(&states)
                .map_err(|cause| ProblemKind::Malformed.with_detail(cause))?,
        };
        check_filter_items(filter.item_count())?;
        let paging = Paging::new(
            self.order,
            self.after,
            self.limit.unwrap_or(100),
            PAGE_JOBS_MAX,
        )?;
        let ended_since = self
            .ended_within_s
            .map(|seconds| Timestamp::now() - SignedDuration::from_secs(seconds.into()));
        if !states.is_empty() && filter.states.is_empty() {
            return Ok(None);
        }
        Ok(Some(Listing {
            filter,
            ended_since,
            paging,
        }))
    }
}

/// List jobs
///
/// It lists live and ended jobs by id, from either end. Other users' jobs come without `details`.
#[utoipa::path(
    get,
    path = routes::list_jobs::PATH,
    params(ListQuery),
    responses((status = 200, description = "One page", body = JobPage)),
)]
pub async fn list(
    State(app): Shared,
    identity: Identity,
    Query(query): Query<ListQuery>,
) -> Result<Json<JobPage>, Problem> {
    let page = app
        .services
        .jobs
        .list(&identity.caller, query.parse()?)
        .await?;
    Ok(Json(page))
}

/// List the queue in brief
///
/// It lists only the jobs that wait or run, with what `squeue` usually shows. For a long queue this
/// is much quicker than `/jobs`.
#[utoipa::path(
    get,
    path = routes::list_job_summaries::PATH,
    params(ListQuery),
    responses((status = 200, description = "One page", body = SummaryPage)),
)]
pub async fn queue(
    State(app): Shared,
    identity: Identity,
    Query(query): Query<ListQuery>,
) -> Result<Json<SummaryPage>, Problem> {
    let page = app
        .services
        .jobs
        .summaries(&identity.caller, query.parse()?)
        .await?;
    Ok(Json(page))
}

/// Show a job
#[utoipa::path(
    get,
    path = routes::get_job::PATH,
    params(("id" = i64, Path)),
    responses((status = 200, description = "The job", body = JobView)),
)]
pub async fn show(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
) -> Result<Json<JobView>, Problem> {
    Ok(Json(app.services.jobs.show(&identity.caller, id).await?))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Wait only for this job, also if it has its array's id.
    alone: Option<bool>,
}

/// Wait for a job to end
///
/// For an array's id it waits for every task, and shows the first that did not complete, if any.
#[utoipa::path(
    get,
    path = routes::wait_for_job::PATH,
    params(("id" = i64, Path), WaitQuery),
    responses((status = 200, description = "The ended job", body = JobView)),
)]
pub async fn wait(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<WaitQuery>,
) -> Result<Json<JobView>, Problem> {
    let alone = query.alone == Some(true);
    let job = app.services.jobs.wait(&identity.caller, id, alone).await?;
    Ok(Json(job))
}

/// Read a job's script
#[utoipa::path(
    get,
    path = routes::job_script::PATH,
    params(("id" = i64, Path)),
    responses(
        (
            status = 200,
            description = "The script as it runs",
            body = String,
            content_type = "text/plain",
        ),
    ),
)]
pub async fn script(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
) -> Result<impl IntoResponse, Problem> {
    let script = app.services.jobs.script(&identity.caller, id).await?;
    Ok((PLAIN_TEXT, script))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StepQuery {
    /// With false, the answer is `step-busy` in place of a wait.
    wait: Option<bool>,
}

/// Start a step in a running job
///
/// It waits while other steps have its CPUs. A client must then attach to it on each of its nodes.
#[utoipa::path(
    post,
    path = routes::start_step::PATH,
    params(("id" = i64, Path), StepQuery, ("Idempotency-Key" = Option<String>, Header)),
    request_body = Submission,
    responses((status = 200, description = "The step, and where it lies", body = StepReceipt)),
)]
pub async fn start_step(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<StepQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<StepReceipt>, Problem> {
    let options = StepOptions {
        key: idempotency_key(&identity, &headers),
        waits: query.wait != Some(false),
    };
    let receipt = app
        .services
        .jobs
        .start_step(
            &identity.caller,
            &identity.account,
            id,
            extract::json(body),
            options,
        )
        .await?;
    Ok(Json(receipt))
}

/// Stop a step
///
/// The job goes on.
#[utoipa::path(
    delete,
    path = routes::stop_step::PATH,
    params(("id" = i64, Path), ("step" = u32, Path)),
    responses((status = 204, description = "The step is told to stop, if it runs")),
)]
pub async fn stop_step(
    State(app): Shared,
    identity: Identity,
    Path((id, step)): Path<(JobId, u32)>,
) -> Result<StatusCode, Problem> {
    app.services
        .jobs
        .stop_step(&identity.caller, id, step)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
