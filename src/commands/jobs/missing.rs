//! The commands of Slurm that turno lacks.
//!
//! Each has a link too, which says what to use instead. Without it, the name would reach a Slurm
//! that is installed beside turno, and so another cluster.

use anyhow::bail;

use crate::exit::Status;

/// A command that Slurm has and turno does not.
pub struct MissingCommand {
    pub name: &'static str,
    alternative: &'static str,
}

const fn missing(name: &'static str, alternative: &'static str) -> MissingCommand {
    MissingCommand { name, alternative }
}

pub const MISSING_COMMANDS: &[MissingCommand] = &[
    missing(
        "scrontab",
        "run `sbatch` from cron, or let a job submit its next run with `sbatch --begin`",
    ),
    missing(
        "scrun",
        "run the job in an image, with `sbatch --container-image`",
    ),
    missing(
        "sdiag",
        "`turno doctor` checks the head, and its `/metrics` has the scheduler's figures",
    ),
    missing(
        "sgather",
        "copy each node's file with `srun --ntasks-per-node=1 cp`",
    ),
    missing(
        "sh5util",
        "a job's page in the portal plots its use over time, and `sstat` shows its use so far",
    ),
    missing(
        "sjobexitmod",
        "`sacct -o JobID,ExitCode,DerivedExitCode` shows exit codes, which cannot be changed",
    ),
    missing(
        "sjstat",
        "`sinfo -s` lists the partitions, and `squeue -l` the jobs",
    ),
    missing(
        "smail",
        "turno's own email for `sbatch --mail-type=END` has the job's efficiency",
    ),
    missing(
        "strigger",
        "use `sbatch --dependency` or `--mail-type`, or ask an admin for a webhook",
    ),
    missing(
        "sview",
        "the portal shows the jobs and nodes; `turno login` gives a link to it",
    ),
];

impl MissingCommand {
    /// Returns the sentence that says what to use instead.
    pub fn explanation(&self) -> String {
        format!("turno has no {}; {}", self.name, self.alternative)
    }

    pub fn run(&self) -> Status {
        bail!(self.explanation())
    }
}
