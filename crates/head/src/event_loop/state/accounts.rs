//! The accounts that are made by command, and how they combine with those of the configuration.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use turno_model::audit::{AuditEvent, AuditKind};
use turno_model::limits::{ACCOUNT_DEPTH_MAX, ACCOUNTS_MAX};
use turno_model::people::AccountRecord;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::scheduling::{AccountConfig, ROOT_ACCOUNT, Scheduling};
use turno_model::text;
use turno_policy::PolicySnapshot;

use super::State;
use super::governance::GovernanceState;
use crate::problems::{refuse, refused};

impl GovernanceState {
    /// Returns the scheduling settings with all accounts and members. If two accounts have the same
    /// name, the configured one counts.
    pub(super) fn scheduling(&self, snapshot: &PolicySnapshot) -> Scheduling {
        self.scheduling_under(&self.configured, snapshot)
    }

    /// Returns [`Self::scheduling`] for other configured settings.
    pub(super) fn scheduling_under(
        &self,
        configured: &Scheduling,
        snapshot: &PolicySnapshot,
    ) -> Scheduling {
        let mut all = configured.clone();
        let mut positions: HashMap<_, _> = all
            .accounts
            .iter()
            .map(|account| account.name.clone())
            .zip(0..)
            .collect();
        let mut stored: Vec<_> = self
            .accounts
            .iter()
            .filter(|(name, _)| !positions.contains_key(*name))
            .collect();
        // A user's first account is their default, which a class should be only for its students.
        stored.sort_by_cached_key(|(name, _)| {
            let class = snapshot.classes.get(*name);
            (class.map(|class| class.created), self.lineage(name).count())
        });
        for (name, AccountRecord { parent, shares }) in stored {
            let parent = parent
                .clone()
                .filter(|parent| positions.contains_key(parent));
            positions.insert(name.clone(), all.accounts.len());
            all.accounts.push(AccountConfig {
                name: name.clone(),
                parent,
                shares: shares.unwrap_or(1),
                users: BTreeMap::new(),
            });
        }

        for person in snapshot.people.values() {
            if !person.groups.is_empty() {
                let groups = person.groups.clone();
                all.user_groups.insert(person.name.clone(), groups);
            }
            let of_groups = configured
                .groups
                .iter()
                .filter(|group| person.groups.contains(&group.name))
                .flat_map(|group| &group.account);
            let accounts = person.accounts.iter().chain(of_groups);
            for &position in accounts.filter_map(|name| positions.get(name)) {
                all.accounts[position]
                    .users
                    .entry(person.name.clone())
                    .or_insert(1);
            }
        }

        for class in snapshot.classes.values() {
            let Some(&position) = positions.get(&class.name) else {
                continue;
            };
            for user in class.members.keys().filter(|it| class.joined(it).is_some()) {
                all.accounts[position]
                    .users
                    .entry(user.clone())
                    .or_insert(1);
            }
        }

        let mut user_shares: BTreeMap<_, _> = snapshot
            .people
            .values()
            .filter_map(|person| Some((person.name.clone(), person.shares?)))
            .collect();
        let mut members = Vec::new();
        for (user, shares) in all
            .accounts
            .iter_mut()
            .flat_map(|account| &mut account.users)
        {
            *shares = user_shares.get(user).copied().unwrap_or(*shares);
            members.push(user);
        }

        for user in members {
            user_shares.remove(user);
        }
        Scheduling { user_shares, ..all }
    }

