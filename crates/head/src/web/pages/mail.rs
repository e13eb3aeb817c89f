//! The staff's page of outgoing mail that is not delivered, and of incoming mail that was set aside.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use turno_model::limits::UNDELIVERED_LISTED_MAX;
use turno_model::mail::{OutboxSelection, UndeliveredItem};
use turno_model::problem::Problem;
use turno_model::routes;

use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

/// How long a retry waits for its result.
const RETRY_WAIT_MAX: Duration = Duration::from_secs(10);
const RETRY_POLL_PERIOD: Duration = Duration::from_millis(250);

pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let (undelivered, unmatched) = tokio::try_join!(
        api.call_json(routes::list_undelivered()),
        api.call_json(routes::list_unmatched_mail()),
    )?;
    let values = json!({
        "undelivered": undelivered,
        "listed_max": UNDELIVERED_LISTED_MAX,
        "unmatched": unmatched,
    });
    page("mail", values)
}

/// Retries or drops undelivered mail, or accepts a mail that was set aside.
pub async fn update(context: Context, form: Form) -> PageResult {
    let selection = OutboxSelection {
        ids: form.values("id").to_vec(),
        all: form.has("all"),
    };
    match form.action() {
        "retry" => retry(&context, &selection).await?.show_at(&context.path),
        "drop" => {
            context
                .api
                .send(routes::drop_undelivered(), &selection)
                .await?;
            Notice::done("done-deleted").show_at(&context.path)
        }
        "take" => accept_unmatched(&context, form.text("id")).await,
        _ => Err(unknown_action()),
    }
}

/// Retries the selected mail, and waits until it is delivered or until an attempt has failed.
async fn retry(context: &Context, selection: &OutboxSelection) -> Result<Notice, Problem> {
    let api = &context.api;
    let mut attempts_before = HashMap::new();
    for item in api.call(routes::list_undelivered()).await? {
        if item.channel != "bounce" && (selection.all || selection.ids.contains(&item.id)) {
            attempts_before.insert(item.id, item.attempts);
        }
    }
    api.send(routes::retry_undelivered(), selection).await?;

    let deadline = Instant::now() + RETRY_WAIT_MAX;
    loop {
        tokio::time::sleep(RETRY_POLL_PERIOD).await;
        let mut left = api.call(routes::list_undelivered()).await?;
        left.retain(|item| attempts_before.contains_key(&item.id));
        let has_failed = |item: &&UndeliveredItem| item.attempts > attempts_before[&item.id];
        let failure = left.iter().find(has_failed);
        if !left.is_empty() && failure.is_none() && Instant::now() < deadline {
            continue;
        }

        let notice = match failure {
            Some(item) => Notice::done("done-retry-failed").with("error", &item.error),
            None if left.is_empty() => Notice::done("done-delivered"),
            None => Notice::done("done-retry-waits"),
        };
        return Ok(notice
            .with("delivered", attempts_before.len() - left.len())
            .with("left", left.len())
            .partial(!left.is_empty()));
    }
}

/// Accepts a mail that was set aside, and redirects to the ticket that it has gone to, if any.
async fn accept_unmatched(context: &Context, id: &str) -> PageResult {
    let response = context.api.call(routes::accept_unmatched_mail(id)).await?;
    match response.ticket {
        Some(ticket) => Notice::done("done-taken").show_at(&format!("/tickets/{ticket}")),
        None => Notice::done("done-not-taken")
            .partial(true)
            .show_at(&context.path),
    }
}
