//! `turno report`: sums CPU and GPU hours by time, partition, account, sponsor and user.

use crate::exit::Status;
use crate::{print, value_parsers};
use anyhow::anyhow;
use turno_client::Client;
use turno_model::accounting::ReportRow;
use turno_model::text::CsvFormat;

/// Sum up CPU and GPU hours
///
/// An admin's report covers all users. Anyone else's covers only their own jobs.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// What to group by: any of partition, account, sponsor and user, and one of year, month and day
    #[arg(long, value_name = "KEYS", default_value = ReportRow::DEFAULT_KEYS)]
    by: String,
    /// The start of the period, like 2030-01-01, 2030-01 or now-30days [default: the first job]
    #[arg(long, visible_alias = "since", value_name = "WHEN")]
    from: Option<String>,
    /// The end of the period, which is not included [default: now]
    #[arg(long, visible_alias = "until", value_name = "WHEN")]
    to: Option<String>,
    /// Only these users
    #[arg(long, value_name = "USERS")]
    user: Option<String>,
    /// Only these accounts
    #[arg(long, value_name = "NAMES")]
    account: Option<String>,
    /// Only these partitions
    #[arg(long, value_name = "NAMES")]
    partition: Option<String>,
    /// Only the users of these sponsors
    #[arg(long, value_name = "USERS")]
    sponsor: Option<String>,
    /// Print the sums as JSON
    #[arg(long)]
    json: bool,
    /// Print the sums as CSV; with en, es, fr or pt, for a spreadsheet in that language
    #[arg(
        long,
        value_name = "LANGUAGE",
        num_args = 0..=1,
        default_missing_value = "plain",
        conflicts_with = "json"
    )]
    csv: Option<CsvFormat>,
}

pub async fn main(args: ReportArgs) -> Status {
    let client = Client::from_environment()?;
    let rows = client.report(&query(&args, &args.by)?).await?;
    if args.json {
        return print::json(&rows);
    }

    let mut columns = ReportRow::keys_in(&args.by);
    let key_count = columns.len();
    columns.extend(["jobs", "cpu_hours", "gpu_hours"]);
    if rows.iter().any(|row| row.cost.is_some()) {
        columns.push("cost");
    }
    if rows.iter().any(|row| row.currency.is_some()) {
        columns.push("currency");
    }

    if let Some(format) = args.csv {
        let cells = |row: ReportRow| row.cells(&columns, format, ReportRow::CSV_DECIMALS);
        let table: Vec<_> = rows.into_iter().map(cells).collect();
        print::bytes(&[format.header(&columns), format.rows(&table)].concat())?;
        return Ok(0);
    }

    let cells = |row: ReportRow| row.cells(&columns, CsvFormat::Plain, 2);
    if rows.is_empty() {
        print::note(
            "report",
            "no job matches; check the period and the names. Only an admin's report covers other \
             users",
        );
    }
    // The rows' sum would count a job twice if it ran in two periods.
    let mut total = None;
    if rows.len() > 1 {
        total = client.report(&query(&args, "")?).await?.pop();
    }
    let mut table = vec![columns.iter().map(|title| title.to_uppercase()).collect()];
    table.extend(rows.into_iter().map(cells));
    if let Some(total) = total {
        let mut last_row = cells(total);
        last_row[0] = "total".to_owned();
        table.push(last_row);
    }
    print::columns(&table, key_count)
}

/// Returns the parameters of the API's request.
fn query(args: &ReportArgs, by: &str) -> anyhow::Result<Vec<(&'static str, String)>> {
    let mut query = vec![("by", by.to_owned())];
    for (name, text) in [("from", &args.from), ("to", &args.to)] {
        if let Some(text) = text {
            let moment =
                value_parsers::past_moment(text).map_err(|cause| anyhow!("--{name}: {cause}"))?;
            query.push((name, moment.to_string()));
        }
    }
    let filters = [
        ("user", &args.user),
        ("account", &args.account),
        ("partition", &args.partition),
        ("sponsor", &args.sponsor),
    ];
    for (name, list) in filters {
        if let Some(list) = list {
            query.push((name, list.clone()));
        }
    }
    Ok(query)
}
