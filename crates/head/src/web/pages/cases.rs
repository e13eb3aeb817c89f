//! The staff's page of cases of suspected forbidden use.

use serde_json::json;
use turno_model::problem::ProblemKind;
use turno_model::{routes, text};

use crate::web::context::Context;
use crate::web::form::Form;
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn list(context: Context) -> PageResult {
    let cases = context.api.call_json(routes::list_cases()).await?;
    page("cases", json!({ "cases": cases }))
}

/// Shows one case, whether it is open or closed.
pub async fn show(context: Context) -> PageResult {
    let id = context.path_param("id");
    let cases = context.api.call(routes::list_cases()).await?;
    let Some(case) = cases.iter().find(|case| id.parse() == Ok(case.id)) else {
        let id = text::shorten(id, 80);
        return Err(ProblemKind::NotFound.with_detail(format!("there is no case {id}")));
    };
    page("cases", json!({ "only": case }))
}

pub async fn close(context: Context, form: Form) -> PageResult {
    let closing = json!({
        "reason": form.text("reason"),
        "exempt_until": form.end_of_day(&context, "until")?,
    });
    let request = routes::close_case(form.text("case"));
    context.api.send_json(request, closing).await?;
    Notice::done("done-saved").show_at(&context.path)
}
