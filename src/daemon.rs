//! The set-up that the daemons share: their options, their log, and the command links and `env.sh`
//! that they offer to users.

use std::ffi::OsStr;
use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tracing::Level;
use turno_model::config::Config;
use turno_sys::accounts;
use turno_sys::paths::{SYSTEM_CONFIG, StateDir};

use crate::commands::{self, MISSING_COMMANDS, SLURM_COMMANDS};

/// The environment variable that sets a daemon's log level.
pub const LOG_LEVEL_VARIABLE: &str = "TURNO_LOG";

/// Starts logging to standard error. Returns the level: that of `TURNO_LOG`, or else `default`.
pub fn start_log(default: Level) -> Level {
    let level = std::env::var(LOG_LEVEL_VARIABLE)
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(default);
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(std::io::stderr);
    // A closed standard error must not crash the daemon.
    let log = log.log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.without_time().init()
    } else {
        log.init()
    }
    level
}

/// Raises the soft limit on open files, since every waiting client and running job holds one.
pub fn raise_open_files_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536).max(soft), hard);
    }
}

/// Returns whether every user may pass through each directory on the way to `path`.
pub fn is_open_to_all(path: &Path) -> bool {
    path.ancestors().all(|part| {
        part.metadata()
            .is_ok_and(|metadata| metadata.mode() & 0o001 != 0)
    })
}

/// Fills a directory with `turno` and with links to it under Slurm's command names.
pub fn link_commands(directory: &Path) -> anyhow::Result<()> {
    turno_sys::create_directory(directory, 0o755)?;

    let program = std::env::current_exe()?;
    if program != directory.join("turno") {
        // Users cannot follow a link to a binary under /root, for example, so they get a copy.
        let needs_copy = accounts::is_root() && !is_open_to_all(&program);
        replace_entry(directory, "turno", |path| {
            if needs_copy {
                fs::copy(&program, path)?;
                fs::set_permissions(path, fs::Permissions::from_mode(0o755))
            } else {
                symlink(&program, path)
            }
        })?;
    }

    let provided = SLURM_COMMANDS.iter().map(|command| command.slurm_name);
    let missing = MISSING_COMMANDS.iter().map(|command| command.name);
    for name in provided.chain(missing) {
        replace_entry(directory, name, |path| symlink("turno", path))?;
    }
    Ok(())
}

/// Replaces `name` in `directory` atomically. `create` makes the new entry at a temporary path.
fn replace_entry(
    directory: &Path,
    name: &str,
    create: impl FnOnce(&Path) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let temporary = directory.join(format!(".{name}.{}", turno_sys::random_hex::<4>()));
    create(&temporary)
        .and_then(|()| fs::rename(&temporary, directory.join(name)))
        .with_context(|| format!("cannot write in {}", directory.display()))
}

/// Writes `env.sh`, which gives a shell the commands and their manual pages, and points the commands
/// at this head.
pub fn write_environment_script(state: &StateDir, url: Option<&str>) -> anyhow::Result<()> {
    if let Err(error) = write_manual(&state.manual()) {
        tracing::warn!("the commands have no manual pages: {error:#}");
    }

    let mut script = export_line("TURNO_HEAD", state.socket().as_os_str(), "");
    if let Some(url) = url {
        script.extend(export_line("TURNO_URL", url.as_ref(), ""));
    }
    script.extend(export_line(
        "PATH",
        state.commands().as_os_str(),
        ":\"$PATH\"",
    ));
    // An empty entry in MANPATH stands for the system's own directories.
    script.extend(export_line(
        "MANPATH",
        state.manual().as_os_str(),
        ":\"${MANPATH-}\"",
    ));
    turno_sys::replace_file(&state.environment_script(), &script, 0o644)?;
    Ok(())
}

fn write_manual(directory: &Path) -> anyhow::Result<()> {
    let section = directory.join("man1");
    turno_sys::create_directory(directory, 0o755)?;
    turno_sys::create_directory(&section, 0o755)?;
    commands::write_pages(&section, true)
}

/// Returns a shell line that exports `name` as `value` in quotes, followed by `suffix` as it is.
fn export_line(name: &str, value: &OsStr, suffix: &str) -> Vec<u8> {
    let mut line = format!("export {name}='").into_bytes();
    for &byte in value.as_encoded_bytes() {
        if byte == b'\'' {
            line.extend_from_slice(b"'\\''");
        } else {
            line.push(byte);
        }
    }
    line.extend_from_slice(format!("'{suffix}\n").as_bytes());
    line
}

/// Returns the socket that `TURNO_HEAD` names, unless the variable is unset or empty.
pub fn socket_from_environment() -> Option<PathBuf> {
    std::env::var_os("TURNO_HEAD")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// The options that say where a head's configuration and state are.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct LocationArgs {
    /// The cluster's configuration file [default: for root, /etc/turno/turno.toml if it exists;
    /// otherwise a cluster of this machine]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The directory with the database, the socket and the spool [default: /var/lib/turno for root,
    /// otherwise ~/.local/state/turno]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
}

impl LocationArgs {
    /// Loads the configuration and then creates the state directory, so that nothing is written for
    /// an invalid configuration.
    pub fn open(&self) -> anyhow::Result<(Config, StateDir)> {
        let config = self.load_config()?;
        let state = StateDir::create(self.state.as_deref())?;
        Ok((config, state))
    }

    /// Loads the configuration that `--config` names, or the default one.
    pub fn load_config(&self) -> anyhow::Result<Config> {
        let system_file = Path::new(SYSTEM_CONFIG);
        let mut file = self.config.as_deref();
        if file.is_none() && accounts::is_root() && system_file.exists() {
            file = Some(system_file);
        }
        let config = turno_config::load(file, turno_worker::machine::detect()?)?;
        Ok(config)
    }

    /// Finds the state directory without creating it: `--state`, or the directory of `socket`, or
    /// the default.
    pub fn locate_state(&self, socket: Option<&Path>) -> anyhow::Result<StateDir> {
        let directory = self.state.as_deref().or(socket.and_then(Path::parent));
        Ok(StateDir::locate(directory)?)
    }
}
