//! Routes for tickets. Most accept a user who is suspended or has expired.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use serde::de::DeserializeOwned;
use turno_model::ids::{JobSelector, TicketId};
use turno_model::limits::MAIL_BYTES_MAX;
use turno_model::problem::Problem;
use turno_model::routes;
use turno_model::ticket::{
    Approval, JobReport, Merge, NewTicket, TicketChange, TicketFilter, TicketPage, TicketReply,
    TicketView,
};

use super::app::Shared;
use super::extract;
use super::extract::{Path, Query};
use super::response::download_headers;
use crate::services::auth::authenticate::{Identity, MaybeSuspended};

type TicketResponse = Result<Json<TicketView>, Problem>;

/// Reads and parses a JSON body that may be as large as a mail.
async fn json_with_attachments<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let bytes = extract::bytes(body, "the request", MAIL_BYTES_MAX).await?;
    tokio::task::block_in_place(|| extract::parse_json(&bytes))
}

/// Preview what a ticket would carry about a job
#[utoipa::path(
    get,
    path = routes::job_report::PATH,
    params(("id" = String, Path)),
    operation_id = "job_report",
    responses((status = 200, description = "The report", body = JobReport)),
)]
pub async fn job_report(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobSelector>,
) -> Result<Json<JobReport>, Problem> {
    let report = app
        .services
        .jobs
        .ticket_report(&identity.caller, &id)
        .await?;
    Ok(Json(report))
}

/// Open a ticket
#[utoipa::path(
    post,
    path = routes::open_ticket::PATH,
    params(("Idempotency-Key" = Option<String>, Header)),
    request_body = NewTicket,
    operation_id = "open_ticket",
    responses((status = 200, description = "The ticket", body = TicketView)),
)]
pub async fn open(
    State(app): Shared,
    MaybeSuspended { identity, denial }: MaybeSuspended,
    headers: HeaderMap,
    body: Body,
) -> TicketResponse {
    let reads_jobs = denial.is_none();
    let key = extract::idempotency_key(&identity, &headers);
    let ticket = app
        .services
        .desk
        .open_ticket(
            &identity.caller,
            reads_jobs,
            key,
            json_with_attachments(body),
        )
        .await?;
    Ok(Json(ticket))
}

/// List and search tickets
///
/// The staff get everyone's, and others those that they are on.
#[utoipa::path(
    get,
    path = routes::list_tickets::PATH,
    params(TicketFilter),
    operation_id = "list_tickets",
    responses((status = 200, description = "By id", body = TicketPage)),
)]
pub async fn list(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Query(filter): Query<TicketFilter>,
) -> Result<Json<TicketPage>, Problem> {
    let page = app.services.desk.tickets(&identity.caller, filter).await?;
    Ok(Json(page))
}

/// Show a ticket with its messages
///
/// In every route for a ticket, a merged ticket stands for the one that it went into.
#[utoipa::path(
    get,
    path = routes::get_ticket::PATH,
    params(("id" = i64, Path)),
    operation_id = "show_ticket",
    responses((status = 200, description = "The ticket", body = TicketView)),
)]
pub async fn show(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path(id): Path<TicketId>,
) -> TicketResponse {
    Ok(Json(app.services.desk.ticket(&identity.caller, id).await?))
}

/// Close, reopen, assign or otherwise change a ticket
#[utoipa::path(
    patch,
    path = routes::change_ticket::PATH,
    params(("id" = i64, Path)),
    request_body = TicketChange,
    operation_id = "change_ticket",
    responses(
        (
            status = 200,
            description = "The ticket; null if the caller has left it",
            body = Option<TicketView>,
        ),
    ),
)]
pub async fn change(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path(id): Path<TicketId>,
    body: Body,
) -> Result<Json<Option<TicketView>>, Problem> {
    let change = extract::json(body).await?;
    let ticket = app
        .services
        .desk
        .change_ticket(&identity.caller, id, change)
        .await?;
    Ok(Json(ticket))
}

/// Reply, or write an internal note
#[utoipa::path(
    post,
    path = routes::reply_to_ticket::PATH,
    params(("id" = i64, Path), ("Idempotency-Key" = Option<String>, Header)),
    request_body = TicketReply,
    responses((status = 200, description = "The ticket", body = TicketView)),
)]
pub async fn reply(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path(id): Path<TicketId>,
    headers: HeaderMap,
    body: Body,
) -> TicketResponse {
    let key = extract::idempotency_key(&identity, &headers);
    let ticket = app
        .services
        .desk
        .reply(&identity.caller, id, key, json_with_attachments(body))
        .await?;
    Ok(Json(ticket))
}

/// Download an attachment
#[utoipa::path(
    get,
    path = routes::ticket_attachment::PATH,
    params(("id" = i64, Path), ("attachment" = i64, Path)),
    responses(
        (
            status = 200,
            description = "Its bytes",
            body = String,
            content_type = "application/octet-stream",
        ),
    ),
)]
pub async fn attachment(
    State(app): Shared,
    MaybeSuspended { identity, .. }: MaybeSuspended,
    Path((id, number)): Path<(TicketId, i64)>,
) -> Result<impl IntoResponse, Problem> {
    let (name, content) = app
        .services
        .desk
        .attachment(&identity.caller, id, number)
        .await?;
    let headers = download_headers("application/octet-stream", name.as_bytes());
    Ok((headers, content))
}

/// Merge a ticket into another
#[utoipa::path(
    post,
    path = routes::merge_ticket::PATH,
    params(("id" = i64, Path)),
    request_body = Merge,
    responses((status = 200, description = "The ticket that has both", body = TicketView)),
)]
pub async fn merge(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<TicketId>,
    body: Body,
) -> TicketResponse {
    let ticket = app
        .services
        .desk
        .merge_tickets(&identity.caller, id, extract::json(body))
        .await?;
    Ok(Json(ticket))
}

/// Grant a limit request, and close its ticket
///
/// What the body sets takes the place of what was asked for.
#[utoipa::path(
    post,
    path = routes::approve_ticket::PATH,
    params(("id" = i64, Path)),
    request_body = Approval,
    operation_id = "approve_ticket",
    responses((status = 200, description = "The ticket", body = TicketView)),
)]
pub async fn approve(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<TicketId>,
    body: Body,
) -> TicketResponse {
    let ticket = app
        .services
        .desk
        .approve_ticket(&identity.caller, id, extract::json(body))
        .await?;
    Ok(Json(ticket))
}
