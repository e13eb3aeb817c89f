//! The state that all handlers share.

use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use turno_model::config::Config;
use turno_model::limits::CONNECTIONS_PER_USER_MAX;
use turno_sys::user_semaphore::PerUserSemaphore;

use super::{routes, server};
use crate::services::Services;
use crate::services::nodes::joining::NodeListener;

/// The services, and what the HTTP layer keeps for itself.
pub struct App {
    pub services: Arc<Services>,
    /// The configuration at the start, for the settings that cannot change while the head runs.
    pub config: Arc<Config>,
    /// Limits the connections that workers pass on for each user.
    pub forwarded: PerUserSemaphore,
    /// Set once the head listens for nodes.
    node_listener: OnceCell<NodeListener>,
    routers: OnceLock<Routers>,
}

/// The extractor for the shared state.
pub type Shared = State<Arc<App>>;

/// The routers that serve connections which the API itself opens. They hold the [`App`], so they
/// are set after it is made.
struct Routers {
    api: Router,
    for_nodes: Router,
    for_contained_jobs: Router,
}

impl App {
    pub fn new(services: Arc<Services>, config: Arc<Config>) -> Self {
        Self {
            services,
            config,
            forwarded: PerUserSemaphore::new(CONNECTIONS_PER_USER_MAX),
            node_listener: OnceCell::new(),
            routers: OnceLock::new(),
        }
    }

    pub fn set_routers(self: &Arc<Self>, api: Router, for_nodes: Router) {
        let for_contained_jobs = routes::for_contained_jobs().with_state(self.clone());
        _ = self.routers.set(Routers {
            api,
            for_nodes,
            for_contained_jobs,
        });
    }

    fn routers(&self) -> &Routers {
        self.routers
            .get()
            .expect("they are set before any request comes")
    }

    /// Returns the router of the whole API.
    pub fn router(&self) -> Router {
        self.routers().api.clone()
    }

    pub fn router_for_contained_jobs(&self) -> Router {
        self.routers().for_contained_jobs.clone()
    }

    /// Starts the listener for nodes, unless it is running, and returns where it is.
    pub async fn listen_for_nodes(&self) -> anyhow::Result<NodeListener> {
        let listen = async || {
            let identity = self.services.auth.tls_identity().await?;
            let address = self.config.node_listen;
            let listener = TcpListener::bind(address).await.with_context(|| {
                format!("cannot listen for nodes at {address}; change `node_listen`")
            })?;
            let address = listener.local_addr()?;
            let pin = identity.pin();
            let router = self.routers().for_nodes.clone();
            tokio::spawn(server::serve_nodes(listener, identity.acceptor()?, router));
            tracing::info!("nodes join at {address}");
            Ok(NodeListener { address, pin })
        };
        self.node_listener.get_or_try_init(listen).await.copied()
    }
}
