//! The sign-in page, signing in by a link, and signing out.

use serde_json::json;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::sign_in::Credential;

use super::session;
use crate::web::context::Context;
use crate::web::cookies::Cookie;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page, redirect};

/// Shows the ways to sign in that this cluster offers.
pub async fn show(context: Context) -> PageResult {
    let config = &context.backend().config().portal;
    let values = json!({
        "by_mail": config.sign_in_by_mail,
        "newcomer_domains": config.newcomer_domains,
        "provider": config.oidc.as_ref().map(|oidc| &oidc.name),
    });
    page("sign-in", values)
}

/// Mails a sign-in link to the address in the form.
pub async fn mail_link(context: Context, form: Form) -> PageResult {
    context.count_sign_in_attempt()?;
    let address = form.text("address");
    context
        .backend()
        .mail_link(address, &context.language)
        .await?;
    Notice::done("done-link-mailed").show_at("/sign-in")
}

/// Shows whom a link signs in, with the button that uses it up.
pub async fn show_link(context: Context) -> PageResult {
    let result = context
        .backend()
        .link_holder(context.path_param("secret"))
        .await;
    let holder = count_invalid_link(&context, result)?;
    page("link", json!({ "holder": holder }))
}

/// Uses up a link, and signs the browser in.
pub async fn redeem_link(context: Context, _: Form) -> PageResult {
    let link_secret = context.path_param("secret");
    let browser = session::describe_browser(&context);
    let result = context.backend().redeem_link(link_secret, browser).await;
    let session_secret = count_invalid_link(&context, result)?;
    link_waiting_identity(&context, &session_secret).await?;
    session::start(&context, &session_secret).await
}

/// Links the identity with which a newcomer is signed in to the account that their link has opened,
/// if the provider has verified one of that account's addresses. The browser has then proved both.
async fn link_waiting_identity(context: &Context, session_secret: &str) -> Result<(), Problem> {
    let backend = context.backend();
    let Some(Credential::Provider(identity)) = context.newcomer() else {
        return Ok(());
    };
    let (Some(address), Some(session)) =
        (&identity.address, backend.session(session_secret).await?)
    else {
        return Ok(());
    };
    let owner = backend.user_of(&Credential::Mail(address.clone()));
    if let Some(user) = owner
        && backend.user_of(&session.credential).as_ref() == Some(&user)
    {
        // The link is used up, so the user must be signed in even if this fails.
        let notice = match backend.link_identity(user.name, identity.id.clone()).await {
            Ok(()) => Notice::done("done-linked"),
            Err(problem) => Notice::done("done-not-linked")
                .partial(true)
                .with_warnings(vec![problem.detail]),
        };
        context.portal.notices.put(session_secret, notice);
    }
    Ok(())
}

pub async fn sign_out(context: Context, _: Form) -> PageResult {
    session::end(&context).await?;
    context.remove_cookie(Cookie::Secret);
    context.remove_cookie(Cookie::Language);
    redirect("/sign-in")
}

/// Counts an attempt against the rate limit if `result` says that the link does not exist.
///
/// Valid links are not limited, so that someone who guesses from the same address locks nobody out.
fn count_invalid_link<T>(context: &Context, result: Result<T, Problem>) -> Result<T, Problem> {
    if let Err(problem) = &result
        && problem.is(ProblemKind::NotFound)
    {
        context.count_sign_in_attempt()?;
    }
    result
}
