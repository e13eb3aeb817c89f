//! `sbatch` (`turno submit`): queues a script, a module, or a C or C++ source file.

mod upload;

use std::fs::File;
use std::io::IsTerminal;

use anyhow::{Context, Error, bail};
use bytes::Bytes;
use turno_client::Client;
use turno_model::bytes::ByteString;
use turno_model::files::Upload;
use turno_model::ids::{Digest, JobId};
use turno_model::spec::is_wasm;
use turno_model::submission::{Submission, is_source_program};
use turno_model::view::Receipt;
use turno_slurm::job_options::{CommandOptions, JobOptions};
use turno_slurm::option_table::SBATCH;
use turno_slurm::option_variables::SBATCH_VARIABLES;
use turno_slurm::script;

use self::upload::UploadPlan;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{clock, node_lists, outcome, print, runtime, submission};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "submit",
    slurm_name: "sbatch",
    summary: "Queue a script or a WASI module",
    grammar: &SBATCH,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let clock = clock::now();
    let variables = submission::environment();
    let given = JobOptions::from_parsed(&invocation.arguments, &clock).map_err(Error::msg)?;
    let mut options = given.or(SBATCH_VARIABLES.read(&variables, &clock)?);
    invocation.warn_all(&options.warnings);

    let mut operands = invocation.arguments.operands.iter().cloned();
    let (name, content) = read_source(invocation, &options.command, operands.next())?;
    let mut module = None;
    if is_wasm(&content) {
        options.submission.module = Some(Digest::of(&content));
        module = Some(Bytes::from(content));
    } else if is_source_program(name.path(), &content) {
        options.submission.script = Some(content.into());
    } else {
        // Some directives concern this command. The head reads them too, and sends the warnings.
        let directives =
            script::read(&name.to_string_lossy(), &content, &clock).map_err(Error::msg)?;
        options = options.or(directives.options);
        options.submission.script = Some(content.into());
    }

    node_lists::apply(&mut options, &variables)?;
    let JobOptions {
        mut submission,
        command,
        ..
    } = options;
    submission.file_name = Some(name);
    submission.args = Some(operands.collect());
    submission::add_environment(invocation, &mut submission, &command, variables)?;
    let plan = match &command.upload {
        Some(directory) => Some(UploadPlan::scan(invocation, directory.path())?),
        None => None,
    };

    runtime::block_on(async {
        let client = Client::from_environment()?;
        let mut upload = None;
        if let Some(plan) = plan
            && submission.test_only != Some(true)
        {
            upload = Some(
                plan.send(invocation, &client, &mut submission, command.quiet)
                    .await?,
            );
        }

        let receipt = submit(invocation, &client, &submission, module, upload).await?;
        print_receipt(invocation, &command, &receipt)?;
        match receipt.id {
            Some(id) if command.wait => wait_for_end(invocation, &client, id).await,
            _ => Ok(0),
        }
    })
}

/// Submits the job. If the head refuses it, its upload is removed.
async fn submit(
    invocation: &Invocation,
    client: &Client,
    submission: &Submission,
    module: Option<Bytes>,
    upload: Option<Upload>,
) -> anyhow::Result<Receipt> {
    match (client.submit(submission, module).await, upload) {
        (Ok(receipt), _) => Ok(receipt),
        (Err(turno_client::Error::Problem(problem)), Some(upload)) if problem.status < 500 => {
            upload::discard(invocation, client, &upload).await;
            Err(problem.into())
        }
        // After any other error the job may be queued, and so may need its files.
        (Err(error), _) => Err(submission::explain_error(client, error)),
    }
}

fn print_receipt(invocation: &Invocation, command: &CommandOptions, receipt: &Receipt) -> Status {
    invocation.warn_all(&receipt.warnings);
    if command.json {
        return print::json(receipt);
    }
    // Programs that ask for a parsable answer often read it together with standard error.
    if !command.parsable && !command.quiet {
        invocation.note_all(&receipt.notices);
    }
    match receipt.id {
        Some(id) if command.parsable => print::text(&format!("{id}\n")),
        Some(id) if !command.quiet => print::text(&format!("Submitted batch job {id}\n")),
        _ => {
            submission::report_trial(invocation, receipt);
            Ok(0)
        }
    }
}

/// Waits for the job to end, for `--wait`, and returns its status.
async fn wait_for_end(invocation: &Invocation, client: &Client, id: JobId) -> Status {
    let outcome = outcome::of_job(&client.wait(id, false).await?);
    if let Some(why) = outcome::explain(&outcome) {
        invocation.note(&format!("job {id}: {why}"));
    }
    // Slurm's sbatch exits with 1 for any signal.
    if outcome.signal != 0 {
        return Ok(1);
    }
    Ok(outcome.shell_status())
}

/// Returns the name and the content of the file to run. A file that does not exist here is looked
/// for in the directory to upload.
fn read_source(
    invocation: &Invocation,
    options: &CommandOptions,
    path: Option<ByteString>,
) -> anyhow::Result<(ByteString, Vec<u8>)> {
    match (&options.wrap, path) {
        (Some(_), Some(path)) => bail!(
            "--wrap takes the place of a script, but {path} follows it; quote the whole command"
        ),
        (Some(command), None) => {
            let script = [b"#!/bin/sh\n", &command[..], b"\n"].concat();
            Ok(("wrap".into(), script))
        }
        (None, Some(path)) => {
            let location = match &options.upload {
                Some(directory) if !path.path().exists() => directory.path().join(path.path()),
                _ => path.path().to_owned(),
            };
            let file = File::open(location).with_context(|| format!("cannot open {path}"))?;
            let content = submission::read_script_or_module(&path.to_string_lossy(), file)?;
            Ok((path, content))
        }
        (None, None) => {
            if std::io::stdin().is_terminal() {
                invocation.note("reading a script from the terminal; end it with Ctrl-D");
            }
            let content = submission::read_script_or_module("the script", std::io::stdin())?;
            Ok(("sbatch".into(), content))
        }
    }
}
