//! Converts the limits of accounts and of users.
//!
//! A rule cannot name a user. So users with limits of their own get a profile, which those with
//! equal limits share.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use turno_model::scheduling::ROOT_ACCOUNT;

use super::STANDARD_PROFILE;
use super::amounts::{Kind, Limits, Reader, Sharing, allows_more};
use super::qos::{QosLimits, all_except};
use super::rules::{Rules, Source, short_name};
use crate::convert::accounts::Tree;
use crate::convert::is_usable_name;

/// The profiles of the users who have limits of their own.
#[derive(Default)]
pub struct Profiles {
    pub names: Vec<String>,
    pub of_user: BTreeMap<String, String>,
}

/// What the rules must say about one user.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct OwnLimits<'a> {
    /// The limits in each account and partition.
    by_association: BTreeMap<(&'a str, &'a str), Limits>,
    /// The limits that the user has higher than an account, whose rules must leave the user out.
    raised: BTreeSet<Kind>,
}

pub fn add_rules(tree: &Tree, qos: &QosLimits, reader: &mut Reader, rules: &mut Rules) -> Profiles {
    let accounts = AccountLimits::read(tree, reader);
    let mut profiles = Profiles::default();
    let mut by_profile = Vec::new();
    for (limits, users) in users_by_limits(tree, &accounts, reader) {
        let mut name = short_name(&format!("like-{}", users[0]));
        if profiles.names.contains(&name) {
            name += &format!("-{}", profiles.names.len());
        }
        for user in users {
            profiles.of_user.insert(user.to_owned(), name.clone());
        }
        profiles.names.push(name.clone());
        by_profile.push((name, limits));
    }

    for account in tree.subtree(ROOT_ACCOUNT) {
        accounts.add_rules(account, qos, &by_profile, reader, rules);
    }
    for (profile, limits) in &by_profile {
        add_rules_of_profile(profile, limits, qos, rules);
    }
    profiles
}

/// The limits that are set on each account.
struct AccountLimits<'a> {
    tree: &'a Tree<'a>,
    own: HashMap<&'a str, Limits>,
    /// The limits for each user or job that each account has, itself or from above.
    inherited: HashMap<&'a str, Limits>,
}

impl<'a> AccountLimits<'a> {
    fn read(tree: &'a Tree<'a>, reader: &mut Reader) -> Self {
        let mut own = HashMap::new();
        let mut inherited: HashMap<_, Limits> = HashMap::new();
        for name in tree.subtree(ROOT_ACCOUNT) {
            let mut limits = Limits::new();
            let mut in_force = Limits::new();
            if let Some(account) = tree.account(name) {
                limits = reader.read(&account.limits, &account.label());
                in_force = inherited.get(&*account.parent).cloned().unwrap_or_default();
            }
            in_force.extend(limits.iter().filter(|(kind, _)| kind.0 == Sharing::Each));
            own.insert(name, limits);
            inherited.insert(name, in_force);
        }
        Self {
            tree,
            own,
            inherited,
        }
    }

    fn add_rules(
        &self,
        account: &'a str,
        qos: &QosLimits,
        profiles: &[(String, OwnLimits)],
        reader: &mut Reader,
        rules: &mut Rules,
    ) {
        let source = match account {
            ROOT_ACCOUNT => Source {
                id: "cluster".to_owned(),
                words: "On this cluster".to_owned(),
            },
            _ => Source {
                id: format!("account-{account}"),
                words: format!("In the account {account}"),
            },
        };
        for (&kind, &amount) in &self.own[account] {
            let Some(mut scope) = qos.scope_of_association(kind, amount) else {
                continue;
            };
            let mut accounts = vec![account];
            if kind.0 == Sharing::Each {
                accounts = self.accounts_under_limit(account, (kind, amount), reader);
                let own = profiles.iter();
                let own = own.map(|(name, limits)| (&**name, limits.raised.contains(&kind)));
                let names = [(STANDARD_PROFILE, false)].into_iter().chain(own);
                scope.profiles = all_except(names).unwrap_or_default();
            }
            if accounts.is_empty() {
                continue;
            }
            if accounts != [ROOT_ACCOUNT] {
                scope.accounts = accounts.into_iter().map(String::from).collect();
            }
            scope.together = kind.0 == Sharing::Together;
            rules.add(&source, scope, kind.1, amount);
        }
    }

