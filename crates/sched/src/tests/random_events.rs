//! Random sequences of events. The lab checks its invariants after each one.

use proptest::prelude::*;
use turno_model::array::Indices;
use turno_model::job::Hold;
use turno_model::request::{Gpus, NodeCount};

use super::support::*;

/// Something that happens to the cluster. `job` and `run` choose among the live ones, and `node` is
/// an index into [`NODES`].
#[derive(Clone, Debug)]
enum Event {
    Submit(Box<Spec>),
    Finish {
        run: usize,
    },
    Cancel {
        job: usize,
        task: Option<u32>,
    },
    StartStep {
        job: usize,
    },
    Wait,
    Reboot {
        node: usize,
    },
    Rejoin {
        node: usize,
    },
    /// The node is silent until its jobs are given up on, and then comes back with them.
    FallSilent {
        node: usize,
    },
    Hold {
        job: usize,
        task: Option<u32>,
        is_held: bool,
    },
    Requeue {
        job: usize,
    },
    Resize {
        job: usize,
        cpus: u32,
    },
    Drain {
        node: usize,
        is_drained: bool,
    },
    Reserve {
        node: usize,
        in_minutes: i64,
        for_minutes: i64,
    },
    AskWhy {
        job: usize,
    },
}

fn sometimes(range: std::ops::Range<u32>) -> impl Strategy<Value = Option<u32>> {
    prop::option::weighted(0.3, range)
}

fn any_dependency() -> impl Strategy<Value = Option<String>> {
    let kinds = &["after", "afterany", "afterok", "afternotok", "aftercorr"][..];
    let on_job =
        (prop::sample::select(kinds), 1..12u32).prop_map(|(kind, id)| Some(format!("{kind}:{id}")));
    prop_oneof![
        6 => Just(None),
        1 => Just(Some("singleton".to_owned())),
        3 => on_job,
    ]
}

prop_compose! {
    fn any_request()(
        cpus_per_task in 1..5u32,
        tasks in sometimes(1..9),
        nodes_min in sometimes(1..4),
        extra_nodes in 0..2u32,
        tasks_per_node in sometimes(1..3),
        gpus in sometimes(1..3),
        shards in sometimes(1..5),
        gpu_memory_gib in prop::option::weighted(0.2, 1..45u64),
        per in prop::sample::select(&[GpusPer::Job, GpusPer::Node, GpusPer::Task][..]),
        exclusive in prop::bool::weighted(0.1),
        limit_minutes in prop::option::of(1..6u64),
        partitions in prop::sample::select(&["main", "main", "spare", "spare,main"][..]),
    ) -> Request {
        Request {
            tasks,
            nodes: nodes_min.map(|min| NodeCount { min, max: min + extra_nodes }),
            tasks_per_node,
            gpus: gpus.map(|count| Gpus { count, per, model: None }),
            shards: match (shards, gpus) {
                (Some(count), None) => with_shards(count.into(), cpus(1)).shards,
                _ => None,
            },
            gpu_memory_mib: gpu_memory_gib.map(|gib| gib << 10),
            exclusive,
            partitions: partitions.split(',').map(Into::into).collect(),
            time_limit_s: limit_minutes.map(|minutes| 60 * minutes),
            ..cpus(cpus_per_task)
        }
    }
}

prop_compose! {
    fn any_spec()(
        request in any_request(),
        array in prop::option::weighted(0.2, prop::sample::select(&["0-3", "1-5%2", "7"][..])),
        begin_minute in sometimes(0..3),
        requeue in any::<bool>(),
        user in prop::sample::select(&["ann", "bobby"][..]),
        dependency in any_dependency(),
    ) -> Spec {
        Spec {
            array: array.map(|text| text.parse().unwrap()),
            begin: begin_minute.map(|minute| at_minute(minute.into())),
            requeue,
            dependency: dependency.map(|text| Box::new(text.parse().unwrap())),
            cancel_if_unsatisfiable: true,
            ..by(user, request)
        }
    }
}

fn any_event() -> impl Strategy<Value = Event> {
    let job = any::<usize>;
    let task = || prop::option::of(0..6u32);
    let node = || 0..NODES.len();
    prop_oneof![
        5 => any_spec().prop_map(|spec| Event::Submit(Box::new(spec))),
        4 => any::<usize>().prop_map(|run| Event::Finish { run }),
        1 => (job(), task()).prop_map(|(job, task)| Event::Cancel { job, task }),
        1 => job().prop_map(|job| Event::StartStep { job }),
        1 => Just(Event::Wait),
        1 => node().prop_map(|node| Event::Reboot { node }),
        1 => node().prop_map(|node| Event::Rejoin { node }),
        1 => node().prop_map(|node| Event::FallSilent { node }),
        1 => (job(), task(), any::<bool>())
            .prop_map(|(job, task, is_held)| Event::Hold { job, task, is_held }),
        1 => job().prop_map(|job| Event::Requeue { job }),
        1 => (job(), 1..5u32).prop_map(|(job, cpus)| Event::Resize { job, cpus }),
        1 => (node(), any::<bool>()).prop_map(|(node, is_drained)| Event::Drain { node, is_drained }),
        1 => (node(), 0..4i64, 1..4i64).prop_map(|(node, in_minutes, for_minutes)| {
            Event::Reserve { node, in_minutes, for_minutes }
        }),
        1 => job().prop_map(|job| Event::AskWhy { job }),
    ]
}

