//! Converts the limits of QOS, both those that jobs ask for and those of partitions.

use std::collections::{BTreeMap, BTreeSet};

use turno_model::scheduling::{DEFAULT_QOS, ROOT_ACCOUNT};
use turno_slurm::values;

use super::amounts::{Kind, Limits, Reader, Sharing, allows_more};
use super::rules::{Rules, Scope, Source};
use crate::convert::accounts::Tree;
use crate::convert::is_usable_name;
use crate::convert::partitions::Partition;
use crate::slurm::accounting::Accounting;

#[derive(Clone, Default)]
struct Qos {
    limits: Limits,
    /// Whether its limits come before those of a partition's QOS.
    overrides_partition: bool,
}

/// The limits of all QOS, and where each applies.
pub struct QosLimits<'a> {
    by_name: BTreeMap<&'a str, Qos>,
    partitions: &'a [Partition],
    /// For each QOS other than `normal` that jobs get by default, the accounts in which they do.
    defaults: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> QosLimits<'a> {
    pub fn read(
        accounting: &'a Accounting,
        tree: &Tree<'a>,
        partitions: &'a [Partition],
        reader: &mut Reader,
    ) -> Self {
        let mut by_name = BTreeMap::from([(DEFAULT_QOS, Qos::default())]);
        for qos in accounting
            .qos
            .iter()
            .filter(|qos| is_usable_name(&qos.name))
        {
            let mut settings = qos.settings.clone();
            settings.take("Priority");
            let mut flags = values::owned_items(&settings.take("Flags").unwrap_or_default());
            let overrides_partition = flags.iter().any(|flag| flag == "OverPartQOS");
            flags.retain(|flag| flag != "OverPartQOS" && flag != "DenyOnLimit");
            if !flags.is_empty() {
                settings.push("Flags", &flags.join(","));
            }
            let limits = reader.read(&settings, &format!("QOS {}", qos.name));
            let converted = Qos {
                limits,
                overrides_partition,
            };
            by_name.insert(&qos.name, converted);
        }

        for partition in partitions {
            if let Some(name) = partition
                .qos
                .as_deref()
                .filter(|name| !by_name.contains_key(name))
            {
                reader.notes.not_carried(
                    partition.subject("QOS", name),
                    "The limits of this QOS are in Slurm's accounting, and were not read. Write \
                     them as a rule for the partition in policy/policy.toml.",
                );
            }
        }
        Self {
            by_name,
            partitions,
            defaults: default_qos(tree, reader),
        }
    }

    fn of_partition(&self, partition: &Partition) -> Option<&Qos> {
        self.by_name.get(partition.qos.as_deref()?)
    }

    /// Returns the QOS that counts for jobs that have this one in turno.
    fn in_force<'b>(&'b self, name: &'b str) -> &'b Qos {
        let mut defaults = self.defaults.iter();
        let for_everyone = defaults.find(|(_, accounts)| **accounts == [ROOT_ACCOUNT]);
        let replacement = for_everyone.filter(|_| name == DEFAULT_QOS);
        let replacement = replacement.and_then(|(name, _)| self.by_name.get(name));
        replacement.unwrap_or(&self.by_name[name])
    }

    /// Returns the list for a rule that leaves out the QOS that `is_exempt`.
    fn qos_except(&self, is_exempt: impl Fn(&Qos) -> bool) -> Option<Vec<String>> {
        let names = self.by_name.keys();
        all_except(names.map(|name| (*name, is_exempt(self.in_force(name)))))
    }

    /// Returns the list for a rule that leaves out the partitions whose QOS allows more.
    fn partitions_except_higher(&self, kind: Kind, amount: u64) -> Option<Vec<String>> {
        all_except(self.partitions.iter().map(|partition| {
            let qos = self.of_partition(partition);
            let is_higher = qos.is_some_and(|qos| allows_more(&qos.limits, kind, amount));
            (partition.name.as_str(), is_higher)
        }))
    }

    /// Returns the QOS and partitions in which an association's limit counts, or `None` if there
    /// are none.
    pub fn scope_of_association(&self, kind: Kind, amount: u64) -> Option<Scope> {
        Some(Scope {
            qos: self.qos_except(|qos| allows_more(&qos.limits, kind, amount))?,
            partitions: self.partitions_except_higher(kind, amount)?,
            ..Scope::default()
        })
    }

    pub fn add_rules(&self, tree: &Tree, rules: &mut Rules) {
        for &name in self.by_name.keys() {
            self.add_rules_of_jobs(name, tree, rules);
            self.add_rules_of_partitions(name, tree, rules);
        }
    }

    /// Adds the rules for the jobs that have a QOS, whether they ask for it or get it by default.
    fn add_rules_of_jobs(&self, name: &str, tree: &Tree, rules: &mut Rules) {
        let qos = &self.by_name[name];
        let mut scope = Scope {
            qos: vec![name.to_owned()],
            ..Scope::default()
        };
        let mut scopes = Vec::new();
        match self.defaults.get(name).map(Vec::as_slice) {
            Some([ROOT_ACCOUNT]) => scope.qos.push(DEFAULT_QOS.to_owned()),
            Some(accounts) => scopes.push(Scope {
                qos: vec![DEFAULT_QOS.to_owned()],
                accounts: accounts.iter().map(ToString::to_string).collect(),
                ..Scope::default()
            }),
            // Another QOS may have taken the place of `normal` for everyone.
            None if !std::ptr::eq(qos, self.in_force(name)) => return,
            None => {}
        }
        scopes.insert(0, scope);

        let source = Source {
            id: format!("qos-{name}"),
            words: format!("With the QOS {name}"),
        };
        for mut scope in scopes {
            for (&kind, &amount) in &qos.limits {
                if !qos.overrides_partition {
                    let Some(partitions) = self.partitions_except_higher(kind, amount) else {
                        continue;
                    };
                    scope.partitions = partitions;
                }
                add_limit(&source, scope.clone(), (kind, amount), tree, rules);
            }
        }
    }

    /// Adds the rules for the partitions that have a QOS.
    fn add_rules_of_partitions(&self, name: &str, tree: &Tree, rules: &mut Rules) {
        let partitions = self.partitions.iter();
        let partitions = partitions.filter(|partition| partition.qos.as_deref() == Some(name));
        let partitions: Vec<_> = partitions.map(|one| one.name.clone()).collect();
        let Some(first) = partitions.first() else {
            return;
        };
        let source = Source {
            id: format!("partition-{first}"),
            words: format!("In {}", turno_model::text::truncated_list(&partitions)),
        };

        for (&kind, &amount) in &self.by_name[name].limits {
            let is_exempt =
                |qos: &Qos| qos.overrides_partition && allows_more(&qos.limits, kind, amount);
            if let Some(qos) = self.qos_except(is_exempt) {
                let scope = Scope {
                    qos,
                    partitions: partitions.clone(),
                    ..Scope::default()
                };
                add_limit(&source, scope, (kind, amount), tree, rules);
            }
        }
    }
}

