//! Counts what each user has pending, running and used, for the policy's limits.
//!
//! Counters are kept apart by everything that a rule can select by, and do not depend on the
//! policy. A new rule therefore counts from the start of its period.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use turno_model::job::{Allocation, Job};
use turno_model::policy::{Measure, Period};
use turno_model::request::NodeShare;
use turno_model::shards::MILLIONTHS_PER_GPU;
use turno_model::spec::Spec;
use turno_model::stored::{PeriodUsage, ScopeUsage, UsageScope, UserUsage};

use crate::queue::fairshare::Fairshare;

const PERIODS: [Period; 4] = [Period::Day, Period::Week, Period::Month, Period::Year];

/// What live jobs count for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveUsage {
    /// The pending tasks.
    pub queued: i64,
    /// The running jobs.
    pub jobs: i64,
    cpus: i64,
    gpu_millionths: i64,
    memory_mib: i64,
    /// The CPU time that running jobs may use by their time limits.
    cpu_s: i64,
    /// The GPU time that running jobs may use by their time limits, in microseconds of a whole GPU.
    gpu_us: i128,
}

/// One user's usage in one account, QOS and partition.
pub struct UsageCounter {
    pub scope: UsageScope,
    pub live: LiveUsage,
    /// What ended runs have used, in each of [`PERIODS`].
    spent: [PeriodUsage; 4],
}

/// Each user's counters.
#[derive(Default)]
pub struct UsageCounters(HashMap<String, Vec<UsageCounter>>);

/// Returns when the day, week, month or year around `moment` began.
pub fn period_start(period: Period, moment: Timestamp, zone: &TimeZone) -> Timestamp {
    let today = zone.to_datetime(moment).date();
    let first_day = match period {
        Period::Day => today,
        Period::Week => today.saturating_sub(today.weekday().to_monday_zero_offset().days()),
        Period::Month => today.first_of_month(),
        Period::Year => today.first_of_year(),
    };
    zone.to_timestamp(first_day.at(0, 0, 0, 0))
        .unwrap_or(moment)
}

fn scope_of_run(spec: &Spec, allocation: &Allocation) -> UsageScope {
    UsageScope {
        account: allocation.account.clone(),
        qos: spec.qos.clone(),
        partition: allocation.partition.clone(),
    }
}

impl UsageCounters {
    pub fn restore(stored: &[(String, UserUsage)]) -> Self {
        let mut counters = Self::default();
        for (user, usage) in stored {
            for (scope, spent) in &usage.hours {
                counters.entry(user, scope.clone()).spent = *spent;
            }
        }
        counters
    }

    pub fn counters(&self) -> impl Iterator<Item = &UsageCounter> {
        self.0.values().flatten()
    }

    pub fn by_user(&self) -> impl Iterator<Item = (&String, &Vec<UsageCounter>)> {
        self.0.iter()
    }

    pub fn of_user(&self, user: &str) -> Option<&[UsageCounter]> {
        self.0.get(user).map(Vec::as_slice)
    }

    /// Returns what a user's ended runs have used, as it is stored.
    pub fn hours(&self, user: &str) -> Vec<ScopeUsage> {
        self.of_user(user)
            .unwrap_or_default()
            .iter()
            .filter(|counter| counter.spent != <[PeriodUsage; 4]>::default())
            .map(|counter| (counter.scope.clone(), counter.spent))
            .collect()
    }

    fn entry(&mut self, user: &str, scope: UsageScope) -> &mut UsageCounter {
        if !self.0.contains_key(user) {
            self.0.insert(user.to_owned(), Vec::new());
        }
        let counters = self.0.get_mut(user).expect("the user was just inserted");
        if let Some(position) = counters.iter().position(|counter| counter.scope == scope) {
            return &mut counters[position];
        }
        counters.push(UsageCounter {
            scope,
            live: LiveUsage::default(),
            spent: Default::default(),
        });
        counters.last_mut().expect("a counter was just pushed")
    }

    /// Counts a job that is added (`sign` is 1) or removed (`sign` is -1).
    pub fn count_job(&mut self, job: &Job, fairshare: &Fairshare, sign: i64) {
        let spec = &job.spec;
        match job.allocation() {
            Some(allocation) => self
                .entry(&spec.owner.name, scope_of_run(spec, allocation))
                .count_run(allocation, sign),
            None => self.count_pending(spec, fairshare, sign * i64::from(job.task_count())),
        }
    }

