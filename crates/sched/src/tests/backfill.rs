//! Backfill, planned starts, and what `turno why` is told.

use proptest::prelude::*;
use turno_model::request::{Gpus, NodeCount};
use turno_model::submission::JobChange;

use super::support::*;
use crate::BOOKINGS_MAX;

#[test]
fn a_job_starts_out_of_order_only_if_it_ends_before_every_job_ahead_is_due() {
    let mut lab = Lab::with(ONE_NODE);
    lab.submit(spec(minutes(60, cpus(2))));
    let [second, third] =
        [minutes(30, cpus(3)), minutes(30, cpus(4))].map(|request| lab.submit(spec(request)));
    // It fits beside the second job, but would still be running when the third is due.
    let long = lab.submit(spec(minutes(91, cpus(1))));
    let short = lab.submit(spec(minutes(90, cpus(1))));
    assert_eq!(
        [second, long, short].map(|id| lab.state(id)),
        [waits(Reason::Resources), waits(Reason::Priority), RUNNING]
    );
    assert_eq!(
        [second, third, long].map(|id| lab.planned_start(id)),
        [60, 90, 120].map(|minute| Some(at_minute(minute)))
    );
}

#[test]
fn without_backfill_no_job_overtakes_but_starts_are_still_planned() {
    let mut lab = Lab::with(&format!("[scheduler]\nbackfill = false\n{ONE_NODE}"));
    let [_, _, short] = [
        minutes(60, cpus(2)),
        minutes(30, cpus(4)),
        minutes(1, cpus(1)),
    ]
    .map(|request| lab.submit(spec(request)));
    assert_eq!(lab.state(short), waits(Reason::Priority));
    assert_eq!(lab.planned_start(short), Some(at_minute(90)));
}

#[test]
fn behind_a_job_with_no_limit_no_start_is_promised_and_only_limited_jobs_overtake() {
    let mut lab = Lab::with(ONE_NODE);
    let [_, wide, endless, limited] =
        [cpus(2), cpus(4), cpus(1), minutes(5, cpus(1))].map(|request| lab.submit(spec(request)));
    assert_eq!(lab.planned_start(wide), None);
    assert_eq!(lab.state(endless), waits(Reason::Priority));
    assert_eq!(lab.state(limited), RUNNING);
}

#[test]
fn a_gpu_is_kept_for_the_job_that_is_booked_on_it() {
    let mut lab = Lab::new();
    let gpu_job = |count, model: &str, limit| {
        spec(minutes(
            limit,
            Request {
                gpus: Some(Gpus {
                    count,
                    per: GpusPer::Node,
                    model: Some(model.into()),
                }),
                ..cpus(1)
            },
        ))
    };
    let jobs = [
        gpu_job(1, "l40s", 60),
        gpu_job(2, "l40s", 60),
        gpu_job(1, "l40s", 61),
        gpu_job(1, "a100", 500),
    ]
    .map(|spec| lab.submit(spec));
    assert_eq!(
        jobs.map(|id| lab.state(id) == RUNNING),
        [true, false, false, true]
    );
}

#[test]
fn a_flood_for_one_node_neither_hides_a_later_wide_job_nor_lets_it_be_overtaken() {
    let mut lab = Lab::new();
    for limit in 1..=BOOKINGS_MAX as u64 + 50 {
        lab.try_submit(by("flood", minutes(limit, on("g1", cpus(8)))))
            .unwrap();
    }
    lab.submit(by("flood", minutes(10, on("a1", cpus(2)))));
    lab.restart_head();
    let [wide, long, short] = [(60, 4), (60, 1), (5, 1)].map(|(limit, size)| {
        lab.submit(Spec {
            nice: 2_000_000,
            ..spec(minutes(limit, on("a1", cpus(size))))
        })
    });
    assert_eq!(
        [wide, long, short].map(|id| lab.state(id) == RUNNING),
        [false, false, true]
    );
}

#[test]
fn every_smaller_request_that_is_offered_does_start() {
    let set_up = || {
        let mut lab = Lab::with(ONE_NODE);
        let jobs = [
            minutes(60, cpus(1)),
            minutes(30, cpus(4)),
            minutes(120, cpus(4)),
        ]
        .map(|request| lab.submit(spec(request)));
        (lab, jobs)
    };
    let (lab, [_, second, third]) = set_up();
    assert!(
        lab.queue_position(second).would_start_with
            == [JobChange {
                cpus_per_task: Some(3),
                ..JobChange::default()
            }]
    );
    let position = lab.queue_position(third);
    assert_eq!(
        position.would_start_with,
        [JobChange {
            cpus_per_task: Some(3),
            time_limit_s: Some(59 * 60),
            ..JobChange::default()
        }]
    );
    assert_eq!(position.ahead.own, 1);
    assert_eq!(position.ahead.total(), 1);
    for id in [second, third] {
        let (mut lab, _) = set_up();
        lab.change(id, &lab.queue_position(id).would_start_with[0]);
        assert_eq!(lab.state(id), RUNNING);
    }
}

