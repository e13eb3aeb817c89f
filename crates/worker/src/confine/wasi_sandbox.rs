//! Finds out whether this machine can put the WASI compiler and runners in a process sandbox.

use std::io;
use std::process::Stdio;

use turno_sys::accounts;

use crate::helpers::{self, Role};

/// How the name of each of these features begins, in the node's summary. Guests run without them.
pub const FEATURE: &str = "the process sandbox around WASI";

/// Which of the WASI helpers get a process sandbox.
#[derive(Clone, Copy, Default)]
pub struct WasiSandbox {
    /// The compiler, and the runners that a supervisor starts.
    pub for_helpers: bool,
    /// The runners that a launcher starts. It runs as the user, so they need user namespaces.
    pub for_step_tasks: bool,
}

/// Why a sandbox cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    #[error("cannot start a helper to try it")]
    Spawn(#[from] io::Error),
    #[error("{0}")]
    Failed(String),
}

impl WasiSandbox {
    /// Builds each kind of sandbox once. `record` is given each that fails, with the feature's name.
    pub fn probe(mut record: impl FnMut(&str, TrialError)) -> Self {
        let mut sandbox = Self::default();
        if let Err(error) = try_in_helper(false) {
            record(&format!("{FEATURE} and contained jobs"), error);
            return sandbox;
        }
        sandbox.for_helpers = true;

        if accounts::is_root()
            && let Err(error) = try_in_helper(true)
        {
            record(&format!("{FEATURE} steps with several tasks"), error);
            return sandbox;
        }
        sandbox.for_step_tasks = true;
        sandbox
    }
}

fn try_in_helper(as_user: bool) -> Result<(), TrialError> {
    let helper = helpers::command(Role::SandboxTrial)
        .arg(as_user.to_string())
        .stdin(Stdio::null())
        .output()?;
    if helper.status.success() {
        return Ok(());
    }
    match String::from_utf8_lossy(&helper.stdout).trim() {
        "" => Err(TrialError::Failed(format!(
            "its trial ended with {}",
            helper.status
        ))),
        cause => Err(TrialError::Failed(cause.to_owned())),
    }
}

/// Runs the helper that tries a sandbox, and prints the cause if that fails.
pub fn main(as_user: bool) -> anyhow::Result<()> {
    turno_wasi::isolation::try_entering(as_user).inspect_err(|cause| println!("{cause:#}"))
}
