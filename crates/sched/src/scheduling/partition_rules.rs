//! What a partition's own settings say about a job, whatever its nodes are.

use std::borrow::Cow;

use turno_model::config::{PartitionConfig, PartitionState};
use turno_model::ids::{Uid, User};
use turno_model::job::Reason;
use turno_model::request::{NodeChoice, NodeCount, Request};
use turno_model::scheduling::{DEFAULT_QOS, ROOT_ACCOUNT, Scheduling};
use turno_model::spec::Spec;
use turno_slurm::time;

use super::eligibility::Topology;
use crate::jobs::time_limit;
use crate::{Cluster, Refusal};

/// The setting of a partition that keeps a job out of it.
#[derive(Clone, Copy)]
pub enum Exclusion {
    Group,
    Account,
    Qos,
    TimeLimit { max_s: u64 },
    NodeLimit { max: u32 },
}

/// Returns the first setting that keeps the job out of the partition. `request` is the spec's, or
/// one that is tried in its place.
pub fn exclusion(
    partition: &PartitionConfig,
    settings: &Scheduling,
    spec: &Spec,
    request: &Request,
) -> Option<Exclusion> {
    let account = spec.account.as_deref();
    let denied = access_exclusion(partition, settings, &spec.owner, account, qos_of(spec));
    if denied.is_some() {
        return denied;
    }

    if let Some(max_s) = partition.max_time_s
        && !time_limit::is_allowed_in(partition, request)
    {
        return Some(Exclusion::TimeLimit { max_s });
    }
    let max = partition.max_nodes?;
    (request.nodes_min() > max).then_some(Exclusion::NodeLimit { max })
}

/// Returns the first of the partition's lists of groups, accounts and QOS that keeps a user's jobs
/// out of it. `account` is the one that the jobs name, if they name one.
pub fn access_exclusion(
    partition: &PartitionConfig,
    settings: &Scheduling,
    owner: &User,
    account: Option<&str>,
    qos: &str,
) -> Option<Exclusion> {
    let access = &partition.access;
    if !access.allow_groups.is_empty()
        && owner.uid != Uid(0)
        && !settings.is_in_groups(&owner.name, &access.allow_groups)
    {
        return Some(Exclusion::Group);
    }

    let is_in_accounts = |list: &[String]| {
        let Some(account) = settings.charged_account(&owner.name, account) else {
            return list.iter().any(|name| name == ROOT_ACCOUNT);
        };
        settings
            .account_and_ancestors(&account.name)
            .any(|account| list.contains(&account.name))
    };
    if !passes(
        &access.allow_accounts,
        &access.deny_accounts,
        is_in_accounts,
    ) {
        return Some(Exclusion::Account);
    }

    let has_qos = |list: &[String]| list.iter().any(|name| name == qos);
    if !passes(&access.allow_qos, &access.deny_qos, has_qos) {
        return Some(Exclusion::Qos);
    }
    None
}

fn passes(allowed: &[String], denied: &[String], is_in: impl Fn(&[String]) -> bool) -> bool {
    (allowed.is_empty() || is_in(allowed)) && (denied.is_empty() || !is_in(denied))
}

fn qos_of(spec: &Spec) -> &str {
    spec.qos.as_deref().unwrap_or(DEFAULT_QOS)
}

impl Exclusion {
    fn reason(self) -> Reason {
        match self {
            Self::Group | Self::Account | Self::Qos => Reason::PartitionConfig,
            Self::TimeLimit { .. } => Reason::PartitionTimeLimit,
            Self::NodeLimit { .. } => Reason::PartitionNodeLimit,
        }
    }

    /// Returns the cause and the way out, for the job's owner.
    pub fn describe(self, partition: &PartitionConfig, spec: &Spec) -> String {
        let name = &partition.name;
        let access = &partition.access;
        match self {
            Self::Group => {
                let groups = access.allow_groups.join(", ");
                format!("{name} is only for the Unix groups {groups}; ask an admin")
            }
            Self::Account if access.deny_accounts.is_empty() => {
                let accounts = access.allow_accounts.join(", ");
                format!("{name} is only for the accounts {accounts}; give one with --account")
            }
            Self::Account => {
                format!("{name} is not for the job's account; give another with --account")
            }
            Self::Qos if access.deny_qos.is_empty() => {
                let names = access.allow_qos.join(", ");
                format!("{name} is only for the QOS {names}; give one with --qos")
            }
            Self::Qos => {
                let qos = qos_of(spec);
                format!("{name} is not for the QOS {qos}; give another with --qos")
            }
            Self::TimeLimit { max_s } => {
                let asked = match spec.request.time_limit_s {
                    Some(seconds) if seconds > 0 => time::long(seconds),
                    _ => "no limit".to_owned(),
                };
                let max = time::long(max_s);
                format!(
                    "the time limit of {name} is {max} and the job asks for {asked}; ask for --time={max} or less"
                )
            }
            Self::NodeLimit { max } => {
                format!("the node limit of {name} is {max} and the job needs more; ask for less")
            }
        }
    }
}

/// Returns the request, narrowed to the most nodes that the partition allows a job.
pub fn within_node_limit<'a>(
    partition: &PartitionConfig,
    request: &'a Request,
) -> Cow<'a, Request> {
    let Some(max) = partition.max_nodes.filter(|max| *max < request.nodes_max()) else {
        return Cow::Borrowed(request);
    };
    // A range of nodes asks for as many as can be had, which this job may not have meant.
    let node_choice = match request.nodes {
        Some(_) => request.node_choice,
        None => request.node_choice.or(Some(NodeChoice::Fewest)),
    };
    let min = request.nodes_min();
    Cow::Owned(Request {
        nodes: Some(NodeCount { min, max }),
        node_choice,
        ..request.clone()
    })
}

/// Returns why the job's first partition does not start it, unless another of them would.
pub fn obstacle(topology: Topology, spec: &Spec) -> Option<Reason> {
    let mut first = None;
    for partition in topology.partitions.requested(&spec.request) {
        let config = &partition.config;
        let excluded = exclusion(config, topology.settings, spec, &spec.request);
        let reason = match (excluded, config.state) {
            (Some(exclusion), _) => exclusion.reason(),
            (None, PartitionState::Down) => Reason::PartitionDown,
            (None, PartitionState::Inactive) => Reason::PartitionInactive,
            (None, PartitionState::Up | PartitionState::Drain) => return None,
        };
        first.get_or_insert(reason);
    }
    Some(first.unwrap_or(Reason::PartitionConfig))
}

impl Cluster {
    /// Returns whether all of the request's partitions start no jobs.
    pub fn are_partitions_down(&self, request: &Request) -> bool {
        let mut partitions = self.partitions.requested(request);
        partitions.all(|partition| !partition.config.state.starts_jobs())
    }

    /// Takes the partitions that accept no jobs out of a new request, and refuses it if none is
    /// left.
    pub fn drop_closed_partitions(&self, request: &mut Request) -> Result<(), Refusal> {
        let is_open = |name: &str| {
            let partition = self.partitions.named(name);
            partition.is_none_or(|partition| partition.config.state.accepts_jobs())
        };
        if !request.partitions.iter().any(|name| is_open(name)) {
            let names = request.partitions.join(", ");
            return Err(Refusal::NeverFits(format!(
                "the staff have closed {names} to new jobs; choose another partition, or try again later"
            )));
        }
        request.partitions.retain(|name| is_open(name));
        Ok(())
    }
}
