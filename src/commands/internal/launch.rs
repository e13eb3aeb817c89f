//! The `srun` of a sandboxed script. It starts only modules, and never a job of its own.

use std::ffi::OsString;

use anyhow::{Context, Error, ensure};
use turno_model::bytes::ByteString;
use turno_slurm::option_table::SRUN;

use super::{guarded_files, job_variables};
use crate::commands::jobs::srun;
use crate::exit::Status;
use crate::print;
use crate::slurm_command::Invocation;

/// The hidden subcommand by which the script interpreter starts this.
pub const SUBCOMMAND: &str = "__launch";

/// The status of a command that does not exist, as in a shell.
pub const NOT_FOUND: u8 = 127;

pub fn main(args: &[OsString]) -> Status {
    let arguments = SRUN
        .parse(args.iter().map(ByteString::from_os))
        .map_err(Error::msg)?;
    ensure!(!arguments.has("local"), "--local would leave the sandbox");

    // The script may have changed or removed its own copy of this variable.
    let mut variables = job_variables();
    let job = std::env::var_os("SLURM_JOB_ID").context("launches are started by a script")?;
    variables.insert("SLURM_JOB_ID".to_owned(), ByteString::from_os(job));

    if let Some(module) = arguments.operands.first() {
        guarded_files(&variables)
            .check(module.path())
            .with_context(|| format!("cannot open {module}"))?;
        if !module.path().exists() {
            let message = format!(
                "error: {module} does not exist, and the node's own programs cannot run here"
            );
            print::note("srun", &message);
            return Ok(NOT_FOUND);
        }
    }

    let invocation = Invocation {
        name: "srun".to_owned(),
        grammar: &SRUN,
        arguments,
    };
    srun::with_variables(&invocation, variables, srun::Access::Sandboxed)
}
