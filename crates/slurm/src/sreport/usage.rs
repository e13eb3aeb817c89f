//! The reports on how much the cluster, its accounts and its users have used.

use std::collections::BTreeMap;

use turno_model::scheduling::{ROOT_ACCOUNT, Scheduling};
use turno_model::view::ClusterView;

use self::Cell::{Text, Time};
use super::ReportTable;
use super::amounts::{Amounts, Tres};
use super::request::{Report, Request};
use crate::context::Context;
use crate::sacct_table::{Column, SacctTable, column};
use crate::{InputError, time};

/// What a user has used in an account. The sum of a whole account has no user.
#[derive(Clone, Default)]
pub struct UserUsage {
    pub account: String,
    pub user: String,
    pub seconds: Amounts,
}

/// One line of a report: one resource of a [`UserUsage`].
struct Line<'a> {
    usage: &'a UserUsage,
    tres: Tres,
    /// How much of the resource the cluster has.
    count: f64,
    /// The seconds of the resource that the cluster had in the period.
    capacity: f64,
}

impl Line<'_> {
    fn used(&self) -> f64 {
        self.usage.seconds[self.tres]
    }
}

enum Cell {
    Text(fn(&Line, &Context) -> String),
    /// A number of seconds. Its column is as wide as the format and the numbers need.
    Time(fn(&Line) -> f64),
}

/// The columns. The order matters: an abbreviated name means its first match.
static COLUMNS: &[Column<Cell>] = &[
    column(
        "Cluster|Clusters",
        9,
        Text(|_, context| context.cluster.clone()),
    ),
    column(
        "Account|Accounts",
        15,
        Text(|line, _| line.usage.account.clone()),
    ),
    column("Login", 9, Text(|line, _| line.usage.user.clone())),
    column(
        "Proper Name",
        15,
        Text(|line, context| {
            let user = (context.find_user)(&line.usage.user);
            user.map(|user| user.full_name).unwrap_or_default()
        }),
    ),
    column("TRES Name", 14, Text(|line, _| line.tres.name().into())),
    column(
        "TRES Count|CPUCount|Count",
        10,
        Text(|line, _| format!("{:.0}", line.count)),
    ),
    column("Used", 8, Time(|line| line.used())),
    column("Allocated", 8, Time(|line| line.used())),
    column(
        "Idle",
        8,
        Time(|line| (line.capacity - line.used()).max(0.0)),
    ),
    column("Reported", 8, Time(|line| line.capacity)),
    // turno does not record these. The time of nodes that were down counts as idle.
    column("Down", 8, Time(|_| 0.0)),
    column("Planned|Reserved", 8, Time(|_| 0.0)),
    column("PLND Down|PlannedDown", 8, Time(|_| 0.0)),
    column("Over Comm|OverCommitted", 8, Time(|_| 0.0)),
    column("Energy", 8, Time(|_| 0.0)),
];

fn default_format(request: &Request) -> String {
    let (tres, energy) = if request.tres.is_empty() {
        ("", ",Energy")
    } else {
        (",TresName", "")
    };
    match request.report {
        Report::Utilization => {
            format!("Cluster{tres},Allocated,Down,PlannedDown,Idle,Planned,Reported")
        }
        Report::AccountsByUser => {
            let account = if request.has("tree") {
                "Account%-20"
            } else {
                "Account"
            };
            format!("Cluster,{account},Login,Proper{tres},Used{energy}")
        }
        _ => format!("Cluster,Login,Proper,Account{tres},Used{energy}"),
    }
}

