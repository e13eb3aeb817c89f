//! `sacctmgr list` (`turno associations`): shows users, accounts and QOS.

mod columns;
mod limits;
mod records;

use std::collections::BTreeMap;

use anyhow::{Context, Error, bail};
use strum::IntoEnumIterator;
use turno_client::Client;
use turno_model::accounting::ShareView;
use turno_model::policy::Policy;
use turno_model::view::ClusterView;
use turno_slurm::getopt::{COMMON_WITH_H, Grammar, ignored, opt};
use turno_slurm::sacct_table::SacctTable;
use turno_slurm::{sacct_table, values};

use self::records::Record;
pub use self::records::limits_of;
use crate::exit::Status;
use crate::slurm_command::{Invocation, SlurmCommand};
use crate::{listing, print, slurm_command};

const GRAMMAR: Grammar = Grammar {
    usage: "[OPTIONS] list|show user|account|association|qos|cluster|tres [NAMES] [user=NAMES] [account=NAMES] [format=FIELDS]",
    about: "List users, accounts and QOS. It changes nothing; `turno user` and `turno account` do.",
    tables: &[
        &[
            opt(
                "-s --associations",
                "one line for each account that a user is in",
            ),
            opt("-r --readonly", "change nothing (this is always on)"),
            opt("-i --immediate", "ask no questions (this is always on)"),
            opt("-Q --quiet", "print no warnings"),
            ignored("-v --verbose"),
        ],
        sacct_table::OPTIONS,
        COMMON_WITH_H,
    ],
    runs_program: false,
};

pub const COMMAND: SlurmCommand = SlurmCommand {
    name: "associations",
    slurm_name: "sacctmgr",
    summary: "List users, accounts and QOS",
    grammar: &GRAMMAR,
    main,
};

/// What can be listed. An abbreviation means the first variant whose name it begins.
#[derive(Clone, Copy, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Entity {
    Users,
    Accounts,
    Associations,
    Qos,
    Clusters,
    Tres,
}

impl Entity {
    /// Returns the key of the records that a bare name is compared with.
    fn name_key(self) -> &'static str {
        match self {
            Self::Users | Self::Associations => "user",
            Self::Accounts => "account",
            Self::Clusters => "cluster",
            Self::Qos | Self::Tres => "name",
        }
    }
}

fn abbreviates(word: &str, whole: &str) -> bool {
    !word.is_empty() && whole.starts_with(&word.to_lowercase())
}

/// What the operands ask for.
struct Query {
    entity: Entity,
    with_associations: bool,
    /// Whether accounts are indented by their depth.
    is_tree: bool,
    /// The fields of `format=`.
    fields: Vec<String>,
    /// Keys of the records, each with the values that it may have.
    conditions: BTreeMap<&'static str, Vec<String>>,
}

impl Query {
    fn parse(operands: &[String]) -> anyhow::Result<Self> {
        let usage = "write `list` and then user, account, association, qos, cluster or tres";
        let [verb, entity, rest @ ..] = operands else {
            bail!(usage)
        };
        if !abbreviates(verb, "list") && !abbreviates(verb, "show") {
            bail!("it only lists; accounts, shares and QOS are set in the head's configuration");
        }
        let entity = Entity::iter()
            .find(|&known| abbreviates(entity, known.into()))
            .context(usage)?;

        let mut query = Self {
            entity,
            with_associations: false,
            is_tree: false,
            fields: Vec::new(),
            conditions: BTreeMap::new(),
        };
        for operand in rest {
            match operand.to_lowercase().as_str() {
                "withassoc" | "withassociations" => query.with_associations = true,
                "tree" => query.is_tree = true,
                "where" => {}
                _ => query.add_setting(operand)?,
            }
        }
        Ok(query)
    }

