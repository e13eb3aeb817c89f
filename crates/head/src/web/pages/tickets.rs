//! The help desk: a user's tickets, the staff's inbox, a new ticket, and one ticket's conversation.

use serde_json::{Map, Value, json};
use turno_model::policy::LimitAmounts;
use turno_model::problem::{Problem, ProblemKind};
use turno_model::routes::{self, ME};
use turno_model::text;
use turno_model::ticket::{Approval, ExceptionRequest, TicketState};
use turno_policy::Action;
use turno_slurm::time;

use super::split_result;
use crate::problems::{refuse, refused};
use crate::web::context::Context;
use crate::web::form::{Form, check_no_conflict, limits, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page, redirect};

/// The value of the inbox's filter that selects the tickets without an assignee.
const UNASSIGNED: &str = "-";
const TRIAGE_FIELDS: [&str; 3] = ["assignee", "priority", "kind"];

/// Lists the user's own tickets.
pub async fn list_own(context: Context) -> PageResult {
    let filters = [("user", context.user_name()), ("all", "true")];
    list(&context, &filters, false).await
}

/// Lists everyone's tickets for the staff.
pub async fn inbox(context: Context) -> PageResult {
    let mut filters = context.query_params(&["user", "all"]);
    match context.query_param("assignee") {
        Some(UNASSIGNED) => filters.push(("assignee", "")),
        Some(name) => filters.push(("assignee", name)),
        None => {}
    }
    list(&context, &filters, context.may(Action::WorkAtDesk)).await
}

async fn list(context: &Context, filters: &[(&str, &str)], is_inbox: bool) -> PageResult {
    let common_filters = context.query_params(&["state", "kind", "search", "overdue", "after"]);
    let request = routes::list_tickets()
        .query_pairs(filters)
        .query_pairs(&common_filters)
        .query("order", "newest");
    let (results, error) = split_result(context.api.call_json(request).await);
    page(
        "tickets",
        json!({ "results": results, "error": error, "is_inbox": is_inbox }),
    )
}

/// Shows the form for a new ticket, with the job's explanation and report if the query names a job.
pub async fn show_new(context: Context) -> PageResult {
    let Some(job) = context.query_param("job") else {
        let limits = present_limits(&context, context.query_param("rule")).await?;
        return page("new-ticket", json!({ "limits": limits }));
    };
    let api = &context.api;
    let (why, report) = tokio::join!(
        api.call_json(routes::explain_job(job).query("language", &context.language)),
        api.call_json(routes::job_report(job)),
    );
    let (report, error) = split_result(report);
    // The form carries the report as JSON, which has no line ends. A browser would change those,
    // and the head would then refuse the report as altered.
    let report_json = report.as_ref().map(Value::to_string);
    let values = json!({
        "why": why.ok(),
        "report": report,
        "report_json": report_json,
        "error": error,
    });
    page("new-ticket", values)
}

/// Opens a ticket.
pub async fn open(context: Context, form: Form) -> PageResult {
    let ticket = json!({
        "subject": form.text("subject"),
        "text": form.raw("text"),
        "kind": form.optional("kind"),
        "job": form.optional("job"),
        "report": form.json("report"),
        "no_report": form.has("job") && !form.has("report"),
        "wish": exception_request(&context, &form).await?,
        "more_time_s": added_time_s(&form)?,
        "attachments": form.files,
    });
    let api = context.api.with_key(form.idempotency_key);
    let ticket = api.send_json(routes::open_ticket(), ticket).await?;
    Notice::done("done-ticket-opened").show_at(&format!("/tickets/{}", ticket["id"]))
}

/// Returns the time to add to a job's limit, if the form gives one.
fn added_time_s(form: &Form) -> Result<Option<u64>, Problem> {
    let parse = |text: &str| time::parse_limit(text.trim_start_matches('+')).map_err(refused);
    form.optional("more_time").map(parse).transpose()
}

/// Returns the limits that a rule sets for the user.
async fn present_limits(context: &Context, rule: Option<&str>) -> Result<LimitAmounts, Problem> {
    let Some(rule) = rule else {
        return Ok(LimitAmounts::new());
    };
    let person = context.api.call(routes::get_user(ME)).await?;
    let limits = person.limits.iter().filter(|limit| limit.rule == rule);
    Ok(limits.map(|limit| (limit.measure, limit.max)).collect())
}

/// Returns the exception that a new ticket asks for, if its form names a rule.
async fn exception_request(
    context: &Context,
    form: &Form,
) -> Result<Option<ExceptionRequest>, Problem> {
    let Some(rule) = form.optional("rule") else {
        return Ok(None);
    };
    let max = limits::chosen(form)?;
    let present = present_limits(context, Some(rule)).await?;
    if max
        .iter()
        .any(|(measure, wanted)| present.get(measure) >= Some(wanted))
    {
        return refuse("that is no more than your present limit; ask for a higher amount");
    }
    Ok(Some(ExceptionRequest {
        rule: Some(rule.to_owned()),
        until: form.end_of_day(context, "until")?,
        max,
    }))
}

/// Shows one ticket.
pub async fn show(context: Context) -> PageResult {
    let api = &context.api;
    let ticket = api
        .call_json(routes::get_ticket(context.path_param("id")))
        .await?;
    let mut canned = Map::new();
    if context.may(Action::WorkAtDesk) {
        for (name, answer) in api.call(routes::list_canned_answers()).await? {
            canned.insert(name, text::shorten(&answer.text, 120).into());
        }
    }
    page("ticket", json!({ "ticket": ticket, "canned": canned }))
}

