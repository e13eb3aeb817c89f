//! Keeps other web pages from using an app.
//!
//! All apps are on one site, so `SameSite` does not keep a notebook's script from sending another
//! app's cookie along. The proxy refuses such requests itself, whatever the app would do.

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, header};
use turno_model::problem::{Problem, ProblemKind};

/// Returns whether a browser is loading a page into a tab, and not into a frame.
pub fn is_navigation<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    if request.method() != Method::GET {
        return false;
    }
    // Browsers send this header only over TLS and to localhost.
    match headers.get("sec-fetch-dest") {
        Some(destination) => destination == "document",
        None => headers
            .get(header::ACCEPT)
            .is_some_and(|types| types.as_bytes().starts_with(b"text/html")),
    }
}

/// Refuses a request that a page of another origin has made, unless it follows a link.
pub fn check<B>(request: &Request<B>, own_origin: &str) -> Result<(), Problem> {
    let headers = request.headers();
    let is_allowed = match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) if site == "same-origin" => true,
        (_, Some(origin)) => origin == own_origin,
        (Some(site), None) => site == "none" || is_navigation(request),
        (None, None) => true,
    };
    if is_allowed {
        return Ok(());
    }
    Err(ProblemKind::Forbidden.with_detail("another web page may not use this app"))
}

/// Adds the headers that keep other pages from framing, embedding or scripting a response.
pub fn protect(headers: &mut HeaderMap) {
    // Browsers enforce this policy beside any that the app has.
    headers.append(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static("frame-ancestors 'self'"),
    );
    for (name, value) in [
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("origin-agent-cluster", "?1"),
    ] {
        headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "https://job-1.apps.example";
    const OTHER: &str = "https://job-2.apps.example";

    fn is_allowed(method: &str, headers: &[(&str, &str)]) -> bool {
        let mut request = Request::builder().method(method);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        check(&request.body(()).unwrap(), OWN).is_ok()
    }

    #[test]
    fn another_page_can_only_link_to_an_app() {
        let from_sibling = ("sec-fetch-site", "same-site");
        let into_tab = ("sec-fetch-dest", "document");
        assert!(is_allowed("GET", &[from_sibling, into_tab]));
        assert!(!is_allowed("POST", &[from_sibling, into_tab]));
        for destination in ["iframe", "script", "image", "empty"] {
            let into = ("sec-fetch-dest", destination);
            assert!(!is_allowed("GET", &[from_sibling, into]), "{destination}");
        }
        // A WebSocket has only this header.
        assert!(!is_allowed("GET", &[("origin", OTHER)]));
        assert!(!is_allowed("POST", &[("origin", "null")]));
    }

    #[test]
    fn the_app_itself_and_programs_are_let_through() {
        assert!(is_allowed("GET", &[("origin", OWN)]));
        assert!(is_allowed("POST", &[]));
        let from_itself = ("sec-fetch-site", "same-origin");
        assert!(is_allowed("POST", &[from_itself, ("origin", "null")]));
    }
}
