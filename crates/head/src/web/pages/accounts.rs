//! The admins' page of fairshare accounts.

use serde_json::json;
use turno_model::people::AccountRecord;
use turno_model::problem::ProblemKind;
use turno_model::routes;

use crate::problems::refuse;
use crate::web::context::Context;
use crate::web::form::{Form, check_no_conflict, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn list(context: Context) -> PageResult {
    let (cluster, shares) = tokio::try_join!(
        context.api.call(routes::get_cluster()),
        context.api.call(routes::list_shares()),
    )?;
    let configured = &context.backend().config().scheduling;
    let mut accounts = Vec::new();
    for account in &cluster.scheduling.accounts {
        let share = shares
            .iter()
            .find(|share| share.account == account.name && share.user.is_none());
        let mut values = json!(account);
        values["use"] = json!(share.map(|share| share.cluster_fraction));
        values["is_configured"] = configured.account(&account.name).is_some().into();
        accounts.push(values);
    }
    page("accounts", json!({ "accounts": accounts }))
}

/// Adds, changes or deletes an account.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let Some(name) = form.optional("name") else {
        return refuse("give it a name");
    };
    let cluster = api.call(routes::get_cluster()).await?;
    let current = json!(cluster.scheduling.account(name));
    match form.action() {
        "delete" => {
            api.call_json(routes::delete_account(name)).await?;
            return Notice::done("done-deleted").show_at(&context.path);
        }
        "add" if !current.is_null() => {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "there is an account {name} already; change that one, or choose another name"
            )));
        }
        "add" => {}
        "edit" => {
            let change = form.changes(&["parent", "shares"]);
            check_no_conflict(&change, &form.json("shown"), &current)?;
        }
        _ => return Err(unknown_action()),
    }

    let mut record = AccountRecord::default();
    if form.is_changed("parent") {
        record.parent = Some(form.text("parent").to_owned());
    }
    if form.is_changed("shares") {
        record.shares = Some(form.number("shares")?.unwrap_or(1));
    }
    api.send_json(routes::put_account(name), json!(record))
        .await?;
    Notice::done("done-saved").show_at(&context.path)
}
