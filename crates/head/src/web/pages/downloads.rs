//! Passes users' files from the API to the browser, which cannot call the API with its cookie.

use axum::http::{HeaderValue, header};
use turno_model::ids::JobId;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{self, ApiRequest, NoBody, RawBytes};

use super::jobs::Selection;
use crate::web::context::Context;
use crate::web::reply::{PageResult, Reply};

pub async fn job_output(context: Context) -> PageResult {
    forward(&context, routes::job_output(record_id(&context).await?)).await
}

pub async fn job_script(context: Context) -> PageResult {
    let selection = Selection::find(&context, context.path_param("id")).await?;
    forward(&context, routes::job_script(selection.job.id)).await
}

pub async fn job_file(context: Context) -> PageResult {
    forward(&context, routes::job_file(record_id(&context).await?)).await
}

pub async fn job_archive(context: Context) -> PageResult {
    forward(&context, routes::job_archive(record_id(&context).await?)).await
}

/// Returns the id of the record that has the files of the job or task in the path.
async fn record_id(context: &Context) -> Result<JobId, Problem> {
    let selection = Selection::find(context, context.path_param("id")).await?;
    if selection.shares_its_record() {
        let task = selection.selector;
        return Err(ProblemKind::Conflict.with_detail(format!("the task {task} has not started")));
    }
    Ok(selection.job.id)
}

pub async fn ticket_attachment(context: Context) -> PageResult {
    let ticket = context.path_param("id");
    let attachment = context.path_param("attachment");
    forward(&context, routes::ticket_attachment(ticket, attachment)).await
}

pub async fn unmatched_mail(context: Context) -> PageResult {
    forward(
        &context,
        routes::get_unmatched_mail(context.path_param("id")),
    )
    .await
}

/// Streams the API's response to `request`, to which it adds the browser's query.
async fn forward(context: &Context, request: ApiRequest<NoBody, RawBytes>) -> PageResult {
    let request = request.encoded_query(&context.raw_query);
    let mut response = context.api.download(request).await?;

    let headers = response.headers_mut();
    // The content is a user's, so it must not run in the portal's origin.
    let sandbox = HeaderValue::from_static("default-src 'none'; sandbox");
    headers.insert(header::CONTENT_SECURITY_POLICY, sandbox);
    // Without this, nginx would hold live output back.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(Reply::Raw(response))
}
