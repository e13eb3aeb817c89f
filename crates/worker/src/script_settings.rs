//! What the worker tells the interpreter of a sandboxed script. The job can change none of it.

use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use turno_cc::toolchain::Toolchain;
use turno_model::bytes::ByteString;
use turno_model::config::RunLimits;
use turno_model::environment::Variables;

/// The variable in which the interpreter gets the settings, as JSON.
const VARIABLE: &str = "TURNO_SCRIPT_SETTINGS";

/// The worker's own variables that tell `turno cc` where its tools are.
const COMPILER_VARIABLES: [&str; 2] = ["TURNO_TOOLCHAIN", "TURNO_CLANG"];

#[derive(Clone, Serialize, Deserialize)]
pub struct ScriptSettings {
    pub state_directory: ByteString,
    /// Those of [`COMPILER_VARIABLES`] that the worker has.
    pub compiler_variables: Variables,
    /// How much the built-in commands may write, and how much one compiler may print.
    pub output_mib: u64,
    /// How much one compiler may write to files.
    pub files_mib: u64,
}

impl ScriptSettings {
    /// Returns the settings of the calling worker.
    pub(crate) fn new(state_directory: &Path, limits: &RunLimits) -> Self {
        let mut compiler_variables = Variables::new();
        for name in COMPILER_VARIABLES {
            if let Some(value) = std::env::var_os(name) {
                compiler_variables.insert(name.to_owned(), ByteString::from_os(value));
            }
        }
        // The worker's user may have installed the toolchain in their home.
        if let Ok(toolchain) = Toolchain::find() {
            let directory = ByteString::from_os(toolchain.parent_directory());
            compiler_variables.insert("TURNO_TOOLCHAIN".to_owned(), directory);
        }
        Self {
            state_directory: ByteString::from_os(state_directory),
            compiler_variables,
            output_mib: limits.guest_output_mib,
            files_mib: limits.guest_files_mib,
        }
    }

    /// Returns the name and the value of the variable that passes these settings on.
    pub(crate) fn to_variable(&self) -> (&'static str, String) {
        let json = serde_json::to_string(self).expect("these are plain values");
        (VARIABLE, json)
    }

    /// Returns the settings that the calling interpreter was given.
    pub fn from_environment() -> anyhow::Result<Self> {
        let json = std::env::var(VARIABLE).context("scripts are started by the worker")?;
        Ok(serde_json::from_str(&json)?)
    }
}
