//! `scontrol show`: one record for each job, step, node, partition, reservation or licence.

use std::collections::BTreeMap;

use anyhow::{Context, Error, ensure};
use strum::IntoEnumIterator;
use turno_client::{Client, JobQuery};
use turno_model::ids::JobSelector;
use turno_model::limits::RECENT_JOB_AGE_S;
use turno_model::submission::JobFilter;
use turno_slurm::{context, hostlist, records};

use crate::exit::Status;
use crate::slurm_command::Invocation;
use crate::steps::{NamedSteps, running_steps, started_jobs};
use crate::{filter, listing, print, runtime};

/// What can be shown. An abbreviation means the first variant whose name it begins.
#[derive(Clone, Copy, PartialEq, strum::AsRefStr, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
enum Subject {
    Jobs,
    JobId,
    Steps,
    Nodes,
    Partitions,
    Reservations,
    Licenses,
    Config,
    HostNames,
    HostList,
    HostListSorted,
}

pub fn main(invocation: &Invocation, operands: &[String]) -> Status {
    let usage = || {
        format!(
            "write `{} show` and then job, step, node, partition, reservation, licenses, config, hostnames or hostlist",
            invocation.name
        )
    };
    let (subject, names) = operands.split_first().with_context(usage)?;
    let (subject, attached) = match subject.split_once('=') {
        _ if subject.starts_with(|c: char| c.is_ascii_digit()) => ("job", Some(subject.as_str())),
        Some((subject, name)) => (subject, Some(name)),
        None => (subject.as_str(), None),
    };
    let mut all_names = Vec::from_iter(attached);
    all_names.extend(names.iter().map(String::as_str));
    let names = if all_names.is_empty() {
        None
    } else {
        Some(all_names.join(","))
    };
    let abbreviation = subject.to_lowercase();
    let subject = Subject::iter()
        .find(|known| known.as_ref().starts_with(&abbreviation))
        .with_context(usage)?;
    let output = Output {
        json: invocation.arguments.has("json"),
        one_line: invocation.arguments.has("oneliner"),
        has_details: invocation.arguments.has("details"),
        context: listing::context(&invocation.arguments, String::new())?,
    };
    match subject {
        Subject::Jobs | Subject::JobId => runtime::block_on(show_jobs(names, &output)),
        Subject::Steps => runtime::block_on(show_steps(names, &output)),
        Subject::Nodes => runtime::block_on(show_nodes(names, &output)),
        Subject::Partitions => runtime::block_on(show_partitions(names, &output)),
        Subject::Reservations => runtime::block_on(show_reservations(names, &output)),
        Subject::Licenses => runtime::block_on(show_licenses(names, &output)),
        Subject::Config => runtime::block_on(show_config(&output)),
        Subject::HostNames | Subject::HostList | Subject::HostListSorted => {
            show_hosts(subject, names, &output)
        }
    }
}

/// The format in which records are printed.
struct Output {
    json: bool,
    one_line: bool,
    has_details: bool,
    context: context::Context,
}

impl Output {
    fn records<T: serde::Serialize>(
        &self,
        items: &[T],
        record: impl Fn(&T) -> Vec<String>,
    ) -> Status {
        if self.json {
            return print::json(&items);
        }
        let text: String = items
            .iter()
            .map(|item| records::render(&record(item), self.one_line))
            .collect();
        print::text(&text)
    }
}

/// Expands or folds a host list. This needs no head.
fn show_hosts(subject: Subject, list: Option<String>, output: &Output) -> Status {
    let list = list
        .or_else(|| std::env::var("SLURM_JOB_NODELIST").ok())
        .context("give a list of nodes, like compute-[1-4]")?;
    let mut names = filter::expand_hosts(&list)?;
    if subject == Subject::HostListSorted {
        names.sort_by_cached_key(|name| hostlist::sort_key(name));
    }

    let lines = if subject == Subject::HostNames {
        names
    } else {
        vec![hostlist::fold(&names)]
    };
    if output.json {
        print::json(&lines)
    } else {
        print::lines(lines)
    }
}

