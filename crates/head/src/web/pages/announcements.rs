//! The page of announcements, where the staff also write them.

use serde_json::json;
use turno_model::announcement::{Audience, NewAnnouncement};
use turno_model::routes;

use crate::web::context::Context;
use crate::web::form::{Form, unknown_action};
use crate::web::notice::Notice;
use crate::web::reply::{PageResult, page};

pub async fn list(context: Context) -> PageResult {
    let current = context.api.call_json(routes::list_announcements()).await?;
    page("announcements", json!({ "current": current }))
}

/// Makes an announcement, or ends one.
pub async fn update(context: Context, form: Form) -> PageResult {
    match form.action() {
        "announce" => announce(&context, &form).await,
        "end" => {
            let request = routes::end_announcement(form.text("id"));
            context.api.call_json(request).await?;
            Notice::done("done-saved").show_at(&context.path)
        }
        _ => Err(unknown_action()),
    }
}

async fn announce(context: &Context, form: &Form) -> PageResult {
    // A group's name may have spaces, so only commas separate these.
    let names = |field| turno_slurm::values::owned_items(form.text(field));
    let request = NewAnnouncement {
        subject: form.text("subject").to_owned(),
        text: form.raw("text").to_owned(),
        audience: Audience {
            users: Vec::new(),
            accounts: names("accounts"),
            groups: names("groups"),
            profiles: names("profiles"),
        },
        until: form.end_of_day(context, "until")?,
        dry_run: false,
    };
    let announced = context.api.send(routes::announce(), &request).await?;
    Notice::done("done-announced")
        .with("recipients", announced.recipients)
        .show_at(&context.path)
}
