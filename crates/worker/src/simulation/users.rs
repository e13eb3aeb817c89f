//! The requests that users make of the head during the simulation.

use std::sync::Arc;

use jiff::Timestamp;
use turno_model::array::Indices;
use turno_model::ids::{Digest, JobId, NodeName, RunId, StepId};
use turno_model::request::{Gpus, GpusPer, NodeCount, Request};
use turno_model::reservation::Drain;
use turno_model::spec::{Spec, Task};
use turno_model::step::StepRequest;
use turno_sched::{NewStep, Refusal};
use turno_testing::{cpus, spec};

use super::World;
use super::head::{Head, UserReply};
use super::rng::Rng;

const LIVE_JOBS_MAX: usize = 12;

/// Submits, cancels or requeues a job, or starts or stops a step.
pub fn random_request(head: &mut Head, world: &mut World) {
    let now = head.clock(world);
    let live = head.database.live();
    let rng = &mut world.rng;
    let has_room = live.len() < LIVE_JOBS_MAX;
    let any = rng.pick(live.iter().map(|job| job.id)).unwrap_or_default();
    let running = rng
        .pick(
            live.iter()
                .filter(|job| job.running().is_some())
                .map(|job| job.id),
        )
        .unwrap_or_default();
    let description = match rng.below(20) {
        0..8 if has_room => {
            let earlier = rng.pick(world.oracle.acknowledged.keys().copied());
            submit(head, random_spec(rng, earlier), world)
        }
        8..10 => {
            let task = rng.one_in(3).then(|| Indices::one(rng.below(4) as u32));
            if task.is_none() && head.cluster.job(any).is_some() {
                head.replies.push(UserReply::Cancelled(any));
            }
            head.cluster.cancel(any, task.as_ref(), "ann", now);
            format!("cancel {any}, {task:?}")
        }
        10 => {
            if let Some(job) = head
                .cluster
                .job(running)
                .filter(|job| job.running().is_some())
            {
                let is_forced = !head.cluster.nodes_out_of_contact(job).is_empty();
                world.oracle.note_order(job.run_id(StepId::Main), is_forced);
            }
            format!(
                "requeue {running}: {:?}",
                head.cluster.requeue(running, "ann", now)
            )
        }
        11 => {
            let job = head.cluster.job(running);
            let steps = job.iter().flat_map(|job| {
                Some(
                    job.running()?
                        .live_steps
                        .iter()
                        .map(|step| job.run_id(*step)),
                )
            });
            let step: Option<RunId> = rng.pick(steps.flatten().skip(1));
            if let Some(step) = step {
                head.cluster.stop_step(step, now);
            }
            format!("stop {step:?}")
        }
        _ => start_step(head, running, rng, now),
    };
    world.oracle.log("user", description);
}

/// Sets a node down and resumes it, as an admin would. This takes its jobs off it.
pub fn set_down(node: &NodeName, head: &mut Head, world: &mut World) {
    let now = head.clock(world);
    for job in head
        .cluster
        .jobs_of("ann")
        .filter(|job| job.nodes().any(|name| name == node))
    {
        if head.cluster.nodes_out_of_contact(job).contains(node) {
            world.oracle.note_order(job.run_id(StepId::Main), true);
        }
    }
    let drain = Drain {
        reason: "off".to_owned(),
        by: "root".to_owned(),
        at: now,
        is_automatic: false,
    };
    let nodes = std::slice::from_ref(node);
    head.cluster
        .set_drain(nodes, Some(drain), true, now)
        .unwrap();
    head.cluster.set_drain(nodes, None, false, now).unwrap();
}

fn submit(head: &mut Head, spec: Spec, world: &World) -> String {
    let now = head.clock(world);
    let tasks = spec.array.as_ref().map_or(1, |array| array.indices.len());
    let mut submitted = head.cluster.submit(spec.clone(), None, now);
    if let Err(Refusal::NeedsResults(ids)) = &submitted {
        head.cluster.load_results(
            head.database
                .results()
                .into_iter()
                .filter(|(id, _)| ids.contains(id)),
        );
        submitted = head.cluster.submit(spec, None, now);
    }
    if let Ok(id) = submitted {
        head.replies.push(UserReply::Submitted(id, tasks));
    }
    format!("submit {:?}", submitted.ok())
}

fn random_spec(rng: &mut Rng, earlier: Option<JobId>) -> Spec {
    let nodes = rng.one_in(3).then(|| 2 + rng.below(2) as u32);
    let request = Request {
        nodes: nodes.map(|count| NodeCount {
            min: count,
            max: count,
        }),
        gpus: (nodes.is_none() && rng.one_in(4)).then_some(Gpus {
            count: 1,
            per: GpusPer::Job,
            model: None,
        }),
        partitions: vec![if rng.one_in(3) { "spare" } else { "main" }.into()],
        time_limit_s: rng.one_in(2).then(|| 600 * (1 + rng.below(6) as u64)),
        ..cpus(1 + rng.below(4) as u32)
    };
    let event = rng
        .pick(["after", "afterany", "afterok", "afternotok"])
        .unwrap();
    let indices = rng.pick(["0-3", "0-5%2"]).unwrap();
    let array = rng.one_in(5).then(|| indices.parse().unwrap());
    let dependency = match earlier {
        Some(id) if rng.one_in(5) => Some(Box::new(format!("{event}:{id}").parse().unwrap())),
        _ => None,
    };
    Spec {
        array,
        dependency,
        cancel_if_unsatisfiable: true,
        requeue: !rng.one_in(3),
        ..spec(request)
    }
}

fn start_step(head: &mut Head, job: JobId, rng: &mut Rng, now: Timestamp) -> String {
    // With few keys, many of these requests are an `srun` that asks again.
    let key = Digest::of(&[rng.below(3) as u8]);
    let request = StepRequest {
        tasks: rng.one_in(2).then_some(1),
        overlap: true,
        ..StepRequest::default()
    };
    let step = Arc::new(NewStep {
        has_own_name: false,
        name: Default::default(),
        task: Task::command("true"),
        environment: Default::default(),
        time_limit_s: Default::default(),
        request,
        io: Default::default(),
        setup: Default::default(),
    });
    let started = head.cluster.start_step(job, &step, Some(key), now);
    format!("step in {job}: {:?}", started.map(|record| record.number))
}
