//! `turno head`: the queue, the API and mail, without workers.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tokio::net::{TcpListener, UnixListener};
use tracing::Level;

use super::Status;
use super::daemon::{self, StopSignals};
use crate::head::{self, Head, Running};
use crate::model::config::Config;
use crate::os::paths::{SYSTEM_CONFIG, StateDir};
use crate::os::{accounts, socket, tls};
use crate::{api, web, worker};

const USUAL_PORT: u16 = 6820;

/// Run the head alone: the queue, the API and mail
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    places: Places,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Places {
    /// The cluster's configuration [default: for root, /etc/turno/turno.toml if it exists; else this machine]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the database, the socket and the spool are [default: /var/lib/turno for root, else ~/.local/state/turno]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
}

impl Places {
    /// A wrong configuration is refused before anything is written.
    pub fn open(&self) -> anyhow::Result<(Config, StateDir)> {
        Ok((self.config()?, StateDir::create(self.state.as_deref())?))
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        let system = Some(Path::new(SYSTEM_CONFIG)).filter(|file| accounts::is_root() && file.exists());
        head::config::load(self.config.as_deref().or(system), worker::machine::detect()?)
    }
}

pub async fn main(Arguments { places }: Arguments) -> Status {
    daemon::start_log(Level::INFO);
    let mut signals = StopSignals::listen()?;
    let (config, state) = places.open()?;
    let mut service = Service::start(config, &state, Audience::Everyone).await?;
    let url = service.listen().await?;
    service.announce(&url)?;
    let crash = tokio::select! {
        _ = signals.next() => None,
        crash = service.running.crashed() => Some(crash),
    };
    service.stop().await;
    crash.map_or(Ok(0), Err)
}

#[derive(PartialEq)]
pub enum Audience {
    Everyone,
    OwnUser,
}

/// A head with its listeners.
pub struct Service {
    pub running: Running,
    state: StateDir,
    router: axum::Router,
}

impl Service {
    pub async fn start(config: Config, state: &StateDir, audience: Audience) -> anyhow::Result<Self> {
        daemon::raise_open_files_limit();
        // The head's lock comes first: what is in the folder may belong to one that is running.
        let lock = Head::lock(state).await?;
        _ = fs::remove_file(state.environment_script());
        let running = Head::start(config, state, lock).await?;
        daemon::link_commands(&state.commands())?;
        let listen = || {
            let listener = socket::bind(&state.socket())?;
            let mode = if audience == Audience::Everyone { 0o666 } else { 0o600 };
            fs::set_permissions(state.socket(), fs::Permissions::from_mode(mode))?;
            listener.set_nonblocking(true)?;
            UnixListener::from_std(listener)
        };
        let listener = listen().with_context(|| format!("cannot listen at {}", state.socket().display()))?;
        if audience == Audience::Everyone && !daemon::is_open_to_all(state.path()) {
            tracing::warn!(
                "other users cannot reach {}, so only this one can submit; choose another --state",
                state.path().display()
            );
        }
        let router = api::start(running.head.clone()).await?;
        tokio::spawn(api::serve_socket(listener, router.clone()));
        Ok(Self { running, state: state.clone(), router })
    }

    /// Serves the API and the portal, and gives the URL for programs on this machine.
    pub async fn listen(&self) -> anyhow::Result<String> {
        let (head, portal) = (&self.running.head, &self.running.head.config.portal);
        let listener = match head.config.listen {
            Some(address) => TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen at {address}; change `listen`"))?,
            None => {
                TcpListener::bind(&[USUAL_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))[..])
                    .await?
            }
        };
        let mut address = listener.local_addr()?;
        if !address.ip().is_loopback() && portal.certificate.is_none() {
            tracing::warn!(
                "HTTP at {address} is not encrypted, and tokens cross it; set certificate_file under [portal]"
            );
        }
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let (direct, certificate) = (format!("http://{address}"), portal.certificate.as_ref().map(tls::Renewing::new));
        let public = head.portal_url.get_or_init(|| portal.url.clone().unwrap_or(direct.clone()));
        tokio::spawn(api::serve_tcp(
            listener,
            certificate.transpose()?,
            portal.trusted_proxies.clone(),
            web::router(head.clone(), self.router.clone())?,
        ));
        Ok(if portal.certificate.is_some() { public.clone() } else { direct })
    }

    /// Writes `env.sh`, whose existence says that the cluster is ready.
    pub fn announce(&self, url: &str) -> anyhow::Result<()> {
        daemon::write_environment_script(&self.state, Some(url))?;
        tracing::info!("ready, with HTTP at {url}; to use it, run: . {}", self.state.environment_script().display());
        Ok(())
    }

    pub async fn stop(self) {
        _ = fs::remove_file(self.state.environment_script());
        _ = fs::remove_file(self.state.socket());
        self.running.stop().await;
    }
}
