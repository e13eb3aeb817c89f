//! The commands that print completions and manual pages. Both are generated from the commands' own
//! options.

pub mod completions;
pub mod man_pages;

use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use turno_slurm::getopt::Opt;

use crate::commands::SLURM_COMMANDS;
use crate::commands::jobs::app::START as APP_START;
use crate::slurm_command::SlurmCommand;

/// Describes one of Slurm's options to clap.
fn to_clap_arg(opt: &Opt) -> Arg {
    let arg = Arg::new(opt.name())
        .long(opt.name())
        .short(opt.letter().map(char::from))
        .help(opt.help);
    let usage = opt.value_usage();
    if let Some(name) = usage.strip_prefix('=') {
        return arg.value_name(name);
    }
    if let Some(name) = usage
        .strip_prefix("[=")
        .and_then(|rest| rest.strip_suffix(']'))
    {
        return arg.value_name(name).num_args(0..=1).require_equals(true);
    }
    arg.action(ArgAction::SetTrue)
}

/// Describes one of Slurm's commands to clap. The result is never used for parsing.
fn to_clap_command(command: &SlurmCommand, prefix: &str, name: &'static str) -> Command {
    let grammar = command.grammar;
    let operands = Arg::new("ARGUMENTS")
        .num_args(0..)
        .value_hint(ValueHint::AnyPath)
        .hide(true);
    Command::new(name)
        .disable_help_flag(true)
        .disable_version_flag(true)
        .version(env!("CARGO_PKG_VERSION"))
        .about(command.summary)
        .long_about(grammar.about)
        .override_usage(format!("{prefix}{name} {}", grammar.usage))
        .args(grammar.working_options().map(to_clap_arg))
        .arg(operands)
}

/// Returns the programs to document: each of Slurm's commands, or else `turno` with all of its
/// subcommands.
fn programs(slurm_names: bool) -> Vec<Command> {
    if slurm_names {
        return SLURM_COMMANDS
            .iter()
            .map(|command| to_clap_command(command, "", command.slurm_name))
            .collect();
    }
    let subcommands = SLURM_COMMANDS
        .iter()
        .map(|command| to_clap_command(command, "turno ", command.name));
    let turno = super::Command::command().subcommands(subcommands);
    let start = to_clap_command(&APP_START, "turno app ", APP_START.name);
    vec![turno.mut_subcommand("app", |app| app.mut_subcommand("start", |_| start))]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the commands and arguments under `command` that have no help text.
    fn unexplained(command: &Command) -> Vec<String> {
        let mut found = Vec::new();
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            if arg
                .get_help()
                .is_none_or(|help| help.to_string().is_empty())
            {
                found.push(arg.get_id().to_string());
            }
        }
        if command.get_about().is_none() {
            found.push(String::new());
        }
        found.extend(command.get_subcommands().flat_map(unexplained));
        found
            .iter()
            .map(|rest| format!("{} {rest}", command.get_name()))
            .collect()
    }

    #[test]
    fn every_command_and_argument_is_explained() {
        assert_eq!(unexplained(&programs(false)[0]), [""; 0]);
    }
}
