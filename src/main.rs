//! The `turno` binary: the command line of the workload manager.
//!
//! This file only decides which command to run. The binary also answers to Slurm's command names,
//! so `sbatch` is a link to it, and to those of compilers such as `mpicc`.
//!
//! [`commands`] has one file or directory for each command. The other modules are shared:
//!
//! | subject | modules |
//! | --- | --- |
//! | reading input | [`slurm_command`], [`option_variables`], [`value_parsers`], [`clock`], [`prompt`] |
//! | choosing what to act on | [`filter`], [`steps`], [`cluster_options`] |
//! | output | [`mod@print`], [`listing`], [`task_rows`], [`progress`], [`pull_progress`], [`describe`], [`help`] |
//! | submitting and following jobs | [`submission`], [`node_lists`], [`session`], [`outcome`] |
//! | the process itself | [`runtime`], [`signals`], [`exit`], [`daemon`] |

mod clock;
mod cluster_options;
mod commands;
mod daemon;
mod describe;
mod exit;
mod filter;
mod help;
mod job_names;
mod listing;
mod node_lists;
mod option_variables;
mod outcome;
mod print;
mod progress;
mod prompt;
mod pull_progress;
mod runtime;
mod session;
mod signals;
mod slurm_command;
mod steps;
mod submission;
mod task_rows;
mod value_parsers;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::commands::internal::{launch, ranks, receive, script, sshd};
use crate::commands::{MISSING_COMMANDS, SLURM_COMMANDS, cc};
use crate::exit::Status;

fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    let program = args
        .first()
        .and_then(|arg| Path::new(arg).file_name())
        .unwrap_or_default();
    if let Some(command) = SLURM_COMMANDS
        .iter()
        .find(|command| program == command.slurm_name)
    {
        return exit::report(
            command.slurm_name,
            command.run(command.slurm_name, &args[1..]),
        );
    }

    if let Some(command) = MISSING_COMMANDS
        .iter()
        .find(|command| program == command.name)
    {
        return exit::report(command.name, command.run());
    }

    if let Some(language) = cc::language_of(program) {
        let status = cc::main(language, args[1..].to_vec());
        return exit::report(&program.to_string_lossy(), status);
    }

    let subcommand = args
        .get(1)
        .map(|arg| arg.to_string_lossy())
        .unwrap_or_default();
    let rest = args.get(2..).unwrap_or_default();
    if subcommand == launch::SUBCOMMAND {
        return exit::report("srun", launch::main(rest));
    }

    let name = format!("turno {subcommand}");
    exit::report(&name, run_subcommand(&name, &subcommand, rest))
}

/// Runs `turno SUBCOMMAND`. Slurm's commands and the internal ones start without building clap's
/// command tree.
fn run_subcommand(name: &str, subcommand: &str, args: &[OsString]) -> Status {
    let slurm = SLURM_COMMANDS
        .iter()
        .find(|command| subcommand == command.name || subcommand == command.slurm_name);
    if let Some(command) = slurm {
        return command.run(name, args);
    }

    match subcommand {
        turno_worker::HELPER_VERB => turno_worker::run_helper(args)?,
        turno_desk::mail::isolate::READER_VERB => turno_desk::mail::isolate::main()?,
        turno_worker::SCRIPT_VERB => return script::main(args),
        turno_worker::RANKS_VERB => return ranks::main(args),
        receive::SUBCOMMAND => return receive::main(args),
        sshd::SUBCOMMAND => return sshd::main(args),
        _ => return commands::parse_and_run(subcommand),
    }
    Ok(0)
}
