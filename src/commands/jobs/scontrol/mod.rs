//! `scontrol` (`turno control`): shows and changes jobs, nodes and reservations.

mod change;
mod show;

use anyhow::bail;
use strum::VariantNames;
use turno_slurm::getopt::{Grammar, opt};

use self::change::Change;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{runtime, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] COMMAND",
    about: "Show or change jobs, nodes and reservations. The commands:

  show job [ID] | node [NODES] | partition [NAME] | reservation [NAME] | config
  show hostnames [NODES] | hostlist NODES
  hold | uhold | release | requeue | requeuehold | suspend | resume JOBS
  update JobId=ID KEY=VALUE...          TimeLimit, Partition, Dependency, Nice, NumTasks, ...
  update NodeName=NODES State=DRAIN|DOWN|RESUME [Reason=TEXT]
  create reservation [ReservationName=NAME] StartTime=WHEN Duration=TIME Nodes=NODES|ALL
         [Users=NAMES] [Accounts=NAMES] [Flags=MAINT,DAILY,WEEKLY]
  update ReservationName=NAME KEY=VALUE...
  delete ReservationName=NAME",
    tables: &[&[
        opt("-o --oneliner", "one line for each record"),
        opt("-d --details", "all details (this is always on)"),
        opt("-a --all", "all partitions (this is always on)"),
        opt("--json", "print the result as JSON"),
        opt("-h --help", "show this help"),
        opt("-V --version", "show the version"),
    ]],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "control",
    slurm_name: "scontrol",
    summary: "Show or change jobs, nodes and reservations",
    grammar: &GRAMMAR,
    main,
};

fn main(invocation: &Invocation) -> Status {
    let choices = || format!("show, {}", Change::VARIANTS.join(", "));
    let operands = slurm_command::operands(&invocation.arguments);
    let (word, rest) = match operands.split_first() {
        Some((word, rest)) if !word.is_empty() => (word.to_lowercase(), rest),
        _ => bail!("give a command: {}", choices()),
    };

    if word.len() >= 2 && "show".starts_with(&word) {
        return show::main(invocation, rest);
    }
    match Change::from_abbreviation(&word) {
        Some(change) => runtime::block_on(change::main(invocation, change, rest)),
        None => bail!("there is no command `{word}`; choose from {}", choices()),
    }
}
