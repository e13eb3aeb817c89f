//! Reads `turno.toml`, checks it, and returns a [`Config`] with every default filled in. An error
//! names the file, the line and the cause.
//!
//! Each section has a module with a struct that mirrors the TOML, and a `check` function that turns
//! it into the model's type.
//!
//! | module | owns |
//! | --- | --- |
//! | `file` | the top-level keys, `[wasi]`, and the order in which sections are checked |
//! | `nodes`, `partitions`, `slurm_backend` | `[[node]]`, `[[partition]]`, `[partition.slurm]` |
//! | `scheduling`, `accounts`, `groups` | `[scheduler]` and `[billing]`; `[[account]]` and `[[qos]]`; `[[group]]` |
//! | `worker` | `[worker]` and `[gpu]` |
//! | `mail`, `desk`, `portal`, [`webhook`], `retention` | the sections of the same names |
//! | `apps` | `[apps]`, and the files of the directory `apps.d` |
//! | `heads`, [`database_url`] | the keys `heads` and `database` |
//! | [`changes`] | what differs between two versions of the file |
//! | `value`, `credentials`, [`email_address`] | values that several sections have |

mod accounts;
mod apps;
pub mod changes;
mod credentials;
pub mod database_url;
mod desk;
pub mod email_address;
mod file;
mod groups;
mod heads;
mod mail;
mod nodes;
mod partitions;
mod portal;
mod retention;
mod scheduling;
mod slurm_backend;
#[cfg(test)]
mod tests;
mod value;
pub mod webhook;
mod worker;

use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

use turno_model::config::{Config, ConfigSource, NodeConfig};
use turno_model::limits::MIB;
use turno_model::text;

const FILE_BYTES_MAX: usize = 4 * MIB;

/// Why the configuration cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read the configuration {}", .path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} is over {}; is it a configuration?", .path.display(), text::size(FILE_BYTES_MAX))]
    TooLarge { path: PathBuf },
    #[error("{}:{line_and_cause}", .path.display())]
    Invalid {
        path: PathBuf,
        line_and_cause: String,
    },
}

/// Reads and checks a configuration file. Without a file, or if it defines no nodes, the cluster's
/// only node is `machine`.
pub fn load(path: Option<&Path>, machine: NodeConfig) -> Result<Config, LoadError> {
    let Some(path) = path else {
        return parse(Path::new(""), b"", machine);
    };

    let bytes = read_file(path)?;
    if bytes.trim_ascii().is_empty() {
        tracing::warn!(
            "{} is empty, so the cluster is this machine alone",
            path.display()
        );
    }
    let mut config = parse(path, &bytes, machine.clone())?;
    let config_dir = path.parent().unwrap_or(Path::new(""));
    apps::load_site_files(config_dir, &mut config.apps.catalog, &mut config.written)?;
    config.source = std::path::absolute(path)
        .ok()
        .map(|path| ConfigSource { path, machine });
    Ok(config)
}

fn read_file(path: &Path) -> Result<Vec<u8>, LoadError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
        .map_err(|source| LoadError::Unreadable {
            path: path.to_owned(),
            source,
        })?;
    if bytes.len() > FILE_BYTES_MAX {
        return Err(LoadError::TooLarge {
            path: path.to_owned(),
        });
    }
    Ok(bytes)
}

/// As [`load`], for a file that has been read already. `path` names the file in errors, and
/// relative paths in the file start from its directory.
pub fn parse(path: &Path, bytes: &[u8], machine: NodeConfig) -> Result<Config, LoadError> {
    let invalid = |line_and_cause| LoadError::Invalid {
        path: path.to_owned(),
        line_and_cause,
    };
    let source = text::decode_toml(bytes).map_err(|error| invalid(error.to_string()))?;
    let config_dir = path.parent().unwrap_or(Path::new(""));
    let mut config = file::parse(&source, config_dir, machine)
        .map_err(|error| invalid(error.with_line(&source)))?;

    let has_settings = source
        .lines()
        .map(str::trim)
        .any(|line| !line.is_empty() && !line.starts_with('#'));
    if has_settings {
        config.file = std::path::absolute(path).ok();
    }
    Ok(config)
}
