//! The settings for priority, fairshare, accounts and prices.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::request::Request;
use crate::reservation::Reservation;

const DAY_S: u64 = 24 * 3600;
/// The root of the tree of accounts. It also contains the users who are in no account.
pub const ROOT_ACCOUNT: &str = "root";
/// The QOS of a job that requests none.
pub const DEFAULT_QOS: &str = "normal";

/// The settings that decide the order in which jobs start.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Scheduling {
    /// Whether a job may start ahead of others if it does not delay them.
    pub backfill: bool,
    /// The time after which past usage counts half.
    pub half_life_s: u64,
    /// The waiting time after which a job gains no more priority, and is overdue.
    pub max_age_s: u64,
    /// The time between a preempted job's warning signal and its stop.
    pub preempt_grace_s: u64,
    /// How much longer stopping the job may take.
    pub kill_wait_s: u64,
    /// How long a node may be out of contact before the staff and its jobs' owners are told.
    pub node_timeout_s: u64,
    /// How long a node may be out of contact before its jobs are requeued. If absent, they are kept
    /// until it returns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_requeue_after_s: Option<u64>,
    pub weights: Weights,
    pub billing: Billing,
    /// The accounts. Each is listed after its parent.
    pub accounts: Vec<AccountConfig>,
    /// The shares of users who are in no account, if they are not 1.
    #[serde(default)]
    pub user_shares: BTreeMap<String, u32>,
    pub qos: Vec<QosConfig>,
    /// How many the cluster has of each licence.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub licenses: BTreeMap<String, u64>,
    /// The Unix groups that give their members a profile or an account.
    #[serde(skip)]
    pub groups: Vec<GroupConfig>,
    /// Each user's Unix groups, of those that the configuration or a reservation names.
    #[serde(skip)]
    pub user_groups: BTreeMap<String, Vec<String>>,
}

impl Default for Scheduling {
    fn default() -> Self {
        Self {
            backfill: true,
            half_life_s: 7 * DAY_S,
            max_age_s: 7 * DAY_S,
            preempt_grace_s: 30,
            kill_wait_s: 30,
            node_timeout_s: 300,
            node_requeue_after_s: None,
            weights: Weights::default(),
            billing: Billing::default(),
            accounts: Vec::new(),
            user_shares: BTreeMap::new(),
            qos: Vec::new(),
            licenses: BTreeMap::new(),
            groups: Vec::new(),
            user_groups: BTreeMap::new(),
        }
    }
}

impl Scheduling {
    /// Returns the account with this name.
    pub fn account(&self, name: &str) -> Option<&AccountConfig> {
        self.accounts.iter().find(|account| account.name == name)
    }

    /// Returns the accounts that the user is a member of. The first is the user's default.
    pub fn accounts_of<'a>(&'a self, user: &str) -> impl Iterator<Item = &'a AccountConfig> {
        self.accounts
            .iter()
            .filter(move |account| account.users.contains_key(user))
    }

    /// Returns the account, followed by its ancestors.
    pub fn account_and_ancestors(&self, name: &str) -> impl Iterator<Item = &AccountConfig> {
        std::iter::successors(self.account(name), |account| {
            self.account(account.parent.as_ref()?)
        })
    }

    /// Returns whether the user is one of `users`, or a member of one of `accounts` or of an
    /// account below one.
    pub fn is_user_listed(&self, user: &str, users: &[String], accounts: &[String]) -> bool {
        if users.iter().any(|listed| listed == user) {
            return true;
        }
        self.accounts_of(user)
            .flat_map(|account| self.account_and_ancestors(&account.name))
            .any(|account| accounts.contains(&account.name))
    }

    /// Returns false if the QOS with this name is only for other users.
    pub fn may_request_qos(&self, user: &str, name: &str) -> bool {
        let qos = self.qos.iter().find(|qos| qos.name == name);
        qos.is_none_or(|qos| {
            qos.is_for_all() || self.is_user_listed(user, &qos.users, &qos.accounts)
        })
    }

    /// Returns whether the user is a member of one of these Unix groups.
    pub fn is_in_groups(&self, user: &str, groups: &[String]) -> bool {
        self.user_groups
            .get(user)
            .is_some_and(|own| own.iter().any(|group| groups.contains(group)))
    }

    /// Returns whether the reservation lists the user, or one of their accounts or groups.
    pub fn is_reserved_for(&self, user: &str, reservation: &Reservation) -> bool {
        self.is_user_listed(user, &reservation.users, &reservation.accounts)
            || self.is_in_groups(user, &reservation.groups)
    }

    /// Returns the account to which the user's job is charged: the one that it names if the user is
    /// a member, or else their default.
    pub fn charged_account(&self, user: &str, named: Option<&str>) -> Option<&AccountConfig> {
        self.accounts_of(user)
            .find(|account| Some(account.name.as_str()) == named)
            .or_else(|| self.accounts_of(user).next())
    }
}

