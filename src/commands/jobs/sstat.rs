//! `sstat` (`turno stats`): shows what the running steps of jobs have used so far.

use std::collections::HashSet;

use anyhow::{Error, ensure};
use turno_client::Client;
use turno_model::ids::JobSelector;
use turno_model::problem::ProblemKind;
use turno_model::submission::JobFilter;
use turno_model::view::JobView;
use turno_slurm::context::Context;
use turno_slurm::getopt::{COMMON_WITH_H, Grammar, ignored, opt};
use turno_slurm::sacct::Row;
use turno_slurm::sacct_table::SacctTable;
use turno_slurm::{hostlist, sacct_table, sstat};

use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::steps::{NamedSteps, running_steps, started_jobs};
use crate::{listing, print, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] -j JOB_ID[.STEP]",
    about: "Show what the tasks of a running step have used so far. A job's id means its first running step.",
    tables: &[
        &[
            opt("-j --jobs|job=IDS", "these jobs or steps: 12,13.0,14.batch"),
            opt("-a --allsteps", "all running steps of each job"),
            opt(
                "-o --format|fields=FIELDS",
                "columns, with widths: JobID,MaxRSS%12,AveCPU",
            ),
            opt("-i --pidformat", "the ids of each step's processes"),
            opt("-e --helpformat", "list the fields"),
            opt("--noconvert", "give memory in bytes"),
            ignored("-v --verbose"),
        ],
        sacct_table::OPTIONS,
        COMMON_WITH_H,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "stats",
    slurm_name: "sstat",
    summary: "Show what running steps have used so far",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(&[])?;
    let arguments = &invocation.arguments;
    if arguments.has("helpformat") {
        return listing::field_names(&sstat::COLUMNS);
    }
    let named =
        NamedSteps::parse(&[arguments.texts("jobs"), slurm_command::operands(arguments)].concat())?;
    ensure!(
        !named.jobs.is_empty(),
        "name a job or a step, as in `{} -j 12.0`",
        invocation.name
    );
    let by_node = arguments.has("pidformat");
    let default_format = if by_node { sstat::PIDS } else { sstat::DEFAULT };
    let format = listing::fields(arguments).unwrap_or(default_format.into());
    let table = SacctTable::new(&format, &sstat::COLUMNS).map_err(Error::msg)?;

    let client = Client::from_environment()?;
    let mut was_refused = false;
    listing::show(invocation, async || {
        let context = listing::context(arguments, String::new())?;
        let filter = JobFilter {
            ids: named.jobs.clone(),
            ..JobFilter::default()
        };
        let jobs = started_jobs(&client, filter).await?;
        report_idle_jobs(invocation, &named.jobs, &jobs);

        let mut rows = Vec::new();
        for job in &jobs {
            let steps = choose_steps(
                invocation,
                &named,
                job,
                running_steps(&client, job, &context.clock).await?,
            );
            match measure(invocation, &client, job, steps).await {
                Ok(steps) => rows.extend(steps),
                Err(error) if error.is(ProblemKind::Forbidden) => {
                    invocation.note(&format!("error: job {}: {error}", job.label()));
                    was_refused = true;
                }
                Err(error) => return Err(error.into()),
            }
        }

        if arguments.has("json") {
            return print::json_text(&rows);
        }
        if by_node {
            rows = rows.iter().flat_map(one_row_per_node).collect();
        }
        let cell = |cell: &fn(&Row, &Context) -> String, row: &Row| cell(row, &context);
        let lines = rows.iter().map(|row| table.cells(row, cell));
        Ok(table.render(&listing::style(arguments), lines))
    })?;
    Ok(was_refused.into())
}

/// Says which of the named jobs do not run. As in Slurm, that is no failure, since scripts poll
/// until a job has ended.
fn report_idle_jobs(invocation: &Invocation, named: &[JobSelector], running: &[JobView]) {
    let running: HashSet<_> = running
        .iter()
        .flat_map(|job| [job.id, job.label().id])
        .collect();
    for selector in named
        .iter()
        .filter(|selector| !running.contains(&selector.id))
    {
        invocation.note(&format!(
            "error: job {selector} is not running; `sacct -j {selector}` shows whether it waits or has ended"
        ));
    }
}

/// Returns the steps that were named, and the first one of a job that was named without a step.
fn choose_steps(
    invocation: &Invocation,
    named: &NamedSteps,
    job: &JobView,
    mut steps: Vec<Row>,
) -> Vec<Row> {
    let wanted = named.steps_of(job);
    for &name in &wanted {
        if steps.iter().all(|step| step.step.as_ref() != Some(name)) {
            let id = job.label();
            invocation.note(&format!(
                "error: step {id}.{name} is not running; `squeue -s -j {id}` lists those that are"
            ));
        }
    }

    let is_whole = named.names_whole(job);
    let first = steps.first().and_then(|step| step.step.clone());
    steps.retain(|step| {
        let is_implied = invocation.arguments.has("allsteps") || step.step == first;
        (is_whole && is_implied) || wanted.iter().any(|&name| step.step.as_ref() == Some(name))
    });
    // The script comes first, as in `sacct`.
    steps.sort_by_key(|step| step.step.as_deref() != Some("batch"));
    steps
}

/// Adds to each step what it has used so far.
async fn measure(
    invocation: &Invocation,
    client: &Client,
    job: &JobView,
    mut steps: Vec<Row>,
) -> Result<Vec<Row>, turno_client::Error> {
    if steps.is_empty() {
        return Ok(steps);
    }
    let usage = client.live_usage(job.id).await?;
    if !usage.silent_nodes.is_empty() {
        let nodes = hostlist::fold(&usage.silent_nodes);
        invocation.warn(&format!(
            "{nodes} did not answer, so the figures of job {} lack its tasks there",
            job.label()
        ));
    }

    let main_step = Row::of_main_step(job).and_then(|main| main.step);
    for step in &mut steps {
        let number = step
            .step
            .as_ref()
            .filter(|_| step.step != main_step)
            .and_then(|name| name.parse().ok());
        let live = usage.steps.iter().find(|live| live.number == number);
        step.live = Some(live.cloned().unwrap_or_default());
    }
    Ok(steps)
}

fn one_row_per_node(step: &Row) -> impl Iterator<Item = Row> {
    step.job.shares.iter().map(|share| {
        let mut row = step.clone();
        row.job.shares = vec![share.clone()];
        row
    })
}
