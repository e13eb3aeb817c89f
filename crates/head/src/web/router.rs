//! The table of the portal's paths, and the fallback to the API.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::Response;
use turno_model::routes;

use super::auth::{device, oidc, sign_in};
use super::handler::Access::{Public, Session, User};
use super::handler::{get, get_post, post};
use super::pages::{
    access, account, accounts, announcements, api_docs, apps, audit, canned, cases, classes,
    downloads, import, jobs, mail, nodes, people, policy, reports, rules, submit, tickets, usage,
};
use super::{Portal, api_client, handler, preferences, render};

type Routes = Router<Arc<Portal>>;

/// Builds the router.
///
/// It serves the pages both with and without the base path, because a proxy may keep or strip it.
pub fn build(portal: Arc<Portal>) -> Router {
    let pages = public_routes()
        .merge(job_routes())
        .merge(account_routes())
        .merge(desk_routes())
        .merge(staff_routes())
        .fallback(fallback)
        .with_state(portal.clone());
    if portal.base_path.is_empty() {
        return pages;
    }
    Router::new()
        .nest_service(&portal.base_path, pages.clone())
        .fallback_service(pages)
}

fn public_routes() -> Routes {
    Router::new()
        .route("/assets/{name}", axum::routing::get(render::serve_asset))
        .route("/docs", get(Public, api_docs::show))
        .route(preferences::PATH, post(Public, preferences::go_back))
        .route(
            "/sign-in",
            get_post(Public, sign_in::show, sign_in::mail_link),
        )
        .route(
            "/sign-in/{secret}",
            get_post(Public, sign_in::show_link, sign_in::redeem_link),
        )
        .route("/sign-out", post(Public, sign_in::sign_out))
        .route("/oidc/start", get(Public, oidc::start))
        .route(oidc::CALLBACK_PATH, get(Public, oidc::finish))
}

fn job_routes() -> Routes {
    Router::new()
        .route("/", get(User, jobs::overview))
        .route("/jobs", get(User, jobs::list))
        .route("/jobs/{id}", get_post(User, jobs::show, jobs::update))
        .route("/jobs/{id}/output", get(User, downloads::job_output))
        .route("/jobs/{id}/script", get(User, downloads::job_script))
        .route("/jobs/{id}/file", get(User, downloads::job_file))
        .route("/jobs/{id}/archive", get(User, downloads::job_archive))
        .route("/submit", get_post(User, submit::show, submit::submit))
        .route("/apps", get_post(User, apps::list, apps::start))
        .route("/apps/{id}", get_post(User, apps::show, apps::update))
        .route("/apps/{id}/open", get(User, apps::open))
}

fn account_routes() -> Routes {
    Router::new()
        .route("/access", get_post(Session, access::show, access::update))
        .route("/device", get_post(User, device::show, device::answer))
        .route("/usage", get_post(User, usage::show, usage::update_disk))
        .route(
            "/announcements",
            get_post(User, announcements::list, announcements::update),
        )
        .route("/classes", get_post(User, classes::list, classes::add))
        .route(
            "/classes/{name}",
            get_post(User, classes::show, classes::update),
        )
        .route("/rules", get_post(User, rules::show, rules::accept))
        .route("/account", get_post(User, account::show, account::update))
}

fn desk_routes() -> Routes {
    Router::new()
        .route("/tickets", get(User, tickets::list_own))
        .route(
            "/tickets/new",
            get_post(User, tickets::show_new, tickets::open),
        )
        .route(
            "/tickets/{id}",
            get_post(User, tickets::show, tickets::update),
        )
        .route(
            "/tickets/{id}/attachments/{attachment}",
            get(User, downloads::ticket_attachment),
        )
        .route("/inbox", get(User, tickets::inbox))
        .route("/canned", get_post(User, canned::list, canned::update))
        .route("/mail", get_post(User, mail::show, mail::update))
        .route("/desk/aside/{id}", get(User, downloads::unmatched_mail))
}

fn staff_routes() -> Routes {
    Router::new()
        .route("/people", get_post(User, people::list, people::add))
        .route(
            "/people/{name}",
            get_post(User, people::show, people::update),
        )
        .route("/import", get_post(User, import::show, import::submit))
        .route(
            "/accounts",
            get_post(User, accounts::list, accounts::update),
        )
        .route("/policy", get_post(User, policy::show, policy::reload))
        .route("/nodes", get_post(User, nodes::show, nodes::update))
        .route("/cases", get_post(User, cases::list, cases::close))
        .route("/cases/{id}", get_post(User, cases::show, cases::close))
        .route("/audit", get_post(User, audit::list, audit::verify))
        .route("/audit/export", get(User, audit::export))
        .route("/audit/summary", get(User, audit::summary))
        .route("/reports", get(User, reports::show))
        .route("/reports/export", get(User, reports::export))
}

/// Passes a request that matches no page to the API, unless a browser was looking for a page.
async fn fallback(State(portal): State<Arc<Portal>>, request: Request) -> Response {
    const MONITORING_PATHS: [&str; 3] = [
        routes::metrics::PATH,
        routes::liveness::PATH,
        routes::readiness::PATH,
    ];

    let path = request.uri().path();
    let is_api_path = path.starts_with("/api/") || MONITORING_PATHS.contains(&path);
    let accepts_html = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|types| types.contains("text/html"));
    if accepts_html && !is_api_path {
        handler::not_found(portal, request).await
    } else {
        api_client::dispatch(&portal.api, request).await
    }
}
