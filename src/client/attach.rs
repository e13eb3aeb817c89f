//! `srun`'s side of the conversation with a supervisor, taken up again after every break.

use std::io;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::calls::StartedStep;
use super::{Client, Error, Patience};
use crate::model::bytes::ByteString;
use crate::model::ids::JobId;
use crate::model::outcome::Outcome;
use crate::model::problem::Kind;
use crate::model::stream::{FRAME_BYTES_MAX, FromSrun, ToSrun};
use crate::model::view::StepReceipt;
use crate::os::frame::{self, Decoder};

/// Where an attached run's output goes.
pub trait Terminal {
    /// The run has its resources and is connected. It may be called again after a break.
    fn connected(&mut self);
    async fn output(&mut self, bytes: ByteString);
    async fn error(&mut self, bytes: ByteString);
}

struct Conversation<'a, T> {
    terminal: &'a mut T,
    /// An empty piece ends the input.
    input: mpsc::Receiver<ByteString>,
    /// Sent and not yet taken.
    offered: Option<ByteString>,
    inputs_taken: u64,
    received: u64,
    outcome: Option<Outcome>,
}

impl Client {
    /// Gives None if the run ended without a last word, as when it is cancelled while it waits.
    pub async fn attach(
        &self,
        job: JobId,
        step: Option<&StartedStep>,
        input: mpsc::Receiver<ByteString>,
        terminal: &mut impl Terminal,
    ) -> Result<Option<Outcome>, Error> {
        let path = format!("/jobs/{job}/attach{}", step.map_or(String::new(), |step| format!("?step={}", step.number)));
        let mut talk = Conversation { terminal, input, offered: None, inputs_taken: 0, received: 0, outcome: None };
        let mut retry = self.retry(Patience::Endless);
        while talk.outcome.is_none() {
            match self.stream(path.clone()).await {
                Err(error) if error.is(Kind::Conflict) => break,
                Err(error) => match step.filter(|_| error.is(Kind::StepLost)) {
                    Some(step) => _ = self.start::<StepReceipt>(&step.call, None).await?,
                    None => retry.after(error).await?,
                },
                Ok(connection) => {
                    let broken = talk.hold(connection).await;
                    if talk.outcome.is_none() {
                        retry.after(Error::lost(broken)).await?;
                    }
                }
            }
        }
        Ok(talk.outcome)
    }
}

impl<T: Terminal> Conversation<'_, T> {
    fn offer(&self) -> Option<FromSrun> {
        self.offered.clone().map(|data| FromSrun::Input { number: self.inputs_taken, data })
    }

    /// Goes on until the other side hangs up, also after the end: if this side went first, the
    /// head would take it for a dead `srun`.
    async fn hold(&mut self, connection: TokioIo<Upgraded>) -> io::Error {
        let (mut from, mut to) = tokio::io::split(connection);
        let mut decoder = Decoder::with_limit(FRAME_BYTES_MAX);
        let resumed_at = self.received;
        self.terminal.connected();
        let mut replies: Vec<_> = [FromSrun::Received(self.received)].into_iter().chain(self.offer()).collect();
        loop {
            for reply in replies.drain(..) {
                if let Err(e) = to.write_all(&frame::encode(&reply)).await {
                    return e;
                }
            }
            let message = tokio::select! {
                message = decoder.receive_async(&mut from) => message,
                Some(data) = self.input.recv(), if self.offered.is_none() && self.outcome.is_none() => {
                    self.offered = Some(data);
                    replies.extend(self.offer());
                    continue;
                }
            };
            match message {
                Ok(ToSrun::Output(bytes)) => self.terminal.output(bytes).await,
                Ok(ToSrun::Error(bytes)) => self.terminal.error(bytes).await,
                Ok(ToSrun::InputTaken) => (self.offered, self.inputs_taken) = (None, self.inputs_taken + 1),
                Ok(ToSrun::End(outcome)) => self.outcome = Some(outcome),
                Err(e) => return e,
            }
            self.received = resumed_at + decoder.decoded_bytes();
            replies.push(FromSrun::Received(self.received));
        }
    }
}
