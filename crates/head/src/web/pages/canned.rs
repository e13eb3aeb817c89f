//! The staff's page of canned answers.

use serde_json::json;
use turno_model::problem::ProblemKind;
use turno_model::routes;

use crate::problems::refuse;
use crate::web::context::Context;
use crate::web::form::{Form, check_no_conflict, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn list(context: Context) -> PageResult {
    let answers = context.api.call_json(routes::list_canned_answers()).await?;
    page("canned", json!({ "answers": answers }))
}

/// Adds, changes or deletes an answer.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let Some(name) = form.optional("name") else {
        return refuse("give it a name");
    };
    let answers = api.call_json(routes::list_canned_answers()).await?;
    let current = &answers[name];
    let answer = json!({ "text": form.raw("text") });
    match form.action() {
        "delete" => {
            api.call_json(routes::delete_canned_answer(name)).await?;
            return Notice::done("done-deleted").show_at(&context.path);
        }
        "add" if !current.is_null() => {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "there is a canned answer {name} already; change that one, or choose another name"
            )));
        }
        "add" => {}
        "edit" => check_no_conflict(&answer, &form.json("shown"), current)?,
        _ => return Err(unknown_action()),
    }
    api.send_json(routes::put_canned_answer(name), answer)
        .await?;
    Notice::done("done-saved").show_at(&context.path)
}
