//! What the scheduler has decided about a waiting job, and on what grounds.

use std::sync::Arc;

use jiff::Timestamp;

use super::claim::Ms;
use super::depend::Truth;
use super::node::Tenure;
use super::plan::{Basis, Booking, Plan};
use super::priority::Rank;
use super::queue::Walk;
use super::{Cluster, Refusal, Wait};
use crate::model::accounting::{Estimate, Priority, ShareView};
use crate::model::dependency::Condition;
use crate::model::ids::{JobId, NodeName, PartitionName};
use crate::model::job::{Hold, Job, Reason, State, Status};
use crate::model::request::Share;
use crate::model::reservation::{Drain, Reservation};
use crate::model::spec::Spec;
use crate::model::submission::JobChange;
use crate::model::view::Trial;

/// Counting further would hold up the cluster, and tell the user nothing more.
pub const AHEAD_MAX: u64 = 10_000;

/// What every listing shows of a waiting job.
#[derive(Clone, Debug)]
pub struct Standing {
    pub reason: Reason,
    pub priorities: Vec<Priority>,
    pub estimate: Option<Estimate>,
    /// The conditions that are not met, as Slurm prints them.
    pub dependency: Option<String>,
}

/// All that `turno why` says of a waiting job.
pub struct Diagnosis {
    pub standing: Standing,
    /// Why it could not run on the cluster as it is now configured.
    pub misfit: Option<String>,
    pub unmet: Vec<Unmet>,
    pub tasks_running: u32,
    pub reservation: Option<Reservation>,
    /// For a job that stands in a line.
    pub contest: Option<Contest>,
}

pub struct Unmet {
    pub condition: Condition,
    pub never: bool,
    /// The job that is awaited.
    pub job: JobId,
}

/// A job's struggle for nodes.
#[derive(Default)]
pub struct Contest {
    pub partitions: Vec<PartitionName>,
    pub only_preemptible: bool,
    pub supply: Supply,
    /// Nodes that would suit it and are out of service. Without a drain, the worker is away.
    pub absent: Vec<(NodeName, Option<Drain>)>,
    pub reservations: Vec<Reservation>,
    /// There is room for it now, but this job is booked to need it then.
    pub kept_for: Option<(JobId, Option<Timestamp>)>,
    pub ahead: Ahead,
    pub overdue: bool,
    pub basis: Option<Basis>,
    pub estimate: Option<Estimate>,
    /// The owner's entry in the tree, how many payers go before it, and how many there are.
    pub share: Option<(ShareView, usize, usize)>,
    pub would_start_with: Vec<JobChange>,
}

/// What is free on the nodes in service that suit a job.
#[derive(Default)]
pub struct Supply {
    pub nodes: u32,
    pub idle_nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub cpus_on_one: u32,
    pub memory_mib_on_one: u64,
}

/// The waiting jobs that go before one, by what gives them their lead.
#[derive(Debug, Default)]
pub struct Ahead {
    pub own: u64,
    pub fairshare: u64,
    pub age: u64,
    pub size: u64,
    pub partition: u64,
    pub qos: u64,
    pub nice: u64,
    pub overdue: u64,
}

impl Ahead {
    pub fn total(&self) -> u64 {
        self.own + self.fairshare + self.age + self.size + self.partition + self.qos + self.nice + self.overdue
    }
}

impl Cluster {
    /// Why a job waits, as of the last pass.
    pub fn reason(&self, job: &Job) -> Option<Reason> {
        let spec = &job.spec;
        let no_nodes = || self.partitions_of(&spec.request).all(|p| self.partitions[p].nodes_in_service == 0);
        (job.status.state == State::Pending).then(|| match (job.status.hold, self.waits.get(&job.id)) {
            (Some(Hold::User), _) => Reason::JobHeldUser,
            (Some(Hold::Admin), _) => Reason::JobHeldAdmin,
            (_, Some(Wait::Dependency { .. })) => Reason::Dependency,
            (_, Some(Wait::Unsatisfiable)) => Reason::DependencyNeverSatisfied,
            (_, Some(Wait::Begin(_))) => Reason::BeginTime,
            _ if self.throttle_room(spec) == Some(0) => Reason::JobArrayTaskLimit,
            _ if self.first_in_line.contains(&job.id) => Reason::Resources,
            _ if no_nodes() => Reason::ReqNodeNotAvail,
            _ => self.queue.obstacle(spec).unwrap_or(Reason::Priority),
        })
    }

