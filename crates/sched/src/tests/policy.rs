//! The queue under a policy's limits.

use turno_policy::file;

use super::support::*;

fn lab_with_rule(rule: &str) -> Lab {
    lab_with_nodes_and_rule("[[node]]\nnames = 'a1'\ncpus = 8\nmemory = '64G'", rule)
}

pub fn lab_with_nodes_and_rule(nodes: &str, rule: &str) -> Lab {
    let mut lab = Lab::with(nodes);
    let source = format!("[[rule]]\nid = 'it'\nmessage = 'So.'\n{rule}");
    let policy = file::parse(&[(file::MAIN_FILE.to_owned(), source)].into()).unwrap();
    let mut snapshot = lab.cluster.policy().as_ref().clone();
    snapshot.policy = policy.into();
    lab.cluster.set_policy(snapshot.into());
    lab
}

pub fn reason(lab: &Lab, id: JobId) -> Option<Reason> {
    Some(
        lab.cluster
            .pending_status(&lab.stored[&id], lab.now)?
            .reason,
    )
}

#[test]
fn hours_that_were_used_outlast_a_restart_and_come_back_with_the_next_period() {
    let mut lab = lab_with_rule("period = 'day'\nmax = { cpu_hours = 10 }");
    let [first, second, third] = [(); 3].map(|()| lab.submit(spec(minutes(180, cpus(2)))));
    assert_eq!(
        [first, second].map(|id| reason(&lab, id)),
        [None, Some(Reason::PolicyLimit)]
    );
    lab.now = at_minute(60);
    lab.finish(lab.main_run(first));
    lab.commit();
    assert_eq!(
        reason(&lab, second),
        None,
        "what the first did not use is given back"
    );
    lab.now = at_minute(180);
    lab.finish(lab.main_run(second));
    lab.commit();
    lab.restart_head();
    assert_eq!(reason(&lab, third), Some(Reason::PolicyLimit));
    lab.now = at_minute(24 * 60);
    lab.cluster.request_pass();
    lab.commit();
    assert_eq!(reason(&lab, third), None);
}

#[test]
fn jobs_that_a_limit_holds_back_keep_no_nodes_and_hide_no_job_that_fits() {
    let mut lab = lab_with_rule("max = { running_cpus = 5 }");
    lab.submit(by("ann", minutes(60, cpus(4))));
    for limit in 1..100 {
        lab.submit(by("ann", minutes(limit, cpus(5))));
    }
    let other = lab.submit(by("robert", minutes(600, cpus(3))));
    let small = lab.submit(by("ann", minutes(600, cpus(1))));
    assert_eq!([other, small].map(|id| reason(&lab, id)), [None, None]);
}

#[test]
fn no_more_of_a_users_jobs_are_booked_than_may_run_at_once() {
    let mut lab = lab_with_rule("max = { running_jobs = 2 }");
    lab.submit(by("robert", minutes(60, cpus(8))));
    for _ in 0..5 {
        lab.submit(by("ann", minutes(60, cpus(1))));
    }
    assert_eq!(lab.cluster.backfill.bookings.all.len(), 2);
}

#[test]
fn the_gpus_of_an_exclusive_job_count_against_its_limits() {
    let nodes = "[[node]]\nnames = 'a1'\ncpus = 4\nmemory = '8G'\n\
        [[node]]\nnames = 'g1'\ncpus = 4\nmemory = '8G'\ngpus = '2'";
    let mut lab = lab_with_nodes_and_rule(nodes, "max = { running_gpus = 1 }");
    let first = lab.submit(by("robert", on("a1", cpus(4))));
    let exclusive = lab.submit(spec(Request {
        exclusive: true,
        ..cpus(1)
    }));
    assert_eq!(lab.state(exclusive).0, StateName::Pending);
    lab.finish_job(first);
    assert_eq!(lab.state(exclusive), RUNNING);
}

#[test]
fn an_exclusive_job_waits_for_a_node_that_it_may_have_and_preempts_on_no_other() {
    let nodes = "[[node]]\nnames = 'small'\ncpus = 8\nmemory = '64G'\n[[node]]\nnames = 'large'\ncpus = 64\nmemory = '64G'\n\
        [[partition]]\nname = 'main'\nnodes = 'ALL'\n[[partition]]\nname = 'spare'\nnodes = 'ALL'\npreemptible = true";
    let mut lab = lab_with_nodes_and_rule(nodes, "max = { job_cpus = 8 }");
    lab.submit(by("robert", minutes(60, on("small", cpus(8)))));
    let preemptible = lab.submit(by("robert", in_spare(on("large", cpus(1)))));
    let exclusive = lab.submit(spec(Request {
        exclusive: true,
        ..minutes(60, cpus(1))
    }));
    assert_eq!(
        &*lab
            .cluster
            .backfill
            .bookings
            .first_of(exclusive)
            .unwrap()
            .shares[0]
            .node,
        "small"
    );
    assert!(
        lab.stored[&preemptible]
            .running()
            .unwrap()
            .eviction
            .is_none()
    );
}

#[test]
fn a_job_is_booked_and_counted_by_the_rules_of_all_its_partitions() {
    let nodes = "[[node]]\nnames = 'a[1-2]'\ncpus = 8\nmemory = '64G'\n\
        [[partition]]\nname = 'main'\nnodes = 'a1'\n[[partition]]\nname = 'other'\nnodes = 'a2'";
    let mut lab = lab_with_nodes_and_rule(
        nodes,
        "partitions = ['other']\nmax = { job_cpus = 1, queued = 1 }",
    );
    lab.submit(by("robert", minutes(60, cpus(8))));
    let both = spec(Request {
        partitions: vec!["main".into(), "other".into()],
        ..minutes(60, cpus(2))
    });
    let waiting = lab.submit(both.clone());
    assert_eq!(
        &*lab
            .cluster
            .backfill
            .bookings
            .first_of(waiting)
            .unwrap()
            .shares[0]
            .node,
        "a1"
    );
    assert!(
        lab.cluster
            .queue_limit_violation(&both, 1, None, lab.now)
            .is_some()
    );
}
