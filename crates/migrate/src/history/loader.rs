//! Stores the spooled jobs, a batch in each transaction.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::tz::TimeZone;
use turno_model::array::{Array, Indices};
use turno_model::ids::{Attempt, JobId, RunId, StepId};
use turno_model::job::Job;
use turno_model::outcome::Ending;
use turno_model::spec::Spec;
use turno_model::step::StepRecord;
use turno_store::NewSubmission;

use super::findings::Findings;
use super::ids::Ids;
use super::record::Run;
use super::spool::Spool;
use super::{Fetched, Progress, job};
use crate::state::ledger::{Coverage, Ledger};
use crate::state::usage::Usage;
use crate::{Import, Notes, Result};

/// How much of the spool one transaction stores. That is some thousands of jobs.
const BATCH_BYTES: usize = 1 << 20;

/// What a [`Loader`] has done.
#[derive(Default)]
pub struct Loaded {
    pub jobs_added: u64,
    pub jobs_unfinished: u64,
    /// The period that is now complete, if there was any history to read.
    pub coverage: Option<Coverage>,
}

/// The jobs for the next transaction.
#[derive(Default)]
struct Batch {
    jobs: Vec<Job>,
    steps: Vec<(RunId, StepRecord)>,
    arrays: HashMap<JobId, BatchArray>,
    bytes: usize,
}

/// An array that has tasks in a batch.
struct BatchArray {
    spec: Arc<Spec>,
    is_stored: bool,
    /// The indices of all its tasks so far, in any order.
    indices: Vec<u32>,
}

pub struct Loader<'a> {
    import: &'a Import<'a>,
    zone: TimeZone,
    known: job::Known<'a>,
    ids: Ids<'a>,
    usage: Usage,
    batch: Batch,
    live_jobs: HashSet<i64>,
    /// The jobs that have ended in slurmctld, and whose end has not been read from accounting.
    awaited_jobs: HashSet<i64>,
    findings: Findings,
    loaded: Loaded,
}

impl<'a> Loader<'a> {
    pub async fn new(
        import: &'a Import<'a>,
        ledger: &'a Ledger,
        usage: Usage,
        zone: TimeZone,
    ) -> Result<Self> {
        Ok(Self {
            import,
            zone,
            known: job::Known::of(import.config),
            ids: Ids::new(import.store, ledger).await?,
            usage,
            batch: Batch::default(),
            live_jobs: HashSet::new(),
            awaited_jobs: HashSet::new(),
            findings: Findings::default(),
            loaded: Loaded::default(),
        })
    }

    pub async fn load(
        mut self,
        fetched: Fetched,
        notes: &mut Notes,
        progress: &dyn Fn(Progress),
    ) -> Result<Loaded> {
        self.live_jobs = fetched.live_jobs;
        if let Some((mut spool, coverage)) = fetched.history {
            if let Some(controller) = &self.import.site.controller {
                self.awaited_jobs.clone_from(&controller.recent_jobs);
            }
            self.loaded.coverage = Some(coverage);
            self.load_spool(&mut spool, progress).await?;
            self.findings.report(self.import, notes);
        }
        self.loaded.jobs_unfinished = self.live_jobs.union(&self.awaited_jobs).count() as u64;
        Ok(self.loaded)
    }

    async fn load_spool(&mut self, spool: &mut Spool, progress: &dyn Fn(Progress)) -> Result<()> {
        let total = spool.count();
        let mut done = 0;
        for ids in spool.id_ranges() {
            for entries in spool.entries(&ids)?.chunk_by(|one, next| one.id == next.id) {
                let records = entries.iter().map(|entry| spool.record(*entry));
                let records = records.collect::<Result<Vec<_>>>()?;
                self.add_records(entries[0].id, &records).await?;

                done += entries.len() as u64;
                self.batch.bytes += records.iter().map(Vec::len).sum::<usize>();
                if self.batch.bytes >= BATCH_BYTES {
                    self.commit().await?;
                    progress(Progress::Storing { done, total });
                }
            }
        }
        self.commit().await
    }

    /// Adds all runs that have one id in Slurm. They are of one job, unless the id was used again.
    async fn add_records(&mut self, slurm_id: i64, records: &[Vec<u8>]) -> Result<()> {
        let mut runs = Vec::new();
        for record in records {
            match Run::parse(record) {
                Ok(run) => runs.push(run),
                Err(field) => self.findings.add_unreadable(slurm_id, &field),
            }
        }
        runs.sort_by_key(|run| (run.submitted, run.ended));
        let mut jobs: Vec<_> = runs
            .chunk_by(|earlier, run| run.continues(earlier))
            .collect();

        if let Some(unfinished) = jobs.pop_if(|runs| self.will_run_again(slurm_id, runs)) {
            self.live_jobs.insert(slurm_id);
            // The next import must read these runs again.
            if let Some(coverage) = &mut self.loaded.coverage {
                coverage.until_s = coverage.until_s.min(unfinished[0].ended.as_second());
            }
        }
        self.awaited_jobs.remove(&slurm_id);

        // The newest job keeps the id, since that is the one that people look for.
        for runs in jobs.into_iter().rev() {
            let stored = self.ids.stored_runs(slurm_id, runs).await?;
            if stored < runs.len() {
                self.add_job(slurm_id, &runs[stored..]).await?;
            }
        }
        Ok(())
    }

