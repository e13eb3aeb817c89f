//! The audit log: its entries, the verification of its hash chain, its export and its summary.

use axum::body::Body;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use turno_model::audit::{AuditEntry, AuditPage};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{self, ApiRequest, NoBody};
use turno_model::text::CsvFormat;

use super::split_result;
use super::usage::csv_format;
use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, download, page, redirect};

/// Shows the state of the log, and one page of the entries that match the query.
pub async fn list(context: Context) -> PageResult {
    let status = context.api.call_json(routes::audit_status()).await?;
    let mut paging = context.query_params(&["after"]);
    paging.extend([("order", "newest"), ("limit", "100")]);
    let (results, error) = split_result(fetch_entries(&context, &paging).await);
    page(
        "audit",
        json!({ "status": status, "results": results, "error": error }),
    )
}

/// Verifies the log's hash chain.
pub async fn verify(context: Context, _: Form) -> PageResult {
    let verification = context.api.call(routes::verify_audit()).await?;
    if !verification.faults.is_empty() {
        let faults = verification.faults.join("; ");
        return Err(ProblemKind::Conflict.with_detail(format!("the chain is broken: {faults}")));
    }
    Notice::done("done-verified").show_at(&context.path)
}

/// The file format of an export.
#[derive(Clone, Copy)]
enum ExportFormat {
    Csv(CsvFormat),
    JsonLines,
}

impl ExportFormat {
    fn file_name(self) -> &'static str {
        match self {
            Self::Csv(_) => "audit.csv",
            Self::JsonLines => "audit.jsonl",
        }
    }

    /// Returns what precedes the first entry.
    fn header(self) -> Vec<u8> {
        match self {
            Self::Csv(format) => format.header(&AuditEntry::csv_header()),
            Self::JsonLines => Vec::new(),
        }
    }

    fn encode(self, entries: Vec<AuditEntry>) -> Vec<u8> {
        match self {
            Self::Csv(format) => {
                let rows: Vec<_> = entries.into_iter().map(AuditEntry::into_csv_row).collect();
                format.rows(&rows)
            }
            Self::JsonLines => entries
                .iter()
                .flat_map(|entry| format!("{}\n", json!(entry)).into_bytes())
                .collect(),
        }
    }
}

/// Downloads the entries that match the query.
///
/// It streams them page by page, so that a long log is never in memory. A failure after the first
/// page breaks the download.
pub async fn export(context: Context) -> PageResult {
    let format = match context.query_param("format") {
        Some("jsonl") => ExportFormat::JsonLines,
        _ => ExportFormat::Csv(csv_format(&context)?),
    };
    let first = fetch_entries(&context, &[]).await?;

    let start = stream::iter([Ok(format.header()), Ok(format.encode(first.entries))]);
    let rest = stream::try_unfold(first.next, move |after| {
        let context = context.clone();
        async move {
            let Some(after) = after else {
                return Ok::<_, Problem>(None);
            };
            let response = fetch_entries(&context, &[("after", &after.to_string())]).await?;
            Ok(Some((format.encode(response.entries), response.next)))
        }
    });
    download(format.file_name(), Body::from_stream(start.chain(rest)))
}

/// Shows the summary of a period, which by default is the current year.
pub async fn summary(context: Context) -> PageResult {
    if context.query.is_empty() {
        let year = context
            .backend()
            .zone()
            .to_datetime(Timestamp::now())
            .year();
        return redirect(&format!("{}?from={year}-01-01", context.path));
    }
    let request = match with_period(&context, routes::audit_report()) {
        Ok(request) => request,
        Err(problem) => return page("summary", json!({ "error": problem })),
    };
    let report = context.api.call_json(request).await?;
    page("summary", json!({ "report": report }))
}

/// Fetches one page of the entries that match the filters in the browser's query.
async fn fetch_entries(context: &Context, paging: &[(&str, &str)]) -> Result<AuditPage, Problem> {
    let request = routes::list_audit_entries()
        .query_pairs(&context.query_params(&["user", "event", "rule", "job"]))
        .query_pairs(paging);
    context.api.call(with_period(context, request)?).await
}

/// Adds the first and last day in the browser's query to a request, as timestamps.
fn with_period<R>(
    context: &Context,
    request: ApiRequest<NoBody, R>,
) -> Result<ApiRequest<NoBody, R>, Problem> {
    let start = context
        .query_param("from")
        .map(|day| context.parse_time(day))
        .transpose()?;
    let end = context
        .query_param("to")
        .map(|day| context.parse_end_of_day(day))
        .transpose()?;
    if end.is_some() && end <= start {
        return Err(ProblemKind::Refused.with_detail("the period must end after it starts"));
    }
    Ok(request
        .optional_query("from", start)
        .optional_query("to", end))
}
