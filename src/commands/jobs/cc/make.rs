//! `turno make`: runs make so that an unchanged Makefile builds guests.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::Context;

use super::COMPILER_NAMES;
use crate::exit::{Status, shell_status};

/// The variables from which a Makefile takes its compilers. The user's might name native ones.
const COMPILER_VARIABLES: [(&str, &str); 4] = [
    ("CC", "cc"),
    ("CXX", "c++"),
    ("MPICC", "mpicc"),
    ("MPICXX", "mpicxx"),
];

/// Run make with compilers that build WASI modules
///
/// While make runs, mpicc, mpicxx, mpic++, gcc, g++, cc and c++ are `turno cc`. Run `make clean`
/// first if the directory holds a native build.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  turno make -j4 all")]
pub struct MakeArgs {
    /// Targets and options for make
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "ARGUMENT"
    )]
    args: Vec<OsString>,
}

pub fn main(MakeArgs { args }: MakeArgs) -> Status {
    let compilers = tempfile::tempdir().context("cannot make a temporary directory")?;
    let turno = std::env::current_exe()?;
    for (name, _) in COMPILER_NAMES {
        symlink(&turno, compilers.path().join(name))?;
    }
    // The machine's strip does not know modules, and backtraces need their names.
    symlink("/bin/true", compilers.path().join("strip"))?;

    let mut path = compilers.path().as_os_str().to_owned();
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()));

    let mut make = Command::new("make");
    make.args(args).env("PATH", path).envs(COMPILER_VARIABLES);
    let status = make.status().context("cannot run make")?;
    Ok(shell_status(status))
}
