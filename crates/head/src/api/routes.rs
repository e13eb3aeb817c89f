//! The list of routes, and the OpenAPI document that is built from it.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{Method, Uri};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use tracing::Instrument;
use turno_model::problem::{PROBLEM_JSON, Problem, ProblemKind};
use turno_model::routes;
use turno_policy::ContainedJob;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::app::App;
use super::{
    accounting, announcements, apps, audit, classes, control, database, desk, files, jobs, link,
    logins, monitoring, nodes, people, policy, sign_ins, streams, tickets, tokens,
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "turno",
        description = "All that the commands and the portal do. `turno token create` gives a \
                       token.",
    ),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Document;

/// Returns all routes of the API.
pub fn api() -> Router<Arc<App>> {
    let (documented, document) = documented_routes();
    documented
        .route(
            routes::openapi_document::PATH,
            get(Json(Arc::new(document))),
        )
        .merge(link::routes())
        .fallback(async |uri: Uri| {
            ProblemKind::NotFound.with_detail(format!(
                "there is no route {}; {} lists them",
                uri.path(),
                routes::openapi_document::PATH
            ))
        })
        .method_not_allowed_fallback(async |method: Method| {
            ProblemKind::MethodNotAllowed.with_detail(format!("this route does not take {method}"))
        })
        .layer(middleware::from_fn(in_request_span))
}

/// Returns the only routes that a contained job reaches. The services narrow each of them further.
pub fn for_contained_jobs() -> Router<Arc<App>> {
    let deny = async || ProblemKind::Forbidden.with_detail(ContainedJob::DENIAL);
    let allowed = OpenApiRouter::new()
        .routes(routes!(nodes::cluster))
        .routes(routes!(accounting::shares))
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::find_submission))
        .routes(routes!(jobs::queue))
        .routes(routes!(jobs::show, control::update, control::cancel_one))
        .routes(routes!(jobs::count_tasks))
        .routes(routes!(jobs::wait))
        .routes(routes!(jobs::script))
        .routes(routes!(jobs::start_step, accounting::steps))
        .routes(routes!(jobs::stop_step))
        .routes(routes!(control::hold))
        .routes(routes!(control::release))
        .routes(routes!(control::requeue))
        .routes(routes!(control::cancel_many))
        .routes(routes!(accounting::why))
        .routes(routes!(accounting::samples))
        .routes(routes!(accounting::live_usage))
        .routes(routes!(streams::output))
        .routes(routes!(streams::attach));
    Router::from(allowed)
        .fallback(deny)
        .method_not_allowed_fallback(deny)
        .layer(middleware::from_fn(in_request_span))
}

/// Returns the routes that the OpenAPI document describes, and that document.
fn documented_routes() -> (Router<Arc<App>>, utoipa::openapi::OpenApi) {
    let (documented, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .merge(cluster_routes())
        .merge(job_routes())
        .merge(app_routes())
        .merge(auth_routes())
        .merge(people_routes())
        .merge(desk_routes())
        .split_for_parts();
    complete(&mut document);
    (documented, document)
}

/// Makes the log lines of a request carry its method and path, and so its job or ticket.
async fn in_request_span(request: Request, next: Next) -> Response {
    let path = without_secret(request.uri().path());
    let span = tracing::info_span!("request", method = %request.method(), %path);
    next.run(request).instrument(span).await
}

/// Cuts a path short before its parameter, if that parameter is a secret.
fn without_secret(path: &str) -> &str {
    const ROUTES_WITH_SECRET: [&str; 2] = [routes::get_login::PATH, routes::link_dial::PATH];

    for template in ROUTES_WITH_SECRET {
        if let Some((prefix, _)) = template.split_once('{')
            && path.starts_with(prefix)
        {
            return prefix;
        }
    }
    path
}

fn cluster_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(nodes::cluster))
        .routes(routes!(monitoring::doctor))
        .routes(routes!(monitoring::metrics))
        .routes(routes!(monitoring::alive))
        .routes(routes!(monitoring::ready))
        .routes(routes!(nodes::change_nodes))
        .routes(routes!(nodes::change_partition))
        .routes(routes!(nodes::reconfigure))
        .routes(routes!(
            announcements::list_announcements,
            announcements::announce
        ))
        .routes(routes!(announcements::end_announcement))
        .routes(routes!(classes::list_classes, classes::add_class))
        .routes(routes!(classes::get_class, classes::change_class))
        .routes(routes!(classes::end_class))
        .routes(routes!(classes::join_class))
        .routes(routes!(classes::import_class))
        .routes(routes!(classes::remove_class_member))
        .routes(routes!(nodes::invite, nodes::list_joined))
        .routes(routes!(nodes::revoke))
        .routes(routes!(nodes::pilots))
        .routes(routes!(nodes::reserve))
        .routes(routes!(
            nodes::replace_reservation,
            nodes::delete_reservation
        ))
        .routes(routes!(database::restore))
}

