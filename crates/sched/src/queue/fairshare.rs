//! Fairshare: who has used how much lately, and the order of users that follows by Fair Tree.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::f64::consts::LN_2;

use jiff::Timestamp;
use turno_model::accounting::ShareView;
use turno_model::ids::JobId;
use turno_model::job::{Allocation, Job};
use turno_model::scheduling::{ROOT_ACCOUNT, Scheduling};
use turno_model::spec::Spec;
use turno_model::stored::UserUsage;

use crate::Cluster;

/// The position of the root account in the tree.
const ROOT: usize = 0;

/// A user within one account, as in Slurm. It is a leaf of the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Association(usize);

/// The root, an account or an association.
struct TreeNode {
    name: String,
    is_user: bool,
    parent: usize,
    children: Vec<usize>,
    shares: u32,
    /// The billed seconds of the runs that have ended, decayed until `usage_at`.
    usage: f64,
    usage_at: Timestamp,
    /// The fairshare factor from 0 to 1, as of the last refresh.
    factor: f64,
}

/// A run that is being charged.
struct ActiveRun {
    association: Association,
    billing: f64,
    started: Timestamp,
}

/// The tree of accounts and users, with their shares and decaying usage.
pub struct Fairshare {
    half_life_s: f64,
    /// Each node comes after its parent.
    tree: Vec<TreeNode>,
    /// Each user's associations. The first is the default.
    associations: HashMap<String, Vec<Association>>,
    accounts: HashMap<String, usize>,
    runs: BTreeMap<JobId, ActiveRun>,
    refreshed_at: Option<Timestamp>,
}

/// Fair Tree's level: a node's fraction of its siblings' shares, divided by its fraction of their
/// usage. It is compared exactly, so that rounding never splits a tie. `n / 0` is infinite.
#[derive(Clone, Copy)]
struct Level {
    numerator: u128,
    denominator: u128,
}

impl Level {
    fn new(numerator: u128, denominator: u128) -> Self {
        Self {
            numerator,
            denominator,
        }
    }

    fn compare(self, other: Self) -> Ordering {
        let Self {
            numerator: a,
            denominator: b,
        } = self;
        let Self {
            numerator: c,
            denominator: d,
        } = other;
        if b == 0 || d == 0 {
            return (b == 0).cmp(&(d == 0));
        }
        // Euclid's algorithm needs no product that could overflow.
        (a / b)
            .cmp(&(c / d))
            .then_with(|| Self::new(d, c % d).compare(Self::new(b, a % b)))
    }
}

/// The associations in order, as far as the tree has been traversed.
#[derive(Default)]
struct Ranking {
    /// The best first, with equal ones together.
    ties: Vec<Vec<usize>>,
    /// Whether the next users tie with the last. Users who are level with an account share its best
    /// rank.
    next_ties_with_last: bool,
}

impl Ranking {
    fn push(&mut self, users: Vec<usize>) {
        match self.ties.last_mut() {
            Some(last) if self.next_ties_with_last => last.extend(users),
            _ => self.ties.push(users),
        }
    }
}

impl Fairshare {
    pub fn new(settings: &Scheduling, stored_usage: Vec<(String, UserUsage)>) -> Self {
        let mut fairshare = Self {
            half_life_s: settings.half_life_s as f64,
            tree: Vec::new(),
            associations: HashMap::new(),
            accounts: HashMap::new(),
            runs: BTreeMap::new(),
            refreshed_at: None,
        };
        fairshare.add_node(ROOT, ROOT_ACCOUNT, 1);
        for account in &settings.accounts {
            let parent = account
                .parent
                .as_deref()
                .and_then(|parent| fairshare.accounts.get(parent))
                .copied()
                .unwrap_or(ROOT);
            let position = fairshare.add_node(parent, &account.name, account.shares);
            fairshare.accounts.insert(account.name.clone(), position);
            for (user, shares) in &account.users {
                fairshare.add_user(position, user, *shares);
            }
        }
        for (user, shares) in &settings.user_shares {
            fairshare.add_user(ROOT, user, *shares);
        }

        for (user, usage) in stored_usage {
            // What was used in an account that the user has left moves with the user.
            for (account, seconds) in &usage.by_account {
                let association = fairshare.enroll(&user, Some(account));
                fairshare.charge(association, *seconds, usage.at);
            }
        }
        fairshare
    }

    /// Returns the tree for new settings, with each user's past usage but no active runs.
    pub fn rebuilt_for(&self, settings: &Scheduling) -> Self {
        let usage = self
            .associations
            .keys()
            .map(|user| (user.clone(), self.stored_usage(user)))
            .collect();
        Self::new(settings, usage)
    }

