//! The frame for commands that parse their options as Slurm does, and access to those options.

use std::ffi::OsString;

use anyhow::Error;
use turno_model::bytes::ByteString;
use turno_slurm::getopt::{Grammar, Parsed};

use crate::exit::Status;
use crate::{exit, print};

/// A command that Slurm also has.
pub struct SlurmCommand {
    /// Its name as a subcommand of `turno`, like `submit`.
    pub name: &'static str,
    /// Its name in Slurm, like `sbatch`.
    pub slurm_name: &'static str,
    /// Its line in `turno --help`.
    pub summary: &'static str,
    pub grammar: &'static Grammar,
    pub main: fn(&Invocation) -> Status,
}

impl SlurmCommand {
    /// Returns Slurm's name for the command, if that differs from turno's.
    pub fn alias(&self) -> Option<&'static str> {
        (self.slurm_name != self.name).then_some(self.slurm_name)
    }

    /// Parses `args` and runs the command. `called_as` is the name that the user typed.
    pub fn run(&self, called_as: &str, args: &[OsString]) -> Status {
        let status = self.parse_and_run(called_as, args);
        if ["sbatch", "srun", "salloc", "sattach"].contains(&self.slurm_name) {
            return exit::with_error_status(called_as, status);
        }
        status
    }

    fn parse_and_run(&self, called_as: &str, args: &[OsString]) -> Status {
        let arguments = self
            .grammar
            .parse(args.iter().map(ByteString::from_os))
            .map_err(Error::msg)?;
        if arguments.has("help") {
            return print::text(&self.grammar.help(called_as));
        }
        if arguments.has("version") {
            return print::text(&version_line(called_as));
        }

        (self.main)(&Invocation {
            name: called_as.to_owned(),
            grammar: self.grammar,
            arguments,
        })
    }
}

/// Returns what `--version` prints.
pub fn version_line(called_as: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    if called_as == "srun" {
        // Open MPI 5 reads this line to learn whether srun exists and has `--external-launcher`.
        format!("slurm 23.11.0 (turno {version})\n")
    } else {
        format!("turno {version}\n")
    }
}

/// One run of a [`SlurmCommand`], with its parsed command line.
pub struct Invocation {
    /// The prefix of messages, like `sbatch` or `turno submit`.
    pub name: String,
    pub grammar: &'static Grammar,
    pub arguments: Parsed,
}

impl Invocation {
    /// Prints a line on standard error, after the command's name.
    pub fn note(&self, message: &str) {
        print::note(&self.name, message);
    }

    pub fn note_all(&self, messages: &[String]) {
        for message in messages {
            self.note(message);
        }
    }

    pub fn warn(&self, message: &str) {
        self.note(&format!("warning: {message}"));
    }

    pub fn warn_all(&self, warnings: &[String]) {
        print::warnings(&self.name, warnings);
    }
}

/// Returns the arguments that are not options, as text.
pub fn operands(arguments: &Parsed) -> Vec<String> {
    arguments
        .operands
        .iter()
        .map(|operand| String::from_utf8_lossy(operand).into_owned())
        .collect()
}

/// Returns the last value that was given for an option.
pub fn option_value(arguments: &Parsed, name: &str) -> Option<String> {
    let given = arguments
        .options
        .iter()
        .rfind(|given| given.opt.name() == name)?;
    Some(given.text())
}

/// Parses the last value that was given for an option. The error names the option.
pub fn parse_option<T, E: std::fmt::Display>(
    arguments: &Parsed,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<Option<T>> {
    let Some(given) = arguments
        .options
        .iter()
        .rfind(|given| given.opt.name() == name)
    else {
        return Ok(None);
    };
    given.parse(parse).map(Some).map_err(Error::msg)
}
