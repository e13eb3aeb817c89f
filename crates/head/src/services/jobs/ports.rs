//! Connects `turno forward` to a server in a job.

use hyper::upgrade::{OnUpgrade, Upgraded};
use turno_model::app::JobPort;
use turno_model::ids::JobId;
use turno_model::job::Job;
use turno_model::problem::Problem;
use turno_model::spec::Program;
use turno_policy::{Action, Caller, authorize};

use super::Jobs;
use crate::event_loop::state::joined_nodes::NodeCredential;
use crate::problems::refuse;
use crate::services::shared::job_ports::PortTarget;

/// A client's request for a connection to a job.
pub struct PortRequest {
    pub job: JobId,
    /// The TCP port. None means the server of the job's app.
    pub port: Option<u16>,
    /// One of the job's nodes. None means the first.
    pub node: Option<String>,
    /// Whether the client only wants to know if it may connect once the job runs.
    pub is_check: bool,
    /// The client's connection, or why it cannot be upgraded.
    pub upgrade: Result<OnUpgrade, Problem>,
    /// The credential of the machine through which the client has come, if any.
    pub via_node: Option<NodeCredential>,
}

impl Jobs {
    /// Joins the client to a server in one of the caller's jobs, in a task of its own. If that is
    /// the server of an app, the client is left to `serve_app`.
    pub async fn forward<F: Future<Output = ()> + Send + 'static>(
        &self,
        caller: &Caller,
        request: PortRequest,
        serve_app: impl FnOnce(PortTarget, Upgraded) -> F + Send + 'static,
    ) -> Result<(), Problem> {
        let job = self.lookup.job(request.job).await?;
        let owner = &job.spec.owner;
        authorize(caller, Action::ConnectToJob { owner })?;
        let upgrade = request.upgrade?;
        let port = chosen_port(&job, request.port)?;
        let is_waiting = job.running().is_none() && job.ended().is_none();
        if request.is_check && is_waiting {
            return Ok(());
        }
        let node = request.node.as_deref();
        let target = self.ports.target(&job, port, node).await?;
        if request.is_check {
            return Ok(());
        }

        let revoked = self.until_revoked(request.via_node);
        if job.spec.app.as_ref().is_some_and(|app| app.port == port) {
            let serve = move |client| serve_app(target, client);
            tokio::spawn(serve_until(upgrade, serve, revoked));
        } else {
            let connection = self.ports.connect(&target).await?;
            let note_traffic = move || {
                let traffic = target.traffic.clone();
                move |_: &[u8]| traffic.note()
            };
            let serve = move |client| connection.relay(client, note_traffic);
            tokio::spawn(serve_until(upgrade, serve, revoked));
        }
        Ok(())
    }
}

fn chosen_port(job: &Job, port: Option<u16>) -> Result<JobPort, Problem> {
    let id = job.id;
    let task = &job.spec.task;
    if task.sandboxed || matches!(task.program, Program::Module(_)) {
        return refuse(format!("job {id} runs WASI programs, which have no ports"));
    }
    match (port, &job.spec.app) {
        (Some(port), _) => Ok(JobPort::Tcp(port)),
        (None, Some(app)) => Ok(app.port),
        (None, None) => refuse(format!("job {id} is no app; name one of its ports")),
    }
}

async fn serve_until<F: Future<Output = ()>>(
    upgrade: OnUpgrade,
    serve: impl FnOnce(Upgraded) -> F,
    revoked: impl Future<Output = ()>,
) {
    let Ok(client) = upgrade.await else { return };
    tokio::select! {
        () = serve(client) => {}
        () = revoked => {}
    }
}
