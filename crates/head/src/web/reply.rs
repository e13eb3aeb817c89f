//! What a handler returns, and the HTTP response that is made of it, with its security headers.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};
use turno_model::problem::Problem;

use super::context::Context;
use super::notice::Notice;
use crate::api::download_headers;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The result of a handler. A problem is shown as a page too.
pub type PageResult = Result<Reply, Problem>;

/// What a handler wants to be sent to the browser.
pub enum Reply {
    Page {
        /// The name of a file in `templates/`, without its extension.
        template: &'static str,
        values: Value,
    },
    Redirect {
        /// A path of the portal, without the base path.
        path: String,
        notice: Option<Notice>,
    },
    Raw(Response),
}

/// The fields of a form that has done nothing, for filling it in again.
#[derive(Default)]
pub struct Refill {
    /// Why the form was refused, if it was.
    pub problem: Option<Problem>,
    pub fields: Value,
}

impl From<Problem> for Refill {
    fn from(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            fields: Value::Null,
        }
    }
}

/// Replies with a template and its values.
pub fn page(template: &'static str, values: Value) -> PageResult {
    Ok(Reply::Page { template, values })
}

/// Redirects to a path of the portal.
///
/// A path that a browser could take for another site, or that is too long, is replaced with the
/// front page.
pub fn redirect(path: &str) -> PageResult {
    const PATH_BYTES_MAX: usize = 8192;
    let is_local = path.starts_with('/')
        && path.len() <= PATH_BYTES_MAX
        && !path[1..].starts_with(['/', '\\'])
        && path.bytes().all(|byte| byte.is_ascii_graphic());
    let path = if is_local { path } else { "/" };
    Ok(Reply::Redirect {
        path: path.to_owned(),
        notice: None,
    })
}

/// Replies with a file for the browser to save.
pub fn download(file_name: &str, content: impl IntoResponse) -> PageResult {
    let headers = download_headers("application/octet-stream", file_name.as_bytes());
    Ok(Reply::Raw((headers, content).into_response()))
}

/// Makes the response to a request. A page also shows `refill`.
pub fn respond(context: &Context, result: PageResult, refill: Refill) -> Response {
    let mut response = match result {
        Ok(Reply::Page { template, values }) => page_response(context, template, values, refill),
        Ok(Reply::Redirect { path, notice }) => redirect_response(context, &path, notice),
        Ok(Reply::Raw(response)) => response,
        Err(problem) => {
            let problem = Some(problem);
            page_response(
                context,
                "problem",
                Value::Null,
                Refill { problem, ..refill },
            )
        }
    };

    let headers = response.headers_mut();
    for (name, default) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(default));
    }
    for cookie in context.take_new_cookies() {
        headers.append(header::SET_COOKIE, cookie);
    }
    response
}

fn page_response(context: &Context, template: &str, values: Value, refill: Refill) -> Response {
    let portal = &context.portal;
    let mut status = StatusCode::OK;
    if let Some(problem) = &refill.problem {
        status = StatusCode::from_u16(problem.status).unwrap_or(status);
    }
    let mut messages = json!({ "problem": refill.problem, "refill": refill.fields });
    if !context.is_from_script()
        && messages["refill"].is_null()
        && let Some(notice) = portal.notices.take(&context.browser_secret)
    {
        messages["notice"] = json!(notice);
        messages["refill"] = notice.kept_fields;
    }

    match portal
        .renderer
        .render(context, template, [values, messages])
    {
        Ok(html) => (status, Html(html)).into_response(),
        Err(error) => {
            let error = anyhow::Error::new(error);
            tracing::error!(
                template,
                "a page of the portal cannot be rendered: {error:#}"
            );
            let text = "This page cannot be made. The head's log has the cause.";
            (StatusCode::INTERNAL_SERVER_ERROR, text).into_response()
        }
    }
}

fn redirect_response(context: &Context, path: &str, notice: Option<Notice>) -> Response {
    let portal = &context.portal;
    if let Some(notice) = notice {
        portal.notices.put(&context.browser_secret, notice);
    }
    // A browser hides redirects from scripts, so the script reads `Location` and goes there itself.
    let status = if context.is_from_script() {
        StatusCode::NO_CONTENT
    } else {
        StatusCode::SEE_OTHER
    };
    let location = format!("{}{path}", portal.base_path);
    (status, [(header::LOCATION, location)]).into_response()
}
