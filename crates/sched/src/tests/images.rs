//! Pinning a job's images, keeping their pulls out of its time limit, and placing contained jobs.

use turno_model::health::Health;
use turno_model::image::{IMAGES_PER_JOB_MAX, ImageDigest, PinnedImage, PullProgress, PullReport};
use turno_model::outcome::Ending;
use turno_model::spec::View;

use super::support::*;

fn found(name: &str, version: u8) -> PinnedImage {
    PinnedImage {
        name: name.to_owned(),
        digest: ImageDigest([version; 32]),
    }
}

/// Lets `minutes` pass, and has a node report a pull of that length, or its end.
fn pull_for(lab: &mut Lab, node: &str, run: RunId, minutes: u64, is_over: bool) {
    let report = PullReport {
        progress: (!is_over).then_some(PullProgress::Unpacking),
        elapsed_ms: minutes * 60_000,
    };
    lab.now = lab
        .now
        .checked_add(Duration::from_secs(minutes * 60))
        .unwrap();
    lab.cluster.note_pull(&node.into(), run, report, lab.now);
    lab.commit();
}

/// Starts a job of an hour on `a1`, and returns it with the run of a step.
fn job_with_step(lab: &mut Lab) -> (JobId, RunId) {
    let id = lab.submit(spec(minutes(60, cpus(1))));
    let step = StepId::Numbered(lab.start_step(id, None).unwrap());
    (id, lab.cluster.jobs[id].run_id(step))
}

#[test]
fn the_first_digest_wins_and_a_job_has_a_bounded_number_of_images() {
    let mut lab = Lab::with(ONE_NODE);
    let (id, step) = job_with_step(&mut lab);
    lab.cluster.pin_image(&"other".into(), step, found("a", 1));
    lab.cluster.pin_image(&"a1".into(), step, found("a", 2));
    lab.commit();
    lab.restart_head();
    lab.cluster.pin_image(&"a1".into(), step, found("a", 3));
    assert_eq!(lab.cluster.jobs[id].status.images, [found("a", 2)]);

    for number in 0..IMAGES_PER_JOB_MAX {
        lab.cluster
            .pin_image(&"a1".into(), step, found(&number.to_string(), 1));
    }
    let answer = lab.cluster.effects.commands.last();
    assert!(matches!(
        answer,
        Some((_, crate::NodeCommand::UseImage(_, Err(_))))
    ));
}

#[test]
fn a_job_starts_when_its_image_is_there_but_ends_before_maintenance() {
    let mut lab = Lab::with(ONE_NODE);
    lab.cluster
        .reserve(reservation("a1", 80, 120), lab.now)
        .unwrap();
    let id = lab.submit(spec(minutes(60, cpus(1))));
    let run = lab.main_run(id);
    pull_for(&mut lab, "a1", run, 10, false);
    assert_eq!(lab.time_limit_of(id), at_minute(70));

    pull_for(&mut lab, "a1", run, 30, true);
    assert_eq!(
        lab.cluster.jobs[id].allocation().unwrap().started,
        at_minute(40)
    );
    assert_eq!(lab.time_limit_of(id), at_minute(80));
}

#[test]
fn a_step_s_pull_extends_the_limit_by_at_most_an_hour() {
    let mut lab = Lab::with(ONE_NODE);
    let (id, step) = job_with_step(&mut lab);
    lab.wait_until(at_minute(5));
    pull_for(&mut lab, "a1", step, 10, true);
    lab.restart_head();
    assert_eq!(lab.time_limit_of(id), at_minute(70));
    pull_for(&mut lab, "a1", step, 54, true);
    assert_eq!(lab.time_limit_of(id), at_minute(120));
}

#[test]
fn a_step_s_pull_does_not_extend_the_limit_into_maintenance() {
    let mut lab = Lab::with(ONE_NODE);
    lab.cluster
        .reserve(reservation("a1", 65, 120), lab.now)
        .unwrap();
    let (id, step) = job_with_step(&mut lab);
    pull_for(&mut lab, "a1", step, 10, true);
    assert_eq!(lab.time_limit_of(id), at_minute(65));
}

#[test]
fn a_pull_that_fails_on_a_second_node_fails_the_job() {
    let mut lab = Lab::new();
    let mut job = spec(on_nodes(2, cpus(1)));
    job.task.view = Some(Box::new(View {
        image: Some("/image.tar".to_owned()),
        ..View::default()
    }));
    let id = lab.submit(job);
    let run = lab.main_run(id);
    let second = lab.cluster.jobs[id].nodes().nth(1).unwrap().clone();
    lab.report(
        &second,
        run,
        Outcome::failed(Ending::NotStarted, "no image"),
    );
    lab.commit();
    lab.finish_job(id);
    assert_eq!(lab.state(id).0, StateName::Failed);
}

#[test]
fn a_contained_job_waits_for_a_node_that_can_contain_it() {
    let mut lab = Lab::with("[[node]]\nnames = 'a[1-2]'\ncpus = 4\nmemory = '8G'");
    let mut health = Health::default();
    health.confinement.cannot_contain = true;
    lab.cluster
        .apply_health_report(&"a1".into(), health, lab.now);
    let first = lab.submit(spec(on("a1", cpus(4))));
    let second = lab.submit(spec(cpus(4)));
    let [contained, in_image] = [true, false].map(|is_contained| {
        let mut job = spec(cpus(4));
        job.task.view = Some(Box::new(View {
            is_contained,
            image: Some("/image.tar".to_owned()),
            ..View::default()
        }));
        lab.submit(job)
    });

    lab.finish_job(first);
    assert_eq!(lab.state(contained).0, StateName::Pending);
    assert_eq!(lab.state(in_image), RUNNING);
    lab.finish_job(second);
    assert_eq!(lab.state(contained), RUNNING);
}
