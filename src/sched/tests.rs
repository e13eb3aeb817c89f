use std::collections::HashSet;

use jiff::SignedDuration;
use proptest::prelude::*;

use super::*;
use crate::head::config;
use crate::model::config::NodeConfig;
use crate::model::ids::{Digest, StepId, Uid, User};
use crate::model::job::{Reason, StateName};
use crate::model::link::{Hello, Report};
use crate::model::request::{Gpus, GpusPer, Memory, NodeCount, Request};
use crate::model::spec::{Program, Streams};

const NODES: [&str; 3] = ["a1", "a2", "g1"];
const CONFIG: &str = "[[node]]\nnames = 'a[1-2]'\ncpus = 4\nmemory = '8G'\n\
    [[node]]\nnames = 'g1'\ncpus = 8\nmemory = '16G'\ngpus = 'l40s:2,a100:1'";

pub fn spec(request: Request) -> Spec {
    let task = Task {
        program: Program::Command,
        argv: vec!["true".into()],
        chdir: "/".into(),
        umask: 0o22,
        login_environment: false,
        streams: Streams::default(),
        mounts: Vec::new(),
        soft_limits: Default::default(),
    };
    Spec {
        id: JobId(0),
        owner: User { uid: Uid(1000), name: "ann".into() },
        name: "job".into(),
        submitted: Timestamp::UNIX_EPOCH,
        request,
        task,
        environment: Digest::of(b""),
        submit_dir: "/".into(),
        submit_host: "login".into(),
        requeue: true,
        begin: None,
        array: None,
        account: None,
        comment: None,
        mail_on: Vec::new(),
        mail_to: Vec::new(),
    }
}

pub fn cpus(count: u32) -> Request {
    Request {
        partitions: vec!["main".into()],
        cpus_per_task: Some(count),
        memory: Memory::MibPerCpu(1024),
        ..Request::default()
    }
}

fn on(node: &str, request: Request) -> Request {
    Request { required_nodes: vec![node.into()], ..request }
}

/// A cluster, with what its store and its nodes would have.
struct Lab {
    config: Config,
    cluster: Cluster,
    now: Timestamp,
    stored: BTreeMap<JobId, Job>,
    incarnations: HashMap<NodeName, Incarnation>,
    boots: HashMap<NodeName, u32>,
    /// The runs that each node knows, and whether it was told to stop them.
    runs: BTreeMap<RunId, (NodeName, bool)>,
    ever_started: HashSet<RunId>,
}

impl Lab {
    fn new() -> Self {
        let machine = NodeConfig { name: "x".into(), cpus: 1, memory_mib: 1, gpus: Vec::new(), features: Vec::new() };
        let config = config::parse("test".as_ref(), CONFIG.as_bytes(), machine).unwrap();
        let now = Timestamp::UNIX_EPOCH;
        let cluster =
            Cluster::restore(&config, Stored { jobs: Vec::new(), next_id: JobId(1), incarnations: Vec::new() }, now);
        let (stored, incarnations, boots, runs, ever_started) = Default::default();
        let mut lab = Self { config, cluster, now, stored, incarnations, boots, runs, ever_started };
        NODES.into_iter().for_each(|node| lab.join(node));
        lab
    }

    /// Ends a batch as the head does. Without `deliver`, the orders are lost on their way.
    fn commit(&mut self, deliver: bool) {
        self.cluster.dispatch(self.now);
        let effects = self.cluster.take_effects();
        for job in effects.changed.iter().filter_map(|id| self.cluster.job(*id)).chain(&effects.ended) {
            let before = self.stored.insert(job.id, job.clone());
            assert!(before.is_none_or(|before| before.ended().is_none()), "job {} has two results", job.id);
        }
        self.incarnations.extend(effects.incarnations);
        for (node, order) in effects.orders.into_iter().filter(|_| deliver) {
            let started = match order {
                Order::Start(job) => job.run(StepId::Main),
                Order::StartStep(_, run, _) => run,
                Order::Stop(run) => {
                    self.runs.entry(run).and_modify(|(_, stopped)| *stopped = true);
                    continue;
                }
                Order::Stored(run) => {
                    self.runs.remove(&run);
                    continue;
                }
                Order::Signal(..) => continue,
            };
            assert!(self.ever_started.insert(started), "{started:?} runs twice");
            self.runs.insert(started, (node, false));
        }
        self.check_books();
    }