/// What the members of a Unix group get. A person's own record comes first.
#[derive(Clone, Debug)]
pub struct GroupConfig {
    pub name: String,
    /// Their profile. With one, they also count as registered.
    pub profile: Option<String>,
    /// An account that they are members of.
    pub account: Option<String>,
    /// What they use the cluster for.
    pub purpose: Option<String>,
    /// The user who vouches for them.
    pub sponsor: Option<String>,
}

/// The most points that each component adds to a job's priority.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    pub fairshare: u32,
    pub age: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
}

impl Weights {
    /// The weights with which jobs start in order of submission.
    pub const NONE: Self = Self {
        fairshare: 0,
        age: 0,
        size: 0,
        partition: 0,
        qos: 0,
    };
}

impl Default for Weights {
    /// Returns weights with which, among up to a thousand users, no waiting time outweighs one rank
    /// of fairshare.
    fn default() -> Self {
        Self {
            fairshare: 1_000_000,
            age: 1_000,
            size: 0,
            partition: 1_000_000,
            qos: 1_000_000,
        }
    }
}

/// What a second of each resource adds to a user's usage.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Billing {
    pub cpu: f64,
    pub memory_gib: f64,
    pub gpu: f64,
    /// The rates that replace `gpu` for some models, by the model's name in lower case.
    pub gpu_models: BTreeMap<String, f64>,
}

impl Billing {
    /// Returns what a job is charged for each second if it holds the least that it asks for.
    pub fn of_request(&self, request: &Request) -> f64 {
        let model = request.gpus.as_ref().and_then(|gpus| gpus.model.as_ref());
        let model_rate = model.and_then(|model| self.gpu_models.get(&model.to_lowercase()));

        let cpus = self.cpu * f64::from(request.cpus_min());
        let memory = self.memory_gib * request.memory_mib_min() as f64 / 1024.0;
        let gpus = model_rate.unwrap_or(&self.gpu) * f64::from(request.gpus_min());
        cpus + memory + gpus
    }
}

impl Default for Billing {
    fn default() -> Self {
        Self {
            cpu: 1.0,
            memory_gib: 0.0,
            gpu: 16.0,
            gpu_models: BTreeMap::new(),
        }
    }
}

/// An account in the fairshare tree.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AccountConfig {
    pub name: String,
    /// The parent account. Null means the root.
    pub parent: Option<String>,
    /// Its shares among its siblings.
    pub shares: u32,
    /// The shares of each member.
    pub users: BTreeMap<String, u32>,
}

/// A quality of service, which gives its jobs a priority.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QosConfig {
    pub name: String,
    pub priority: u32,
    /// The users who may request it. If this and `accounts` are empty, everyone may.
    pub users: Vec<String>,
    /// The accounts whose members may request it.
    pub accounts: Vec<String>,
}

impl QosConfig {
    /// Returns whether everyone may request it.
    pub fn is_for_all(&self) -> bool {
        self.users.is_empty() && self.accounts.is_empty()
    }
}

/// The prices that usage reports apply.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    pub currency: Option<String>,
    /// The price for each account that is charged.
    pub accounts: BTreeMap<String, Price>,
}

/// The cost of one hour of a CPU, and of a GPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub cpu_hour: f64,
    pub gpu_hour: f64,
}
