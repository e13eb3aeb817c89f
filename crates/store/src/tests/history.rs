//! Compares searches through the indexes with filtering all rows.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use turno_model::audit::{AuditEntry, AuditEvent, AuditFilter};
use turno_model::ids::{Digest, JobId, Uid, User};
use turno_model::job::{Allocation, Ended, Job, JobState, JobStatus, Running, StateName};
use turno_model::outcome::Outcome;
use turno_model::paging::{PageOrder, Paging};
use turno_model::request::NodeShare;
use turno_model::spec::Spec;
use turno_model::submission::JobFilter;
use turno_testing::{cpus, spec};

use super::{NOW, add};
use crate::{AuditBatch, Store};

/// Returns a number below `count` that depends only on `seed`.
pub fn pick(seed: impl std::fmt::Debug, count: i64) -> i64 {
    i64::from_str_radix(
        &Digest::of(format!("{seed:?}").as_bytes()).to_string()[..12],
        16,
    )
    .unwrap()
        % count
}

/// Returns a job that began in the hundred days after [`NOW`], with up to three runs of up to 40
/// days that start on the hour. One job in ten is live.
fn varied_job(id: i64) -> Job {
    let pick = |what: &str, count| pick((id, what), count);
    let user = pick("user", 3);
    let account = ["acme", "label", ""][pick("account", 3) as usize];
    let mut at = NOW + SignedDuration::from_hours(pick("start", 2400));
    let mut run = |number: i64| {
        let started = NOW
            + SignedDuration::from_hours(
                at.duration_since(NOW).as_hours() + 1 + pick(&format!("pause {number}"), 40),
            );
        at = started
            + SignedDuration::from_mins(
                [0, 7, 60, 1500, 57_600][pick(&format!("length {number}"), 5) as usize],
            );
        let node = format!("n{}", pick("node", 4)).into();
        let gpus = vec![0; pick("gpus", 2) as usize];
        let allocation = Allocation {
            partition: ["main", "spare"][pick("partition", 2) as usize].into(),
            suspended_since: None,
            suspended_ms: 0,
            pull_credit_ms: 0,
            shares: vec![NodeShare {
                gpu_share: None,
                idle_cpus: 0,
                tasks_max: None,
                gres: Default::default(),
                node,
                tasks: 1,
                cpus: 4,
                memory_mib: 1,
                gpus,
                scratch_mib: 0,
            }],
            started,
            time_limit_s: None,
            account: Some(account.to_owned()).filter(|account| account == "acme"),
            billing: 0.0,
        };
        let outcome = Outcome::exited(pick("exit", 2) as u8);
        Ended {
            allocation: Some(allocation),
            at,
            outcome,
            steps: 0,
            steps_usage: Default::default(),
            steps_status: 0,
            never_began: false,
        }
    };
    let earlier = (0..pick("restarts", 3)).map(&mut run).collect();
    let last = run(9);
    let state = match pick("state", 20) {
        0 => JobState::Pending,
        1 => JobState::Running(Box::new(Running::new(last.allocation.unwrap()))),
        2 => JobState::Ended(Box::new(Ended {
            allocation: None,
            outcome: Outcome::cancelled(),
            ..last
        })),
        _ => JobState::Ended(Box::new(last)),
    };
    let mut spec = Spec {
        id: JobId(id),
        owner: User {
            uid: Uid(user as u32),
            name: format!("u{user}"),
        },
        name: format!("ação {}", pick("name", 30)),
        account: Some(account.to_owned()).filter(|account| !account.is_empty()),
        qos: (pick("qos", 9) == 0).then(|| "long".to_owned()),
        reservation: (pick("reservation", 50) == 0).then(|| "course".to_owned()),
        ..spec(cpus(4))
    };
    spec.request.partitions = vec!["main".into(), "spare".into()];
    Job {
        id: JobId(id),
        spec: Arc::new(spec),
        status: JobStatus {
            state,
            earlier_runs: earlier,
            ..JobStatus::default()
        },
    }
}

/// Stores 400 jobs. Half are indexed as after an upgrade, and the rest as they end. Their ids span
/// several windows of a search.
pub async fn varied_history(store: &Store, zone: &TimeZone) -> Vec<Job> {
    let jobs: Vec<_> = (1..=400)
        .map(|number| {
            varied_job(if number % 100 > 50 {
                number
            } else {
                50 * number + 400
            })
        })
        .collect();
    for (half, is_upgrade) in jobs.chunks(200).zip([true, false]) {
        let mut transaction = store.begin().await.unwrap();
        add(&mut transaction, half).await;
        let ended: Vec<_> = half
            .iter()
            .filter(|job| !is_upgrade && job.ended().is_some())
            .cloned()
            .collect();
        for some in ended.chunks(7) {
            transaction.index_jobs(some, zone).await.unwrap();
        }
        transaction.commit().await.unwrap();
        store.index_history(zone).await.unwrap();
    }
    jobs
}