    fn check_books(&self) {
        assert!(
            self.stored.values().filter(|job| job.ended().is_none()).eq(self.cluster.jobs.values()),
            "memory is not the store"
        );
        for node in &self.cluster.nodes {
            let shares =
                self.cluster.jobs.values().filter_map(Job::allocation).flat_map(|allocation| &allocation.shares);
            let shares: Vec<_> = shares.filter(|share| share.node == node.config.name).collect();
            assert_eq!(node.cpus_held, shares.iter().map(|share| share.cpus).sum::<u32>());
            assert_eq!(node.memory_mib_held, shares.iter().map(|share| share.memory_mib).sum::<u64>());
            assert_eq!(
                node.gpus_held.len(),
                shares.iter().map(|share| share.gpus.len()).sum::<usize>(),
                "a GPU is given twice"
            );
            assert!(node.cpus_held <= node.config.cpus && node.memory_mib_held <= node.config.memory_mib);
        }
        for (job, running) in self.cluster.jobs.values().filter_map(|job| Some((job, job.running()?))) {
            let (request, shares) = (&job.spec.request, &running.allocation.shares);
            assert!((request.nodes_min()..=request.nodes_max()).contains(&(shares.len() as u32)));
            assert!(request.tasks.is_none_or(|tasks| tasks == shares.iter().map(|share| share.tasks).sum::<u32>()));
            assert!(shares.iter().map(|share| share.cpus).sum::<u32>() >= request.cpus_min());
            assert!(shares.iter().map(|share| share.gpus.len() as u32).sum::<u32>() >= request.gpus_min());
        }
    }

    fn join(&mut self, node: &str) {
        let name = NodeName::from(node);
        let incarnation =
            Incarnation { boot_id: self.boots.entry(name.clone()).or_default().to_string(), spool_id: String::new() };
        let runs = self.runs.iter().filter(|(_, (at, _))| *at == name).map(|(run, _)| *run).collect();
        self.cluster.node_joined(&name, Hello { incarnation, runs, only_user: None }, self.now);
        self.commit(true);
    }

    fn reboot(&mut self, node: &str) {
        *self.boots.entry(node.into()).or_default() += 1;
        self.runs.retain(|_, (at, _)| **at != *node);
        self.join(node);
    }

    fn restart_head(&mut self) {
        let jobs = self.stored.values().filter(|job| job.ended().is_none()).cloned().collect();
        let next_id = JobId(self.stored.keys().last().map_or(1, |id| id.0 + 1));
        let stored = Stored { jobs, next_id, incarnations: self.incarnations.clone().into_iter().collect() };
        self.cluster = Cluster::restore(&self.config, stored, self.now);
        NODES.into_iter().for_each(|node| self.join(node));
    }

    fn submit(&mut self, spec: Spec) -> JobId {
        let id = self.cluster.submit(spec, self.now).unwrap();
        self.commit(true);
        id
    }

    fn start_step(&mut self, id: JobId, key: Option<Digest>) -> Result<u32, StepRefusal> {
        let step = Step::plain(spec(cpus(1)).task, Environment::default());
        self.cluster.start_step(id, step, key)
    }

    fn report(&mut self, node: &NodeName, run: RunId, outcome: Outcome) {
        self.cluster.report(node, Report { run, outcome, ran_ms: Some(0), ended_ms_ago: 0 }, self.now);
    }

    fn finish(&mut self, run: RunId) {
        let (node, stopped) = self.runs[&run].clone();
        self.report(&node, run, if stopped { Outcome::cancelled() } else { Outcome::exited(0) });
    }

    fn finish_job(&mut self, id: JobId) {
        self.finish(self.stored[&id].run(StepId::Main));
        self.commit(true);
    }

    fn state(&self, id: JobId) -> (StateName, Option<Reason>) {
        (self.stored[&id].state_name(), self.cluster.reason(&self.stored[&id]))
    }
}

const RUNNING: (StateName, Option<Reason>) = (StateName::Running, None);

#[test]
fn a_waiting_job_keeps_younger_ones_off_its_nodes_only() {
    let mut lab = Lab::new();
    let first = lab.submit(spec(on("a1", cpus(3))));
    let [wide, behind, elsewhere] =
        [on("a1", cpus(4)), on("a1", cpus(1)), cpus(1)].map(|request| lab.submit(spec(request)));
    assert_eq!([wide, behind].map(|id| lab.state(id).1), [Some(Reason::Resources), Some(Reason::Priority)]);
    assert_eq!(&**lab.stored[&elsewhere].allocation().unwrap().first_node(), "a2");
    lab.finish_job(first);
    assert_eq!([wide, behind].map(|id| lab.state(id)), [RUNNING, (StateName::Pending, Some(Reason::Resources))]);
}

