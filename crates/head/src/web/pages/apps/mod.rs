//! The pages of apps: a card for each of the user's apps, and the form that starts another.
//!
//! `/apps` has the cards and the form. `/apps/12` has one card, and `/apps/12/open` leads to the
//! app's own origin.

mod again;
mod cards;
mod open;
mod partitions;
mod sizes;
mod start;

use serde_json::json;
use turno_model::app::AppOffer;
use turno_model::ids::JobId;
use turno_model::problem::Problem;
use turno_model::{routes, text};

pub use self::cards::update;
pub use self::open::{open, path_after_form};
use self::partitions::OpenPartition;
pub use self::start::start;
use crate::problems::no_such_job;
use crate::web::context::Context;
use crate::web::reply::{PageResult, page};

const LIST_PATH: &str = "/apps";

/// Shows the user's apps, and the form that starts one.
pub async fn list(context: Context) -> PageResult {
    let api = &context.api;
    let (mut catalog, apps, cluster) = tokio::try_join!(
        api.call(routes::app_catalog()),
        api.call(routes::list_apps().query("language", &context.language)),
        api.call(routes::get_cluster()),
    )?;
    let partitions = OpenPartition::all(&context, &cluster);
    for offer in &mut catalog.apps {
        translate_description(&context, offer);
    }
    let cards: Vec<_> = apps
        .iter()
        .map(|app| cards::values(app, &partitions))
        .collect();

    let values = json!({
        "catalog": catalog,
        "cards": cards,
        "form": start::form_values(&context, &partitions).await?,
    });
    page("apps", values)
}

/// Shows the card of one app.
pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let id = parse_id(context.path_param("id"))?;
    let (catalog, app, cluster) = tokio::try_join!(
        api.call(routes::app_catalog()),
        api.call(routes::get_app(id).query("language", &context.language)),
        api.call(routes::get_cluster()),
    )?;
    let partitions = OpenPartition::all(&context, &cluster);
    let values = json!({ "catalog": catalog, "card": cards::values(&app, &partitions) });
    page("app", values)
}

/// Translates the description of a built-in app, unless the site has written its own.
fn translate_description(context: &Context, offer: &mut AppOffer) {
    let id = ["app-about-", &offer.name].concat();
    let english = context.portal.renderer.catalog.translator(["en"]);
    if english.fill(&id, &[]).as_ref() == Some(&offer.description) {
        offer.description = context.translate(&id, &[]);
    }
}

fn parse_id(text: &str) -> Result<JobId, Problem> {
    let id = text
        .parse()
        .map_err(|_| no_such_job(text::shorten(text, 80)))?;
    Ok(JobId(id))
}
