//! The `srun` of a sandboxed script. The head refuses its step unless that runs a module.

use std::ffi::OsString;

use anyhow::{Context, Error, ensure};
use turno_model::bytes::ByteString;
use turno_slurm::option_table::SRUN;

use super::{guarded_files, job_variables};
use crate::commands::jobs::srun;
use crate::exit::Status;
use crate::slurm_command::Invocation;

/// The hidden subcommand by which the script interpreter starts this.
pub const SUBCOMMAND: &str = "__launch";

pub fn main(args: &[OsString]) -> Status {
    let arguments = SRUN
        .parse(args.iter().map(ByteString::from_os))
        .map_err(Error::msg)?;
    ensure!(!arguments.has("local"), "--local would leave the sandbox");

    let variables = job_variables();
    if let Some(module) = arguments.operands.first() {
        guarded_files(&variables)
            .check(module.path())
            .with_context(|| format!("cannot open {module}"))?;
    }

    let invocation = Invocation {
        name: "srun".to_owned(),
        grammar: &SRUN,
        arguments,
    };
    srun::with_variables(&invocation, variables, srun::Access::Sandboxed)
}
