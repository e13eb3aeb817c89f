//! `scontrol` (`turno control`): shows and changes jobs, nodes and reservations.

mod change;
pub mod reconfigure;
mod show;
mod write;

use anyhow::bail;
use strum::VariantNames;
use turno_client::Client;
use turno_slurm::getopt::{Grammar, ignored, opt, refused};

use self::change::Change;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{cluster_options, option_variables, print, runtime, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] COMMAND",
    about: "Show or change jobs, nodes and reservations. The commands:

  show job [ID] | step [ID.STEP] | node [NODES] | partition [NAME] | reservation [NAME]
  show licenses [NAME] | config | hostnames [NODES] | hostlist NODES
  ping
  reconfigure [--dry-run]                apply the edited configuration file and policy
  write batch_script ID [FILE]           the file - is standard output
  hold | uhold | release | requeue | requeuehold | suspend | resume JOBS
  update JobId=ID KEY=VALUE...          TimeLimit, Partition, Dependency, Nice, NumTasks, ...
  update NodeName=NODES State=DRAIN|DOWN|RESUME [Reason=TEXT]
  update PartitionName=NAME State=UP|DOWN|DRAIN|INACTIVE
  create reservation [ReservationName=NAME] StartTime=WHEN Duration=TIME Nodes=NODES|ALL
         [Users=NAMES] [Accounts=NAMES] [Groups=NAMES] [Flags=MAINT,DAILY,WEEKLY]
         [TRES=cpu=N,mem=SIZE,gres/gpu=N]
  update ReservationName=NAME KEY=VALUE...
  delete ReservationName=NAME",
    tables: &[
        &[
            opt("-o --oneliner", "one line for each record"),
            opt("-d --details", "also show what a job holds on each node"),
            opt("-a --all", "all partitions (this is always on)"),
            opt(
                "--hide",
                "leave out hidden partitions, of which there are none",
            ),
            opt("-F --future", "also future nodes, of which there are none"),
            opt(
                "--sibling",
                "a federation's copies of jobs, of which there are none",
            ),
            opt(
                "--dry-run|test-only",
                "with reconfigure: only say what would change",
            ),
            opt("-Q --quiet", "print no warnings"),
            ignored("-v --verbose"),
            refused("-u --uid=USER").with_note("admins may change any job as themselves"),
            opt("--json", "print the result as JSON"),
            opt("-h --help", "show this help"),
            opt("-V --version", "show the version"),
        ],
        cluster_options::OPTIONS,
    ],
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
    let invocation = &invocation.with_variables(&[option_variables::CLUSTERS])?;
    let arguments = &invocation.arguments;
    if !arguments.has("quiet") {
        invocation.warn_all(&arguments.warnings);
    }

    let choices = || {
        format!(
            "show, ping, write, version, reconfigure, {}",
            Change::VARIANTS.join(", ")
        )
    };
    let operands = slurm_command::operands(arguments);
    let (word, rest) = match operands.split_first() {
        Some((word, rest)) if !word.is_empty() => (word.to_lowercase(), rest),
        _ => bail!("give a command: {}", choices()),
    };

    let is = |command: &str| word.len() >= 2 && command.starts_with(&word);
    if is("ping") {
        return runtime::block_on(ping(invocation));
    }
    if is("version") {
        return print::text(&slurm_command::version_line(&invocation.name));
    }
    if arguments.has("clusters") {
        runtime::block_on(async {
            cluster_options::checked_name(&Client::from_environment()?, arguments, false).await?;
            Ok(0)
        })?;
    }

    if word.len() >= 3 && is("reconfigure") {
        return runtime::block_on(reconfigure::main(invocation, rest));
    }
    if arguments.has("dry-run") {
        bail!("--dry-run is only for reconfigure, so nothing was done");
    }
    if is("show") {
        return show::main(invocation, rest);
    }
    if is("write") {
        return runtime::block_on(write::main(invocation, rest));
    }
    match Change::from_abbreviation(&word) {
        Some(change) => runtime::block_on(change::main(invocation, change, rest)),
        None => bail!("there is no command `{word}`; choose from {}", choices()),
    }
}

/// Says whether the head answers, without waiting for one that is down.
async fn ping(invocation: &Invocation) -> Status {
    match Client::from_environment()?.ping().await {
        Ok(cluster) => {
            cluster_options::check_names(&invocation.arguments.texts("clusters"), &cluster.name)?;
            print::text(&format!("Slurmctld(primary) at {} is UP\n", cluster.host))
        }
        Err(error) if error.is_outage() => {
            // Only the head knows its machine's name.
            print::text("Slurmctld(primary) at (null) is DOWN\n")?;
            Err(error.into())
        }
        Err(error) => Err(error.into()),
    }
}
