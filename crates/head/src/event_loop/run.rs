//! The loop: apply a batch of events, schedule, commit, and answer.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::Instant;
use turno_model::audit::AuditEvent;
use turno_sched::Cluster;
use turno_store::BlobKind;

use super::commit::Committer;
use super::counters::JobCounters;
use super::handle::{Event, Handle};
use super::state::State;
use crate::blob_cache::BlobCache;

const BATCH_EVENTS_MAX: usize = 1024;

const SWEEP_PERIOD: Duration = Duration::from_secs(3600);

/// How long a deleted environment may linger in the database's log.
const SCRUB_DELAY: Duration = Duration::from_secs(2);

/// The longest sleep towards a date, since the wall clock can be set meanwhile.
const SLEEP_MAX: Duration = Duration::from_secs(60);

/// How often an idle queue is scheduled again, since age and usage change priorities.
const RECONSIDER_PERIOD: Duration = Duration::from_secs(30);

/// How long a backfill pass keeps events waiting.
const BACKFILL_SLICE: Duration = Duration::from_micros(700);

/// After a backfill pass, the loop rests for this many times the length of the pass.
const BACKFILL_REST_FACTOR: u32 = 20;

const BACKFILL_REST_MAX: Duration = Duration::from_secs(2);

/// The event loop, with its state and its timers.
pub struct EventLoop {
    handle: Handle,
    committer: Committer,
    counters: Arc<JobCounters>,
    state: State,
    sweep_at: Instant,
    scrub_at: Option<Instant>,
    reconsider_at: Instant,
    backfill_at: Instant,
    /// The time that the slices of the current backfill pass have taken.
    backfill_time: Duration,
}

