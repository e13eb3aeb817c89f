//! Compares reports from the stored sums with going through each run, hour by hour.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use turno_model::committee::{Capacity, CapacityHours, Waits};
use turno_model::ids::JobId;
use turno_model::scheduling::Price;

use super::*;
use crate::Store;
use crate::database::schema::MIGRATIONS;
use crate::tests::history::{pick, varied_history};
use crate::tests::{NOW, new_postgres};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// A row's period, partition, account, sponsor and user.
type Key = [Option<String>; 5];

fn sponsors() -> BTreeMap<String, String> {
    ["u0", "u2"]
        .map(|user| (user.to_owned(), "prof".to_owned()))
        .into()
}

/// Returns the jobs and CPU hours of each row. Runs and periods start on the hour.
fn hour_by_hour(
    jobs: &[Job],
    query: &ReportQuery,
    zone: &TimeZone,
    now: Timestamp,
) -> BTreeMap<Key, (usize, f64)> {
    let mut rows: BTreeMap<Key, (BTreeSet<_>, f64)> = BTreeMap::new();
    let filter = JobFilter {
        users: query.users.clone(),
        ..JobFilter::default()
    };
    for job in jobs.iter().filter(|job| filter.matches(job)) {
        let account = job.spec.account.clone().unwrap_or_default();
        if query.accounts.iter().any(|only| *only != account) {
            continue;
        }
        let sponsor = sponsors().remove(&job.spec.owner.name).unwrap_or_default();
        if query.sponsors.iter().any(|only| *only != sponsor) {
            continue;
        }
        // In each period, a job counts in the partition in which it first ran.
        let mut counted_periods = BTreeSet::new();
        for (run, end) in job.runs() {
            let end = end.unwrap_or(now);
            let hours =
                std::iter::successors(Some(run.started.max(query.from)), |at| Some(*at + HOUR));
            for at in hours.take_while(|at| *at < query.to && (*at < end || *at == run.started)) {
                let day = query.by_time.map(|grain| {
                    let length = match grain {
                        Granularity::Day => 10,
                        Granularity::Month => 7,
                        Granularity::Year => 4,
                    };
                    zone.to_datetime(at).to_string()[..length].to_owned()
                });
                let is_first = counted_periods.insert(day.clone());
                if query.partitions.iter().any(|only| **only != *run.partition) {
                    continue;
                }
                let key = [
                    day,
                    query.by_partition.then(|| run.partition.to_string()),
                    query.by_account.then(|| account.clone()),
                    query.by_sponsor.then(|| sponsor.clone()),
                    query.by_user.then(|| job.spec.owner.name.clone()),
                ];
                let (ids, cpu_hours) = rows.entry(key).or_default();
                if is_first {
                    ids.insert(job.id);
                }
                *cpu_hours += 4.0
                    * end
                        .duration_since(at)
                        .clamp(SignedDuration::ZERO, HOUR)
                        .as_secs_f64()
                    / 3600.0;
            }
        }
    }
    rows.into_iter()
        .map(|(key, (ids, cpu_hours))| (key, (ids.len(), cpu_hours)))
        .collect()
}

