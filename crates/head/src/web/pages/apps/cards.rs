//! The card of an app: its values for the template, and its buttons.

use serde_json::{Value, json};
use turno_model::app::{AppExtension, AppView};
use turno_model::ids::JobId;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;

use super::partitions::OpenPartition;
use super::{LIST_PATH, parse_id};
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::pages::jobs::job_values;
use crate::web::reply::PageResult;

/// The most time that one press of "Extend" adds.
const EXTENSION_S: u64 = 3600;

/// Returns an app's fields, with the derived values that its card shows.
pub fn values(app: &AppView, partitions: &[OpenPartition]) -> Value {
    let mut values = json!(app);
    values["job"] = job_values(&app.job);
    if app.time_left_s.is_some()
        && let Some(limit_s) = app.job.time_limit_s
    {
        let partition = partitions
            .iter()
            .find(|partition| Some(&partition.name) == app.job.partition.as_ref());
        let max_s = partition.map_or(u64::MAX, |partition| partition.time_s_max);
        let added_s = max_s.saturating_sub(limit_s).min(EXTENSION_S);
        values["extension"] = json!({ "added_s": added_s, "limit_s": limit_s + added_s });
    }
    values
}

/// Extends or stops the app that the path names, and returns to the page that had its card.
pub async fn update(context: Context, form: Form) -> PageResult {
    let id = parse_id(context.path_param("id"))?;
    let notice = match form.action() {
        "extend" => extend(&context, &form, id).await?,
        "stop" => stop(&context, id).await?,
        _ => return Err(unknown_action()),
    };
    if form.text("page") == LIST_PATH {
        return notice.show_at(LIST_PATH);
    }
    notice.show_at(&context.path)
}

async fn extend(context: &Context, form: &Form, id: JobId) -> Result<Notice, Problem> {
    let time_limit_s = form.number("limit")?.ok_or_else(unknown_action)?;
    let extension = AppExtension { time_limit_s };
    let changed = context.api.send(routes::extend_app(id), &extension).await?;
    Ok(Notice::done("done-app-extended")
        .with("limit", turno_slurm::time::short(time_limit_s))
        .with_warnings(changed.warnings))
}

async fn stop(context: &Context, id: JobId) -> Result<Notice, Problem> {
    // This refuses a job that is not an app.
    context.api.call(routes::get_app(id)).await?;
    let cancelled = context.api.call(routes::cancel_job(id)).await?;
    if cancelled.jobs == 0 {
        return Err(ProblemKind::Conflict.with_detail(format!(
            "job {id} had ended already, so nothing was cancelled"
        )));
    }
    Ok(Notice::done("done-app-stopped"))
}
