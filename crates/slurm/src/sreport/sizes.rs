//! The report on how much time jobs of each size have used.

use std::collections::{BTreeMap, BTreeSet};

use turno_model::scheduling::{ROOT_ACCOUNT, Scheduling};
use turno_model::view::{ClusterView, JobView};

use super::ReportTable;
use super::amounts::percentage;
use super::request::Request;
use super::usage::account_path;
use crate::InputError;
use crate::sacct_table::{Column, Heading, SacctTable, column};

/// Gives the text of a column before the sizes, from the names of the cluster and the account.
type Cell = fn(&str, &str) -> String;

static COLUMNS: &[Column<Cell>] = &[
    column("Cluster|Clusters", 9, |cluster, _| cluster.to_owned()),
    column("Account|Accounts", 9, |_, account| account.to_owned()),
];

/// The seconds or the number of jobs of each size.
type BySize = BTreeMap<u32, f64>;

/// Returns the account in whose line the jobs of `account` are counted, if there is one.
fn line_of<'a>(request: &Request, settings: &'a Scheduling, account: &'a str) -> Option<&'a str> {
    let path = account_path(settings, account);
    let is_named = |name: &&str| match &request.accounts[..] {
        [] => *name == ROOT_ACCOUNT,
        named => named.iter().any(|one| one == name),
    };
    let top = path.iter().rposition(is_named)?;
    if request.has("flatview") {
        Some(account)
    } else if request.has("acctasparent") {
        path.get(top + 1).copied()
    } else {
        Some(path[top])
    }
}

/// Returns the lowest size and the title of each group of sizes.
fn groups(request: &Request, lines: &BTreeMap<&str, BySize>) -> Vec<(u32, String)> {
    let unit = if request.tres.is_empty() {
        "CPUs"
    } else {
        "TRES"
    };
    let Some(bounds) = &request.grouping else {
        let sizes: BTreeSet<_> = lines.values().flat_map(BySize::keys).collect();
        return sizes
            .into_iter()
            .map(|&size| (size, format!("{size} {unit}")))
            .collect();
    };

    let mut groups = Vec::new();
    let mut lowest = 0;
    for &bound in bounds {
        groups.push((lowest, format!("{lowest}-{} {unit}", bound - 1)));
        lowest = bound;
    }
    groups.push((lowest, format!(">= {lowest} {unit}")));
    groups
}

/// Lays out the report on these jobs.
pub fn job_sizes(
    request: &Request,
    cluster: &ClusterView,
    jobs: &[JobView],
) -> Result<ReportTable, InputError> {
    let &[tres] = request.resources() else {
        return Err(InputError::new(
            "this report is on one resource; give --tres only one",
        ));
    };
    let table = SacctTable::new(
        request.format.as_deref().unwrap_or("Cluster,Account"),
        &[COLUMNS],
    )?;
    let counts_jobs = request.has("printjobcount");

    let mut lines: BTreeMap<&str, BySize> = BTreeMap::new();
    for job in jobs {
        let account = Request::account_name(job.account.as_deref());
        let Some(line) = line_of(request, &cluster.scheduling, account) else {
            continue;
        };
        for (held, seconds) in request.runs_of(job, cluster.now) {
            let amount = if counts_jobs {
                1.0
            } else {
                held[tres] * seconds
            };
            *lines
                .entry(line)
                .or_default()
                .entry(held[tres] as u32)
                .or_default() += amount;
        }
    }

    let groups = groups(request, &lines);
    let total: f64 = lines.values().flat_map(BySize::values).sum();
    let mut rows = Vec::new();
    for (account, by_size) in &lines {
        let mut sums = vec![0.0; groups.len()];
        for (size, amount) in by_size {
            sums[groups.partition_point(|(lowest, _)| lowest <= size) - 1] += amount;
        }
        let line_total: f64 = sums.iter().sum();

        let mut row = table.cells(account, |cell, account| cell(&cluster.name, account));
        for sum in sums {
            row.push(if counts_jobs {
                format!("{sum:.0}")
            } else {
                request.time_format.show(sum, line_total)
            });
        }
        row.push(percentage(line_total, total));
        rows.push(row);
    }

    let mut headings = table.headings().to_vec();
    for (_, title) in groups {
        let position = headings.len();
        let mut heading = Heading { title, width: 13 };
        let width_min = if request.time_format.is_wide() { 20 } else { 0 };
        heading.widen(width_min, rows.iter().map(|row| &row[position]));
        headings.push(heading);
    }
    headings.push(Heading {
        title: "% of cluster".to_owned(),
        width: 12,
    });
    Ok(ReportTable { headings, rows })
}