/// Returns a rule's list of the names that are not exempt. It is empty if none is exempt, and
/// `None` if all are.
pub fn all_except<'a>(names: impl Iterator<Item = (&'a str, bool)>) -> Option<Vec<String>> {
    let (exempt, covered): (Vec<_>, Vec<_>) = names.partition(|(_, is_exempt)| *is_exempt);
    if exempt.is_empty() {
        return Some(Vec::new());
    }
    let covered: Vec<_> = covered.iter().map(|(name, _)| name.to_string()).collect();
    (!covered.is_empty()).then_some(covered)
}

/// Adds one limit of a QOS. One that is for each account takes a rule for each.
fn add_limit(
    source: &Source,
    mut scope: Scope,
    limit: (Kind, u64),
    tree: &Tree,
    rules: &mut Rules,
) {
    let ((sharing, measure), amount) = limit;
    scope.together = sharing != Sharing::Each;
    if sharing != Sharing::EachAccount {
        return rules.add(source, scope, measure, amount);
    }

    let mut tops = std::mem::take(&mut scope.accounts);
    if tops.is_empty() {
        tops.push(ROOT_ACCOUNT.to_owned());
    }
    let accounts = tops.iter().filter_map(|name| tree.account(name));
    for account in accounts.flat_map(|top| tree.subtree(&top.account)) {
        if account == ROOT_ACCOUNT || tree.members(account).is_empty() {
            continue;
        }
        let source = Source {
            id: format!("{}-{account}", source.id),
            words: format!("{}, in the account {account}", source.words),
        };
        scope.accounts = vec![account.to_owned()];
        rules.add(&source, scope.clone(), measure, amount);
    }
}

/// Finds the accounts whose members all get the same QOS by default, and reports each default.
fn default_qos<'a>(tree: &Tree<'a>, reader: &mut Reader) -> BTreeMap<&'a str, Vec<&'a str>> {
    let members = tree.members_below(ROOT_ACCOUNT);
    let mut names = BTreeSet::from_iter(members.iter().map(|one| one.effective_default_qos()));
    names.remove(DEFAULT_QOS);

    let mut defaults = BTreeMap::new();
    for name in names {
        let has_it = |account: &str| {
            let own = tree.account(account).into_iter();
            let mut associations = own.chain(tree.members(account).iter().copied());
            associations.all(|one| one.user == "root" || one.effective_default_qos() == name)
        };
        let accounts = tree.highest_passing(ROOT_ACCOUNT, &has_it);
        for account in &accounts {
            reader.notes.changed(
                format!("DefaultQOS={name} (account {account})"),
                "A job without --qos always has the QOS normal in turno. Here it gets the limits \
                 of Slurm's default, but neither its priority nor its place in `allow_qos`.",
            );
        }

        let covered = BTreeSet::from_iter(accounts.iter().flat_map(|top| tree.subtree(top)));
        for member in &members {
            if member.effective_default_qos() == name && !covered.contains(&*member.account) {
                reader.notes.not_carried(
                    format!("DefaultQOS={name} ({})", member.label()),
                    "A job without --qos always has the QOS normal in turno, with its limits. \
                     These users can set SBATCH_QOS in their login scripts.",
                );
            }
        }
        if !accounts.is_empty() {
            defaults.insert(name, accounts);
        }
    }
    defaults
}
