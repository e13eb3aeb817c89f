//! Follows a run until it ends: either its single task, or the launchers on its nodes.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use turno_client::{AttachEvent, AttachInput, Client, StartedStep};
use turno_model::ids::JobId;
use turno_model::outcome::Outcome;
use turno_model::stream::{FRAME_BYTES_MAX, FromSrun, FromTasks, ToTasks};
use turno_slurm::job_options::CommandOptions;
use turno_sys::frame;
use turno_sys::frame::Decoder;

use super::coordinator::Coordinator;
use super::streams;
use super::streams::{Outputs, RawMode};
use super::x11::{Forwarder, LocalDisplay};
use crate::{print, session};

/// How long the other ranks get to end too, after one has ended without finalizing.
const FINALIZE_GRACE: Duration = Duration::from_secs(10);

/// Connects this process's streams and signals to a run.
pub struct Follower<'a> {
    /// The prefix of its messages.
    pub name: &'a str,
    pub client: &'a Client,
    pub job: JobId,
    pub outputs: &'a Outputs,
    pub reads_input: bool,
    /// Set once a node has answered.
    pub is_connected: &'a Cell<bool>,
    /// The display that the tasks' X11 connections lead to.
    pub display: Option<&'a Arc<LocalDisplay>>,
}

/// Forwards SIGUSR1 and SIGUSR2, which programs use to request a checkpoint, for example.
async fn forward_signals(
    nodes: &[mpsc::UnboundedSender<FromSrun>],
) -> std::io::Result<std::convert::Infallible> {
    let mut usr1 = signal(SignalKind::user_defined1())?;
    let mut usr2 = signal(SignalKind::user_defined2())?;
    loop {
        let number = tokio::select! {
            _ = usr1.recv() => libc::SIGUSR1,
            _ = usr2.recv() => libc::SIGUSR2,
        };
        for node in nodes {
            _ = node.send(FromSrun::Signal(number as u8));
        }
    }
}

impl Follower<'_> {
    fn open_input(&self) -> mpsc::Receiver<Bytes> {
        if self.reads_input {
            streams::read_input()
        } else {
            session::closed_input()
        }
    }

    /// Follows a job or a step that has one task and no launcher.
    pub async fn single_task(&self, step: Option<&StartedStep>) -> anyhow::Result<Option<Outcome>> {
        let (signal_sender, control) = mpsc::unbounded_channel();
        let input = AttachInput {
            input: self.open_input(),
            input_window: 1,
            control,
        };
        let on_event = async |event| match event {
            AttachEvent::Connected | AttachEvent::Granted(_) => self.is_connected.set(true),
            AttachEvent::Output(bytes) => self.outputs.write(0, false, bytes.0).await,
            AttachEvent::Error(bytes) => self.outputs.write(0, true, bytes.0).await,
        };
        let target = step.map(|step| (step, step.receipt.nodes.first().copied().unwrap_or(0)));

        let signal_senders = [signal_sender];
        tokio::select! {
            outcome = self.client.attach(self.job, target, input, on_event) => Ok(outcome?),
            failed = forward_signals(&signal_senders) => match failed? {},
        }
    }

    /// Follows the launcher on each of a step's nodes, and merges their outcomes. Returns `None` if
    /// any node ended without reporting one.
    pub async fn launchers(
        &self,
        step: &StartedStep,
        command: &CommandOptions,
    ) -> anyhow::Result<Option<Outcome>> {
        let has_terminal = command.pty;
        let node_count = step.receipt.nodes.len();
        let mut order_senders = Vec::new();
        let mut signal_senders = Vec::new();
        let mut inputs = Vec::new();
        for _ in 0..node_count {
            // The coordinator bounds what is queued: one piece of input, and one barrier.
            let (order_sender, input) = mpsc::channel(1 << 20);
            let (signal_sender, control) = mpsc::unbounded_channel();
            order_senders.push(order_sender);
            signal_senders.push(signal_sender);
            inputs.push(AttachInput {
                input,
                input_window: 1,
                control,
            });
        }
        let launchers = Launchers {
            follower: self,
            step,
            coordinator: RefCell::new(Coordinator::new(
                node_count,
                step.receipt.tasks,
                command.kill_on_bad_exit == Some(true),
            )),
            order_senders,
            changed: Notify::new(),
        };

        let raw_mode = if has_terminal { RawMode::enter() } else { None };
        let nodes = inputs
            .into_iter()
            .enumerate()
            .map(|(index, input)| launchers.follow_node(index, input));
        let outcomes = tokio::select! {
            outcomes = try_join_all(nodes) => outcomes?,
            failed = forward_signals(&signal_senders) => match failed? {},
            failed = launchers.feed(command) => match failed? {},
        };
        drop(raw_mode);

        let outcomes: Option<Vec<_>> = outcomes.into_iter().collect();
        Ok(outcomes.and_then(|all| all.into_iter().reduce(Outcome::merge)))
    }
}

