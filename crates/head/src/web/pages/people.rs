//! The pages on which sponsors and the staff manage users and their requests for access.

use jiff::Timestamp;
use serde_json::{Value, json};
use turno_model::people::{AccessStatus, Person, PersonView};
use turno_model::problem::Problem;
use turno_model::routes::{self, ApiRequest, percent_encode};
use turno_model::text;
use turno_policy::Action;
use turno_sys::accounts;

use super::{account, publications};
use crate::web::context::Context;
use crate::web::form::{Form, check_no_conflict, limits};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

const PAGE_PEOPLE: usize = 100;
/// The fields of a user's record that are edited as plain text.
const TEXT_FIELDS: [&str; 6] = [
    "full_name",
    "email",
    "profile",
    "purpose",
    "sponsor",
    "expires",
];
/// The other fields that can be edited, each of which [`record_change`] reads in its own way.
const OTHER_FIELDS: [&str; 4] = ["accounts", "identities", "roles", "shares"];

/// Lists the waiting requests for access, and one page of the users that match the query.
pub async fn list(context: Context) -> PageResult {
    let everyone = context.api.call(routes::list_users()).await?;
    let waiting: Vec<_> = everyone
        .iter()
        .filter(|view| view.person.is_waiting())
        .collect();

    let after = context.query_param("after").unwrap_or_default();
    let standing = context.query_param("standing");
    let search = context
        .query_param("search")
        .map(text::fold_case_and_accents);
    let mut people: Vec<_> = everyone
        .iter()
        .filter(|view| *view.person.name > *after)
        .filter(|view| standing.is_none_or(|standing| standing == shown_standing(view)))
        .filter(|view| {
            search
                .as_ref()
                .is_none_or(|search| matches_search(&view.person, search))
        })
        .take(PAGE_PEOPLE + 1)
        .collect();
    let mut next = None;
    if people.len() > PAGE_PEOPLE {
        people.truncate(PAGE_PEOPLE);
        next = Some(&people[PAGE_PEOPLE - 1].person.name);
    }

    let values = json!({
        "people": people,
        "next": next,
        "waiting": waiting,
        "profiles": context.backend().policy().policy.profiles,
    });
    page("people", values)
}

/// Returns the standing that a person's badge shows. For a registered person whose jobs are
/// refused, that is what they lack.
fn shown_standing(view: &PersonView) -> String {
    match view.lacks {
        Some(lacks) if view.standing == AccessStatus::Registered.name() => format!("lacks-{lacks}"),
        _ => view.standing.clone(),
    }
}

/// Returns whether a field of the record contains `search`, which is already case-folded.
fn matches_search(person: &Person, search: &str) -> bool {
    [
        &person.full_name,
        &person.email,
        &person.profile,
        &person.sponsor,
    ]
    .into_iter()
    .flatten()
    .chain([&person.name])
    .any(|field| text::fold_case_and_accents(field).contains(search))
}

/// Adds a user.
pub async fn add(context: Context, form: Form) -> PageResult {
    let name = form.text("name");
    let mut person = form.changes(&TEXT_FIELDS);
    person["name"] = name.into();
    context.api.send_json(routes::add_user(), person).await?;
    Notice::done("done-saved").show_at(&format!("/people/{}", percent_encode(name)))
}

/// Shows one user.
pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let name = context.path_param("name");
    let (person, policy, tokens, sign_ins) = tokio::try_join!(
        api.call_json(routes::get_user(name)),
        api.call_json(routes::get_policy()),
        api.call_json(routes::list_tokens()),
        api.call_json(routes::list_sign_ins()),
    )?;
    let unix_account = tokio::task::block_in_place(|| accounts::by_name(name));
    let may_confirm = context.may(Action::ConfirmAddress {
        is_self: false,
        has_roles: false,
    });
    // The edit form sends this back, so that a conflict with another admin can be detected.
    let shown: Value = TEXT_FIELDS
        .into_iter()
        .chain(OTHER_FIELDS)
        .map(|field| (field, person[field].clone()))
        .collect();

    let values = json!({
        "person": person,
        "profiles": policy["profiles"],
        "rules": policy["rules"],
        "tokens": tokens,
        "sign_ins": sign_ins,
        "has_account": unix_account.is_some(),
        "may_confirm": may_confirm,
        "shown": shown.to_string(),
    });
    page("person", values)
}

