//! More time for a running job, at its owner's request.

use super::support::*;
use crate::ExtensionRefusal;

fn extension(lab: &Lab, id: JobId, minutes: u64) -> Result<(), ExtensionRefusal> {
    let job = lab.cluster.job(id).unwrap();
    lab.cluster.check_extension(job, 60 * minutes, lab.now)
}

#[test]
fn a_backfilled_job_cannot_grow_into_the_start_of_the_job_that_it_overtook() {
    let mut lab = Lab::with(ONE_NODE);
    lab.submit(spec(minutes(25, cpus(2))));
    lab.submit(spec(minutes(60, cpus(4))));
    let small = lab.submit(spec(minutes(10, cpus(1))));
    assert!(extension(&lab, small, 25).is_ok());
    let refusal = extension(&lab, small, 26);
    assert!(matches!(refusal, Err(ExtensionRefusal::EarlierJob)));
}

#[test]
fn a_later_job_or_one_that_needs_other_resources_is_no_obstacle() {
    let mut lab = Lab::with(ONE_NODE);
    lab.submit(spec(minutes(25, cpus(2))));
    lab.submit(spec(minutes(60, cpus(3))));
    let small = lab.submit(spec(minutes(10, cpus(1))));
    lab.wait_until(at_minute(1));
    lab.submit(spec(minutes(60, cpus(4))));
    assert!(extension(&lab, small, 500).is_ok());
}