    /// Returns whether a job's last run is still to come, or to be accounted.
    fn will_run_again(&self, slurm_id: i64, runs: &[Run]) -> bool {
        let last = &runs[runs.len() - 1];
        if self.live_jobs.contains(&slurm_id) {
            return last.may_be_requeued();
        }
        // Without slurmctld, nothing shows a requeued job that is held.
        let may_exist =
            self.import.site.controller.is_none() || self.awaited_jobs.contains(&slurm_id);
        may_exist && last.outcome.ending == Ending::Requeued
    }

    async fn add_job(&mut self, slurm_id: i64, runs: &[Run<'_>]) -> Result<()> {
        let first = &runs[0];
        let last = &runs[runs.len() - 1];
        let mut spec = job::spec(first, last);
        let (mut status, steps) = job::status(runs, &self.known);

        let (id, spec) = if let Some((slurm_array_id, tasks)) = last.array_tasks() {
            spec.id = self.ids.of_array(slurm_array_id, first).await?;
            let own_id = (slurm_id == slurm_array_id).then_some(spec.id);
            let id = self.ids.add_job(slurm_id, last, own_id).await?;
            let spec = self.spec_of_task(spec, slurm_array_id, &tasks).await?;
            status.tasks = Some(tasks);
            (id, spec)
        } else {
            spec.id = self.ids.add_job(slurm_id, last, None).await?;
            mention_slurm_id(&mut spec, slurm_id);
            (spec.id, Arc::new(spec))
        };

        for (attempt, steps) in (0..).map(Attempt).zip(steps) {
            for record in steps {
                let step = StepId::Numbered(record.number);
                let run = RunId {
                    job: id,
                    attempt,
                    step,
                };
                self.batch.steps.push((run, record));
            }
        }
        let job = Job { id, spec, status };
        self.findings.add_job(slurm_id, last, &job);
        self.usage.add_job(&job);
        self.batch.jobs.push(job);
        self.loaded.jobs_added += 1;
        Ok(())
    }

    /// Adds tasks to their array. Returns the array's spec, or a revision if their own differs.
    async fn spec_of_task(
        &mut self,
        mut own: Spec,
        slurm_array_id: i64,
        tasks: &Indices,
    ) -> Result<Arc<Spec>> {
        mention_slurm_id(&mut own, slurm_array_id);
        let array = match self.batch.arrays.entry(own.id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let stored = self.import.store.submission(own.id).await?;
                let is_stored = stored.is_some();
                let spec = stored.unwrap_or_else(|| with_indices(&own, tasks.clone()));
                let indices = spec.array.iter().flat_map(|array| array.indices.iter());
                entry.insert(BatchArray {
                    indices: indices.collect(),
                    spec: Arc::new(spec),
                    is_stored,
                })
            }
        };
        array.indices.extend(tasks.iter());

        if is_alike(&own, &array.spec) {
            return Ok(array.spec.clone());
        }
        own.updated = true;
        Ok(Arc::new(with_indices(&own, tasks.clone())))
    }

    async fn commit(&mut self) -> Result<()> {
        let Batch {
            jobs,
            steps,
            arrays,
            ..
        } = std::mem::take(&mut self.batch);
        let mut transaction = self.import.store.begin().await?;

        let mut new_arrays = Vec::new();
        for mut array in arrays.into_values() {
            array.indices.sort_unstable();
            array.indices.dedup();
            let spec = with_indices(&array.spec, Indices::from_sorted(&array.indices));
            if array.is_stored {
                transaction.replace_submission(&spec).await?;
            } else {
                new_arrays.push(spec);
            }
        }
        let single = jobs.iter().filter(|job| job.spec.array.is_none());
        let submissions: Vec<_> = single
            .map(|job| &*job.spec)
            .chain(&new_arrays)
            .map(|spec| NewSubmission {
                spec,
                idempotency: None,
            })
            .collect();

        transaction.add_submissions(&submissions).await?;
        transaction.save_jobs(&Vec::from_iter(&jobs)).await?;
        transaction.add_steps(&steps).await?;
        transaction.index_jobs(&jobs, &self.zone).await?;
        self.ids.save(&mut transaction).await?;
        self.usage.save(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}

fn with_indices(spec: &Spec, indices: Indices) -> Spec {
    let array = Array {
        indices,
        running_max: None,
    };
    Spec {
        array: Some(array),
        ..spec.clone()
    }
}

/// Returns whether a task can share its array's spec. Its partition and time limit may differ,
/// since its allocation has those.
fn is_alike(task: &Spec, array: &Spec) -> bool {
    let labels = |spec: &'_ Spec| {
        let labels = [&spec.account, &spec.qos, &spec.reservation, &spec.comment];
        (spec.name.clone(), labels.map(Option::clone))
    };
    let size = |spec: &Spec| (spec.request.tasks, spec.request.nodes, spec.request.memory);
    labels(task) == labels(array)
        && size(task) == size(array)
        && task.request.gpus == array.request.gpus
        && task.task.program == array.task.program
}

/// Adds Slurm's id to the comment of a job that has another in turno.
fn mention_slurm_id(spec: &mut Spec, slurm_id: i64) {
    if spec.id.0 == slurm_id {
        return;
    }
    spec.comment = Some(match &spec.comment {
        Some(comment) => format!("Slurm job {slurm_id}: {comment}"),
        None => format!("Slurm job {slurm_id}"),
    });
}
