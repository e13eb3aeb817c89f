//! A runner's end of the socket to its broker.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;
use serde::de::DeserializeOwned;
use turno_model::outcome::Outcome;
use turno_model::text;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::{self, Decoder};
use turno_sys::path_guard::{OutsideGuard, Question};

use crate::messages::{FromRunner, PairCall};

const CRASH_MESSAGE_LENGTH_MAX: usize = 2000;

/// The socket, which the runner's threads share.
pub struct BrokerLink(Mutex<FdChannel>);

impl BrokerLink {
    /// Takes the socket, and from now on has the broker log this process's panics.
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        let for_panics = socket.try_clone()?;
        std::panic::set_hook(Box::new(move |panic| {
            _ = frame::send(&for_panics, &crash_message(&panic.to_string()));
        }));
        let channel = FdChannel::new(socket, Decoder::default());
        Ok(Self(Mutex::new(channel)))
    }

    fn channel(&self) -> MutexGuard<'_, FdChannel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the next message, and returns it with its files.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut channel = self.channel();
        let message = channel.receive()?;
        Ok((message, channel.take_files()))
    }

    /// Sends a request and waits for its answer. No guest can go on without a broker, so a failure
    /// ends the process.
    fn call<T: DeserializeOwned>(&self, request: &FromRunner, files: &[BorrowedFd]) -> T {
        let mut channel = self.channel();
        let sent = channel.send(request, files);
        match sent.and_then(|()| channel.receive()) {
            Ok(answer) => answer,
            Err(_) => exit_at_once(1),
        }
    }

    /// Has the broker make a call whose two directories are on different mounts here.
    pub fn call_across_mounts(
        &self,
        call: PairCall,
        (old_parent, old_name): (&File, &str),
        (new_parent, new_name): (&File, &str),
    ) -> nix::Result<()> {
        let request = FromRunner::AcrossMounts(call, [old_name.into(), new_name.into()]);
        match self.call(&request, &[old_parent.as_fd(), new_parent.as_fd()]) {
            0 => Ok(()),
            errno => Err(Errno::from_raw(errno)),
        }
    }

    /// Returns the process ids of the user's runners on this machine.
    pub fn list_runners(&self) -> Vec<u32> {
        self.call(&FromRunner::ListRunners, &[])
    }

    /// Reports a guest's outcome.
    pub fn report(&self, outcome: Outcome) -> io::Result<()> {
        let is_last = false;
        self.channel()
            .send(&FromRunner::Done { outcome, is_last }, &[])
    }

    /// Reports the outcome of the last guest that this process can run, and ends the process.
    pub fn report_and_exit(&self, outcome: Outcome) -> ! {
        let is_last = true;
        let mut channel = self.channel();
        let sent = channel.send(&FromRunner::Done { outcome, is_last }, &[]);
        // A supervisor that saw the exit before the outcome would take it for the guest's. So this
        // waits until a supervisor kills the process, or the broker has passed the outcome on and
        // closed the socket.
        _ = channel.receive::<()>();
        exit_at_once(i32::from(sent.is_err()))
    }

    /// Has the broker log why this process ends, and ends it.
    pub fn crash(&self, cause: &str) -> ! {
        _ = self.channel().send(&crash_message(cause), &[]);
        exit_at_once(1)
    }
}

impl OutsideGuard for BrokerLink {
    fn ask(&self, question: Question, file: &File) -> bool {
        self.call(&FromRunner::Ask(question), &[file.as_fd()])
    }
}

fn crash_message(cause: &str) -> FromRunner {
    FromRunner::Crashed(text::shorten(cause, CRASH_MESSAGE_LENGTH_MAX).into_owned())
}

/// Ends the process without its exit handlers. Those of the MPI library may wait for other ranks,
/// and any might race with the guest's thread.
fn exit_at_once(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointer, and no code of this process runs after it.
    unsafe { libc::_exit(code) }
}