/// Lays out a report. `total` is the use of the whole cluster, and `users` that of each user whom
/// the report may show.
pub fn usage_table(
    request: &Request,
    cluster: &ClusterView,
    total: Amounts,
    users: Vec<UserUsage>,
    context: &Context,
) -> Result<ReportTable, InputError> {
    let format = request
        .format
        .clone()
        .unwrap_or_else(|| default_format(request));
    let table = SacctTable::new(&format, &[COLUMNS])?;
    let usages = match request.report {
        Report::Utilization => vec![UserUsage {
            seconds: total,
            ..UserUsage::default()
        }],
        Report::AccountsByUser => account_tree(request, &cluster.scheduling, users),
        _ => ranking(request, users),
    };

    let counts = Amounts::of_cluster(cluster);
    let period_s = time::seconds_between(request.start, request.end.min(cluster.now)) as f64;
    let mut rows = Vec::new();
    for usage in &usages {
        for &tres in request.resources() {
            let line = Line {
                usage,
                tres,
                count: counts[tres],
                // Nodes that have left the cluster since may have run jobs in the period.
                capacity: (counts[tres] * period_s).max(total[tres]),
            };
            rows.push(table.cells(&line, |cell, line| match cell {
                Text(text) => text(line, context),
                Time(seconds) => request.time_format.show(seconds(line), line.capacity),
            }));
        }
    }

    let mut headings = table.headings().to_vec();
    for (position, column) in table.columns().enumerate() {
        if matches!(column.cell, Time(_)) {
            let width_min = if request.time_format.is_wide() { 17 } else { 0 };
            headings[position].widen(width_min, rows.iter().map(|row| &row[position]));
        }
    }
    Ok(ReportTable { headings, rows })
}

/// Returns the users in order of their use of the first resource.
fn ranking(request: &Request, mut users: Vec<UserUsage>) -> Vec<UserUsage> {
    if !request.accounts.is_empty() {
        users.retain(|usage| request.accounts.contains(&usage.account));
    }
    if request.has("group") {
        let mut by_user: BTreeMap<String, UserUsage> = BTreeMap::new();
        for usage in users {
            match by_user.get_mut(&usage.user) {
                Some(sum) => {
                    sum.account += &format!(", {}", usage.account);
                    sum.seconds += usage.seconds;
                }
                None => _ = by_user.insert(usage.user.clone(), usage),
            }
        }
        users = by_user.into_values().collect();
    }

    let tres = request.resources()[0];
    users.sort_by(|a, b| b.seconds[tres].total_cmp(&a.seconds[tres]));
    if request.report == Report::TopUsers {
        users.truncate(request.top_count as usize);
    }
    users
}

/// Returns the names of the accounts from the root down to this one. A label that is no account
/// lies directly below the root.
pub(super) fn account_path<'a>(settings: &'a Scheduling, account: &'a str) -> Vec<&'a str> {
    let ancestors = settings.account_and_ancestors(account).skip(1);
    let mut path = vec![account];
    path.extend(ancestors.map(|ancestor| ancestor.name.as_str()));
    if path.last() != Some(&ROOT_ACCOUNT) {
        path.push(ROOT_ACCOUNT);
    }
    path.reverse();
    path
}

/// Returns the sum of each account, followed by its users and then by the accounts below it.
fn account_tree(request: &Request, settings: &Scheduling, users: Vec<UserUsage>) -> Vec<UserUsage> {
    // With only some users, the sum of an account would be wrong.
    let has_sums = request.filter.users.is_empty() && !request.is_partial;
    let is_top =
        |name: &&str| request.accounts.is_empty() || request.accounts.iter().any(|top| top == name);

    let mut tree: BTreeMap<(&[&str], &str), Amounts> = BTreeMap::new();
    let paths: Vec<_> = users
        .iter()
        .map(|usage| account_path(settings, &usage.account))
        .collect();
    for (usage, path) in users.iter().zip(&paths) {
        let Some(top) = path.iter().position(is_top) else {
            continue;
        };
        let path = &path[top..];
        *tree.entry((path, &usage.user)).or_default() += usage.seconds;
        if has_sums {
            for length in 1..=path.len() {
                *tree.entry((&path[..length], "")).or_default() += usage.seconds;
            }
        }
    }

    let usages = tree.into_iter().map(|((path, user), seconds)| {
        let depth = path.len() - usize::from(user.is_empty());
        let indent = " ".repeat(if request.has("tree") { depth } else { 0 });
        UserUsage {
            account: indent + path[path.len() - 1],
            user: user.to_owned(),
            seconds,
        }
    });
    usages.collect()
}
