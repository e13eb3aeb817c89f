//! A cluster's configuration, after `turno-config` has read and validated it.

mod apps;
mod change;
mod desk;
mod mail;
mod node;
mod partition;
mod portal;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

pub use self::apps::{AppDefinition, AppOrigins, AppsConfig, IdleLimits};
pub use self::change::{ReconfigureRequest, Reconfigured, StrandedJob};
pub use self::desk::{DeskConfig, ImapConfig, RtConfig};
pub use self::mail::{MailConfig, MailSecret, OAuthConfig, SmtpConfig, SmtpSecurity};
pub use self::node::{GpuSettings, NodeConfig, RunLimits, WorkerSettings, default_guest_files_mib};
pub use self::partition::{
    JobDefaults, PartitionAccess, PartitionChange, PartitionConfig, PartitionState,
};
pub use self::portal::{CertificateFiles, OidcConfig, PortalConfig};
use crate::database::Retention;
use crate::pilot::SlurmBackend;
use crate::scheduling::{Prices, Scheduling};

/// All settings of a cluster.
#[derive(Clone)]
pub struct Config {
    /// The file that this was read from. None if no file was given, or if it has no settings.
    pub file: Option<PathBuf>,
    /// Where to read the configuration again. None if no file was given.
    pub source: Option<ConfigSource>,
    /// The text of each setting that the file has, by a name such as `partition.gpu.max_time`.
    pub written: BTreeMap<String, String>,
    /// The cluster's name.
    pub name: String,
    /// The cluster's time zone. None means the one stored in the database, which at first is that
    /// of the head's machine.
    pub time_zone: Option<jiff::tz::TimeZone>,
    /// The address of the HTTP API and the portal. None means the default port on loopback, or any
    /// free port if that is taken.
    pub listen: Option<SocketAddr>,
    /// The address at which nodes join. Nothing listens there until a node is invited.
    pub node_listen: SocketAddr,
    /// The address at which nodes reach each head, as `HOST:PORT`. Empty unless there is a standby.
    pub heads: Vec<String>,
    /// Whether every node is a worker process on this machine.
    pub simulate: bool,
    /// A PostgreSQL URL. None means SQLite in the state directory.
    pub database: Option<String>,
    pub retention: Retention,
    /// How much space one user's distinct scripts may take in the database.
    pub scripts_mib_per_user: u64,
    /// The directory with the policy's files. None means the open policy.
    pub policy: Option<PathBuf>,
    /// The site's command that creates a Unix account.
    pub create_account: Option<PathBuf>,
    pub default_memory_mib_per_cpu: u64,
    pub run_limits: RunLimits,
    pub worker: WorkerSettings,
    pub mail: MailConfig,
    pub desk: DeskConfig,
    pub webhooks: Vec<Webhook>,
    pub portal: PortalConfig,
    pub apps: AppsConfig,
    pub scheduling: Scheduling,
    pub prices: Prices,
    pub nodes: Vec<NodeConfig>,
    /// The partitions, of which exactly one is the default.
    pub partitions: Vec<PartitionConfig>,
}

/// What a configuration was made from.
#[derive(Clone)]
pub struct ConfigSource {
    pub path: PathBuf,
    /// The head's machine, which is the only node if the file lists none.
    pub machine: NodeConfig,
}

impl Config {
    /// Returns the partition with this name.
    pub fn partition(&self, name: &str) -> Option<&PartitionConfig> {
        self.partitions
            .iter()
            .find(|partition| *partition.name == *name)
    }

    /// Returns the Slurm settings of each partition that gets its nodes from Slurm.
    pub fn slurm_backends(&self) -> impl Iterator<Item = &SlurmBackend> {
        self.partitions
            .iter()
            .filter_map(|partition| partition.slurm.as_deref())
    }
}

/// An external server that turno connects to.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: url::Url,
    /// Its password, token or signing secret.
    pub secret: String,
    pub ca_file: Option<PathBuf>,
}

/// A URL that is notified of events.
#[derive(Clone, PartialEq)]
pub struct Webhook {
    pub server: Endpoint,
    /// The events to send. Each is one event, like `job.ended`, or a family, like `job`.
    pub events: Vec<String>,
}
