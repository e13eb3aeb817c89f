//! The queue: the pending jobs that could start, in order of priority.
//!
//! Jobs of one user with identical requests share a *bucket*, oldest first. If a bucket's first job
//! must wait, so must the rest, so a pass looks only at first jobs.
//!
//! Each partition keeps the first jobs in sorted *groups*, one for each fairshare association.
//! Within a group, time and usage never change the order, so nothing is ever sorted again.
//! [`iter::QueueIter`] merges the groups.

pub mod fairshare;
pub mod iter;
pub mod priority;

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use turno_model::ids::JobId;
use turno_model::job::{Job, Reason};
use turno_model::spec::Spec;

use self::fairshare::{Association, Fairshare};
use self::priority::Scorer;
use crate::jobs::LiveJobs;

/// How many buckets that cannot start at all the search for an overdue job looks past.
const STUCK_BUCKETS_MAX: usize = 32;

/// A key that compares all that placement and priority look at. It shares a job's spec, so that a
/// bucket copies no request.
pub struct BucketKey(Arc<Spec>);

impl BucketKey {
    pub fn of(spec: &Arc<Spec>) -> Self {
        Self(spec.clone())
    }

    fn fields(&self) -> impl Hash + Eq {
        let spec = &self.0;
        (
            spec.owner.uid,
            &spec.owner.name,
            &spec.request,
            &spec.account,
            &spec.qos,
            &spec.reservation,
            spec.admitted_by_admin,
            spec.nice,
            spec.task.runs_openly(),
            spec.task.is_contained(),
            spec.task.image(),
        )
    }
}

impl PartialEq for BucketKey {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl Eq for BucketKey {}

impl Hash for BucketKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fields().hash(state);
    }
}

/// Returns a hash that is equal for jobs of the same bucket.
pub fn bucket_hash(spec: &Arc<Spec>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(BucketKey::of(spec))
}

/// A job in its bucket. The oldest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BucketEntry {
    eligible: Timestamp,
    id: JobId,
}

impl BucketEntry {
    fn of(job: &Job) -> Self {
        Self {
            eligible: job.eligible_since(),
            id: job.id,
        }
    }
}

#[derive(Default)]
struct Bucket {
    jobs: BTreeSet<BucketEntry>,
    /// What a pass found to keep these jobs off even empty nodes, with the [`Queue::epoch`] then.
    obstacle: Option<(u32, Reason)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    association: Association,
    /// Jobs that have reached `max_age` gain no more points, so they form a group of their own.
    is_aged: bool,
}

/// A bucket's first job in its group. The highest score sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GroupEntry {
    score: Reverse<i128>,
    id: JobId,
}

#[derive(Clone, Copy)]
enum Edit {
    Insert,
    Remove,
}

impl Edit {
    /// Returns whether the set has changed.
    fn apply<T: Ord>(self, set: &mut BTreeSet<T>, value: T) -> bool {
        match self {
            Self::Insert => set.insert(value),
            Self::Remove => set.remove(&value),
        }
    }
}

/// What an insertion or a removal has changed.
pub struct QueueChange {
    /// Whether the bucket's jobs have changed, which outdates the backfill plan.
    pub any_job: bool,
    /// Whether the bucket's first job has changed, which calls for a quick pass.
    pub first_job: bool,
}

/// The queued jobs, in their buckets and groups.
pub struct Queue {
    buckets: HashMap<BucketKey, Bucket>,
    /// The groups of each partition.
    groups: Vec<BTreeMap<GroupKey, BTreeSet<GroupEntry>>>,
    /// The first jobs that are not aged yet.
    young: BTreeSet<BucketEntry>,
    /// Jobs that became eligible at or before this time are aged.
    aged_until: Timestamp,
    /// When each association last started a job that was overdue.
    overdue_started: BTreeMap<Association, Timestamp>,
    /// Counts the changes of nodes and reservations, each of which outdates all obstacles.
    epoch: u32,
}

