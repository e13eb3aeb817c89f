//! The worker's link to the head: connecting, reconnecting, and exchanging messages.
//!
//! The submodules own the node's other connections to the head: joining, streams for single
//! requests, and the sockets for users' commands and for contained jobs.

pub mod job_sockets;
pub mod membership;
pub mod port_stream;
pub mod socket_proxy;
pub mod streams;
pub mod usage_stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::Message;
use tracing::Instrument;
use turno_client::Client;
use turno_model::ids::NodeName;
use turno_model::link::ToWorker;
use turno_model::problem::ProblemKind;
use turno_sys::frame::Decoder;
use turno_sys::paths::StateDir;
use turno_sys::{accounts, frame};

use crate::node::Node;
use crate::pilot;
use crate::pilot::PilotAllocation;

/// The longest pause between attempts to reach the head.
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// How long the head may take to accept a link, and again to send its welcome.
const LINK_TIME_MAX: Duration = Duration::from_secs(30);
/// How long the hello waits for the first GPU reading and health check. After that, it reports them
/// as awaited.
const FIRST_CHECK_TIME_MAX: Duration = Duration::from_secs(10);

/// The settings that a worker starts with. The rest comes from the head.
pub struct Options {
    pub name: NodeName,
    /// The socket at which jobs and the site's scripts reach the head.
    pub head_socket: PathBuf,
    pub state: StateDir,
    /// The Slurm allocation around the worker. Only a pilot has one.
    pub allocation: Option<PilotAllocation>,
}

impl Options {
    /// Returns the node's directory inside the state directory.
    pub(crate) fn directory(&self) -> PathBuf {
        self.state.nodes().join(&*self.name)
    }
}

/// A WebSocket connection to the head.
trait HeadLink: Stream<Item = Result<Message, tungstenite::Error>> + Sink<Message> + Unpin {}

impl<T> HeadLink for T where
    T: Stream<Item = Result<Message, tungstenite::Error>> + Sink<Message> + Unpin
{
}

/// Runs a worker until an error occurs that waiting cannot fix.
///
/// If the head has refused the node, the error downcasts to [`turno_client::Error`].
pub async fn run(
    options: Options,
    client: Arc<Client>,
) -> anyhow::Result<std::convert::Infallible> {
    // The span has the highest level, so that no log level leaves the node's name out.
    let span = tracing::error_span!("worker", node = %options.name);
    async move {
        let _lock = lock_node_directory(&options).await?;
        if !accounts::is_root() {
            tracing::info!(
                "{}: not root, so only this user's jobs run here",
                options.name
            );
        }
        stay_connected(Arc::new(options), client).await
    }
    .instrument(span)
    .await
}

/// Creates the node's directory and takes the lock that allows one worker for each node.
async fn lock_node_directory(options: &Options) -> anyhow::Result<std::fs::File> {
    let name = &options.name;
    let directory = options.directory();
    anyhow::ensure!(
        directory.file_name() == Some((**name).as_ref()),
        "{name:?} is not a node's name"
    );

    turno_sys::create_directory(&options.state.nodes(), 0o711)?;
    turno_sys::create_directory(&directory, 0o711)?;
    let lock = turno_sys::lock(&directory.join("lock")).await?;
    lock.with_context(|| format!("a worker for {name} is running already"))
}