    /// Reads `format=FIELDS`, a condition like `user=NAMES`, or bare names.
    fn add_setting(&mut self, operand: &str) -> anyhow::Result<()> {
        let (key, list) = operand.split_once('=').unwrap_or(("names", operand));
        let known = ["format", "names", "users", "accounts", "clusters", "qos"]
            .into_iter()
            .find(|known| abbreviates(key, known));
        let record_key = match known {
            Some("format") => {
                self.fields.extend(values::owned_items(list));
                return Ok(());
            }
            Some("names") => self.entity.name_key(),
            Some("qos") if self.entity == Entity::Qos => "name",
            Some("qos") => "qos",
            Some(plural) => plural.trim_end_matches('s'),
            None => bail!("cannot choose by {key}; use name=, user=, account=, qos= or cluster="),
        };
        let allowed = self.conditions.entry(record_key).or_default();
        allowed.extend(values::items(list).map(str::to_owned));
        Ok(())
    }

    fn format(&self) -> String {
        let default_format = match (self.entity, self.with_associations) {
            (Entity::Qos, _) => columns::QOS,
            (Entity::Clusters, _) => columns::CLUSTERS,
            (Entity::Tres, _) => columns::TRES,
            (Entity::Users, false) => columns::USERS,
            (Entity::Users, true) => columns::USERS_WITH_ASSOCIATIONS,
            (Entity::Accounts, false) => columns::ACCOUNTS,
            (Entity::Accounts, true) => columns::ACCOUNTS_WITH_ASSOCIATIONS,
            (Entity::Associations, _) => columns::ASSOCIATIONS,
        };
        let mut fields = self.fields.clone();
        if fields.is_empty() {
            fields = values::owned_items(default_format);
        }
        for field in &mut fields {
            if self.is_tree && abbreviates(field, "account") {
                *field += "%-20";
            }
        }
        fields.join(",")
    }

    /// Returns the lines that answer the query.
    fn records(&self, cluster: &ClusterView, policy: &Policy, shares: &[ShareView]) -> Vec<Record> {
        let mut depths = Vec::new();
        let mut records = match self.entity {
            Entity::Qos => records::qos(cluster, policy),
            Entity::Clusters => vec![records::cluster(cluster, policy)],
            Entity::Tres => records::resources(),
            Entity::Users | Entity::Accounts | Entity::Associations => {
                let shares = shares.iter().filter(|share| self.includes(share));
                depths.extend(shares.clone().map(|share| share.depth as usize));
                let record = |share| records::association(share, &cluster.scheduling, policy);
                shares.map(record).collect()
            }
        };

        let mut depths = depths.into_iter();
        records.retain_mut(|record| {
            record.insert("cluster", cluster.name.clone());
            let is_match = self.matches(record);
            if let Some(depth) = depths.next()
                && self.is_tree
                && let Some(account) = record.get_mut("account")
            {
                account.insert_str(0, &" ".repeat(depth));
            }
            is_match
        });
        if self.entity == Entity::Users {
            records.sort_by(|a, b| a["user"].cmp(&b["user"]));
            if !self.with_associations {
                records.dedup_by(|a, b| a["user"] == b["user"]);
            }
        }
        records
    }

    fn includes(&self, share: &ShareView) -> bool {
        match self.entity {
            Entity::Users => share.user.is_some(),
            Entity::Accounts => share.user.is_none() || self.with_associations,
            _ => true,
        }
    }

    fn matches(&self, record: &Record) -> bool {
        self.conditions.iter().all(|(key, allowed)| {
            let mut own = values::items(record.get(key).map_or("", String::as_str));
            own.any(|value| allowed.iter().any(|one| one == value))
        })
    }
}

fn main(invocation: &Invocation) -> Status {
    let invocation = &invocation.with_variables(&[])?;
    let arguments = &invocation.arguments;
    let mut query = Query::parse(&slurm_command::operands(arguments))?;
    query.with_associations |= arguments.has("associations");
    let table = SacctTable::new(&query.format(), &[columns::COLUMNS]).map_err(Error::msg)?;
    let client = Client::from_environment()?;
    listing::show(invocation, async || {
        let cluster = client.cluster().await?;
        let records = query.records(&cluster, &client.policy().await?, &client.shares().await?);
        if arguments.has("json") {
            return print::json_text(&records);
        }
        let rows = records.iter().map(|record| {
            table.cells(record, |key, record| {
                record.get(key).cloned().unwrap_or_default()
            })
        });
        let rows = rows.filter(|cells| cells.iter().any(|cell| !cell.is_empty()));
        Ok(table.render(&listing::style(arguments), rows))
    })
}
