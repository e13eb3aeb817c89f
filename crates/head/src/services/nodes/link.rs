//! What workers ask of the head: the link over which they get orders and report, and what goes with
//! it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use turno_desk::tickets::DeskContext;
use turno_model::config::{NodeConfig, WorkerSettings};
use turno_model::ids::{Digest, NodeName, RunId};
use turno_model::limits::{MIB, PILOT_MESSAGE_BYTES_MAX, PILOT_REPORTS_UNREAD_MAX};
use turno_model::link::{NodeSetup, PROTOCOL, RunReport, ToHead, ToWorker};
use turno_model::outcome::{Ending, Outcome};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_model::view::ClusterView;
use turno_sched::NodeCommand;
use turno_slurm::hostlist;
use turno_store::BlobKind;
use turno_sys::frame;
use turno_sys::frame::Decoder;

use super::Nodes;
use crate::event_loop::Event;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::event_loop::state::links::{Link, LinkId, Outgoing};
use crate::problems::refuse;
use crate::services::auth::nodes::Worker;

/// Why a link has ended without the worker closing it.
#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error("it has been silent for {} seconds", .0.as_secs())]
    Silent(Duration),
    #[error("it does not read what the head sends")]
    NotReading,
    #[error("a worker says hello first, and once")]
    MisplacedHello,
    #[error("cannot read a job from the database")]
    Store(#[from] turno_store::Error),
    #[error(transparent)]
    Decode(#[from] std::io::Error),
    #[error(transparent)]
    Send(#[from] axum::Error),
}

/// The right to serve one worker's link. Only [`Nodes::admit_link`] issues it.
pub struct LinkPermit {
    node: NodeConfig,
    /// None for a worker on the head's socket.
    credential: Option<NodeCredential>,
    /// One of its owner's slots, if the worker is a pilot's.
    pilot_slot: Option<OwnedSemaphorePermit>,
    /// Changes if the configuration is read again after `node` was taken from it.
    reconfigurations: watch::Receiver<Arc<DeskContext>>,
}

impl LinkPermit {
    pub fn is_pilot(&self) -> bool {
        self.pilot_slot.is_some()
    }
}

/// A module on its way to a node. It keeps a pilot's slot until it has been sent.
pub struct ModuleDownload {
    module: Vec<u8>,
    _slot: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ModuleDownload {
    fn as_ref(&self) -> &[u8] {
        &self.module
    }
}

/// What the reading and the writing half of a link share.
struct Connection {
    id: LinkId,
    node: NodeName,
    credential: Option<NodeCredential>,
    /// For a pilot, the number of its reports whose confirmation has not been sent. One that
    /// reports without reading must not make them accumulate in the head.
    unconfirmed: Option<AtomicUsize>,
    /// What the worker has said in its hello, which precedes every order.
    knows_views: AtomicBool,
}

impl Nodes {
    /// Decides whether a worker may open the link of `node`.
    ///
    /// `upgrade` is the request's WebSocket handshake, or why it has none. It is passed through, so
    /// that a worker is told first of a wrong name or protocol.
    pub async fn admit_link<U>(
        &self,
        worker: Worker,
        node: NodeName,
        protocol: u32,
        upgrade: Result<U, Problem>,
    ) -> Result<(LinkPermit, U), Problem> {
        let credential = worker.into_compute_node()?;
        if credential
            .as_ref()
            .is_some_and(|credential| credential.node != node)
        {
            return Err(ProblemKind::Forbidden
                .with_detail("a node's credential is good for that node alone"));
        }
        check_protocol(&node, protocol)?;
        let reconfigurations = self.handle.reconfigurations();
        let node = self.node_config(node).await?;
        let upgrade = upgrade?;

        let mut pilot_slot = None;
        if let Some(credential) = &credential
            && let Some(owner) = self.credentials.pilot_owner(credential).await?
        {
            let too_many = || {
                ProblemKind::Unavailable.with_detail("this user's pilots have too many links open")
            };
            pilot_slot = Some(self.pilot_links.try_acquire(owner).ok_or_else(too_many)?);
        }
        Ok((
            LinkPermit {
                node,
                credential,
                pilot_slot,
                reconfigurations,
            },
            upgrade,
        ))
    }

    async fn node_config(&self, node: NodeName) -> Result<NodeConfig, Problem> {
        self.handle
            .ask(move |state, now| {
                if let Some(config) = state.cluster.node_config(&node) {
                    return Ok(config.clone());
                }
                let views = state.cluster.node_views(now);
                let known = hostlist::fold(views.iter().map(|view| &view.config.name));
                refuse(format!(
                    "the head's configuration has no node {node}; add it, or give --name as one \
                     of {known}"
                ))
            })
            .await?
    }

    /// Returns where to send a connection that the head has asked a worker to open.
    ///
    /// `upgrade` is passed through as in [`admit_link`](Self::admit_link), so that a malformed
    /// request does not use up the ticket.
    pub fn accept_dial<U>(
        &self,
        worker: Worker,
        ticket: &str,
        upgrade: Result<U, Problem>,
    ) -> Result<(oneshot::Sender<Upgraded>, U), Problem> {
        worker.into_compute_node()?;
        let upgrade = upgrade?;
        match self.dialer.take_waiting(ticket) {
            Some(waiting) => Ok((waiting, upgrade)),
            None => Err(ProblemKind::NotFound.with_detail("nobody waits for this connection")),
        }
    }

    /// Returns a module. A joined node gets only those of its own jobs, and a pilot only a few at a
    /// time.
    pub async fn module(&self, worker: Worker, digest: Digest) -> Result<ModuleDownload, Problem> {
        let mut slot = None;
        if let Some(credential) = worker.into_compute_node()? {
            let node = credential.node.clone();
            let runs_it = self
                .handle
                .ask(move |state, _| state.cluster.runs_module(&node, digest));
            if !runs_it.await? {
                return Err(ProblemKind::Forbidden
                    .with_detail("a node gets only the modules of the jobs that run on it"));
            }

            if let Some(owner) = self.credentials.pilot_owner(&credential).await? {
                slot = Some(self.pilot_modules.acquire(owner).await);
            }
        }
        let Some(module) = self.handle.store.blob(BlobKind::Module, digest).await? else {
            return Err(
                ProblemKind::NotFound.with_detail("the module is missing from the head's database")
            );
        };
        Ok(ModuleDownload {
            module,
            _slot: slot,
        })
    }

    /// Returns the view of the cluster for `turno doctor` on a node, where root has no rights on
    /// the head.
    pub async fn cluster_for_worker(&self, _worker: Worker) -> Result<ClusterView, Problem> {
        self.lookup.cluster_view().await
    }

    /// Returns the addresses of all heads.
    pub fn heads(&self, _worker: Worker) -> Vec<String> {
        self.handle.config().heads.clone()
    }

    /// Returns how long a link may be silent. The rest of the node's time-out is for its worker to
    /// connect again.
    fn silence_max(&self) -> Duration {
        Duration::from_secs(self.handle.config().scheduling.node_timeout_s) / 2
    }

    /// Exchanges messages with a node's worker until either side ends the connection.
    pub async fn serve_link(&self, permit: LinkPermit, socket: WebSocket) {
        let is_pilot = permit.is_pilot();
        let LinkPermit {
            node: config,
            credential,
            pilot_slot: _pilot_slot,
            reconfigurations,
        } = permit;
        let id = LinkId::next();
        let node = config.name.clone();
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let setup = self.setup(config, is_pilot);
        _ = outgoing.send(Outgoing::Message(self.welcome(setup.clone())));
        // The link ends when the event loop drops it, so nothing else may keep this channel open.
        let for_settings = outgoing.downgrade();

        let link = Link {
            id,
            outgoing,
            incarnation: None,
            alive: watch::Sender::new(()),
        };
        let connection = Connection {
            id,
            node: node.clone(),
            credential,
            unconfirmed: is_pilot.then(AtomicUsize::default),
            knows_views: AtomicBool::new(false),
        };
        let (sink, stream) = socket.split();
        // Reading never waits for writing, so the two sides cannot block each other.
        let ended = tokio::select! {
            ended = self.read_link(&connection, link, stream) => ended,
            ended = self.write_link(&connection, to_send, sink) => ended,
            () = self.follow_settings(reconfigurations, setup, is_pilot, for_settings) => Ok(()),
        };

        let mut silent_for = Duration::ZERO;
        match ended {
            Ok(()) => tracing::info!(%node, "the worker on {node} has left"),
            Err(error) => {
                if let LinkError::Silent(time) = error {
                    silent_for = time;
                }
                let cause = anyhow::Error::new(error);
                tracing::warn!(%node, "the link to {node} is lost: {cause:#}");
            }
        }

        self.handle
            .send(Event::without_answer(move |state, now| {
                if state.is_current(&node, id) {
                    state.links.remove(&node);
                    state.cluster.node_disconnected(&node, silent_for, now);
                }
            }))
            .await;
    }

    /// Sends the worker its settings whenever they change. Returns when the link must end: the node
    /// is gone from the configuration, or the link's own time-out has changed.
    async fn follow_settings(
        &self,
        mut reconfigurations: watch::Receiver<Arc<DeskContext>>,
        mut sent: NodeSetup,
        is_pilot: bool,
        outgoing: mpsc::WeakUnboundedSender<Outgoing>,
    ) {
        while reconfigurations.changed().await.is_ok() {
            let Ok(node) = self.node_config(sent.node.name.clone()).await else {
                return;
            };
            let setup = self.setup(node, is_pilot);
            if setup.silence_max_ms != sent.silence_max_ms {
                return;
            }
            if setup != sent
                && let Some(outgoing) = outgoing.upgrade()
            {
                _ = outgoing.send(Outgoing::Message(self.welcome(setup.clone())));
                sent = setup;
            }
        }
    }

    fn setup(&self, node: NodeConfig, is_pilot: bool) -> NodeSetup {
        let settings = if is_pilot {
            settings_for_pilots(&self.handle.config().worker)
        } else {
            self.handle.config().worker.clone()
        };
        NodeSetup {
            node,
            settings,
            silence_max_ms: self.silence_max().as_millis() as u64,
        }
    }

    /// Returns the message that gives a worker its settings. It is the first of each link.
    fn welcome(&self, setup: NodeSetup) -> ToWorker {
        ToWorker::Welcome {
            cluster_id: self.cluster_id.clone(),
            setup: Box::new(setup),
        }
    }

    /// Passes the worker's messages to the event loop. The first must be its hello, which hands
    /// over `link`.
    async fn read_link(
        &self,
        connection: &Connection,
        link: Link,
        mut stream: SplitStream<WebSocket>,
    ) -> Result<(), LinkError> {
        let id = connection.id;
        let is_pilot = connection.unconfirmed.is_some();
        let mut link = Some(link);
        let mut decoder = if is_pilot {
            Decoder::with_limit(PILOT_MESSAGE_BYTES_MAX)
        } else {
            Decoder::default()
        };
        let silence_max = self.silence_max();
        while let Some(Ok(message)) = tokio::time::timeout(silence_max, stream.next())
            .await
            .map_err(|_| LinkError::Silent(silence_max))?
        {
            let Message::Binary(bytes) = message else {
                continue;
            };
            decoder.feed(&bytes);
            while let Some(message) = decoder.next_known()? {
                if matches!(message, ToHead::Report(_) | ToHead::PinImage(..))
                    && let Some(unconfirmed) = &connection.unconfirmed
                    && unconfirmed.fetch_add(1, Ordering::Relaxed) >= PILOT_REPORTS_UNREAD_MAX
                {
                    return Err(LinkError::NotReading);
                }
                let node = connection.node.clone();
                let event = match (message, link.take()) {
                    (ToHead::Hello(hello), Some(link)) => {
                        let knows_views = hello.knows_views;
                        connection.knows_views.store(knows_views, Ordering::Relaxed);
                        let secret = connection
                            .credential
                            .as_ref()
                            .map(|credential| credential.secret);
                        Event::without_answer(move |state, now| {
                            // The credential may have been revoked since the worker connected.
                            if secret.is_none_or(|secret| {
                                state.joined_node_with(&node, secret).is_some()
                            }) {
                                state.accept_hello(node, link, hello, is_pilot, now);
                            }
                        })
                    }
                    (message, None) if !matches!(message, ToHead::Hello(_)) => {
                        Event::without_answer(move |state, now| {
                            if state.is_current(&node, id) {
                                state.handle_message(&node, message, now);
                            }
                        })
                    }
                    _ => return Err(LinkError::MisplacedHello),
                };
                self.handle.send(event).await;
            }
        }
        Ok(())
    }

    /// Sends what the event loop queues for the worker, and pings. It returns when the link is
    /// dropped.
    async fn write_link(
        &self,
        connection: &Connection,
        mut to_send: mpsc::UnboundedReceiver<Outgoing>,
        mut sink: SplitSink<WebSocket, Message>,
    ) -> Result<(), LinkError> {
        let mut pings = tokio::time::interval(self.silence_max() / 4);
        pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        pings.reset();
        loop {
            let outgoing = tokio::select! {
                outgoing = to_send.recv() => outgoing,
                _ = pings.tick() => {
                    sink.send(Message::Ping(Default::default())).await?;
                    continue;
                }
            };
            let Some(outgoing) = outgoing else {
                return Ok(());
            };
            let mut frames = Vec::new();
            match outgoing {
                Outgoing::Message(message) => frame::encode_onto(&mut frames, &message),
                Outgoing::Orders(orders) => {
                    for order in orders {
                        self.encode_order(connection, order, &mut frames).await?;
                        if frames.len() > MIB {
                            sink.send(Message::Binary(std::mem::take(&mut frames).into()))
                                .await?;
                        }
                    }
                }
            }
            sink.send(Message::Binary(frames.into())).await?;
        }
    }

    /// Appends the message for an order to `frames`. A run that cannot be started is reported as
    /// failed.
    async fn encode_order(
        &self,
        connection: &Connection,
        order: NodeCommand,
        frames: &mut Vec<u8>,
    ) -> Result<(), LinkError> {
        if matches!(order, NodeCommand::Stored(_) | NodeCommand::UseImage(..))
            && let Some(unconfirmed) = &connection.unconfirmed
        {
            _ = unconfirmed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| {
                count.checked_sub(1)
            });
        }

        let node = &connection.node;
        let knows_views = connection.knows_views.load(Ordering::Relaxed);
        match self.message_for(node, order).await? {
            // The scheduler avoids such a worker. But a step may bring a view of its own, and a
            // worker may be replaced after a job was placed.
            Ok(ToWorker::Start(launch)) if launch.task.view.is_some() && !knows_views => {
                let cause = format!(
                    "the worker on {node} is too old for contained jobs and images; ask an admin \
                     to upgrade it"
                );
                self.fail_unsent(node, launch.run, &cause).await;
            }
            Ok(message) => frame::encode_onto(frames, &message),
            Err(run) => {
                let cause = "its script or environment is missing from the database";
                self.fail_unsent(node, run, cause).await;
            }
        }
        Ok(())
    }

    /// Reports a run as failed, in place of the node to which it cannot be sent.
    async fn fail_unsent(&self, node: &NodeName, run: RunId, cause: &str) {
        tracing::warn!(job = %run.job, %node, "job {} cannot start: {cause}", run.job);
        let report = RunReport::just_ended(run, Outcome::failed(Ending::NotStarted, cause));
        let node = node.clone();
        self.handle
            .send(Event::without_answer(move |state, now| {
                state.cluster.report(&node, report, now)
            }))
            .await;
    }
}

/// Refuses a worker that speaks another version of the link's protocol.
fn check_protocol(node: &NodeName, protocol: u32) -> Result<(), Problem> {
    if protocol == PROTOCOL {
        return Ok(());
    }
    let version = env!("CARGO_PKG_VERSION");
    let way_out = if protocol > PROTOCOL {
        "upgrade the head first".to_owned()
    } else {
        format!("install turno {version} there")
    };
    let cause = format!(
        "the worker on {node} speaks protocol {protocol}, and the head, turno \
         {version}, only protocol {PROTOCOL}; {way_out}. The node's running jobs are kept \
         until then"
    );
    tracing::warn!(node = %text::printable(node), "{}", text::printable(&cause));
    refuse(cause)
}

/// Returns the settings for a pilot's worker. The lab's scripts and paths mean nothing on another
/// cluster, and there Slurm confines the pilot as a whole.
fn settings_for_pilots(settings: &WorkerSettings) -> WorkerSettings {
    WorkerSettings {
        require_cgroups: false,
        pin_cpus: false,
        scratch: Default::default(),
        software: Vec::new(),
        image_cache: None,
        prolog: None,
        epilog: None,
        health_check: None,
        pmix_library: None,
        mpi_library: None,
        gpus: Default::default(),
        ..settings.clone()
    }
}
