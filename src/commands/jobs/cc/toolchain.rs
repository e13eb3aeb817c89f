//! `turno toolchain`: installs what `turno cc` needs.

use std::path::PathBuf;

use turno_cc::toolchain::Toolchain;
use turno_model::doctor::{Finding, Severity};

use crate::exit::Status;
use crate::print;

/// Install the compiler and libraries for `turno cc`
#[derive(clap::Args)]
pub struct ToolchainArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build the C, C++ and OpenMP libraries for guests from pinned sources
    ///
    /// This downloads 290 MB and takes some minutes. As root it also installs clang with apt-get, and
    /// the result serves all users. TURNO_TOOLCHAIN names another directory to install into.
    Install {
        /// A directory that keeps the source archives, for a machine that cannot download them
        #[arg(long, value_name = "DIR")]
        sources: Option<PathBuf>,
    },
}

pub fn main(ToolchainArgs { action }: ToolchainArgs) -> Status {
    let Action::Install { sources } = action;
    let is_root = nix::unistd::geteuid().is_root();
    let toolchain = Toolchain::install(is_root, sources.as_deref())?;
    let directory = toolchain.directory().display();
    print::text(&format!("The toolchain is in {directory}.\n"))?;
    Ok(0)
}

/// Returns the finding of `turno doctor` on whether this machine can build guests.
pub fn check() -> Finding {
    match Toolchain::find().and_then(|toolchain| toolchain.check()) {
        Ok(()) => Finding::ok("compiler", "`turno cc` can build C and C++ guests"),
        Err(error) => Finding::from_error(
            "compiler",
            Severity::Warning,
            &error.to_string(),
            "run `turno toolchain install`",
        ),
    }
}