    fn unmet<'a>(&'a self, job: &'a Job, now: Timestamp) -> impl Iterator<Item = (&'a Condition, bool)> {
        let index = job.status.tasks.as_ref().and_then(|tasks| tasks.first());
        let conditions = job.open_dependency().into_iter().flat_map(|dependency| &dependency.conditions);
        let truths = conditions.map(move |condition| (condition, self.truth(condition, job, index, now)));
        truths.filter(|(_, truth)| *truth != Truth::Met).map(|(condition, truth)| (condition, truth == Truth::Never))
    }

    /// None unless the job waits.
    pub fn standing(&self, job: &Job, now: Timestamp) -> Option<Standing> {
        let reason = self.reason(job)?;
        let competes = job.status.hold.is_none() && matches!(self.waits.get(&job.id), None | Some(Wait::Throttle));
        let booking = self.bookings.first_of(job.id).filter(|booking| booking.basis != Basis::Partial);
        let dependency = job.open_dependency().map(|dependency| {
            let describe =
                |(condition, never)| format!("{condition}({})", if never { "failed" } else { "unfulfilled" });
            self.unmet(job, now).map(describe).collect::<Vec<_>>().join(dependency.separator())
        });
        let partitions = self.partitions_of(&job.spec.request).filter(|_| competes);
        Some(Standing {
            reason,
            priorities: partitions.map(|partition| self.priority(job, partition, now)).collect(),
            estimate: booking.filter(|_| self.ready(job.id).is_some()).and_then(Booking::estimate),
            dependency,
        })
    }

    pub fn diagnose(&self, job: &Job, now: Timestamp) -> Option<Diagnosis> {
        let mut standing = self.standing(job, now)?;
        let in_line = self.ready(job.id).is_some() && standing.reason != Reason::JobArrayTaskLimit;
        // A pass may not have come as far as this job.
        standing.reason = self.obstacle(&job.spec, now).filter(|_| in_line).unwrap_or(standing.reason);
        let unmet = self.unmet(job, now).map(|(condition, never)| {
            let job = match condition {
                Condition::After(_, id, _) => *id,
                Condition::Singleton => self.earlier_namesake(&job.spec).unwrap_or_default(),
            };
            Unmet { condition: condition.clone(), never, job }
        });
        Some(Diagnosis {
            misfit: self.admit(&job.spec).err().map(|refusal| refusal.to_string()),
            unmet: unmet.collect(),
            tasks_running: self.arrays.get(&job.spec.id).map_or(0, |array| array.running),
            reservation: job.spec.reservation.as_ref().and_then(|name| self.reservation(name)).cloned(),
            contest: in_line.then(|| self.contest(job, now)),
            standing,
        })
    }

    fn contest(&self, job: &Job, now: Timestamp) -> Contest {
        let (spec, at) = (&job.spec, now.as_millisecond());
        let partitions: Vec<_> = self.partitions_of(&spec.request).collect();
        let Some((rank, best)) = partitions.iter().map(|&p| (self.rank(job, p, now), p)).max() else {
            return Contest::default();
        };
        let booking = self.bookings.first_of(job.id);
        let mut contest = Contest {
            partitions: partitions.iter().map(|&p| self.partitions[p].config.name.clone()).collect(),
            only_preemptible: !rank.ordinary,
            overdue: rank.overdue.is_some(),
            basis: booking.map(|booking| booking.basis),
            estimate: booking.and_then(Booking::estimate),
            share: self.share_of(spec, now),
            would_start_with: self.smaller_requests(job, &self.plan_ahead_of(rank, now), at),
            ..Contest::default()
        };
        let mut suitable = vec![false; self.nodes.len()];
        for claim in partitions.iter().filter_map(|&p| self.claim(spec, p)) {
            for &n in &claim.partition.nodes {
                let node = &self.nodes[n];
                if !claim.suits(node)
                    || !super::place::could_use(claim.request, node)
                    || std::mem::replace(&mut suitable[n], true)
                {
                    continue;
                }
                match claim.reservation_in_the_way(node, at) {
                    _ if !node.in_service() => contest.absent.push((node.config.name.clone(), node.drain.clone())),
                    Some(other) if contest.reservations.iter().any(|known| known.name == other.name) => {}
                    Some(other) => contest.reservations.push(other.clone()),
                    None => contest.supply.add(node, claim.request),
                }
            }
            let room = claim.place_now(at, |n| self.nodes[n].free());
            contest.kept_for = contest.kept_for.or_else(|| self.booking_in_the_way(&room?, rank, now));
        }
        contest.ahead = self.count_ahead(job, (rank, best), &suitable, now);
        contest
    }

    fn share_of(&self, spec: &Spec, now: Timestamp) -> Option<(ShareView, usize, usize)> {
        let account = self.fairshare.account(self.payer(spec)?);
        let mut payers = self.fairshare.views(now);
        payers.retain(|view| view.user.is_some());
        let is_own = |view: &&ShareView| {
            view.user.as_ref() == Some(&spec.owner.name) && account.is_none_or(|name| name == view.account)
        };
        let own = payers.iter().find(is_own)?;
        Some((own.clone(), payers.iter().filter(|view| view.fairshare > own.fairshare).count(), payers.len()))
    }

    fn bookings_ahead_of(&self, rank: Rank, now: Timestamp) -> impl Iterator<Item = (&Booking, &Job)> {
        let live = self.bookings.all.iter().filter_map(|booking| Some((booking, self.ready(booking.job)?)));
        live.filter(move |(booking, job)| job.id != rank.id() && self.rank(job, booking.partition, now) > rank)
    }

    fn booking_in_the_way(&self, shares: &[Share], rank: Rank, now: Timestamp) -> Option<(JobId, Option<Timestamp>)> {
        let meets = |booking: &Booking| {
            booking.shares.iter().any(|booked| shares.iter().any(|share| share.node == booked.node))
        };
        let (booking, job) = self.bookings_ahead_of(rank, now).find(|(booking, _)| meets(booking))?;
        Some((job.label().id, booking.estimate().map(|estimate| estimate.start)))
    }

    /// The plan as the last backfill pass had it when it came to a job of this rank.
    fn plan_ahead_of(&self, rank: Rank, now: Timestamp) -> Plan {
        let mut plan = Plan::new(self, now.as_millisecond());
        for (booking, job) in self.bookings_ahead_of(rank, now) {
            plan.book(self, &job.spec, booking, now.as_millisecond());
        }
        plan
    }

    fn count_ahead(&self, job: &Job, (rank, partition): (Rank, usize), suitable: &[bool], now: Timestamp) -> Ahead {
        let rivals = self.partitions.iter().map(|partition| partition.nodes.iter().any(|&n| suitable[n]));
        let (mut walk, own) = (Walk::new(self, rivals.collect(), now), self.priority(job, partition, now));
        let (mut ahead, mut counted) = (Ahead::default(), std::collections::HashSet::from([job.id]));
        while let Some(turn) = walk.next(self, now).filter(|turn| turn.rank > rank && ahead.total() < AHEAD_MAX) {
            let other = &self.jobs[&turn.rank.id()];
            if !counted.insert(other.id) {
                continue;
            }
            walk.include(self, self.queue.next_in_line(other), now);
            let theirs = self.priority(other, turn.partition, now);
            let lead = |part: fn(&Priority) -> u32| i64::from(part(&theirs)) - i64::from(part(&own));
            // Of equal leads the last counts, and with none at all it is the order of arrival.
            let leads = [
                (lead(|priority| priority.fairshare), &mut ahead.fairshare),
                (lead(|priority| priority.size), &mut ahead.size),
                (
                    if turn.rank.ordinary == rank.ordinary { lead(|priority| priority.place) } else { i64::MAX },
                    &mut ahead.partition,
                ),
                (lead(|priority| priority.qos), &mut ahead.qos),
                (i64::from(job.spec.nice) - i64::from(other.spec.nice), &mut ahead.nice),
                (lead(|priority| priority.age), &mut ahead.age),
            ];
            let count = match leads.into_iter().max_by_key(|(lead, _)| *lead) {
                _ if other.spec.owner == job.spec.owner => &mut ahead.own,
                Some((_, count)) if turn.rank.overdue.is_none() => count,
                _ => &mut ahead.overdue,
            };
            *count += u64::from(other.task_count());
        }
        ahead
    }

    /// What would become of a job if it were submitted now.
    pub fn try_out(&self, spec: &Spec, now: Timestamp) -> Result<Trial, Refusal> {
        let (partition, shares) = self.check_new(spec)?;
        let spec = Arc::new(Spec { id: self.next_id, submitted: now, ..spec.clone() });
        let (job, at) = (Job { id: spec.id, spec: spec.clone(), status: Status::default() }, now.as_millisecond());
        let begin = job.eligible().as_millisecond();
        let starts = self.partitions_of(&spec.request).filter(|_| spec.dependency.is_none()).filter_map(|p| {
            let (claim, plan) = (self.claim(&spec, p)?, self.plan_ahead_of(self.rank(&job, p, now), now));
            let (start, shares): (Ms, _) = match plan.fit_now(self, &claim, Tenure::Leaving, at).filter(|_| begin <= at)
            {
                Some(shares) => (at, shares),
                None => {
                    let booking = plan
                        .find(&claim, job.id, p, begin.max(at + 1))
                        .filter(|booking| booking.basis == Basis::Whole)?;
                    (booking.start, booking.shares)
                }
            };
            Some((start, claim.partition.config.name.clone(), shares))
        });
        Ok(match starts.min_by_key(|(start, ..)| *start) {
            Some((start, partition, shares)) => {
                let later = Timestamp::from_millisecond(start)
                    .ok()
                    .filter(|_| start > at && self.bookings.all.len() < super::backfill::BOOKINGS_MAX);
                Trial { starts_now: start == at, start: later, partition, shares }
            }
            None => Trial { starts_now: false, start: None, partition, shares },
        })
    }
}

impl Supply {
    fn add(&mut self, node: &super::node::Node, request: &crate::model::request::Request) {
        let free = node.free();
        self.nodes += 1;
        self.idle_nodes += u32::from(node.tenants.is_empty());
        self.cpus += free.cpus;
        self.gpus += (free.gpus & node.gpus_for(request)).count_ones();
        self.cpus_on_one = self.cpus_on_one.max(free.cpus);
        self.memory_mib_on_one = self.memory_mib_on_one.max(free.memory_mib);
    }
}
