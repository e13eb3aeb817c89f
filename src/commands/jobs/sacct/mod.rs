//! `sacct` (`turno history`): lists past and present jobs, with their steps.

mod bounds;
mod selection;

use anyhow::{Error, ensure};
use turno_client::Client;
use turno_model::problem::ProblemKind;
use turno_model::view::JobView;
use turno_slurm::context::Context;
use turno_slurm::getopt::{COMMON_WITH_H, Grammar, Parsed, ignored, opt, refused};
use turno_slurm::sacct::Row;
use turno_slurm::sacct_table::SacctTable;
use turno_slurm::{sacct, sacct_table};

use self::selection::Selection;
use crate::exit::Status;
use crate::option_variables::value_of;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::task_rows::TaskRow;
use crate::{clock, cluster_options, listing, print, runtime, task_rows};

const ONE_SOURCE: &str = "all records are in the head's database";

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS]",
    about: "List jobs and their steps: by default your own since midnight (for root, everyone's).",
    tables: &[
        &[
            opt(
                "-j --jobs|job=IDS",
                "only these jobs, however old: 12,13_4,14.0",
            ),
            opt(
                "-S --starttime=WHEN",
                "jobs that had not ended by then: 2030-01-31, now-2days",
            ),
            opt("-E --endtime=WHEN", "jobs that were submitted by then"),
            opt("-u --user|uid=USERS", "only these users' jobs"),
            opt("-a --allusers", "everyone's jobs"),
            opt(
                "-s --states|state=STATES",
                "only jobs in these states: FAILED, TO, ...",
            ),
            opt("-r --partition=NAMES", "only jobs in these partitions"),
            opt(
                "-A --account|accounts=NAMES",
                "only jobs with these accounts",
            ),
            opt("-q --qos=NAMES", "only jobs with these QOS"),
            opt("-N --nodelist=NODES", "only jobs on these nodes"),
            opt("--name=NAMES", "only jobs with these names"),
            opt("-X --allocations", "do not list steps"),
            opt("-D --duplicates", "also the earlier runs of a requeued job"),
            opt("--array", "one line for each task of a pending array"),
            opt(
                "-o --format|fields=FIELDS",
                "columns, with widths: JobID,JobName%30,MaxRSS",
            ),
            opt("-b --brief", "id, state and exit code"),
            opt("-l --long", "more columns"),
            opt("-e --helpformat", "list the fields"),
            opt("--units=K|M|G|T|P", "give sizes in this unit"),
            opt(
                "--noconvert",
                "give requests in M, and measured memory in bytes",
            ),
            opt(
                "-T --truncate",
                "cut the start, end and elapsed time to the period",
            ),
            opt(
                "-B --batch-script",
                "print the scripts of the jobs that --jobs names",
            ),
            opt(
                "-g --gid|group=GROUPS",
                "only jobs whose owners have these primary groups",
            ),
            opt("-i --nnodes=MIN[-MAX]", "only jobs with this many nodes"),
            opt("-I --ncpus=MIN[-MAX]", "only jobs with this many CPUs"),
            opt(
                "-k --timelimit-min=TIME",
                "only jobs with this time limit, or from it up to -K",
            ),
            opt(
                "-K --timelimit-max=TIME",
                "only jobs with at most this time limit",
            ),
            opt(
                "-C --constraints=FEATURES",
                "only jobs that asked for all these features",
            ),
            opt("-L --allclusters", "all clusters, of which there is one"),
            opt(
                "--use-local-uid",
                "the uid of each job, which is the same on all machines",
            ),
            opt(
                "--whole-hetjob[=yes|no]",
                "whole heterogeneous jobs, of which there are none",
            ),
            ignored("-v --verbose"),
            refused("-c --completion").with_note(ONE_SOURCE),
            refused("-f --file=FILE").with_note(ONE_SOURCE),
            refused("-F --flags=FLAGS").with_note("turno does not record how a job was scheduled"),
            refused("-R --reason=REASONS")
                .with_note("`--format=JobID,Reason` shows each job's reason"),
            refused("-W --wckeys=KEYS").with_note("turno does not record these keys"),
            refused("-x --associations=IDS").with_note("select by --user and --accounts"),
            refused("--env-vars").with_note("turno does not show a job's environment"),
            refused("--yaml").with_note("--json gives the same facts"),
        ],
        cluster_options::OPTIONS,
        sacct_table::OPTIONS,
        COMMON_WITH_H,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "history",
    slurm_name: "sacct",
    summary: "List past and present jobs, with their steps",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(&[])?;
    let arguments = &invocation.arguments;
    ensure!(
        arguments.operands.is_empty(),
        "it takes only options; name jobs with --jobs"
    );
    if arguments.has("helpformat") {
        return listing::field_names(&sacct::COLUMNS);
    }

    let table = SacctTable::new(&format(arguments), &sacct::COLUMNS).map_err(Error::msg)?;
    let selection = Selection::read(arguments, &clock::now())?;
    let client = Client::from_environment()?;
    let fetch = async || {
        let cluster =
            cluster_options::checked_name(&client, arguments, table.has("Cluster")).await?;
        let context = listing::context(arguments, cluster)?;
        let jobs = match &selection {
            Some(selection) => selection.fetch(&client, &context).await?,
            None => Vec::new(),
        };
        anyhow::Ok((jobs, context))
    };
    if arguments.has("batch-script") {
        ensure!(
            arguments.has("jobs"),
            "name the jobs whose scripts to print, with --jobs"
        );
        return runtime::block_on(async {
            let (jobs, context) = fetch().await?;
            print_scripts(invocation, &client, &jobs, &context).await
        });
    }

    listing::show_streamed(invocation, async |output| {
        let (mut jobs, context) = fetch().await?;
        let task_rows = listing_rows(&jobs, arguments.has("array"));
        if arguments.has("json") {
            return output.write_json_list(&task_rows, |row| {
                print::json_text(row.apply(&mut jobs[row.record]))
            });
        }

        let mut style = listing::style(arguments);
        output.write(&table.render(&style, []))?;
        style.no_header = true;

        let Some(selection) = &selection else {
            return Ok(());
        };
        let without_steps = arguments.has("allocations");
        for task_row in task_rows {
            let job = task_row.apply(&mut jobs[task_row.record]);
            let mut rows = selection
                .rows(&client, job, without_steps, &context.clock)
                .await?;
            if arguments.has("truncate") {
                rows = selection.truncate(rows, &context.clock);
            }
            let lines = rows
                .iter()
                .map(|row| table.cells(row, |cell, row| cell(row, &context)));
            if !output.write(&table.render(&style, lines))? {
                break;
            }
        }
        Ok(())
    })
}

