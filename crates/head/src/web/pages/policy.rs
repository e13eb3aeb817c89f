//! The page that shows the policy in force, and reads its files again.

use serde_json::json;
use turno_model::routes;

use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn show(context: Context) -> PageResult {
    let mut policy = context.api.call(routes::get_policy()).await?;
    for rule in &mut policy.rules {
        rule.message = rule.message_in(&context.language).to_owned();
    }
    let config = context.backend().config();
    let directory = config
        .policy
        .as_ref()
        .map(|directory| directory.to_string_lossy());
    page(
        "policy",
        json!({ "policy": policy, "directory": directory }),
    )
}

pub async fn reload(context: Context, _: Form) -> PageResult {
    let reloaded = context.api.call(routes::reload_policy()).await?;
    let notice = if reloaded.changed {
        Notice::done("done-policy-changed")
    } else {
        Notice::done("done-policy-unchanged")
    };
    notice
        .with("version", reloaded.version)
        .with_warnings(reloaded.warnings)
        .show_at(&context.path)
}