pub async fn every_mix_of_filters_pages_from_either_end(store: Store) {
    let mut jobs = varied_history(&store, &TimeZone::UTC).await;
    jobs.sort_by_key(|job| job.id);
    let mut found_in_all = 0;
    for case in 0..120 {
        let some = |what: &str, choices: &[&str]| {
            let choices = choices
                .iter()
                .filter(|choice| pick((case, what), 4) == 0 && pick((case, choice), 3) > 0);
            choices.map(ToString::to_string).collect::<Vec<_>>()
        };
        let states = some("state", &["FAILED", "CANCELLED", "TIMEOUT"]);
        let filter = JobFilter {
            ids: some("id", &["1", "60", "450", "20400"])
                .iter()
                .map(|id| id.parse().unwrap())
                .collect(),
            users: some("user", &["u0", "01", "nobody\0"]),
            names: some("name", &["ação 1", "ação 2", "ação"]),
            name_part: some("part", &["ÇÃO 1", "%"]).pop(),
            partitions: some("partition", &["main", "spare"]),
            accounts: some("account", &["acme", "label"]),
            nodes: some("node", &["n0", "n3"]),
            states: StateName::ALL
                .into_iter()
                .filter(|state| states.contains(&state.as_str().to_owned()))
                .collect(),
            qos: some("qos", &["normal", "long"]),
            reservations: some("reservation", &["course"]),
        };
        let since = (case % 3 == 0).then(|| NOW + SignedDuration::from_mins(pick(case, 200_000)));
        let order = [PageOrder::Oldest, PageOrder::Newest][case % 2];
        let chosen = jobs.iter().filter(|job| {
            job.ended().is_some_and(|end| Some(end.at) >= since) && filter.matches(job)
        });
        let expected: Vec<_> = order.arrange(chosen).cloned().collect();
        let mut paging = Paging {
            order,
            after: None,
            limit: 1 + pick(case, 60) as usize,
        };
        let mut pages = Vec::new();
        while pages.is_empty() || paging.after.is_some() {
            let (page, next) = store.ended_jobs(&filter, since, paging).await.unwrap();
            pages.push(page);
            paging.after = next.map(|id| id.0);
        }
        pages.retain(|page| !page.is_empty());
        assert_eq!(
            pages,
            expected.chunks(paging.limit).collect::<Vec<_>>(),
            "{filter:?} {since:?} {paging:?}"
        );
        found_in_all += expected.len();
    }
    assert!(found_in_all > 1000);
}

pub async fn every_mix_of_audit_filters_pages_from_either_end_though_the_clock_jumps(store: Store) {
    let at = |seed: (i64, &str)| NOW + SignedDuration::from_secs(pick(seed, 100));
    let name = |seed: (i64, &str)| {
        ["ann", "bob", "admitted", "refused"][pick(seed, 4) as usize].to_owned()
    };
    let maybe = |(number, what): (i64, &'static str)| {
        (pick((what, number), 3) == 0).then_some((number, what))
    };
    let mut transaction = store.begin().await.unwrap();
    for n in 0..200 {
        // The entries span several blocks of the index of times.
        if n % 50 == 0 {
            let gap = "UPDATE audit SET number = number + 3000 \
                       WHERE number = (SELECT MAX(number) FROM audit)";
            sqlx::query(gap)
                .execute(&mut *transaction.sql)
                .await
                .unwrap();
        }
        let event = AuditEvent::new(name((n, "event")).as_str().into(), &name((n, "actor")), "")
            .with_rule(maybe((n, "rule")).map(name));
        let event = AuditEvent {
            user: maybe((n, "user")).map(name),
            ..event.with_job(JobId(n % 3))
        };
        transaction
            .record(AuditBatch {
                events: &[event],
                policy: "",
                now: at((n, "at")),
            })
            .await
            .unwrap();
    }
    transaction.commit().await.unwrap();
    let all = store
        .audit(&AuditFilter::default(), Paging::oldest(0, 999))
        .await
        .unwrap()
        .entries;
    assert_eq!(all.len(), 200);
    for case in 1000..1150 {
        let [user, rule, event] =
            ["user", "rule", "event"].map(|what| maybe((case, what)).map(name));
        let [from, to]: [Option<Timestamp>; 2] =
            ["from", "to"].map(|what| maybe((case, what)).map(at));
        let filter = AuditFilter {
            user,
            rule,
            event,
            from,
            to,
            job: maybe((case, "job")).map(|_| 1),
            ..Default::default()
        };
        let is_selected = |AuditEntry { at, event, .. }: &&AuditEntry| {
            filter
                .user
                .iter()
                .all(|user| event.user.as_ref() == Some(user) || event.actor == *user)
                && filter
                    .rule
                    .iter()
                    .all(|rule| event.rule.as_ref() == Some(rule))
                && filter
                    .event
                    .iter()
                    .all(|kind| event.kind.to_string() == *kind)
                && filter.job.iter().all(|job| event.job == Some(JobId(*job)))
                && Some(*at) >= from
                && to.is_none_or(|to| *at < to)
        };
        let order = [PageOrder::Oldest, PageOrder::Newest][case as usize % 2];
        let mut paging = Paging {
            order,
            after: None,
            limit: 13,
        };
        let mut found = Vec::new();
        loop {
            let page = store.audit(&filter, paging).await.unwrap();
            found.extend(page.entries);
            let Some(next) = page.next else { break };
            paging.after = Some(next);
        }
        assert_eq!(
            found,
            order
                .arrange(all.iter().filter(is_selected))
                .cloned()
                .collect::<Vec<_>>(),
            "{filter:?}"
        );
    }
}
