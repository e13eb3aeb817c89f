//! The commands of `scontrol` that change something.

use std::collections::BTreeSet;

use anyhow::{Context, Error, bail, ensure};
use strum::IntoEnumIterator;
use turno_client::{Client, JobQuery};
use turno_model::ids::JobSelector;
use turno_model::job::StateName;
use turno_model::problem::ProblemKind;
use turno_model::submission::JobFilter;
use turno_model::view::{Changed, JobView};
use turno_slurm::update;
use turno_slurm::update::Setting;

use crate::exit::Status;
use crate::slurm_command::Invocation;
use crate::{clock, filter, print};

/// A command of `scontrol` other than `show`.
#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Hold,
    Uhold,
    Release,
    Requeue,
    RequeueHold,
    Suspend,
    Resume,
    Update,
    Create,
    Delete,
}

impl Change {
    /// Returns the first command that begins with `word`, which needs at least three letters.
    pub fn from_abbreviation(word: &str) -> Option<Self> {
        if word.len() < 3 {
            return None;
        }
        Self::iter().find(|change| change.to_string().starts_with(word))
    }
}

/// What a command that takes only a list of jobs does to each.
#[derive(Clone, Copy)]
enum Control {
    Hold { releasable: bool },
    Release,
    Requeue { hold: bool },
    Suspend,
    Resume,
}

/// Collects the head's answers to one command. One job that cannot be changed does not stop the
/// others.
struct Results<'a> {
    invocation: &'a Invocation,
    total: Changed,
    status: u8,
}

