//! Checks a job against the policy's limits. It changes nothing in the cluster.

use std::cell::LazyCell;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use turno_model::job::Allocation;
use turno_model::people::{LimitView, Person};
use turno_model::policy::{Measure, Requirement, Rule, Violation};
use turno_model::request::{Memory, NodeShare};
use turno_model::scheduling::DEFAULT_QOS;
use turno_model::spec::{Spec, Task};
use turno_model::stored::UsageScope;
use turno_policy::limits::{Demand, Limit};
use turno_policy::{PolicySnapshot, Subject};

use super::usage::{UsageCounter, UsageCounters, period_start};
use crate::nodes::partitions::Partition;
use crate::scheduling::eligibility::{Eligibility, NodeCap, Topology};
use crate::scheduling::{admission, placement};
use crate::time_limit_in;

/// A read-only view of a policy, the nodes, and the usage that counts against limits.
#[derive(Clone, Copy)]
pub struct PolicyCheck<'a> {
    pub policy: &'a PolicySnapshot,
    pub topology: Topology<'a>,
    pub usage: &'a UsageCounters,
    pub zone: &'a TimeZone,
}

/// Returns the violation if a rule forbids the way in which a task runs, or its image.
fn runtime_violation(rule: &Rule, task: &Task) -> Option<Violation> {
    if rule.only_wasi && (task.runs_openly() || task.is_contained()) {
        return Some(rule.violation("the job may run native code; submit it again"));
    }
    if rule.only_contained && task.runs_openly() {
        return Some(rule.violation("the job is not contained; submit it again"));
    }
    rule.image_violation(task.image()?)
}

impl<'a> PolicyCheck<'a> {
    /// Returns what counts against one of the user's limits, in the unit of its measure.
    fn used(&self, user: &str, limit: &Limit, now: Timestamp) -> f64 {
        let period = limit.period();
        let since = if limit.measure.is_hours() {
            period_start(period, now, self.zone)
        } else {
            now
        };
        let used_by = |user: &str, counters: &[UsageCounter]| -> f64 {
            counters
                .iter()
                .filter(|counter| self.is_counted(limit, user, &counter.scope))
                .map(|counter| counter.used(limit.measure, period, since))
                .sum()
        };

        if limit.rule.together {
            return self
                .usage
                .by_user()
                .map(|(user, counters)| used_by(user, counters))
                .sum();
        }
        self.usage
            .of_user(user)
            .map_or(0.0, |counters| used_by(user, counters))
    }

    /// Returns whether the user's usage in this scope counts against the limit.
    fn is_counted(&self, limit: &Limit, user: &str, scope: &UsageScope) -> bool {
        scope.partition.split(',').any(|partition| {
            let subject = Subject {
                person: self.policy.person_named(user),
                account: scope.account.as_deref(),
                qos: Some(scope.qos.as_deref().unwrap_or(DEFAULT_QOS)),
                partition: Some(partition),
            };
            self.policy.covers(limit.rule, &subject)
        })
    }

    /// Returns how large each node may be, for a job that takes all of a node's CPUs and GPUs, or all
    /// of its memory.
    fn node_cap(&self, spec: &Spec, partition: &Partition, now: Timestamp) -> NodeCap {
        let request = &spec.request;
        let max_per_node = |measures: [Measure; 2]| {
            let subject = self.policy.subject(spec, &partition.config.name);
            self.policy
                .limits(subject, now)
                .filter(|limit| measures.contains(&limit.measure))
                .map(|limit| limit.max as u64 / u64::from(request.nodes_min()))
                .min()
        };

        let mut cap = NodeCap::default();
        if request.exclusive {
            cap.cpus = max_per_node([Measure::JobCpus, Measure::RunningCpus]);
            cap.gpus = max_per_node([Measure::JobGpus, Measure::RunningGpus]);
        }
        if request.memory == Memory::WholeNode {
            cap.memory_mib = max_per_node([Measure::JobMemory, Measure::RunningMemory]);
        }
        cap
    }

