//! The states, limits and lists of partitions, and changing them while jobs wait and run.

use std::collections::BTreeMap;

use turno_model::config::{Config, PartitionState};

use super::support::*;
use crate::NewLayout;

fn two_nodes(partition: &str) -> String {
    format!(
        "[[node]]\nnames = 'a[1-2]'\ncpus = 4\nmemory = '8G'\n\
         [[account]]\nname = 'lab'\n[[account]]\nname = 'optics'\nparent = 'lab'\nusers = ['ann']\n\
         [[partition]]\nname = 'main'\nnodes = 'ALL'\n{partition}"
    )
}

fn layout(config: &Config) -> NewLayout<'_> {
    NewLayout {
        nodes: &config.nodes,
        partitions: &config.partitions,
        joined: BTreeMap::new(),
    }
}

fn tasks(count: u32) -> Request {
    Request {
        tasks: Some(count),
        ..cpus(1)
    }
}

#[test]
fn a_down_partition_starts_nothing_and_a_drained_one_accepts_nothing() {
    let mut lab = Lab::with(&two_nodes("state = 'down'"));
    let job = lab.submit(spec(cpus(1)));
    assert_eq!(lab.state(job), waits(Reason::PartitionDown));
    assert!(lab.cluster.drop_closed_partitions(&mut cpus(1)).is_ok());

    lab.cluster
        .set_partition_state("main", PartitionState::Drain);
    lab.commit();
    assert_eq!(lab.state(job), RUNNING);
    assert!(lab.cluster.drop_closed_partitions(&mut cpus(1)).is_err());
}

#[test]
fn a_job_stays_within_the_node_limit_however_its_tasks_could_be_spread() {
    let mut lab = Lab::with(&two_nodes("max_nodes = 1"));
    for too_wide in [tasks(5), on_nodes(2, cpus(1))] {
        let refusal = lab.try_submit(spec(too_wide)).unwrap_err().to_string();
        assert!(refusal.contains("the node limit of main is 1"), "{refusal}");
    }

    let [first, _] = ["a1", "a2"].map(|node| lab.submit(spec(on(node, cpus(2)))));
    let wide = lab.submit(spec(tasks(4)));
    assert_eq!(lab.state(wide), waits(Reason::Resources));
    lab.finish_job(first);
    assert_eq!(lab.stored[&wide].nodes().count(), 1);
}

#[test]
fn an_allowed_or_denied_account_includes_those_below_it() {
    for (setting, accepted) in [("allow", [true, false]), ("deny", [false, true])] {
        let mut lab = Lab::with(&two_nodes(&format!("{setting}_accounts = ['lab']")));
        let results = ["ann", "bob"].map(|user| lab.try_submit(by(user, cpus(1))).is_ok());
        assert_eq!(results, accepted, "{setting}");
    }
}

#[test]
fn a_new_layout_names_the_jobs_that_it_strands_and_keeps_those_that_run() {
    let mut lab = Lab::with(&two_nodes("max_time = '4h'"));
    let running = [(); 2].map(|()| lab.submit(spec(minutes(240, cpus(4)))));
    let [long, short] = [240, 30].map(|limit| lab.submit(spec(minutes(limit, cpus(4)))));

    let one_node = parse_config("[[node]]\nnames = 'a1'\ncpus = 4\nmemory = '8G'");
    let busy = lab.cluster.busy_nodes_dropped_by(&layout(&one_node));
    assert_eq!(busy, BTreeMap::from([("a2".into(), vec![running[1]])]));

    // The new partition comes first, so that `main` has another position.
    let shorter = parse_config(&two_nodes("max_time = '1h'").replace(
        "[[partition]]",
        "[[partition]]\nname = 'new'\nnodes = 'a1'\n[[partition]]",
    ));
    let policy = lab.cluster.policy().clone();
    let stranded = lab.cluster.stranded_by(&layout(&shorter), &policy, lab.now);
    assert_eq!(
        Vec::from_iter(stranded.into_iter().map(|it| it.job)),
        [long.to_string()]
    );

    lab.cluster.reconfigure(&layout(&shorter), lab.now);
    lab.commit();
    assert!(
        lab.cluster
            .stranded_by(&layout(&shorter), &policy, lab.now)
            .is_empty()
    );
    assert_eq!(running.map(|id| lab.state(id)), [RUNNING; 2]);
    lab.finish_job(running[0]);
    assert_eq!(
        [long, short].map(|id| lab.state(id)),
        [waits(Reason::PartitionTimeLimit), RUNNING]
    );
}
