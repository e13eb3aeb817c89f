//! Reservations of single CPUs and GPUs.

use turno_model::reservation::Reservation;

use super::support::*;

const GPU_NODE: &str = "[[node]]\nnames = 'g1'\ncpus = 8\nmemory = '16G'\ngpus = 'l40s:2'";

fn one_gpu(from_minute: i64, to_minute: i64) -> Reservation {
    Reservation {
        gpus_per_node: Some(1),
        ..reservation("g1", from_minute, to_minute)
    }
}

fn inside(request: Request) -> Spec {
    Spec {
        reservation: Some("g1".into()),
        ..spec(request)
    }
}

fn gpus_of(lab: &Lab, id: JobId) -> Vec<u32> {
    lab.stored[&id].allocation().unwrap().shares[0].gpus.clone()
}

#[test]
fn a_reserved_gpu_and_its_cpus_are_free_at_the_start_and_the_rest_stays_in_use() {
    let mut lab = Lab::with(GPU_NODE);
    lab.cluster.reserve(one_gpu(60, 120), lab.now).unwrap();
    let gpu_job = |limit| by("bob", minutes(limit, with_gpus(1, cpus(4))));
    let [first, second, short] = [600, 600, 60].map(|limit| lab.submit(gpu_job(limit)));
    let class = lab.submit(inside(minutes(10, with_gpus(1, cpus(4)))));
    assert_eq!([first, short].map(|id| lab.state(id)), [RUNNING; 2]);
    assert_eq!(
        [second, class].map(|id| lab.planned_start(id)),
        [Some(at_minute(120)), Some(at_minute(60))]
    );

    lab.finish_job(short);
    lab.wait_until(at_minute(60));
    assert_eq!([first, class].map(|id| gpus_of(&lab, id)), [[0], [1]]);
    lab.finish_job(class);
    let small = lab.submit(by("carol", minutes(1, cpus(1))));
    assert!([second, small].iter().all(|id| lab.state(*id) != RUNNING));
    lab.wait_until(at_minute(120));
    assert_eq!(lab.state(second), RUNNING);
}

#[test]
fn the_jobs_of_a_partial_reservation_stay_inside_it() {
    let mut lab = Lab::with(GPU_NODE);
    lab.cluster.reserve(one_gpu(0, 120), lab.now).unwrap();
    let refusal = lab.try_submit(inside(with_gpus(2, cpus(1)))).unwrap_err();
    assert!(
        refusal.to_string().contains("cpu=4,mem=8G,gres/gpu=1"),
        "{refusal}"
    );

    let [first, second] = [(); 2].map(|()| lab.submit(inside(minutes(10, with_gpus(1, cpus(1))))));
    let outsider = lab.submit(by("bob", minutes(600, with_gpus(1, cpus(4)))));
    assert_eq!([first, outsider].map(|id| lab.state(id)), [RUNNING; 2]);
    assert_eq!(lab.planned_start(second), Some(at_minute(10)));
}

#[test]
fn a_job_that_waits_for_the_whole_node_holds_up_no_other() {
    let mut lab = Lab::with(GPU_NODE);
    let endless = Reservation {
        end: None,
        ..one_gpu(0, 0)
    };
    lab.cluster.reserve(endless, lab.now).unwrap();
    let whole = lab.submit(by("bob", minutes(10, cpus(8))));
    let half = lab.submit(by("bob", minutes(600, cpus(4))));
    assert_eq!(
        [whole, half].map(|id| lab.state(id)),
        [waits(Reason::ReqNodeNotAvail), RUNNING]
    );
}

#[test]
fn partial_reservations_share_a_node_while_it_has_room_and_take_idle_gpus_first() {
    let mut lab = Lab::with(GPU_NODE);
    let [first, _] = [(); 2].map(|()| lab.submit(by("bob", minutes(600, with_gpus(1, cpus(1))))));
    lab.finish_job(first);
    let named = |name: &str| Reservation {
        name: name.into(),
        ..one_gpu(0, 60)
    };
    let results = ["x", "y", "z"].map(|name| lab.cluster.reserve(named(name), lab.now));
    assert_eq!(
        results.map(|jobs| Some(jobs.ok()?.len())),
        [Some(0), Some(1), None]
    );
    assert!(
        lab.cluster
            .reserve(reservation("g1", 30, 90), lab.now)
            .is_err()
    );

    lab.commit();
    lab.restart_head();
    let positions = |name| lab.cluster.reservation(name).unwrap().gpu_positions["g1"].clone();
    assert_eq!(["x", "y"].map(positions), [[0], [1]]);
}

#[test]
fn maintenance_has_the_whole_node_during_a_partial_reservation() {
    let mut lab = Lab::with(GPU_NODE);
    let class = Reservation {
        name: "class".into(),
        ..one_gpu(0, 600)
    };
    let maintenance = Reservation {
        maintenance: true,
        ..reservation("g1", 0, 60)
    };
    for reservation in [class, maintenance] {
        lab.cluster.reserve(reservation, lab.now).unwrap();
    }
    let test = lab.submit(inside(minutes(30, with_gpus(2, cpus(8)))));
    assert_eq!(lab.state(test), RUNNING);
}
