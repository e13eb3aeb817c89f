//! Reservations of nodes.

use jiff::tz::TimeZone;
use turno_model::reservation::Reservation;

use super::support::*;

#[test]
fn a_reservation_keeps_out_what_would_run_into_it_and_ends_its_own_jobs_in_time() {
    let mut lab = Lab::with(ONE_NODE);
    lab.cluster
        .reserve(
            Reservation {
                repeat_days: Some(7),
                ..reservation("a1", 60, 120)
            },
            lab.now,
        )
        .unwrap();
    let [long, short] = [61, 60].map(|limit| lab.submit(by("bob", minutes(limit, cpus(1)))));
    let class = lab.submit(Spec {
        reservation: Some("a1".into()),
        ..spec(minutes(90, cpus(1)))
    });
    assert_eq!(
        [long, short, class].map(|id| lab.state(id)),
        [
            waits(Reason::ReqNodeNotAvail),
            RUNNING,
            waits(Reason::Reservation)
        ]
    );
    assert_eq!(
        [long, class].map(|id| lab.planned_start(id)),
        [Some(at_minute(120)), Some(at_minute(60))]
    );
    assert_eq!(
        lab.queue_position(long).would_start_with[0].time_limit_s,
        Some(59 * 60)
    );
    lab.wait_until(lab.cluster.next_wake().unwrap());
    assert_eq!(
        lab.stored[&class].allocation().unwrap().deadline(),
        Some(at_minute(120))
    );
    lab.wait_until(lab.cluster.next_wake().unwrap());
    const WEEK: i64 = 7 * 24 * 60;
    assert_eq!(lab.state(long), RUNNING);
    assert_eq!(lab.cluster.next_wake(), Some(at_minute(WEEK + 60)));

    let other = |from, maintenance| Reservation {
        name: "other".into(),
        maintenance,
        ..reservation("a1", from, from + 30)
    };
    let tries = [
        other(30 * WEEK + 100, false),
        other(30 * WEEK + 120, false),
        other(WEEK + 70, true),
    ];
    assert_eq!(
        tries.map(|other| lab.cluster.reserve(other, lab.now).is_ok()),
        [false, true, true]
    );
}

#[test]
fn a_weekly_reservation_keeps_its_local_hour_when_the_clocks_change() {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let at = |text: &str| text.parse::<Timestamp>().unwrap();
    let class = Reservation {
        start: at("2030-03-25T09:00+01"),
        end: Some(at("2030-03-25T11:00+01")),
        repeat_days: Some(7),
        ..reservation("a1", 0, 0)
    };
    assert_eq!(
        class
            .next_repetition(at("2030-05-01T00:00Z"), &zone)
            .unwrap()
            .start,
        at("2030-05-06T09:00+02")
    );
}

#[test]
fn a_user_who_is_taken_off_a_reservation_starts_no_more_jobs_in_it() {
    let mut lab = Lab::with(ONE_NODE);
    lab.cluster
        .reserve(reservation("a1", 5, 60), lab.now)
        .unwrap();
    let id = lab.submit(Spec {
        reservation: Some("a1".into()),
        ..spec(cpus(1))
    });
    lab.cluster
        .reserve(
            Reservation {
                users: vec!["bob".into()],
                ..reservation("a1", 0, 60)
            },
            lab.now,
        )
        .unwrap();
    lab.commit();
    assert_eq!(lab.state(id), waits(Reason::Reservation));
}

#[test]
fn a_member_uses_a_reservation_without_naming_it() {
    let mut lab = Lab::with(ONE_NODE);
    let class = reservation("a1", 60, 120);
    lab.cluster.reserve(class, lab.now).unwrap();

    // It must not hold the nodes when the class begins, and it is not stopped when the class ends.
    let job = lab.submit(spec(minutes(90, cpus(1))));
    assert_eq!(lab.planned_start(job), Some(at_minute(60)));
    lab.wait_until(at_minute(60));
    let allocation = lab.stored[&job].allocation().unwrap();
    assert_eq!(allocation.deadline(), Some(at_minute(150)));
}