    /// Returns the accounts for a rule with an account's limit, without those below it that allow
    /// more.
    fn accounts_under_limit(
        &self,
        account: &'a str,
        (kind, amount): (Kind, u64),
        reader: &mut Reader,
    ) -> Vec<&'a str> {
        let is_bound = |name: &str| !allows_more(&self.inherited[name], kind, amount);
        let accounts = self.tree.highest_passing(account, &is_bound);

        let covered = BTreeSet::from_iter(accounts.iter().flat_map(|top| self.tree.subtree(top)));
        for name in self.tree.subtree(account) {
            let has_members = self.tree.members(name).iter().any(|one| one.user != "root");
            if has_members && is_bound(name) && !covered.contains(name) {
                reader.notes.not_carried(
                    format!("max.{} for the users directly in {name}", kind.1),
                    "An account below this one has a higher limit, and a rule covers all accounts \
                     below its own. Move these users to an account of their own, with a rule.",
                );
            }
        }
        accounts
    }
}

/// Returns each distinct set of users' own limits, with the users who have it.
fn users_by_limits<'a>(
    tree: &Tree<'a>,
    accounts: &AccountLimits,
    reader: &mut Reader,
) -> Vec<(OwnLimits<'a>, Vec<&'a str>)> {
    let mut by_user: BTreeMap<&str, OwnLimits> = BTreeMap::new();
    for member in tree.members_below(ROOT_ACCOUNT) {
        let limits = reader.read(&member.limits, &member.label());
        let inherited = &accounts.inherited[&*member.account];
        let own = by_user.entry(&member.user).or_default();
        for (&kind, &amount) in inherited {
            if allows_more(&limits, kind, amount) {
                own.raised.insert(kind);
            }
        }
        let key = (&*member.account, &*member.partition);
        own.by_association.insert(key, limits);
    }

    let mut users_of: BTreeMap<OwnLimits, Vec<&str>> = BTreeMap::new();
    for (user, mut own) in by_user {
        // The accounts' rules leave the user out, so their limits are repeated where they count.
        for ((account, _), limits) in &mut own.by_association {
            for (kind, amount) in &accounts.inherited[account] {
                if own.raised.contains(kind) {
                    limits.entry(*kind).or_insert(*amount);
                }
            }
        }
        own.by_association.retain(|_, limits| !limits.is_empty());
        if !own.by_association.is_empty() {
            users_of.entry(own).or_default().push(user);
        }
    }
    let mut groups = Vec::from_iter(users_of);
    groups.sort_by_key(|(_, users)| users[0]);
    groups
}

fn add_rules_of_profile(profile: &str, own: &OwnLimits, qos: &QosLimits, rules: &mut Rules) {
    for (&(account, partition), limits) in &own.by_association {
        let source = Source {
            id: format!("{profile}-{account}"),
            words: format!("With the profile {profile}, in the account {account}"),
        };
        for (&kind, &amount) in limits {
            let Some(mut scope) = qos.scope_of_association(kind, amount) else {
                continue;
            };
            if is_usable_name(partition) {
                let others = std::mem::replace(&mut scope.partitions, vec![partition.to_owned()]);
                if !others.is_empty() && !others.contains(&scope.partitions[0]) {
                    continue;
                }
            }
            scope.profiles = vec![profile.to_owned()];
            if account != ROOT_ACCOUNT {
                scope.accounts = vec![account.to_owned()];
            }
            // A user's group limits cover that user alone, so no rule here counts users together.
            rules.add(&source, scope, kind.1, amount);
        }
    }
}