#[test]
fn a_wide_job_keeps_its_nodes_through_a_restart_but_not_for_a_node_that_stays_away() {
    let mut lab = Lab::new();
    lab.submit(spec(minutes(10, on("g1", cpus(8)))));
    let wide = lab.submit(spec(minutes(5, on_nodes(3, cpus(4)))));
    let long = lab.submit(spec(minutes(60, cpus(4))));
    lab.restart_head();
    assert_eq!(lab.planned_start(wide), Some(at_minute(10)));
    assert_eq!(lab.state(long), waits(Reason::Priority));
    lab.cluster
        .node_disconnected(&"g1".into(), Duration::ZERO, lab.now);
    lab.commit();
    assert_eq!(lab.state(wide), waits(Reason::ReqNodeNotAvail));
    assert_eq!(lab.state(long).0, StateName::Pending);
    lab.wait_until(at_minute(1));
    assert_eq!(lab.state(long), RUNNING);
}

#[test]
fn a_job_that_is_booked_for_after_a_reservation_is_not_overtaken_meanwhile() {
    let mut lab = Lab::new();
    let mut for_others = reservation("a1", 0, 5);
    for_others.users = vec!["bob".into()];
    lab.cluster.reserve(for_others, lab.now).unwrap();
    let wide = lab.submit(spec(minutes(
        10,
        Request {
            exclusive: true,
            ..on_nodes(3, cpus(1))
        },
    )));
    let [long, short] = [60, 5].map(|limit| lab.submit(spec(minutes(limit, cpus(1)))));
    assert_eq!(lab.planned_start(wide), Some(at_minute(5)));
    assert_eq!(lab.state(long).0, StateName::Pending);
    assert_eq!(lab.state(short), RUNNING);
}

#[test]
fn a_job_for_one_named_node_is_told_of_that_node_alone() {
    let mut lab = Lab::new();
    let [_, id] = [(); 2].map(|()| lab.submit(spec(on("a1", cpus(4)))));
    let position = lab.queue_position(id);
    assert_eq!(position.free.nodes, 1);
    assert_eq!(position.free.cpus, 0);
    assert_eq!(
        position.would_start_with,
        [JobChange {
            required_nodes: Some(Vec::new()),
            ..JobChange::default()
        }]
    );
}

prop_compose! {
    fn any_request()(
        cpus_per_task in 1..5u32,
        tasks in prop::option::weighted(0.3, 1..9u32),
        nodes in prop::option::weighted(0.3, 1..4u32),
        gpus in prop::option::weighted(0.3, 1..3u32),
        limit in 1..50u64,
    ) -> Request {
        Request {
            tasks,
            nodes: nodes.map(|min| NodeCount { min, max: min }),
            gpus: gpus.map(|count| Gpus { count, per: GpusPer::Job, model: None }),
            ..minutes(limit, cpus(cpus_per_task))
        }
    }
}

/// Lets the runs end at their time limits, up to `until`.
fn run_to_limits(lab: &mut Lab, until: Timestamp) {
    while let Some(next) = lab.runs.keys().map(|run| lab.time_limit_of(run.job)).min()
        && next <= until
    {
        lab.now = next;
        let due: Vec<_> = lab
            .runs
            .keys()
            .filter(|run| lab.time_limit_of(run.job) == next)
            .copied()
            .collect();
        for run in due {
            lab.finish(run);
        }
        lab.commit();
    }
}

/// Returns the jobs that have a planned start, in order of id.
fn planned_starts(lab: &Lab) -> Vec<(JobId, Timestamp)> {
    lab.cluster
        .jobs
        .iter()
        .filter_map(|job| Some((job.id, lab.planned_start(job.id)?)))
        .collect()
}

fn started_at(lab: &Lab, id: JobId) -> Timestamp {
    lab.stored[&id].allocation().unwrap().started
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn on_one_node_no_job_starts_later_than_it_was_first_told(
        jobs in prop::collection::vec((1..9u32, 1..50u64, 0..10i64), 1..40),
    ) {
        let mut lab = Lab::with("[[node]]\nnames = 'a1'\ncpus = 8\nmemory = '8G'");
        let mut promises = Vec::new();
        let mut minute = 0;
        for (size, limit, pause) in jobs {
            minute += pause;
            run_to_limits(&mut lab, at_minute(minute));
            lab.now = at_minute(minute);
            let id = lab.submit(spec(minutes(limit, cpus(size))));
            promises.push((id, lab.planned_start(id).unwrap_or(lab.now)));
        }

        run_to_limits(&mut lab, Timestamp::MAX);
        for (id, promised) in promises {
            prop_assert!(started_at(&lab, id) <= promised, "job {id} is late");
        }
    }

    #[test]
    fn a_new_job_changes_no_planned_start_and_the_first_job_starts_as_planned(
        requests in prop::collection::vec(any_request(), 1..30),
    ) {
        let mut lab = Lab::new();
        for request in requests {
            let before = planned_starts(&lab);
            if lab.try_submit(spec(request)).is_ok() {
                lab.commit();
                prop_assert_eq!(&planned_starts(&lab)[..before.len()], &before[..]);
            }
        }

        let first = planned_starts(&lab).first().copied();
        run_to_limits(&mut lab, Timestamp::MAX);
        if let Some((id, promised)) = first {
            prop_assert!(started_at(&lab, id) <= promised);
        }
    }
}