impl Results<'_> {
    /// Adds the answer to a request about a job.
    fn add_for_job(&mut self, answer: Result<Changed, turno_client::Error>) -> anyhow::Result<()> {
        self.add(answer.map_err(|error| {
            if error.is(ProblemKind::NotFound) {
                ProblemKind::NotFound
                    .with_detail(filter::invalid_id(error))
                    .into()
            } else {
                error
            }
        }))
    }

    fn add(&mut self, answer: Result<Changed, turno_client::Error>) -> anyhow::Result<()> {
        match answer {
            Ok(Changed { count, warnings }) => {
                self.invocation.warn_all(&warnings);
                self.total.count += count;
                self.total.warnings.extend(warnings);
            }
            Err(turno_client::Error::Problem(problem)) if problem.status < 500 => {
                self.invocation.note(&format!("error: {problem}"));
                self.status = 1;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

pub async fn main(invocation: &Invocation, change: Change, operands: &[String]) -> Status {
    let client = Client::from_environment()?;
    let mut results = Results {
        invocation,
        total: Changed::default(),
        status: 0,
    };

    let mut apply =
        async |control| control_jobs(&client, change, control, operands, &mut results).await;
    match change {
        Change::Hold => apply(Control::Hold { releasable: false }).await?,
        Change::Uhold => apply(Control::Hold { releasable: true }).await?,
        Change::Release => apply(Control::Release).await?,
        Change::Requeue => apply(Control::Requeue { hold: false }).await?,
        Change::RequeueHold => apply(Control::Requeue { hold: true }).await?,
        Change::Suspend => apply(Control::Suspend).await?,
        Change::Resume => apply(Control::Resume).await?,
        Change::Update => update(&client, operands, &mut results).await?,
        Change::Create => create_reservation(&client, operands, &mut results).await?,
        Change::Delete => delete_reservation(&client, operands, &mut results).await?,
    }

    if invocation.arguments.has("json") {
        print::json(&results.total)?;
    }
    Ok(results.status)
}

/// Applies `control` to the jobs that `operands` name.
async fn control_jobs(
    client: &Client,
    change: Change,
    control: Control,
    operands: &[String],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    ensure!(
        !operands.is_empty(),
        "name the jobs, as in `{} {change} 12,13_4`",
        results.invocation.name
    );
    for operand in operands {
        for selector in select_jobs(client, operand).await? {
            let answer = match control {
                Control::Hold { releasable } => client.hold(&selector, releasable).await,
                Control::Release => client.release(&selector).await,
                Control::Requeue { hold } => client.requeue(&selector, hold).await,
                Control::Suspend => client.suspend(&selector).await,
                Control::Resume => client.resume(&selector).await,
            };
            results.add_for_job(answer)?;
        }
    }
    Ok(())
}

async fn create_reservation(
    client: &Client,
    mut operands: &[String],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    if let [first, rest @ ..] = operands
        && first.len() >= 3
        && "reservation".starts_with(&first.to_lowercase())
    {
        operands = rest;
    }
    let settings = parse_settings(operands)?;
    let cluster = client.cluster().await?;
    let reservation =
        update::reservation(None, &settings, &cluster, &clock::now()).map_err(Error::msg)?;

    results.add(client.reserve(&reservation, false).await)?;
    if results.status == 0 && !results.invocation.arguments.has("json") {
        print::text(&format!("Reservation created: {}\n", reservation.name))?;
    }
    Ok(())
}

async fn delete_reservation(
    client: &Client,
    operands: &[String],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    let operand = operands.join("=");
    let name = match Setting::read(&operand) {
        Ok(setting)
            if setting.match_key(&["ReservationName"]).is_ok() && !setting.value.is_empty() =>
        {
            setting.value
        }
        _ => bail!("write `delete ReservationName=NAME`"),
    };
    results.add(client.delete_reservation(name).await)
}

fn parse_settings(operands: &[String]) -> anyhow::Result<Vec<Setting<'_>>> {
    operands
        .iter()
        .map(|operand| Setting::read(operand).map_err(Error::msg))
        .collect()
}

/// Returns the jobs that an operand names: `12,13`, `JobId=12`, or `JobName=NAME` for the caller's
/// own live jobs with that name.
async fn select_jobs(client: &Client, operand: &str) -> anyhow::Result<Vec<JobSelector>> {
    let setting = Setting::read(operand).unwrap_or(Setting::plain("JobId", operand));
    let key = setting
        .match_key(&["JobId|Job", "JobName|Name"])
        .map_err(Error::msg)?;
    if key == "JobId" {
        let selectors = JobSelector::parse_list(setting.value).map_err(Error::msg)?;
        ensure!(!selectors.is_empty(), "the job's id is empty");
        return Ok(JobSelector::merge(&selectors));
    }

    let name = setting.value;
    let filter = JobFilter {
        names: vec![name.to_owned()],
        users: vec![filter::current_user()],
        ..JobFilter::default()
    };
    let jobs = live_jobs(client, filter).await?;
    let ids: BTreeSet<_> = jobs
        .iter()
        .filter(|job| job.name == name)
        .map(|job| job.label().id)
        .collect();
    ensure!(
        !ids.is_empty(),
        "no job of yours that waits or runs is named {name:?}"
    );
    Ok(ids.into_iter().map(JobSelector::from).collect())
}

async fn live_jobs(client: &Client, mut filter: JobFilter) -> anyhow::Result<Vec<JobView>> {
    filter.states = StateName::LIVE.to_vec();
    let query = JobQuery {
        filter,
        ended_within_s: None,
    };
    Ok(client.jobs(&query).await?)
}

async fn update(
    client: &Client,
    operands: &[String],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    // `update job 12 …` and `update 12 …` both mean `update JobId=12 …`.
    let operands = match operands {
        [subject, name, rest @ ..] if !subject.contains('=') && !name.contains('=') => {
            [&[format!("{subject}={name}")], rest].concat()
        }
        [id, rest @ ..] if id.starts_with(|c: char| c.is_ascii_digit()) => {
            [&[format!("JobId={id}")], rest].concat()
        }
        _ => operands.to_vec(),
    };
    let mut settings = parse_settings(&operands)?;

    if let Some(ids) = take_setting(&mut settings, "JobId|Job") {
        return update_jobs(client, ids, &settings, results).await;
    }
    if let Some(nodes) = take_setting(&mut settings, "NodeName|Node") {
        let cluster = client.cluster().await?;
        let change = update::node_change(nodes, &settings, &cluster).map_err(Error::msg)?;
        return results.add(client.change_nodes(&change).await);
    }
    if let Some(name) = take_setting(&mut settings, "ReservationName|Reservation") {
        return update_reservation(client, name, &settings, results).await;
    }
    if let Some(name) = take_setting(&mut settings, "PartitionName|Partition") {
        let change = update::partition_change(&settings).map_err(Error::msg)?;
        return results.add(client.change_partition(name, &change).await);
    }
    bail!(
        "say what to update: JobId=ID, NodeName=NODES, PartitionName=NAME or ReservationName=NAME"
    )
}

/// Removes the first setting that has one of the `|`-separated keys, and returns its value.
fn take_setting<'a>(settings: &mut Vec<Setting<'a>>, keys: &'static str) -> Option<&'a str> {
    let position = settings
        .iter()
        .position(|setting| setting.match_key(&[keys]).is_ok())?;
    Some(settings.remove(position).value)
}

async fn update_jobs(
    client: &Client,
    ids: &str,
    settings: &[Setting<'_>],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    for selector in select_jobs(client, ids).await? {
        let filter = JobFilter {
            ids: vec![selector.clone()],
            ..JobFilter::default()
        };
        let found = match live_jobs(client, filter).await?.into_iter().next() {
            Some(job) => Ok(job),
            // With no live job, the head says what has become of it.
            None => client.job(selector.id).await,
        };
        match found {
            Ok(job) => {
                let change =
                    update::job_change(settings, &job, &clock::now()).map_err(Error::msg)?;
                results.add(client.update(&selector, &change).await)?;
            }
            Err(error) => results.add_for_job(Err(error))?,
        }
    }
    Ok(())
}

async fn update_reservation(
    client: &Client,
    name: &str,
    settings: &[Setting<'_>],
    results: &mut Results<'_>,
) -> anyhow::Result<()> {
    let cluster = client.cluster().await?;
    let old = cluster
        .reservations
        .iter()
        .find(|reservation| reservation.name == name)
        .with_context(|| format!("there is no reservation {name}; `sinfo -T` lists them"))?;
    let new =
        update::reservation(Some(old), settings, &cluster, &clock::now()).map_err(Error::msg)?;
    ensure!(
        new.name == name,
        "a reservation keeps its name; delete it and make another"
    );
    results.add(client.reserve(&new, true).await)
}
