//! Remembers which of Slurm's jobs are stored, and chooses the id that each has in turno.
//!
//! A job keeps its id unless that is taken: by a job that ran in turno, or by another of Slurm's,
//! whose ids can wrap around or be reset. It then gets a new one above all others. These records
//! outlive pruning, so a pruned job is not imported again.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use turno_model::ids::JobId;
use turno_store::{Store, Table, Transaction};

use super::record::Run;
use crate::Result;
use crate::state::ledger::Ledger;

/// How many of Slurm's ids one stored record covers.
const BLOCK_IDS: i64 = 1024;

/// What has been imported under one of Slurm's ids. It is stored as JSON, without names because
/// there is one for every job.
#[derive(Default, Serialize, Deserialize)]
struct Uses(Vec<StoredJob>, Vec<StoredArray>);

/// The submission and end of a job's last run, in seconds, and its id in turno.
#[derive(Serialize, Deserialize)]
struct StoredJob(i64, i64, JobId);

/// An array's owner, its submission in seconds, and its id in turno.
#[derive(Serialize, Deserialize)]
struct StoredArray(u32, i64, JobId);

impl Uses {
    fn has_job(&self, id: JobId) -> bool {
        self.0.iter().any(|StoredJob(_, _, own)| *own == id)
    }

    fn has_array(&self, id: JobId) -> bool {
        self.1.iter().any(|StoredArray(_, _, own)| *own == id)
    }
}

pub struct Ids<'a> {
    store: &'a Store,
    ledger: &'a Ledger,
    /// The blocks that were read since the last save.
    blocks: BTreeMap<i64, BTreeMap<i64, Uses>>,
    changed_blocks: BTreeSet<i64>,
    last_id: JobId,
}

fn memo_name(block: i64) -> String {
    format!("slurm jobs {block}")
}

impl<'a> Ids<'a> {
    pub async fn new(store: &'a Store, ledger: &'a Ledger) -> Result<Self> {
        Ok(Self {
            store,
            ledger,
            blocks: BTreeMap::new(),
            changed_blocks: BTreeSet::new(),
            last_id: store.last_job_id().await?,
        })
    }

    async fn uses(&mut self, slurm_id: i64) -> Result<&mut Uses> {
        let number = slurm_id / BLOCK_IDS;
        let block = match self.blocks.entry(number) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let stored = self.store.record(Table::Memos, &memo_name(number)).await?;
                entry.insert(stored.unwrap_or_default())
            }
        };
        Ok(block.entry(slurm_id).or_default())
    }

    /// Returns how many of a job's first runs an earlier import has stored.
    pub async fn stored_runs(&mut self, slurm_id: i64, runs: &[Run<'_>]) -> Result<usize> {
        let Uses(jobs, _) = self.uses(slurm_id).await?;
        let is_stored = |run: &Run| {
            let times = (run.submitted.as_second(), run.ended.as_second());
            jobs.iter().any(|job| (job.0, job.1) == times)
        };
        Ok(runs.iter().rposition(is_stored).map_or(0, |last| last + 1))
    }

    async fn choose(&mut self, slurm_id: i64) -> Result<JobId> {
        self.changed_blocks.insert(slurm_id / BLOCK_IDS);
        let id = JobId(slurm_id);
        let is_for_slurm = self.ledger.is_for_slurm(id);
        let uses = self.uses(slurm_id).await?;
        if is_for_slurm && !uses.has_job(id) && !uses.has_array(id) {
            return Ok(id);
        }
        self.last_id.0 += 1;
        Ok(self.last_id)
    }

    /// Returns the id of the array to which a task's first run belongs.
    pub async fn of_array(&mut self, slurm_id: i64, first_run: &Run<'_>) -> Result<JobId> {
        let key = (first_run.uid, first_run.submitted.as_second());
        let Uses(_, arrays) = self.uses(slurm_id).await?;
        if let Some(known) = arrays.iter().find(|array| (array.0, array.1) == key) {
            return Ok(known.2);
        }
        let id = self.choose(slurm_id).await?;
        let Uses(_, arrays) = self.uses(slurm_id).await?;
        arrays.push(StoredArray(key.0, key.1, id));
        Ok(id)
    }

    /// Records a job as stored, and returns its id. `array_id` is given for the one task that has
    /// its array's number.
    pub async fn add_job(
        &mut self,
        slurm_id: i64,
        last_run: &Run<'_>,
        array_id: Option<JobId>,
    ) -> Result<JobId> {
        let uses = self.uses(slurm_id).await?;
        let id = match array_id.filter(|id| !uses.has_job(*id)) {
            Some(id) => id,
            None => self.choose(slurm_id).await?,
        };
        self.changed_blocks.insert(slurm_id / BLOCK_IDS);
        let Uses(jobs, _) = self.uses(slurm_id).await?;
        let submitted_s = last_run.submitted.as_second();
        jobs.push(StoredJob(submitted_s, last_run.ended.as_second(), id));
        Ok(id)
    }

    /// Stores the changes, and frees the memory of all blocks.
    pub async fn save(&mut self, transaction: &mut Transaction) -> Result<()> {
        let blocks = std::mem::take(&mut self.blocks);
        for number in std::mem::take(&mut self.changed_blocks) {
            transaction
                .save_record(Table::Memos, &memo_name(number), blocks.get(&number))
                .await?;
        }
        Ok(transaction.reserve_job_ids(self.last_id).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_json::<BTreeMap<i64, Uses>>(recorded, "slurm-jobs");
    }
}
