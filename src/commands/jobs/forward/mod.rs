//! `turno forward`: makes a server in a job reachable at a port of this machine.

mod listener;

use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpStream;
use turno_client::{Client, JobServer};
use turno_model::app::RELAY_BUFFER_BYTES;
use turno_model::job::StateName;
use turno_model::text;

use self::listener::LocalPort;
use crate::exit::Status;
use crate::{daemon, filter, job_names, print};

/// How long the same complaint is not repeated. A browser tries many connections.
const REPEAT_PAUSE: Duration = Duration::from_secs(30);
/// How long the open connections get to deliver their last bytes when the job has ended.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(10);

/// Reach a port of one of your jobs from this machine
///
/// The job may be on any node, and needs no network. Only your own programs can use the local port.
/// The command runs until the job ends, or until Ctrl-C.
#[derive(clap::Args)]
pub struct ForwardArgs {
    /// The job's id or name, or ID_INDEX for a task of an array
    job: String,
    /// The port at which a server in the job listens on localhost, or "app" for the job's app. The
    /// local port is the same unless you give LOCAL, and 0 picks a free one
    #[arg(value_name = "[LOCAL:]PORT", default_value = "app")]
    ports: Ports,
    /// The node of the server, if it is not the job's first
    #[arg(short = 'w', long)]
    node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ports {
    local: Option<u16>,
    /// None means the job's app.
    remote: Option<u16>,
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "write a port from 1 to 65535, like 8888, or 9000:8888 for another \
                             local port";
        let (local, remote) = match text.split_once(':') {
            Some((local, remote)) => (Some(local.parse().map_err(|_| USAGE)?), remote),
            None => (None, text),
        };
        let remote = match remote.parse() {
            Ok(port @ 1..) => Some(port),
            _ if remote == "app" => None,
            _ => return Err(USAGE),
        };
        Ok(Self { local, remote })
    }
}

pub async fn main(ForwardArgs { job, ports, node }: ForwardArgs) -> Status {
    let client = Client::from_environment()?;
    let job = job_names::require(&client, &job).await?;
    let server = JobServer {
        job: filter::resolve_one(&client, &job, true).await?,
        port: ports.remote,
        node,
    };
    run(&client, &server, ports.local).await
}

/// Forwards a local port to a server in a job, until the job ends.
pub async fn run(client: &Client, server: &JobServer, local: Option<u16>) -> Status {
    let id = server.job;
    client.check_server(server).await?;
    daemon::raise_open_files_limit();
    let port = listen(local.or(server.port).unwrap_or(0), server).await?;
    let number = port.number;
    print::text(&match server.port {
        Some(remote) => format!("127.0.0.1:{number} leads to port {remote} of job {id}\n"),
        None => format!("http://127.0.0.1:{number}/ leads to the app of job {id}\n"),
    })?;
    if client.job(id).await?.state == StateName::Pending {
        let message = format!("job {id} has not started; `turno why {id}` says why");
        print::note("turno", &message);
    }

    let mut connections = FuturesUnordered::new();
    let mut complaints = Complaints::default();
    let mut job_end = std::pin::pin!(client.wait(id, true));
    let ended = loop {
        tokio::select! {
            stream = port.accept() => connections.push(serve(client, server, stream)),
            Some(Err(error)) = connections.next(), if !connections.is_empty() => {
                complaints.print(&error);
            }
            ended = &mut job_end => break ended?,
        }
    };
    drop(port);
    _ = tokio::time::timeout(DRAIN_TIME_MAX, connections.count()).await;
    print::text(&format!("job {id} has ended: {}\n", ended.state.as_str()))?;
    Ok(0)
}

async fn listen(number: u16, server: &JobServer) -> anyhow::Result<LocalPort> {
    let remote = server.port.map_or("app".to_owned(), |it| it.to_string());
    let advice = format!("`turno forward {} 0:{remote}` picks a free one", server.job);
    match LocalPort::bind(number).await {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
            bail!("port {number} of this machine is in use; {advice}")
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            bail!("only root can listen at port {number} of this machine; {advice}")
        }
        bound => bound.with_context(|| format!("cannot listen at port {number}")),
    }
}

async fn serve(client: &Client, server: &JobServer, mut local: TcpStream) -> anyhow::Result<()> {
    listener::check_peer(&local)?;
    local.set_nodelay(true)?;
    let mut remote = client.connect_to_server(server).await?;
    let size = RELAY_BUFFER_BYTES;
    let copied = tokio::io::copy_bidirectional_with_sizes(&mut local, &mut remote, size, size);
    if copied.await.is_err() {
        // A reset tells the local program that it has not received everything.
        _ = local.set_zero_linger();
    }
    Ok(())
}

/// The last reason for which a connection has failed.
#[derive(Default)]
struct Complaints(Option<(String, Instant)>);

impl Complaints {
    fn print(&mut self, error: &anyhow::Error) {
        let message = text::error_chain(error.as_ref());
        if let Some((last, at)) = &self.0
            && *last == message
            && at.elapsed() < REPEAT_PAUSE
        {
            return;
        }
        print::note("turno", &message);
        self.0 = Some((message, Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_read_with_or_without_a_local_one() {
        let ports = |local, remote| Ok(Ports { local, remote });
        assert_eq!("8888".parse(), ports(None, Some(8888)));
        assert_eq!("0:80".parse(), ports(Some(0), Some(80)));
        assert_eq!("9000:app".parse(), ports(Some(9000), None));
        for wrong in ["", "0", "65536", ":80", "80:", "1:localhost:2", "app:80"] {
            assert!(wrong.parse::<Ports>().is_err(), "{wrong}");
        }
    }
}
