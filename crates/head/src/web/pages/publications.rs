//! The forms that add, correct and remove a person's publications.

use serde_json::{Value, json};
use turno_model::problem::Problem;
use turno_model::routes;

use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::PageResult;

/// Handles the form whose action is `publication`. It names the one that it changes as `old`.
pub async fn update(context: &Context, form: &Form, person: &str) -> PageResult {
    let api = &context.api;
    let old = form.json("old");
    let (notice, new) = if form.has("remove") {
        (Notice::done("done-deleted"), Value::Null)
    } else {
        (Notice::done("done-saved"), typed_publication(form)?)
    };

    if old.is_null() {
        api.send_json(routes::add_publication(person), new).await?;
    } else {
        let change = json!({ "old": old, "new": new });
        api.send_json(routes::change_publication(person), change)
            .await?;
    }
    notice.show_at(&context.path)
}

fn typed_publication(form: &Form) -> Result<Value, Problem> {
    Ok(json!({
        "title": form.text("title"),
        "link": form.optional("link"),
        "year": form.number::<u16>("year")?,
    }))
}