impl EventLoop {
    /// Reads the state from the database.
    pub async fn load(
        handle: Handle,
        blobs: Arc<BlobCache>,
        counters: Arc<JobCounters>,
    ) -> turno_store::Result<Self> {
        let state = State::load(&handle.store, handle.desk(), &handle.zone).await?;
        handle.publish_configuration(&state);
        let now = Instant::now();
        Ok(Self {
            committer: Committer {
                handle: handle.clone(),
                blobs,
            },
            handle,
            counters,
            state,
            sweep_at: now,
            scrub_at: Some(now + SCRUB_DELAY),
            reconsider_at: now,
            backfill_at: now,
            backfill_time: Duration::ZERO,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.state.cluster
    }

    /// Adds an audit event to the first commit.
    pub fn record(&mut self, event: AuditEvent) {
        self.state.record(event);
    }

    /// Processes events until the task is aborted.
    pub async fn run(mut self, mut inbox: mpsc::Receiver<Event>) {
        let mut events = Vec::new();
        loop {
            _ = tokio::time::timeout_at(
                self.wake_at(),
                inbox.recv_many(&mut events, BATCH_EVENTS_MAX),
            )
            .await;
            if let Err(e) = self.process(std::mem::take(&mut events)).await {
                tracing::error!("cannot store changes, so they are refused: {e}");
                self.handle.store.use_reserve_if_disk_full();
                self.reload(&mut inbox).await;
            }

            if let Err(e) = self.tidy().await {
                tracing::warn!("cannot tidy the database: {e}");
            }
        }
    }

    /// Returns when the loop has work to do even if no event arrives.
    fn wake_at(&self) -> Instant {
        if self.state.governance.is_cancelling() {
            return Instant::now();
        }
        let mut wake_at = self.sweep_at.min(self.reconsider_at);
        if let Some(at) = self.state.cluster.next_wake() {
            let wait = Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default();
            wake_at = wake_at.min(Instant::now() + wait.min(SLEEP_MAX));
        }

        if self.state.cluster.wants_backfill() {
            wake_at = wake_at.min(self.backfill_at);
        }
        if let Some(scrub_at) = self.scrub_at {
            wake_at = wake_at.min(scrub_at);
        }
        wake_at
    }

    /// Runs the quick scheduling pass, and one slice of a backfill pass unless backfill is resting.
    fn schedule(&mut self, now: Timestamp) {
        let cluster = &mut self.state.cluster;
        if self.reconsider_at <= Instant::now() {
            self.reconsider_at = Instant::now() + RECONSIDER_PERIOD;
            cluster.request_pass();
        }
        cluster.dispatch(now);
        let began = Instant::now();
        if cluster.wants_backfill() && self.backfill_at <= began {
            let is_finished = cluster.backfill(now, || began.elapsed() >= BACKFILL_SLICE);
            self.backfill_time += began.elapsed();
            // Even between slices the task sleeps a moment, so that others get its thread.
            self.backfill_at = Instant::now();
            if is_finished {
                self.backfill_at += (std::mem::take(&mut self.backfill_time)
                    * BACKFILL_REST_FACTOR)
                    .min(BACKFILL_REST_MAX);
                self.state.planned.send_replace(());
            }
        }
    }

    /// Applies a batch of events, commits what changed, and only then answers them.
    async fn process(&mut self, events: Vec<Event>) -> turno_store::Result<()> {
        let keys: Vec<_> = events
            .iter()
            .filter_map(|event| event.idempotency_key)
            .collect();
        self.state.submissions_by_key = self.handle.store.submissions_by_key(&keys).await?;

        let now = Timestamp::now();
        let mut replies = Vec::with_capacity(events.len());
        for event in events {
            replies.push((event.apply)(&mut self.state, now));
        }
        self.state.continue_sanctions(now);
        self.schedule(now);

        let state = &mut self.state;
        let stranded = state.cluster.stranded_by_removed_reservations();
        state.tell_owners_of(&stranded);
        let changes = state.take_changes();
        let committed = self.committer.commit(&changes, state, now).await?;
        self.handle.store.check_leading().await?;

        if !changes.governance.cases.is_empty() {
            state.governance.forget_old_cases();
        }
        self.counters.count(&changes.effects);
        self.handle.publish(state.policy());
        if !changes.governance.memos.is_empty() || !changes.effects.reservations.is_empty() {
            self.handle.publish_configuration(state);
        }
        for (user, bytes) in committed.new_scripts {
            *state.script_bytes.entry(user).or_default() += bytes;
        }

        if committed.deleted_secrets {
            self.scrub_at.get_or_insert(Instant::now() + SCRUB_DELAY);
        }

        state.wake_watchers(&changes.effects);
        state.send_orders(changes.effects.commands);
        for reply in replies {
            reply();
        }
        Ok(())
    }

    /// Replaces the state with what the database holds, and refuses events until it can be read.
    ///
    /// Dropping the links makes each worker connect again and reconcile with what was stored.
    async fn reload(&mut self, inbox: &mut mpsc::Receiver<Event>) {
        const PAUSE: Duration = Duration::from_millis(500);
        self.state.links.clear();
        loop {
            tokio::time::sleep(PAUSE).await;
            match State::load(&self.handle.store, self.handle.desk(), &self.handle.zone).await {
                Ok(mut state) => {
                    state.newest_links = std::mem::take(&mut self.state.newest_links);
                    self.handle.publish_configuration(&state);
                    self.state = state;
                    return;
                }
                Err(e) => tracing::error!("cannot read the database: {e}"),
            }

            while inbox.try_recv().is_ok() {}
        }
    }

    /// Scrubs deleted secrets and sweeps the outbox and unused modules, when those are due.
    async fn tidy(&mut self) -> turno_store::Result<()> {
        let now = Instant::now();
        if self.scrub_at.take_if(|at| *at <= now).is_some() && !self.handle.store.scrub().await? {
            self.scrub_at = Some(now + SCRUB_DELAY);
        }

        if self.sweep_at <= now {
            self.sweep_at = now + SWEEP_PERIOD;
            self.handle.store.sweep_outbox(Timestamp::now()).await?;
            let uses = &self.state.blob_uses;
            self.handle
                .store
                .sweep_modules(Timestamp::now(), |digest| {
                    uses.has(BlobKind::Module, digest)
                })
                .await?;
        }
        Ok(())
    }
}
