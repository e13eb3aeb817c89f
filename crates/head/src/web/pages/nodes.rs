//! The staff's page of nodes and reservations.

use jiff::Timestamp;
use serde_json::{Value, json};
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes;
use turno_slurm::{hostlist, values};

use crate::problems::refused;
use crate::web::context::Context;
use crate::web::form::{Form, check_no_conflict, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

/// The fields of a reservation whose form also sends the values that it showed.
const TRACKED_FIELDS: [&str; 9] = [
    "nodes",
    "start",
    "end",
    "users",
    "accounts",
    "groups",
    "cpus_per_node",
    "gpus_per_node",
    "repeat_days",
];

pub async fn show(context: Context) -> PageResult {
    let cluster = context.api.call_json(routes::get_cluster()).await?;
    page("nodes", json!({ "cluster": cluster }))
}

/// Changes the state of nodes or of a partition, or creates, changes or deletes a reservation.
pub async fn update(context: Context, form: Form) -> PageResult {
    if form.text("state") == "down" && form.has("nodes") {
        let nodes = hostlist::fold(form.values("nodes"));
        let question = context.translate("ask-down", &[("nodes", nodes)]);
        if let Some(page) = form.ask(&question) {
            return page;
        }
    }

    let response = match form.action() {
        "change" => change_state(&context, &form).await?,
        "partition" => {
            let request = routes::change_partition(form.text("name"));
            context
                .api
                .send_json(request, form.object(&["state"]))
                .await?
        }
        "reserve" => reserve(&context, &form).await?,
        "edit" => edit_reservation(&context, &form).await?,
        "unreserve" => {
            let request = routes::delete_reservation(form.text("name"));
            context.api.call_json(request).await?
        }
        _ => return Err(unknown_action()),
    };
    Notice::done("done-saved")
        .with_warnings_of(&response)
        .show_at(&context.path)
}

async fn change_state(context: &Context, form: &Form) -> Result<Value, Problem> {
    if form.values("nodes").is_empty() {
        return Err(ProblemKind::Refused.with_detail("tick the nodes to change"));
    }
    check_no_new_drain(context, form).await?;

    let change = json!({
        "nodes": form.values("nodes"),
        "state": form.text("state"),
        "reason": form.optional("reason"),
    });
    context.api.send_json(routes::change_nodes(), change).await
}

/// Refuses to resume or drain a node that somebody has drained since the page was shown.
async fn check_no_new_drain(context: &Context, form: &Form) -> Result<(), Problem> {
    let cluster = context.api.call(routes::get_cluster()).await?;
    for node in &cluster.nodes {
        let name = &node.config.name;
        let Some(drain) = &node.drain else {
            continue;
        };
        let is_chosen = form.values("nodes").iter().any(|chosen| **chosen == **name);
        let was_shown = form
            .values("shown-drain")
            .contains(&format!("{name} {}", drain.at));
        if is_chosen && !was_shown {
            return Err(ProblemKind::Conflict.with_detail(format!(
                "{} has drained {name} since this page was shown ({}); \
                 send it again if you still mean it",
                drain.by, drain.reason
            )));
        }
    }
    Ok(())
}

async fn reserve(context: &Context, form: &Form) -> Result<Value, Problem> {
    let reservation = typed_reservation(context, form)?;
    context
        .api
        .send_json(routes::create_reservation(), reservation)
        .await
}

/// Saves the edited fields of a reservation. Another admin's change to other fields is kept.
async fn edit_reservation(context: &Context, form: &Form) -> Result<Value, Problem> {
    let name = form.text("name");
    let cluster = context.api.call(routes::get_cluster()).await?;
    let current = cluster.reservations.iter().find(|known| known.name == name);
    let Some(current) = current else {
        return Err(ProblemKind::NotFound.with_detail(format!(
            "the reservation {name} has ended or was deleted since this page was shown"
        )));
    };

    let typed = typed_reservation(context, form)?;
    let shown = form.json("shown");
    let mut changed_fields: Vec<_> = TRACKED_FIELDS
        .into_iter()
        .filter(|field| form.is_changed(field))
        .collect();
    if form.has("maintenance") != (shown["maintenance"] == true) {
        changed_fields.push("maintenance");
    }
    let change: Value = changed_fields
        .iter()
        .map(|field| (*field, typed[field].clone()))
        .collect();

    let mut reservation = json!(current);
    check_no_conflict(&change, &shown, &reservation)?;
    if changed_fields.contains(&"nodes") {
        changed_fields.extend(["all_nodes", "partition"]);
    }
    for field in changed_fields {
        reservation[field] = typed[field].clone();
    }
    context
        .api
        .send_json(routes::replace_reservation(name), reservation)
        .await
}

fn typed_reservation(context: &Context, form: &Form) -> Result<Value, Problem> {
    let all_nodes = form.text("nodes").eq_ignore_ascii_case("ALL");
    let nodes = if all_nodes {
        json!([])
    } else {
        json!(hostlist::expand(&form.list("nodes").join(",")).map_err(refused)?)
    };
    Ok(json!({
        "name": form.text("name"),
        "nodes": nodes,
        "all_nodes": all_nodes,
        "groups": values::owned_items(form.text("groups")),
        "cpus_per_node": form.number::<u32>("cpus_per_node")?,
        "gpus_per_node": form.number::<u32>("gpus_per_node")?,
        "start": form.time(context, "start")?.unwrap_or_else(Timestamp::now),
        "end": form.time(context, "end")?,
        "users": form.list("users"),
        "accounts": form.list("accounts"),
        "repeat_days": form.number::<u8>("repeat_days")?,
        "maintenance": form.has("maintenance"),
    }))
}
