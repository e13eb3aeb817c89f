//! `turno migrate`: brings a Slurm cluster's configuration, people and history over.

mod database;
mod output;

use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use jiff::civil::Date;
use turno_migrate::{CONFIG_FILE, Commands, Conversion, Import, Site, Summary};
use turno_model::config::{Config, NodeConfig};
use turno_model::ids::JobId;
use turno_sys::accounts;
use turno_sys::paths::StateDir;

use self::database::{AsHeadUser, Database};
use crate::exit::Status;
use crate::runtime;

/// Move a cluster from Slurm to turno
#[derive(clap::Args)]
pub struct MigrateArgs {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    /// Convert the Slurm whose commands are on PATH, and import its users and history
    ///
    /// Nothing in Slurm is changed. Run this again to catch up: it imports no job twice, and keeps
    /// your edits to the files. turno's head must be stopped meanwhile.
    Slurm(SlurmArgs),
}

#[derive(clap::Args)]
struct SlurmArgs {
    /// The directory for turno.toml, the policy and the report, like /etc/turno
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The head's state directory [default: /var/lib/turno for root, otherwise
    /// ~/.local/state/turno]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Import only the jobs that ended on this day or later, like 2025-01-31 [default: all, or as
    /// in the previous run]
    #[arg(long, value_name = "DATE", value_parser = parse_day)]
    since: Option<Date>,
    /// Give turno's next job at least this id, to keep clear of the ids that Slurm goes on to use
    #[arg(long, value_name = "ID")]
    first_job_id: Option<u32>,
    /// Write the files, and leave the database alone; the head may be running
    #[arg(long, conflicts_with_all = ["since", "first_job_id"])]
    config_only: bool,
    /// Only convert this slurm.conf and the files beside it, without a running Slurm
    #[arg(long, value_name = "FILE", conflicts_with_all = ["since", "first_job_id"])]
    conf: Option<PathBuf>,
}

fn parse_day(text: &str) -> anyhow::Result<Date> {
    text.parse().context("write a day like 2025-01-31")
}

pub fn main(MigrateArgs { source }: MigrateArgs) -> Status {
    let Source::Slurm(args) = source;
    let directory = std::path::absolute(&args.directory)?;
    anyhow::ensure!(
        !directory.is_file(),
        "{} is a file; give a directory for turno's files, and a slurm.conf with --conf",
        directory.display()
    );
    if let Some(conf) = &args.conf {
        return convert_only(&Site::from_files(conf)?, &directory);
    }

    let commands = Commands::find(&std::env::var_os("PATH").unwrap_or_default())?;
    let site = Site::from_commands(&commands)?;
    if args.config_only {
        return convert_only(&site, &directory);
    }
    // Other threads keep PostgreSQL's lease while this one waits for Slurm's commands.
    runtime::block_on_threads(migrate(&args, &site, &commands, &directory))
}

fn convert_only(site: &Site, directory: &Path) -> Status {
    let conversion = turno_migrate::convert(site, directory)?;
    let files = turno_migrate::write_files(&conversion, directory)?;
    output::report(directory, &conversion, &files, None)
}

async fn migrate(args: &SlurmArgs, site: &Site, commands: &Commands, directory: &Path) -> Status {
    let mut conversion = turno_migrate::convert(site, directory)?;
    let mut url = None;
    if directory.join(CONFIG_FILE).exists() {
        url = load_config(directory)?.database;
    }
    let state = StateDir::locate(args.state.as_deref())?;
    turno_migrate::check_state_directory(directory, state.path())?;
    let database = Database::open(&state, url.as_deref()).await?;

    let work = async {
        turno_migrate::check_cluster(&database.store, site, directory).await?;
        let files = turno_migrate::write_files(&conversion, directory)?;
        turno_migrate::record_state_directory(directory, &std::path::absolute(state.path())?)?;
        let target = Target {
            config: load_config(directory)?,
            database: &database,
        };
        let summary = target.import(args, site, commands, &mut conversion).await?;
        anyhow::Ok((files, summary))
    };
    let result = work.await;
    database.close().await?;

    let (files, summary) = result?;
    output::report(directory, &conversion, &files, Some((&summary, &state)))
}

fn load_config(directory: &Path) -> anyhow::Result<Config> {
    // The head's own machine matters only to a head.
    let machine = NodeConfig::new(&turno_sys::host_name(), 1, 1024);
    turno_config::load(Some(&directory.join(CONFIG_FILE)), machine)
        .context("fix the configuration that is there, or move it away")
}

/// The cluster into which Slurm's is imported.
struct Target<'a> {
    config: Config,
    database: &'a Database,
}

impl Target<'_> {
    async fn import(
        &self,
        args: &SlurmArgs,
        site: &Site,
        commands: &Commands,
        conversion: &mut Conversion,
    ) -> anyhow::Result<Summary> {
        let mut policy_version = String::new();
        if let Some(directory) = &self.config.policy {
            policy_version = turno_head::read_policy_directory(directory)?.1.version;
        }
        let import = Import {
            store: &self.database.store,
            site,
            commands,
            config: &self.config,
            policy_version: &policy_version,
            spool_directory: &self.database.state.database(),
            actor: &accounts::by_uid(accounts::own_uid()).user.name,
            since: args.since.map(|day| self.start_of(day)).transpose()?,
            first_job_id: args.first_job_id.map(|id| JobId(id.into())),
        };

        let _as_head_user = AsHeadUser::begin(&self.database.state)?;
        let bar = output::ProgressDisplay::new();
        let show = |progress| bar.show(progress);
        let imported = import.run(conversion, &show).await;
        imported.context("the import has stopped, and the next run goes on from here")
    }

    fn start_of(&self, day: Date) -> anyhow::Result<Timestamp> {
        let zone = self.config.time_zone.clone();
        let zone = zone.unwrap_or_else(turno_sys::time_zone);
        Ok(zone.to_timestamp(day.at(0, 0, 0, 0))?)
    }
}