impl Queue {
    pub fn new(partitions: usize) -> Self {
        Self {
            buckets: HashMap::new(),
            groups: vec![BTreeMap::new(); partitions],
            young: BTreeSet::new(),
            aged_until: Timestamp::MIN,
            overdue_started: BTreeMap::new(),
            epoch: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    /// Outdates every recorded obstacle, in constant time.
    pub fn forget_obstacles(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    /// Returns what a pass found to keep such jobs off even empty nodes, if that is still current.
    pub fn obstacle(&self, spec: &Arc<Spec>) -> Option<Reason> {
        let (epoch, reason) = self.buckets.get(&BucketKey::of(spec))?.obstacle?;
        (epoch == self.epoch).then_some(reason)
    }

    /// Records what keeps the jobs of this spec's bucket off even empty nodes.
    pub fn set_obstacle(&mut self, spec: &Arc<Spec>, obstacle: Option<Reason>) {
        if let Some(bucket) = self.buckets.get_mut(&BucketKey::of(spec)) {
            bucket.obstacle = obstacle.map(|reason| (self.epoch, reason));
        }
    }

    /// Returns the first jobs of a partition's buckets, up to `per_group_max` from each group.
    pub fn first_jobs(
        &self,
        partition: usize,
        per_group_max: usize,
    ) -> impl Iterator<Item = JobId> {
        self.groups[partition]
            .values()
            .flat_map(move |group| group.iter().take(per_group_max))
            .map(|entry| entry.id)
    }

    /// Returns all jobs of this job's bucket, oldest first.
    pub fn bucket_of(&self, job: &Job) -> impl Iterator<Item = JobId> {
        static NO_JOBS: BTreeSet<BucketEntry> = BTreeSet::new();
        let bucket = self.buckets.get(&BucketKey::of(&job.spec));
        bucket
            .map_or(&NO_JOBS, |bucket| &bucket.jobs)
            .iter()
            .map(|entry| entry.id)
    }

    /// Returns the job that follows this one in its bucket.
    pub fn next_in_bucket(&self, job: &Job) -> Option<JobId> {
        let bucket = self.buckets.get(&BucketKey::of(&job.spec))?;
        let next = bucket
            .jobs
            .range((Excluded(BucketEntry::of(job)), Unbounded))
            .next()?;
        Some(next.id)
    }

    pub fn insert(&mut self, job: &Job, scorer: Scorer, fairshare: &mut Fairshare) -> QueueChange {
        self.edit_bucket(Edit::Insert, job, scorer, fairshare)
    }

    pub fn remove(&mut self, job: &Job, scorer: Scorer, fairshare: &mut Fairshare) -> QueueChange {
        self.edit_bucket(Edit::Remove, job, scorer, fairshare)
    }

    fn edit_bucket(
        &mut self,
        edit: Edit,
        job: &Job,
        scorer: Scorer,
        fairshare: &mut Fairshare,
    ) -> QueueChange {
        let mut bucket = match self.buckets.entry(BucketKey::of(&job.spec)) {
            Entry::Occupied(bucket) => bucket,
            Entry::Vacant(vacant) => vacant.insert_entry(Bucket::default()),
        };
        let jobs = &mut bucket.get_mut().jobs;
        let old_first = jobs.first().copied();
        let any_job = edit.apply(jobs, BucketEntry::of(job));
        let new_first = jobs.first().copied();
        if new_first.is_none() {
            bucket.remove();
        }

        let first_job = old_first != new_first;
        if first_job {
            if let Some(old) = old_first {
                self.edit_groups(Edit::Remove, &job.spec, old, scorer, fairshare);
            }
            if let Some(new) = new_first {
                self.edit_groups(Edit::Insert, &job.spec, new, scorer, fairshare);
            }
        }
        QueueChange { any_job, first_job }
    }

    /// Adds a bucket's first job to its group in each of its partitions, or removes it.
    fn edit_groups(
        &mut self,
        edit: Edit,
        spec: &Spec,
        first: BucketEntry,
        scorer: Scorer,
        fairshare: &mut Fairshare,
    ) {
        let key = GroupKey {
            association: fairshare.enroll(&spec.owner.name, spec.account.as_deref()),
            is_aged: first.eligible <= self.aged_until,
        };
        // Young jobs all age at the same rate, so their age at the Unix epoch orders them for good.
        let mut age_ms = 0;
        if !key.is_aged {
            edit.apply(&mut self.young, first);
            age_ms = -first.eligible.as_millisecond();
        }

        for partition in scorer.partitions.requested_positions(&spec.request) {
            let entry = GroupEntry {
                score: Reverse(scorer.score(spec, partition, age_ms)),
                id: first.id,
            };
            let group = self.groups[partition].entry(key).or_default();
            edit.apply(group, entry);
            if group.is_empty() {
                self.groups[partition].remove(&key);
            }
        }
    }

    /// Builds all groups again, after the associations were renumbered or the scores have changed.
    pub fn rebuild_groups(&mut self, scorer: Scorer, fairshare: &mut Fairshare) {
        for groups in &mut self.groups {
            groups.clear();
        }
        self.overdue_started.clear();
        self.forget_obstacles();

        let first_jobs: Vec<_> = self
            .buckets
            .iter()
            .filter_map(|(key, bucket)| Some((key.0.clone(), *bucket.jobs.first()?)))
            .collect();
        for (spec, first) in first_jobs {
            self.edit_groups(Edit::Insert, &spec, first, scorer, fairshare);
        }
    }

    /// Moves the jobs that have reached `max_age` to their associations' groups of aged jobs.
    pub fn advance_age(
        &mut self,
        jobs: &LiveJobs,
        scorer: Scorer,
        fairshare: &mut Fairshare,
        now: Timestamp,
    ) {
        let max_age = Duration::from_secs(scorer.settings.max_age_s);
        let aged_until = now.checked_sub(max_age).unwrap_or(Timestamp::MIN);
        let newly_aged: Vec<_> = self
            .young
            .iter()
            .copied()
            .take_while(|entry| entry.eligible <= aged_until)
            .collect();

        for &entry in &newly_aged {
            self.edit_groups(Edit::Remove, &jobs[entry.id].spec, entry, scorer, fairshare);
        }
        self.aged_until = self.aged_until.max(aged_until);
        for &entry in &newly_aged {
            self.edit_groups(Edit::Insert, &jobs[entry.id].spec, entry, scorer, fairshare);
        }
    }

    /// Returns whether the job goes ahead of all points, so that it does not starve.
    ///
    /// An association's best aged job is overdue, but only one in each span of `max_age`, so that a
    /// long backlog does not undo fairshare.
    fn is_overdue(
        &self,
        id: JobId,
        association: Association,
        partition: usize,
        jobs: &LiveJobs,
    ) -> bool {
        let last_started = self.overdue_started.get(&association);
        if last_started.is_some_and(|at| *at > self.aged_until) {
            return false;
        }
        let key = GroupKey {
            association,
            is_aged: true,
        };
        let Some(aged) = self.groups[partition].get(&key) else {
            return false;
        };

        for entry in aged.iter().take(STUCK_BUCKETS_MAX) {
            if entry.id == id {
                return true;
            }
            // A job that could not start even on empty nodes must not block those behind it.
            if self.obstacle(&jobs[entry.id].spec).is_none() {
                return false;
            }
        }
        false
    }

    /// Records that a queued job is about to start, which may use up its association's overdue job.
    pub fn note_start(
        &mut self,
        id: JobId,
        association: Association,
        partition: usize,
        jobs: &LiveJobs,
        now: Timestamp,
    ) {
        if self.is_overdue(id, association, partition, jobs) {
            self.overdue_started.insert(association, now);
        }
    }
}
