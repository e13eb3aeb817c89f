//! Serves the stream that joins the head to a server in a job.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use turno_client::Client;
use turno_model::app::{JobPort, RELAY_BUFFER_BYTES};
use turno_model::link::PortError;
use turno_sys::fd_channel::FdChannel;
use turno_sys::frame::{self, Decoder};

use crate::supervisor::connector::CONNECT_TIME_MAX_S;

/// Tells the head whether the run's supervisor has connected to `port`, and then copies bytes both
/// ways. `supervisor` is closed if the run has none.
pub async fn serve(client: Arc<Client>, ticket: String, port: JobPort, supervisor: UnixStream) {
    // Either end may hang up at any time.
    if let Err(e) = connect(&client, &ticket, port, supervisor).await {
        tracing::debug!("a connection to a job ended early: {e:#}");
    }
}

async fn connect(
    client: &Client,
    ticket: &str,
    port: JobPort,
    supervisor: UnixStream,
) -> anyhow::Result<()> {
    let mut head = client.dial(ticket).await?;
    let time_max = Duration::from_secs(CONNECT_TIME_MAX_S.into());
    let received = match tokio::time::timeout(time_max, receive_socket(supervisor)).await {
        Ok(Ok(received)) => received,
        Ok(Err(_)) | Err(_) => Err(PortError::NoAnswer),
    };
    head.write_all(&frame::encode(&received.as_ref().map(drop)))
        .await?;
    head.flush().await?;
    let Ok(socket) = received else {
        return Ok(head.shutdown().await?);
    };

    turno_sys::set_nonblocking(&socket)?;
    match port {
        JobPort::Tcp(_) => relay(head, tokio::net::TcpStream::from_std(socket.into())?).await,
        JobPort::AppSocket => relay(head, tokio::net::UnixStream::from_std(socket.into())?).await,
    }
}

/// Waits for the answer of the supervisor's child, which comes in one piece.
async fn receive_socket(supervisor: UnixStream) -> io::Result<Result<OwnedFd, PortError>> {
    supervisor.set_nonblocking(true)?;
    let supervisor = tokio::net::UnixStream::from_std(supervisor)?;
    supervisor.readable().await?;
    let mut channel = FdChannel::new(supervisor.into_std()?, Decoder::default());
    match channel.try_receive::<Result<(), PortError>>()? {
        Some(Ok(())) => Ok(Ok(channel.take_file()?)),
        Some(Err(error)) => Ok(Err(error)),
        None => Ok(Err(PortError::NoAnswer)),
    }
}

async fn relay(
    mut head: impl AsyncRead + AsyncWrite + Unpin,
    mut server: impl AsyncRead + AsyncWrite + Unpin,
) -> anyhow::Result<()> {
    let size = RELAY_BUFFER_BYTES;
    tokio::io::copy_bidirectional_with_sizes(&mut head, &mut server, size, size).await?;
    Ok(())
}
