//! The page on which a newcomer, or a user who is not registered, requests access.
//!
//! A newcomer has no account and cannot call the API, so their forms go to the backend.

use jiff::Timestamp;
use serde_json::json;
use turno_model::people::Person;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{self, ME};
use turno_model::sign_in::Credential;

use crate::services::users::standing;
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

const REQUEST_FIELDS: [&str; 6] = [
    "name",
    "full_name",
    "email",
    "profile",
    "purpose",
    "sponsor",
];

/// Shows the state of the request, or the form to make one.
pub async fn show(context: Context) -> PageResult {
    let backend = context.backend();
    let snapshot = backend.policy();
    let credential = context.session.as_ref().map(|session| &session.credential);
    let (person, messages) = match (&context.user, context.newcomer()) {
        (Some(user), _) => (
            snapshot.person(user).map(Person::without_unverified_data),
            Vec::new(),
        ),
        (None, Some(credential)) => (
            snapshot.request_of(credential.label()).cloned(),
            backend.newcomers_messages(credential).await?,
        ),
        (None, None) => (None, Vec::new()),
    };
    let identity = match credential {
        Some(Credential::Provider(identity)) => Some(identity),
        _ => None,
    };
    let signed_in_as = identity
        .and_then(|identity| {
            identity
                .address
                .as_deref()
                .or(identity.full_name.as_deref())
        })
        .or(credential.map(Credential::label));

    let mut person_values = json!(person);
    if let Some(person) = &person {
        let now = Timestamp::now();
        person_values["standing"] = standing(person, now).into();
        person_values["lacks"] = json!(snapshot.lacking(Some(person), now));
    }
    let values = json!({
        "person": person_values,
        "messages": messages,
        "signed_in_as": signed_in_as,
        "identity": identity,
        "registered_address": registered_address(&context),
        "by_mail": backend.config().portal.sign_in_by_mail,
        "profiles": snapshot.policy.profiles,
        "default_profile": snapshot.policy.default_profile,
    });
    page("access", values)
}

/// Returns the address that a newcomer's provider has verified, if a registered person has it.
fn registered_address(context: &Context) -> Option<&str> {
    let Credential::Provider(identity) = context.newcomer()? else {
        return None;
    };
    let address = identity.address.as_deref()?;
    context.backend().policy().owner_of(address)?;
    Some(address)
}

/// Makes, changes or withdraws the request, or handles a newcomer's other forms.
pub async fn update(context: Context, form: Form) -> PageResult {
    let backend = context.backend();
    if context.newcomer().is_some() {
        context.count_sign_in_attempt()?;
    }
    let notice = match (form.action(), context.newcomer()) {
        ("withdraw", Some(credential)) => {
            backend.withdraw_as_newcomer(credential).await?;
            Notice::done("done-withdrawn")
        }
        ("withdraw", None) => {
            context
                .api
                .call_json(routes::withdraw_access_request(ME))
                .await?;
            Notice::done("done-withdrawn")
        }
        ("reply", Some(credential)) => {
            backend
                .reply_as_newcomer(credential, form.raw("text"))
                .await?;
            Notice::done("done-sent")
        }
        ("reply", None) => return Err(approved_meanwhile()),
        ("link", _) => {
            let address = registered_address(&context).ok_or_else(unknown_action)?;
            backend.mail_link(address, &context.language).await?;
            Notice::done("done-link-mailed")
        }
        _ => {
            request(&context, &form).await?;
            Notice::done("done-requested")
        }
    };
    notice.show_at("/access")
}

fn approved_meanwhile() -> Problem {
    ProblemKind::Conflict
        .with_detail("your request was approved meanwhile, so this was not sent; open a ticket")
}

async fn request(context: &Context, form: &Form) -> Result<(), Problem> {
    let mut request = form.object(&REQUEST_FIELDS);
    request["language"] = context.language.clone().into();

    let Some(credential) = context.newcomer() else {
        context
            .api
            .send_json(routes::request_access(), request)
            .await?;
        return Ok(());
    };
    let request = serde_json::from_value(request)
        .map_err(|cause| ProblemKind::Malformed.with_detail(cause))?;
    context
        .backend()
        .request_as_newcomer(credential, request)
        .await
}
