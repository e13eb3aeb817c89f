//! Whole nodes, whole cores, and the resources that a site defines.

use turno_model::request::{Gpus, NodeChoice, NodeShare};

use super::support::*;

/// Two nodes of two sockets, each with two cores of two threads.
const SMT_NODES: &str = "[[node]]\nnames = 's[1-2]'\ncpus = 8\nmemory = '8G'\nsockets = 2\n\
    threads_per_core = 2\ngres = 'nvme:10,fpga:big:1,fpga:small:2'\n[licenses]\nmatlab = 3";

fn shares(lab: &Lab, id: JobId) -> Vec<NodeShare> {
    lab.stored[&id].allocation().unwrap().shares.clone()
}

/// Runs a job on an empty cluster, and returns `TASKS:USABLE/HELD` for each node, or its refusal.
fn cpus_of(request: Request) -> String {
    let mut lab = Lab::with(SMT_NODES);
    let id = match lab.try_submit(spec(request)) {
        Ok(id) => id,
        Err(refusal) => return refusal.to_string(),
    };
    lab.commit();
    let describe =
        |share: &NodeShare| format!("{}:{}/{}", share.tasks, share.usable_cpus(), share.cpus);
    shares(&lab, id)
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join(" ")
}

fn tasks(count: u32) -> Request {
    Request {
        tasks: Some(count),
        ..cpus(1)
    }
}

fn with_gres(name: &str, amount: u64) -> Spec {
    spec(Request {
        gres: [(name.to_owned(), amount)].into(),
        ..on("s1", cpus(1))
    })
}

fn with_licenses(user: &str, count: u64) -> Spec {
    let request = Request {
        licenses: [("matlab".to_owned(), count)].into(),
        ..cpus(1)
    };
    by(user, request)
}

#[test]
fn an_exclusive_job_holds_and_pays_for_every_gpu_but_avoids_them_if_it_can() {
    let mut lab = Lab::with(
        "[[node]]\nnames = 'a1'\ncpus = 4\nmemory = '8G'\ngpus = 'x:1,y:1'\n\
        [[node]]\nnames = 'b1'\ncpus = 4\nmemory = '8G'\n[billing]\ncpu = 1\ngpu = 10\nmemory_gib = 0",
    );
    let exclusive = || {
        spec(Request {
            exclusive: true,
            ..cpus(1)
        })
    };
    let first = lab.submit(exclusive());
    let second = lab.submit(exclusive());
    assert_eq!(&*shares(&lab, first)[0].node, "b1");
    assert_eq!(shares(&lab, second)[0].gpus, [0, 1]);
    assert_eq!(lab.stored[&second].allocation().unwrap().billing, 24.0);
}

#[test]
fn a_job_that_wants_one_thread_of_each_core_holds_the_other() {
    let one_thread = |request| Request {
        threads_per_core: Some(1),
        ..request
    };
    assert_eq!(cpus_of(one_thread(tasks(2))), "2:2/4");
    assert_eq!(cpus_of(one_thread(tasks(6))), "4:4/8 2:2/4");
    let exclusive = Request {
        exclusive: true,
        ..cpus(1)
    };
    assert_eq!(cpus_of(one_thread(exclusive)), "1:4/8");
    assert!(cpus_of(one_thread(cpus(6))).starts_with("the job takes whole cores"));
}

#[test]
fn tasks_are_spread_over_whole_nodes_and_follow_gpus() {
    let exclusive = Request {
        exclusive: true,
        ..tasks(11)
    };
    assert_eq!(cpus_of(exclusive), "6:8/8 5:8/8");

    let mut lab = Lab::with("[[node]]\nnames = 'g[1-2]'\ncpus = 8\nmemory = '16G'\ngpus = '4'");
    let id = lab.submit(spec(Request {
        gpus: Some(Gpus {
            count: 6,
            per: turno_model::request::GpusPer::Job,
            model: None,
        }),
        ..tasks(6)
    }));
    for share in shares(&lab, id) {
        assert_eq!(share.tasks as usize, share.gpus.len());
    }
}

#[test]
fn tasks_are_limited_for_each_core_and_socket() {
    let per_core = Request {
        tasks_per_core: Some(1),
        ..tasks(2)
    };
    assert_eq!(cpus_of(per_core), "2:4/4");
    let per_socket = |count| Request {
        tasks_per_socket: Some(1),
        ..tasks(count)
    };
    assert_eq!(cpus_of(per_socket(4)), "2:2/2 2:2/2");
    assert!(cpus_of(on_nodes(1, per_socket(3))).contains("need 3 sockets"));
    let large_sockets = Request {
        cores_per_socket: Some(3),
        ..cpus(1)
    };
    assert!(cpus_of(large_sockets).contains("sockets, cores and threads"));
}

#[test]
fn a_job_may_want_few_nodes_or_many() {
    let spread = Request {
        node_choice: Some(NodeChoice::Most),
        ..tasks(2)
    };
    assert_eq!(cpus_of(spread), "1:1/1 1:1/1");
    let mut fewest = on_nodes(1, tasks(2));
    fewest.nodes.as_mut().unwrap().max = 2;
    fewest.node_choice = Some(NodeChoice::Fewest);
    assert_eq!(cpus_of(fewest), "2:2/2");
}

#[test]
fn the_tasks_of_one_gpu_stay_on_its_node() {
    let mut lab = Lab::with("[[node]]\nnames = 'g[1-2]'\ncpus = 16\nmemory = '64G'\ngpus = '2'");
    let id = lab.submit(spec(Request {
        tasks_per_gpu: Some(2),
        gpus: Some(Gpus {
            count: 3,
            per: GpusPer::Job,
            model: None,
        }),
        ..tasks(6)
    }));
    let sizes: Vec<_> = shares(&lab, id)
        .iter()
        .map(|share| (share.tasks, share.gpus.len()))
        .collect();
    assert_eq!(sizes, [(4, 2), (2, 1)]);
}

#[test]
fn a_generic_resource_is_counted_on_its_node_across_a_restart() {
    let mut lab = Lab::with(SMT_NODES);
    let first = lab.submit(with_gres("nvme", 6));
    let any_type = lab.submit(with_gres("fpga", 2));
    assert_eq!(shares(&lab, any_type)[0].gres["fpga:small"], 2);
    lab.restart_head();
    let second = lab.submit(with_gres("nvme", 6));
    assert_eq!(lab.state(second), waits(Reason::Resources));
    lab.finish_job(first);
    assert_eq!(lab.state(second), RUNNING);

    let refusal = lab.try_submit(with_gres("fpga:big", 2)).unwrap_err();
    assert!(
        refusal.to_string().contains("the most is fpga:big:1"),
        "{refusal}"
    );
}

#[test]
fn a_job_that_waits_for_licences_is_not_overtaken_for_them_and_blocks_no_node() {
    let mut lab = Lab::with(SMT_NODES);
    let first = lab.submit(with_licenses("ann", 2));
    lab.restart_head();
    let large = lab.submit(with_licenses("ann", 3));
    let small = lab.submit(with_licenses("ann", 1));
    let unlicensed = lab.submit(by("ann", cpus(8)));
    assert_eq!(lab.state(large), waits(Reason::Licenses));
    assert_eq!(lab.state(small).0, StateName::Pending);
    assert_eq!(lab.state(unlicensed), RUNNING);

    lab.finish_job(first);
    assert_eq!(lab.state(large), RUNNING);
    assert_eq!(lab.state(small), waits(Reason::Licenses));
    assert!(lab.try_submit(with_licenses("ann", 4)).is_err());
}