async fn any_period_is_summed_right(store: Store) {
    // Its clocks go forward in March, at midnight. The history is first indexed by another zone's
    // days.
    let zone = TimeZone::posix("AAA3BBB,M3.2.0/0,M11.1.0/0").unwrap();
    let mut jobs = varied_history(&store, &TimeZone::UTC).await;
    jobs.sort_by_key(|job| job.id);
    store.index_history(&zone).await.unwrap();
    for case in 0..60 {
        let pick = |what: &str, count| pick((case, what), count);
        let priced = (pick("priced", 2) == 0).then(|| {
            (
                "acme".into(),
                Price {
                    cpu_hour: 0.5,
                    gpu_hour: 3.0,
                },
            )
        });
        let prices = Prices {
            currency: None,
            accounts: priced.into_iter().collect(),
        };
        // In some cases the running jobs reach into the next year.
        let now = NOW + HOUR * if case % 20 == 3 { 9000 } else { 2600 };
        let edge = |what: &str, at: Timestamp| match [
            None,
            Some(Granularity::Day),
            Some(Granularity::Month),
        ][pick(what, 3) as usize]
        {
            Some(grain) => {
                Timestamp::from_millisecond(grain.period_at(at.as_millisecond(), &zone).ms.end)
                    .unwrap()
            }
            None => at,
        };
        let from = edge("start", NOW + HOUR * pick("from", 1500) as i32);
        let query = ReportQuery {
            from: if case < 4 { Timestamp::MIN } else { from },
            to: if case < 4 {
                Timestamp::MAX
            } else {
                edge(
                    "end",
                    from + HOUR * [5, 30, 400, 2000][pick("to", 4) as usize],
                )
            },
            by_time: [
                None,
                Some(Granularity::Day),
                Some(Granularity::Month),
                Some(Granularity::Year),
            ][case % 4],
            by_partition: pick("by partition", 2) == 0,
            by_sponsor: pick("by sponsor", 2) == 0,
            partitions: Vec::from_iter((pick("partition", 5) == 0).then(|| "spare".to_owned())),
            sponsors: Vec::from_iter((pick("sponsor", 5) == 0).then(|| "prof".to_owned())),
            by_account: pick("by account", 2) == 0,
            by_user: pick("by user", 2) == 0,
            users: ["u0", "1"]
                .into_iter()
                .filter(|user| pick(user, 3) == 0)
                .map(str::to_owned)
                .collect(),
            accounts: (pick("account", 4) == 0)
                .then(|| "acme".to_owned())
                .into_iter()
                .collect(),
        };
        let context = ReportContext {
            prices: &prices,
            sponsors: &sponsors(),
            zone: &zone,
            now,
        };
        let rows = store.usage_report(&query, context).await.unwrap();
        let expected = hour_by_hour(&jobs, &query, &zone, now);
        assert_eq!(rows.len(), expected.len(), "{query:?}");
        for (row, (key, (jobs, cpu_hours))) in rows.into_iter().zip(expected) {
            if row
                .account
                .as_ref()
                .or(query.accounts.first())
                .is_some_and(|account| prices.accounts.contains_key(account))
            {
                assert!(
                    (row.cost.unwrap() - 0.5 * row.cpu_hours - 3.0 * row.gpu_hours).abs() < 1e-3
                );
            }
            let period = row.day.or(row.month).or(row.year);
            let row_key = [period, row.partition, row.account, row.sponsor, row.user];
            assert_eq!((row_key, row.jobs), (key, jobs as u64), "{query:?}");
            assert!(
                (row.cpu_hours - cpu_hours).abs() < 1e-3,
                "{query:?}: {} for {cpu_hours}",
                row.cpu_hours
            );
        }
    }
}

/// Returns the usage of all time by day and partition, and all waits.
async fn all_figures(store: &Store, zone: &TimeZone) -> (Vec<ReportRow>, Waits) {
    let query = ReportQuery {
        by_time: Some(Granularity::Day),
        by_partition: true,
        ..ReportQuery::total(Timestamp::MIN, Timestamp::MAX)
    };
    let context = ReportContext {
        prices: &Prices::default(),
        sponsors: &sponsors(),
        zone,
        now: NOW + HOUR * 2600,
    };
    let days = Date::ZERO..Date::MAX;
    let ([rows], sums) = store
        .usage_and_waits(&[query], days, Granularity::Month, context)
        .await
        .unwrap();
    let mut waits = Waits::default();
    for sum in &sums {
        waits.add(sum);
    }
    (rows, waits)
}

/// Prunes those of the jobs that have ended and have an even id.
async fn prune_half(store: &Store, jobs: &[Job]) {
    let half: Vec<(JobId, JobId)> = jobs
        .iter()
        .filter(|job| job.ended().is_some() && job.id.0 % 2 == 0)
        .map(|job| (job.id, job.id))
        .collect();
    let pruned = store.prune_jobs(&half, &TimeZone::UTC).await.unwrap();
    assert!(pruned > 100);
}

async fn waits_and_partitions_outlast_pruning_and_a_rebuild(store: Store) {
    let jobs = varied_history(&store, &TimeZone::UTC).await;
    let mut waits_s = Vec::new();
    for job in &jobs {
        if let Some((first_run, _)) = job.runs().next() {
            let wait = first_run.started.duration_since(job.spec.submitted);
            waits_s.push(wait.as_secs_f64());
        }
    }
    let before = all_figures(&store, &TimeZone::UTC).await;
    let waits = &before.1;
    assert_eq!(waits.jobs, waits_s.len() as u64);
    assert_eq!(waits.total_s, waits_s.iter().sum::<f64>());
    assert_eq!(Some(waits.longest_s), waits_s.into_iter().reduce(f64::max));

    prune_half(&store, &jobs).await;
    assert_eq!(all_figures(&store, &TimeZone::UTC).await, before);
    let east = TimeZone::fixed(jiff::tz::offset(5));
    for zone in [&east, &TimeZone::UTC] {
        store.index_history(zone).await.unwrap();
    }
    assert_eq!(all_figures(&store, &TimeZone::UTC).await, before);
}

