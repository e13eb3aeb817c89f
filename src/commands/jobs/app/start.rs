//! `turno app start`: submits an app with the options of `sbatch`.

use std::ffi::OsString;

use anyhow::{Error, bail};
use turno_client::Client;
use turno_model::app::AppRequest;
use turno_model::bytes::ByteString;
use turno_slurm::job_options::{CommandOptions, JobOptions};
use turno_slurm::option_table::{APP_START, APP_START_ONLY};
use turno_slurm::option_variables::SBATCH_VARIABLES;

use super::NAME;
use super::open::{self, Occasion};
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{clock, node_lists, print, runtime, submission};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "start",
    slurm_name: "start",
    summary: "Start an app, and print a link to it once it is ready",
    grammar: &APP_START,
    main,
};

pub fn run(arguments: &[OsString]) -> Status {
    let mut own = arguments.split(|argument| argument == "--");
    let before_dashes = own.next().unwrap_or_default().iter();
    // A word that has lost its option, like the size in `jupyter 8G`, must not reach the app.
    if let Ok(parsed) = APP_START.parse(before_dashes.map(ByteString::from_os))
        && let Some(stray) = parsed.operands.get(1)
    {
        bail!("{stray} is not an option; write the app's own arguments after --");
    }
    COMMAND.run(&format!("{NAME} start"), arguments)
}

fn main(invocation: &Invocation) -> Status {
    runtime::block_on(async {
        let client = Client::from_environment()?;
        let Some(app) = invocation.arguments.operands.first() else {
            let offers = client.app_catalog().await?.apps;
            let names: Vec<_> = offers.into_iter().map(|offer| offer.name).collect();
            bail!("name the app to start: {}", names.join(", "));
        };
        let (request, command) = read_request(invocation, app)?;
        let receipt = client
            .start_app(&request)
            .await
            .map_err(|error| submission::explain_error(&client, error))?;
        invocation.warn_all(&receipt.warnings);

        let waits = !invocation.arguments.has("no-wait");
        if !command.quiet && !command.json {
            invocation.note_all(&receipt.notices);
        }
        match receipt.id {
            Some(id) if waits => {
                let occasion = Occasion::Start {
                    is_quiet: command.quiet,
                };
                open::when_ready(&client, id, occasion, command.json).await
            }
            _ if command.json => print::json(&receipt),
            Some(id) => print::text(&format!("{id}\n")),
            None => {
                submission::report_trial(invocation, &receipt);
                Ok(0)
            }
        }
    })
}

/// Builds the request from the command line and the shell's variables, as `sbatch` would.
fn read_request(
    invocation: &Invocation,
    app: &ByteString,
) -> anyhow::Result<(AppRequest, CommandOptions)> {
    let clock = clock::now();
    let variables = submission::environment();
    let arguments = &invocation.arguments;
    let mut for_job = arguments.clone();
    for own in APP_START_ONLY {
        for_job
            .options
            .retain(|given| given.opt.name() != own.name());
    }
    let given = JobOptions::from_parsed(&for_job, &clock).map_err(Error::msg)?;
    let mut options = given.or(SBATCH_VARIABLES.read(&variables, &clock)?);
    invocation.warn_all(&options.warnings);
    node_lists::apply(&mut options, &variables)?;

    let mut job = options.submission;
    job.args = Some(arguments.operands[1..].to_vec());
    submission::add_environment(invocation, &mut job, &options.command, variables)?;
    let mut given = arguments.options.iter();
    let environment = given.rfind(|given| given.opt.name() == "env");
    let request = AppRequest {
        app: app.to_string_lossy().into_owned(),
        environment: environment.map(|given| given.value.clone()),
        job,
    };
    Ok((request, options.command))
}
