//! Connects `srun` to the standard streams of a job or a step on its node.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use turno_model::ids::{JobId, RunId, StepId};
use turno_model::link::StreamPurpose;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::stream::CHUNK_BYTES_MAX;
use turno_policy::{Caller, authorize};

use super::Jobs;
use super::cancel::stop_run;
use super::output::has_started;
use crate::event_loop::Handle;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::problems::refuse;
use crate::services::shared::dialer::Dialled;

/// Tells whether the end of a connection means that its client is gone.
///
/// Through a node's worker only a clean end does. Any other is the fault of the worker or the
/// network, and the client will be back.
#[derive(Clone)]
pub struct CleanClose(Arc<AtomicBool>);

impl CleanClose {
    pub fn new(is_certain: bool) -> Self {
        Self(Arc::new(is_certain.into()))
    }

    /// Notes that the connection has ended cleanly.
    pub fn mark(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_certain(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A client's request to attach, with its connection.
pub struct AttachRequest {
    pub job: JobId,
    pub step: StepId,
    /// The position of one of the step's nodes in the job's list.
    pub node: u32,
    /// The client's connection, or why it cannot be upgraded.
    pub upgrade: Result<OnUpgrade, Problem>,
    pub clean_close: Option<CleanClose>,
    /// The credential of the machine through which the client has come, if any.
    pub via_node: Option<NodeCredential>,
}

/// Stops a run when it is dropped, which is what happens to a request whose client hangs up.
struct CancelOnDrop {
    handle: Handle,
    run: RunId,
    user: String,
    is_armed: bool,
    /// If this is set, the run is stopped only when the client is certainly gone.
    clean_close: Option<CleanClose>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if self.is_armed && self.clean_close.as_ref().is_none_or(CleanClose::is_certain) {
            let handle = self.handle.clone();
            let run = self.run;
            let user = std::mem::take(&mut self.user);
            tokio::spawn(async move { stop_run(&handle, run, user).await });
        }
    }
}

impl Jobs {
    /// Waits for the job to start, and then relays bytes between the client and the node in a task
    /// of its own. A client that hangs up ends what it was attached to.
    pub async fn attach(&self, caller: &Caller, request: AttachRequest) -> Result<(), Problem> {
        let id = request.job;
        let job = self.lookup.job(id).await?;
        authorize(caller, caller.enter_job(&job))?;
        let upgrade = request.upgrade?;
        let run = job.run_id(request.step);
        if run.step == StepId::Main && !job.spec.task.streams.attached {
            return refuse(format!(
                "job {id} writes to files; read them with `turno logs -f {id}`"
            ));
        }

        let mut guard = CancelOnDrop {
            handle: self.handle.clone(),
            run,
            user: caller.user.name.clone(),
            is_armed: true,
            clean_close: request.clean_close,
        };
        let node = match self
            .dial_run(run, request.node, StreamPurpose::Attach)
            .await
        {
            Ok(node) => node,
            Err(problem) => {
                // After an answer of any kind, the client is there to try again.
                guard.is_armed = false;
                return Err(problem);
            }
        };

        let revoked = self.until_revoked(request.via_node);
        tokio::spawn(async move {
            let Ok(client) = upgrade.await else { return };
            tokio::select! {
                gone = splice(client, node) => guard.is_armed = gone == Side::Client,
                () = revoked => guard.clean_close = None,
            }
            drop(guard);
        });
        Ok(())
    }

    /// Sends the client a copy of a running step's output on one node, in a task of its own.
    pub async fn observe(&self, caller: &Caller, request: AttachRequest) -> Result<(), Problem> {
        let job = self.lookup.job(request.job).await?;
        authorize(caller, caller.enter_job(&job))?;
        let upgrade = request.upgrade?;
        let StepId::Numbered(number) = request.step else {
            return refuse("name the step to observe");
        };
        if job.running().is_none() {
            return Err(ProblemKind::Conflict.with_detail("the job is not running"));
        }

        let run = job.run_id(job.step_numbered(number));
        let node = self
            .dial_run(run, request.node, StreamPurpose::Observe)
            .await?;
        let revoked = self.until_revoked(request.via_node);
        tokio::spawn(async move {
            let Ok(client) = upgrade.await else { return };
            tokio::select! {
                _ = splice(client, node) => {}
                () = revoked => {}
            }
        });
        Ok(())
    }

    /// Returns a future that ends when the machine through which a client has come is revoked.
    pub(super) fn until_revoked(
        &self,
        via_node: Option<NodeCredential>,
    ) -> impl Future<Output = ()> + use<> {
        let credentials = self.credentials.clone();
        async move {
            match via_node {
                Some(credential) => credentials.until_revoked(credential).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Waits for the job to start, and connects to the run on the node at this position.
    async fn dial_run(
        &self,
        run: RunId,
        position: u32,
        purpose: fn(RunId) -> StreamPurpose,
    ) -> Result<Dialled, Problem> {
        let job = self.lookup.job_when(run.job, has_started).await?;
        match job.running() {
            Some(running) if running.unsent(run.step).contains(&position) => {
                Err(ProblemKind::StepLost.with_detail(
                    "the step never reached its node; send it again with the same key",
                ))
            }
            Some(running)
                if job.attempt() == run.attempt
                    && running.awaited(run.step).contains(&position) =>
            {
                let node = &running.allocation.shares[position as usize].node;
                self.dialer.dial(node, purpose(run)).await
            }
            _ => Err(ProblemKind::Conflict.with_detail("it has ended")),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Client,
    Node,
}

/// Copies bytes both ways, and returns which side ended first.
async fn splice(client: Upgraded, node: Dialled) -> Side {
    async fn copy(
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        source: Side,
        sink: Side,
    ) -> Side {
        let mut buffer = vec![0; CHUNK_BYTES_MAX];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            let written = to.write_all(&buffer[..count]).await;
            let flushed = to.flush().await;
            if written.is_err() || flushed.is_err() {
                return sink;
            }
        }
        source
    }

    let link_lost = node.link_lost();
    let (from_client, to_client) = tokio::io::split(TokioIo::new(client));
    let (from_node, to_node) = tokio::io::split(TokioIo::new(node.connection));
    tokio::select! {
        gone = copy(from_client, to_node, Side::Client, Side::Node) => gone,
        gone = copy(from_node, to_client, Side::Node, Side::Client) => gone,
        () = link_lost => Side::Node,
    }
}
