//! The list of classes, and the page of one class.

use serde_json::json;
use turno_model::routes;

use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

const FIELDS: [&str; 4] = ["title", "ends", "sponsor", "profile"];

pub async fn list(context: Context) -> PageResult {
    let classes = context.api.call_json(routes::list_classes()).await?;
    page("classes", json!({ "classes": classes }))
}

/// Creates a class.
pub async fn add(context: Context, form: Form) -> PageResult {
    let mut class = json!({ "name": form.text("name") });
    for field in FIELDS {
        class[field] = json!(form.optional(field));
    }
    context.api.send_json(routes::add_class(), class).await?;
    Notice::done("done-saved").show_at(&format!("/classes/{}", form.text("name")))
}

pub async fn show(context: Context) -> PageResult {
    let request = routes::get_class(context.path_param("name"));
    let class = context.api.call_json(request).await?;
    page("class", json!({ "class": class }))
}

/// Handles each of the forms on a class's page.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let name = context.path_param("name");
    match form.action() {
        "edit" => {
            let change = form.changes(&FIELDS);
            if change != json!({}) {
                api.send_json(routes::change_class(name), change).await?;
            }
        }
        "end" => _ = api.call_json(routes::end_class(name)).await?,
        "join" => _ = api.call_json(routes::join_class(name)).await?,
        "remove" => {
            let user = form.text("user");
            api.call_json(routes::remove_class_member(name, user))
                .await?;
            if user == context.user_name() {
                return Notice::done("done-saved").show_at("/");
            }
        }
        _ => return Err(unknown_action()),
    }
    Notice::done("done-saved").show_at(&context.path)
}
