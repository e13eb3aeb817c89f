//! `turno up`: runs a head and this machine's workers.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::process::Child;
use tokio::task::JoinSet;
use tracing::Level;
use turno_head::Head;
use turno_model::config::Config;
use turno_model::ids::NodeName;
use turno_model::view::NodeState;
use turno_sys::accounts;
use turno_sys::paths::StateDir;

use super::head;
use super::head::{Audience, StartArgs};
use crate::daemon;
use crate::daemon::LOG_LEVEL_VARIABLE;
use crate::exit::Status;

const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// Run a head and this machine's workers
///
/// They run until SIGTERM. Running jobs continue after that.
#[derive(clap::Args)]
pub struct UpArgs {
    #[command(flatten)]
    start: StartArgs,
}

pub fn main(UpArgs { start }: UpArgs) -> Status {
    let level = daemon::start_log(Level::INFO);
    let audience = if accounts::is_root() {
        Audience::Everyone
    } else {
        Audience::OwnUser
    };
    head::serve(&start, audience, async |head, supervisors| {
        start_workers(head, level, supervisors).await
    })
}

/// Returns the configured nodes that are this machine. A cluster's only node counts whatever its
/// name, unless another machine has `joined` under that name.
pub fn local_nodes(config: &Config, joined: &[NodeName]) -> Vec<NodeName> {
    let host = turno_sys::host_name();
    let is_here = |name: &NodeName| {
        config.simulate
            || (config.nodes.len() == 1 && !joined.contains(name))
            || name.split('.').next() == Some(&host)
    };
    config
        .nodes
        .iter()
        .map(|node| node.name.clone())
        .filter(is_here)
        .collect()
}

/// Starts a worker that stops when its standard input is closed.
fn spawn_worker(name: &NodeName, state: &StateDir, level: Level) -> anyhow::Result<Child> {
    let mut command = std::process::Command::new("/proc/self/exe");
    command
        .arg0("turno")
        .args(["worker", "--tethered", "--name", name])
        .arg("--state")
        .arg(state.path());
    command
        .arg("--head")
        .arg(state.socket())
        .env(LOG_LEVEL_VARIABLE, level.as_str());
    // With its own process group it does not get Ctrl-C, which this process handles.
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .process_group(0);
    tokio::process::Command::from(command)
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start the worker for {name}"))
}

/// Starts this machine's workers, and returns once all are connected. From then on, tasks in
/// `supervisors` restart any that exits.
pub(super) async fn start_workers(
    head: &Arc<Head>,
    level: Level,
    supervisors: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let state = &head.state_dir;
    let joined = head.joined_nodes().await?;
    let mut names = local_nodes(&head.config(), &joined);
    if names.is_empty() {
        tracing::warn!(
            "no [[node]] is named {}, so no worker runs here; rename one, or set simulate = true",
            turno_sys::host_name()
        );
    }
    // A node that was dropped with its jobs needs a worker once more, to stop them.
    for name in head.dropped_nodes().await? {
        if state.nodes().join(&*name).exists() {
            names.push(name);
        }
    }

    let mut workers = Vec::new();
    for name in &names {
        workers.push(spawn_worker(name, state, level)?);
    }
    while is_any_down(head, &names).await? {
        for (worker, name) in workers.iter_mut().zip(&names) {
            if let Some(status) = worker.try_wait()? {
                bail!("the worker for {name} could not start ({status})");
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let workers = names.into_iter().zip(workers).collect();
    supervisors.spawn(follow_configuration(head.clone(), workers, level));
    Ok(())
}

/// Keeps a worker running for each of this machine's nodes, as those come and go with edits of the
/// configuration.
async fn follow_configuration(head: Arc<Head>, first: Vec<(NodeName, Child)>, level: Level) {
    let mut reconfigurations = head.reconfigurations();
    let state = &head.state_dir;
    let mut tasks = JoinSet::new();
    let mut running = HashMap::new();
    for (name, worker) in first {
        let task = tasks.spawn(keep_running(Ok(worker), name.clone(), state.clone(), level));
        running.insert(name, task);
    }

    while reconfigurations.changed().await.is_ok() {
        let joined = head.joined_nodes().await.unwrap_or_default();
        let names = local_nodes(&head.config(), &joined);
        for (_, task) in running.extract_if(|name, _| !names.contains(name)) {
            task.abort();
        }
        for name in names {
            running.entry(name).or_insert_with_key(|name| {
                let worker = spawn_worker(name, state, level);
                tasks.spawn(keep_running(worker, name.clone(), state.clone(), level))
            });
        }
    }
}

async fn is_any_down(head: &Head, names: &[NodeName]) -> anyhow::Result<bool> {
    let nodes = head.nodes().await?;
    Ok(nodes
        .iter()
        .any(|node| node.state == NodeState::Down && names.contains(&node.config.name)))
}

/// Restarts a worker whenever it exits.
async fn keep_running(
    mut worker: anyhow::Result<Child>,
    name: NodeName,
    state: StateDir,
    level: Level,
) {
    loop {
        match worker {
            Ok(mut worker) => {
                // `wait` would close the worker's standard input, and so stop it.
                let _tether = worker.stdin.take();
                let status = match worker.wait().await {
                    Ok(status) => status.to_string(),
                    Err(error) => error.to_string(),
                };
                tracing::warn!("the worker for {name} has ended ({status}) and is started again");
            }
            Err(error) => tracing::error!("{error:#}"),
        }
        tokio::time::sleep(RESTART_PAUSE).await;
        worker = spawn_worker(&name, &state, level);
    }
}
