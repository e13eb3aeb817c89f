//! Connections to the servers in jobs.

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use turno_model::ids::JobId;
use turno_model::routes;

use crate::retry::{Retry, RetryPolicy};
use crate::{Client, Error};

/// A server in a job.
#[derive(Clone)]
pub struct JobServer {
    pub job: JobId,
    /// Its TCP port. None means the server of the job's app.
    pub port: Option<u16>,
    /// Its node. None means the job's first.
    pub node: Option<String>,
}

impl Client {
    /// Checks that the caller may connect to the server once its job runs.
    pub async fn check_server(&self, server: &JobServer) -> Result<(), Error> {
        self.open_port(server, true).await.map(drop)
    }

    /// Opens a connection to the server. It waits briefly for a head or a worker that is away.
    pub async fn connect_to_server(&self, server: &JobServer) -> Result<TokioIo<Upgraded>, Error> {
        self.open_port(server, false).await
    }

    async fn open_port(
        &self,
        server: &JobServer,
        is_check: bool,
    ) -> Result<TokioIo<Upgraded>, Error> {
        let mut retry = Retry::new(self, RetryPolicy::Brief);
        loop {
            let request = routes::connect_to_job(server.job)
                .optional_query("port", server.port)
                .optional_query("node", server.node.as_ref())
                .flag("check", is_check);
            match self.open_stream(request).await {
                Ok(connection) => return Ok(connection),
                Err(error) => retry.pause_or_fail(error).await?,
            }
        }
    }
}
