//! Suspending and resuming a running job.

use super::support::*;
use crate::StepRefusal;

#[test]
fn a_suspended_job_lends_its_cpus_and_loses_no_time() {
    let mut lab = Lab::with(ONE_NODE);
    let id = lab.submit(spec(minutes(60, cpus(4))));
    let urgent = lab.submit(spec(minutes(60, cpus(1))));
    lab.wait_until(at_minute(10));
    lab.cluster.suspend(id, lab.now).unwrap();
    lab.commit();
    assert_eq!(lab.state(id).0, StateName::Suspended);
    assert_eq!(lab.state(urgent), RUNNING);
    assert_eq!(lab.start_step(id, None), Err(StepRefusal::Busy));

    lab.restart_head();
    assert_eq!(lab.signals.last(), Some(&(id, libc::SIGSTOP as u8)));
    lab.wait_until(at_minute(40));
    lab.finish_job(urgent);
    assert!(!lab.cluster.resume(id, lab.now).unwrap());
    lab.commit();
    assert_eq!(lab.signals.last(), Some(&(id, libc::SIGCONT as u8)));
    assert_eq!(lab.time_limit_of(id), at_minute(90));
    assert!(lab.cluster.resume(id, lab.now).is_err());
}