    /// Returns the account and its ancestors, whether configured or made by command.
    fn lineage<'a>(&'a self, name: &'a String) -> impl Iterator<Item = &'a String> {
        let parent = |name: &&'a String| match self.configured.account(name) {
            Some(configured) => configured.parent.as_ref(),
            None => self.accounts.get(*name)?.parent.as_ref(),
        };
        std::iter::successors(Some(name), parent).take(ACCOUNT_DEPTH_MAX + 1)
    }

    /// Refuses a name that is malformed, or that belongs to the configuration.
    fn check_account_name(&self, name: &str) -> Result<(), Problem> {
        if !text::is_plain_name(name) || name.len() > 64 || name == ROOT_ACCOUNT {
            return Err(refused(format!(
                "name the account with up to 64 letters, digits, -, _ and ., and not {ROOT_ACCOUNT}"
            )));
        }

        match self.configured.account(name) {
            Some(_) => Err(ProblemKind::Conflict.with_detail(format!(
                "the configuration defines the account {name}; change it there"
            ))),
            None => Ok(()),
        }
    }

    /// Refuses a parent that is unknown, or that would make a cycle or too deep a tree.
    fn check_parent(
        &self,
        name: &String,
        parent: &String,
        known: &Scheduling,
    ) -> Result<(), Problem> {
        if known.account(parent).is_none() {
            return refuse(format!(
                "there is no account {:?}; add it first",
                text::shorten(parent, 80)
            ));
        }

        if self.lineage(parent).any(|above| above == name) {
            return refuse(format!(
                "{name} cannot be below itself; choose another parent"
            ));
        }
        let depth_below = self
            .accounts
            .keys()
            .filter_map(|other| self.lineage(other).position(|above| above == name))
            .max()
            .unwrap_or(0);
        if self.lineage(parent).count() + depth_below >= ACCOUNT_DEPTH_MAX {
            return refuse(format!("accounts go at most {ACCOUNT_DEPTH_MAX} deep"));
        }
        Ok(())
    }
}

impl State {
    /// Creates the account, or changes the fields that `given` sets.
    pub fn put_account(
        &mut self,
        by: &str,
        name: String,
        given: AccountRecord,
    ) -> Result<(), Problem> {
        self.governance.check_account_name(&name)?;
        let earlier = self
            .governance
            .accounts
            .get(&name)
            .cloned()
            .unwrap_or_default();
        let record = AccountRecord {
            parent: given
                .parent
                .or(earlier.parent)
                .filter(|parent| !parent.is_empty() && parent != ROOT_ACCOUNT),
            shares: given.shares.or(earlier.shares),
        };

        let known = &self.policy().scheduling;
        if known.accounts.len() >= ACCOUNTS_MAX && known.account(&name).is_none() {
            return refuse(format!("there are at most {ACCOUNTS_MAX} accounts"));
        }
        if let Some(parent) = &record.parent {
            if self.policy().classes.contains_key(parent) {
                return refuse(format!("{parent} is a class; choose another parent"));
            }
            self.governance.check_parent(&name, parent, known)?;
        }

        let detail = format!("{name}: {}", serde_json::json!(record));
        self.governance.accounts.insert(name.clone(), record);
        self.governance.changes.accounts.insert(name);
        self.refresh_accounts();
        self.record(AuditEvent::new(AuditKind::AccountChanged, by, detail));
        Ok(())
    }

    /// Removes an account that has no members and no children.
    pub fn remove_account(&mut self, by: &str, name: String) -> Result<(), Problem> {
        self.governance.check_account_name(&name)?;
        let known = &self.policy().scheduling;
        let account = known.account(&name).ok_or_else(|| {
            ProblemKind::NotFound.with_detail(format!(
                "there is no account {name}; `turno account list` shows them"
            ))
        })?;
        let child = known
            .accounts
            .iter()
            .find(|other| other.parent.as_ref() == Some(&name))
            .map(|other| &other.name);
        if let Some(inside) = account.users.keys().next().or(child) {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "{inside} is still in the account {name}; move all out first"
            )));
        }

        self.record(AuditEvent::new(AuditKind::AccountRemoved, by, &name));
        self.governance.accounts.remove(&name);
        Arc::make_mut(&mut self.policy).classes.remove(&name);
        self.governance.changes.accounts.insert(name);
        self.refresh_accounts();
        Ok(())
    }
}
