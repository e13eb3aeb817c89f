//! Reads everything about a Slurm cluster except its history.

pub mod accounting;
pub mod commands;
pub mod conf_file;
pub mod controller;
pub mod settings;
pub mod tres;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use turno_sys::accounts;

use self::accounting::Accounting;
use self::commands::Commands;
use self::conf_file::ConfFile;
use self::controller::Controller;
use self::settings::Settings;
use crate::{Error, Result};

/// Where packages put `slurm.conf`, and where a node of a configless cluster has its copy.
const USUAL_CONF_FILES: [&str; 6] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
    "/var/spool/slurmd/conf-cache/slurm.conf",
];

/// A Slurm cluster, as its files and its daemons describe it.
#[derive(Default)]
pub struct Site {
    pub(crate) conf: ConfFile,
    /// The lines of `gres.conf`.
    pub(crate) gres: Vec<Settings>,
    /// The settings of `cgroup.conf`.
    pub(crate) cgroup: Settings,
    /// The names of the other files beside `slurm.conf`.
    pub(crate) other_files: Vec<String>,
    /// Whether the daemons were asked. Otherwise only files were read.
    pub(crate) is_live: bool,
    /// What slurmctld said, if it answered.
    pub(crate) controller: Option<Controller>,
    /// What slurmdbd said, if the cluster has one.
    pub(crate) accounting: Option<Accounting>,
    /// When the daemons had answered.
    pub(crate) read_at: Timestamp,
}

impl Site {
    /// Reads `slurm.conf` and the files beside it, and runs no command.
    pub fn from_files(slurm_conf: &Path) -> Result<Self> {
        let directory = slurm_conf.parent().unwrap_or(Path::new("."));
        let optional_lines = |name: &str| {
            let path = directory.join(name);
            if !path.exists() {
                return Ok(Vec::new());
            }
            let lines = conf_file::read_lines(&path)?;
            Ok::<_, Error>(lines.into_iter().map(|line| line.settings).collect())
        };

        let mut site = Self {
            conf: ConfFile::read(slurm_conf)?,
            gres: optional_lines("gres.conf")?,
            ..Self::default()
        };
        if site.conf.global.get("StorageType").is_some() && site.conf.nodes.is_empty() {
            return Err(Error::AccountingConfFile(slurm_conf.to_owned()));
        }
        for line in optional_lines("cgroup.conf")? {
            site.cgroup.extend(line);
        }
        let entries = Path::new(".").join(directory).read_dir();
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            site.other_files.push(name);
        }
        Ok(site)
    }

    /// Reads the cluster that Slurm's commands reach. It does without slurmctld if that is down.
    pub fn from_commands(commands: &Commands) -> Result<Self> {
        // Slurm's commands would wait a minute for a file that is not there.
        if let Some(path) = conf_file_of_environment()
            && let Err(source) = path.metadata()
        {
            return Err(Error::WrongConfVariable { path, source });
        }
        let controller = Controller::read(commands)?;
        let mut site = Self::from_files(&find_conf_file(controller.as_ref())?)?;
        site.is_live = true;
        site.controller = controller;

        if site.has_slurmdbd() {
            let has_controller = site.controller.is_some();
            site.accounting = Some(Accounting::read(commands, &site.name(), has_controller)?);
        }
        site.read_at = Timestamp::now();
        site.check_access()?;
        Ok(site)
    }

    /// Returns the cluster's name, in lower case as Slurm's accounting has it.
    pub fn name(&self) -> String {
        let name = self.conf.global.get("ClusterName");
        name.unwrap_or("slurm").to_lowercase()
    }

    pub(crate) fn has_slurmdbd(&self) -> bool {
        self.conf
            .global
            .mentions("AccountingStorageType", "slurmdbd")
    }

    /// Refuses a caller to whom Slurm would show only their own data, without saying so.
    fn check_access(&self) -> Result<()> {
        const HIDDEN: [&str; 6] = [
            "accounts",
            "jobs",
            "nodes",
            "reservations",
            "usage",
            "users",
        ];
        let global = &self.conf.global;
        if accounts::is_root()
            || !HIDDEN
                .iter()
                .any(|kind| global.mentions("PrivateData", kind))
        {
            return Ok(());
        }

        let caller = accounts::by_uid(accounts::own_uid()).user.name;
        let mut users = self.accounting.iter().flat_map(|found| &found.users);
        let is_operator = users.any(|user| user.name == caller && user.admin_level != "None");
        if is_operator || global.get("SlurmUser") == Some(&caller) {
            return Ok(());
        }
        let hidden = global.get("PrivateData").unwrap_or_default();
        Err(Error::PrivateData(hidden.to_owned()))
    }
}

fn find_conf_file(controller: Option<&Controller>) -> Result<PathBuf> {
    if let Some(path) = conf_file_of_environment() {
        return Ok(path);
    }
    let of_controller = controller.and_then(|controller| controller.conf_file.clone());
    of_controller
        .into_iter()
        .chain(USUAL_CONF_FILES.map(PathBuf::from))
        .find(|path| path.exists())
        .ok_or(Error::NoConfFile)
}

fn conf_file_of_environment() -> Option<PathBuf> {
    let value = std::env::var_os("SLURM_CONF")?;
    (!value.is_empty()).then(|| value.into())
}
