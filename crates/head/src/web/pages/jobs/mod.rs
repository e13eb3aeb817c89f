//! The pages about jobs, and what they share: finding a job, and its values for a template.
//!
//! `/jobs/12` is the page of a job, or of a whole array. `/jobs/12_3` is the page of one task.

mod actions;
mod lists;
mod show;

use serde_json::{Value, json};
use turno_model::files::upload_name_in;
use turno_model::ids::JobSelector;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_model::view::{JobPage, JobView};

pub use self::actions::{show_submitted, update};
pub use self::lists::{list, overview};
pub use self::show::show;
use crate::problems::no_such_job;
use crate::web::context::Context;

const PAGE_JOBS: usize = 50;
/// The most calls for one page. The API may return an empty page that still has a next one.
const CALLS_MAX: usize = 20;

/// What a job's id in an address selects.
pub struct Selection {
    /// The job, the tasks or the whole array, by the id that users see.
    pub selector: JobSelector,
    /// The job's record. An array has several, and this is one of those that are selected.
    pub job: JobView,
}

impl Selection {
    /// Finds what an id like `12` or `12_3` selects.
    pub async fn find(context: &Context, id: &str) -> Result<Self, Problem> {
        let selector: JobSelector = id
            .parse()
            .map_err(|cause| ProblemKind::NotFound.with_detail(cause))?;
        if selector.tasks.is_some() {
            let page = fetch_page(context, &[("id", &selector.to_string())], None).await?;
            let job = page.jobs.into_iter().next();
            let job = job.ok_or_else(|| no_such_job(&selector))?;
            return Ok(Self { selector, job });
        }

        let job = context.api.call(routes::get_job(selector.id)).await?;
        let label = job.label();
        // A task that has started also has an id of its own, apart from its array's.
        let selector = if label.id == selector.id {
            selector
        } else {
            label
        };
        Ok(Self { selector, job })
    }

    pub fn is_whole_array(&self) -> bool {
        self.job.array.is_some() && self.selector.tasks.is_none()
    }

    /// Returns whether the record also stands for tasks that are not selected. Such tasks have not
    /// started.
    pub fn shares_its_record(&self) -> bool {
        self.selector.tasks.is_some() && self.selector != self.job.label()
    }

    /// Returns the path of the selection's page. Several tasks are shown on their array's page.
    pub fn page(&self) -> String {
        self.selector.page_path()
    }
}

/// Returns whether a job has run in a directory that was made for it.
pub fn is_in_upload(job: &JobView) -> bool {
    let directory = job.details.as_ref().map(|details| details.chdir.path());
    directory.and_then(upload_name_in).is_some()
}

/// Returns a job's fields, with the derived values that the API leaves to its clients.
pub(super) fn job_values(job: &JobView) -> Value {
    let size = job.size();
    let mut values = json!(job);
    values["label"] = job.label().to_string().into();
    values["page"] = job.label().page_path().into();
    values["task_count"] = job
        .array
        .as_ref()
        .map_or(1, |array| array.tasks.len())
        .into();
    values["is_live"] = job.state.is_live().into();
    values["is_in_upload"] = is_in_upload(job).into();
    values["nodes"] = json!(job.nodes().collect::<Vec<_>>());
    values["size"] = json!({
        "nodes": size.nodes,
        "cpus": size.cpus,
        "gpus": size.gpus,
        "gpu_share": job.gpu_share(),
        "shares_gpu": job.request.shares_gpu() && size.gpus == 0,
        "memory_mib": size.memory_mib,
    });
    values["total_usage"] = json!(job.total_usage());
    values
}

/// Returns the first page of matching jobs that is not empty.
async fn fetch_page(
    context: &Context,
    filters: &[(&str, &str)],
    after: Option<&str>,
) -> Result<JobPage, Problem> {
    let request = || {
        routes::list_jobs()
            .query_pairs(filters)
            .query("limit", PAGE_JOBS)
    };
    let mut page = context
        .api
        .call(request().optional_query("after", after))
        .await?;
    for _ in 1..CALLS_MAX {
        match page.next {
            Some(next) if page.jobs.is_empty() => {
                page = context.api.call(request().query("after", next)).await?;
            }
            _ => break,
        }
    }
    Ok(page)
}

/// Returns a page of jobs as a template's values.
async fn fetch_rows(
    context: &Context,
    filters: &[(&str, &str)],
    after: Option<&str>,
) -> Result<Value, Problem> {
    let page = fetch_page(context, filters, after).await?;
    let jobs: Vec<_> = page.jobs.iter().map(job_values).collect();
    Ok(json!({ "jobs": jobs, "next": page.next }))
}
