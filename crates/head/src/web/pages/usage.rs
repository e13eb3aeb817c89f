//! A user's own usage over time, with limits and fair share. The staff's reports use the same
//! periods and plots.

use jiff::civil::Date;
use jiff::{Span, Timestamp};
use serde_json::{Value, json};
use turno_model::accounting::ReportRow;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{self, ApiRequest, ME, NoBody};
use turno_model::text::CsvFormat;

use super::fetch_section;
use crate::problems::refused;
use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page, redirect};

const PERIOD_DAYS_DEFAULT: u16 = 30;
/// The longest period whose plot has a bar for each day. A longer one has a bar for each month.
const DAILY_BARS_MAX: i32 = 92;
/// A period of more months than this is drawn only from the first to the last month with usage.
const BARS_MAX: usize = 240;

/// Shows the user's own usage, limits, fair share and uploads.
pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let period = Period::from_query(&context)?;
    let filters = [("user", context.user_name())];
    let (series, person, shares, policy) = tokio::try_join!(
        fetch_series(&context, &period, &filters),
        api.call_json(routes::get_user(ME)),
        api.call_json(routes::list_shares()),
        api.call_json(routes::get_policy()),
    )?;
    let uploads = fetch_section(&context, true, routes::list_uploads()).await;

    let values = json!({
        "series": series,
        "person": person,
        "shares": shares,
        "rules": policy["rules"],
        "measures_disk": !policy["disk"].is_null(),
        "uploads": uploads,
    });
    page("usage", values)
}

/// Deletes the upload that the form names, or else measures the user's disk usage again.
pub async fn update_disk(context: Context, form: Form) -> PageResult {
    if let Some(upload) = form.optional("upload") {
        context.api.call_json(routes::delete_upload(upload)).await?;
        return Notice::done("done-deleted").show_at(&context.path);
    }
    context
        .api
        .call_json(routes::measure_disk_usage(ME))
        .await?;
    redirect(&context.path)
}

/// A range of whole days in the head's time zone.
pub(super) struct Period {
    pub first_day: Date,
    pub last_day: Date,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Period {
    /// Reads `from`, `to` and `days` from the query. By default the period ends today.
    pub fn from_query(context: &Context) -> Result<Self, Problem> {
        let zone = context.backend().zone();
        let day_of = |time| zone.to_datetime(time).date();
        let last_day = match context.query_param("to") {
            Some(text) => day_of(context.parse_time(text)?),
            None => day_of(Timestamp::now()),
        };
        let first_day = match context.query_param("from") {
            Some(text) => day_of(context.parse_time(text)?),
            None => {
                let days = match context.query_param("days") {
                    Some(days) => days.parse().map_err(|_| {
                        refused(format!("a period has from 1 to {} days", u16::MAX))
                    })?,
                    None => PERIOD_DAYS_DEFAULT,
                };
                let days_before = days.saturating_sub(1);
                last_day
                    .checked_sub(Span::new().days(days_before))
                    .unwrap_or(last_day)
            }
        };
        if last_day < first_day {
            return Err(ProblemKind::Refused.with_detail("the period must end after it starts"));
        }
        Ok(Self {
            first_day,
            last_day,
            start: context.parse_time(&first_day.to_string())?,
            end: context.parse_end_of_day(&last_day.to_string())?,
        })
    }
}

/// Returns the request for the usage in a period, with a row for each value of the columns in
/// `group_by`.
pub(super) fn totals_request(
    period: &Period,
    group_by: &str,
    filters: &[(&str, &str)],
) -> ApiRequest<NoBody, Vec<ReportRow>> {
    routes::usage_report()
        .query("by", group_by)
        .query("from", period.start)
        .query("to", period.end)
        .query_pairs(filters)
}

/// Fetches the rows of a [`totals_request`] as JSON.
pub(super) async fn fetch_totals(
    context: &Context,
    period: &Period,
    group_by: &str,
    filters: &[(&str, &str)],
) -> Result<Vec<Value>, Problem> {
    let request = totals_request(period, group_by, filters);
    match context.api.call_json(request).await? {
        Value::Array(rows) => Ok(rows),
        _ => Ok(Vec::new()),
    }
}

/// Fetches the data of a plot, with a row for each day or month, including those without usage.
pub(super) async fn fetch_series(
    context: &Context,
    period: &Period,
    filters: &[(&str, &str)],
) -> Result<Value, Problem> {
    let is_daily = (period.last_day - period.first_day).get_days() < DAILY_BARS_MAX;
    let (unit, label_format, step_back) = if is_daily {
        ("day", "%Y-%m-%d", Span::new().days(-1))
    } else {
        ("month", "%Y-%m", Span::new().months(-1))
    };
    let totals = fetch_totals(context, period, unit, filters).await?;

    let mut first_day = period.first_day;
    let mut last_day = period.last_day;
    let is_in_period = |day: &Date| *day >= period.first_day.first_of_month();
    if last_day
        .series(step_back)
        .nth(BARS_MAX)
        .as_ref()
        .is_some_and(is_in_period)
    {
        let months = totals.iter().filter_map(|total| {
            let month = total["month"].as_str()?;
            format!("{month}-01").parse::<Date>().ok()
        });
        last_day = months.clone().max().unwrap_or(last_day);
        first_day = months.min().unwrap_or(last_day);
    }

    let first_label = first_day.strftime(label_format).to_string();
    let mut rows = Vec::new();
    for day in last_day.series(step_back) {
        let label = day.strftime(label_format).to_string();
        if label < first_label {
            break;
        }
        let total = totals.iter().find(|total| total[unit] == label);
        let hours = |column| {
            total
                .and_then(|total| total[column].as_f64())
                .unwrap_or(0.0)
        };
        rows.push(json!({
            "label": label,
            "cpu_hours": hours("cpu_hours"),
            "gpu_hours": hours("gpu_hours"),
        }));
    }
    rows.reverse();
    Ok(json!({ "rows": rows, "by": unit, "first": period.first_day, "last": period.last_day }))
}

/// Returns the format of a download: the one that the query names in `spreadsheet`, or else the one
/// for the page's language.
pub(super) fn csv_format(context: &Context) -> Result<CsvFormat, Problem> {
    let Some(name) = context.query_param("spreadsheet") else {
        return Ok(context.language.parse().unwrap_or(CsvFormat::DecimalPoint));
    };
    name.parse().map_err(refused)
}
