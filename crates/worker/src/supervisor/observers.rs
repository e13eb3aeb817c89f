//! Sends copies of an attached run's output to `sattach` commands.
//!
//! An observer never holds the run back: one that falls too far behind is disconnected.

use std::collections::VecDeque;
use std::io::ErrorKind::WouldBlock;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use turno_model::stream::{FRAME_BYTES_MAX, FromTasks, MpiProgress, ToSrun};
use turno_sys::frame::{self, Decoder};

use super::poll_set::PollSet;

/// How much of the latest output a new observer gets first.
const RECENT_BYTES_MAX: usize = 64 * 1024;
const UNSENT_BYTES_MAX: usize = 4 * 1024 * 1024;
const OBSERVERS_MAX: usize = 16;

struct Observer {
    socket: UnixStream,
    unsent: VecDeque<u8>,
}

/// The observers of one run, and its latest output.
pub struct Observers {
    observers: Vec<Observer>,
    /// Splits a launcher's output into its messages. `None` for a run without a launcher.
    launcher_output: Option<Decoder>,
    /// The latest frames, oldest first.
    recent: VecDeque<Vec<u8>>,
    recent_bytes: usize,
}

impl Observers {
    pub fn new(has_launcher: bool) -> Self {
        Self {
            observers: Vec::new(),
            launcher_output: has_launcher.then(|| Decoder::with_limit(FRAME_BYTES_MAX)),
            recent: VecDeque::new(),
            recent_bytes: 0,
        }
    }

    /// Adds an observer. If there are too many, the oldest is disconnected.
    pub fn add(&mut self, socket: UnixStream) {
        if socket.set_nonblocking(true).is_err() {
            return;
        }
        if self.observers.len() == OBSERVERS_MAX {
            self.observers.remove(0);
        }
        let unsent = self.recent.iter().flatten().copied().collect();
        self.observers.push(Observer { socket, unsent });
    }

    /// Queues what a message for `srun` says about the tasks' output or the run's end.
    pub fn copy(&mut self, message: &ToSrun) {
        match (message, &mut self.launcher_output) {
            (ToSrun::Output(data), Some(decoder)) => {
                decoder.feed(data);
                while let Some(output) = self.next_launcher_output() {
                    self.queue(&output);
                }
            }
            (ToSrun::Output(data) | ToSrun::Error(data), None) => self.queue(&FromTasks::Output {
                rank: 0,
                is_error: matches!(message, ToSrun::Error(_)),
                data: data.clone(),
            }),
            (ToSrun::End(outcome), _) => self.queue(&FromTasks::Exited {
                rank: 0,
                outcome: outcome.clone(),
                mpi_progress: MpiProgress::default(),
            }),
            _ => {}
        }
    }

    /// Returns the next piece of a task's output that the launcher has sent in full.
    fn next_launcher_output(&mut self) -> Option<FromTasks> {
        let decoder = self.launcher_output.as_mut()?;
        loop {
            match decoder.next_message() {
                Ok(Some(output @ FromTasks::Output { .. })) => return Some(output),
                Ok(Some(_)) => {}
                Ok(None) => return None,
                // The launcher is the user's process, so what is not a message must not pile up.
                Err(_) => *decoder = Decoder::with_limit(FRAME_BYTES_MAX),
            }
        }
    }

    fn queue(&mut self, message: &FromTasks) {
        let frame = frame::encode(message);
        self.observers.retain_mut(|observer| {
            observer.unsent.extend(&frame);
            observer.unsent.len() <= UNSENT_BYTES_MAX
        });

        while self.recent_bytes + frame.len() > RECENT_BYTES_MAX
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= oldest.len();
        }
        self.recent_bytes += frame.len();
        self.recent.push_back(frame);
    }

    /// Adds what the observers wait for to `poll_set`.
    pub fn register<'a>(&'a self, poll_set: &mut PollSet<'a>) {
        for observer in &self.observers {
            poll_set.readable(observer.socket.as_fd());
            if !observer.unsent.is_empty() {
                poll_set.writable(observer.socket.as_fd());
            }
        }
    }

    /// Sends as much as fits without waiting, and drops the observers that have hung up.
    pub fn send(&mut self) {
        self.observers.retain_mut(|observer| {
            while !observer.unsent.is_empty() {
                match observer.socket.write(observer.unsent.as_slices().0) {
                    Ok(count) => _ = observer.unsent.drain(..count),
                    Err(error) if error.kind() == WouldBlock => break,
                    Err(_) => return false,
                }
            }
            // An observer sends nothing, so anything but silence is its end.
            let read = observer.socket.read(&mut [0]);
            read.is_err_and(|error| error.kind() == WouldBlock)
        });
    }
}
