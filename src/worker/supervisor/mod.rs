//! The supervisor: a small process that owns one run at a time and outlives the worker.
//!
//! It has one thread, so that it can fork safely, and it waits in one place, so that nothing a job
//! does can keep it from the job's time limit.

mod guest;
mod native;
mod relay;
mod run;
mod tree;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub use self::native::reset_signals;
use self::run::{Host, Run};
use super::courier::Courier;
use super::journal::{Entry, Journal};
use super::messages::{Assignment, Finished, FromSupervisor, Status, ToSupervisor};
use crate::model::outcome::{Ending, Outcome};
use crate::os::frame::Decoder;

/// A result that the head has not confirmed by then is made safe from a power cut.
const SYNC_DELAY: Duration = Duration::from_secs(1);

/// Adds a visitor to those who wait for a run. Beyond a limit, the oldest is sent away.
pub fn seat<T>(visitors: &mut Vec<T>, visitor: T) {
    const VISITORS_MAX: usize = 128;
    if visitors.len() == VISITORS_MAX {
        visitors.remove(0);
    }
    visitors.push(visitor);
}

/// What a part of the supervisor waits for.
#[derive(Default)]
struct Waits<'a> {
    files: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

impl<'a> Waits<'a> {
    fn readable(&mut self, file: BorrowedFd<'a>) {
        self.files.push(PollFd::new(file, PollFlags::POLLIN));
    }

    fn writable(&mut self, file: BorrowedFd<'a>) {
        self.files.push(PollFd::new(file, PollFlags::POLLOUT));
    }

    fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    fn wait(mut self) {
        let left = self.deadline.map(|at| at.saturating_duration_since(Instant::now()) + Duration::from_millis(1));
        let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
        // Whatever ended the wait, every part looks at its own files next.
        _ = poll(&mut self.files, timeout);
    }
}

struct Supervisor {
    listener: UnixListener,
    worker: Option<Courier>,
    child_signals: SignalFd,
    journal: Journal,
    /// Results that the head has not confirmed, and whether each is in the journal.
    results: Vec<(Finished, bool)>,
    sync_at: Option<Instant>,
    host: Host,
    run: Option<Run>,
}

/// Standard input is the socket on which workers connect.
pub fn main(journal: &Path, script: &Path) -> anyhow::Result<()> {
    // Signals meant for the worker's terminal or service must not cost a job its result.
    SigSet::from_iter([Signal::SIGCHLD, Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]).thread_block()?;
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let mut supervisor = Supervisor {
        listener,
        worker: None,
        child_signals: SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
        journal: Journal::open(journal)?,
        results: Vec::new(),
        sync_at: None,
        host: Host::new(script.to_owned()),
        run: None,
    };
    loop {
        supervisor.advance();
        if supervisor.worker.is_none() && supervisor.run.is_none() && supervisor.secure_results() {
            return Ok(());
        }
        supervisor.wait();
    }
}

impl Supervisor {
    fn wait(&self) {
        let mut waits = Waits::default();
        waits.readable(self.child_signals.as_fd());
        waits.readable(self.worker.as_ref().map_or(self.listener.as_fd(), |worker| worker.socket.as_fd()));
        waits.until(self.sync_at);
        if let Some(run) = &self.run {
            run.waits(&self.host, &mut waits);
        }
        waits.wait();
    }

    fn advance(&mut self) {
        // Exits come first: a job that has ended by itself keeps its own outcome, whatever is ordered.
        if matches!(self.child_signals.read_signal(), Ok(Some(_))) {
            self.host.reap(self.run.as_mut());
        }
        self.hear_workers();
        if let Some(finished) = self.run.as_mut().and_then(|run| run.advance(&mut self.host)) {
            self.finish(finished);
        }
        if self.sync_at.is_some_and(|at| at <= Instant::now()) {
            self.secure_results();
        }
    }

    fn hear_workers(&mut self) {
        loop {
            let Some(worker) = &mut self.worker else {
                let Ok((socket, _)) = self.listener.accept() else { return };
                self.worker = Some(Courier::new(socket, Decoder::default()));
                let finished = self.results.iter().map(|(finished, _)| finished.clone()).collect();
                self.tell(&FromSupervisor::Status(Status { running: self.run.as_ref().map(|run| run.id), finished }));
                continue;
            };
            let is_about = |id| move |run: &&mut Run| run.id == id;
            match worker.try_receive() {
                Ok(None) => return,
                Err(_) => self.worker = None,
                Ok(Some(ToSupervisor::Start(assignment))) => self.start(*assignment),
                Ok(Some(ToSupervisor::Stop(id, why))) => {
                    self.run.iter_mut().filter(is_about(id)).for_each(|run| run.stop(why))
                }
                Ok(Some(ToSupervisor::Retime(id, timing))) => {
                    self.run.iter_mut().filter(is_about(id)).for_each(|run| run.retime(timing))
                }
                Ok(Some(ToSupervisor::Signal(id, signal))) => {
                    self.run.iter_mut().filter(is_about(id)).for_each(|run| run.signal(signal))
                }
                Ok(Some(ToSupervisor::Visit(id, visit))) => {
                    if let (Ok(socket), Some(run)) = (worker.take_file(), self.run.as_mut().filter(is_about(id))) {
                        run.receive_visit(visit, socket);
                    }
                }
                Ok(Some(ToSupervisor::Forget(id))) => {
                    self.results.retain(|(finished, _)| finished.run != id);
                    if self.results.is_empty() {
                        self.sync_at = None;
                    }
                }
            }
        }
    }

    /// A worker that has died is noticed by reading, which first gives all that it had sent.
    fn tell(&self, message: &FromSupervisor) {
        self.worker.iter().for_each(|worker| _ = worker.send(message, &[]));
    }

    fn start(&mut self, assignment: Assignment) {
        assert!(self.run.is_none(), "a busy supervisor was given a run");
        if self.results.is_empty() {
            self.journal.shorten();
        }
        let id = assignment.launch.run;
        let started = self.journal.append(&Entry::Started(id)).map_err(anyhow::Error::from);
        match started.and_then(|()| Run::start(assignment, &mut self.host)) {
            Ok(run) => self.run = Some(run),
            Err(e) => self.finish(Finished::now(
                id,
                Outcome::failed(Ending::NodeFailed, format!("the node cannot start the job: {e:#}")),
            )),
        }
    }

    fn finish(&mut self, finished: Finished) {
        let written = self.journal.append(&Entry::Finished(finished.clone())).is_ok();
        self.results.push((finished.clone(), written));
        self.sync_at.get_or_insert(Instant::now() + SYNC_DELAY);
        self.run = None;
        self.tell(&FromSupervisor::Finished(finished));
    }

    /// Says whether every result is on disk. If not, as on a full disk, this process is their only
    /// copy, so it stays and tries again.
    fn secure_results(&mut self) -> bool {
        // An entry for an earlier run would hide that the present one has started.
        if self.run.is_none() {
            for (finished, written) in self.results.iter_mut().filter(|(_, written)| !written) {
                *written = self.journal.append(&Entry::Finished(finished.clone())).is_ok();
            }
        }
        let secure = self.results.is_empty()
            || (self.results.iter().all(|(_, written)| *written) && self.journal.sync().is_ok());
        self.sync_at = (!secure).then(|| Instant::now() + SYNC_DELAY);
        secure
    }
}
