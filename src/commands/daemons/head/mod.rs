//! `turno head`: runs the queue, the API and mail, without any worker.
//!
//! Each term as leader, and each wait between two terms, has a runtime of its own. When it ends,
//! none of its tasks, connections or memory is left to act on what another head has changed since.

mod process;
mod standby;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tracing::Level;
use turno_head::{Head, RunningHead, api, proxy, web};
use turno_model::config::Config;
use turno_model::text;
use turno_store::Lease;

pub use self::process::{Audience, HeadProcess};
use crate::commands::jobs::scontrol::reconfigure;
use crate::daemon::LocationArgs;
use crate::exit::Status;
use crate::signals::StopSignals;
use crate::{daemon, runtime};

const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// How long the threads of a term get to end.
const SHUTDOWN_TIME_MAX: Duration = Duration::from_secs(2);

/// Run the head, without a worker
///
/// The head keeps the queue, and serves the API, the portal and mail.
#[derive(clap::Args)]
pub struct HeadArgs {
    #[command(flatten)]
    start: StartArgs,
}

/// The options of the commands that start a head.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct StartArgs {
    #[command(flatten)]
    location: LocationArgs,
    /// Start even if the configuration is missing, or removes nodes that have running jobs; those
    /// jobs end as NODE_FAIL
    #[arg(long)]
    force: bool,
}

pub fn main(HeadArgs { start }: HeadArgs) -> Status {
    daemon::start_log(Level::INFO);
    serve(&start, Audience::Everyone, async |_, _| Ok(()))
}

/// Runs a head until SIGTERM. `prepare` runs in each term before the head is marked ready, and the
/// tasks that it spawns end with the term.
pub fn serve(
    StartArgs { location, force }: &StartArgs,
    audience: Audience,
    prepare: impl AsyncFn(&Arc<Head>, &mut JoinSet<()>) -> anyhow::Result<()>,
) -> Status {
    let (mut signals, mut hangups, mut process) = in_own_runtime(async {
        let hangups = signal(SignalKind::hangup())?;
        let signals = StopSignals::listen()?;
        let (config, state) = location.open()?;
        Ok((
            signals,
            hangups,
            HeadProcess::open(config, state, audience).await?,
        ))
    })?;
    process.force = *force;

    loop {
        let mut lease = None;
        if let Some(url) = process.config.database.clone() {
            let standing_by = signals.unless_stopped(standby::stand_by(&mut process, &url));
            let Some(won) = in_own_runtime(standing_by)? else {
                return Ok(0);
            };
            lease = Some(won);
        }
        match in_own_runtime(lead(
            &mut process,
            lease.clone(),
            &mut signals,
            &mut hangups,
            &prepare,
        )) {
            Ok(None) => return Ok(0),
            Ok(Some(reason)) => tracing::warn!("this head starts again: {reason}"),
            Err(error) if process.was_ready && turno_head::is_transient(&error) => {
                tracing::error!(
                    "this head cannot lead, and will try again: {}",
                    text::error_chain(error.as_ref())
                );
                drop(lease);
                std::thread::sleep(RESTART_PAUSE);
            }
            Err(error) => return Err(error),
        }
    }
}

/// Runs `work` on a new runtime, which is then shut down with all of its tasks.
fn in_own_runtime<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = runtime::multi_thread()?;
    let result = runtime.block_on(work);
    runtime.shutdown_timeout(SHUTDOWN_TIME_MAX);
    result
}

/// Serves one term as leader. Returns why the head must restart, or `None` after a signal.
async fn lead(
    process: &mut HeadProcess,
    lease: Option<Lease>,
    signals: &mut StopSignals,
    hangups: &mut Signal,
    prepare: impl AsyncFn(&Arc<Head>, &mut JoinSet<()>) -> anyhow::Result<()>,
) -> anyhow::Result<Option<String>> {
    process.adopt_edits();
    let mut service = None;
    let mut tasks = JoinSet::new();
    let term = async {
        let Service { running, router } = service.insert(Service::start(process, lease).await?);
        let head = running.head.clone();
        let url = process.serve_http(|public| {
            head.portal_url.get_or_init(|| public.to_owned());
            let portal = web::router(head.clone(), router.clone())?;
            Ok(proxy::in_front_of(portal, &head))
        })?;
        let mark_ready = async {
            prepare(&head, &mut tasks).await?;
            process.mark_ready(Some(&url))?;
            let script = process.state.environment_script();
            tracing::info!(
                "ready, with HTTP at {url}; to use it, run: . {}",
                script.display()
            );
            reconfigure_on_hangup(&head, hangups).await
        };
        tokio::select! {
            failed = mark_ready => failed,
            ended = running.ended() => ended,
        }
    };

    let ended = signals.unless_stopped(term).await;
    tasks.shutdown().await;
    if let Some(Service { running, .. }) = service {
        if matches!(ended, Ok(None)) && running.head.has_running_jobs().await {
            tracing::info!("running jobs go on, and their results are collected at the next start");
        }
        process.config = Config::clone(&running.head.config());
        running.stop().await;
    }
    ended
}

/// Reads the configuration again at each SIGHUP, and logs the result. It never returns.
async fn reconfigure_on_hangup<T>(head: &Head, hangups: &mut Signal) -> T {
    loop {
        hangups.recv().await;
        match head.reconfigure().await {
            Ok(done) => {
                for warning in &done.warnings {
                    tracing::warn!("{}", text::printable(warning));
                }
                for line in reconfigure::describe(&done, false) {
                    tracing::info!("{}", text::printable(&line));
                }
            }
            Err(problem) => tracing::error!("{}", text::printable(&problem.detail)),
        }
    }
}

/// A running head that answers on its Unix socket.
pub struct Service {
    pub running: RunningHead,
    router: axum::Router,
}

impl Service {
    pub async fn start(process: &mut HeadProcess, lease: Option<Lease>) -> anyhow::Result<Self> {
        let running =
            Head::start(process.config.clone(), &process.state, lease, process.force).await?;
        let router = api::start(running.head.clone()).await?;
        tokio::spawn(api::serve_socket(process.socket()?, router.clone()));
        Ok(Self { running, router })
    }
}
