//! The page that imports people from a CSV file. It first shows what the import would do.

use serde_json::json;
use turno_model::limits::REQUEST_BYTES_MAX;
use turno_model::people::{Import, Imported};
use turno_model::problem::Problem;
use turno_model::{routes, text};
use turno_policy::user_import::{self, DateOrder};
use turno_sys::accounts;

use crate::problems::{refuse, refused};
use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn show(context: Context) -> PageResult {
    // An empty trial lets the API refuse someone who may not import.
    let nobody = Import {
        dry_run: true,
        ..Import::default()
    };
    send(&context, &nobody).await?;
    page("import", json!({}))
}

/// Imports into the class that the page's query names, or else into none.
async fn send(context: &Context, import: &Import) -> Result<Imported, Problem> {
    let class = context.query_param("class");
    let request = class.map_or_else(routes::import_users, routes::import_class);
    context.api.send(request, import).await
}

pub async fn submit(context: Context, form: Form) -> PageResult {
    match form.action() {
        "preview" => preview(&context, &form).await,
        "import" => import(&context, &form).await,
        _ => Err(unknown_action()),
    }
}

/// Reads the file, and shows its people with what would happen to each.
async fn preview(context: &Context, form: &Form) -> PageResult {
    let Some(file) = form.files.first() else {
        return refuse("choose a CSV file");
    };
    Problem::check_size(
        &file.name,
        file.content.len(),
        REQUEST_BYTES_MAX,
        "import it in parts",
    )?;
    let order = match form.text("dates") {
        "dmy" => Some(DateOrder::Dmy),
        "mdy" => Some(DateOrder::Mdy),
        _ => None,
    };
    let is_account = |name: &str| accounts::by_name(name).is_some();
    let list = tokio::task::block_in_place(|| user_import::read(&file.content, order, is_account))
        .map_err(|cause| refused(format!("{}: {cause}", file.name)))?;

    let trial = Import {
        people: list.people,
        dry_run: true,
        no_mail: false,
    };
    let mut result = send(context, &trial).await?;
    result.warnings.splice(..0, list.warnings);
    page(
        "import",
        json!({ "people": trial.people, "result": result }),
    )
}

/// Imports the people that the preview has shown.
async fn import(context: &Context, form: &Form) -> PageResult {
    let import = Import {
        people: serde_json::from_value(form.json("people")).map_err(|_| unknown_action())?,
        dry_run: false,
        no_mail: !form.has("welcome"),
    };
    let mut result = send(context, &import).await?;
    let is_unfinished = !result.without_account.is_empty();
    if is_unfinished {
        let names = text::truncated_list(&result.without_account);
        let warning = format!("these people have no Unix account, and cannot work yet: {names}");
        result.warnings.insert(0, warning);
    }
    let next_page = match context.query_param("class") {
        Some(class) => format!("/classes/{class}"),
        None => "/people".to_owned(),
    };
    Notice::done("done-imported")
        .with("added", result.added.len())
        .with("changed", result.changed.len())
        .with("unchanged", result.unchanged)
        .with_warnings(result.warnings)
        .partial(is_unfinished)
        .show_at(&next_page)
}
