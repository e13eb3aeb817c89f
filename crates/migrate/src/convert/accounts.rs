//! Converts the tree of accounts with their members, and the QOS with those who may use them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use turno_model::scheduling::{DEFAULT_QOS, ROOT_ACCOUNT};
use turno_policy::people::check_name;

use super::partitions::Partition;
use super::toml_text::Table;
use super::{Converter, UNUSABLE_NAME, is_usable_name};
use crate::Notes;
use crate::slurm::accounting::{Accounting, Association};

/// The `[[account]]` and `[[qos]]` sections.
#[derive(Default)]
pub struct AccountTables {
    pub accounts: Vec<Table>,
    pub qos: Vec<Table>,
}

/// The accounts that turno can have, with the root.
pub struct Tree<'a> {
    accounts: BTreeMap<&'a str, &'a Association>,
    children: HashMap<&'a str, Vec<&'a str>>,
    members: HashMap<&'a str, Vec<&'a Association>>,
}

impl<'a> Tree<'a> {
    /// Leaves out the accounts whose names turno refuses, with everything below them.
    pub fn new(accounting: &'a Accounting) -> Self {
        let mut tree = Self {
            accounts: BTreeMap::new(),
            children: HashMap::new(),
            members: HashMap::new(),
        };
        for account in accounting
            .accounts()
            .filter(|one| is_usable_name(&one.account))
        {
            tree.accounts.insert(&account.account, account);
        }
        for &name in tree.accounts.keys() {
            let parent = &tree.accounts[name].parent;
            tree.children.entry(parent).or_default().push(name);
        }
        let reachable = BTreeSet::from_iter(tree.subtree(ROOT_ACCOUNT));
        tree.accounts.retain(|name, _| reachable.contains(name));

        for member in accounting.members() {
            if reachable.contains(&*member.account) && check_name(&member.user).is_ok() {
                let members = tree.members.entry(&member.account).or_default();
                members.push(member);
            }
        }
        tree
    }

