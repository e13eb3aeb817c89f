//! The pass that starts jobs from the queue.
//!
//! Jobs start oldest first. One that must wait keeps younger jobs off the nodes that it could use,
//! so that nothing delays it; they may still start elsewhere.

use jiff::Timestamp;

use super::node::Node;
use super::place::{self, Load};
use super::{Cluster, Notice, Order, Partition, Refusal};
use crate::model::array::Indices;
use crate::model::config::PartitionConfig;
use crate::model::ids::{JobId, StepId};
use crate::model::job::{Allocation, Job, Reason, Running, State, Status};
use crate::model::request::{Request, Share};
use crate::model::spec::Spec;
use crate::model::view::Trial;

/// How many waiting lines a pass looks past in each partition, which bounds what one event can cost.
const PASS_DEPTH_MAX: usize = 200;

/// The limit that a request gets in a partition. None: no limit.
pub fn time_limit_in(partition: &PartitionConfig, request: &Request) -> Option<u64> {
    request.time_limit_s.or(partition.default_time_s).or(partition.max_time_s).filter(|seconds| *seconds > 0)
}

impl Partition {
    pub(super) fn allows_time(&self, request: &Request) -> bool {
        let limit = time_limit_in(&self.config, request);
        self.config.max_time_s.is_none_or(|max| limit.is_some_and(|limit| limit <= max))
    }
}