    fn add_node(&mut self, parent: usize, name: &str, shares: u32) -> usize {
        let position = self.tree.len();
        // The root has no parent to be listed in.
        if let Some(parent) = self.tree.get_mut(parent) {
            parent.children.push(position);
        }
        self.tree.push(TreeNode {
            name: name.to_owned(),
            is_user: false,
            parent,
            children: Vec::new(),
            shares,
            usage: 0.0,
            usage_at: Timestamp::MIN,
            factor: 1.0,
        });
        self.refreshed_at = None;
        position
    }

    fn add_user(&mut self, account: usize, name: &str, shares: u32) -> Association {
        let position = self.add_node(account, name, shares);
        self.tree[position].is_user = true;
        let association = Association(position);
        self.associations
            .entry(name.to_owned())
            .or_default()
            .push(association);
        association
    }

    /// Returns the user's association in `account`, or their default one if the account is only a
    /// label.
    fn association(&self, user: &str, account: Option<&str>) -> Option<Association> {
        let associations = self.associations.get(user)?;
        let parent = account.and_then(|name| self.accounts.get(name));
        associations
            .iter()
            .find(|association| Some(&self.tree[association.0].parent) == parent)
            .or(associations.first())
            .copied()
    }

    /// Returns the association that a job is charged to, if its owner is in the tree.
    pub fn association_of(&self, spec: &Spec) -> Option<Association> {
        self.association(&spec.owner.name, spec.account.as_deref())
    }

    /// Returns the user's association, and first adds a user who has none under the root.
    pub fn enroll(&mut self, user: &str, account: Option<&str>) -> Association {
        self.association(user, account)
            .unwrap_or_else(|| self.add_user(ROOT, user, 1))
    }

    /// Returns the account that a job is charged to, or `None` if its owner is in no account.
    pub fn account_of(&self, spec: &Spec) -> Option<&str> {
        let parent = self.tree[self.association_of(spec)?.0].parent;
        (parent != ROOT).then(|| self.tree[parent].name.as_str())
    }

    /// Returns the fairshare factor from 0 to 1, as of the last refresh.
    pub fn factor(&self, association: Association) -> f64 {
        self.tree[association.0].factor
    }

    fn half_lives(&self, from: Timestamp, to: Timestamp) -> f64 {
        (to.duration_since(from).as_secs_f64() / self.half_life_s).max(0.0)
    }

    /// Returns what is left at `to` of all that a run was billed since `from`.
    fn accrued(&self, billing: f64, from: Timestamp, to: Timestamp) -> f64 {
        billing * self.half_life_s / LN_2 * -(-LN_2 * self.half_lives(from, to)).exp_m1()
    }

    /// Returns what is left at `at` of the usage of a node's ended runs.
    fn decayed_usage(&self, node: &TreeNode, at: Timestamp) -> f64 {
        node.usage * (-self.half_lives(node.usage_at, at)).exp2()
    }

    /// Adds usage that is decayed until `at`.
    fn charge(&mut self, association: Association, usage: f64, at: Timestamp) {
        let node = &self.tree[association.0];
        let latest = at.max(node.usage_at);
        let sum = self.decayed_usage(node, latest) + usage * (-self.half_lives(at, latest)).exp2();

        let node = &mut self.tree[association.0];
        node.usage = sum;
        node.usage_at = latest;
    }

    /// Starts charging for a job's run.
    pub fn begin_run(&mut self, job: &Job, allocation: &Allocation) {
        let run = ActiveRun {
            association: self.enroll(&job.spec.owner.name, allocation.account.as_deref()),
            billing: allocation.billing,
            started: allocation.counted_from(allocation.started),
        };
        self.runs.insert(job.id, run);
    }

    /// Stops charging for a job's run, and adds it to the usage of ended runs.
    pub fn end_run(&mut self, job: JobId, started: Timestamp, ended: Timestamp) {
        if let Some(run) = self.runs.remove(&job) {
            let usage = self.accrued(run.billing, started, ended);
            self.charge(run.association, usage, ended);
        }
    }

    /// Returns the usage of a user's ended runs, as it is stored. It leaves `hours` empty.
    pub fn stored_usage(&self, user: &str) -> UserUsage {
        let associations = self.associations.get(user).map_or(&[][..], Vec::as_slice);
        let nodes = associations
            .iter()
            .map(|association| &self.tree[association.0]);
        let at = nodes
            .clone()
            .map(|node| node.usage_at)
            .max()
            .unwrap_or_default();
        let by_account = nodes
            .map(|node| {
                (
                    self.tree[node.parent].name.clone(),
                    self.decayed_usage(node, at),
                )
            })
            .collect();
        UserUsage {
            at,
            by_account,
            hours: Vec::new(),
        }
    }

