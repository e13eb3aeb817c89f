//! The record of what earlier runs have brought over, apart from single jobs and usage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use turno_model::ids::JobId;
use turno_model::reservation::Reservation;
use turno_store::{Store, Table, Transaction};

use crate::convert::Member;
use crate::{Error, Result};

const MEMO: &str = "slurm import";

/// It is stored as JSON: give a new field a default, and never change or remove a name.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    cluster: String,
    /// The highest id that is set aside for Slurm's jobs.
    pub id_ceiling: JobId,
    /// The first and last of each range of ids that turno has given out itself.
    own_ids: Vec<(JobId, JobId)>,
    pub history: Option<Coverage>,
    /// What Slurm last said about each user.
    pub members: BTreeMap<String, Member>,
    /// Each imported reservation, as Slurm last had it.
    pub reservations: BTreeMap<String, Reservation>,
}

/// The period in which every job that ended has been imported, in seconds since 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub from_s: i64,
    pub until_s: i64,
}

impl Ledger {
    /// Fails if the database holds another cluster, whose job ids would be mistaken for this one's.
    pub async fn load(store: &Store, cluster: &str) -> Result<Self> {
        match store.record::<Self>(Table::Memos, MEMO).await? {
            Some(ledger) if ledger.cluster == cluster => Ok(ledger),
            Some(ledger) => Err(Error::OtherCluster {
                stored: ledger.cluster,
                found: cluster.to_owned(),
            }),
            None => Ok(Self {
                cluster: cluster.to_owned(),
                ..Self::default()
            }),
        }
    }

    pub async fn save(&self, transaction: &mut Transaction) -> Result<()> {
        let saved = transaction.save_record(Table::Memos, MEMO, Some(self));
        Ok(saved.await?)
    }

    /// Sets aside the ids up to Slurm's highest. `last_id` is the database's last id: those that it
    /// has given out since the previous run stay turno's.
    pub fn reserve_ids(&mut self, last_id: JobId, highest_of_slurm: JobId) {
        if last_id > self.id_ceiling {
            self.own_ids.push((JobId(self.id_ceiling.0 + 1), last_id));
        }
        self.id_ceiling = self.id_ceiling.max(last_id).max(highest_of_slurm);
    }

    /// Returns whether an id is set aside for Slurm's job of that number.
    pub fn is_for_slurm(&self, id: JobId) -> bool {
        let is_own = |(first, last): &(JobId, JobId)| (*first..=*last).contains(&id);
        (1..=self.id_ceiling.0).contains(&id.0) && !self.own_ids.iter().any(is_own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_json::<Ledger>(recorded, "slurm-import");
    }
}
