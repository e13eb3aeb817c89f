//! `--deadline` and `--time-min`.

use turno_model::submission::Resources;

use super::support::*;

fn by_minute(deadline: i64, request: Request) -> Spec {
    let resources = Resources {
        deadline: Some(at_minute(deadline)),
        ..request.into()
    };
    spec(resources.into())
}

#[test]
fn a_job_that_can_no_longer_meet_its_deadline_ends_even_after_a_restart() {
    let mut lab = Lab::with(ONE_NODE);
    lab.submit(spec(minutes(60, cpus(4))));
    let id = lab.submit(by_minute(30, minutes(10, cpus(1))));
    lab.restart_head();
    lab.wait_until(at_minute(19));
    assert_eq!(lab.state(id).0, StateName::Pending);
    lab.wait_until(at_minute(20));
    assert_eq!(lab.state(id).0, StateName::Deadline);
}

#[test]
fn a_job_without_a_time_limit_runs_until_its_deadline() {
    let mut lab = Lab::with(ONE_NODE);
    let id = lab.submit(by_minute(30, cpus(1)));
    assert_eq!(lab.time_limit_of(id), at_minute(30));
}

#[test]
fn a_job_is_shortened_to_the_gap_before_a_booking_but_not_below_its_minimum() {
    let mut lab = Lab::with(ONE_NODE);
    lab.submit(spec(minutes(25, cpus(2))));
    let large = lab.submit(spec(minutes(60, cpus(4))));
    let flexible = |min: u64| {
        spec(Request {
            time_min_s: Some(60 * min),
            ..minutes(120, cpus(1))
        })
    };
    let too_long = lab.submit(flexible(30));
    let shortened = lab.submit(flexible(10));
    assert_eq!(lab.state(too_long).0, StateName::Pending);
    assert_eq!(lab.time_limit_of(shortened), at_minute(25));
    assert_eq!(lab.planned_start(large), Some(at_minute(25)));
}