async fn show_jobs(ids: Option<String>, output: &Output) -> Status {
    let client = Client::from_environment()?;
    let jobs = if let Some(ids) = ids {
        let selectors = JobSelector::parse_list(&ids).map_err(Error::msg)?;
        ensure!(!selectors.is_empty(), "the job's id is empty");
        filter::find_all(&client, &selectors).await?
    } else {
        let query = JobQuery {
            ended_within_s: Some(RECENT_JOB_AGE_S),
            ..JobQuery::default()
        };
        client.jobs(&query).await?
    };

    if jobs.is_empty() && !output.json {
        return print::text("No jobs in the system\n");
    }
    let mut nodes = None;
    if output.has_details {
        nodes = Some(client.cluster().await?.nodes);
    }
    output.records(&jobs, |job| {
        records::job(job, &output.context, nodes.as_deref())
    })
}

async fn show_steps(ids: Option<String>, output: &Output) -> Status {
    let named = NamedSteps::parse(ids.as_slice())?;
    let filter = JobFilter {
        ids: named.jobs.clone(),
        ..JobFilter::default()
    };
    let client = Client::from_environment()?;
    let mut steps = Vec::new();
    for job in started_jobs(&client, filter).await? {
        steps.extend(running_steps(&client, &job, &output.context.clock).await?);
    }
    steps.retain(|step| named.includes(step));

    if let Some(ids) = ids {
        ensure!(
            !steps.is_empty(),
            "no step of {ids} is running; `squeue --steps` lists those that are"
        );
    } else if steps.is_empty() && !output.json {
        return print::text("No job steps in the system\n");
    }
    output.records(&steps, |step| records::step(step, &output.context))
}

/// Returns the items that `names` lists, or all of them if there are no names.
fn choose<'a, T>(
    kind: &str,
    all: &'a [T],
    name_of: fn(&T) -> &str,
    names: Option<String>,
) -> anyhow::Result<Vec<&'a T>> {
    let Some(names) = names else {
        return Ok(all.iter().collect());
    };
    let find = |name: &String| {
        all.iter()
            .find(|item| name_of(item) == name)
            .with_context(|| {
                format!("there is no {kind} {name}; `scontrol show {kind}` lists them")
            })
    };
    hostlist::expand(&names)
        .map_err(Error::msg)?
        .iter()
        .map(find)
        .collect()
}

async fn show_nodes(names: Option<String>, output: &Output) -> Status {
    let cluster = Client::from_environment()?.cluster().await?;
    let nodes = choose("node", &cluster.nodes, |node| &node.config.name, names)?;
    output.records(&nodes, |node| records::node(node, &output.context.clock))
}

async fn show_partitions(names: Option<String>, output: &Output) -> Status {
    let cluster = Client::from_environment()?.cluster().await?;
    let partitions = choose(
        "partition",
        &cluster.partitions,
        |partition| &partition.name,
        names,
    )?;
    output.records(&partitions, |partition| {
        records::partition(partition, &cluster)
    })
}

async fn show_reservations(names: Option<String>, output: &Output) -> Status {
    let cluster = Client::from_environment()?.cluster().await?;
    if cluster.reservations.is_empty() && names.is_none() && !output.json {
        return print::text("No reservations in the system\n");
    }
    let reservations = choose(
        "reservation",
        &cluster.reservations,
        |reservation| &reservation.name,
        names,
    )?;
    output.records(&reservations, |reservation| {
        records::reservation(reservation, &output.context.clock)
    })
}

async fn show_licenses(names: Option<String>, output: &Output) -> Status {
    let cluster = Client::from_environment()?.cluster().await?;
    let held = &cluster.licenses_held;
    let all = Vec::from_iter(cluster.scheduling.licenses);
    if all.is_empty() && !output.json {
        return print::text("No licenses configured in Slurm.\n");
    }

    let licenses = choose("license", &all, |(name, _)| name, names)?.into_iter();
    if output.json {
        let object = |(name, total): &(String, u64)| {
            let used = held.get(name).unwrap_or(&0);
            serde_json::json!({"name": name, "total": total, "used": used})
        };
        return print::json(&licenses.map(object).collect::<Vec<_>>());
    }
    let lines = licenses.map(|(name, total)| records::license(name, *total, held, output.one_line));
    print::text(&lines.collect::<String>())
}

async fn show_config(output: &Output) -> Status {
    let cluster = Client::from_environment()?.cluster().await?;
    let settings = records::config(&cluster);
    if output.json {
        return print::json(&BTreeMap::from(settings));
    }
    print::lines(settings.map(|(name, value)| format!("{name:23} = {value}")))
}
