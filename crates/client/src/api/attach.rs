//! `srun`'s side of the stream to a run's supervisor, which resumes after every break.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use turno_model::bytes::ByteString;
use turno_model::environment::Environment;
use turno_model::ids::JobId;
use turno_model::outcome::Outcome;
use turno_model::problem::ProblemKind;
use turno_model::routes;
use turno_model::stream::{FRAME_BYTES_MAX, FromSrun, FromTasks, ToSrun};
use turno_model::view::StepReceipt;
use turno_sys::frame::{self, Decoder};

use super::StartedStep;
use crate::retry::{Retry, RetryPolicy};
use crate::{Client, Error};

/// An event of an attached run. It is acknowledged to the node only after it has been handled.
pub enum AttachEvent {
    /// The run has its resources. This is repeated after each reconnection.
    Connected,
    /// The run has written to its standard output.
    Output(ByteString),
    /// The run has written to its standard error.
    Error(ByteString),
    /// An allocation was granted, and these variables describe it.
    Granted(Environment),
}

/// The channels that carry messages to an attached run.
pub struct AttachInput {
    /// The run's standard input. An empty chunk ends it.
    pub input: mpsc::Receiver<Bytes>,
    /// How many chunks may be sent before the run has taken the first, from 1 to
    /// [`INPUT_WINDOW_MAX`](turno_model::stream::INPUT_WINDOW_MAX). More are faster over a long
    /// distance, but use up input that the run may never read.
    pub input_window: usize,
    /// Signals and other control messages, which do not wait behind the input.
    pub control: mpsc::UnboundedReceiver<FromSrun>,
}

/// The state of an attachment, which outlives its connections.
struct AttachSession<OnEvent> {
    on_event: OnEvent,
    channels: AttachInput,
    /// The chunks of input that were sent and are not yet acknowledged.
    pending_input: VecDeque<Bytes>,
    acknowledged_inputs: u64,
    /// The exit status that this side has reported. It is sent again after a reconnection.
    reported_exit: Option<Outcome>,
    /// The position in the supervisor's stream up to which events have been handled.
    received_bytes: u64,
    outcome: Option<Outcome>,
}

impl Client {
    /// Attaches to a job or to one of its steps, and returns when the run has ended.
    ///
    /// `step` comes with the index of one of its nodes. The result is `None` if the run ended
    /// without reporting an outcome, as when it is cancelled while pending or its node is lost.
    pub async fn attach(
        &self,
        job: JobId,
        step: Option<(&StartedStep, u32)>,
        channels: AttachInput,
        on_event: impl AsyncFnMut(AttachEvent),
    ) -> Result<Option<Outcome>, Error> {
        let mut session = AttachSession {
            on_event,
            channels,
            pending_input: VecDeque::new(),
            acknowledged_inputs: 0,
            reported_exit: None,
            received_bytes: 0,
            outcome: None,
        };
        let mut retry = Retry::new(self, RetryPolicy::Endless);
        loop {
            let mut request = routes::attach_to_job(job);
            if let Some((step, node)) = step {
                request = request.query("step", step.receipt.step).query("node", node);
            }

            let error = match self.open_stream(request).await {
                Ok(connection) => Error::lost(session.run(connection).await),
                Err(error) => error,
            };
            if session.outcome.is_some() || error.is(ProblemKind::Conflict) {
                return Ok(session.outcome);
            }

            if let Some((step, _)) = step
                && error.is(ProblemKind::StepLost)
            {
                self.send_submission::<StepReceipt>(&step.call, None)
                    .await?;
            } else {
                retry.pause_or_fail(error).await?;
            }
        }
    }

