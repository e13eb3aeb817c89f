//! Serves each app at its own host name, on the portal's listener. A request for such a name never
//! reaches the portal or the API, and no other request reaches an app.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use turno_model::config::AppOrigins;
use turno_model::ids::JobId;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::percent_encode;

use super::{cross_origin, error_page, exchange};
use crate::Head;
use crate::services::apps::{Apps, LINK_PATH};

/// How often the pass of an open WebSocket is checked again.
const RECHECK_PERIOD: Duration = Duration::from_secs(5);

/// Returns a router that serves the apps' host names, and leaves all others to `portal`.
pub fn in_front_of(portal: Router, head: &Head) -> Router {
    let apps = head.services.apps.clone();
    Router::new()
        .fallback_service(portal)
        .layer(middleware::from_fn_with_state(apps, dispatch))
}

async fn dispatch(State(apps): State<Arc<Apps>>, request: Request, portal: Next) -> Response {
    let config = apps.config();
    let host = request.headers().get(header::HOST);
    if let Some(origins) = &config.apps.origins
        && let Some(Ok(host)) = host.map(|host| Authority::try_from(host.as_bytes()))
        && let Some(job) = origins.job_at(host.host())
    {
        let served = serve(&apps, origins, job, request).await;
        return served.unwrap_or_else(error_page);
    }
    portal.run(request).await
}

async fn serve(
    apps: &Arc<Apps>,
    origins: &AppOrigins,
    job: JobId,
    mut request: Request,
) -> Result<Response, Problem> {
    let origin = origins.of(job);
    let passes = take_passes(request.headers_mut(), cookie_name(origins));
    let admitted = apps.admit(job, &passes).await;

    if let Some(ticket) = request.uri().path().strip_prefix(LINK_PATH) {
        return match apps.redeem(job, ticket) {
            Ok((pass, path)) => {
                let cookie = [(header::SET_COOKIE, pass_cookie(origins, pass))];
                Ok((cookie, redirect(&format!("{origin}{path}"))).into_response())
            }
            // The same browser has followed the link before.
            Err(_) if admitted.is_ok() => Ok(redirect(&origin)),
            Err(problem) => Err(problem),
        };
    }
    let target = match admitted {
        Ok(target) => target,
        // The portal signs the owner in and sends them back, or shows what has become of the app.
        Err(problem) if cross_origin::is_navigation(&request) && !is_outage(&problem) => {
            let path = request.uri().path_and_query();
            let path = percent_encode(path.map_or("/", |path| path.as_str()));
            let portal = apps.portal_url();
            return Ok(redirect(&format!("{portal}/apps/{job}/open?path={path}")));
        }
        Err(problem) => return Err(problem),
    };
    let revoked = until_revoked(apps.clone(), job, passes);
    exchange::proxy(&apps.pool, target, &origin, request, revoked).await
}

fn is_outage(problem: &Problem) -> bool {
    problem.is(ProblemKind::Unavailable)
}

/// Waits until the passes no longer let their browser in, as after it has signed out of the portal.
async fn until_revoked(apps: Arc<Apps>, job: JobId, passes: Vec<String>) {
    loop {
        tokio::time::sleep(RECHECK_PERIOD).await;
        let admitted = apps.admit(job, &passes).await;
        if admitted.is_err_and(|problem| !is_outage(&problem)) {
            return;
        }
    }
}

fn redirect(url: &str) -> Response {
    ([(header::CACHE_CONTROL, "no-store")], Redirect::to(url)).into_response()
}

fn cookie_name(origins: &AppOrigins) -> &'static str {
    // With this prefix, a browser lets no other host set the cookie.
    if origins.is_https {
        "__Host-turno-app"
    } else {
        "turno-app"
    }
}

fn pass_cookie(origins: &AppOrigins, pass: String) -> String {
    let cookie = Cookie::build((cookie_name(origins), pass))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(origins.is_https);
    cookie.to_string()
}

/// Removes the cookies with this name from a request, and returns their values. The app gets the
/// other cookies byte for byte.
fn take_passes(headers: &mut HeaderMap, name: &str) -> Vec<String> {
    let prefix = format!("{name}=");
    let mut passes = Vec::new();
    let mut others = Vec::new();
    for line in headers.get_all(header::COOKIE) {
        for cookie in line.as_bytes().split(|&byte| byte == b';') {
            let cookie = cookie.trim_ascii();
            match cookie.strip_prefix(prefix.as_bytes()) {
                Some(pass) => passes.push(String::from_utf8_lossy(pass).into_owned()),
                None => others.push(cookie),
            }
        }
    }
    let others = others.join(&b"; "[..]);
    headers.remove(header::COOKIE);
    if let Ok(value) = HeaderValue::from_bytes(&others)
        && !value.is_empty()
    {
        headers.insert(header::COOKIE, value);
    }
    passes
}