/// Connects to the head, and reconnects whenever the link breaks. Jobs go on meanwhile.
async fn stay_connected(
    options: Arc<Options>,
    client: Arc<Client>,
) -> anyhow::Result<std::convert::Infallible> {
    let name = &options.name;
    let mut node = None;
    let mut pause = Duration::ZERO;
    let mut last_contact = Instant::now();
    loop {
        let linked = tokio::time::timeout(LINK_TIME_MAX, client.link(name)).await;
        match linked.unwrap_or_else(|_| Err(no_answer())) {
            Ok(link) => {
                let linked_at = Instant::now();
                serve(link, &mut node, &options, &client).await?;
                last_contact = Instant::now();
                tracing::warn!("{name}: the link to the head is lost; jobs go on");
                // A head that cannot store our reports drops the link at once. The pause then keeps
                // growing, so that the head has time to answer others.
                if linked_at.elapsed() > PAUSE_MAX {
                    pause = Duration::ZERO;
                }
            }
            Err(error @ turno_client::Error::Problem(_)) if !error.is(ProblemKind::Unavailable) => {
                // The head gave up on a revoked node's jobs, and may be running them elsewhere.
                if let Some(node) = &mut node
                    && error.is(ProblemKind::Unauthenticated)
                {
                    node.stop_all();
                    run_offline_until(node, Node::is_idle).await;
                }
                return Err(error.into());
            }
            Err(error) => {
                // A pilot's results are lost when it exits, so it stays for as long as it has any.
                if let Some(allocation) = &options.allocation
                    && last_contact.elapsed() > allocation.head_timeout
                    && node.as_ref().is_none_or(Node::has_nothing_to_report)
                {
                    return Err(error.into());
                }
                if pause.is_zero() {
                    tracing::warn!("{name}: {error}");
                }
            }
        }

        pause = (pause * 2).clamp(Duration::from_millis(50), PAUSE_MAX);
        match &mut node {
            Some(node) => _ = tokio::time::timeout(pause, run_offline_until(node, |_| false)).await,
            None => tokio::time::sleep(pause).await,
        }
    }
}

/// Returns the error for a head that has not answered in time.
pub fn no_answer() -> turno_client::Error {
    turno_client::Error::Lost("it does not answer".to_owned())
}

/// Handles the node's events without a link. Messages for the head are dropped, since the next
/// hello carries all that it has missed.
async fn run_offline_until(node: &mut Node, is_done: impl Fn(&Node) -> bool) {
    while !is_done(node) {
        node.handle_events().await;
        node.drop_messages();
    }
}

/// Serves one link, from the head's welcome until the link breaks.
async fn serve(
    mut link: impl HeadLink,
    node: &mut Option<Node>,
    options: &Arc<Options>,
    client: &Arc<Client>,
) -> anyhow::Result<()> {
    let first = tokio::time::timeout(LINK_TIME_MAX, link.next()).await;
    let Ok(Some(Ok(Message::Binary(first)))) = first else {
        return Ok(());
    };
    let mut decoder = Decoder::default();
    decoder.feed(&first);
    let Some(ToWorker::Welcome { cluster_id, setup }) = decoder.next_message()? else {
        bail!("the head did not begin with a welcome")
    };

    let silence_max = Duration::from_millis(setup.silence_max_ms);
    let node = match node.take().filter(|node| node.cluster_id() == cluster_id) {
        Some(mut same) => {
            same.configure(*setup);
            node.insert(same)
        }
        None => node.insert(Node::open(options.clone(), client.clone(), cluster_id, *setup).await?),
    };
    let first_checks = run_offline_until(node, |node| node.machine.is_health_known());
    _ = tokio::time::timeout(FIRST_CHECK_TIME_MAX.min(silence_max / 2), first_checks).await;
    node.queue_hello();
    exchange_messages(link, decoder, node, options, silence_max).await
}

/// Sends the node's messages and carries out the head's orders, until the link breaks or the head
/// has been silent for `silence_max`.
async fn exchange_messages(
    mut link: impl HeadLink,
    mut decoder: Decoder,
    node: &mut Node,
    options: &Options,
    silence_max: Duration,
) -> anyhow::Result<()> {
    let mut silence = std::pin::pin!(tokio::time::sleep(silence_max));
    loop {
        let mut frames = Vec::new();
        for message in node.take_messages() {
            frame::encode_onto(&mut frames, &message);
        }
        if !frames.is_empty() {
            let send = link.send(Message::Binary(frames.into()));
            let Ok(Ok(())) = tokio::time::timeout(silence_max, send).await else {
                return Ok(());
            };
        }

        tokio::select! {
            () = node.handle_events() => {}
            received = link.next() => {
                let Some(Ok(message)) = received else { return Ok(()) };
                silence.as_mut().reset(tokio::time::Instant::now() + silence_max);
                if let Message::Binary(bytes) = message {
                    decoder.feed(&bytes);
                }
            }
            () = &mut silence => return Ok(()),
        }

        while let Some(mut order) = decoder
            .next_known()
            .context("the head's message cannot be read")?
        {
            pilot::put_turno_first_on_path(options, &mut order);
            node.handle_order(order);
        }
    }
}