    pub fn account(&self, name: &str) -> Option<&'a Association> {
        self.accounts.get(name).copied()
    }

    pub fn children(&self, name: &str) -> &[&'a str] {
        self.children.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns whether an account is `top`, or is below it.
    fn is_within(&self, name: &str, top: &str) -> bool {
        let parent = |account: &&Association| self.account(&account.parent);
        std::iter::successors(self.account(name), parent).any(|account| account.account == top)
    }

    /// Returns the users' associations in one account.
    pub fn members(&self, name: &str) -> &[&'a Association] {
        self.members.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns an account and all that are below it, each after its parent.
    pub fn subtree(&self, name: &'a str) -> Vec<&'a str> {
        let mut found = Vec::new();
        let mut stack = vec![name];
        while let Some(next) = stack.pop() {
            found.push(next);
            stack.extend(self.children(next).iter().rev());
        }
        found
    }

    /// Returns the users' associations in an account and below it.
    pub fn members_below(&self, name: &'a str) -> Vec<&'a Association> {
        let accounts = self.subtree(name).into_iter();
        accounts
            .flat_map(|name| self.members(name))
            .copied()
            .collect()
    }

    /// Returns the highest accounts, from `name` down, that pass `test` together with every account
    /// below them. A list of these stands for all of those accounts.
    pub fn highest_passing(&self, name: &'a str, test: &dyn Fn(&str) -> bool) -> Vec<&'a str> {
        if self.subtree(name).into_iter().all(test) {
            return vec![name];
        }
        let children = self.children(name).iter();
        children
            .flat_map(|child| self.highest_passing(child, test))
            .collect()
    }

    /// Returns an account's shares. One with `Fairshare=parent` gets those of all that it holds.
    fn shares(&self, name: &str) -> u32 {
        if let Some(shares) = self.account(name).and_then(|account| account.shares) {
            return shares;
        }
        let of_members = self.members(name).iter().map(|one| one.shares.unwrap_or(1));
        let of_children = self.children(name).iter().map(|child| self.shares(child));
        of_members
            .chain(of_children)
            .fold(0, u32::saturating_add)
            .max(1)
    }
}

pub fn convert(converter: &mut Converter, partitions: &[Partition]) -> AccountTables {
    let none = Accounting::default();
    let accounting = converter.site.accounting.as_ref().unwrap_or(&none);
    let tree = Tree::new(accounting);
    let notes = &mut converter.notes;
    explain_differences(accounting, &tree, notes);

    let mut tables = AccountTables::default();
    for name in in_order_of_defaults(accounting, &tree, notes) {
        tables.accounts.push(account_table(name, &tree));
    }
    let is_enforced = ["qos", "all"].iter().any(|word| {
        converter
            .remaining
            .mentions("AccountingStorageEnforce", word)
    });
    for qos in &accounting.qos {
        if !is_usable_name(&qos.name) {
            notes.not_carried(format!("QOS {}", qos.name), UNUSABLE_NAME);
            continue;
        }
        let priority = qos
            .settings
            .get("Priority")
            .and_then(|text| text.parse().ok());
        let mut table = Table::new("[[qos]]");
        table.set("name", qos.name.as_str());
        table.set("priority", priority.unwrap_or(0_u32));
        add_qos_access(&qos.name, &tree, is_enforced, &mut table);
        tables.qos.push(table);
    }

    for partition in partitions {
        let has_qos = |name: &String| {
            name == DEFAULT_QOS || accounting.qos.iter().any(|qos| qos.name == *name)
        };
        let accounts = partition.allowed_accounts.iter();
        let accounts = accounts.filter(|name| tree.account(name).is_none());
        let accounts = accounts.map(|name| partition.subject("AllowAccounts", name));
        let qos = partition.allowed_qos.iter().filter(|name| !has_qos(name));
        for subject in accounts.chain(qos.map(|name| partition.subject("AllowQos", name))) {
            notes.changed(
                subject,
                "turno.toml has no such account or QOS, so this admits nobody until you add it.",
            );
        }
    }
    tables
}

fn explain_differences(accounting: &Accounting, tree: &Tree, notes: &mut Notes) {
    if !tree.children(ROOT_ACCOUNT).is_empty() {
        notes.not_carried(
            "the Description and Organization of accounts and QOS",
            "turno has no such fields. You can keep them as comments in turno.toml.",
        );
    }
    for association in &accounting.associations {
        let label = association.label();
        if tree.account(&association.account).is_none() {
            notes.not_carried(label, UNUSABLE_NAME);
            continue;
        }
        if association.shares.is_none() {
            notes.changed(
                format!("Fairshare=parent ({label})"),
                "Everyone has shares of their own in turno. Such a user has one, and such an \
                 account has the sum of its members' and its children's.",
            );
        }
        if !association.partition.is_empty() {
            notes.changed(
                label,
                "A member of an account may use it in every partition, with one share for all. \
                 Limit a partition with `allow_accounts` or `allow_groups`.",
            );
        }
    }
}

/// Returns the accounts, each after its parent. A user's default account is the first that lists
/// them, so the order keeps as many defaults as it can. The others are reported.
fn in_order_of_defaults<'a>(
    accounting: &'a Accounting,
    tree: &Tree<'a>,
    notes: &mut Notes,
) -> Vec<&'a str> {
    let users = accounting.users.iter();
    let mut defaults: HashMap<_, _> = users
        .map(|user| (&*user.name, &*user.default_account))
        .collect();
    defaults.retain(|_, account| !account.is_empty());

    let mut order = Vec::new();
    let mut ready = tree.children(ROOT_ACCOUNT).to_vec();
    loop {
        let displaced_by = |name: &'a str| {
            let members = tree.members(name).iter();
            let is_displaced = |user: &str| defaults.get(user).is_some_and(|own| *own != name);
            Vec::from_iter(members.filter(|one| is_displaced(&one.user)))
        };
        // No order helps a user whose default is below another of their accounts.
        let cost = |position: &usize| {
            let name = ready[*position];
            let displaced = displaced_by(name).into_iter();
            displaced
                .filter(|one| !tree.is_within(defaults[&*one.user], name))
                .count()
        };
        let harmless = (0..ready.len()).find(|position| cost(position) == 0);
        let Some(position) = harmless.or_else(|| (0..ready.len()).min_by_key(cost)) else {
            return order;
        };

        let name = ready.remove(position);
        for member in displaced_by(name) {
            let user = &member.user;
            notes.changed(
                format!(
                    "DefaultAccount={} (user {user}, now {name})",
                    defaults[&**user]
                ),
                "A user's default account is the first in turno.toml that lists them, and no \
                 order suits everyone. These users must give --account.",
            );
        }
        for member in tree.members(name) {
            defaults.remove(&*member.user);
        }
        ready.splice(0..0, tree.children(name).iter().copied());
        order.push(name);
    }
}

fn account_table(name: &str, tree: &Tree) -> Table {
    let mut shares_of_user = BTreeMap::new();
    for member in tree.members(name) {
        let shares = shares_of_user.entry(&member.user).or_default();
        *shares = member.shares.unwrap_or(1).max(*shares);
    }
    let listed = |(user, shares): (&String, u32)| match shares {
        1 => user.clone(),
        _ => format!("{user}:{shares}"),
    };

    let mut table = Table::new("[[account]]");
    table.set("name", name);
    let parent = tree.account(name).map(|account| account.parent.as_str());
    table.set_some("parent", parent.filter(|parent| *parent != ROOT_ACCOUNT));
    table.set("shares", tree.shares(name));
    table.set_list(
        "users",
        &Vec::from_iter(shares_of_user.into_iter().map(listed)),
    );
    table
}

/// Lists who may use a QOS: whole accounts where possible, and otherwise single users.
fn add_qos_access(qos: &String, tree: &Tree, is_enforced: bool, table: &mut Table) {
    let is_open_to = |name: &str| {
        let own = tree.account(name).into_iter();
        let mut associations = own.chain(tree.members(name).iter().copied());
        associations.all(|association| association.qos.contains(qos))
    };
    let accounts = tree.highest_passing(ROOT_ACCOUNT, &is_open_to);
    if qos == DEFAULT_QOS || accounts == [ROOT_ACCOUNT] {
        return;
    }

    let mut users = BTreeSet::new();
    for member in tree.members_below(ROOT_ACCOUNT) {
        if member.qos.contains(qos) {
            users.insert(member.user.clone());
        }
    }
    for member in accounts.iter().flat_map(|name| tree.members_below(name)) {
        users.remove(&member.user);
    }
    // Empty lists would open the QOS to everyone.
    if is_enforced && accounts.is_empty() && users.is_empty() {
        users.insert("root".to_owned());
    }
    table.set_list(
        "accounts",
        &Vec::from_iter(accounts.into_iter().map(String::from)),
    );
    table.set_list("users", &Vec::from_iter(users));
}
