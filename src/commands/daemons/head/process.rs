//! What a head's process keeps whether or not it is the leader: its state directory and its
//! listeners.

use std::fs;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::Context;
use axum::Router;
use turno_head::{Head, api};
use turno_model::config::Config;
use turno_sys::paths::StateDir;
use turno_sys::{socket, tls};

use crate::daemon;

const DEFAULT_PORT: u16 = 6820;

/// Who may connect to the head's socket.
#[derive(PartialEq)]
pub enum Audience {
    Everyone,
    OwnUser,
}

/// The resources that outlast a term as leader.
pub struct HeadProcess {
    pub config: Config,
    pub state: StateDir,
    audience: Audience,
    /// Both listeners stay open between terms, so that the port stays the same and callers wait
    /// instead of being refused.
    socket: Option<UnixListener>,
    http: Option<TcpListener>,
    /// Whether it has ever been ready.
    pub was_ready: bool,
    /// Whether the admin gave `--force`.
    pub force: bool,
    _lock: File,
}

impl HeadProcess {
    /// Locks the state directory, and creates the command links in it.
    pub async fn open(config: Config, state: StateDir, audience: Audience) -> anyhow::Result<Self> {
        daemon::raise_open_files_limit();
        // Lock first: the files in the directory may belong to a head that is running.
        let lock = Head::lock(&state).await?;
        _ = fs::remove_file(state.environment_script());
        daemon::link_commands(&state.commands())?;

        if audience == Audience::Everyone && !daemon::is_open_to_all(state.path()) {
            tracing::warn!(
                "other users cannot reach {}, so only this one can submit; choose another --state",
                state.path().display()
            );
        }
        if config
            .database
            .as_deref()
            .is_some_and(turno_config::database_url::is_exposed)
        {
            tracing::warn!(
                "nothing proves that the database is the right one; add ?sslmode=verify-full to its URL"
            );
        }

        Ok(Self {
            config,
            state,
            audience,
            socket: None,
            http: None,
            was_ready: false,
            force: false,
            _lock: lock,
        })
    }

    /// Reads the configuration file again before a standby takes over, since the leader may have
    /// applied edits meanwhile. If that is not possible, the earlier settings stay.
    pub fn adopt_edits(&mut self) {
        if !self.was_ready || self.config.database.is_none() || self.config.source.is_none() {
            return;
        }
        match turno_head::read_configuration_again(&self.config) {
            Ok((_, config)) => self.config = config,
            Err(problem) => tracing::error!("this head keeps its earlier settings: {problem}"),
        }
    }

    /// Returns a listener on the head's Unix socket, which is bound on first use.
    pub fn socket(&mut self) -> anyhow::Result<tokio::net::UnixListener> {
        let path = self.state.socket();
        self.listen_at(&path)
            .with_context(|| format!("cannot listen at {}", path.display()))
    }

    fn listen_at(&mut self, path: &Path) -> std::io::Result<tokio::net::UnixListener> {
        let listener = match self.socket.take() {
            Some(listener) => listener,
            None => socket::bind(path)?,
        };
        let mode = match self.audience {
            Audience::Everyone => 0o666,
            Audience::OwnUser => 0o600,
        };
        fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
        listener.set_nonblocking(true)?;

        let kept = self.socket.insert(listener);
        tokio::net::UnixListener::from_std(kept.try_clone()?)
    }

    /// Binds the configured address, or else the default port on localhost, or else any port there.
    fn bind_http(&self) -> anyhow::Result<TcpListener> {
        let defaults = [DEFAULT_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let listener = match self.config.listen {
            Some(address) => TcpListener::bind(address)
                .with_context(|| format!("cannot listen at {address}; change `listen`"))?,
            None => TcpListener::bind(&defaults[..])?,
        };
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() && self.config.portal.certificate.is_none() {
            tracing::warn!(
                "HTTP at {address} is not encrypted, and tokens cross it; set certificate_file under [portal]"
            );
        }
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    /// Starts serving HTTP. `router` gets the public URL. Returns the URL for programs on this
    /// machine.
    pub fn serve_http(
        &mut self,
        router: impl FnOnce(&str) -> anyhow::Result<Router>,
    ) -> anyhow::Result<String> {
        let listener = match self.http.take() {
            Some(listener) => listener,
            None => self.bind_http()?,
        };
        let listener = tokio::net::TcpListener::from_std(self.http.insert(listener).try_clone()?)?;

        let mut address = listener.local_addr()?;
        let portal = &self.config.portal;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let direct = format!("http://{address}");
        let certificate = portal.certificate.as_ref().map(tls::ReloadingAcceptor::new);
        let public = portal.url.clone().unwrap_or(direct.clone());

        tokio::spawn(api::serve_tcp(
            listener,
            certificate.transpose()?,
            portal.trusted_proxies.clone(),
            router(&public)?,
        ));
        if portal.certificate.is_some() {
            Ok(public)
        } else {
            Ok(direct)
        }
    }

    /// Writes `env.sh`, whose existence shows that the commands can be used. A failure is fatal
    /// only the first time.
    pub fn mark_ready(&mut self, url: Option<&str>) -> anyhow::Result<()> {
        match daemon::write_environment_script(&self.state, url) {
            Err(error) if self.was_ready => tracing::warn!("{error:#}"),
            written => written?,
        }
        self.was_ready = true;
        Ok(())
    }
}

impl Drop for HeadProcess {
    fn drop(&mut self) {
        _ = fs::remove_file(self.state.environment_script());
        _ = fs::remove_file(self.state.socket());
    }
}