/// The connections to a step's launchers, which do the I/O for its [`Coordinator`].
struct Launchers<'a> {
    follower: &'a Follower<'a>,
    step: &'a StartedStep,
    coordinator: RefCell<Coordinator>,
    order_senders: Vec<mpsc::Sender<Bytes>>,
    /// Notified whenever the coordinator's state may have changed.
    changed: Notify,
}

impl Launchers<'_> {
    /// Sends the coordinator's orders to every node, and prints its notes.
    fn dispatch(&self) {
        let mut coordinator = self.coordinator.borrow_mut();
        for order in coordinator.orders.drain(..) {
            let encoded = Bytes::from(frame::encode(&order));
            for sender in &self.order_senders {
                _ = sender.try_send(encoded.clone());
            }
        }
        for note in coordinator.notes.drain(..) {
            print::note(self.follower.name, &note);
        }
        self.changed.notify_one();
    }

    /// Follows the launcher on the step's node number `index` until it ends.
    async fn follow_node(
        &self,
        index: usize,
        input: AttachInput,
    ) -> anyhow::Result<Option<Outcome>> {
        let Follower {
            name,
            client,
            job,
            outputs,
            is_connected,
            display,
            ..
        } = *self.follower;
        let to_launcher = &self.order_senders[index];
        let mut x11 =
            display.map(|display| Forwarder::new(name, display.clone(), to_launcher.clone()));
        let mut decoder = Decoder::with_limit(FRAME_BYTES_MAX);
        let on_event = async |event| {
            match event {
                AttachEvent::Connected | AttachEvent::Granted(_) => is_connected.set(true),
                AttachEvent::Error(bytes) => {
                    for line in String::from_utf8_lossy(&bytes).lines() {
                        print::note(name, line);
                    }
                }
                AttachEvent::Output(bytes) => decoder.feed(&bytes),
            }
            while let Ok(Some(message)) = decoder.next_message() {
                match (message, &mut x11) {
                    (
                        FromTasks::Output {
                            rank,
                            is_error,
                            data,
                        },
                        _,
                    ) => outputs.write(rank, is_error, data.0).await,
                    (FromTasks::X11(id, message), Some(x11)) => x11.on_message(id, message).await,
                    (message, _) => {
                        self.coordinator.borrow_mut().on_message(index, message);
                        self.dispatch();
                    }
                }
            }
        };
        let target = Some((self.step, self.step.receipt.nodes[index]));
        let outcome = client.attach(job, target, input, on_event).await?;

        let must_stop = self
            .coordinator
            .borrow_mut()
            .on_node_end(index, outcome.as_ref());
        self.dispatch();
        if must_stop {
            client.stop_step(job, self.step.receipt.step).await?;
        }
        Ok(outcome)
    }

    /// Gives the coordinator its input, the terminal's size, and the ends of [`FINALIZE_GRACE`] and
    /// of `--wait`.
    async fn feed(&self, command: &CommandOptions) -> std::io::Result<Infallible> {
        let has_terminal = command.pty;
        let mut wait = command.wait_after_first_exit.filter(|wait| !wait.is_zero());
        let mut wait_end = None;
        let coordinator = &self.coordinator;
        let mut input = self.follower.open_input();
        let mut resized = signal(SignalKind::window_change())?;
        if has_terminal {
            self.queue_window_size();
        }
        self.dispatch();

        let mut deadline = None;
        loop {
            let wants_input = coordinator.borrow().wants_input();
            if coordinator.borrow().unfinalized_rank.is_none() {
                deadline = None;
            } else if deadline.is_none() {
                deadline = Some(Instant::now() + FINALIZE_GRACE);
            }
            let grace = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now));

            if let Some(wait) = wait.take_if(|_| coordinator.borrow().has_ended_task) {
                wait_end = Some(Instant::now() + wait);
            }
            let waited = tokio::time::sleep_until(wait_end.unwrap_or_else(Instant::now));

            tokio::select! {
                () = waited, if wait_end.is_some() => {
                    wait_end = None;
                    coordinator.borrow_mut().end_remaining_tasks();
                }
                () = grace, if deadline.is_some() => {
                    coordinator.borrow_mut().fail_unfinalized_rank();
                }
                () = self.changed.notified() => continue,
                Some(piece) = input.recv(), if wants_input => {
                    coordinator.borrow_mut().give_input(&piece);
                }
                _ = resized.recv(), if has_terminal => self.queue_window_size(),
            }
            self.dispatch();
        }
    }

    fn queue_window_size(&self) {
        let order = ToTasks::Resize(turno_sys::terminal::window_size());
        self.coordinator.borrow_mut().orders.push(order);
    }
}
