//! Keeps HTTP connections to apps open between requests. A new one costs a connection from the
//! node, and a process there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response};
use turno_model::ids::RunId;
use turno_model::problem::{Problem, ProblemKind};

use crate::services::shared::job_ports::{JobPorts, Lease, PortTarget};

const UNUSED_PER_APP_MAX: usize = 8;
const UNUSED_TIME_MAX: Duration = Duration::from_secs(120);

struct Connection {
    sender: SendRequest<Body>,
    lease: Lease,
}

type Unused = HashMap<RunId, Vec<(Instant, Connection)>>;

/// The connections to all apps.
#[derive(Clone)]
pub struct ConnectionPool {
    ports: JobPorts,
    /// The connections that wait for a request, with the time since which they do.
    unused: Arc<Mutex<Unused>>,
}

fn no_response() -> Problem {
    ProblemKind::Conflict.with_detail("the app has hung up without an answer; try again")
}

impl ConnectionPool {
    pub(super) fn new(ports: JobPorts) -> Self {
        Self {
            ports,
            unused: Arc::default(),
        }
    }

    fn unused(&self) -> MutexGuard<'_, Unused> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends a request to an app. The lease must be kept if the response upgrades the connection.
    pub async fn send(
        &self,
        target: &PortTarget,
        mut request: Request<Body>,
    ) -> Result<(Response<Incoming>, Lease), Problem> {
        while let Some(mut connection) = self.take(target.run) {
            // The app may be closing this connection just now.
            let copy = repeatable_copy(&request);
            match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, self.put_back(target.run, connection))),
                Err(mut error) => {
                    request = error.take_message().or(copy).ok_or_else(no_response)?;
                }
            }
        }

        let mut connection = self.open(target).await?;
        let response = connection.sender.send_request(request).await;
        let response = response.map_err(|_| no_response())?;
        Ok((response, self.put_back(target.run, connection)))
    }

    fn take(&self, run: RunId) -> Option<Connection> {
        let (_, connection) = self.unused().get_mut(&run)?.pop()?;
        Some(connection)
    }

    async fn open(&self, target: &PortTarget) -> Result<Connection, Problem> {
        let opened = self.ports.connect(target).await?;
        let (sender, driver) = http1::handshake(opened.stream)
            .await
            .map_err(|_| no_response())?;
        let mut lease = opened.lease.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = driver.with_upgrades() => {}
                () = lease.link_lost() => {}
            }
        });
        Ok(Connection {
            sender,
            lease: opened.lease,
        })
    }

    /// Returns a connection to the pool once its response has been read, unless it closes.
    fn put_back(&self, run: RunId, mut connection: Connection) -> Lease {
        let lease = connection.lease.clone();
        let pool = self.clone();
        tokio::spawn(async move {
            if connection.sender.ready().await.is_ok() {
                let mut unused = pool.unused();
                let of_app = unused.entry(run).or_default();
                if of_app.len() < UNUSED_PER_APP_MAX {
                    of_app.push((Instant::now(), connection));
                }
            }
        });
        lease
    }

    /// Keeps closing the connections that no request has needed for a while.
    pub(super) async fn close_unused(self) {
        loop {
            tokio::time::sleep(UNUSED_TIME_MAX / 4).await;
            self.unused().retain(|_, connections| {
                connections.retain(|(since, connection)| {
                    since.elapsed() < UNUSED_TIME_MAX && !connection.sender.is_closed()
                });
                !connections.is_empty()
            });
        }
    }
}

/// Returns a copy of a request, if it does no harm to send it twice.
fn repeatable_copy(request: &Request<Body>) -> Option<Request<Body>> {
    if !request.method().is_safe() || !request.body().is_end_stream() {
        return None;
    }
    let mut copy = Request::new(Body::empty());
    copy.method_mut().clone_from(request.method());
    copy.uri_mut().clone_from(request.uri());
    copy.headers_mut().clone_from(request.headers());
    Some(copy)
}
