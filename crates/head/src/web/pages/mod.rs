//! The handlers of the portal's pages and of their forms, one module for each subject.
//!
//! A page's handler calls the API and passes the responses to a template. A form's handler turns
//! the fields into a request to the API, and redirects to a page that says what was done.

pub mod access;
pub mod account;
pub mod accounts;
pub mod announcements;
pub mod api_docs;
pub mod apps;
pub mod audit;
pub mod canned;
pub mod cases;
pub mod classes;
pub mod downloads;
pub mod import;
pub mod jobs;
pub mod mail;
pub mod nodes;
pub mod people;
pub mod policy;
mod publications;
pub mod reports;
pub mod rules;
pub mod submit;
pub mod tickets;
pub mod usage;

use std::time::Duration;

use serde_json::{Value, json};
use turno_model::problem::Problem;
use turno_model::routes::{ApiRequest, NoBody};

use super::context::Context;

/// How long a page waits for a section that may be slow.
const SECTION_WAIT_MAX: Duration = Duration::from_millis(700);
/// How long the page's script waits for such a section, when it loads the page again.
const SCRIPT_SECTION_WAIT_MAX: Duration = Duration::from_secs(10);

/// Calls the API for a section that may be slow or may fail while the rest of its page is shown.
///
/// The result is an object with `value`, `error` or `is_late`, or `null` unless `is_shown`.
async fn fetch_section<R>(
    context: &Context,
    is_shown: bool,
    request: ApiRequest<NoBody, R>,
) -> Value {
    if !is_shown {
        return Value::Null;
    }
    let wait_max = if context.is_from_script() {
        SCRIPT_SECTION_WAIT_MAX
    } else {
        SECTION_WAIT_MAX
    };
    match tokio::time::timeout(wait_max, context.api.call_json(request)).await {
        Ok(Ok(value)) => json!({ "value": value }),
        Ok(Err(problem)) => json!({ "error": problem }),
        Err(_) => json!({ "is_late": true }),
    }
}

/// Splits a result into its value and its problem, for a page that shows the problem in place.
///
/// A list does this so that its filters can still be corrected when one of them is invalid.
fn split_result<T>(result: Result<T, Problem>) -> (Option<T>, Option<Problem>) {
    match result {
        Ok(value) => (Some(value), None),
        Err(problem) => (None, Some(problem)),
    }
}