impl Cluster {
    /// When [`Self::dispatch`] will next have work without any other event.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.deferred.first().map(|(begin, _)| *begin)
    }

    /// Starts every job that can start now.
    pub fn dispatch(&mut self, now: Timestamp) {
        while let Some(&(begin, id)) = self.deferred.first()
            && begin <= now
        {
            self.deferred.pop_first();
            self.make_ready(id, &self.jobs[&id].spec.clone());
        }
        if self.needs_pass {
            self.pass(now);
            self.needs_pass = false;
        }
    }

    fn pass(&mut self, now: Timestamp) {
        self.next_in_line.clear();
        let mut reserved = vec![false; self.nodes.len()];
        let mut open: Vec<usize> = (0..self.partitions.len()).filter(|&p| self.partitions[p].nodes_up > 0).collect();
        let (mut from, mut waiting) = (JobId(0), vec![0; self.partitions.len()]);
        loop {
            let firsts = open.iter().filter_map(|&p| self.partitions[p].ready.range(from..).next());
            let Some(&id) = firsts.min() else { break };
            let spec = self.jobs[&id].spec.clone();
            from = id;
            if self.is_throttled(&spec) {
                self.leave_queue(id, &spec);
                self.arrays.entry(spec.id).or_default().throttled.insert(id);
            } else if let Some((partition, shares)) = self.fit(&spec, Load::Present, &reserved) {
                let time_limit_s = time_limit_in(partition, &spec.request);
                self.start(id, Allocation { partition: partition.name.clone(), shares, started: now, time_limit_s });
            } else if self.fit(&spec, Load::Empty, &[]).is_none() {
                self.leave_queue(id, &spec);
                self.parked.insert(id);
            } else {
                if self.reserve(&spec, &mut reserved) {
                    self.next_in_line.push(id);
                }
                open.retain(|&p| {
                    let partition = &self.partitions[p];
                    waiting[p] += usize::from(partition.ready.contains(&id));
                    waiting[p] < PASS_DEPTH_MAX && partition.nodes.iter().any(|&n| self.nodes[n].up && !reserved[n])
                });
                from = JobId(id.0 + 1);
            }
        }
    }

    fn partitions_for<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Partition> {
        let named = spec.request.partitions.iter().filter_map(|name| self.partition(name));
        named.filter(|partition| partition.allows_time(&spec.request))
    }

    fn fit<'a>(&'a self, spec: &'a Spec, load: Load, reserved: &[bool]) -> Option<(&'a PartitionConfig, Vec<Share>)> {
        self.partitions_for(spec).find_map(|partition| {
            let free = partition.nodes.iter().filter(|&&position| reserved.get(position) != Some(&true));
            let nodes = free.map(|&position| &self.nodes[position]).filter(|node| is_candidate(node, spec));
            Some((&partition.config, place::place(&spec.request, nodes, load)?))
        })
    }

    /// Marks the nodes that a waiting job could use, and says whether it is first in line for any.
    fn reserve(&self, spec: &Spec, reserved: &mut [bool]) -> bool {
        let mandatory = spec.request.mandatory_nodes();
        let listed = |node: &Node| mandatory.contains(&node.config.name);
        let list_suffices = !mandatory.is_empty()
            && place::place(&spec.request, self.nodes.iter().filter(|node| listed(node)), Load::Empty).is_some();
        let mut first_for_some = false;
        for &position in self.partitions_for(spec).flat_map(|partition| &partition.nodes) {
            let node = &self.nodes[position];
            if is_candidate(node, spec) && place::could_use(&spec.request, node) && (!list_suffices || listed(node)) {
                first_for_some |= !std::mem::replace(&mut reserved[position], true);
            }
        }
        first_for_some
    }

    fn is_throttled(&self, spec: &Spec) -> bool {
        let limit = spec.array.as_ref().and_then(|array| array.running_max);
        limit.is_some_and(|limit| self.arrays.get(&spec.id).is_some_and(|array| array.running >= limit))
    }

    fn start(&mut self, id: JobId, allocation: Allocation) {
        let (now, node) = (allocation.started, allocation.first_node().clone());
        self.effects.changed.insert(id);
        let waiting = self.jobs.get_mut(&id).expect("ready jobs are live");
        let spec = waiting.spec.clone();
        let untouched = waiting.status.earlier.is_empty()
            && spec.array.as_ref().is_some_and(|array| Some(&array.indices) == waiting.status.tasks.as_ref());
        if untouched && !spec.mail_on.is_empty() {
            self.effects.notices.push(Notice::ArrayBegan(spec.clone()));
        }
        // Each task of an array leaves its record under a new id, and the last takes the record itself.
        let several = waiting.status.tasks.as_mut().filter(|tasks| tasks.first() != tasks.last());
        let mut job = match several.and_then(Indices::pop_first) {
            Some(index) => Job {
                id: self.take_id(),
                spec,
                status: Status { tasks: Some(Indices::one(index)), ..Status::default() },
            },
            None => self.remove(id),
        };
        let running = Running {
            allocation,
            live_steps: vec![StepId::Main],
            steps_started: 0,
            step_keys: Vec::new(),
            stopping_steps: Vec::new(),
            outcome: None,
        };
        job.status.state = State::Running(Box::new(running));
        self.effects.changed.insert(job.id);
        self.effects.orders.push((node, Order::Start(job.clone())));
        self.notify(&job, Notice::Began);
        self.add(job, now);
    }

    pub(super) fn occupy(&mut self, id: JobId, spec: &Spec, allocation: &Allocation) {
        self.for_each_share(allocation, |node, share| node.hold(id, share));
        if let Some(array) = self.arrays.get_mut(&spec.id) {
            array.running += 1;
        }
    }

    pub(super) fn vacate(&mut self, id: JobId, spec: &Spec, allocation: &Allocation) {
        self.for_each_share(allocation, |node, share| node.release(id, share));
        if let Some(array) = self.arrays.get_mut(&spec.id) {
            array.running -= 1;
            let throttled = std::mem::take(&mut array.throttled);
            self.make_all_ready(throttled);
        }
        self.needs_pass = true;
    }

    fn for_each_share(&mut self, allocation: &Allocation, mut change: impl FnMut(&mut Node, &Share)) {
        for share in &allocation.shares {
            if let Some(&position) = self.node_positions.get(&share.node) {
                change(&mut self.nodes[position], share);
            }
        }
    }

    /// Why a job waits, as of the last pass.
    pub fn reason(&self, job: &Job) -> Option<Reason> {
        let (id, spec) = (job.id, &job.spec);
        (job.status.state == State::Pending).then(|| {
            if spec.begin.is_some_and(|begin| self.deferred.contains(&(begin, id))) {
                Reason::BeginTime
            } else if self.is_throttled(spec) {
                Reason::JobArrayTaskLimit
            } else if self.parked.contains(&id) || self.partitions_for(spec).all(|partition| partition.nodes_up == 0) {
                Reason::ReqNodeNotAvail
            } else if self.next_in_line.contains(&id) {
                Reason::Resources
            } else {
                Reason::Priority
            }
        })
    }

    /// What would become of a job if it were submitted now.
    pub fn try_out(&self, spec: &Spec, now: Timestamp) -> Result<Trial, Refusal> {
        let (partition, shares) = self.admit(spec)?;
        let mut reserved = vec![false; self.nodes.len()];
        for job in self.next_in_line.iter().filter_map(|id| self.jobs.get(id)) {
            self.reserve(&job.spec, &mut reserved);
        }
        Ok(match self.fit(spec, Load::Present, &reserved).filter(|_| spec.begin.is_none_or(|begin| begin <= now)) {
            Some((partition, shares)) => Trial { starts_now: true, partition: partition.name.clone(), shares },
            None => Trial { starts_now: false, partition, shares },
        })
    }
}

fn is_candidate(node: &Node, spec: &Spec) -> bool {
    node.up && node.suits(&spec.request, spec.owner.uid)
}
