//! Finds the job and the node that a user names, and checks that the job runs.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use turno_client::Client;
use turno_model::ids::{JobSelector, NodeName};
use turno_model::job::StateName;
use turno_model::view::JobView;
use turno_slurm::hostlist;

use super::NAME;
use super::settings::HOST_SUFFIX;
use crate::{filter, job_names, print};

/// How long a job gets to start, since it may have been submitted a moment ago.
const START_TIME: Duration = Duration::from_secs(3);
const POLL_PAUSE_FIRST: Duration = Duration::from_millis(50);
const POLL_PAUSE_MAX: Duration = Duration::from_secs(2);

/// A running job, and one of its nodes.
pub struct Target {
    pub job: JobView,
    pub node: NodeName,
}

impl Target {
    /// Finds a job by its id or its name. With `waits`, it waits for as long as the job is pending.
    pub async fn find(
        client: &Client,
        job: &str,
        node: Option<&str>,
        waits: bool,
    ) -> anyhow::Result<Self> {
        let selector = job_names::require(client, job).await?;
        Self::on_node(wait_until_running(client, &selector, waits).await?, node)
    }

    /// Finds the target of the host name `JOB.turno` or `NODE.JOB.turno`.
    pub async fn of_host(client: &Client, host: &str, waits: bool) -> anyhow::Result<Self> {
        let name = host.strip_suffix(HOST_SUFFIX).unwrap_or(host);
        for (node, job) in readings(name) {
            if let Some(selector) = job_names::find(client, job).await? {
                return Self::on_node(wait_until_running(client, &selector, waits).await?, node);
            }
        }
        bail!(job_names::no_such_name(name))
    }

    /// Returns the host name of this target.
    pub fn host(&self) -> String {
        format!("{}.{}{HOST_SUFFIX}", self.node, self.job.label())
    }

    fn on_node(job: JobView, wanted: Option<&str>) -> anyhow::Result<Self> {
        let is_wanted = |node: &&NodeName| wanted.is_none_or(|name| ***node == *name);
        let Some(node) = job.nodes().find(is_wanted).cloned() else {
            bail!(
                "job {} runs on {}, and not on {}",
                job.label(),
                hostlist::fold(job.nodes()),
                wanted.unwrap_or_default()
            );
        };
        Ok(Self { job, node })
    }
}

/// Returns the ways to read a host name as a node and a job, with the longest name of a job first.
/// The names of both may have dots. A name that ends with an id has only that reading.
fn readings(name: &str) -> Vec<(Option<&str>, &str)> {
    if let Some((node, job)) = name.rsplit_once('.')
        && job.parse::<JobSelector>().is_ok()
    {
        return vec![(Some(node), job)];
    }
    let mut readings = vec![(None, name)];
    for (dot, _) in name.match_indices('.') {
        readings.push((Some(&name[..dot]), &name[dot + 1..]));
    }
    readings
}

/// Returns the one job that a selector names.
async fn find_one(client: &Client, selector: &JobSelector) -> anyhow::Result<JobView> {
    let mut jobs = filter::find_jobs(client, selector).await?;
    let job = jobs.swap_remove(0);
    let names_one_task = selector.tasks.as_ref().is_some_and(|it| it.len() == 1);
    let task_count = job.array.as_ref().map_or(1, |array| array.tasks.len());
    if !names_one_task && (!jobs.is_empty() || task_count > 1) {
        let first = job.label().tasks.and_then(|tasks| tasks.first());
        bail!(
            "job {} is an array; name one task, like {0}_{}",
            selector.id,
            first.unwrap_or(0)
        );
    }
    Ok(job)
}

async fn wait_until_running(
    client: &Client,
    selector: &JobSelector,
    waits: bool,
) -> anyhow::Result<JobView> {
    let began = Instant::now();
    let mut pause = POLL_PAUSE_FIRST;
    let mut has_reported = false;
    loop {
        let job = find_one(client, selector).await?;
        match job.state {
            StateName::Running => return Ok(job),
            StateName::Pending => {}
            StateName::Suspended => {
                bail!("job {selector} is suspended; try again when it has been resumed")
            }
            state => bail!(
                "job {selector} has ended ({}); `turno why {selector}` says how",
                state.as_str()
            ),
        }

        if began.elapsed() >= START_TIME && !has_reported {
            ensure!(
                waits,
                "job {selector} is still pending; `turno why {selector}` says why, and \
                 `turno ssh --wait {selector}` waits for it"
            );
            print::note(NAME, &format!("waiting for job {selector} to start"));
            has_reported = true;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(POLL_PAUSE_MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_is_read_as_a_job_before_it_is_read_as_a_node() {
        assert_eq!(readings("12_3"), [(None, "12_3")]);
        assert_eq!(readings("n1.lab.12"), [(Some("n1.lab"), "12")]);
        assert_eq!(
            readings("n1.train.sh"),
            [
                (None, "n1.train.sh"),
                (Some("n1"), "train.sh"),
                (Some("n1.train"), "sh")
            ]
        );
    }
}