    /// Adds `tasks`, which may be negative, to the owner's pending tasks.
    ///
    /// A job is pending in all the partitions that it asks for, and is counted once under their
    /// comma-separated list.
    pub fn count_pending(&mut self, spec: &Spec, fairshare: &Fairshare, tasks: i64) {
        let partition = match &spec.request.partitions[..] {
            [only] => only.clone(),
            all => all.join(",").into(),
        };
        let scope = UsageScope {
            account: fairshare.account_of(spec).map(str::to_owned),
            qos: spec.qos.clone(),
            partition,
        };
        let counter = self.entry(&spec.owner.name, scope);
        counter.live.queued += tasks;

        // Users choose these lists freely, so the counter of one is dropped when it is not needed.
        let is_list = |counter: &UsageCounter| counter.scope.partition.contains(',');
        if counter.live.queued == 0
            && is_list(counter)
            && let Some(counters) = self.0.get_mut(&spec.owner.name)
        {
            counters.retain(|counter| counter.live.queued > 0 || !is_list(counter));
        }
    }

    /// Adds a run that has ended to its owner's used hours.
    pub fn charge(
        &mut self,
        spec: &Spec,
        allocation: &Allocation,
        ended: Timestamp,
        zone: &TimeZone,
    ) {
        self.entry(&spec.owner.name, scope_of_run(spec, allocation))
            .charge(allocation, ended, zone);
    }

    /// Sets what live jobs count for to zero, so that they can be counted again.
    pub fn reset_live(&mut self) {
        for counter in self.0.values_mut().flatten() {
            counter.live = LiveUsage::default();
        }
    }
}

impl UsageCounter {
    fn count_run(&mut self, allocation: &Allocation, sign: i64) {
        let cpus = sign * i64::from(allocation.cpus());
        let gpu_millionths: u64 = allocation
            .shares
            .iter()
            .map(NodeShare::gpu_millionths)
            .sum();
        let gpu_millionths = sign * gpu_millionths as i64;
        let memory_mib: i64 = allocation
            .shares
            .iter()
            .map(|share| share.memory_mib as i64)
            .sum();
        let seconds = allocation.time_limit_s.unwrap_or(0) as i64;

        let live = &mut self.live;
        live.jobs += sign;
        live.cpus += cpus;
        live.gpu_millionths += gpu_millionths;
        live.memory_mib += sign * memory_mib;
        live.cpu_s += cpus * seconds;
        live.gpu_us += i128::from(gpu_millionths) * i128::from(seconds);
    }

    /// Adds an ended run. If it began in an earlier period, only its part in this one counts.
    fn charge(&mut self, allocation: &Allocation, ended: Timestamp, zone: &TimeZone) {
        for (spent, period) in self.spent.iter_mut().zip(PERIODS) {
            let since = period_start(period, ended, zone);
            if since > spent.since {
                *spent = PeriodUsage {
                    since,
                    ..PeriodUsage::default()
                };
            }
            let counted_from = allocation.counted_from(ended).max(spent.since);
            let seconds = ended.duration_since(counted_from).as_secs_f64().max(0.0);
            spent.cpu_s += seconds * f64::from(allocation.cpus());
            spent.gpu_s += seconds * allocation.gpus();
        }
    }

    /// Returns the usage in the measure's unit. `since` is the start of the current period.
    pub fn used(&self, measure: Measure, period: Period, since: Timestamp) -> f64 {
        let live = &self.live;
        let mut spent = self.spent[period as usize];
        if spent.since < since {
            spent = PeriodUsage::default();
        }
        match measure {
            Measure::Queued => live.queued as f64,
            Measure::RunningJobs => live.jobs as f64,
            Measure::RunningCpus => live.cpus as f64,
            Measure::RunningGpus => live.gpu_millionths as f64 / MILLIONTHS_PER_GPU as f64,
            Measure::RunningMemory => live.memory_mib as f64,
            Measure::CpuHours => (spent.cpu_s + live.cpu_s as f64) / 3600.0,
            Measure::GpuHours => {
                (spent.gpu_s + live.gpu_us as f64 / MILLIONTHS_PER_GPU as f64) / 3600.0
            }
            _ => 0.0,
        }
    }
}