#[test]
fn a_flood_of_like_jobs_for_one_node_keeps_nobody_from_the_others() {
    let mut lab = Lab::new();
    (0..300).for_each(|_| _ = lab.submit(spec(on("a1", cpus(4)))));
    let other = lab.submit(spec(cpus(1)));
    assert_eq!(lab.state(other), RUNNING);
}

#[test]
fn a_step_that_never_arrived_is_started_when_asked_for_again_and_a_stop_is_repeated() {
    let mut lab = Lab::new();
    let (id, key) = (lab.submit(spec(cpus(1))), Some(Digest::of(b"key")));
    let step = StepId::Numbered(lab.start_step(id, key).unwrap());
    let run = lab.stored[&id].run(step);
    lab.commit(false);
    lab.restart_head();
    assert!(lab.stored[&id].running().unwrap().never_began(run.step));
    assert_eq!(lab.start_step(id, key), Ok(0));
    lab.commit(true);
    lab.cluster.stop_step(run);
    lab.commit(false);
    assert!(!lab.runs[&run].1);
    lab.restart_head();
    assert!(lab.runs[&run].1);
}

#[test]
fn jobs_for_a_down_node_hold_up_no_others() {
    let mut lab = Lab::new();
    lab.cluster.node_left(&"g1".into());
    let stuck: Vec<_> = (0..250).map(|_| lab.submit(spec(cpus(8)))).collect();
    let small = lab.submit(spec(cpus(1)));
    assert_eq!((lab.state(stuck[0]).1, lab.state(small)), (Some(Reason::ReqNodeNotAvail), RUNNING));
    lab.join("g1");
    assert_eq!(lab.state(stuck[0]), RUNNING);
}

#[test]
fn tasks_and_typed_gpus_are_laid_out_as_asked() {
    let layout = |request| {
        let mut lab = Lab::new();
        let id = lab.submit(spec(request));
        let shares = lab.stored[&id].allocation().unwrap().shares.iter();
        shares.map(|share| format!("{}:{}{:?}", share.node, share.tasks, share.gpus)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(layout(Request { tasks: Some(10), ..cpus(1) }), "a1:4[] g1:6[]");
    assert_eq!(layout(Request { nodes: Some(NodeCount { min: 2, max: 9 }), ..cpus(2) }), "a1:1[] a2:1[] g1:1[]");
    let a100 = Gpus { count: 1, per: GpusPer::Node, model: Some("A100".into()) };
    assert_eq!(layout(Request { gpus: Some(a100), ..cpus(1) }), "g1:1[2]");
}

#[test]
fn a_start_that_never_arrived_is_ordered_again() {
    let mut lab = Lab::new();
    let id = lab.cluster.submit(spec(cpus(1)), lab.now).unwrap();
    lab.commit(false);
    lab.restart_head();
    assert_eq!(lab.runs.keys().map(|run| (run.job, run.attempt.0)).collect::<Vec<_>>(), [(id, 0)]);
}

#[test]
fn a_restarted_node_returns_its_jobs_to_the_queue_and_late_reports_change_nothing() {
    let mut lab = Lab::new();
    let [again, once] = [true, false].map(|requeue| lab.submit(Spec { requeue, ..spec(on("a1", cpus(1))) }));
    let old_run = lab.stored[&again].run(StepId::Main);
    lab.reboot("a1");
    assert_eq!(lab.state(once).0, StateName::NodeFail);
    lab.report(&"a1".into(), old_run, Outcome::exited(1));
    lab.report(&"a2".into(), lab.stored[&again].run(StepId::Main), Outcome::exited(1));
    lab.commit(true);
    assert_eq!((lab.state(again), lab.stored[&again].attempt().0), (RUNNING, 1));
    (0..5).for_each(|_| lab.reboot("a1"));
    assert_eq!(lab.state(again).0, StateName::NodeFail);
}

#[test]
fn a_job_holds_its_resources_until_its_steps_are_over() {
    let mut lab = Lab::new();
    let [id, next] = [(); 2].map(|()| lab.submit(spec(on("a1", cpus(4)))));
    let key = Some(Digest::of(b"key"));
    assert_eq!([lab.start_step(id, key), lab.start_step(id, key)], [Ok(0), Ok(0)]);
    lab.finish_job(id);
    assert_eq!([id, next].map(|id| lab.state(id).0), [StateName::Completing, StateName::Pending]);
    lab.finish(lab.stored[&id].run(StepId::Numbered(0)));
    lab.commit(true);
    assert_eq!([id, next].map(|id| lab.state(id).0), [StateName::Completed, StateName::Running]);
}

#[derive(Clone, Debug)]
enum Happening {
    Submit(Box<Spec>),
    Finish(usize),
    Cancel(usize, Option<u32>),
    StartStep(usize),
    Wait,
    Reboot(usize),
    Rejoin(usize),
}

fn any_spec() -> impl Strategy<Value = Spec> {
    let maybe = |range| prop::option::weighted(0.3, range);
    let per = prop::sample::select(&[GpusPer::Job, GpusPer::Node, GpusPer::Task][..]);
    let shape =
        (1..5u32, maybe(1..9u32), maybe(1..4u32), maybe(1..3u32), maybe(1..3u32), per, prop::bool::weighted(0.1));
    let array = prop::option::weighted(0.2, prop::sample::select(&["0-3", "1-5%2", "7"][..]));
    (shape, array, maybe(0..3u32), any::<bool>()).prop_map(|(shape, array, begin, requeue)| {
        let (each, tasks, nodes, tasks_per_node, gpus, per, exclusive) = shape;
        let nodes = nodes.map(|min| NodeCount { min, max: min + u32::from(requeue) });
        let gpus = gpus.map(|count| Gpus { count, per, model: None });
        let request = Request { tasks, nodes, tasks_per_node, gpus, exclusive, ..cpus(each) };
        let begin = begin.map(|minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes.into()));
        Spec { array: array.map(|text| text.parse().unwrap()), begin, requeue, ..spec(request) }
    })
}

fn any_happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        5 => any_spec().prop_map(|spec| Happening::Submit(Box::new(spec))),
        4 => any::<usize>().prop_map(Happening::Finish),
        1 => (any::<usize>(), prop::option::of(0..6u32)).prop_map(|(job, task)| Happening::Cancel(job, task)),
        1 => any::<usize>().prop_map(Happening::StartStep),
        1 => Just(Happening::Wait),
        1 => (0..NODES.len()).prop_map(Happening::Reboot),
        1 => (0..NODES.len()).prop_map(Happening::Rejoin),
    ]
}

