//! Queues what the head must learn: the hello, changes of health, and the results of runs.

use jiff::Timestamp;
use tokio::time::Instant;
use turno_model::health::Health;
use turno_model::link::{NodeFault, ToHead};
use turno_model::text;
use turno_sys::accounts;

use super::Node;
use crate::pool::spool::SupervisorId;
use crate::supervisor::messages::Finished;

impl Node {
    /// Begins a new link with all that the head may have missed.
    pub fn queue_hello(&mut self) {
        self.drop_messages();
        self.linked_since = Some(Instant::now());
        self.update_health();

        let incarnation = self.pool.spool.incarnation.clone();
        let (mut hello, reports) = self.runs.hello(incarnation, Timestamp::now());
        hello.only_user = (!accounts::is_root()).then(accounts::own_uid);
        hello.health = Some(self.health.clone());
        self.messages.push(ToHead::Hello(hello));
        self.messages
            .extend(reports.into_iter().map(ToHead::Report));
        self.messages.extend(self.images.unanswered_pins());
    }

    /// Takes the messages that are to be sent now.
    ///
    /// A change of health goes before any result, since the head will give out that run's resources
    /// again.
    pub fn take_messages(&mut self) -> impl Iterator<Item = ToHead> {
        // While more runs wait here than have ended, a result would only cost the head a commit.
        let can_wait = self.messages.is_empty() && self.results.len() < self.throttle.waiting();
        let due = if can_wait { 0 } else { self.results.len() };

        let health = self.update_health().map(ToHead::Health);
        let results = self.results.drain(..due).map(|(mut report, queued_at)| {
            report.ended_ms_ago += queued_at.elapsed().as_millis() as u64;
            ToHead::Report(report)
        });
        health
            .into_iter()
            .chain(self.messages.drain(..))
            .chain(results)
    }

    /// Discards the queued messages. Call it while there is no link.
    pub fn drop_messages(&mut self) {
        self.linked_since = None;
        self.messages.clear();
        self.results.clear();
    }

    /// Updates the node's health, and returns it if it has changed.
    fn update_health(&mut self) -> Option<Health> {
        if !std::mem::take(&mut self.machine.health_changed) {
            return None;
        }
        let user_faults = self.lookups.faults().chain(self.hung_directories.faults());
        let health = Health {
            user_faults: user_faults.collect(),
            unresponsive_jobs: self.pool.unresponsive_jobs(),
            ..self.machine.health()
        };
        if health == self.health {
            return None;
        }

        log_health_changes(&self.options.name, &self.health, &health);
        self.health = health.clone();
        Some(health)
    }

    /// Frees what a finished run held, and queues its result.
    pub(super) fn finish(&mut self, mut finished: Finished, supervisor: Option<SupervisorId>) {
        let run = finished.run;
        if let Some(id) = &supervisor {
            self.pool.finished(id, &finished);
        }
        if let Some(task) = finished.stalled_task.take()
            && let Some(owner) = self.machine.owner_of(run)
        {
            self.hung_directories.probe(owner, *task);
            self.machine.health_changed = true;
        }
        self.machine.health_changed |= self.hung_directories.run_ended(run);
        self.throttle.remove(run);
        self.images.release(run);
        self.machine.release(run);
        self.job_sockets.close(run);

        if finished.node_fault != NodeFault::default() {
            let drain = finished.node_fault.drain.as_deref();
            let cause = drain.or(finished.outcome.cause.as_deref()).unwrap_or("");
            let name = &self.options.name;
            let cause = text::printable(cause);
            tracing::error!(job = %run.job, "{name}: job {}: {cause}", run.job);
            self.machine.refresh();
        }

        let report = self.runs.finish(finished, supervisor, Timestamp::now());
        self.results.push((report, Instant::now()));
    }
}

fn log_health_changes(name: &str, before: &Health, now: &Health) {
    if now.confinement != before.confinement {
        if let Some(version) = now.confinement.cgroup_version {
            tracing::info!("{name}: jobs are confined with cgroup v{version}");
        }
        for limit in &now.confinement.unenforced {
            tracing::info!("{name}: cannot enforce {limit}");
        }
    }
    log_availability(name, before.fault.as_deref(), now.fault.as_deref());

    let old_warnings = before.warnings();
    for warning in now.warnings() {
        if !old_warnings.contains(&warning) {
            tracing::warn!("{name}: {}", text::printable(&warning));
        }
    }

    for (position, gpu) in now.gpus.iter().enumerate() {
        let was_out = before.gpus.get(position).and_then(|gpu| gpu.out.as_deref());
        let subject = format!("GPU {position} of {name}");
        log_availability(&subject, was_out, gpu.out.as_deref());
    }
}

/// Logs a change in the cause for which a node or a GPU takes no jobs.
fn log_availability(subject: &str, before: Option<&str>, now: Option<&str>) {
    if before == now {
        return;
    }
    match now {
        Some(cause) => tracing::warn!("{subject} takes no jobs: {}", text::printable(cause)),
        None => tracing::info!("{subject} takes jobs again"),
    }
}
