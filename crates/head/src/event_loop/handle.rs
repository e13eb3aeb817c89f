//! The handle through which services reach the event loop, the store and the policy in force.

use std::sync::{Arc, PoisonError, RwLock};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::sync::{mpsc, oneshot, watch};
use turno_desk::tickets::DeskContext;
use turno_model::announcement::Announcements;
use turno_model::audit::AuditEvent;
use turno_model::config::Config;
use turno_model::ids::Digest;
use turno_model::problem::Problem;
use turno_policy::PolicySnapshot;
use turno_policy::scanner::Scanner;
use turno_slurm::time::Clock;
use turno_store::Store;

use super::state::State;

/// Senders wait once this many events are queued, which slows a flood to the pace of the disk.
const INBOX_EVENTS_MAX: usize = 4096;

/// Delivers an event's answer. It is called after the commit.
type Reply = Box<dyn FnOnce() + Send>;

type Apply = Box<dyn FnOnce(&mut State, Timestamp) -> Reply + Send>;

/// A function that the event loop runs on its state.
pub struct Event {
    /// Looked up before the event is applied, into [`State::submissions_by_key`].
    pub idempotency_key: Option<Digest>,
    pub(super) apply: Apply,
}

impl Event {
    pub fn new(apply: impl FnOnce(&mut State, Timestamp) -> Reply + Send + 'static) -> Self {
        Self {
            idempotency_key: None,
            apply: Box::new(apply),
        }
    }

    pub fn without_answer(apply: impl FnOnce(&mut State, Timestamp) + Send + 'static) -> Self {
        Self::new(|state, now| {
            apply(state, now);
            Box::new(|| ())
        })
    }
}

/// The policy as it was last committed, for decisions that are made outside the event loop.
#[derive(Clone)]
pub struct PublishedPolicy {
    pub snapshot: Arc<PolicySnapshot>,
    /// Finds the policy's signatures.
    pub scanner: Arc<Scanner>,
}

/// A cheaply cloned handle to the event loop, the store and the policy in force.
#[derive(Clone)]
pub struct Handle {
    pub store: Store,
    pub zone: TimeZone,
    inbox: mpsc::Sender<Event>,
    published: Arc<RwLock<PublishedPolicy>>,
    desk: watch::Sender<Arc<DeskContext>>,
    announcements: watch::Sender<Arc<Announcements>>,
}

impl Handle {
    /// Returns a handle, and the inbox from which the event loop must read.
    pub fn new(
        desk: Arc<DeskContext>,
        store: Store,
        zone: TimeZone,
    ) -> (Self, mpsc::Receiver<Event>) {
        let (inbox, events) = mpsc::channel(INBOX_EVENTS_MAX);
        let published = Arc::new(RwLock::new(PublishedPolicy {
            snapshot: Arc::default(),
            scanner: Arc::new(Scanner::new(&[])),
        }));
        (
            Self {
                desk: watch::Sender::new(desk),
                announcements: watch::Sender::default(),
                store,
                zone,
                inbox,
                published,
            },
            events,
        )
    }

    /// Runs `apply` in the event loop. The answer comes only once everything that it changed, or
    /// saw changed, is in the database.
    pub async fn ask<T: Send + 'static>(
        &self,
        apply: impl FnOnce(&mut State, Timestamp) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        self.send(Event::new(move |state, now| {
            let value = apply(state, now);
            Box::new(move || _ = reply.send(value))
        }))
        .await;
        answer.await.map_err(|_| Problem::database_unavailable())
    }

    /// Queues an event without waiting for it to be applied.
    pub async fn send(&self, event: Event) {
        // If the loop has stopped, the event is dropped, and with it the reply that its sender
        // waits for.
        _ = self.inbox.send(event).await;
    }

    /// Returns the configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.desk.borrow().config.clone()
    }

    /// Returns the configuration in force, with the mail composer that is made from it.
    pub fn desk(&self) -> Arc<DeskContext> {
        self.desk.borrow().clone()
    }

    /// Returns a channel that changes whenever the configuration has been read again.
    pub fn reconfigurations(&self) -> watch::Receiver<Arc<DeskContext>> {
        self.desk.subscribe()
    }

    /// Returns all stored announcements and all maintenance, as they were last committed.
    pub fn announcements(&self) -> Arc<Announcements> {
        self.announcements.borrow().clone()
    }

    /// Makes a committed configuration and the announcements visible to the services.
    pub(super) fn publish_configuration(&self, state: &State) {
        self.announcements
            .send_replace(Arc::new(state.announcements()));
        if !Arc::ptr_eq(&self.desk(), &state.desk) {
            self.desk.send_replace(state.desk.clone());
        }
    }

    /// Returns the present time, with the cluster's time zone.
    pub fn clock(&self) -> Clock {
        Clock {
            now: Timestamp::now(),
            zone: self.zone.clone(),
            format: None,
        }
    }

    /// Stores an audit event that goes with no other change.
    pub async fn record(&self, event: AuditEvent) -> Result<(), Problem> {
        self.ask(move |state, _| state.record(event)).await
    }

    /// Returns the policy in force, with its scanner.
    pub fn published(&self) -> PublishedPolicy {
        self.published
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Returns the policy in force, with its people and accounts.
    pub fn policy(&self) -> Arc<PolicySnapshot> {
        self.published().snapshot
    }

    /// Makes a committed policy visible to the services.
    pub(super) fn publish(&self, snapshot: &Arc<PolicySnapshot>) {
        let before = self.published();
        let scanner = if Arc::ptr_eq(&before.snapshot.policy, &snapshot.policy) {
            before.scanner
        } else {
            Arc::new(Scanner::new(&snapshot.policy.signatures.signatures))
        };
        let mut published = self
            .published
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        *published = PublishedPolicy {
            snapshot: snapshot.clone(),
            scanner,
        };
    }
}
