//! Signing in through an OpenID Connect provider, by the authorization code flow with PKCE.
//!
//! [`start`] sends the browser to the provider, and [`finish`] receives it back. The head stores
//! nothing in between: what it needs is derived from one secret in a cookie.

mod claims;
mod error;
mod flow;
mod http;
mod id_token;
mod provider;

use axum::response::{IntoResponse, Redirect};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::Credential;
use turno_model::text;

use self::error::OidcError;
use self::flow::Flow;
use self::provider::Provider;
use super::session;
use crate::web::context::Context;
use crate::web::cookies::Cookie;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, Reply};

/// The path to which the provider redirects the browser.
pub const CALLBACK_PATH: &str = "/oidc/back";
/// How long a user may take at the provider.
const FLOW_LIFETIME_S: u64 = 900;

/// Redirects the browser to the provider.
///
/// If the query has the user's CSRF token as `link`, the identity will be added to their account.
pub async fn start(context: Context) -> PageResult {
    let linking_token = context.query_param("link");
    if let Some(token) = linking_token {
        context.check_csrf_token(token)?;
    }

    let flow = Flow::new(linking_token);
    let url = discover_provider(&context).await?.authorization_url(&flow);
    context.set_cookie(Cookie::OidcFlow, flow.as_cookie(), FLOW_LIFETIME_S);
    Ok(Reply::Raw(Redirect::to(url.as_str()).into_response()))
}

/// Handles the provider's response, and signs the browser in or links the identity.
pub async fn finish(context: Context) -> PageResult {
    let flow = current_flow(&context);
    if let Some(error) = context.query_param("error") {
        // Anyone can make a link with a description, so it is shown only for this browser's flow.
        let mut reason = String::new();
        if flow.is_some() {
            let description = context.query_param("error_description").unwrap_or(error);
            reason = format!(" ({})", text::shorten(description, 200));
        }
        return Err(ProblemKind::Forbidden.with_detail(format!(
            "the provider did not sign you in{reason}; try again, or use a link"
        )));
    }

    let flow = flow.ok_or_else(unknown_flow)?;
    let code = context.query_param("code").ok_or_else(unknown_flow)?;
    context.remove_cookie(Cookie::OidcFlow);
    let provider = discover_provider(&context).await?;
    let identity = provider
        .identity(&flow, code)
        .await
        .map_err(report_failure)?;

    let backend = context.backend();
    if flow.linking_token().is_some() {
        let user = context.user.as_ref().ok_or_else(unknown_flow)?;
        backend
            .link_identity(user.name.clone(), identity.id)
            .await?;
        return Notice::done("done-linked").show_at("/account");
    }
    let browser = session::describe_browser(&context);
    let secret = backend
        .sign_in(Credential::Provider(identity), browser)
        .await?;
    session::start(&context, &secret).await
}

/// Returns the flow in the browser's cookie, if the provider's response belongs to it.
fn current_flow(context: &Context) -> Option<Flow> {
    let flow = Flow::from_cookie(context.cookie(Cookie::OidcFlow)?);
    if context.query_param("state")? != flow.state().secret() {
        return None;
    }
    // An identity is linked only in the session that asked for it.
    if let Some(token) = flow.linking_token()
        && token != context.csrf_token()
    {
        return None;
    }
    Some(flow)
}

/// Fetches the configured provider's metadata. This counts as a sign-in attempt.
async fn discover_provider(context: &Context) -> Result<Provider, Problem> {
    let backend = context.backend();
    let Some(config) = &backend.config().portal.oidc else {
        let detail = "this cluster has no sign-on provider; sign in with a link";
        return Err(ProblemKind::NotFound.with_detail(detail));
    };
    context.count_sign_in_attempt()?;
    let redirect_url = format!("{}{CALLBACK_PATH}", backend.portal_url()?);
    Provider::discover(config, redirect_url)
        .await
        .map_err(report_failure)
}

fn unknown_flow() -> Problem {
    ProblemKind::Forbidden
        .with_detail("this sign-in did not begin in this browser, or took too long; begin again")
}

/// Logs the cause of a failure, and returns the problem that the user sees.
fn report_failure(error: OidcError) -> Problem {
    tracing::warn!(
        "signing in through the provider failed: {}",
        error.for_log()
    );
    ProblemKind::Unavailable.with_detail(
        "signing in through the provider failed; try again, or tell an admin, whose log has \
         the cause",
    )
}
