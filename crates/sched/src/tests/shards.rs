//! Jobs that share GPUs.

use turno_model::health::{GpuHealth, GpuSample, GpuUse, Health};
use turno_model::outcome::Ending;
use turno_model::reservation::Reservation;
use turno_model::shards::GpuShare;

use super::policy::{lab_with_nodes_and_rule, reason};
use super::support::*;
use crate::NewLayout;

/// Returns the settings of nodes that each have so many GPUs of 40G.
fn nodes(names: &str, gpus: u32, settings: &str) -> String {
    format!(
        "[[node]]\nnames = '{names}'\ncpus = 32\nmemory = '256G'\ngpus = 'l40s:{gpus}'\n\
         gpu_memory = '40G'\n{settings}\n"
    )
}

fn quartered(gpus: u32) -> String {
    nodes("g1", gpus, "gpu_shards = 4")
}

fn shards(count: u64) -> Request {
    with_shards(count, cpus(1))
}

fn whole_gpu() -> Request {
    with_gpus(1, cpus(1))
}

fn gpu_memory(gib: u64) -> Request {
    Request {
        gpu_memory_mib: Some(gib << 10),
        ..cpus(1)
    }
}

/// Returns a running job's first GPU, as in `g1:0`.
fn gpu_of(lab: &Lab, id: JobId) -> String {
    let share = &lab.stored[&id].allocation().unwrap().shares[0];
    format!("{}:{}", share.node, share.gpus[0])
}

fn part_of(lab: &Lab, id: JobId) -> GpuShare {
    let share = &lab.stored[&id].allocation().unwrap().shares[0];
    share.gpu_share.unwrap()
}

fn refusal(lab: &mut Lab, request: Request) -> String {
    lab.try_submit(spec(request)).unwrap_err().to_string()
}

#[test]
fn a_share_lies_on_the_fullest_gpu_with_room_and_a_whole_gpu_is_never_shared() {
    let mut lab = Lab::with(&quartered(3));
    let requests = [shards(2), shards(3), shards(1), whole_gpu(), shards(1)];
    let ids = requests.map(|request| lab.submit(spec(request)));
    let gpus = ids.map(|id| gpu_of(&lab, id));
    assert_eq!(gpus, ["g1:0", "g1:1", "g1:1", "g1:2", "g1:0"]);

    // One shard is free on each of two GPUs.
    lab.finish_job(ids[2]);
    let waiting = [shards(2), whole_gpu()].map(|request| lab.submit(spec(request)));
    lab.restart_head();
    assert_eq!(waiting.map(|id| lab.state(id).0), [StateName::Pending; 2]);
    let free = lab.queue_position(waiting[0]).free;
    assert_eq!(free.gpus, 0);
    assert_eq!(free.gpu_memory_mib_on_one, Some(10 << 10));

    lab.finish_job(ids[1]);
    assert_eq!(gpu_of(&lab, waiting[0]), "g1:1");
    assert_eq!(lab.state(waiting[1]).0, StateName::Pending);
}

