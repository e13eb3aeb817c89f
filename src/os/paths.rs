//! Where things are in a state folder, and where that folder is by default.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::accounts;

pub const SYSTEM_CONFIG: &str = "/etc/turno/turno.toml";
pub const SYSTEM_STATE: &str = "/var/lib/turno";

#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Makes the folder if need be. Users pass through it to the socket, the commands and their
    /// scripts, so what is private has a closed folder of its own inside.
    pub fn create(path: Option<&Path>) -> anyhow::Result<Self> {
        use std::os::unix::fs::PermissionsExt;

        let Self(path) = Self::locate(path)?;
        let mode = std::fs::metadata(&path).map_or(0o755, |found| found.permissions().mode());
        if !path.is_dir() || (accounts::is_root() && mode & 0o011 != 0o011) {
            super::make_folder(&path, mode | 0o011)?;
        }
        Ok(Self(path.canonicalize()?))
    }

    /// Makes nothing.
    pub fn locate(path: Option<&Path>) -> anyhow::Result<Self> {
        match path {
            Some(path) => Ok(Self(std::path::absolute(Path::new(".").join(path))?)),
            None if accounts::is_root() => Ok(Self::system()),
            None => Self::personal().context("HOME is not set; name a state folder with --state"),
        }
    }

    pub fn personal() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Some(Self(variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")))?.join("turno")))
    }

    pub fn system() -> Self {
        Self(SYSTEM_STATE.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("head.sock")
    }

    pub fn commands(&self) -> PathBuf {
        self.0.join("bin")
    }

    pub fn environment_script(&self) -> PathBuf {
        self.0.join("env.sh")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("db")
    }

    pub fn sqlite_file(&self) -> PathBuf {
        self.database().join("turno.db")
    }

    /// Those that turno takes by itself, of either kind of database.
    pub fn backups(&self) -> PathBuf {
        self.database().join("backups")
    }

    /// A copy of the backup that is being restored.
    pub fn staged_backup(&self) -> PathBuf {
        self.database().join("restoring")
    }

    /// On a machine that has joined a head elsewhere.
    pub fn membership(&self) -> PathBuf {
        self.0.join("node.json")
    }

    pub fn maildir(&self) -> PathBuf {
        self.0.join("mail")
    }

    pub fn nodes(&self) -> PathBuf {
        self.0.join("nodes")
    }
}
