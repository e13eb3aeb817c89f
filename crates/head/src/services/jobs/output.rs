//! Streams a job's output from its node. The head opens no user's file.

use std::io;

use futures_util::Stream;
use futures_util::future::BoxFuture;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::io::{AsyncWriteExt, ReadHalf};
use tokio::sync::OwnedSemaphorePermit;
use turno_model::ids::{JobId, StepId};
use turno_model::job::Job;
use turno_model::link::{FilePiece, ReadFile, StreamPurpose};
use turno_model::outcome::Ending;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::spec::Program;
use turno_policy::Caller;
use turno_slurm::pattern;
use turno_sys::frame::Decoder;
use utoipa::ToSchema;

use super::Jobs;
use crate::services::shared::class_output::ClassOutputGuard;
use crate::services::shared::dialer::node_with_files;

/// One of a job's two output files.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// Which part of a job's output to read.
pub struct OutputRequest {
    pub stream: OutputStream,
    /// Whether to wait for the job to start, and to go on until it ends.
    pub follow: bool,
    pub offset: u64,
    /// Begin this many bytes before the end, in place of `offset`.
    pub tail_bytes: Option<u64>,
}

pub(super) fn has_started(job: &Job) -> bool {
    job.allocation().is_some()
}

impl Jobs {
    /// Returns the bytes of a job's output or error file. The stream fails if the node is lost.
    pub async fn output(
        &self,
        caller: &Caller,
        id: JobId,
        request: OutputRequest,
    ) -> Result<impl Stream<Item = io::Result<Vec<u8>>> + use<>, Problem> {
        let mut job = self.readable_job(caller, id).await?;
        let Some(slot) = self.readers.try_acquire(caller.user.uid) else {
            return Err(ProblemKind::TooMany.with_detail(format!(
                "you are reading {} outputs already; close some",
                self.readers.permits_per_user
            )));
        };
        if request.follow {
            job = self.lookup.job_when(id, has_started).await?;
        }

        let allocation = job.allocation().ok_or_else(|| not_started(id, &job))?;
        let mut read = read_request(&job, &request)?;
        let mut guard = None;
        if caller.user != job.spec.owner {
            read.unchanged_since = self.handle.policy().class_job_end(&job);
            guard = ClassOutputGuard::new(&self.handle, &job, &read.path);
        }
        if let Some(guard) = &mut guard {
            guard.check().await?;
        }
        let follow = read.follow;
        let attempt = read.run.attempt;
        let config = self.handle.config();
        let node = node_with_files(&config, &job, allocation);
        let dialled = self.dialer.dial(node, StreamPurpose::Read(read)).await?;
        let link_lost = Box::pin(dialled.link_lost());
        let (mut from_node, mut to_node) = tokio::io::split(TokioIo::new(dialled.connection));
        let mut decoder = Decoder::default();
        match decoder.receive_async(&mut from_node).await {
            Ok(FilePiece::Opened) => {}
            Ok(FilePiece::Failed(cause)) => return Err(self.no_output(id, cause).await),
            _ => {
                return Err(ProblemKind::Unavailable.with_detail(format!(
                    "the worker on {} stopped answering",
                    allocation.first_node()
                )));
            }
        }

        // The node follows the file until the head closes its half of the connection.
        let lookup = self.lookup.clone();
        let end_signal = AbortOnDrop::spawn(async move {
            _ = lookup
                .job_when(id, |job| !follow || job.attempt() != attempt)
                .await;
            _ = to_node.shutdown().await;
        });
        let reader = OutputReader {
            decoder,
            from_node,
            guard,
            _slot: slot,
            _end_signal: end_signal,
            link_lost,
        };
        Ok(futures_util::stream::try_unfold(reader, OutputReader::next))
    }

    /// Returns the problem for a file that cannot be opened. If the job never started, the reason
    /// for that says more than `cause`.
    async fn no_output(&self, id: JobId, cause: String) -> Problem {
        if let Ok(job) = self.lookup.job(id).await
            && let Some(ended) = job.ended()
            && ended.outcome.ending == Ending::NotStarted
            && let Some(cause) = &ended.outcome.cause
        {
            return ProblemKind::NotFound.with_detail(format!("job {id} could not start: {cause}"));
        }
        ProblemKind::NotFound.with_detail(cause)
    }
}

/// Returns the problem for a job that has no output because it has never started.
fn not_started(id: JobId, job: &Job) -> Problem {
    let why = if job.ended().is_some() {
        "was cancelled before it started"
    } else {
        "has not started; follow it to wait"
    };
    ProblemKind::Conflict.with_detail(format!("job {id} has no output: it {why}"))
}

/// Returns what to ask the node for.
fn read_request(job: &Job, request: &OutputRequest) -> Result<ReadFile, Problem> {
    let task = &job.spec.task;
    let streams = pattern::resolve(task, job, StepId::Main);
    let path = match request.stream {
        OutputStream::Stdout => streams.output.as_ref(),
        OutputStream::Stderr => streams.error_file(),
    };
    let Some(path) = path else {
        let id = job.id;
        // Only a batch job that was imported from Slurm lacks the name of its output file.
        let detail = if matches!(task.program, Program::Script(_)) {
            format!("job {id} ran in Slurm, which did not record the name of its output file")
        } else {
            format!("job {id} has no output file: its output goes to srun")
        };
        return Err(ProblemKind::NotFound.with_detail(detail));
    };
    Ok(ReadFile {
        run: job.run_id(StepId::Main),
        owner: job.spec.owner.clone(),
        path: path.clone(),
        guest_folders: task.guest_folders(),
        sandboxed: task.protects_home(),
        other_home: task.other_home().cloned(),
        offset: request.offset,
        tail_bytes: request.tail_bytes,
        follow: request.follow && job.ended().is_none(),
        unchanged_since: None,
    })
}

/// The state of an output stream.
struct OutputReader {
    decoder: Decoder,
    from_node: ReadHalf<TokioIo<Upgraded>>,
    guard: Option<ClassOutputGuard>,
    _slot: OwnedSemaphorePermit,
    _end_signal: AbortOnDrop,
    link_lost: BoxFuture<'static, ()>,
}

impl OutputReader {
    async fn next(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        let piece = tokio::select! {
            piece = self.decoder.receive_async(&mut self.from_node) => piece?,
            () = &mut self.link_lost => return Err(io::Error::other("the node is lost")),
        };
        match piece {
            FilePiece::Data(bytes) => {
                if let Some(guard) = &mut self.guard {
                    guard.check().await.map_err(io::Error::other)?;
                }
                Ok(Some((bytes.0, self)))
            }
            FilePiece::End => Ok(None),
            FilePiece::Opened | FilePiece::Failed(_) => {
                Err(io::Error::other("the node could not read on"))
            }
        }
    }
}

/// A task that is aborted when this is dropped.
struct AbortOnDrop(tokio::task::AbortHandle);

impl AbortOnDrop {
    fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(task).abort_handle())
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
