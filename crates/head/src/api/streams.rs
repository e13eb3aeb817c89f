//! Routes for a job's output, and for the connections of `srun` and `turno forward` to it.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use turno_model::ids::{JobId, StepId};
use turno_model::problem::Problem;
use turno_model::routes;
use utoipa::IntoParams;

use super::app::Shared;
use super::extract::{Path, Query};
use super::response::{PLAIN_TEXT, accept_upgrade, switching_protocols};
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::proxy::forwarded;
use crate::services::auth::authenticate::{Identity, Peer};
use crate::services::jobs::attach::AttachRequest;
use crate::services::jobs::output::{OutputRequest, OutputStream};
use crate::services::jobs::ports::PortRequest;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OutputQuery {
    #[param(inline)]
    stream: Option<OutputStream>,
    /// Wait for the job to start, and go on until it ends.
    follow: Option<bool>,
    /// Skip so many bytes.
    offset: Option<u64>,
    /// Begin so many bytes before the end, in place of `offset`.
    tail_bytes: Option<u64>,
}

/// Stream a job's output
///
/// If the node is lost midway, the connection breaks; ask again with `offset`.
#[utoipa::path(
    get,
    path = routes::job_output::PATH,
    params(("id" = i64, Path), OutputQuery),
    responses(
        (
            status = 200,
            description = "The file's bytes",
            body = String,
            content_type = "text/plain",
        ),
    ),
)]
pub async fn output(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<OutputQuery>,
) -> Result<Response, Problem> {
    let request = OutputRequest {
        stream: query.stream.unwrap_or(OutputStream::Stdout),
        follow: query.follow == Some(true),
        offset: query.offset.unwrap_or(0),
        tail_bytes: query.tail_bytes,
    };
    let pieces = app
        .services
        .jobs
        .output(&identity.caller, id, request)
        .await?;
    Ok((PLAIN_TEXT, Body::from_stream(pieces)).into_response())
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttachQuery {
    /// A step's number. Without it, the job itself.
    step: Option<u32>,
    /// The position of one of the step's nodes in the job's list. 0 by default.
    node: u32,
    /// Only get a copy of the output, as `sattach` does. Hanging up then ends nothing.
    observe: Option<bool>,
}

/// Attach to a job's or a step's standard streams
///
/// This is how `srun` works, in a protocol of turno's own. It waits for the job to start, and a
/// client that hangs up ends what it was attached to.
#[utoipa::path(
    get,
    path = routes::attach_to_job::PATH,
    params(("id" = i64, Path), AttachQuery),
    responses((status = 101, description = "The connection now speaks turno-stream")),
)]
pub async fn attach(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<AttachQuery>,
    mut request: Request,
) -> Result<Response, Problem> {
    let via_node = node_of_peer(&request);
    let request = AttachRequest {
        job: id,
        step: query.step.map_or(StepId::Main, StepId::Numbered),
        node: query.node,
        upgrade: accept_upgrade(&mut request),
        clean_close: request.extensions().get().cloned(),
        via_node,
    };
    if query.observe == Some(true) {
        app.services.jobs.observe(&identity.caller, request).await?;
    } else {
        app.services.jobs.attach(&identity.caller, request).await?;
    }
    Ok(switching_protocols())
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PortQuery {
    /// A TCP port on the job's loopback interface. Without it, the server of the job's app.
    port: Option<u16>,
    /// One of the job's nodes. The first by default.
    node: Option<String>,
    /// Only check that you may connect once the job runs. The connection then closes at once.
    check: Option<bool>,
}

/// Connect to a server in one of your jobs
///
/// This is how `turno forward` works. The request needs the header `Upgrade: turno-stream`.
#[utoipa::path(
    get,
    path = routes::connect_to_job::PATH,
    params(("id" = i64, Path), PortQuery),
    responses((status = 101, description = "The connection now leads to the server")),
)]
pub async fn connect_to_job(
    State(app): Shared,
    identity: Identity,
    Path(id): Path<JobId>,
    Query(query): Query<PortQuery>,
    mut request: Request,
) -> Result<Response, Problem> {
    let port_request = PortRequest {
        job: id,
        port: query.port,
        node: query.node,
        is_check: query.check == Some(true),
        upgrade: accept_upgrade(&mut request),
        via_node: node_of_peer(&request),
    };
    let jobs = &app.services.jobs;
    let pool = app.services.apps.pool.clone();
    let serve_app = |target, client| forwarded::serve(pool, target, client);
    jobs.forward(&identity.caller, port_request, serve_app)
        .await?;
    Ok(switching_protocols())
}

/// Returns the credential of the machine through which a request has come, if any.
fn node_of_peer(request: &Request) -> Option<NodeCredential> {
    match request.extensions().get() {
        Some(Peer::Forwarded(credential, _)) => Some(credential.clone()),
        Some(Peer::Job(credential, _)) => credential.clone(),
        _ => None,
    }
}
