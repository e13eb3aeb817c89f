//! The buttons on the page of a job, a task or an array.

use turno_model::ids::Digest;
use turno_model::job::StateName;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_model::submission::{JobChange, RerunRequest};
use turno_model::view::Receipt;

use super::Selection;
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::PageResult;

/// Cancels, holds, releases, requeues, changes or reruns what the path selects.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let selection = Selection::find(&context, context.path_param("id")).await?;
    let selector = &selection.selector;
    let (notice, changed) = match form.action() {
        "cancel" => {
            return cancel(&context, &selection)
                .await?
                .show_at(&selection.page());
        }
        "rerun" => return rerun(&context, &form, &selection).await,
        "hold" => (
            Notice::done("done-held"),
            api.call(routes::hold_job(selector)).await?,
        ),
        "release" => (
            Notice::done("done-released"),
            api.call(routes::release_job(selector)).await?,
        ),
        "requeue" => (
            Notice::done("done-requeued"),
            api.call(routes::requeue_job(selector)).await?,
        ),
        "change" => {
            let change: JobChange =
                serde_json::from_value(form.json("change")).map_err(|_| unknown_action())?;
            // The limit on running tasks belongs to the whole array.
            let request = match change.running_max {
                Some(_) => routes::update_job(selector.id),
                None => routes::update_job(selector),
            };
            (
                Notice::done("done-changed"),
                api.send(request, &change).await?,
            )
        }
        _ => return Err(unknown_action()),
    };
    notice
        .with_warnings(changed.warnings)
        .show_at(&selection.page())
}

/// Cancels the selection. If it has ended by itself meanwhile, that is a refusal.
async fn cancel(context: &Context, selection: &Selection) -> Result<Notice, Problem> {
    let selector = &selection.selector;
    let cancelled = context.api.call(routes::cancel_job(selector)).await?;
    let ended_already = || {
        ProblemKind::Conflict.with_detail(format!(
            "job {selector} had ended already, so nothing was cancelled"
        ))
    };
    if cancelled.jobs == 0 {
        return Err(ended_already());
    }
    if selection.is_whole_array() {
        return Ok(Notice::done("done-tasks-cancelled"));
    }

    let job = Selection::find(context, &selector.to_string()).await?.job;
    if job.state != StateName::Cancelled && job.cancelled_by.is_none() {
        return Err(ended_already());
    }
    Ok(Notice::done("done-cancelled"))
}

/// Submits the selection again.
///
/// The idempotency key names what is run again, and not the page. So the button makes one job,
/// however often its page is loaded, and leads to that job afterwards.
async fn rerun(context: &Context, form: &Form, selection: &Selection) -> PageResult {
    let request = RerunRequest {
        tasks: form.choice("tasks")?,
        ..RerunRequest::default()
    };
    let id = selection.job.id;
    let key = Digest::of(format!("rerun {id} {}", form.text("tasks")).as_bytes());
    let api = context.api.with_key(Some(key));
    let receipt = api.send(routes::rerun_job(id), &request).await?;
    match receipt.id {
        Some(new) if receipt.repeated => Notice::done("done-rerun-before")
            .with("id", &selection.selector)
            .partial(true)
            .show_at(&format!("/jobs/{new}")),
        _ => show_submitted(receipt),
    }
}

/// Redirects to the page of a job that has just been submitted.
pub fn show_submitted(receipt: Receipt) -> PageResult {
    let path = match receipt.id {
        Some(id) => format!("/jobs/{id}"),
        None => "/jobs".to_owned(),
    };
    Notice::done("done-submitted")
        .repeat(receipt.repeated)
        .with_warnings(receipt.warnings)
        .show_at(&path)
}
