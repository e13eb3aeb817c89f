//! The `srun` of a batch job that is an MPI module with several tasks. The worker runs it in place
//! of a script, with the job's streams.

use std::ffi::OsString;

use anyhow::{Context, Error, bail};
use turno_client::Client;
use turno_model::bytes::ByteString;
use turno_model::submission::Submission;
use turno_slurm::job_options::JobOptions;
use turno_slurm::option_table::SRUN;

use super::request;
use crate::commands::internal;
use crate::exit::Status;
use crate::slurm_command::Invocation;
use crate::{runtime, submission};

/// Starts the ranks, and waits for them. `args` are the module's digest, name and arguments.
pub fn main(args: &[OsString]) -> Status {
    let [digest, name, arguments @ ..] = args else {
        bail!("ranks are started by the worker");
    };
    let digest = digest.to_string_lossy().parse().ok();
    let mut options = JobOptions::default();
    options.submission = Submission {
        module: Some(digest.context("the module's digest is invalid")?),
        file_name: Some(ByteString::from_os(name)),
        args: Some(arguments.iter().map(ByteString::from_os).collect()),
        attach: Some(true),
        ..Submission::default()
    };

    let invocation = Invocation {
        name: "turno".to_owned(),
        grammar: &SRUN,
        arguments: SRUN.parse([]).map_err(Error::msg)?,
    };
    let variables = internal::job_variables();
    request::inherit_from_job(&mut options, &variables)?;
    submission::add_environment(
        &invocation,
        &mut options.submission,
        &options.command,
        variables,
    )?;

    let client = Client::from_environment()?.for_steps();
    runtime::block_on(super::run(&invocation, &client, &options, None, None))
}