fn job_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::queue))
        .routes(routes!(jobs::show, control::update, control::cancel_one))
        .routes(routes!(control::hold))
        .routes(routes!(control::release))
        .routes(routes!(control::requeue))
        .routes(routes!(control::suspend))
        .routes(routes!(control::resume))
        .routes(routes!(control::cancel_many))
        .routes(routes!(accounting::why))
        .routes(routes!(accounting::samples))
        .routes(routes!(accounting::live_usage))
        .routes(routes!(accounting::cluster_usage))
        .routes(routes!(accounting::shares))
        .routes(routes!(accounting::report))
        .routes(routes!(super::committee::committee_report))
        .routes(routes!(jobs::rerun))
        .routes(routes!(jobs::find_submission))
        .routes(routes!(jobs::count_tasks))
        .routes(routes!(jobs::wait))
        .routes(routes!(jobs::script))
        .routes(routes!(jobs::start_step, accounting::steps))
        .routes(routes!(jobs::stop_step))
        .routes(routes!(jobs::upload_module))
        .routes(routes!(streams::output))
        .routes(routes!(streams::attach))
        .routes(routes!(files::create_upload, files::list_uploads))
        .routes(routes!(files::remove_upload))
        .routes(routes!(files::put_file))
        .routes(routes!(files::put_archive))
        .routes(routes!(files::list_files))
        .routes(routes!(files::get_file))
        .routes(routes!(files::get_archive))
}

fn app_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(streams::connect_to_job))
        .routes(routes!(apps::app_catalog))
        .routes(routes!(apps::list_apps, apps::start_app))
        .routes(routes!(apps::get_app))
        .routes(routes!(apps::create_app_link))
        .routes(routes!(apps::extend_app))
}

fn auth_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(tokens::revoke_by_secret))
        .routes(routes!(tokens::create, tokens::list))
        .routes(routes!(tokens::revoke))
        .routes(routes!(sign_ins::make_link))
        .routes(routes!(sign_ins::list))
        .routes(routes!(sign_ins::end))
        .routes(routes!(logins::begin))
        .routes(routes!(logins::claim))
        .routes(routes!(logins::show, logins::approve, logins::refuse))
}

fn people_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(people::list, people::add))
        .routes(routes!(people::show, people::change))
        .routes(routes!(people::import))
        .routes(routes!(people::confirm_address))
        .routes(routes!(people::sanction))
        .routes(routes!(people::grant))
        .routes(routes!(people::end_exception))
        .routes(routes!(people::publish, people::change_publication))
        .routes(routes!(people::measure))
        .routes(routes!(people::request))
        .routes(routes!(people::withdraw))
        .routes(routes!(people::confirm))
        .routes(routes!(people::approve))
        .routes(routes!(people::decline))
        .routes(routes!(people::put_account, people::remove_account))
        .routes(routes!(policy::show))
        .routes(routes!(policy::reload))
        .routes(routes!(policy::try_draft))
        .routes(routes!(policy::rules))
        .routes(routes!(policy::accept))
        .routes(routes!(policy::cases))
        .routes(routes!(policy::close_case))
        .routes(routes!(audit::entries))
        .routes(routes!(audit::verify))
        .routes(routes!(audit::status))
        .routes(routes!(audit::report))
}

fn desk_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(tickets::job_report))
        .routes(routes!(tickets::open, tickets::list))
        .routes(routes!(tickets::show, tickets::change))
        .routes(routes!(tickets::reply))
        .routes(routes!(tickets::attachment))
        .routes(routes!(tickets::merge))
        .routes(routes!(tickets::approve))
        .routes(routes!(desk::ingest))
        .routes(routes!(desk::list_unmatched))
        .routes(routes!(desk::show_unmatched))
        .routes(routes!(desk::accept_unmatched))
        .routes(routes!(desk::canned))
        .routes(routes!(desk::put_canned, desk::remove_canned))
        .routes(routes!(desk::undelivered))
        .routes(routes!(desk::retry_undelivered))
        .routes(routes!(desk::drop_undelivered))
}

/// Adds what all the operations have in common: the token, and errors as problems.
fn complete(document: &mut utoipa::openapi::OpenApi) {
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", bearer);
    let content = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("Problem")))
        .build();
    let problem = ResponseBuilder::new()
        .description("What is wrong, and the way out")
        .content(PROBLEM_JSON, content)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [
            &mut path.get,
            &mut path.post,
            &mut path.put,
            &mut path.patch,
            &mut path.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".to_owned(), problem.clone().into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::without_secret;

    #[test]
    fn logged_paths_leave_out_login_codes_and_dial_tickets() {
        assert_eq!(without_secret("/api/v1/logins/BCDF"), "/api/v1/logins/");
        assert_eq!(
            without_secret("/api/v1/link/dials/0f"),
            "/api/v1/link/dials/"
        );
        assert_eq!(without_secret("/api/v1/jobs/7"), "/api/v1/jobs/7");
    }
}
