//! Selects jobs: the filter options that Slurm's commands share, and look-ups by id.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Error, anyhow, bail, ensure};
use turno_client::remote::SavedLogin;
use turno_client::{Client, JobQuery};
use turno_model::ids::{JobId, JobSelector};
use turno_model::limits::MIB;
use turno_model::routes::ME;
use turno_model::submission::JobFilter;
use turno_model::text;
use turno_model::view::JobView;
use turno_slurm::getopt::{Opt, Parsed, opt};
use turno_slurm::{hostlist, values};
use turno_sys::accounts;

use crate::steps::NamedSteps;
use crate::{prompt, runtime};

/// The filter options of `squeue` and `scancel`.
pub const OPTIONS: &[Opt] = &[
    opt("-u --user|users=USERS", "only these users' jobs"),
    opt("--me", "only your own jobs"),
    opt("-n --name|jobname=NAMES", "only jobs with these names"),
    opt(
        "-p --partition|partitions=NAMES",
        "only jobs in these partitions",
    ),
    opt(
        "-A --account|accounts=NAMES",
        "only jobs with these accounts",
    ),
    opt("-w --nodelist|nodes=NODES", "only jobs on these nodes"),
    opt(
        "-t --states|state=STATES",
        "only jobs in these states: PENDING, R, all, ...",
    ),
    opt("-q --qos=NAMES", "only jobs with these QOS"),
    opt("-R --reservation=NAMES", "only jobs in these reservations"),
];

/// Reads the filter options. Returns `None` if no job can match, since an empty filter would match
/// every job.
pub fn read(arguments: &Parsed) -> anyhow::Result<Option<JobFilter>> {
    let ids = NamedSteps::parse(&arguments.texts("jobs"))?.jobs;
    Ok(read_without_ids(arguments)?.map(|filter| JobFilter { ids, ..filter }))
}

/// Works like [`read`], but ignores `--jobs`.
pub fn read_without_ids(arguments: &Parsed) -> anyhow::Result<Option<JobFilter>> {
    let mut filter = JobFilter::default();
    for given in &arguments.options {
        let text = given.text();
        let items = || values::items(&text).map(str::to_owned);
        match given.opt.name() {
            // An unset shell variable must not widen `scancel -u me -n "$NAME"` to every job.
            "user" | "name" | "partition" | "account" | "nodelist" | "states" | "qos"
            | "reservation"
                if items().next().is_none() =>
            {
                bail!(
                    "--{} is empty; give it a value or leave it out",
                    given.opt.name()
                );
            }
            "user" => filter.users.extend(items()),
            "me" => filter.users.push(current_user()),
            "name" => filter.names.extend(items()),
            "partition" => filter.partitions.extend(items()),
            "account" => filter.accounts.extend(items()),
            "nodelist" => filter
                .nodes
                .extend(given.parse(read_nodes).map_err(Error::msg)?),
            "states" => filter
                .states
                .extend(given.parse(values::parse_states).map_err(Error::msg)?),
            "qos" => filter.qos.extend(items()),
            "reservation" => filter.reservations.extend(items()),
            _ => {}
        }
    }

    if arguments.has("states") && filter.states.is_empty() {
        return Ok(None);
    }
    Ok(Some(filter))
}

/// Expands a list of nodes. One with a slash is the path of a file that holds the list, and
/// `localhost` also stands for this machine's name.
pub fn read_nodes(list: &str) -> anyhow::Result<Vec<String>> {
    let mut names = expand_hosts(list)?;
    // An empty file must not widen `scancel` to every job.
    ensure!(!names.is_empty(), "it names no node");
    if names.iter().any(|name| name == "localhost") {
        names.push(turno_sys::host_name());
    }
    Ok(names)
}

/// Expands a host list, or the one in a file if `list` has a slash.
pub fn expand_hosts(list: &str) -> anyhow::Result<Vec<String>> {
    /// Room for the most names that a list may have.
    const FILE_BYTES_MAX: usize = 16 * MIB;
    let mut list = list.to_owned();
    if list.contains('/') {
        let content = prompt::read_file(list.as_ref(), FILE_BYTES_MAX)
            .map_err(|cause| anyhow!("cannot read {list}: {cause}"))?;
        list = text::decode_file(&content);
    }
    let list = list.split_whitespace().collect::<Vec<_>>().join(",");
    hostlist::expand(&text::printable(&list)).map_err(Error::msg)
}