/// Returns the stored sums without their partitions, as format 11 has them.
async fn sums_of_format_11(store: &Store) -> Vec<(i64, i64, String, String, i64, i64, i64)> {
    let query = sqlx::query_as(
        "SELECT grain, first_day, user_name, account, CAST(SUM(jobs) AS BIGINT), \
         CAST(SUM(cpu_ms) AS BIGINT), CAST(SUM(gpu_ms) AS BIGINT) FROM hours \
         GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
    );
    let sums = query.persistent(false).fetch_all(&store.readers).await;
    sums.unwrap()
}

async fn an_upgrade_from_format_11_keeps_every_sum(store: Store) {
    const BACK_TO_FORMAT_11: &str = "\
        CREATE TABLE earlier_hours AS \
        SELECT grain, first_day, user_name, uid, account, is_charged, previous_ms, \
        CAST(SUM(jobs) AS BIGINT) AS jobs, CAST(SUM(cpu_ms) AS BIGINT) AS cpu_ms, \
        CAST(SUM(gpu_ms) AS BIGINT) AS gpu_ms FROM hours GROUP BY 1, 2, 3, 4, 5, 6, 7; \
        DROP TABLE hours; DROP TABLE waits; DROP TABLE capacity; \
        ALTER TABLE earlier_hours RENAME TO hours; \
        DELETE FROM _sqlx_migrations WHERE version > 11";
    let zone = TimeZone::UTC;
    let jobs = varied_history(&store, &zone).await;
    prune_half(&store, &jobs).await;
    sqlx::raw_sql(BACK_TO_FORMAT_11)
        .execute(&store.writer)
        .await
        .unwrap();
    let before = sums_of_format_11(&store).await;

    store.migrate(MIGRATIONS).await.unwrap();
    assert_eq!(store.zone_of_history().await.unwrap().unwrap(), "UTC");
    store.index_history(&zone).await.unwrap();

    assert_eq!(sums_of_format_11(&store).await, before);
    let (rows, _) = all_figures(&store, &zone).await;
    let partitions: BTreeSet<_> = rows.into_iter().filter_map(|row| row.partition).collect();
    assert_eq!(Vec::from_iter(partitions), ["", "main", "spare"]);
}

async fn capacity_follows_each_change_and_is_estimated_before_the_first(store: Store) {
    let zone = TimeZone::UTC;
    let at = |hours: i32| NOW + HOUR * hours;
    let ms = |hours: i32| at(hours).as_millisecond();
    let changes = [
        (1000, 8, 0, 8),
        (1001, 8, 2, 8),
        (1002, 8, 2, 8),
        (2000, 16, 2, 12),
    ];
    for (hours, cpus, gpus, cpus_in_service) in changes {
        let capacity = Capacity {
            cpus,
            gpus,
            cpus_in_service,
            gpus_in_service: gpus,
        };
        store.record_capacity(capacity, at(hours)).await.unwrap();
    }
    let now = at(2010);
    let periods = [ms(990)..ms(1010), ms(1010)..ms(2005), ms(2005)..ms(3000)];
    let hours = async || {
        let estimated = store.time_before_capacity(&zone, now).await.unwrap();
        let sums = store.capacity_hours(&periods, estimated, now).await;
        let amounts =
            |sum: CapacityHours| [sum.cpu_hours, sum.gpu_hours, sum.cpu_hours_out_of_service];
        Vec::from_iter(sums.unwrap().into_iter().map(amounts))
    };

    let later = [[990.0 * 8.0 + 80.0, 1990.0, 20.0], [80.0, 10.0, 20.0]];
    assert_eq!(hours().await, [[80.0, 18.0, 0.0], later[0], later[1]]);
    // These jobs show that the cluster is older than its first record.
    varied_history(&store, &zone).await;
    assert_eq!(hours().await, [[160.0, 38.0, 0.0], later[0], later[1]]);
}

crate::tests::on_both!(
    any_period_is_summed_right,
    waits_and_partitions_outlast_pruning_and_a_rebuild,
    an_upgrade_from_format_11_keeps_every_sum,
    capacity_follows_each_change_and_is_estimated_before_the_first,
);
