//! Finds one of the caller's live jobs by its id or its name.

use anyhow::{Context, ensure};
use turno_client::{Client, JobQuery};
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::submission::JobFilter;
use turno_model::text;
use turno_model::view::JobView;

use crate::filter;

/// Does the same as [`find`], and fails if there is no such job.
pub async fn require(client: &Client, job: &str) -> anyhow::Result<JobSelector> {
    find(client, job).await?.with_context(|| no_such_name(job))
}

/// Returns the error for a name that none of the caller's live jobs has.
pub fn no_such_name(name: &str) -> String {
    format!("you have no running or pending job named {name:?}; `squeue --me` lists your jobs")
}

/// Returns the id that `job` is, or that of the caller's live job of this name.
pub async fn find(client: &Client, job: &str) -> anyhow::Result<Option<JobSelector>> {
    if let Ok(selector) = job.parse() {
        return Ok(Some(selector));
    }
    let filter = JobFilter {
        users: vec![filter::current_user()],
        states: vec![StateName::Running, StateName::Suspended, StateName::Pending],
        name_part: Some(job.to_owned()),
        ..JobFilter::default()
    };
    let query = JobQuery {
        filter,
        ended_within_s: None,
    };
    let mut jobs = client.jobs(&query).await?;
    // Some clients write a host name in lower case.
    jobs.retain(|found| found.name.eq_ignore_ascii_case(job));
    prefer(&mut jobs, |found| found.name == job);
    prefer(&mut jobs, |found| found.state != StateName::Pending);

    let ids: Vec<_> = jobs.iter().map(|job| job.label().to_string()).collect();
    ensure!(
        ids.len() <= 1,
        "you have several jobs named {job:?}; give one of their ids: {}",
        text::truncated_list(&ids)
    );
    Ok(jobs.first().map(JobView::label))
}

/// Keeps only the preferred jobs, if there are any.
fn prefer(jobs: &mut Vec<JobView>, is_preferred: impl Fn(&JobView) -> bool) {
    if jobs.iter().any(&is_preferred) {
        jobs.retain(is_preferred);
    }
}
