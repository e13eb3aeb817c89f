//! Chooses and changes the language and the theme.
//!
//! The buttons for them belong to a page's main form if it has one, so that a browser without the
//! script keeps what was typed. Otherwise they post to [`PATH`].

use serde_json::json;
use turno_model::problem::Problem;
use turno_model::routes::{self, ME};
use turno_policy::PolicySnapshot;

use super::context::{Context, RequestContext};
use super::cookies::Cookie;
use super::form::Form;
use super::reply::{PageResult, redirect};

pub const PATH: &str = "/preferences";
const COOKIE_LIFETIME_S: u64 = 365 * 24 * 3600;

/// Returns the first known language of the person's record, the cookie, the browser and the policy.
pub fn choose_language(context: &RequestContext, snapshot: &PolicySnapshot) -> String {
    let person = match (&context.user, context.newcomer()) {
        (Some(user), _) => snapshot.person(user),
        (None, Some(credential)) => snapshot.request_of(credential.label()),
        (None, None) => None,
    };
    let from_cookie = context.cookie(Cookie::Language);

    let mut preferences = Vec::new();
    preferences.extend(person.and_then(|person| person.language.as_deref()));
    preferences.extend(from_cookie.as_deref());
    for entry in context
        .header("accept-language")
        .unwrap_or_default()
        .split(',')
    {
        preferences.extend(entry.trim().split(';').next());
    }
    preferences.push(&snapshot.policy.language);

    let translator = context.portal.renderer.catalog.translator(preferences);
    translator.language.to_owned()
}

/// Returns whether a form was sent with one of the buttons for the language or the theme.
pub fn are_in(form: &Form) -> bool {
    form.has("theme") || form.has("language")
}

/// Stores the theme or the language that a form has, and uses it for the response. Any other form
/// stores the browser's language, if the user has set none.
pub async fn apply(context: &mut RequestContext, form: &Form) -> Result<(), Problem> {
    if let theme @ ("auto" | "light" | "dark") = form.text("theme") {
        context.set_cookie(Cookie::Theme, theme, COOKIE_LIFETIME_S);
        context.theme = Some(theme.to_owned());
    }

    let language = form.text("language");
    let catalog = &context.portal.renderer.catalog;
    if catalog.languages().any(|known| known == language) {
        store_language(context, language).await?;
        language.clone_into(&mut context.language);
    } else if has_unstored_language(context) {
        _ = store_language(context, &context.language).await;
    }
    Ok(())
}

/// Returns whether a user who has set no language reads the portal in another one than their mail
/// would have.
fn has_unstored_language(context: &RequestContext) -> bool {
    let snapshot = context.backend().policy();
    let person = context.user.as_ref().and_then(|user| snapshot.person(user));
    person.is_some_and(|person| person.language.is_none())
        && !snapshot.policy.language.starts_with(&context.language)
}

/// Stores a language in the person's record, which mail follows too. Only someone who has no
/// account gets the cookie, so a user's choice never reaches the browser's next user.
async fn store_language(context: &RequestContext, language: &str) -> Result<(), Problem> {
    if context.user.is_some() {
        let change = json!({ "language": language });
        context
            .api
            .send_json(routes::change_user(ME), change)
            .await?;
        return Ok(());
    }

    context.set_cookie(Cookie::Language, language, COOKIE_LIFETIME_S);
    if let Some(credential) = context.newcomer() {
        let backend = context.backend();
        backend
            .set_newcomers_language(credential, language.to_owned())
            .await?;
    }
    Ok(())
}

/// Returns to the page that the buttons were on. [`apply`] has done their work.
pub async fn go_back(_: Context, form: Form) -> PageResult {
    redirect(form.text("back"))
}
