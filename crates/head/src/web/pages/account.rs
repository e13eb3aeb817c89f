//! A user's settings: notifications, publications, tokens and sessions.

use serde_json::json;
use turno_model::problem::ProblemKind;
use turno_model::routes::{self, ME};

use super::publications;
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

const DAY_S: u64 = 24 * 3600;

pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let (person, rules) = tokio::try_join!(
        api.call_json(routes::get_user(ME)),
        api.call_json(routes::get_rules().query("language", &context.language)),
    )?;
    // Someone who is suspended can read only their record.
    let (tokens, sign_ins) = match tokio::try_join!(
        api.call_json(routes::list_tokens()),
        api.call_json(routes::list_sign_ins()),
    ) {
        Err(problem) if problem.is(ProblemKind::AgainstPolicy) => Default::default(),
        lists => lists?,
    };
    let config = context.backend().config();
    let oidc = config.portal.oidc.as_ref();
    let values = json!({
        "person": person,
        "tokens": tokens,
        "sign_ins": sign_ins,
        "own_sign_in": context.session.as_ref().map(|session| &session.id),
        "acknowledgement": rules["acknowledgement"],
        "provider": oidc.map(|oidc| &oidc.name),
    });
    page("account", values)
}

/// Handles each of the forms on the settings page.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    match form.action() {
        "confirm-address" => {
            api.send_json(routes::confirm_address(ME), form.object(&["address"]))
                .await?
        }
        "mail" => {
            let change = json!({ "mail_on": form.values("mail_on") });
            api.send_json(routes::change_user(ME), change).await?
        }
        "publication" => return publications::update(&context, &form, ME).await,
        "token" => return create_token(&context, &form).await,
        _ => return revoke(&context, &form).await,
    };
    Notice::done("done-saved").show_at(&context.path)
}

async fn create_token(context: &Context, form: &Form) -> PageResult {
    let days = form.number::<u16>("days")?;
    let request = json!({
        "name": form.text("name"),
        "lifetime_s": days.map(|days| u64::from(days) * DAY_S),
    });
    let created = context
        .api
        .send_json(routes::create_token(), request)
        .await?;
    let secret = created["token"].as_str().map(str::to_owned);
    Notice::done("done-token")
        .with_secret(secret)
        .show_at(&context.path)
}

/// Revokes the token, or ends the session, that the form names.
pub async fn revoke(context: &Context, form: &Form) -> PageResult {
    let request = match (form.optional("token"), form.optional("sign-in")) {
        (Some(id), _) => routes::revoke_token(id),
        (None, Some(id)) => routes::end_sign_in(id),
        (None, None) => return Err(unknown_action()),
    };
    context.api.call_json(request).await?;
    Notice::done("done-revoked").show_at(&context.path)
}