/// Handles each of the forms on a ticket's page.
pub async fn update(context: Context, form: Form) -> PageResult {
    let api = &context.api;
    let id = context.path_param("id");
    // Only an approval's warnings go into the notice. The page itself warns of failing mail.
    let mut notice = Notice::done("done-saved");
    let ticket = match form.action() {
        "reply" | "close" | "reopen" | "triage" => {
            return update_with_reply(&context, &form, id).await;
        }
        "merge" => {
            let Some(into) = form.number::<i64>("into")? else {
                return refuse("give the number of the ticket that remains");
            };
            let merge = json!({ "into": into, "share": form.has("share") });
            api.send_json(routes::merge_ticket(id), merge).await?
        }
        action @ ("approve" | "grant-time") => {
            let approval = if action == "approve" {
                approval(&context, &form, id).await?
            } else {
                Approval {
                    more_time_s: added_time_s(&form)?,
                    requester: Some(form.text("requester").to_owned()),
                    ..Approval::default()
                }
            };
            let ticket = api
                .send_json(routes::approve_ticket(id), json!(approval))
                .await?;
            notice = notice.with_warnings_of(&ticket);
            ticket
        }
        "copy" => {
            let change = json!({ "copy": form.list("copy") });
            api.send_json(routes::change_ticket(id), change).await?
        }
        "uncopy" => {
            let change = json!({ "uncopy": form.values("party") });
            api.send_json(routes::change_ticket(id), change).await?
        }
        _ => return Err(unknown_action()),
    };
    match ticket.get("id") {
        Some(id) => notice.show_at(&format!("/tickets/{id}")),
        // The user has left the ticket, and can no longer see it.
        None => redirect("/tickets"),
    }
}

/// Handles the form that has the reply and the staff's triage fields.
///
/// Each of its buttons saves the triage. Saving keeps a typed reply on the page, and the other
/// buttons send it.
async fn update_with_reply(context: &Context, form: &Form, id: &str) -> PageResult {
    save_triage(context, form, id).await?;
    let action = form.action();
    if action == "triage" {
        let typed = form.fields_for_refill();
        let mut reply = json!({ "do": ["reply"] });
        for field in ["text", "canned", "internal", "attachments"] {
            reply[field] = typed[field].clone();
        }
        return Notice::done("done-saved")
            .keeping(reply)
            .show_at(&context.path);
    }

    let has_reply = form.has("text") || form.has("canned") || !form.files.is_empty();
    if has_reply || action == "reply" {
        let reply = json!({
            "text": form.raw("text"),
            "canned": form.optional("canned"),
            "internal": form.has("internal"),
            "close": action == "close",
            "attachments": form.files,
        });
        let api = context.api.with_key(form.idempotency_key);
        api.send_json(routes::reply_to_ticket(id), reply).await?;
    }

    let (state, notice) = match (action, has_reply) {
        ("close", true) => (None, Notice::done("done-sent-and-closed")),
        ("close", false) => (Some("closed"), Notice::done("done-closed")),
        ("reopen", true) => (Some("open"), Notice::done("done-sent-and-reopened")),
        ("reopen", false) => (Some("open"), Notice::done("done-reopened")),
        _ => (None, Notice::done("done-sent")),
    };
    if let Some(state) = state {
        let change = json!({ "state": state });
        context
            .api
            .send_json(routes::change_ticket(id), change)
            .await?;
    }
    notice.show_at(&context.path)
}

/// Saves the changed triage fields, unless somebody else has changed one of them in another way.
async fn save_triage(context: &Context, form: &Form, id: &str) -> Result<(), Problem> {
    let mut change = form.changes(&TRIAGE_FIELDS);
    if change["assignee"] == ME {
        change["assignee"] = context.user_name().into();
    }
    if change == json!({}) {
        return Ok(());
    }
    let shown = TRIAGE_FIELDS.map(|name| (name, form.optional(&format!("was-{name}"))));
    let current = context.api.call_json(routes::get_ticket(id)).await?;
    check_no_conflict(&change, &Value::from_iter(shown), &current)?;
    context
        .api
        .send_json(routes::change_ticket(id), change)
        .await?;
    Ok(())
}

/// Returns the exception to grant. Fields that are left empty take what the ticket has asked for.
async fn approval(context: &Context, form: &Form, id: &str) -> Result<Approval, Problem> {
    let rule = form.optional("rule").map(str::to_owned);
    let view = context.api.call(routes::get_ticket(id)).await?;
    if view.ticket.state == TicketState::Closed {
        return Err(ProblemKind::Conflict.with_detail(
            "this ticket was closed since the page was shown; read it, and reopen it to grant more",
        ));
    }
    let requested = match view.ticket.wish {
        Some(requested) if rule.is_none() || rule == requested.rule => requested,
        _ => ExceptionRequest::default(),
    };
    let max = limits::approved(form, requested.max)?;
    Ok(Approval {
        rule,
        whole_rule: max.is_empty(),
        max,
        more_time_s: None,
        until: form.end_of_day(context, "until")?.or(requested.until),
        requester: Some(form.text("requester").to_owned()),
    })
}
