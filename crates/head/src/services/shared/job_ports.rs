//! Opens connections to the servers in running jobs, through their nodes' workers.

use std::io;
use std::sync::Arc;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, watch};
use turno_model::app::{JobPort, RELAY_BUFFER_BYTES};
use turno_model::ids::{NodeName, RunId, StepId, Uid};
use turno_model::job::Job;
use turno_model::limits::JOB_CONNECTIONS_PER_USER_MAX;
use turno_model::link::{PortError, StreamPurpose};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::text;
use turno_sys::frame;
use turno_sys::user_semaphore::PerUserSemaphore;

use super::dialer::Dialer;
use crate::event_loop::Handle;
use crate::event_loop::state::app_activity::Traffic;
use crate::problems::refuse;

/// A server in a running job. Whoever holds this has been allowed to connect.
#[derive(Clone)]
pub struct PortTarget {
    pub run: RunId,
    node: NodeName,
    owner: Uid,
    port: JobPort,
    /// Keeps the job from counting as idle, if it is an app.
    pub traffic: Traffic,
}

/// An open connection to a server in a job.
pub struct PortConnection {
    pub stream: Upgraded,
    pub lease: Lease,
}

/// What a connection holds while it lasts: one of its user's slots, and its node's link.
#[derive(Clone)]
pub struct Lease {
    _slot: Arc<OwnedSemaphorePermit>,
    link: watch::Receiver<()>,
}

impl Lease {
    /// Waits until the node's link ends. The connection itself may hang for minutes then.
    pub async fn link_lost(&mut self) {
        _ = self.link.changed().await;
    }
}

/// Connects to servers in jobs.
#[derive(Clone)]
pub struct JobPorts {
    handle: Handle,
    dialer: Dialer,
    slots: Arc<PerUserSemaphore>,
}

impl JobPorts {
    pub fn new(handle: Handle, dialer: Dialer) -> Self {
        Self {
            handle,
            dialer,
            slots: Arc::new(PerUserSemaphore::new(JOB_CONNECTIONS_PER_USER_MAX)),
        }
    }

    /// Finds a port of a job on one of its nodes. The default is the first.
    pub async fn target(
        &self,
        job: &Job,
        port: JobPort,
        node: Option<&str>,
    ) -> Result<PortTarget, Problem> {
        let id = job.id;
        let Some(running) = job.running() else {
            return Err(ProblemKind::Conflict.with_detail(match job.ended() {
                Some(_) => format!("job {id} has ended"),
                None => format!("job {id} has not started"),
            }));
        };
        let node = match node {
            None => running.allocation.first_node(),
            Some(name) => match job.nodes().find(|node| ***node == *name) {
                Some(node) => node,
                None => {
                    let name = text::shorten(name, 80);
                    return refuse(format!("job {id} does not run on {name}"));
                }
            },
        };

        let run = job.run_id(StepId::Main);
        let mut traffic = Traffic::default();
        if job.spec.app.is_some() {
            traffic = self
                .handle
                .ask(move |state, _| state.app_activity(run).traffic.clone())
                .await?;
        }
        Ok(PortTarget {
            run,
            node: node.clone(),
            owner: job.spec.owner.uid,
            port,
            traffic,
        })
    }

    /// Opens a new connection. If no server of the owner's listens, the problem is a conflict.
    pub async fn connect(&self, target: &PortTarget) -> Result<PortConnection, Problem> {
        let Some(slot) = self.slots.try_acquire(target.owner) else {
            return Err(ProblemKind::TooMany.with_detail(format!(
                "you have {JOB_CONNECTIONS_PER_USER_MAX} connections to jobs open; close some"
            )));
        };
        let purpose = StreamPurpose::Port(target.run, target.port);
        let dialled = self.dialer.dial(&target.node, purpose).await?;
        let mut lease = Lease {
            _slot: Arc::new(slot),
            link: dialled.link,
        };

        let mut stream = TokioIo::new(dialled.connection);
        let answer = tokio::select! {
            answer = frame::receive_exactly_async(&mut stream) => answer.unwrap_or(Err(PortError::NoAnswer)),
            () = lease.link_lost() => Err(PortError::NoAnswer),
        };
        match answer {
            Ok(()) => Ok(PortConnection {
                stream: stream.into_inner(),
                lease,
            }),
            Err(error) => Err(describe(error, target)),
        }
    }
}

fn describe(error: PortError, target: &PortTarget) -> Problem {
    let job = target.run.job;
    let node = &target.node;
    let conflict = ProblemKind::Conflict;
    match (error, target.port) {
        (PortError::Closed, JobPort::Tcp(port)) => conflict.with_detail(format!(
            "nothing listens at localhost:{port} in job {job}; start the server there first"
        )),
        (PortError::OtherUser, JobPort::Tcp(port)) => conflict.with_detail(format!(
            "another user listens at port {port} on {node}; give your server another port"
        )),
        (PortError::Closed | PortError::OtherUser, JobPort::AppSocket) => {
            conflict.with_detail(format!("the app of job {job} does not listen yet"))
        }
        (PortError::NoAnswer, _) => conflict.with_detail(format!(
            "job {job} does not answer on {node}; it may be starting or ending"
        )),
        (PortError::Failed(cause), _) => {
            conflict.with_detail(format!("cannot connect to job {job}: {cause}"))
        }
    }
}

impl PortConnection {
    /// Copies bytes between a client and the server, until both have closed or either has failed.
    ///
    /// `observer` is called for each direction, and its result is shown all bytes that go that way.
    pub async fn relay<F: FnMut(&[u8])>(mut self, client: Upgraded, observer: impl Fn() -> F) {
        let (from_client, to_client) = tokio::io::split(TokioIo::new(client));
        let (from_server, to_server) = tokio::io::split(TokioIo::new(self.stream));
        let requests = copy(from_client, to_server, observer());
        let responses = copy(from_server, to_client, observer());
        tokio::select! {
            _ = async { tokio::try_join!(requests, responses) } => {}
            () = self.lease.link_lost() => {}
        }
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut observe: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(RELAY_BUFFER_BYTES);
    while from.read_buf(&mut buffer).await? > 0 {
        observe(&buffer);
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    to.shutdown().await
}
