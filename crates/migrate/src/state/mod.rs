//! Stores a cluster's people, usage, reservations and history in turno's database.

pub mod ledger;
mod people;
mod reservations;
pub mod usage;

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::config::Config;
use turno_model::ids::JobId;
use turno_model::text::count;
use turno_store::{AuditBatch, Store, Transaction};

use self::ledger::Ledger;
use self::usage::Usage;
use crate::history::{self, Fetched, Loader, Progress};
use crate::{Commands, Conversion, Result, Site};

/// One run's import into a database that no head is using.
pub struct Import<'a> {
    pub store: &'a Store,
    pub site: &'a Site,
    pub commands: &'a Commands,
    /// The configuration that the head will have, including the admin's edits.
    pub config: &'a Config,
    /// The version of its policy, for the audit log.
    pub policy_version: &'a str,
    /// A directory with room for Slurm's records, until they are stored.
    pub spool_directory: &'a Path,
    /// The user who runs the migration.
    pub actor: &'a str,
    /// Jobs that ended before this are left out. By default it is what the previous run had.
    pub since: Option<Timestamp>,
    /// The lowest id for turno's next job.
    pub first_job_id: Option<JobId>,
}

/// What an import has done.
#[derive(Debug, Default)]
pub struct Summary {
    pub users_added: u64,
    /// The names of the reservations that came from Slurm.
    pub reservations: Vec<String>,
    pub jobs_added: u64,
    /// How many jobs have not ended in Slurm's accounting yet.
    pub jobs_unfinished: u64,
    pub next_job_id: JobId,
}

/// Refuses a database into which another Slurm cluster has been imported, or this one with files
/// that are not in `directory`.
pub async fn check_cluster(store: &Store, site: &Site, directory: &Path) -> Result<()> {
    let ledger = Ledger::load(store, &site.name()).await?;
    if !ledger.members.is_empty() && !directory.join(crate::CONFIG_FILE).exists() {
        return Err(crate::Error::OtherDirectory(directory.to_owned()));
    }
    Ok(())
}

impl Import<'_> {
    /// Imports what is new since the previous run. It may be interrupted at any point: each
    /// transaction also records what it has stored, and the next run goes on from there.
    ///
    /// This blocks its thread while Slurm's commands run.
    pub async fn run(
        &self,
        conversion: &mut Conversion,
        progress: &dyn Fn(Progress),
    ) -> Result<Summary> {
        let ledger = Ledger::load(self.store, &self.site.name()).await?;
        let fetched = history::fetch(self, ledger.history, progress)?;
        self.store_all(ledger, fetched, conversion, progress).await
    }

    /// Does the part of [`Self::run`] that needs no Slurm.
    pub(crate) async fn store_all(
        &self,
        mut ledger: Ledger,
        fetched: Fetched,
        conversion: &mut Conversion,
        progress: &dyn Fn(Progress),
    ) -> Result<Summary> {
        let zone = self.zone().await?;
        self.store.index_history(&zone).await?;

        let half_life_s = self.config.scheduling.half_life_s;
        let mut usage = Usage::load(self.store, half_life_s, &zone).await?;
        if let Some(accounting) = &self.site.accounting
            && let Some(measured) = &accounting.usage
        {
            usage.replace_imported(measured, self.site.read_at);
        }
        let highest_id = self.highest_id(fetched.highest_id());
        ledger.reserve_ids(self.store.last_job_id().await?, highest_id);
        let mut summary = self
            .store_all_but_jobs(conversion, &mut ledger, &mut usage, &zone)
            .await?;

        let loader = Loader::new(self, &ledger, usage, zone).await?;
        let loaded = loader
            .load(fetched, &mut conversion.notes, progress)
            .await?;
        summary.jobs_added = loaded.jobs_added;
        summary.jobs_unfinished = loaded.jobs_unfinished;
        summary.next_job_id = JobId(self.store.last_job_id().await?.0 + 1);
        ledger.history = loaded.coverage.or(ledger.history);

        let detail = format!(
            "ended, with {} added; the next job is {}",
            count(summary.jobs_added, "job"),
            summary.next_job_id
        );
        let transaction = self.store.begin().await?;
        self.commit(transaction, &ledger, vec![self.event(&detail)])
            .await?;
        Ok(summary)
    }

    /// Returns the zone by which the head will split the sums of history. A head that finds another
    /// one sums everything again.
    async fn zone(&self) -> Result<TimeZone> {
        let stored = self.store.zone_of_history().await?;
        let stored = stored.and_then(|name| TimeZone::get(&name).ok());
        let zone = self.config.time_zone.clone().or(stored);
        Ok(zone.unwrap_or_else(TimeZone::system))
    }

    /// Returns the id above which turno must continue.
    fn highest_id(&self, in_history: i64) -> JobId {
        let mut highest = in_history.max(self.first_job_id.map_or(0, |first| first.0 - 1));
        if let Some(controller) = &self.site.controller {
            highest = highest.max(controller.next_job_id - 1);
        }
        JobId(highest)
    }

    async fn store_all_but_jobs(
        &self,
        conversion: &mut Conversion,
        ledger: &mut Ledger,
        usage: &mut Usage,
        zone: &TimeZone,
    ) -> Result<Summary> {
        let people = people::Changes::find(self.store, conversion, ledger).await?;
        let reservations = reservations::Changes::find(self.store, conversion, ledger).await?;
        let summary = Summary {
            users_added: people.added_count(),
            reservations: ledger.reservations.keys().cloned().collect(),
            ..Summary::default()
        };

        let mut events = vec![self.event("began")];
        let mut transaction = self.store.begin().await?;
        events.extend(people.save(&mut transaction, self.actor, zone).await?);
        events.extend(reservations.save(&mut transaction, self.actor).await?);
        usage.save(&mut transaction).await?;
        transaction.reserve_job_ids(ledger.id_ceiling).await?;
        self.commit(transaction, ledger, events).await?;
        Ok(summary)
    }

    fn event(&self, what_happened: &str) -> AuditEvent {
        let cluster = self.site.name();
        let detail = format!("the import of the Slurm cluster {cluster} {what_happened}");
        AuditEvent::new(AuditKind::Migrated, self.actor, detail)
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        ledger: &Ledger,
        events: Vec<AuditEvent>,
    ) -> Result<()> {
        ledger.save(&mut transaction).await?;
        let batch = AuditBatch {
            events: &events,
            policy: self.policy_version,
            now: Timestamp::now(),
        };
        transaction.record(batch).await?;
        Ok(transaction.commit().await?)
    }
}