fn pick<T: Copy>(things: impl ExactSizeIterator<Item = T> + Clone, which: usize) -> Option<T> {
    things.clone().nth(which % things.len().max(1))
}

proptest! {
    /// After each happening the head may crash between its commit and its orders.
    #[test]
    fn whatever_happens_every_accepted_task_ends_once(story in prop::collection::vec((any_happening(), prop::bool::weighted(0.15)), 1..60)) {
        let mut lab = Lab::new();
        let mut accepted_tasks = 0;
        for (happening, crash) in story {
            let job = |lab: &Lab, which| pick(lab.cluster.jobs.keys().copied(), which).unwrap_or_default();
            match happening {
                Happening::Submit(spec) => {
                    let tasks = spec.array.as_ref().map_or(1, |array| array.indices.len());
                    accepted_tasks += lab.cluster.submit(*spec, lab.now).map_or(0, |_| tasks);
                }
                Happening::Finish(which) => pick(lab.runs.keys().copied(), which).into_iter().for_each(|run| lab.finish(run)),
                Happening::Cancel(which, task) => {
                    let tasks = task.map(crate::model::array::Indices::one);
                    lab.cluster.cancel(job(&lab, which), tasks.as_ref(), "ann", lab.now);
                }
                Happening::StartStep(which) => _ = lab.start_step(job(&lab, which), None),
                Happening::Wait => lab.now += SignedDuration::from_mins(1),
                Happening::Reboot(node) => lab.reboot(NODES[node]),
                Happening::Rejoin(node) => lab.join(NODES[node]),
            }
            lab.commit(!crash);
            if crash {
                lab.restart_head();
            }
        }
        lab.now += SignedDuration::from_hours(1);
        lab.commit(true);
        while let Some(&run) = lab.runs.keys().next() {
            lab.finish(run);
            lab.commit(true);
        }
        prop_assert!(lab.cluster.jobs.is_empty() && lab.cluster.arrays.is_empty());
        let ended_tasks = lab.stored.values().map(|job| job.status.tasks.as_ref().map_or(1, |tasks| tasks.len()));
        prop_assert_eq!(ended_tasks.sum::<u32>(), accepted_tasks);
    }
}