/// Returns the caller's user name on the cluster. If that cannot be found, it returns a name that
/// no user has, and the next request fails with the cause.
pub fn current_user() -> String {
    let Ok(Some(login)) = SavedLogin::from_environment() else {
        return accounts::by_uid(accounts::own_uid()).user.name;
    };
    if let Some(user) = &login.user {
        return user.clone();
    }

    // This thread may be inside a runtime already, so another thread makes the request.
    let fetched = std::thread::scope(|scope| scope.spawn(|| fetch_user_name(&login)).join());
    fetched.ok().flatten().unwrap_or(ME.to_owned())
}

fn fetch_user_name(login: &SavedLogin) -> Option<String> {
    let runtime = runtime::current_thread().ok()?;
    let client = Client::for_login(login).ok()?;
    let view = runtime.block_on(client.person(ME)).ok()?;
    Some(view.person.name)
}

/// Adds Slurm's words to the error for a job that does not exist. Portals look for them.
pub fn invalid_id(error: impl std::fmt::Display) -> String {
    format!("{error} (Invalid job id specified)")
}

/// Returns the jobs that a selector names, live or ended. Fails if there are none.
pub async fn find_jobs(client: &Client, selector: &JobSelector) -> anyhow::Result<Vec<JobView>> {
    find_all(client, std::slice::from_ref(selector)).await
}

/// Returns the jobs that the selectors name, live or ended, in the order of the selectors. Fails if
/// one of them names none.
pub async fn find_all(client: &Client, selectors: &[JobSelector]) -> anyhow::Result<Vec<JobView>> {
    let filter = JobFilter {
        ids: selectors.to_vec(),
        ..JobFilter::default()
    };
    let query = JobQuery {
        filter,
        ended_within_s: None,
    };
    let mut jobs = client.jobs(&query).await?;

    let mut positions = HashMap::new();
    for (position, selector) in selectors.iter().enumerate() {
        positions.entry(selector.id).or_insert(position);
    }
    let found: HashSet<_> = jobs
        .iter()
        .flat_map(|job| [job.id, job.label().id])
        .collect();
    if let Some(missing) = selectors
        .iter()
        .find(|selector| !found.contains(&selector.id))
    {
        bail!(invalid_id(format!("there is no job {missing}")));
    }
    jobs.sort_by_cached_key(|job| {
        let position = positions.get(&job.label().id).or(positions.get(&job.id));
        position.copied()
    });
    Ok(jobs)
}

/// Reduces each pending array to the tasks that `merged_ids` name. Those must be a result of
/// [`JobSelector::merge`].
pub fn narrow_arrays(jobs: &mut [JobView], merged_ids: &[JobSelector]) {
    for array in jobs.iter_mut().filter_map(|job| job.array.as_mut()) {
        let first = merged_ids.partition_point(|selector| selector.id < array.id);
        let end = merged_ids.partition_point(|selector| selector.id <= array.id);
        if array.tasks.len() <= 1 || first == end {
            continue;
        }
        array.tasks = array.tasks.filter(|index| {
            let mut lists = merged_ids[first..end]
                .iter()
                .map(|selector| &selector.tasks);
            lists.any(|tasks| tasks.as_ref().is_none_or(|tasks| tasks.contains(index)))
        });
    }
}

/// Returns the id of the one job that a selector names. A task of an array gets its own id only
/// when it starts, so with `wait` this waits for that.
pub async fn resolve_one(
    client: &Client,
    selector: &JobSelector,
    wait: bool,
) -> anyhow::Result<JobId> {
    loop {
        let jobs = find_jobs(client, selector).await?;
        let job = &jobs[0];
        let task_count = job.array.as_ref().map_or(1, |array| array.tasks.len());
        if jobs.len() == 1 && (task_count == 1 || job.ended.is_some()) {
            return Ok(job.id);
        }

        let names_one_task = selector
            .tasks
            .as_ref()
            .is_some_and(|tasks| tasks.len() == 1);
        if !names_one_task {
            let first = job.label().tasks.and_then(|tasks| tasks.first());
            bail!(
                "job {} is an array; name one task, like {0}_{}",
                selector.id,
                first.unwrap_or(0)
            );
        }
        ensure!(
            wait,
            "job {selector} has no output: it has not started; add -f to wait"
        );
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
