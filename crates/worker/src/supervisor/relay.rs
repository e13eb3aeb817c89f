//! Carries an attached run's standard streams to and from `srun`.
//!
//! Output is kept until `srun` confirms it. When too much is kept, the pipes are left unread, so
//! a slow or absent reader pauses the job and loses nothing.

use std::collections::VecDeque;
use std::io;
use std::io::ErrorKind::WouldBlock;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use turno_model::bytes::ByteString;
use turno_model::outcome::Outcome;
use turno_model::stream::{CHUNK_BYTES_MAX, FRAME_BYTES_MAX, FromSrun, INPUT_WINDOW_MAX, ToSrun};
use turno_sys::frame::Decoder;
use turno_sys::identity::UnixIdentity;
use turno_sys::stdio::Pipes;
use turno_sys::{frame, set_nonblocking};

use super::observers::Observers;
use super::poll_set::PollSet;

const UNCONFIRMED_BYTES_MAX: usize = 512 * 1024;
/// How long `srun` may be away before the job's owner is told. The run goes on, since only the
/// network may be at fault.
const ABSENCE_MAX: Duration = Duration::from_secs(600);
/// How long a run waits for its first `srun` before it is cancelled. A live `srun` attaches at
/// once.
const FIRST_ABSENCE_MAX: Duration = Duration::from_secs(120);

struct SrunConnection {
    socket: UnixStream,
    decoder: Decoder,
    /// The offset in the frames to send next, known once the client has said how much it has.
    position: Option<u64>,
}

/// Wraps a piece of output in the message for its stream.
type WrapOutput = fn(ByteString) -> ToSrun;

/// The supervisor's ends of a run's pipes, and the connection to its `srun`.
pub struct Relay {
    input: Option<PipeWriter>,
    /// The pieces of input that wait, beginning with what is left of the one being written.
    unwritten: VecDeque<Vec<u8>>,
    inputs_received: u64,
    outputs: Vec<(PipeReader, WrapOutput)>,
    /// The frames for `srun` from the offset `confirmed` on.
    frames: VecDeque<u8>,
    confirmed: u64,
    ended: bool,
    client: Option<SrunConnection>,
    /// When the client's absence is to be reported next. None while one is attached.
    report_at: Option<Instant>,
    pub was_attached: bool,
    pub observers: Observers,
    /// A signal that `srun` has asked for. The run takes it.
    pub signal: Option<u8>,
    /// The outcome that `srun` or `salloc` has reported. The run takes it.
    pub exit: Option<Outcome>,
}

impl Relay {
    /// Creates a relay, and returns it with the run's ends of the pipes.
    pub fn new(owner: &UnixIdentity, has_launcher: bool) -> io::Result<(Self, Pipes)> {
        let (their_input, input) = io::pipe()?;
        let (output, their_output) = io::pipe()?;
        let (error, their_error) = io::pipe()?;
        for ours in [input.as_fd(), output.as_fd(), error.as_fd()] {
            set_nonblocking(ours)?;
            // The job can open `/dev/stdout` only if it owns the pipe.
            owner.chown(ours)?;
        }
        let relay = Self {
            input: Some(input),
            unwritten: VecDeque::new(),
            inputs_received: 0,
            outputs: vec![(output, ToSrun::Output), (error, ToSrun::Error)],
            frames: VecDeque::new(),
            confirmed: 0,
            ended: false,
            client: None,
            signal: None,
            exit: None,
            report_at: Some(Instant::now() + FIRST_ABSENCE_MAX),
            was_attached: false,
            observers: Observers::new(has_launcher),
        };
        Ok((
            relay,
            [their_input.into(), their_output.into(), their_error.into()],
        ))
    }

    /// Connects an `srun`, in place of any earlier one.
    pub fn attach(&mut self, socket: UnixStream) {
        if socket.set_nonblocking(true).is_ok() {
            self.client = Some(SrunConnection {
                socket,
                decoder: Decoder::with_limit(FRAME_BYTES_MAX),
                position: None,
            });
            self.report_at = None;
            self.was_attached = true;
        }
    }

    fn has_room(&self) -> bool {
        self.frames.len() < UNCONFIRMED_BYTES_MAX
    }

    fn end_offset(&self) -> u64 {
        self.confirmed + self.frames.len() as u64
    }