    /// Returns [`Topology::eligibility`] without the nodes that are too large for the job to be
    /// allowed all of them.
    pub fn eligibility(
        self,
        spec: &'a Spec,
        partition: usize,
        now: Timestamp,
    ) -> Option<Eligibility<'a>> {
        let eligibility = self.topology.eligibility(spec, partition)?;
        Some(eligibility.with_cap(self.node_cap(spec, eligibility.partition, now)))
    }

    /// Returns the least that the job would take in a partition.
    fn least_demand(&self, spec: &Spec, partition: &Partition, now: Timestamp) -> Demand {
        let request = &spec.request;
        let time_limit_s = time_limit_in(&partition.config, request);
        let depends_on_nodes = request.exclusive
            || request.memory == Memory::WholeNode
            || request.cpus_per_node_min.is_some()
            || request.takes_whole_cores()
            || request.shares_gpu()
            || request.tasks_min() > 1;
        if !depends_on_nodes {
            return Demand::at_least(request, time_limit_s);
        }

        let place_within = |cap: NodeCap| {
            let nodes = partition
                .potential_nodes(self.topology.nodes)
                .filter(move |node| cap.admits(node) && node.suits(spec, request));
            placement::place_on_empty(request, nodes)
        };
        let shares = place_within(self.node_cap(spec, partition, now))
            .or_else(|| place_within(NodeCap::default()));
        let enlarged_by = if request.exclusive {
            Some("by taking whole nodes with --exclusive")
        } else {
            (request.takes_whole_cores()).then_some("by taking all threads of its cores")
        };
        match shares {
            Some(shares) => Demand {
                enlarged_by,
                ..Demand::of(&shares, time_limit_s)
            },
            None => Demand::at_least(request, time_limit_s),
        }
    }

    fn permanent_violation_in(
        &self,
        spec: &Spec,
        partition: &Partition,
        demand: &Demand,
        now: Timestamp,
    ) -> Option<Violation> {
        let subject = self.policy.subject(spec, &partition.config.name);
        self.policy
            .rules_for(subject, now)
            .find_map(|rule| runtime_violation(rule, &spec.task))
            .or_else(|| self.policy.permanent_violation(subject, demand, now))
    }

    /// Returns why no waiting would let the job start in any partition that it fits.
    pub fn permanent_violation(&self, spec: &Spec, now: Timestamp) -> Option<Violation> {
        if !self
            .policy
            .policy
            .rules
            .iter()
            .any(|rule| rule.limits_jobs())
        {
            return None;
        }
        let has_choice = spec.request.partitions.len() != 1;
        let mut first = None;
        for partition in self.topology.partitions.requested(&spec.request) {
            if has_choice && admission::fit_on_empty(self.topology, partition, spec).is_err() {
                continue;
            }
            let demand = self.least_demand(spec, partition, now);
            // One partition without a violation is enough.
            let violation = self.permanent_violation_in(spec, partition, &demand, now)?;
            first.get_or_insert(violation);
        }
        first
    }

    /// Applies the policy's ban on network access, and its time limit if the job has none.
    pub(super) fn apply_defaults(&self, spec: &mut Spec, now: Timestamp) {
        if self
            .policy
            .first_rule(spec, now, |rule| rule.no_network)
            .is_some()
        {
            spec.isolation.no_network = true;
        }

        let rules = &self.policy.policy.rules;
        if spec.request.time_limit_s.is_none()
            && rules
                .iter()
                .any(|rule| rule.max.contains_key(&Measure::JobTime))
        {
            spec.request.time_limit_s = self.default_time_limit_s(spec, now);
        }
    }

    /// Returns a time limit for a job that has none, if any of its partitions would give it more
    /// than the policy allows.
    fn default_time_limit_s(&self, spec: &Spec, now: Timestamp) -> Option<u64> {
        let allowed = self
            .policy
            .subjects(spec)
            .flat_map(|subject| self.policy.limits(subject, now))
            .filter(|limit| limit.measure == Measure::JobTime)
            .map(|limit| limit.max as u64)
            .min()?;

        let mut shortest = allowed;
        let mut is_exceeded = false;
        for partition in self.topology.partitions.requested(&spec.request) {
            let default = time_limit_in(&partition.config, &spec.request).unwrap_or(u64::MAX);
            is_exceeded |= default > allowed;
            shortest = shortest.min(default);
        }
        is_exceeded.then_some(shortest)
    }

    /// Implements [`Cluster::queue_limit_violation`](crate::Cluster::queue_limit_violation).
    pub(super) fn queue_limit_violation(
        &self,
        spec: &Spec,
        tasks: u32,
        before: Option<&Spec>,
        now: Timestamp,
    ) -> Option<Violation> {
        let policy = self.policy;
        let used_by_other_jobs = |limit: &Limit| {
            let used = self.used(&spec.owner.name, limit, now);
            let is_counted = before.is_some_and(|old| {
                policy
                    .subjects(old)
                    .any(|subject| policy.covers(limit.rule, &subject))
            });
            if is_counted {
                used - f64::from(tasks)
            } else {
                used
            }
        };
        policy
            .subjects(spec)
            .find_map(|subject| policy.queue_full(subject, tasks, now, used_by_other_jobs))
    }

    /// Returns what keeps the job from starting in this partition now, even at its smallest.
    pub fn start_blocker(
        &self,
        spec: &Spec,
        partition: usize,
        now: Timestamp,
    ) -> Option<Violation> {
        self.blocker(spec, partition, None, now)
    }

    /// Returns whether the job may start now with these shares, which may be more than its least.
    pub fn allows_shares(
        &self,
        spec: &Spec,
        partition: usize,
        shares: &[NodeShare],
        now: Timestamp,
    ) -> bool {
        self.blocker(spec, partition, Some(shares), now).is_none()
    }

    fn blocker(
        &self,
        spec: &Spec,
        partition: usize,
        shares: Option<&[NodeShare]>,
        now: Timestamp,
    ) -> Option<Violation> {
        let policy = self.policy;
        let partition = &self.topology.partitions[partition];
        let subject = policy.subject(spec, &partition.config.name);
        if let Some(denial) = policy.access_denial(&spec.owner, now) {
            return Some(denial);
        }
        // A new policy text must be accepted before the next submission. It does not block the jobs
        // that are queued already.
        if let Some(unmet) = policy.unmet_requirement(subject, now, |requirement| {
            requirement != Requirement::Acceptance
        }) {
            return Some(unmet);
        }
        if !policy
            .rules_for(subject, now)
            .any(|rule| rule.limits_jobs())
        {
            return None;
        }

        let demand = match shares {
            Some(shares) => Demand::of(shares, time_limit_in(&partition.config, &spec.request)),
            None => self.least_demand(spec, partition, now),
        };
        if let Some(violation) = self.permanent_violation_in(spec, partition, &demand, now) {
            return Some(violation);
        }
        policy.start_blocker(subject, &demand, now, |limit: &Limit| {
            self.used(&spec.owner.name, limit, now)
        })
    }

    /// Returns the limit that a running job would pass with this higher time limit.
    pub fn extension_violation(
        &self,
        spec: &Spec,
        allocation: &Allocation,
        limit_s: u64,
        now: Timestamp,
    ) -> Option<Violation> {
        let policy = self.policy;
        let subject = policy.subject(spec, &allocation.partition);
        let whole = Demand::of(&allocation.shares, Some(limit_s));
        let added_s = limit_s.saturating_sub(allocation.time_limit_s?);
        let added = Demand::of(&allocation.shares, Some(added_s));
        // The job holds no more than before, so only its added hours compete with other jobs.
        let used = |limit: &Limit| {
            if limit.measure.is_hours() {
                self.used(&spec.owner.name, limit, now)
            } else {
                0.0
            }
        };
        policy
            .access_denial(&spec.owner, now)
            .or_else(|| policy.permanent_violation(subject, &whole, now))
            .or_else(|| policy.start_blocker(subject, &added, now, used))
    }

    /// Returns what blocks the job in its first partition, if it is blocked in all of them.
    pub fn start_blocker_everywhere(&self, spec: &Spec, now: Timestamp) -> Option<Violation> {
        let mut first = None;
        for partition in self.topology.partitions.requested_positions(&spec.request) {
            let blocker = self.start_blocker(spec, partition, now)?;
            first.get_or_insert(blocker);
        }
        first
    }

    /// Returns how many jobs like this one its owner's limits would let start now.
    pub fn jobs_allowed(&self, spec: &Spec, partition: usize, now: Timestamp) -> u32 {
        let partition = &self.topology.partitions[partition];
        let subject = self.policy.subject(spec, &partition.config.name);
        let demand = LazyCell::new(|| self.least_demand(spec, partition, now));

        let mut allowed = u32::MAX;
        for limit in self.policy.limits(subject, now) {
            if limit.measure.is_for_one_job() {
                continue;
            }
            let per_job = demand.amount(limit.measure);
            if per_job > 0.0 {
                let left = limit.max - self.used(&spec.owner.name, &limit, now);
                allowed = allowed.min((left / per_job) as u32);
            }
        }
        allowed
    }

    /// Returns each limit that could apply to the person, with what counts against it.
    pub(super) fn limit_views(&self, person: &Person, now: Timestamp) -> Vec<LimitView> {
        let policy = self.policy;
        let mut views = Vec::new();
        for rule in &policy.policy.rules {
            // Look for any job of this person's that the rule would cover.
            let qos = rule
                .qos
                .iter()
                .find(|qos| policy.scheduling.may_request_qos(&person.name, qos));
            if qos.is_none() && !rule.qos.is_empty() {
                continue;
            }
            let accounts = policy
                .scheduling
                .accounts_of(&person.name)
                .map(|account| Some(account.name.as_str()))
                .chain([None]);
            let mut subjects = accounts.map(|account| Subject {
                person: Some(person),
                account,
                qos: qos.map(String::as_str),
                partition: rule.partitions.first().map(String::as_str),
            });
            let Some(subject) = subjects.find(|subject| policy.covers(rule, subject)) else {
                continue;
            };

            for limit in policy
                .limits(subject, now)
                .filter(|limit| limit.rule.id == rule.id)
            {
                let used = if limit.measure.is_for_one_job() {
                    None
                } else if limit.measure.is_disk() {
                    person
                        .disk
                        .as_ref()
                        .and_then(|disk| disk.amount(limit.measure))
                } else {
                    Some(self.used(&person.name, &limit, now))
                };
                views.push(LimitView {
                    rule: rule.id.clone(),
                    measure: limit.measure,
                    max: limit.max as u64,
                    used,
                });
            }
        }
        views
    }
}
