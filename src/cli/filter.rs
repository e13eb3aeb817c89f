//! The options by which `squeue` and `scancel` choose jobs.

use anyhow::{Error, bail};

use crate::client::{Client, JobQuery};
use crate::model::ids::JobSelector;
use crate::model::submission::JobFilter;
use crate::model::view::JobView;
use crate::os::accounts;
use crate::slurm::getopt::{Opt, Parsed, ignored, opt, refused};
use crate::slurm::{hostlist, values};

pub const OPTIONS: &[Opt] = &[
    opt("-u --user|users=USERS", "only these users' jobs"),
    opt("--me", "only your own jobs"),
    opt("-n --name|jobname=NAMES", "only jobs with these names"),
    opt("-p --partition|partitions=NAMES", "only jobs in these partitions"),
    opt("-A --account|accounts=NAMES", "only jobs with these accounts"),
    opt("-w --nodelist|nodes=NODES", "only jobs on these nodes"),
    opt("-t --states|state=STATES", "only jobs in these states: PENDING, R, all, ..."),
    ignored("-M --clusters|cluster=NAMES"),
    ignored("-v --verbose"),
    refused("-q --qos=NAMES"),
    refused("-R --reservation=NAME"),
];

/// None if the filter can match nothing, which an empty one would not say.
pub fn read(arguments: &Parsed) -> anyhow::Result<Option<JobFilter>> {
    let mut filter = JobFilter::default();
    for given in &arguments.options {
        let text = given.text();
        let words = || values::items(&text).map(str::to_owned);
        match given.opt.name() {
            // An unset shell variable must not widen `scancel -u me -n "$NAME"` to every job.
            "user" | "name" | "partition" | "account" | "nodelist" | "states" if words().next().is_none() => {
                bail!("--{} is empty; give it a value or leave it out", given.opt.name());
            }
            "user" => filter.users.extend(words()),
            "me" => filter.users.push(own_name()),
            "name" => filter.names.extend(words()),
            "partition" => filter.partitions.extend(words()),
            "account" => filter.accounts.extend(words()),
            "nodelist" => filter.nodes.extend(given.parse(hostlist::expand).map_err(Error::msg)?),
            "states" => filter.states.extend(given.parse(values::parse_states).map_err(Error::msg)?),
            "jobs" => filter.ids.extend(JobSelector::parse_list(&text).map_err(Error::msg)?),
            _ => {}
        }
    }
    Ok((!arguments.has("states") || !filter.states.is_empty()).then_some(filter))
}

pub fn own_name() -> String {
    accounts::by_uid(accounts::own_uid()).user.name
}

/// The jobs that a selector names, live or ended. It is an error if there are none.
pub async fn named(client: &Client, selector: &JobSelector) -> anyhow::Result<Vec<JobView>> {
    let filter = JobFilter { ids: vec![selector.clone()], ..JobFilter::default() };
    let jobs = client.jobs(&JobQuery { filter, ended_within_s: None }).await?;
    anyhow::ensure!(!jobs.is_empty(), "there is no job {selector}");
    Ok(jobs)
}
