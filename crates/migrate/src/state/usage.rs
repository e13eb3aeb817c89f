//! Adds Slurm's usage to each user's: the decayed usage for fairshare, and the hours for limits.
//!
//! Fairshare takes what `sshare` reports. The imported part is also recorded on its own, so that
//! the next report replaces it and leaves the usage of turno's jobs. Only the time after the last
//! report is counted from the jobs, as when slurmctld has been stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::LN_2;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use turno_model::job::{Allocation, Job};
use turno_model::policy::Period;
use turno_model::scheduling::ROOT_ACCOUNT;
use turno_model::stored::{PeriodUsage, UsageScope, UserUsage};
use turno_store::{Store, Table, Transaction};

use crate::Result;
use crate::slurm::accounting::UsageByUser;

const MEMO: &str = "slurm usage";
/// The periods in the order in which [`UserUsage::hours`] has them.
const PERIODS: [Period; 4] = [Period::Day, Period::Week, Period::Month, Period::Year];

/// The part of the users' usage that came from Slurm. It is stored as JSON.
#[derive(Default, Serialize, Deserialize)]
struct Imported {
    /// When `sshare` last reported.
    reported_at: Timestamp,
    /// The time up to which `by_user` has been decayed.
    at: Timestamp,
    by_user: UsageByUser,
}

/// Every user's usage, as of the start of this run.
pub struct Usage {
    users: BTreeMap<String, UserUsage>,
    imported: Imported,
    /// The users whose records have changed since they were saved.
    changed: BTreeSet<String>,
    half_life_s: f64,
    /// When the present day, week, month and year began.
    period_starts: [Timestamp; 4],
}

impl Usage {
    pub async fn load(store: &Store, half_life_s: u64, zone: &TimeZone) -> Result<Self> {
        let now = Timestamp::now();
        let half_life_s = half_life_s as f64;
        let mut users = BTreeMap::from_iter(store.records::<UserUsage>(Table::UserUsage).await?);
        for usage in users.values_mut() {
            decay(&mut usage.by_account, usage.at, now, half_life_s);
            usage.at = now;
        }
        let mut imported: Imported = store.record(Table::Memos, MEMO).await?.unwrap_or_default();
        for by_account in imported.by_user.values_mut() {
            decay(by_account, imported.at, now, half_life_s);
        }
        imported.at = now;

        Ok(Self {
            users,
            imported,
            changed: BTreeSet::new(),
            half_life_s,
            period_starts: PERIODS.map(|period| turno_sched::period_start(period, now, zone)),
        })
    }

    fn of_user(&mut self, user: &str) -> &mut UserUsage {
        self.changed.insert(user.to_owned());
        self.users.entry(user.to_owned()).or_insert(UserUsage {
            at: self.imported.at,
            by_account: BTreeMap::new(),
            hours: Vec::new(),
        })
    }

    /// Replaces all that was imported before with what `sshare` has reported.
    pub fn replace_imported(&mut self, reported: &UsageByUser, reported_at: Timestamp) {
        for (user, by_account) in std::mem::take(&mut self.imported.by_user) {
            subtract(&mut self.of_user(&user).by_account, by_account);
        }
        for (user, by_account) in reported {
            for (account, seconds) in by_account {
                self.add(user, account, *seconds);
            }
        }
        self.imported.reported_at = reported_at;
    }

    fn add(&mut self, user: &str, account: &str, seconds: f64) {
        if seconds <= 0.0 {
            return;
        }
        let total = &mut self.of_user(user).by_account;
        *total.entry(account.to_owned()).or_default() += seconds;
        let imported = self.imported.by_user.entry(user.to_owned()).or_default();
        *imported.entry(account.to_owned()).or_default() += seconds;
    }

    /// Counts a newly imported job.
    pub fn add_job(&mut self, job: &Job) {
        for (allocation, ended) in job.runs() {
            let Some(ended) = ended else { continue };
            let started = allocation.counted_from(ended);
            let unreported_from = started.max(self.imported.reported_at);
            let left_of = |moment| remainder(moment, self.imported.at, self.half_life_s);
            let seconds = self.half_life_s / LN_2 * (left_of(ended) - left_of(unreported_from));
            let account = allocation.account.as_deref().unwrap_or(ROOT_ACCOUNT);
            // Less than a second is left of most of history, which is not worth a record.
            if allocation.billing * seconds >= 1.0 {
                self.add(&job.spec.owner.name, account, allocation.billing * seconds);
            }
            if self.period_starts.iter().any(|start| *start < ended) {
                self.add_hours(job, allocation, started, ended);
            }
        }
    }

    fn add_hours(&mut self, job: &Job, run: &Allocation, started: Timestamp, ended: Timestamp) {
        let scope = UsageScope {
            account: run.account.clone(),
            qos: job.spec.qos.clone(),
            partition: run.partition.clone(),
        };
        let period_starts = self.period_starts;
        let hours = &mut self.of_user(&job.spec.owner.name).hours;
        let position = hours.iter().position(|(other, _)| *other == scope);
        let position = position.unwrap_or_else(|| {
            hours.push((scope, Default::default()));
            hours.len() - 1
        });

        for (spent, since) in hours[position].1.iter_mut().zip(period_starts) {
            if spent.since < since {
                *spent = PeriodUsage {
                    since,
                    ..PeriodUsage::default()
                };
            }
            let seconds = ended.duration_since(started.max(since)).as_secs_f64();
            spent.cpu_s += seconds.max(0.0) * f64::from(run.cpus());
            spent.gpu_s += seconds.max(0.0) * run.gpus();
        }
    }

    /// Stores the records that have changed.
    pub async fn save(&mut self, transaction: &mut Transaction) -> Result<()> {
        for user in std::mem::take(&mut self.changed) {
            let record = self.users.get(&user);
            transaction
                .save_record(Table::UserUsage, &user, record)
                .await?;
        }
        let saved = transaction.save_record(Table::Memos, MEMO, Some(&self.imported));
        Ok(saved.await?)
    }
}

/// Returns the fraction of the usage at `from` that is left at `to`.
fn remainder(from: Timestamp, to: Timestamp, half_life_s: f64) -> f64 {
    (-to.duration_since(from).as_secs_f64().max(0.0) / half_life_s).exp2()
}

fn decay(by_account: &mut BTreeMap<String, f64>, from: Timestamp, to: Timestamp, half_life_s: f64) {
    for seconds in by_account.values_mut() {
        *seconds *= remainder(from, to, half_life_s);
    }
}

/// Takes usage out of a user's accounts. A head moves the usage of an account that the user has
/// left, so what an account lacks is taken from the others.
fn subtract(total: &mut BTreeMap<String, f64>, part: BTreeMap<String, f64>) {
    let mut moved = 0.0;
    for (account, seconds) in part {
        let present = total.entry(account).or_default();
        moved += (seconds - *present).max(0.0);
        *present = (*present - seconds).max(0.0);
    }
    for present in total.values_mut() {
        let taken = present.min(moved);
        *present -= taken;
        moved -= taken;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_keeps_its_format() {
        let recorded = include_str!("../../../../tests/formats/database.tsv");
        turno_testing::assert_recorded_json::<Imported>(recorded, "slurm-usage");
    }
}
