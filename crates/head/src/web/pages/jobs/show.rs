//! The page of one job or task, and the page of a whole array.

use serde_json::{Value, json};
use turno_model::ids::User;
use turno_model::job::StateName;
use turno_model::routes;
use turno_model::view::JobView;
use turno_policy::Action;

use super::{Selection, fetch_rows, job_values};
use crate::web::context::Context;
use crate::web::pages::{fetch_section, split_result};
use crate::web::reply::{PageResult, page, redirect};

pub async fn show(context: Context) -> PageResult {
    let selection = Selection::find(&context, context.path_param("id")).await?;
    let tasks = selection.selector.tasks.as_ref();
    if selection.is_whole_array() {
        show_array(&context, &selection).await
    } else if tasks.is_some_and(|tasks| tasks.len() > 1) {
        redirect(&selection.page())
    } else {
        show_job(&context, &selection).await
    }
}

async fn show_job(context: &Context, selection: &Selection) -> PageResult {
    let job = &selection.job;
    let owner = &owner_of(job);
    let has_started = job.started.is_some();
    let shows_samples = has_started && job.details.is_some();
    let shows_files = context.may(Action::FetchFiles { owner })
        && has_started
        && (!job.state.is_live() || context.query_param("files").is_some());

    let (why, samples, steps, files) = tokio::join!(
        fetch_explanation(context, selection),
        fetch_section(context, shows_samples, routes::job_samples(job.id)),
        fetch_section(context, job.steps > 0, routes::list_steps(job.id)),
        fetch_section(context, shows_files, routes::list_job_files(job.id)),
    );
    let may_rerun =
        may_rerun(context, job) && !job.state.is_live() && !selection.shares_its_record();
    let values = json!({
        "job": selection_values(selection),
        "why": why,
        "samples": samples,
        "steps": steps,
        "files": files,
        "may_change": may_change(context, owner),
        "may_rerun": may_rerun,
    });
    page("job", values)
}

fn may_change(context: &Context, owner: &User) -> bool {
    context.may(Action::ChangeJob {
        owner,
        shares_view: false,
    })
}

async fn show_array(context: &Context, selection: &Selection) -> PageResult {
    let id = selection.selector.id;
    let id_text = id.to_string();
    let mut filters = context.query_params(&["state"]);
    filters.push(("id", &id_text));
    let (counts, why, tasks) = tokio::join!(
        context.api.call(routes::count_tasks(id)),
        fetch_explanation(context, selection),
        fetch_rows(context, &filters, context.query_param("after")),
    );
    let counts = counts?;
    let count_where = |test: fn(StateName) -> bool| -> i64 {
        let states = StateName::ALL.into_iter().filter(|state| test(*state));
        states.filter_map(|state| counts.get(state.as_str())).sum()
    };
    let live_count = count_where(StateName::is_live);

    // The explanation goes into detail about one of the array's records.
    let mut explained = None;
    if let Some(record) = why["value"]["id"].as_i64() {
        explained = Some(job_values(
            &context.api.call(routes::get_job(record)).await?,
        ));
    }

    let owner = &owner_of(&selection.job);
    let (mut results, error) = split_result(tasks);
    // The last task to start keeps the array's own id, which is the lowest.
    if let Some(rows) = results
        .as_mut()
        .and_then(|page| page["jobs"].as_array_mut())
        && rows.first().is_some_and(|row| row["id"] == id.0)
    {
        rows.rotate_left(1);
    }
    let values = json!({
        "job": selection_values(selection),
        "counts": counts,
        "live_count": live_count,
        "failed_count": count_where(StateName::is_failure),
        "why": why,
        "explained": explained,
        "results": results,
        "error": error,
        "may_change": may_change(context, owner),
        "may_rerun": may_rerun(context, &selection.job) && live_count == 0,
    });
    page("array", values)
}

fn owner_of(job: &JobView) -> User {
    User {
        uid: job.uid,
        name: job.user.clone(),
    }
}

fn may_rerun(context: &Context, job: &JobView) -> bool {
    let owner = &owner_of(job);
    context.may(Action::RerunJob { owner }) && !job.attached && job.app.is_none()
}

/// Returns the values of the selection's record, under the selection's own id.
fn selection_values(selection: &Selection) -> Value {
    let mut values = job_values(&selection.job);
    values["label"] = selection.selector.to_string().into();
    values["page"] = selection.page().into();
    values
}

async fn fetch_explanation(context: &Context, selection: &Selection) -> Value {
    let request = routes::explain_job(&selection.selector).query("language", &context.language);
    fetch_section(context, true, request).await
}
