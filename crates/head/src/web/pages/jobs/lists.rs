//! The overview of the cluster, and the list of jobs.

use serde_json::json;
use turno_model::job::StateName;
use turno_model::routes;

use super::fetch_rows;
use crate::web::context::Context;
use crate::web::pages::split_result;
use crate::web::reply::{PageResult, page};

/// Shows the nodes, with the running and the pending jobs.
pub async fn overview(context: Context) -> PageResult {
    let (cluster, running, waiting) = tokio::try_join!(
        context.api.call_json(routes::get_cluster()),
        fetch_rows(&context, &[("state", "RUNNING,COMPLETING,SUSPENDED")], None),
        fetch_rows(&context, &[("state", "PENDING")], None),
    )?;
    page(
        "overview",
        json!({ "cluster": cluster, "running": running, "waiting": waiting }),
    )
}

/// Lists the jobs that match the query's filters. By default they are the user's own.
pub async fn list(context: Context) -> PageResult {
    let mut filters = context.query_params(&["id", "state", "partition", "account"]);
    if let Some(part) = context.query_param("name") {
        filters.push(("name_part", part));
    }
    if let Some(user) = context.query_param("user") {
        filters.push(("user", user));
    } else if context.query_param("all").is_none() {
        filters.push(("user", context.user_name()));
    }
    filters.push(("order", "newest"));
    let after = context.query_param("after");
    let (results, error) = split_result(fetch_rows(&context, &filters, after).await);

    let states: Vec<_> = StateName::ALL
        .into_iter()
        .filter(|state| *state != StateName::Requeued)
        .collect();
    let config = context.backend().config();
    let partitions: Vec<_> = config
        .partitions
        .iter()
        .map(|partition| &partition.name)
        .collect();
    let values = json!({
        "results": results,
        "error": error,
        "states": states,
        "partitions": partitions,
    });
    page("jobs", values)
}