    /// Returns the usage of each node with all below it, in billed milliseconds.
    fn subtree_usage(&self, now: Timestamp) -> Vec<u128> {
        let mut seconds: Vec<f64> = self
            .tree
            .iter()
            .map(|node| self.decayed_usage(node, now))
            .collect();
        for run in self.runs.values() {
            seconds[run.association.0] += self.accrued(run.billing, run.started, now);
        }

        let mut usage: Vec<u128> = seconds
            .into_iter()
            .map(|seconds| u128::from((seconds * 1000.0).round() as u64))
            .collect();
        for position in (1..usage.len()).rev() {
            usage[self.tree[position].parent] += usage[position];
        }
        usage
    }

    fn shares_of_children(&self, parent: usize) -> u64 {
        self.tree[parent]
            .children
            .iter()
            .map(|&child| u64::from(self.tree[child].shares))
            .sum()
    }

    /// Returns each node's factor, which means something only for associations.
    fn factors(&self, usage: &[u128]) -> Vec<f64> {
        let mut ranking = Ranking::default();
        self.rank_below(&[ROOT], usage, &mut ranking);

        let mut factors = vec![0.0; self.tree.len()];
        let users = ranking.ties.iter().map(Vec::len).sum::<usize>();
        let mut rank = users;
        for tie in ranking.ties {
            for &position in &tie {
                factors[position] = rank as f64 / users as f64;
            }
            rank -= tie.len();
        }
        factors
    }

    /// Appends the associations below `accounts`, which tie with each other, to the ranking.
    fn rank_below(&self, accounts: &[usize], usage: &[u128], ranking: &mut Ranking) {
        let mut children = Vec::new();
        for &parent in accounts {
            let all_shares = u128::from(self.shares_of_children(parent));
            let with_level = |&child: &usize| {
                let level = match self.tree[child].shares {
                    0 => Level::new(0, 1),
                    shares => Level::new(
                        u128::from(shares) * usage[parent],
                        all_shares * usage[child],
                    ),
                };
                (child, level)
            };
            children.extend(self.tree[parent].children.iter().map(with_level));
        }
        children.sort_by(|(_, a), (_, b)| b.compare(*a));

        for tied in children.chunk_by(|(_, a), (_, b)| a.compare(*b).is_eq()) {
            let (users, accounts): (Vec<_>, Vec<_>) = tied
                .iter()
                .map(|(child, _)| child)
                .partition(|&&child| self.tree[child].is_user);
            let has_users = !users.is_empty();
            if has_users {
                ranking.push(users);
                ranking.next_ties_with_last = true;
            }
            if !accounts.is_empty() {
                self.rank_below(&accounts, usage, ranking);
            }
            if has_users {
                ranking.next_ties_with_last = false;
            }
        }
    }

    /// Recomputes the factors, unless that was done less than a second ago.
    pub fn refresh(&mut self, now: Timestamp) {
        if self
            .refreshed_at
            .is_some_and(|at| now.duration_since(at).as_secs() == 0)
        {
            return;
        }
        let factors = self.factors(&self.subtree_usage(now));
        for (node, factor) in self.tree.iter_mut().zip(factors) {
            node.factor = factor;
        }
        self.refreshed_at = Some(now);
    }

    /// Returns the whole tree from the top, with each account's users before its accounts.
    pub fn views(&self, now: Timestamp) -> Vec<ShareView> {
        let usage = self.subtree_usage(now);
        let factors = self.factors(&usage);

        let mut views = Vec::new();
        // Each entry is a position, its depth, and the shares of it and its siblings together.
        let mut stack = vec![(ROOT, 0, 1)];
        while let Some((position, depth, all_shares)) = stack.pop() {
            let node = &self.tree[position];
            let account = if node.is_user {
                &self.tree[node.parent]
            } else {
                node
            };
            views.push(ShareView {
                account: account.name.clone(),
                user: node.is_user.then(|| node.name.clone()),
                depth,
                shares: node.shares,
                share_fraction: fraction(node.shares.into(), u128::from(all_shares)),
                usage: usage[position] as f64 / 1000.0,
                usage_fraction: fraction(usage[position], usage[node.parent]),
                cluster_fraction: fraction(usage[position], usage[ROOT]),
                fairshare: node.is_user.then_some(factors[position]),
                limits: Default::default(),
            });

            let mut children = node.children.clone();
            children.sort_by_key(|&child| (!self.tree[child].is_user, &self.tree[child].name));
            let all_shares = self.shares_of_children(position);
            for child in children.into_iter().rev() {
                stack.push((child, depth + 1, all_shares));
            }
        }
        views
    }
}

fn fraction(part: u128, whole: u128) -> f64 {
    if whole == 0 {
        0.0
    } else {
        part as f64 / whole as f64
    }
}

impl Cluster {
    /// Returns the fairshare tree as `sshare` shows it. It first adds `caller`, if they are new.
    pub fn shares(&mut self, caller: &str, now: Timestamp) -> Vec<ShareView> {
        self.fairshare.enroll(caller, None);
        self.fairshare.views(now)
    }
}
