//! `sattach` (`turno attach`): shows the output of a running step, without disturbing its `srun`.

use anyhow::{Context, bail};
use futures_util::future::try_join_all;
use turno_client::Client;
use turno_model::bytes::ByteString;
use turno_model::ids::JobSelector;
use turno_model::outcome::Outcome;
use turno_model::spec::OpenMode;
use turno_model::view::JobView;
use turno_slurm::getopt::{Grammar, fulfilled, ignored, opt, refused};
use turno_sys::files::TaskFiles;

use super::srun::streams::Outputs;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand, parse_option};
use crate::{filter, runtime, slurm_command};

const INPUT_ADVICE: &str =
    "it only shows output, and `srun --jobid=ID --overlap --pty bash` opens a shell in the job";

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] JOB_ID.STEP",
    about: "Show the latest output of a running step, and follow it until the step ends.\n\
        Ctrl-C leaves the step running.",
    tables: &[&[
        opt("-l --label", "start each line with the task's number"),
        opt("--output-filter=TASK", "show only this task's output"),
        opt("--error-filter=TASK", "show only this task's errors"),
        opt("-h --help|usage", "show this help"),
        opt("-V --version", "show the version"),
        fulfilled("-Q --quiet"),
        ignored("-v --verbose"),
        refused("--input-filter=TASK").with_note(INPUT_ADVICE),
        refused("--pty").with_note(INPUT_ADVICE),
        refused("--layout").with_note("`squeue --steps` shows a step's nodes"),
    ]],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "attach",
    slurm_name: "sattach",
    summary: "Follow the output of a running step",
    grammar: &GRAMMAR,
    main: |invocation| runtime::block_on(run(invocation)),
};

fn parse_step(operands: &[String]) -> Option<(JobSelector, u32)> {
    let [operand] = operands else { return None };
    let (job, step) = operand.split_once('.')?;
    Some((job.parse().ok()?, step.parse().ok()?))
}

/// Returns the number of a running step's tasks, and the positions of its nodes in its job.
async fn find_step(client: &Client, job: &JobView, step: u32) -> anyhow::Result<(u32, Vec<u32>)> {
    let is_own_step = job.attached && !job.allocation_only;
    if is_own_step && step == 0 && job.state.is_live() {
        return Ok((1, vec![0]));
    }
    let id = job.label();
    let records = client.steps(job.id).await?;
    match records.iter().find(|record| record.number == step) {
        Some(record) if record.ended.is_none() => {
            let nodes = record.layout.iter().map(|share| share.node);
            Ok((record.tasks(), nodes.collect()))
        }
        Some(_) => bail!("step {id}.{step} has ended"),
        None => bail!("job {id} has no step {step}; `squeue --steps -j {id}` lists its steps"),
    }
}

async fn run(invocation: &Invocation) -> Status {
    let arguments = &invocation.arguments;
    invocation.warn_all(&arguments.warnings);
    let (selector, step) = parse_step(&slurm_command::operands(arguments)).context(
        "name one step, like 12.0; `turno logs -f ID` follows the output of a batch script",
    )?;
    let parse_task = |text: &str| text.parse::<u32>().map_err(|_| "write a task's number");
    let output_task = parse_option(arguments, "output-filter", parse_task)?;
    let error_task = parse_option(arguments, "error-filter", parse_task)?;

    let client = Client::from_environment()?;
    let jobs = filter::find_jobs(&client, &selector).await?;
    let job = jobs
        .iter()
        .find(|job| job.id == selector.id)
        .unwrap_or(&jobs[0]);
    let (tasks, nodes) = find_step(&client, job, step).await?;

    let labelled_tasks = arguments.has("label").then_some(tasks);
    let files = TaskFiles::new(&[], false, &[]);
    let outputs = Outputs::new(&files, [None, None], OpenMode::Append, labelled_tasks)?;
    let show = async |rank, is_error, data: ByteString| {
        let only = if is_error { error_task } else { output_task };
        if only.is_none_or(|task| task == rank) {
            outputs.write(rank, is_error, data.0).await;
        }
    };
    let observe = async |node| {
        client.observe(job.id, step, node, &show).await?.context(
            "the connection to the step ended, or this command could not keep up with its output; \
             attach again if the step still runs",
        )
    };
    let outcomes = tokio::select! {
        outcomes = try_join_all(nodes.into_iter().map(&observe)) => outcomes?,
        () = outputs.closed.notified() => return Ok(0),
    };
    let outcome = outcomes.into_iter().reduce(Outcome::merge);
    Ok(outcome.map_or(0, |outcome| outcome.shell_status()))
}
