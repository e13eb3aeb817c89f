//! Sums what jobs held in a period, by user, account and month.

use std::collections::{BTreeMap, HashMap};

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::Head;
use crate::model::accounting::ReportRow;
use crate::model::ids::JobId;
use crate::model::job::Job;
use crate::model::limits::PAGE_JOBS_MAX;
use crate::model::problem::Problem;
use crate::model::scheduling::Prices;
use crate::model::submission::JobFilter;
use crate::policy::{self, Action, Caller};

pub struct ReportQuery {
    pub from: Timestamp,
    pub to: Timestamp,
    pub by_month: bool,
    pub by_account: bool,
    pub by_user: bool,
    /// If empty, all.
    pub users: Vec<String>,
    pub accounts: Vec<String>,
}

struct Sums<'a> {
    query: &'a ReportQuery,
    prices: &'a Prices,
    zone: &'a TimeZone,
    /// With the job that was last counted in each.
    rows: BTreeMap<[Option<String>; 3], (ReportRow, JobId)>,
}

impl Sums<'_> {
    /// The month that `moment` is in, and when it ends.
    fn month(&self, moment: Timestamp) -> (String, Timestamp) {
        let first = self.zone.to_datetime(moment).date().first_of_month();
        let next = first.checked_add(1.month()).and_then(|next| self.zone.to_timestamp(next.at(0, 0, 0, 0)));
        (
            format!("{:04}-{:02}", first.year(), first.month()),
            next.ok().filter(|next| *next > moment).unwrap_or(Timestamp::MAX),
        )
    }

    fn add(&mut self, job: &Job, now: Timestamp) {
        let (query, user) = (self.query, &job.spec.owner.name);
        for (allocation, ended) in job.runs() {
            let account = allocation.account.as_ref().or(job.spec.account.as_ref()).cloned().unwrap_or_default();
            let passes = |list: &[String], name| list.is_empty() || list.contains(name);
            let (mut from, to) = (allocation.started.max(query.from), ended.unwrap_or(now).min(query.to));
            if from > to
                || from == query.to
                || !(passes(&query.users, user) || query.users.contains(&job.spec.owner.uid.to_string()))
                || !passes(&query.accounts, &account)
            {
                continue;
            }
            let price = allocation.account.as_ref().and_then(|account| self.prices.accounts.get(account));
            loop {
                let (month, month_end) = self.month(from);
                let key = [
                    query.by_month.then_some(month),
                    query.by_account.then(|| account.clone()),
                    query.by_user.then(|| user.clone()),
                ];
                let (row, last) = self.rows.entry(key).or_default();
                let hours = to.min(month_end).duration_since(from).as_secs_f64() / 3600.0;
                let (cpu_hours, gpu_hours) =
                    (hours * f64::from(allocation.cpus()), hours * f64::from(allocation.gpus()));
                row.jobs += u64::from(std::mem::replace(last, job.id) != job.id);
                row.cpu_hours += cpu_hours;
                row.gpu_hours += gpu_hours;
                if let Some(price) = price {
                    *row.cost.get_or_insert(0.0) += cpu_hours * price.cpu_hour + gpu_hours * price.gpu_hour;
                }
                if to <= month_end {
                    break;
                }
                from = month_end;
            }
        }
    }

    fn into_rows(self) -> Vec<ReportRow> {
        let finish = |([month, account, user], (row, _)): ([_; 3], (ReportRow, _))| ReportRow {
            month,
            account,
            user,
            currency: row.cost.and(self.prices.currency.clone()),
            ..row
        };
        self.rows.into_iter().map(finish).collect()
    }
}

impl Head {
    /// Admins get every user's hours, and others their own.
    pub async fn report(&self, caller: &Caller, mut query: ReportQuery) -> Result<Vec<ReportRow>, Problem> {
        if query.users.iter().any(|user| *user != caller.user.name && *user != caller.user.uid.to_string()) {
            policy::authorize(caller, Action::ReportOnOthers)?;
        } else if !policy::may(caller, Action::ReportOnOthers) {
            query.users = vec![caller.user.name.clone()];
        }
        // A report keeps one of the database's few connections for as long as it reads.
        let _turn = self.reporting.lock().await;
        let (mut live, mut after) = (HashMap::new(), Some(JobId(0)));
        while let Some(from) = after {
            let page = self.ask(move |state, _| {
                let (jobs, next) = state.cluster.select(&JobFilter::default(), from, PAGE_JOBS_MAX);
                let begun = jobs.into_iter().filter(|job| job.runs().next().is_some());
                (begun.map(|job| (job.id, job.clone())).collect::<Vec<_>>(), next)
            });
            let (jobs, next) = page.await?;
            live.extend(jobs);
            after = next;
        }
        let mut sums = Sums { query: &query, prices: &self.config.prices, zone: &self.zone, rows: BTreeMap::new() };
        let now = Timestamp::now();
        let read = self.store.for_each_ended(query.from, |job| {
            live.remove(&job.id);
            sums.add(&job, now);
        });
        read.await?;
        live.values().for_each(|job| sums.add(job, now));
        Ok(sums.into_rows())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::job::{Allocation, Ended, State, Status};
    use crate::model::outcome::Outcome;
    use crate::model::request::Share;
    use crate::model::scheduling::Price;
    use crate::sched::tests::{cpus, spec};

    #[test]
    fn runs_are_cut_at_the_period_and_at_local_month_ends_and_a_requeued_job_counts_once() {
        let at = |text: &str| format!("2030-{text}:00-03").parse::<Timestamp>().unwrap();
        let run = |from, to| {
            let shares =
                vec![Share { node: "n1".into(), tasks: 1, cpus: 4, memory_mib: 1, gpus: vec![0], scratch_mib: 0 }];
            let account = Some("acme".to_owned());
            let allocation = Allocation {
                partition: "main".into(),
                shares,
                started: at(from),
                time_limit_s: None,
                account,
                billing: 0.0,
            };
            Ended {
                allocation: Some(allocation),
                at: at(to),
                outcome: Outcome::exited(0),
                steps: 0,
                steps_usage: Default::default(),
            }
        };
        let (earlier, last) = (run("01-31T20:00", "02-01T01:00"), run("02-02T00:00", "02-02T10:00"));
        let status = Status { earlier: vec![earlier], state: State::Ended(Box::new(last)), ..Status::default() };
        let (users, accounts) = Default::default();
        let query = ReportQuery {
            from: at("01-31T22:00"),
            to: at("02-02T02:00"),
            by_month: true,
            by_account: true,
            by_user: false,
            users,
            accounts,
        };
        let prices =
            Prices { currency: None, accounts: [("acme".into(), Price { cpu_hour: 0.5, gpu_hour: 3.0 })].into() };
        let mut sums = Sums {
            query: &query,
            prices: &prices,
            zone: &TimeZone::fixed(jiff::tz::offset(-3)),
            rows: BTreeMap::new(),
        };
        sums.add(&Job { id: JobId(1), spec: Arc::new(spec(cpus(4))), status }, Timestamp::MAX);
        let rows = sums
            .into_rows()
            .into_iter()
            .map(|row| (row.month.unwrap(), row.jobs, row.cpu_hours, row.gpu_hours, row.cost));
        assert_eq!(
            rows.collect::<Vec<_>>(),
            [("2030-01".into(), 1, 8.0, 2.0, Some(10.0)), ("2030-02".into(), 1, 12.0, 3.0, Some(15.0))]
        );
    }
}
