//! Asks slurmdbd for accounts, users, QOS and their limits, and `sshare` for recent usage.

use std::collections::{BTreeMap, HashMap};

use turno_model::text;
use turno_slurm::values;

use super::commands::Commands;
use super::settings::Settings;
use crate::{Error, Result};

const ASSOCIATION_KEY: [&str; 3] = ["Account", "User", "Partition"];
/// The limits of an association, under the names that `sacctmgr` takes in a format.
const ASSOCIATION_LIMITS: [&str; 16] = [
    "GrpJobs",
    "GrpJobsAccrue",
    "GrpSubmit",
    "GrpTRES",
    "GrpTRESMins",
    "GrpTRESRunMins",
    "GrpWall",
    "MaxJobs",
    "MaxJobsAccrue",
    "MaxSubmit",
    "MaxTRES",
    "MaxTRESMins",
    "MaxTRESPerNode",
    "MaxWall",
    "MinPrioThreshold",
    "Priority",
];
/// The columns that `sacctmgr show qos` leaves out unless it is asked for them.
const HIDDEN_QOS_COLUMNS: [&str; 7] = [
    "GrpJobsAccrue",
    "MaxJobsAccruePerAccount",
    "MaxJobsAccruePerUser",
    "MaxTRESRunMinsPerAccount",
    "MaxTRESRunMinsPerUser",
    "MinPrioThreshold",
    "LimitFactor",
];

/// The decayed usage of each user in each account, in billed seconds.
pub type UsageByUser = BTreeMap<String, BTreeMap<String, f64>>;

/// What slurmdbd knows about one cluster.
#[derive(Default)]
pub struct Accounting {
    pub associations: Vec<Association>,
    pub qos: Vec<Qos>,
    pub users: Vec<SlurmUser>,
    /// What `sshare` reports. It needs slurmctld and the multifactor priority plugin.
    pub usage: Option<UsageByUser>,
}

/// An account, or a user's membership of an account.
#[derive(Clone, Default)]
pub struct Association {
    pub account: String,
    /// The member, or an empty text for the account itself.
    pub user: String,
    /// The only partition to which it applies, or an empty text.
    pub partition: String,
    /// The parent of an account.
    pub parent: String,
    /// `None` stands for `Fairshare=parent`.
    pub shares: Option<u32>,
    /// The limits that are set here, without the inherited ones.
    pub limits: Settings,
    /// The QOS that may be used, including the inherited ones.
    pub qos: Vec<String>,
    pub default_qos: String,
}

impl Association {
    /// Returns the words by which a note refers to it.
    pub fn label(&self) -> String {
        match (self.user.as_str(), self.partition.as_str()) {
            ("", _) => format!("account {}", self.account),
            (user, "") => format!("user {user} in {}", self.account),
            (user, partition) => format!("user {user} in {} on {partition}", self.account),
        }
    }

    /// Returns the QOS of a job that asks for none.
    pub fn effective_default_qos(&self) -> &str {
        match (self.default_qos.as_str(), self.qos.as_slice()) {
            ("", [only]) => only,
            ("", _) => "normal",
            (name, _) => name,
        }
    }
}

pub struct Qos {
    pub name: String,
    /// Its priority, limits and flags.
    pub settings: Settings,
}

#[derive(Default)]
pub struct SlurmUser {
    pub name: String,
    pub default_account: String,
    /// `None`, `Operator` or `Administrator`.
    pub admin_level: String,
    /// The accounts that the user coordinates, separated by commas.
    pub coordinates: String,
}

impl Accounting {
    pub fn read(commands: &Commands, cluster: &str, has_controller: bool) -> Result<Self> {
        let of_cluster = format!("cluster={cluster}");
        let associations = match read_associations(commands, &of_cluster) {
            Err(Error::CommandFailed { cause, .. }) => return Err(Error::AccountingDown(cause)),
            result => result?,
        };
        Ok(Self {
            associations,
            qos: read_qos(commands)?,
            users: read_users(commands)?,
            usage: if has_controller {
                read_usage(commands)?
            } else {
                None
            },
        })
    }

    /// Returns the associations of accounts, including the root.
    pub fn accounts(&self) -> impl Iterator<Item = &Association> {
        self.associations.iter().filter(|one| one.user.is_empty())
    }

    /// Returns the associations of users.
    pub fn members(&self) -> impl Iterator<Item = &Association> {
        self.associations.iter().filter(|one| !one.user.is_empty())
    }
}

/// Runs `sacctmgr show`. Without `columns`, it returns the default ones under their titles.
fn show(commands: &Commands, selection: &[&str], columns: &[&str]) -> Result<Vec<Settings>> {
    let format = format!("format={}", columns.join(","));
    let mut arguments = vec!["--parsable2", "show"];
    arguments.extend(selection);
    if !columns.is_empty() {
        arguments.push(&format);
    }
    let output = commands.output("sacctmgr", &arguments)?;
    parse_table("sacctmgr", &output, columns)
}

