//! The reports for the staff: the committee's report, the usage of some users, and their export.

use jiff::Timestamp;
use serde_json::json;
use turno_model::accounting::ReportRow;
use turno_model::routes;
use turno_policy::Action;

use super::usage::{Period, csv_format, fetch_series, fetch_totals, totals_request};
use crate::web::context::Context;
use crate::web::reply::{PageResult, download, page};

/// The query parameters that narrow a report to some of the jobs.
const FILTERS: [&str; 4] = ["user", "account", "sponsor", "partition"];
const CSV_AMOUNTS: [&str; 5] = ["jobs", "cpu_hours", "gpu_hours", "cost", "currency"];

/// Shows the committee's report. With a filter, or to someone who may not see that report, it shows
/// only usage.
pub async fn show(context: Context) -> PageResult {
    if context.query_param("csv").is_some() {
        return export(context).await;
    }
    let period = match Period::from_query(&context) {
        Ok(period) => period,
        Err(problem) => return page("reports", json!({ "error": problem })),
    };
    let today = context.backend().zone().to_datetime(Timestamp::now());

    let filters = context.query_params(&FILTERS);
    if filters.is_empty() && context.may(Action::ReadAudit) {
        let request = routes::committee_report()
            .query("from", period.start)
            .query("to", period.end);
        let report = context.api.call_json(request).await?;
        return page(
            "committee",
            json!({ "report": report, "year": today.year() }),
        );
    }

    let (series, users, accounts) = tokio::try_join!(
        fetch_series(&context, &period, &filters),
        fetch_totals(&context, &period, "user", &filters),
        fetch_totals(&context, &period, "account", &filters),
    )?;
    page(
        "reports",
        json!({ "series": series, "users": users, "accounts": accounts }),
    )
}

/// Downloads the usage in a period as CSV, with a row for each value of the keys in `by`.
pub async fn export(context: Context) -> PageResult {
    let period = Period::from_query(&context)?;
    let format = csv_format(&context)?;
    let keys = context.query_param("by").unwrap_or(ReportRow::DEFAULT_KEYS);
    let request = totals_request(&period, keys, &context.query_params(&FILTERS));
    let totals = context.api.call(request).await?;

    let mut columns = ReportRow::keys_in(keys);
    columns.extend(CSV_AMOUNTS);
    let rows: Vec<_> = totals
        .into_iter()
        .map(|total| total.cells(&columns, format, ReportRow::CSV_DECIMALS))
        .collect();
    let file_name = format!("usage-{}-{}.csv", period.first_day, period.last_day);
    download(
        &file_name,
        [format.header(&columns), format.rows(&rows)].concat(),
    )
}