    /// Passes a copy of a running step's output on one node to `on_output`, which gets the task's
    /// rank and whether it is standard error. Returns the outcome there, or `None` if the connection
    /// ended first.
    pub async fn observe(
        &self,
        job: JobId,
        step: u32,
        node: u32,
        mut on_output: impl AsyncFnMut(u32, bool, ByteString),
    ) -> Result<Option<Outcome>, Error> {
        let request = routes::attach_to_job(job)
            .query("step", step)
            .query("node", node)
            .query("observe", true);
        let mut connection = self.open_stream(request).await?;
        let mut decoder = Decoder::with_limit(FRAME_BYTES_MAX);
        loop {
            match decoder.receive_async(&mut connection).await {
                Ok(FromTasks::Output {
                    rank,
                    is_error,
                    data,
                }) => on_output(rank, is_error, data).await,
                Ok(FromTasks::Exited { outcome, .. }) => return Ok(Some(outcome)),
                _ => return Ok(None),
            }
        }
    }
}

impl<OnEvent: AsyncFnMut(AttachEvent)> AttachSession<OnEvent> {
    /// Exchanges messages until the connection ends, and returns the cause.
    ///
    /// Even after the run has ended, it waits for the other side to close. If this side closed
    /// first, the head would conclude that `srun` had died.
    async fn run(&mut self, connection: TokioIo<Upgraded>) -> io::Error {
        let (mut reader, mut writer) = tokio::io::split(connection);
        let mut decoder = Decoder::with_limit(FRAME_BYTES_MAX);
        let resumed_at = self.received_bytes;
        (self.on_event)(AttachEvent::Connected).await;

        let mut outgoing = self.resume_messages();
        loop {
            for message in outgoing.drain(..) {
                if let Err(error) = write_message(&mut writer, &message).await {
                    return error;
                }
            }

            let is_running = self.outcome.is_none();
            let accepts_input = is_running && self.pending_input.len() < self.channels.input_window;
            let incoming = tokio::select! {
                incoming = decoder.receive_async(&mut reader) => incoming,
                Some(chunk) = self.channels.input.recv(), if accepts_input => {
                    outgoing.push(self.input_message(self.pending_input.len(), &chunk));
                    self.pending_input.push_back(chunk);
                    continue;
                }
                Some(control) = self.channels.control.recv(), if is_running => {
                    if let FromSrun::Exit(outcome) = &control {
                        self.reported_exit = Some(outcome.clone());
                    }
                    outgoing.push(control);
                    continue;
                }
            };
            match incoming {
                Ok(message) => self.handle(message).await,
                Err(error) => return error,
            }
            self.received_bytes = resumed_at + decoder.decoded_bytes();
            outgoing.push(FromSrun::Received(self.received_bytes));
        }
    }

    /// Returns the first messages of a connection: where to resume, and what may have been lost.
    fn resume_messages(&self) -> Vec<FromSrun> {
        let mut messages = vec![FromSrun::Received(self.received_bytes)];
        for (position, chunk) in self.pending_input.iter().enumerate() {
            messages.push(self.input_message(position, chunk));
        }
        if let Some(outcome) = &self.reported_exit {
            messages.push(FromSrun::Exit(outcome.clone()));
        }
        messages
    }

    /// Returns the message for the chunk at this position among the pending ones.
    fn input_message(&self, position: usize, chunk: &[u8]) -> FromSrun {
        FromSrun::Input {
            number: self.acknowledged_inputs + position as u64,
            data: chunk.into(),
        }
    }

    async fn handle(&mut self, message: ToSrun) {
        match message {
            ToSrun::Output(bytes) => (self.on_event)(AttachEvent::Output(bytes)).await,
            ToSrun::Error(bytes) => (self.on_event)(AttachEvent::Error(bytes)).await,
            ToSrun::Granted(variables) => (self.on_event)(AttachEvent::Granted(variables)).await,
            ToSrun::InputTaken => {
                self.pending_input.pop_front();
                self.acknowledged_inputs += 1;
            }
            ToSrun::End(outcome) => self.outcome = Some(outcome),
        }
    }
}

async fn write_message(
    writer: &mut (impl AsyncWrite + Unpin),
    message: &FromSrun,
) -> io::Result<()> {
    writer.write_all(&frame::encode(message)).await?;
    writer.flush().await
}
