//! Sends the browser of an app's owner to the app's own origin, with a link that works once.

use axum::response::{IntoResponse, Redirect};
use turno_model::app::{AppLinkRequest, AppState};
use turno_model::ids::Digest;
use turno_model::routes::{self, percent_encode};

use super::{LIST_PATH, parse_id};
use crate::web::context::Context;
use crate::web::reply::{PageResult, Reply, redirect};

/// Redirects to the app, or to its card if it cannot be opened now.
pub async fn open(context: Context) -> PageResult {
    let api = &context.api;
    let id = parse_id(context.path_param("id"))?;
    let path = context.query_param("path");
    let (catalog, app) = tokio::try_join!(
        api.call(routes::app_catalog()),
        api.call(routes::get_app(id)),
    )?;

    // Another page must not get a link by loading this address as a frame or a resource.
    let is_navigation = matches!(context.header("sec-fetch-dest"), None | Some("document"));
    if app.state != AppState::Ready || !catalog.has_origin || !is_navigation {
        return match path {
            Some(path) => redirect(&format!("{LIST_PATH}/{id}?path={}", percent_encode(path))),
            None => redirect(&format!("{LIST_PATH}/{id}")),
        };
    }

    let request = AppLinkRequest {
        path: path.map(str::to_owned),
        session: Some(Digest::of(context.browser_secret.as_bytes())),
    };
    let link = api.send(routes::create_app_link(id), &request).await?;
    Ok(Reply::Raw(Redirect::to(&link.url).into_response()))
}

/// Returns where a form leads that was on the way to `target`.
///
/// Chromium applies `form-action` to every redirect after a form, so a form cannot lead to an app's
/// origin. It leads to the app's card instead, which then opens the app by itself.
pub fn path_after_form(target: &str) -> String {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    match path.strip_suffix("/open") {
        Some(card) if card.starts_with(LIST_PATH) => format!("{card}?open=true&{query}"),
        _ => target.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_to_an_app_by_way_of_its_card() {
        for (target, expected) in [
            ("/apps/7/open?path=%2Flab", "/apps/7?open=true&path=%2Flab"),
            ("/apps/7?path=/open", "/apps/7?path=/open"),
            ("/people/open", "/people/open"),
            ("", ""),
        ] {
            assert_eq!(path_after_form(target), expected);
        }
    }
}
