//! The records that `sacctmgr` lists: associations, QOS, the cluster and its kinds of resource.

use std::collections::BTreeMap;

use turno_model::accounting::ShareView;
use turno_model::policy::Policy;
use turno_model::scheduling::{DEFAULT_QOS, ROOT_ACCOUNT, Scheduling};
use turno_model::view::ClusterView;
use turno_slurm::time;

use super::limits::Limits;

/// One line of the listing. Its keys are those of the columns.
pub type Record = BTreeMap<&'static str, String>;

/// Returns the priority of each QOS, by name.
fn qos_priorities(settings: &Scheduling) -> BTreeMap<&str, u32> {
    let mut priorities = BTreeMap::from([(DEFAULT_QOS, 0)]);
    for qos in &settings.qos {
        priorities.insert(qos.name.as_str(), qos.priority);
    }
    priorities
}

pub fn qos(cluster: &ClusterView, policy: &Policy) -> Vec<Record> {
    let record = |(name, priority): (&str, u32)| {
        let mut record = Record::from([
            ("name", name.to_owned()),
            ("priority", priority.to_string()),
            // Preemption and billing are the same for every QOS.
            ("grace_time", time::long(0)),
            ("preempt_mode", "cluster".to_owned()),
            ("usage_factor", "1.000000".to_owned()),
        ]);
        Limits::of_qos(policy, name).add_to(&mut record);
        record
    };
    qos_priorities(&cluster.scheduling)
        .into_iter()
        .map(record)
        .collect()
}

pub fn cluster(cluster: &ClusterView, policy: &Policy) -> Record {
    let names: Vec<_> = qos_priorities(&cluster.scheduling).into_keys().collect();
    let mut record = Record::from([
        ("host", cluster.host.clone()),
        ("shares", "1".to_owned()),
        ("qos", names.join(",")),
    ]);
    Limits::of_account(policy, None).add_to(&mut record);
    record
}

/// Returns the kinds of resource that limits and reports can name.
pub fn resources() -> Vec<Record> {
    let kinds = [
        ("cpu", ""),
        ("mem", ""),
        ("node", ""),
        ("billing", ""),
        ("gres", "gpu"),
    ];
    let record = |(kind, name): (&str, &str)| {
        Record::from([("type", kind.to_owned()), ("name", name.to_owned())])
    };
    kinds.map(record).into()
}

/// Returns the limits of an account, or of one user in an account.
pub fn limits_of(share: &ShareView, policy: &Policy) -> Limits {
    if share.user.is_some() {
        return Limits::of_user(&share.limits);
    }
    let account = Some(share.account.as_str()).filter(|name| *name != ROOT_ACCOUNT);
    Limits::of_account(policy, account)
}

/// Returns the record of an account, or of one user in an account.
pub fn association(share: &ShareView, settings: &Scheduling, policy: &Policy) -> Record {
    let mut record = Record::from([
        ("shares", share.shares.to_string()),
        ("qos", allowed_qos(share, settings)),
    ]);
    limits_of(share, policy).add_to(&mut record);
    // Tools offer a user only the accounts that are listed, but a user who is in no account may
    // give any label. So such a user's account is left empty.
    if share.user.is_none() || share.account != ROOT_ACCOUNT {
        record.insert("account", share.account.clone());
    }

    let Some(user) = &share.user else {
        if let Some(account) = settings.account(&share.account) {
            let parent = account.parent.as_deref().unwrap_or(ROOT_ACCOUNT);
            record.insert("parent", parent.to_owned());
        }
        return record;
    };
    record.insert("user", user.clone());
    record.insert("default_qos", DEFAULT_QOS.to_owned());
    if let Some(account) = settings.accounts_of(user).next() {
        record.insert("default_account", account.name.clone());
    }
    record
}

/// Returns the QOS that a user may ask for, or that all users of an account may.
fn allowed_qos(share: &ShareView, settings: &Scheduling) -> String {
    let mut allowed = vec![DEFAULT_QOS];
    for qos in settings.qos.iter().filter(|qos| qos.name != DEFAULT_QOS) {
        let is_listed = match &share.user {
            Some(user) => settings.is_user_listed(user, &qos.users, &qos.accounts),
            None => settings
                .account_and_ancestors(&share.account)
                .any(|account| qos.accounts.contains(&account.name)),
        };
        if is_listed || qos.is_for_all() {
            allowed.push(&qos.name);
        }
    }
    allowed.join(",")
}
