//! `turno man-pages`: writes the manual pages.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::commands::MISSING_COMMANDS;
use crate::exit::Status;

/// Write a manual page for every command
#[derive(clap::Args)]
pub struct ManPagesArgs {
    /// The directory to write them to, like ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Write the pages for sbatch, squeue and Slurm's other command names instead
    #[arg(long)]
    slurm_names: bool,
}

pub fn main(args: ManPagesArgs) -> Status {
    write_pages(&args.directory, args.slurm_names)?;
    Ok(0)
}

/// Writes the pages of `turno`, or with `slurm_names` those of Slurm's commands. Everyone may read
/// the latter, which include a page for each command that turno lacks.
pub fn write_pages(directory: &Path, slurm_names: bool) -> anyhow::Result<()> {
    let context = || format!("cannot write in {}", directory.display());
    fs::create_dir_all(directory).with_context(context)?;
    let mut programs = super::programs(slurm_names);
    if slurm_names {
        programs.extend(MISSING_COMMANDS.iter().map(|command| {
            clap::Command::new(command.name)
                .about(command.explanation())
                .disable_help_flag(true)
        }));
    }

    for program in programs {
        let page = directory.join(format!("{}.1", program.get_name()));
        clap_mangen::generate_to(program, directory).with_context(context)?;
        if slurm_names {
            fs::set_permissions(page, fs::Permissions::from_mode(0o644)).with_context(context)?;
        }
    }
    Ok(())
}