/// Prints each job's script under a title. One that the caller may not read does not stop the
/// others.
async fn print_scripts(
    invocation: &Invocation,
    client: &Client,
    jobs: &[JobView],
    context: &Context,
) -> Status {
    invocation.warn_all(&invocation.arguments.warnings);
    let mut status = 0;
    for job in jobs {
        let id = Row::of_job(job, false).label(context);
        let script = match client.script(job.id).await {
            Ok(script) => script,
            Err(error) if error.is(ProblemKind::NotFound) => "NONE\n".into(),
            Err(error) if error.is(ProblemKind::Forbidden) => {
                invocation.note(&format!("error: job {id}: {error}"));
                status = 1;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        print::text(&format!("Batch Script for {id}\n{}\n", "-".repeat(80)))?;
        print::untrusted_file(&script)?;
        print::text("\n")?;
    }
    Ok(status)
}

/// Returns the columns that the options or `SACCT_FORMAT` ask for.
fn format(arguments: &Parsed) -> String {
    if let Some(fields) = listing::fields(arguments) {
        return fields;
    }
    if arguments.has("brief") {
        return sacct::BRIEF.to_owned();
    }
    if arguments.has("long") {
        return sacct::LONG.to_owned();
    }
    value_of("SACCT_FORMAT").unwrap_or(sacct::DEFAULT.to_owned())
}

/// Returns one row for each job, or with `--array` one for each task.
fn listing_rows(jobs: &[JobView], one_line_per_task: bool) -> Vec<TaskRow> {
    if !one_line_per_task {
        return (0..jobs.len()).map(TaskRow::of_whole).collect();
    }
    task_rows::expand(
        jobs.iter()
            .map(|job| (job.label().id, job.array.as_ref().map(|array| &array.tasks))),
    )
}