/// Returns the item at `index`, which wraps around.
fn pick<T>(mut items: impl ExactSizeIterator<Item = T>, index: usize) -> Option<T> {
    let count = items.len().max(1);
    items.nth(index % count)
}

/// Returns the id of a live job, or an id that no job has if there is none.
fn pick_job(lab: &Lab, index: usize) -> JobId {
    let ids = lab.cluster.jobs.iter().map(|job| job.id);
    pick(ids, index).unwrap_or_default()
}

fn resize(lab: &mut Lab, id: JobId, cpus: u32) {
    let Some(job) = lab.cluster.jobs.queued(id) else {
        return;
    };
    let request = Request {
        cpus_per_task: Some(cpus),
        ..Request::clone(&job.spec.request)
    };
    let spec = Spec {
        request: request.into(),
        ..Spec::clone(&job.spec)
    };
    if lab.cluster.check_update(id, &spec).is_ok() {
        lab.cluster.update(id, Arc::new(spec), false, lab.now);
    }
}

/// Applies an event, which the cluster may refuse. Returns how many new tasks it has accepted.
fn apply(lab: &mut Lab, event: Event) -> u32 {
    let now = lab.now;
    match event {
        Event::Submit(spec) => {
            let tasks = spec.array.as_ref().map_or(1, |array| array.indices.len());
            if lab.try_submit(*spec).is_ok() {
                return tasks;
            }
        }
        Event::Finish { run } => {
            if let Some(&run) = pick(lab.runs.keys(), run) {
                lab.finish(run);
            }
        }
        Event::Cancel { job, task } => {
            let tasks = task.map(Indices::one);
            lab.cluster
                .cancel(pick_job(lab, job), tasks.as_ref(), "ann", now);
        }
        Event::StartStep { job } => _ = lab.start_step(pick_job(lab, job), None),
        Event::Wait => lab.now += SignedDuration::from_mins(1),
        Event::Reboot { node } => lab.reboot(NODES[node]),
        Event::Rejoin { node } => lab.join(NODES[node]),
        Event::FallSilent { node } => {
            lab.cluster
                .node_disconnected(&NODES[node].into(), Duration::MAX, now);
            lab.cluster.dispatch(now);
            lab.join(NODES[node]);
        }
        Event::Hold { job, task, is_held } => {
            let id = pick_job(lab, job);
            let part = task.and_then(|task| lab.cluster.split_array(id, &Indices::one(task), now));
            lab.cluster
                .set_hold(part.unwrap_or(id), is_held.then_some(Hold::User), now);
        }
        Event::Requeue { job } => _ = lab.cluster.requeue(pick_job(lab, job), "ann", now),
        Event::Resize { job, cpus } => resize(lab, pick_job(lab, job), cpus),
        Event::Drain { node, is_drained } => {
            let set_down = node == 0;
            lab.cluster
                .set_drain(&[NODES[node].into()], is_drained.then(drain), set_down, now)
                .unwrap();
        }
        Event::Reserve {
            node,
            in_minutes,
            for_minutes,
        } => {
            let start = now.as_second() / 60 + in_minutes;
            _ = lab
                .cluster
                .reserve(reservation(NODES[node], start, start + for_minutes), now);
        }
        Event::AskWhy { job } => {
            if let Some(job) = lab.cluster.job(pick_job(lab, job)) {
                lab.cluster.diagnose(job, now);
            }
        }
    }
    0
}

/// Lifts all drains and holds, lets the reservations pass, and ends runs until none is left.
fn run_everything(lab: &mut Lab) {
    lab.now += SignedDuration::from_hours(1);
    lab.cluster
        .set_drain(&NODES.map(Into::into), None, false, lab.now)
        .unwrap();
    for &id in lab.stored.keys() {
        lab.cluster.set_hold(id, None, lab.now);
    }
    lab.commit();
    while let Some(&run) = lab.runs.keys().next() {
        lab.finish(run);
        lab.commit();
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    /// After each event, the head may crash between its commit and its commands.
    #[test]
    fn whatever_happens_nothing_is_overbooked_and_every_accepted_task_ends_once(
        events in prop::collection::vec((any_event(), prop::bool::weighted(0.15)), 1..60),
        backfill in any::<bool>(),
        gpu_shards in prop::sample::select(&["", "gpu_shards = 4", "gpu_shards = 7"][..]),
    ) {
        let nodes = format!("{THREE_NODES}\ngpu_memory = '40G'\n{gpu_shards}");
        let scheduler = format!("[scheduler]\nbackfill = {backfill}\nmax_age = '3m'");
        let mut lab = Lab::with(&format!("{scheduler}\n{nodes}\n{PREEMPTIBLE}"));
        let mut accepted_tasks = 0;
        for (event, crashes) in events {
            accepted_tasks += apply(&mut lab, event);
            if crashes {
                lab.commit_and_lose_commands();
                lab.restart_head();
            } else {
                lab.commit();
            }
        }

        run_everything(&mut lab);
        prop_assert!(lab.cluster.jobs.is_empty() && lab.cluster.queue.is_empty());
        prop_assert_eq!(lab.stored.values().map(Job::task_count).sum::<u32>(), accepted_tasks);
    }
}