    /// Adds what the relay waits for to `poll_set`.
    pub fn register<'a>(&'a self, poll_set: &mut PollSet<'a>) {
        if self.has_room() {
            for (pipe, _) in &self.outputs {
                poll_set.readable(pipe.as_fd());
            }
        }
        if let Some(pipe) = &self.input
            && !self.unwritten.is_empty()
        {
            poll_set.writable(pipe.as_fd());
        }
        if let Some(client) = &self.client {
            poll_set.readable(client.socket.as_fd());
            if client
                .position
                .is_some_and(|position| position < self.end_offset())
            {
                poll_set.writable(client.socket.as_fd());
            }
        }
        self.observers.register(poll_set);
        poll_set.until(self.report_at);
    }

    /// Returns whether `srun` has been away for too long. While that lasts, it returns true again
    /// from time to time.
    pub fn is_unattended(&mut self) -> bool {
        let is_due = self.report_at.is_some_and(|at| at <= Instant::now());
        if is_due {
            self.report_at = Some(Instant::now() + FIRST_ABSENCE_MAX);
        }
        is_due
    }

    /// Moves a bounded amount each way without waiting.
    pub fn pump(&mut self) {
        self.with_client(Self::receive);
        self.write_input();
        self.read_outputs(false);
        self.with_client(Self::send);
        self.observers.send();
    }

    /// Sends the remaining output and the outcome, and returns whether `srun` has confirmed
    /// everything. Call it once no process is left.
    pub fn finish(&mut self, outcome: &Outcome) -> bool {
        while !self.outputs.is_empty() && self.has_room() {
            self.read_outputs(true);
        }
        if self.outputs.is_empty() && !self.ended {
            self.input = None;
            self.ended = true;
            self.push(&ToSrun::End(outcome.clone()));
        }
        self.with_client(Self::send);
        self.observers.send();
        self.ended && self.frames.is_empty()
    }

    /// Queues a message for `srun`.
    pub fn push(&mut self, message: &ToSrun) {
        self.frames.extend(frame::encode(message));
        self.observers.copy(message);
    }

    /// Runs an operation on the connection, if there is one, and drops the connection if that
    /// fails.
    fn with_client(&mut self, operation: fn(&mut Self, &mut SrunConnection) -> io::Result<()>) {
        let Some(mut client) = self.client.take() else {
            return;
        };
        match operation(self, &mut client) {
            Err(e) if e.kind() != WouldBlock => self.report_at = Some(Instant::now() + ABSENCE_MAX),
            _ => self.client = Some(client),
        }
    }

    /// Handles `srun`'s messages. It is a user's program, so anything unexpected is an error.
    fn receive(&mut self, client: &mut SrunConnection) -> io::Result<()> {
        client.decoder.fill(&client.socket)?;
        while let Some(message) = client.decoder.next_message()? {
            match message {
                FromSrun::Received(offset)
                    if (self.confirmed..=client.position.unwrap_or(self.end_offset()))
                        .contains(&offset) =>
                {
                    self.frames.drain(..(offset - self.confirmed) as usize);
                    self.confirmed = offset;
                    client.position.get_or_insert(offset);
                }
                FromSrun::Signal(number) => self.signal = Some(number),
                FromSrun::Exit(outcome) => self.exit = Some(outcome),
                // This piece was sent again after a reconnection.
                FromSrun::Input { number, .. } if number < self.inputs_received => {}
                FromSrun::Input { data, .. }
                    if self.unwritten.len() < INPUT_WINDOW_MAX
                        && self.frames.len() < 2 * UNCONFIRMED_BYTES_MAX =>
                {
                    self.inputs_received += 1;
                    self.unwritten.push_back(data.0);
                }
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        Ok(())
    }

    fn send(&mut self, client: &mut SrunConnection) -> io::Result<()> {
        while let Some(position) = &mut client.position
            && *position < self.end_offset()
        {
            let (front, back) = self.frames.as_slices();
            let skipped = (*position - self.confirmed) as usize;
            let unsent = if skipped < front.len() {
                &front[skipped..]
            } else {
                &back[skipped - front.len()..]
            };
            *position += (&client.socket).write(unsent)? as u64;
        }
        Ok(())
    }

    /// Writes pending input to the run. Input that the run no longer reads is never confirmed, so
    /// `srun` stops reading too.
    fn write_input(&mut self) {
        while let Some(input) = &mut self.input
            && let Some(piece) = self.unwritten.front_mut()
        {
            if piece.is_empty() {
                self.input = None;
                return;
            }
            match input.write(piece) {
                Ok(count) => _ = piece.drain(..count),
                Err(e) if e.kind() == WouldBlock => {}
                Err(_) => self.input = None,
            }
            if !piece.is_empty() {
                return;
            }
            self.unwritten.pop_front();
            self.push(&ToSrun::InputTaken);
        }
    }

    /// Reads each output pipe once. With `is_final`, an empty pipe is closed even if some other
    /// process holds it open.
    fn read_outputs(&mut self, is_final: bool) {
        let mut buffer = vec![0; CHUNK_BYTES_MAX];
        for (mut pipe, wrap) in std::mem::take(&mut self.outputs) {
            if self.has_room() {
                match pipe.read(&mut buffer) {
                    Ok(count @ 1..) => self.push(&wrap(buffer[..count].into())),
                    Err(e) if e.kind() == WouldBlock && !is_final => {}
                    _ => continue,
                }
            }
            self.outputs.push((pipe, wrap));
        }
    }
}
