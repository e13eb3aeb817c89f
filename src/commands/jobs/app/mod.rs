//! `turno app`: starts, lists, opens, extends and stops apps such as JupyterLab.

mod list;
mod open;
mod start;

use std::ffi::OsString;

use anyhow::{Context, bail};
use serde_json::json;
use turno_client::Client;
use turno_model::app::AppView;
use turno_model::ids::JobId;
use turno_model::text;
use turno_slurm::time;

pub use self::start::COMMAND as START;
use crate::exit::Status;
use crate::runtime::block_on;
use crate::{print, session, value_parsers};

/// The prefix of this command's messages.
const NAME: &str = "turno app";

/// Run JupyterLab, VS Code or TensorBoard as a job
#[derive(clap::Args)]
pub struct AppArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start an app, and print a link to it once it is ready
    #[command(disable_help_flag = true)]
    Start {
        /// The app's name and sbatch's options; `turno app start --help` lists them
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// List your apps
    List {
        /// List the apps that you can start instead
        #[arg(long)]
        available: bool,
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a link that opens an app in a browser once
    Open {
        /// The app's id or name; not needed if you have only one
        app: Option<String>,
        /// Print the link as JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a running app more time
    Extend {
        /// The app's id or name; not needed if you have only one
        app: Option<String>,
        /// The time to add, like 30m or 2h
        #[arg(long, value_name = "TIME", default_value = "1h", value_parser = value_parsers::added_time)]
        by: u64,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop an app; what is not saved in it is lost
    Stop {
        /// The app's id or name
        app: String,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn main(args: AppArgs) -> Status {
    match args.action {
        Action::Start { arguments } => start::run(&arguments),
        Action::List { available, json } => block_on(list::main(available, json)),
        Action::Open { app, json } => block_on(async {
            let client = Client::from_environment()?;
            let app = find(&client, app.as_deref()).await?;
            open::when_ready(&client, app.job.id, open::Occasion::Open, json).await
        }),
        Action::Extend { app, by, json } => block_on(extend(app.as_deref(), by, json)),
        Action::Stop { app, json } => block_on(stop(&app, json)),
    }
}

/// Returns the app with this id, or else the caller's only live app that has this name.
async fn find(client: &Client, id_or_name: Option<&str>) -> anyhow::Result<AppView> {
    if let Some(Ok(id)) = id_or_name.map(str::parse) {
        return Ok(client.app(JobId(id)).await?);
    }
    let mut apps = client.apps().await?;
    apps.retain(|app| app.job.state.is_live());
    if let Some(name) = id_or_name {
        apps.retain(|app| name == app.app || name == app.job.name);
    }
    if apps.len() > 1 {
        let names: Vec<_> = apps
            .iter()
            .map(|app| format!("{} ({})", app.job.id, app.app))
            .collect();
        bail!("give the id of one of your apps: {}", names.join(", "));
    }
    apps.pop().with_context(|| match id_or_name {
        Some(name) => format!(
            "you have no live app named {}; `turno app list` shows yours",
            text::shorten(name, 80)
        ),
        None => "you have no live app; start one with `turno app start`".to_owned(),
    })
}

async fn extend(id_or_name: Option<&str>, added_s: u64, json: bool) -> Status {
    let client = Client::from_environment()?;
    let job = find(&client, id_or_name).await?.job;
    let id = job.id;
    let Some(limit_s) = job.time_limit_s else {
        bail!("app {id} has no time limit, so there is nothing to extend");
    };
    let limit_s = limit_s.saturating_add(added_s);
    let changed = client.extend_app(id, limit_s).await?;
    print::warnings(NAME, &changed.warnings);
    if json {
        return print::json(&json!({ "id": id, "time_limit_s": limit_s }));
    }
    let limit = time::short(limit_s);
    print::text(&format!("The time limit of app {id} is now {limit}.\n"))
}

async fn stop(id_or_name: &str, json: bool) -> Status {
    let client = Client::from_environment()?;
    let id = find(&client, Some(id_or_name)).await?.job.id;
    if !session::cancel_in_states(&client, id, Vec::new()).await? {
        bail!("app {id} had ended already");
    }
    if json {
        return print::json(&json!({ "id": id }));
    }
    print::text(&format!("Stopped app {id}.\n"))
}
