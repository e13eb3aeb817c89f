//! The directory in which a node keeps its supervisors' sockets, journals and scripts.

use std::path::{Path, PathBuf};
use std::{fs, io};

use turno_model::link::Incarnation;

use crate::errors::BoxError;

/// Why the spool cannot be used, or a supervisor cannot be started in it.
#[derive(Debug, thiserror::Error)]
pub enum SpoolError {
    #[error("the head's cluster id is malformed")]
    MalformedClusterId,
    #[error(transparent)]
    Create(BoxError),
    #[error("cannot list the spool")]
    List(#[source] io::Error),
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write to the spool")]
    Write(#[source] io::Error),
    #[error("cannot start a supervisor")]
    StartSupervisor(#[source] io::Error),
}

/// The paths of one cluster's spool on this node.
pub struct Spool {
    directory: PathBuf,
    /// Identifies this boot and this spool, so that the head notices when either has changed.
    pub incarnation: Incarnation,
}

/// The name of a supervisor's files. It starts with the id of the boot that the supervisor belongs
/// to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SupervisorId(std::sync::Arc<str>);

impl SupervisorId {
    /// Returns the prefix of the names of the supervisor's cgroups.
    pub fn cgroup_prefix(&self) -> String {
        format!("turno-{}-", self.0.rsplit('-').next().unwrap_or_default())
    }
}

impl Spool {
    /// Opens the spool, and creates it if need be. Each cluster has its own, since job ids start
    /// again with a new database.
    pub fn open(node_directory: &Path, cluster_id: &str) -> Result<Self, SpoolError> {
        if !cluster_id.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(SpoolError::MalformedClusterId);
        }
        let directory = node_directory.join(format!("spool-{cluster_id}"));
        // The id is stored with the journals, so that it is lost whenever they are.
        let id_file = directory.join("supervisors/spool-id");
        create(&directory, &id_file).map_err(SpoolError::Create)?;

        let read = |path: PathBuf| {
            fs::read_to_string(&path).map_err(|source| SpoolError::Read { path, source })
        };
        let boot_id = read("/proc/sys/kernel/random/boot_id".into())?;
        let incarnation = Incarnation {
            boot_id: boot_id.trim().replace('-', ""),
            spool_id: read(id_file)?,
        };
        Ok(Self {
            directory,
            incarnation,
        })
    }

    pub fn new_id(&self) -> SupervisorId {
        let suffix = turno_sys::random_hex::<6>();
        SupervisorId(format!("{}-{suffix}", self.incarnation.boot_id).into())
    }

    pub fn is_from_this_boot(&self, id: &SupervisorId) -> bool {
        id.0.starts_with(&self.incarnation.boot_id)
    }

    /// Returns the supervisors that have a journal.
    pub fn list(&self) -> io::Result<Vec<SupervisorId>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(self.directory.join("supervisors"))? {
            let name = entry?.file_name();
            if let Some(id) = name.to_string_lossy().strip_suffix(".journal") {
                ids.push(SupervisorId(id.into()));
            }
        }
        Ok(ids)
    }

    pub fn socket(&self, id: &SupervisorId) -> PathBuf {
        self.directory.join(format!("supervisors/{}.sock", id.0))
    }

    pub fn journal(&self, id: &SupervisorId) -> PathBuf {
        self.directory.join(format!("supervisors/{}.journal", id.0))
    }

    /// Returns the file in which the worker notes a run before it sends that run to the supervisor.
    pub fn assignment(&self, id: &SupervisorId) -> PathBuf {
        self.directory
            .join(format!("supervisors/{}.assigned", id.0))
    }

    /// Returns the directory that holds those of the contained jobs' sockets.
    pub fn job_sockets(&self) -> PathBuf {
        self.directory.join("sockets")
    }

    /// Returns the path at which the supervisor stores its job's script.
    pub fn script(&self, id: &SupervisorId) -> PathBuf {
        self.directory.join("scripts").join(&*id.0)
    }

    /// Returns the supervisors' log. They need their own, since they outlive whatever reads the
    /// worker's.
    pub fn log(&self) -> PathBuf {
        self.directory.join("supervisors/log")
    }

    /// Deletes a supervisor's files.
    pub fn remove(&self, id: &SupervisorId) {
        for path in [
            self.script(id),
            self.socket(id),
            self.assignment(id),
            self.journal(id),
        ] {
            _ = fs::remove_file(path);
        }
    }
}

/// Creates those of a spool's directories that are missing, and its id if it has none.
fn create(directory: &Path, id_file: &Path) -> Result<(), BoxError> {
    turno_sys::create_directory(directory, 0o711)?;
    turno_sys::create_directory(&directory.join("scripts"), 0o711)?;
    turno_sys::create_directory(&directory.join("supervisors"), 0o700)?;
    if !id_file.exists() {
        turno_sys::replace_file(id_file, turno_sys::random_hex::<8>().as_bytes(), 0o600)?;
    }
    Ok(())
}
