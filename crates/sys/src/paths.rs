//! The system's default paths, and the layout of a state directory.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::accounts;
use crate::directory::readable_entries;
use crate::error::PathError;

/// The value of `PATH` for programs that do not inherit one from a user.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The configuration file of a system-wide installation.
pub const SYSTEM_CONFIG: &str = "/etc/turno/turno.toml";
/// The state directory of a system-wide installation.
const SYSTEM_STATE: &str = "/var/lib/turno";
/// The empty file by which the sandbox recognises a state directory, and keeps out of it.
pub(crate) const STATE_MARKER: &str = ".turno-state";

/// The mode bits that let the group and others pass through a directory.
const SEARCHABLE_BY_ALL: u32 = 0o011;

/// Why the state directory cannot be found or created.
#[derive(Debug, thiserror::Error)]
pub enum StateDirError {
    #[error("HOME is not set; name a state folder with --state")]
    NoHome,
    #[error(transparent)]
    Create(#[from] PathError),
    #[error(transparent)]
    Resolve(#[from] io::Error),
}

/// The directory in which a head or a worker keeps its state.
#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Finds the directory as [`Self::locate`] does, and creates it if it is missing.
    ///
    /// Users pass through it to reach the socket, the commands and their scripts. So whatever is
    /// private goes in a closed subdirectory.
    pub fn create(path: Option<&Path>) -> Result<Self, StateDirError> {
        let Self(path) = Self::locate(path)?;

        let mode = std::fs::metadata(&path).map_or(0o755, |metadata| metadata.permissions().mode());
        let is_searchable = mode & SEARCHABLE_BY_ALL == SEARCHABLE_BY_ALL;
        if !path.is_dir() || (accounts::is_root() && !is_searchable) {
            crate::create_directory(&path, mode | SEARCHABLE_BY_ALL)?;
        }

        let marker = path.join(STATE_MARKER);
        if !marker.exists() {
            std::fs::write(&marker, "").map_err(|error| PathError::new("write", &marker, error))?;
        }
        Ok(Self(path.canonicalize()?))
    }

    /// Returns the directory at `path`, or else the default for this user. Nothing is created.
    pub fn locate(path: Option<&Path>) -> Result<Self, StateDirError> {
        match path {
            Some(path) => Ok(Self(std::path::absolute(Path::new(".").join(path))?)),
            None if accounts::is_root() => Ok(Self::system()),
            None => Self::personal().ok_or(StateDirError::NoHome),
        }
    }

    /// Returns the default for a user other than root, or `None` if neither `XDG_STATE_HOME` nor
    /// `HOME` is set.
    pub fn personal() -> Option<Self> {
        let state_home = match path_from_environment("XDG_STATE_HOME") {
            Some(path) => path,
            None => path_from_environment("HOME")?.join(".local/state"),
        };
        Some(Self(state_home.join("turno")))
    }

    /// Returns the default for root.
    pub fn system() -> Self {
        Self(SYSTEM_STATE.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the path of the socket on which local commands reach the head.
    pub fn socket(&self) -> PathBuf {
        self.0.join("head.sock")
    }

    /// Returns the directory that holds the commands, such as `sbatch`.
    pub fn commands(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Returns the directory for `MANPATH`, which holds the commands' manual pages.
    pub fn manual(&self) -> PathBuf {
        self.0.join("man")
    }

    /// Returns the path of the script that sets up a shell to use this installation.
    pub fn environment_script(&self) -> PathBuf {
        self.0.join("env.sh")
    }

    /// Returns the directory that holds the SQLite database and the backups.
    pub fn database(&self) -> PathBuf {
        self.0.join("db")
    }

    /// Returns the path of the file that holds the id of the cluster whose head has run here.
    pub fn cluster_id_file(&self) -> PathBuf {
        self.0.join("cluster-id")
    }

    /// Returns whether a head has run here.
    ///
    /// A node's spool shows that too, unless its worker has joined a head elsewhere.
    pub fn has_run_head(&self) -> bool {
        let has_spool = readable_entries(&self.nodes())
            .flat_map(|node| readable_entries(&node.path()))
            .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"spool-"));
        self.cluster_id_file().exists() || (has_spool && !self.membership().exists())
    }

    /// Returns whether a head or a joined worker has served commands from here, so that one can be
    /// expected to come back.
    pub fn has_served_commands(&self) -> bool {
        self.socket().exists() || self.cluster_id_file().exists() || self.membership().exists()
    }

    pub fn sqlite_file(&self) -> PathBuf {
        self.database().join("turno.db")
    }

    /// Returns the directory of the automatic backups, for either kind of database.
    pub fn backups(&self) -> PathBuf {
        self.database().join("backups")
    }

    /// Returns the path of the copy of the backup that is being restored.
    pub fn staged_backup(&self) -> PathBuf {
        self.database().join("restoring")
    }

    /// Returns the path of the file that a machine has once it has joined a head elsewhere.
    pub fn membership(&self) -> PathBuf {
        self.0.join("node.json")
    }

    pub fn maildir(&self) -> PathBuf {
        self.0.join("mail")
    }

    /// Returns the directory that has a subdirectory for each node that runs here.
    pub fn nodes(&self) -> PathBuf {
        self.0.join("nodes")
    }
}

/// Returns the value of an environment variable, unless it is unset or empty.
fn path_from_environment(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}
