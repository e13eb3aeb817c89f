//! Collects from supervisors what their runs have used so far, and sends it to the head.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;
use turno_client::Client;
use turno_model::ids::RunId;
use turno_model::live_usage::RunUsage;
use turno_sys::frame;
use turno_sys::frame::Decoder;

/// How long a supervisor has to answer. One that is stuck must not cost the others' answers.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(3);

/// Reads each supervisor's report from its socket, and sends the head those that arrive in time.
pub async fn serve(
    client: Arc<Client>,
    ticket: String,
    supervisors: Vec<(RunId, UnixStream)>,
) -> anyhow::Result<()> {
    let answers = supervisors.into_iter().map(read_report);
    let reports: Vec<_> = join_all(answers).await.into_iter().flatten().collect();

    let mut head = client.dial(&ticket).await?;
    head.write_all(&frame::encode(&reports)).await?;
    Ok(head.shutdown().await?)
}

async fn read_report((run, socket): (RunId, UnixStream)) -> Option<(RunId, RunUsage)> {
    socket.set_nonblocking(true).ok()?;
    let mut socket = tokio::net::UnixStream::from_std(socket).ok()?;
    let mut decoder = Decoder::default();
    let report = tokio::time::timeout(ANSWER_TIME_MAX, decoder.receive_async(&mut socket));
    let usage = report.await.ok()?.ok()?;
    Some((run, usage))
}
