//! The interpreter that runs a sandboxed job's script instead of a shell. Its results are bash's.
//!
//! | module | owns |
//! | --- | --- |
//! | `shell` | the script's state, and how a command ends early |
//! | `control` | lists, pipelines, loops and conditions |
//! | `simple` | one command: its assignments, its trace, and its dispatch |
//! | `expand`, `arithmetic`, `variables` | turning words into arguments |
//! | `conditions` | `test`, `[` and `[[` |
//! | `streams`, `files` | redirections, and the guard on every path |
//! | `builtins` | the built-in commands |
//! | `programs` | launches and compile lines |
//! | `timing` | `time` and `/usr/bin/time` |
//! | `limits` | the limits on all that can grow |

mod arithmetic;
mod builtins;
mod conditions;
mod control;
mod expand;
mod files;
mod limits;
mod programs;
mod shell;
mod simple;
mod streams;
mod timing;
mod variables;

use std::ffi::OsString;

use anyhow::{Context, Error};
use turno_model::bytes::ByteString;
use turno_policy::sandbox;
use turno_worker::ScriptSettings;

use self::shell::Shell;
use self::streams::Streams;
use super::job_variables;
use crate::exit::Status;

/// Runs a script. `args` are the script's file and its arguments.
pub fn main(args: &[OsString]) -> Status {
    let file = args.first().context("scripts are started by the worker")?;
    let script = sandbox::read(&std::fs::read(file)?, 0).map_err(Error::msg)?;
    let arguments = args.iter().map(ByteString::from_os).collect();
    let settings = ScriptSettings::from_environment()?;
    let mut shell = Shell::new(settings, job_variables(), arguments, script.options)?;
    Ok(shell.run_lines(&script.lines, &Streams::standard()?))
}