/// Parses a table with a header. `columns` replace the titles, which differ between versions.
pub fn parse_table(command: &str, output: &str, columns: &[&str]) -> Result<Vec<Settings>> {
    let mut lines = output.lines().filter(|line| !line.trim().is_empty());
    let mut titles: Vec<_> = lines.next().unwrap_or_default().split('|').collect();
    if !columns.is_empty() {
        titles = columns.to_vec();
    }

    let mut rows = Vec::new();
    for line in lines {
        if line.split('|').count() != titles.len() {
            return Err(Error::UnexpectedOutput {
                command: command.to_owned(),
                line: text::one_line(&text::shorten(line, 200)),
            });
        }
        let mut row = Settings::default();
        for (title, cell) in titles.iter().zip(line.split('|')) {
            if !cell.trim().is_empty() {
                row.push(title, cell.trim());
            }
        }
        rows.push(row);
    }
    Ok(rows)
}

fn take(row: &mut Settings, column: &str) -> String {
    row.take(column).unwrap_or_default()
}

fn read_associations(commands: &Commands, of_cluster: &str) -> Result<Vec<Association>> {
    let take_key = |row: &mut Settings| ASSOCIATION_KEY.map(|column| take(row, column));

    let columns = [&ASSOCIATION_KEY[..], &["QOS", "DefaultQOS"]].concat();
    let mut inherited = HashMap::new();
    for mut row in show(commands, &["associations", of_cluster], &columns)? {
        inherited.insert(take_key(&mut row), row);
    }

    let columns = [
        &ASSOCIATION_KEY[..],
        &["ParentName", "Fairshare"],
        &ASSOCIATION_LIMITS,
    ];
    let selection = ["associations", of_cluster, "WOPLimits"];
    let mut associations = Vec::new();
    for mut row in show(commands, &selection, &columns.concat())? {
        let key = take_key(&mut row);
        let mut inherited = inherited.remove(&key).unwrap_or_default();
        let [account, user, partition] = key;
        associations.push(Association {
            account,
            user,
            partition,
            parent: take(&mut row, "ParentName"),
            shares: match take(&mut row, "Fairshare").as_str() {
                "parent" => None,
                number => Some(number.parse().unwrap_or(1)),
            },
            qos: values::owned_items(&take(&mut inherited, "QOS")),
            default_qos: take(&mut inherited, "DefaultQOS"),
            limits: row,
        });
    }
    Ok(associations)
}

/// Reads the default columns, so that those of a later Slurm are reported too.
fn read_qos(commands: &Commands) -> Result<Vec<Qos>> {
    let mut all = Vec::new();
    for mut settings in show(commands, &["qos"], &[])? {
        let name = take(&mut settings, "Name");
        all.push(Qos { name, settings });
    }

    for column in HIDDEN_QOS_COLUMNS {
        let rows = match show(commands, &["qos"], &["Name", column]) {
            // An older Slurm does not have every column.
            Err(Error::CommandFailed { cause, .. }) if cause.contains("Unknown field") => continue,
            result => result?,
        };
        for mut row in rows {
            let name = take(&mut row, "Name");
            if let Some(qos) = all.iter_mut().find(|qos| qos.name == name) {
                qos.settings.extend(row);
            }
        }
    }
    Ok(all)
}

fn read_users(commands: &Commands) -> Result<Vec<SlurmUser>> {
    let columns = ["User", "DefaultAccount", "AdminLevel", "Coordinators"];
    let rows = show(commands, &["users", "WithCoord"], &columns)?;
    let user = |mut row: Settings| SlurmUser {
        name: take(&mut row, "User"),
        default_account: take(&mut row, "DefaultAccount"),
        admin_level: take(&mut row, "AdminLevel"),
        coordinates: take(&mut row, "Coordinators"),
    };
    Ok(rows.into_iter().map(user).collect())
}

fn read_usage(commands: &Commands) -> Result<Option<UsageByUser>> {
    let columns = ["Account", "User", "RawUsage"];
    let format = format!("--format={}", columns.join(","));
    let output = match commands.output("sshare", &["--all", "--parsable2", &format]) {
        Err(Error::CommandFailed { .. }) => return Ok(None),
        result => result?,
    };

    let mut usage = UsageByUser::new();
    for mut row in parse_table("sshare", &output, &columns)? {
        if let Some(user) = row.take("User")
            && let Ok(seconds) = take(&mut row, "RawUsage").parse::<f64>()
        {
            let accounts = usage.entry(user).or_default();
            *accounts.entry(take(&mut row, "Account")).or_default() += seconds;
        }
    }
    Ok(Some(usage).filter(|usage| !usage.is_empty()))
}