#[test]
fn a_share_goes_to_a_later_node_rather_than_divide_a_free_gpu() {
    let mut lab = Lab::with(&nodes("g[1-2]", 1, "gpu_shards = 4"));
    lab.submit(spec(on("g2", shards(1))));
    let second = lab.submit(spec(shards(2)));
    assert_eq!(gpu_of(&lab, second), "g2:0");

    let wide = lab.submit(spec(on_nodes(2, shards(1))));
    assert_eq!(lab.stored[&wide].allocation().unwrap().gpus(), 0.5);
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_one_that_needs_the_whole_gpu() {
    let mut lab = Lab::with(&quartered(1));
    let first = lab.submit(by("ann", minutes(10, shards(1))));
    let large = lab.submit(by("bobby", minutes(60, whole_gpu())));
    assert_eq!(lab.planned_start(large), Some(at_minute(10)));

    let mut running = vec![first];
    for minute in 1..10 {
        lab.wait_until(at_minute(minute));
        let id = lab.submit(by("ann", minutes(8, shards(1))));
        assert_eq!(lab.state(id) == RUNNING, minute <= 2, "{minute}");
        if lab.state(id) == RUNNING {
            running.push(id);
        }
    }
    let endless = lab.submit(by("ann", shards(1)));
    assert_eq!(lab.state(endless).0, StateName::Pending);

    lab.wait_until(at_minute(10));
    for id in running {
        lab.finish_job(id);
    }
    assert_eq!(lab.state(large), RUNNING);
}

#[test]
fn gpu_memory_is_rounded_up_to_shards_of_the_gpu_that_the_job_gets() {
    let mut lab = Lab::with(&quartered(2));
    let ids = [10, 11, 40].map(|gib| lab.submit(spec(gpu_memory(gib))));
    let parts = ids.map(|id| part_of(&lab, id));
    assert_eq!(parts.map(|part| part.shards), [1, 2, 4]);
    assert_eq!(parts[1].memory_mib, Some(20 << 10));

    assert!(refusal(&mut lab, gpu_memory(41)).contains("ask for --gpu-memory=40G or less"));
    assert!(refusal(&mut lab, with_gpus(1, gpu_memory(41))).contains("no GPU in main has 41G"));
    assert!(refusal(&mut lab, shards(5)).contains("has more than 4"));
    let mut other_model = shards(1);
    other_model.shards.as_mut().unwrap().model = Some("a100".into());
    assert!(refusal(&mut lab, other_model).contains("--gres=shard:l40s:1"));

    let mut unshared = Lab::with(&nodes("g1", 1, ""));
    assert!(refusal(&mut unshared, shards(1)).contains("set gpu_shards"));
}

#[test]
fn a_measured_size_counts_and_a_faulty_gpu_gets_no_share() {
    let mut lab = Lab::with(&quartered(2));
    let measured = GpuHealth {
        sample: Some(GpuSample {
            memory_mib: 80 << 10,
            ..GpuSample::default()
        }),
        ..GpuHealth::default()
    };
    let faulty = GpuHealth {
        out: Some("it needs a reset".into()),
        ..GpuHealth::default()
    };
    let health = Health {
        gpus: vec![faulty, measured],
        ..Health::default()
    };
    lab.cluster
        .apply_health_report(&"g1".into(), health, lab.now);

    let first = lab.submit(spec(gpu_memory(60)));
    let second = lab.submit(spec(shards(2)));
    assert_eq!(gpu_of(&lab, first), "g1:1");
    assert_eq!(part_of(&lab, first).shards, 3);
    assert_eq!(lab.queue_position(second).gpus_out.len(), 1);
}

#[test]
fn preemption_takes_all_sharers_for_a_whole_gpu_and_only_enough_for_a_share() {
    for (request, victims) in [(shards(1), 1), (shards(3), 2), (whole_gpu(), 3)] {
        let mut lab = Lab::with(&(quartered(1) + PREEMPTIBLE));
        let spare = [1, 1, 2].map(|count| lab.submit(spec(in_spare(shards(count)))));
        let preemptor = lab.submit(by("other", request));
        let warned: Vec<_> = lab.signals.iter().map(|(id, _)| *id).collect();
        assert_eq!(warned, spare[3 - victims..]);
        for id in warned {
            lab.finish_job(id);
        }
        assert_eq!(lab.state(preemptor), RUNNING);
    }
}

#[test]
fn a_share_preempts_a_whole_gpu_job_but_only_the_one_that_loses_least() {
    let mut lab = Lab::with(&(quartered(2) + PREEMPTIBLE));
    lab.submit(spec(in_spare(whole_gpu())));
    lab.wait_until(at_minute(5));
    let younger = lab.submit(spec(in_spare(whole_gpu())));
    lab.wait_until(at_minute(6));
    let preemptors = [1, 2].map(|count| lab.submit(by("other", shards(count))));
    assert_eq!(lab.signals, [(younger, 15)]);
    lab.finish_job(younger);
    assert_eq!(preemptors.map(|id| gpu_of(&lab, id)), ["g1:1", "g1:1"]);
}

#[test]
fn a_reserved_gpu_is_shared_only_by_the_jobs_of_its_reservation() {
    let mut lab = Lab::with(&quartered(2));
    let class = Reservation {
        gpus_per_node: Some(1),
        ..reservation("g1", 0, 60)
    };
    lab.cluster.reserve(class, lab.now).unwrap();
    let inside = [2, 2].map(|count| {
        lab.submit(Spec {
            reservation: Some("g1".into()),
            ..spec(minutes(10, shards(count)))
        })
    });
    assert_eq!(inside.map(|id| gpu_of(&lab, id)), ["g1:1", "g1:1"]);

    lab.finish_job(inside[0]);
    let outside = [4, 1].map(|count| lab.submit(by("bob", minutes(10, shards(count)))));
    assert_eq!(gpu_of(&lab, outside[0]), "g1:0");
    assert_eq!(lab.state(outside[1]).0, StateName::Pending);
}

#[test]
fn shares_count_as_fractions_against_limits_and_in_the_bill() {
    let thirds = nodes("g1", 2, "gpu_shards = 3");
    let mut lab = lab_with_nodes_and_rule(&thirds, "max = { running_gpus = 1 }");
    let ids = [(); 4].map(|()| lab.submit(spec(shards(1))));
    let limited = Some(Reason::PolicyLimit);
    assert_eq!(ids.map(|id| reason(&lab, id)), [None, None, None, limited]);

    let billing = |lab: &Lab, id| lab.stored[&id].allocation().unwrap().billing;
    let without_gpu = lab.submit(spec(cpus(1)));
    let for_gpu = billing(&lab, ids[0]) - billing(&lab, without_gpu);
    assert!((for_gpu - 16.0 / 3.0).abs() < 1e-9);

    let rule = "period = 'day'\nmax = { gpu_hours = 1 }";
    let mut lab = lab_with_nodes_and_rule(&quartered(1), rule);
    let ids = [(); 3].map(|()| lab.submit(spec(minutes(120, shards(1)))));
    lab.now = at_minute(120);
    lab.finish_job(ids[0]);
    assert_eq!([ids[1], ids[2]].map(|id| reason(&lab, id)), [None, limited]);
}

#[test]
fn a_rule_that_allows_no_gpu_allows_no_share() {
    for limit in ["job_gpus", "running_gpus", "gpu_hours"] {
        let period = if limit == "gpu_hours" {
            "period = 'day'"
        } else {
            ""
        };
        let rule = format!("{period}\nmax = {{ {limit} = 0 }}");
        let lab = lab_with_nodes_and_rule(&nodes("g1", 1, "gpu_shards = 100"), &rule);
        for request in [shards(1), gpu_memory(1)] {
            let job = spec(minutes(1, request));
            let violation = lab
                .cluster
                .policy_check()
                .permanent_violation(&job, lab.now);
            assert!(violation.unwrap().message.contains(limit));
        }
    }
}

#[test]
fn running_jobs_keep_their_parts_when_the_number_of_shards_changes() {
    let mut lab = Lab::with(&quartered(1));
    let reconfigure = |lab: &mut Lab, settings| {
        let config = parse_config(&nodes("g1", 1, settings));
        let layout = NewLayout {
            nodes: &config.nodes,
            partitions: &config.partitions,
            joined: Default::default(),
        };
        lab.cluster.reconfigure(&layout, lab.now);
        lab.commit();
    };
    let half = lab.submit(spec(shards(2)));
    reconfigure(&mut lab, "gpu_shards = 8");
    let [too_large, other_half] = [5, 4].map(|count| lab.submit(spec(minutes(1, shards(count)))));
    assert_eq!(lab.state(too_large).0, StateName::Pending);
    assert_eq!(lab.state(other_half), RUNNING);

    lab.finish_job(other_half);
    reconfigure(&mut lab, "");
    let large = lab.submit(spec(whole_gpu()));
    assert_eq!(lab.state(large).0, StateName::Pending);
    lab.finish_job(half);
    assert_eq!(lab.state(large), RUNNING);
}

#[test]
fn a_job_that_passes_its_share_on_its_second_node_ends_and_is_not_run_again() {
    let mut lab = Lab::with(&nodes("g[1-2]", 1, "gpu_shards = 4"));
    let id = lab.submit(Spec {
        requeue: true,
        ..spec(on_nodes(2, shards(1)))
    });
    let gpu_use = GpuUse {
        peak_memory_mib: 11_000,
        memory_mib: 10_240,
        is_over_share: true,
        ..GpuUse::default()
    };
    let outcome = Outcome {
        gpu_use: Some(Box::new(gpu_use.clone())),
        ..Outcome::failed(Ending::OutOfGpuMemory, gpu_use.excess_cause().unwrap())
    };
    lab.report(&"g2".into(), lab.main_run(id), outcome);
    lab.commit();
    lab.finish_job(id);

    let outcome = &lab.stored[&id].ended().unwrap().outcome;
    assert_eq!(outcome.state_name(), StateName::OutOfMemory);
    assert_eq!(outcome.gpu_use.as_ref().unwrap().peak_memory_mib, 11_000);
}

#[test]
fn a_job_goes_to_the_node_on_which_its_part_is_smallest() {
    for (first, second, finer) in [(4, 8, "g2:0"), (8, 4, "g1:0")] {
        let g1 = nodes("g1", 1, &format!("gpu_shards = {first}"));
        let g2 = nodes("g2", 1, &format!("gpu_shards = {second}"));
        let mut lab = Lab::with(&(g1 + &g2));
        let id = lab.submit(spec(gpu_memory(4)));
        assert_eq!(gpu_of(&lab, id), finer);
        assert_eq!(part_of(&lab, id).fraction(), 0.125);
    }
}
