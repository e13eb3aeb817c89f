//! The template engine, and the values that every page gets.
//!
//! The templates are built into the binary. A new one must be added to [`TEMPLATES`].

mod assets;
mod filters;
mod lists;
mod markup;
mod numbers;

use std::sync::Arc;

use jiff::Timestamp;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Map, Value, json};
use turno_desk::i18n::Catalog;
use turno_model::audit::AuditKind;
use turno_model::policy::Measure;
use turno_model::ticket::TicketKind::{Access, Appeal, Error, Help, Incident, Limit, Suggestion};
use turno_policy::Action;

pub use self::assets::serve_asset;
use super::backend::Backend;
use super::context::Context;
use crate::services::users::standing;

macro_rules! templates {
    ($($name:literal)*) => {
        &[$((concat!($name, ".html"), include_str!(concat!("../templates/", $name, ".html")))),*]
    };
}

/// The file name and the source of each template.
const TEMPLATES: &[(&str, &str)] = templates!(
    "layout" "controls" "parts" "job-parts" "person-parts" "plots" "problem" "confirm" "sign-in"
    "link" "device" "access" "overview" "jobs" "job" "array" "submit" "usage" "rules" "account"
    "tickets" "new-ticket" "ticket" "canned" "people" "person" "import" "accounts" "policy" "nodes"
    "cases" "mail" "audit" "summary" "reports" "report-parts" "committee" "docs" "announcements"
    "classes" "class" "apps" "app" "app-parts"
);

/// The compiled templates, with the translations of their messages.
pub struct Renderer {
    templates: Environment<'static>,
    pub catalog: Arc<Catalog>,
}

impl Renderer {
    /// Compiles the templates.
    pub fn new(backend: &Backend) -> Result<Self, minijinja::Error> {
        let catalog = Arc::new(Catalog::of_portal());
        let ticket_kinds = vec![Help, Error, Suggestion, Incident, Access, Limit, Appeal];

        let mut templates = Environment::new();
        filters::register(&mut templates, &catalog, backend);
        templates.add_global("assets_version", assets::version());
        templates.add_global("measures", Serde(Measure::ALL.as_slice()));
        templates.add_global("ticket_kinds", Serde(ticket_kinds));
        templates.add_global("audit_events", Serde(Vec::from_iter(AuditKind::known())));
        for (name, source) in TEMPLATES {
            templates.add_template(name, source)?;
        }
        Ok(Self { templates, catalog })
    }

    /// Renders a template with the common values and the fields of `objects`. Later ones win.
    pub fn render(
        &self,
        context: &Context,
        template: &str,
        objects: impl IntoIterator<Item = Value>,
    ) -> Result<String, minijinja::Error> {
        let mut values = Map::new();
        for object in std::iter::once(common_values(context)).chain(objects) {
            if let Value::Object(fields) = object {
                values.extend(fields);
            }
        }
        let template = self.templates.get_template(&format!("{template}.html"))?;
        template.render(Serde(values))
    }
}

/// Returns the values that every template can use.
fn common_values(context: &Context) -> Value {
    let backend = context.backend();
    let now = Timestamp::now();
    let abbreviation = now
        .to_zoned_datetime(backend.zone().clone())
        .strftime("%Z")
        .to_string();
    let zone = backend.zone().iana_name().unwrap_or(&abbreviation);
    let see_sponsored = Action::SeePerson {
        is_self: false,
        is_sponsor: true,
    };
    json!({
        "base": context.portal.base_path,
        "path": context.path,
        "here": context.path_and_query(),
        "query": context.query,
        "csrf_token": context.csrf_token(),
        "language": context.language,
        "page_key": context.page_key,
        "theme": context.theme,
        "cluster_name": backend.config().name,
        "portal_url": backend.portal_url().ok(),
        "now": now,
        "zone": zone,
        "me": context.user.as_ref().map(|user| &user.name),
        "is_signed_in": context.session.is_some(),
        "obstacle": obstacle(context),
        "announced": context.user.as_ref().map(|user| backend.announcements_for(user)),
        "is_in_class": backend.policy().classes.values().any(|class| {
            !class.has_ended && class.members.contains_key(context.user_name())
        }),
        "may": {
            "desk": context.may(Action::WorkAtDesk),
            "people": context.may(see_sponsored),
            "admin": context.may(Action::ManagePeople),
            "announce": context.may(Action::Announce),
            "classes": context.may(Action::ManageClass { is_sponsor: true }),
            "nodes": context.may(Action::ManageNodes),
            "policy": context.may(Action::ReloadPolicy),
            "cases": context.may(Action::SeeCases),
            "audit": context.may(Action::ReadAudit),
            "reports": context.may(Action::ReportOnOthers),
        },
    })
}

/// Returns what keeps the user from submitting jobs, if anything does.
///
/// Its `kind` is a standing, such as `suspended`, or a requirement of the rules that the user lacks.
fn obstacle(context: &Context) -> Option<Value> {
    let user = context.user.as_ref()?;
    let policy = context.backend().policy();
    let person = policy.person(user);
    let now = Timestamp::now();

    if let Some(person) = person
        && !person.is_in_good_standing(now)
    {
        return Some(json!({
            "kind": standing(person, now),
            "is_shut_out": true,
            "sanction": person.active_ban(now),
            "expires": person.expires,
        }));
    }
    let lacks = policy.lacking(person, now)?;
    Some(json!({ "kind": lacks }))
}
