//! Has a worker open a further connection to the head, for a stream. The head never connects to a
//! node.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hyper::upgrade::Upgraded;
use tokio::sync::{oneshot, watch};
use turno_model::config::Config;
use turno_model::ids::NodeName;
use turno_model::job::{Allocation, Job};
use turno_model::link::{StreamPurpose, ToWorker};
use turno_model::pilot::SlurmBackend;
use turno_model::problem::{Problem, ProblemKind};

use crate::event_loop::Handle;
use crate::event_loop::state::links::Outgoing;

const DIAL_TIME_MAX: Duration = Duration::from_secs(20);

/// A connection that a worker has opened on request.
pub struct Dialled {
    pub connection: Upgraded,
    /// Closes when the node's link ends.
    pub(super) link: watch::Receiver<()>,
}

impl Dialled {
    /// Returns a future that ends when the node's link does. The connection itself may hang for
    /// minutes if the network is cut.
    pub fn link_lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut link = self.link.clone();
        async move { _ = link.changed().await }
    }
}

type Waiting = HashMap<String, oneshot::Sender<Upgraded>>;

/// Matches the connections that workers open with the requests that wait for them.
#[derive(Clone)]
pub struct Dialer {
    handle: Handle,
    /// Who waits for each connection, by its one-time ticket.
    waiting: Arc<Mutex<Waiting>>,
}

impl Dialer {
    pub fn new(handle: Handle) -> Self {
        Self {
            handle,
            waiting: Arc::default(),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks a node's worker to open a connection for this purpose, and waits for it.
    pub async fn dial(&self, node: &NodeName, purpose: StreamPurpose) -> Result<Dialled, Problem> {
        let unreachable = || {
            ProblemKind::Unavailable.with_detail(format!(
                "the worker on {node} is not connected; try again when it is back"
            ))
        };
        let name = node.clone();
        let link = self
            .handle
            .ask(move |state, _| {
                state
                    .links
                    .get(&name)
                    .map(|link| (link.outgoing.clone(), link.alive.subscribe()))
            })
            .await?;
        let ticket = turno_sys::random_hex::<16>();
        let (sender, connection) = oneshot::channel();
        {
            let mut waiting = self.waiting();
            waiting.retain(|_, sender| !sender.is_closed());
            waiting.insert(ticket.clone(), sender);
        }

        let (outgoing, mut link) = link.ok_or_else(unreachable)?;
        _ = outgoing.send(Outgoing::Message(ToWorker::OpenStream { ticket, purpose }));
        drop(outgoing);
        tokio::select! {
            Ok(connection) = connection => Ok(Dialled { connection, link }),
            _ = tokio::time::timeout(DIAL_TIME_MAX, link.changed()) => Err(unreachable()),
        }
    }

    /// Returns where to send the connection with this ticket, if anyone waits for it.
    pub fn take_waiting(&self, ticket: &str) -> Option<oneshot::Sender<Upgraded>> {
        self.waiting().remove(ticket)
    }
}

/// Returns the Slurm cluster behind a partition, if its jobs run in pilots.
pub fn slurm_backend<'a>(config: &'a Config, partition: &str) -> Option<&'a SlurmBackend> {
    config
        .partitions
        .iter()
        .find(|known| *known.name == *partition)?
        .slurm
        .as_deref()
}

/// Returns the node that can read a job's files. A pilot does not stay for that once the job has
/// ended, so the node that submitted the pilot stands in.
pub fn node_with_files<'a>(
    config: &'a Config,
    job: &Job,
    allocation: &'a Allocation,
) -> &'a NodeName {
    match slurm_backend(config, &allocation.partition) {
        Some(backend) if job.ended().is_some() => &backend.submit_node,
        _ => allocation.first_node(),
    }
}