/// Handles each of the forms on a user's page.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let name = context.path_param("name");
    let until = form.end_of_day(&context, "until")?;
    if context.may(Action::ManagePeople)
        && let Some(question) = question(&context, &form, name)
        && let Some(page) = form.ask(&question)
    {
        return page;
    }

    match form.action() {
        "confirm" => {
            api.call_json(as_shown(routes::confirm_access(name), &form))
                .await?
        }
        "approve" => {
            let request = as_shown(routes::approve_access(name), &form);
            api.send_json(request, approval(&form)?).await?
        }
        "decline" => {
            let request = as_shown(routes::decline_access(name), &form);
            api.send_json(request, json!({ "reason": form.text("reason") }))
                .await?
        }
        "edit" => edit(&context, &form, name).await?,
        "confirm-address" => {
            api.send_json(routes::confirm_address(name), form.object(&["address"]))
                .await?
        }
        "sanction" => {
            let request = as_shown(routes::add_sanction(name), &form);
            api.send_json(request, sanction(&form, until)).await?
        }
        "grant" => {
            let request = as_shown(routes::grant_exception(name), &form);
            api.send_json(request, exception(&form, until)?).await?
        }
        "end-exception" => {
            let request = routes::end_exception(name, form.text("rule"))
                .optional_query("only", form.optional("only"));
            api.call_json(as_shown(request, &form)).await?
        }
        "publication" => return publications::update(&context, &form, name).await,
        _ => return account::revoke(&context, &form).await,
    };
    Notice::done("done-saved").show_at(&context.path)
}

/// Returns the question to ask before a form that cancels someone's jobs or keeps them from
/// running any, or with which admins may shut themselves out.
fn question(context: &Context, form: &Form, name: &str) -> Option<String> {
    let is_self = name == context.user_name() || name == routes::ME;
    let drops_role = |role: &str| {
        form.list("was-roles").contains(&role)
            && !form.values("roles").iter().any(|kept| kept == role)
    };
    let new_end = form.end_of_day(context, "expires").ok().flatten();
    let ends_now = form.is_changed("expires") && new_end.is_some_and(|end| end <= Timestamp::now());
    let snapshot = context.backend().policy();
    let sponsored = snapshot
        .people
        .values()
        .filter(|person| person.sponsor.as_deref() == Some(name))
        .count();

    let id = match (form.action(), form.text("kind")) {
        ("sanction", "suspension" | "revocation") if is_self => "ask-ban-self",
        ("sanction", "suspension") => "ask-suspend",
        ("sanction", "revocation") => "ask-revoke",
        ("edit", _) if is_self && (drops_role("admin") || ends_now) => "ask-edit-self",
        ("edit" | "approve", _) if ends_now => "ask-expire",
        ("edit", _) if drops_role("sponsor") && sponsored > 0 => "ask-drop-sponsor",
        _ => return None,
    };
    Some(context.translate(
        id,
        &[("name", name.to_owned()), ("count", sponsored.to_string())],
    ))
}

/// Adds the revision that the page showed, so that the API refuses if the record has changed.
fn as_shown<B, R>(request: ApiRequest<B, R>, form: &Form) -> ApiRequest<B, R> {
    request.query("revision", form.text("revision"))
}

/// Saves the edited fields. Another admin's change to other fields is not a conflict.
async fn edit(context: &Context, form: &Form, name: &str) -> Result<Value, Problem> {
    let change = record_change(form)?;
    let current = context.api.call_json(routes::get_user(name)).await?;
    check_no_conflict(&change, &form.json("shown"), &current)?;

    let revision = current["revision"].as_str().unwrap_or_default();
    let request = routes::change_user(name).query("revision", revision);
    context.api.send_json(request, change).await
}

/// Returns only the fields that were changed on the page, so that it undoes no other admin's work.
fn record_change(form: &Form) -> Result<Value, Problem> {
    let mut change = form.changes(&TEXT_FIELDS);
    for field in ["accounts", "identities"] {
        if form.is_changed(field) {
            change[field] = form.list(field).into();
        }
    }
    if form.values("roles") != form.list("was-roles") {
        change["roles"] = form.values("roles").into();
    }
    if form.is_changed("shares") {
        change["shares"] = form.number::<u32>("shares")?.unwrap_or(1).into();
    }
    Ok(change)
}

/// Returns the record to approve. It is what the page showed, whatever the request says by now.
fn approval(form: &Form) -> Result<Value, Problem> {
    let mut approval = record_change(form)?;
    for field in ["profile", "purpose"] {
        approval[field] = form.text(field).into();
    }
    if form.has("links-checked") {
        approval["email"] = form.text("shown-email").into();
        approval["identities"] = form.values("shown-identity").into();
    }
    Ok(approval)
}

fn sanction(form: &Form, until: Option<Timestamp>) -> Value {
    json!({
        "kind": form.text("kind"),
        "reason": form.text("reason"),
        "rule": form.optional("rule"),
        "until": until,
    })
}

fn exception(form: &Form, until: Option<Timestamp>) -> Result<Value, Problem> {
    Ok(json!({
        "rule": form.text("rule"),
        "reason": form.text("reason"),
        "until": until,
        "max": limits::chosen(form)?,
    }))
}
